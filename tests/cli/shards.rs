//! `--shard` and `vmaf merge`.

use serde_json::{Value, json};

use crate::scene::{FIXTURE_SCENE, Scene};
use crate::support::{SMALL_SCENE, TestDirectory, assert_success, get_fixture_path, get_scores};

const LONG: Scene = Scene { frame_count: 23, ..SMALL_SCENE };

/// Scores `count` shards into the files `s1`, `s2` and so on, and returns those names in reverse order.
pub fn score_shards(directory: &TestDirectory, arguments: &str, count: usize) -> String {
    let score_shard = |index| {
        assert_success(
            directory
                .create_command(&format!("{arguments} --shard {index}/{count} --json -o s{index}"))
                .output()
                .unwrap(),
        );
        format!("s{index} ")
    };
    (1..=count).rev().map(score_shard).collect()
}

fn remove_fps_line(xml: &str) -> Vec<&str> {
    xml.lines().filter(|line| !line.contains("<fyi")).collect()
}

#[test]
fn merged_shards_are_bit_exact_with_a_single_run() {
    let directory = TestDirectory::with_scene(LONG);
    let motion_features =
        "--feature motion=motion_five_frame_window=true:motion_moving_average=true --feature float_motion";
    for (arguments, count) in [
        ("", 1),
        ("--feature psnr=enable_apsnr=true --precision 3", 4),
        ("--feature psnr=enable_apsnr=true --frame_cnt 2", 4),
        ("--feature psnr=enable_apsnr=true --subsample 7", 5),
        (motion_features, 25),
        (&format!("{motion_features} --subsample 3 --align off"), 6),
        ("--frame_skip_ref 2 --frame_skip_dist 2 --frame_cnt 17", 3),
        ("-d ref.y4m --feature ciede", 2),
    ] {
        let expected = assert_success(
            directory
                .create_command(&format!("{arguments} --precision max --pool p5 -o -"))
                .output()
                .unwrap(),
        );
        let merged = directory.run(&format!(
            "merge {} --precision max --pool p5 -o -",
            score_shards(&directory, arguments, count)
        ));
        assert_eq!(remove_fps_line(&assert_success(merged)), remove_fps_line(&expected), "{arguments}");
    }
}

#[test]
fn missing_or_repeated_shards_and_those_of_another_job_are_rejected() {
    let directory = TestDirectory::with_scene(LONG);
    score_shards(&directory, "", 3);
    directory.write("moved.y4m", LONG.generate_y4m(true));
    for (name, arguments) in [
        ("other", "-d ref.y4m"),
        ("neg", "-m vmaf_v0.6.1neg"),
        ("subsampled", "--subsample 2"),
        ("moved", "-d moved.y4m"),
    ] {
        assert_success(
            directory.create_command(&format!("{arguments} --shard 2/3 --json -o {name}")).output().unwrap(),
        );
    }
    assert_success(directory.create_command("--shard 2/4 --json -o quarter").output().unwrap());
    assert_success(directory.create_command("--json -o unsharded").output().unwrap());
    directory.write("newer", directory.read("s2").replace("{\"version\":2", "{\"version\":99"));
    directory.write("truncated", &directory.read("s2")[..900]);
    for (second_shard, cause) in [
        ("", "missing: 2/3"),
        ("s2 s2", "repeated"),
        ("other", "another job"),
        ("neg", "another job"),
        ("subsampled", "another job"),
        ("quarter", "another job"),
        ("unsharded", "not a shard"),
        ("newer", "version 99"),
        ("truncated", "damaged"),
    ] {
        assert_merge_fails(&directory, &format!("s1 {second_shard} s3"), cause);
    }
    assert!(!directory.path("out.json").exists() && !directory.run("merge s1 s2 s3 -o s2").status.success());
    assert!(assert_success(directory.run("merge s1 moved s3")).starts_with("vmaf_v0.6.1: "));
    directory.assert_fails("--shard 1/2", 1, &["--json"]);
    directory.assert_fails("--shard 0/2 --json -o s", 1, &["K/N"]);
}

#[track_caller]
fn assert_merge_fails(directory: &TestDirectory, files: &str, cause: &str) {
    let output = directory.run(&format!("merge {files} -o out.json"));
    let message = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.code() == Some(255) && message.contains(cause), "expected {cause:?}: {message}");
}

#[test]
fn shards_with_lost_or_misplaced_scores_are_rejected() {
    let directory = TestDirectory::with_scene(LONG);
    // The shards cover frames 0..7, 7..15 and 15..23, and the last one lists 16, 18, 20 and 22.
    score_shards(&directory, "--subsample 2 --feature psnr=enable_apsnr=true", 3);
    let assert_rejected = |cause: &str, edit: &dyn Fn(&mut Value)| {
        let mut shard = directory.read_json("s3");
        edit(&mut shard);
        directory.write("edited", shard.to_string());
        assert_merge_fails(&directory, "s1 s2 edited", cause);
    };
    fn get_frames(shard: &mut Value) -> &mut Vec<Value> {
        shard["frames"].as_array_mut().unwrap()
    }
    let remove_member =
        |object: &mut Value, key: &str| drop(object.as_object_mut().unwrap().shift_remove(key));
    let remove_key = |shard: &mut Value, key: &str| {
        get_frames(shard).iter_mut().for_each(|frame| remove_member(&mut frame["metrics"], key));
        remove_member(&mut shard["pooled_metrics"], key);
        shard["shard"]["keys"].as_array_mut().unwrap().retain(|known| known != key);
    };
    assert_rejected("expected frame 16, found frame 18", &|shard| drop(get_frames(shard).remove(0)));
    assert_rejected("expected frame 18, found frame 20", &|shard| drop(get_frames(shard).remove(1)));
    assert_rejected("frame 22 is missing", &|shard| get_frames(shard).truncate(3));
    assert_rejected("frame 16 is missing", &|shard| get_frames(shard).clear());
    assert_rejected("expected frame 18, found frame 20", &|shard| get_frames(shard).swap(1, 2));
    assert_rejected("in frame 16", &|shard| shard["frames"][1] = shard["frames"][0].clone());
    assert_rejected("found frame 19", &|shard| shard["frames"][1]["frameNum"] = 19.into());
    assert_rejected("unexpected frame 22", &|shard| shard["shard"]["frames"][1] = 22.into());
    assert_rejected("frame 24 is missing", &|shard| shard["shard"]["frames"][1] = u64::MAX.into());
    assert_rejected("stored mean", &|shard| {
        get_frames(shard).truncate(3);
        shard["shard"]["frames"][1] = 21.into();
    });
    assert_rejected("stored mean", &|shard| shard["frames"][1]["metrics"]["vmaf"] = Value::Null);
    assert_rejected("vmaf is missing from 1", &|shard| {
        remove_member(&mut shard["frames"][1]["metrics"], "vmaf")
    });
    assert_rejected("model vmaf are missing", &|shard| remove_key(shard, "vmaf"));
    assert_rejected("keys differ", &|shard| remove_key(shard, "psnr_cb"));
    assert_rejected("keys differ", &|shard| shard["shard"]["aggregates"] = json!([]));
    assert_rejected("sizes differ", &|shard| shard["shard"]["size"][0] = 98.into());
    assert_rejected("starts at frame 16; expected frame 15", &|shard| {
        shard["shard"]["frames"][0] = 16.into()
    });

    // These ranges are contiguous, but no frame count has 8 and 15 as its thirds.
    for (name, bound) in [("s1", 1), ("s2", 0)] {
        let mut shard = directory.read_json(name);
        shard["shard"]["frames"][bound] = 8.into();
        directory.write(name, shard.to_string());
    }
    assert_merge_fails(&directory, "s1 s2 s3", "are not segment");
}

#[test]
fn the_fallbacks_of_all_shards_are_reported_once_and_not_as_warnings() {
    let directory = TestDirectory::with_scene(SMALL_SCENE);
    let files = score_shards(&directory, "--backend cpu", 3);
    for (name, fallbacks) in
        [("s2", json!(["self-test failed"])), ("s3", json!(["self-test failed", "GPU was slower"]))]
    {
        let mut shard = directory.read_json(name);
        shard["provenance"]["fallbacks"] = fallbacks;
        directory.write(name, shard.to_string());
    }
    assert_success(directory.run(&format!("merge {files} -o all.json --html all.html")));
    let provenance = &directory.read_json("all.json")["provenance"];
    assert_eq!(provenance["fallbacks"], json!(["self-test failed", "GPU was slower"]));
    assert_eq!(provenance["warnings"], json!([]));
    assert!(directory.read("all.html").contains("<li>GPU was slower</li>"));
    assert!(
        assert_success(directory.run(&format!("merge {files} -o -"))).contains("<!-- GPU was slower -->")
    );
}

#[test]
fn shards_of_release_0_1_0_merge_with_each_other_and_with_current_ones() {
    let directory = TestDirectory::with_scene(FIXTURE_SCENE);
    for (prefix, arguments) in [
        ("shard", "-n --feature psnr=enable_apsnr=true"),
        ("model_shard", "-m vmaf_v0.6.1:name=speed_preset6 --subsample 2"),
    ] {
        for index in 1..=2 {
            let fixture = get_fixture_path(&format!("{prefix}_{index}_of_2.json"));
            directory.write(&format!("old{index}"), std::fs::read(fixture).unwrap());
        }
        score_shards(&directory, arguments, 2);
        let expected = directory.get_report(arguments);
        for files in ["old1 old2", "old1 s2", "s1 old2"] {
            assert_success(directory.run(&format!("merge {files} --precision max -o all.json")));
            assert_eq!(
                get_scores(&directory.read_json("all.json")),
                get_scores(&expected),
                "{prefix}: {files}"
            );
        }
    }
    let merged = vmaf::report::merge(&["old1", "old2"].map(|name| directory.path(name))).unwrap();
    assert!(merged.metric("speed_preset6").unwrap().is_higher_better);
}

#[test]
#[ignore = "needs GNU parallel"]
fn with_parallel_the_documented_commands_match_a_single_run() {
    let documentation = include_str!("../../docs/ladders.md");
    let script = documentation.split("```").find(|block| block.starts_with("sh\nparallel ")).unwrap();
    let directory = TestDirectory::with_scene(LONG);
    let binary_directory = std::path::Path::new(env!("CARGO_BIN_EXE_vmaf")).parent().unwrap().display();
    let mut shell = std::process::Command::new("sh");
    shell
        .current_dir(directory.path(""))
        .env("PATH", format!("{binary_directory}:{}", std::env::var("PATH").unwrap()));
    assert_success(shell.args(["-ec", &script[3..]]).output().unwrap());
    assert_eq!(get_scores(&directory.read_json("scores.json")), get_scores(&directory.get_report("")));
}
