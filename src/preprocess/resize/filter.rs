//! The fixed-point filter of one axis, which the CPU and the devices share.

use std::ops::Range;

use super::FilterKernel;
use crate::picture::{ChromaLocation, Format};

/// The coefficients of one output sample sum to exactly 2 to this power.
pub const COEFFICIENT_BITS: u32 = 14;
/// The total weight, relative to the kernel's peak, of a tail that needs no taps. FFmpeg truncates at this value too,
/// which changes the spline's score by 0.1 VMAF.
pub const NEGLIGIBLE_WEIGHT: f64 = 0.002;

/// The positions of the output samples of one axis, in units of input samples.
#[derive(Clone, Copy)]
pub struct SampleGrid {
    pub input_length: usize,
    pub output_length: usize,
    pub first_position: f64,
    pub step: f64,
}

impl SampleGrid {
    /// Each sample is at the center of an equal share of the axis. As in FFmpeg, the step has 16 fractional bits, which
    /// decides the ties of nearest-neighbor and linear interpolation.
    pub fn create_centered(input_length: usize, output_length: usize) -> Self {
        let step = (input_length as f64 / output_length as f64 * 65536.0).round() / 65536.0;
        Self { input_length, output_length, first_position: 0.5 * step - 0.5, step }
    }

    /// Maps the columns (`axis` 0) or the rows (`axis` 1) of `plane` between two formats by their chroma locations.
    pub fn create_sited(formats: [Format; 2], plane: usize, axis: usize) -> Self {
        let get_lengths = |plane| formats.map(|format| <[usize; 2]>::from(format.plane_size(plane))[axis]);
        let [input_length, output_length] = get_lengths(plane);
        let spacings = formats.map(|format| if plane == 0 { 1 } else { format.chroma.factors()[axis] });
        // The spacing of the samples and the first one's distance from the edge, both in luma samples.
        let [(input_spacing, input_offset), (output_spacing, output_offset)] = [0, 1].map(|i| {
            let is_cosited = match formats[i].color.chroma_location.unwrap_or(ChromaLocation::Left) {
                ChromaLocation::Left => axis == 0,
                ChromaLocation::Center => false,
                ChromaLocation::TopLeft => true,
            };
            (spacings[i] as f64, if is_cosited { 0.5 } else { 0.5 * spacings[i] as f64 })
        });
        let [input_luma_length, output_luma_length] = get_lengths(0);
        let ratio = input_luma_length as f64 / output_luma_length as f64;
        let first_position = (output_offset * ratio - input_offset) / input_spacing;
        Self { input_length, output_length, first_position, step: output_spacing * ratio / input_spacing }
    }

    pub fn is_identity(&self) -> bool {
        self.first_position == 0.0 && self.step == 1.0
    }

    /// The grid between the even (`parity` 0) or the odd (`parity` 1) samples of the input and of the output.
    pub fn select_field(self, parity: usize) -> Self {
        Self {
            input_length: (self.input_length - parity).div_ceil(2),
            output_length: (self.output_length - parity).div_ceil(2),
            first_position: (self.first_position + parity as f64 * (self.step - 1.0)) / 2.0,
            step: self.step,
        }
    }
}

/// Each output sample is a weighted sum of `tap_count` consecutive input samples, which are all in bounds.
pub struct Filter {
    pub tap_count: usize,
    /// The first input index of each output sample. It never decreases.
    pub first_indices: Vec<usize>,
    coefficients: Vec<i16>,
}

impl Filter {
    /// The first and the last input sample repeat beyond the edges. No kernel blurs an identity grid.
    ///
    /// If the kernel is truncated, the tap count is rounded up to a multiple of `tap_alignment`, which is even.
    pub fn new(kernel: FilterKernel, grid: SampleGrid, tap_alignment: usize) -> Self {
        let kernel = if grid.is_identity() { FilterKernel::Nearest } else { kernel };
        let windows: Vec<_> = (0..grid.output_length).map(|index| Window::new(kernel, grid, index)).collect();
        let mut ranges: Vec<_> = windows.iter().map(Window::find_significant_indices).collect();
        for index in (1..ranges.len()).rev() {
            ranges[index - 1].start = ranges[index - 1].start.min(ranges[index].start);
        }
        let significant_count = ranges.iter().map(Range::len).max().unwrap_or(1);
        let full_count =
            windows.iter().map(|window| window.weights.len()).fold(significant_count, usize::max);
        let unclamped_tap_count =
            significant_count.next_multiple_of(tap_alignment).min(full_count).next_multiple_of(2);
        let tap_count = unclamped_tap_count.min(grid.input_length);

        let mut filter = Self { tap_count, first_indices: Vec::new(), coefficients: Vec::new() };
        let mut weights = vec![0.0; tap_count];
        for (window, Range { start, .. }) in windows.iter().zip(ranges) {
            let first_index = start.clamp(0, (grid.input_length - tap_count) as isize) as usize;
            weights.fill(0.0);
            for (index, weight) in (window.start..start + unclamped_tap_count as isize).zip(&window.weights) {
                if index >= start {
                    weights[index.clamp(0, grid.input_length as isize - 1) as usize - first_index] += weight;
                }
            }
            filter.first_indices.push(first_index);
            filter.coefficients.extend(quantize_weights(&weights));
        }
        filter
    }

    pub fn get_coefficients(&self, output_index: usize) -> &[i16] {
        &self.coefficients[output_index * self.tap_count..][..self.tap_count]
    }

    /// The table for kernels/resize.c: all first indices, then the coefficients in tap-major order.
    pub fn create_device_table(&self) -> Vec<i32> {
        let coefficients =
            (0..self.tap_count).flat_map(|tap| self.coefficients[tap..].iter().step_by(self.tap_count));
        let first_indices = self.first_indices.iter().map(|&index| index as i32);
        first_indices.chain(coefficients.map(|&coefficient| coefficient.into())).collect()
    }
}

/// Normalizes `weights` and rounds their running sum, so that rounding errors do not accumulate.
pub fn quantize_weights(weights: &[f64]) -> impl Iterator<Item = i16> {
    let scale = f64::from(1 << COEFFICIENT_BITS) / weights.iter().sum::<f64>();
    weights.iter().scan((0.0, 0), move |(sum, rounded_sum), weight| {
        *sum += weight;
        let previous = std::mem::replace(rounded_sum, (*sum * scale).round() as i32);
        Some((*rounded_sum - previous) as i16)
    })
}

/// The unnormalized weights of one output sample, from input index `start`, which may be out of bounds.
pub struct Window {
    pub start: isize,
    pub weights: Vec<f64>,
}

impl Window {
    pub fn new(kernel: FilterKernel, grid: SampleGrid, output_index: usize) -> Self {
        let (position, stretch) = (grid.first_position + output_index as f64 * grid.step, grid.step.max(1.0));
        let radius = kernel.get_radius(stretch);
        let indices = (position - radius).floor() as isize + 1..=(position + radius).floor() as isize;
        let compute_weight = |index| kernel.compute_weight((index as f64 - position).abs(), stretch);
        Self { start: *indices.start(), weights: indices.map(compute_weight).collect() }
    }

    /// The input indices between the two tails of at most `NEGLIGIBLE_WEIGHT` each.
    fn find_significant_indices(&self) -> Range<isize> {
        fn count_negligible<'a>(weights: impl Iterator<Item = &'a f64>) -> isize {
            let sums = weights.scan(0.0, |sum, weight| {
                *sum += weight.abs();
                Some(*sum)
            });
            sums.take_while(|&sum| sum <= NEGLIGIBLE_WEIGHT).count() as isize
        }
        let end = self.start + self.weights.len() as isize;
        self.start + count_negligible(self.weights.iter())..end - count_negligible(self.weights.iter().rev())
    }
}
