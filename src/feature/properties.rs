//! Property tests of every feature, over sizes from 1x1, bit depths, chroma subsamplings and options.
//!
//! A case is either scored, without a panic or a NaN and bit-identically on every backend, or rejected with an error.
//! `VMAF_ROUNDS` sets the number of scored cases per feature, and is also the seed.

use std::sync::Arc;

use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{RngSeed, TestCaseResult, TestRunner};

use super::{Extractor, Feature, OptionSpec, extractors};
use crate::gpu::Gpu;
use crate::picture::synthetic;
use crate::{Backend, Chroma, Config, ErrorKind, Format, Picture, Report, Result, Scorer};

/// A feature must score at least a fifth of its cases: the test fails after this many rejections per scored case.
const MAX_REJECTIONS_PER_CASE: u32 = 4;
/// Shorter runs get the rejection limit of this many cases, because a fraction of a few cases is mostly noise.
const MIN_SAMPLE_SIZE: u32 = 16;

#[derive(Clone, Debug)]
struct FeatureCase {
    request: String,
    format: Format,
    /// Selects the synthetic content and distortion, and the backend under test.
    clip_index: usize,
    /// Whether the options are the defaults and the format is documented as valid.
    must_be_scored: bool,
}

/// The minimum frame size under default options in docs/features.md, or `None` if the feature does not support this
/// `chroma` or `depth`. It is deliberately independent of the limits in the features' own code.
fn get_documented_min_size(name: &str, chroma: Chroma, depth: u32) -> Option<[usize; 2]> {
    let to_luma_size = |chroma_side: usize| match chroma {
        Chroma::Yuv420 => Some([2 * chroma_side; 2]),
        Chroma::Yuv422 => Some([2 * chroma_side, chroma_side]),
        Chroma::Yuv444 => Some([chroma_side; 2]),
        _ => None,
    };
    let has_chroma = chroma != Chroma::Mono;
    match name {
        "float_moment" | "float_psnr" | "psnr" | "ssim" | "xpsnr" => Some([1; 2]),
        "float_ansnr" | "float_motion" | "motion" | "motion_v2" => Some([3; 2]),
        "float_ssim" => Some([11; 2]),
        "float_vif" | "vif" => Some([16; 2]),
        "adm" | "float_adm" => Some([17; 2]),
        "speed_temporal" => Some([80; 2]),
        "float_ms_ssim" => Some([176; 2]),
        "cambi" => Some([216, 1]),
        "ciede" => has_chroma.then_some([1; 2]),
        "butteraugli" | "cvvdp" | "ssimulacra2" => has_chroma.then_some([8; 2]),
        "psnr_hvs" => to_luma_size(8).filter(|_| depth <= 12),
        "speed_chroma" => to_luma_size(80),
        _ => panic!("add the documented minimum size of {name} to get_documented_min_size"),
    }
}

/// `name=value` assignments for none, about 15% or about half of `options`.
fn generate_assignments(options: &'static [OptionSpec]) -> impl Strategy<Value = Vec<String>> {
    let generate_subset = |probability: f64| {
        let seeds = vec![proptest::option::weighted(probability, any::<u64>().no_shrink()); options.len()];
        seeds.prop_map(move |seeds| {
            let format_assignment = |(option, seed): (&OptionSpec, Option<u64>)| {
                Some(format!(
                    "{}={}",
                    option.name,
                    option.generate_random_value(&mut fastrand::Rng::with_seed(seed?))?
                ))
            };
            options.iter().zip(seeds).filter_map(format_assignment).collect()
        })
    };
    prop_oneof![Just(Vec::new()), generate_subset(0.15), generate_subset(0.5)]
}

/// Half of the sizes are large. In the others, each side is below, at or moderately above its minimum.
fn generate_size(min_size: [usize; 2]) -> impl Strategy<Value = [usize; 2]> {
    let near_minimum = min_size.map(|min| prop_oneof![1 => 1..=min, 3 => min..min + 4, 4 => min..min + 90]);
    prop_oneof![near_minimum, [160..330usize, 160..330]]
}

fn generate_case(extractor: &'static Extractor) -> impl Strategy<Value = FeatureCase> {
    let chroma = select(vec![Chroma::Yuv420, Chroma::Yuv422, Chroma::Yuv444, Chroma::Mono]);
    (chroma, 8..=16u32).prop_flat_map(move |(chroma, depth)| {
        let min_size = get_documented_min_size(extractor.name, chroma, depth);
        let size = generate_size(min_size.unwrap_or([extractor.smallest_side; 2]));
        (generate_assignments(extractor.options), size, any::<bool>(), 0..42usize).prop_map(
            move |(assignments, [width, height], is_full_range, clip_index)| FeatureCase {
                request: format!("{}={}", extractor.name, assignments.join(":")).trim_end_matches('=').into(),
                format: Format::new(width, height, chroma, depth).unwrap().with_full_range(is_full_range),
                clip_index,
                must_be_scored: assignments.is_empty()
                    && min_size
                        .is_some_and(|[min_width, min_height]| width >= min_width && height >= min_height),
            },
        )
    })
}

fn score_case(case: &FeatureCase, cpumask: u32, gpu: Option<&Arc<Gpu>>) -> Result<Report> {
    let features = vec![case.request.parse::<Feature>()?];
    let config = Config {
        features,
        cpumask,
        frame_rate: Some(25.0),
        threads: Some(1),
        backend: Backend::Cpu,
        ..Config::default()
    };
    let mut scorer = Scorer::new(&config, case.format)?.with_unverified_device(gpu)?;
    for [reference, distorted] in synthetic::generate_clip(case.format, case.clip_index).take(3) {
        scorer.push(Picture::Packed(&reference), Picture::Packed(&distorted))?;
    }
    scorer.finish()
}

/// Compares `score_on_backend` with the CPU's best instruction set.
fn check_case(
    case: &FeatureCase,
    score_on_backend: impl Fn(&FeatureCase) -> Result<Report>,
) -> TestCaseResult {
    let expected = match score_case(case, 0, None) {
        Err(error)
            if !case.must_be_scored && matches!(error.kind(), ErrorKind::Unscorable | ErrorKind::Feature) =>
        {
            return Err(TestCaseError::reject(error.to_string()));
        }
        result => result?,
    };
    for (key, scores) in &expected.columns {
        prop_assert!(!scores.iter().any(|score| score.is_nan()), "{key} is NaN");
    }
    let collect_bits = |report: &Report| -> Vec<_> {
        report.columns.iter().flat_map(|(_, scores)| scores).map(|score| score.to_bits()).collect()
    };
    let expected_bits = collect_bits(&expected);
    prop_assert!(!expected_bits.is_empty(), "the report has no scores");
    prop_assert_eq!(
        collect_bits(&score_on_backend(case)?),
        expected_bits,
        "the scores are not bit-identical"
    );
    Ok(())
}

/// Generates cases for each feature until enough are scored. Rejected cases do not count.
fn assert_features_match_cpu(
    default_case_count: u32,
    score_on_backend: impl Fn(&FeatureCase) -> Result<Report>,
) {
    let case_count = std::env::var("VMAF_ROUNDS").map_or(default_case_count, |text| text.parse().unwrap());
    let find_failure = |(extractor_index, &extractor): (u64, &&'static Extractor)| {
        let mut runner = TestRunner::new(ProptestConfig {
            cases: case_count,
            max_global_rejects: MAX_REJECTIONS_PER_CASE * case_count.max(MIN_SAMPLE_SIZE),
            rng_seed: RngSeed::Fixed(extractor_index << 32 | u64::from(case_count)),
            failure_persistence: None,
            ..ProptestConfig::default()
        });
        let error =
            runner.run(&generate_case(extractor), |case| check_case(&case, &score_on_backend)).err()?;
        Some(format!("{}: {error}\n{runner}", extractor.name))
    };
    let failures: Vec<_> = (0..).zip(extractors()).filter_map(find_failure).collect();
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

#[test]
fn features_are_bit_identical_on_every_instruction_set() {
    assert_features_match_cpu(16, |case| score_case(case, [8, 16][case.clip_index % 2], None));
}

#[test]
#[ignore = "needs a device"]
fn on_device_features_are_bit_identical_to_the_cpu() {
    let gpus = crate::gpu::testing::open_test_devices();
    assert_features_match_cpu(5, |case| score_case(case, 0, Some(&gpus[case.clip_index % gpus.len()])));
}
