//! The CPU kernel: feeds the two scales, joins their maps, and pools the result.

use super::Butteraugli;
use super::pipeline::Pipeline;
use super::tables::Coefficients;
use crate::feature::floats::approximate_power;
use crate::feature::floats::bands::{RowRing, map_row};
use crate::feature::{CpuKernel, LossMap, PassInput};
use crate::picture::Planes;
use crate::simd::*;

pub struct Kernel<S: Simd> {
    s: S,
    pass: Butteraugli,
    full_size: Pipeline,
    /// The second scale, with all rows of its input.
    half_size: Option<(Pipeline, [RowRing; 6])>,
    rgb_row: [AlignedRow<f32>; 3],
    /// For each column, its maximum and its three sums.
    column_statistics: [AlignedRow<f32>; 4],
}

impl<S: Simd> Kernel<S> {
    pub fn new(s: S, pass: Butteraugli) -> Self {
        let (size, coefficients) = (pass.scale_sizes[0], pass.coefficients);
        let create_scale = |&size: &[usize; 2]| {
            (Pipeline::new(coefficients, size), [(); 6].map(|()| RowRing::new(size, size[1], 0.0)))
        };
        Self {
            s,
            full_size: Pipeline::new(coefficients, size),
            half_size: pass.scale_sizes.get(1).map(create_scale),
            rgb_row: [size[0]; 3].map(AlignedRow::new),
            column_statistics: [size[0]; 4].map(AlignedRow::new),
            pass,
        }
    }

    /// `input` must have one distorted frame.
    pub fn compute_loss_map(mut self, input: &PassInput) -> LossMap {
        self.compute_distances([&input.reference, &input.distorted[0]]);
        let (distances, size) = (&self.full_size.distances, self.pass.scale_sizes[0]);
        LossMap { size, values: (0..size[1]).flat_map(|y| &distances.row(y)[..size[0]]).copied().collect() }
    }

    /// Leaves the map in the distances of the full size.
    fn compute_distances(&mut self, frames: [&Planes; 2]) {
        let (s, [_, height]) = (self.s, self.pass.scale_sizes[0]);
        self.full_size.run(s, |y, absorbances| {
            for (frame, outputs) in frames.iter().zip(absorbances.as_chunks_mut().0) {
                self.pass.conversion.convert_row(s, frame, y, &mut self.rgb_row);
                compute_absorbances(s, &self.pass.coefficients, &self.rgb_row, y, outputs);
            }
            if let Some((_, halves)) = self.half_size.as_mut().filter(|_| y % 2 == 1 || y + 1 == height) {
                for (input, half) in absorbances.iter().zip(halves) {
                    downsample_rows(
                        s,
                        [input.row(y / 2 * 2), input.row(y)],
                        input.size[0],
                        half.row_mut(y / 2),
                    );
                }
            }
        });
        if let Some((pipeline, halves)) = &mut self.half_size {
            pipeline.run(s, |y, absorbances| {
                for (ring, half) in absorbances.iter_mut().zip(&*halves) {
                    ring.row_mut(y)[..half.size[0]].copy_from_slice(&half.row(y)[..half.size[0]]);
                }
            });
            add_half_size(
                s,
                self.pass.coefficients.scale_weights,
                &pipeline.distances,
                &mut self.full_size.distances,
            );
        }
    }
}

#[simd]
fn compute_absorbances<S: Simd>(
    s: S,
    coefficients: &Coefficients,
    rgb_row: &[AlignedRow<f32>; 3],
    y: usize,
    outputs: &mut [RowRing; 3],
) {
    map_row(
        s,
        y,
        rgb_row.each_ref().map(|row| &row[..]),
        outputs.each_mut(),
        #[inline(always)]
        |rgb| {
            [
                coefficients.compute_absorbance::<S>(0, rgb),
                coefficients.compute_absorbance::<S>(1, rgb),
                coefficients.compute_absorbance::<S>(2, rgb),
            ]
        },
    );
}

/// Averages 2x2 pixels. An odd last column is repeated.
#[simd]
fn downsample_rows<S: Simd>(s: S, [top, bottom]: [&[f32]; 2], width: usize, output: &mut [f32]) {
    let average = |top: [f32; 2], bottom: [f32; 2]| (top[0] + top[1] + bottom[0] + bottom[1]) * 0.25;
    output[(width - 1) / 2] = average([top[width - 1]; 2], [bottom[width - 1]; 2]);
    for ((output, top), bottom) in output.iter_mut().zip(top[..width].as_chunks().0).zip(bottom.as_chunks().0)
    {
        *output = average(*top, *bottom);
    }
}

#[simd]
fn add_half_size<S: Simd>(s: S, weights: [f32; 2], half: &RowRing, distances: &mut RowRing) {
    for y in 0..distances.size[1] {
        for (pair, value) in
            distances.row_mut(y).as_chunks_mut::<2>().0.iter_mut().zip(&half.row(y / 2)[..half.size[0]])
        {
            *pair = [pair[0] * weights[0] + value * weights[1], pair[1] * weights[0] + value * weights[1]];
        }
    }
}

#[simd]
fn pool_columns<S: Simd>(s: S, distances: &RowRing, norm: f32, statistics: &mut [AlignedRow<f32>; 4]) {
    let ([width, height], lanes) = (distances.size, S::f32s::LEN);
    statistics.iter_mut().for_each(|row| row.fill(0.0));
    let [maxima, sums @ ..] = &mut statistics.each_mut().map(|row| &mut row[..]);
    for row in (0..height).map(|y| distances.row(y)) {
        for x in (0..width).step_by(lanes) {
            store(load::<S, S::f32s>(s, maxima, x).max(load::<S, S::f32s>(s, row, x)), maxima, x);
        }
    }
    for row in (0..height).map(|y| distances.row(y)) {
        for x in (0..width).step_by(lanes) {
            let ratio =
                load::<S, S::f32s>(s, row, x) / load::<S, S::f32s>(s, maxima, x).max(f32::MIN_POSITIVE);
            // The bound keeps the fourth power normal, and is too small to change a sum that contains 1.
            let mut power = approximate_power::<S>(ratio, norm).max(1e-9);
            for sums in &mut *sums {
                store(load::<S, S::f32s>(s, sums, x) + power, sums, x);
                power *= power;
            }
        }
    }
}

impl<S: Simd> CpuKernel for Kernel<S> {
    fn run(&mut self, input: &PassInput, accumulators: &mut [u64]) {
        let (width, columns) =
            (self.pass.scale_sizes[0][0], bytemuck::cast_slice_mut::<_, [f32; 4]>(accumulators));
        for (distorted, columns) in input.distorted.iter().zip(columns.chunks_exact_mut(width)) {
            self.compute_distances([&input.reference, distorted]);
            pool_columns(self.s, &self.full_size.distances, self.pass.norm, &mut self.column_statistics);
            for (x, column) in columns.iter_mut().enumerate() {
                *column = self.column_statistics.each_ref().map(|row| row[x]);
            }
        }
    }

    fn instruction_set(&self) -> &'static str {
        get_instruction_set_name(self.s)
    }
}
