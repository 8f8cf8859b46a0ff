//! A ring buffer of the rows that a vertical filter window covers.

use super::filter::{MARGIN, get_padded_length, mirror_margins};
use crate::feature::resample::Resampling;
use crate::picture::{Edge, Plane};
use crate::simd::*;

/// A plane of `f32` samples that an earlier stage produced.
#[derive(Default)]
pub struct FloatPlane {
    values: Vec<f32>,
    size: [usize; 2],
}

impl FloatPlane {
    pub fn resize(&mut self, size: [usize; 2]) {
        self.values.resize(self.values.len().max(size[0] * size[1]), 0.0);
        self.size = size;
    }

    #[inline(always)]
    pub fn row(&mut self, y: usize) -> &mut [f32] {
        &mut self.values[y * self.size[0]..][..self.size[0]]
    }
}

#[derive(Clone, Copy)]
pub enum RowSource<'a> {
    Plane(Plane<'a>),
    Floats(&'a FloatPlane),
}

impl RowSource<'_> {
    #[inline(always)]
    fn read_row(self, y: usize, output: &mut [f32]) {
        match self {
            Self::Plane(plane) => plane.read_floats(0, y, 128.0, output),
            Self::Floats(plane) => output.copy_from_slice(&plane.values[y * output.len()..][..output.len()]),
        }
    }

    fn width(self) -> usize {
        match self {
            Self::Plane(plane) => plane.width,
            Self::Floats(plane) => plane.size[0],
        }
    }
}

pub struct RowWindow {
    pub(super) size: [usize; 2],
    pub(super) edge: Edge,
    rows: AlignedRow<f32>,
    /// The offset in `rows` of each row of the window, from top to bottom.
    row_offsets: Vec<usize>,
    /// The index of the window's center row.
    center_y: usize,
    source_row: Vec<f32>,
}

impl RowWindow {
    /// Creates a buffer for a window of `row_count` rows over planes of `size`.
    pub fn new(size: [usize; 2], row_count: usize, edge: Edge) -> Self {
        let rows = AlignedRow::new(row_count * get_padded_length(size[0]));
        Self {
            size,
            edge,
            rows,
            row_offsets: vec![0; row_count],
            center_y: usize::MAX,
            source_row: Vec::new(),
        }
    }

    /// Centers the window on row `y`. `y` must increase within a plane; a `y` that does not starts the next
    /// plane.
    #[simd]
    pub fn advance<S: Simd>(&mut self, s: S, source: RowSource, scaling: Option<&Resampling>, y: usize) {
        let ([width, height], row_count) = (self.size, self.row_offsets.len());
        let (stride, end_row) = (get_padded_length(width), height.min(y + row_count / 2 + 1));
        let first_new_row = if y > self.center_y { self.center_y + row_count / 2 + 1 } else { 0 };
        for row in first_new_row.max(y.saturating_sub(row_count / 2))..end_row {
            let line = &mut self.rows[row % row_count * stride..][..stride];
            let output = &mut line[MARGIN..][..width];
            match scaling.filter(|scaling| !scaling.is_identity) {
                Some(scaling) => {
                    self.source_row.resize(source.width(), 0.0);
                    scaling.resample_row(
                        row,
                        &scaling.axis_taps[0],
                        &mut self.source_row,
                        output,
                        |y, output| source.read_row(y, output),
                    );
                }
                None => source.read_row(row, output),
            }
            mirror_margins(line, width, 2, self.edge);
        }
        let edge = self.edge;
        let get_row_offset = |tap: usize| {
            edge.mirror_index((y + tap) as isize - (row_count / 2) as isize, height) % row_count * stride
        };
        if std::mem::replace(&mut self.center_y, y).checked_add(1) != Some(y) {
            self.row_offsets.iter_mut().enumerate().for_each(|(tap, offset)| *offset = get_row_offset(tap));
        } else {
            self.row_offsets.copy_within(1.., 0);
            self.row_offsets[row_count - 1] = get_row_offset(row_count - 1);
        }
    }

    /// The central `row_count` rows of the window, each with two mirrored columns in either margin.
    #[inline(always)]
    pub fn padded_rows(&self, row_count: usize) -> impl Iterator<Item = &[f32]> {
        self.row_offsets(row_count).iter().map(|&offset| &self.rows[offset..])
    }

    /// The window's center row, without margins.
    #[inline(always)]
    pub fn center_row(&self) -> &[f32] {
        &self.rows[self.row_offsets(1)[0] + MARGIN..][..self.size[0]]
    }

    #[inline(always)]
    pub(super) fn row_offsets(&self, row_count: usize) -> &[usize] {
        &self.row_offsets[(self.row_offsets.len() - row_count).div_ceil(2)..][..row_count]
    }

    #[inline(always)]
    pub(super) fn rows(&self) -> &[f32] {
        &self.rows
    }
}
