//! Identical, inverted and flat pictures, format limits, and the key order of the CTC presets.

use crate::scene::{FIXTURE_SCENE, Scene};
use crate::support::{TestDirectory, assert_success};

fn get_all_feature_flags() -> String {
    vmaf::extractors().iter().map(|feature| format!(" --feature {}", feature.name)).collect()
}

#[test]
fn identical_pictures_get_the_maximum_score_and_infinity_is_null() {
    let directory = TestDirectory::with_scene(FIXTURE_SCENE);
    let report = directory.get_report("-d ref.y4m -n --feature ssim --feature float_ms_ssim --feature float_ssim=enable_db=true --feature ciede --feature psnr_hvs");
    let scores = &report["frames"][0]["metrics"];
    assert_eq!([&scores["ssim"], &scores["float_ms_ssim"]], [1, 1]);
    assert!(
        ["float_ssim", "ciede2000", "psnr_hvs", "psnr_hvs_cb"]
            .iter()
            .all(|key| scores.get(key).unwrap().is_null())
    );
    assert_eq!(
        directory.get_frames("-d ref.y4m -n --feature float_ssim=enable_db=true:clip_db=true")[0]["metrics"]
            ["float_ssim"],
        103
    );
}

#[test]
fn no_feature_gives_nan_on_identical_inverted_or_flat_pictures() {
    let (directory, raw) = (TestDirectory::with_scene(FIXTURE_SCENE), FIXTURE_SCENE.generate_raw(false));
    directory.write("same", &raw);
    directory.write("inverted", raw.iter().map(|sample| !sample).collect::<Vec<_>>());
    directory.write("black", vec![0; raw.len()]);
    for pair in ["same -d same", "same -d inverted", "same -d black", "black -d same", "black -d black"] {
        let arguments = format!(
            "-r {pair} {} --frame_rate 25 --backend cpu -o - {}",
            FIXTURE_SCENE.format_raw_flags(),
            get_all_feature_flags()
        );
        let report = assert_success(directory.create_command(&arguments).output().unwrap());
        assert_eq!(report.lines().find(|line| line.contains("nan\"")), None, "{pair}");
    }
}

#[test]
fn errors_name_bit_depth_size_and_option_limits() {
    TestDirectory::with_scene(Scene { depth: 16, frame_count: 1, ..FIXTURE_SCENE }).assert_fails(
        "--feature psnr_hvs",
        234,
        &["at most 12 bits"],
    );
    let small = TestDirectory::with_scene(Scene { width: 176, height: 14, frame_count: 1, ..FIXTURE_SCENE });
    small.assert_fails("-n --feature float_ms_ssim", 234, &["176x176"]);
    small.assert_fails("-n --feature psnr_hvs", 234, &["88x7", "8x8"]);
    small.assert_fails("-n --feature float_ssim=scale=2", 234, &["88x7", "11x11"]);
    TestDirectory::with_scene(FIXTURE_SCENE).assert_fails(
        "-n --feature float_adm=apn=20:f1s3=10",
        234,
        &["frame 0", "adm_p_norm"],
    );
}

#[test]
fn presets_write_the_keys_that_aom_scripts_parse() {
    let directory = TestDirectory::with_scene(FIXTURE_SCENE);
    let report =
        assert_success(directory.create_command("--aom_ctc v6.0 --xml -o - --thread 1").output().unwrap());
    let pooled: Vec<_> = report
        .lines()
        .filter_map(|line| line.strip_prefix("    <metric name=\"")?.split('"').next())
        .collect();
    let expected = "psnr_y psnr_cb psnr_cr ciede2000 float_ssim float_ms_ssim psnr_hvs_y psnr_hvs_cb psnr_hvs_cr psnr_hvs cambi";
    assert!(pooled.join(" ").contains(expected) && pooled.ends_with(&["vmaf", "vmaf_neg"]), "{pooled:?}");
    assert!(report.contains("  <aggregate_metrics apsnr_y=\""));
    directory.assert_fails("--aom_ctc proposed", 1, &["v7.0"]);
    directory.assert_fails("--nflx_ctc v1.0 -m vmaf_v0.6.1", 1, &["two scores would be named"]);
}
