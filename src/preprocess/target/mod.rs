//! The conversion to a model's [`ConversionTarget`](crate::ConversionTarget), in the order and with the filters of
//! libvmaf's zimg pipeline. The device code is kernels/target.c.
//!
//! The planes are resampled to one working grid, vertically and then horizontally. Each pixel of it is transformed, and
//! the result is resampled to the output, horizontally and then vertically. No more than a tile exists as floats.

mod color_transform;
mod cpu;
mod cpu_color;
mod cpu_filter;
mod cpu_unscaled;
mod filter;
mod gpu;
#[cfg(test)]
mod tests;
mod transfer;

use std::ops::Range;

use self::color_transform::ColorTransform;
use self::filter::Resampler;
use self::transfer::Table;
use super::PreprocessStage;
use super::resize::FilterKernel;
use crate::error::Result;
use crate::gpu::{Buffer, CommandList};
use crate::picture::{Chroma, ColorDescription, Format, Planes, TransferCharacteristics};
use crate::simd::{Level, dispatch};

/// The filters of the luma plane, or of both chroma planes.
struct PlaneFilters {
    to_working_grid: Resampler,
    to_output: Resampler,
}

/// Planes that are converted together on one working grid.
struct PlaneGroup {
    planes: Range<usize>,
    /// The filters of luma and of chroma, if the group has them.
    filters: [Option<PlaneFilters>; 2],
}

/// The part of one axis that is converted at a time.
struct Span {
    /// The indices of luma and of chroma that are written.
    outputs: [Range<usize>; 2],
    /// The indices on the working grid that they depend on.
    working: Range<usize>,
}

pub struct TargetConversion {
    input_format: Format,
    output_format: Format,
    transform: ColorTransform,
    groups: Vec<PlaneGroup>,
}

impl PlaneGroup {
    fn new(planes: Range<usize>, formats @ [input, output]: [Format; 2], working_format: Format) -> Self {
        let luma_kernel = select_luma_kernel(input, output).0;
        let create_filters = |plane: usize, kernel| {
            // A monochrome format has no chroma grid, and its chroma is never read or written.
            let formats = formats.map(|format| match format.chroma {
                Chroma::Mono => Format { chroma: working_format.chroma, ..format },
                _ => format,
            });
            // zimg filters in whichever sample type makes it convert fewer samples, but never in 8 bits.
            let [input_count, working_count, output_count] =
                [formats[0], working_format, formats[1]].map(|format| format.plane_sample_count(plane));
            let input_depth = (input.depth > 8 && input_count >= working_count).then_some(input.depth);
            let output_depth = (output.depth > 8 && working_count < output_count).then_some(output.depth);
            PlaneFilters {
                to_working_grid: Resampler::new(kernel, [formats[0], working_format], plane, input_depth),
                to_output: Resampler::new(kernel, [working_format, formats[1]], plane, output_depth),
            }
        };
        let filters = [
            planes.contains(&0).then(|| create_filters(0, luma_kernel)),
            planes.contains(&1).then(|| create_filters(1, FilterKernel::Triangle)),
        ];
        Self { planes, filters }
    }

    fn get_filters(&self, plane: usize) -> &PlaneFilters {
        self.filters[plane.min(1)].as_ref().expect("the plane is in the group")
    }

    /// Returns those of the group's planes that are within `planes`.
    fn select_planes(&self, planes: Range<usize>) -> Range<usize> {
        self.planes.start.max(planes.start)..self.planes.end.min(planes.end)
    }

    /// Divides `axis` of `output_planes` into spans of `luma_length`, a multiple of the chroma subsampling.
    fn list_spans(
        &self,
        format: Format,
        output_planes: &Range<usize>,
        axis: usize,
        luma_length: usize,
    ) -> Vec<Span> {
        let create_span = |span_index: usize| {
            let (mut outputs, mut start, mut end) = ([0..0, 0..0], usize::MAX, 0);
            for plane in output_planes.clone() {
                let Resampler { horizontal, vertical, .. } = &self.get_filters(plane).to_output;
                let filter = [horizontal, vertical][axis];
                let length = luma_length / if plane == 0 { 1 } else { format.chroma.factors()[axis] };
                let indices = span_index * length..filter.output_length().min((span_index + 1) * length);
                let inputs = filter.get_input_range(&indices);
                (outputs[plane.min(1)], start, end) = (indices, start.min(inputs.start), end.max(inputs.end));
            }
            Span { outputs, working: start..end }
        };
        (0..[format.width, format.height][axis].div_ceil(luma_length)).map(create_span).collect()
    }
}

/// Returns the kernel that scales luma, and its name.
fn select_luma_kernel(input: Format, output: Format) -> (FilterKernel, &'static str) {
    match input.plane_sample_count(0) < output.plane_sample_count(0) {
        true => (FilterKernel::Cubic { c: 0.5 }, "Catmull-Rom"),
        false => (FilterKernel::Lanczos3, "lanczos"),
    }
}

impl TargetConversion {
    /// Chroma is taken as sited left, and the picture as progressive, whatever the tags say.
    pub fn new(input_format: Format, output_format: Format) -> Result<Self> {
        let formats @ [input, output] = [input_format, output_format]
            .map(|format| format.with_color(ColorDescription { chroma_location: None, ..format.color }));
        let (transform, mut groups) = (ColorTransform::new(input, output)?, Vec::new());
        let working_format =
            Format { width: input.width.min(output.width), height: input.height.min(output.height), ..input };
        if transform.is_nonlinear == 1 || input.color.matrix != output.color.matrix {
            groups.push(PlaneGroup::new(0..3, formats, Format { chroma: Chroma::Yuv444, ..working_format }));
        } else {
            // Each plane is resampled once, straight to the output's grid.
            groups.push(PlaneGroup::new(0..1, formats, output));
            groups.extend((output.planes() > 1).then(|| PlaneGroup::new(1..3, formats, output)));
        }
        Ok(Self { input_format, output_format, transform, groups })
    }

    /// Whether an output plane depends on the other input planes.
    pub fn mixes_planes(&self) -> bool {
        self.groups[0].planes.len() > 1
    }

    /// The name of the filter that scales luma.
    pub fn get_scaler_name(&self) -> &'static str {
        select_luma_kernel(self.input_format, self.output_format).1
    }

    pub fn describe_color_steps(&self) -> impl Iterator<Item = String> {
        let (input, output) = (self.input_format.color, self.output_format.color);
        let tags = input.list_tags().into_iter().zip(output.list_tags()).filter(|(from, to)| from != to);
        tags.map(move |((name, from), (_, to))| {
            let is_hlg = name == "transfer" && input.transfer == Some(TransferCharacteristics::Hlg);
            let method = if is_hlg { " by BT.2408 at 1000 cd/m²" } else { "" };
            format!("{name} {} to {}{method}", from.unwrap_or_default(), to.unwrap_or_default())
        })
    }

    /// The tables to and from linear light.
    fn get_tables(&self) -> [&'static Table; 2] {
        let [input, output] = [self.input_format, self.output_format]
            .map(|format| format.color.transfer.expect("the transform has validated the colors"));
        [transfer::get_linearizing_table(input), transfer::get_encoding_table(output)]
    }

    /// Each group that writes some of `planes`, with the planes that it reads and those that it writes.
    fn iterate_groups(&self, planes: Range<usize>) -> impl Iterator<Item = (&PlaneGroup, [Range<usize>; 2])> {
        let select = move |group: &PlaneGroup| {
            [group.select_planes(0..self.input_format.planes()), group.select_planes(planes.clone())]
        };
        self.groups
            .iter()
            .map(move |group| (group, select(group)))
            .filter(|(_, planes)| !planes[1].is_empty())
    }
}

impl PreprocessStage for TargetConversion {
    fn output_format(&self) -> Format {
        self.output_format
    }

    fn run_on_cpu(&self, level: Level, input: Planes, planes: Range<usize>, output: &mut [u8]) {
        for (group, planes) in self.iterate_groups(planes) {
            match self.is_unscaled(group) {
                true => {
                    dispatch!(level, s => cpu_unscaled::convert_rows(s, self, group, planes[1].clone(), input, output))
                }
                false => dispatch!(level, s => cpu::convert_bands(s, self, group, planes, input, output)),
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
        for (group, planes) in self.iterate_groups(planes) {
            gpu::record_group(commands, self, group, planes, [input, output]);
        }
    }
}
