//! Decoding through ffmpeg, and scaling.

use std::process::Command;

use vmaf::{Chroma, Format, Picture, Preprocessing, Preprocessor};

use crate::scene::Scene;
use crate::support::{SMALL_SCENE, TestDirectory, assert_success, get_scores};

const CLIP: Scene = Scene { width: 192, height: 128, frame_count: 12, ..SMALL_SCENE };

pub fn run_ffmpeg(directory: &TestDirectory, arguments: &str) {
    let mut command = Command::new("ffmpeg");
    command
        .current_dir(directory.path(""))
        .args(["-nostdin", "-y", "-v", "error"])
        .args(arguments.split_whitespace());
    assert_success(command.output().expect("ffmpeg"));
}

#[test]
#[ignore = "needs ffmpeg"]
fn with_ffmpeg_an_encode_scores_like_its_y4m() {
    let directory = TestDirectory::with_scene(CLIP);
    directory.write("ref.yuv", CLIP.generate_raw(false));
    for (name, encoding, decoding) in [
        ("h264.mp4", "-f lavfi -i sine -shortest -c:v libx264", ""),
        ("hevc.mp4", "-c:v libx265 -pix_fmt yuv420p10le -x265-params log-level=none", ""),
        ("av1.mp4", "-c:v libaom-av1 -cpu-used 8", ""),
        (
            "vfr.mp4",
            // The edit list that ffmpeg 7 would write drops the last frame.
            "-vf settb=1/1000,setpts=N+gt(N\\,5)*N*90 -fps_mode passthrough -enc_time_base 1/1000 -use_editlist 0",
            "-vf setpts=N/TB",
        ),
        ("small.mp4", "-vf scale=96:64", ""),
        ("anamorphic.mkv", "-vf scale=128:128", ""),
        ("full.mkv", "-vf scale=96:64:in_range=pc:out_range=pc -pix_fmt yuv420p10le -color_range pc", ""),
        ("jpeg.avi", "-c:v mjpeg -vf scale=in_range=pc:out_range=pc", ""),
        ("packed.nut", "-c:v rawvideo -pix_fmt nv12", "-pix_fmt yuv420p"),
        ("bare.264", "", ""),
        ("bare.obu", "-c:v libaom-av1 -cpu-used 8", ""),
        ("stream.ts", "", ""),
    ] {
        run_ffmpeg(&directory, &format!("-i ref.y4m {encoding} {name}"));
        run_ffmpeg(&directory, &format!("-i {name} {decoding} -fps_mode passthrough -strict -1 plain.y4m"));
        let report =
            directory.get_report(&format!("-r ref.yuv {} -d {name} --feature psnr", CLIP.format_raw_flags()));
        assert_eq!(
            get_scores(&report),
            get_scores(&directory.get_report("-d plain.y4m --feature psnr --scale bicubic")),
            "{name}"
        );
        let input = &report["provenance"]["distorted"];
        assert!(input["decoder"].as_str().unwrap().starts_with("ffmpeg "));
        // Neither the raw reference nor a bare AV1 bitstream has a frame rate.
        assert_eq!(
            input["bitrate"].as_f64().map(|bitrate| bitrate > 0.0),
            (name != "bare.obu").then_some(true),
            "{name}"
        );
        assert_eq!(
            input["scaler"] == "bicubic",
            ["scale=96", "scale=128"].iter().any(|filter| encoding.contains(filter)),
            "{name}"
        );
    }
    // An elementary stream has no container overhead, so its bitrate follows from its file size.
    for name in ["bare.264", "bare.obu"] {
        let input = &directory.get_report(&format!("-d {name}"))["provenance"]["distorted"];
        assert!(
            (input["bitrate"].as_f64().unwrap() / (input["bytes"].as_f64().unwrap() * 8.0 * 25.0 / 12.0)
                - 1.0)
                .abs()
                < 1e-3
        );
    }
}

#[test]
#[cfg_attr(windows, ignore = "needs mkfifo")]
fn y4m_raw_and_pipes_are_scaled_on_request() {
    let (directory, small) = (TestDirectory::with_scene(CLIP), Scene { width: 96, height: 64, ..CLIP });
    let [large_format, small_format] =
        [CLIP, small].map(|scene| Format::new(scene.width, scene.height, Chroma::Yuv420, 8).unwrap());
    let resize = |input_format, output_format, frames: &[u8]| -> Vec<Vec<u8>> {
        let preprocessing = Preprocessing { scaler: Some("lanczos".parse().unwrap()), ..Default::default() };
        let preprocessor = Preprocessor::new(input_format, preprocessing, output_format).unwrap();
        frames
            .chunks(Format::frame_bytes(&input_format))
            .map(|frame| preprocessor.convert_picture(Picture::Packed(frame)).unwrap())
            .collect()
    };
    let format_y4m = |scene: Scene, frames: &[Vec<u8>]| {
        [scene.format_y4m_header().as_bytes(), b"FRAME\n", &frames.join(&b"FRAME\n"[..])].concat()
    };
    let small_frames = resize(large_format, small_format, &CLIP.generate_raw(true));
    let bytes = format_y4m(small, &small_frames);
    directory.write("small.y4m", &bytes);
    directory.write("small.yuv", small_frames.concat());
    directory
        .write("plain.y4m", format_y4m(CLIP, &resize(small_format, large_format, &small_frames.concat())));
    let expected = directory.get_report("-d plain.y4m");
    let (pipe, piped) = (directory.create_fifo("pipe"), bytes.clone());
    std::thread::spawn(|| std::fs::write(pipe, piped));
    for input in ["small.y4m", "pipe", &format!("small.yuv {}", small.format_raw_flags())] {
        assert_eq!(
            get_scores(&directory.get_report(&format!("-d {input} --scale lanczos"))),
            get_scores(&expected),
            "{input}"
        );
    }
    directory.assert_fails("-d small.y4m", 255, &["96x64", "--scale"]);
    let (pipe, truncated) = (directory.create_fifo("cut"), bytes[..bytes.len() - 9].to_vec());
    std::thread::spawn(|| std::fs::write(pipe, truncated));
    directory.assert_fails("-d cut --scale lanczos", 102, &["cut: frame 11 is truncated"]);
}

#[test]
#[ignore = "needs ffmpeg"]
fn with_ffmpeg_encodes_are_aligned_and_sharded() {
    let directory = TestDirectory::with_scene(Scene { frame_count: 30, ..CLIP });
    run_ffmpeg(&directory, "-i ref.y4m -c:v ffv1 -pix_fmt yuv422p10le source.mkv");
    run_ffmpeg(&directory, "-i ref.y4m -vf trim=start_frame=2,setpts=PTS-STARTPTS,scale=96:64 late.mp4");
    let pair = "-r source.mkv -d late.mp4 --feature psnr=enable_apsnr=true";
    directory.assert_fails(pair, 103, &["--frame_skip_ref 2"]);
    directory.assert_fails(
        &format!("{pair} --frame_skip_ref 9 --frame_skip_dist 3"),
        103,
        &["--frame_skip_ref 5 "],
    );
    let expected = directory.get_report(&format!("{pair} --frame_skip_ref 2"));
    assert_eq!(get_scores(&directory.get_report(&format!("{pair} --align auto"))), get_scores(&expected));
    for alignment in ["--align auto", "--align off --frame_skip_ref 2"] {
        let shards = crate::shards::score_shards(&directory, &format!("{pair} {alignment}"), 3);
        assert_success(directory.run(&format!("merge {shards} --precision max -o all.json")));
        assert_eq!(get_scores(&directory.read_json("all.json")), get_scores(&expected));
    }
}

#[test]
#[ignore = "needs ffmpeg"]
fn with_ffmpeg_file_names_are_literal_and_hdr_tags_are_reported() {
    let directory = TestDirectory::with_scene(CLIP);
    run_ffmpeg(&directory, "-i ref.y4m -vf setparams=color_trc=smpte2084 pq.mp4");
    run_ffmpeg(&directory, "-i ref.y4m -vf setparams=color_trc=arib-std-b67 hlg.mp4");
    run_ffmpeg(&directory, "-i ref.y4m -metadata title=color_trc:smpte2084 sdr.mp4");
    let expected = directory.get_report("-d sdr.mp4");
    assert_eq!(expected["provenance"]["warnings"].as_array().unwrap().len(), 0);
    for name in ["-y.mp4", "concat:a|b.mp4", "'$(x)\".mp4", "%d.png"] {
        std::fs::copy(directory.path("sdr.mp4"), directory.path(name)).unwrap();
        assert_eq!(get_scores(&directory.get_report(&format!("-d {name}"))), get_scores(&expected), "{name}");
    }
    directory.assert_fails(
        "-d pq.mp4 -d hlg.mp4 -q -o {name}.json",
        0,
        &["pq.mp4 is HDR (PQ)", "hlg.mp4 is HDR (HLG)", "SDR"],
    );
    assert!(directory.read_json("pq.json")["provenance"]["warnings"][0].as_str().unwrap().contains("PQ"));
}

#[test]
#[ignore = "needs ffmpeg"]
fn with_ffmpeg_unsupported_and_corrupt_encodes_fail_with_their_cause() {
    let directory = TestDirectory::with_scene(CLIP);
    run_ffmpeg(&directory, "-i ref.y4m -vf scale=96:96,setsar=1 square.mp4 -vf scale=384:256 large.mp4");
    run_ffmpeg(&directory, "-i ref.y4m -crf 5 good.mkv -crf 5 good.mp4");
    run_ffmpeg(&directory, "-f lavfi -i sine=d=1 sound.m4a");
    let [matroska, mut bytes] =
        ["good.mkv", "good.mp4"].map(|name| std::fs::read(directory.path(name)).unwrap());
    let middle = bytes.len() / 2;
    directory.write("cut.mkv", &matroska[..matroska.len() * 3 / 4]);
    directory.write("cut.mp4", &bytes[..middle]);
    bytes[middle..middle + 6000].fill(0xaa);
    directory.write("damaged.mp4", bytes);
    for (name, cause) in [
        ("square.mp4", "aspect"),
        ("large.mp4", "--scale"),
        ("sound.m4a", "no video"),
        ("cut.mkv", "cannot decode"),
        ("cut.mp4", "cannot decode"),
        ("damaged.mp4", "cannot decode"),
    ] {
        directory.assert_fails(&format!("-d {name}"), 255, &[name, cause]);
    }
}

#[test]
fn a_missing_ffmpeg_is_reported_and_raw_video_does_not_need_it() {
    let directory = TestDirectory::with_scene(SMALL_SCENE);
    directory.write("x.mp4", b"\0\0\0\x20ftypisom");
    let output = directory.create_command("-d x.mp4").env("PATH", directory.path("")).output().unwrap();
    assert!(
        String::from_utf8_lossy(&output.stderr)
            .contains("x.mp4: decoding requires ffmpeg, which is not on the PATH")
    );
    // Flat gray matches the MPEG-TS signature, and near-black matches a bitstream start code.
    for pattern in [&b"GGGG"[..], b"\0\0\0\x01"] {
        directory.write("flat.yuv", pattern.repeat(SMALL_SCENE.generate_raw(true).len() / 4));
        assert_success(
            directory
                .create_command(&format!("-d flat.yuv {}", SMALL_SCENE.format_raw_flags()))
                .env("PATH", directory.path(""))
                .output()
                .unwrap(),
        );
    }
}

#[test]
#[ignore = "needs ffmpeg"]
#[cfg(unix)]
fn with_ffmpeg_alone_and_with_either_decoder_the_scores_are_equal() {
    use std::os::unix::fs::PermissionsExt;

    let directory = TestDirectory::with_scene(CLIP);
    run_ffmpeg(
        &directory,
        "-i dis.y4m -g 4 plain.mp4 -s 96x64 -c:v mpeg2video -g 4 -bf 2 small.ts -vf transpose=clock stored.mp4",
    );
    run_ffmpeg(
        &directory,
        "-i dis.y4m -map 0 -map 0 -s:v:1 96x64 -disposition:v:0 0 -disposition:v:1 default streams.mkv",
    );
    let mut bytes = std::fs::read(directory.path("stored.mp4")).unwrap();
    let matrix_offset = bytes.windows(4).rposition(|window| window == b"tkhd").unwrap() + 44;
    bytes[matrix_offset..][..20]
        .copy_from_slice(&[0, -1, 0, 1, 0].map(|value: i32| (value << 16).to_be_bytes()).concat());
    directory.write("turned.mp4", bytes);
    // A script has no libraries to load, and its directory has no ffprobe.
    directory.write(
        "ffmpeg",
        format!("#!/bin/sh\nPATH='{}' exec ffmpeg \"$@\"\n", std::env::var("PATH").unwrap()),
    );
    std::fs::set_permissions(directory.path("ffmpeg"), std::fs::Permissions::from_mode(0o755)).unwrap();
    for name in ["plain.mp4", "small.ts", "turned.mp4", "streams.mkv"] {
        let arguments = format!("-d {name} --feature psnr --frame_skip_ref 5 --frame_skip_dist 5");
        let expected = directory.get_report(&arguments);
        let decoder = expected["provenance"]["distorted"]["decoder"].as_str().unwrap();
        assert_eq!(decoder.ends_with("(libavcodec)"), name.ends_with("mp4"), "{name}: {decoder}");
        assert_eq!(
            get_scores(&directory.get_report(&format!("{arguments} --decoder ffmpeg"))),
            get_scores(&expected),
            "{name}"
        );
        let mut command = directory.create_command(&format!("{arguments} --json --precision max -o -"));
        let report =
            serde_json::from_str(&assert_success(command.env("PATH", directory.path("")).output().unwrap()))
                .unwrap();
        assert_eq!(get_scores(&report), get_scores(&expected), "{name}");
    }

    // A rotation in the bitstream, or before a filter, is applied by ffmpeg.
    run_ffmpeg(
        &directory,
        "-i plain.mp4 -frames:v 1 -c copy -bsf:v h264_metadata=display_orientation=insert:rotate=180 flipped.mkv",
    );
    for arguments in [
        "-r turned.mp4 -d stored.mp4",
        "-r turned.mp4 -d stored.mp4 --filter_ref null",
        "-r flipped.mkv -d plain.mp4 --shortest",
    ] {
        let run = |options: &str| {
            let mut command = directory.create_command(&format!("{arguments} -n --feature psnr {options}"));
            command.env("PATH", directory.path("")).output().unwrap()
        };
        let output = run("");
        let message = String::from_utf8_lossy(&output.stderr);
        assert!(
            output.status.code() == Some(103) && message.contains("--ignore_rotation_ref"),
            "{arguments}: {message}"
        );
        let report: serde_json::Value =
            serde_json::from_str(&assert_success(run("--ignore_rotation_ref --json -o -"))).unwrap();
        assert_eq!(report["pooled_metrics"]["psnr_y"]["min"], 60.0, "{arguments}");
    }
}
