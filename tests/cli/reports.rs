//! Score direction, frame times, the HTML report and `vmaf compare`.

use serde_json::{Value, json};

use crate::encodes::run_ffmpeg;
use crate::scene::{FIXTURE_SCENE, Scene};
use crate::support::{SMALL_SCENE, TestDirectory, assert_success, get_fixture_path};

/// Writes an HTML report, and returns its text and its chart data.
fn create_html_report(directory: &TestDirectory, arguments: &str) -> (String, Value) {
    assert_success(directory.create_command(&format!("{arguments} --html report.html")).output().unwrap());
    let html = directory.read("report.html");
    let data = html.split_once("application/json\">").unwrap().1.split_once("</script>").unwrap().0;
    let data = serde_json::from_str(data).unwrap();
    (html, data)
}

#[test]
fn worst_frames_follow_the_direction_of_each_metric() {
    let directory = TestDirectory::with_scene(SMALL_SCENE);
    let arguments = "-m vmaf_v0.6.1:name=speed_preset6 --feature adm --feature psnr=enable_mse=true";
    let (frames, (html, data)) = (directory.get_frames(arguments), create_html_report(&directory, arguments));
    let metrics = data["metrics"].as_array().unwrap();
    for (key, sign) in [("speed_preset6", 1.0), ("integer_aim", -1.0), ("mse_y", -1.0), ("psnr_y", 1.0)] {
        let index = metrics.iter().position(|metric| metric["key"] == key).unwrap();
        assert_eq!(metrics[index]["sign"], sign, "{key}");
        let get_quality = |frame: &Value| sign * frame["metrics"][key].as_f64().unwrap();
        let worst = frames.iter().min_by(|a, b| get_quality(a).total_cmp(&get_quality(b))).unwrap();
        let tables = html.split_once(&format!("data-key=\"{index}\"")).unwrap().1;
        let first_row = tables.split_once("data-frame=").unwrap().1;
        assert!(first_row.starts_with(&format!("\"{}\"", worst["frameNum"])), "{key}");
    }
}

#[test]
#[cfg_attr(windows, ignore = "needs < in a file name")]
fn html_escapes_names_in_markup_and_in_chart_data() {
    let directory = TestDirectory::with_scene(SMALL_SCENE);
    directory.write("<b>&.y4m", SMALL_SCENE.generate_y4m(true));
    let (html, data) = create_html_report(&directory, "-d <b>&.y4m -m vmaf_v0.6.1:name=</script><b>");
    assert!(!html.contains("<b>") && html.contains("<caption>&#60;b&#62;&#38;.y4m</caption>"));
    assert_eq!([&data["rungs"][0]["name"], &data["metrics"][0]["key"]], ["<b>&.y4m", "</script><b>"]);
}

#[test]
#[ignore = "needs ffmpeg"]
fn with_ffmpeg_frame_times_are_exact_at_the_frame_limit() {
    let directory = TestDirectory::with_scene(Scene { frame_count: 12, ..SMALL_SCENE });
    run_ffmpeg(&directory, "-i dis.y4m -c:v mpeg4 -bf 2 -q:v 2 b_frames.mp4");
    // B-frames are stored after a later frame, so the first packets are not those of the first frames.
    for frame_count in 4..=8 {
        let (_, data) = create_html_report(&directory, &format!("-d b_frames.mp4 --frame_cnt {frame_count}"));
        let expected: Value = (0..frame_count).map(|frame| f64::from(frame) / 25.0).collect();
        assert_eq!(data["rungs"][0]["times"], expected);
    }
}

#[test]
fn compare_exits_like_diff() {
    let directory = TestDirectory::with_scene(SMALL_SCENE);
    let common_arguments =
        "-d ref.y4m -m vmaf_v0.6.1:name=a<b --feature ciede --feature psnr=enable_apsnr=true";
    for arguments in [
        "-o a.json",
        "-o a.xml --pool p5",
        "-o max.json --precision max",
        "-o short.json --frame_cnt 4",
        "-o ssim.json --feature ssim",
    ] {
        assert_success(
            directory.create_command(&format!("{common_arguments} {arguments}")).output().unwrap(),
        );
    }
    let mut changed = directory.read_json("a.json");
    changed["frames"][3]["metrics"]["psnr_y"] = 59.75.into();
    directory.write("changed.json", changed.to_string());
    directory.write(
        "utf16.xml",
        format!("\u{feff}{}", directory.read("a.xml"))
            .encode_utf16()
            .flat_map(u16::to_le_bytes)
            .collect::<Vec<_>>(),
    );
    directory.write("truncated.xml", directory.read("a.xml").replace("</VMAF>", ""));
    for (arguments, status, expected_text) in [
        ("a.json a.xml", 0, "a<b 0"),
        ("a.json utf16.xml", 0, "apsnr_y 0"),
        ("a.xml max.json", 1, "differs"),
        ("a.xml max.json --tolerance 1e-6", 0, "ciede2000 0"),
        ("a.xml changed.json --tolerance 0.2", 1, "psnr_y 0.25 3 60 59.75 differs"),
        ("a.xml changed.json --tolerance 0.25", 0, "psnr_y 0.25 3"),
        ("a.json short.json --tolerance 100", 1, "only in a.json: 1 of its frames, from frame 4"),
        ("a.json ssim.json", 1, "only in ssim.json: ssim"),
        ("a.json truncated.xml", 2, ""),
        ("a.json ref.y4m", 2, ""),
        ("a.json absent", 2, ""),
        ("a.json", 2, ""),
        ("a.json a.json --tolerance -1", 2, ""),
    ] {
        let output = directory.run(&format!("compare {arguments}"));
        let text = String::from_utf8(output.stdout).unwrap().split_whitespace().collect::<Vec<_>>().join(" ");
        assert!(output.status.code() == Some(status) && text.contains(expected_text), "{arguments}: {text}");
    }
}

#[test]
fn reports_of_release_0_1_0_equal_current_ones() {
    let directory = TestDirectory::with_scene(FIXTURE_SCENE);
    let arguments = "--feature psnr=enable_apsnr=true --frame_cnt 2 -o current.json";
    assert_success(directory.create_command(arguments).output().unwrap());
    for name in ["report.json", "report.xml"] {
        directory.write(name, std::fs::read(get_fixture_path(name)).unwrap());
        let table = assert_success(directory.run(&format!("compare {name} current.json")));
        assert!(table.contains("\nvmaf ") && table.contains("\napsnr_y "), "{table}");
    }
}

/// Asserts the exit status of `vmaf compare`, and that its output contains `expected_text` with single spaces.
#[track_caller]
fn assert_comparison(directory: &TestDirectory, reports: [&Value; 2], status: i32, expected_text: &str) {
    directory.write("a", reports[0].to_string());
    directory.write("b", reports[1].to_string());
    let output = directory.run("compare a b");
    let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    let text = text.split_whitespace().collect::<Vec<_>>().join(" ");
    assert!(
        output.status.code() == Some(status) && text.contains(expected_text),
        "{}: {text}",
        output.status
    );
}

#[test]
fn comparing_no_scores_is_an_error() {
    let directory = TestDirectory::with_scene(SMALL_SCENE);
    let create_report =
        |frame: u64, metrics: Value| json!({ "frames": [{ "frameNum": frame, "metrics": metrics }] });
    let (empty, scored) = (json!({ "frames": [] }), create_report(0, json!({ "vmaf": 1 })));
    let null_pooled = json!({ "frames": [], "pooled_metrics": { "vmaf": { "mean": null } } });
    let keyless = create_report(0, json!({}));
    for reports in [
        [&empty, &empty],
        [&empty, &scored],
        [&null_pooled, &null_pooled],
        [&keyless, &keyless],
        [&scored, &create_report(1, json!({ "vmaf": 1 }))],
        [&scored, &create_report(0, json!({ "psnr_y": 1 }))],
    ] {
        assert_comparison(&directory, reports, 2, "nothing to compare");
    }
    directory.write("empty.xml", "<VMAF></VMAF>");
    assert_eq!(directory.run("compare empty.xml empty.xml").status.code(), Some(2));

    let one_pooled = json!({ "frames": [], "pooled_metrics": { "vmaf": { "mean": 1 } } });
    let two_pooled =
        json!({ "frames": [], "pooled_metrics": { "vmaf": { "mean": 1 }, "ssim": { "mean": 1 } } });
    assert_comparison(&directory, [&one_pooled, &one_pooled], 0, "vmaf mean 0");
    assert_comparison(&directory, [&one_pooled, &two_pooled], 1, "only in b: ssim");
}

#[test]
fn sparse_keys_are_compared_frame_by_frame() {
    let directory = TestDirectory::with_scene(SMALL_SCENE);
    let create_frame =
        |frame: u64| json!({ "frameNum": frame, "metrics": { format!("k{}", frame % 4096): 1 } });
    let report = json!({ "frames": (0..20_000).map(create_frame).collect::<Value>() });
    let mut changed = report.clone();
    changed["frames"].as_array_mut().unwrap().reverse();
    assert_comparison(&directory, [&report, &changed], 0, "k4095 0");
    changed["frames"][19_999]["metrics"]["k7"] = 2.into();
    assert_comparison(&directory, [&report, &changed], 1, "k7 inf 0 NaN 2 differs");
    assert_comparison(&directory, [&changed, &report], 1, "k7 inf 0 2 NaN differs");
}
