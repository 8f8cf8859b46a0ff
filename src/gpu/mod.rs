//! Runs command lists of kernels on a device. Nothing here depends on a feature.
//!
//! A runtime implements [`Device`] with raw handles. [`Gpu`] owns those handles, and a [`StreamContext`]
//! executes a [`CommandList`] for one frame at a time.

#![allow(unsafe_code)]

mod backend;
mod command_list;
mod compiler_flags;
mod device_context;
mod discovery;
mod driver;
mod kernel_argument;
#[cfg(test)]
pub mod mock_device;
mod modules;
mod nvdec;
mod opencl;
mod pinned_memory;
mod stream_context;
#[cfg(test)]
pub mod testing;
#[cfg(test)]
mod tests;

use std::ffi::CStr;

pub use backend::Backend;
pub use command_list::{Buffer, CommandList, PassOutput};
pub use device_context::{DeviceMemory, Gpu};
pub use discovery::{DeviceInfo, GPU_BACKENDS, describe_missing_kernels, list_devices, open_device};
pub use kernel_argument::KernelArgument;
pub(crate) use kernel_argument::kernel_struct;
#[cfg(test)]
pub use kernel_argument::{FieldLayout, StructLayout};
pub use modules::KERNEL_BUILD_HASH;
use modules::Module;
#[cfg(test)]
pub use nvdec::mock::{DECODER_COUNTS, MockVideo};
pub use nvdec::{Nvdec, NvdecDecoder, Surface, VideoCodec};
pub use pinned_memory::StagingPool;
pub use stream_context::{DeviceConversion, DeviceFrame, DeviceFramePool, StreamContext};

use crate::error::Result;

/// A runtime's opaque handle, or an address.
type RawHandle = usize;

/// The type of resource that a [`RawHandle`] refers to.
#[derive(Clone, Copy, Debug, PartialEq)]
enum ResourceKind {
    Module,
    Kernel,
    Queue,
    DeviceMemory,
    /// Page-locked host memory, which the device accesses by DMA. Its handle is its address.
    PinnedMemory,
    Event,
}

/// One device of one runtime, callable from any thread. Commands on a queue run asynchronously and in order.
///
/// # Safety
///
/// Each unsafe method requires live handles of the matching [`ResourceKind`] from this device. They, and any
/// `source` or `destination` in host memory, must stay valid until the command completes. Only one thread may use a
/// kernel at a time.
trait Device: Send + Sync {
    /// Selects the device for the calling thread's calls into another of the vendor's libraries.
    fn make_current(&self) -> Result<()> {
        Ok(())
    }
    fn load_module(&self, module: &Module) -> Result<RawHandle>;
    unsafe fn create_kernel(&self, module: RawHandle, name: &CStr) -> Result<RawHandle>;
    fn create_queue(&self) -> Result<RawHandle>;
    fn allocate(&self, bytes: usize) -> Result<RawHandle>;
    /// Like `allocate`, but reports exhausted memory immediately instead of on first use.
    fn allocate_committed(&self, bytes: usize) -> Result<RawHandle> {
        self.allocate(bytes)
    }
    /// The memory is uninitialized.
    fn allocate_pinned(&self, bytes: usize) -> Result<RawHandle>;
    unsafe fn release(&self, kind: ResourceKind, handle: RawHandle);

    unsafe fn copy_to_device(
        &self,
        queue: RawHandle,
        source: *const u8,
        destination: RawHandle,
        bytes: usize,
    ) -> Result<()>;
    unsafe fn copy_to_host(
        &self,
        queue: RawHandle,
        source: RawHandle,
        destination: *mut u8,
        bytes: usize,
    ) -> Result<()>;
    unsafe fn copy_on_device(
        &self,
        queue: RawHandle,
        source: RawHandle,
        destination: RawHandle,
        bytes: usize,
    ) -> Result<()>;
    /// `kernel` must take `buffers` followed by one struct with the bytes of `params`, and stay in bounds.
    unsafe fn launch_kernel(
        &self,
        queue: RawHandle,
        kernel: RawHandle,
        group_count: u32,
        buffers: &[RawHandle],
        params: &[u8],
    ) -> Result<()>;

    /// Flushes `queue`, and returns an event that completes with the commands enqueued so far.
    unsafe fn record_event(&self, queue: RawHandle) -> Result<RawHandle>;
    /// Makes later commands on `queue` wait for `event` of another queue. It does not block the host.
    unsafe fn wait_for_event(&self, queue: RawHandle, event: RawHandle) -> Result<()>;
    unsafe fn is_event_complete(&self, event: RawHandle) -> Result<bool>;
}

/// Decodes and trims the NUL-terminated string in `buffer`.
fn decode_c_string(buffer: &[u8]) -> String {
    CStr::from_bytes_until_nul(buffer).unwrap_or_default().to_string_lossy().trim().into()
}
