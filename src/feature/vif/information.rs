//! The mutual information terms of textured pixels: fixed-point logarithms of variance ratios.

use super::filter::Tile;
use super::{EPSILON, NEURAL_NOISE_VARIANCE, compute_log2_fraction};
use crate::simd::*;

/// The 15 mantissa bits of an `f32` that the fixed-point logarithm depends on.
const MANTISSA_MASK: i32 = 0x7f_ff00;

/// Approximately √2, with few enough significant bits that adding it to a mantissa is exact.
const SERIES_CENTER: f32 = 46341.0 / 32768.0;
/// Coefficients of `log2(m)` for powers 0, 1, 3 and 5 of `(m - SERIES_CENTER) / (m + SERIES_CENTER)`,
/// interpolated at Chebyshev nodes.
const LOG2_COEFFICIENTS: [f64; 4] =
    [0.5000015562397694, 2.8853912793548866, 0.9614721704150672, 0.5989368898081016];
/// Maximum error of the series in single precision, in 1/65536 of the logarithm's unit. A test checks every
/// mantissa.
const ERROR_BOUND: u16 = 16;

/// Estimates [`compute_log2_fraction`] with 16 extra fractional bits and a bias of `+ERROR_BOUND`.
#[inline(always)]
fn estimate_log2_fraction<S: Simd>(bits: S::i32s) -> S::i32s {
    let scale_coefficient = |i: usize| LOG2_COEFFICIENTS[i] * f64::from(2048 << 16);
    // The 64 accounts for libvmaf's intermediate rounding to single precision.
    let offset = scale_coefficient(0) + f64::from(32768 + 64 + ERROR_BOUND);
    let mantissa: S::f32s = ((bits & MANTISSA_MASK) | 1f32.to_bits() as i32).bitcast();
    let z = (mantissa - SERIES_CENTER) / (mantissa + SERIES_CENTER);
    let z_squared = z * z;
    z_squared
        .mul_add(scale_coefficient(3) as f32, scale_coefficient(2) as f32)
        .mul_add(z_squared, scale_coefficient(1) as f32)
        .mul_add(z, offset as f32)
        .to_int()
}

#[inline(always)]
fn find_ambiguous_lanes<S: Simd>(estimate: S::i32s) -> u64 {
    (estimate & 0xffff).simd_lt(i32::from(2 * ERROR_BOUND)).to_bitmask()
}

/// Sums the fixed-point logarithms of up to 64 tiles of `f32` bit patterns.
///
/// About one estimate in 2000 is within `ERROR_BOUND` of a rounding boundary, and is recomputed exactly.
#[simd]
pub fn sum_log2<S: Simd>(s: S, arguments: &[Tile<S>]) -> u64 {
    let zero = S::i32s::splat(s, 0);
    let (mut exponents, mut fractions, mut ambiguous_tiles) = (zero, zero, 0u64);
    for tile in arguments.iter().rev() {
        let mut min_estimate = S::u16s::splat(s, u16::MAX);
        for &bits in tile {
            let estimate = estimate_log2_fraction::<S>(bits);
            min_estimate = min_estimate.min(estimate.bitcast::<S::u16s>());
            fractions += estimate >> 16;
            exponents += bits >> 23;
        }
        ambiguous_tiles =
            2 * ambiguous_tiles + u64::from(find_ambiguous_lanes::<S>(min_estimate.bitcast()) != 0);
    }
    let mut sum = ((exponents << 11) + fractions).reduce_sum();
    for &bits in iterate_set_bits(ambiguous_tiles).flat_map(|index| &arguments[index]) {
        let estimate = estimate_log2_fraction::<S>(bits);
        for lane in iterate_set_bits(find_ambiguous_lanes::<S>(estimate)) {
            sum += compute_log2_fraction((bits[lane] & MANTISSA_MASK) >> 8) - (estimate[lane] >> 16);
        }
    }
    sum as u64
}

/// Returns the VIF denominator: the sum of `log2(1 + reference_variance / NEURAL_NOISE_VARIANCE)`.
#[simd]
pub fn sum_reference_information<S: Simd>(
    s: S,
    reference_variances: &[Tile<S>],
    arguments: &mut [Tile<S>],
) -> u64 {
    let arguments = &mut arguments[..reference_variances.len()];
    for (argument, reference_variance) in
        arguments.as_flattened_mut().iter_mut().zip(reference_variances.as_flattened())
    {
        let total_variance = (*reference_variance + NEURAL_NOISE_VARIANCE).bitcast::<S::u32s>();
        // Clearing a bit below the 16 significant ones prevents the conversion from rounding up into them.
        *argument =
            S::f32s::float_from((total_variance & !(total_variance >> 20)).bitcast::<S::i32s>()).bitcast();
    }
    let pixel_count = (4 * reference_variances.len() * S::i32s::LEN) as u64;
    sum_log2(s, arguments) - pixel_count * 2048 * u64::from(127 + NEURAL_NOISE_VARIANCE.ilog2())
}

/// Truncates `f64` values to the bit layout of `f32`. The exponents have a constant offset, which cancels in
/// a difference of logarithms.
#[inline(always)]
fn pack_log2_arguments<S: Simd>([even, odd]: [S::f64s; 2]) -> S::i32s {
    ((even.to_bits() >> 32) | (odd.to_bits() & 0xffff_ffff_0000_0000)).bitcast::<S::i32s>() << 3
}

/// Adds `log2(1 + min(gain, gain_limit)² * reference_variance / noise_variance)` to the numerator of each
/// gain limit. `noise_variance` is the distortion channel's (σv²) plus the neural noise's (σn²).
///
/// `arguments` is scratch memory for `1 + gain_limits.len()` rows of tiles.
#[simd]
pub fn add_distorted_information<S: Simd>(
    s: S,
    [reference_variances, distorted_variances, covariances]: [&[Tile<S>]; 3],
    gain_limits: &[f64],
    arguments: &mut [Tile<S>],
    numerators: &mut [u64],
) {
    let tile_count = reference_variances.len();
    let (noise_arguments, total_arguments) = arguments.split_at_mut(tile_count);
    let moments = reference_variances.iter().zip(distorted_variances).zip(covariances);
    for (index, (((reference_tile, distorted_tile), covariance_tile), noise_arguments)) in
        moments.zip(&mut *noise_arguments).enumerate()
    {
        // Each step processes the whole tile, so that consecutive instructions are independent.
        let mut reference_variance = [[S::f64s::splat(s, 0.0); 2]; 4];
        let [mut gain, mut covariance, mut noise_variance] = [reference_variance; 3];
        for i in 0..4 {
            (reference_variance[i], covariance[i]) = (
                convert_to_f64::<S>(reference_tile[i].bitcast()),
                convert_to_f64::<S>(covariance_tile[i].bitcast()),
            );
            gain[i] = [
                covariance[i][0] / (reference_variance[i][0] + EPSILON),
                covariance[i][1] / (reference_variance[i][1] + EPSILON),
            ];
        }
        for i in 0..4 {
            let distorted_variance = convert_to_f64::<S>(distorted_tile[i].bitcast());
            noise_variance[i] = [
                distorted_variance[0] - gain[i][0] * covariance[i][0],
                distorted_variance[1] - gain[i][1] * covariance[i][1],
            ];
        }
        for noise_variance in noise_variance.as_flattened_mut() {
            *noise_variance = noise_variance.max(0.0).trunc() + f64::from(NEURAL_NOISE_VARIANCE);
        }
        for i in 0..4 {
            noise_arguments[i] = pack_log2_arguments::<S>(noise_variance[i]);
        }
        for (limit_index, &gain_limit) in gain_limits.iter().enumerate() {
            let mut signal_variance = gain;
            for (value, &reference_variance) in
                signal_variance.as_flattened_mut().iter_mut().zip(reference_variance.as_flattened())
            {
                *value = value.min(gain_limit) * value.min(gain_limit) * reference_variance;
            }
            for (i, argument) in total_arguments[limit_index * tile_count + index].iter_mut().enumerate() {
                *argument = pack_log2_arguments::<S>([
                    signal_variance[i][0].trunc() + noise_variance[i][0],
                    signal_variance[i][1].trunc() + noise_variance[i][1],
                ]);
            }
        }
    }
    let noise_log2_sum = sum_log2(s, noise_arguments);
    for (limit_index, numerator) in numerators.iter_mut().enumerate() {
        *numerator +=
            sum_log2(s, &total_arguments[limit_index * tile_count..][..tile_count]) - noise_log2_sum;
    }
}

/// Returns one pixel's denominator term less its numerator term, from its reference variance and the two arguments that
/// [`add_distorted_information`] has left for it.
pub fn compute_loss([reference_variance, noise, total]: [i32; 3]) -> f32 {
    let reference_information = (1.0 + reference_variance as f32 / NEURAL_NOISE_VARIANCE as f32).log2();
    reference_information - (f32::from_bits(total as u32) / f32::from_bits(noise as u32)).log2()
}
