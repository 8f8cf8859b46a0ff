//! Downsampling for the CPU kernel. Both filters use symmetric padding, which repeats the border sample.

use crate::picture::{Plane, Samples};
use crate::simd::*;

/// The low-pass filter of the 9/7 wavelet, from the center outward. Values from libvmaf, see NOTICE.
pub const LOW_PASS_TAPS: [f32; 5] = [0.602914, 0.266846, -0.078201, -0.016828, 0.026727];

/// A picture whose samples are read in the range 0 to 255.
#[derive(Clone, Copy)]
pub enum PictureView<'a> {
    Plane(Plane<'a>),
    /// The samples and the width.
    Floats(&'a [f32], usize),
}

impl PictureView<'_> {
    /// Prefetches `len` samples from column `x` of row `y`, if they exist.
    #[inline(always)]
    pub fn prefetch(&self, x: usize, y: usize, len: usize) {
        let get_range = |width: usize| y * width + x..y * width + x + len;
        match *self {
            Self::Plane(Plane { samples: Samples::U8(samples), width, .. }) => {
                prefetch(samples.get(get_range(width)).unwrap_or(&[]))
            }
            Self::Plane(Plane { samples: Samples::U16(samples), width, .. }) => {
                prefetch(samples.get(get_range(width)).unwrap_or(&[]))
            }
            Self::Floats(samples, width) => prefetch(samples.get(get_range(width)).unwrap_or(&[])),
        }
    }

    /// Fills `out` from column `x` of row `y`.
    #[inline(always)]
    pub fn read_row(&self, x: usize, y: usize, out: &mut [f32]) {
        match *self {
            Self::Plane(plane) => plane.read_floats(x, y, 0.0, out),
            Self::Floats(samples, width) => out.copy_from_slice(&samples[y * width + x..][..out.len()]),
        }
    }
}

#[inline(always)]
fn mirror_symmetric(index: isize, len: usize) -> usize {
    let index = index.max(-1 - index) as usize;
    index.min(2 * len - 1 - index)
}

/// The factor that converts the sum of `factor` x `factor` samples to their mean, in the range 0 to 255.
pub fn compute_box_gain(factor: usize, depth: u32) -> f32 {
    1.0 / (factor * factor) as f32 / (1 << (depth - 8)) as f32
}

#[derive(Default)]
pub struct Downsampler {
    sums: Vec<u32>,
    rows: [Vec<f32>; 9],
    filtered_row: Vec<f32>,
    /// The even and the odd columns of `filtered_row`.
    phases: [Vec<f32>; 2],
}

impl Downsampler {
    #[simd]
    pub fn downsample_box<S: Simd>(
        &mut self,
        s: S,
        plane: &Plane,
        factor: usize,
        width: usize,
        out: &mut [f32],
    ) {
        let (padding, gain) = (factor / 2, compute_box_gain(factor, plane.depth));
        self.sums.resize((padding + plane.width).max(width * factor), 0);
        for (y, out) in out.chunks_exact_mut(width).enumerate() {
            let sums = &mut self.sums[padding..][..plane.width];
            sums.fill(0);
            for y in y * factor..(y + 1) * factor {
                let row_offset = mirror_symmetric(y as isize - padding as isize, plane.height) * plane.width;
                match plane.samples {
                    Samples::U8(samples) => {
                        sums.iter_mut().zip(&samples[row_offset..]).for_each(|(sum, &x)| *sum += u32::from(x))
                    }
                    Samples::U16(samples) => {
                        sums.iter_mut().zip(&samples[row_offset..]).for_each(|(sum, &x)| *sum += u32::from(x))
                    }
                }
            }
            for x in (0..padding).chain(padding + plane.width..self.sums.len()) {
                self.sums[x] =
                    self.sums[padding + mirror_symmetric(x as isize - padding as isize, plane.width)];
            }
            for (out, box_columns) in out.iter_mut().zip(self.sums.chunks_exact(factor)) {
                *out = box_columns.iter().sum::<u32>() as f32 * gain;
            }
        }
    }

    #[simd]
    pub fn downsample_low_pass<S: Simd>(
        &mut self,
        s: S,
        input: PictureView,
        [width, height]: [usize; 2],
        out: &mut [f32],
    ) {
        let (lanes, output_width) = (S::f32s::LEN, width.div_ceil(2));
        for row in self.rows.iter_mut().chain(&mut self.phases).chain([&mut self.filtered_row]) {
            row.resize(width + 8 + 4 * lanes, 0.0);
        }
        let mut next_row = 0;
        for (y, out) in out.chunks_exact_mut(output_width).enumerate() {
            for y in std::mem::replace(&mut next_row, height.min(2 * y + 5))..next_row {
                input.read_row(0, y, &mut self.rows[y % 9][..width]);
            }
            let rows: [&[f32]; 9] =
                std::array::from_fn(
                    |i| &self.rows[mirror_symmetric((2 * y + i) as isize - 4, height) % 9][..],
                );
            for x in (0..width).step_by(lanes) {
                store(
                    apply_low_pass::<S>(
                        #[inline(always)]
                        |i| load(s, rows[i], x),
                    ),
                    &mut self.filtered_row,
                    4 + x,
                );
            }
            for x in (0..4).chain(4 + width..8 + width) {
                self.filtered_row[x] = self.filtered_row[4 + mirror_symmetric(x as isize - 4, width)];
            }
            let [even, odd] = &mut self.phases;
            for x in (0..output_width + 4).step_by(lanes) {
                let phases = load::<S, S::f32s>(s, &self.filtered_row, 2 * x)
                    .deinterleave(load::<S, S::f32s>(s, &self.filtered_row, 2 * x + lanes));
                store(phases.0, even, x);
                store(phases.1, odd, x);
            }
            for x in (0..output_width).step_by(lanes) {
                store(
                    apply_low_pass::<S>(
                        #[inline(always)]
                        |i| load(s, &self.phases[i % 2], x + i / 2),
                    ),
                    &mut self.filtered_row,
                    x,
                );
            }
            out.copy_from_slice(&self.filtered_row[..output_width]);
        }
    }
}

#[inline(always)]
fn apply_low_pass<S: Simd>(load_tap: impl Fn(usize) -> S::f32s) -> S::f32s {
    let mut sum = load_tap(4) * LOW_PASS_TAPS[0];
    for offset in 1..5 {
        sum = (load_tap(4 - offset) + load_tap(4 + offset)).mul_add_precise(LOW_PASS_TAPS[offset], sum);
    }
    sum
}
