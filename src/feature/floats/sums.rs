//! Sums a map of terms in a fixed order. The additions within a row are sequential, so each SIMD lane sums
//! one row.

use super::filter::get_padded_length;
use crate::simd::*;

pub struct RowSums {
    level: Level,
    rows: [AlignedRow<f32>; TRANSPOSE_SIZE],
    width: usize,
    pending_row_count: usize,
    total: f32,
}

impl RowSums {
    pub fn new(level: Level, width: usize) -> Self {
        Self {
            level,
            rows: [(); TRANSPOSE_SIZE].map(|()| AlignedRow::new(get_padded_length(width))),
            width,
            pending_row_count: 0,
            total: 0.0,
        }
    }

    /// Returns the buffer for the next row's terms. Values past `width` are ignored.
    #[inline(always)]
    pub fn next_row(&mut self) -> &mut [f32] {
        if self.pending_row_count == TRANSPOSE_SIZE {
            self.flush_rows();
        }
        self.pending_row_count += 1;
        &mut self.rows[self.pending_row_count - 1]
    }

    /// Returns the `f32` bit pattern of the map's sum, and resets the sum for the next map.
    pub fn take(&mut self) -> u64 {
        self.flush_rows();
        std::mem::take(&mut self.total).to_bits().into()
    }

    #[inline(never)]
    fn flush_rows(&mut self) {
        let rows = &self.rows[..std::mem::take(&mut self.pending_row_count)];
        self.total = dispatch!(self.level, s => sum_rows(s, rows, self.width, self.total));
    }
}

#[simd]
fn sum_rows<S: Simd>(s: S, rows: &[AlignedRow<f32>], width: usize, mut total: f32) -> f32 {
    let (lane_count, zero) = (S::f32s::LEN, S::f32s::splat(s, 0.0));
    for group in rows.chunks(lane_count) {
        let padded_width = width.next_multiple_of(lane_count);
        let rows: [&[f32]; TRANSPOSE_SIZE] =
            std::array::from_fn(|i| &group[i.min(group.len() - 1)][..padded_width]);
        let (mut sums, mut tile) = (zero, [zero; TRANSPOSE_SIZE]);
        for x in (0..padded_width).step_by(lane_count) {
            for i in 0..lane_count {
                tile[i] = load(s, rows[i], x);
            }
            transpose::<S>(&mut tile);
            for (i, &column) in tile[..lane_count].iter().enumerate() {
                if x + i < width {
                    sums += column;
                }
            }
        }
        total = sums.as_slice()[..group.len()].iter().fold(total, |total, sum| total + sum);
    }
    total
}

/// Decodes an accumulator that holds the bit pattern of an `f32` sum.
pub fn decode_f32_sum(bits: u64) -> f32 {
    f32::from_bits(bits as u32)
}
