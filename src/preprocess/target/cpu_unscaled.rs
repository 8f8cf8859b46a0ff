//! The CPU kernel for a picture that keeps its size and its horizontal chroma subsampling of 2.
//!
//! The horizontal filters are then fixed, and with a row stored as its even pixels followed by its odd ones, they need
//! no transposition. The results are those of the general kernel.

use std::ops::Range;

use super::cpu_color::transform_pixels;
use super::cpu_filter::filter_rows;
use super::{PlaneGroup, TargetConversion};
use crate::picture::{Format, Planes, Samples};
use crate::preprocess::color::{store_sample_pairs, store_samples};
use crate::simd::{AlignedRow, Simd, SimdBase, load, prefetch, simd, store};

/// The pixel pairs that are transformed at a time. It is a multiple of the widest vector.
const CHUNK_PAIR_COUNT: usize = 128;
/// At least the tap count of the vertical chroma filter.
const RING_ROW_COUNT: usize = 4;

impl TargetConversion {
    pub(super) fn is_unscaled(&self, group: &PlaneGroup) -> bool {
        let (input, output) = (self.input_format, self.output_format);
        let is_halved = |format: Format| format.chroma.factors()[0] == 2 && format.width.is_multiple_of(2);
        (input.width, input.height) == (output.width, output.height)
            && group.planes.len() == 3
            && is_halved(input)
            && is_halved(output)
    }
}

#[inline(always)]
fn split_pairs<T: Copy + Into<f32>>(samples: &[T], count: usize, even: &mut [f32], odd: &mut [f32]) {
    let (samples, later_samples) = samples.split_at(2 * count);
    prefetch(&later_samples[..later_samples.len().min(2 * CHUNK_PAIR_COUNT)]);
    for ((&[first, second], even), odd) in samples.as_chunks().0.iter().zip(even).zip(odd) {
        (*even, *odd) = (first.into(), second.into());
    }
}

#[simd]
pub fn convert_rows<S: Simd>(
    s: S,
    conversion: &TargetConversion,
    group: &PlaneGroup,
    planes: Range<usize>,
    input: Planes,
    output: &mut [u8],
) {
    let (format, tables, chroma) = (conversion.output_format, conversion.get_tables(), group.get_filters(1));
    let (pair_count, to_output) = (format.width / 2, &chroma.to_output.vertical);
    let mut chunks = [(); 3].map(|()| AlignedRow::<f32>::new(2 * CHUNK_PAIR_COUNT));
    let mut rings = [(); 2].map(|()| [(); RING_ROW_COUNT].map(|()| AlignedRow::<f32>::new(pair_count)));
    let (mut sums, mut next_chroma_row) = (AlignedRow::<f32>::new(pair_count), 0);
    let get_row_start = |plane: usize, y: usize| format.plane_offset(plane) + y * format.row_bytes(plane);
    let input_planes = [0, 1, 2].map(|plane| input.plane(plane).samples);

    for y in 0..format.height {
        // The odd pixel before the chunk, in each chroma plane.
        let mut previous = [None; 2];
        let luma_start = get_row_start(0, y);
        for start in (0..pair_count).step_by(CHUNK_PAIR_COUNT) {
            let (count, luma_index) =
                (CHUNK_PAIR_COUNT.min(pair_count - start), y * format.width + 2 * start);
            let (even, odd) = chunks[0].split_at_mut(CHUNK_PAIR_COUNT);
            match input_planes[0] {
                Samples::U8(samples) => split_pairs(&samples[luma_index..], count, even, odd),
                Samples::U16(samples) => split_pairs(&samples[luma_index..], count, even, odd),
            }
            for plane in 1..3 {
                // The last odd pixel also needs the next chroma sample, or at the edge its own again.
                let (chunk, read_count) = (&mut *chunks[plane], (count + 1).min(pair_count - start));
                let (filter, values) = (&chroma.to_working_grid.vertical, &mut chunk[..read_count]);
                match input_planes[plane] {
                    Samples::U8(samples) => {
                        filter_rows(filter, y, |row| &samples[row * pair_count + start..], values)
                    }
                    Samples::U16(samples) => {
                        filter_rows(filter, y, |row| &samples[row * pair_count + start..], values)
                    }
                }
                let last_odd = 0.5 * chunk[count - 1] + 0.5 * chunk[read_count - 1];
                for x in (0..CHUNK_PAIR_COUNT).step_by(S::f32s::LEN) {
                    let (left, right): (S::f32s, S::f32s) = (load(s, chunk, x), load(s, chunk, x + 1));
                    store(left * 0.5 + right * 0.5, chunk, CHUNK_PAIR_COUNT + x);
                }
                chunk[CHUNK_PAIR_COUNT + count - 1] = last_odd;
            }
            let mut pixels = chunks.each_mut().map(|chunk| &mut chunk[..2 * CHUNK_PAIR_COUNT]);
            transform_pixels(s, &conversion.transform, tables, &mut pixels);
            for plane in planes.clone() {
                let (even, odd) = (&chunks[plane][..count], &chunks[plane][CHUNK_PAIR_COUNT..][..count]);
                if plane == 0 {
                    let bytes = &mut output[luma_start + 2 * start * format.bytes_per_sample()..];
                    store_sample_pairs(even, odd, format.depth, bytes);
                    let byte_count = 2 * count * format.bytes_per_sample();
                    prefetch(&bytes[byte_count..bytes.len().min(2 * byte_count)]);
                    continue;
                }
                let row = &mut rings[plane - 1][y % RING_ROW_COUNT][start..start + count];
                let left = previous[plane - 1].replace(odd[count - 1]).unwrap_or(even[0]);
                row[0] = 0.25 * left + 0.5 * even[0] + 0.25 * odd[0];
                for (((sum, left), center), right) in
                    row[1..].iter_mut().zip(odd).zip(&even[1..]).zip(&odd[1..])
                {
                    *sum = 0.25 * left + 0.5 * center + 0.25 * right;
                }
            }
        }
        while to_output
            .first_indices
            .get(next_chroma_row)
            .is_some_and(|first| first + to_output.tap_count <= y + 1)
        {
            for plane in planes.start.max(1)..planes.end {
                let (ring, sums) = (&rings[plane - 1], &mut sums[..pair_count]);
                filter_rows(to_output, next_chroma_row, |row| &ring[row % RING_ROW_COUNT][..], sums);
                store_samples(sums, format.depth, &mut output[get_row_start(plane, next_chroma_row)..]);
            }
            next_chroma_row += 1;
        }
    }
}
