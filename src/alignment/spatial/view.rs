//! An area of an oriented picture, and the linear fit of two sets of luma samples.

use memmap2::MmapMut;

use crate::error::Result;
use crate::picture::{Crop, Frame, LumaSampler, Windows};
use crate::platform;

/// Columns and rows of a thumbnail.
const THUMBNAIL_SIZE: [usize; 2] = [32, 24];
/// The most rows that are read for each row of a thumbnail.
const MAX_THUMBNAIL_WINDOW_ROWS: f64 = 6.0;

/// The start and end of a rectangle, first horizontally and then vertically, relative to a view's area.
pub type Edges = [[i64; 2]; 2];

#[derive(Clone, Copy)]
pub struct View<'a> {
    pub frame: &'a Frame,
    pub area: Crop,
    /// A packed copy of the frame's leading planes, or nothing.
    pub packed_copy: &'a [u8],
}

impl<'a> View<'a> {
    pub fn new(frame: &'a Frame) -> Result<Self> {
        Ok(Self { frame, area: frame.preprocessing.get_area(frame.format)?, packed_copy: &[] })
    }

    /// Reads the planes that make up luma, unless they are in memory or do not fit. Repeated sampling is faster from
    /// a copy.
    pub fn read_packed_copy(&self) -> Result<Option<MmapMut>> {
        let (format, storage) = (self.frame.format, &self.frame.storage);
        let plane_count = if format.color.is_rgb() { 3 } else { 1 };
        let is_in_memory = storage.get_contiguous_plane(format, 0).is_some();
        let buffer =
            (!is_in_memory).then(|| platform::allocate_zeroed(format.plane_offset(plane_count)).ok());
        buffer.flatten().map(|mut bytes| storage.read(format, 0, &mut bytes).map(|()| bytes)).transpose()
    }

    pub fn size(&self) -> [usize; 2] {
        [self.area.width, self.area.height]
    }

    pub fn edges(&self) -> Edges {
        self.size().map(|length| [0, length as i64])
    }

    /// Converts `edges`, which must be within the area, to the coordinates of the whole picture.
    pub fn to_crop(self, [[left, right], [top, bottom]]: Edges) -> Crop {
        let (x, y) = (self.area.x + left as usize, self.area.y + top as usize);
        Crop { width: (right - left) as usize, height: (bottom - top) as usize, x, y }
    }

    /// The windows are relative to the area.
    pub fn sample(&self, [columns, rows]: [Windows; 2]) -> Result<Vec<f32>> {
        LumaSampler::new(self.frame).with_packed_copy(self.packed_copy).sample(
            Windows { start: columns.start + self.area.x as f64, ..columns },
            Windows { start: rows.start + self.area.y as f64, ..rows },
        )
    }

    /// Returns block means, which cover the same fractions of this view as those of `other` do of that.
    pub fn sample_thumbnail(&self, other: &View) -> Result<Vec<f32>> {
        let [column_count, row_count] = THUMBNAIL_SIZE;
        let min_height = self.area.height.min(other.area.height);
        let coverage = (MAX_THUMBNAIL_WINDOW_ROWS * row_count as f64 / min_height as f64).min(1.0);
        self.sample([
            Windows::divide(0, self.area.width, column_count, 1.0),
            Windows::divide(0, self.area.height, row_count, coverage),
        ])
    }
}

/// The first and second moments of two sets of samples, at 8-bit scale.
#[derive(Clone, Copy)]
pub struct LinearFit {
    pub means: [f64; 2],
    pub variances: [f64; 2],
    covariance: f64,
}

impl LinearFit {
    pub fn new(first: &[f32], second: &[f32]) -> Self {
        let mut sums = [0.0; 5];
        for (&a, &b) in first.iter().zip(second) {
            let (a, b) = (f64::from(a), f64::from(b));
            sums.iter_mut().zip([a, b, a * a, b * b, a * b]).for_each(|(sum, term)| *sum += term);
        }
        let [a, b, aa, bb, ab] = sums.map(|sum| sum / first.len() as f64);
        Self {
            means: [a, b],
            variances: [aa - a * a, bb - b * b].map(|v| v.max(1e-6)),
            covariance: ab - a * b,
        }
    }

    /// The fraction of the variance that an increasing linear map does not explain. It is never quite 0, so that
    /// ratios of negligible residuals are near 1.
    pub fn residual(&self) -> f64 {
        1.0001 - self.covariance.max(0.0).powi(2) / (self.variances[0] * self.variances[1])
    }

    /// The slope of the second set against the first. It regresses the first on the second, since least squares
    /// in the other direction would count detail that an encoder has removed as lower contrast.
    pub fn slope(&self) -> f64 {
        self.variances[1] / self.covariance.max(1e-6)
    }

    /// The second standard deviation over the first. Unlike the slope, it is stable for a poor fit.
    pub fn deviation_ratio(&self) -> f64 {
        (self.variances[1] / self.variances[0]).sqrt()
    }

    pub fn min_deviation(&self) -> f64 {
        self.variances[0].min(self.variances[1]).sqrt()
    }
}
