//! Output formats, console output, exit statuses, and the replacement of an existing report.

use std::fs::{self, File};

use serde_json::{Value, json};

use crate::scene::Scene;
use crate::support::{SMALL_SCENE, TestDirectory, assert_success};

/// Creates a one-frame pair in which every sample differs by 1, for a PSNR of 48.130804.
fn create_off_by_one_pair() -> TestDirectory {
    let directory = TestDirectory::with_scene(SMALL_SCENE);
    directory.write("ref.y4m", b"YUV4MPEG2 W2 H1 Cmono\nFRAME\nab");
    directory.write("dis.y4m", b"YUV4MPEG2 W2 H1 Cmono\nFRAME\nbc");
    directory
}

fn get_stdout(directory: &TestDirectory, arguments: &str) -> String {
    assert_success(directory.create_command(arguments).output().unwrap())
}

#[test]
fn output_formats_are_byte_identical_to_libvmaf() {
    let directory = create_off_by_one_pair();
    let get_report_text = |format_flag: &str| {
        let report =
            get_stdout(&directory, &format!("-n --feature psnr=enable_apsnr=true -o - {format_flag}"));
        let stable_lines =
            report.lines().filter(|line| !line.contains("fps")).map(|line| format!("{line}\n"));
        stable_lines.collect::<String>().replace("48.130804", "P").replace(env!("CARGO_PKG_VERSION"), "V")
    };
    assert_eq!(get_report_text("--csv"), "Frame,psnr_y,\n0,P,\n");
    assert_eq!(get_report_text("--json --sub"), "{0}{1}frame: 0|psnr_y: P|\n");
    let xml = r#"<VMAF version="V">
  <params qualityWidth="2" qualityHeight="1" />
  <frames>
    <frame frameNum="0" psnr_y="P" />
  </frames>
  <pooled_metrics>
    <metric name="psnr_y" min="P" max="P" mean="P" harmonic_mean="P" />
  </pooled_metrics>
  <aggregate_metrics apsnr_y="P" />
</VMAF>
"#;
    assert_eq!(get_report_text(""), xml);
    let json = r#"{
  "version": "V",
  "frames": [
    {
      "frameNum": 0,
      "metrics": {
        "psnr_y": P
      }
    }
  ],
  "pooled_metrics": {
    "psnr_y": {
      "min": P,
      "max": P,
      "mean": P,
      "harmonic_mean": P
    }
  },
  "aggregate_metrics": {
    "apsnr_y": P
  },
  "score_format": "%.6f",
  "backend_used": "cpu",
"#;
    assert_eq!(&get_report_text("--json")[..json.len()], json);
    assert_eq!(
        directory.get_report("-n --feature psnr")["feature_backends"],
        json!([{ "extractor": "psnr", "backend": "cpu" }])
    );
}

#[test]
fn scores_go_to_stdout_only_without_a_report() {
    let directory = create_off_by_one_pair();
    assert_eq!(get_stdout(&directory, "-n --feature psnr --precision 3"), "psnr_y: 48.1\n");
    assert_eq!(get_stdout(&directory, "-n --feature psnr -o scores.csv"), "");
    assert!(directory.read("scores.csv").starts_with("Frame,"));

    let directory = TestDirectory::with_scene(SMALL_SCENE);
    let mean = directory.get_report("")["pooled_metrics"]["vmaf"]["mean"].as_f64().unwrap();
    assert_eq!(get_stdout(&directory, "--thread 1 --cpumask -1 -qc x"), format!("vmaf_v0.6.1: {mean:.6}\n"));
    assert_eq!(
        directory.create_command("-v").output().unwrap().stderr,
        concat!(env!("CARGO_PKG_VERSION"), "\n").as_bytes()
    );
    assert!(get_stdout(&directory, "--help").contains("vmaf_4k_v0.6.1neg"));
}

#[test]
fn model_names_are_escaped_in_every_output_format() {
    let directory = TestDirectory::with_scene(SMALL_SCENE);
    let get_report_text = |format_flag: &str| {
        get_stdout(&directory, &format!("-m vmaf_v0.6.1:name==a\"<&,|_x0041_ -o - {format_flag}"))
    };
    assert!(
        serde_json::from_str::<Value>(&get_report_text("--json")).unwrap()["pooled_metrics"]["=a\"<&,|_x0041_"]
            .is_object()
    );
    assert!(get_report_text("--xml").contains(r#"<metric name="=a&quot;&lt;&amp;,|_x0041_" "#));
    assert!(
        get_report_text("--xml").contains(r#" _x003D_a_x0022__x003C__x0026__x002C__x007C__x005F_x0041_=""#)
    );
    assert!(get_report_text("--csv").contains(",\"'=a\"\"<&,|_x0041_\",\n"));
    assert!(get_report_text("--sub").contains("|=a\"<&,_x007C__x005F_x0041_: "));
}

#[test]
fn repeated_features_merge_and_conflicts_are_rejected() {
    let directory = TestDirectory::with_scene(SMALL_SCENE);
    let report = directory.get_report("-n --feature psnr=enable_chroma=false:enable_mse=true --feature psnr");
    let keys: Vec<_> = report["pooled_metrics"].as_object().unwrap().keys().collect();
    assert_eq!(keys, ["psnr_y", "mse_y", "psnr_cb", "psnr_cr"]);
    directory.assert_fails("--feature psnr --feature psnr=min_sse=1", 255, &["min_sse=0", "min_sse=1"]);
    directory.assert_fails("--feature psnr=glow=true", 255, &["glow", "enable_mse"]);
    directory.assert_fails("-m vmaf_v0.6.1 -m vmaf_v0.6.1neg", 1, &["name="]);
    directory.assert_fails("-m vmaf_v0.6.1:name=integer_adm2", 1, &["integer_adm2"]);
    for arguments in ["--turbo", "-q stray", "--threads x", "--precision 18", "--backend vulkan", "-n"] {
        directory.assert_fails(arguments, 1, &[]);
    }
}

#[test]
fn subsampling_lists_the_scores_of_a_full_run() {
    let directory = TestDirectory::with_scene(Scene { frame_count: 14, ..SMALL_SCENE });
    let flags =
        "--feature psnr=enable_apsnr=true --feature motion=mffw=true:mma=true --feature motion_v2=mma=true";
    let full = directory.get_report(flags);
    for step in [2, 5, 6, 13, 100] {
        let subsampled = directory.get_report(&format!("{flags} --subsample {step}"));
        assert_eq!(
            subsampled["frames"],
            full["frames"].as_array().unwrap().iter().step_by(step).cloned().collect::<Value>()
        );
        assert_eq!(subsampled["aggregate_metrics"], full["aggregate_metrics"]);
    }
}

#[test]
#[cfg(unix)]
fn a_report_is_replaced_through_links_and_keeps_its_permissions() {
    use std::os::unix::fs::PermissionsExt;

    let directory = TestDirectory::with_scene(SMALL_SCENE);
    directory.write("real", "old");
    fs::set_permissions(directory.path("real"), fs::Permissions::from_mode(0o600)).unwrap();
    std::os::unix::fs::symlink("real", directory.path("link")).unwrap();
    get_stdout(&directory, "-o link");
    assert!(directory.path("link").is_symlink() && directory.read("real").starts_with("<VMAF"));
    assert_eq!(fs::metadata(directory.path("real")).unwrap().permissions().mode() & 0o777, 0o600);
}

#[test]
fn a_report_on_stdout_is_appended_to_a_redirected_file() {
    let directory = TestDirectory::with_scene(SMALL_SCENE);
    directory.write("log", "earlier\n");
    let log_file = File::options().append(true).open(directory.path("log")).unwrap();
    assert_success(directory.create_command("-o /dev/stdout").stdout(log_file).output().unwrap());
    assert!(directory.read("log").starts_with("earlier\n<VMAF"));
}

#[test]
fn an_unwritable_output_or_one_that_is_an_input_is_rejected() {
    let directory = TestDirectory::with_scene(SMALL_SCENE);
    fs::hard_link(directory.path("dis.y4m"), directory.path("hard_link")).unwrap();
    directory.assert_fails("-o hard_link", 1, &["overwrite", "dis.y4m"]);
    directory.assert_fails("-o absent/log -d absent.y4m", 255, &["absent/log"]);
    if cfg!(target_os = "linux") {
        directory.assert_fails("-o /dev/full", 255, &["/dev/full"]);
    }
    assert_eq!(fs::read(directory.path("dis.y4m")).unwrap(), SMALL_SCENE.generate_y4m(true));
}

#[test]
fn a_repeated_flag_is_rejected_where_the_earlier_value_would_be_lost() {
    let directory = TestDirectory::with_scene(SMALL_SCENE);
    for (arguments, flag) in [
        ("-r ref.y4m -d dis.y4m -r dis.y4m -d ref.y4m", "--reference"),
        ("-r ref.y4m --ref=dis.y4m -rref.y4m", "--reference"),
        ("-o a.json -o b.xml", "--output"),
        ("--html a.html --html b.html", "--html"),
        ("--shard 1/2 --shard 2/2 -o a.json", "--shard"),
        ("-w 48 -w 96", "--width"),
        ("-h 32 -h 64", "--height"),
        ("-p 444 -p 420", "--pixel_format"),
        ("-b 10 -b 8", "--bitdepth"),
    ] {
        directory.assert_fails(arguments, 1, &[&format!("{flag} is given twice")]);
    }
    for (flag, first, second) in [
        ("--frame_cnt", "2", "3"),
        ("--frame_skip_ref", "1", "0"),
        ("--frame_skip_dist", "1", "0"),
        ("--scale", "area", "lanczos"),
        ("--align", "auto", "off"),
        ("--subsample", "3", "2"),
    ] {
        let arguments = format!("{flag} {first} -d dis.y4m {flag} {second}");
        directory.assert_fails(&format!("{arguments} -d ref.y4m"), 1, &[&format!("{flag} is given twice")]);
        // With one distorted video, it is an ordinary override.
        assert_eq!(directory.get_frames(&arguments), directory.get_frames(&format!("{flag} {second}")));
    }
    for (arguments, flag) in [("-r dis.y4m", "--reference"), ("-d ref.y4m", "--distorted")] {
        let output = directory.run(&format!("parity -r ref.y4m -d dis.y4m {arguments}"));
        assert_eq!(output.status.code(), Some(1));
        assert!(String::from_utf8(output.stderr).unwrap().contains(&format!("{flag} is given twice")));
    }
    let output = directory.run("merge shard.json -o a.json -o b.json");
    assert!(String::from_utf8(output.stderr).unwrap().contains("--output is given twice"));
}

#[test]
fn harmless_flags_may_be_repeated() {
    let directory = TestDirectory::with_scene(SMALL_SCENE);
    let arguments = "-r ref.y4m -r ref.y4m -o - -q -q --threads 1 --threads 2 --precision 3 --xml --backend hip --backend cpu";
    assert_eq!(directory.get_frames(arguments), directory.get_frames(""));
}

#[test]
fn errors_name_flags_on_stderr_and_in_the_html_report() {
    let directory = TestDirectory::with_scene(SMALL_SCENE);
    directory.write("short.y4m", Scene { frame_count: 3, ..SMALL_SCENE }.generate_y4m(true));
    directory.assert_fails("-d dis.y4m -d short.y4m --html page.html", 102, &["--shortest"]);
    assert!(directory.read("page.html").contains("--shortest"));
}
