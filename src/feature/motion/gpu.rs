//! Records the launches of kernels/motion.c.

use super::TAPS;
use crate::Format;
use crate::gpu::{Buffer, CommandList, kernel_struct};

const TILE_SIZE: [usize; 2] = [124, 16];

kernel_struct! {
    struct MotionParams {
        accumulator_index: u32,
        width: u32,
        height: u32,
        depth: u32,
        outer_tap: i32,
        inner_tap: i32,
    }
}

pub fn record_launches(
    commands: &mut CommandList,
    Format { width, height, depth, .. }: Format,
    frame_distances: &[usize],
) {
    // A launch whose previous frame is missing skips the pass's remaining launches, so the smallest distance
    // is recorded first.
    let mut frame_distances: Vec<_> = frame_distances.iter().copied().zip(0..).collect();
    frame_distances.sort_unstable();
    for (frame_distance, index) in frame_distances {
        let params = MotionParams {
            accumulator_index: commands.accumulator_index(index),
            width: width as u32,
            height: height as u32,
            depth,
            outer_tap: TAPS[0],
            inner_tap: TAPS[1],
        };
        let group_count = width.div_ceil(TILE_SIZE[0]) * height.div_ceil(TILE_SIZE[1]);
        commands.record_launch(
            ("motion", "motion"),
            group_count,
            &[Buffer::PreviousReference(frame_distance), Buffer::Reference],
            params,
        );
    }
}
