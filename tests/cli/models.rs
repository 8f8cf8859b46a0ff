//! Model files and the `--model` argument.

use crate::support::{SMALL_SCENE, TestDirectory, get_scores};

#[test]
fn a_model_with_an_incomplete_conversion_target_fails_without_a_report() {
    let directory = TestDirectory::with_scene(SMALL_SCENE);
    let mut file = serde_json::json!({ "model_dict": {
        "model_type": "LIBSVMNUSVR",
        "norm_type": "none",
        "feature_names": ["VMAF_integer_feature_adm2_score"],
        "model": "svm_type nu_svr\nkernel_type linear\ntotal_sv 1\nrho 0\nSV\n1 1:1",
    } });
    directory.write("model.json", file.to_string());
    let metrics = &directory.get_frames("-m model.json")[0]["metrics"];
    assert_eq!(metrics["vmaf"].as_f64().unwrap(), metrics["integer_adm2"]);

    file["model_dict"]["conversion_target"] = serde_json::json!({ "colorspace": { "matrix": "ictcp" } });
    directory.write("model.json", file.to_string());
    directory.assert_fails("-m model.json -o out.json", 255, &["model.json", "conversion_target"]);
    assert!(!directory.path("out.json").exists());
}

#[test]
fn items_that_would_have_no_effect_are_errors() {
    let directory = TestDirectory::with_scene(SMALL_SCENE);
    directory.assert_fails("-m vmaf_v0.6.1:amd.adm_enhn_gain_limit=1", 255, &["\"amd\"", "adm, "]);
    directory.assert_fails("-m vmaf_float_v0.6.1:adm.adm_enhn_gain_limit=1", 1, &["uses float_adm"]);
    directory.assert_fails("-m vmaf_v0.6.1:enable_transform=1", 1, &["enable_transform", "true or false"]);
}

#[test]
fn the_overrides_of_the_netflix_wrapper_give_neg_scores() {
    let directory = TestDirectory::with_scene(SMALL_SCENE);
    let overrides = "vif.vif_enhn_gain_limit=1.0:float_vif.vif_enhn_gain_limit=1.0:\
                     adm.adm_enhn_gain_limit=1.0:float_adm.adm_enhn_gain_limit=1.0:cambi.enc_width=640";
    for version in ["vmaf_v0.6.1", "vmaf_float_v0.6.1"] {
        assert_eq!(
            get_scores(&directory.get_report(&format!("-m version={version}:{overrides}"))),
            get_scores(&directory.get_report(&format!("-m version={version}neg")))
        );
    }
}
