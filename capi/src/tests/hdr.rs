//! Models with a conversion target. The tests use a `Session`, since the environment is shared by all of them.

use std::sync::Arc;

use serde_json::json;
use vmaf::{Chroma, Config, Format, FrameAllocator, Model, Picture, Scorer};

use super::*;
use crate::boundary::Result;
use crate::session::Session;
use crate::settings::Settings;

const HDR10: &str = "limited:bt2020:pq:bt2020nc";

/// A model whose score is ADM, on ICtCp pictures if `has_target`.
fn load_model(name: &str, has_target: bool) -> Arc<Model> {
    let mut definition = json!({
        "model_type": "LIBSVMNUSVR",
        "norm_type": "none",
        "feature_names": ["VMAF_integer_feature_adm2_score"],
        "model": "svm_type nu_svr\nkernel_type linear\ntotal_sv 1\nrho 0\nSV\n1 1:1",
    });
    if has_target {
        let colorspace =
            json!({ "range": "limited", "primaries": "bt2020", "trc": "smpte2084", "matrix": "ictcp" });
        definition["conversion_target"] =
            json!({ "colorspace": colorspace, "bit_depth": 16, "resolution": { "display": 96 } });
    }
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, json!({ "model_dict": definition }).to_string()).unwrap();
    Arc::new(Model::load(&format!("path={}:name={name}", file.path().display())).unwrap())
}

fn create_settings(color: &str) -> Settings {
    let get_variable = |name| (name == "VMAF_INPUT_COLOR").then(|| color.into());
    Settings::new(&create_configuration(0, 0), VmafLogLevel::VMAF_LOG_LEVEL_NONE, get_variable).unwrap()
}

/// Textured luma and flat chroma, which converts alike however its size is rounded.
fn generate_samples(format: Format, amplitude: usize) -> Vec<u8> {
    let mut samples = vec![120; format.frame_bytes()];
    let luma = samples.iter_mut().take(format.width() * format.height());
    luma.enumerate().for_each(|(index, sample)| *sample = (60 + index * index % 97 * amplitude / 4) as u8);
    samples
}

fn submit_pair(color: &str, format: Format, models: &[&Arc<Model>]) -> Result<Session> {
    let mut session = Session::new(create_settings(color), VmafLogLevel::VMAF_LOG_LEVEL_NONE);
    models.iter().try_for_each(|model| session.add_model(model))?;
    let format = format.with_truncated_chroma();
    let [reference, distorted] = [4, 3].map(|amplitude| {
        let mut buffer = FrameAllocator::new().allocate(format).unwrap();
        buffer.copy_from_slice(&generate_samples(format, amplitude));
        (format, Arc::new(buffer))
    });
    session.submit(0, reference, distorted).map(|()| session)
}

fn predict_score(session: &mut Session, model: &Arc<Model>) -> Result<f64> {
    Ok(session.predict(model, 0..1)?.unwrap().scores(model.name()).unwrap()[0])
}

fn score_with_library(format: Format, model: &Model) -> f64 {
    let config = Config { models: vec![model.clone()], ..Config::default() };
    let mut scorer = Scorer::new(&config, format.with_color(create_settings(HDR10).color)).unwrap();
    let [reference, distorted] = [4, 3].map(|amplitude| generate_samples(format, amplitude));
    scorer.push(Picture::Packed(&reference), Picture::Packed(&distorted)).unwrap();
    scorer.finish().unwrap().scores(model.name()).unwrap()[0]
}

#[test]
fn a_model_with_a_target_needs_the_input_color() {
    let (format, model) = (Format::new(80, 64, Chroma::Yuv420, 8).unwrap(), load_model("hdr", true));
    let message = format!("{:?}", submit_pair("", format, &[&model]).err().unwrap());
    assert!(
        message.contains("; set VMAF_INPUT_COLOR=RANGE:PRIMARIES:TRANSFER:MATRIX (HDR10 is"),
        "{message}"
    );
    for format in [format, Format::new(81, 63, Chroma::Yuv420, 8).unwrap()] {
        let mut session = submit_pair(HDR10, format, &[&model]).unwrap();
        assert_eq!(predict_score(&mut session, &model).unwrap(), score_with_library(format, &model));
    }
}

#[test]
fn a_model_reads_only_the_features_of_its_own_target() {
    let (format, hdr, sdr) =
        (Format::new(80, 64, Chroma::Yuv420, 8).unwrap(), load_model("hdr", true), load_model("sdr", false));
    let mut session = submit_pair(HDR10, format, &[&hdr, &sdr]).unwrap();
    let expected = [&hdr, &sdr].map(|model| score_with_library(format, model));
    assert_ne!(expected[0], expected[1]);
    assert_eq!([&hdr, &sdr].map(|model| predict_score(&mut session, model).unwrap()), expected);
    for (registered, queried) in [(&hdr, &sdr), (&sdr, &hdr)] {
        let failure =
            predict_score(&mut submit_pair(HDR10, format, &[registered]).unwrap(), queried).unwrap_err();
        assert!(format!("{failure:?}").contains("another conversion target"));
    }
}
