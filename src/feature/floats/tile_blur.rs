//! The host side of kernels/blur.h.

use super::bands::{Blur, MAX_BLUR_RADIUS, Padding};
use crate::gpu::{Buffer, CommandList, kernel_struct};

/// The size of the tile that a work group blurs, margins included, and the number of runs in each of its rows.
const BLUR_PADDED_WIDTH: usize = 128;
const BLUR_TILE_HEIGHT: usize = 8;
const BLUR_RUN_COUNT: usize = 16;

kernel_struct! {
    #[derive(bytemuck::Zeroable)]
    pub struct TileBlurParams {
        width: u32,
        height: u32,
        is_mirrored: u32,
        repeats_edge: u32,
        taps: [f32; 2 * MAX_BLUR_RADIUS + 1],
    }
}

impl Blur {
    /// Returns the parameters and the gain table of `blur_tile`, for a kernel that is compiled for `radius`.
    pub fn upload(&self, commands: &mut CommandList, radius: usize) -> (TileBlurParams, Buffer) {
        let mut taps = [0.0; 2 * MAX_BLUR_RADIUS + 1];
        taps[radius - self.radius()..][..self.taps.len()].copy_from_slice(&self.taps);
        let params = TileBlurParams {
            width: self.gains[0].len() as u32,
            height: self.gains[1].len() as u32,
            is_mirrored: (self.padding != Padding::Zero).into(),
            repeats_edge: (self.padding == Padding::Symmetric).into(),
            taps,
        };
        (params, commands.upload_table(&self.gains.concat()))
    }

    /// The number of work groups of a kernel that is compiled for `radius`.
    pub fn count_tiles(&self, radius: usize) -> usize {
        let tile_width = (BLUR_PADDED_WIDTH - 2 * radius) / BLUR_RUN_COUNT * BLUR_RUN_COUNT;
        self.gains[0].len().div_ceil(tile_width) * self.gains[1].len().div_ceil(BLUR_TILE_HEIGHT)
    }
}
