//! The variance and conditional entropy of each block, and the entropic difference of a block pair.

use super::algebra::Matrix;
use super::{BLOCK_AREA, Variant};
use crate::simd::*;

/// `log2(2 pi e)`.
pub const LOG2_2_PI_E: f64 = 4.094191170361282;

/// Coefficients of `log2(m)` in odd powers of `(m - 1) / (m + 1)`, highest power first.
pub const LOG2_SERIES: [f64; 11] = {
    let (mut terms, mut i) = ([0.0; 11], 0);
    while i < 11 {
        terms[10 - i] = 2.0 * std::f64::consts::LOG2_E / (2 * i + 1) as f64;
        i += 1;
    }
    terms
};

/// Added to an `f64`'s bit pattern, this increments the exponent if the mantissa is at least `sqrt(2)`.
pub const EXPONENT_CARRY: u64 = 1f64.to_bits() - std::f64::consts::FRAC_1_SQRT_2.to_bits();

/// `log2(x)` within a few ULPs, by the same operations as on a device. NaN unless `x` is positive and finite.
#[inline(always)]
pub fn log2(x: f64) -> f64 {
    let biased_exponent = x.to_bits().wrapping_add(EXPONENT_CARRY) >> 52;
    let mantissa =
        f64::from_bits(x.to_bits().wrapping_sub(biased_exponent << 52).wrapping_add(1f64.to_bits()));
    let z = (mantissa - 1.0) / (mantissa + 1.0);
    let series = LOG2_SERIES[1..].iter().fold(LOG2_SERIES[0], |sum, term| sum * (z * z) + term);
    if x > 0.0 && x < f64::INFINITY {
        f64::from(biased_exponent as i32 - 1023) + series * z
    } else {
        f64::NAN
    }
}

/// Number of blocks that are processed in parallel, one per SIMD lane.
pub const BATCH_SIZE: usize = 16;
pub type Batch = [f32; BATCH_SIZE];

/// Each block's variance, `blockᵀ * covariance⁻¹ * block / BLOCK_AREA`, from the QR factors of the covariance
/// matrix.
#[inline(always)]
pub fn compute_variances<S: Simd>(s: S, [q, r]: &[Matrix; 2], samples: &[Batch; BLOCK_AREA]) -> Batch {
    let zero = f32x16::splat(s, 0.0);
    // The sums of different rows are independent, so the columns are the outer loop.
    let mut solution = [zero; BLOCK_AREA];
    for j in 0..BLOCK_AREA {
        for i in 0..BLOCK_AREA {
            solution[i] += f32x16::from_slice(s, &samples[j]) * q[i][j];
        }
    }
    for i in (0..BLOCK_AREA).rev() {
        let mut sum = solution[i];
        for j in i + 1..BLOCK_AREA {
            sum -= solution[j] * r[i][j];
        }
        solution[i] = sum / r[i][i];
    }
    let mut variances = zero;
    for i in 0..BLOCK_AREA {
        variances += solution[i] * f32x16::from_slice(s, &samples[i]) / BLOCK_AREA as f32;
    }
    variances.into()
}

#[inline(always)]
pub fn compute_entropies(
    eigenvalues: &[f32; BLOCK_AREA],
    noise_variance: f32,
    variances: &[f32],
    out: &mut [f32],
) {
    out.fill(0.0);
    for eigenvalue in eigenvalues {
        for (entropy, variance) in out.iter_mut().zip(variances) {
            *entropy = (f64::from(*entropy)
                + (log2((eigenvalue * variance + noise_variance).into()) + LOG2_2_PI_E))
                as f32;
        }
    }
}

/// One block's entropic difference. `entropies` holds the reference's, then the distorted picture's.
#[inline(always)]
pub fn compute_difference(
    variant: &Variant,
    entropies: [f32; 2],
    [reference_variance, distorted_variance]: [f32; 2],
) -> f32 {
    let weight_entropy = |input_index: usize| {
        // Each case rounds at a different operation.
        let weight = match variant.variance_blends[input_index] {
            0.0 => f64::from(1.0 + reference_variance),
            1.0 => f64::from(1.0 + distorted_variance),
            0.5 => 1.0 + f64::from(reference_variance + distorted_variance) * 0.5,
            blend => {
                1.0 + (f64::from(1.0 - blend) * f64::from(reference_variance)
                    + f64::from(blend) * f64::from(distorted_variance))
            }
        };
        (f64::from(entropies[input_index]) * log2(weight)) as f32
    };
    if entropies[0] < variant.entropy_floor && entropies[1] < variant.entropy_floor {
        0.0
    } else {
        (weight_entropy(0) - weight_entropy(1)).abs()
    }
}
