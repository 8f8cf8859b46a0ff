//! An open device, and the ownership of its resources.

use std::collections::HashMap;
use std::ffi::CString;
use std::marker::PhantomData;
use std::ops::DerefMut;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::{Device, DeviceInfo, RawHandle, ResourceKind, modules};
use crate::Backend;
use crate::error::{Error, Result, fail};

/// Granularity of the free-memory measurement, in bytes. Every device supports an allocation of this size.
const MEMORY_BLOCK_BYTES: usize = 64 << 20;

const GPU_TIMEOUT: Duration = Duration::from_secs(60);
pub(super) const CPU_DEVICE_TIMEOUT: Duration = Duration::from_secs(600);

struct SharedDevice {
    device: Box<dyn Device>,
    /// The error that left commands incomplete. The device may still access its memory and a release would
    /// block, so all resources are leaked once this is set.
    lost_error: OnceLock<Error>,
}

/// Releases its resource on drop. All commands that use the resource must have completed by then.
pub(super) struct OwnedHandle {
    shared: Arc<SharedDevice>,
    kind: ResourceKind,
    pub raw: RawHandle,
}

impl Drop for OwnedHandle {
    fn drop(&mut self) {
        if self.shared.lost_error.get().is_none() {
            // SAFETY: this device created the handle, and every frame ends with a wait or sets `lost_error`.
            unsafe { self.shared.device.release(self.kind, self.raw) }
        }
    }
}

/// A borrowed allocation of a device.
#[derive(Clone, Copy)]
pub struct DeviceMemory<'a> {
    pub(super) raw: RawHandle,
    pub(super) byte_count: usize,
    owner: PhantomData<&'a ()>,
}

impl DeviceMemory<'_> {
    /// # Safety
    ///
    /// `raw` must hold `byte_count` bytes for the lifetime of the result.
    pub(super) unsafe fn from_raw(raw: RawHandle, byte_count: usize) -> Self {
        Self { raw, byte_count, owner: PhantomData }
    }
}

/// An open device.
pub struct Gpu {
    modules: Mutex<HashMap<&'static str, OwnedHandle>>,
    shared: Arc<SharedDevice>,
    /// Held while a frame's kernels are enqueued. Drivers are much slower under thread contention.
    pub(super) launch_lock: Mutex<()>,
    pub backend: Backend,
    pub info: DeviceInfo,
    /// How long a small frame may take. A driver may compile at the first launch.
    pub base_timeout: Duration,
}

impl Gpu {
    pub(super) fn new(device: impl Device + 'static, backend: Backend, info: DeviceInfo) -> Self {
        let shared = Arc::new(SharedDevice { device: Box::new(device), lost_error: OnceLock::new() });
        let base_timeout = if info.is_gpu { GPU_TIMEOUT } else { CPU_DEVICE_TIMEOUT };
        Self { modules: Mutex::default(), shared, launch_lock: Mutex::default(), backend, info, base_timeout }
    }

    pub(super) fn device(&self) -> &dyn Device {
        &*self.shared.device
    }

    pub(super) fn wrap_handle(&self, kind: ResourceKind, raw: Result<RawHandle>) -> Result<OwnedHandle> {
        Ok(OwnedHandle { shared: self.shared.clone(), kind, raw: raw? })
    }

    /// Measures how many bytes can be allocated, up to `max_bytes`. Other processes may be using the device.
    pub fn get_free_memory(&self, max_bytes: usize) -> usize {
        let allocate_block = |_| {
            self.wrap_handle(ResourceKind::DeviceMemory, self.device().allocate_committed(MEMORY_BLOCK_BYTES))
                .ok()
        };
        let blocks: Vec<_> = (0..max_bytes.div_ceil(MEMORY_BLOCK_BYTES)).map_while(allocate_block).collect();
        max_bytes.min(blocks.len() * MEMORY_BLOCK_BYTES)
    }

    /// Creates a kernel for use by one thread. `module` is loaded on first use.
    pub(super) fn create_kernel(&self, module: &'static str, name: &str) -> Result<OwnedHandle> {
        let mut modules = self.modules.lock();
        if !modules.contains_key(module) {
            let handle = self
                .wrap_handle(ResourceKind::Module, self.device().load_module(modules::find_module(module)));
            modules.insert(
                module,
                handle.map_err(|error| {
                    crate::ErrorKind::Backend
                        .because(format!("kernel module {module}: {error}{}", self.info.explain_failure()))
                })?,
            );
        }
        let name = CString::new(name).expect("a kernel name has no NUL");
        // SAFETY: the module lives as long as `self`, and a `StreamContext` holds `self` while it has kernels.
        self.wrap_handle(ResourceKind::Kernel, unsafe {
            self.device().create_kernel(modules[module].raw, &name)
        })
    }

    fn mark_lost(&self, error: &Error) {
        if self.shared.lost_error.set(error.clone()).is_ok() {
            std::mem::forget(self.shared.clone());
        }
    }

    /// On failure the device is marked as lost.
    pub(super) fn record_event(&self, queue: &OwnedHandle) -> Result<OwnedHandle> {
        // SAFETY: the queue is live.
        let event = unsafe { self.device().record_event(queue.raw) };
        self.wrap_handle(ResourceKind::Event, event).inspect_err(|error| self.mark_lost(error))
    }

    /// Blocks the calling thread. On failure the device is marked as lost.
    pub(super) fn synchronize_event(&self, event: &OwnedHandle, timeout: Duration) -> Result<()> {
        // SAFETY: the event is live.
        wait_until(timeout, || unsafe { self.device().is_event_complete(event.raw) })
            .inspect_err(|error| self.mark_lost(error))
    }

    /// Waits for all commands on `queue`.
    pub(super) fn synchronize_queue(&self, queue: &OwnedHandle, timeout: Duration) -> Result<()> {
        self.synchronize_event(&self.record_event(queue)?, timeout)
    }

    /// Copies `source`, which no command may be writing, to the start of `buffer`, and waits for that.
    pub fn download<B: DerefMut<Target = [u8]>>(&self, source: DeviceMemory, mut buffer: B) -> Result<B> {
        self.check_not_lost()?;
        let queue = self.wrap_handle(ResourceKind::Queue, self.device().create_queue())?;
        let destination = buffer[..source.byte_count].as_mut_ptr();
        // SAFETY: both hold that many bytes, and `buffer` is not released until the queue is synchronized.
        unsafe { self.device().copy_to_host(queue.raw, source.raw, destination, source.byte_count) }?;
        if let Err(error) = self.synchronize_queue(&queue, self.base_timeout) {
            std::mem::forget(buffer);
            return Err(error);
        }
        Ok(buffer)
    }

    pub fn check_not_lost(&self) -> Result<()> {
        self.shared.lost_error.get().cloned().map_or(Ok(()), Err)
    }
}

/// Polls `condition` until it holds or `timeout` expires. The runtimes' blocking waits have no timeout.
pub(super) fn wait_until(timeout: Duration, condition: impl Fn() -> Result<bool>) -> Result<()> {
    let start = Instant::now();
    while !condition()? {
        if start.elapsed() > timeout {
            fail!(Backend, "timed out after {} seconds", timeout.as_secs());
        }
        std::thread::sleep((start.elapsed() / 16).clamp(Duration::from_micros(20), Duration::from_millis(5)));
    }
    Ok(())
}
