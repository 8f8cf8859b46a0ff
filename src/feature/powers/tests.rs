use crate::feature::testing::{IntegerPlane, assert_matches_reference};

fn compute_power_sums(plane: &IntegerPlane) -> Vec<u64> {
    let sum_terms = |term: fn(&i64) -> u64| plane.values.iter().map(term).sum();
    vec![sum_terms(|value| value.unsigned_abs()), sum_terms(|value| (value * value) as f32 as u64)]
}

#[test]
fn kernel_matches_reference_formula() {
    assert_matches_reference(&["float_moment"], |case| {
        [compute_power_sums(&case.reference[0]), compute_power_sums(&case.distorted[0])].concat()
    });
    assert_matches_reference(&["float_psnr"], |case| {
        compute_power_sums(
            &case.reference[0].zip_with(&case.distorted[0], |reference, distorted| reference - distorted),
        )
    });
}
