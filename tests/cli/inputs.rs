//! Unusual but valid inputs score like plain ones, and invalid inputs fail with their cause.

use std::fs::File;
use std::io::Write;

use serde_json::Value;

use crate::scene::Scene;
use crate::support::{SMALL_SCENE, TestDirectory, assert_success};

const PSNR_ONLY: &str = "-n --feature psnr";

/// Calls `run` while one thread writes both videos into FIFOs, alternating between their chunks.
fn run_with_one_writer<T>(
    directory: &TestDirectory,
    videos: [(&str, Vec<Vec<u8>>); 2],
    run: impl FnOnce() -> T,
) -> T {
    let paths = videos.each_ref().map(|(name, _)| directory.create_fifo(name));
    let result = std::thread::scope(|scope| {
        scope.spawn(|| {
            let mut pipes = paths.each_ref().map(|path| File::options().write(true).open(path).ok());
            for chunk_index in 0..=videos[0].1.len().max(videos[1].1.len()) {
                for (pipe, (_, chunks)) in pipes.iter_mut().zip(&videos) {
                    if pipe
                        .as_mut()
                        .zip(chunks.get(chunk_index))
                        .is_none_or(|(pipe, chunk)| pipe.write_all(chunk).is_err())
                    {
                        *pipe = None;
                    }
                }
            }
        });
        run()
    });
    paths.iter().for_each(|path| std::fs::remove_file(path).unwrap());
    result
}

#[test]
fn headers_markers_and_raw_video_do_not_change_scores() {
    let directory = TestDirectory::with_scene(SMALL_SCENE);
    let expected = directory.get_frames("--feature psnr");
    let build_body = |marker: &dyn Fn(usize) -> String| {
        (0..SMALL_SCENE.frame_count)
            .flat_map(|n| [marker(n).into_bytes(), SMALL_SCENE.generate_frame(n, true)].concat())
            .collect::<Vec<_>>()
    };
    let plain_body = build_body(&|_| "FRAME\n".into());
    for (header, body, trailer) in [
        ("YUV4MPEG2 H64 W96\n".into(), &plain_body, ""),
        (
            format!(
                "YUV4MPEG2 W96 H64 F30000:1001 It XNOTE={} C420paldv XCOLORRANGE=FULL\n",
                "n".repeat(900)
            ),
            &plain_body,
            "",
        ),
        (
            SMALL_SCENE.format_y4m_header(),
            &build_body(&|n| format!("FRAME XPTS={}\n", 10usize.pow(n as u32))),
            "",
        ),
        (SMALL_SCENE.format_y4m_header(), &plain_body, "\n"),
    ] {
        directory.write("other.y4m", [header.as_bytes(), body, trailer.as_bytes()].concat());
        assert_eq!(directory.get_frames("-d other.y4m --feature psnr"), expected, "{header}");
    }
    directory.write("dis.yuv", SMALL_SCENE.generate_raw(true));
    assert_eq!(
        directory.get_frames(&format!("-d dis.yuv {} --feature psnr", SMALL_SCENE.format_raw_flags())),
        expected
    );

    let redirected = directory
        .create_command("-d - --feature psnr --json --precision max -o -")
        .stdin(File::open(directory.path("dis.y4m")).unwrap())
        .output();
    assert_eq!(
        serde_json::from_str::<Value>(&assert_success(redirected.unwrap())).unwrap()["frames"],
        Value::from(expected)
    );
}

#[test]
fn the_input_with_the_lower_bit_depth_is_shifted_left() {
    for (low_depth, high_depth) in [(8, 10), (10, 16)] {
        let (narrow, wide) = (
            Scene { depth: low_depth, frame_count: 1, ..SMALL_SCENE },
            Scene { depth: high_depth, frame_count: 1, ..SMALL_SCENE },
        );
        let directory = TestDirectory::with_scene(wide);
        directory.write("narrow.y4m", narrow.generate_y4m(false));
        let masked_samples = wide
            .generate_frame(0, false)
            .chunks(2)
            .flat_map(|pair| {
                (u16::from_le_bytes([pair[0], pair[1]]) & (u16::MAX << (high_depth - low_depth)))
                    .to_le_bytes()
            })
            .collect();
        directory.write(
            "ref.y4m",
            [wide.format_y4m_header().into_bytes(), b"FRAME\n".into(), masked_samples].concat(),
        );
        assert_eq!(
            directory.get_frames("-r narrow.y4m --feature psnr"),
            directory.get_frames("--feature psnr")
        );
    }
}

#[test]
#[cfg_attr(windows, ignore = "needs mkfifo")]
fn one_writer_can_feed_both_pipes_in_either_order() {
    // A frame is larger than the pipe buffer, so the writer blocks unless the pipe that it is writing is read.
    let scene = Scene { width: 640, height: 360, chroma: "444", depth: 16, frame_count: 5 };
    let (directory, reference, distorted) = (
        TestDirectory::with_scene(scene),
        ("a", scene.generate_y4m_chunks(false)),
        ("b", scene.generate_y4m_chunks(true)),
    );
    for flags in [
        "--threads 1",
        "--threads 3",
        "--threads 1 --frame_skip_ref 3 --frame_skip_dist 1",
        "--threads 1 --frame_skip_dist 3",
    ] {
        let expected = directory.get_frames(&format!("{PSNR_ONLY} {flags}"));
        for videos in [[reference.clone(), distorted.clone()], [distorted.clone(), reference.clone()]] {
            assert_eq!(
                run_with_one_writer(&directory, videos, || directory
                    .get_frames(&format!("-r a -d b {PSNR_ONLY} {flags}"))),
                expected
            );
        }
    }
}

#[test]
#[cfg_attr(windows, ignore = "needs mkfifo")]
fn files_and_pipes_have_the_same_length_checks() {
    let directory = TestDirectory::with_scene(SMALL_SCENE);
    // Frame counts, bytes truncated from the distorted input, flags, and the scored frame count or the error.
    for (lengths, truncated_bytes, flags, expected) in [
        ([5, 3], 0, "", Err("length mismatch")),
        ([3, 4], 0, "", Err("length mismatch")),
        ([5, 3], 0, "--shortest", Ok(3)),
        ([5, 3], 0, "--frame_cnt 3", Ok(3)),
        ([5, 3], 0, "--frame_cnt 4", Err("length mismatch")),
        ([5, 5], 0, "--frame_skip_ref 2", Ok(3)),
        ([5, 4], 0, "--frame_skip_ref 1", Ok(4)),
        ([5, 3], 0, "--frame_skip_ref 1", Err("length mismatch")),
        ([5, 2], 0, "--frame_skip_ref 1", Err("length mismatch")),
        ([5, 5], 0, "--frame_skip_dist 9", Err("nothing to score")),
        ([0, 0], 0, "", Err("0 frames")),
        ([5, 5], 1, "", Err("truncated")),
        ([5, 5], 1, "--shortest", Err("truncated")),
        ([4, 5], 9219, "", Err("truncated")),
        ([5, 5], 1, "--frame_cnt 4", Ok(4)),
        ([3, 5], 1, "--shortest", Ok(3)),
        ([4, 5], 1, "--shortest", Ok(4)),
    ] {
        let mut videos = [0, 1].map(|side| {
            (
                ["a", "b"][side],
                Scene { frame_count: lengths[side], ..SMALL_SCENE }.generate_y4m_chunks(side == 1),
            )
        });
        let last_chunk = videos[1].1.last_mut().unwrap();
        last_chunk.truncate(last_chunk.len() - truncated_bytes);
        directory.write("ref.y4m", videos[0].1.concat());
        directory.write("dis.y4m", videos[1].1.concat());
        let assert_outcome = |inputs: &str| match expected {
            Ok(frames) => assert_eq!(
                directory.get_frames(&format!("{inputs} {PSNR_ONLY} {flags}")).len(),
                frames,
                "{lengths:?} {flags}"
            ),
            Err(cause) => directory.assert_fails(&format!("{inputs} {PSNR_ONLY} {flags}"), 102, &[cause]),
        };
        assert_outcome("");
        run_with_one_writer(&directory, videos, || assert_outcome("-r a -d b"));
    }
}

#[test]
fn invalid_inputs_fail_with_the_file_name_and_cause() {
    let directory = TestDirectory::with_scene(SMALL_SCENE);
    let build_y4m = |tags: &str| {
        [format!("YUV4MPEG2 {tags}\n").into_bytes(), SMALL_SCENE.generate_y4m_chunks(true)[1..].concat()]
            .concat()
    };
    let mut corrupt = SMALL_SCENE.generate_y4m_chunks(true);
    corrupt[2][0] = b'X';
    directory.write("ref.y4m", build_y4m("W96 H64 XCOLORRANGE=LIMITED"));
    for (bytes, exit_code, cause) in [
        (Vec::new(), 102, "empty"),
        (b"YUV4MPEG2 W96 H6".into(), 255, "header is truncated"),
        (b"no known signature".into(), 255, "--width"),
        (build_y4m("W96"), 255, "no H tag"),
        (build_y4m("W-96 H64"), 255, "not a size"),
        (build_y4m("W0 H64"), 255, "no pixels"),
        (build_y4m("W32769 H64"), 255, "32768"),
        (build_y4m("W96 H64 C444alpha"), 255, "444alpha"),
        (build_y4m("W96 H64 C420p7"), 255, "7-bit"),
        (Scene { width: 48, height: 32, ..SMALL_SCENE }.generate_y4m(true), 255, "48x32"),
        (build_y4m("W96 H64 C422"), 255, "frame 1 does not start with FRAME"),
        (build_y4m("W96 H64 XCOLORRANGE=FULL"), 103, "--ignore_range"),
        (corrupt.concat(), 255, "frame 1 does not start with FRAME"),
        (SMALL_SCENE.generate_y4m(true).repeat(2), 255, "second Y4M header"),
    ] {
        directory.write("bad", bytes);
        directory.assert_fails("-d bad", exit_code, &["bad", cause]);
    }
    directory.assert_fails("-d absent", 255, &["absent", "os error 2"]);
    directory.assert_fails("-d .", 255, &["directory"]);
    directory.assert_fails("-r - -d -", 1, &["only once"]);
    directory.assert_fails("-b 10", 255, &["8-bit", "--bitdepth 10"]);
    directory.write("dis.yuv", SMALL_SCENE.generate_raw(true));
    directory.assert_fails("-d dis.yuv -w 96 -h 64", 1, &["--pixel_format and --bitdepth"]);
    TestDirectory::with_scene(Scene { height: 16, ..SMALL_SCENE }).assert_fails("", 234, &["96x16", "17x17"]);
}

#[test]
fn only_scored_planes_are_checked_against_the_bit_depth() {
    let scene = Scene { depth: 10, ..SMALL_SCENE };
    let (directory, mut bytes) = (TestDirectory::with_scene(scene), scene.generate_y4m(true));
    let expected = directory.get_frames("");
    *bytes.last_mut().unwrap() = 4;
    directory.write("dis.y4m", bytes);
    assert_eq!(directory.get_frames(""), expected);
    directory.assert_fails(PSNR_ONLY, 255, &["dis.y4m", "frame 4", "1023"]);
}

#[test]
fn advice_names_the_flag_and_its_value() {
    let directory = TestDirectory::with_scene(SMALL_SCENE);
    let (chunks, short) = (
        SMALL_SCENE.generate_y4m_chunks(true),
        Scene { frame_count: 3, ..SMALL_SCENE }.generate_y4m_chunks(true)[1..].concat(),
    );
    let truncate = |frame_index: usize, byte_count| {
        [&chunks[..=frame_index].concat(), &chunks[frame_index + 1][..byte_count]].concat()
    };
    for (bytes, exit_code, expected) in [
        (truncate(3, 100), 102, "complete frames with --frame_cnt 3\n"),
        (truncate(2, 3), 102, "complete frames with --frame_cnt 2\n"),
        (truncate(0, 100), 102, "use a complete copy\n"),
        (truncate(0, 3), 102, "use a complete copy\n"),
        (
            [&chunks[0], &short[..]].concat(),
            102,
            "use --shortest if only trailing frames are missing, or --frame_skip_ref or --frame_skip_dist",
        ),
        (
            [b"YUV4MPEG2 W96 H64 F24:1\n", &short[..]].concat(),
            102,
            "reference 25 fps, distorted 24 fps, over different durations); use --shortest",
        ),
        (Scene { width: 48, height: 32, ..SMALL_SCENE }.generate_y4m(true), 255, "with --scale bicubic\n"),
    ] {
        directory.write("dis.y4m", bytes);
        directory.assert_fails("", exit_code, &[expected]);
    }
}
