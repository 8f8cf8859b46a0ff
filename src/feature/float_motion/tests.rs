use crate::feature::floats::scalar::ScalarPlane;
use crate::feature::testing::assert_matches_reference;

#[test]
fn kernel_matches_reference_formula() {
    assert_matches_reference(&["float_motion", "float_motion=mfs=3", "float_motion=mfs=1"], |case| {
        let [previous, current] = [case.history[0], &case.reference[0]]
            .map(|plane| ScalarPlane::from_grid(plane, case.format.depth));
        let compute_sads =
            |taps| [previous.blur(taps).zip(&current.blur(taps), |x, y| (x - y).abs()).sum(), 0];
        [5.0, 3.0, 1.0].map(super::get_taps).map(compute_sads).concat()
    });
}
