//! The CPU kernel.

use super::create_windows;
use crate::feature::floats::{BATCH_SIZE, RowSource, RowSums, RowWindow, filter_horizontal_batch};
use crate::feature::{CpuKernel, PassInput};
use crate::picture::{Edge, Plane};
use crate::simd::*;

pub struct Kernel<S: Simd> {
    s: S,
    row_windows: [RowWindow; 2],
    row_sums: [RowSums; 2],
}

impl<S: Simd> Kernel<S> {
    pub fn new(s: S, size: [usize; 2]) -> Self {
        Self {
            s,
            row_windows: [3, 5].map(|row_count| RowWindow::new(size, row_count, Edge::Symmetric)),
            row_sums: [(); 2].map(|()| RowSums::new(s.level(), size[0])),
        }
    }
}

impl<S: Simd> CpuKernel for Kernel<S> {
    fn run(&mut self, frames: &PassInput, accumulators: &mut [u64]) {
        for (distorted, accumulators) in frames.distorted.iter().zip(accumulators.as_chunks_mut().0) {
            accumulate_energies(
                self.s,
                [frames.reference.plane(0), distorted.plane(0)],
                &mut self.row_windows,
                &mut self.row_sums,
            );
            *accumulators = self.row_sums.each_mut().map(RowSums::take);
        }
    }

    fn instruction_set(&self) -> &'static str {
        get_instruction_set_name(self.s)
    }
}

#[inline(always)]
fn blur_batch<S: Simd, const WINDOW_SIZE: usize>(
    s: S,
    row_window: &RowWindow,
    window: &[[f32; WINDOW_SIZE]; WINDOW_SIZE],
    x: usize,
) -> [S::f32s; BATCH_SIZE] {
    let mut sums = [S::f32s::splat(s, 0.0); BATCH_SIZE];
    for (line, taps) in row_window.padded_rows(WINDOW_SIZE).zip(window) {
        for (sum, row_sum) in sums.iter_mut().zip(filter_horizontal_batch(s, line, taps, x)) {
            *sum += row_sum;
        }
    }
    sums
}

#[simd]
fn accumulate_energies<S: Simd>(
    s: S,
    planes: [Plane; 2],
    row_windows: &mut [RowWindow; 2],
    row_sums: &mut [RowSums; 2],
) {
    let (lane_count, (reference_window, distorted_window)) = (S::f32s::LEN, create_windows());
    for y in 0..planes[0].height {
        row_windows
            .iter_mut()
            .zip(planes)
            .for_each(|(row_window, plane)| row_window.advance(s, RowSource::Plane(plane), None, y));
        let [signal, noise] = row_sums.each_mut().map(RowSums::next_row);
        for x in (0..planes[0].width).step_by(BATCH_SIZE * lane_count) {
            let (reference, distorted) = (
                blur_batch(s, &row_windows[0], &reference_window, x),
                blur_batch(s, &row_windows[1], &distorted_window, x),
            );
            for (i, (reference, distorted)) in reference.into_iter().zip(distorted).enumerate() {
                store(reference * reference, signal, x + i * lane_count);
                store((reference - distorted) * (reference - distorted), noise, x + i * lane_count);
            }
        }
    }
}
