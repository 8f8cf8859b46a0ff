//! Resizing and chroma resampling with a separable filter. The device code is kernels/resize.c.
//!
//! Samples are shifted up to 16 bits and centered on zero. The horizontal pass rounds to a signed 16-bit value with 15
//! bits for the nominal range, which preserves overshoot, or with all 16 for 16-bit output. The vertical pass rounds
//! and clamps to the output depth. Every sum is exact in 32 bits.

mod cpu;
mod filter;
mod kernel;
#[cfg(test)]
mod tests;

use std::ops::Range;

use self::cpu::CpuFilters;
use self::filter::Filter;
pub use self::filter::{COEFFICIENT_BITS, SampleGrid, Window, quantize_weights};
pub use self::kernel::FilterKernel;
use super::PreprocessStage;
use super::depth::DepthConversion;
use crate::gpu::{Buffer, CommandList, kernel_struct};
use crate::picture::{Chroma, Format, Planes, Scaler};
use crate::simd::Level;

/// The width and height of the output tile of one work group.
const DEVICE_TILE_SIZE: [usize; 2] = [128, 32];
/// The horizontal and the vertical tap count of a truncated kernel are multiples of these, as in FFmpeg on x86.
const TAP_ALIGNMENTS: [usize; 2] = [4, 2];

kernel_struct! {
    /// The rows of a plane, or of one of its fields. `origin` and `stride` are in samples.
    struct FieldLayout {
        origin: u32,
        stride: u32,
        width: u32,
        height: u32,
        depth: u32,
    }
}

kernel_struct! {
    struct ResizeParams {
        input: FieldLayout,
        output: FieldLayout,
        horizontal_tap_count: u32,
        vertical_tap_count: u32,
        horizontal_shift: u32,
        vertical_shift: u32,
    }
}

/// The filters of the luma plane, or of both chroma planes.
struct PlaneFilters {
    horizontal: Filter,
    /// One filter for each field, or one for all rows.
    vertical: Vec<Filter>,
}

pub struct Resize {
    input_format: Format,
    output_format: Format,
    /// For luma, and for chroma unless the format is mono.
    filters: Vec<(PlaneFilters, CpuFilters)>,
}

impl Resize {
    /// The output depth must be at least the input depth, and a mono input needs a mono output.
    pub fn new(input_format: Format, output_format: Format, scaler: Scaler, is_interlaced: bool) -> Self {
        Self::with_kernel(input_format, output_format, scaler.into(), is_interlaced)
    }

    pub fn with_kernel(
        input_format: Format,
        output_format: Format,
        kernel: FilterKernel,
        is_interlaced: bool,
    ) -> Self {
        assert!(input_format.depth <= output_format.depth && input_format.planes() >= output_format.planes());
        let create_filters = |plane: usize| {
            let [columns, rows] =
                [0, 1].map(|axis| create_sample_grid([input_format, output_format], plane, axis, kernel));
            let fields = match is_interlaced && rows.input_length > 1 && rows.output_length > 1 {
                true => vec![rows.select_field(0), rows.select_field(1)],
                false => vec![rows],
            };
            let filters = PlaneFilters {
                horizontal: Filter::new(kernel, columns, TAP_ALIGNMENTS[0]),
                vertical: fields
                    .into_iter()
                    .map(|field| Filter::new(kernel, field, TAP_ALIGNMENTS[1]))
                    .collect(),
            };
            let cpu_filters = CpuFilters::new(&filters);
            (filters, cpu_filters)
        };
        let filters = (0..output_format.planes().min(2)).map(create_filters).collect();
        Self { input_format, output_format, filters }
    }

    /// Copies or shifts a plane whose size does not change, which equals the identity filter.
    fn copy_plane(&self, level: Level, input: Planes, plane: usize, output: &mut [u8]) {
        if self.input_format.depth == self.output_format.depth {
            return output.copy_from_slice(&input.bytes[plane][..output.len()]);
        }
        let (width, height) = self.input_format.plane_size(plane);
        let [input_format, output_format] = [self.input_format, self.output_format].map(|format| Format {
            width,
            height,
            chroma: Chroma::Mono,
            ..format
        });
        let input = Planes::from_packed(input_format, input.bytes[plane]);
        DepthConversion { input_format, output_format }.run_on_cpu(level, input, 0..1, output);
    }

    /// The parameters of field `parity` of `plane`, with origins relative to the plane.
    fn create_params(&self, plane: usize, parity: usize) -> ResizeParams {
        let (filters, _) = &self.filters[plane.min(1)];
        let field_count = filters.vertical.len();
        let [input, output] = [self.input_format, self.output_format].map(|format| {
            let (width, height) = format.plane_size(plane);
            FieldLayout {
                origin: (parity * width) as u32,
                stride: (field_count * width) as u32,
                width: width as u32,
                height: (height - parity).div_ceil(field_count) as u32,
                depth: format.depth,
            }
        });
        let [horizontal_shift, vertical_shift] = get_shifts(output.depth);
        ResizeParams {
            input,
            output,
            horizontal_tap_count: filters.horizontal.tap_count as u32,
            vertical_tap_count: filters.vertical[parity].tap_count as u32,
            horizontal_shift,
            vertical_shift,
        }
    }
}

/// The right shifts after the horizontal and after the vertical pass.
const fn get_shifts(output_depth: u32) -> [u32; 2] {
    let intermediate_depth = if output_depth == 16 { 16 } else { 15 };
    [COEFFICIENT_BITS + 16 - intermediate_depth, COEFFICIENT_BITS + intermediate_depth - output_depth]
}

/// Maps the columns (`axis` 0) or the rows (`axis` 1) of `plane` so that the edges of both pictures coincide.
///
/// The chroma locations apply where the subsampling changes. Otherwise chroma is scaled like luma, as FFmpeg's `scale`
/// does by default: left-sited scaling differs from it by up to 0.2 under the v1 models.
fn create_sample_grid(formats: [Format; 2], plane: usize, axis: usize, kernel: FilterKernel) -> SampleGrid {
    let get_lengths = |plane| formats.map(|format| <[usize; 2]>::from(format.plane_size(plane))[axis]);
    let [input_length, output_length] = get_lengths(plane);
    let spacings = formats.map(|format| if plane == 0 { 1 } else { format.chroma.factors()[axis] });
    if spacings[0] == spacings[1] || input_length == output_length || kernel == FilterKernel::Nearest {
        return SampleGrid::create_centered(input_length, output_length);
    }
    SampleGrid::create_sited(formats, plane, axis)
}

impl PreprocessStage for Resize {
    fn output_format(&self) -> Format {
        self.output_format
    }

    fn run_on_cpu(&self, level: Level, input: Planes, planes: Range<usize>, output: &mut [u8]) {
        for plane in planes.filter(|&plane| plane < self.output_format.planes()) {
            let output = &mut output[self.output_format.plane_bytes(plane..plane + 1)];
            if self.input_format.plane_size(plane) == self.output_format.plane_size(plane) {
                self.copy_plane(level, input, plane, output);
                continue;
            }
            let (filters, cpu_filters) = &self.filters[plane.min(1)];
            for parity in 0..filters.vertical.len() {
                let params = self.create_params(plane, parity);
                cpu_filters.resize_field(level, parity, &params, input.plane(plane).samples, output);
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
            let (filters, _) = &self.filters[plane.min(1)];
            let [input_start, output_start] = [self.input_format, self.output_format]
                .map(|format| (format.plane_offset(plane) / format.bytes_per_sample()) as u32);
            let horizontal = commands.upload_table(&filters.horizontal.create_device_table());
            for (parity, filter) in filters.vertical.iter().enumerate() {
                let vertical = commands.upload_table(&filter.create_device_table());
                let mut params = self.create_params(plane, parity);
                params.input.origin += input_start;
                params.output.origin += output_start;
                let group_count = (params.output.width as usize).div_ceil(DEVICE_TILE_SIZE[0])
                    * (params.output.height as usize).div_ceil(DEVICE_TILE_SIZE[1]);
                let buffers = [input, output, horizontal, vertical];
                commands.record_launch(("resize", "resize"), group_count, &buffers, params);
            }
        }
    }
}
