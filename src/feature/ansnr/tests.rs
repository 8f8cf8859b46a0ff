use crate::feature::floats::scalar::ScalarPlane;
use crate::feature::testing::assert_matches_reference;
use crate::picture::Edge;

fn blur_plane<const WINDOW_SIZE: usize>(
    plane: ScalarPlane,
    window: [[f32; WINDOW_SIZE]; WINDOW_SIZE],
) -> ScalarPlane {
    ScalarPlane::new(plane.size(), |x, y| {
        let get_positions = |center: usize| center as isize - WINDOW_SIZE as isize / 2..;
        let filter_row = |(y, taps): (isize, [f32; WINDOW_SIZE])| {
            get_positions(x).zip(taps).map(|(x, tap)| tap * plane.at(x, y, Edge::Symmetric)).sum::<f32>()
        };
        get_positions(y).zip(window).map(filter_row).sum()
    })
}

#[test]
fn kernel_matches_reference_formula() {
    assert_matches_reference(&["float_ansnr"], |case| {
        let [reference, distorted] = [case.reference, case.distorted]
            .map(|planes| ScalarPlane::from_grid(&planes[0], case.format.depth));
        let (reference, distorted) = (
            blur_plane(reference, super::create_windows().0),
            blur_plane(distorted, super::create_windows().1),
        );
        vec![
            reference.zip(&reference, |signal, _| signal * signal).sum(),
            reference.zip(&distorted, |x, y| (x - y) * (x - y)).sum(),
        ]
    });
}
