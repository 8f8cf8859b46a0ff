use serde_json::{Value, json};

use super::*;
use crate::ErrorKind;

/// Creates a model file whose raw score is `gain` times its one feature, with `members` added to its `model_dict`.
fn create_linear_model(gain: f64, members: Value) -> Value {
    let mut dict = json!({
        "model_type": "LIBSVMNUSVR",
        "norm_type": "none",
        "feature_names": ["VMAF_integer_feature_adm2_score"],
        "model": format!("svm_type nu_svr\nkernel_type linear\nnr_class 2\ntotal_sv 1\nrho 0\nSV\n{gain} 1:1 \n"),
    });
    dict.as_object_mut().unwrap().extend(members.as_object().unwrap().clone());
    json!({ "model_dict": dict })
}

fn load_bytes(bytes: &[u8], items: &str) -> Result<Model> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, bytes).unwrap();
    Model::load(&format!("path={}{items}", file.path().display()))
}

fn predict_scores(file: &Value, items: &str, feature: &[f64]) -> Vec<Vec<f64>> {
    load_bytes(file.to_string().as_bytes(), items).unwrap().predict(|_| feature)
}

#[test]
fn normalization_transform_and_clip_apply_in_order() {
    let file = create_linear_model(
        1.0,
        json!({
            "norm_type": "linear_rescale", "slopes": [0.5, 2.0], "intercepts": [1.0, 3.0], "score_clip": [0, 50],
            "score_transform": { "p0": 1.0, "p2": 0.5, "out_gte_in": "true" },
        }),
    );
    assert_eq!(predict_scores(&file, "", &[1.0, 20.0, -2.0]), [[8.0, 50.0, 0.0]]);
    assert_eq!(predict_scores(&file, ":disable_clip", &[1.0, 20.0, -2.0]), [[8.0, 84.0, -4.0]]);
    assert_eq!(predict_scores(&file, ":enable_transform=true", &[1.0, 20.0, -2.0]), [[33.0, 50.0, 9.0]]);
    assert_eq!(predict_scores(&file, ":enable_transform=false:disable_clip=false", &[1.0]), [[8.0]]);
}

#[test]
fn knots_interpolate_and_extrapolate() {
    let transform =
        json!({ "enabled": true, "knots": [[0, 0], [10, 20], [20, 20], [30, 25]], "out_lte_in": "false" });
    let file = create_linear_model(1.0, json!({ "score_transform": transform }));
    assert_eq!(predict_scores(&file, "", &[-1.0, 5.0, 15.0, 24.0, 40.0]), [[-2.0, 10.0, 20.0, 22.0, 30.0]]);
}

#[test]
fn every_kernel_type_predicts() {
    for (kernel, expected) in [("polynomial", 49.0), ("rbf", (-2f64).exp()), ("sigmoid", 7f64.tanh())] {
        let text = format!(
            "svm_type epsilon_svr\r\nkernel_type {kernel}\r\ndegree 2\r\ngamma 2\r\ncoef0 3\r\ntotal_sv 1\r\nrho 1\r\nSV\r\n1 1:1"
        );
        assert_eq!(
            predict_scores(&create_linear_model(1.0, json!({ "model": text })), "", &[2.0]),
            [[expected - 1.0]],
            "{kernel}"
        );
    }
}

#[test]
fn a_collection_reports_members_and_an_interval() {
    let file: Value = [5.0, 1.0, 3.0]
        .iter()
        .enumerate()
        .map(|(i, &gain)| (i.to_string(), create_linear_model(gain, json!({}))))
        .collect();
    let keys = load_bytes(file.to_string().as_bytes(), ":name=k").unwrap().keys();
    assert_eq!(keys, ["k", "k_0001", "k_0002", "k_bagging", "k_stddev", "k_ci_p95_lo", "k_ci_p95_hi"]);
    let actual = predict_scores(&file, "", &[10.0]).concat();
    assert_eq!(actual.len(), 7);
    for (actual, expected) in actual.iter().zip([50.0, 10.0, 30.0, 20.0, 10.0, 10.5, 29.5]) {
        assert!((actual - expected).abs() < 1e-9, "expected {expected}, got {actual}");
    }
}

#[test]
fn overrides_replace_file_options_and_skip_unused_features() {
    let file = create_linear_model(
        1.0,
        json!({ "feature_opts_dicts": [{ "adm_enhn_gain_limit": 1.0, "adm_skip_scale0": true }] }),
    );
    let model =
        load_bytes(file.to_string().as_bytes(), ":adm.adm_enhn_gain_limit=2:float_vif.anything=1").unwrap();
    assert_eq!(model.input_keys().collect::<Vec<_>>(), ["integer_adm2_egl_2_ssz"]);
}

/// The keys, features and scores are those of one frame in reports of libvmaf's commit 159f2da.
#[test]
fn built_in_hdr_models_have_the_keys_predictions_and_targets_of_libvmaf() {
    let colorspace =
        json!({ "range": "limited", "primaries": "bt2020", "trc": "smpte2084", "matrix": "ictcp" });
    for (condition, [prescale_suffix, distance_suffix], display_size, max_score, spatial_features, scores) in [
        (
            "3d0h",
            ["", ""],
            1080,
            100.0,
            [0.19767641676348693, 9.102418899536133, 0.8898261969947956],
            [58.815535763218406, 64.85581086806522],
        ),
        (
            "5d0h",
            ["_ps_0.6", "_nvd_5"],
            1080,
            100.0,
            [0.19767641676348693, 7.783856391906738, 0.8966822239136143],
            [62.70762698446883, 68.63840536708297],
        ),
        (
            "1d5h_2160",
            ["", "_nvd_1.5_rdh_2160"],
            2160,
            100.0,
            [0.3557964178109044, 16.407054901123047, 0.8609194325173986],
            [46.99153585495132, 52.89385297750902],
        ),
        (
            "3d0h_2160",
            ["_ps_0.5", "_rdh_2160"],
            2160,
            110.0,
            [0.3557964178109044, 9.081441879272461, 0.8724444673316061],
            [62.58970394696491, 68.33614939147152],
        ),
    ] {
        let motion_scores = match display_size {
            1080 => [7.458169516104239, 12.594198295687452],
            _ => [8.14290086110433, 13.415395000128099],
        };
        let target = json!({
            "colorspace": colorspace, "pixel_format": "420", "bit_depth": 16, "resolution": { "display": display_size },
        });
        let target = conversion_target::deserialize_target(target).unwrap();
        for (index, (infix, motion_suffix)) in
            [("", "_mmxv_18"), ("hfr_", "_mffw_mmxv_18_mma")].into_iter().enumerate()
        {
            let name = format!("hdr_vmaf_v1.1.8_{infix}{condition}");
            let model = Model::load(&name).unwrap();
            assert_eq!((model.path(), model.conversion_target()), (None, target.as_ref()), "{name}");
            let keys = [
                "cambi_ceot_pq_hrs_1080_cmxv_17_vlt_0.06".into(),
                format!("speed_chroma_uv_mxv_45_nnf_0.1{prescale_suffix}_psm_bilinear_snn_0.19_wvm_5"),
                format!("integer_adm3_csf_3_dlmw_0.7_egl_1_min_0.5_nw_0.02{distance_suffix}_ssz"),
                format!("integer_motion3{motion_suffix}"),
            ];
            assert_eq!(model.input_keys().collect::<Vec<_>>(), keys);
            let predictor = &model.predictors[0];
            let score = predictor.postprocess(
                predictor.predict_raw(spatial_features.into_iter().chain([motion_scores[index]])),
            );
            assert!((score - scores[index]).abs() < 1e-10, "{name}: expected {}, got {score}", scores[index]);
            assert_eq!([0.0, 150.0].map(|raw| predictor.postprocess(raw)), [0.0, max_score], "{name}");
        }
    }
}

#[test]
fn byte_order_marks_and_utf16_are_read() {
    let text = format!("\u{feff}{:#}", create_linear_model(2.0, json!({}))).replace('\n', "\r\n");
    for bytes in [text.clone().into_bytes(), text.encode_utf16().flat_map(u16::to_le_bytes).collect()] {
        assert_eq!(load_bytes(&bytes, "").unwrap().predict(|_| &[4.0]), [[8.0]]);
    }
}

#[track_caller]
fn assert_rejected(file: &Value, items: &str, cause: &str) {
    let error = load_bytes(file.to_string().as_bytes(), items).unwrap_err().to_string();
    assert!(error.contains(cause), "{error}");
}

#[test]
fn invalid_members_are_rejected_by_name() {
    let create_rescaling =
        |slope: f64| json!({ "norm_type": "linear_rescale", "slopes": [slope, 1], "intercepts": [0, 0] });
    let zero_luma_slope = json!({
        "feature_names": ["integer_adm3", "speed_chroma_uv"], "chroma_correction_parameter": 120,
        "norm_type": "linear_rescale", "slopes": [1, 0, 1], "intercepts": [0, 0, 0],
    });
    for (members, cause) in [
        (json!({ "model_type": "RANDOMFOREST" }), "RANDOMFOREST"),
        (json!({ "norm_type": "clip_0to1" }), "clip_0to1"),
        (json!({ "norm_type": "linear_rescale", "slopes": [1], "intercepts": [0] }), "2 slopes"),
        (create_rescaling(0.0), "slopes[0]"),
        (create_rescaling(1e-320), "slopes[0]"),
        (zero_luma_slope, "slopes[1]"),
        (json!({ "feature_names": ["VMAF_feature_unknown_score"] }), "VMAF_feature_unknown_score"),
        (json!({ "feature_opts_dicts": [{ "unknown_option": 1 }] }), "unknown_option"),
        (json!({ "score_clip": [100, 0] }), "score_clip"),
        (json!({ "score_transform": { "enabled": true, "knots": [[1, 1]] } }), "knots"),
        (json!({ "score_transform": { "enabled": true, "knots": [[0, 0], [1e-320, 1]] } }), "knots"),
        (json!({ "score_transform": { "enabled": 1, "p0": 1 } }), "expected true or false, found 1"),
        (json!({ "score_transform": { "out_gte_in": "True" } }), "True"),
        (json!({ "score_transform": { "p3": 1 } }), "p3"),
        (json!({ "chroma_correction_parameter": 120 }), "speed_chroma"),
        (json!({ "conversion_target": { "bit_depth": 16 } }), "conversion_target"),
        (json!({ "feature_optional_dict": {} }), "feature_optional_dict"),
    ] {
        assert_rejected(&create_linear_model(1.0, members), "", cause);
    }
}

#[test]
fn invalid_libsvm_text_is_rejected_by_cause() {
    let valid = "svm_type nu_svr\nkernel_type polynomial\ndegree 2\ngamma 1\ncoef0 0\nnr_class 2\ntotal_sv 2\nrho 0\n\
                 probA 3\nSV\n5 1:1\n5 1:2";
    assert_eq!(predict_scores(&create_linear_model(1.0, json!({ "model": valid })), "", &[1.0]), [[25.0]]);
    for (from, to, cause) in [
        ("nu_svr", "c_svc", "c_svc"),
        ("polynomial", "precomputed", "precomputed"),
        ("probA 3", "bias 3", "bias"),
        ("probA 3", "normalize", "normalize"),
        ("probA 3", "rho 3", "duplicate rho"),
        ("rho 0", "rho nan", "nan"),
        ("gamma 1", "gamma 0", "gamma is 0"),
        ("gamma 1", "gamma -1", "gamma is -1"),
        ("degree 2", "degree 2.5", "degree is 2.5"),
        ("degree 2", "degree 0", "degree is 0"),
        ("nr_class 2", "nr_class 3", "nr_class is 3"),
        ("total_sv 2", "total_sv 3", "total_sv is 3"),
        ("1:2", "2:2", "2:2"),
        ("1:2", "1:2 1:3", "1:3"),
        ("1:2", "1:inf", "inf"),
        ("\n5", "\n0", "all zero"),
        ("\n5", "\n1e308", "overflow"),
    ] {
        assert_rejected(&create_linear_model(1.0, json!({ "model": valid.replace(from, to) })), "", cause);
    }
}

#[test]
fn metadata_is_accepted_and_other_members_are_rejected_at_every_level() {
    let mut model = create_linear_model(2.0, json!({ "feature_dict": { "VMAF_integer_feature": ["adm2"] } }));
    model["param_dict"] = json!({ "norm_type": "clip_0to1", "C": 4.0 });
    assert_eq!(predict_scores(&json!({ "0": model, "comment": "text" }), "", &[3.0]), [[6.0]]);
    let colorspace =
        json!({ "range": "limited", "primaries": "bt2020", "trc": "smpte2084", "matrix": "ictcp" });
    let converting_model =
        create_linear_model(1.0, json!({ "conversion_target": { "colorspace": colorspace } }));
    for (member, value, cause) in [
        ("bit_depth", json!(17), "bit_depth is 17"),
        ("pixel_format", json!("411"), "411"),
        ("resolution", json!({ "display": 0 }), "resolution.display is 0"),
        ("dither", json!(true), "dither"),
        ("assumed_color_if_untagged", json!({ "range": "full" }), "primaries"),
    ] {
        let mut file = converting_model.clone();
        file["model_dict"]["conversion_target"][member] = value;
        assert_rejected(&file, "", cause);
    }
    for (file, cause) in [
        (json!({ "0": model, "1": converting_model }), "must have one conversion_target"),
        (json!({ "0": model, "2": model }), "member 1 is missing"),
        (json!({ "0": model, "1b": model }), "1b"),
        (json!({ "0": model, "score_clip": [0, 1] }), "score_clip"),
        (json!({ "model_dict": model["model_dict"], "conversion_target": {} }), "conversion_target"),
    ] {
        assert_rejected(&file, "", cause);
    }
}

#[test]
fn transform_clip_and_interval_propagate_nan() {
    for (transform, feature) in [
        (json!({ "p0": 5 }), f64::NAN),
        (json!({ "p1": 1, "knots": [[0, 0], [1, 1]] }), f64::NAN),
        (json!({ "p1": 1e308, "p2": -1e308, "out_gte_in": true }), 10.0),
        (json!({ "p1": 1e308, "p2": -1e308, "out_lte_in": true }), 10.0),
    ] {
        let file = create_linear_model(1.0, json!({ "score_transform": transform, "score_clip": [0, 100] }));
        assert!(predict_scores(&file, ":enable_transform", &[feature])[0][0].is_nan(), "{transform}");
    }
    let predictor = &Model::load(DEFAULT_MODEL).unwrap().predictors[0];
    assert!(compute_interval(predictor, vec![1.0, 2.0, f64::NAN]).iter().all(|score| score.is_nan()));
}

#[test]
fn overrides_that_would_be_ignored_by_mistake_are_rejected() {
    for (spec, cause) in [
        ("vmaf_v0.6.1:amd.adm_enhn_gain_limit=1", "\"amd\""),
        ("vmaf_v0.6.1:adm_cuda.adm_enhn_gain_limit=1", "\"adm_cuda\""),
        ("vmaf_float_v0.6.1:adm.adm_enhn_gain_limit=1", "uses float_adm"),
        ("vmaf_float_v0.6.1:adm.adm_enhn_gain_limit=1:float_adm.adm_norm_view_dist=4", "uses float_adm"),
        ("vmaf_v0.6.1:float_vif.vif_enhn_gain_limit=1", "uses vif"),
        ("vmaf_v0.6.1:motion_v2.motion_max_val=1", "uses motion"),
    ] {
        let error = Model::load(spec).unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn an_override_for_both_implementations_applies_to_the_one_in_use() {
    for (version, key) in [("vmaf_v0.6.1", "integer_adm2_egl_1"), ("vmaf_float_v0.6.1", "adm2_egl_1")] {
        let spec =
            format!("{version}:adm.egl=1:float_adm.adm_enhn_gain_limit=1:cambi.enc_width=640:adm.egl=1");
        assert_eq!(Model::load(&spec).unwrap().input_keys().next(), Some(key));
    }
}

#[test]
fn malformed_or_contradictory_specs_are_usage_errors() {
    for (spec, cause) in [
        ("", "unknown item"),
        ("name=x", "names no model"),
        ("version=vmaf_v0.6.1:", "unknown item"),
        ("version=vmaf_v0.6.1:color=red", "unknown item \"color\""),
        ("vmaf_v0.6.1:name=a\nb", "control characters"),
        ("vmaf_v0.6.1:enable_transform=1", "enable_transform cannot be \"1\""),
        ("vmaf_v0.6.1:disable_clip=True", "disable_clip cannot be \"True\""),
        ("vmaf_v0.6.1:disable_clip=", "disable_clip cannot be \"\""),
        ("path=absent.json:version=vmaf_v0.6.1", "both version= and path="),
        ("vmaf_v0.6.1:path=absent.json", "both version= and path="),
        ("vmaf_v0.6.1:version=vmaf_v0.6.1neg", "version is given twice"),
        ("path=a.json:path=b.json", "path is given twice"),
        ("vmaf_v0.6.1:name=a:name=b", "name is given twice"),
        ("vmaf_v0.6.1:disable_clip:disable_clip=false", "disable_clip is given twice"),
        ("vmaf_v0.6.1:adm.egl=1:adm.adm_enhn_gain_limit=2", "adm.adm_enhn_gain_limit is given twice"),
    ] {
        let error = Model::load(spec).unwrap_err();
        assert!(error.kind() == ErrorKind::Usage && error.to_string().contains(cause), "{spec:?}: {error}");
    }
    assert_eq!(Model::load("vmaf_v0.6.1:name=a:name=a").unwrap().name(), "a");
    assert!(Model::load("version=vmaf_v9").unwrap_err().to_string().contains("github.com/Netflix/vmaf"));
}

#[test]
fn feature_options_apply_to_a_loaded_model_like_overrides() {
    let list_keys = |model: &Model| model.input_keys().map(String::from).collect::<Vec<_>>();
    let model = Model::load("vmaf_v1.0.16_3d0h").unwrap();
    let changed = model.with_feature_options("adm", &[("egl", "1.5"), ("adm_min_val", "0")]).unwrap();
    assert_eq!(changed.spec(), "vmaf_v1.0.16_3d0h:adm.egl=1.5:adm.adm_min_val=0");
    assert_eq!(list_keys(&changed), list_keys(&Model::load(changed.spec()).unwrap()));
    assert_eq!(list_keys(&changed)[2], "integer_adm3_csf_2_dlmw_0.7_egl_1.5_nw_0.02");

    let unchanged = model.with_feature_options("float_adm", &[("egl", "1.5")]).unwrap();
    assert_eq!((unchanged.spec(), list_keys(&unchanged)), (model.spec(), list_keys(&model)));
    assert_eq!(model.with_feature_options("adm", &[("egl", "0")]).unwrap_err().kind(), ErrorKind::Feature);
}

#[test]
fn only_long_names_of_known_scores_are_shortened() {
    assert_eq!(to_report_key("VMAF_integer_feature_adm2_score"), "integer_adm2");
    assert_eq!(to_report_key("Cambi_feature_cambi_score"), "cambi");
    for name in ["psnr_y", "VMAF_integer_feature_motion_sad_score", "own_feature_blur_score"] {
        assert_eq!(to_report_key(name), name);
    }
}
