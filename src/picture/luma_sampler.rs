//! Reads box-filtered luma from an unconverted frame, in oriented coordinates, touching only the rows that it needs.

use std::ops::Range;

use super::{DevicePicture, Frame, Orientation, PictureStorage};
use crate::error::Result;
use crate::simd::*;

/// The sum of a window's vertical weights. A sample at 8-bit scale times this fits `i16`.
const ROW_WEIGHT_SUM: f64 = 128.0;
const COLUMN_WEIGHT_SUM: f64 = 16384.0;
/// BT.709's luma coefficients for the G', B' and R' planes, scaled to [`ROW_WEIGHT_SUM`].
const RGB_WEIGHTS: [f64; 3] = [92.0, 9.0, 27.0];

/// Evenly spaced intervals of one axis, in pixels. Window `i` starts at `start + i * step`.
#[derive(Clone, Copy, Debug)]
pub struct Windows {
    pub start: f64,
    pub step: f64,
    pub length: f64,
    pub count: usize,
}

impl Windows {
    /// Divides `length` pixels from `start` into `count` cells, and centers a window on each. The window covers
    /// `coverage` of its cell, but at least one pixel, which interpolates linearly.
    pub fn divide(start: usize, length: usize, count: usize, coverage: f64) -> Self {
        let step = length as f64 / count as f64;
        let window_length = (step * coverage).max(1.0);
        Self { start: start as f64 + (step - window_length) / 2.0, step, length: window_length, count }
    }

    /// One window for each pixel of `range`.
    pub fn from_pixels(range: Range<usize>) -> Self {
        Self { start: range.start as f64, step: 1.0, length: 1.0, count: range.len() }
    }

    /// Multiplies all positions by `factor`, and then adds `translation`.
    pub fn scale(self, factor: f64, translation: f64) -> Self {
        let length = (self.length * factor).max(1.0);
        let start = (self.start + self.length / 2.0) * factor + translation - length / 2.0;
        Self { start, step: self.step * factor, length, ..self }
    }

    fn mirror(self, size: usize) -> Self {
        Self { start: size as f64 - self.start - self.length, step: -self.step, ..self }
    }

    /// Returns the pixels of window `index`, which is moved into `0..size`, and a function from the index of a pixel in
    /// that window to its integer weight. The weights add up to `sum`, and are 0 after the window.
    #[inline(always)]
    fn compute_weights(self, index: usize, size: usize, sum: f64) -> (Range<usize>, impl Fn(i32) -> u16) {
        let length = self.length.min(size as f64);
        let start = (self.start + index as f64 * self.step).min(size as f64 - length).max(0.0);
        let pixels = start as usize..size.min((start + length).ceil() as usize);
        let (fraction, density) = ((start - pixels.start as f64) as f32, (sum / length) as f32);
        // Rounding the running sum, and not each weight, keeps the total exact.
        let get_running_sum =
            move |index: i32| round_to_u16(((index as f32 - fraction) * density).max(0.0).min(sum as f32));
        (pixels, move |index| get_running_sum(index + 1) - get_running_sum(index))
    }
}

/// Adding 2^23 rounds `value` to an integer in the low mantissa bits. Unlike a saturating cast, it vectorizes.
#[inline(always)]
pub(super) fn round_to_u16(value: f32) -> u16 {
    (value + 8388608.0).to_bits() as u16
}

pub struct LumaSampler<'a> {
    frame: &'a Frame,
    orientation: Orientation,
    /// Each plane's weight in luma, and its samples if they are in memory.
    planes: [(f64, Option<&'a [u8]>); 3],
}

impl<'a> LumaSampler<'a> {
    pub fn new(frame: &'a Frame) -> Self {
        let has_rgb = frame.format.color.is_rgb() && frame.format.plane_size(1) == frame.format.plane_size(0);
        let weights = if has_rgb { RGB_WEIGHTS } else { [ROW_WEIGHT_SUM, 0.0, 0.0] };
        let get_plane = |plane: usize| frame.storage.get_contiguous_plane(frame.format, plane);
        let planes = [0, 1, 2].map(|i| (weights[i], (weights[i] > 0.0).then(|| get_plane(i)).flatten()));
        Self { frame, orientation: frame.preprocessing.orientation, planes }
    }

    /// Reads the planes that `bytes`, a packed copy of the frame's leading planes, holds from there.
    pub fn with_packed_copy(mut self, bytes: &'a [u8]) -> Self {
        for (plane, (_, samples)) in self.planes.iter_mut().enumerate() {
            *samples = bytes.get(self.frame.format.plane_bytes(plane..plane + 1)).or(*samples);
        }
        self
    }

    /// Returns the mean stored value of each window, at 8-bit scale, in row-major order.
    pub fn sample(&self, columns: Windows, rows: Windows) -> Result<Vec<f32>> {
        let (Orientation { is_mirrored, quarter_turns }, format) = (self.orientation, self.frame.format);
        let is_transposed = self.orientation.is_transposed();
        let (mut stored_columns, mut stored_rows) =
            if is_transposed { (rows, columns) } else { (columns, rows) };
        if (quarter_turns % 4 >= 2) != is_mirrored {
            stored_columns = stored_columns.mirror(format.width);
        }
        if matches!(quarter_turns % 4, 1 | 2) {
            stored_rows = stored_rows.mirror(format.height);
        }
        let values = match self.get_device_picture() {
            Some(picture) => {
                let column_filter = WindowFilter::new(stored_columns, format.width, COLUMN_WEIGHT_SUM, 8);
                sample_on_device(
                    picture,
                    [column_filter, WindowFilter::new(stored_rows, format.height, ROW_WEIGHT_SUM, 8)],
                )
            }
            None => dispatch!(Level::new(), s => sample_stored(s, self, stored_columns, stored_rows)),
        }?;
        Ok(match is_transposed {
            true => (0..values.len())
                .map(|i| values[i % columns.count * rows.count + i / columns.count])
                .collect(),
            false => values,
        })
    }

    /// Returns the means, at 8-bit scale, of runs of `LENGTH` pixels in `counts` columns and rows of the first stored
    /// plane. A frame that is narrower than a run gives zeros.
    pub fn sample_runs<const LENGTH: usize>(
        &self,
        [column_count, row_count]: [usize; 2],
    ) -> Result<Vec<f32>> {
        let (format, mut buffer) = (self.frame.format, Vec::new());
        let mut sums = vec![0; column_count * row_count];
        if let Some(last_start) = format.width.checked_sub(LENGTH) {
            let starts: Vec<usize> = (0..column_count).map(|i| i * last_start / (column_count - 1)).collect();
            let rows = (0..row_count).map(|row| (2 * row + 1) * format.height / (2 * row_count));
            if let Some(picture) = self.get_device_picture() {
                let column_filter = WindowFilter::from_runs(starts, LENGTH, COLUMN_WEIGHT_SUM);
                return sample_on_device(
                    picture,
                    [column_filter, WindowFilter::from_runs(rows.collect(), 1, ROW_WEIGHT_SUM)],
                );
            }
            for (y, sums) in rows.zip(sums.chunks_exact_mut(column_count)) {
                let bytes = self.read_rows(0, y..y + 1, &mut buffer)?;
                let runs = sums.iter_mut().zip(&starts);
                if format.depth == 8 {
                    runs.for_each(|(sum, &x)| {
                        *sum = bytes[x..][..LENGTH].iter().map(|&v| i32::from(v)).sum()
                    });
                } else {
                    let decode = |&pair: &[u8; 2]| i32::from(u16::from_le_bytes(pair));
                    runs.for_each(|(sum, &x)| {
                        *sum = bytes.as_chunks().0[x..][..LENGTH].iter().map(decode).sum()
                    });
                }
            }
        }
        // The limit bounds the effect of samples that exceed the bit depth.
        let scale = 1.0 / (LENGTH << (format.depth - 8)) as f32;
        Ok(sums.into_iter().map(|sum| (sum as f32 * scale).min(256.0)).collect())
    }

    /// Returns the frame's samples if they are only in device memory.
    fn get_device_picture(&self) -> Option<&DevicePicture> {
        match (&self.frame.storage, self.planes[0].1) {
            (PictureStorage::Device(picture), None) => Some(picture),
            _ => None,
        }
    }

    /// Returns `rows` of `plane`, which are read into `buffer` unless they are in memory.
    #[inline(always)]
    fn read_rows<'b>(
        &'b self,
        plane: usize,
        rows: Range<usize>,
        buffer: &'b mut Vec<u8>,
    ) -> Result<&'b [u8]> {
        let (format, row_bytes) = (self.frame.format, self.frame.format.row_bytes(0));
        if let Some(samples) = self.planes[plane].1 {
            return Ok(&samples[rows.start * row_bytes..rows.end * row_bytes]);
        }
        buffer.resize(rows.len() * row_bytes, 0);
        self.frame.storage.read(format, format.plane_offset(plane) + rows.start * row_bytes, buffer)?;
        Ok(buffer)
    }
}

fn sample_on_device(picture: &DevicePicture, filters: [WindowFilter; 2]) -> Result<Vec<f32>> {
    Ok(picture.sum_windows(filters)?.into_iter().map(|sum| normalize_sum(sum as i32)).collect())
}

#[inline(always)]
fn normalize_sum(sum: i32) -> f32 {
    sum as f32 / (ROW_WEIGHT_SUM * COLUMN_WEIGHT_SUM) as f32
}

#[simd]
fn sample_stored<S: Simd>(s: S, sampler: &LumaSampler, columns: Windows, rows: Windows) -> Result<Vec<f32>> {
    let format = sampler.frame.format;
    let (filter, row_bytes) =
        (WindowFilter::new(columns, format.width, COLUMN_WEIGHT_SUM, S::i16s::LEN), format.row_bytes(0));
    let line = &mut vec![0; format.width + filter.tap_count][..];
    let (mut values, mut buffer) = (vec![0.0; columns.count * rows.count], Vec::new());
    for (row, values) in values.chunks_exact_mut(columns.count).enumerate() {
        line.fill(0);
        for (plane, &(plane_weight, _)) in sampler.planes.iter().enumerate() {
            if plane_weight == 0.0 {
                continue;
            }
            let (window, get_weight) = rows.compute_weights(row, format.height, plane_weight);
            let bytes = sampler.read_rows(plane, window.clone(), &mut buffer)?;
            for index in 0..window.len() {
                let weight = get_weight(index as i32);
                accumulate_row(s, &bytes[index * row_bytes..][..row_bytes], format.depth, weight, line);
            }
        }
        filter.apply(s, bytemuck::cast_slice(line), values);
    }
    Ok(values)
}

/// Adds `weight` times each sample to `line`. Bits above `depth` are ignored.
#[inline(always)]
fn accumulate_row<S: Simd>(s: S, bytes: &[u8], depth: u32, weight: u16, line: &mut [u16]) {
    let (lane_count, shift) = (S::u16s::LEN, (16 - depth) & 15);
    let (weights, high_weights) = (S::u16s::splat(s, weight), S::u16s::splat(s, weight << 8));
    let sample_bytes = if depth == 8 { 1 } else { 2 };
    let vectorized_length = bytes.len() / sample_bytes / (2 * lane_count) * (2 * lane_count);
    let (bytes, remainder) = bytes.split_at(vectorized_length * sample_bytes);
    if depth == 8 {
        for (bytes, sums) in bytes.chunks_exact(2 * lane_count).zip(line.chunks_exact_mut(2 * lane_count)) {
            let [low, high] = u8::load_vector_pair(s, bytes);
            store(load::<S, S::u16s>(s, sums, 0) + low * weights, sums, 0);
            store(load::<S, S::u16s>(s, sums, lane_count) + high * weights, sums, lane_count);
        }
    } else {
        for (bytes, sums) in bytes.chunks_exact(2 * lane_count).zip(line.chunks_exact_mut(lane_count)) {
            let samples: S::u16s = load::<S, S::u8s>(s, bytes, 0).bitcast();
            store(load::<S, S::u16s>(s, sums, 0) + mul_high_u16(s, samples << shift, high_weights), sums, 0);
        }
    }
    for (sum, bytes) in line[vectorized_length..].iter_mut().zip(remainder.chunks_exact(sample_bytes)) {
        let sample = u16::from_le_bytes([bytes[0], bytes.get(1).copied().unwrap_or(0)]) << shift;
        *sum += ((u32::from(sample) * u32::from(weight)) >> 8) as u16;
    }
}

/// The windows of one axis, as `tap_count` weights from each one's first pixel.
#[derive(PartialEq)]
pub(super) struct WindowFilter {
    pub starts: Vec<usize>,
    pub weights: Vec<i16>,
    pub tap_count: usize,
}

impl WindowFilter {
    /// Each window has `length` equal weights, which add up to `weight_sum`.
    pub fn from_runs(starts: Vec<usize>, length: usize, weight_sum: f64) -> Self {
        Self {
            weights: vec![(weight_sum / length as f64) as i16; length * starts.len()],
            starts,
            tap_count: length,
        }
    }

    /// The axis has `size` pixels, and `lane_count` is a multiple of 8.
    #[inline(always)]
    fn new(windows: Windows, size: usize, weight_sum: f64, lane_count: usize) -> Self {
        let tap_count = (windows.length as usize + 2).next_multiple_of(lane_count);
        let (mut starts, mut weights) =
            (Vec::with_capacity(windows.count), vec![0; tap_count * windows.count]);
        for (index, taps) in weights.chunks_exact_mut(tap_count).enumerate() {
            let (window, get_weight) = windows.compute_weights(index, size, weight_sum);
            starts.push(window.start);
            for (taps, first) in taps.as_chunks_mut::<8>().0.iter_mut().zip((0..).step_by(8)) {
                for index in 0..8 {
                    taps[index] = get_weight(first + index as i32) as i16;
                }
            }
        }
        Self { starts, weights, tap_count }
    }

    #[inline(always)]
    fn apply<S: Simd>(&self, s: S, line: &[i16], values: &mut [f32]) {
        // A constant tap count unrolls the dot product.
        match self.tap_count / S::i16s::LEN {
            1 => self.apply_taps(s, line, values, S::i16s::LEN),
            2 => self.apply_taps(s, line, values, 2 * S::i16s::LEN),
            _ => self.apply_taps(s, line, values, self.tap_count),
        }
    }

    #[inline(always)]
    fn apply_taps<S: Simd>(&self, s: S, line: &[i16], values: &mut [f32], tap_count: usize) {
        let windows = self.starts.iter().zip(self.weights.chunks_exact(tap_count));
        for (value, (&start, taps)) in values.iter_mut().zip(windows) {
            let sum = compute_dot_product(s, &line[start..][..tap_count], &taps[..tap_count]);
            *value = normalize_sum(sum);
        }
    }
}

/// The lengths must be a multiple of the vector length, and the result must fit 32 bits.
#[inline(always)]
pub(super) fn compute_dot_product<S: Simd>(s: S, a: &[i16], b: &[i16]) -> i32 {
    let mut sum = S::i32s::splat(s, 0);
    for (a, b) in a.chunks_exact(S::i16s::LEN).zip(b.chunks_exact(S::i16s::LEN)) {
        sum = add_dot_product::<S>(sum, load(s, a, 0), load(s, b, 0));
    }
    sum.reduce_sum()
}
