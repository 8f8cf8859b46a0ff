//! The CPU kernel. Each scale is one top-to-bottom pass over all inputs, which also downsamples them for the
//! next scale.

use super::{EPSILON, FilterVariant, FloatVifConfig};
use crate::feature::floats::{
    FloatPlane, PaddedRow, RowSource, RowSums, RowWindow, approximate_log2, filter_horizontal,
    filter_vertical,
};
use crate::feature::{CpuKernel, PassInput};
use crate::picture::Edge;
use crate::simd::*;

/// The state of one input at one scale of one variant.
struct ScaleState {
    row_window: RowWindow,
    /// The denominator for the reference, or the numerators for a distorted input.
    row_sums: Vec<RowSums>,
}

/// The local moments of the current row, after the vertical filter and after both filters. `filtered` holds
/// E\[x\], E\[x²\], E\[y\], E\[y²\] and E\[xy\], for reference samples x and distorted samples y.
struct Moments {
    vertical: [PaddedRow; 3],
    filtered: [PaddedRow; 5],
}

pub struct Kernel<S: Simd> {
    s: S,
    config: FloatVifConfig,
    moments: Moments,
    /// Indexed by `4 * variant + scale`, then by input, with the reference first.
    states: Vec<Vec<ScaleState>>,
    /// Each input at the current scale and at the next. The two buffers alternate.
    scale_buffers: [Vec<FloatPlane>; 2],
}

impl<S: Simd> Kernel<S> {
    pub fn new(s: S, config: FloatVifConfig) -> Self {
        let width = config.variants.iter().map(|variant| variant.size_at_scale(0)[0]).max().unwrap_or(0);
        let moments =
            Moments { vertical: [width; 3].map(PaddedRow::new), filtered: [width; 5].map(PaddedRow::new) };
        let states = (0..4 * config.variants.len()).map(|_| Vec::new()).collect();
        Self { s, config, moments, states, scale_buffers: Default::default() }
    }
}

impl<S: Simd> CpuKernel for Kernel<S> {
    fn run(&mut self, frames: &PassInput, accumulators: &mut [u64]) {
        let Self { s, ref config, ref mut moments, ref mut states, ref mut scale_buffers } = *self;
        let (planes, accumulator_count) = (frames.planes(0), accumulators.len() / frames.distorted.len());
        scale_buffers.iter_mut().for_each(|buffers| buffers.resize_with(planes.len(), FloatPlane::default));
        for (index, states) in states.iter_mut().enumerate() {
            let (variant, scale) = (&config.variants[index / 4], index % 4);
            let (size, window) = (variant.size_at_scale(scale), &variant.windows[scale]);
            for input_index in states.len()..planes.len() {
                let map_count = if input_index == 0 { 1 } else { config.gain_limits.len() };
                let row_sums = (0..map_count).map(|_| RowSums::new(s.level(), size[0])).collect();
                states.push(ScaleState {
                    row_window: RowWindow::new(size, window.len(), Edge::Reflect),
                    row_sums,
                });
            }
            let (states, [even, odd]) = (&mut states[..planes.len()], &mut *scale_buffers);
            let (current, next) = if scale % 2 == 0 { (even, odd) } else { (odd, even) };
            next.iter_mut().for_each(|plane| plane.resize(variant.size_at_scale(scale + 1)));
            for y in 0..size[1] {
                for (input_index, ScaleState { row_window, .. }) in states.iter_mut().enumerate() {
                    match scale {
                        0 => row_window.advance(
                            s,
                            RowSource::Plane(planes[input_index]),
                            Some(&variant.prescaling),
                            y,
                        ),
                        _ => row_window.advance(s, RowSource::Floats(&current[input_index]), None, y),
                    }
                    if scale < 3 && y % 2 == 0 && y + 1 < size[1] {
                        let output = next[input_index].row(y / 2);
                        moments.downsample_row(s, row_window, &variant.windows[scale + 1], output);
                    }
                }
                if scale >= variant.first_scale {
                    moments.accumulate_row(s, variant, scale, &config.gain_limits, states);
                }
            }
            let denominator = states[0].row_sums[0].take();
            for (state, accumulators) in
                states[1..].iter_mut().zip(accumulators.chunks_mut(accumulator_count))
            {
                let accumulators = &mut accumulators[config.first_accumulator_index(index / 4, scale)..];
                accumulators[0] = denominator;
                accumulators[1..]
                    .iter_mut()
                    .zip(&mut state.row_sums)
                    .for_each(|(accumulator, numerator)| *accumulator = numerator.take());
            }
        }
    }

    fn instruction_set(&self) -> &'static str {
        get_instruction_set_name(self.s)
    }
}

impl Moments {
    #[simd]
    fn downsample_row<S: Simd>(&mut self, s: S, row_window: &RowWindow, window: &[f32], output: &mut [f32]) {
        filter_vertical(s, [row_window], window, [&mut self.vertical[0]], |samples| samples);
        filter_horizontal(s, &self.vertical[0], window, 2 * output.len(), &mut self.filtered[0]);
        output
            .iter_mut()
            .zip(self.filtered[0].values().as_chunks().0)
            .for_each(|(output, &[even, _])| *output = even);
    }

    /// Adds the current row's denominator and numerator terms to the row sums.
    #[simd]
    fn accumulate_row<S: Simd>(
        &mut self,
        s: S,
        variant: &FilterVariant,
        scale: usize,
        gain_limits: &[f32],
        states: &mut [ScaleState],
    ) {
        let (window, width) = (&variant.windows[scale][..], variant.size_at_scale(scale)[0]);
        let (reference, distorted) = states.split_first_mut().expect("the first plane is the reference");
        let [mean, second_moment, _] = &mut self.vertical;
        filter_vertical(s, [&reference.row_window], window, [mean, second_moment], |[x]| [x, x * x]);
        for (line, output) in self.vertical.iter().zip(&mut self.filtered[..2]) {
            filter_horizontal(s, line, window, width, output);
        }
        let padded_width = width.next_multiple_of(S::f32s::LEN);
        self.compute_denominator_terms(s, variant, &mut reference.row_sums[0].next_row()[..padded_width]);
        for distorted in distorted {
            filter_vertical(
                s,
                [&reference.row_window, &distorted.row_window],
                window,
                self.vertical.each_mut(),
                |[x, y]| [y, y * y, x * y],
            );
            for (line, output) in self.vertical.iter().zip(&mut self.filtered[2..]) {
                filter_horizontal(s, line, window, width, output);
            }
            for (&gain_limit, row_sums) in gain_limits.iter().zip(&mut distorted.row_sums) {
                self.compute_numerator_terms(
                    s,
                    variant,
                    gain_limit,
                    &mut row_sums.next_row()[..padded_width],
                );
            }
        }
    }

    #[simd]
    fn compute_denominator_terms<S: Simd>(&self, s: S, variant: &FilterVariant, output: &mut [f32]) {
        let [reference_means, reference_squares] = [0, 1].map(|i| &self.filtered[i].values()[..output.len()]);
        let (neural_noise_variance, one) = (variant.neural_noise_variance, S::f32s::splat(s, 1.0));
        for x in (0..output.len()).step_by(S::f32s::LEN) {
            let reference_variance =
                compute_variance::<S>(s, load(s, reference_means, x), load(s, reference_squares, x));
            let mut reference_ratio = reference_variance / neural_noise_variance + 1.0;
            if neural_noise_variance == 0.0 {
                // libvmaf takes the logarithm of the bit pattern of 0 / 0, a NaN that varies by processor.
                reference_ratio = reference_variance
                    .simd_eq(0.0)
                    .select(S::f32s::splat(s, f32::from_bits(0x7fc0_0000)), reference_ratio);
            }
            let is_flat = reference_variance.simd_lt(neural_noise_variance);
            store(is_flat.select(one, approximate_log2::<S>(reference_ratio)), output, x);
        }
    }

    #[simd]
    fn compute_numerator_terms<S: Simd>(
        &self,
        s: S,
        variant: &FilterVariant,
        gain_limit: f32,
        output: &mut [f32],
    ) {
        let [reference_means, reference_squares, distorted_means, distorted_squares, products] =
            self.filtered.each_ref().map(|line| &line.values()[..output.len()]);
        let (neural_noise_variance, flat_penalty_slope) =
            (variant.neural_noise_variance, variant.flat_penalty_slope());
        let (zero, one) = (S::f32s::splat(s, 0.0), S::f32s::splat(s, 1.0));
        for x in (0..output.len()).step_by(S::f32s::LEN) {
            let (reference_mean, distorted_mean): (S::f32s, S::f32s) =
                (load(s, reference_means, x), load(s, distorted_means, x));
            let reference_variance = compute_variance::<S>(s, reference_mean, load(s, reference_squares, x));
            let distorted_variance =
                (load::<S, S::f32s>(s, distorted_squares, x) - distorted_mean * distorted_mean).max(0.0);
            let covariance = load::<S, S::f32s>(s, products, x) - reference_mean * distorted_mean;
            let gain = covariance / (reference_variance + EPSILON);
            let noise_variance =
                (distorted_variance - gain * covariance).max(EPSILON) + neural_noise_variance;
            let is_gain_zero = covariance.simd_lt(0.0) | distorted_variance.simd_lt(EPSILON);
            let limited_gain = is_gain_zero.select(zero, gain.min(gain_limit));
            let information = approximate_log2::<S>(
                limited_gain * limited_gain * reference_variance / noise_variance + 1.0,
            );
            let is_flat = reference_variance.simd_lt(neural_noise_variance);
            store(is_flat.select(one - distorted_variance * flat_penalty_slope, information), output, x);
        }
    }
}

#[inline(always)]
fn compute_variance<S: Simd>(s: S, mean: S::f32s, second_moment: S::f32s) -> S::f32s {
    let variance = second_moment - mean * mean;
    variance.simd_lt(EPSILON).select(S::f32s::splat(s, 0.0), variance)
}
