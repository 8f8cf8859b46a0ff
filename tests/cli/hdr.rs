//! Models with a conversion target. benches/hdr_accuracy.py compares the conversion itself with zimg.

use serde_json::{Value, json};
use vmaf::{Chroma, ColorDescription, Config, Format, Model, Picture, Preprocessing, Preprocessor, Scorer};

use crate::encodes::run_ffmpeg;
use crate::scene::Scene;
use crate::shards::score_shards;
use crate::support::{SMALL_SCENE, TestDirectory, assert_success, get_scores};

const SCENE: Scene = Scene { depth: 10, ..SMALL_SCENE };
const HDR10: [&str; 4] = ["limited", "bt2020", "pq", "bt2020nc"];

fn format_color_flags(tags: [&str; 4]) -> String {
    let flags = ["range", "primaries", "trc", "matrix"].into_iter().zip(tags);
    flags.map(|(name, tag)| format!("--color_{name}_ref {tag} --color_{name}_dist {tag} ")).collect()
}

/// Writes `NAME.json`, whose score is ADM plus motion on ICtCp pictures with a short side of `display_size`.
fn write_model(
    directory: &TestDirectory,
    name: &str,
    display_size: usize,
    edit_target: impl FnOnce(&mut Value),
) {
    let mut target = json!({
        "colorspace": { "range": "limited", "primaries": "bt2020", "trc": "smpte2084", "matrix": "ictcp" },
        "pixel_format": "420",
        "bit_depth": 16,
        "resolution": { "display": display_size },
    });
    edit_target(&mut target);
    let file = json!({ "model_dict": {
        "conversion_target": target,
        "model_type": "LIBSVMNUSVR",
        "norm_type": "none",
        "feature_names": ["VMAF_integer_feature_adm2_score", "VMAF_integer_feature_motion2_score"],
        "model": "svm_type nu_svr\nkernel_type linear\ntotal_sv 1\nrho 0\nSV\n1 1:1 2:1",
    } });
    directory.write(&format!("{name}.json"), file.to_string());
}

fn create_directory() -> TestDirectory {
    let directory = TestDirectory::with_scene(SCENE);
    write_model(&directory, "small", 48, |_| ());
    write_model(&directory, "large", 100, |_| ());
    directory
}

fn get_column<'a>(report: &'a Value, key: &str) -> Vec<&'a Value> {
    let frames = report["frames"].as_array().unwrap();
    frames.iter().map(|frame| frame["metrics"].get(key).unwrap_or_else(|| panic!("{key}: {frame}"))).collect()
}

#[test]
fn a_target_applies_to_the_model_and_to_further_features() {
    let (directory, flags) = (create_directory(), format_color_flags(HDR10));
    let report = directory.get_report(&format!("{flags} -m large.json --feature psnr"));

    let model = Model::load(&format!("path={}", directory.path("large.json").display())).unwrap();
    let [range, primaries, transfer, matrix] = HDR10;
    let format =
        Format::new(SCENE.width, SCENE.height, Chroma::Yuv420, 10).unwrap().with_color(ColorDescription {
            range: range.parse().ok(),
            primaries: primaries.parse().ok(),
            transfer: transfer.parse().ok(),
            matrix: matrix.parse().ok(),
            chroma_location: None,
        });
    let target = model.conversion_target().unwrap();
    let preprocessor = Preprocessor::for_target(format, Preprocessing::default(), target, format).unwrap();
    let mut scorer = Scorer::new(&Config { models: vec![model], ..Config::default() }, format).unwrap();
    let mut converted = [Vec::new(), Vec::new()];
    for frame_index in 0..SCENE.frame_count {
        let frames = [false, true].map(|is_distorted| SCENE.generate_frame(frame_index, is_distorted));
        scorer.push(Picture::Packed(&frames[0]), Picture::Packed(&frames[1])).unwrap();
        for (bytes, frame) in converted.iter_mut().zip(&frames) {
            bytes.extend(preprocessor.convert_picture(Picture::Packed(frame)).unwrap());
        }
    }
    assert_eq!(get_column(&report, "vmaf"), scorer.finish().unwrap().scores("vmaf").unwrap());
    directory.write("ref.yuv", &converted[0]);
    directory.write("dis.yuv", &converted[1]);
    let expected = directory
        .get_report("-r ref.yuv -d dis.yuv -w 150 -h 100 -p 420 -b 16 -n --feature adm --feature psnr");
    for key in ["integer_adm2", "psnr_y", "psnr_cb"] {
        assert_eq!(get_column(&report, key), get_column(&expected, key), "{key}");
    }
    let features = directory.get_report(&format!("{flags} -m large.json --feature psnr -n"));
    assert_eq!(get_column(&features, "psnr_y"), get_column(&expected, "psnr_y"));
}

#[test]
fn models_with_different_targets_and_unconverted_features_share_a_run() {
    let (directory, flags) = (create_directory(), format_color_flags(HDR10));
    let models = "-m small.json:name=small -m large.json:name=large -m vmaf_v0.6.1:name=sdr --feature psnr";
    let report = directory.get_report(&format!("{flags} {models} --threads 3"));
    for (arguments, keys) in [
        ("-m small.json", [("small", "vmaf"), ("integer_motion2_ictcp_48", "integer_motion2")]),
        ("-m large.json", [("large", "vmaf"), ("integer_adm2_ictcp_100", "integer_adm2")]),
        ("-m vmaf_v0.6.1 --feature psnr", [("sdr", "vmaf"), ("psnr_y", "psnr_y")]),
    ] {
        let expected = directory.get_report(&format!("{flags} {arguments}"));
        for (key, expected_key) in keys {
            assert_eq!(get_column(&report, key), get_column(&expected, expected_key), "{key}");
        }
    }
    let both =
        directory.get_report(&format!("{flags} -m small.json --feature psnr --feature psnr=convert=false"));
    assert_eq!(get_column(&both, "psnr_y"), get_column(&report, "psnr_y"));
    assert_ne!(get_column(&both, "psnr_y_ictcp_48"), get_column(&report, "psnr_y"));

    let shards = score_shards(&directory, &format!("{flags} {models}"), 3);
    assert_success(directory.run(&format!("merge {shards} --precision max -o all.json")));
    assert_eq!(get_scores(&directory.read_json("all.json")), get_scores(&report));
}

#[test]
fn an_unknown_color_is_refused_unless_the_model_assumes_one() {
    let (directory, flags) = (create_directory(), format_color_flags(HDR10));
    directory.assert_fails(
        "-m small.json",
        255,
        &["ref.y4m has no tag", "--color_range_ref", "--color_matrix_dist"],
    );
    for missing_flag in flags.split("--").skip(1) {
        let (flags, name) =
            (flags.replace(&format!("--{missing_flag}"), ""), missing_flag.split(' ').next().unwrap());
        directory.assert_fails(&format!("-m small.json {flags}"), 255, &[&format!("set --{name} (")]);
    }
    write_model(&directory, "assuming", 48, |target| {
        target["assumed_color_if_untagged"] =
            json!({ "range": "full", "primaries": "bt709", "trc": "bt709", "matrix": "bt709" });
    });
    let expected = directory
        .get_report(&format!("-m small.json {}", format_color_flags(["full", "bt709", "bt709", "bt709"])));
    assert_eq!(get_scores(&directory.get_report("-m assuming.json")), get_scores(&expected));
    directory.assert_fails("-m assuming.json", 0, &["assume the color full:bt709:bt709:bt709"]);
}

#[test]
fn a_target_scales_raw_inputs_of_different_sizes() {
    let (directory, flags) = (create_directory(), format_color_flags(HDR10));
    let small = Scene { width: 72, height: 48, ..SCENE };
    directory.write("small.y4m", small.generate_y4m(true));
    directory.write("small.yuv", small.generate_raw(true));
    directory.write("ref.yuv", SCENE.generate_raw(false));
    let expected = directory.get_report(&format!("{flags} -m large.json -d small.y4m --align off"));
    let raw = format!("{flags} -r ref.yuv -d small.yuv -p 420 -b 10 --align off");
    for sizes in
        ["-w 96 -h 64 --width_dist 72 --height_dist 48", "--width_ref 96 --height_ref 64 --wid 72 -h 48"]
    {
        assert_eq!(
            get_scores(&directory.get_report(&format!("{raw} {sizes} -m large.json"))),
            get_scores(&expected)
        );
        directory.assert_fails(
            &format!("{raw} {sizes} -m large.json -m vmaf_v0.6.1:name=sdr"),
            255,
            &["size mismatch", "--scale"],
        );
    }
}

#[test]
fn the_sdr_warning_follows_the_target_and_not_the_name() {
    let (directory, flags) = (create_directory(), format_color_flags(HDR10));
    write_model(&directory, "hdr", 48, |target| {
        target["colorspace"] =
            json!({ "range": "limited", "primaries": "bt709", "trc": "bt709", "matrix": "bt709" });
    });
    for (model, is_sdr) in [("small.json", false), ("hdr.json", true), ("vmaf_v0.6.1", true)] {
        let output = directory.create_command(&format!("{flags} -m {model}")).output().unwrap();
        assert_eq!(String::from_utf8_lossy(&output.stderr).contains("made for SDR"), is_sdr, "{model}");
    }
}

#[test]
#[ignore = "needs ffmpeg"]
fn with_ffmpeg_tagged_hdr_encodes_get_the_hdr_model() {
    let directory = TestDirectory::with_scene(Scene { width: 192, height: 192, frame_count: 2, ..SCENE });
    for (transfer, step) in
        [("smpte2084", "matrix bt2020nc to ictcp"), ("arib-std-b67", "hlg to pq by BT.2408 at 1000")]
    {
        for name in ["ref", "dis"] {
            let tags =
                format!("setparams=range=tv:color_primaries=bt2020:color_trc={transfer}:colorspace=bt2020nc");
            let options = format!(
                "-color_primaries bt2020 -color_trc {transfer} -colorspace bt2020nc -c:v libx264 -qp 0"
            );
            run_ffmpeg(&directory, &format!("-i {name}.y4m -vf {tags} {options} {name}.mkv"));
        }
        let output = directory.create_command("-r ref.mkv -d dis.mkv").output().unwrap();
        let messages = String::from_utf8_lossy(&output.stderr).into_owned();
        assert!(messages.contains(step) && !messages.contains("warning"), "{messages}");
        assert!(assert_success(output).starts_with("hdr_vmaf_v1.1.8_3d0h: "));
        let (report, flags) = (
            directory.get_report("-r ref.mkv -d dis.mkv"),
            format_color_flags(["limited", "bt2020", transfer, "bt2020nc"]),
        );
        assert_eq!(report["provenance"]["models"][0]["label"], "hdr_vmaf_v1.1.8_3d0h");
        assert_eq!(
            get_scores(&report),
            get_scores(&directory.get_report(&format!("{flags} -m hdr_vmaf_v1.1.8_3d0h")))
        );
    }
}
