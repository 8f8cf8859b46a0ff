//! Records the launches of kernels/butteraugli.c.

use super::Butteraugli;
use super::tables::{Coefficients, create_blur};
use crate::Format;
use crate::feature::floats::tile_blur::TileBlurParams;
use crate::feature::linear_rgb::YcbcrMatrix;
use crate::gpu::{Buffer, CommandList, kernel_struct};

const MODULE: &str = "butteraugli";
const QUADS_PER_GROUP: usize = 256;
const COLUMNS_PER_GROUP: usize = 128;
const DISTANCE_TILE_SIZE: [usize; 2] = [32, 16];
/// The kernel that computes and consumes each blur.
const STAGE_KERNELS: [&str; 5] = [
    "butteraugli_adapt_cones",
    "butteraugli_compare_low_band",
    "butteraugli_compare_middle_band",
    "butteraugli_compare_high_bands",
    "butteraugli_blur_masks",
];

kernel_struct! {
    struct ButteraugliParams {
        width: u32,
        height: u32,
        chroma_width: u32,
        chroma_height: u32,
        depth: u32,
        /// Whether the half size's distances are added to those that are computed.
        has_coarse_scale: u32,
        accumulator_index: u32,
        norm: f32,
        matrix: YcbcrMatrix,
        coefficients: Coefficients,
        blur: TileBlurParams,
    }
}

pub fn record_launches(commands: &mut CommandList, format: Format, pass: &Butteraugli) {
    let (pixel_count, (chroma_width, chroma_height)) = (format.plane_sample_count(0), format.plane_size(1));
    let quad_count = format.width.div_ceil(2) * format.height.div_ceil(2);
    let params = ButteraugliParams {
        width: format.width as u32,
        height: format.height as u32,
        chroma_width: chroma_width as u32,
        chroma_height: chroma_height as u32,
        depth: format.depth,
        has_coarse_scale: 0,
        accumulator_index: commands.accumulator_index(0),
        norm: pass.norm,
        matrix: pass.conversion.matrix,
        coefficients: pass.coefficients,
        blur: bytemuck::Zeroable::zeroed(),
    };
    let planes = [pixel_count, quad_count].map(|length| commands.allocate_scratch::<f32>(6 * length));
    let distances = [pixel_count, quad_count].map(|length| commands.allocate_scratch::<f32>(length));
    let [stage_planes, line_terms, errors] =
        [6, 6, 2].map(|count| commands.allocate_scratch::<f32>(count * pixel_count));
    let eotf_table = commands.upload_table(&pass.conversion.eotf_table[..]);

    let buffers = [Buffer::Reference, Buffer::Distorted, eotf_table, planes[0], planes[1]];
    commands.record_launch(
        (MODULE, "butteraugli_absorb"),
        quad_count.div_ceil(QUADS_PER_GROUP),
        &buffers,
        params,
    );
    for (scale, &[width, height]) in pass.scale_sizes.iter().enumerate().rev() {
        let has_coarse_scale = (scale + 1 < pass.scale_sizes.len()).into();
        let params =
            ButteraugliParams { width: width as u32, height: height as u32, has_coarse_scale, ..params };
        let (mut input, mut output) = (planes[scale], stage_planes);
        for (index, kernel) in STAGE_KERNELS.into_iter().enumerate() {
            let blur = create_blur(index, [width, height]);
            let (group_count, (blur, gains)) =
                (blur.count_tiles(blur.radius()), blur.upload(commands, blur.radius()));
            let buffers = [gains, input, output, line_terms, errors];
            commands.record_launch(
                (MODULE, kernel),
                group_count,
                &buffers,
                ButteraugliParams { blur, ..params },
            );
            (input, output) = (output, input);
        }
        let group_count = width.div_ceil(DISTANCE_TILE_SIZE[0]) * height.div_ceil(DISTANCE_TILE_SIZE[1]);
        let buffers = [input, line_terms, errors, distances[1], distances[scale]];
        commands.record_launch((MODULE, "butteraugli_compute_distances"), group_count, &buffers, params);
    }
    let group_count = format.width.div_ceil(COLUMNS_PER_GROUP);
    commands.record_launch((MODULE, "butteraugli_pool_columns"), group_count, &[distances[0]], params);
}
