//! Separable filters with floating-point weights.

use std::ops::Range;

use crate::picture::Format;
use crate::preprocess::color::clip_value;
use crate::preprocess::resize::{COEFFICIENT_BITS, FilterKernel, SampleGrid, Window, quantize_weights};
use crate::simd::ROUNDING_BIAS;

/// The resampling of one plane between two formats.
pub struct Resampler {
    pub horizontal: Filter,
    pub vertical: Filter,
    /// If set, it emulates integer arithmetic up to this sample value: the weights have 14 fractional bits, and each
    /// pass ends with [`round_sample`].
    pub max_sample: Option<f32>,
}

impl Resampler {
    pub fn new(kernel: FilterKernel, formats: [Format; 2], plane: usize, integer_depth: Option<u32>) -> Self {
        let grids = [0, 1].map(|axis| SampleGrid::create_sited(formats, plane, axis));
        let integer_depth = integer_depth.filter(|_| !grids.iter().all(SampleGrid::is_identity));
        let [horizontal, vertical] = grids.map(|grid| Filter::new(kernel, grid, integer_depth.is_some()));
        Self { horizontal, vertical, max_sample: integer_depth.map(|depth| ((1 << depth) - 1) as f32) }
    }
}

/// Clips `value`, and rounds it to nearest with ties to even.
#[inline(always)]
pub fn quantize_sample(value: f32, max_sample: f32) -> f32 {
    (clip_value(value, 0.0, max_sample) + ROUNDING_BIAS) - ROUNDING_BIAS
}

/// The same with ties up.
#[inline(always)]
pub fn round_sample(value: f32, max_sample: f32) -> f32 {
    let nearest = quantize_sample(value, max_sample);
    nearest + if clip_value(value, 0.0, max_sample) - nearest == 0.5 { 1.0 } else { 0.0 }
}

/// Each output sample is a weighted sum of `tap_count` consecutive input samples, which are all in bounds.
pub struct Filter {
    pub tap_count: usize,
    /// The first input index of each output sample. It never decreases.
    pub first_indices: Vec<usize>,
    /// `tap_count` for each output sample.
    pub weights: Vec<f32>,
    /// Whether every output sample is the input sample of the same index.
    pub is_identity: bool,
}

impl Filter {
    /// The input is mirrored at its edges. No kernel blurs an identity grid.
    fn new(kernel: FilterKernel, grid: SampleGrid, is_quantized: bool) -> Self {
        let kernel = if grid.is_identity() { FilterKernel::Nearest } else { kernel };
        let length = grid.input_length as isize;
        let list_taps = |output_index| {
            let Window { start, weights } = Window::new(kernel, grid, output_index);
            let sum: f64 = weights.iter().sum();
            let mirror =
                |index: isize| index.max(-1 - index).min(2 * length - 1 - index).clamp(0, length - 1);
            let taps = (start..).zip(weights).filter(|&(_, weight)| weight != 0.0);
            taps.map(|(index, weight)| (mirror(index) as usize, weight / sum)).collect::<Vec<_>>()
        };
        let taps: Vec<_> = (0..grid.output_length).map(list_taps).collect();
        let mut first_indices: Vec<_> =
            taps.iter().map(|taps| taps.iter().fold(usize::MAX, |min, tap| min.min(tap.0))).collect();
        for index in (1..first_indices.len()).rev() {
            first_indices[index - 1] = first_indices[index - 1].min(first_indices[index]);
        }
        let spans = taps
            .iter()
            .zip(&first_indices)
            .flat_map(|(taps, first)| taps.iter().map(move |tap| tap.0 + 1 - first));
        let tap_count = spans.max().unwrap_or(1);

        let mut weights = vec![0.0; tap_count * taps.len()];
        for ((taps, first), weights) in taps.iter().zip(&mut first_indices).zip(weights.chunks_mut(tap_count))
        {
            *first = (*first).min(grid.input_length - tap_count);
            taps.iter().for_each(|&(index, weight)| weights[index - *first] += weight);
            if is_quantized {
                let coefficients = quantize_weights(weights)
                    .map(|coefficient| f64::from(coefficient) / f64::from(1 << COEFFICIENT_BITS));
                let coefficients: Vec<_> = coefficients.collect();
                weights.copy_from_slice(&coefficients);
            }
        }
        Self {
            tap_count,
            first_indices,
            is_identity: grid.is_identity(),
            weights: weights.into_iter().map(|weight| weight as f32).collect(),
        }
    }

    pub fn output_length(&self) -> usize {
        self.first_indices.len()
    }

    pub fn get_weights(&self, output_index: usize) -> &[f32] {
        &self.weights[output_index * self.tap_count..][..self.tap_count]
    }

    /// Returns the input indices that `outputs`, which must not be empty, depend on.
    pub fn get_input_range(&self, outputs: &Range<usize>) -> Range<usize> {
        self.first_indices[outputs.start]..self.first_indices[outputs.end - 1] + self.tap_count
    }
}
