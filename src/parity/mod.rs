//! Checks that each backend is bit-identical to the CPU, feature by feature.

mod cell;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

pub use self::cell::{Cell, Verdict};
use crate::error::{ErrorKind, Result, fail};
use crate::feature::{Feature, extractors};
use crate::gpu::{self, Backend, Gpu};
use crate::input::{Align, Ladder, Pairing};
use crate::picture::{Chroma, Format, Frame, synthetic};
use crate::preprocess::TestConversion;
use crate::report::Report;
use crate::run::Run;
use crate::scorer::{Config, Scorer};

/// Odd sizes, every chroma subsampling, and 8 to 16 bits. The first two are also scored with each option changed.
const STRESS_FORMATS: [(usize, usize, Chroma, u32); 5] = [
    (384, 320, Chroma::Yuv420, 8),
    (387, 331, Chroma::Yuv422, 10),
    (341, 226, Chroma::Yuv444, 16),
    (229, 353, Chroma::Yuv420, 12),
    (49, 37, Chroma::Mono, 8),
];
const STRESS_FRAME_COUNT: usize = 6;
/// For a feature whose options do not set one. Any rate serves for comparing backends.
const FRAME_RATE: f64 = 25.0;
const PREPROCESSING_FRAME_COUNT: usize = 3;

/// The frames that are scored.
#[expect(clippy::large_enum_variant, reason = "a run has one, and a box would change the public variant")]
pub enum Clips {
    /// Built-in clips that exercise the extremes of the arithmetic.
    Stress,
    /// A reference and a distorted file, which are read once for each cell.
    Files([PathBuf; 2], Pairing),
}

#[derive(Clone)]
enum Clip<'a> {
    /// The scored format, and each reference frame with its distorted frame.
    Frames(Format, Vec<[Frame; 2]>),
    Files(&'a [PathBuf; 2], &'a Pairing),
}

impl Clip<'_> {
    fn generate(format: Format, clip_index: usize) -> Self {
        let pairs =
            synthetic::generate_clip(format, clip_index * STRESS_FRAME_COUNT).take(STRESS_FRAME_COUNT);
        Self::Frames(format, pairs.map(|pair| pair.map(|samples| Frame::new(format, samples))).collect())
    }

    fn score(&self, feature: &Feature, gpu: Option<&Arc<Gpu>>) -> Result<Report> {
        let features = vec![Feature { required_backend: None, ..feature.clone() }];
        let config =
            Config { features, frame_rate: Some(FRAME_RATE), backend: Backend::Cpu, ..Config::default() };
        match self {
            Self::Frames(format, pairs) => {
                let mut scorer = Scorer::new(&config, *format)?.with_unverified_device(gpu)?;
                for (frame_index, [reference, distorted]) in (0..).zip(pairs.clone()) {
                    scorer.submit(frame_index, reference, distorted)?;
                }
                scorer.finish()
            }
            Self::Files([reference, distorted], pairing) => {
                let ladder =
                    Ladder::open(reference, &[distorted], &Pairing { align: Align::Off, ..**pairing })?;
                if !ladder.can_reopen() {
                    fail!(Usage, "parity reads its inputs many times, so they must be regular files");
                }
                Run::new(&config, ladder)?.with_unverified_device(gpu)?.finish().remove(0)
            }
        }
    }
}

/// The name of one row of cells, and the features and clips that it scores.
type Suite<'a> = (String, Vec<(Feature, Clip<'a>)>);

fn iterate_stress_formats() -> impl Iterator<Item = Format> {
    let formats = STRESS_FORMATS
        .into_iter()
        .map(|(width, height, chroma, depth)| Format::new(width, height, chroma, depth));
    formats.map(|format| format.expect("the stress formats are valid"))
}

/// Without `features`, the stress clips also cover each option's variants and the preprocessing stages.
fn list_suites<'a>(clips: &'a Clips, features: &[Feature]) -> Result<Vec<Suite<'a>>> {
    let is_exhaustive = features.is_empty() && matches!(clips, Clips::Stress);
    let clips: Vec<_> = match clips {
        Clips::Files(paths, pairing) => vec![Clip::Files(paths, pairing)],
        Clips::Stress => {
            let formats = iterate_stress_formats().enumerate();
            formats.map(|(index, format)| Clip::generate(format, index)).collect()
        }
    };
    let features = match features {
        [] => extractors().iter().map(|extractor| Feature::new(extractor, [])).collect::<Result<_>>()?,
        _ => features.to_vec(),
    };
    let create_suite = |feature: &Feature| {
        let mut cases: Vec<_> = clips.iter().map(|clip| (feature.with_all_keys(), clip.clone())).collect();
        for variant in feature.list_parity_variants().filter(|_| is_exhaustive) {
            cases.extend(clips[..2].iter().map(|clip| (variant.with_all_keys(), clip.clone())));
        }
        (format!("{feature:?}"), cases)
    };
    let mut suites: Vec<_> = features.iter().map(create_suite).collect();
    if is_exhaustive {
        suites.extend(list_preprocessing_suites()?);
    }
    Ok(suites)
}

/// Returns a suite for each preprocessing stage. Its reference frames are the CPU's conversions of its distorted
/// frames, so any sample that a device converts differently makes a squared error nonzero.
fn list_preprocessing_suites<'a>() -> Result<Vec<Suite<'a>>> {
    // They read all planes, luma alone, and the chroma planes alone.
    let features = ["psnr=enable_mse=true", "psnr=enable_mse=true:enable_chroma=false", "speed_chroma"];
    let features = features.into_iter().map(str::parse).collect::<Result<Vec<Feature>>>()?;
    let mut suites: BTreeMap<String, Vec<_>> = BTreeMap::new();
    for (index, format) in iterate_stress_formats().enumerate() {
        for conversion in TestConversion::list_all(format) {
            let pairs = conversion.generate_pairs(index)?.take(PREPROCESSING_FRAME_COUNT);
            let clip = Clip::Frames(conversion.output_format, pairs.collect::<Result<_>>()?);
            // Further formats add nothing to the choice of planes.
            let features = &features[..if index == 1 { features.len() } else { 1 }];
            let cases = suites.entry(format!("preprocess_{}", conversion.stage_name)).or_default();
            let features =
                features.iter().map(|feature| Feature { target: conversion.target, ..feature.clone() });
            cases.extend(features.map(|feature| (feature, clip.clone())));
        }
    }
    Ok(suites.into_iter().collect())
}

/// Compares `features`, or all features if it is empty, on each backend's device of the given index.
///
/// `on_cell` receives each cell when it is complete. An error in the inputs ends the run.
pub fn run(
    clips: &Clips,
    features: &[Feature],
    devices: &[(Backend, usize)],
    mut on_cell: impl FnMut(Cell),
) -> Result<()> {
    let gpus: Vec<_> =
        devices.iter().map(|&(backend, index)| (backend, open_device(backend, index))).collect();
    for (name, cases) in list_suites(clips, features)? {
        let (mut scorable_cases, mut rejection) = (Vec::new(), None);
        for (feature, clip) in cases {
            match clip.score(&feature, None) {
                Ok(expected) => scorable_cases.push((feature, clip, expected)),
                Err(error) if error.kind() == ErrorKind::Unscorable => {
                    rejection = Some(error.message().into())
                }
                Err(error) => return Err(error),
            }
        }
        for (backend, gpu) in &gpus {
            let mut cell = Cell::new(name.clone(), *backend);
            match gpu {
                Err((verdict, reason)) => (cell.verdict, cell.reason) = (*verdict, Some(reason.clone())),
                Ok(_) if scorable_cases.is_empty() => cell.reason = rejection.clone(),
                Ok(gpu) => run_cases(&mut cell, gpu, &scorable_cases),
            }
            on_cell(cell);
        }
    }
    Ok(())
}

/// An absent backend is skipped. One that is present and does not start has failed.
fn open_device(backend: Backend, device_index: usize) -> Result<Arc<Gpu>, (Verdict, String)> {
    if let Some(reason) =
        backend.missing_kernels().or_else(|| Some(backend.devices().err()?.message().into()))
    {
        return Err((Verdict::Skip, reason));
    }
    gpu::open_device(backend, device_index)
        .map(Arc::new)
        .map_err(|error| (Verdict::Fail, error.message().into()))
}

/// Scores each case on `gpu`, and compares it with its expected report.
fn run_cases(cell: &mut Cell, gpu: &Arc<Gpu>, cases: &[(Feature, Clip, Report)]) {
    cell.device = Some(gpu.info.name.clone());
    let (mut gpu_seconds, mut cpu_seconds) = (0.0, 0.0);
    for (feature, clip, expected) in cases {
        match clip.score(feature, Some(gpu)) {
            Ok(actual) => {
                cell.compare_reports(expected, &actual);
                gpu_seconds += actual.frames.len() as f64 / actual.fps;
                cpu_seconds += expected.frames.len() as f64 / expected.fps;
            }
            Err(error) => {
                cell.reason = Some(error.message().into());
                break;
            }
        }
    }
    [cell.ms_per_frame, cell.cpu_ms_per_frame] = [gpu_seconds, cpu_seconds]
        .map(|seconds| (cell.frames > 0).then(|| 1e3 * seconds / cell.frames as f64));
    cell.verdict = if cell.reason.is_some() { Verdict::Fail } else { Verdict::Pass };
}
