//! Several distorted videos in one run, additional pooling methods, and the HTML report.

use serde_json::Value;

use crate::scene::{FIXTURE_SCENE, Scene};
use crate::support::{SMALL_SCENE, TestDirectory, assert_success, get_scores};

/// Adds two rungs to `scene`: a copy of the reference, and a 10-bit distorted video.
fn create_ladder(scene: Scene) -> TestDirectory {
    let directory = TestDirectory::with_scene(scene);
    directory.write("same.y4m", scene.generate_y4m(false));
    directory.write("ten_bit.y4m", Scene { depth: 10, ..scene }.generate_y4m(true));
    directory
}

fn assert_rungs_match_single_runs(backend: &str) {
    let directory = create_ladder(FIXTURE_SCENE);
    let feature_flags: String =
        vmaf::extractors().iter().map(|feature| format!(" --feature {}", feature.name)).collect();
    let metric_flags = format!(
        "-m vmaf_v0.6.1 -m vmaf_v1.0.16_3d0h:name=v1 --feature psnr=enable_apsnr=true{feature_flags}"
    );
    let rungs = "-d dis.y4m -d ten_bit.y4m -d same.y4m -o out/{name}.json --precision max";
    let table = assert_success(
        directory.create_command(&format!("{metric_flags} {rungs} --backend {backend}")).output().unwrap(),
    );
    for (name, line) in ["dis", "ten_bit", "same"].into_iter().zip(table.lines().skip(1)) {
        let expected = directory.get_report(&format!("{metric_flags} -d {name}.y4m --backend cpu"));
        assert_eq!(
            get_scores(&directory.read_json(&format!("out/{name}.json"))),
            get_scores(&expected),
            "{name}"
        );
        assert_eq!(directory.read_json(&format!("out/{name}.json"))["backend_used"], backend);
        let cells: Vec<_> = line.split_whitespace().collect();
        assert_eq!(cells[..2], [&format!("{name}.y4m"), "384x320"]);
        assert_eq!(expected["pooled_metrics"]["vmaf"]["mean"], cells[4].parse::<f64>().unwrap());
    }
}

#[test]
fn each_rung_is_bit_exact_with_a_single_run() {
    assert_rungs_match_single_runs("cpu");
}

#[test]
#[ignore = "needs OpenCL"]
fn on_device_each_rung_is_bit_exact_with_a_single_run() {
    assert_rungs_match_single_runs("sycl");
}

#[test]
#[cfg_attr(windows, ignore = "needs mkfifo")]
fn a_piped_reference_is_shared_by_all_rungs() {
    let directory = create_ladder(SMALL_SCENE);
    let (pipe, bytes) = (directory.create_fifo("pipe"), SMALL_SCENE.generate_y4m(false));
    std::thread::spawn(|| std::fs::write(pipe, bytes));
    assert_success(
        directory
            .create_command("-r pipe -d dis.y4m -d ten_bit.y4m -o {name}.json --precision max")
            .output()
            .unwrap(),
    );
    assert_eq!(
        get_scores(&directory.read_json("ten_bit.json")),
        get_scores(&directory.get_report("-d ten_bit.y4m"))
    );
}

#[test]
fn failed_rungs_are_named_and_the_others_written() {
    let directory = TestDirectory::with_scene(Scene { depth: 10, ..SMALL_SCENE });
    let mut chunks = Scene { depth: 10, ..SMALL_SCENE }.generate_y4m_chunks(true);
    directory.write("short.y4m", chunks[..4].concat());
    chunks[3][41] = 0xff;
    directory.write("out_of_range.y4m", chunks.concat());
    for threads in [1, 3] {
        let rungs = "-d short.y4m -d out_of_range.y4m -d absent.y4m -d dis.y4m -o {name}.json --precision max --html page.html";
        let expected_texts = ["short.y4m has 3 frames", "out_of_range.y4m: frame 2", "absent.y4m"];
        directory.assert_fails(&format!("{rungs} --threads {threads}"), 102, &expected_texts);
        assert_eq!(get_scores(&directory.read_json("dis.json")), get_scores(&directory.get_report("")));
        assert_eq!(directory.read_json("out_of_range.json.partial")["frames"].as_array().unwrap().len(), 2);
        assert!(
            !directory.path("out_of_range.json").exists()
                && expected_texts.iter().all(|text| directory.read("page.html").contains(text))
        );
    }
}

#[test]
fn reports_that_would_share_a_path_are_rejected() {
    let directory = create_ladder(SMALL_SCENE);
    directory.write("dis.yuv", SMALL_SCENE.generate_raw(true));
    directory.assert_fails("-d dis.y4m -d same.y4m -o out.json", 1, &["out.json", "{name}"]);
    directory.assert_fails("-d dis.y4m -d same.y4m -o -", 1, &["both"]);
    directory.assert_fails("-d dis.y4m -d dis.yuv -o {name}.json", 1, &["dis.y4m", "dis.yuv", "dis.json"]);
    directory.assert_fails("-d dis.y4m -d same.y4m -o {name}/../out.json", 1, &["both"]);
    directory.assert_fails("-o out.html --html ./out.html", 1, &["both"]);
    directory.assert_fails("-d dis.y4m -d same.y4m -o {name}.y4m", 1, &["overwrite"]);
    directory.assert_fails("-d dis.y4m -d same.y4m --feature cambi=heatmaps_path=maps", 1, &["heatmaps"]);
}

#[test]
fn additional_pooling_methods_follow_the_default_ones() {
    let report =
        TestDirectory::with_scene(SMALL_SCENE).get_report("--pool p5,median,mean,stddev --pool p99.5,p5");
    let pools = report["pooled_metrics"]["vmaf"].as_object().unwrap();
    assert!(pools.keys().eq(["min", "max", "mean", "harmonic_mean", "p5", "median", "stddev", "p99.5"]));
    let get_score = |frame: &Value| frame["metrics"]["vmaf"].as_f64().unwrap();
    let mut sorted: Vec<_> = report["frames"].as_array().unwrap().iter().map(get_score).collect();
    sorted.sort_by(f64::total_cmp);
    let get_pooled = |name: &str| pools[name].as_f64().unwrap();
    let variance = sorted.iter().map(|score| score * score).sum::<f64>() / 5.0 - get_pooled("mean").powi(2);
    assert_eq!(get_pooled("median"), sorted[2]);
    assert!((get_pooled("p5") - (0.8 * sorted[0] + 0.2 * sorted[1])).abs() < 1e-9);
    assert!((get_pooled("stddev") - variance.sqrt()).abs() < 1e-9);
    TestDirectory::with_scene(SMALL_SCENE).assert_fails("--pool p101", 1, &["p0 to p100"]);
}

#[test]
#[cfg_attr(windows, ignore = "needs < in a file name")]
fn names_are_escaped_in_the_html_report() {
    let directory = TestDirectory::with_scene(SMALL_SCENE);
    directory.write("<b>&\".y4m", SMALL_SCENE.generate_y4m(true));
    assert_success(
        directory
            .create_command("-d <b>&\".y4m -m vmaf_v0.6.1:name=</script><b> --html page.html")
            .output()
            .unwrap(),
    );
    let html = directory.read("page.html");
    assert!(!html.contains("<b>") && !html.contains("http") && html.matches("</script>").count() == 2);
    assert!(html.contains("&#60;b&#62;&#38;&#34;.y4m"));
}
