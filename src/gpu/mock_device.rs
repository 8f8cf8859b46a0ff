//! A device in host memory, for tests that need no driver. Its only kernel is that of `psnr` on 8-bit mono frames.

use std::collections::HashMap;
use std::ffi::CStr;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use parking_lot::Mutex;

use super::{Backend, Device, DeviceInfo, Gpu, Module, RawHandle, ResourceKind};
use crate::error::{Result, fail};

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum MockFault {
    #[default]
    None,
    WrongResult,
    ModuleLoad,
    IncompleteEvents,
}

struct MockDevice {
    fault: MockFault,
    launch_count: Arc<AtomicUsize>,
    /// Each allocation, with its size in bytes, by its address.
    allocations: Mutex<HashMap<RawHandle, (Vec<u64>, usize)>>,
}

pub fn describe_mock_gpu() -> DeviceInfo {
    DeviceInfo {
        unpromised_arithmetic: vec!["denormal numbers"],
        name: "Mock GPU".into(),
        driver: "mock".into(),
        memory: 1 << 30,
        is_gpu: true,
        unusable: None,
    }
}

/// Each launch increments `launch_count`.
pub fn open_mock_gpu(backend: Backend, fault: MockFault, launch_count: Arc<AtomicUsize>) -> Gpu {
    Gpu::new(MockDevice { fault, launch_count, allocations: Mutex::default() }, backend, describe_mock_gpu())
}

impl Device for MockDevice {
    fn load_module(&self, _: &Module) -> Result<RawHandle> {
        if self.fault == MockFault::ModuleLoad {
            fail!(Backend, "the mock rejects the module");
        }
        Ok(0)
    }

    unsafe fn create_kernel(&self, _: RawHandle, _: &CStr) -> Result<RawHandle> {
        Ok(0)
    }

    fn create_queue(&self) -> Result<RawHandle> {
        Ok(0)
    }

    fn allocate(&self, byte_count: usize) -> Result<RawHandle> {
        let mut memory = vec![0u64; byte_count.div_ceil(8).max(1)];
        let address = memory.as_mut_ptr() as RawHandle;
        self.allocations.lock().insert(address, (memory, byte_count));
        Ok(address)
    }

    fn allocate_pinned(&self, byte_count: usize) -> Result<RawHandle> {
        self.allocate(byte_count)
    }

    unsafe fn release(&self, _: ResourceKind, handle: RawHandle) {
        self.allocations.lock().remove(&handle);
    }

    unsafe fn copy_to_device(
        &self,
        _: RawHandle,
        source: *const u8,
        destination: RawHandle,
        byte_count: usize,
    ) -> Result<()> {
        // SAFETY: the caller guarantees that both hold `byte_count` bytes.
        unsafe { source.copy_to(destination as *mut u8, byte_count) };
        Ok(())
    }

    unsafe fn copy_to_host(
        &self,
        queue: RawHandle,
        source: RawHandle,
        destination: *mut u8,
        byte_count: usize,
    ) -> Result<()> {
        // SAFETY: device memory is host memory.
        unsafe { self.copy_to_device(queue, source as *const u8, destination as RawHandle, byte_count) }
    }

    unsafe fn copy_on_device(
        &self,
        queue: RawHandle,
        source: RawHandle,
        destination: RawHandle,
        bytes: usize,
    ) -> Result<()> {
        // SAFETY: device memory is host memory.
        unsafe { self.copy_to_device(queue, source as *const u8, destination, bytes) }
    }

    unsafe fn launch_kernel(
        &self,
        _: RawHandle,
        _: RawHandle,
        group_count: u32,
        buffers: &[RawHandle],
        _: &[u8],
    ) -> Result<()> {
        self.launch_count.fetch_add(1, Ordering::Relaxed);
        let sample_count = self.allocations.lock()[&buffers[1]].1;
        // SAFETY: the buffers are the results of one section with one accumulator, and two frames of equal size.
        let (results, [reference, distorted]) = unsafe {
            let frames =
                [1, 2].map(|index| std::slice::from_raw_parts(buffers[index] as *const u8, sample_count));
            (&mut *(buffers[0] as *mut [u64; 2]), frames)
        };
        let squared_error: u64 =
            reference.iter().zip(distorted).map(|(&a, &b)| u64::from(a.abs_diff(b)).pow(2)).sum();
        results[0] += u64::from(group_count);
        results[1] += squared_error + u64::from(self.fault == MockFault::WrongResult);
        Ok(())
    }

    unsafe fn record_event(&self, _: RawHandle) -> Result<RawHandle> {
        Ok(0)
    }

    unsafe fn wait_for_event(&self, _: RawHandle, _: RawHandle) -> Result<()> {
        Ok(())
    }

    unsafe fn is_event_complete(&self, _: RawHandle) -> Result<bool> {
        Ok(self.fault != MockFault::IncompleteEvents)
    }
}
