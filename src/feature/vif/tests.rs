use super::*;
use crate::feature::testing::{FormulaInput, IntegerPlane, assert_matches_reference};
use crate::simd::*;

/// The logarithm of a value's top 16 bits, in units of 1/2048.
fn compute_log2(value: i64) -> i64 {
    let shift = value.ilog2() - 15;
    (((value >> shift) as f64).log2() as f32 * 2048.0).round() as i64 + 2048 * i64::from(shift)
}

fn compute_expected_accumulators(case: &FormulaInput) -> Vec<u64> {
    let gain_limits: Vec<f64> =
        case.requests.iter().map(|options| options.get_number("vif_enhn_gain_limit")).collect();
    let (mut planes, mut depth) = ([case.reference[0].clone(), case.distorted[0].clone()], case.format.depth);
    let (mut accumulators, neural_noise_variance) = (Vec::new(), i64::from(NEURAL_NOISE_VARIANCE));
    for (scale, window) in WINDOWS.iter().enumerate() {
        let window: Vec<i64> = window.iter().map(|&tap| tap.into()).collect();
        if scale > 0 {
            planes = planes.map(|plane| {
                let blurred = plane.filter_separable(&window, [depth, 16]);
                IntegerPlane::new(plane.width / 2, plane.height / 2, |x, y| {
                    blurred.get_mirrored(2 * x, 2 * y, false)
                })
            });
            depth = 16;
        }
        let means = planes.each_ref().map(|plane| plane.filter_separable(&window, [depth, 0]));
        let compute_covariance = |first: usize, second: usize| {
            let second_moment = planes[first]
                .zip_with(&planes[second], |x, y| x * y)
                .filter_separable(&window, [2 * (depth - 8), 16]);
            let mean_product = means[first]
                .zip_with(&means[second], |x, y| ((x as u64 * y as u64 + (1 << 31)) >> 32) as i64);
            second_moment
                .zip_with(&mean_product, |second_moment, mean_product| {
                    ((second_moment - mean_product) as i32).into()
                })
                .values
        };
        let mut sums = vec![0; NUMERATORS + gain_limits.len()];
        for ((reference_variance, distorted_variance), covariance) in
            compute_covariance(0, 0).into_iter().zip(compute_covariance(1, 1)).zip(compute_covariance(0, 1))
        {
            if reference_variance < neural_noise_variance {
                sums[FLAT_PIXEL_COUNT] += 1;
                sums[FLAT_DISTORTED_VARIANCE] += distorted_variance.max(0);
                continue;
            }
            sums[DENOMINATOR] += compute_log2(reference_variance + neural_noise_variance)
                - compute_log2(neural_noise_variance);
            if covariance > 0 && distorted_variance > 0 {
                let gain = covariance as f64 / (reference_variance as f64 + 65536.0 * 1.0e-10);
                let noise_variance = neural_noise_variance
                    + ((distorted_variance as f64 - gain * covariance as f64) as i64).max(0);
                for (sum, &gain_limit) in sums[NUMERATORS..].iter_mut().zip(&gain_limits) {
                    let limited_gain = gain.min(gain_limit);
                    let signal_variance = (limited_gain * limited_gain * reference_variance as f64) as i64;
                    *sum += compute_log2(signal_variance + noise_variance) - compute_log2(noise_variance);
                }
            }
        }
        accumulators.extend(sums.into_iter().map(|sum| sum as u64));
    }
    accumulators
}

#[test]
fn kernel_matches_reference_formula() {
    assert_matches_reference(&["vif", "vif=egl=1", "vif=egl=1.3"], compute_expected_accumulators);
}

#[test]
fn log2_is_exact_for_every_mantissa_and_simd_level() {
    fn assert_log2_is_exact<S: Simd>(s: S) {
        for mantissa in 0..32768 {
            let tile = [S::i32s::splat(s, mantissa << 8 | 0xff); 4];
            let expected =
                (compute_log2(32768 + i64::from(mantissa)) - compute_log2(32768)) as usize * 4 * S::i32s::LEN;
            assert_eq!(
                information::sum_log2(s, &[tile]),
                expected as u64,
                "{mantissa}, {}",
                get_instruction_set_name(s)
            );
        }
    }
    for level in list_supported_levels() {
        dispatch!(level, s => assert_log2_is_exact(s));
    }
}
