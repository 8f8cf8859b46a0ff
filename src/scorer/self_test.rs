//! Drivers have miscompiled kernels without any error, so a device must match the CPU on a small clip before its use.

use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;
use std::time::Instant;

use super::branch::Branch;
use super::cpu_executor::CpuExecutor;
use super::frame_history::FrameHistory;
use super::gpu_executor::{ConversionSetup, GpuExecutor, GpuProgram};
use super::job::{Executor, Job};
use super::plan::Plan;
use crate::error::{Error, ErrorKind, Result, Setting};
use crate::feature::Feature;
use crate::gpu::{Gpu, KERNEL_BUILD_HASH};
use crate::picture::{Format, Frame, synthetic};
use crate::preprocess::TestConversion;
use crate::simd::Level;

/// Large enough for most features, and for several tiles of every kernel.
const TEST_WIDTH: usize = 354;
const TEST_HEIGHT: usize = 322;
/// The frames of the synthetic clip: a gradient, noise and banding.
const TEST_PATTERNS: Range<usize> = 0..3;

/// Tests the kernels that `plan` uses.
pub fn verify_device(
    gpu: &Arc<Gpu>,
    plan: &Plan,
    level: Level,
    cache_directory: Option<&Path>,
) -> Result<()> {
    plan.branches.iter().try_for_each(|branch| {
        let features = plan.iterate_requests(branch).map(|request| &request.feature);
        let features: Vec<_> =
            features.map(|feature| (feature.extractor.name, feature.options.format_assignments())).collect();
        let test_key = (features, branch.format.depth, branch.format.chroma as u8);
        run_unless_cached(gpu, test_key, cache_directory, || {
            compare_branch_with_cpu(gpu, plan, branch, level, TEST_PATTERNS)
        })
    })
}

/// Tests the kernels of every preprocessing stage.
pub fn verify_conversions(gpu: &Arc<Gpu>, level: Level, cache_directory: Option<&Path>) -> Result<()> {
    let run_test = || compare_conversions_with_cpu(gpu, TestConversion::SMALL_FORMAT, level);
    run_unless_cached(gpu, "conversions", cache_directory, run_test)
}

/// Runs a test, unless `cache_directory` records that `test_key` passed with this device, driver and build.
fn run_unless_cached(
    gpu: &Gpu,
    test_key: impl Hash,
    cache_directory: Option<&Path>,
    run_test: impl FnOnce() -> Result<()>,
) -> Result<()> {
    let mut hasher = DefaultHasher::new();
    let emulates_fp64 = std::env::var_os("VMAF_EMULATE_FP64");
    (env!("CARGO_PKG_VERSION"), KERNEL_BUILD_HASH, &gpu.info.name, &gpu.info.driver, emulates_fp64, test_key)
        .hash(&mut hasher);
    let directory = cache_directory.map(|directory| directory.join("vmaf/probes"));
    let marker_name = format!("{}-{:016x}", gpu.backend, hasher.finish());
    if !directory.as_ref().is_some_and(|directory| directory.join(&marker_name).exists()) {
        run_test()?;
        // If the marker cannot be written, every run is tested.
        let _ = directory
            .map(|path| fs::create_dir_all(&path).and_then(|()| fs::write(path.join(marker_name), "")));
    }
    Ok(())
}

fn create_gpu_executor(gpu: &Arc<Gpu>, plan: &Plan) -> Result<GpuExecutor> {
    GpuExecutor::new(&GpuProgram::new(gpu, [(plan, 1)], ConversionSetup::without_self_test(0), 1)?, 0)
}

/// Plans the features of `branch` on small, unconverted frames, if they accept that size.
fn create_test_plan(plan: &Plan, branch: &Branch) -> Result<Plan> {
    let features =
        plan.iterate_requests(branch).map(|request| Feature { target: None, ..request.feature.clone() });
    let (features, format): (Vec<_>, _) = (features.collect(), branch.format);
    let (width, height) = (TEST_WIDTH.min(format.width), TEST_HEIGHT.min(format.height));
    Plan::new(&[], &features, Format { width, height, ..format }, 1)
        .or_else(|_| Plan::new(&[], &features, format, 1))
}

/// Creates a job for each of `patterns` of the synthetic clip.
fn create_test_jobs(plan: &Plan, patterns: Range<usize>) -> Result<Vec<Job>> {
    let pairs = synthetic::generate_clip(plan.format, patterns.start).take(patterns.len());
    let pairs = pairs.map(|pair| pair.map(|samples| Frame::new(plan.format, samples)));
    let mut history = FrameHistory::new(0, plan, 1);
    let create_job = |(frame_index, [reference, distorted]): (u64, [Frame; 2])| {
        history.create_job(plan, frame_index, reference, vec![(0, distorted)])
    };
    (0..).zip(pairs).map(create_job).collect()
}

/// Measures a frame of `plan` on one core of this CPU, by extrapolation from a small frame.
pub fn measure_cpu_seconds(plan: &Plan, level: Level) -> Result<f64> {
    let measure_branch = |branch: &Branch| {
        let test_plan = create_test_plan(plan, branch)?;
        let (mut executor, job) =
            (CpuExecutor::new(&test_plan, level), create_test_jobs(&test_plan, 0..2)?.remove(1));
        executor.execute(&test_plan, &job)?;
        let start_time = Instant::now();
        executor.execute(&test_plan, &job)?;
        let [pixel_count, test_pixel_count] =
            [branch.format, test_plan.format].map(|format| format.plane_sample_count(0) as f64);
        Ok(start_time.elapsed().as_secs_f64() * pixel_count / test_pixel_count
            + branch.estimate_conversion_seconds())
    };
    Ok(plan.branches.iter().map(measure_branch).sum::<Result<f64>>()? / plan.subsample as f64)
}

/// Scores `patterns` of the synthetic clip on `gpu` and on the CPU, and fails if any output of `branch` differs.
pub fn compare_branch_with_cpu(
    gpu: &Arc<Gpu>,
    plan: &Plan,
    branch: &Branch,
    level: Level,
    patterns: Range<usize>,
) -> Result<()> {
    let plan = create_test_plan(plan, branch)?;
    let mut cpu_executor = CpuExecutor::new(&plan, level);
    let mut gpu_executor = create_gpu_executor(gpu, &plan)?;
    for job in create_test_jobs(&plan, patterns)? {
        let expected = cpu_executor.execute(&plan, &job)?.remove(0)?;
        let actual = gpu_executor.execute(&plan, &job)?.remove(0)?;
        let mut requests = plan.requests.iter();
        if let Some(request) =
            requests.find(|request| actual[request.pass_index] != expected[request.pass_index])
        {
            return Err(create_failure(gpu, request.feature.extractor.name));
        }
    }
    Ok(())
}

/// Converts noise to `format` with every preprocessing stage on `gpu`, and fails if any sample differs from the CPU's.
fn compare_conversions_with_cpu(gpu: &Arc<Gpu>, format: Format, level: Level) -> Result<()> {
    const NOISE_PATTERN: usize = 1;
    let psnr: Feature = "psnr".parse()?;
    for conversions in TestConversion::list_all(format).chunk_by(|a, b| a.target == b.target) {
        let features = [Feature { target: conversions[0].target, ..psnr.clone() }];
        let plan = Plan::new(&[], &features, conversions[0].output_format, 1)?;
        let (mut cpu_executor, mut history) =
            (CpuExecutor::new(&plan, level), FrameHistory::new(0, &plan, 1));
        let mut gpu_executor = create_gpu_executor(gpu, &plan)?;
        for (frame_index, conversion) in (0..).zip(conversions) {
            for pair in conversion.generate_pairs(NOISE_PATTERN)?.take(1) {
                let [expected, input] = pair?;
                let job = history.create_job(&plan, frame_index, expected, vec![(0, input)])?;
                if gpu_executor.execute(&plan, &job)?.remove(0)?
                    != cpu_executor.execute(&plan, &job)?.remove(0)?
                {
                    return Err(create_failure(gpu, &format!("the {} conversion", conversion.stage_name)));
                }
            }
        }
    }
    Ok(())
}

fn create_failure(gpu: &Gpu, subject: &str) -> Error {
    let (backend, name, driver) = (gpu.backend, &gpu.info.name, &gpu.info.driver);
    ErrorKind::Backend
        .because(format!(
            "{backend} device {name} ({driver}) failed its self-test: {subject} differs from the CPU's result{}",
 gpu.info.explain_failure()
        ))
        .with_advice(|name| format!("update its driver, or use {} cpu", name(Setting::Backend)))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::feature::testing::create_plan_at_scorable_size;
    use crate::{Chroma, extractors};

    /// A result that does not depend on the arithmetic, such as that of a singular matrix, would verify nothing.
    #[test]
    fn every_feature_has_a_nonzero_score_in_the_self_test() {
        let format = Format::new(1920, 1080, Chroma::Yuv420, 8).unwrap();
        for extractor in extractors() {
            let feature = Feature::new(extractor, []).unwrap().with_default_frame_rate(Some(25.0));
            let plan = Plan::new(&[], &[feature], format, 1).unwrap();
            let plan = create_test_plan(&plan, &plan.branches[0]).unwrap();
            let mut executor = CpuExecutor::new(&plan, crate::simd::select_level(0));
            let compute_scores = |job: &Job| {
                let output = executor.execute(&plan, job).unwrap().remove(0).unwrap().remove(0).unwrap();
                plan.passes[0].compute_frame_scores(0, &output.accumulators)
            };
            let scores: Vec<_> =
                create_test_jobs(&plan, TEST_PATTERNS).unwrap().iter().map(compute_scores).collect();
            assert!(scores.iter().any(|scores| scores[0].is_normal()), "{}: {scores:?}", extractor.name);
        }
    }

    #[test]
    #[ignore = "needs a device"]
    fn on_device_every_conversion_matches_the_cpu() {
        let formats = [
            (1, 1, Chroma::Yuv420, 8),
            (131, 67, Chroma::Yuv420, 10),
            (37, 9, Chroma::Yuv422, 8),
            (66, 35, Chroma::Yuv444, 16),
            (19, 21, Chroma::Mono, 12),
        ];
        for (width, height, chroma, depth) in formats {
            let format = Format::new(width, height, chroma, depth).unwrap();
            for gpu in crate::gpu::testing::open_test_devices() {
                compare_conversions_with_cpu(gpu, format, crate::simd::select_level(0))
                    .unwrap_or_else(|error| panic!("{format}: {error}"));
            }
        }
    }

    #[test]
    #[ignore = "needs a device"]
    fn on_device_xpsnr_matches_the_cpu_on_downsampled_cells() {
        let format = Format::new(2041, 1157, Chroma::Yuv420, 10).unwrap();
        let plan = Plan::new(&[], &["xpsnr=frame_rate=60".parse().unwrap()], format, 1).unwrap();
        for gpu in crate::gpu::testing::open_test_devices() {
            compare_branch_with_cpu(gpu, &plan, &plan.branches[0], crate::simd::select_level(0), 0..3)
                .unwrap();
        }
    }

    /// Runs each feature with all of its variants in one pass, on seeded sizes around those of the kernels' tiles.
    #[test]
    #[ignore = "needs a device"]
    fn on_device_every_feature_matches_the_cpu_accumulators() {
        let mut rng = fastrand::Rng::with_seed(11);
        for extractor in extractors() {
            let default_feature = Feature::new(extractor, []).unwrap().with_default_frame_rate(Some(50.0));
            let large_format = Format::new(400, 400, Chroma::Yuv444, 8).unwrap();
            // Variants without a suffix have the same keys, so they cannot share a plan; parity scores those.
            let can_share_plan = |variant: &Feature| {
                !variant.options.format_key_suffix().is_empty()
                    && Plan::new(&[], std::slice::from_ref(variant), large_format, 1).is_ok()
            };
            let mut features: Vec<_> =
                default_feature.list_parity_variants().filter(can_share_plan).collect();
            let gain_limits =
                ["1", "1.01", "1.3", "2", "7"].map(|limit| Feature::new(extractor, [("egl", limit)]));
            features.extend(gain_limits.into_iter().flatten().chain([default_feature.with_all_keys()]));
            let min = extractor.smallest_side;
            let mut sizes = vec![(min, min), (min + 1, 70), (112, 32), (113, 33), (249, 17), (354, 41)];
            sizes.extend((0..9).map(|_| (rng.usize(min..min + 150), rng.usize(min..min + 90))));
            for (index, (width, height)) in sizes.into_iter().enumerate() {
                let chroma = [Chroma::Yuv420, Chroma::Yuv422, Chroma::Yuv444, Chroma::Mono][index % 4];
                let format =
                    Format::new(width, height, chroma, [8, 16, 10, 8, 12, 15, 9][index % 7]).unwrap();
                let Some(plan) = create_plan_at_scorable_size(&features, format) else { continue };
                for gpu in crate::gpu::testing::open_test_devices() {
                    compare_branch_with_cpu(
                        gpu,
                        &plan,
                        &plan.branches[0],
                        crate::simd::select_level(0),
                        4 * index..4 * index + 4,
                    )
                    .unwrap_or_else(|error| panic!("{}: {error}", plan.format));
                }
            }
        }
    }
}
