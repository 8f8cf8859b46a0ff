//! Floating-point steps that several kernels share.

use fearless_simd::{Simd, prelude::*};

/// Adding this rounds a float of a magnitude below 2^22 to an integer, which the low bits of the sum then hold.
pub const ROUNDING_BIAS: f32 = (3 << 22) as f32;

/// Horner's method with fused multiply-add, the highest power first. The vectors advance together, which hides the latency.
#[inline(always)]
pub fn evaluate_polynomial<S: Simd, const N: usize>(
    s: S,
    batch: [S::f32s; N],
    coefficients: &[f32],
) -> [S::f32s; N] {
    let mut sums = [S::f32s::splat(s, coefficients[0]); N];
    for &coefficient in &coefficients[1..] {
        for index in 0..N {
            sums[index] = sums[index].mul_add_precise(batch[index], coefficient);
        }
    }
    sums
}
