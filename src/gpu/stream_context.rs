//! One device queue with its own buffers, which processes one frame at a time. Several contexts overlap.

use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;

use super::device_context::OwnedHandle;
use super::pinned_memory::{PinnedBuffer, StagingPool};
use super::{Buffer, CommandList, DeviceMemory, Gpu, PassOutput, RawHandle, ResourceKind};
use crate::error::{Result, fail};

/// Reusable device memory for frames of one size.
pub struct DeviceFramePool {
    frame_bytes: usize,
    free_buffers: Mutex<Vec<OwnedHandle>>,
}

impl DeviceFramePool {
    pub fn new(frame_bytes: usize) -> Arc<Self> {
        Arc::new(Self { frame_bytes, free_buffers: Mutex::default() })
    }
}

/// A frame in device memory, whose upload may still be in progress. Any stream context may read it.
pub struct DeviceFrame {
    memory: Option<OwnedHandle>,
    ready_event: OwnedHandle,
    upload_queue: RawHandle,
    pool: Arc<DeviceFramePool>,
}

impl DeviceFrame {
    pub fn get_memory(&self) -> DeviceMemory<'_> {
        let memory = self.memory.as_ref().expect("only a frame that is being dropped has no memory");
        // SAFETY: the frame owns the allocation, which has the pool's size.
        unsafe { DeviceMemory::from_raw(memory.raw, self.pool.frame_bytes) }
    }
}

impl Drop for DeviceFrame {
    fn drop(&mut self) {
        self.pool.free_buffers.lock().extend(self.memory.take());
    }
}

/// The launches that convert an uploaded frame. Once it is dropped, each stream context releases its buffers.
pub struct DeviceConversion {
    /// From [`CommandList::for_conversion`].
    pub commands: Arc<CommandList>,
}

/// A command list with one stream context's kernels and buffers.
struct LoadedCommands {
    list: Arc<CommandList>,
    kernels: Vec<OwnedHandle>,
    buffers: Vec<OwnedHandle>,
}

impl LoadedCommands {
    fn new(gpu: &Gpu, list: &Arc<CommandList>) -> Result<Self> {
        let kernels = list.launches.iter().map(|launch| gpu.create_kernel(launch.module, launch.kernel));
        let kernels = kernels.collect::<Result<_>>()?;
        let buffers = list.buffers.iter().map(|&(bytes, _)| allocate(gpu, bytes)).collect::<Result<_>>()?;
        Ok(Self { list: list.clone(), kernels, buffers })
    }

    /// `self` must live until `queue` is synchronized.
    fn upload_tables(&self, gpu: &Gpu, queue: RawHandle) -> Result<()> {
        let contents = self.list.buffers.iter().map(|(_, contents)| contents);
        contents.zip(&self.buffers).filter(|(contents, _)| !contents.is_empty()).try_for_each(
            |(contents, buffer)| {
                // SAFETY: the buffer has the size of the contents, and `self` keeps both alive.
                unsafe { gpu.device().copy_to_device(queue, contents.as_ptr(), buffer.raw, contents.len()) }
            },
        )
    }

    /// Enqueues the launches of the enabled sections, and returns their number of work groups. A section is disabled
    /// from the first launch for which `find_frame` has no buffer.
    fn launch(
        &self,
        gpu: &Gpu,
        [queue, results]: [RawHandle; 2],
        enabled_sections: &mut [bool],
        find_frame: impl Fn(Buffer) -> Option<RawHandle>,
    ) -> Result<u32> {
        let find_buffer = |buffer: &Buffer| match *buffer {
            Buffer::Allocated(index) => Some(self.buffers[index].raw),
            Buffer::PreviousReferenceOrNull(distance) => {
                find_frame(Buffer::PreviousReference(distance)).or(Some(0))
            }
            Buffer::PreviousDistortedOrNull(distance) => {
                find_frame(Buffer::PreviousDistorted(distance)).or(Some(0))
            }
            frame => find_frame(frame),
        };
        let mut group_count = 0u32;
        for (launch, kernel) in self.list.launches.iter().zip(&self.kernels) {
            let buffers = [Some(results)].into_iter().chain(launch.buffers.iter().map(find_buffer));
            let buffers = buffers.collect::<Option<Vec<_>>>().filter(|_| enabled_sections[launch.section]);
            enabled_sections[launch.section] = buffers.is_some();
            if let Some(buffers) = buffers {
                // SAFETY: the code that recorded the launch sized its buffers, and they outlive the synchronization.
                unsafe {
                    gpu.device().launch_kernel(queue, kernel.raw, launch.groups, &buffers, &launch.params)
                }?;
                group_count = group_count.wrapping_add(launch.groups);
            }
        }
        Ok(group_count)
    }
}

fn allocate(gpu: &Gpu, byte_count: usize) -> Result<OwnedHandle> {
    gpu.wrap_handle(ResourceKind::DeviceMemory, gpu.device().allocate(byte_count))
}

/// The size of a frame before its `conversion`.
fn get_input_bytes(pool: &DeviceFramePool, conversion: Option<&Arc<DeviceConversion>>) -> usize {
    conversion.map_or(pool.frame_bytes, |conversion| conversion.commands.buffers[0].0)
}

pub struct StreamContext {
    passes: LoadedCommands,
    conversions: Vec<(Weak<DeviceConversion>, LoadedCommands)>,
    results: OwnedHandle,
    results_readback: PinnedBuffer,
    /// For each section, the host copy of its distortion map.
    map_readbacks: Vec<Option<PinnedBuffer>>,
    /// The results are never cleared: a frame's results are the difference from these, which is zero if the readback
    /// was dropped.
    previous_results: Vec<u64>,
    /// Work groups launched since the last readback.
    pending_group_count: u32,
    queue: OwnedHandle,
    timeout: Duration,
    gpu: Arc<Gpu>,
}

impl StreamContext {
    /// `timeout` limits the time that the device may take for one frame.
    pub fn new(gpu: &Arc<Gpu>, commands: &Arc<CommandList>, timeout: Duration) -> Result<Self> {
        let result_count =
            1 + commands.sections.iter().map(|section| section.accumulator_count).sum::<usize>();
        let result_bytes = result_count * size_of::<u64>();
        let map_readbacks = commands.sections.iter().map(|section| {
            section.distortion_map.map(|index| PinnedBuffer::new(gpu, commands.buffers[index].0)).transpose()
        });
        let context = Self {
            passes: LoadedCommands::new(gpu, commands)?,
            conversions: Vec::new(),
            results: allocate(gpu, result_bytes)?,
            results_readback: PinnedBuffer::new(gpu, result_bytes)?,
            map_readbacks: map_readbacks.collect::<Result<_>>()?,
            previous_results: vec![0; result_count],
            pending_group_count: 0,
            queue: gpu.wrap_handle(ResourceKind::Queue, gpu.device().create_queue())?,
            timeout,
            gpu: gpu.clone(),
        };
        let (queue, zeros) = (context.queue.raw, context.previous_results.as_ptr().cast());
        let enqueued = context.passes.upload_tables(gpu, queue).and_then(|()| {
            // SAFETY: both have `result_bytes`, and the context keeps them alive until the queue is synchronized.
            unsafe { gpu.device().copy_to_device(queue, zeros, context.results.raw, result_bytes) }
        });
        if let Err(error) = gpu.synchronize_queue(&context.queue, timeout) {
            // The device may still read the tables.
            std::mem::forget(context);
            return Err(error);
        }
        enqueued.map(|()| context)
    }

    /// Lets `fill` write a frame into a buffer of `staging`, and enqueues its upload and its `conversion`, if any.
    ///
    /// The frame must not be dropped before the next [`Self::run`] or [`Self::synchronize`] has returned.
    pub fn upload(
        &mut self,
        staging: &StagingPool,
        pool: &Arc<DeviceFramePool>,
        conversion: Option<&Arc<DeviceConversion>>,
        fill: impl FnOnce(&mut [u8]) -> Result<()>,
    ) -> Result<DeviceFrame> {
        let staged = staging.fill_buffer(&self.gpu, get_input_bytes(pool, conversion), self.timeout, fill)?;
        // SAFETY: the destination has the size of the unconverted frame.
        self.create_frame(pool, conversion, |gpu, queue, destination| unsafe {
            staged.enqueue_copy(gpu, queue, destination)
        })
    }

    /// Like [`Self::upload`], for a frame that is in this device's memory. `source` must outlive the same wait.
    pub fn copy_frame(
        &mut self,
        pool: &Arc<DeviceFramePool>,
        conversion: Option<&Arc<DeviceConversion>>,
        source: DeviceMemory,
    ) -> Result<DeviceFrame> {
        self.gpu.check_not_lost()?;
        let input_bytes = get_input_bytes(pool, conversion);
        assert!(input_bytes <= source.byte_count, "the source lacks a plane that is read");
        self.create_frame(pool, conversion, |gpu, queue, destination| {
            // SAFETY: both hold `input_bytes`.
            unsafe { gpu.device().copy_on_device(queue.raw, source.raw, destination, input_bytes) }
        })
    }

    /// `enqueue_copy` gets the queue, and the buffer that receives the unconverted frame.
    fn create_frame(
        &mut self,
        pool: &Arc<DeviceFramePool>,
        conversion: Option<&Arc<DeviceConversion>>,
        enqueue_copy: impl FnOnce(&Gpu, &OwnedHandle, RawHandle) -> Result<()>,
    ) -> Result<DeviceFrame> {
        let reused = pool.free_buffers.lock().pop();
        let memory = reused.map_or_else(|| allocate(&self.gpu, pool.frame_bytes), Ok)?;
        let enqueued = self.enqueue_upload(enqueue_copy, conversion, memory.raw);
        match enqueued.and_then(|()| self.gpu.record_event(&self.queue)) {
            Ok(ready_event) => Ok(DeviceFrame {
                memory: Some(memory),
                ready_event,
                upload_queue: self.queue.raw,
                pool: pool.clone(),
            }),
            Err(error) => {
                // The device may still write to it, so it is released with the context.
                self.passes.buffers.push(memory);
                Err(error)
            }
        }
    }

    fn enqueue_upload(
        &mut self,
        enqueue_copy: impl FnOnce(&Gpu, &OwnedHandle, RawHandle) -> Result<()>,
        conversion: Option<&Arc<DeviceConversion>>,
        frame: RawHandle,
    ) -> Result<()> {
        let conversion_index = conversion.map(|conversion| self.load_conversion(conversion)).transpose()?;
        let conversion = conversion_index.map(|index| &self.conversions[index].1);
        let (queue, destination) = (self.queue.raw, conversion.map_or(frame, |loaded| loaded.buffers[0].raw));
        enqueue_copy(&self.gpu, &self.queue, destination)?;
        if let Some(conversion) = conversion {
            let _launch_guard = self.gpu.launch_lock.lock();
            let group_count =
                conversion.launch(&self.gpu, [queue, self.results.raw], &mut [true], |_| Some(frame))?;
            self.pending_group_count = self.pending_group_count.wrapping_add(group_count);
        }
        Ok(())
    }

    /// Returns the index of `conversion` in `self.conversions`, where it is loaded on first use.
    fn load_conversion(&mut self, conversion: &Arc<DeviceConversion>) -> Result<usize> {
        let commands = &conversion.commands;
        if let Some(index) =
            self.conversions.iter().position(|(_, loaded)| Arc::ptr_eq(&loaded.list, commands))
        {
            return Ok(index);
        }
        let loaded = LoadedCommands::new(&self.gpu, commands)?;
        if let Err(error) = loaded.upload_tables(&self.gpu, self.queue.raw) {
            return self.synchronize().and(Err(error));
        }
        self.conversions.push((Arc::downgrade(conversion), loaded));
        Ok(self.conversions.len() - 1)
    }

    /// Runs the enabled sections on `frames`, and returns the output of each.
    pub fn run(
        &mut self,
        frames: &[(Buffer, &DeviceFrame)],
        enabled_sections: &[bool],
    ) -> Result<Vec<Option<PassOutput>>> {
        let enqueued = self.gpu.check_not_lost().and_then(|()| self.enqueue_passes(frames, enabled_sections));
        let synchronized = self.synchronize();
        let expected_group_count = std::mem::take(&mut self.pending_group_count);
        enqueued.and(synchronized)?;

        // SAFETY: the queue is synchronized.
        let results: &[u64] = bytemuck::cast_slice(unsafe { self.results_readback.as_bytes() });
        let differences = results.iter().zip(&self.previous_results).map(|(new, old)| new.wrapping_sub(*old));
        let mut differences = differences.collect::<Vec<_>>().into_iter();
        self.previous_results.copy_from_slice(results);
        let group_count = differences.next().unwrap_or(0) as u32;
        if group_count != expected_group_count {
            fail!(
                Backend,
                "ran {group_count} of {expected_group_count} work groups without reporting an error"
            );
        }
        let sections = self.passes.list.sections.iter().zip(&mut self.map_readbacks).zip(enabled_sections);
        let outputs = sections.map(|((section, map_readback), &is_enabled)| {
            let accumulators = differences.by_ref().take(section.accumulator_count).collect();
            // SAFETY: the queue is synchronized.
            let map = map_readback
                .as_mut()
                .map_or(&[][..], |buffer| bytemuck::cast_slice(unsafe { buffer.as_bytes() }));
            is_enabled.then(|| PassOutput { accumulators, distortion_map: map.into() })
        });
        Ok(outputs.collect())
    }

    pub(super) fn get_queue(&self) -> RawHandle {
        self.queue.raw
    }

    /// Waits for all enqueued work, and releases the buffers of dropped conversions.
    pub fn synchronize(&mut self) -> Result<()> {
        self.gpu.check_not_lost()?;
        self.gpu.synchronize_queue(&self.queue, self.timeout)?;
        self.conversions.retain(|(conversion, _)| conversion.strong_count() > 0);
        Ok(())
    }

    fn enqueue_passes(&mut self, frames: &[(Buffer, &DeviceFrame)], enabled_sections: &[bool]) -> Result<()> {
        let (device, queue, _launch_guard) = (self.gpu.device(), self.queue.raw, self.gpu.launch_lock.lock());
        for (_, frame) in frames.iter().filter(|(_, frame)| frame.upload_queue != queue) {
            // SAFETY: the frame keeps its event alive. A query is cheaper than a dependency between two queues.
            unsafe {
                if !device.is_event_complete(frame.ready_event.raw)? {
                    device.wait_for_event(queue, frame.ready_event.raw)?;
                }
            }
        }
        let find_frame =
            |buffer| Some(frames.iter().find(|(role, _)| *role == buffer)?.1.memory.as_ref()?.raw);
        let mut enabled_sections = enabled_sections.to_vec();
        let group_count =
            self.passes.launch(&self.gpu, [queue, self.results.raw], &mut enabled_sections, find_frame)?;
        self.pending_group_count = self.pending_group_count.wrapping_add(group_count);

        let sections = self.passes.list.sections.iter().zip(&self.map_readbacks).zip(enabled_sections);
        let maps = sections.filter_map(|((section, readback), is_enabled)| {
            Some((&self.passes.buffers[section.distortion_map?], readback.as_ref().filter(|_| is_enabled)?))
        });
        // The results come last, so their group count proves that the queue has run.
        maps.chain([(&self.results, &self.results_readback)]).try_for_each(|(source, readback)| {
            // SAFETY: each readback buffer has the size of its source.
            unsafe { device.copy_to_host(queue, source.raw, readback.get_address(), readback.byte_count) }
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::gpu::Backend;
    use crate::gpu::mock_device::{MockFault, open_mock_gpu};

    #[test]
    fn the_buffers_of_a_dropped_conversion_are_released() {
        let gpu = Arc::new(open_mock_gpu(Backend::Cuda, MockFault::None, Arc::default()));
        let mut context = StreamContext::new(&gpu, &Arc::default(), Duration::from_secs(60)).unwrap();
        let create_conversion = |input_bytes| {
            Arc::new(DeviceConversion { commands: Arc::new(CommandList::for_conversion(input_bytes)) })
        };
        let (staging, pool, retained) = (StagingPool::new(1), DeviceFramePool::new(8), create_conversion(16));
        for input_bytes in 17..30 {
            let frames = [&retained, &create_conversion(input_bytes)]
                .map(|conversion| context.upload(&staging, &pool, Some(conversion), |_| Ok(())).unwrap());
            context.synchronize().unwrap();
            drop(frames);
            assert_eq!(context.conversions.len(), 1);
        }
    }
}
