//! The CPU kernel, which processes horizontally adjacent blocks in the lanes of one SIMD vector.

use super::block::{self, Block};
use super::tables::{CoefficientWeights, compute_weights};
use super::{BLOCK_STRIDE, count_blocks};
use crate::feature::{CpuKernel, PassInput};
use crate::picture::{Plane, Samples};
use crate::simd::*;

const MANTISSA_MASK: u32 = (1 << 23) - 1;

pub struct Kernel<S: Simd> {
    s: S,
    weights: [CoefficientWeights; 3],
    blocks: Box<[Block<S>; 2]>,
    terms: Box<[S::f32s; 64]>,
}

impl<S: Simd> Kernel<S> {
    pub fn new(s: S) -> Self {
        let (blocks, terms) =
            (Box::new([[S::i32s::splat(s, 0); 64]; 2]), Box::new([S::f32s::splat(s, 0.0); 64]));
        Self { s, weights: [0, 1, 2].map(compute_weights), blocks, terms }
    }
}

impl<S: Simd> CpuKernel for Kernel<S> {
    fn run(&mut self, frames: &PassInput, accumulators: &mut [u64]) {
        let (s, [reference, distorted]) = (self.s, &mut *self.blocks);
        for (plane_index, weights) in self.weights.iter().enumerate() {
            let (planes, [blocks_per_row, block_row_count]) =
                (frames.planes(plane_index), count_blocks(frames.reference.format, plane_index));
            for (y, x) in (0..block_row_count)
                .flat_map(|y| (0..blocks_per_row).step_by(S::i32s::LEN).map(move |x| (y, x)))
            {
                let (first_sample, block_count) =
                    ((y * planes[0].width + x) * BLOCK_STRIDE, S::i32s::LEN.min(blocks_per_row - x));
                gather_blocks(s, &planes[0], first_sample, block_count, reference);
                let reference_masking = block::transform_blocks(s, reference, weights);
                for (plane, sum) in planes[1..].iter().zip(accumulators[plane_index..].iter_mut().step_by(3))
                {
                    gather_blocks(s, plane, first_sample, block_count, distorted);
                    let distorted_masking = block::transform_blocks(s, distorted, weights);
                    *sum = accumulate_blocks(
                        s,
                        *sum as u32,
                        [reference, distorted],
                        [reference_masking, distorted_masking],
                        weights,
                        &mut self.terms,
                    )
                    .into();
                }
            }
        }
    }

    fn instruction_set(&self) -> &'static str {
        get_instruction_set_name(self.s)
    }
}

/// Loads `block_count` blocks, starting at `first_sample`. The remaining lanes are zeroed.
#[simd]
fn gather_blocks<S: Simd>(
    s: S,
    plane: &Plane,
    first_sample: usize,
    block_count: usize,
    block: &mut Block<S>,
) {
    match plane.samples {
        Samples::U8(samples) => {
            gather_words::<S, 1>(s, &samples[first_sample..], plane.width, block_count, block)
        }
        Samples::U16(samples) => gather_words::<S, 2>(
            s,
            bytemuck::cast_slice(&samples[first_sample..]),
            plane.width,
            block_count,
            block,
        ),
    }
}

/// Copies 32-bit words into the lanes, then unpacks them into samples.
#[inline(always)]
fn gather_words<S: Simd, const BYTES_PER_SAMPLE: usize>(
    s: S,
    bytes: &[u8],
    width: usize,
    block_count: usize,
    block: &mut Block<S>,
) {
    let mut words = [[[0i32; MAX_LANES / 2]; 4]; 8];
    for (y, words) in words.iter_mut().enumerate() {
        let row =
            &bytes[y * width * BYTES_PER_SAMPLE..][..(block_count * BLOCK_STRIDE + 1) * BYTES_PER_SAMPLE];
        for (lane, samples) in
            (0..S::i32s::LEN).zip(row.windows(8 * BYTES_PER_SAMPLE).step_by(BLOCK_STRIDE * BYTES_PER_SAMPLE))
        {
            for (words, word) in words.iter_mut().zip(samples.as_chunks().0) {
                words[lane] = i32::from_le_bytes(*word);
            }
        }
    }
    for (row, words) in block.as_chunks_mut::<8>().0.iter_mut().zip(&words) {
        for x in 0..8 {
            let word: S::i32s = load(s, &words[x * BYTES_PER_SAMPLE / 4], 0);
            row[x] = (word >> (8 * (x * BYTES_PER_SAMPLE % 4)) as u32) & ((1 << (8 * BYTES_PER_SAMPLE)) - 1);
        }
    }
}

/// Adds the terms of each lane's block, in order, to the `f32` sum with the bits `sum_bits`, and returns its
/// bits.
#[simd]
fn accumulate_blocks<S: Simd>(
    s: S,
    mut sum_bits: u32,
    blocks: [&Block<S>; 2],
    masking_strengths: [S::f32s; 2],
    weights: &CoefficientWeights,
    terms: &mut [S::f32s; 64],
) -> u32 {
    block::compute_error_terms(s, blocks, masking_strengths[0].max(masking_strengths[1]), weights, terms);
    let exponent_bits = sum_bits & !MANTISSA_MASK;
    let mut trial_sums = [
        S::f32s::splat(s, f32::from_bits(exponent_bits)),
        S::f32s::splat(s, f32::from_bits(exponent_bits + 1)),
    ];
    for &term in &*terms {
        trial_sums = [trial_sums[0] + term, trial_sums[1] + term];
    }
    let increments = [
        trial_sums[0].bitcast::<S::u32s>() - exponent_bits,
        trial_sums[1].bitcast::<S::u32s>() - (exponent_bits + 1),
    ];
    for lane in 0..S::u32s::LEN {
        let incremented =
            sum_bits.wrapping_add(if sum_bits % 2 == 0 { increments[0][lane] } else { increments[1][lane] });
        sum_bits =
            if incremented & !MANTISSA_MASK == exponent_bits && sum_bits & !MANTISSA_MASK == exponent_bits {
                incremented
            } else {
                terms.iter().fold(f32::from_bits(sum_bits), |sum, terms| sum + terms[lane]).to_bits()
            };
    }
    sum_bits
}
