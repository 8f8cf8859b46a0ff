//! Page-locked host memory, and the pool of it through which frames are uploaded.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use crossbeam_channel::{Receiver, Sender};

use super::device_context::OwnedHandle;
use super::{Gpu, RawHandle, ResourceKind};
use crate::error::Result;
use crate::platform;

/// Only small frames get more than [`MIN_BUFFER_COUNT`] staging buffers.
const TARGET_PINNED_BYTES: usize = 64 << 20;
/// Two staging buffers can then be filled while two others are uploaded.
const MIN_BUFFER_COUNT: usize = 4;

/// Initialized, page-aligned host memory that the device can access directly.
pub(super) struct PinnedBuffer {
    handle: OwnedHandle,
    pub byte_count: usize,
}

impl PinnedBuffer {
    pub fn new(gpu: &Gpu, byte_count: usize) -> Result<Self> {
        let handle = gpu.wrap_handle(ResourceKind::PinnedMemory, gpu.device().allocate_pinned(byte_count))?;
        let buffer = Self { handle, byte_count };
        // SAFETY: the allocation has `byte_count` bytes. Drivers leave them uninitialized, which a slice must not be.
        unsafe { buffer.get_address().write_bytes(0, byte_count) };
        Ok(buffer)
    }

    pub fn get_address(&self) -> *mut u8 {
        self.handle.raw as *mut u8
    }

    /// # Safety
    ///
    /// No copy to or from this buffer may be in progress.
    pub unsafe fn as_bytes(&mut self) -> &mut [u8] {
        // SAFETY: `new` initialized these bytes, and the caller rules out access by the device.
        unsafe { std::slice::from_raw_parts_mut(self.get_address(), self.byte_count) }
    }
}

#[derive(Default)]
struct StagingSlot {
    /// The slot is discarded once this reaches the buffer limit.
    index: usize,
    /// Allocated on first use.
    buffer: Option<PinnedBuffer>,
    /// Completes with the last copy from `buffer`.
    copy_event: Option<OwnedHandle>,
}

/// The staging buffers of all stream contexts, which use them in rotation.
///
/// Pinning takes longer than reading and uploading a frame several times, so a buffer is occupied only until its copy
/// has completed, and not while the frame is scored. It must not be dropped while a copy is in progress.
pub struct StagingPool {
    sender: Sender<StagingSlot>,
    receiver: Receiver<StagingSlot>,
    /// The size of new buffers, which is that of the largest frame so far.
    buffer_bytes: AtomicUsize,
    /// Half of the available host memory. Only a single buffer may exceed it.
    max_bytes: usize,
}

impl StagingPool {
    pub fn new(max_buffer_count: usize) -> Self {
        let (sender, receiver) = crossbeam_channel::unbounded();
        for index in 0..max_buffer_count {
            sender.send(StagingSlot { index, ..StagingSlot::default() }).expect("the receiver is live");
        }
        let max_bytes = platform::get_available_memory().map_or(usize::MAX, |bytes| bytes as usize / 2);
        Self { sender, receiver, buffer_bytes: AtomicUsize::new(1), max_bytes }
    }

    /// The maximum number of staging buffers, if each has `buffer_bytes`.
    fn get_buffer_limit(&self, buffer_bytes: usize) -> usize {
        (TARGET_PINNED_BYTES / buffer_bytes).max(MIN_BUFFER_COUNT).min(self.max_bytes / buffer_bytes).max(1)
    }

    /// Waits for the least recently used buffer, and lets `fill` write its first `byte_count` bytes.
    pub(super) fn fill_buffer(
        &self,
        gpu: &Gpu,
        byte_count: usize,
        timeout: Duration,
        fill: impl FnOnce(&mut [u8]) -> Result<()>,
    ) -> Result<StagedFrame<'_>> {
        let buffer_bytes = self.buffer_bytes.fetch_max(byte_count, Ordering::Relaxed).max(byte_count);
        let mut frame = loop {
            let slot = self.receiver.recv().expect("the pool holds a sender");
            let is_retained = slot.index < self.get_buffer_limit(buffer_bytes);
            let frame = StagedFrame { slot, byte_count, sender: is_retained.then_some(&self.sender) };
            gpu.check_not_lost()?;
            frame.slot.copy_event.iter().try_for_each(|event| gpu.synchronize_event(event, timeout))?;
            if is_retained {
                break frame;
            }
        };
        let reused = frame.slot.buffer.take().filter(|buffer| buffer.byte_count >= byte_count);
        let buffer = reused.map_or_else(|| PinnedBuffer::new(gpu, buffer_bytes), Ok)?;
        // SAFETY: the buffer is new, or its last copy has completed.
        fill(&mut unsafe { frame.slot.buffer.insert(buffer).as_bytes() }[..byte_count])?;
        Ok(frame)
    }
}

/// A frame in a staging buffer, which returns to its pool on drop.
pub(super) struct StagedFrame<'a> {
    slot: StagingSlot,
    byte_count: usize,
    /// `None` if the buffer is to be released.
    sender: Option<&'a Sender<StagingSlot>>,
}

impl StagedFrame<'_> {
    /// # Safety
    ///
    /// `destination` must hold the frame, and stay live until `queue` is synchronized.
    pub unsafe fn enqueue_copy(
        mut self,
        gpu: &Gpu,
        queue: &OwnedHandle,
        destination: RawHandle,
    ) -> Result<()> {
        let source = self.slot.buffer.as_ref().expect("the frame has been written").get_address();
        // SAFETY: the buffer is not reused before the event completes, and never if recording it loses the device.
        let enqueued =
            unsafe { gpu.device().copy_to_device(queue.raw, source, destination, self.byte_count) };
        self.slot.copy_event = Some(gpu.record_event(queue)?);
        enqueued
    }
}

impl Drop for StagedFrame<'_> {
    fn drop(&mut self) {
        if let Some(sender) = self.sender {
            sender.send(std::mem::take(&mut self.slot)).expect("the pool holds a receiver");
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;
    use crate::ErrorKind;
    use crate::gpu::Backend;
    use crate::gpu::mock_device::{MockFault, open_mock_gpu};

    #[test]
    fn frames_of_any_size_share_the_buffers_even_after_a_read_error() {
        let (gpu, pool) =
            (open_mock_gpu(Backend::Cuda, MockFault::None, Default::default()), StagingPool::new(2));
        let mut addresses = HashSet::new();
        for (index, byte_count) in [64, 8, 32, 64, 16, 48, 64].into_iter().enumerate() {
            let staged = pool.fill_buffer(&gpu, byte_count, Duration::ZERO, |bytes| {
                assert_eq!(bytes.len(), byte_count);
                addresses.insert(bytes.as_ptr());
                if index % 3 == 0 { Err(ErrorKind::Input.because("truncated")) } else { Ok(()) }
            });
            assert_eq!(staged.is_err(), index % 3 == 0);
        }
        assert_eq!(addresses.len(), 2);
        let larger = pool.fill_buffer(&gpu, 65, Duration::ZERO, |_| Ok(())).unwrap();
        assert_eq!(larger.slot.buffer.as_ref().unwrap().byte_count, 65);
    }

    #[test]
    fn larger_frames_get_fewer_buffers() {
        let gpu = open_mock_gpu(Backend::Cuda, MockFault::None, Default::default());
        let pool = StagingPool { max_bytes: 100, ..StagingPool::new(8) };
        let count_buffers = |byte_count| {
            (0..8)
                .for_each(|_| drop(pool.fill_buffer(&gpu, byte_count, Duration::ZERO, |_| Ok(())).unwrap()));
            pool.receiver.len()
        };
        assert_eq!([10, 30, 10, 200].map(count_buffers), [8, 3, 3, 1]);
        let pool = StagingPool { max_bytes: usize::MAX, ..StagingPool::new(16) };
        assert_eq!([4, 8, 50].map(|mebibytes| pool.get_buffer_limit(mebibytes << 20)), [16, 8, 4]);
    }

    #[test]
    fn a_buffer_is_not_overwritten_before_its_copy_has_completed() {
        let (gpu, pool) = (
            open_mock_gpu(Backend::Cuda, MockFault::IncompleteEvents, Default::default()),
            StagingPool::new(1),
        );
        let queue = gpu.wrap_handle(ResourceKind::Queue, gpu.device().create_queue()).unwrap();
        let destination = gpu.wrap_handle(ResourceKind::DeviceMemory, gpu.device().allocate(8)).unwrap();
        let staged = pool.fill_buffer(&gpu, 8, Duration::ZERO, |_| Ok(())).unwrap();
        // SAFETY: the destination has 8 bytes, and the mock copies immediately.
        unsafe { staged.enqueue_copy(&gpu, &queue, destination.raw) }.unwrap();
        for _ in 0..2 {
            let error = pool
                .fill_buffer(&gpu, 8, Duration::ZERO, |_| panic!("the buffer was overwritten"))
                .err()
                .unwrap();
            assert!(error.to_string().contains("timed out"), "{error}");
        }
    }
}
