//! The CPU kernel. It filters two input rows at a time horizontally into a ring, with the two rows interleaved, so that
//! both passes are pairwise dot products.

use std::array::from_fn;
use std::ops::Range;

use super::filter::Filter;
use super::{PlaneFilters, ResizeParams, get_shifts};
use crate::picture::Samples;
use crate::simd::*;

/// The input samples in a 128-bit block, which is the reach of a byte shuffle.
const BLOCK_SAMPLES: usize = 8;
/// The columns in the widest step of the vertical pass. Tables and strips are padded to a multiple of this.
const COLUMN_ALIGNMENT: usize = 2 * MAX_LANES;
/// As a const parameter, selects the loop for any number of tap pairs and any depth. The unrolled loops require
/// an output depth of at most `MAX_PREROUNDED_DEPTH`.
const ANY_PAIR_COUNT: usize = 0;
/// Up to this output depth, the rounding terms of both passes fit below the bits of a sample that is shifted up to 16
/// bits. Coefficients sum to one, so adding them there gives the same result, and saves an addition per vector.
const MAX_PREROUNDED_DEPTH: u32 = 14;
/// The plane is split into vertical strips if the ring would exceed this size.
const MAX_RING_BYTES: usize = 128 << 10;

/// The filters of a plane, rearranged into pairs of taps.
pub struct CpuFilters {
    horizontal: HorizontalFilter,
    vertical: Vec<VerticalFilter>,
}

/// Two values for each of `MAX_LANES` columns: two consecutive coefficients, or the samples of two rows.
type ColumnPairs = [i16; 2 * MAX_LANES];

/// Where `MAX_LANES` output columns find their input samples.
struct ColumnIndices {
    /// For each column, the input index at which its block starts.
    block_starts: [u16; MAX_LANES],
    /// For each column, the byte indices of its first two samples in that block.
    shuffle_indices: [u8; 4 * MAX_LANES],
}

struct HorizontalFilter {
    pair_count: usize,
    /// The output columns that share a block: 8 for most upscaling, 4 down to half the width, and otherwise 1.
    columns_per_block: usize,
    indices: Vec<ColumnIndices>,
    /// `pair_count` [`ColumnPairs`] for each element of `indices`.
    coefficients: AlignedRow<i16>,
    /// The first input index of each column.
    first_indices: Vec<usize>,
}

impl HorizontalFilter {
    fn new(filter: &Filter) -> Self {
        let (width, pair_count) = (filter.first_indices.len(), filter.tap_count.div_ceil(2));
        let mut first_indices = filter.first_indices.clone();
        first_indices.resize(width.next_multiple_of(COLUMN_ALIGNMENT), first_indices[width - 1]);
        let mut coefficients = AlignedRow::new(2 * pair_count * first_indices.len());
        for x in 0..width {
            for (tap, &coefficient) in filter.get_coefficients(x).iter().enumerate() {
                let pair_index = (x / MAX_LANES * pair_count + tap / 2) * MAX_LANES + x % MAX_LANES;
                coefficients[2 * pair_index + tap % 2] = coefficient;
            }
        }
        let fits_block = |&count: &usize| {
            first_indices.chunks(count).all(|indices| indices[count - 1] + 2 <= indices[0] + BLOCK_SAMPLES)
        };
        let columns_per_block = [8, 4].into_iter().find(fits_block).unwrap_or(1);
        let create_indices = |first_indices: &[usize]| {
            let get_start = |x: usize| first_indices[x - x % columns_per_block];
            ColumnIndices {
                block_starts: from_fn(|x| get_start(x) as u16),
                shuffle_indices: from_fn(|i| (2 * (first_indices[i / 4] - get_start(i / 4)) + i % 4) as u8),
            }
        };
        let indices = first_indices.chunks(MAX_LANES).map(create_indices).collect();
        Self { pair_count, columns_per_block, indices, coefficients, first_indices }
    }
}

struct VerticalFilter {
    /// The ring has this many slots. Input rows 2n and 2n + 1 are in slot n modulo this.
    slot_count: usize,
    /// For each output row, the pairs of input rows that must be in the ring, and its range of `taps`.
    rows: Vec<(Range<usize>, Range<usize>)>,
    taps: Vec<VerticalTap>,
}

/// An even and an odd input row. They share a slot, except in the first tap of an output row that starts at an odd
/// input row: that row is paired with the last one.
#[derive(Clone, Copy)]
struct VerticalTap {
    slots: [u16; 2],
    coefficients: [i16; 2],
}

impl VerticalFilter {
    fn new(filter: &Filter) -> Self {
        let (slot_count, mut rows, mut taps) = (filter.tap_count / 2 + 1, Vec::new(), Vec::new());
        for (y, &first_index) in filter.first_indices.iter().enumerate() {
            let get_coefficient =
                |row: usize| filter.get_coefficients(y).get(row.wrapping_sub(first_index)).map_or(0, |&x| x);
            let end = first_index + filter.tap_count.next_multiple_of(2);
            let create_tap = |odd_row: usize| {
                let rows = [if odd_row == first_index { end - 1 } else { odd_row - 1 }, odd_row];
                VerticalTap {
                    slots: rows.map(|row| (row / 2 % slot_count) as u16),
                    coefficients: rows.map(get_coefficient),
                }
            };
            let (pairs, start) = (first_index / 2..(first_index + filter.tap_count).div_ceil(2), taps.len());
            taps.extend((first_index | 1..end).step_by(2).map(create_tap));
            rows.push((pairs, start..taps.len()));
        }
        Self { slot_count, rows, taps }
    }
}

impl CpuFilters {
    pub fn new(filters: &PlaneFilters) -> Self {
        Self {
            horizontal: HorizontalFilter::new(&filters.horizontal),
            vertical: filters.vertical.iter().map(VerticalFilter::new).collect(),
        }
    }

    /// Resizes field `parity` of the plane `input` into the plane `output`.
    pub fn resize_field(
        &self,
        level: Level,
        parity: usize,
        params: &ResizeParams,
        input: Samples,
        output: &mut [u8],
    ) {
        let (vertical, width) = (&self.vertical[parity], params.output.width as usize);
        let max_strip_width = MAX_RING_BYTES / (size_of::<[i16; 2]>() * vertical.slot_count);
        let strip_width = width.min(max_strip_width).next_multiple_of(COLUMN_ALIGNMENT);
        let line_length = params.input.width as usize + BLOCK_SAMPLES;
        let mut lines = [(); 2].map(|()| AlignedRow::new(line_length));
        let mut ring = AlignedRow::new(2 * strip_width * vertical.slot_count);
        for left in (0..width).step_by(strip_width) {
            let strip = Strip {
                horizontal: &self.horizontal,
                vertical,
                params,
                columns: left..width.min(left + strip_width),
            };
            dispatch!(level, s => resize_strip(s, &strip, input, &mut lines, &mut ring, output));
        }
    }
}

struct Strip<'a> {
    horizontal: &'a HorizontalFilter,
    vertical: &'a VerticalFilter,
    params: &'a ResizeParams,
    /// The output columns.
    columns: Range<usize>,
}

impl ResizeParams {
    fn is_prerounded(&self) -> bool {
        self.output.depth <= MAX_PREROUNDED_DEPTH
    }

    /// The value that is added to an input sample after it is shifted up to 16 bits.
    fn get_sample_offset(&self) -> i16 {
        if self.is_prerounded() { i16::MIN + 1 + (1 << (15 - self.output.depth)) } else { i16::MIN }
    }

    /// The initial value of a sum that is then shifted right by `shift`.
    #[inline(always)]
    fn get_rounding_term<const PAIR_COUNT: usize>(&self, shift: u32) -> i32 {
        if PAIR_COUNT != ANY_PAIR_COUNT || self.is_prerounded() { 0 } else { 1 << shift >> 1 }
    }
}

#[simd]
fn resize_strip<S: Simd>(
    s: S,
    strip: &Strip,
    input: Samples,
    lines: &mut [AlignedRow<i16>; 2],
    ring: &mut [i16],
    output: &mut [u8],
) {
    let Strip { horizontal, vertical, params, columns } = strip;
    let slot_length = 2 * columns.len().next_multiple_of(COLUMN_ALIGNMENT);
    let input_columns = horizontal.first_indices[columns.start]
        ..horizontal.first_indices[columns.end - 1] + params.horizontal_tap_count as usize;
    let mut next_pair = 0;
    for (y, (pairs, tap_range)) in vertical.rows.iter().enumerate() {
        for pair in next_pair.max(pairs.start)..pairs.end {
            for (row, line) in (2 * pair..).zip(lines.iter_mut()) {
                let row = (row as u32).min(params.input.height - 1);
                let start = (params.input.origin + row * params.input.stride) as usize + input_columns.start;
                read_centered(input, start, params, &mut line[input_columns.clone()]);
            }
            let filter_rows = match (horizontal.columns_per_block, horizontal.pair_count) {
                (8, 2) if params.is_prerounded() => filter_horizontal::<S, 8, 2>,
                (8, _) => filter_horizontal::<S, 8, ANY_PAIR_COUNT>,
                (4, 4) if params.is_prerounded() => filter_horizontal::<S, 4, 4>,
                (4, _) => filter_horizontal::<S, 4, ANY_PAIR_COUNT>,
                _ => filter_horizontal::<S, 1, ANY_PAIR_COUNT>,
            };
            let slot = &mut ring[pair % vertical.slot_count * slot_length..][..slot_length];
            filter_rows(s, strip, &lines[0], &lines[1], slot.as_chunks_mut().0);
        }
        next_pair = pairs.end;

        let sample_bytes = params.output.depth.div_ceil(8) as usize;
        let taps = &vertical.taps[tap_range.clone()];
        let is_unrolled = taps.len() == 2 && params.is_prerounded();
        let filter_row = match (sample_bytes, is_unrolled, taps[0].slots[0] != taps[0].slots[1]) {
            (1, true, false) => filter_vertical::<S, 1, 2, false>,
            (1, true, true) => filter_vertical::<S, 1, 2, true>,
            (1, false, _) => filter_vertical::<S, 1, ANY_PAIR_COUNT, true>,
            (_, true, false) => filter_vertical::<S, 2, 2, false>,
            (_, true, true) => filter_vertical::<S, 2, 2, true>,
            (_, false, _) => filter_vertical::<S, 2, ANY_PAIR_COUNT, true>,
        };
        let start = (params.output.origin + y as u32 * params.output.stride) as usize + columns.start;
        let row = &mut output[sample_bytes * start..][..sample_bytes * columns.len()];
        filter_row(s, params, ring.as_chunks().0, taps, row);
    }
}

/// Fills `line` from index `start` of `input`, with the samples shifted up to 16 bits and centered on zero.
#[inline(always)]
fn read_centered(input: Samples, start: usize, params: &ResizeParams, line: &mut [i16]) {
    #[inline(always)]
    fn convert_samples<T: Sample>(samples: &[T], shift: u32, offset: i16, line: &mut [i16]) {
        for (value, &sample) in line.iter_mut().zip(samples) {
            *value = offset.wrapping_add_unsigned(sample.into() << (shift & 15));
        }
    }
    let offset = params.get_sample_offset();
    match input {
        Samples::U8(samples) => convert_samples(&samples[start..], 8, offset, line),
        Samples::U16(samples) => convert_samples(&samples[start..], 16 - params.input.depth, offset, line),
    }
}

/// Filters two lines into `slot`.
#[simd]
fn filter_horizontal<S: Simd, const COLUMNS_PER_BLOCK: usize, const PAIR_COUNT: usize>(
    s: S,
    strip: &Strip,
    even_line: &[i16],
    odd_line: &[i16],
    slot: &mut [ColumnPairs],
) {
    let filter = strip.horizontal;
    let (pair_count, shift) = match PAIR_COUNT {
        ANY_PAIR_COUNT => (filter.pair_count, strip.params.horizontal_shift & 31),
        _ => (PAIR_COUNT, const { get_shifts(MAX_PREROUNDED_DEPTH)[0] }),
    };
    let rounding_term = S::i32s::splat(s, strip.params.get_rounding_term::<PAIR_COUNT>(shift));
    let lines = [even_line, odd_line].map(|line| &line[..strip.params.input.width as usize + BLOCK_SAMPLES]);
    let first_chunk = strip.columns.start / MAX_LANES;
    let coefficients: &[ColumnPairs] = &filter.coefficients.as_chunks().0[first_chunk * pair_count..];
    let tables = filter.indices[first_chunk..].iter().zip(coefficients.chunks_exact(pair_count));
    for ((indices, coefficients), output) in tables.zip(slot) {
        for step in 0..MAX_LANES / S::i16s::LEN {
            let mut sums = [[rounding_term; 2]; 2];
            for pair in 0..pair_count {
                for half in 0..2 {
                    let x = (2 * step + half) * S::i32s::LEN;
                    let coefficients = load(s, &coefficients[pair], 2 * x);
                    for row in 0..2 {
                        let samples = gather_pairs::<S, COLUMNS_PER_BLOCK>(
                            s,
                            lines[row],
                            indices,
                            x,
                            [pair, pair_count],
                        );
                        sums[row][half] = add_dot_product::<S>(sums[row][half], samples, coefficients);
                    }
                }
            }
            let even_row = (sums[0][0] >> shift).saturating_narrow(sums[0][1] >> shift);
            let odd_row = (sums[1][0] >> shift).saturating_narrow(sums[1][1] >> shift);
            let (left, right) = even_row.interleave(odd_row);
            store(left, output, 2 * step * S::i16s::LEN);
            store(right, output, (2 * step + 1) * S::i16s::LEN);
        }
    }
}

/// Loads the two samples under tap pair `pair` for each column from `x`.
#[inline(always)]
fn gather_pairs<S: Simd, const COLUMNS_PER_BLOCK: usize>(
    s: S,
    line: &[i16],
    indices: &ColumnIndices,
    x: usize,
    [pair, pair_count]: [usize; 2],
) -> S::i16s {
    let length = if COLUMNS_PER_BLOCK == 1 { 2 } else { BLOCK_SAMPLES };
    let mut samples = [0; MAX_LANES];
    for i in 0..S::i16s::LEN / length {
        let column = (x + i * length / 2) / COLUMNS_PER_BLOCK * COLUMNS_PER_BLOCK;
        let start = usize::from(indices.block_starts[column]);
        // One bounds check serves all pairs.
        let window = &line[start..start + 2 * (pair_count - 1) + length];
        samples[i * length..][..length].copy_from_slice(&window[2 * pair..2 * pair + length]);
    }
    let samples: S::i16s = load(s, &samples, 0);
    match COLUMNS_PER_BLOCK {
        1 => samples,
        _ => samples.swizzle_dyn_within_blocks(load::<S, S::u8s>(s, &indices.shuffle_indices, 4 * x)),
    }
}

/// The two rows' samples of `COLUMN_ALIGNMENT` columns of a slot.
type RingChunk = [i16; 2 * COLUMN_ALIGNMENT];

/// Writes one `output` row with `SAMPLE_BYTES` per sample. Without `IS_SPLIT`, the first tap must have a single slot.
#[simd]
fn filter_vertical<S: Simd, const SAMPLE_BYTES: usize, const PAIR_COUNT: usize, const IS_SPLIT: bool>(
    s: S,
    params: &ResizeParams,
    ring: &[RingChunk],
    taps: &[VerticalTap],
    output: &mut [u8],
) {
    let local_taps: [VerticalTap; PAIR_COUNT] = from_fn(|i| taps[i]);
    let taps = if PAIR_COUNT == ANY_PAIR_COUNT { taps } else { &local_taps };
    let (params, chunk_bytes) = (*params, COLUMN_ALIGNMENT * SAMPLE_BYTES);
    let chunk_count = output.len().div_ceil(chunk_bytes);
    let mut chunks = output.chunks_exact_mut(chunk_bytes);
    for (index, chunk) in chunks.by_ref().enumerate() {
        filter_vertical_chunk::<S, SAMPLE_BYTES, PAIR_COUNT, IS_SPLIT>(
            s,
            &params,
            ring,
            [index, chunk_count],
            taps,
            chunk,
        );
    }
    let remainder = chunks.into_remainder();
    if !remainder.is_empty() {
        let mut chunk = [0; 2 * COLUMN_ALIGNMENT];
        filter_vertical_chunk::<S, SAMPLE_BYTES, PAIR_COUNT, IS_SPLIT>(
            s,
            &params,
            ring,
            [chunk_count - 1, chunk_count],
            taps,
            &mut chunk,
        );
        remainder.copy_from_slice(&chunk[..remainder.len()]);
    }
}

/// Computes the output of chunk `index` of slots that have `chunk_count` chunks.
#[inline(always)]
fn filter_vertical_chunk<
    S: Simd,
    const SAMPLE_BYTES: usize,
    const PAIR_COUNT: usize,
    const IS_SPLIT: bool,
>(
    s: S,
    params: &ResizeParams,
    ring: &[RingChunk],
    [index, chunk_count]: [usize; 2],
    taps: &[VerticalTap],
    output: &mut [u8],
) {
    let shift = if SAMPLE_BYTES == 1 { const { get_shifts(8)[1] } } else { params.vertical_shift & 31 };
    for step in 0..MAX_LANES / S::i16s::LEN {
        let mut sums = [S::i32s::splat(s, params.get_rounding_term::<PAIR_COUNT>(shift)); 4];
        for (tap_index, tap) in taps.iter().enumerate() {
            let get_chunk = |parity: usize| &ring[usize::from(tap.slots[parity]) * chunk_count + index];
            let coefficients = S::u32s::splat(s, bytemuck::cast(tap.coefficients)).bitcast();
            for i in 0..4 {
                let offset = (4 * step + i) * S::i16s::LEN;
                let mut samples = load(s, get_chunk(1), offset);
                if IS_SPLIT && tap_index == 0 {
                    samples = blend_even_odd::<S>(load(s, get_chunk(0), offset), samples);
                }
                sums[i] = add_dot_product::<S>(sums[i], samples, coefficients);
            }
        }
        sums.iter_mut().for_each(|sum| *sum >>= shift);
        if SAMPLE_BYTES == 1 {
            store(narrow_to_i8::<S>(sums).bitcast::<S::u8s>() ^ 0x80, output, step * S::u8s::LEN);
        } else {
            let min = i16::MIN >> ((16 - params.output.depth) & 15);
            for i in 0..2 {
                let samples = sums[2 * i].saturating_narrow(sums[2 * i + 1]).max(min).min(!min) - min;
                store(samples.bitcast::<S::u8s>(), output, (2 * step + i) * S::u8s::LEN);
            }
        }
    }
}
