//! Separable Gaussian filters of samples and of their products, over one strip of columns.
//!
//! Every value is stored as 16-bit halves with a bias of -32768, so that one signed pairwise dot product
//! applies two taps. A window sums to 65536, so a filtered half has a bias of -2^31. Columns are stored as
//! `[even, odd]` vectors, which the dot products produce without a shuffle, and rows are processed in pairs.
//! A block is the columns of one vector of 16-bit samples.

use std::hint::black_box;

use crate::simd::*;

/// Padding columns on each side of a strip: the radius of the widest window.
pub const MARGIN: usize = 8;
/// Width of a strip with its margins, small enough for the ring buffers to fit the L2 cache.
const PADDED_WIDTH: usize = 512;
/// Number of columns that one strip scores.
pub const STRIP_WIDTH: usize = PADDED_WIDTH - 2 * MARGIN;
/// Length of a line buffer, padded so that whole vectors can be loaded past the last column.
pub const LINE_LENGTH: usize = PADDED_WIDTH + MAX_LANES;
/// Number of row pairs that the widest window covers for four output rows. The vertical filter computes four
/// rows at once to share the loads from the ring buffer.
const RING_SLOT_COUNT: usize = 10;

/// `N` tap pairs, each in two phases: for the first and for the second of two adjacent outputs.
pub type Taps<S, const N: usize> = [[<S as Simd>::i16s; 2]; N];

/// Two rows of a block: `[top even, top odd, bottom even, bottom odd]` columns.
pub type Tile<S> = [<S as Simd>::i32s; 4];

/// For each block, a ring buffer of the latest row pairs. A slot holds the even and the odd columns.
type Ring<S> = Vec<[[<S as Simd>::i16s; 2]; RING_SLOT_COUNT]>;

#[derive(Clone, Copy)]
#[repr(align(64))]
pub struct Line<T>(pub [T; LINE_LENGTH]);

/// The right shift of a window's taps: 1 for the three-tap window, whose center tap exceeds 15 bits, else 0.
const fn get_tap_shift(tap_pair_count: usize) -> u32 {
    (tap_pair_count == 2) as u32
}

#[inline(always)]
pub fn splat_taps<S: Simd, const N: usize>(s: S, window: &[u16]) -> Taps<S, N> {
    let get_tap = |i: usize| window.get(i).map_or(0, |tap| (tap >> get_tap_shift(N)) as i16);
    let mut taps = [[S::i16s::splat(s, 0); 2]; N];
    for k in 0..N {
        taps[k] = [
            splat_tap_pair(s, get_tap(2 * k), get_tap(2 * k + 1)),
            splat_tap_pair(s, get_tap((2 * k).wrapping_sub(1)), get_tap(2 * k)),
        ];
    }
    taps
}

/// Computes two adjacent outputs for each of four inputs, from `N` sample pairs, in either direction.
#[inline(always)]
fn convolve<S: Simd, const N: usize>(
    taps: &Taps<S, N>,
    load_pair: impl Fn(usize, usize) -> S::i16s,
) -> [[S::i32s; 2]; 4] {
    // This loop is load-bound. If it knows the length, the optimizer reassociates a long sum and loads every
    // sample twice; with `black_box`, eight sums stay in registers and share each load. The fused dot
    // products of AVX-512 are never reassociated, and their taps stay in registers too.
    let taps = if N > 3 && S::i16s::LEN < MAX_LANES { black_box(&taps[..]) } else { taps };
    let mut sums = [[taps[0][0].bitcast(); 2]; 4];
    for (input, sums) in sums.iter_mut().enumerate() {
        *sums = [
            load_pair(input, 0).pairwise_dot_product(taps[0][0]),
            load_pair(input, 0).pairwise_dot_product(taps[0][1]),
        ];
    }
    for (k, taps) in (1..N).zip(&taps[1..]) {
        for (input, sums) in sums.iter_mut().enumerate() {
            let samples = load_pair(input, k);
            *sums = [
                add_dot_product::<S>(sums[0], samples, taps[0]),
                add_dot_product::<S>(sums[1], samples, taps[1]),
            ];
        }
    }
    for sum in sums.as_flattened_mut() {
        *sum <<= get_tap_shift(N);
    }
    sums
}

/// Filters one block vertically. Returns the even and odd columns of four rows.
#[inline(always)]
fn convolve_vertical<S: Simd, const N: usize>(
    taps: &Taps<S, N>,
    slots: &[[S::i16s; 2]; RING_SLOT_COUNT],
    position: &RingPosition,
) -> [[S::i32s; 2]; 4] {
    let [upper_even, upper_odd, lower_even, lower_odd] = convolve::<S, N>(
        taps,
        #[inline(always)]
        |input, k| slots[position.slot_order[k + input / 2]][input % 2],
    );
    [
        [upper_even[0], upper_odd[0]],
        [upper_even[1], upper_odd[1]],
        [lower_even[0], lower_odd[0]],
        [lower_even[1], lower_odd[1]],
    ]
}

/// Filters four blocks horizontally, each given as `(line, block index)`. Returns their even and odd columns.
#[inline(always)]
fn convolve_horizontal<S: Simd, const N: usize>(
    s: S,
    taps: &Taps<S, N>,
    blocks: [(&Line<i16>, usize); 4],
) -> [[S::i32s; 2]; 4] {
    let mut windows: [&[i16]; 4] = Default::default();
    for (window, (line, block)) in windows.iter_mut().zip(blocks) {
        // The modulo does not change the index, but lets the compiler remove the bounds checks.
        *window =
            &line.0[block * S::i16s::LEN % PADDED_WIDTH + MARGIN - (N - 1)..][..S::i16s::LEN + 2 * (N - 1)];
    }
    convolve::<S, N>(
        taps,
        #[inline(always)]
        |input, k| load(s, windows[input], 2 * k),
    )
}

/// Converts a filtered low half to units of the high half, with rounding, and removes its bias.
#[inline(always)]
fn round_low_half<S: Simd>(low: S::i32s) -> S::i32s {
    ((low + (i32::MIN + 32768)).bitcast::<S::u32s>() >> 16).bitcast()
}

#[inline(always)]
fn store_block<S: Simd>(values: S::i16s, line: &mut Line<i16>, block: usize) {
    store(values, &mut line.0, block * S::i16s::LEN % PADDED_WIDTH);
}

fn allocate_ring<S: Simd>(s: S) -> Ring<S> {
    vec![[[S::i16s::splat(s, 0); 2]; RING_SLOT_COUNT]; PADDED_WIDTH / S::i16s::LEN]
}

/// Allocates one tile for each block of a strip.
pub fn allocate_tiles<S: Simd>(s: S) -> Vec<Tile<S>> {
    vec![[S::i32s::splat(s, 0); 4]; PADDED_WIDTH / S::i16s::LEN]
}

/// The block counts and ring buffer slots for one input row pair.
pub struct RingPosition {
    /// Number of blocks, including the margins.
    pub padded_block_count: usize,
    /// Number of scored blocks.
    pub block_count: usize,
    /// The slot of the input row pair.
    newest_slot: usize,
    /// The slot indices, oldest first.
    slot_order: [usize; RING_SLOT_COUNT],
}

impl RingPosition {
    /// The position for row pair `pair_index` of a strip of `width` columns, with a window of `N` tap pairs.
    #[inline(always)]
    pub fn new<S: Simd, const N: usize>(width: usize, pair_index: usize) -> Self {
        Self {
            padded_block_count: (width + 2 * MARGIN).div_ceil(S::i16s::LEN),
            block_count: width.div_ceil(S::i16s::LEN),
            newest_slot: pair_index % (N + 1),
            slot_order: std::array::from_fn(|k| (pair_index + 1 + k) % (N + 1)),
        }
    }
}

/// Computes the local mean (μ) of one plane.
pub struct MeanFilter<S: Simd> {
    ring: Ring<S>,
    /// The two current row pairs after the vertical filter.
    lines: [[Line<i16>; 2]; 2],
    /// The top row of each current pair after the vertical filter with the next scale's window.
    downsampling_lines: [Line<i16>; 2],
    /// The local means of one current row pair, scaled to unsigned 32 bits.
    pub tiles: Vec<Tile<S>>,
}

impl<S: Simd> MeanFilter<S> {
    pub fn new(s: S) -> Self {
        let line_pair = [Line([0; LINE_LENGTH]); 2];
        Self {
            ring: allocate_ring(s),
            lines: [line_pair; 2],
            downsampling_lines: line_pair,
            tiles: allocate_tiles(s),
        }
    }

    /// Stores the next two rows in the ring buffer, two blocks at a time, with samples shifted left by
    /// `shift`.
    #[inline(always)]
    pub fn push_rows<T: Sample>(
        &mut self,
        s: S,
        position: &RingPosition,
        [top, bottom]: [&[T]; 2],
        shift: u32,
    ) {
        let rows = top.chunks_exact(2 * S::i16s::LEN).zip(bottom.chunks_exact(2 * S::i16s::LEN));
        let block_pairs = &mut self.ring.as_chunks_mut::<2>().0[..position.padded_block_count.div_ceil(2)];
        for (blocks, (top, bottom)) in block_pairs.iter_mut().zip(rows) {
            let (top, bottom) = (T::load_vector_pair(s, top), T::load_vector_pair(s, bottom));
            for i in 0..2 {
                let [even, odd] = interleave_rows::<S>(top[i] << shift, bottom[i] << shift);
                blocks[i][position.newest_slot] = [even ^ i16::MIN, odd ^ i16::MIN];
            }
        }
    }

    #[simd]
    pub fn filter_vertical<const N: usize>(&mut self, s: S, position: &RingPosition, taps: &Taps<S, N>) {
        for (block, slots) in self.ring[..position.padded_block_count].iter().enumerate() {
            let sums = convolve_vertical::<S, N>(taps, slots, position);
            for (line, &[even, odd]) in self.lines.as_flattened_mut().iter_mut().zip(&sums) {
                store_block::<S>(interleave_high_halves::<S>(even + 32768, odd + 32768), line, block);
            }
        }
    }

    /// Computes `tiles` for current row pair `pair_index` (0 or 1).
    #[simd]
    pub fn filter_horizontal<const N: usize>(
        &mut self,
        s: S,
        position: &RingPosition,
        taps: &Taps<S, N>,
        pair_index: usize,
    ) {
        let [top, bottom] = &self.lines[pair_index];
        for (index, tiles) in
            self.tiles.as_chunks_mut::<2>().0[..position.block_count.div_ceil(2)].iter_mut().enumerate()
        {
            let (left, right) = (2 * index, 2 * index + 1);
            let sums =
                convolve_horizontal(s, taps, [(top, left), (bottom, left), (top, right), (bottom, right)]);
            for (mean, sum) in tiles.as_flattened_mut().iter_mut().zip(sums.as_flattened()) {
                *mean = *sum ^ i32::MIN;
            }
        }
    }

    /// Filters the top row of each current pair vertically with the next scale's window of `M` tap pairs.
    #[simd]
    pub fn downsample_vertical<const N: usize, const M: usize>(
        &mut self,
        s: S,
        position: &RingPosition,
        taps: &Taps<S, M>,
    ) {
        let (slot_order, phase) = (&position.slot_order[(N - M) / 2..], (N - M) % 2);
        for (block, slots) in self.ring[..position.padded_block_count].iter().enumerate() {
            for (pair_index, line) in self.downsampling_lines.iter_mut().enumerate() {
                let [mut even, mut odd] = [S::i32s::splat(s, 0); 2];
                for k in 0..M {
                    even = add_dot_product::<S>(even, slots[slot_order[k + pair_index]][0], taps[k][phase]);
                    odd = add_dot_product::<S>(odd, slots[slot_order[k + pair_index]][1], taps[k][phase]);
                }
                store_block::<S>(
                    interleave_high_halves::<S>(
                        (even << get_tap_shift(M)) + 32768,
                        (odd << get_tap_shift(M)) + 32768,
                    ),
                    line,
                    block,
                );
            }
        }
    }

    /// Filters `downsampling_lines[pair_index]` horizontally and decimates it by 2 into a row of the next
    /// scale.
    #[simd]
    pub fn downsample_horizontal<const M: usize>(
        &self,
        s: S,
        taps: &Taps<S, M>,
        pair_index: usize,
        output: &mut [u16],
    ) {
        let lane_count = S::i16s::LEN;
        for (index, output) in output.chunks_mut(lane_count).enumerate() {
            let window = &self.downsampling_lines[pair_index].0
                [2 * index * lane_count % PADDED_WIDTH + MARGIN - (M - 1)..];
            let [mut left, mut right] = [S::i32s::splat(s, 0); 2];
            for k in 0..M {
                left = add_dot_product::<S>(left, load(s, window, 2 * k), taps[k][0]);
                right = add_dot_product::<S>(right, load(s, window, lane_count + 2 * k), taps[k][0]);
            }
            let (left, right) =
                (((left << get_tap_shift(M)) + 32768) >> 16, ((right << get_tap_shift(M)) + 32768) >> 16);
            let samples: S::u16s = (left.saturating_narrow(right) ^ i16::MIN).bitcast();
            if output.len() == lane_count {
                samples.store_slice(output);
            } else {
                output.copy_from_slice(&samples.as_slice()[..output.len()]);
            }
        }
    }
}

/// Computes the local second moment of two planes: the local mean of their product.
///
/// `HIGH_DEPTH` is false for 8-bit samples, whose products have a low half of zero.
pub struct MomentFilter<S: Simd> {
    high: Ring<S>,
    low: Ring<S>,
    /// The `[high, low]` halves of each row of the two current pairs, after the vertical filter.
    lines: [[[Line<i16>; 2]; 2]; 2],
}

impl<S: Simd> MomentFilter<S> {
    pub fn new(s: S) -> Self {
        Self { high: allocate_ring(s), low: allocate_ring(s), lines: [[[Line([0; LINE_LENGTH]); 2]; 2]; 2] }
    }

    /// Stores the products of the newest row pairs of `first` and `second` in the ring buffers.
    #[inline(always)]
    pub fn push_products<const HIGH_DEPTH: bool>(
        &mut self,
        s: S,
        position: &RingPosition,
        first: &MeanFilter<S>,
        second: &MeanFilter<S>,
    ) {
        let (factors, slot) =
            (first.ring[..position.padded_block_count].iter().zip(&second.ring), position.newest_slot);
        for ((first, second), (high, low)) in factors.zip(self.high.iter_mut().zip(&mut self.low)) {
            for i in 0..2 {
                let first: S::u16s = (first[slot][i] ^ i16::MIN).bitcast();
                let second: S::u16s = (second[slot][i] ^ i16::MIN).bitcast();
                high[slot][i] = (mul_high_u16(s, first, second) ^ 0x8000).bitcast();
                if HIGH_DEPTH {
                    low[slot][i] = ((first * second) ^ 0x8000).bitcast();
                }
            }
        }
    }

    #[simd]
    pub fn filter_vertical<const N: usize, const HIGH_DEPTH: bool>(
        &mut self,
        s: S,
        position: &RingPosition,
        taps: &Taps<S, N>,
    ) {
        let mut carries = [[S::i32s::splat(s, 0); 2]; 4];
        for (block, (high, low)) in self.high[..position.padded_block_count].iter().zip(&self.low).enumerate()
        {
            if HIGH_DEPTH {
                let sums = convolve_vertical::<S, N>(taps, low, position);
                for (output, &low) in carries.as_flattened_mut().iter_mut().zip(sums.as_flattened()) {
                    *output = round_low_half::<S>(low);
                }
            }
            let sums = convolve_vertical::<S, N>(taps, high, position);
            for (row, [high, low]) in self.lines.as_flattened_mut().iter_mut().enumerate() {
                let (even, odd) = (sums[row][0] + carries[row][0], sums[row][1] + carries[row][1]);
                store_block::<S>(interleave_high_halves::<S>(even, odd), high, block);
                store_block::<S>(interleave_low_halves::<S>(even, odd) ^ i16::MIN, low, block);
            }
        }
    }

    /// Computes one tile of the local covariance of the two planes, from that tile's local means.
    #[inline(always)]
    pub fn compute_covariance<const N: usize>(
        &self,
        s: S,
        taps: &Taps<S, N>,
        (pair_index, block): (usize, usize),
        [first_mean, second_mean]: [&Tile<S>; 2],
    ) -> Tile<S> {
        let [[top_high, top_low], [bottom_high, bottom_low]] = &self.lines[pair_index];
        let sums = convolve_horizontal(
            s,
            taps,
            [(top_high, block), (bottom_high, block), (top_low, block), (bottom_low, block)],
        );
        let (sums, mut covariance) = (sums.as_flattened(), *first_mean);
        for i in 0..4 {
            let mean_product: S::i32s =
                mul_high_rounded::<S>(first_mean[i].bitcast(), second_mean[i].bitcast()).bitcast();
            covariance[i] = ((sums[i] + round_low_half::<S>(sums[4 + i])) ^ i32::MIN) - mean_product;
        }
        covariance
    }
}
