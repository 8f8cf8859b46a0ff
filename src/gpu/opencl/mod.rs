//! OpenCL 1.2, which implements the `sycl` backend. The driver compiles the embedded source.

mod api;
mod enumeration;
mod pocl;
mod rusticl;

use std::collections::HashMap;
use std::ffi::{CStr, CString};
use std::ptr::{null, null_mut};
use std::time::Duration;

pub use enumeration::list_devices;
use opencl_sys::*;
use parking_lot::Mutex;

use self::api::{
    OpenClFunctions, call, check_status, create, decode_integer, load_api, query, query_event_status,
};
use self::enumeration::{MIN_GROUP_SIZE, query_device, query_max_group_size};
use super::compiler_flags::{GROUP_SIZE, format_opencl_options, get_opencl_pragma};
use super::modules::HEADER_TEXT;
use super::{Device, Module, RawHandle, ResourceKind, decode_c_string, device_context};
use crate::error::{Result, fail};

/// Restricts a device, so that the code paths for small devices can be tested on any.
#[derive(Clone, Copy, Debug)]
pub struct DeviceLimits {
    pub max_group_size: u64,
    pub allows_fp64: bool,
}

impl DeviceLimits {
    pub fn from_environment() -> Self {
        Self {
            max_group_size: GROUP_SIZE.into(),
            allows_fp64: std::env::var_os("VMAF_EMULATE_FP64").is_none_or(|value| value != "1"),
        }
    }
}

/// The target of a kernel's [`RawHandle`].
struct Kernel {
    handle: cl_kernel,
    group_size: usize,
    /// The values last set. `clSetKernelArg` is slow, and most arguments are the same for every frame.
    arguments: Vec<Vec<u8>>,
}

pub struct OpenCl {
    api: &'static OpenClFunctions,
    device: RawHandle,
    context: RawHandle,
    limits: DeviceLimits,
    max_buffer_bytes: u64,
    needs_serial_launches: bool,
    crashing_modules: &'static [&'static str],
    /// For mapping pinned memory and committing allocations.
    internal_queue: RawHandle,
    /// The buffer object of each mapped address.
    pinned_buffers: Mutex<HashMap<RawHandle, RawHandle>>,
}

impl OpenCl {
    pub fn open(index: usize, limits: DeviceLimits) -> Result<Self> {
        let (api, (device, info)) = (load_api()?, list_devices()?.swap_remove(index));
        let properties =
            [CL_CONTEXT_PLATFORM, decode_integer(query_device(device, CL_DEVICE_PLATFORM)?) as isize, 0];
        let mut opencl = Self {
            api,
            device: device as RawHandle,
            limits: DeviceLimits {
                max_group_size: 1 << limits.max_group_size.min(query_max_group_size(device)?).ilog2(),
                ..limits
            },
            max_buffer_bytes: decode_integer(query_device(device, CL_DEVICE_MAX_MEM_ALLOC_SIZE)?),
            crashing_modules: rusticl::list_crashing_modules(&info),
            needs_serial_launches: pocl::needs_serial_launches(&info),
            context: create!(api, clCreateContext(properties.as_ptr(), 1, &device, None, null_mut()))?
                as RawHandle,
            internal_queue: 0,
            pinned_buffers: Mutex::default(),
        };
        opencl.internal_queue = opencl.create_queue()?;
        Ok(opencl)
    }

    fn build_program(&self, module: &Module, group_size: u64) -> Result<cl_program> {
        let (api, device) = (self.api, self.device as cl_device_id);
        let source = [get_opencl_pragma(module.name), HEADER_TEXT, module.source].concat();
        let program = create!(
            api,
            clCreateProgramWithSource(self.context as _, 1, &mut source.as_ptr().cast(), &source.len())
        )?;
        let options = format_opencl_options(module.name, group_size, self.limits.allows_fp64);
        let options = CString::new(options).expect("the options have no NUL");
        if let Err(error) =
            call!(api, clBuildProgram(program, 1, &device, options.as_ptr(), None, null_mut()))
        {
            let log = query!(api, clGetProgramBuildInfo(program, device, CL_PROGRAM_BUILD_LOG));
            call!(api, clReleaseProgram(program))?;
            fail!(Backend, "{error}\n{}", decode_c_string(&log.unwrap_or_default()));
        }
        Ok(program)
    }

    /// The maximum work-group size that all kernels of `program` support, which depends on their register use.
    fn query_program_group_size(&self, program: cl_program) -> Result<u64> {
        let (api, mut kernels, mut count) = (self.api, [null_mut(); 64], 0);
        call!(
            api,
            clCreateKernelsInProgram(program, kernels.len() as u32, kernels.as_mut_ptr(), &mut count)
        )?;
        kernels[..count as usize].iter().try_fold(u64::MAX, |minimum, &kernel| {
            let group_size =
                query!(api, clGetKernelWorkGroupInfo(kernel, self.device as _, CL_KERNEL_WORK_GROUP_SIZE));
            call!(api, clReleaseKernel(kernel))
                .and(group_size)
                .map(|group_size| minimum.min(decode_integer(group_size)))
        })
    }

    fn create_buffer(&self, flags: cl_mem_flags, bytes: usize) -> Result<cl_mem> {
        if bytes as u64 > self.max_buffer_bytes {
            fail!(
                Backend,
                "cannot allocate a buffer of {bytes} bytes; the device's maximum is {}",
                self.max_buffer_bytes
            );
        }
        create!(self.api, clCreateBuffer(self.context as _, flags, bytes, null_mut()))
    }

    /// Waits for all commands on `internal_queue`.
    fn synchronize_internal_queue(&self) -> Result<()> {
        // SAFETY: the queue is live, and so is the event until it is released.
        unsafe {
            let event = self.record_event(self.internal_queue)?;
            device_context::wait_until(Duration::from_secs(60), || self.is_event_complete(event))
                .map(|()| self.release(ResourceKind::Event, event))
        }
    }
}

impl Drop for OpenCl {
    fn drop(&mut self) {
        if self.internal_queue != 0 {
            let _ = self
                .synchronize_internal_queue()
                .and_then(|()| call!(self.api, clReleaseCommandQueue(self.internal_queue as _)));
        }
        let _ = call!(self.api, clReleaseContext(self.context as _));
    }
}

impl Device for OpenCl {
    fn load_module(&self, module: &Module) -> Result<RawHandle> {
        if self.crashing_modules.contains(&module.name) {
            fail!(Backend, "it would crash this driver's compiler; update Mesa");
        }
        let mut group_size = self.limits.max_group_size;
        while group_size >= MIN_GROUP_SIZE {
            let program = self.build_program(module, group_size)?;
            if self.query_program_group_size(program)? >= group_size {
                return Ok(program as RawHandle);
            }
            call!(self.api, clReleaseProgram(program))?;
            group_size /= 2;
        }
        fail!(
            Backend,
            "the device cannot run these kernels at the minimum work-group size of {MIN_GROUP_SIZE}"
        )
    }

    unsafe fn create_kernel(&self, module: RawHandle, name: &CStr) -> Result<RawHandle> {
        let (api, device) = (self.api, self.device as _);
        let handle = create!(api, clCreateKernel(module as _, name.as_ptr()))?;
        let sizes = query!(api, clGetKernelWorkGroupInfo(handle, device, CL_KERNEL_COMPILE_WORK_GROUP_SIZE))?;
        Ok(Box::into_raw(Box::new(Kernel {
            handle,
            group_size: decode_integer(sizes) as usize,
            arguments: Vec::new(),
        })) as RawHandle)
    }

    fn create_queue(&self) -> Result<RawHandle> {
        Ok(create!(self.api, clCreateCommandQueue(self.context as _, self.device as _, 0))? as RawHandle)
    }

    fn allocate(&self, bytes: usize) -> Result<RawHandle> {
        Ok(self.create_buffer(CL_MEM_READ_WRITE, bytes)? as RawHandle)
    }

    /// Drivers may defer allocating a buffer until a command uses it.
    fn allocate_committed(&self, bytes: usize) -> Result<RawHandle> {
        static ZERO: u8 = 0;
        let buffer = self.allocate(bytes)?;
        // SAFETY: the queue and the buffer are live, and OpenCL keeps a released buffer until its commands complete.
        unsafe {
            let committed = self
                .copy_to_device(self.internal_queue, &ZERO, buffer, 1)
                .and_then(|()| self.synchronize_internal_queue());
            committed.map(|()| buffer).inspect_err(|_| self.release(ResourceKind::DeviceMemory, buffer))
        }
    }

    /// Drivers pin a buffer that they allocate on the host. It stays mapped, and is never passed to a kernel.
    fn allocate_pinned(&self, bytes: usize) -> Result<RawHandle> {
        let buffer = self.create_buffer(CL_MEM_READ_WRITE | CL_MEM_ALLOC_HOST_PTR, bytes)?;
        let (queue, access) = (self.internal_queue as _, CL_MAP_READ | CL_MAP_WRITE);
        let mapped = create!(
            self.api,
            clEnqueueMapBuffer(queue, buffer, CL_FALSE, access, 0, bytes, 0, null(), null_mut())
        );
        let address = mapped.inspect_err(|_| drop(call!(self.api, clReleaseMemObject(buffer))))? as RawHandle;
        self.pinned_buffers.lock().insert(address, buffer as RawHandle);
        self.synchronize_internal_queue().map(|()| address)
    }

    unsafe fn release(&self, kind: ResourceKind, handle: RawHandle) {
        let api = self.api;
        let _ = match kind {
            ResourceKind::Module => call!(api, clReleaseProgram(handle as _)),
            ResourceKind::Kernel => call!(api, clReleaseKernel(Box::from_raw(handle as *mut Kernel).handle)),
            ResourceKind::Queue => call!(api, clReleaseCommandQueue(handle as _)),
            ResourceKind::DeviceMemory => call!(api, clReleaseMemObject(handle as _)),
            ResourceKind::Event => call!(api, clReleaseEvent(handle as _)),
            ResourceKind::PinnedMemory => {
                let Some(buffer) = self.pinned_buffers.lock().remove(&handle) else {
                    return;
                };
                call!(
                    api,
                    clEnqueueUnmapMemObject(
                        self.internal_queue as _,
                        buffer as _,
                        handle as _,
                        0,
                        null(),
                        null_mut()
                    )
                )
                .and_then(|()| self.synchronize_internal_queue())
                .and_then(|()| call!(api, clReleaseMemObject(buffer as _)))
            }
        };
    }

    unsafe fn copy_to_device(
        &self,
        queue: RawHandle,
        source: *const u8,
        destination: RawHandle,
        bytes: usize,
    ) -> Result<()> {
        call!(
            self.api,
            clEnqueueWriteBuffer(
                queue as _,
                destination as _,
                CL_FALSE,
                0,
                bytes,
                source.cast(),
                0,
                null(),
                null_mut()
            )
        )
    }

    unsafe fn copy_to_host(
        &self,
        queue: RawHandle,
        source: RawHandle,
        destination: *mut u8,
        bytes: usize,
    ) -> Result<()> {
        call!(
            self.api,
            clEnqueueReadBuffer(
                queue as _,
                source as _,
                CL_FALSE,
                0,
                bytes,
                destination.cast(),
                0,
                null(),
                null_mut()
            )
        )
    }

    unsafe fn copy_on_device(
        &self,
        queue: RawHandle,
        source: RawHandle,
        destination: RawHandle,
        bytes: usize,
    ) -> Result<()> {
        call!(
            self.api,
            clEnqueueCopyBuffer(
                queue as _,
                source as _,
                destination as _,
                0,
                0,
                bytes,
                0,
                null(),
                null_mut()
            )
        )
    }

    unsafe fn launch_kernel(
        &self,
        queue: RawHandle,
        kernel: RawHandle,
        group_count: u32,
        buffers: &[RawHandle],
        params: &[u8],
    ) -> Result<()> {
        // SAFETY: the handle is from `create_kernel`, and no other thread is using it.
        let (api, Kernel { handle, group_size, arguments }) =
            (self.api, unsafe { &mut *(kernel as *mut Kernel) });
        arguments.resize(buffers.len() + 1, Vec::new());
        let values = buffers.iter().map(bytemuck::bytes_of).chain([params]);
        for (index, (new, old)) in (0..).zip(values.zip(arguments)).filter(|(_, (new, old))| new != old) {
            call!(api, clSetKernelArg(*handle, index, new.len(), new.as_ptr().cast()))?;
            new.clone_into(old);
        }
        let global_size = group_count as usize * *group_size;
        let enqueue_kernel = |event| {
            call!(
                api,
                clEnqueueNDRangeKernel(
                    queue as _,
                    *handle,
                    1,
                    null(),
                    &global_size,
                    group_size,
                    0,
                    null(),
                    event
                )
            )
        };
        if self.needs_serial_launches {
            pocl::launch_serially(api, queue, enqueue_kernel)
        } else {
            enqueue_kernel(null_mut())
        }
    }

    unsafe fn record_event(&self, queue: RawHandle) -> Result<RawHandle> {
        let mut event = null_mut();
        call!(self.api, clEnqueueMarkerWithWaitList(queue as _, 0, null(), &mut event))?;
        call!(self.api, clFlush(queue as _)).map(|()| event as RawHandle)
    }

    unsafe fn wait_for_event(&self, queue: RawHandle, event: RawHandle) -> Result<()> {
        call!(self.api, clEnqueueBarrierWithWaitList(queue as _, 1, &(event as cl_event), null_mut()))
    }

    unsafe fn is_event_complete(&self, event: RawHandle) -> Result<bool> {
        let status = query_event_status(self.api, event)?;
        check_status("an enqueued kernel or copy", status.min(0)).map(|()| status == CL_COMPLETE)
    }
}
