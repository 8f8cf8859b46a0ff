//! Butteraugli against recorded scores of the `butteraugli` crate 0.9.3, which is a port of libjxl's code.

use crate::scene::{FIXTURE_SCENE, Scene};
use crate::support::TestDirectory;

/// The size, chroma subsampling, intensity target and norm, then the maximum and the norm of the first frame.
type Case = ([usize; 2], &'static str, u32, u32, [f64; 2]);

/// The crate was given linear RGB that was converted in double precision, with repeated chroma.
const CASES: [Case; 5] = [
    ([384, 320], "420", 80, 3, [3.96124, 1.89551]),
    ([257, 131], "444", 80, 3, [3.54502, 1.52712]),
    ([128, 75], "420", 250, 2, [4.47054, 2.11807]),
    ([14, 40], "444", 80, 6, [2.91882, 2.03406]),
    ([15, 15], "420", 80, 3, [4.19582, 2.71537]),
];

#[test]
fn scores_match_the_port_of_libjxl() {
    for ([width, height], chroma, intensity_target, norm, expected) in CASES {
        let directory =
            TestDirectory::with_scene(Scene { width, height, chroma, frame_count: 1, ..FIXTURE_SCENE });
        let frames = directory.get_frames(&format!(
            "-n --align off --feature butteraugli=intensity_target={intensity_target}:norm={norm}"
        ));
        for (key, expected) in
            ["butteraugli_max".into(), format!("butteraugli_{norm}norm")].iter().zip(expected)
        {
            let actual = frames[0]["metrics"][key].as_f64().unwrap();
            assert!(
                (actual / expected - 1.0).abs() < 2e-4,
                "{width}x{height}: {key} is {actual}, expected {expected}"
            );
        }
    }
}
