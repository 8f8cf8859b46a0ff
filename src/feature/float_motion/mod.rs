//! Motion in libvmaf's floating-point form: the mean absolute difference between blurred reference frames.

mod cpu;
#[cfg(test)]
mod tests;

use super::floats::decode_f32_sum;
use super::floats::gpu::DevicePlane;
use super::motion::{self, TemporalFilter};
use super::resample::Resampling;
use super::{
    CpuKernel, Extractor, InputRequirements, Keys, OptionSpec, Options, Pass, TemporalWindow, find_or_insert,
};
use crate::Format;
use crate::error::{Result, fail};
use crate::gpu::{Buffer, CommandList};
use crate::simd::{Level, dispatch};

pub static FLOAT_MOTION: Extractor = Extractor {
    name: "float_motion",
    summary: "Motion, in floating point",
    options: &[
        OptionSpec::boolean("debug", true, "Also report the difference as motion").with_additional_keys(),
        motion::OPTIONS[1],
        motion::OPTIONS[2],
        motion::OPTIONS[3],
        motion::OPTIONS[4],
        motion::OPTIONS[5],
        OptionSpec::integer("motion_filter_size", 5, [0, 9], "Taps of the blur: 1, 3, or else 5")
            .with_suffix_alias("mfs"),
        OptionSpec::boolean("motion_add_scale1", false, "Add the motion at half size")
            .with_suffix_alias("mdc"),
        OptionSpec::boolean("motion_add_uv", false, "Add the motion of the chroma planes")
            .with_suffix_alias("mau"),
    ],
    smallest_side: 3,
    nanoseconds_per_pixel: 0.8,
    scratch_bytes_per_pixel: 4.0,
    parity_options: &["mfs=1", "mfs=3:mdc=true:mau=true"],
    lower_is_better_keys: &[],
    keys: |options, _| {
        let mut keys = Keys { frame: vec!["motion2".into()], provisional_count: 1, ..Keys::default() };
        if options.is_enabled("motion_force_zero") { &mut keys.frame } else { &mut keys.temporal }
            .push("motion3".into());
        keys.frame.extend(options.is_enabled("debug").then(|| "motion".into()));
        keys
    },
    pass_group: "float_motion",
    create_pass: |requests, format| Ok(Box::new(FloatMotion::new(requests, format)?)),
};

/// Figures by Netflix, see NOTICE.
#[allow(clippy::excessive_precision)]
fn get_taps(size: f64) -> &'static [f32] {
    match size {
        1.0 => &[1.0],
        3.0 => &[0.166378498, 0.667243004, 0.166378498],
        _ => &[0.054488685, 0.244201342, 0.402619947, 0.244201342, 0.054488685],
    }
}

/// One blurred plane. It has two accumulators: at its own size and, if asked for, at half of it.
#[derive(Clone, PartialEq)]
struct Comparison {
    plane: usize,
    size: [usize; 2],
    taps: &'static [f32],
    halving: Option<Resampling>,
}

struct MotionRequest {
    /// Empty if motion is forced to zero.
    comparisons: Vec<usize>,
    temporal_filter: TemporalFilter,
    is_debug: bool,
}

struct FloatMotion {
    comparisons: Vec<Comparison>,
    requests: Vec<MotionRequest>,
}

impl FloatMotion {
    fn new(requests: &[Options], format: Format) -> Result<Self> {
        let mut comparisons = Vec::new();
        let create_request = |options: &Options| {
            if options.is_enabled("motion_add_uv") && format.planes() == 1 {
                fail!(Unscorable, "motion_add_uv needs chroma, which mono frames do not have");
            }
            let planes = if options.is_enabled("motion_add_uv") { 3 } else { 1 };
            let add_comparison = |plane| {
                let (size, taps) =
                    (format.plane_size(plane).into(), get_taps(options.get_number("motion_filter_size")));
                let halving =
                    options.is_enabled("motion_add_scale1").then(|| Resampling::new(size, 0.5, 1, 0.0));
                find_or_insert(&mut comparisons, Comparison { plane, size, taps, halving })
            };
            Ok(MotionRequest {
                comparisons: (0..planes)
                    .filter(|_| !options.is_enabled("motion_force_zero"))
                    .map(add_comparison)
                    .collect(),
                temporal_filter: TemporalFilter::new(options),
                is_debug: options.is_enabled("debug"),
            })
        };
        let requests = requests.iter().map(create_request).collect::<Result<_>>()?;
        Ok(Self { comparisons, requests })
    }
}

impl Pass for FloatMotion {
    fn input_requirements(&self) -> InputRequirements {
        let reference = self.comparisons.iter().map(|comparison| comparison.plane + 1).max().unwrap_or(0);
        InputRequirements {
            reference_plane_count: reference,
            distorted_plane_count: 0,
            history: reference.min(1),
            ..InputRequirements::LUMA
        }
    }

    fn temporal_window(&self) -> TemporalWindow {
        let windows = self.requests.iter().map(|request| request.temporal_filter.window());
        windows.fold(TemporalWindow::default(), TemporalWindow::union)
    }

    fn accumulator_count(&self) -> usize {
        2 * self.comparisons.len()
    }

    fn requires_frame(&self, frame_index: u64, subsample: u64) -> bool {
        self.requests.iter().any(|request| request.temporal_filter.requires_frame(frame_index, subsample))
    }

    fn create_cpu_kernel(&self, level: Level) -> Box<dyn CpuKernel> {
        dispatch!(level, s => Box::new(cpu::Kernel::new(s, &self.comparisons)) as Box<dyn CpuKernel>)
    }

    fn record_launches(&self, commands: &mut CommandList, format: Format) {
        for (index, comparison) in self.comparisons.iter().enumerate() {
            let pair = [Buffer::PreviousReference(1), Buffer::Reference].map(|frame| {
                DevicePlane::from_frame(commands, frame, format, comparison.plane, None).blur(
                    commands,
                    comparison.taps,
                    1,
                )
            });
            pair[0].record_sad(commands, pair[1], 2 * index);
            if let Some(halving) = &comparison.halving {
                let [earlier, later] = pair.map(|picture| picture.resample(commands, halving));
                earlier.record_sad(commands, later, 2 * index + 1);
            }
        }
    }

    /// Returns the plain difference for motion2, which `compute_temporal_scores` replaces.
    fn compute_frame_scores(&self, request: usize, accumulators: &[u64]) -> Vec<f64> {
        let request = &self.requests[request];
        let mean = |sum: usize, [width, height]: [usize; 2]| {
            decode_f32_sum(accumulators[sum]) / (width * height) as f32
        };
        let total = request.comparisons.iter().fold(0.0, |total, &index| {
            let Comparison { size, halving, .. } = &self.comparisons[index];
            let halved = halving.as_ref().map_or(0.0, |halving| mean(2 * index + 1, halving.size));
            total + f64::from(mean(2 * index, *size) + halved)
        });
        let difference = total * request.temporal_filter.fps_weight;
        let mut scores = vec![difference; 1 + usize::from(request.comparisons.is_empty())];
        scores.extend(request.is_debug.then_some(difference.min(request.temporal_filter.max_value)));
        scores
    }

    fn compute_temporal_scores(&self, request: usize, columns: &[Vec<f64>], row: usize) -> Vec<f64> {
        let filter = &self.requests[request].temporal_filter;
        let [motion2, motion3] = filter.compute_scores(&columns[0], row);
        vec![motion2.min(filter.max_value), motion3]
    }
}
