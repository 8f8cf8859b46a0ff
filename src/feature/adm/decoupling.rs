//! Decoupling: computes the restored component of each distorted DWT coefficient. The remainder is the
//! additive impairment.

use super::SUBBAND_COUNT;
use crate::simd::*;

/// The squared cosine of one degree, in single precision.
pub const COS_1_DEGREE_SQUARED: f32 = 0.999_695_4;

/// Up to this reference magnitude, the fixed-point division by it and the multiplication back are exact.
const MAX_EXACT_MAGNITUDE: i32 = 16384;

/// Whether the angle between the (horizontal, vertical) coefficient vectors is at most one degree, which
/// classifies the difference as a contrast change.
pub fn is_contrast_change(reference: [i32; 2], distorted: [i32; 2]) -> bool {
    let dot = |a: [i32; 2], b: [i32; 2]| {
        f64::from((i64::from(a[0]) * i64::from(b[0]) + i64::from(a[1]) * i64::from(b[1])) as f32)
    };
    let dot_product = dot(reference, distorted);
    dot_product >= 0.0
        && dot_product * dot_product
            >= f64::from(COS_1_DEGREE_SQUARED) * dot(reference, reference) * dot(distorted, distorted)
}

/// [`is_contrast_change`] for every lane, as a mask. `f32` decides all cases but those near the threshold.
#[inline(always)]
fn compute_angle_mask<S: Simd>(s: S, reference: [S::i32s; 2], distorted: [S::i32s; 2]) -> S::mask32s {
    let (reference_h, reference_v) = (S::f32s::float_from(reference[0]), S::f32s::float_from(reference[1]));
    let (distorted_h, distorted_v) = (S::f32s::float_from(distorted[0]), S::f32s::float_from(distorted[1]));
    let dot_product = reference_h * distorted_h + reference_v * distorted_v;
    let threshold = (reference_h * reference_h + reference_v * reference_v)
        * COS_1_DEGREE_SQUARED
        * (distorted_h * distorted_h + distorted_v * distorted_v);
    let margin = dot_product * dot_product.abs() - threshold;
    // This and the exact computation differ by at most 25 rounding errors of 2^-24.
    if margin.abs().simd_lt(threshold * (1.0 / 524_288.0)).any_true() {
        let mut mask = S::i32s::splat(s, 0);
        compute_exact_angle_mask(
            reference.each_ref().map(|vector| vector.as_slice()),
            distorted.each_ref().map(|vector| vector.as_slice()),
            mask.as_mut_slice(),
        );
        return S::mask32s::from_vector(mask);
    }
    margin.simd_ge(0.0)
}

#[cold]
fn compute_exact_angle_mask(reference: [&[i32]; 2], distorted: [&[i32]; 2], mask: &mut [i32]) {
    for (i, lane) in mask.iter_mut().enumerate() {
        *lane = -i32::from(is_contrast_change(
            reference.map(|subband| subband[i]),
            distorted.map(|subband| subband[i]),
        ));
    }
}

/// Returns the restored component of each subband.
#[inline(always)]
pub fn decouple_subbands<S: Simd>(
    s: S,
    [reference, distorted]: [[S::i32s; SUBBAND_COUNT]; 2],
    gain_limit: GainLimit,
) -> [S::i32s; SUBBAND_COUNT] {
    let mut restored = distorted;
    for (restored, reference) in restored.iter_mut().zip(reference) {
        *restored = restored.max(reference.min(0)).min(reference.max(0));
    }
    if reference[0]
        .abs()
        .max(reference[1].abs())
        .max(reference[2].abs())
        .simd_gt(MAX_EXACT_MAGNITUDE)
        .any_true()
    {
        for subband in 0..SUBBAND_COUNT {
            restored[subband] =
                apply_rounded_ratio(s, reference[subband], distorted[subband], restored[subband]);
        }
    } else if gain_limit.integer_gain == Some(1) {
        // An exact result lies between 0 and the distorted coefficient, so a gain of 1 does not change it.
        return restored;
    }
    let is_contrast_change =
        compute_angle_mask(s, [reference[0], reference[1]], [distorted[0], distorted[1]]);
    let limited = gain_limit.apply::<S>(restored, distorted);
    for subband in 0..SUBBAND_COUNT {
        restored[subband] = is_contrast_change.select(limited[subband], restored[subband]);
    }
    restored
}

/// `reference * ratio`, where `ratio` is `distorted / reference` with 15 fraction bits, clamped to [0, 1]. Where that is
/// exact, it is `clamped`.
#[inline(always)]
fn apply_rounded_ratio<S: Simd>(s: S, reference: S::i32s, distorted: S::i32s, clamped: S::i32s) -> S::i32s {
    let magnitude = reference.abs();
    let is_inexact = magnitude.simd_gt(MAX_EXACT_MAGNITUDE);
    // The divisor is rounded to 15 bits, and its reciprocal truncated to a multiple of 2^-30.
    let magnitude = magnitude.max(MAX_EXACT_MAGNITUDE);
    let shift = (S::f32s::float_from(magnitude >> 8).bitcast::<S::i32s>() >> 23) - (127 + 6);
    let divisor = (magnitude + ((S::i32s::splat(s, 1) << shift) >> 1)) >> shift;
    let estimate: S::i32s = (S::f32s::splat(s, (1 << 30) as f32) / S::f32s::float_from(divisor)).to_int();
    let reciprocal = estimate + ((S::i32s::splat(s, 1 << 30) - estimate * divisor) >> 31);

    // Clamped to just below twice the divisor, the dividend still gives a ratio of 1, and fits 32 bits when
    // shifted.
    let sign = reference >> 31;
    let dividend: S::u32s = ((distorted ^ sign) - sign).max(0).bitcast();
    let dividend =
        dividend.min((magnitude.bitcast::<S::u32s>() << 1) - 1) << (-shift + 16).bitcast::<S::u32s>();
    let ratio: S::i32s = mul_high_rounded::<S>((reciprocal << 1).bitcast(), dividend).min(32768).bitcast();
    is_inexact.select(ratio * (reference >> 15) + ((ratio * (reference & 32767) + 16384) >> 15), clamped)
}

/// The enhancement gain limit, `adm_enhn_gain_limit`.
#[derive(Clone, Copy)]
pub struct GainLimit {
    gain: f64,
    integer_gain: Option<i32>,
    /// Above this magnitude, the product with `gain` exceeds every coefficient and overflows `i32`.
    max_magnitude: i32,
}

impl GainLimit {
    pub fn new(gain: f64) -> Self {
        Self {
            gain,
            integer_gain: (gain.fract() == 0.0).then_some(gain as i32),
            max_magnitude: (f64::from(i32::MAX) / gain) as i32,
        }
    }

    /// Clamps `distorted` to a magnitude of `gain * |restored|`.
    #[inline(always)]
    fn apply<S: Simd>(
        self,
        mut restored: [S::i32s; SUBBAND_COUNT],
        distorted: [S::i32s; SUBBAND_COUNT],
    ) -> [S::i32s; SUBBAND_COUNT] {
        for value in &mut restored {
            *value = value.abs().min(self.max_magnitude);
        }
        if let Some(gain) = self.integer_gain {
            for magnitude in &mut restored {
                *magnitude *= gain;
            }
        } else {
            // Otherwise the compiler computes both branches.
            std::hint::cold_path();
            for magnitude in &mut restored {
                let [even, odd] = convert_to_f64::<S>(magnitude.bitcast());
                *magnitude =
                    convert_to_u32::<S>([(even * self.gain).trunc(), (odd * self.gain).trunc()]).bitcast();
            }
        }
        for (limit, distorted) in restored.iter_mut().zip(distorted) {
            *limit = distorted.max(-*limit).min(*limit);
        }
        restored
    }
}
