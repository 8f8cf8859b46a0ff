//! Runs one kernel at a time on PoCL's CPU devices, across all queues and contexts of the process.
//!
//! PoCL 3.1 keeps a kernel's code in a cache entry for each grid size, but ignores the grid size when it releases an
//! entry. If several queues run one kernel with different grid sizes, it aborts in `pocl_release_dlhandle_cache`.
//! A kernel uses all cores, so little is lost without the overlap.

use std::ptr::null_mut;

use opencl_sys::*;
use parking_lot::Mutex;

use super::api::{OpenClFunctions, call, check_status, query_event_status};
use crate::error::Result;
use crate::gpu::device_context::{CPU_DEVICE_TIMEOUT, wait_until};
use crate::gpu::{DeviceInfo, RawHandle};

struct Launch {
    queue: RawHandle,
    event: RawHandle,
}

pub fn needs_serial_launches(device: &DeviceInfo) -> bool {
    !device.is_gpu && device.driver.to_ascii_lowercase().contains("pocl")
}

/// Calls `enqueue_kernel` once no queue other than `queue` has a pending kernel. It must write the kernel's event to
/// its argument.
pub fn launch_serially(
    api: &OpenClFunctions,
    queue: RawHandle,
    enqueue_kernel: impl FnOnce(*mut cl_event) -> Result<()>,
) -> Result<()> {
    static LAST_LAUNCH: Mutex<Option<Launch>> = Mutex::new(None);
    let mut last_launch = LAST_LAUNCH.lock();
    if let Some(previous) = last_launch.as_ref().filter(|previous| previous.queue != queue) {
        // A negative status is an error, which the owner of that queue reports.
        wait_until(CPU_DEVICE_TIMEOUT, || Ok(query_event_status(api, previous.event)? <= CL_COMPLETE))?;
    }
    let mut event = null_mut();
    enqueue_kernel(&raw mut event)?;
    if let Some(previous) = last_launch.replace(Launch { queue, event: event as RawHandle }) {
        call!(api, clReleaseEvent(previous.event as _))?;
    }
    call!(api, clFlush(queue as _))
}
