//! A mock of the CUDA and HIP libraries. It validates each call against their documented rules, executes it through
//! OpenCL, and can inject faults.

#![allow(clippy::undocumented_unsafe_blocks, clippy::too_many_arguments)]

use std::cell::Cell;
use std::collections::{HashMap, HashSet};
use std::ffi::{CStr, c_char, c_int, c_void};
use std::ptr::null;
use std::sync::LazyLock;

use parking_lot::{Mutex, MutexGuard};

use super::api::Status;
use crate::Backend;
use crate::error::Result;
use crate::gpu::ResourceKind::{DeviceMemory, Event, PinnedMemory, Queue};
use crate::gpu::compiler_flags::GROUP_SIZE;
use crate::gpu::modules::MODULES;
use crate::gpu::opencl::{DeviceLimits, OpenCl};
use crate::gpu::{Device, Module, RawHandle, ResourceKind};

const INVALID_VALUE: Status = 1;
const OUT_OF_MEMORY: Status = 2;
const NOT_READY: Status = 600;
const LAUNCH_FAILURE: Status = 719;

/// The mock has two devices, and accepts work only on this one.
pub const DEVICE_INDEX: usize = 1;
/// A CUDA context's handle is this plus the device index.
const FIRST_CONTEXT: RawHandle = 0x100;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    DroppedLaunch,
    DroppedReadback,
    OutOfMemory,
    OutOfPinnedMemory,
    /// A kernel faults, which the next event query reports.
    KernelCrash,
    /// The second half of a frame upload is zeroed.
    CorruptUpload,
}

#[derive(Default)]
pub struct MockState {
    /// The runtime that is mocked.
    pub backend: Backend,
    /// A fault to inject once, and the number of eligible calls that succeed before it.
    pub fault: Option<(Fault, usize)>,
    /// If set, the result of initialization and of every function that requires a current device.
    pub forced_status: Option<Status>,
    /// The device memory that other processes have left, if it is limited.
    pub available_bytes: Option<usize>,
    /// Each live handle, with its size in bytes. An event is a serial number, with its OpenCL event instead.
    pub live_handles: HashMap<RawHandle, (ResourceKind, usize)>,
    /// The reference count of the CUDA primary context.
    pub context_references: isize,
    pub call_counts: HashMap<&'static str, usize>,
    /// The functions that were called in violation of a rule.
    pub invalid_calls: Vec<&'static str>,
    /// Each module's PTX or first code object.
    module_code: HashMap<RawHandle, &'static [u8]>,
    kernel_modules: HashMap<RawHandle, RawHandle>,
    event_count: usize,
    /// The streams that have uploaded a frame since their last readback, and the events recorded at such a point.
    upload_handles: HashSet<RawHandle>,
}

static OPENCL: LazyLock<OpenCl> =
    LazyLock::new(|| OpenCl::open(0, DeviceLimits::from_environment()).unwrap());
static STATE: LazyLock<Mutex<MockState>> = LazyLock::new(Mutex::default);
thread_local!(static CURRENT_DEVICE: Cell<Option<usize>> = const { Cell::new(None) });

pub fn lock_state() -> MutexGuard<'static, MockState> {
    STATE.lock()
}

impl MockState {
    fn should_inject(&mut self, fault: Fault) -> bool {
        match &mut self.fault {
            Some((armed, 0)) if *armed == fault => self.fault.take().is_some(),
            Some((armed, remaining_calls)) if *armed == fault => {
                *remaining_calls -= 1;
                false
            }
            _ => false,
        }
    }

    fn count_call(&mut self, name: &'static str) {
        *self.call_counts.entry(name).or_default() += 1;
    }

    /// Returns `handle` if it is live, of this `kind`, and has at least `bytes`.
    fn validate(&self, handle: RawHandle, kind: ResourceKind, bytes: usize) -> Option<RawHandle> {
        self.live_handles.get(&handle).filter(|live| live.0 == kind && live.1 >= bytes).map(|_| handle)
    }

    fn register(
        &mut self,
        output: *mut RawHandle,
        kind: ResourceKind,
        bytes: usize,
        handle: Result<RawHandle>,
    ) -> Option<Status> {
        let handle = handle.ok()?;
        self.live_handles.insert(handle, (kind, bytes));
        Some(write_output(output, handle))
    }

    fn release(&mut self, handle: RawHandle, kind: ResourceKind) -> Option<Status> {
        let (_, opencl_event) = self.live_handles.remove(&self.validate(handle, kind, 0)?)?;
        for (kernel, _) in self.kernel_modules.extract_if(|_, module| *module == handle) {
            unsafe { OPENCL.release(ResourceKind::Kernel, kernel) };
        }
        unsafe { OPENCL.release(kind, if kind == Event { opencl_event } else { handle }) };
        Some(0)
    }
}

/// Parses the code objects of an offload bundle, as the HIP runtime does.
fn parse_bundle(bundle: &'static [u8]) -> Option<Vec<&'static [u8]>> {
    let read_u64 = |offset: usize| Some(usize::from_le_bytes(*bundle.get(offset..)?.first_chunk()?));
    let (mut offset, mut objects) = (32, Vec::new());
    for _ in 0..bundle.starts_with(b"__CLANG_OFFLOAD_BUNDLE__").then(|| read_u64(24))?? {
        let id = &bundle[offset + 24..][..read_u64(offset + 16)?];
        let code = &bundle[read_u64(offset)?..][..read_u64(offset + 8)?];
        objects.extend(id.starts_with(b"hipv4-amdgcn-amd-amdhsa--gfx").then_some(code));
        offset += 24 + id.len();
    }
    objects.iter().all(|code| code.starts_with(b"\x7fELF")).then_some(objects)
}

/// Returns the PTX or first code object of `module`, if `image` is that module in the format of `backend`.
fn match_image(backend: Backend, module: &Module, image: *const c_char) -> Option<&'static [u8]> {
    if backend == Backend::Cuda {
        return module
            .ptx
            .map(str::as_bytes)
            .filter(|ptx| *ptx == unsafe { CStr::from_ptr(image) }.to_bytes());
    }
    parse_bundle(&module.bundle.filter(|bundle| bundle.0.as_ptr() == image.cast())?.0)?.first().copied()
}

fn write_output<T>(output: *mut T, value: T) -> Status {
    unsafe { output.write(value) };
    0
}

/// Defines the functions that require a current device, and `find_device_function`. A body returns a status, or
/// `None` if the call violates a rule.
macro_rules! device_functions {
    ($state:ident; $($name:ident = $cuda:ident | $hip:ident($($parameter:ident: $type:ty),*) $body:block)*) => {
        $(unsafe extern "C" fn $name($($parameter: $type),*) -> Status {
            let $state = &mut *lock_state();
            $state.count_call(stringify!($name));
            #[allow(unused_unsafe)]
            let status = CURRENT_DEVICE.get().filter(|&index| index == DEVICE_INDEX).and_then(|_| {
                $state.forced_status.or_else(|| unsafe { $body })
            });
            $state.invalid_calls.extend(status.is_none().then_some(stringify!($name)));
            status.unwrap_or(INVALID_VALUE)
        })*

        fn find_device_function(symbol: &str) -> Option<*const c_void> {
            match symbol {
                $(stringify!($cuda) | stringify!($hip) => Some($name as _),)*
                _ => None,
            }
        }
    };
}

device_functions! { state;
    load_module = cuModuleLoadData | hipModuleLoadData(output: *mut RawHandle, image: *const c_char) {
        let (module, code) = MODULES.iter().find_map(|module| Some((module, match_image(state.backend, module, image)?)))?;
        state.register(output, ResourceKind::Module, 0, OPENCL.load_module(module))?;
        state.module_code.insert(*output, code);
        Some(0)
    }
    get_function = cuModuleGetFunction | hipModuleGetFunction(output: *mut RawHandle, module: RawHandle, name: *const c_char) {
        let (module, name) = (state.validate(module, ResourceKind::Module, 0)?, CStr::from_ptr(name));
        let [prefix, suffix] = if state.backend == Backend::Cuda { [".entry ", "("] } else { ["\0", ".kd\0"] };
        let symbol = [prefix.as_bytes(), name.to_bytes(), suffix.as_bytes()].concat();
        state.module_code[&module].windows(symbol.len()).find(|bytes| *bytes == symbol)?;
        *output = OPENCL.create_kernel(module, name).ok()?;
        state.kernel_modules.insert(*output, module).is_none().then_some(0)
    }
    launch_kernel = cuLaunchKernel | hipModuleLaunchKernel(
        kernel: RawHandle, grid_x: u32, grid_y: u32, grid_z: u32, block_x: u32, block_y: u32, block_z: u32,
        shared_bytes: u32, stream: RawHandle, params: *const c_void, extra: *const [usize; 5]
    ) {
        let [pointer_tag, arguments, size_tag, size, end_tag] = *extra;
        let is_valid = [grid_y, grid_z, block_x, block_y, block_z, shared_bytes] == [1, 1, GROUP_SIZE, 1, 1, 0]
            && [pointer_tag, size_tag, end_tag] == [1, 2, if state.backend == Backend::Cuda { 0 } else { 3 }]
            && grid_x > 0
            && params.is_null();
        state.kernel_modules.get(&kernel).filter(|_| is_valid)?;
        let arguments = std::slice::from_raw_parts(arguments as *const u8, *(size as *const usize));
        let words = arguments.as_chunks().0.iter().map(|word| usize::from_ne_bytes(*word));
        // A zero is a null buffer, unless it follows the last buffer and so belongs to the struct.
        let mut buffers: Vec<_> =
            words.map_while(|word| if word == 0 { Some(0) } else { state.validate(word, DeviceMemory, 0) }).collect();
        while buffers.pop_if(|buffer| *buffer == 0).is_some() {}
        if !state.should_inject(Fault::DroppedLaunch) {
            let queue = state.validate(stream, Queue, 0)?;
            OPENCL.launch_kernel(queue, kernel, grid_x, &buffers, &arguments[8 * buffers.len()..]).ok()?;
        }
        Some(0)
    }
    allocate = cuMemAlloc_v2 | hipMalloc(output: *mut RawHandle, bytes: usize) {
        let used: usize = state.live_handles.values().filter(|live| live.0 == DeviceMemory).map(|live| live.1).sum();
        if state.available_bytes.is_some_and(|limit| used + bytes > limit) || state.should_inject(Fault::OutOfMemory) {
            return Some(OUT_OF_MEMORY);
        }
        state.register(output, DeviceMemory, bytes, OPENCL.allocate(bytes))
    }
    allocate_pinned = cuMemHostAlloc | hipHostMalloc(output: *mut RawHandle, bytes: usize, flags: u32) {
        if state.should_inject(Fault::OutOfPinnedMemory) {
            return Some(OUT_OF_MEMORY);
        }
        state.register(output, PinnedMemory, bytes, OPENCL.allocate_pinned(bytes)).filter(|_| flags == 0)
    }
    create_stream = cuStreamCreate | hipStreamCreateWithFlags(output: *mut RawHandle, flags: u32) {
        state.register(output, Queue, 0, OPENCL.create_queue()).filter(|_| flags == 1)
    }
    copy_to_device = cuMemcpyHtoDAsync_v2 | hipMemcpyHtoDAsync(
        destination: RawHandle, source: *mut u8, bytes: usize, stream: RawHandle
    ) {
        let (destination, queue) = (state.validate(destination, DeviceMemory, bytes)?, state.validate(stream, Queue, 0)?);
        let is_pinned = state.validate(source as _, PinnedMemory, bytes).is_some();
        state.count_call(if is_pinned { "frame uploads" } else { "table uploads" });
        state.upload_handles.extend(is_pinned.then_some(queue));
        if is_pinned && state.should_inject(Fault::CorruptUpload) {
            source.add(bytes / 2).write_bytes(0, bytes / 2);
        }
        OPENCL.copy_to_device(queue, source, destination, bytes).ok().map(|()| 0)
    }
    copy_to_host = cuMemcpyDtoHAsync_v2 | hipMemcpyDtoHAsync(
        destination: *mut u8, source: RawHandle, bytes: usize, stream: RawHandle
    ) {
        state.validate(destination as _, PinnedMemory, bytes)?;
        let (source, queue) = (state.validate(source, DeviceMemory, bytes)?, state.validate(stream, Queue, 0)?);
        state.upload_handles.remove(&queue);
        if !state.should_inject(Fault::DroppedReadback) {
            OPENCL.copy_to_host(queue, source, destination, bytes).ok()?;
        }
        Some(0)
    }
    copy_on_device = cuMemcpyDtoDAsync_v2 | hipMemcpyDtoDAsync(
        destination: RawHandle, source: RawHandle, bytes: usize, stream: RawHandle
    ) {
        let (source, destination) = (state.validate(source, DeviceMemory, bytes)?, state.validate(destination, DeviceMemory, bytes)?);
        OPENCL.copy_on_device(state.validate(stream, Queue, 0)?, source, destination, bytes).ok().map(|()| 0)
    }
    create_event = cuEventCreate | hipEventCreateWithFlags(output: *mut RawHandle, flags: u32) {
        state.event_count += 1;
        state.register(output, Event, 0, Ok(state.event_count)).filter(|_| flags == 2)
    }
    record_event = cuEventRecord | hipEventRecord(event: RawHandle, stream: RawHandle) {
        let (event, queue) = (state.validate(event, Event, 0)?, state.validate(stream, Queue, 0)?);
        if state.upload_handles.contains(&queue) {
            state.upload_handles.insert(event);
        }
        state.live_handles.insert(event, (Event, OPENCL.record_event(queue).ok()?)).map(|_| 0)
    }
    wait_for_event = cuStreamWaitEvent | hipStreamWaitEvent(stream: RawHandle, event: RawHandle, flags: u32) {
        let opencl_event = state.live_handles[&state.validate(event, Event, 1).filter(|_| flags == 0)?].1;
        OPENCL.wait_for_event(state.validate(stream, Queue, 0)?, opencl_event).ok().map(|()| 0)
    }
    query_event = cuEventQuery | hipEventQuery(event: RawHandle) {
        if !OPENCL.is_event_complete(state.live_handles[&state.validate(event, Event, 1)?].1).ok()? {
            return Some(NOT_READY);
        }
        if !state.upload_handles.contains(&event) {
            state.count_call("waits");
        }
        Some(if state.should_inject(Fault::KernelCrash) { LAUNCH_FAILURE } else { 0 })
    }
    unload_module = cuModuleUnload | hipModuleUnload(module: RawHandle) { state.release(module, ResourceKind::Module) }
    destroy_stream = cuStreamDestroy_v2 | hipStreamDestroy(stream: RawHandle) { state.release(stream, Queue) }
    free = cuMemFree_v2 | hipFree(memory: RawHandle) { state.release(memory, DeviceMemory) }
    free_pinned = cuMemFreeHost | hipHostFree(memory: RawHandle) { state.release(memory, PinnedMemory) }
    destroy_event = cuEventDestroy_v2 | hipEventDestroy(event: RawHandle) { state.release(event, Event) }
}

/// The mock's symbol table.
pub fn find_symbol(symbol: &str) -> Option<*const c_void> {
    Some(match symbol {
        "cuInit" => initialize as _,
        "cuGetErrorName" => get_cuda_status_name as _,
        "hipGetErrorName" => get_hip_status_name as _,
        "cuDriverGetVersion" | "hipRuntimeGetVersion" => get_version as _,
        "cuDeviceGetCount" | "hipGetDeviceCount" => get_device_count as _,
        "cuDeviceGet" | "hipDeviceGet" => get_device as _,
        "cuDeviceGetName" | "hipDeviceGetName" => get_device_name as _,
        "cuDeviceTotalMem_v2" | "hipDeviceTotalMem" => get_total_memory as _,
        "cuDevicePrimaryCtxRetain" => retain_context as _,
        "cuDevicePrimaryCtxRelease_v2" => release_context as _,
        "cuCtxGetCurrent" => get_current_context as _,
        "cuCtxSetCurrent" => set_current_context as _,
        "hipSetDevice" => set_device as _,
        _ => find_device_function(symbol)?,
    })
}

extern "C" fn initialize(flags: u32) -> Status {
    lock_state().forced_status.unwrap_or(if flags == 0 { 0 } else { INVALID_VALUE })
}

extern "C" fn get_cuda_status_name(status: Status, output: *mut *const c_char) -> Status {
    let name = match status {
        INVALID_VALUE => c"CUDA_ERROR_INVALID_VALUE".as_ptr(),
        OUT_OF_MEMORY => c"CUDA_ERROR_OUT_OF_MEMORY".as_ptr(),
        _ => null(),
    };
    write_output(output, name);
    if name.is_null() { INVALID_VALUE } else { 0 }
}

extern "C" fn get_hip_status_name(status: Status) -> *const c_char {
    match status {
        INVALID_VALUE => c"hipErrorInvalidValue".as_ptr(),
        OUT_OF_MEMORY => c"hipErrorOutOfMemory".as_ptr(),
        LAUNCH_FAILURE => c"hipErrorLaunchFailure".as_ptr(),
        _ => c"hipErrorUnknown".as_ptr(),
    }
}

extern "C" fn get_version(output: *mut c_int) -> Status {
    write_output(output, 12040)
}

extern "C" fn get_device_count(output: *mut c_int) -> Status {
    lock_state().forced_status.unwrap_or_else(|| write_output(output, 2))
}

extern "C" fn get_device(output: *mut c_int, index: c_int) -> Status {
    write_output(output, index)
}

extern "C" fn get_device_name(output: *mut c_char, _capacity: c_int, device: c_int) -> Status {
    write_output(output.cast(), [b'A' + device as u8, 0])
}

extern "C" fn get_total_memory(output: *mut usize, _device: c_int) -> Status {
    write_output(output, 1 << 30)
}

extern "C" fn retain_context(output: *mut RawHandle, device: c_int) -> Status {
    lock_state().context_references += 1;
    write_output(output, FIRST_CONTEXT + device as usize)
}

extern "C" fn release_context(device: c_int) -> Status {
    lock_state().context_references -= isize::from(device as usize == DEVICE_INDEX);
    0
}

extern "C" fn get_current_context(output: *mut RawHandle) -> Status {
    write_output(output, CURRENT_DEVICE.get().map_or(0, |device| FIRST_CONTEXT + device))
}

extern "C" fn set_current_context(context: RawHandle) -> Status {
    CURRENT_DEVICE.set(context.checked_sub(FIRST_CONTEXT));
    0
}

extern "C" fn set_device(device: c_int) -> Status {
    CURRENT_DEVICE.set(Some(device as usize));
    0
}
