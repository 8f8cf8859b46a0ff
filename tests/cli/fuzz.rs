//! Mutation fuzzing of each text format that users give to vmaf. A case fails if it panics or yields a report that cannot
//! be read back.

use std::path::Path;

use vmaf::input::{Ladder, Pairing};
use vmaf::report::{Comparison, merge, write_html};
use vmaf::{
    Backend, Chroma, Config, Feature, Format, Layout, Model, Picture, Precision, Report, Result, Run, Scorer,
};

use crate::mutation::fuzz_bytes;
use crate::scene::Scene;
use crate::support::{SMALL_SCENE, TestDirectory, assert_success, get_fixture_path};

const TINY: Scene = Scene { width: 18, height: 18, frame_count: 3, ..SMALL_SCENE };

/// Calls `parse` on a file with each case of [`fuzz_bytes`].
fn fuzz_parser(
    directory: &TestDirectory,
    seeds: &[&[u8]],
    max_offset: usize,
    parse: impl Fn(&Path) -> Result<Option<Report>>,
) {
    fuzz_bytes(seeds, max_offset, 600, |bytes| {
        directory.write("case", bytes);
        let report = parse(&directory.path("case"));
        report
            .map(|report| report.into_iter().for_each(|report| assert_round_trip(directory, report)))
            .is_ok()
    });
}

/// Runs the binary with the arguments that `get_arguments` returns for each case, which is also in the file `case`.
fn fuzz_command(directory: &TestDirectory, seeds: &[&[u8]], get_arguments: impl Fn(&str) -> String) {
    fuzz_bytes(seeds, usize::MAX, 60, |bytes| {
        directory.write("case", bytes);
        let output = directory.run(&get_arguments(&String::from_utf8_lossy(bytes).replace('\0', "")));
        let message = String::from_utf8_lossy(&output.stderr);
        let is_clean_exit = matches!(output.status.code(), Some(0 | 1 | 102..=104 | 234 | 255));
        assert!(
            is_clean_exit && !message.contains("panic") && !message.contains("internal error"),
            "{message}"
        );
        output.status.success()
    });
}

/// Asserts that `report` can be written, and that its JSON and XML forms have the same scores.
fn assert_round_trip(directory: &TestDirectory, mut report: Report) {
    report.add_pools(&["p5".parse().unwrap()]);
    write_html(&mut std::io::sink(), &[&report], &[]).unwrap();
    for (name, layout) in [("a", Layout::Json), ("b", Layout::Xml)] {
        let mut bytes = Vec::new();
        report.write(&mut bytes, layout, Precision::MAX).unwrap();
        directory.write(name, bytes);
    }
    match Comparison::of(&directory.path("a"), &directory.path("b")) {
        Ok(comparison) => assert!(comparison.agrees(0.0), "{comparison:?}"),
        Err(error) => assert_eq!(report.keys().count(), 0, "{error}"),
    }
}

fn create_config(models: Vec<Model>, features: Vec<Feature>) -> Config {
    Config { models, features, threads: Some(1), backend: Backend::Cpu, ..Config::default() }
}

fn score_one_frame(config: &Config) -> Result<Option<Report>> {
    let mut scorer = Scorer::new(config, Format::new(TINY.width, TINY.height, Chroma::Yuv420, 8)?)?;
    scorer.push(
        Picture::Packed(&TINY.generate_frame(0, false)),
        Picture::Packed(&TINY.generate_frame(0, true)),
    )?;
    scorer.finish().map(Some)
}

#[test]
fn mutated_y4m_headers_and_frame_markers_do_not_panic() {
    let (directory, ten_bit_scene) =
        (TestDirectory::with_scene(TINY), Scene { depth: 10, chroma: "422", ..TINY });
    let tagged_y4m = [
        &b"YUV4MPEG2 W18 H18 F30000:1001 A4:3 XYSCSS=420P8 XCOLORRANGE=FULL\nFRAME Ip\n"[..],
        &TINY.generate_frame(0, true),
    ];
    let config = create_config(Vec::new(), vec!["psnr".parse().unwrap()]);
    for max_offset in [80, 2000] {
        fuzz_parser(
            &directory,
            &[&TINY.generate_y4m(true), &ten_bit_scene.generate_y4m(true), &tagged_y4m.concat()],
            max_offset,
            |path| {
                Run::new(&config, Ladder::open(path, &[path], &Pairing::default())?)?
                    .finish()
                    .remove(0)
                    .map(Some)
            },
        );
    }
}

#[test]
fn mutated_model_files_do_not_panic() {
    let model = r#"{"model_dict": {"model_type": "LIBSVMNUSVR", "norm_type": "linear_rescale", "score_clip": [0, 100],
        "feature_names": ["VMAF_integer_feature_adm2_score", "VMAF_integer_feature_motion2_score"],
        "feature_opts_dicts": [{"adm_enhn_gain_limit": 1.5}, {}], "slopes": [0.01, 1, 1], "intercepts": [0, 0, 0],
        "score_transform": {"enabled": true, "p0": 1.7, "p1": 1.7, "p2": -0.007, "knots": [[0, 0], [100, 100]]},
        "model": "svm_type nu_svr\nkernel_type rbf\ngamma 0.5\nnr_class 2\ntotal_sv 2\nrho -0.1\nSV\n0.8 1:1 2:1\n-0.1 1:0.2\n"}}"#;
    let collection = format!(r#"{{"0": {model}, "1": {model}, "2": {model}}}"#);
    let color = r#"{"range": "limited", "primaries": "bt709", "trc": "bt709", "matrix": "bt709"}"#;
    let converting_model = model.replace(
        r#""score_clip""#,
        &format!(
            r#""conversion_target": {{"colorspace": {color}, "assumed_color_if_untagged": {color},
        "pixel_format": "420", "bit_depth": 10, "resolution": {{"display": 32}}}}, "score_clip""#
        ),
    );
    let seeds = [model, &collection, &converting_model].map(str::as_bytes);
    fuzz_parser(&TestDirectory::with_scene(TINY), &seeds, 3000, |path| {
        score_one_frame(&create_config(vec![Model::load(&format!("path={}", path.display()))?], Vec::new()))
    });
}

#[test]
fn mutated_feature_and_model_options_do_not_panic() {
    let seeds: [&[u8]; 8] = [
        b"cvvdp=display=standard_fhd:frame_rate=25:diagonal=30:distance=1.5:peak=200:ambient=5",
        b"butteraugli=norm=2:intensity_target=203",
        b"xpsnr=frame_rate=50",
        b"psnr=enable_mse=true:min_sse=0.5",
        b"adm=adm_enhn_gain_limit=1.2:nvd=3:adm_csf_mode=1",
        b"float_vif_cuda=ks=0.5:ps=2:pm=bicubic",
        b"version=vmaf_v0.6.1:name=a\\:b1:enable_transform:vif.vif_enhn_gain_limit=1",
        b"vmaf_v0.6.1neg:motion.mmxv=18:name=v2",
    ];
    fuzz_parser(&TestDirectory::with_scene(TINY), &seeds, 100, |path| {
        let text = String::from_utf8_lossy(&std::fs::read(path).unwrap()).into_owned();
        let feature = text.parse().map(|feature| create_config(Vec::new(), vec![feature]));
        score_one_frame(
            &feature.or_else(|_| Model::load(&text).map(|model| create_config(vec![model], Vec::new())))?,
        )
    });
}

#[test]
fn mutated_reports_and_shards_do_not_panic() {
    let directory = TestDirectory::with_scene(TINY);
    let get_report_text = |format_flag| {
        assert_success(
            directory
                .create_command(&format!("-n --feature psnr=enable_apsnr=true {format_flag} -o -"))
                .output()
                .unwrap(),
        )
    };
    directory.write("valid", get_report_text("--xml"));
    fuzz_parser(
        &directory,
        &[get_report_text("--xml").as_bytes(), get_report_text("--json").as_bytes()],
        3000,
        |path| Comparison::of(path, &directory.path("valid")).map(|_| None),
    );
    for (mutated_shard, valid_shard) in
        [("shard_1_of_2.json", "shard_2_of_2.json"), ("shard_2_of_2.json", "shard_1_of_2.json")]
    {
        fuzz_parser(&directory, &[&std::fs::read(get_fixture_path(mutated_shard)).unwrap()], 5000, |path| {
            merge(&[path, &get_fixture_path(valid_shard)]).map(Some)
        });
    }
}

#[test]
fn mutated_shards_with_aggregates_do_not_panic() {
    let directory = TestDirectory::with_scene(TINY);
    let seed = assert_success(
        directory
            .create_command("-n --feature xpsnr --feature cvvdp --shard 1/1 --json -o -")
            .output()
            .unwrap(),
    );
    fuzz_parser(&directory, &[seed.as_bytes()], usize::MAX, |path| merge(&[path]).map(Some));
}

#[test]
fn mutated_flag_values_do_not_panic() {
    let seeds = [
        "--crop_ref 16:16:2:0 --crop_dist 16:16:2:0",
        "--crop_dist 8:12:1:1 --scale lanczos",
        "--start 00:00:00.04 --duration 0.08",
        "--frame_skip_ref 1 --frame_skip_dist 1 --frame_cnt 2 --subsample 1",
        "--fail_below psnr_y:p5=1.5 --fail_above psnr_y=99 --pool p99.5 --precision 7",
        "--frame_rate 25/1 --shard 1/2",
    ];
    fuzz_command(&TestDirectory::with_scene(TINY), &seeds.map(str::as_bytes), |flags| {
        format!("-r ref.y4m -d dis.y4m -n --feature psnr --backend cpu --align off --json -o - {flags}")
    });
}

#[test]
fn mutated_lists_of_pairs_do_not_panic() {
    let list = "title 1\nid;Distorted;reference\n1;\"dis.y4m\";ref.y4m\r\n2;ref.y4m;ref.y4m\n";
    let utf16_list: Vec<_> =
        "\u{feff}reference\tdistorted\nref.y4m\tdis.y4m".encode_utf16().flat_map(u16::to_le_bytes).collect();
    fuzz_command(&TestDirectory::with_scene(TINY), &[list.as_bytes(), &utf16_list], |_| {
        "--pairs case -n --feature psnr --backend cpu".into()
    });
}

#[test]
fn mutated_summaries_do_not_panic() {
    let directory = TestDirectory::with_scene(TINY);
    let arguments = "-d dis.y4m -d ref.y4m -d dis.y4m -n --feature psnr --summary valid";
    assert_success(directory.create_command(arguments).output().unwrap());
    let mut summary = directory.read_json("valid");
    for (rung, (bitrate, score)) in
        summary["rungs"].as_array_mut().unwrap().iter_mut().zip([(1e5, 30), (2e5, 34), (4e5, 36)])
    {
        (rung["bitrate"], rung["scores"]["psnr_y"]["mean"]) = (bitrate.into(), score.into());
    }
    summary["metrics"].as_array_mut().unwrap().truncate(1);
    directory.write("valid", summary.to_string());
    fuzz_command(&directory, &[summary.to_string().as_bytes()], |_| "bdrate valid case".into());
}
