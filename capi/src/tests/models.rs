//! Loading and registering models, collections and features.

use serde_json::json;

use super::*;

#[test]
fn names_flags_and_overloads_select_the_scores() {
    let transform_flag = VmafModelFlags::VMAF_MODEL_FLAG_ENABLE_TRANSFORM as u64;
    let phone = TestModel::load(c"vmaf_v0.6.1", c"a:b=c", transform_flag).unwrap();
    let neg = TestModel::load(c"vmaf_v0.6.1", c"neg", 0).unwrap();
    for (feature, option) in
        [(c"vif", c"vif_enhn_gain_limit"), (c"adm", c"egl"), (c"adm", c"unknown"), (c"float_adm", c"egl")]
    {
        assert_eq!(
            unsafe {
                vmaf_model_feature_overload(
                    neg.0.as_mut(),
                    feature.as_ptr(),
                    create_dictionary(option, c"1.0"),
                )
            },
            0
        );
    }
    let context = TestContext::new(0, 0, &[&phone, &neg]);
    context.score_frames(3);
    assert_close(context.get_feature_score(c"a:b=c", 1), read_expected_scores("phone")[1]);
    assert_close(context.get_score(&neg, 1), read_expected_scores("neg")[1]);
}

#[test]
fn two_models_of_one_name_keep_their_own_scores() {
    let (first, second) =
        (TestModel::load_default(), TestModel::load(c"vmaf_v0.6.1neg", c"vmaf", 0).unwrap());
    let context = TestContext::new(0, 0, &[&first, &second, &first]);
    context.score_frames(3);
    assert_close(context.get_score(&second, 1), read_expected_scores("neg")[1]);
    assert_close(context.get_score(&first, 1), read_expected_scores("vmaf")[1]);
    assert_eq!(context.get_feature_score(c"vmaf", 1), context.get_score(&first, 1));
}

#[test]
fn after_a_failure_the_caller_owns_the_dictionary() {
    let (model, context, mut options) =
        (TestModel::load_default(), TestContext::new(0, 0, &[]), create_dictionary(c"egl", c"0"));
    assert_eq!([c"no_such_feature", c"adm"].map(|name| context.use_feature(name, options)), [EINVAL; 2]);
    assert_eq!(unsafe { vmaf_model_feature_overload(model.0.as_mut(), c"adm".as_ptr(), options) }, EINVAL);
    assert_eq!(unsafe { vmaf_feature_dictionary_set(Some(&mut options), c"egl".as_ptr(), c"1".as_ptr()) }, 0);
    assert_eq!(context.use_feature(c"adm", options), 0);
    context.score_frames(1);
    assert_close(
        context.get_feature_score(c"integer_adm2_egl_1", 0),
        read_expected_scores("integer_adm2_egl_1")[0],
    );
    assert_eq!(context.use_feature(c"psnr", null_mut()), EINVAL);
    assert_eq!(unsafe { vmaf_use_features_from_model(context.0, model.0) }, EINVAL);
    assert_eq!(TestModel::load(c"no_such_model", c"vmaf", 0).err(), Some(EINVAL));
}

/// A model whose score is `gain` times ADM, clipped to 25.
fn create_linear_model(gain: f64) -> serde_json::Value {
    json!({ "model_dict": {
        "model_type": "BOOTSTRAP_LIBSVMNUSVR",
        "norm_type": "none",
        "score_clip": [0, 25],
        "feature_names": ["VMAF_integer_feature_adm2_score"],
        "model": format!("svm_type nu_svr\nkernel_type linear\ntotal_sv 1\nrho 0\nSV\n{gain} 1:1\n"),
    }})
}

#[test]
fn a_collection_loads_only_as_one_and_reports_its_statistics() {
    let directory = tempfile::tempdir().unwrap();
    let write_file = |name: &str, contents: serde_json::Value| {
        std::fs::write(directory.path().join(name), contents.to_string()).unwrap();
        to_c_path(&directory.path().join(name))
    };
    let [main, low, high] = [32.0, 16.0, 48.0].map(create_linear_model);
    let (single_path, path) = (
        write_file("a:b.json", main.clone()),
        write_file("c=d.json", json!({ "0": main, "1": low, "2": high })),
    );
    let mut config =
        VmafModelConfig { name: null(), flags: VmafModelFlags::VMAF_MODEL_FLAG_DISABLE_CLIP as u64 };
    let load_single = |path: &CStr| {
        get_output(|output| unsafe { vmaf_model_load_from_path(output, null_mut(), path.as_ptr()) })
            .map(TestModel)
    };
    let mut collection = MaybeUninit::uninit();
    let mut load_collection = |path: &CStr| {
        get_output(|output| unsafe {
            vmaf_model_collection_load_from_path(output, Some(&mut collection), &mut config, path.as_ptr())
        })
    };
    assert_eq!([load_single(&path).err(), load_collection(&single_path).err()], [Some(EINVAL); 2]);
    let (model, collection) =
        (TestModel(load_collection(&path).unwrap()), unsafe { collection.assume_init() });
    let options = create_dictionary(c"egl", c"1");
    assert_eq!(
        unsafe {
            vmaf_model_collection_feature_overload(
                model.0.as_mut(),
                Some(&mut collection.as_mut()),
                c"adm".as_ptr(),
                options,
            )
        },
        0
    );

    let clipped = load_single(&single_path).unwrap();
    let context = TestContext::new(0, 0, &[]);
    assert_eq!(unsafe { vmaf_use_features_from_model_collection(context.0, collection) }, 0);
    assert_eq!(context.use_feature(c"adm", null_mut()), 0);
    context.score_frames(2);
    let adm = read_expected_scores("integer_adm2_egl_1");
    assert_close(context.get_score(&model, 1), 32.0 * adm[1]);
    assert_eq!(context.get_score(&clipped, 1), Ok(25.0));
    let method = MaybeUninit::new(VMAF_POOL_METHOD_MEAN);
    for (score, adm) in [
        (
            get_output(|output| unsafe {
                vmaf_score_at_index_model_collection(context.0, collection, output, 1)
            }),
            adm[1],
        ),
        (
            get_output(|output| unsafe {
                vmaf_score_pooled_model_collection(context.0, collection, method, output, 0, 1)
            }),
            adm[0].midpoint(adm[1]),
        ),
    ] {
        let VmafModelCollectionScore { r#type, bootstrap: VmafBootstrapScore { bagging_score, stddev, ci } } =
            score.unwrap();
        assert_eq!(r#type, VmafModelCollectionScoreType::VMAF_MODEL_COLLECTION_SCORE_BOOTSTRAP);
        for (actual, gain) in [(bagging_score, 32.0), (stddev, 16.0), (ci.p95.lo, 16.8), (ci.p95.hi, 47.2)] {
            assert!((actual - gain * adm).abs() < 1e-9, "{actual}, expected {}", gain * adm);
        }
    }
    unsafe { vmaf_model_collection_destroy(collection) };
}
