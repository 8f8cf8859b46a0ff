//! Conversion to a higher bit depth, by a left shift. The device code is kernels/depth.c.

use std::ops::Range;

use super::PreprocessStage;
use crate::gpu::{Buffer, CommandList, kernel_struct};
use crate::picture::{Format, Planes, Samples};
use crate::simd::{Level, Simd, dispatch, simd};

const ITEMS_PER_GROUP: usize = 8192;

kernel_struct! {
    struct DepthParams {
        first_sample: u32,
        sample_count: u32,
        input_depth: u32,
        shift: u32,
    }
}

pub struct DepthConversion {
    pub input_format: Format,
    pub output_format: Format,
}

impl DepthConversion {
    fn shift(&self) -> u32 {
        self.output_format.depth - self.input_format.depth
    }
}

#[simd]
fn shift_samples<S: Simd, T: Copy + Into<u16>>(_: S, input: &[T], shift: u32, output: &mut [u16]) {
    output.iter_mut().zip(input).for_each(|(output, &sample)| *output = sample.into() << (shift & 15));
}

impl PreprocessStage for DepthConversion {
    fn output_format(&self) -> Format {
        self.output_format
    }

    fn run_on_cpu(&self, level: Level, input: Planes, planes: Range<usize>, output: &mut [u8]) {
        for plane in planes {
            let output =
                bytemuck::cast_slice_mut(&mut output[self.output_format.plane_bytes(plane..plane + 1)]);
            match input.plane(plane).samples {
                Samples::U8(samples) => {
                    dispatch!(level, s => shift_samples(s, samples, self.shift(), output))
                }
                Samples::U16(samples) => {
                    dispatch!(level, s => shift_samples(s, samples, self.shift(), output))
                }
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
        let bytes = self.output_format.plane_bytes(planes);
        let (first_sample, sample_count) = (bytes.start / 2, bytes.len() / 2);
        let params = DepthParams {
            first_sample: first_sample as u32,
            sample_count: sample_count as u32,
            input_depth: self.input_format.depth,
            shift: self.shift(),
        };
        let group_count = sample_count.div_ceil(ITEMS_PER_GROUP);
        commands.record_launch(("depth", "convert_depth"), group_count, &[input, output], params);
    }
}
