//! The functions that CUDA's driver API and HIP (ROCm 5 to 7) have in common, under each one's symbol name.

use std::ffi::{c_char, c_int, c_uint, c_void};

use crate::error::Result;
use crate::gpu::RawHandle;
use crate::platform::function_table::{Function, SymbolResolver};

/// A `CUresult` or `hipError_t`, which may have any value.
pub type Status = c_uint;
pub type ModuleHandle = RawHandle;
pub type FunctionHandle = RawHandle;
pub type StreamHandle = RawHandle;
pub type EventHandle = RawHandle;
pub type DevicePointer = RawHandle;
/// HIP omits the `const`, but does not write through the pointer either.
pub type HostSource = *const c_void;

// These have the same values in both runtimes.
pub const SUCCESS: Status = 0;
pub const ERROR_NO_DEVICE: Status = 100;
pub const ERROR_NOT_READY: Status = 600;
pub const STREAM_NON_BLOCKING: c_uint = 1;
pub const EVENT_DISABLE_TIMING: c_uint = 2;
pub const LAUNCH_PARAM_BUFFER_POINTER: usize = 1;
pub const LAUNCH_PARAM_BUFFER_SIZE: usize = 2;

/// Resolves a CUDA function, and checks its signature against cudarc's with the aliases bound to cudarc's types.
///
/// cudarc's own wrappers are never called, since they return the status as an enum.
macro_rules! resolve_cuda {
    ($resolver:ident, $name:ident($($parameter:ty),*) -> $result:ty) => {{
        #[allow(unused_imports)]
        use crate::gpu::driver::cuda::vendor_types::*;
        const _: unsafe fn($($parameter),*) -> $result = cudarc::driver::sys::$name;
        $resolver(stringify!($name))
    }};
}

/// Resolves a HIP function. With the `rocm` feature it checks the signature against hip-runtime-sys in the same
/// way, and defaults to the linked function.
macro_rules! resolve_hip {
    ($resolver:ident, $name:ident($($parameter:ty),*) -> $result:ty) => {{
        let address = $resolver(stringify!($name));
        #[cfg(feature = "rocm")]
        let address = {
            #[allow(unused_imports)]
            use crate::gpu::driver::hip::vendor_types::*;
            let linked: unsafe extern "C" fn($($parameter),*) -> $result = hip_runtime_sys::$name;
            // The optimizer must not recover the declaration, which limits the status to the enum's range.
            address.or(Some(std::hint::black_box(linked as *const std::ffi::c_void)))
        };
        address
    }};
}
pub(super) use {resolve_cuda, resolve_hip};

macro_rules! define_common_functions {
    ($($field:ident = $cuda:ident | $hip:ident($($parameter:ty),*);)*) => {
        pub struct CommonFunctions {
            $(pub $field: Function<unsafe extern "C" fn($($parameter),*) -> Status>,)*
        }

        impl CommonFunctions {
            define_common_functions!(load_cuda, resolve_cuda, $($field = $cuda($($parameter),*))*);
            define_common_functions!(load_hip, resolve_hip, $($field = $hip($($parameter),*))*);
        }
    };
    ($load:ident, $resolve:ident, $($field:ident = $name:ident($($parameter:ty),*))*) => {
        pub fn $load(resolver: SymbolResolver) -> Result<Self> {
            Ok(Self {$($field: {
                let address = $resolve!(resolver, $name($($parameter),*) -> Status);
                // SAFETY: the signature is the vendor's, with integers of the same size for handles and enums.
                unsafe { Function::new(stringify!($name), address) }?
            },)*})
        }
    };
}

define_common_functions! {
    get_version = cuDriverGetVersion | hipRuntimeGetVersion(*mut c_int);
    get_device_count = cuDeviceGetCount | hipGetDeviceCount(*mut c_int);
    get_device = cuDeviceGet | hipDeviceGet(*mut c_int, c_int);
    get_device_name = cuDeviceGetName | hipDeviceGetName(*mut c_char, c_int, c_int);
    get_total_memory = cuDeviceTotalMem_v2 | hipDeviceTotalMem(*mut usize, c_int);
    load_module = cuModuleLoadData | hipModuleLoadData(*mut ModuleHandle, *const c_void);
    unload_module = cuModuleUnload | hipModuleUnload(ModuleHandle);
    get_function = cuModuleGetFunction | hipModuleGetFunction(*mut FunctionHandle, ModuleHandle, *const c_char);
    launch_kernel = cuLaunchKernel | hipModuleLaunchKernel(
        FunctionHandle, c_uint, c_uint, c_uint, c_uint, c_uint, c_uint, c_uint, StreamHandle,
        *mut *mut c_void, *mut *mut c_void
    );
    create_stream = cuStreamCreate | hipStreamCreateWithFlags(*mut StreamHandle, c_uint);
    destroy_stream = cuStreamDestroy_v2 | hipStreamDestroy(StreamHandle);
    wait_for_event = cuStreamWaitEvent | hipStreamWaitEvent(StreamHandle, EventHandle, c_uint);
    allocate = cuMemAlloc_v2 | hipMalloc(*mut DevicePointer, usize);
    free = cuMemFree_v2 | hipFree(DevicePointer);
    allocate_pinned = cuMemHostAlloc | hipHostMalloc(*mut *mut c_void, usize, c_uint);
    free_pinned = cuMemFreeHost | hipHostFree(*mut c_void);
    copy_to_device = cuMemcpyHtoDAsync_v2 | hipMemcpyHtoDAsync(DevicePointer, HostSource, usize, StreamHandle);
    copy_to_host = cuMemcpyDtoHAsync_v2 | hipMemcpyDtoHAsync(*mut c_void, DevicePointer, usize, StreamHandle);
    copy_on_device = cuMemcpyDtoDAsync_v2 | hipMemcpyDtoDAsync(DevicePointer, DevicePointer, usize, StreamHandle);
    create_event = cuEventCreate | hipEventCreateWithFlags(*mut EventHandle, c_uint);
    record_event = cuEventRecord | hipEventRecord(EventHandle, StreamHandle);
    query_event = cuEventQuery | hipEventQuery(EventHandle);
    destroy_event = cuEventDestroy_v2 | hipEventDestroy(EventHandle);
}
