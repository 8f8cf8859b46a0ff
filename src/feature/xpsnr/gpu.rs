//! Records the launch of kernels/xpsnr.c.

use super::grid::BlockGrid;
use crate::gpu::{Buffer, CommandList, kernel_struct};

/// The number of a block's rows that each work group processes.
const STRIP_HEIGHT: usize = 16;

kernel_struct! {
    struct XpsnrParams {
        accumulator_index: u32,
        width: u32,
        height: u32,
        chroma_width: u32,
        chroma_height: u32,
        plane_count: u32,
        depth: u32,
        block_size: u32,
        chroma_block_width: u32,
        chroma_block_height: u32,
        cell_size: u32,
    }
}

pub fn record_launch(commands: &mut CommandList, grid: &BlockGrid, temporal_order: usize) {
    let format = grid.format;
    let ((chroma_width, chroma_height), [chroma_block_width, chroma_block_height]) =
        (format.plane_size(format.planes() - 1), grid.get_block_size(1));
    let params = XpsnrParams {
        accumulator_index: commands.accumulator_index(0),
        width: format.width as u32,
        height: format.height as u32,
        chroma_width: chroma_width as u32,
        chroma_height: chroma_height as u32,
        plane_count: format.planes() as u32,
        depth: format.depth,
        block_size: grid.block_size as u32,
        chroma_block_width: chroma_block_width as u32,
        chroma_block_height: chroma_block_height as u32,
        cell_size: grid.cell_size as u32,
    };
    let [previous, oldest] = [1, temporal_order].map(Buffer::PreviousReferenceOrNull);
    let group_count = grid.block_count() * grid.block_size.div_ceil(STRIP_HEIGHT);
    let buffers = [previous, oldest, Buffer::Reference, Buffer::Distorted];
    commands.record_launch(("xpsnr", "xpsnr"), group_count, &buffers, params);
}
