//! ColorVideoVDP: the reference's scores, the choice of the display, and its window of frames.

use serde_json::Value;

use crate::scene::Scene;
use crate::shards::score_shards;
use crate::support::{TestDirectory, assert_success, get_scores};

const CLIP: Scene = Scene { width: 96, height: 64, chroma: "420", depth: 10, frame_count: 14 };
const CVVDP: &str = "-n --align off --feature cvvdp";

/// Each scene and its options, with the score of cvvdp 0.5.7. Its reader of raw video was given BT.709's matrix for SDR,
/// like its reader of other files, in place of BT.601's.
#[rustfmt::skip]
const REFERENCE_SCORES: [(Scene, &str, f64); 9] = [
    (Scene { width: 320, height: 180, chroma: "420", depth: 8, frame_count: 12 }, "display=standard_4k:frame_rate=25", 9.81804),
    (Scene { width: 320, height: 180, chroma: "420", depth: 8, frame_count: 20 }, "display=standard_fhd:frame_rate=60", 9.57168),
    (Scene { width: 203, height: 118, chroma: "444", depth: 10, frame_count: 4 }, "display=standard_hdr_pq:frame_rate=24", 9.43279),
    (Scene { width: 202, height: 117, chroma: "422", depth: 10, frame_count: 3 }, "display=standard_hdr_hlg:frame_rate=30", 9.44583),
    (Scene { width: 160, height: 90, chroma: "420", depth: 8, frame_count: 1 }, "display=standard_4k:frame_rate=25", 9.81658),
    (Scene { width: 160, height: 90, chroma: "420", depth: 8, frame_count: 3 }, "display=standard_phone:frame_rate=25", 9.81979),
    (Scene { width: 160, height: 90, chroma: "420", depth: 8, frame_count: 3 }, "display=standard_hmd:frame_rate=25", 8.29010),
    (Scene { width: 9, height: 8, chroma: "444", depth: 8, frame_count: 3 }, "display=standard_4k:frame_rate=25", 9.89638),
    (Scene { width: 160, height: 90, chroma: "420", depth: 8, frame_count: 3 }, "peak=400:ambient=5:distance=1.5:diagonal=65:frame_rate=25", 9.62236),
];

#[test]
fn scores_match_the_reference() {
    for (scene, options, expected) in REFERENCE_SCORES {
        let report = TestDirectory::with_scene(scene).get_report(&format!("{CVVDP}={options}"));
        let actual = report["aggregate_metrics"]["cvvdp"].as_f64().unwrap();
        assert!((actual - expected).abs() < 1e-4, "{options}: {actual}, expected {expected}");
    }
    assert_eq!(
        TestDirectory::with_scene(CLIP).get_report(&format!("{CVVDP} -d ref.y4m"))["aggregate_metrics"]["cvvdp"],
        10
    );
}

#[test]
fn the_transfer_function_selects_the_display() {
    let directory = TestDirectory::with_scene(Scene { frame_count: 2, ..CLIP });
    for (transfer, display) in
        [("bt709", "standard_4k"), ("pq", "standard_hdr_pq"), ("hlg", "standard_hdr_hlg")]
    {
        let tags = format!("--color_trc_ref {transfer} --color_trc_dist {transfer}");
        let expected = directory.get_frames(&format!("{CVVDP}=display={display}"));
        assert_eq!(directory.get_frames(&format!("{CVVDP} {tags}")), expected, "{transfer}");
        if transfer != "bt709" {
            let output =
                directory.create_command(&format!("{CVVDP}=display=standard_fhd {tags}")).output().unwrap();
            assert!(
                !output.status.success() && String::from_utf8_lossy(&output.stderr).contains("display=auto")
            );
        }
    }
}

#[test]
fn an_hdr_model_does_not_change_the_pictures_of_cvvdp_or_xpsnr() {
    let directory = TestDirectory::with_scene(Scene { width: 384, height: 320, frame_count: 2, ..CLIP });
    let tags = ["ref", "dist"].map(|side| {
        format!("--color_range_{side} limited --color_primaries_{side} bt2020 --color_trc_{side} pq --color_matrix_{side} bt2020nc")
    });
    let [alone, with_model] = ["-n", ""].map(|flag| {
        directory.get_report(&format!("{flag} --feature cvvdp --feature xpsnr {}", tags.join(" ")))
    });
    assert!(with_model["pooled_metrics"]["vmaf"].is_object());
    assert_eq!(alone["aggregate_metrics"], with_model["aggregate_metrics"]);
}

#[test]
fn shards_ranges_and_subsampling_score_each_frame_as_a_full_run_does() {
    let directory = TestDirectory::with_scene(CLIP);
    let expected = directory.get_report(CVVDP);
    for count in [3, 16] {
        let shards = score_shards(&directory, CVVDP, count);
        let merged = assert_success(directory.run(&format!("merge {shards} --json --precision max -o -")));
        assert_eq!(get_scores(&serde_json::from_str::<Value>(&merged).unwrap()), get_scores(&expected));
    }
    let frames = expected["frames"].as_array().unwrap();
    assert_eq!(directory.get_frames(&format!("{CVVDP} --start 0.48")), frames[12..]);
    assert_eq!(
        directory.get_frames(&format!("{CVVDP} --subsample 11")),
        [0, 11].map(|index| frames[index].clone())
    );
}
