//! The CPU kernel.

use crate::feature::{CpuKernel, PassInput};
use crate::picture::{Plane, Samples};
use crate::simd::*;

pub struct Kernel<S: Simd> {
    pub s: S,
    pub plane_count: usize,
}

impl<S: Simd> CpuKernel for Kernel<S> {
    fn run(&mut self, frames: &PassInput, accumulators: &mut [u64]) {
        for (distorted, accumulators) in
            frames.distorted.iter().zip(accumulators.chunks_mut(self.plane_count))
        {
            for (plane, accumulator) in accumulators.iter_mut().enumerate() {
                *accumulator =
                    compute_plane_sse(self.s, &frames.reference.plane(plane), &distorted.plane(plane));
            }
        }
    }

    fn instruction_set(&self) -> &'static str {
        get_instruction_set_name(self.s)
    }
}

#[simd]
fn compute_plane_sse<S: Simd>(s: S, reference: &Plane, distorted: &Plane) -> u64 {
    let depth = reference.depth;
    match (reference.samples, distorted.samples) {
        (Samples::U8(reference), Samples::U8(distorted)) => sum_squared_errors(s, reference, distorted, 8),
        (Samples::U16(reference), Samples::U16(distorted)) => {
            sum_squared_errors(s, reference, distorted, depth)
        }
        _ => unreachable!("the reference and distorted planes have the same bit depth"),
    }
}

/// Sums in 32-bit lanes, over chunks that are too short to overflow at bit depth `depth`.
#[inline(always)]
fn sum_squared_errors<S: Simd, T: Sample>(s: S, reference: &[T], distorted: &[T], depth: u32) -> u64 {
    let step = 2 * S::u16s::LEN;
    // Each step adds four squares to a lane. 16-bit errors do not fit `i16`, and use the scalar loop.
    let chunk_length = step << 30u32.saturating_sub(2 * depth);
    let vectorized_length = if depth <= 15 { reference.len() / step * step } else { 0 };
    let mut total = 0;
    for (reference, distorted) in
        reference[..vectorized_length].chunks(chunk_length).zip(distorted.chunks(chunk_length))
    {
        let mut sum = S::i32s::splat(s, 0);
        for (reference, distorted) in reference.chunks_exact(step).zip(distorted.chunks_exact(step)) {
            for (reference, distorted) in
                T::load_vector_pair(s, reference).into_iter().zip(T::load_vector_pair(s, distorted))
            {
                let error: S::i16s = (reference - distorted).bitcast();
                sum += error.pairwise_dot_product(error);
            }
        }
        total += sum_lanes::<S>(sum.bitcast());
    }
    for (&reference, &distorted) in reference[vectorized_length..].iter().zip(&distorted[vectorized_length..])
    {
        let error = u32::from(reference.into().abs_diff(distorted.into()));
        total += u64::from(error * error);
    }
    total
}
