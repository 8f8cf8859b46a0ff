//! An affine map of the planes, which converts range, matrix and bit depth with one rounding.
//!
//! Subsampled chroma is converted at its own resolution, and is interpolated bilinearly for its contribution to luma.

use std::ops::Range;

use super::ITEMS_PER_GROUP;
use super::rows::{AffineMap, add_scaled_row, store_row};
use crate::gpu::{Buffer, CommandList, kernel_struct};
use crate::picture::{Chroma, ChromaLocation, Format, Plane, Planes};
use crate::preprocess::PreprocessStage;
use crate::simd::{Level, Simd, dispatch, simd};

kernel_struct! {
    /// Luma index `i` is at `i * step - phase`, in quarters of a chroma sample.
    struct ChromaAxis {
        step: u32,
        phase: u32,
        length: u32,
    }
}

kernel_struct! {
    /// The conversion that writes one plane.
    struct AffineParams {
        gains: [f32; 3],
        offset: f32,
        /// The index in the packed frame of each plane's first sample.
        plane_starts: [u32; 3],
        output_start: u32,
        width: u32,
        sample_count: u32,
        input_depth: u32,
        output_depth: u32,
        interpolates_chroma: u32,
        horizontal: ChromaAxis,
        vertical: ChromaAxis,
    }
}

impl ChromaAxis {
    /// Returns the two chroma samples around `luma_index`, each with its weight.
    fn get_taps(self, luma_index: usize) -> [(usize, f32); 2] {
        let position = (luma_index * self.step as usize).saturating_sub(self.phase as usize);
        let (index, weight) = (position / 4, (position % 4) as f32 * 0.25);
        [(index, 1.0 - weight), ((index + 1).min(self.length as usize - 1), weight)]
    }
}

pub struct AffineConversion {
    input_format: Format,
    output_format: Format,
    map: AffineMap,
}

impl AffineConversion {
    /// If `map` mixes the planes, the chroma subsampling must be [supported](Self::can_mix_planes), and subsampled
    /// chroma must not depend on luma.
    pub(super) fn new(input_format: Format, output_format: Format, map: AffineMap) -> Self {
        Self { input_format, output_format, map }
    }

    /// Creates the stage that rounds away the bits by which `input_format` is deeper than `output_format`.
    pub fn for_rounding(input_format: Format, output_format: Format) -> Self {
        let gain = 1.0 / (1 << (input_format.depth - output_format.depth)) as f32;
        let gains = [[gain, 0.0, 0.0], [0.0, gain, 0.0], [0.0, 0.0, gain]];
        Self::new(input_format, output_format, AffineMap { gains, offsets: [0.0; 3] })
    }

    /// Whether it can interpolate chroma of this subsampling.
    pub fn can_mix_planes(chroma: Chroma, is_interlaced: bool) -> bool {
        matches!((chroma, is_interlaced), (Chroma::Yuv444 | Chroma::Yuv422, _) | (Chroma::Yuv420, false))
    }

    fn create_params(&self, plane: usize) -> AffineParams {
        let format = self.input_format;
        let location = format.color.chroma_location.unwrap_or(ChromaLocation::Left);
        let is_centered = [location == ChromaLocation::Center, location != ChromaLocation::TopLeft];
        let (factors, lengths) = (format.chroma.factors(), <[usize; 2]>::from(format.plane_size(1)));
        let [horizontal, vertical] = [0, 1].map(|axis| ChromaAxis {
            step: 4 / factors[axis] as u32,
            phase: u32::from(factors[axis] > 1 && is_centered[axis]),
            length: lengths[axis] as u32,
        });
        let plane_starts =
            [0, 1, 2].map(|plane| (format.plane_offset(plane) / format.bytes_per_sample()) as u32);
        AffineParams {
            gains: self.map.gains[plane],
            offset: self.map.offsets[plane],
            plane_starts,
            output_start: plane_starts[plane],
            width: format.plane_size(plane).0 as u32,
            sample_count: format.plane_sample_count(plane) as u32,
            input_depth: format.depth,
            output_depth: self.output_format.depth,
            interpolates_chroma: u32::from(plane == 0 && factors[0] > 1),
            horizontal,
            vertical,
        }
    }

    #[simd]
    fn convert_plane<S: Simd>(&self, _: S, input: Planes, plane: usize, output: &mut [u8]) {
        let (params, (width, height)) = (self.create_params(plane), self.input_format.plane_size(plane));
        let (mut sums, mut chroma_row) =
            (vec![0.0; width + 1], vec![0.0; params.horizontal.length as usize + 2]);
        for y in 0..height {
            sums.fill(params.offset);
            for (source, &gain) in params.gains.iter().enumerate().filter(|&(_, &gain)| gain != 0.0) {
                if source > 0 && params.interpolates_chroma != 0 {
                    add_interpolated_row(&params, input.plane(source), y, gain, &mut chroma_row, &mut sums);
                } else {
                    add_scaled_row(input.plane(source), y, gain, &mut sums);
                }
            }
            store_row(&sums, self.output_format, plane, y, output);
        }
    }
}

/// Adds `gain` times the half-width `plane`, interpolated at luma row `y`, to `sums`. The interpolation is exact.
/// `chroma_row` is scratch memory for one row, with one more sample at each end.
#[inline(always)]
fn add_interpolated_row(
    params: &AffineParams,
    plane: Plane,
    y: usize,
    gain: f32,
    chroma_row: &mut [f32],
    sums: &mut [f32],
) {
    chroma_row.fill(0.0);
    for (row, weight) in params.vertical.get_taps(y) {
        add_scaled_row(plane, row, weight, &mut chroma_row[1..]);
    }
    (chroma_row[0], chroma_row[plane.width + 1]) = (chroma_row[1], chroma_row[plane.width]);
    let left_weight = params.horizontal.phase as f32 * 0.25;
    let right_weight = 0.5 - left_weight;
    for (pair, &[left, center, right]) in
        sums.as_chunks_mut::<2>().0.iter_mut().zip(chroma_row.array_windows())
    {
        pair[0] += gain * (center + left_weight * (left - center));
        pair[1] += gain * (center + right_weight * (right - center));
    }
}

impl PreprocessStage for AffineConversion {
    fn output_format(&self) -> Format {
        self.output_format
    }

    fn run_on_cpu(&self, level: Level, input: Planes, planes: Range<usize>, output: &mut [u8]) {
        for plane in planes {
            dispatch!(level, s => self.convert_plane(s, input, plane, output));
        }
    }

    fn record_launches(
        &self,
        commands: &mut CommandList,
        planes: Range<usize>,
        input: Buffer,
        output: Buffer,
    ) {
        for params in planes.map(|plane| self.create_params(plane)) {
            let group_count = (params.sample_count as usize).div_ceil(ITEMS_PER_GROUP);
            commands.record_launch(("color", "convert_affine"), group_count, &[input, output], params);
        }
    }
}
