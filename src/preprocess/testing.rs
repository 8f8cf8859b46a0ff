//! Runs a single stage at every SIMD level, or on every device.

use std::sync::Arc;
use std::time::Duration;

use super::PreprocessStage;
use crate::gpu::testing::open_test_devices;
use crate::gpu::{Buffer, CommandList, DeviceFramePool, StreamContext};
use crate::picture::synthetic::pack_samples;
use crate::picture::{Chroma, Format, Planes};
use crate::simd::{get_level_name, list_supported_levels};

pub const SUBSAMPLINGS: [Chroma; 6] =
    [Chroma::Yuv420, Chroma::Yuv422, Chroma::Yuv444, Chroma::Yuv411, Chroma::Yuv440, Chroma::Yuv410];

pub fn unpack_samples(format: Format, bytes: &[u8]) -> Vec<u16> {
    let read_sample = |bytes: &[u8]| bytes.iter().rfold(0, |sample, &byte| sample << 8 | u16::from(byte));
    bytes.chunks(format.bytes_per_sample()).map(read_sample).collect()
}

/// The part of a frame's `samples` that belongs to `plane`.
pub fn get_plane(format: Format, samples: &[u16], plane: usize) -> &[u16] {
    &samples[format.plane_offset(plane) / format.bytes_per_sample()..][..format.plane_sample_count(plane)]
}

/// Converts a frame of `format`, and asserts that all SIMD levels agree.
pub fn run_at_every_level(stage: &dyn PreprocessStage, format: Format, samples: &[u16]) -> Vec<u16> {
    let (input, output_format) = (pack_samples(format, samples), stage.output_format());
    let mut first_output = None;
    for level in list_supported_levels() {
        let mut output = vec![0xa5; output_format.frame_bytes()];
        stage.run_on_cpu(level, Planes::from_packed(format, &input), 0..output_format.planes(), &mut output);
        let expected = first_output.get_or_insert_with(|| output.clone());
        assert!(output == *expected, "{} differs for {format} to {output_format}", get_level_name(level));
    }
    unpack_samples(output_format, &first_output.unwrap())
}

pub fn assert_devices_match_cpu(stage: &dyn PreprocessStage, format: Format, samples: &[u16]) {
    let (input, output_format) = (pack_samples(format, samples), stage.output_format());
    let expected = pack_samples(output_format, &run_at_every_level(stage, format, samples));
    // A distortion map is the kind of buffer that is read back.
    let mut commands = CommandList::default();
    commands.begin_section(0);
    let output = commands.allocate_distortion_map(expected.len().div_ceil(size_of::<f32>()));
    stage.record_launches(&mut commands, 0..output_format.planes(), Buffer::Reference, output);
    let commands = Arc::new(commands);
    for (device_index, gpu) in open_test_devices().iter().enumerate() {
        let mut context = StreamContext::new(gpu, &commands, Duration::from_secs(300)).unwrap();
        let fill = |bytes: &mut [u8]| {
            bytes.copy_from_slice(&input);
            Ok(())
        };
        let staging = crate::gpu::StagingPool::new(1);
        let frame = context.upload(&staging, &DeviceFramePool::new(input.len()), None, fill).unwrap();
        let output = context.run(&[(Buffer::Reference, &frame)], &[true]).unwrap().remove(0).unwrap();
        let actual: &[u8] = bytemuck::cast_slice(&output.distortion_map);
        assert!(
            actual.starts_with(&expected),
            "device {device_index} differs for {format} to {output_format}"
        );
    }
}
