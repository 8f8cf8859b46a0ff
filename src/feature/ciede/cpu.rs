//! The CPU kernel. Each stage runs over a whole row segment, which avoids stalls on dependent instructions.

use super::FIXED_POINT_SCALE;
use super::color::{CONSTANTS, compute_delta_e, convert_to_lab, convert_to_linear_rgb};
use crate::feature::{CpuKernel, PassInput};
use crate::picture::Planes;
use crate::simd::*;

const SEGMENT_WIDTH: usize = 256;

/// A row segment as three planar components: Y'CbCr, linear RGB or CIELAB.
#[repr(align(64))]
struct ColorSegment([[f32; SEGMENT_WIDTH]; 3]);

pub struct Kernel<S: Simd>(pub S);

impl<S: Simd> CpuKernel for Kernel<S> {
    fn run(&mut self, frames: &PassInput, accumulators: &mut [u64]) {
        let (s, format) = (self.0, frames.reference.format);
        let [mut reference_samples, mut distorted_colors, mut reference_colors] =
            [(); 3].map(|()| ColorSegment([[0.0; SEGMENT_WIDTH]; 3]));
        for (y, x) in
            (0..format.height).flat_map(|y| (0..format.width).step_by(SEGMENT_WIDTH).map(move |x| (y, x)))
        {
            let (len, mut is_reference_converted) = (SEGMENT_WIDTH.min(format.width - x), false);
            reference_samples.read_samples(s, &frames.reference, x, y, len);
            for (distorted, sum) in frames.distorted.iter().zip(&mut *accumulators) {
                distorted_colors.read_samples(s, distorted, x, y, len);
                if (0..3).all(|plane| reference_samples.0[plane][..len] == distorted_colors.0[plane][..len]) {
                    continue;
                }
                if !std::mem::replace(&mut is_reference_converted, true) {
                    reference_colors.0 = reference_samples.0;
                    reference_colors.convert_to_lab(s, len);
                }
                distorted_colors.convert_to_lab(s, len);
                *sum += sum_delta_e(s, &reference_colors, &distorted_colors, len);
            }
        }
    }

    fn instruction_set(&self) -> &'static str {
        get_instruction_set_name(self.0)
    }
}

impl ColorSegment {
    /// Upsamples chroma by replication, and pads the last vector with black.
    #[simd]
    fn read_samples<S: Simd>(&mut self, s: S, frame: &Planes, x: usize, y: usize, len: usize) {
        for (plane_index, component) in self.0.iter_mut().enumerate() {
            frame.read_upsampled_floats(
                plane_index,
                x,
                y,
                if plane_index == 0 { 16.0 } else { 128.0 },
                &mut component[..len],
            );
            component[len..len.next_multiple_of(S::f32s::LEN)].fill(0.0);
        }
    }

    #[inline(always)]
    fn load_pixels<S: Simd>(&self, s: S, x: usize) -> [S::f32s; 3] {
        [load(s, &self.0[0], x), load(s, &self.0[1], x), load(s, &self.0[2], x)]
    }

    /// Converts the first `len` pixels from Y'CbCr in place.
    #[simd]
    fn convert_to_lab<S: Simd>(&mut self, s: S, len: usize) {
        for x in (0..len).step_by(S::f32s::LEN) {
            let linear_rgb = convert_to_linear_rgb::<S>(self.load_pixels(s, x));
            (0..3).for_each(|i| store(linear_rgb[i], &mut self.0[i], x));
        }
        for x in (0..len).step_by(S::f32s::LEN) {
            let color = convert_to_lab::<S>(self.load_pixels(s, x));
            (0..3).for_each(|i| store(color[i], &mut self.0[i], x));
        }
    }
}

#[simd]
fn sum_delta_e<S: Simd>(
    s: S,
    reference_colors: &ColorSegment,
    distorted_colors: &ColorSegment,
    len: usize,
) -> u64 {
    let mut total = WideAccumulator::new(s);
    for x in (0..len).step_by(S::f32s::LEN) {
        let delta_e = compute_delta_e::<S>(
            reference_colors.load_pixels(s, x),
            distorted_colors.load_pixels(s, x),
            CONSTANTS.parametric_factors,
        );
        let fixed_point: S::i32s = delta_e.mul_add_precise(FIXED_POINT_SCALE, 0.5).to_int();
        total.add(fixed_point.bitcast());
    }
    total.sum()
}
