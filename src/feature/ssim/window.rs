//! The two SSIM windows, and the arithmetic at one window position.
//!
//! Moments are taken about the center sample and combined by the law of total variance, which avoids
//! single-precision cancellation in bright, smooth regions. Samples are scaled to the range 0 to 255.

use crate::gpu::kernel_struct;
use crate::simd::*;

kernel_struct! {
    #[derive(PartialEq)]
    pub struct Window {
        /// The symmetric filter's taps, from the center outward.
        pub taps: [f32; 6],
        /// 1 for a radius of 4, truncated at the borders; 0 for a radius of 5, at fully interior positions only.
        pub is_truncated: u32,
        /// The stabilizing constant of the luminance term.
        pub c1: f32,
        /// The stabilizing constant of the contrast and structure terms.
        pub c2: f32,
        /// Each variance is reduced by this times the squared mean.
        pub variance_bias: f32,
    }
}

/// Values by Tom Distler and Netflix, see NOTICE.
const GAUSSIAN_TAPS: [f32; 6] = [0.266012, 0.213006, 0.109361, 0.036001, 0.007599, 0.001028];

/// `(K1 * L)²` and `(K2 * L)²`, with K1 = 0.01, K2 = 0.03 and the dynamic range L = 255.
const SSIM_C1: f32 = 2.55 * 2.55;
const SSIM_C2: f32 = 7.65 * 7.65;

impl Window {
    /// libvmaf's taps sum to slightly more than 1. That lowers its variances, which affects flat, bright regions.
    pub const GAUSSIAN: Self = {
        let [a, b, c, d, e, f] = GAUSSIAN_TAPS;
        let sum = a as f64 + 2.0 * (b as f64 + c as f64 + d as f64 + e as f64 + f as f64);
        let tap_sum = sum as f32;
        Self {
            taps: [a / tap_sum, b / tap_sum, c / tap_sum, d / tap_sum, e / tap_sum, f / tap_sum],
            is_truncated: 0,
            c1: SSIM_C1,
            c2: SSIM_C2,
            variance_bias: (sum * sum - 1.0) as f32,
        }
    };

    /// A Gaussian with sigma 1.5, quantized to 1/256. `c1` and `c2` use the exact peak value of `depth`.
    pub fn new_truncated(depth: u32) -> Self {
        let peak = f64::from((1 << depth) - 1) / f64::from(1 << (depth - 8));
        let [c1, c2] = [0.01, 0.03].map(|k| (k * peak).powi(2) as f32);
        Self {
            taps: [68.0, 55.0, 28.0, 9.0, 2.0, 0.0].map(|tap| tap / 256.0),
            is_truncated: 1,
            c1,
            c2,
            variance_bias: 0.0,
        }
    }

    /// Number of window positions along a dimension of `side` samples.
    pub fn position_count(&self, side: usize) -> usize {
        if self.is_truncated == 1 { side } else { side - 10 }
    }

    /// For each window position along that dimension, the fraction of the window's weight inside the picture.
    pub fn compute_coverage(&self, side: usize) -> Vec<f32> {
        let sum_inside_taps = |position: usize| {
            (position.saturating_sub(4)..side.min(position + 5))
                .map(|i| self.taps[i.abs_diff(position)])
                .sum()
        };
        (0..self.position_count(side))
            .map(|position| if self.is_truncated == 1 { sum_inside_taps(position) } else { 1.0 })
            .collect()
    }
}

/// The first and second moments about the center sample. `get_deviations(offset)` returns the differences from it
/// of the two samples at that distance.
#[inline(always)]
pub fn compute_moments<S: Simd, const RADIUS: usize>(
    s: S,
    taps: &[S::f32s; 6],
    get_deviations: impl Fn(usize) -> [S::f32s; 2],
) -> [S::f32s; 2] {
    let [mut first_moment, mut second_moment] = [S::f32s::splat(s, 0.0); 2];
    for offset in 1..RADIUS + 1 {
        let [a, b] = get_deviations(offset);
        first_moment = (a + b).mul_add_precise(taps[offset], first_moment);
        second_moment = a.mul_add_precise(a, b * b).mul_add_precise(taps[offset], second_moment);
    }
    [first_moment, second_moment]
}

/// The total loss and, if `WITH_LCS`, the luminance, contrast and structure losses.
///
/// `means` and `variances` are those of the reference, the distorted picture and their difference.
#[inline(always)]
pub fn compute_losses<S: Simd, const WITH_LCS: bool>(
    window: &Window,
    means: [S::f32s; 3],
    variances: [S::f32s; 3],
) -> [S::f32s; 4] {
    let squared_means = [means[0] * means[0], means[1] * means[1], means[2] * means[2]];
    let biased_reference_variance = squared_means[0].mul_add_precise(-window.variance_bias, variances[0]);
    let biased_distorted_variance = squared_means[1].mul_add_precise(-window.variance_bias, variances[1]);
    let (reference_variance, distorted_variance) =
        (biased_reference_variance.max(0.0), biased_distorted_variance.max(0.0));
    // The sum of the two variances minus twice the covariance. Where either variance is 0, the covariance is
    // clamped to at least 0.
    let difference_variance = squared_means[2].mul_add_precise(-window.variance_bias, variances[2])
        - (biased_reference_variance.min(0.0) + biased_distorted_variance.min(0.0));
    let difference_variance = (reference_variance * distorted_variance)
        .simd_gt(0.0)
        .select(difference_variance, difference_variance.min(reference_variance + distorted_variance));
    let (luminance_denominator, contrast_denominator) = (
        squared_means[0] + squared_means[1] + window.c1,
        reference_variance + distorted_variance + window.c2,
    );
    let mut losses = [squared_means[2].mul_add_precise(
        contrast_denominator - difference_variance,
        difference_variance * luminance_denominator,
    ) / (luminance_denominator * contrast_denominator); 4];
    if WITH_LCS {
        let twice_sigma_product = (reference_variance * distorted_variance).sqrt() * 2.0;
        let squared_sigma_difference = reference_variance + distorted_variance - twice_sigma_product;
        [losses[1], losses[2], losses[3]] = [
            squared_means[2] / luminance_denominator,
            squared_sigma_difference / contrast_denominator,
            (difference_variance - squared_sigma_difference) / (twice_sigma_product + window.c2),
        ];
    }
    losses
}
