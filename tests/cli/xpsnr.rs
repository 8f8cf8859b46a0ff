//! XPSNR: FFmpeg's scores, the frame rate, and the score of a whole clip.

use serde_json::Value;

use crate::scene::Scene;
use crate::shards::score_shards;
use crate::support::{TestDirectory, assert_success, get_scores};

const CLIP: Scene = Scene { width: 320, height: 180, chroma: "420", depth: 8, frame_count: 7 };
const XPSNR: &str = "-n --feature xpsnr";
const PLANE_KEYS: [&str; 3] = ["xpsnr_y", "xpsnr_u", "xpsnr_v"];

/// Each scene and frame rate, with the aggregates that FFmpeg 9's filter prints for it.
#[rustfmt::skip]
const FFMPEG_SCORES: [(Scene, &str, [f64; 3]); 8] = [
    (Scene { width: 320, height: 180, chroma: "420", depth: 8, frame_count: 4 }, "25", [35.1192, 35.2609, 35.6195]),
    (Scene { width: 320, height: 180, chroma: "420", depth: 8, frame_count: 4 }, "60", [36.8060, 37.0788, 37.4925]),
    (Scene { width: 353, height: 243, chroma: "420", depth: 8, frame_count: 3 }, "31", [35.8051, 35.8066, 36.2148]),
    (Scene { width: 704, height: 480, chroma: "422", depth: 10, frame_count: 3 }, "32", [39.9012, 42.0962, 42.4298]),
    (Scene { width: 256, height: 144, chroma: "444", depth: 16, frame_count: 2 }, "25", [39.1295, 42.0611, 42.6421]),
    (Scene { width: 40, height: 40, chroma: "420", depth: 8, frame_count: 2 }, "25", [34.1314, 34.7005, 33.5187]),
    (Scene { width: 2090, height: 1156, chroma: "420", depth: 8, frame_count: 3 }, "24", [40.6410, 40.2072, 40.5918]),
    (Scene { width: 3840, height: 2160, chroma: "420", depth: 10, frame_count: 3 }, "60", [44.4882, 43.9407, 44.4634]),
];

#[test]
fn scores_match_ffmpeg() {
    for (scene, frame_rate, expected) in FFMPEG_SCORES {
        let directory = TestDirectory::with_scene(scene);
        let report = directory.get_report(&format!("{XPSNR}=frame_rate={frame_rate} --align off"));
        let actual = PLANE_KEYS.map(|key| report["aggregate_metrics"][key].as_f64().unwrap());
        assert!(actual.iter().zip(expected).all(|(a, b)| (a - b).abs() < 1e-4), "{actual:?} {expected:?}");
        let combined = report["aggregate_metrics"]["xpsnr"].as_f64().unwrap();
        assert!((combined - (4.0 * actual[0] + actual[1] + actual[2]) / 6.0).abs() < 1e-12);
    }
}

#[test]
fn the_frame_rate_comes_from_the_input_the_flag_or_the_option() {
    let directory = TestDirectory::with_scene(CLIP);
    directory.write("ref.yuv", CLIP.generate_raw(false));
    directory.write("dis.yuv", CLIP.generate_raw(true));
    let raw = format!("-r ref.yuv -d dis.yuv {} {XPSNR}", CLIP.format_raw_flags());
    directory.assert_fails(&raw, 1, &["frame rate is unknown", "--frame_rate"]);
    let (slow, fast) = (directory.get_frames(XPSNR), directory.get_frames(&format!("{XPSNR}=frame_rate=32")));
    assert_ne!(slow, fast);
    assert_eq!(directory.get_frames(&format!("{raw} --frame_rate 30000/1001")), slow);
    assert_eq!(directory.get_frames(&format!("{raw} --frame_rate 59.94")), fast);
    assert_eq!(directory.get_frames(&format!("{raw}=frame_rate=60")), fast);
    assert_eq!(directory.get_frames(&format!("-r ref.yuv {} {XPSNR}", CLIP.format_raw_flags())), slow);
    assert_eq!(directory.get_frames(&format!("{raw} --frame_rate 25 --start 0.2")), slow[5..]);
    for value in ["0", "-25", "25/0", "nan", "fast"] {
        directory.assert_fails(&format!("{raw} --frame_rate {value}"), 1, &["--frame_rate"]);
    }
    assert_eq!(directory.get_frames(&format!("{XPSNR} --frame_rate 25")), slow);
    directory.assert_fails(&format!("{XPSNR} --frame_rate 60"), 1, &["25", "--frame_rate"]);
}

#[test]
fn merged_shards_have_the_aggregates_of_a_single_run() {
    let directory = TestDirectory::with_scene(CLIP);
    for (flags, count) in
        [("", 3), ("=frame_rate=60", 9), ("=frame_rate=60 --subsample 3 --feature psnr=enable_apsnr=true", 4)]
    {
        let arguments = format!("{XPSNR}{flags}");
        let shards = score_shards(&directory, &arguments, count);
        let merged = assert_success(directory.run(&format!("merge {shards} --json --precision max -o -")));
        let merged: Value = serde_json::from_str(&merged).unwrap();
        assert_eq!(get_scores(&merged), get_scores(&directory.get_report(&arguments)), "{flags}");
    }
}

#[test]
fn printed_scores_and_gates_use_the_aggregate_instead_of_the_mean() {
    let directory = TestDirectory::with_scene(CLIP);
    let report = directory.get_report(XPSNR);
    let [aggregate, mean] =
        [&report["aggregate_metrics"]["xpsnr_y"], &report["pooled_metrics"]["xpsnr_y"]["mean"]]
            .map(|score| score.as_f64().unwrap());
    let text = assert_success(directory.create_command(XPSNR).output().unwrap());
    assert_eq!(
        text.lines().filter(|line| line.starts_with("xpsnr_y")).collect::<Vec<_>>(),
        [format!("xpsnr_y: {aggregate:.6}")]
    );
    let limit = f64::midpoint(aggregate, mean);
    directory.assert_fails(&format!("{XPSNR} --fail_below xpsnr_y={limit}"), 104, &["xpsnr_y"]);
    assert_success(
        directory.create_command(&format!("{XPSNR} --fail_below xpsnr_y:mean={limit}")).output().unwrap(),
    );
    assert!(directory.get_report(&format!("{XPSNR} -d ref.y4m"))["aggregate_metrics"]["xpsnr"].is_null());
}
