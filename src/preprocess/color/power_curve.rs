//! A power function that vectorizes, and has the same bits on every backend.

use std::f32::consts::{FRAC_1_SQRT_2, LN_2, LOG2_E};

use super::rows::clip_value;
use crate::gpu::kernel_struct;
use crate::simd::ROUNDING_BIAS;

kernel_struct! {
    /// `x` to the power `exponent`, with `x` clipped to `min_input..=1`.
    pub struct PowerCurve {
        pub exponent: f32,
        pub min_input: f32,
    }
}

impl PowerCurve {
    /// Returns the base-2 logarithm of the curve's value at `x`.
    #[inline(always)]
    fn evaluate_log2(self, x: f32) -> f32 {
        let bits = clip_value(x, self.min_input, 1.0).to_bits() as i32;
        let octave = (bits - FRAC_1_SQRT_2.to_bits() as i32) >> 23;
        let mantissa = f32::from_bits((bits - (octave << 23)) as u32);
        let ratio = (mantissa - 1.0) / (mantissa + 1.0);
        let square = ratio * ratio;
        let logarithm = ratio * (2.0 + square * (2.0 / 3.0 + square * (2.0 / 5.0 + square * (2.0 / 7.0))));
        (octave as f32 + logarithm * LOG2_E) * self.exponent
    }

    #[inline(always)]
    pub fn evaluate(self, x: f32) -> f32 {
        compute_exp2(self.evaluate_log2(x))
    }

    /// Two loops have shorter dependency chains than one.
    #[inline(always)]
    pub fn apply_to_row(self, row: &mut [f32]) {
        for value in &mut *row {
            *value = self.evaluate_log2(*value);
        }
        for value in row {
            *value = compute_exp2(*value);
        }
    }
}

/// The result must be a normal number.
#[inline(always)]
fn compute_exp2(power: f32) -> f32 {
    let biased_power = power + ROUNDING_BIAS;
    let t = (power - (biased_power - ROUNDING_BIAS)) * LN_2;
    let tail = 1.0 / 6.0 + t * (1.0 / 24.0 + t * (1.0 / 120.0 + t * (1.0 / 720.0)));
    let exponential = 1.0 + t * (1.0 + t * (0.5 + t * tail));
    f32::from_bits(exponential.to_bits().wrapping_add(biased_power.to_bits() << 23))
}
