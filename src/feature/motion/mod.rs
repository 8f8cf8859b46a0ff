//! Motion: the mean absolute blurred difference between reference frames.

mod cpu;
mod gpu;
mod temporal;
#[cfg(test)]
mod tests;

pub use temporal::TemporalFilter;

use super::{
    CpuKernel, Extractor, InputRequirements, Keys, OptionSpec, Options, Pass, TemporalWindow, find_or_insert,
};
use crate::Format;
use crate::gpu::CommandList;
use crate::simd::{Level, dispatch};

pub static OPTIONS: [OptionSpec; 8] = [
    OptionSpec::boolean("debug", false, "Also report the difference as integer_motion")
        .with_additional_keys(),
    OptionSpec::boolean("motion_force_zero", false, "Force motion to 0").with_suffix_alias("force_0"),
    OptionSpec::number("motion_blend_factor", 1.0, [0.0, 1.0], "Slope of motion3 above the offset")
        .with_suffix_alias("mbf"),
    OptionSpec::number(
        "motion_blend_offset",
        40.0,
        [0.0, 1000.0],
        "Motion above which the blend factor applies",
    )
    .with_suffix_alias("mbo"),
    OptionSpec::number("motion_fps_weight", 1.0, [0.0, 5.0], "Weight that corrects for the frame rate")
        .with_suffix_alias("mfw"),
    OptionSpec::number("motion_max_val", 10000.0, [0.0, 10000.0], "Maximum reported value")
        .with_suffix_alias("mmxv"),
    OptionSpec::boolean("motion_five_frame_window", false, "Compare frames at a distance of two")
        .with_suffix_alias("mffw"),
    OptionSpec::boolean("motion_moving_average", false, "Average motion3 with the previous frame's")
        .with_suffix_alias("mma"),
];

pub static MOTION: Extractor = Extractor {
    name: "motion",
    summary: "Motion: the mean absolute difference between blurred reference frames",
    options: &OPTIONS,
    smallest_side: 3,
    nanoseconds_per_pixel: 0.4,
    scratch_bytes_per_pixel: 0.0,
    parity_options: &[],
    lower_is_better_keys: &[],
    keys: |options, _| {
        let mut keys =
            create_keys(["VMAF_integer_feature_motion_sad_score", "integer_motion2", "integer_motion3"]);
        keys.frame.extend(options.is_enabled("debug").then(|| "integer_motion".into()));
        keys
    },
    pass_group: "motion",
    create_pass: |requests, format| Ok(Box::new(MotionPass::new(requests, format))),
};

pub static MOTION_V2: Extractor = Extractor {
    name: "motion_v2",
    summary: "The same as motion, under the VMAFx fork's keys",
    options: OPTIONS.split_at(1).1,
    keys: |_, _| {
        create_keys([
            "VMAF_integer_feature_motion_v2_sad_score",
            "VMAF_integer_feature_motion2_v2_score",
            "VMAF_integer_feature_motion3_v2_score",
        ])
    },
    ..MOTION
};

/// The outer, inner and center tap of the blur, which sums to 65536. Figures by Netflix, see NOTICE.
const TAPS: [i32; 3] = [3571, 16004, 26386];

fn create_keys([difference, motion2, motion3]: [&str; 3]) -> Keys {
    Keys { frame: vec![difference.into()], temporal: vec![motion2.into(), motion3.into()], ..Keys::default() }
}

struct MotionRequest {
    /// The accumulator that it reads, unless motion is forced to zero.
    accumulator_index: Option<usize>,
    temporal_filter: TemporalFilter,
    is_debug: bool,
}

struct MotionPass {
    /// There is one accumulator for each.
    frame_distances: Vec<usize>,
    requests: Vec<MotionRequest>,
    pixel_count: f64,
}

impl MotionPass {
    fn new(requests: &[Options], format: Format) -> Self {
        let mut frame_distances = Vec::new();
        let create_request = |options: &Options| {
            let temporal_filter = TemporalFilter::new(options);
            MotionRequest {
                accumulator_index: (!options.is_enabled("motion_force_zero"))
                    .then(|| find_or_insert(&mut frame_distances, temporal_filter.frame_distance)),
                temporal_filter,
                is_debug: options.get("debug") == Some(1.0),
            }
        };
        let requests = requests.iter().map(create_request).collect();
        Self { frame_distances, requests, pixel_count: format.plane_sample_count(0) as f64 }
    }
}

impl Pass for MotionPass {
    fn input_requirements(&self) -> InputRequirements {
        let history = self.frame_distances.iter().copied().max().unwrap_or(0);
        InputRequirements {
            reference_plane_count: history.min(1),
            distorted_plane_count: 0,
            history,
            ..InputRequirements::LUMA
        }
    }

    fn temporal_window(&self) -> TemporalWindow {
        let windows = self.requests.iter().map(|request| request.temporal_filter.window());
        windows.fold(TemporalWindow::default(), TemporalWindow::union)
    }

    fn accumulator_count(&self) -> usize {
        self.frame_distances.len()
    }

    fn requires_frame(&self, frame_index: u64, subsample: u64) -> bool {
        self.requests.iter().any(|request| request.temporal_filter.requires_frame(frame_index, subsample))
    }

    fn create_cpu_kernel(&self, level: Level) -> Box<dyn CpuKernel> {
        dispatch!(level, s => Box::new(cpu::Kernel::new(s, self.frame_distances.clone())) as Box<dyn CpuKernel>)
    }

    fn record_launches(&self, commands: &mut CommandList, format: Format) {
        gpu::record_launches(commands, format, &self.frame_distances);
    }

    fn compute_frame_scores(&self, request: usize, accumulators: &[u64]) -> Vec<f64> {
        let request = &self.requests[request];
        let sum = request.accumulator_index.map_or(0, |index| accumulators[index]);
        let difference = (sum as f64 / 256.0 / self.pixel_count * request.temporal_filter.fps_weight)
            .min(request.temporal_filter.max_value);
        vec![difference; 1 + usize::from(request.is_debug)]
    }

    fn compute_temporal_scores(&self, request: usize, columns: &[Vec<f64>], row: usize) -> Vec<f64> {
        self.requests[request].temporal_filter.compute_scores(&columns[0], row).into()
    }
}
