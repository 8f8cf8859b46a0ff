//! One [`Device`] implementation for CUDA and HIP. Each supplies a function table, and a [`Driver`] for the rest.

/// Calls an entry of a function table, and converts its status into a `Result`.
macro_rules! call {
    ($driver:expr, $function:expr, $($argument:expr),*) => {{
        let function = &$function;
        // SAFETY: handles and memory are as `Device` requires, and outputs point to locals.
        $driver.check_status(function.name, unsafe { (function.pointer)($($argument),*) })
    }};
}

mod api;
mod cuda;
mod hip;
#[cfg(test)]
mod mock;
#[cfg(test)]
mod tests;

use std::ffi::{CStr, c_char, c_int, c_void};
use std::ptr::null_mut;

use api::*;
pub use cuda::Cuda;
pub use hip::Hip;

use super::compiler_flags::GROUP_SIZE;
use super::{Device, DeviceInfo, Module, RawHandle, ResourceKind, decode_c_string};
use crate::error::{Result, fail};

/// A loaded runtime library. The required items are all that differs between CUDA and HIP.
pub(super) trait Driver: Sync + 'static {
    /// What selects a device for the calling thread.
    type Context: Send + Sync;

    /// The terminator of a launch's `extra` array.
    const LAUNCH_PARAM_END: usize;

    fn functions(&self) -> &CommonFunctions;
    /// Initializes the runtime, which may be repeated. Returns the name of the function called, and its status.
    fn initialize(&self) -> (&'static str, Status);
    /// Returns a static C string, or null if `status` is unknown.
    fn get_status_name(&self, status: Status) -> *const c_char;
    /// Formats the result of `get_version` for [`DeviceInfo::driver`].
    fn format_version(version: c_int) -> String;
    fn retain_context(&self, device_index: c_int) -> Result<Self::Context>;
    fn release_context(&self, context: &Self::Context);
    fn make_current(&self, context: &Self::Context) -> Result<()>;
    /// Loads this runtime's compiled form of `module` into the current context.
    fn load_module(&self, module: &Module) -> Result<RawHandle>;

    fn check_status(&self, operation: &str, status: Status) -> Result<()> {
        if status == SUCCESS {
            return Ok(());
        }
        let name = self.get_status_name(status);
        // SAFETY: a name that is not null is a static C string.
        let name = if name.is_null() { c"an unknown error" } else { unsafe { CStr::from_ptr(name) } };
        fail!(Backend, "{operation} failed with {} (status {status})", name.to_string_lossy())
    }

    fn list_devices(&self) -> Result<Vec<DeviceInfo>> {
        match self.initialize() {
            (_, ERROR_NO_DEVICE) => return Ok(Vec::new()),
            (name, status) => self.check_status(name, status)?,
        }
        let (functions, mut count, mut version) = (self.functions(), 0, 0);
        call!(self, functions.get_device_count, &mut count)?;
        call!(self, functions.get_version, &mut version)?;
        let describe_device = |index| {
            let (mut device, mut memory, mut name) = (0, 0, [0u8; 256]);
            call!(self, functions.get_device, &mut device, index)?;
            call!(self, functions.get_device_name, name.as_mut_ptr().cast(), 255, device)?;
            call!(self, functions.get_total_memory, &mut memory, device)?;
            let (name, driver) = (decode_c_string(&name), Self::format_version(version));
            Ok(DeviceInfo {
                name,
                driver,
                memory: memory as u64,
                is_gpu: true,
                unusable: None,
                unpromised_arithmetic: Vec::new(),
            })
        };
        (0..count).map(describe_device).collect()
    }
}

/// An open CUDA or HIP device.
pub(super) struct DriverDevice<D: Driver> {
    driver: &'static D,
    context: D::Context,
}

impl<D: Driver> DriverDevice<D> {
    /// `index` must refer to a device that [`Driver::list_devices`] has returned.
    pub fn open(driver: &'static D, index: usize) -> Result<Self> {
        let device = Self { driver, context: driver.retain_context(index as c_int)? };
        driver.make_current(&device.context).map(|()| device)
    }
}

impl<D: Driver> Drop for DriverDevice<D> {
    fn drop(&mut self) {
        self.driver.release_context(&self.context);
    }
}

/// Makes the device current on the calling thread, and then calls one of the [`CommonFunctions`].
macro_rules! call_on {
    ($device:ident, $function:ident($($argument:expr),*)) => {
        $device.driver
            .make_current(&$device.context)
            .and_then(|()| call!($device.driver, $device.driver.functions().$function, $($argument),*))
    };
}

impl<D: Driver> Device for DriverDevice<D> {
    fn make_current(&self) -> Result<()> {
        self.driver.make_current(&self.context)
    }

    fn load_module(&self, module: &Module) -> Result<RawHandle> {
        self.make_current()?;
        self.driver.load_module(module)
    }

    unsafe fn create_kernel(&self, module: RawHandle, name: &CStr) -> Result<RawHandle> {
        let mut kernel = 0;
        call_on!(self, get_function(&mut kernel, module, name.as_ptr())).map(|()| kernel)
    }

    fn create_queue(&self) -> Result<RawHandle> {
        let mut stream = 0;
        call_on!(self, create_stream(&mut stream, STREAM_NON_BLOCKING)).map(|()| stream)
    }

    fn allocate(&self, bytes: usize) -> Result<RawHandle> {
        let mut address = 0;
        call_on!(self, allocate(&mut address, bytes)).map(|()| address)
    }

    fn allocate_pinned(&self, bytes: usize) -> Result<RawHandle> {
        let mut address = null_mut();
        call_on!(self, allocate_pinned(&mut address, bytes, 0)).map(|()| address as RawHandle)
    }

    unsafe fn release(&self, kind: ResourceKind, handle: RawHandle) {
        let _ = match kind {
            ResourceKind::Module => call_on!(self, unload_module(handle)),
            ResourceKind::Kernel => Ok(()),
            ResourceKind::Queue => call_on!(self, destroy_stream(handle)),
            ResourceKind::DeviceMemory => call_on!(self, free(handle)),
            ResourceKind::PinnedMemory => call_on!(self, free_pinned(handle as _)),
            ResourceKind::Event => call_on!(self, destroy_event(handle)),
        };
    }

    unsafe fn copy_to_device(
        &self,
        queue: RawHandle,
        source: *const u8,
        destination: RawHandle,
        bytes: usize,
    ) -> Result<()> {
        call_on!(self, copy_to_device(destination, source.cast(), bytes, queue))
    }

    unsafe fn copy_to_host(
        &self,
        queue: RawHandle,
        source: RawHandle,
        destination: *mut u8,
        bytes: usize,
    ) -> Result<()> {
        call_on!(self, copy_to_host(destination.cast(), source, bytes, queue))
    }

    unsafe fn copy_on_device(
        &self,
        queue: RawHandle,
        source: RawHandle,
        destination: RawHandle,
        bytes: usize,
    ) -> Result<()> {
        call_on!(self, copy_on_device(destination, source, bytes, queue))
    }

    unsafe fn launch_kernel(
        &self,
        queue: RawHandle,
        kernel: RawHandle,
        group_count: u32,
        buffers: &[RawHandle],
        params: &[u8],
    ) -> Result<()> {
        // The kernel's parameter buffer: a 64-bit address for each buffer, and then the struct.
        let addresses = buffers.iter().flat_map(|&address| (address as u64).to_ne_bytes());
        let mut arguments: Vec<u8> = addresses.chain(params.iter().copied()).collect();
        let mut size = arguments.len();
        let mut extra: [*mut c_void; 5] = [
            LAUNCH_PARAM_BUFFER_POINTER as _,
            arguments.as_mut_ptr().cast(),
            LAUNCH_PARAM_BUFFER_SIZE as _,
            (&raw mut size).cast(),
            D::LAUNCH_PARAM_END as _,
        ];
        let extra = extra.as_mut_ptr();
        call_on!(
            self,
            launch_kernel(kernel, group_count, 1, 1, GROUP_SIZE, 1, 1, 0, queue, null_mut(), extra)
        )
    }

    unsafe fn record_event(&self, queue: RawHandle) -> Result<RawHandle> {
        let mut event = 0;
        call_on!(self, create_event(&mut event, EVENT_DISABLE_TIMING))?;
        call!(self.driver, self.driver.functions().record_event, event, queue).map(|()| event)
    }

    unsafe fn wait_for_event(&self, queue: RawHandle, event: RawHandle) -> Result<()> {
        call_on!(self, wait_for_event(queue, event, 0))
    }

    unsafe fn is_event_complete(&self, event: RawHandle) -> Result<bool> {
        self.make_current()?;
        // SAFETY: the event is live.
        match unsafe { (self.driver.functions().query_event.pointer)(event) } {
            ERROR_NOT_READY => Ok(false),
            status => self.driver.check_status("an enqueued kernel or copy", status).map(|()| true),
        }
    }
}
