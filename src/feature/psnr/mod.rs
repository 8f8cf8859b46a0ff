//! Peak signal-to-noise ratio of each plane.

mod cpu;
#[cfg(test)]
mod tests;

use super::powers::gpu::{Terms, record_power_sums};
use super::{CpuKernel, Extractor, InputRequirements, Keys, LossMap, OptionSpec, Options, Pass, PassInput};
use crate::Format;
use crate::gpu::{Buffer, CommandList};
use crate::score::{Aggregate, SquaredErrorSum};
use crate::simd::{Level, dispatch};

pub static PSNR: Extractor = Extractor {
    name: "psnr",
    summary: "Peak signal-to-noise ratio of each plane, in dB",
    options: &[
        OptionSpec::boolean("enable_chroma", true, "Score the chroma planes too").with_additional_keys(),
        OptionSpec::boolean("enable_mse", false, "Also report mean squared errors").with_additional_keys(),
        OptionSpec::boolean("enable_apsnr", false, "Also report the PSNR of the whole video's squared error")
            .with_additional_keys(),
        OptionSpec::boolean("reduced_hbd_peak", false, "Use a peak of 255 shifted up to the bit depth"),
        OptionSpec::number("min_sse", 0.0, [0.0, f64::MAX], "Cap PSNR at this squared error, if not 0"),
    ],
    smallest_side: 1,
    nanoseconds_per_pixel: 0.1,
    scratch_bytes_per_pixel: 0.0,
    parity_options: &[],
    lower_is_better_keys: &["mse_y", "mse_cb", "mse_cr"],
    keys: create_keys,
    pass_group: "psnr",
    create_pass: |requests, format| Ok(Box::new(Psnr { requests: requests.to_vec(), format })),
};

/// The score of identical pictures.
pub fn cap(depth: u32) -> f64 {
    f64::from(6 * depth + 12)
}

/// The squared errors of luma.
pub fn compute_squared_error_map(input: &PassInput) -> LossMap {
    let (planes, Format { width, height, .. }) = (input.planes(0), input.reference.format);
    let (mut map, mut rows) = (LossMap::new([width, height]), [vec![0.0; width], vec![0.0; width]]);
    for y in 0..height {
        planes.iter().zip(&mut rows).for_each(|(plane, row)| plane.read_floats(0, y, 0.0, row));
        map.add_row(
            0,
            y,
            rows[0].iter().zip(&rows[1]).map(|(reference, distorted)| (reference - distorted).powi(2)),
        );
    }
    map
}

fn count_scored_planes(options: &Options, planes: usize) -> usize {
    if options.is_enabled("enable_chroma") { planes } else { 1 }
}

fn create_keys(options: &Options, planes: usize) -> Keys {
    let mut keys = Keys::default();
    for plane in &["y", "cb", "cr"][..count_scored_planes(options, planes)] {
        keys.frame.push(format!("psnr_{plane}"));
        keys.frame.extend(options.is_enabled("enable_mse").then(|| format!("mse_{plane}")));
        keys.aggregate.extend(options.is_enabled("enable_apsnr").then(|| format!("apsnr_{plane}")));
    }
    keys
}

/// Has one accumulator for each plane: its sum of squared errors.
struct Psnr {
    requests: Vec<Options>,
    format: Format,
}

impl Psnr {
    fn compute_squared_peak(&self, options: &Options) -> f64 {
        let depth = self.format.depth;
        let peak = if options.is_enabled("reduced_hbd_peak") { 255 << (depth - 8) } else { (1 << depth) - 1 };
        f64::from(peak).powi(2)
    }
}

impl Pass for Psnr {
    fn input_requirements(&self) -> InputRequirements {
        InputRequirements {
            reference_plane_count: self.accumulator_count(),
            distorted_plane_count: self.accumulator_count(),
            ..InputRequirements::LUMA
        }
    }

    fn accumulator_count(&self) -> usize {
        self.requests
            .iter()
            .map(|options| count_scored_planes(options, self.format.planes()))
            .max()
            .unwrap_or(1)
    }

    fn requires_frame(&self, frame_index: u64, subsample: u64) -> bool {
        frame_index.is_multiple_of(subsample)
            || self.requests.iter().any(|options| options.is_enabled("enable_apsnr"))
    }

    fn create_cpu_kernel(&self, level: Level) -> Box<dyn CpuKernel> {
        dispatch!(level, s => Box::new(cpu::Kernel { s, plane_count: self.accumulator_count() }) as Box<dyn CpuKernel>)
    }

    fn record_launches(&self, commands: &mut CommandList, format: Format) {
        for plane in 0..self.accumulator_count() {
            record_power_sums(
                commands,
                format,
                plane,
                Buffer::Reference,
                Some(Buffer::Distorted),
                Terms::Squares(plane),
            );
        }
    }

    fn compute_loss_maps(&self, _: usize, _: Level, input: &PassInput) -> Vec<LossMap> {
        vec![compute_squared_error_map(input)]
    }

    fn compute_frame_scores(&self, request: usize, accumulators: &[u64]) -> Vec<f64> {
        let options = &self.requests[request];
        let to_decibels = |mse: f64| 10.0 * (self.compute_squared_peak(options) / mse).log10();
        let mut scores = Vec::new();
        for plane in 0..count_scored_planes(options, self.format.planes()) {
            let sample_count = self.format.plane_sample_count(plane) as f64;
            let max_psnr = match options.get_number("min_sse") {
                0.0 => cap(self.format.depth),
                min_sse => to_decibels(min_sse / sample_count).ceil(),
            };
            let mse = accumulators[plane] as f64 / sample_count;
            scores.push(to_decibels(mse.max(1e-16)).min(max_psnr));
            scores.extend(options.is_enabled("enable_mse").then_some(mse));
        }
        scores
    }

    fn compute_aggregate_terms(&self, accumulators: &[u64]) -> Vec<u64> {
        accumulators.into()
    }

    fn compute_aggregates(&self, request: usize, frame_count: u64, totals: &[u128]) -> Vec<Aggregate> {
        let options = &self.requests[request];
        let plane_count = if options.is_enabled("enable_apsnr") {
            count_scored_planes(options, self.format.planes())
        } else {
            0
        };
        let sums = (0..plane_count).map(|plane| SquaredErrorSum {
            squared_peak: self.compute_squared_peak(options),
            samples: frame_count * self.format.plane_sample_count(plane) as u64,
            squared_error: totals[plane],
        });
        sums.map(Aggregate::from).collect()
    }
}
