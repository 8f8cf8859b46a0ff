//! XPSNR: PSNR in which each block's squared error is divided by the spatial and temporal activity of the reference.
//!
//! C. Helmrich et al., "XPSNR: A Low-Complexity Extension of the Perceptually Weighted Peak Signal-to-Noise Ratio for
//! High-Resolution Video Quality Assessment", ICASSP 2020.

mod cpu;
mod gpu;
mod grid;
#[cfg(test)]
mod tests;

use self::grid::{BlockGrid, FIRST_ERROR_INDEX};
use super::{CpuKernel, Extractor, InputRequirements, Keys, LossMap, Options, Pass, PassInput};
use crate::Format;
use crate::error::Result;
use crate::gpu::CommandList;
use crate::score::{Aggregate, RootErrorSum};
use crate::simd::{Level, dispatch};

pub static XPSNR: Extractor = Extractor {
    name: "xpsnr",
    summary: "PSNR of each plane, weighted by the visibility of errors, in dB",
    options: &[super::FRAME_RATE],
    smallest_side: 1,
    nanoseconds_per_pixel: 0.6,
    scratch_bytes_per_pixel: 0.0,
    parity_options: &["frame_rate=60"],
    lower_is_better_keys: &[],
    keys: create_keys,
    pass_group: "xpsnr",
    // No option adds a suffix, so all requests have been merged into one.
    create_pass: |requests, format| Ok(Box::new(Xpsnr::new(&requests[0], format)?)),
};

/// From this frame rate on, temporal activity is the second difference of the frames instead of the first.
const MIN_SECOND_ORDER_FRAME_RATE: f64 = 32.0;
/// The weights of Y, U and V in the key `xpsnr`.
const PLANE_WEIGHTS: [u32; 3] = [4, 1, 1];

fn create_keys(_: &Options, plane_count: usize) -> Keys {
    let plane_keys = ["xpsnr_y", "xpsnr_u", "xpsnr_v"].into_iter().take(plane_count);
    let keys: Vec<String> = plane_keys.chain((plane_count == 3).then_some("xpsnr")).map(Into::into).collect();
    Keys { frame: keys.clone(), aggregate: keys, ..Keys::default() }
}

/// Has [`BlockGrid::sum_count`] accumulators for each block.
struct Xpsnr {
    grid: BlockGrid,
    /// The order of the temporal difference: 1 or 2.
    temporal_order: usize,
}

impl Xpsnr {
    fn new(options: &Options, format: Format) -> Result<Self> {
        let frame_rate = super::get_frame_rate(options, XPSNR.name)?;
        let temporal_order = if frame_rate < MIN_SECOND_ORDER_FRAME_RATE { 1 } else { 2 };
        Ok(Self { grid: BlockGrid::new(format), temporal_order })
    }

    /// Returns each plane's weighted sum of squared errors, rounded to an integer.
    fn compute_weighted_errors(&self, accumulators: &[u64]) -> Vec<f64> {
        let weights = self.grid.compute_weights(accumulators);
        let sum_plane = |plane: usize| {
            let blocks = accumulators.chunks_exact(self.grid.sum_count()).zip(&weights);
            let sum: f64 = blocks.map(|(sums, weight)| sums[FIRST_ERROR_INDEX + plane] as f64 * weight).sum();
            (sum * self.grid.get_picture_activity() + 0.5).floor()
        };
        (0..self.grid.format.planes()).map(sum_plane).collect()
    }

    /// The squared error at which a plane scores 0 dB.
    fn get_peak_error(&self, plane: usize) -> f64 {
        let format = self.grid.format;
        (format.plane_sample_count(plane) as u64 * ((1u64 << format.depth) - 1).pow(2)) as f64
    }
}

impl Pass for Xpsnr {
    fn input_requirements(&self) -> InputRequirements {
        let plane_count = self.grid.format.planes();
        InputRequirements {
            reference_plane_count: plane_count,
            distorted_plane_count: plane_count,
            history: self.temporal_order,
            ..InputRequirements::LUMA
        }
    }

    fn accumulator_count(&self) -> usize {
        self.grid.block_count() * self.grid.sum_count()
    }

    fn create_cpu_kernel(&self, level: Level) -> Box<dyn CpuKernel> {
        dispatch!(level, s => Box::new(cpu::Kernel::new(s, self.grid, self.temporal_order)) as Box<dyn CpuKernel>)
    }

    fn record_launches(&self, commands: &mut CommandList, _: Format) {
        gpu::record_launch(commands, &self.grid, self.temporal_order);
    }

    fn compute_frame_scores(&self, _: usize, accumulators: &[u64]) -> Vec<f64> {
        let errors = self.compute_weighted_errors(accumulators).into_iter().enumerate();
        let mut scores: Vec<_> =
            errors.map(|(plane, error)| 10.0 * (self.get_peak_error(plane) / error).log10()).collect();
        if scores.len() == PLANE_WEIGHTS.len() {
            scores.push(RootErrorSum::compute_weighted_mean(scores.iter().copied().zip(PLANE_WEIGHTS)));
        }
        scores
    }

    fn compute_loss_maps(&self, _: usize, level: Level, input: &PassInput) -> Vec<LossMap> {
        let output = self.create_cpu_kernel(level).compute_outputs(input, self.accumulator_count()).remove(0);
        let (weights, grid) = (self.grid.compute_weights(&output.accumulators), &self.grid);
        let mut map = super::psnr::compute_squared_error_map(input);
        for (y, row) in map.values.chunks_exact_mut(grid.format.width).enumerate() {
            let row_weights = &weights[y / grid.block_size * grid.column_count..];
            for (losses, &weight) in row.chunks_mut(grid.block_size).zip(row_weights) {
                losses.iter_mut().for_each(|loss| *loss *= weight as f32);
            }
        }
        vec![map]
    }

    /// A frame count of 1, then each plane's root error.
    fn compute_aggregate_terms(&self, accumulators: &[u64]) -> Vec<u64> {
        let errors = self.compute_weighted_errors(accumulators);
        [1].into_iter().chain(errors.into_iter().map(RootErrorSum::compute_term)).collect()
    }

    fn compute_aggregates(&self, _: usize, _: u64, totals: &[u128]) -> Vec<Aggregate> {
        let get_total = |index: usize| totals.get(index).copied().unwrap_or(0);
        let create_sum = |plane: usize| RootErrorSum {
            weight: PLANE_WEIGHTS[plane],
            peak_error: self.get_peak_error(plane),
            frames: get_total(0) as u64,
            root_error: get_total(1 + plane),
        };
        let sums: Vec<_> = (0..self.grid.format.planes()).map(create_sum).collect();
        let combined = (sums.len() == PLANE_WEIGHTS.len()).then(|| sums.clone());
        sums.into_iter().map(|sum| vec![sum]).chain(combined).map(Aggregate::RootError).collect()
    }
}
