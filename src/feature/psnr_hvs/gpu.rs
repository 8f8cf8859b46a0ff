//! Records the launches of kernels/psnr_hvs.c.

use super::count_blocks;
use super::tables::{LIFTING_FACTORS, compute_weights};
use crate::Format;
use crate::gpu::{Buffer, CommandList, kernel_struct};

/// A chunk is the blocks of one work group.
const BLOCKS_PER_CHUNK: usize = 128;

kernel_struct! {
    struct PsnrHvsParams {
        first_accumulator: u32,
        depth: u32,
        lifting_factors: [[i32; 3]; 5],
    }
}

kernel_struct! {
    struct PlaneParams {
        first_sample: u32,
        width: u32,
        blocks_per_row: u32,
        block_count: u32,
        first_chunk: u32,
        end_chunk: u32,
    }
}

pub fn record_launches(commands: &mut CommandList, format: Format) {
    let mut chunk_count = 0;
    let planes = [0, 1, 2].map(|plane| {
        let ([blocks_per_row, block_row_count], first_chunk) =
            (count_blocks(format, plane), chunk_count as u32);
        chunk_count += (blocks_per_row * block_row_count).div_ceil(BLOCKS_PER_CHUNK);
        PlaneParams {
            first_sample: (format.plane_offset(plane) / format.bytes_per_sample()) as u32,
            width: format.plane_size(plane).0 as u32,
            blocks_per_row: blocks_per_row as u32,
            block_count: (blocks_per_row * block_row_count) as u32,
            first_chunk,
            end_chunk: chunk_count as u32,
        }
    });
    let params = PsnrHvsParams {
        first_accumulator: commands.accumulator_index(0),
        depth: format.depth,
        lifting_factors: LIFTING_FACTORS,
    };
    let (planes, weights) =
        (commands.upload_table(&planes), commands.upload_table(&[0, 1, 2].map(compute_weights)));
    let (terms, chunk_totals, increments) = (
        commands.allocate_scratch::<f32>(chunk_count * BLOCKS_PER_CHUNK * 64),
        commands.allocate_scratch::<f32>(chunk_count),
        commands.allocate_scratch::<[u32; 5]>(chunk_count),
    );
    commands.record_launch(
        ("psnr_hvs", "psnr_hvs_compute_terms"),
        chunk_count,
        &[Buffer::Reference, Buffer::Distorted, planes, weights, terms, chunk_totals],
        params,
    );
    commands.record_launch(
        ("psnr_hvs", "psnr_hvs_compute_increments"),
        chunk_count,
        &[planes, terms, chunk_totals, increments],
        params,
    );
    commands.record_launch(("psnr_hvs", "psnr_hvs_accumulate"), 3, &[planes, terms, increments], params);
}
