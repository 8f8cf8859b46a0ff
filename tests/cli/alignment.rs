//! Distorted videos with a start offset, or with dropped or duplicated frames.

use std::io::Write;

use serde_json::json;

use crate::scene::Scene;
use crate::support::{SMALL_SCENE, TestDirectory, assert_success, get_scores};

const LONG_SCENE: Scene = Scene { frame_count: 24, ..SMALL_SCENE };

/// Writes the distorted scene's frames with the indices `frames` as Y4M.
fn write_distorted_frames(directory: &TestDirectory, name: &str, frames: impl IntoIterator<Item = usize>) {
    let chunks = LONG_SCENE.generate_y4m_chunks(true);
    directory.write(
        name,
        [0].into_iter()
            .chain(frames.into_iter().map(|index| index + 1))
            .flat_map(|index| chunks[index].clone())
            .collect::<Vec<_>>(),
    );
}

#[test]
fn an_offset_fails_with_its_skip_flag_and_is_corrected_by_auto() {
    let directory = TestDirectory::with_scene(LONG_SCENE);
    write_distorted_frames(&directory, "cut.y4m", 1..24);
    write_distorted_frames(&directory, "late.y4m", (2..24).chain([23, 23]));
    write_distorted_frames(&directory, "early.y4m", [0, 0, 0].into_iter().chain(0..21));
    for (name, flag, offset) in [
        ("cut", "--frame_skip_ref 1", 1),
        ("late", "--frame_skip_ref 2", 2),
        ("early", "--frame_skip_dist 3", -3),
    ] {
        directory.assert_fails(&format!("-d {name}.y4m -o out.json"), 103, &[name, flag]);
        assert!(!directory.path("out.json").exists() && !directory.path("out.json.partial").exists());
        let auto = directory.get_report(&format!("-d {name}.y4m --align auto"));
        assert_eq!(get_scores(&auto), get_scores(&directory.get_report(&format!("-d {name}.y4m {flag}"))));
        let alignment = &auto["provenance"]["alignment"];
        assert_eq!([&alignment["mode"], &alignment["offset"]], [&json!("auto"), &json!(offset)]);
    }
    let rungs = "-d cut.y4m -d dis.y4m -d early.y4m --align auto -o {name}.json --precision max";
    assert_success(directory.create_command(rungs).output().unwrap());
    for name in ["cut", "dis", "early"] {
        let single_report = directory.get_report(&format!("-d {name}.y4m --align auto"));
        assert_eq!(get_scores(&directory.read_json(&format!("{name}.json"))), get_scores(&single_report));
    }
}

#[test]
fn align_off_and_an_explicit_skip_accept_the_offset() {
    let directory = TestDirectory::with_scene(LONG_SCENE);
    write_distorted_frames(&directory, "late.y4m", (2..24).chain([23, 23]));
    let (off, explicit_skip) = (
        directory.get_report("-d late.y4m --align off"),
        directory.get_report("-d late.y4m --frame_skip_ref 0"),
    );
    assert_eq!(get_scores(&off), get_scores(&explicit_skip));
    assert_eq!(off["provenance"]["warnings"], json!([]));
    assert_eq!(explicit_skip["provenance"]["alignment"]["slips"], json!([{ "frame": 0, "offset": 2 }]));
}

#[test]
#[cfg_attr(windows, ignore = "needs mkfifo")]
fn one_writer_can_feed_misaligned_pipes() {
    // Frames are larger than the pipe buffer, so the writer blocks unless both pipes are read.
    let scene = Scene { width: 1024, height: 704, frame_count: 20, ..SMALL_SCENE };
    let (directory, reference, mut distorted) = (
        TestDirectory::with_scene(SMALL_SCENE),
        scene.generate_y4m_chunks(false),
        scene.generate_y4m_chunks(true),
    );
    distorted.drain(1..3);
    directory.write("a.y4m", reference.concat());
    directory.write("b.y4m", distorted.concat());
    let pipes = [directory.create_fifo("a"), directory.create_fifo("b")];
    let spawn_writer = || {
        let (pipes, chunks) = (pipes.clone(), [reference.clone(), distorted.clone()]);
        std::thread::spawn(move || {
            let mut pipes = pipes.map(|pipe| std::fs::File::create(pipe).ok());
            for chunk_index in 0..=scene.frame_count {
                for (pipe, chunks) in pipes.iter_mut().zip(&chunks) {
                    pipe.take_if(|pipe| {
                        chunks.get(chunk_index).is_none_or(|chunk| pipe.write_all(chunk).is_err())
                    });
                }
            }
        })
    };
    let writer = spawn_writer();
    directory.assert_fails("-r a -d b -n --feature psnr", 103, &["--frame_skip_ref 2"]);
    writer.join().unwrap();
    spawn_writer();
    let expected = directory.get_report("-r a.y4m -d b.y4m -n --feature psnr --frame_skip_ref 2");
    assert_eq!(
        get_scores(&directory.get_report("-r a -d b -n --feature psnr --align auto")),
        get_scores(&expected)
    );
}

#[test]
fn a_dropped_or_duplicated_frame_is_named_and_corrected_by_auto() {
    let directory = TestDirectory::with_scene(LONG_SCENE);
    write_distorted_frames(&directory, "dropped.y4m", (0..10).chain(11..24));
    write_distorted_frames(&directory, "held.y4m", (0..10).chain([9]).chain(11..24));
    write_distorted_frames(&directory, "duplicated.y4m", (0..10).chain(9..24));
    for (name, offset, expected_name) in [("dropped.y4m", 1, "held.y4m"), ("duplicated.y4m", -1, "dis.y4m")] {
        for arguments in ["", "--shortest", "--shortest --subsample 4", "--shortest --frame_skip_ref 0"] {
            directory.assert_fails(
                &format!("-d {name} {arguments}"),
                103,
                &[name, "from frame 10", "--align auto"],
            );
        }
        let report = directory.get_report(&format!("-d {name} --align auto"));
        assert_eq!(
            get_scores(&report),
            get_scores(&directory.get_report(&format!("-d {expected_name} --align off")))
        );
        assert_eq!(report["provenance"]["alignment"]["slips"], json!([{ "frame": 10, "offset": offset }]));
        assert_eq!(report["provenance"]["warnings"], json!([]));
    }
}

#[test]
fn a_frame_limit_and_skips_switch_no_check_off() {
    let directory = TestDirectory::with_scene(LONG_SCENE);
    write_distorted_frames(&directory, "late.y4m", (2..24).chain([23, 23]));
    // A frame limit hides no offset.
    directory.assert_fails("-d late.y4m --frame_cnt 2", 103, &["--frame_skip_ref 2"]);
    let report =
        directory.get_report("-d late.y4m --frame_skip_ref 3 --frame_skip_dist 3 --frame_cnt 5 --align auto");
    let expected = directory.get_report("--frame_skip_ref 5 --frame_skip_dist 5 --frame_cnt 5");
    assert_eq!(get_scores(&report), get_scores(&expected));
}

#[test]
fn auto_fails_for_unrelated_videos() {
    let directory = TestDirectory::with_scene(LONG_SCENE);
    let (mut rng, mut chunks) = (fastrand::Rng::with_seed(1), LONG_SCENE.generate_y4m_chunks(true));
    chunks[1..].iter_mut().for_each(|chunk| rng.fill(&mut chunk[b"FRAME\n".len()..]));
    directory.write("noise.y4m", chunks.concat());
    directory.assert_fails("-d noise.y4m --align auto", 103, &["noise.y4m matches no part of ref.y4m"]);
}
