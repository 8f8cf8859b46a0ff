//! The CPU kernel. Each scale is one top-to-bottom pass over a picture pair, which also downsamples linear
//! RGB for the next scale.

use super::blur::{ChannelState, FILTER_DELAY};
use super::color::convert_to_xyb;
use super::{ACCUMULATORS_PER_CHANNEL, Ssimulacra2, WEIGHTS, count_moments, get_accumulator_offset};
use crate::feature::floats::FloatPlane;
use crate::feature::{CpuKernel, LossMap, PassInput};
use crate::picture::Planes;
use crate::simd::*;

/// The buffers of the reference or of the distorted picture.
struct PictureState {
    /// Linear RGB at this scale and at the next.
    linear_rgb: [[FloatPlane; 3]; 2],
    /// For each XYB channel, the [`FILTER_DELAY`] preceding rows and then the current batch of rows.
    xyb_rows: [Vec<AlignedRow<f32>>; 3],
}

pub struct Kernel<S: Simd> {
    s: S,
    pass: Ssimulacra2,
    picture_states: [PictureState; 2],
    rgb_row: [AlignedRow<f32>; 3],
    channels: [ChannelState<S>; 3],
    transposed: [Vec<S::f32s>; 2],
    /// One for each scale, if they are requested.
    loss_maps: Vec<LossMap>,
}

impl<S: Simd> Kernel<S> {
    pub fn new(s: S, pass: Ssimulacra2) -> Self {
        let width = pass.scale_sizes[0][0];
        let create_rows =
            || [(); 3].map(|()| (0..FILTER_DELAY + S::f32s::LEN).map(|_| AlignedRow::new(width)).collect());
        let picture_states =
            [(); 2].map(|()| PictureState { linear_rgb: Default::default(), xyb_rows: create_rows() });
        let channels = [(); 3].map(|()| ChannelState::new());
        Self {
            s,
            pass,
            picture_states,
            rgb_row: [width; 3].map(AlignedRow::new),
            channels,
            transposed: Default::default(),
            loss_maps: Vec::new(),
        }
    }

    /// `input` must have one distorted frame.
    pub fn compute_loss_maps(mut self, input: &PassInput) -> Vec<LossMap> {
        self.loss_maps = self.pass.scale_sizes.iter().copied().map(LossMap::new).collect();
        self.compute_outputs(input, get_accumulator_offset(0, self.pass.scale_sizes.len()));
        self.loss_maps
    }

    /// Computes one picture's batch of XYB rows, starting at row `top`.
    fn load_xyb_rows(&mut self, picture_index: usize, frame: &Planes, scale: usize, top: usize) {
        let ([width, height], lanes) = (self.pass.scale_sizes[scale], S::f32s::LEN);
        let PictureState { linear_rgb: [even, odd], xyb_rows } = &mut self.picture_states[picture_index];
        let (current, next) = if scale.is_multiple_of(2) { (even, odd) } else { (odd, even) };
        next.iter_mut().for_each(|picture| picture.resize([width, height].map(|side| side.div_ceil(2))));
        xyb_rows.iter_mut().for_each(|rows| rows.rotate_right(FILTER_DELAY));
        for (y, row_index) in (top..).zip(FILTER_DELAY..FILTER_DELAY + lanes) {
            let mut valid_width = 0;
            if y < height {
                if scale == 0 {
                    self.pass.conversion.convert_row(self.s, frame, y, &mut self.rgb_row);
                } else {
                    self.rgb_row
                        .iter_mut()
                        .zip(&mut *current)
                        .for_each(|(rgb_row, plane)| rgb_row[..width].copy_from_slice(plane.row(y)));
                }
                convert_to_xyb(
                    self.s,
                    &self.rgb_row,
                    width,
                    xyb_rows.each_mut().map(|rows| &mut rows[row_index][..]),
                );
                for (rgb_row, next) in self.rgb_row.iter_mut().zip(&mut *next) {
                    rgb_row[width] = rgb_row[width - 1];
                    (y % 2..1 + usize::from(y % 2 == 1 || y + 1 == height))
                        .for_each(|row_parity| downsample_row(self.s, rgb_row, row_parity, next.row(y / 2)));
                }
                valid_width = width;
            }
            xyb_rows
                .iter_mut()
                .for_each(|rows| rows[row_index][valid_width..width.next_multiple_of(lanes)].fill(0.0));
        }
    }
}

/// 2x2 box downsampling: `rgb_row` is the upper row if `row_parity` is 0, and otherwise the lower row.
#[simd]
fn downsample_row<S: Simd>(s: S, rgb_row: &[f32], row_parity: usize, output: &mut [f32]) {
    let pairs = output.iter_mut().zip(rgb_row.as_chunks().0);
    match row_parity {
        0 => pairs.for_each(|(output, [a, b])| *output = a + b),
        _ => pairs.for_each(|(output, [a, b])| *output = (*output + a + b) * 0.25),
    }
}

impl<S: Simd> CpuKernel for Kernel<S> {
    fn run(&mut self, frames: &PassInput, accumulators: &mut [u64]) {
        let (s, scale_count) = (self.s, self.pass.scale_sizes.len());
        for (distorted, accumulators) in
            frames.distorted.iter().zip(accumulators.chunks_mut(get_accumulator_offset(0, scale_count)))
        {
            for scale in 0..scale_count {
                let size = self.pass.scale_sizes[scale];
                (0..3).for_each(|channel_index| {
                    self.channels[channel_index].reset(s, size, count_moments(channel_index, scale))
                });
                for top in (0..size[1] + FILTER_DELAY).step_by(S::f32s::LEN) {
                    self.load_xyb_rows(0, &frames.reference, scale, top);
                    self.load_xyb_rows(1, distorted, scale, top);
                    for (channel_index, channel) in self.channels.iter_mut().enumerate() {
                        channel.process_rows(
                            s,
                            self.picture_states.each_ref().map(|state| &state.xyb_rows[channel_index][..]),
                            top,
                            &mut self.transposed,
                            self.loss_maps.get_mut(scale).map(|map| (map, &WEIGHTS[channel_index][scale])),
                        );
                    }
                }
                for (channel_index, channel) in self.channels.iter().enumerate() {
                    accumulators[get_accumulator_offset(channel_index, scale)..][..ACCUMULATORS_PER_CHANNEL]
                        .copy_from_slice(&channel.sum_columns());
                }
            }
        }
    }

    fn instruction_set(&self) -> &'static str {
        get_instruction_set_name(self.s)
    }
}
