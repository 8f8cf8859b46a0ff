//! The blocks of a picture, and their weights.

use std::ops::Range;

use crate::Format;

/// The positions of a block's sums among its accumulators. Each plane has a squared error.
pub const SPATIAL_INDEX: usize = 0;
pub const TEMPORAL_INDEX: usize = 1;
pub const FIRST_ERROR_INDEX: usize = 2;

/// Blocks have a side of 128 at this pixel count, and scale with the picture.
const UHD_PIXEL_COUNT: f64 = 3840.0 * 2160.0;
/// In larger pictures, activity is measured on cells of 2x2 pixels.
const MAX_FULL_RESOLUTION_PIXELS: usize = 2048 * 1152;
/// In larger pictures, a weight is not limited by its neighbors.
const MAX_SMOOTHED_PIXELS: usize = 640 * 480;
/// With cells of 2x2, FFmpeg counts no spatial activity in a block whose filtered columns end sooner than this.
const MIN_DOWNSAMPLED_COLUMN_END: usize = 13;
const TEMPORAL_GAIN: u64 = 2;

#[derive(Clone, Copy)]
pub struct BlockGrid {
    pub format: Format,
    /// The side of a luma block, which is even.
    pub block_size: usize,
    pub column_count: usize,
    /// The side of the cells on which activity is measured, and the width of the border without spatial activity.
    pub cell_size: usize,
    /// False if the picture is too small for blocks. It is then one block, and scores its PSNR.
    is_weighted: bool,
}

impl BlockGrid {
    pub fn new(format: Format) -> Self {
        let pixel_count = format.plane_sample_count(0);
        let scaled_size = 4 * (32.0 * (pixel_count as f64 / UHD_PIXEL_COUNT).sqrt() + 0.5) as usize;
        let is_weighted = scaled_size > 0;
        let block_size =
            if is_weighted { scaled_size } else { format.width.max(format.height).next_multiple_of(2) };
        let cell_size = if pixel_count > MAX_FULL_RESOLUTION_PIXELS { 2 } else { 1 };
        Self { format, block_size, column_count: format.width.div_ceil(block_size), cell_size, is_weighted }
    }

    pub fn block_count(&self) -> usize {
        self.column_count * self.format.height.div_ceil(self.block_size)
    }

    /// The number of accumulators of one block.
    pub fn sum_count(&self) -> usize {
        FIRST_ERROR_INDEX + self.format.planes()
    }

    /// The width and height of a block in `plane`.
    pub fn get_block_size(&self, plane: usize) -> [usize; 2] {
        self.format.chroma.factors().map(|factor| self.block_size / if plane == 0 { 1 } else { factor })
    }

    /// The width and height of the area that consists of whole cells.
    pub fn get_cell_area(&self) -> [usize; 2] {
        [self.format.width, self.format.height].map(|length| length / self.cell_size * self.cell_size)
    }

    /// The activity at which a squared error has the weight 1.
    pub fn get_picture_activity(&self) -> f64 {
        let size_ratio = self.format.plane_sample_count(0) as f64 / UHD_PIXEL_COUNT;
        let squared_activity = f64::from(1u32 << (2 * self.format.depth - 5)) / size_ratio.sqrt();
        if self.is_weighted { squared_activity.sqrt() } else { 1.0 }
    }

    /// Returns each block's weight, which is the reciprocal of its activity.
    pub fn compute_weights(&self, accumulators: &[u64]) -> Vec<f64> {
        let blocks = accumulators.chunks_exact(self.sum_count()).enumerate();
        let mut weights: Vec<_> =
            blocks.map(|(index, sums)| 1.0 / self.compute_activity(index, sums)).collect();
        // In a single column, the first block has no neighbor to be limited by.
        if self.column_count > 1 && self.format.plane_sample_count(0) <= MAX_SMOOTHED_PIXELS {
            smooth_weights(&mut weights, self.column_count);
        }
        weights
    }

    /// Returns the extent of block `position` on an axis of `length` pixels, and the part of it that is filtered.
    fn get_spans(&self, position: usize, length: usize) -> (usize, Range<usize>) {
        let extent = self.block_size.min(length - position * self.block_size);
        let is_last = (position + 1) * self.block_size >= length;
        let start = if position == 0 { self.cell_size } else { 0 };
        (extent, start..extent.saturating_sub(if is_last { self.cell_size } else { 0 }))
    }

    fn compute_activity(&self, block_index: usize, sums: &[u64]) -> f64 {
        let (width, columns) = self.get_spans(block_index % self.column_count, self.format.width);
        let (height, rows) = self.get_spans(block_index / self.column_count, self.format.height);
        if !self.is_weighted || columns.is_empty() || rows.is_empty() {
            return 1.0;
        }
        let is_narrow = self.cell_size > 1 && columns.end < MIN_DOWNSAMPLED_COLUMN_END;
        let spatial =
            if is_narrow { 0.0 } else { sums[SPATIAL_INDEX] as f64 / (columns.len() * rows.len()) as f64 };
        let temporal = (TEMPORAL_GAIN * sums[TEMPORAL_INDEX]) as f64 / (width * height) as f64;
        (spatial + temporal).max(f64::from(1 << (self.format.depth - 6)))
    }
}

/// In raster order, limits each weight to the greatest among its left, right and upper neighbors.
fn smooth_weights(weights: &mut [f64], column_count: usize) {
    let last_index = weights.len() - 1;
    for index in 0..=last_index {
        let column = index % column_count;
        // The last block of a row always reads its predecessor, and the last of all is smoothed only below two others.
        let is_row_end = column + 1 == column_count;
        let left = index.checked_sub(1).filter(|_| column > 0 || is_row_end);
        let neighbors = [left, (!is_row_end).then_some(index + 1), index.checked_sub(column_count)];
        if index < last_index || index > column_count {
            let limit = neighbors.into_iter().flatten().map(|neighbor| weights[neighbor]).fold(0.0, f64::max);
            weights[index] = weights[index].min(limit);
        }
    }
}
