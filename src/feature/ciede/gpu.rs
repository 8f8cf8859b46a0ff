//! Records the launch of kernels/ciede.c.

use super::FIXED_POINT_SCALE;
use super::color::{CONSTANTS, ColorConstants};
use crate::Format;
use crate::gpu::{Buffer, CommandList, kernel_struct};

/// Pixels per work group.
const ITEMS_PER_GROUP: usize = 2048;

kernel_struct! {
    struct CiedeParams {
        constants: ColorConstants,
        fixed_point_scale: f32,
        accumulator_index: u32,
        width: u32,
        height: u32,
        chroma_width: u32,
        chroma_height: u32,
        depth: u32,
    }
}

pub fn record_launches(commands: &mut CommandList, format: Format) {
    let [[width, height], [chroma_width, chroma_height]] =
        [0, 1].map(|plane| <[_; 2]>::from(format.plane_size(plane)).map(|side| side as u32));
    let params = CiedeParams {
        constants: CONSTANTS,
        fixed_point_scale: FIXED_POINT_SCALE,
        accumulator_index: commands.accumulator_index(0),
        width,
        height,
        chroma_width,
        chroma_height,
        depth: format.depth,
    };
    commands.record_launch(
        ("ciede", "ciede"),
        format.plane_sample_count(0).div_ceil(ITEMS_PER_GROUP),
        &[Buffer::Reference, Buffer::Distorted],
        params,
    );
}
