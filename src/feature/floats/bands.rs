//! Ring buffers of rows, and the operations that fill them a band at a time. Blurs use fused multiply-add.

use std::ops::Range;

use crate::simd::*;

/// The number of rows that each stage processes before the next one runs.
pub const BAND_HEIGHT: usize = 8;
/// The number of vectors that a blur filters together, to hide the latency of its additions.
const BATCH_SIZE: usize = 8;
const MAX_BATCH_WIDTH: usize = BATCH_SIZE * MAX_LANES / 2;
pub const MAX_BLUR_RADIUS: usize = 16;
const MARGIN: usize = MAX_BLUR_RADIUS;

/// The latest rows of a plane. Around the plane, up to [`MAX_BLUR_RADIUS`] away, every value is `padding`.
pub struct RowRing {
    values: AlignedRow<f32>,
    pub size: [usize; 2],
    stride: usize,
    row_count: usize,
    padding: f32,
}

impl RowRing {
    /// Holds a band and the `delay` rows before it.
    pub fn new(size: [usize; 2], delay: usize, padding: f32) -> Self {
        // An odd number of cache lines avoids cache set conflicts.
        let (stride, row_count) =
            (size[0].next_multiple_of(MAX_BATCH_WIDTH) + 3 * MARGIN, size[1].min(BAND_HEIGHT + delay));
        let mut values = AlignedRow::new(stride * (row_count + 1));
        values.fill(padding);
        Self { values, size, stride, row_count, padding }
    }

    #[inline(always)]
    fn get_offset(&self, y: isize) -> usize {
        let slot = if (y as usize) < self.size[1] { y as usize % self.row_count } else { self.row_count };
        slot * self.stride + MARGIN
    }

    #[inline(always)]
    pub fn row(&self, y: usize) -> &[f32] {
        self.get_shifted_row(y, [0, 0])
    }

    /// The values from column `dx` of row `y + dy`.
    #[inline(always)]
    pub fn get_shifted_row(&self, y: usize, [dx, dy]: [isize; 2]) -> &[f32] {
        &self.values[self.get_offset(y as isize + dy).wrapping_add_signed(dx)..]
    }

    /// A caller that writes beyond the width must then call [`Self::restore_padding`].
    #[inline(always)]
    pub fn row_mut(&mut self, y: usize) -> &mut [f32] {
        let offset = self.get_offset(y as isize);
        &mut self.values[offset..]
    }

    /// Repairs row `y` after it was written in steps of `step` values.
    #[inline(always)]
    pub fn restore_padding(&mut self, y: usize, step: usize) {
        let (width, padding) = (self.size[0], self.padding);
        self.row_mut(y)[width..width.next_multiple_of(step)].fill(padding);
    }
}

/// Sets row `y` of `outputs` to `formula` of `inputs`, pixel by pixel.
#[inline(always)]
pub fn map_row<S: Simd, const INPUT_COUNT: usize, const OUTPUT_COUNT: usize>(
    s: S,
    y: usize,
    inputs: [&[f32]; INPUT_COUNT],
    mut outputs: [&mut RowRing; OUTPUT_COUNT],
    formula: impl Fn([S::f32s; INPUT_COUNT]) -> [S::f32s; OUTPUT_COUNT],
) {
    let length = outputs[0].size[0].next_multiple_of(S::f32s::LEN);
    let (inputs, rows) =
        (inputs.map(|row| &row[..length]), outputs.each_mut().map(|ring| &mut ring.row_mut(y)[..length]));
    for x in (0..length).step_by(S::f32s::LEN) {
        let mut values = [S::f32s::splat(s, 0.0); INPUT_COUNT];
        for index in 0..INPUT_COUNT {
            values[index] = load(s, inputs[index], x);
        }
        let results = formula(values);
        for index in 0..OUTPUT_COUNT {
            store(results[index], rows[index], x);
        }
    }
    outputs.iter_mut().for_each(|ring| ring.restore_padding(y, S::f32s::LEN));
}

/// Returns the weighted sum of the batches that `windows` start with.
#[inline(always)]
fn filter_batch<'a, S: Simd>(
    s: S,
    taps: &[f32],
    windows: impl Iterator<Item = &'a [f32]>,
) -> [S::f32s; BATCH_SIZE] {
    let mut sums = [S::f32s::splat(s, 0.0); BATCH_SIZE];
    for (&tap, window) in taps.iter().zip(windows) {
        let window = &window[..BATCH_SIZE * S::f32s::LEN];
        for index in 0..BATCH_SIZE {
            sums[index] =
                load::<S, S::f32s>(s, window, index * S::f32s::LEN).mul_add_precise(tap, sums[index]);
        }
    }
    sums
}

/// What a blur reads outside its plane.
#[derive(Clone, Copy, PartialEq)]
pub enum Padding {
    Zero,
    /// `b a | a b c | c b`
    Symmetric,
    /// `c b | a b c | b a`
    Reflect,
}

impl Padding {
    /// The index that stands for `index` in a line of `length` values. For `Zero`, it is unchanged.
    pub fn map_index(self, index: isize, length: usize) -> isize {
        let (gap, last) = (isize::from(self == Self::Symmetric), length as isize - 1);
        if self == Self::Zero { index } else { index.max(-gap - index).min(2 * last + gap - index) }
    }
}

/// A separable Gaussian blur of planes of one size.
pub struct Blur {
    pub taps: Vec<f32>,
    pub padding: Padding,
    /// For each column and for each row, the reciprocal of the sum of the taps that meet a value.
    pub gains: [Vec<f32>; 2],
}

impl Blur {
    /// Unless the padding is zero, `radius` must be less than both sides.
    pub fn new(sigma: f64, radius: usize, padding: Padding, size: [usize; 2]) -> Self {
        let radius = radius as isize;
        let taps: Vec<_> =
            (-radius..=radius).map(|x| libm::exp(-0.5 * (x as f64 / sigma).powi(2)) as f32).collect();
        let compute_gain = |center: isize, length: isize| {
            let valid_taps = (center - radius..)
                .zip(&taps)
                .filter(|(x, _)| padding != Padding::Zero || (0..length).contains(x));
            valid_taps.map(|(_, &tap)| f64::from(tap)).sum::<f64>().recip() as f32
        };
        let gains = size
            .map(|length| (0..length as isize).map(|center| compute_gain(center, length as isize)).collect());
        Self { taps, padding, gains }
    }

    pub fn radius(&self) -> usize {
        self.taps.len() / 2
    }
}

/// A [`Blur`] with its gains padded to whole batches.
pub struct BandFilter(Blur);

impl BandFilter {
    pub fn new(mut blur: Blur) -> Self {
        let padded_width = blur.gains[0].len().next_multiple_of(MAX_BATCH_WIDTH);
        blur.gains[0].resize(padded_width, 0.0);
        Self(blur)
    }

    pub fn radius(&self) -> usize {
        self.0.radius()
    }

    /// Blurs `rows` of `input`, which are at most a band, vertically into `scratch` and then horizontally.
    #[simd]
    pub fn apply<S: Simd>(
        &self,
        s: S,
        input: &RowRing,
        rows: Range<usize>,
        scratch: &mut RowRing,
        output: &mut RowRing,
    ) {
        let (Blur { taps, padding, gains }, [width, height]) = (&self.0, input.size);
        let (radius, lanes, batch_width) = (self.radius(), S::f32s::LEN, BATCH_SIZE * S::f32s::LEN);
        let mut offsets = [0; BAND_HEIGHT + 2 * MAX_BLUR_RADIUS];
        for (y, offset) in
            (rows.start as isize - radius as isize..).zip(&mut offsets[..rows.len() + 2 * radius])
        {
            *offset = input.get_offset(padding.map_index(y, height));
        }
        for x in (0..width).step_by(batch_width) {
            let values = &input.values[x..];
            // The hardware prefetcher cannot follow this many rows. Each output row requests its share of the next batch.
            let mut prefetched_rows =
                offsets[..rows.len() + 2 * radius].chunks((2 * radius).div_ceil(BAND_HEIGHT) + 1);
            for (index, y) in rows.clone().enumerate() {
                for offset in prefetched_rows.next().unwrap_or_default() {
                    (0..batch_width)
                        .step_by(16)
                        .for_each(|i| prefetch_element(values, offset + batch_width + i));
                }
                let sums = filter_batch(s, taps, offsets[index..].iter().map(|&offset| &values[offset..]));
                let (batch, gain) =
                    (&mut scratch.values[index * scratch.stride + MARGIN + x..][..batch_width], gains[1][y]);
                for i in 0..BATCH_SIZE {
                    store(sums[i] * gain, batch, i * lanes);
                }
            }
        }
        for (index, y) in rows.enumerate() {
            let line = &mut scratch.values[index * scratch.stride..][..scratch.stride];
            for x in (-(radius as isize)..0).chain(width as isize..(width + radius) as isize) {
                line[MARGIN.wrapping_add_signed(x)] = if *padding != Padding::Zero {
                    line[MARGIN.wrapping_add_signed(padding.map_index(x, width))]
                } else {
                    0.0
                };
            }
            let row = output.row_mut(y);
            for x in (0..width).step_by(batch_width) {
                let sums = filter_batch(s, taps, line[MARGIN + x - radius..].windows(batch_width));
                let (batch, gains) = (&mut row[x..][..batch_width], &gains[0][x..][..batch_width]);
                for i in 0..BATCH_SIZE {
                    store(sums[i] * load::<S, S::f32s>(s, gains, i * lanes), batch, i * lanes);
                }
            }
            output.restore_padding(y, batch_width);
        }
    }
}
