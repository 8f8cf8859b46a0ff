//! Records the launches of kernels/cvvdp.c.

use super::display::LightConversion;
use super::pyramid::{TAPS, get_right_edge_taps};
use super::tables::{MASK_BLUR_RADIUS, MaskingModel, create_mask_blur};
use super::temporal::STORED_LUMINANCE_RANGE;
use super::{Band, Cvvdp, PLANE_COUNT};
use crate::Format;
use crate::feature::floats::tile_blur::TileBlurParams;
use crate::feature::floats::{POLYNOMIAL_COEFFICIENTS, PolynomialCoefficients};
use crate::gpu::{Buffer, CommandList, kernel_struct};

const MODULE: &str = "cvvdp";
const ITEMS_PER_GROUP: usize = 256;
const COLUMNS_PER_GROUP: usize = 128;
/// The rows of one column that an item of the pyramid computes.
const ROWS_PER_ITEM: usize = 4;
const FRAMES_PER_LAUNCH: usize = 9;

kernel_struct! {
    struct LightParams {
        width: u32,
        height: u32,
        chroma_width: u32,
        chroma_height: u32,
        depth: u32,
        /// How many frames before the current one the launch's first frame is.
        first_distance: u32,
        frame_count: u32,
        first_plane: u32,
        luminance_range: [f32; 2],
        conversion: LightConversion,
        series: PolynomialCoefficients,
    }
}

kernel_struct! {
    struct BandParams {
        width: u32,
        height: u32,
        accumulator_index: u32,
        pyramid_taps: [f32; 3],
        right_edge_taps: [f32; 2],
        model: MaskingModel,
        blur: TileBlurParams,
    }
}

/// Records the launches that write the first level of the pyramid to `planes`.
fn record_temporal_filters(commands: &mut CommandList, format: Format, pass: &Cvvdp, planes: Buffer) {
    let taps = commands.upload_table(&pass.temporal_taps);
    let group_count = (format.width.div_ceil(2) * format.height.div_ceil(2)).div_ceil(ITEMS_PER_GROUP);
    let get_frame = |side, distance| match (side, distance) {
        (0, 0) => Buffer::Reference,
        (0, _) => Buffer::PreviousReferenceOrNull(distance),
        (_, 0) => Buffer::Distorted,
        _ => Buffer::PreviousDistortedOrNull(distance),
    };
    for side in 0..2 {
        for first_distance in (0..pass.temporal_taps.len()).step_by(FRAMES_PER_LAUNCH) {
            let params = LightParams {
                width: format.width as u32,
                height: format.height as u32,
                chroma_width: format.plane_size(1).0 as u32,
                chroma_height: format.plane_size(1).1 as u32,
                depth: format.depth,
                first_distance: first_distance as u32,
                frame_count: (pass.temporal_taps.len() - first_distance).min(FRAMES_PER_LAUNCH) as u32,
                first_plane: side * PLANE_COUNT as u32 / 2,
                luminance_range: STORED_LUMINANCE_RANGE,
                conversion: pass.conversion,
                series: POLYNOMIAL_COEFFICIENTS,
            };
            let frames = (0..=FRAMES_PER_LAUNCH).map(|offset| get_frame(side, first_distance + offset));
            let buffers: Vec<_> = frames.chain([taps, planes]).collect();
            commands.record_launch((MODULE, "cvvdp_filter_frames"), group_count, &buffers, params);
        }
    }
}

pub fn record_launches(commands: &mut CommandList, format: Format, pass: &Cvvdp) {
    let count_pixels = |band: &Band| band.size[0] * band.size[1];
    let count_strips = |band: &Band| band.size[0] * band.size[1].div_ceil(ROWS_PER_ITEM);
    let bands: Vec<_> = pass.bands.iter().chain([&pass.baseband]).collect();
    let levels: Vec<_> =
        bands.iter().map(|band| commands.allocate_scratch::<f32>(PLANE_COUNT * count_pixels(band))).collect();
    record_temporal_filters(commands, format, pass, levels[0]);

    for (index, band) in bands.iter().enumerate() {
        let (blur, planes) = (create_mask_blur(band.size), levels[index]);
        let (blur_params, gains) = blur.upload(commands, MASK_BLUR_RADIUS);
        let params = BandParams {
            width: band.size[0] as u32,
            height: band.size[1] as u32,
            accumulator_index: commands.accumulator_index(band.first_float / 2),
            pyramid_taps: TAPS,
            right_edge_taps: get_right_edge_taps(band.size[1]),
            model: pass.model,
            blur: blur_params,
        };
        let count_groups = |item_count: usize| item_count.div_ceil(ITEMS_PER_GROUP);
        let launches = match levels.get(index + 1) {
            None => vec![("cvvdp_store_baseband", count_groups(count_pixels(band)), vec![planes])],
            Some(&next_planes) => {
                let table = commands.upload_table(band.sensitivities.as_flattened());
                vec![
                    (
                        "cvvdp_reduce",
                        count_groups(PLANE_COUNT * count_strips(bands[index + 1])),
                        vec![planes, next_planes],
                    ),
                    (
                        "cvvdp_compute_contrasts",
                        count_groups(count_strips(band)),
                        vec![table, next_planes, planes],
                    ),
                    ("cvvdp_mask_differences", blur.count_tiles(MASK_BLUR_RADIUS), vec![gains, planes]),
                    ("cvvdp_sum_columns", (2 * band.size[0]).div_ceil(COLUMNS_PER_GROUP), vec![planes]),
                ]
            }
        };
        for (kernel, group_count, buffers) in launches {
            commands.record_launch((MODULE, kernel), group_count, &buffers, params);
        }
    }
}
