//! Properties of the feature registry, and features for which libvmaf has no reference scores.

use crate::scene::{FIXTURE_SCENE, Scene};
use crate::support::{SMALL_SCENE, TestDirectory};

#[test]
fn every_feature_has_a_row_and_a_section_in_the_manual() {
    for name in vmaf::extractors().iter().map(|feature| feature.name) {
        assert!(include_str!("../../docs/features.md").contains(&format!("\n| `{name}` |")), "{name}");
        let mut headings =
            include_str!("../../docs/options.md").lines().filter_map(|line| line.strip_prefix("## "));
        assert!(headings.any(|heading| heading.trim_matches('`') == name), "{name}");
    }
}

#[test]
fn the_null_feature_adds_no_keys() {
    let directory = TestDirectory::with_scene(FIXTURE_SCENE);
    assert_eq!(directory.get_frames("--feature null"), directory.get_frames(""));
    // libvmaf lists no frame that has no score.
    assert!(directory.get_frames("-n --feature null").is_empty());
}

#[test]
fn a_second_adm_viewing_distance_equals_a_separate_run() {
    let directory = TestDirectory::with_scene(SMALL_SCENE);
    let get_metrics = |arguments: &str| {
        directory.get_frames(arguments).pop().unwrap()["metrics"].as_object().unwrap().clone()
    };
    for (combined, first, second) in [
        ("adm_norm_view_dist_extra=5", "nvd=3", "nvd=5"),
        // The second distance is the default, and has no debug keys.
        ("debug=true:nvd=4.5:nvde=3", "debug=true:nvd=4.5", "nvd=3"),
        (
            "csf=3:egl=1:rdh=2160:ssz=true:adm_skip_aim=true:nvde=1.5",
            "csf=3:egl=1:rdh=2160:ssz=true:adm_skip_aim=true",
            "csf=3:egl=1:rdh=2160:ssz=true:adm_skip_aim=true:nvd=1.5",
        ),
    ] {
        let [actual, mut expected, second] =
            [combined, first, second].map(|options| get_metrics(&format!("-n --feature adm={options}")));
        assert!(second.len() == 7 && second.keys().all(|key| !expected.contains_key(key)));
        expected.extend(second);
        assert_eq!(actual, expected, "{combined}");
    }
    let expected = get_metrics("--feature adm=nvd=5");
    for arguments in [
        "-m vmaf_v0.6.1:adm.nvde=5",
        "--feature adm=nvde=5 --feature adm=nvd=5",
        "--feature adm=nvd=5:nvde=3",
        "--feature adm=nvd=5:nvde=5",
    ] {
        assert_eq!(get_metrics(arguments), expected, "{arguments}");
    }
}

#[test]
fn an_unscorable_second_adm_viewing_distance_is_rejected() {
    let directory = TestDirectory::with_scene(SMALL_SCENE);
    directory.assert_fails("--feature adm=nvde=2", 234, &["adm_norm_view_dist_extra", "2160", "3240"]);
    directory.assert_fails("--feature adm=csf=2:nvde=4", 234, &["adm_norm_view_dist_extra", "no CSF table"]);
}

#[test]
fn adm_approx_cube_changes_no_score_and_merges_with_a_model() {
    let directory = TestDirectory::with_scene(SMALL_SCENE);
    assert_eq!(directory.get_frames("--feature adm=adm_approx_cube=true"), directory.get_frames(""));
}

#[test]
fn ssimulacra2_matches_vmafx_and_follows_the_range_tag_by_default() {
    let directory = TestDirectory::with_scene(FIXTURE_SCENE);
    for (name, distorted) in [("full_ref.y4m", false), ("full_dis.y4m", true)] {
        let mut bytes = FIXTURE_SCENE.generate_y4m(distorted);
        let header_end = bytes.iter().position(|&byte| byte == b'\n').unwrap();
        bytes.splice(header_end..header_end, *b" XCOLORRANGE=FULL");
        directory.write(name, bytes);
    }
    let get_score = |inputs: &str, option: &str| {
        directory.get_frames(&format!("{inputs} -n --feature ssimulacra2{option}"))[0]["metrics"]["ssimulacra2"]
            .as_f64()
            .unwrap()
    };
    // From the scalar code of VMAFx of May 2026.
    let by_matrix = [0, 1, 2, 3].map(|matrix| get_score("", &format!("=yuv_matrix={matrix}")));
    for (actual, expected) in by_matrix.iter().zip([64.82409, 61.99978, 63.05398, 63.01443]) {
        assert!((actual - expected).abs() < 1e-3, "{actual} is not {expected}");
    }
    let full_range_inputs = "-r full_ref.y4m -d full_dis.y4m";
    assert_eq!([get_score("", ""), get_score(full_range_inputs, "=yuv_matrix=0")], [by_matrix[0]; 2]);
    assert_eq!([get_score(full_range_inputs, ""), get_score("-d full_dis.y4m", "")], [by_matrix[2]; 2]);
    assert_eq!(get_score("-d ref.y4m", ""), 100.0);
}

/// A single thread caches each blurred frame for the next one; with several threads the cache usually misses.
#[test]
fn float_motion_does_not_depend_on_the_blurred_frame_cache() {
    let directory = TestDirectory::with_scene(Scene { width: 70, frame_count: 9, ..SMALL_SCENE });
    let arguments = "-n --feature float_motion=motion_add_uv=true --threads 1";
    // `motion_add_scale1` in the same pass disables the cache.
    let uncached =
        directory.get_report(&format!("{arguments} --feature float_motion=motion_add_scale1=true"));
    for key in ["motion_mau", "motion2_mau"] {
        assert_eq!(
            directory.get_report(arguments)["pooled_metrics"][key].as_object().unwrap(),
            uncached["pooled_metrics"][key].as_object().unwrap()
        );
    }
}
