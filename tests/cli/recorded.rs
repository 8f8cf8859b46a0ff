//! Compares scores with those recorded from libvmaf. fixtures/README.md describes how to regenerate them.

use std::process::Command;

use serde_json::{Value, json};

use crate::scene::{FIXTURE_SCENE, Scene};
use crate::support::{TestDirectory, assert_success, get_fixture_path};

const SCENES: [(&str, Scene); 3] = [
    ("420p8", Scene { frame_count: 6, ..FIXTURE_SCENE }),
    ("422p10", Scene { width: 386, chroma: "422", depth: 10, frame_count: 3, ..FIXTURE_SCENE }),
    ("444p16", Scene { width: 385, height: 321, chroma: "444", depth: 16, frame_count: 2 }),
];

const METRIC_FLAGS: &[&str] = &[
    "-m version=vmaf_v0.6.1 -m version=vmaf_v0.6.1neg:name=neg -m version=vmaf_v0.6.1:name=phone:enable_transform",
    "-m version=vmaf_4k_v0.6.1 -m version=vmaf_4k_v0.6.1neg:name=neg --feature psnr --subsample 2",
    "-n --feature vif=debug=true:vif_enhn_gain_limit=1.2:vif_skip_scale0=true \
     --feature psnr=enable_mse=true:enable_apsnr=true:reduced_hbd_peak=true:min_sse=0.5",
    "-n --feature adm=debug=true:adm_enhn_gain_limit=1.1:adm_norm_view_dist=5 \
     --feature adm=adm_csf_mode=2:adm_noise_weight=0.02:adm_dlm_weight=0.7:adm_min_val=0.5:adm_skip_scale0=true",
    "-n --feature motion=motion_five_frame_window=true:motion_moving_average=true:motion_max_val=9 \
     --feature motion=motion_blend_factor=0.5:motion_blend_offset=2:motion_fps_weight=1.5:debug=true",
    "-m version=vmaf_v1.0.16_3d0h -m version=vmaf_v1.0.16_hfr_5d0h:name=phone -m version=vmaf_v1.0.16_1d5h_2160:name=near \
     -m version=vmaf_v1.0.16_hfr_3d0h_2160:name=far",
    "-n --feature cambi=full_ref=true:enc_width=300:enc_height=200:enc_bitdepth=8:max_log_contrast=4:cambi_topk=0.01 \
     --feature speed_chroma=speed_prescale=1.2:speed_prescale_method=lanczos4:speed_weight_var_mode=4 \
     --feature speed_temporal=speed_prescale=0.9:speed_prescale_method=bicubic:speed_kernelscale=2",
    "-n --feature float_ssim=enable_lcs=true:scale=2 --feature float_ms_ssim=enable_lcs=true",
    "-m version=vmaf_float_v0.6.1:name=float_vmaf -m version=vmaf_float_v0.6.1neg:name=float_vmaf_neg \
     -m version=vmaf_float_4k_v0.6.1:name=float_vmaf_4k --feature float_psnr --feature float_moment --feature float_ansnr",
    "-n --feature float_vif=vif_kernelscale=1.5:vif_prescale=0.8:vif_prescale_method=lanczos4:vif_sigma_nsq=3:vif_scale3_min_val=0.99 \
     --feature float_adm=adm_csf_mode=2:adm_p_norm=2.5:adm_adm3_apply_hm=true:adm_skip_aim_scale=1:adm_f2s0=0.1 \
     --feature float_motion=motion_add_scale1=true:motion_filter_size=3:motion_blend_factor=0.5:motion_blend_offset=2:motion_max_val=9",
];

/// Returns the maximum absolute difference from libvmaf's `value`. The default allows for last-bit differences in libm.
fn get_tolerance(key: &str, value: f64) -> f64 {
    let tolerances = [
        ("ciede", 1e-4),
        ("float_ssim", 2e-5),
        ("float_ms_ssim", 2e-5),
        ("float_vmaf", 2e-4),
        ("vif", 1e-6),
        ("adm", 1e-6),
        ("aim", 1e-6),
    ];
    tolerances
        .iter()
        .find(|(prefix, _)| key.starts_with(prefix))
        .map_or(1e-12 * value.abs().max(1.0), |&(_, tolerance)| tolerance)
}

/// libvmaf upsamples 4:2:2 chroma wrongly for CIEDE, and PSNR-HVS takes at most 12 bits.
const SCENE_SPECIFIC_FLAGS: [(&str, &str); 3] = [
    ("420p8", "-n --feature ciede --feature psnr_hvs --feature float_motion=motion_add_uv=true"),
    ("422p10", "-n --feature psnr_hvs"),
    ("444p16", "-n --feature ciede"),
];

/// Maps each key to its per-frame scores followed by its pooled scores, and each aggregate to its value.
fn get_columns(report: &Value) -> Value {
    let frames = report["frames"].as_array().unwrap();
    let per_frame = report["pooled_metrics"].as_object().unwrap().iter().map(|(key, pools)| {
        let values =
            frames.iter().map(|frame| &frame["metrics"][key]).chain(pools.as_object().unwrap().values());
        (key.clone(), values.cloned().collect::<Value>())
    });
    let aggregates = report["aggregate_metrics"].as_object().unwrap().iter();
    per_frame.chain(aggregates.map(|(key, value)| (key.clone(), json!([value])))).collect()
}

/// Calls `visit` with each case's name, directory and arguments.
fn for_each_case(mut visit: impl FnMut(String, &TestDirectory, String)) {
    for (name, scene) in SCENES {
        let directory = TestDirectory::with_scene(Scene { frame_count: 0, ..scene });
        directory.write("ref.yuv", scene.generate_raw(false));
        directory.write("dis.yuv", scene.generate_raw(true));
        for flags in METRIC_FLAGS.iter().chain(
            SCENE_SPECIFIC_FLAGS.iter().filter(|(scene_name, _)| *scene_name == name).map(|(_, flags)| flags),
        ) {
            visit(
                format!("{name} {flags}"),
                &directory,
                format!("-r ref.yuv -d dis.yuv {} {flags}", scene.format_raw_flags()),
            );
        }
    }
}

#[test]
fn scores_match_libvmaf_at_any_thread_count_and_simd_level() {
    let recorded: Value =
        serde_json::from_slice(&std::fs::read(get_fixture_path("libvmaf_scores.json")).unwrap()).unwrap();
    for_each_case(|name, directory, arguments| {
        let actual = get_columns(&directory.get_report(&format!("{arguments} --backend cpu --threads 1")));
        assert_eq!(
            actual,
            get_columns(
                &directory.get_report(&format!("{arguments} --backend cpu --threads 3 --cpumask -1"))
            ),
            "{name}"
        );
        let (actual, expected) = (actual.as_object().unwrap(), recorded[&name].as_object().unwrap());
        assert_eq!(actual.keys().collect::<Vec<_>>(), expected.keys().collect::<Vec<_>>(), "{name}");
        for (key, values) in actual {
            let to_numbers = |values: &Value| {
                values.as_array().unwrap().iter().map(|v| v.as_f64().unwrap()).collect::<Vec<_>>()
            };
            let (actual, expected) = (to_numbers(values), to_numbers(&expected[key]));
            let is_within_tolerance =
                |(actual, expected): (&f64, &f64)| (actual - expected).abs() <= get_tolerance(key, *expected);
            assert!(
                actual.len() == expected.len() && actual.iter().zip(&expected).all(is_within_tolerance),
                "{name}: {key} is {actual:?}, not {expected:?}"
            );
        }
    });
}

#[test]
fn the_fixture_pair_is_valid_y4m_and_matches_the_generator() {
    for (name, distorted) in [("reference.y4m", false), ("distorted.y4m", true)] {
        let mut decoder = y4m::decode(std::fs::File::open(get_fixture_path(name)).unwrap()).unwrap();
        for frame_index in 0..FIXTURE_SCENE.frame_count {
            let frame = decoder.read_frame().unwrap();
            assert!(
                [frame.get_y_plane(), frame.get_u_plane(), frame.get_v_plane()].concat()
                    == FIXTURE_SCENE.generate_frame(frame_index, distorted)
            );
        }
    }
}

#[test]
#[ignore = "rewrites fixtures/, and needs the path of a libvmaf tool in LIBVMAF"]
fn record_fixtures() {
    let tool = std::env::var_os("LIBVMAF").expect("LIBVMAF is set");
    let mut cases = Vec::new();
    for_each_case(|name, directory, arguments| {
        let mut command = Command::new(&tool);
        command
            .current_dir(directory.path(""))
            .args(arguments.split_whitespace())
            .args(["--json", "-o", "log"]);
        assert_success(command.output().unwrap());
        let scores = get_columns(&serde_json::from_str(&directory.read("log")).unwrap());
        let lines: Vec<_> =
            scores.as_object().unwrap().iter().map(|(key, values)| format!("  {key:?}: {values}")).collect();
        cases.push(format!("{name:?}: {{\n{}\n}}", lines.join(",\n")));
    });
    std::fs::write(get_fixture_path("libvmaf_scores.json"), format!("{{\n{}\n}}\n", cases.join(",\n")))
        .unwrap();
    std::fs::write(get_fixture_path("reference.y4m"), FIXTURE_SCENE.generate_y4m(false)).unwrap();
    std::fs::write(get_fixture_path("distorted.y4m"), FIXTURE_SCENE.generate_y4m(true)).unwrap();
}
