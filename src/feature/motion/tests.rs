use crate::feature::testing::assert_matches_reference;

#[test]
fn kernel_matches_reference_formula() {
    assert_matches_reference(&["motion", "motion_v2=motion_five_frame_window=true"], |case| {
        let compute_sad = |previous: &crate::feature::testing::IntegerPlane| {
            let difference = previous.zip_with(&case.reference[0], |previous, current| previous - current);
            let blurred =
                difference.filter_separable(&[3571, 16004, 26386, 16004, 3571], [case.format.depth, 16]);
            blurred.values.iter().map(|value| value.unsigned_abs()).sum()
        };
        Vec::<u64>::from(case.history.map(compute_sad))
    });
}
