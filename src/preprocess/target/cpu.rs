//! The CPU kernel. It converts one band of rows at a time, in tiles that stay in cache.
//!
//! Between the two vertical passes a tile is transposed, so that each vector is one column of the band. A horizontal
//! pass of any ratio is then a sum of whole vectors.

use std::ops::Range;

use super::cpu_color::transform_pixels;
use super::cpu_filter::{filter_columns, filter_rows, round_samples, transpose_tiles};
use super::filter::{Resampler, quantize_sample, round_sample};
use super::{PlaneGroup, Span, TargetConversion};
use crate::picture::{Format, Plane, Planes, Samples};
use crate::preprocess::color::store_samples;
use crate::simd::{AlignedRow, Simd, SimdBase, TRANSPOSE_SIZE, prefetch, simd};

/// The luma columns of the output in one tile.
const TILE_WIDTH: usize = 256;

/// The part of the working grid that is converted at a time.
struct Tile<'a> {
    columns: &'a Span,
    /// One row for each lane, or fewer at the bottom.
    rows: Range<usize>,
}

/// The horizontally filtered rows of one output plane in one column of tiles, which the vertical pass reads.
struct RowRing {
    /// `row_count` rows of `TILE_WIDTH`.
    rows: AlignedRow<f32>,
    /// A power of two.
    row_count: usize,
    next_output_row: usize,
}

struct Workspace {
    /// The band's rows before the horizontal pass, `stride` apart.
    rows: AlignedRow<f32>,
    stride: usize,
    /// The transposed input or output of a horizontal pass.
    columns: AlignedRow<f32>,
    /// The three planes on the working grid, transposed.
    working: [AlignedRow<f32>; 3],
}

#[simd]
pub fn convert_bands<S: Simd>(
    s: S,
    conversion: &TargetConversion,
    group: &PlaneGroup,
    [input_planes, output_planes]: [Range<usize>; 2],
    input: Planes,
    output: &mut [u8],
) {
    let (lanes, format, tables) = (S::f32s::LEN, conversion.output_format, conversion.get_tables());
    let spans = group.list_spans(format, &output_planes, 0, TILE_WIDTH);
    let get_max_length = |span: &Span| {
        let get_length =
            |plane| group.get_filters(plane).to_working_grid.horizontal.get_input_range(&span.working).len();
        input_planes.clone().map(get_length).fold(span.working.len(), usize::max)
    };
    let mut workspace = Workspace::new(lanes, spans.iter().map(get_max_length).fold(TILE_WIDTH, usize::max));
    let create_ring = |plane| {
        let row_count =
            (lanes + group.get_filters(plane).to_output.vertical.tap_count - 1).next_power_of_two();
        RowRing { rows: AlignedRow::new(row_count * TILE_WIDTH), row_count, next_output_row: 0 }
    };
    let mut rings: Vec<Vec<_>> =
        spans.iter().map(|_| output_planes.clone().map(create_ring).collect()).collect();

    let height = group.get_filters(input_planes.start).to_working_grid.vertical.output_length();
    for top in (0..height).step_by(lanes) {
        for (columns, rings) in spans.iter().zip(&mut rings) {
            let (tile, pixel_count) =
                (Tile { columns, rows: top..height.min(top + lanes) }, columns.working.len() * lanes);
            for plane in 0..3 {
                if input_planes.contains(&plane) {
                    workspace.read_plane(
                        s,
                        &tile,
                        plane,
                        &group.get_filters(plane).to_working_grid,
                        input.plane(plane),
                    );
                } else {
                    workspace.working[plane][..pixel_count].fill(0.0);
                }
            }
            let mut planes = workspace.working.each_mut().map(|plane| &mut plane[..pixel_count]);
            transform_pixels(s, &conversion.transform, tables, &mut planes);
            for (plane, ring) in output_planes.clone().zip(rings) {
                workspace.write_plane(
                    s,
                    &tile,
                    plane,
                    &group.get_filters(plane).to_output,
                    ring,
                    (format, output),
                );
            }
        }
    }
}

impl Workspace {
    fn new(lanes: usize, max_column_count: usize) -> Self {
        let stride = max_column_count.next_multiple_of(TRANSPOSE_SIZE);
        let [rows, columns, working @ ..] = [(); 5].map(|()| AlignedRow::new(lanes * (stride + lanes)));
        Self { rows, stride, columns, working }
    }

    /// Resamples `input` to the working grid of `plane`.
    #[simd]
    fn read_plane<S: Simd>(&mut self, s: S, tile: &Tile, plane: usize, resampler: &Resampler, input: Plane) {
        let (Resampler { horizontal, vertical, max_sample }, columns) = (resampler, &tile.columns.working);
        let (lanes, inputs) = (S::f32s::LEN, horizontal.get_input_range(columns));
        for (y, sums) in tile.rows.clone().zip(self.rows.chunks_mut(self.stride)) {
            let (sums, get_start) =
                (&mut sums[..inputs.len()], |row: usize| row * input.width + inputs.start);
            match input.samples {
                Samples::U8(samples) => filter_rows(vertical, y, |row| &samples[get_start(row)..], sums),
                Samples::U16(samples) => filter_rows(vertical, y, |row| &samples[get_start(row)..], sums),
            }
            round_samples(sums, max_sample.filter(|_| !vertical.is_identity), round_sample);
        }
        // The next tile reads on in the same rows, which are too many for the hardware prefetcher.
        for row in vertical.get_input_range(&tile.rows) {
            let start = row * input.width + inputs.end;
            let range = start..(start + inputs.len()).min((row + 1) * input.width);
            match input.samples {
                Samples::U8(samples) => prefetch(&samples[range]),
                Samples::U16(samples) => prefetch(&samples[range]),
            }
        }
        let working = &mut self.working[plane];
        let transposed = if horizontal.is_identity { &mut *working } else { &mut self.columns };
        transpose_tiles(
            s,
            inputs.len(),
            (&self.rows, [lanes, self.stride]),
            (transposed, [lanes * lanes, lanes]),
        );
        if !horizontal.is_identity {
            filter_columns(s, horizontal, columns, inputs.start, &self.columns, working);
            round_samples(&mut working[..columns.len() * lanes], *max_sample, round_sample);
        }
    }

    /// Resamples the working grid of `plane`, and writes those rows of the output frame that are then complete.
    #[simd]
    fn write_plane<S: Simd>(
        &mut self,
        s: S,
        tile: &Tile,
        plane: usize,
        resampler: &Resampler,
        ring: &mut RowRing,
        (format, frame): (Format, &mut [u8]),
    ) {
        let (Resampler { horizontal, vertical, max_sample }, lanes) = (resampler, S::f32s::LEN);
        let (inputs, outputs) = (&tile.columns.working, &tile.columns.outputs[plane.min(1)]);
        round_samples(&mut self.working[plane][..inputs.len() * lanes], *max_sample, quantize_sample);
        let columns = if horizontal.is_identity {
            &self.working[plane][(outputs.start - inputs.start) * lanes..]
        } else {
            filter_columns(s, horizontal, outputs, inputs.start, &self.working[plane], &mut self.columns);
            round_samples(&mut self.columns[..outputs.len() * lanes], *max_sample, round_sample);
            &self.columns[..]
        };
        let get_row_start = |row: usize| (row & (ring.row_count - 1)) * TILE_WIDTH;
        let band = &mut ring.rows[get_row_start(tile.rows.start)..];
        transpose_tiles(s, outputs.len(), (columns, [lanes * lanes, lanes]), (band, [lanes, TILE_WIDTH]));

        let (frame, row_bytes) = (
            &mut frame[format.plane_offset(plane) + outputs.start * format.bytes_per_sample()..],
            format.row_bytes(plane),
        );
        let (sums, get_row) =
            (&mut self.rows[..outputs.len()], |row| &ring.rows[get_row_start(row)..][..outputs.len()]);
        let mut y = ring.next_output_row;
        while vertical.first_indices.get(y).is_some_and(|first| first + vertical.tap_count <= tile.rows.end) {
            let values = if vertical.is_identity {
                get_row(y)
            } else {
                filter_rows(vertical, y, get_row, sums);
                round_samples(sums, *max_sample, round_sample);
                &*sums
            };
            store_samples(values, format.depth, &mut frame[y * row_bytes..]);
            y += 1;
        }
        ring.next_output_row = y;
    }
}
