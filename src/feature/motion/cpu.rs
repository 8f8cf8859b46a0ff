//! The CPU kernel.

use std::array::from_fn;

use super::TAPS;
use crate::feature::{CpuKernel, PassInput};
use crate::picture::{Edge, Plane, Samples};
use crate::simd::*;

/// Maximum bit depth at which the sum of two differences fits 16 bits. Deeper samples are split into bytes.
const MAX_UNSPLIT_DEPTH: u32 = 14;
/// Padding before a vertically filtered row, for its mirrored columns.
const MARGIN: usize = 16;

pub struct Kernel<S: Simd> {
    s: S,
    frame_distances: Vec<usize>,
    rows: Option<RowBuffers>,
}

struct RowBuffers {
    /// Ring buffers of five rows of frame differences: of the samples or their high bytes, and of their low
    /// bytes.
    differences: [[AlignedRow<i16>; 5]; 2],
    /// The even and the odd columns of the last two vertically filtered rows.
    blurred: [[AlignedRow<i32>; 2]; 2],
}

impl<S: Simd> Kernel<S> {
    pub fn new(s: S, frame_distances: Vec<usize>) -> Self {
        Self { s, frame_distances, rows: None }
    }
}

impl<S: Simd> CpuKernel for Kernel<S> {
    fn run(&mut self, frames: &PassInput, accumulators: &mut [u64]) {
        let width = frames.reference.format.width;
        let rows = self.rows.get_or_insert_with(|| RowBuffers {
            differences: from_fn(|_| from_fn(|_| AlignedRow::new(width))),
            blurred: from_fn(|_| from_fn(|_| AlignedRow::new(MARGIN + width / 2))),
        });
        for (index, frame_distance) in self.frame_distances.iter().enumerate() {
            if let Some(previous) = frames.history.get(frame_distance - 1) {
                let sad = compute_blurred_sad(self.s, &previous.plane(0), &frames.reference.plane(0), rows);
                accumulators
                    .iter_mut()
                    .skip(index)
                    .step_by(self.frame_distances.len())
                    .for_each(|accumulator| *accumulator = sad);
            }
        }
    }

    fn instruction_set(&self) -> &'static str {
        get_instruction_set_name(self.s)
    }
}

/// The rounded five-tap blur of 17-bit values, as the center value `x2` plus weighted differences from it.
///
/// The exact sum needs 33 bits, so it is computed divided by 4. The inner tap is a multiple of 4, and the
/// bits that the outer product loses cannot affect the result.
#[inline(always)]
fn apply_blur<S: Simd>([x0, x1, x2, x3, x4]: [S::i32s; 5]) -> S::i32s {
    let (outer, inner) = (x0 + x4 - (x2 + x2), x1 + x3 - (x2 + x2));
    x2 + ((((outer * TAPS[0]) >> 2) + inner * (TAPS[1] / 4) + 8192) >> 14)
}

#[inline(always)]
fn subtract_rows<T: Copy>(
    previous: &[T],
    current: &[T],
    output: &mut [i16],
    extract_bits: impl Fn(T) -> u16,
) {
    for ((output, &previous), &current) in output.iter_mut().zip(previous).zip(current) {
        *output = extract_bits(previous).wrapping_sub(extract_bits(current)) as i16;
    }
}

/// Filters five rows vertically. Returns the unrounded even and odd columns of the vector at `offset`.
#[inline(always)]
fn filter_vertical<S: Simd>(
    s: S,
    rows: &[&[i16]; 5],
    offset: usize,
    [side_taps, even_center_tap, odd_center_tap]: [S::i16s; 3],
) -> [S::i32s; 2] {
    let outer = load::<S, S::i16s>(s, rows[0], offset) + load::<S, S::i16s>(s, rows[4], offset);
    let inner = load::<S, S::i16s>(s, rows[1], offset) + load::<S, S::i16s>(s, rows[3], offset);
    let (pairs, center) =
        (interleave_rows::<S>(outer.bitcast(), inner.bitcast()), load::<S, S::i16s>(s, rows[2], offset));
    [
        pairs[0].pairwise_dot_product(side_taps) + center.pairwise_dot_product(even_center_tap),
        pairs[1].pairwise_dot_product(side_taps) + center.pairwise_dot_product(odd_center_tap),
    ]
}

/// Filters one row horizontally and sums the absolute values. `valid_masks` applies to the last vector of the
/// even and of the odd columns.
#[inline(always)]
fn sum_filtered_row<S: Simd>(
    s: S,
    [even, odd]: &[AlignedRow<i32>; 2],
    half_length: usize,
    valid_masks: [S::i32s; 2],
) -> u64 {
    let lane_count = S::i32s::LEN;
    let (even, odd) = (&even[MARGIN - 1..][..half_length + 2], &odd[MARGIN - 1..][..half_length + 2]);
    let [mut sum, mut last_even, mut last_odd] = [S::i32s::splat(s, 0); 3];
    for block in 0..half_length / lane_count {
        let (even, odd) =
            (&even[block * lane_count..][..lane_count + 2], &odd[block * lane_count..][..lane_count + 2]);
        let (x1, x2, x3, x4) = (load(s, odd, 0), load(s, even, 1), load(s, odd, 1), load(s, even, 2));
        sum += last_even + last_odd;
        last_even = apply_blur::<S>([load(s, even, 0), x1, x2, x3, x4]).abs();
        last_odd = apply_blur::<S>([x1, x2, x3, x4, load(s, odd, 2)]).abs();
    }
    sum_lanes::<S>((sum + (last_even & valid_masks[0]) + (last_odd & valid_masks[1])).bitcast())
}

#[simd]
fn compute_blurred_sad<S: Simd>(s: S, previous: &Plane, current: &Plane, rows: &mut RowBuffers) -> u64 {
    let (width, height, depth, lane_count) = (current.width, current.height, current.depth, S::i16s::LEN);
    let padded_width = width.next_multiple_of(lane_count);
    let valid_masks = [0, 1].map(|parity| {
        S::i32s::from_fn(s, |lane| -i32::from(padded_width - lane_count + 2 * lane + parity < width))
    });
    let [outer, inner, center] = [0, 1, 2].map(|tap| TAPS[tap] as i16);
    let taps = [splat_tap_pair(s, outer, inner), splat_tap_pair(s, center, 0), splat_tap_pair(s, 0, center)];
    let rounding = 1 << (depth - 1);
    let mut total = 0;
    for input_row in 0..height + 3 {
        if input_row < height {
            let offset = input_row * width;
            let [high, low] = rows.differences.each_mut().map(|ring| &mut ring[input_row % 5][..width]);
            match (previous.samples, current.samples) {
                (Samples::U8(previous), Samples::U8(current)) => {
                    subtract_rows(&previous[offset..], &current[offset..], high, u16::from)
                }
                (Samples::U16(previous), Samples::U16(current)) if depth <= MAX_UNSPLIT_DEPTH => {
                    subtract_rows(&previous[offset..], &current[offset..], high, |sample| sample)
                }
                (Samples::U16(previous), Samples::U16(current)) => {
                    subtract_rows(&previous[offset..], &current[offset..], high, |sample| sample >> 8);
                    subtract_rows(&previous[offset..], &current[offset..], low, |sample| sample & 255);
                }
                _ => unreachable!("all frames of a stream have the same bit depth"),
            }
        }
        // Filter the preceding row: unaligned loads from the row that was just stored would cause a
        // store-forwarding stall.
        if input_row > 2 {
            total += sum_filtered_row(s, &rows.blurred[(input_row + 1) % 2], padded_width / 2, valid_masks);
        }
        if !(2..height + 2).contains(&input_row) {
            continue;
        }
        let slots =
            [4, 3, 2, 1, 0].map(|age| Edge::Reflect.mirror_index(input_row as isize - age, height) % 5);
        let [high, low] =
            rows.differences.each_ref().map(|ring| slots.map(|slot| &ring[slot][..padded_width]));
        let blurred =
            rows.blurred[input_row % 2].each_mut().map(|row| &mut row[..MARGIN + padded_width / 2 + 1]);
        for block in 0..padded_width / lane_count {
            let (mut sums, mut shift) = (filter_vertical(s, &high, block * lane_count, taps), depth);
            let mut addends = [S::i32s::splat(s, rounding); 2];
            if depth > MAX_UNSPLIT_DEPTH {
                let low = filter_vertical(s, &low, block * lane_count, taps);
                (addends, shift) = ([(low[0] + rounding) >> 8, (low[1] + rounding) >> 8], depth - 8);
            }
            for i in 0..2 {
                sums[i] = (sums[i] + addends[i]) >> shift;
                store(sums[i], blurred[i], MARGIN + block * lane_count / 2);
            }
        }
        let (first, last) = (2 * MARGIN, 2 * MARGIN + width - 1);
        for distance in 1..=2 {
            for (target, source) in [(first - distance, first + distance), (last + distance, last - distance)]
            {
                blurred[target % 2][target / 2] = blurred[source % 2][source / 2];
            }
        }
    }
    total
}
