//! Records the launches of kernels/ssim.c.

use super::downsample::{LOW_PASS_TAPS, compute_box_gain};
use super::{LOSS_OFFSET, LOSS_SCALE, PairOrigin, SUMS_PER_MAP, SsimPlan, Window};
use crate::Format;
use crate::gpu::{Buffer, CommandList, kernel_struct};

const MAP_TILE: [usize; 2] = [112, 8];
const DOWNSAMPLE_TILE: [usize; 2] = [60, 8];

kernel_struct! {
    /// A `depth` of 0 means `f32` samples.
    struct PlaneLayout {
        offset: u32,
        width: u32,
        height: u32,
        depth: u32,
    }
}

kernel_struct! {
    struct DownsampleParams {
        input: PlaneLayout,
        width: u32,
        height: u32,
        factor: u32,
        gain: f32,
        taps: [f32; 5],
    }
}

kernel_struct! {
    struct SsimMapParams {
        input: PlaneLayout,
        window: Window,
        accumulator_index: u32,
        with_lcs: u32,
        loss_scale: f32,
        loss_offset: i32,
    }
}

pub fn record_launches(commands: &mut CommandList, format: Format, plan: &SsimPlan) {
    let count_tiles =
        |size: [usize; 2], tile: [usize; 2]| size[0].div_ceil(tile[0]) * size[1].div_ceil(tile[1]);
    let locate_plane = |plane: usize| {
        let offset = format.plane_offset(plane) / format.bytes_per_sample();
        let (width, height) = format.plane_size(plane);
        (
            [Buffer::Reference, Buffer::Distorted],
            PlaneLayout {
                offset: offset as u32,
                width: width as u32,
                height: height as u32,
                depth: format.depth,
            },
        )
    };
    let mut pair_storage = Vec::new();
    for pair in &plan.pairs {
        let (kernel, (buffers, input), factor) = match pair.origin {
            PairOrigin::Plane(index) => {
                pair_storage.push(locate_plane(index));
                continue;
            }
            PairOrigin::BoxDownsampled(factor) => ("ssim_downsample_box", locate_plane(0), factor),
            PairOrigin::LowPassDownsampled(finer_index) => {
                ("ssim_downsample_low_pass", pair_storage[finer_index], 2)
            }
        };
        let out = [(); 2].map(|()| commands.allocate_scratch::<f32>(pair.size[0] * pair.size[1]));
        let [width, height] = pair.size.map(|side| side as u32);
        let params = DownsampleParams {
            input,
            width,
            height,
            factor: factor as u32,
            gain: compute_box_gain(factor, format.depth),
            taps: LOW_PASS_TAPS,
        };
        commands.record_launch(
            ("ssim", kernel),
            2 * count_tiles(pair.size, DOWNSAMPLE_TILE),
            &[buffers, out].concat(),
            params,
        );
        pair_storage.push((out, PlaneLayout { offset: 0, width, height, depth: 0 }));
    }
    for (index, map) in plan.maps.iter().enumerate() {
        let ((buffers, input), window) = (pair_storage[map.pair_index], map.window);
        let with_lcs = plan.lcs_maps.contains(&index).into();
        let params = SsimMapParams {
            input,
            window,
            accumulator_index: commands.accumulator_index(SUMS_PER_MAP * index),
            with_lcs,
            loss_scale: LOSS_SCALE,
            loss_offset: LOSS_OFFSET,
        };
        let group_count =
            count_tiles(plan.pairs[map.pair_index].size.map(|side| window.position_count(side)), MAP_TILE);
        commands.record_launch(
            ("ssim", if window.is_truncated == 1 { "ssim_map_truncated" } else { "ssim_map_whole" }),
            group_count,
            &buffers,
            params,
        );
    }
}
