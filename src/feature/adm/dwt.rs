//! One level of the Daubechies-2 DWT, computed row by row.
//!
//! Values are split into signed 16-bit halves, so that one pairwise dot product applies two taps. The values
//! of scale 0 and the input of scale 1 fit in the low half.

use super::SUBBAND_COUNT;
use super::geometry::Axis;
use crate::picture::{Edge, Plane};
use crate::simd::*;

/// Low-pass and high-pass taps, with 15 fraction bits.
pub const DWT_TAPS: [[i16; 4]; 2] = [[15826, 27411, 7345, -4240], [-4240, -7345, 27411, -15826]];
/// The right shifts after each scale's vertical and horizontal pass.
pub const DWT_SHIFTS: [[u32; 2]; 4] = [[16, 16], [0, 15], [16, 16], [16, 15]];

/// The buffer index of a row's first computed coefficient, which leaves padding for the mirrored column
/// before it.
pub const ROW_ORIGIN: usize = 16;

/// Two 32-bit values per lane, split into their low and high 16-bit halves.
#[derive(Clone, Copy)]
struct SplitPairs<S: Simd> {
    low: S::i16s,
    high: S::i16s,
}

impl<S: Simd> SplitPairs<S> {
    #[inline(always)]
    fn new(a: S::i32s, b: S::i32s) -> Self {
        Self {
            low: interleave_low_halves::<S>(a, b),
            high: interleave_high_halves::<S>(a + 32768, b + 32768),
        }
    }
}

/// Returns the low-pass and the high-pass output for four inputs.
#[inline(always)]
fn apply_filter_pair<S: Simd>(
    taps: &[[S::i16s; 2]; 2],
    [a, b]: [SplitPairs<S>; 2],
    has_high_halves: bool,
    shift: u32,
) -> [S::i32s; 2] {
    let mut output = [a.low.bitcast(); 2];
    for (output, [first, second]) in output.iter_mut().zip(*taps) {
        *output =
            (a.low.pairwise_dot_product(first) + b.low.pairwise_dot_product(second) + ((1 << shift) >> 1))
                >> shift;
        if has_high_halves {
            *output +=
                (a.high.pairwise_dot_product(first) + b.high.pairwise_dot_product(second)) << (16 - shift);
        }
    }
    output
}

/// The two input rows that the next output row reuses, for even and for odd columns.
type PreviousRows<S> = Vec<[SplitPairs<S>; 2]>;

/// The DWT state of one scale of one picture.
pub struct DwtLevel<S: Simd> {
    taps: [[S::i16s; 2]; 2],
    /// The number of computed columns.
    width: usize,
    previous_rows: PreviousRows<S>,
    samples: [AlignedRow<u16>; 2],
    /// The vertical pass's `[low-pass, high-pass][low halves, high halves]`.
    vertical_output: [[AlignedRow<i16>; 2]; 2],
    /// The last two rows of the approximation subband, indexed by `y % 2`.
    approximation: [AlignedRow<i32>; 2],
    /// The current row of each detail subband.
    pub detail_subbands: [AlignedRow<i32>; SUBBAND_COUNT],
}

/// The input of a DWT level.
pub enum DwtInput<'a, S: Simd> {
    LumaPlane(&'a Plane<'a>),
    /// The next finer level, with its column and row axes.
    FinerScale(&'a DwtLevel<S>, &'a Axis, &'a Axis),
}

impl<S: Simd> DwtLevel<S> {
    pub fn new(s: S, columns: &Axis) -> Self {
        let width = columns.computed.len();
        let zero = S::i32s::splat(s, 0);
        Self {
            taps: DWT_TAPS.map(|[a, b, c, d]| [splat_tap_pair(s, a, b), splat_tap_pair(s, c, d)]),
            width,
            previous_rows: vec![[SplitPairs::new(zero, zero); 2]; (2 * width + 2).div_ceil(S::i16s::LEN)],
            samples: std::array::from_fn(|_| AlignedRow::new(2 * width)),
            vertical_output: std::array::from_fn(|_| std::array::from_fn(|_| AlignedRow::new(2 * width))),
            approximation: std::array::from_fn(|_| AlignedRow::new(ROW_ORIGIN + width)),
            detail_subbands: std::array::from_fn(|_| AlignedRow::new(ROW_ORIGIN + width)),
        }
    }

    /// Reads input rows `2 * y + 1` and `2 * y + 2`, which complete output row `y`.
    ///
    /// The first call of a frame, for the row before the computed region, only fills `previous_rows`. Without
    /// `HAS_DETAILS`, only the approximation subband is computed.
    #[simd]
    pub fn compute_row<const SCALE: usize, const HAS_DETAILS: bool>(
        &mut self,
        s: S,
        input: DwtInput<S>,
        columns: &Axis,
        y: isize,
    ) {
        let (i16_lanes, i32_lanes) = (S::i16s::LEN, S::i32s::LEN);
        let (left, len) = (2 * columns.computed.start as isize - 1, self.previous_rows.len() * i16_lanes);
        let (mut samples, mut coefficients): ([&[u16]; 2], [&[i32]; 2]) = Default::default();
        for (row, sample_row) in self.samples.iter_mut().enumerate() {
            let y = 2 * y + 1 + row as isize;
            match input {
                DwtInput::LumaPlane(plane) => {
                    plane.read_line(y, left, Edge::Symmetric, &mut sample_row[..2 * self.width + 2]);
                    samples[row] = &sample_row[..len];
                }
                DwtInput::FinerScale(finer, columns, rows) => {
                    let start = (ROW_ORIGIN as isize + left) as usize - columns.computed.start;
                    coefficients[row] =
                        &finer.approximation[Edge::Symmetric.mirror_index(y, rows.len) % 2][start..][..len];
                }
            }
        }

        let (taps, filter_count) = (self.taps, if HAS_DETAILS { 2 } else { 1 });
        let vertical_output =
            self.vertical_output.each_mut().map(|halves| halves.each_mut().map(|row| &mut row[..len]));
        for (vector_index, previous_rows) in self.previous_rows.iter_mut().enumerate() {
            let x = vector_index * i16_lanes;
            let current_rows = if SCALE == 0 {
                let [even, odd] = interleave_rows::<S>(load(s, samples[0], x), load(s, samples[1], x));
                [
                    SplitPairs { low: even ^ i16::MIN, ..previous_rows[0] },
                    SplitPairs { low: odd ^ i16::MIN, ..previous_rows[1] },
                ]
            } else {
                let top = load::<S, S::i32s>(s, coefficients[0], x).deinterleave(load::<S, S::i32s>(
                    s,
                    coefficients[0],
                    x + i32_lanes,
                ));
                let bottom = load::<S, S::i32s>(s, coefficients[1], x).deinterleave(load::<S, S::i32s>(
                    s,
                    coefficients[1],
                    x + i32_lanes,
                ));
                [SplitPairs::new(top.0, bottom.0), SplitPairs::new(top.1, bottom.1)]
            };
            let even = apply_filter_pair(
                &taps,
                [previous_rows[0], current_rows[0]],
                SCALE > 1,
                DWT_SHIFTS[SCALE][0],
            );
            let odd = apply_filter_pair(
                &taps,
                [previous_rows[1], current_rows[1]],
                SCALE > 1,
                DWT_SHIFTS[SCALE][0],
            );
            for i in 0..2 {
                previous_rows[i].low = current_rows[i].low;
                if SCALE > 1 {
                    previous_rows[i].high = current_rows[i].high;
                }
            }
            for i in 0..filter_count {
                let pairs = SplitPairs::<S>::new(even[i], odd[i]);
                store(pairs.low, vertical_output[i][0], x);
                if SCALE > 0 {
                    store(pairs.high, vertical_output[i][1], x);
                }
            }
        }

        let vector_count = self.width.div_ceil(i32_lanes);
        let vertical_output = self
            .vertical_output
            .each_ref()
            .map(|halves| halves.each_ref().map(|row| &row[..vector_count * i16_lanes + 2]));
        let [horizontal, vertical, diagonal] = &mut self.detail_subbands;
        let mut subbands = [&mut self.approximation[y as usize % 2], vertical, horizontal, diagonal]
            .map(|subband| &mut subband[ROW_ORIGIN - 1..]);
        for (vertical_filter, [low, high]) in vertical_output.into_iter().enumerate().take(filter_count) {
            let [low_pass, high_pass] = &mut subbands[2 * vertical_filter..][..2] else { unreachable!() };
            let outputs =
                low_pass[1..].chunks_exact_mut(i32_lanes).zip(high_pass[1..].chunks_exact_mut(i32_lanes));
            let first_pairs = low.chunks_exact(i16_lanes).zip(high.chunks_exact(i16_lanes));
            let second_pairs = low[2..].chunks_exact(i16_lanes).zip(high[2..].chunks_exact(i16_lanes));
            for ((low_pass, high_pass), (first, second)) in outputs.zip(first_pairs.zip(second_pairs)) {
                let first = SplitPairs::<S> { low: load(s, first.0, 0), high: load(s, first.1, 0) };
                let second = SplitPairs::<S> { low: load(s, second.0, 0), high: load(s, second.1, 0) };
                let output = apply_filter_pair(&taps, [first, second], SCALE > 0, DWT_SHIFTS[SCALE][1]);
                output[0].store_slice(low_pass);
                if HAS_DETAILS {
                    output[1].store_slice(high_pass);
                }
            }
        }
        // Mirrored padding, which is read only where the computed columns reach the edge of the subband.
        for subband in subbands {
            subband[0] = subband[2];
            subband[self.width + 1] = subband[self.width];
            subband[self.width + 2] = subband[self.width - 1];
        }
    }
}
