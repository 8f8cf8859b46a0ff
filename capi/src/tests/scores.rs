//! Queries, imports and output files.

use super::*;

fn get_pooled(
    context: &TestContext,
    model: &TestModel,
    method: VmafPoolingMethod,
    low: c_uint,
    high: c_uint,
) -> Result<f64, c_int> {
    get_output(|output| unsafe {
        vmaf_score_pooled(context.0, model.0, MaybeUninit::new(method), output, low, high)
    })
}

#[test]
fn a_score_is_available_once_the_next_frame_is_submitted() {
    let (model, expected) = (TestModel::load_default(), read_expected_scores("vmaf"));
    for thread_count in [0, 3] {
        let context = TestContext::new(thread_count, 0, &[&model]);
        context.submit_frame(0);
        for frame_index in 1..FRAME_COUNT {
            context.submit_frame(frame_index);
            assert_close(context.get_score(&model, frame_index - 1), expected[frame_index as usize - 1]);
            assert_eq!(context.get_score(&model, frame_index), Err(EINVAL));
        }
        assert_eq!([context.flush(), context.flush()], [0, EINVAL]);
        assert!(context.get_score(&model, 2).is_ok());
        for name in [c"integer_adm2", c"VMAF_integer_feature_adm2_score"] {
            assert_close(context.get_feature_score(name, 2), read_expected_scores("integer_adm2")[2]);
        }
    }
}

#[test]
fn pooling_covers_the_subsampled_frames_of_an_inclusive_range() {
    let model = TestModel::load_default();
    let context = TestContext::new(2, 2, &[&model]);
    context.score_frames(FRAME_COUNT);
    assert_close(context.get_score(&model, 0), read_expected_scores("vmaf")[0]);
    let [a, b] = [0, 2].map(|frame_index| context.get_score(&model, frame_index).unwrap());
    assert_eq!(get_pooled(&context, &model, VMAF_POOL_METHOD_MEAN, 1, 3), Ok(b));
    for (method, expected) in [
        (VMAF_POOL_METHOD_MIN, Ok(a.min(b))),
        (VMAF_POOL_METHOD_MAX, Ok(a.max(b))),
        (VMAF_POOL_METHOD_MEAN, Ok((a + b) / 2.0)),
        (VMAF_POOL_METHOD_HARMONIC_MEAN, Ok(2.0 / (1.0 / (a + 1.0) + 1.0 / (b + 1.0)) - 1.0)),
        (VMAF_POOL_METHOD_UNKNOWN, Err(EINVAL)),
        (VMAF_POOL_METHOD_NB, Err(EINVAL)),
    ] {
        assert_eq!(get_pooled(&context, &model, method, 0, 2), expected);
        let method = MaybeUninit::new(method);
        assert_eq!(
            get_output(|output| unsafe {
                vmaf_feature_score_pooled(context.0, c"vmaf".as_ptr(), method, output, 0, 2)
            }),
            expected
        );
    }
    for (low, high) in [(2, 0), (1, 1), (0, 4), (0, c_uint::MAX)] {
        assert_eq!(get_pooled(&context, &model, VMAF_POOL_METHOD_MEAN, low, high), Err(EINVAL));
    }
}

#[test]
fn a_failed_query_stores_nan() {
    let (context, mut score) = (TestContext::new(0, 0, &[]), MaybeUninit::new(99.0));
    assert_eq!(
        unsafe { vmaf_feature_score_at_index(context.0, c"psnr_y".as_ptr(), Some(&mut score), 0) },
        EINVAL
    );
    assert!(unsafe { score.assume_init() }.is_nan());
}

#[test]
fn a_model_predicts_from_imported_scores_without_pictures() {
    let (model, context) = (TestModel::load_default(), TestContext::new(0, 0, &[]));
    for name in ["adm2", "motion2", "vif_scale0", "vif_scale1", "vif_scale2", "vif_scale3"] {
        assert_eq!(context.get_score(&model, 5), Err(EINVAL));
        let long_name = CString::new(format!("VMAF_integer_feature_{name}_score")).unwrap();
        let score = read_expected_scores(&format!("integer_{name}"))[2];
        assert_eq!([(); 2].map(|()| context.import_score(&long_name, score, 5)), [0, EINVAL]);
    }
    let expected = read_expected_scores("vmaf")[2];
    assert_close(context.get_score(&model, 5), expected);
    let text = context.get_output_text(VMAF_OUTPUT_FORMAT_SUB).unwrap();
    assert!(
        text.starts_with("{5}{6}frame: 5|integer_adm2: 0.910020|")
            && text.ends_with(&format!("|vmaf: {expected:.6}|\n")),
        "{text}"
    );
}

#[test]
fn scores_imported_before_and_after_the_first_picture_are_in_the_output() {
    let context = TestContext::new(0, 0, &[]);
    assert_eq!(context.import_score(c"own", 1.5, 0), 0);
    assert_eq!(context.use_feature(c"psnr", create_dictionary(c"enable_chroma", c"false")), 0);
    context.score_frames(2);
    assert_eq!([context.import_score(c"own", 2.5, 1), context.import_score(c"psnr_y", 1.0, 1)], [0, EINVAL]);
    let expected = "Frame,psnr_y,own,\n0,35.272838,1.500000,\n1,35.293396,2.500000,\n";
    assert_eq!(context.get_output_text(VMAF_OUTPUT_FORMAT_CSV).unwrap(), expected);
}

#[test]
fn xml_and_json_have_only_the_members_of_libvmaf() {
    let (model, unqueried) =
        (TestModel::load_default(), TestModel::load(c"vmaf_4k_v0.6.1", c"unqueried", 0).unwrap());
    let context = TestContext::new(0, 0, &[&unqueried, &model]);
    assert_eq!(context.use_feature(c"psnr", create_dictionary(c"enable_apsnr", c"true")), 0);
    context.score_frames(2);
    assert!(context.get_score(&model, 0).is_ok());
    let version = unsafe { CStr::from_ptr(vmaf_version()) }.to_str().unwrap();
    assert_eq!(version, format!("3.2.0+vmaf.{}", env!("CARGO_PKG_VERSION")));
    let remove_fps_line =
        |text: &str| text.split_inclusive('\n').filter(|line| !line.contains("fps")).collect::<String>();
    for (output_format, fixture_name) in
        [(VMAF_OUTPUT_FORMAT_XML, "report.xml"), (VMAF_OUTPUT_FORMAT_JSON, "report.json")]
    {
        let fixture =
            std::fs::read_to_string(get_fixture_path(fixture_name)).unwrap().replacen("0.1.0", version, 1);
        let expected = fixture
            .split_once(",\n  \"score_format\"")
            .map_or(fixture.clone(), |(head, _)| format!("{head}\n}}\n"));
        assert_eq!(
            remove_fps_line(&context.get_output_text(output_format).unwrap()),
            remove_fps_line(&expected)
        );
    }
    assert_eq!(context.get_output_text(VMAF_OUTPUT_FORMAT_NONE), Err(EINVAL));
    for path in [c"/nonexistent/report.json", c"/dev/full"] {
        assert_eq!(
            unsafe { vmaf_write_output(context.0, path.as_ptr(), MaybeUninit::new(VMAF_OUTPUT_FORMAT_JSON)) },
            EINVAL
        );
    }
}

#[test]
fn the_metrics_that_libvmaf_lacks_score_as_in_the_rust_library() {
    let (context, mut features) = (TestContext::new(2, 0, &[]), Vec::new());
    for (name, key, value) in
        [(c"xpsnr", c"frame_rate", c"50"), (c"cvvdp", c"frame_rate", c"25"), (c"butteraugli", c"norm", c"2")]
    {
        assert_eq!(context.use_feature(name, create_dictionary(key, value)), 0);
        features.push([name, key, value].map(|text| text.to_str().unwrap()).join("=").parse().unwrap());
    }
    context.score_frames(FRAME_COUNT);
    let [reference, distorted] = ["reference.y4m", "distorted.y4m"].map(get_fixture_path);
    let ladder = vmaf::input::Ladder::open(&reference, &[&distorted], &Default::default()).unwrap();
    let config = vmaf::Config { models: Vec::new(), features, ..Default::default() };
    let mut expected = Vec::new();
    let report = vmaf::Run::new(&config, ladder).unwrap().finish().remove(0).unwrap();
    report.write(&mut expected, vmaf::Layout::Json, Default::default()).unwrap();
    let [actual, expected] =
        [context.get_output_text(VMAF_OUTPUT_FORMAT_JSON).unwrap().into_bytes(), expected]
            .map(|text| serde_json::from_slice::<serde_json::Value>(&text).unwrap());
    assert!(["xpsnr", "cvvdp"].iter().all(|key| expected["aggregate_metrics"][key].is_f64()));
    assert_eq!(
        (&actual["frames"], &actual["aggregate_metrics"]),
        (&expected["frames"], &expected["aggregate_metrics"])
    );
}
