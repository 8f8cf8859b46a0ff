//! Summaries, BD-rates, gates and lists of pairs.

use serde_json::{Value, json};

use crate::encodes::run_ffmpeg;
use crate::scene::Scene;
use crate::support::{SMALL_SCENE, TestDirectory, assert_success};

fn run_successfully(directory: &TestDirectory, arguments: &str) -> String {
    assert_success(directory.create_command(arguments).output().unwrap())
}

#[test]
fn a_summary_has_a_row_for_each_rung_also_if_it_fails() {
    let directory = TestDirectory::with_scene(SMALL_SCENE);
    directory.write("=a,b.y4m", Scene { depth: 10, ..SMALL_SCENE }.generate_y4m(true));
    let arguments =
        "-d dis.y4m absent.y4m =a,b.y4m --feature psnr=enable_apsnr=true --pool p5 --precision max --summary";
    for name in ["summary.json", "summary.csv"] {
        directory.assert_fails(&format!("{arguments} {name}"), 255, &["absent.y4m"]);
    }
    let (summary, report) = (directory.read_json("summary.json"), directory.get_report("--pool p5"));
    assert_eq!(
        (&summary["version"], &summary["metrics"][0]),
        (&json!(1), &json!({ "key": "vmaf", "higher_is_better": true }))
    );
    let get_column = |name: &str| {
        summary["rungs"].as_array().unwrap().iter().map(|row| row[name].clone()).collect::<Value>()
    };
    assert_eq!(get_column("path"), json!(["dis.y4m", "absent.y4m", "=a,b.y4m"]));
    assert_eq!((get_column("depth"), get_column("width")), (json!([8, null, 10]), json!([96, null, 96])));
    assert_eq!(summary["rungs"][0]["scores"]["vmaf"], report["pooled_metrics"]["vmaf"]);
    assert!(summary["rungs"][1]["error"].as_str().unwrap().contains("absent.y4m"));

    let text = directory.read("summary.csv");
    let rows: Vec<_> = csv::Reader::from_reader(text.as_bytes())
        .deserialize::<serde_json::Map<_, _>>()
        .map(Result::unwrap)
        .collect();
    assert_eq!(
        (&rows[0]["vmaf_p5"], &rows[0]["frame_rate"]),
        (&report["pooled_metrics"]["vmaf"]["p5"], &json!(25.0))
    );
    assert_eq!(
        (&rows[2]["path"], &rows[2]["apsnr_y"]),
        (&json!("'=a,b.y4m"), &summary["rungs"][2]["aggregates"]["apsnr_y"])
    );

    assert_eq!(
        serde_json::from_str::<Value>(&run_successfully(&directory, "--summary -")).unwrap()["rungs"][0]["frames"],
        5
    );
    directory.assert_fails("--summary ref.y4m", 1, &["overwrite"]);
    directory.assert_fails("--summary - --json", 1, &["both"]);
}

#[test]
fn a_missed_gate_exits_with_104_after_the_reports_are_written() {
    let directory = TestDirectory::with_scene(SMALL_SCENE);
    let pooled = directory.get_report("")["pooled_metrics"]["vmaf"].clone();
    let (min, mean) = (&pooled["min"], &pooled["mean"]);
    run_successfully(
        &directory,
        &format!("--fail_below vmaf={mean} --fail_above vmaf={mean} --fail_below vmaf_v0.6.1:p0={min}"),
    );
    let arguments = format!("-d ref.y4m dis.y4m -o {{index}}.json --fail_below vmaf:min={mean}");
    let output = directory.create_command(&arguments).output().unwrap();
    let message = String::from_utf8_lossy(&output.stderr);
    assert!(
        output.status.code() == Some(104)
            && message.contains("dis.y4m: vmaf:min is")
            && !message.contains("ref.y4m"),
        "{message}"
    );
    assert!(directory.path("1.json").exists() && directory.path("2.json").exists());
    directory.assert_fails("--feature psnr=enable_apsnr=true --fail_above apsnr_y=1", 104, &["above 1"]);
    directory.assert_fails("-d dis.y4m absent.y4m --fail_below vmaf=101", 255, &["absent.y4m", "below 101"]);
    for gate in ["psnr_y=40", "vmaf:p5x=1", "vmaf", "vmaf=nan"] {
        directory.assert_fails(&format!("--fail_below {gate} -o unwritten.json"), 1, &[]);
    }
    assert!(!directory.path("unwritten.json").exists());
}

#[test]
fn a_list_of_pairs_is_read_as_spreadsheets_save_it() {
    let directory = TestDirectory::with_scene(SMALL_SCENE);
    std::fs::create_dir(directory.path("clips")).unwrap();
    directory.write("clips/é, 1.y4m", SMALL_SCENE.generate_y4m(false));
    let get_mean = |arguments| directory.get_report(arguments)["pooled_metrics"]["vmaf"]["mean"].clone();
    let expected =
        json!([get_mean(""), null, get_mean("-d ref.y4m"), null, get_mean("-r dis.y4m -d ref.y4m")]);
    let text = "My clips\r\nnote,Distorted , REFERENCE\r\n,dis.y4m,ref.y4m\r\n,,\r\n\r\nx,dis.y4m,absent.y4m\r\n\
                ,\"é, 1.y4m\",../ref.y4m\r\n,dis.y4m,\r\n,ref.y4m,dis.y4m";
    let with_delimiter = |delimiter| text.replace(',', delimiter).replace(&format!("é{delimiter}"), "é,");
    let utf16 =
        format!("\u{feff}{}", with_delimiter("\t")).encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in [
        format!("\u{feff}{text}").into_bytes(),
        format!("sep=;\n{}", with_delimiter(";")).into_bytes(),
        utf16,
    ] {
        directory.write("clips/pairs.csv", bytes);
        let output = directory.run("--pairs clips/pairs.csv --summary - --precision max");
        let summary: Value = serde_json::from_slice(&output.stdout).unwrap();
        let means =
            summary["rungs"].as_array().unwrap().iter().map(|row| row["scores"]["vmaf"]["mean"].clone());
        assert_eq!((output.status.code(), means.collect::<Value>()), (Some(255), expected.clone()));
        assert!(summary["rungs"][3]["error"].as_str().unwrap().ends_with("the column reference is empty"));
    }
    directory.write("clips/dis.y4m", "");
    for (bytes, expected_text) in [
        (&b"ref.y4m,dis.y4m"[..], "with the columns reference and distorted"),
        (b"reference,distorted\n", "lists no pairs"),
        (b"reference,distorted,distorted\n", "line 1 names"),
        (b"reference,distorted\nref.y4m,\xe9.y4m", "is not UTF-8"),
        (b"reference,distorted\nref.y4m,dis.y4m", "line 2: dis.y4m exists both"),
    ] {
        directory.write("clips/pairs.csv", bytes);
        let output = directory.run("--pairs clips/pairs.csv");
        let message = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.code() == Some(255) && message.contains(expected_text), "{message}");
    }
}

#[test]
fn a_long_ladder_is_scored_in_batches_with_the_same_results() {
    let directory = TestDirectory::with_scene(SMALL_SCENE);
    let arguments = format!("-d {} -o {{dir}}/{{index}}.json --precision max", "dis.y4m ref.y4m ".repeat(20));
    assert_eq!(run_successfully(&directory, &arguments).lines().count(), 41);
    let output_directory = directory.path("").file_name().unwrap().to_str().unwrap().to_owned();
    for (index, arguments) in [(1, ""), (16, "-d ref.y4m"), (39, "")] {
        assert_eq!(
            directory.read_json(&format!("{output_directory}/{index}.json"))["frames"],
            directory.get_report(arguments)["frames"]
        );
    }
}

#[test]
fn a_format_flag_writes_to_stdout_and_every_pool_is_printed() {
    let directory = TestDirectory::with_scene(SMALL_SCENE);
    let report: Value = serde_json::from_str(&run_successfully(&directory, "--json")).unwrap();
    let min = report["pooled_metrics"]["vmaf"]["min"].as_f64().unwrap();
    assert!(run_successfully(&directory, "--pool min").ends_with(&format!("\nvmaf_v0.6.1 min: {min:.6}\n")));
    assert!(
        run_successfully(&directory, "-d dis.y4m ref.y4m --pool harmonic_mean")
            .contains("vmaf harmonic_mean\n")
    );
}

/// Each rung is a height, a bitrate and a score. The second metric is the first one's complement.
fn write_summary(directory: &TestDirectory, name: &str, model: &str, rungs: &[(u32, f64, f64)]) {
    let describe_rung = |&(height, bitrate, score): &(u32, f64, f64)| {
        json!({ "path": format!("{bitrate}.mp4"), "height": height, "bitrate": bitrate, "models": { "vmaf": model },
            "scores": { "vmaf": { "mean": score }, "loss": { "mean": 100.0 - score } } })
    };
    let metrics =
        json!([{ "key": "vmaf", "higher_is_better": true }, { "key": "loss", "higher_is_better": false }]);
    directory.write(name, json!({ "version": 1, "metrics": metrics, "rungs": rungs.iter().map(describe_rung).collect::<Value>() }).to_string());
}

#[test]
fn bdrate_compares_hulls_and_says_why_it_cannot() {
    let directory = TestDirectory::with_scene(SMALL_SCENE);
    // Each doubling adds 10, and the rung of 360 rows is below the hull.
    write_summary(
        &directory,
        "anchor.json",
        "a",
        &[(720, 100.0, 60.0), (360, 300.0, 65.0), (720, 200.0, 70.0), (720, 400.0, 80.0)],
    );
    write_summary(&directory, "half.json", "a", &[(720, 50.0, 60.0), (720, 400.0, 90.0)]);
    let table = assert_success(directory.run("bdrate anchor.json half.json"));
    let expected = [
        "metric",
        "BD-rate",
        "BD-quality",
        "vmaf",
        "-50.0000%",
        "+10.000000",
        "loss",
        "-50.0000%",
        "-10.000000",
    ];
    assert!(table.split_whitespace().eq(expected), "{table}");

    write_summary(&directory, "high.json", "a", &[(720, 50.0, 90.0), (720, 400.0, 95.0)]);
    write_summary(&directory, "dip.json", "a", &[(720, 50.0, 60.0), (720, 100.0, 55.0), (720, 400.0, 90.0)]);
    write_summary(&directory, "other.json", "b", &[(720, 50.0, 60.0), (720, 400.0, 90.0)]);
    write_summary(&directory, "single.json", "a", &[(720, 50.0, 60.0)]);
    directory.write("report.json", directory.get_report("").to_string());
    directory.write("future.json", r#"{"version": 2, "rungs": 0}"#);
    for (arguments, expected_text) in [
        ("high.json", "do not overlap in quality"),
        ("dip.json", "not monotonic: 100.mp4 has a higher bitrate than 50.mp4"),
        ("other.json", "different models: a and b"),
        ("single.json", "needs 2"),
        ("half.json --pool p5", "no score for the pooling method p5"),
        ("report.json", "report.json: not a summary"),
        ("future.json", "format version 2"),
    ] {
        let output = directory.run(&format!("bdrate anchor.json {arguments}"));
        let message = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.code() == Some(255) && message.contains(expected_text), "{message}");
    }
}

/// Returns the rungs: three sizes by four qualities of two codecs.
pub fn encode_ladder(directory: &TestDirectory) -> String {
    let (mut arguments, mut names) = ("-i ref.y4m".to_owned(), Vec::new());
    for (size, step) in
        ["192x128", "144x96", "96x64"].into_iter().flat_map(|size| (1..=4).map(move |step| (size, step)))
    {
        for (codec, quality) in
            [("libx264", format!("-crf {}", 12 + 6 * step)), ("mpeg4", format!("-q:v {}", step * step + 1))]
        {
            arguments += &format!(
                " -s {size} -c:v {codec} {quality} {}",
                names.push_mut(format!("{codec}-{size}-{step}.mp4"))
            );
        }
    }
    run_ffmpeg(directory, &arguments);
    names.join(" ")
}

#[test]
#[ignore = "needs ffmpeg"]
fn with_ffmpeg_each_codec_has_a_hull_and_a_bd_rate() {
    let directory = TestDirectory::with_scene(Scene { width: 192, height: 128, ..SMALL_SCENE });
    let table = run_successfully(
        &directory,
        &format!("-d {} --summary all.json --precision max", encode_ladder(&directory)),
    );
    let summary = directory.read_json("all.json");
    for codec in ["h264", "mpeg4"] {
        let mut rungs = summary["rungs"].as_array().unwrap().clone();
        rungs.retain(|row| row["codec"] == codec);
        rungs.sort_by_key(|row| row["bitrate"].as_f64().unwrap() as u64);
        assert!(rungs[0]["on_hull"] == true && rungs.iter().any(|row| row["on_hull"] == false), "{codec}");
        directory.write(
            &format!("{codec}.json"),
            json!({ "version": 1, "metrics": summary["metrics"], "rungs": rungs }).to_string(),
        );
    }
    let deltas = assert_success(directory.run("bdrate h264.json mpeg4.json"));
    assert!(deltas.contains('%') && table.ends_with(&format!("\nmpeg4 against h264\n{deltas}")), "{table}");
}
