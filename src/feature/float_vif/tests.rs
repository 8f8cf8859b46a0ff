use super::*;
use crate::feature::floats::POLYNOMIAL_COEFFICIENTS;
use crate::feature::floats::scalar::ScalarPlane;
use crate::feature::testing::assert_matches_reference;

fn compute_log2(x: f32) -> f32 {
    let exponent = f64::from(x).log2().floor();
    let fraction = (f64::from(x) / exponent.exp2()) as f32 - 1.0;
    exponent as f32
        + POLYNOMIAL_COEFFICIENTS.logarithm.iter().fold(0.0, |sum, coefficient| sum * fraction + coefficient)
            * fraction
}

/// Returns the denominator, followed by one numerator per gain limit.
fn compute_scale_accumulators(
    [reference, distorted]: &[ScalarPlane; 2],
    window: &[f32],
    gain_limits: &[f32],
) -> Vec<u64> {
    let compute_covariance = |first: &ScalarPlane, second: &ScalarPlane| {
        let mean_product = first.blur(window).zip(&second.blur(window), |x, y| x * y);
        first
            .zip(second, |x, y| x * y)
            .blur(window)
            .zip(&mean_product, |moment, mean_product| moment - mean_product)
    };
    let (reference_variance, distorted_variance, covariance) = (
        compute_covariance(reference, reference),
        compute_covariance(distorted, distorted),
        compute_covariance(reference, distorted),
    );
    let denominator_terms = reference_variance.zip(&reference_variance, |reference_variance, _| {
        if reference_variance < 2.0 { 1.0 } else { compute_log2(1.0 + reference_variance / 2.0) }
    });
    let compute_numerator_terms = |&gain_limit: &f32| {
        ScalarPlane::new(reference.size(), |x, y| {
            match (reference_variance.0[y][x], distorted_variance.0[y][x].max(0.0), covariance.0[y][x]) {
                (..2.0, distorted_variance, _) => 1.0 - distorted_variance * (4.0 / 65025.0),
                (_, ..EPSILON, _) | (_, _, ..0.0) => 0.0,
                (reference_variance, distorted_variance, covariance) => {
                    let gain = covariance / reference_variance;
                    let noise_variance = (distorted_variance - gain * covariance).max(EPSILON) + 2.0;
                    compute_log2(1.0 + gain.min(gain_limit).powi(2) * reference_variance / noise_variance)
                }
            }
        })
    };
    [denominator_terms]
        .into_iter()
        .chain(gain_limits.iter().map(compute_numerator_terms))
        .map(|terms| terms.sum())
        .collect()
}

#[test]
fn kernel_matches_reference_formula() {
    for (factor, window_lengths) in [(1.0, [17, 9, 5, 3]), (1.5, [27, 15, 9, 5])] {
        assert_matches_reference(
            &[&format!("float_vif=ks={factor}"), &format!("float_vif=ks={factor}:egl=1.25")],
            |case| {
                let mut planes = [case.reference, case.distorted]
                    .map(|planes| ScalarPlane::from_grid(&planes[0], case.format.depth));
                let mut accumulators = Vec::new();
                for (scale, window) in
                    window_lengths.map(|length| gaussian::create_window(length, 1.0)).iter().enumerate()
                {
                    if scale > 0 {
                        let blurred = planes.map(|plane| plane.blur(window));
                        planes = blurred.map(|plane| {
                            ScalarPlane::new(plane.size().map(|length| length / 2), |x, y| {
                                plane.0[2 * y][2 * x]
                            })
                        });
                    }
                    accumulators.extend(compute_scale_accumulators(&planes, window, &[100.0, 1.25]));
                }
                accumulators
            },
        );
    }
}
