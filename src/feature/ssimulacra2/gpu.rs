//! Records the launches of kernels/ssimulacra2.c.

use super::tables::{IIR_COEFFICIENTS, OPSIN_BIAS, OPSIN_MATRIX, SSIM_C2};
use super::{Ssimulacra2, count_moments, get_accumulator_offset};
use crate::Format;
use crate::feature::floats::gpu::record_map_sums;
use crate::feature::linear_rgb::YcbcrMatrix;
use crate::gpu::{Buffer, CommandList, kernel_struct};

/// The items per work group of each kernel. A quad is 2x2 pixels.
const QUADS_PER_GROUP: usize = 512;
const ROWS_PER_GROUP: usize = 16;
const COLUMNS_PER_GROUP: usize = 128;

kernel_struct! {
    struct ScaleParams {
        width: u32,
        height: u32,
        /// 0 if the source is the linear RGB that the finer scale wrote.
        depth: u32,
        chroma_width: u32,
        chroma_height: u32,
        xyb_offset: u32,
        matrix: YcbcrMatrix,
        opsin_matrix: [[f32; 3]; 3],
        opsin_bias: f32,
    }
}

kernel_struct! {
    /// One channel of one scale. Offsets count floats.
    #[derive(Default)]
    struct ChannelLayout {
        blurred_offset: u64,
        width: u32,
        height: u32,
        moment_count: u32,
        xyb_offset: u32,
        column_sums_offset: u32,
        /// Its first work group in the horizontal blur and in the vertical blur.
        first_groups: [u32; 2],
        padding: u32,
    }
}

kernel_struct! {
    struct IirParams {
        /// The stride between the column sums of two accumulators.
        column_sums_stride: u32,
        iir_coefficients: [[f32; 2]; 3],
        ssim_c2: f32,
    }
}

/// The offset of a scale's three planes in a picture's XYB buffer.
fn get_xyb_offset(pass: &Ssimulacra2, scale: usize) -> usize {
    pass.scale_sizes[..scale].iter().map(|[width, height]| 3 * width * height).sum()
}

/// Returns the channels that have a weight, and then an entry with the totals of their planes and work groups.
fn compute_channel_layouts(pass: &Ssimulacra2) -> Vec<ChannelLayout> {
    let (mut layouts, mut totals) = (Vec::new(), ChannelLayout::default());
    for (scale, &[width, height]) in pass.scale_sizes.iter().enumerate() {
        for channel in (0..3).filter(|&channel| count_moments(channel, scale) > 0) {
            let moment_count = count_moments(channel, scale);
            layouts.push(ChannelLayout {
                width: width as u32,
                height: height as u32,
                moment_count: moment_count as u32,
                xyb_offset: (get_xyb_offset(pass, scale) + channel * width * height) as u32,
                column_sums_offset: (get_accumulator_offset(channel, scale) * pass.scale_sizes[0][0]) as u32,
                ..totals
            });
            totals.blurred_offset += (moment_count * width * height) as u64;
            totals.first_groups[0] += height.div_ceil(ROWS_PER_GROUP) as u32;
            totals.first_groups[1] += width.div_ceil(COLUMNS_PER_GROUP) as u32;
        }
    }
    layouts.push(totals);
    layouts
}

/// Records the conversion of every scale of both pictures, and returns their XYB buffers.
fn record_conversions(commands: &mut CommandList, format: Format, pass: &Ssimulacra2) -> [Buffer; 2] {
    let eotf_table = commands.upload_table(&pass.conversion.eotf_table[..]);
    let count_quads = |[width, height]: [usize; 2]| width.div_ceil(2) * height.div_ceil(2);
    // A scale's linear RGB is in one of these, and the next scale's in the other.
    let linear_rgb: Vec<_> = pass
        .scale_sizes
        .iter()
        .take(2)
        .map(|&size| commands.allocate_scratch::<f32>(3 * count_quads(size)))
        .collect();
    [Buffer::Reference, Buffer::Distorted].map(|mut source| {
        let xyb = commands.allocate_scratch::<f32>(get_xyb_offset(pass, pass.scale_sizes.len()));
        for (scale, &[width, height]) in pass.scale_sizes.iter().enumerate() {
            let params = ScaleParams {
                width: width as u32,
                height: height as u32,
                depth: if scale == 0 { format.depth } else { 0 },
                chroma_width: format.plane_size(1).0 as u32,
                chroma_height: format.plane_size(1).1 as u32,
                xyb_offset: get_xyb_offset(pass, scale) as u32,
                matrix: pass.conversion.matrix,
                opsin_matrix: OPSIN_MATRIX,
                opsin_bias: OPSIN_BIAS,
            };
            let next_source = linear_rgb[scale % 2];
            commands.record_launch(
                ("ssimulacra2", "ssimulacra2_convert_to_xyb"),
                count_quads([width, height]).div_ceil(QUADS_PER_GROUP),
                &[source, eotf_table, xyb, next_source],
                params,
            );
            source = next_source;
        }
        xyb
    })
}

pub fn record_launches(commands: &mut CommandList, format: Format, pass: &Ssimulacra2) {
    let [reference, distorted] = record_conversions(commands, format, pass);
    let (layouts, accumulator_count) =
        (compute_channel_layouts(pass), get_accumulator_offset(0, pass.scale_sizes.len()));
    let ChannelLayout { blurred_offset: blurred_length, first_groups: group_counts, .. } =
        layouts[layouts.len() - 1];
    let (channels, blurred) =
        (commands.upload_table(&layouts), commands.allocate_scratch::<f32>(blurred_length as usize));
    // Column sums that no channel writes remain zero.
    let column_sums = commands.upload_table(&vec![0.0f32; accumulator_count * format.width]);
    let params = IirParams {
        column_sums_stride: format.width as u32,
        iir_coefficients: IIR_COEFFICIENTS,
        ssim_c2: SSIM_C2,
    };
    let buffers = [channels, reference, distorted, blurred, column_sums];
    commands.record_launch(
        ("ssimulacra2", "ssimulacra2_blur_horizontal"),
        group_counts[0] as usize,
        &buffers[..4],
        params,
    );
    commands.record_launch(
        ("ssimulacra2", "ssimulacra2_blur_vertical"),
        group_counts[1] as usize,
        &buffers,
        params,
    );
    record_map_sums(commands, column_sums, [format.width, 1], 0..accumulator_count);
}
