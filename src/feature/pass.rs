//! The interface between a feature and the scorer.
//!
//! A pass's kernel reduces a frame pair to integer accumulators. The pass then converts them to scores on the host,
//! with the same code whichever backend produced them.

use std::ops::Range;

use super::LossMap;
use crate::error::Result;
use crate::gpu::{CommandList, PassOutput};
use crate::picture::{Format, Plane, Planes};
use crate::score::Aggregate;
use crate::simd::Level;

/// The keys that one request reports.
#[derive(Clone, Default)]
pub(crate) struct Keys {
    /// Per-frame scores, from [`Pass::compute_frame_scores`].
    pub frame: Vec<String>,
    /// Per-frame scores that depend on other frames' scores, from [`Pass::compute_temporal_scores`].
    pub temporal: Vec<String>,
    /// Scores of the whole video, from [`Pass::compute_aggregates`].
    pub aggregate: Vec<String>,
    /// Those of `frame` that never get a suffix.
    pub unsuffixed: Range<usize>,
    /// How many leading keys of `frame` are only inputs to [`Pass::compute_temporal_scores`], which replaces them.
    pub provisional_count: usize,
}

/// The pictures that a pass's kernel reads for one frame.
#[derive(Clone, Copy, Default)]
pub(crate) struct InputRequirements {
    /// The number of leading planes of the reference.
    pub reference_plane_count: usize,
    /// The number of leading planes of a distorted frame.
    pub distorted_plane_count: usize,
    /// The number of earlier reference frames.
    pub history: usize,
    /// The number of earlier frames of a distorted video, which is at most `history`.
    pub distorted_history: usize,
    /// If false, the first of the leading planes is not read.
    pub uses_luma: bool,
}

impl InputRequirements {
    pub const LUMA: Self = Self {
        reference_plane_count: 1,
        distorted_plane_count: 1,
        history: 0,
        distorted_history: 0,
        uses_luma: true,
    };

    /// Of the reference and of a distorted frame.
    pub fn plane_counts(self) -> [usize; 2] {
        [self.reference_plane_count, self.distorted_plane_count]
    }

    /// The planes that are read among the first `plane_count`.
    pub fn plane_range(self, plane_count: usize) -> Range<usize> {
        usize::from(!self.uses_luma).min(plane_count)..plane_count
    }

    pub fn union(self, other: Self) -> Self {
        Self {
            reference_plane_count: self.reference_plane_count.max(other.reference_plane_count),
            distorted_plane_count: self.distorted_plane_count.max(other.distorted_plane_count),
            history: self.history.max(other.history),
            distorted_history: self.distorted_history.max(other.distorted_history),
            uses_luma: self.uses_luma || other.uses_luma,
        }
    }
}

/// The frames that the scores of one frame depend on. Queries wait for them, and a shard reads them beyond its ends.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct TemporalWindow {
    /// The number of earlier frames.
    pub history: u64,
    /// The number of later frames.
    pub lookahead: u64,
    /// The number of leading frames of the video that its first scores depend on.
    pub min_frame_count: u64,
}

impl TemporalWindow {
    pub fn union(self, other: Self) -> Self {
        Self {
            history: self.history.max(other.history),
            lookahead: self.lookahead.max(other.lookahead),
            min_frame_count: self.min_frame_count.max(other.min_frame_count),
        }
    }

    /// The index after the last frame that `frame_index` depends on, in a video that starts at `first_frame`.
    pub fn required_end(self, first_frame: u64, frame_index: u64) -> u64 {
        frame_index.saturating_add(self.lookahead + 1).max(first_frame.saturating_add(self.min_frame_count))
    }

    /// The frames that the scores of `frames` depend on, in a video that starts at frame 0.
    pub fn extend_range(self, frames: &Range<u64>) -> Range<u64> {
        frames.start.saturating_sub(self.history)
            ..frames.end.saturating_add(self.lookahead).max(self.min_frame_count)
    }
}

/// The work that serves all requests of one pass group. `request` is an index into those requests.
pub(crate) trait Pass: Send + Sync {
    fn input_requirements(&self) -> InputRequirements;

    /// A pass with temporal scores must widen this.
    fn temporal_window(&self) -> TemporalWindow {
        TemporalWindow { history: self.input_requirements().history as u64, ..TemporalWindow::default() }
    }

    /// The size of what the CPU kernel stores with each frame that it reads, in [`Planes::derived`].
    fn get_derived_bytes(&self) -> usize {
        0
    }

    /// The number of accumulators that a kernel produces for one frame pair.
    fn accumulator_count(&self) -> usize;

    /// Whether the pass must run on a frame, when the report lists the multiples of `subsample`.
    fn requires_frame(&self, frame_index: u64, subsample: u64) -> bool {
        frame_index.is_multiple_of(subsample)
    }

    /// Creates a kernel with its own scratch memory, for one thread.
    fn create_cpu_kernel(&self, level: Level) -> Box<dyn CpuKernel>;

    /// Records the same work as device launches, which add to the current section's accumulators.
    fn record_launches(&self, commands: &mut CommandList, format: Format);

    /// Returns one frame's scores, in the order of [`Keys::frame`].
    fn compute_frame_scores(&self, request: usize, accumulators: &[u64]) -> Vec<f64>;

    /// Rejects accumulators that yield no score.
    fn validate_output(&self, _frame_index: u64, _accumulators: &[u64]) -> Result<()> {
        Ok(())
    }

    /// Writes the distortion map to the files that an option names. Frames come from any thread, in any order.
    fn write_distortion_map(&self, _frame_index: u64, _distortion_map: &[f32]) -> Result<()> {
        Ok(())
    }

    /// Runs the CPU kernel on one pair, and returns the maps of the leading keys of [`Keys::frame`] that have one.
    fn compute_loss_maps(&self, _request: usize, _level: Level, _input: &PassInput) -> Vec<LossMap> {
        Vec::new()
    }

    /// Returns, in constant time, the scores at `row` of the provisional keys and then of [`Keys::temporal`].
    ///
    /// `columns` has one for each of [`Keys::frame`], from the video's first frame, with NaN where the pass did not
    /// run. They cover the temporal window of `row`, unless the video ends sooner.
    fn compute_temporal_scores(&self, _request: usize, _columns: &[Vec<f64>], _row: usize) -> Vec<f64> {
        Vec::new()
    }

    /// Returns the terms of one frame that are summed over the video for [`Self::compute_aggregates`].
    fn compute_aggregate_terms(&self, _accumulators: &[u64]) -> Vec<u64> {
        Vec::new()
    }

    /// Returns the values of [`Keys::aggregate`] from each term's total over `frame_count` frames. `totals` is empty
    /// if the pass ran on none of them.
    fn compute_aggregates(&self, _request: usize, _frame_count: u64, _totals: &[u128]) -> Vec<Aggregate> {
        Vec::new()
    }
}

/// The pictures at one frame index. Work on the reference alone is done once for all of `distorted`.
pub(crate) struct PassInput<'a> {
    /// A kernel sees the frames of only one video.
    pub frame_index: u64,
    pub reference: Planes<'a>,
    /// Earlier reference frames, the latest first. There are fewer at the start of a video.
    pub history: &'a [Planes<'a>],
    pub distorted: &'a [Planes<'a>],
    /// For each of `distorted`, at least the earlier frames that are required and exist, the latest first.
    pub distorted_history: &'a [Vec<Planes<'a>>],
}

impl<'a> PassInput<'a> {
    /// Returns one plane of the reference, and then of each distorted frame.
    pub fn planes(&self, index: usize) -> Vec<Plane<'a>> {
        [self.reference].iter().chain(self.distorted).map(|planes| planes.plane(index)).collect()
    }
}

pub(crate) trait CpuKernel: Send {
    /// Adds to `accumulators`, which holds [`Pass::accumulator_count`] zeros for each distorted frame.
    fn run(&mut self, input: &PassInput, accumulators: &mut [u64]);

    /// Returns the distortion map that the last run computed for one of [`PassInput::distorted`].
    fn take_distortion_map(&mut self, _distorted_index: usize) -> Vec<f32> {
        Vec::new()
    }

    /// Runs the kernel, and returns its output for each distorted frame.
    fn compute_outputs(&mut self, input: &PassInput, accumulator_count: usize) -> Vec<PassOutput> {
        let mut accumulators = vec![0; accumulator_count * input.distorted.len()];
        self.run(input, &mut accumulators);
        let create_output = |index: usize| PassOutput {
            accumulators: accumulators[index * accumulator_count..][..accumulator_count].into(),
            distortion_map: self.take_distortion_map(index),
        };
        (0..input.distorted.len()).map(create_output).collect()
    }

    /// The instruction set that this kernel was compiled for, with which tests rule out a silent fallback.
    #[cfg_attr(not(test), allow(dead_code))]
    fn instruction_set(&self) -> &'static str;
}
