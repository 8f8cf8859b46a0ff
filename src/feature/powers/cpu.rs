//! The CPU kernel.

use crate::feature::{CpuKernel, PassInput};
use crate::picture::{Plane, Samples};
use crate::simd::*;

pub struct Kernel<S: Simd> {
    pub s: S,
    pub sums_error: bool,
}

impl<S: Simd> CpuKernel for Kernel<S> {
    fn run(&mut self, frames: &PassInput, accumulators: &mut [u64]) {
        let (reference, accumulator_count) =
            (frames.reference.plane(0), accumulators.len() / frames.distorted.len());
        let reference_sums = (!self.sums_error).then(|| sum_plane_powers(self.s, &reference, None));
        for (distorted, accumulators) in
            frames.distorted.iter().zip(accumulators.chunks_mut(accumulator_count))
        {
            let distorted_sums =
                sum_plane_powers(self.s, &distorted.plane(0), self.sums_error.then_some(&reference));
            accumulators
                .iter_mut()
                .zip(reference_sums.into_iter().chain([distorted_sums]).flatten())
                .for_each(|(accumulator, sum)| *accumulator = sum);
        }
    }

    fn instruction_set(&self) -> &'static str {
        get_instruction_set_name(self.s)
    }
}

#[simd]
fn sum_plane_powers<S: Simd>(s: S, plane: &Plane, subtrahend: Option<&Plane>) -> [u64; 2] {
    match (plane.samples, subtrahend.map(|plane| plane.samples)) {
        (Samples::U8(samples), None) => sum_sample_powers(s, samples, None),
        (Samples::U16(samples), None) => sum_sample_powers(s, samples, None),
        (Samples::U8(samples), Some(Samples::U8(subtrahend))) => {
            sum_sample_powers(s, samples, Some(subtrahend))
        }
        (Samples::U16(samples), Some(Samples::U16(subtrahend))) => {
            sum_sample_powers(s, samples, Some(subtrahend))
        }
        _ => unreachable!("the reference and distorted planes have the same bit depth"),
    }
}

#[inline(always)]
fn sum_sample_powers<S: Simd, T: Sample>(s: S, samples: &[T], subtrahend: Option<&[T]>) -> [u64; 2] {
    /// Maximum number of samples per chunk, so that the 32-bit lanes cannot overflow.
    const CHUNK_LENGTH: usize = 16384;
    let step = 2 * S::u16s::LEN;
    let (vectorized_length, mut sums) = (samples.len() / step * step, [0; 2]);
    for start in (0..vectorized_length).step_by(CHUNK_LENGTH) {
        let (mut magnitude_sum, mut square_sum) = (S::u32s::splat(s, 0), WideAccumulator::new(s));
        for index in (start..vectorized_length.min(start + CHUNK_LENGTH)).step_by(step) {
            let subtrahend = match subtrahend {
                Some(subtrahend) => T::load_vector_pair(s, &subtrahend[index..]),
                None => [S::u16s::splat(s, 0); 2],
            };
            for (left, right) in T::load_vector_pair(s, &samples[index..]).into_iter().zip(subtrahend) {
                let magnitude_pairs: S::u32s = (left.max(right) - left.min(right)).bitcast();
                for magnitude in [magnitude_pairs & 0xffff, magnitude_pairs >> 16] {
                    let value = S::f32s::float_from(magnitude.bitcast::<S::i32s>());
                    magnitude_sum += magnitude;
                    square_sum.add((value * value).to_int());
                }
            }
        }
        sums = [sums[0] + sum_lanes::<S>(magnitude_sum), sums[1] + square_sum.sum()];
    }
    for (index, &sample) in samples.iter().enumerate().skip(vectorized_length) {
        let value =
            f32::from(sample.into().abs_diff(subtrahend.map_or(0, |subtrahend| subtrahend[index].into())));
        sums = [sums[0] + value as u64, sums[1] + (value * value) as u64];
    }
    sums
}
