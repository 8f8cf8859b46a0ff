//! Rotation and mirroring, followed by a crop. No sample value changes. The device code is kernels/geometry.c.

#[cfg(test)]
mod tests;

use std::ops::Range;

use super::PreprocessStage;
use crate::error::{Result, fail};
use crate::gpu::{Buffer, CommandList, kernel_struct};
use crate::picture::{Chroma, Crop, Format, Orientation, Planes, Preprocessing, Samples};
use crate::simd::*;

/// The width and height of the output tile of one work group.
const DEVICE_TILE_SIZE: usize = 64;
/// The output rows that the CPU transposes together, so that it reads whole cache lines of the input.
const BAND_HEIGHT: usize = 64;

kernel_struct! {
    struct GeometryParams {
        input_origin: u32,
        column_step: i32,
        row_step: i32,
        output_origin: u32,
        width: u32,
        height: u32,
        depth: u32,
    }
}

/// The input index of each sample of an output plane of `width` by `height`.
#[derive(Clone, Copy)]
struct IndexMap {
    origin: isize,
    column_step: isize,
    row_step: isize,
    width: usize,
    height: usize,
}

impl IndexMap {
    #[inline(always)]
    fn get_index(self, x: usize, y: usize) -> usize {
        (self.origin + x as isize * self.column_step + y as isize * self.row_step) as usize
    }
}

pub struct GeometryConversion {
    input_format: Format,
    output_format: Format,
    orientation: Orientation,
    area: Crop,
}

impl GeometryConversion {
    /// `area` is in luma samples of the oriented picture. Chroma starts at the sample that covers its first one.
    pub fn new(input_format: Format, orientation: Orientation, area: Crop) -> Result<Self> {
        Preprocessing { orientation, crop: Some(area), ..Preprocessing::default() }.get_area(input_format)?;
        let chroma = match (orientation.is_transposed(), input_format.chroma) {
            (true, Chroma::Yuv422) => Chroma::Yuv440,
            (true, Chroma::Yuv440) => Chroma::Yuv422,
            (true, Chroma::Yuv411) => {
                fail!(Input, "cannot rotate 4:1:1 chroma by {} degrees", orientation.degrees())
            }
            (_, chroma) => chroma,
        };
        let output_format = Format { width: area.width, height: area.height, chroma, ..input_format };
        Ok(Self { input_format, output_format, orientation, area })
    }

    fn create_index_map(&self, plane: usize) -> IndexMap {
        let (input_width, input_height) = self.input_format.plane_size(plane);
        let [mut columns, mut rows] = [input_width, input_height].map(|length| length as isize);
        let (mut origin, mut column_step, mut row_step) = match self.orientation.is_mirrored {
            true => (columns - 1, -1, columns),
            false => (0, 1, columns),
        };
        for _ in 0..self.orientation.quarter_turns % 4 {
            // A clockwise quarter turn makes the first column, read upward, the first row.
            origin += (rows - 1) * row_step;
            (column_step, row_step, columns, rows) = (-row_step, column_step, rows, columns);
        }
        let factors = if plane == 0 { [1, 1] } else { self.output_format.chroma.factors() };
        origin += (self.area.x / factors[0]) as isize * column_step
            + (self.area.y / factors[1]) as isize * row_step;
        let (width, height) = self.output_format.plane_size(plane);
        IndexMap { origin, column_step, row_step, width, height }
    }
}

/// Copies a plane. `V` is a 128-bit vector of samples.
#[simd]
fn copy_plane<S: Simd, V: SimdBase<S>>(s: S, map: IndexMap, input: &[V::Element], output: &mut [V::Element]) {
    if map.column_step.abs() > 1 && map.width.min(map.height) >= V::LEN {
        for top in (0..map.height).step_by(BAND_HEIGHT) {
            // The last tiles overlap their neighbors.
            for x in (0..map.width).step_by(V::LEN).map(|x| x.min(map.width - V::LEN)) {
                for y in (top..map.height.min(top + BAND_HEIGHT)).step_by(V::LEN) {
                    transpose_tile::<S, V>(s, map, x, y.min(map.height - V::LEN), input, output);
                }
            }
        }
        return;
    }
    for (y, row) in output.chunks_exact_mut(map.width).enumerate() {
        let first = map.get_index(0, y);
        match map.column_step {
            1 => row.copy_from_slice(&input[first..][..map.width]),
            -1 => {
                row.copy_from_slice(&input[first + 1 - map.width..=first]);
                row.reverse();
            }
            _ => row.iter_mut().enumerate().for_each(|(x, output)| *output = input[map.get_index(x, y)]),
        }
    }
}

/// Writes the square output tile at column `x` and row `y`, whose columns are contiguous in `input`.
#[inline(always)]
fn transpose_tile<S: Simd, V: SimdBase<S>>(
    s: S,
    map: IndexMap,
    x: usize,
    y: usize,
    input: &[V::Element],
    output: &mut [V::Element],
) {
    let get_row = |lane: usize| if map.row_step > 0 { y + lane } else { y + V::LEN - 1 - lane };
    let mut tile = [load::<S, V>(s, input, map.get_index(x, get_row(0))); TRANSPOSE_SIZE];
    for i in 1..V::LEN {
        tile[i] = load(s, input, map.get_index(x + i, get_row(0)));
    }
    transpose_vectors::<S, V>(&mut tile);
    for i in 0..V::LEN {
        store(tile[i], output, get_row(i) * map.width + x);
    }
}

impl PreprocessStage for GeometryConversion {
    fn output_format(&self) -> Format {
        self.output_format
    }

    fn run_on_cpu(&self, level: Level, input: Planes, planes: Range<usize>, output: &mut [u8]) {
        for plane in planes.filter(|&plane| plane < self.output_format.planes()) {
            let map = self.create_index_map(plane);
            let output = &mut output[self.output_format.plane_bytes(plane..plane + 1)];
            match input.plane(plane).samples {
                Samples::U8(input) => dispatch!(level, s => copy_plane::<_, u8x16<_>>(s, map, input, output)),
                Samples::U16(input) => {
                    let output = bytemuck::cast_slice_mut(output);
                    dispatch!(level, s => copy_plane::<_, u16x8<_>>(s, map, input, output))
                }
            }
        }
    }

    fn record_launches(
        &self,
        commands: &mut CommandList,
        planes: Range<usize>,
        input: Buffer,
        output: Buffer,
    ) {
        for plane in planes.filter(|&plane| plane < self.output_format.planes()) {
            let map = self.create_index_map(plane);
            let [input_start, output_start] = [self.input_format, self.output_format]
                .map(|format| format.plane_offset(plane) / format.bytes_per_sample());
            let params = GeometryParams {
                input_origin: (input_start + map.get_index(0, 0)) as u32,
                column_step: map.column_step as i32,
                row_step: map.row_step as i32,
                output_origin: output_start as u32,
                width: map.width as u32,
                height: map.height as u32,
                depth: self.input_format.depth,
            };
            let group_count = map.width.div_ceil(DEVICE_TILE_SIZE) * map.height.div_ceil(DEVICE_TILE_SIZE);
            commands.record_launch(("geometry", "convert_geometry"), group_count, &[input, output], params);
        }
    }
}
