//! `--start` and `--duration`.

use crate::encodes::run_ffmpeg;
use crate::scene::Scene;
use crate::support::{SMALL_SCENE, TestDirectory, assert_success};

const CLIP: Scene = Scene { frame_count: 30, ..SMALL_SCENE };
const METRICS: &str = "-m vmaf_v0.6.1 --feature motion_v2 --feature float_motion";

#[test]
#[cfg_attr(windows, ignore = "needs mkfifo")]
fn each_frame_of_a_range_scores_as_in_a_full_run() {
    let directory = TestDirectory::with_scene(CLIP);
    let full_run = directory.get_frames(METRICS);
    for (flags, frames) in [
        ("--start 0.4 --duration 0.2", 10..15),
        ("--start 00:00:00.390 --duration 0.02 --align off", 10..11),
        ("--duration 0.04 --align off", 0..1),
        ("--start 1 --duration 99", 25..30),
        ("--start 0.41 --frame_cnt 3 --align off", 11..14),
    ] {
        assert_eq!(directory.get_frames(&format!("{METRICS} {flags}")), full_run[frames], "{flags}");
    }
    let skips = "--frame_skip_ref 5 --frame_skip_dist 5";
    assert_eq!(
        directory.get_frames(&format!("{skips} --start 0.4 --duration 0.2")),
        directory.get_frames(skips)[5..10]
    );

    let fifo = directory.create_fifo("dis.fifo");
    std::thread::spawn(move || std::fs::write(fifo, CLIP.generate_y4m(true)));
    assert_eq!(directory.get_frames(&format!("{METRICS} -d dis.fifo --start 0.8")), full_run[20..]);
}

#[test]
fn a_range_without_frames_or_a_frame_rate_is_refused() {
    let directory = TestDirectory::with_scene(CLIP);
    directory.assert_fails("--start 1.2", 102, &["no frame to score: the video ends at 00:01.20", "--start"]);
    directory.assert_fails("--start 0.01 --duration 0.01", 102, &["no frame to score"]);
    directory.assert_fails("--start 1 --shard 1/2 --json", 1, &["--shard"]);
    directory.write("raw.yuv", CLIP.generate_raw(false));
    let raw_flags = format!("-r raw.yuv {} --start 0.4", CLIP.format_raw_flags());
    directory.assert_fails(&format!("{raw_flags} -d raw.yuv"), 1, &["neither input has a frame rate"]);
    assert_success(directory.create_command(&raw_flags).output().unwrap());
}

#[test]
#[ignore = "needs ffmpeg"]
fn with_ffmpeg_a_range_seeks_and_has_its_own_bitrate() {
    let directory = TestDirectory::with_scene(CLIP);
    run_ffmpeg(&directory, "-stream_loop 9 -r 30000/1001 -i ref.y4m -c:v ffv1 source.mkv");
    let quality = "-x264-params zones=0,199,q=40/200,299,q=10:keyint=24:open-gop=1";
    run_ffmpeg(&directory, &format!("-i source.mkv {quality} full.mp4 -vf fps=15000/1001 half.mp4 full.ts"));
    for (name, decoder) in
        [("full.mp4", "auto"), ("full.mp4", "ffmpeg"), ("half.mp4", "auto"), ("full.ts", "auto")]
    {
        let arguments = format!("-r source.mkv -d {name} --decoder {decoder} --align off");
        let (full_run, range) = (
            directory.get_report(&arguments),
            directory.get_report(&format!("{arguments} --start 8.342 --duration 1")),
        );
        assert_eq!(
            range["frames"].as_array().unwrap()[..],
            full_run["frames"].as_array().unwrap()[250..280],
            "{name} {decoder}"
        );
        let [full_bitrate, bitrate] =
            [full_run, range].map(|report| report["provenance"]["distorted"]["bitrate"].as_f64().unwrap());
        assert!(name != "full.mp4" || bitrate > 2.0 * full_bitrate, "{bitrate} {full_bitrate}");
    }
}
