//! Frames that a hardware decoder leaves in device memory. The device code is kernels/surface.c.

use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;

use super::luma_sampler::WindowFilter;
use super::{BufferPool, Format, PooledBuffer};
use crate::error::Result;
use crate::gpu::{
    Buffer, CommandList, DeviceConversion, DeviceFrame, DeviceFramePool, DeviceMemory, Gpu, StreamContext,
    Surface, kernel_struct,
};

const ITEMS_PER_GROUP: usize = 4096;

kernel_struct! {
    struct UnpackParams {
        input_origin: u32,
        input_pitch: u32,
        input_step: u32,
        output_origin: u32,
        width: u32,
        sample_count: u32,
        depth: u32,
    }
}

kernel_struct! {
    struct WindowSumParams {
        first_result: u32,
        width: u32,
        depth: u32,
        column_count: u32,
        column_tap_count: u32,
        row_tap_count: u32,
    }
}

/// The pitch, the number of luma rows and the origin of a [`Surface`], and the number of planes to keep.
type UnpackKey = (usize, usize, [usize; 2], usize);

/// The launches for one [`UnpackKey`], and the memory for their output.
type UnpackStage = (UnpackKey, Arc<DeviceConversion>, Arc<DeviceFramePool>);

/// What the device pictures of one 4:2:0 video share.
pub struct DevicePicturePool {
    gpu: Arc<Gpu>,
    format: Format,
    unpack_stages: Mutex<Vec<UnpackStage>>,
    /// The idle contexts that sum the windows of a column filter and a row filter.
    samplers: Mutex<Vec<([WindowFilter; 2], StreamContext)>>,
    host_buffers: Arc<BufferPool>,
}

impl DevicePicturePool {
    pub fn new(gpu: &Arc<Gpu>, format: Format) -> Arc<Self> {
        Arc::new(Self {
            gpu: gpu.clone(),
            format,
            unpack_stages: Mutex::default(),
            samplers: Mutex::default(),
            host_buffers: BufferPool::new(format.frame_bytes()),
        })
    }

    /// Creates a context for [`Self::unpack_surface`].
    pub fn create_context(&self) -> Result<StreamContext> {
        StreamContext::new(&self.gpu, &Arc::default(), self.gpu.base_timeout)
    }

    /// Copies the first `plane_count` planes of `surface` to a new picture, and waits for that.
    pub fn unpack_surface(
        self: &Arc<Self>,
        context: &mut StreamContext,
        surface: Surface,
        plane_count: usize,
    ) -> Result<DevicePicture> {
        let key = (surface.pitch, surface.row_count, surface.origin, plane_count);
        let mut stages = self.unpack_stages.lock();
        let (_, conversion, frame_pool) = match stages.iter().find(|(known_key, ..)| *known_key == key) {
            Some(stage) => stage.clone(),
            None => {
                let conversion = DeviceConversion { commands: Arc::new(record_unpacking(self.format, key)) };
                let frame_pool = DeviceFramePool::new(self.format.plane_offset(plane_count));
                stages.push_mut((key, Arc::new(conversion), frame_pool)).clone()
            }
        };
        drop(stages);
        let frame = context.copy_frame(&frame_pool, Some(&conversion), surface.memory);
        // This also proves that the launches have run.
        let finished = context.run(&[], &[]);
        let frame = frame.and_then(|frame| finished.map(|_| frame))?;
        Ok(DevicePicture { frame, pool: self.clone(), host_copy: OnceLock::new() })
    }
}

fn record_unpacking(format: Format, (pitch, row_count, [left, top], plane_count): UnpackKey) -> CommandList {
    let read_row_count = if plane_count > 1 { row_count + row_count / 2 } else { row_count };
    let mut commands = CommandList::for_conversion(pitch * read_row_count);
    let input_pitch = pitch / format.bytes_per_sample();
    for plane in 0..plane_count {
        let [x, y] = if plane == 0 { [left, top] } else { [left + plane - 1, row_count + top / 2] };
        let sample_count = format.plane_sample_count(plane);
        let params = UnpackParams {
            input_origin: (y * input_pitch + x) as u32,
            input_pitch: input_pitch as u32,
            input_step: if plane == 0 { 1 } else { 2 },
            output_origin: (format.plane_offset(plane) / format.bytes_per_sample()) as u32,
            width: format.plane_size(plane).0 as u32,
            sample_count: sample_count as u32,
            depth: format.depth,
        };
        let buffers = [CommandList::CONVERSION_INPUT, Buffer::Converted];
        commands.record_launch(
            ("surface", "unpack_plane"),
            sample_count.div_ceil(ITEMS_PER_GROUP),
            &buffers,
            params,
        );
    }
    commands
}

fn record_window_sums(format: Format, filters: &[WindowFilter; 2]) -> CommandList {
    let (mut commands, [columns, rows]) = (CommandList::default(), filters);
    let window_count = columns.starts.len() * rows.starts.len();
    commands.begin_section(window_count);
    let [column_table, row_table] = filters.each_ref().map(|filter| {
        let windows = filter.starts.iter().zip(filter.weights.chunks_exact(filter.tap_count));
        let entries = windows.flat_map(|(&start, weights)| {
            [start as u32].into_iter().chain(weights.iter().map(|&weight| weight as u32))
        });
        commands.upload_table(&entries.collect::<Vec<_>>())
    });
    let params = WindowSumParams {
        first_result: commands.accumulator_index(0),
        width: format.width as u32,
        depth: format.depth,
        column_count: columns.starts.len() as u32,
        column_tap_count: columns.tap_count as u32,
        row_tap_count: rows.tap_count as u32,
    };
    let buffers = [Buffer::Reference, column_table, row_table];
    commands.record_launch(("surface", "sum_windows"), window_count, &buffers, params);
    commands
}

/// Records command lists that together launch every kernel of this file.
#[cfg(test)]
pub fn record_surface_launches() -> [Arc<CommandList>; 2] {
    let format = Format::new(16, 16, super::Chroma::Yuv420, 8).unwrap();
    let filters = [(); 2].map(|()| WindowFilter::from_runs(vec![0], 16, 128.0));
    [record_unpacking(format, (16, 16, [0, 0], 3)), record_window_sums(format, &filters)].map(Arc::new)
}

/// The leading planes of a frame, packed, in device memory.
pub struct DevicePicture {
    frame: DeviceFrame,
    pool: Arc<DevicePicturePool>,
    /// It is downloaded only for a reader that does not run on the device.
    host_copy: OnceLock<Result<PooledBuffer>>,
}

impl DevicePicture {
    /// Returns its memory if that is on `gpu`.
    pub fn get_memory_on(&self, gpu: &Arc<Gpu>) -> Option<DeviceMemory<'_>> {
        Arc::ptr_eq(gpu, &self.pool.gpu).then(|| self.frame.get_memory())
    }

    pub fn get_host_copy(&self) -> Result<&[u8]> {
        let DevicePicturePool { gpu, host_buffers, .. } = &*self.pool;
        let download = || gpu.download(self.frame.get_memory(), host_buffers.acquire()?);
        self.host_copy.get_or_init(download).as_deref().map_err(Clone::clone)
    }

    /// Returns the weighted luma sum of each window of a column filter and a row filter, in row-major order.
    pub(super) fn sum_windows(&self, filters: [WindowFilter; 2]) -> Result<Vec<u64>> {
        let DevicePicturePool { gpu, format, samplers, .. } = &*self.pool;
        let idle_sampler =
            samplers.lock().extract_if(.., |(known_filters, _)| *known_filters == filters).next();
        let mut context = match idle_sampler {
            Some((_, context)) => context,
            None => {
                StreamContext::new(gpu, &Arc::new(record_window_sums(*format, &filters)), gpu.base_timeout)?
            }
        };
        let outputs = context.run(&[(Buffer::Reference, &self.frame)], &[true])?;
        samplers.lock().push((filters, context));
        Ok(outputs.into_iter().flatten().flat_map(|output| output.accumulators).collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::picture::{
        Chroma, Crop, Fingerprint, FingerprintGrid, Frame, Orientation, PictureStorage, Preprocessing,
    };

    /// Returns a frame of seeded noise, and the same frame after it has passed through a decoder's surface.
    fn create_frames(gpu: &Arc<Gpu>, format: Format, origin: [usize; 2], plane_count: usize) -> [Frame; 2] {
        let (sample_pitch, row_count) = (256, (origin[1] + format.height).next_multiple_of(16));
        let mut rng = fastrand::Rng::with_seed(1);
        let surface_samples: Vec<_> =
            (0..sample_pitch * row_count * 3 / 2).map(|_| rng.u16(..) >> (16 - format.depth)).collect();
        let encode = |sample: u16| sample.to_le_bytes().into_iter().take(format.bytes_per_sample());
        let mut packed = Vec::new();
        for plane in 0..3 {
            let (width, height) = format.plane_size(plane);
            for (x, y) in (0..height).flat_map(|y| (0..width).map(move |x| (x, y))) {
                let [x, y] = match plane {
                    0 => [origin[0] + x, origin[1] + y],
                    _ => [origin[0] + 2 * x + plane - 1, row_count + origin[1] / 2 + y],
                };
                packed.extend(encode(surface_samples[y * sample_pitch + x]));
            }
        }
        let align_high = |&sample: &u16| encode(sample << ((16 - format.depth) % 8));
        let surface_bytes: Vec<_> = surface_samples.iter().flat_map(align_high).collect();

        let pool = DevicePicturePool::new(gpu, format);
        let mut context = pool.create_context().unwrap();
        let fill = |bytes: &mut [u8]| {
            bytes.copy_from_slice(&surface_bytes);
            Ok(())
        };
        let staging = crate::gpu::StagingPool::new(1);
        let uploaded =
            context.upload(&staging, &DeviceFramePool::new(surface_bytes.len()), None, fill).unwrap();
        let pitch = sample_pitch * format.bytes_per_sample();
        let surface = Surface { memory: uploaded.get_memory(), pitch, row_count, origin };
        let picture = pool.unpack_surface(&mut context, surface, plane_count).unwrap();
        [Frame::new(format, packed), Frame::from_storage(format, PictureStorage::Device(Arc::new(picture)))]
    }

    #[test]
    #[ignore = "needs a device"]
    fn on_device_an_unpacked_surface_has_the_samples_and_fingerprints_of_a_host_frame() {
        let cases = [
            (160, 90, 8, [0, 0], 3),
            (131, 67, 10, [6, 2], 3),
            (250, 270, 12, [0, 4], 1),
            (9, 7, 8, [2, 0], 1),
        ];
        for gpu in crate::gpu::testing::open_test_devices() {
            for (width, height, depth, origin, plane_count) in cases {
                let format = Format::new(width, height, Chroma::Yuv420, depth).unwrap();
                let frames = create_frames(gpu, format, origin, plane_count);
                let rotated = Preprocessing {
                    orientation: Orientation { is_mirrored: true, quarter_turns: 1 },
                    crop: Some(Crop { width: 4, height: 6, x: 2, y: 2 }),
                    ..Preprocessing::default()
                };
                for grid in [
                    FingerprintGrid::PixelRuns,
                    FingerprintGrid::MEDIUM,
                    FingerprintGrid::create_dense(height),
                ] {
                    for preprocessing in [Preprocessing::default(), rotated] {
                        let [expected, actual] = frames.clone().map(|frame| {
                            Fingerprint::compute_on_grid(&frame.with_preprocessing(preprocessing), &[], grid)
                                .unwrap()
                        });
                        assert!(actual == expected, "{format}, {grid:?}");
                    }
                }
                let PictureStorage::Device(picture) = &frames[1].storage else { unreachable!() };
                assert!(picture.host_copy.get().is_none(), "a fingerprint downloaded the frame");
                let [expected, actual] = frames.map(|frame| {
                    let mut bytes = vec![0; format.plane_offset(plane_count)];
                    frame.read(0, 0, &mut bytes).map(|()| bytes).unwrap()
                });
                assert!(actual == expected, "{format}");
            }
        }
    }
}
