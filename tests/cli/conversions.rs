//! Pairs that differ in color, geometry or frame rate.

use serde_json::{Value, json};

use crate::encodes::run_ffmpeg;
use crate::scene::Scene;
use crate::shards::score_shards;
use crate::support::{SMALL_SCENE, TestDirectory, assert_success, get_scores};

const SCENE: Scene = Scene { width: 256, height: 192, chroma: "444", frame_count: 12, ..SMALL_SCENE };
const PSNR: &str = "-n --feature psnr=enable_mse=true";

/// Writes a 4:4:4 video whose sample at (`x`, `y`) of each plane is `get_sample(plane, source_plane, x, y)`.
fn write_derived_video(
    directory: &TestDirectory,
    (name, tags, [width, height]): (&str, &str, [usize; 2]),
    is_distorted: bool,
    get_sample: impl Fn(usize, &[u8], usize, usize) -> u8,
) {
    let mut bytes = format!("YUV4MPEG2 W{width} H{height} F25:1 Ip A1:1 C444 {tags}\n").into_bytes();
    for frame_index in 0..SCENE.frame_count {
        bytes.extend(b"FRAME\n");
        for (plane, source) in
            SCENE.generate_frame(frame_index, is_distorted).chunks(SCENE.width * SCENE.height).enumerate()
        {
            bytes.extend(
                (0..width * height).map(|index| get_sample(plane, source, index % width, index / width)),
            );
        }
    }
    directory.write(name, bytes);
}

fn list_conversions<'a>(report: &'a Value, role: &str) -> Vec<&'a str> {
    let conversions = report["provenance"][role]["conversions"].as_array().unwrap();
    conversions.iter().map(|conversion| conversion["step"].as_str().unwrap()).collect()
}

fn get_mean(report: &Value, key: &str) -> f64 {
    report["pooled_metrics"][key]["mean"].as_f64().unwrap()
}

/// Asserts that `arguments` fail with advice to use `fix`, that `--align auto` equals it, and returns the fixed report.
#[track_caller]
fn assert_fix_is_advised(directory: &TestDirectory, arguments: &str, fix: &str) -> Value {
    directory.assert_fails(arguments, 103, &[&format!("use {fix} or --align auto")]);
    let [fixed, corrected] =
        [fix, "--align auto"].map(|flags| directory.get_report(&format!("{arguments} {flags}")));
    assert_eq!(get_scores(&corrected), get_scores(&fixed));
    assert_eq!(corrected["provenance"]["alignment"]["corrections"].as_array().unwrap().len(), 1);
    fixed
}

#[test]
fn a_range_is_converted_if_tagged_and_otherwise_named() {
    let (directory, size) = (TestDirectory::with_scene(SCENE), [SCENE.width, SCENE.height]);
    let to_limited = |plane: usize, source: &[u8], x: usize, y: usize| {
        let sample = f64::from(source[y * SCENE.width + x]);
        (if plane == 0 { 16.0 + sample * 219.0 / 255.0 } else { 128.0 + (sample - 128.0) * 224.0 / 255.0 })
            .round() as u8
    };
    let copy = |_, source: &[u8], x: usize, y: usize| source[y * SCENE.width + x];
    write_derived_video(&directory, ("limited.y4m", "XCOLORRANGE=LIMITED", size), false, to_limited);
    write_derived_video(&directory, ("untagged.y4m", "", size), false, to_limited);
    write_derived_video(&directory, ("full.y4m", "XCOLORRANGE=FULL", size), false, copy);
    write_derived_video(&directory, ("mistagged.y4m", "XCOLORRANGE=LIMITED", size), false, copy);

    let tagged = format!("-r limited.y4m -d full.y4m {PSNR}");
    let report = directory.get_report(&tagged);
    assert_eq!(["mse_y", "mse_cb", "mse_cr"].map(|key| get_mean(&report, key)), [0.0; 3]);
    assert_eq!(list_conversions(&report, "distorted"), ["range full to limited"]);
    assert_eq!(report["provenance"]["distorted"]["color"]["range"], "full");
    let output = directory.create_command(&tagged).output().unwrap();
    assert_eq!(
        String::from_utf8_lossy(&output.stderr),
        "vmaf: full.y4m was converted: range full to limited\n"
    );

    let fixed = assert_fix_is_advised(
        &directory,
        &format!("-r untagged.y4m -d full.y4m {PSNR}"),
        "--color_range_ref limited",
    );
    assert_eq!(get_scores(&fixed), get_scores(&report));
    let fixed =
        assert_fix_is_advised(&directory, &format!("-r mistagged.y4m -d full.y4m {PSNR}"), "--ignore_range");
    assert_eq!(get_mean(&fixed, "mse_y"), 0.0);
    // An untagged input with the other's levels has the other's range.
    assert_eq!(get_mean(&directory.get_report(&format!("-r ref.y4m -d full.y4m {PSNR}")), "mse_y"), 0.0);
    // A Y4M pair of one format is scored as it is.
    directory.assert_fails(&format!("-r ref.y4m -d untagged.y4m {PSNR}"), 0, &["warning", "limited range"]);
}

#[test]
#[ignore = "needs ffmpeg"]
fn with_ffmpeg_levels_are_checked_after_a_flat_opening() {
    let directory = TestDirectory::with_scene(SMALL_SCENE);
    let encode = |arguments: &str| run_ffmpeg(&directory, arguments);
    encode("-f lavfi -i testsrc2=s=128x96:d=1 -vf tpad=start=400,format=yuv420p,setrange=unknown black.y4m");
    encode("-i black.y4m -vf scale=out_range=full -color_range pc -c:v libx264 -qp 0 full.mp4");
    encode("-i black.y4m -c:v libx264 -qp 0 -frames 20 -color_range pc flat.mp4");
    assert_fix_is_advised(
        &directory,
        &format!("-r black.y4m -d full.mp4 {PSNR}"),
        "--color_range_ref limited",
    );
    let arguments = format!("-r black.y4m -d flat.mp4 --shortest {PSNR}");
    directory.assert_fails(&arguments, 0, &["warning", "black.y4m has no range tag"]);
}

#[test]
fn a_trimmed_or_padded_video_is_named_with_its_crop() {
    let directory = TestDirectory::with_scene(SCENE);
    let trim = |_, source: &[u8], x: usize, y: usize| source[(y + 2) * SCENE.width + x + 3];
    write_derived_video(&directory, ("trimmed_ref.y4m", "", [248, 188]), false, trim);
    write_derived_video(&directory, ("trimmed.y4m", "", [248, 188]), true, trim);
    write_derived_video(&directory, ("padded.y4m", "", [SCENE.width, 240]), true, |plane, source, x, y| {
        match y {
            24..216 => source[(y - 24) * SCENE.width + x],
            _ => [16, 128, 128][plane],
        }
    });
    for (name, fix, expected_pair) in [
        ("trimmed.y4m", "--crop_ref 248:188:3:2", "-r trimmed_ref.y4m -d trimmed.y4m"),
        ("padded.y4m", "--crop_dist 256:192:0:24", ""),
    ] {
        let fixed = assert_fix_is_advised(&directory, &format!("-d {name} --feature psnr"), fix);
        assert_eq!(
            get_scores(&fixed),
            get_scores(&directory.get_report(&format!("{expected_pair} --feature psnr")))
        );
    }
    // A requested conversion is not announced.
    assert!(
        directory.create_command("-d trimmed.y4m --crop_ref 248:188:3:2").output().unwrap().stderr.is_empty()
    );
    directory.assert_fails(
        "--crop_ref 256:192:1:0",
        255,
        &["ref.y4m", "exceeds the 256x192 picture", "--crop_ref"],
    );
    directory.assert_fails("--crop_ref 256x192", 1, &["WIDTH:HEIGHT:X:Y"]);
    directory.assert_fails("-d trimmed.y4m --scale bicubic", 0, &["warning", "stretched", "248:188:3:2"]);
}

#[test]
fn a_shift_is_scored_with_a_warning() {
    let directory = TestDirectory::with_scene(SCENE);
    let shift = |_, source: &[u8], x: usize, y: usize| source[y.saturating_sub(3) * SCENE.width + x];
    write_derived_video(&directory, ("shifted.y4m", "", [SCENE.width, SCENE.height]), true, shift);
    let report = directory.get_report("-d shifted.y4m");
    assert_eq!(
        report["provenance"]["warnings"],
        json!(["shifted.y4m is shifted against the reference by 0 columns and 3 rows"])
    );
    assert_eq!(get_scores(&report), get_scores(&directory.get_report("-d shifted.y4m --align off")));
}

#[test]
fn other_chroma_subsampling_leaves_luma_untouched() {
    let directory = TestDirectory::with_scene(SCENE);
    directory.write("420.y4m", Scene { chroma: "420", ..SCENE }.generate_y4m(true));
    let [resampled, expected] =
        ["-d 420.y4m", ""].map(|input| directory.get_report(&format!("{input} --feature psnr")));
    assert_eq!(list_conversions(&resampled, "distorted"), ["chroma 4:2:0 to 4:4:4"]);
    assert_eq!(
        ["vmaf", "psnr_y"].map(|key| get_mean(&resampled, key)),
        ["vmaf", "psnr_y"].map(|key| get_mean(&expected, key))
    );
}

#[test]
fn different_transfer_functions_are_refused() {
    let directory = TestDirectory::with_scene(SMALL_SCENE);
    directory.assert_fails(
        "--color_trc_ref smpte2084 --color_trc_dist bt709",
        255,
        &["transfer", "ref.y4m is PQ", "dis.y4m is SDR"],
    );
    directory.assert_fails("--color_trc_ref pq --color_trc_dist unknown -q", 0, &[]);
    directory.assert_fails("--color_trc_ref gamma", 1, &["--color_trc_ref"]);
}

#[test]
#[cfg_attr(windows, ignore = "needs mkfifo")]
fn a_half_rate_video_is_paired_by_timestamp() {
    let scene = Scene { frame_count: 25, ..SMALL_SCENE };
    let (directory, chunks) = (TestDirectory::with_scene(scene), scene.generate_y4m_chunks(true));
    let join_frames = |rate: &str, indices: Vec<usize>| {
        let header = scene.format_y4m_header().replace("F25:1", rate).into_bytes();
        [header, indices.into_iter().flat_map(|index| chunks[index + 1].clone()).collect()].concat()
    };
    let half_rate = join_frames("F25:2", (0..25).step_by(2).collect());
    directory.write("half.y4m", &half_rate);
    directory.write("held.y4m", join_frames("F25:1", (0..25).map(|index| index / 2 * 2).collect()));
    directory.write("half_cut.y4m", join_frames("F25:2", (0..20).step_by(2).collect()));
    directory.write("mistagged_cut.y4m", join_frames("F25:2", (0..20).collect()));
    let pipe = directory.create_fifo("pipe");
    std::thread::spawn(|| std::fs::write(pipe, half_rate));

    for (arguments, expected_arguments) in [
        ("-d half.y4m", "-d held.y4m"),
        ("-d half.y4m --align off", "-d held.y4m"),
        ("-d pipe", "-d held.y4m"),
        ("-d half.y4m --frame_cnt 7", "-d held.y4m --frame_cnt 7"),
        (
            "-d half.y4m --frame_skip_ref 4 --frame_skip_dist 2",
            "-d held.y4m --frame_skip_ref 4 --frame_skip_dist 4",
        ),
        ("-d half_cut.y4m --shortest", "-d held.y4m --frame_cnt 20"),
        ("-d mistagged_cut.y4m --shortest", "--frame_cnt 20"),
    ] {
        let (report, expected) = (
            directory.get_report(arguments),
            directory.get_report(&format!("{expected_arguments} --align off")),
        );
        assert_eq!(get_scores(&report), get_scores(&expected), "{arguments}");
        assert_eq!(
            report["provenance"]["alignment"]["pairs_by_timestamp"],
            expected_arguments.contains("held")
        );
    }
    directory.assert_fails("-d half_cut.y4m", 102, &["half_cut.y4m has 10 frames", "--shortest"]);
    let shards = score_shards(&directory, "-d half.y4m --align off", 4);
    assert_success(directory.run(&format!("merge {shards} --precision max -o all.json")));
    assert_eq!(
        get_scores(&directory.read_json("all.json")),
        get_scores(&directory.get_report("-d half.y4m"))
    );
}

#[test]
fn an_offset_between_frame_rates_is_named_and_corrected() {
    let scene = Scene { frame_count: 60, ..SMALL_SCENE };
    let (directory, chunks) = (TestDirectory::with_scene(scene), scene.generate_y4m_chunks(true));
    let late: Vec<usize> = (9..60).step_by(2).collect();
    // The frames that ffmpeg's `-r` output option keeps.
    let delayed: Vec<usize> = [0, 1, 2].into_iter().chain((3..60).step_by(2)).collect();
    for (indices, fix) in [(late, "--frame_skip_ref 9"), (delayed, "--frame_skip_ref 1 --frame_skip_dist 2")]
    {
        let header = scene.format_y4m_header().replace("F25:1", "F25:2").into_bytes();
        let frames = indices.into_iter().flat_map(|index| chunks[index + 1].clone());
        directory.write("half.y4m", header.into_iter().chain(frames).collect::<Vec<_>>());
        directory.assert_fails("-d half.y4m", 103, &[&format!("use {fix} or --align auto")]);
        let [fixed, corrected] =
            [fix, "--align auto"].map(|flags| directory.get_report(&format!("-d half.y4m {PSNR} {flags}")));
        assert_eq!(get_scores(&corrected), get_scores(&fixed));
        let first_index: usize = fix.split(' ').nth(1).unwrap().parse().unwrap();
        let full_rate = directory.get_report(PSNR);
        for index in [2, 40] {
            assert_eq!(
                fixed["frames"][index]["metrics"],
                full_rate["frames"][first_index + index]["metrics"]
            );
        }
    }
}

#[test]
fn only_the_input_that_was_skipped_less_may_be_longer() {
    let directory = TestDirectory::with_scene(Scene { frame_count: 9, ..SMALL_SCENE });
    directory.write("short.y4m", Scene { frame_count: 7, ..SMALL_SCENE }.generate_y4m(true));
    for (skips, is_accepted) in [([4, 4], false), ([0, 2], false), ([2, 0], true), ([4, 1], true)] {
        let arguments =
            format!("-d short.y4m --align off --frame_skip_ref {} --frame_skip_dist {}", skips[0], skips[1]);
        directory.assert_fails(&arguments, if is_accepted { 0 } else { 102 }, &[]);
    }
}

#[test]
fn a_v1_model_scales_at_10_bits_and_tells_cambi_the_encode_format() {
    let directory =
        TestDirectory::with_scene(Scene { width: 512, height: 288, frame_count: 2, ..SMALL_SCENE });
    let get_cambi_key = |[width, height]: [usize; 2], overrides: &str| {
        directory
            .write("rung.y4m", Scene { width, height, frame_count: 2, ..SMALL_SCENE }.generate_y4m(true));
        let report = directory
            .get_report(&format!("-d rung.y4m --scale bicubic --align off -m vmaf_v1.0.16_3d0h{overrides}"));
        assert_eq!(list_conversions(&report, "reference"), ["depth 8 to 10 bits"]);
        report["pooled_metrics"]
            .as_object()
            .unwrap()
            .keys()
            .find(|key| key.starts_with("cambi"))
            .unwrap()
            .clone()
    };
    assert!(get_cambi_key([256, 144], "").ends_with("_encbd_8_ench_144_encw_256"));
    assert!(get_cambi_key([160, 90], "").ends_with("_encbd_8_ench_144_encw_216"));
    assert!(
        get_cambi_key([256, 144], ":cambi.enc_width=300:cambi.enc_height=200")
            .ends_with("_encbd_8_ench_200_encw_300")
    );
}

#[test]
#[ignore = "needs ffmpeg"]
fn with_ffmpeg_an_rgb_source_takes_the_encodes_matrix() {
    let directory = TestDirectory::with_scene(SCENE);
    run_ffmpeg(&directory, "-f lavfi -i testsrc=s=256x192:d=0.2 -c:v ffv1 -pix_fmt bgr0 rgb.mkv");
    for (name, matrix, tag) in
        [("tagged", "bt709", "bt709"), ("bt601", "bt601", "unknown"), ("bt709", "bt709", "unknown")]
    {
        let filter = format!(
            "scale=out_color_matrix={matrix}:flags=accurate_rnd,format=yuv444p,setparams=colorspace={tag}"
        );
        run_ffmpeg(&directory, &format!("-i rgb.mkv -vf {filter} -qp 0 {name}.mp4"));
        let arguments = format!("-r rgb.mkv -d {name}.mp4 {PSNR}");
        let report = match name {
            "bt709" => assert_fix_is_advised(&directory, &arguments, "--color_matrix_dist bt709"),
            _ => directory.get_report(&arguments),
        };
        assert!(get_mean(&report, "mse_y") < 0.1, "{name}: {}", get_mean(&report, "mse_y"));
    }
}

#[test]
#[ignore = "needs ffmpeg"]
fn with_ffmpeg_a_lost_rotation_tag_is_named() {
    let directory = TestDirectory::with_scene(SCENE);
    run_ffmpeg(&directory, "-i ref.y4m -qp 0 source.mp4 -crf 20 unrotated.mp4");
    let expected = directory.get_report("-d unrotated.mp4");
    // The first two rows of the track's display matrix, in 16.16 fixed point.
    for (degrees, matrix) in [(90, [0, 1, 0, -1, 0]), (180, [-1, 0, 0, 0, -1])] {
        let mut bytes = std::fs::read(directory.path("source.mp4")).unwrap();
        let offset = bytes.windows(4).rposition(|name| name == b"tkhd").unwrap() + 44;
        bytes[offset..offset + 20]
            .copy_from_slice(matrix.map(|value: i32| (value << 16).to_be_bytes()).as_flattened());
        directory.write("rotated.mp4", bytes);
        let fixed =
            assert_fix_is_advised(&directory, "-r rotated.mp4 -d unrotated.mp4", "--ignore_rotation_ref");
        assert_eq!(get_scores(&fixed), get_scores(&expected));

        run_ffmpeg(&directory, "-i rotated.mp4 -qp 0 applied.mkv");
        let report = directory.get_report(&format!("-r rotated.mp4 -d applied.mkv {PSNR}"));
        assert_eq!(
            (get_mean(&report, "mse_y"), &report["provenance"]["reference"]["rotation"]),
            (0.0, &json!(degrees))
        );
    }
}
