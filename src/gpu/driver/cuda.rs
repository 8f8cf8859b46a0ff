//! What is specific to NVIDIA's driver API: primary contexts and PTX modules. cudarc loads the library.

use std::ffi::{CString, c_char, c_int, c_uint};
use std::ptr::null;
use std::sync::OnceLock;

use cudarc::driver::sys;

use super::Driver;
use super::api::*;
use crate::error::{Result, fail};
use crate::gpu::{Module, RawHandle};
use crate::platform;
use crate::platform::function_table::{SymbolResolver, find_symbol, function_table};

/// cudarc's types for the aliases in our signatures.
pub(super) mod vendor_types {
    pub use cudarc::driver::sys::{
        CUcontext as ContextHandle, CUdeviceptr as DevicePointer, CUevent as EventHandle,
        CUfunction as FunctionHandle, CUmodule as ModuleHandle, CUresult as Status, CUstream as StreamHandle,
    };
}

const _: () = {
    assert!(size_of::<sys::CUresult>() == size_of::<Status>());
    assert!(SUCCESS == sys::CUresult::CUDA_SUCCESS as Status);
    assert!(ERROR_NO_DEVICE == sys::CUresult::CUDA_ERROR_NO_DEVICE as Status);
    assert!(ERROR_NOT_READY == sys::CUresult::CUDA_ERROR_NOT_READY as Status);
    assert!(STREAM_NON_BLOCKING == sys::CUstream_flags::CU_STREAM_NON_BLOCKING as c_uint);
    assert!(EVENT_DISABLE_TIMING == sys::CUevent_flags::CU_EVENT_DISABLE_TIMING as c_uint);
    assert!(LAUNCH_PARAM_BUFFER_POINTER == sys::CU_LAUNCH_PARAM_BUFFER_POINTER_AS_INT as usize);
    assert!(LAUNCH_PARAM_BUFFER_SIZE == sys::CU_LAUNCH_PARAM_BUFFER_SIZE_AS_INT as usize);
};

type ContextHandle = RawHandle;

function_table! {
    CudaFunctions, resolve_cuda;
    fn cuInit(c_uint) -> Status;
    fn cuGetErrorName(Status, *mut *const c_char) -> Status;
    fn cuDevicePrimaryCtxRetain(*mut ContextHandle, c_int) -> Status;
    fn cuDevicePrimaryCtxRelease_v2(c_int) -> Status;
    fn cuCtxGetCurrent(*mut ContextHandle) -> Status;
    fn cuCtxSetCurrent(ContextHandle) -> Status;
}

pub struct Cuda {
    common: CommonFunctions,
    specific: CudaFunctions,
}

pub struct PrimaryContext {
    device: c_int,
    handle: ContextHandle,
}

impl Cuda {
    pub(super) fn new(resolver: SymbolResolver) -> Result<Self> {
        Ok(Self { common: CommonFunctions::load_cuda(resolver)?, specific: CudaFunctions::load(resolver)? })
    }

    /// Loads the installed driver on first use.
    pub fn load() -> Result<&'static Self> {
        static CUDA: OnceLock<Result<Cuda>> = OnceLock::new();
        let load = || {
            // SAFETY: this only loads the driver.
            if !unsafe { sys::is_culib_present() } {
                fail!(Backend, "{} cannot be loaded; install NVIDIA's driver", platform::CUDA_LIBRARY);
            }
            // SAFETY: so does this, which panics if the driver is absent.
            let library = unsafe { sys::culib() };
            Self::new(&|name| find_symbol(library, name))
        };
        CUDA.get_or_init(load).as_ref().map_err(Clone::clone)
    }
}

impl Driver for Cuda {
    type Context = PrimaryContext;

    const LAUNCH_PARAM_END: usize = sys::CU_LAUNCH_PARAM_END_AS_INT as usize;

    fn functions(&self) -> &CommonFunctions {
        &self.common
    }

    fn initialize(&self) -> (&'static str, Status) {
        let function = &self.specific.cuInit;
        // SAFETY: 0 is the only valid value of the flags.
        (function.name, unsafe { (function.pointer)(0) })
    }

    fn get_status_name(&self, status: Status) -> *const c_char {
        let mut name = null();
        // SAFETY: `name` is writable. The driver sets it to null for an unknown status.
        unsafe { (self.specific.cuGetErrorName.pointer)(status, &mut name) };
        name
    }

    fn format_version(version: c_int) -> String {
        let (major, minor) = (version / 1000, version % 1000 / 10);
        format!("CUDA {major}.{minor}{}", platform::read_kernel_module_version("nvidia"))
    }

    fn retain_context(&self, device_index: c_int) -> Result<PrimaryContext> {
        let (mut device, mut handle) = (0, 0);
        call!(self, self.common.get_device, &mut device, device_index)?;
        call!(self, self.specific.cuDevicePrimaryCtxRetain, &mut handle, device)?;
        Ok(PrimaryContext { device, handle })
    }

    fn release_context(&self, context: &PrimaryContext) {
        let _ = self.make_current(context);
        let _ = call!(self, self.specific.cuDevicePrimaryCtxRelease_v2, context.device);
    }

    fn make_current(&self, context: &PrimaryContext) -> Result<()> {
        let mut current = 0;
        call!(self, self.specific.cuCtxGetCurrent, &mut current)?;
        if current == context.handle {
            Ok(())
        } else {
            call!(self, self.specific.cuCtxSetCurrent, context.handle)
        }
    }

    fn load_module(&self, module: &Module) -> Result<RawHandle> {
        let ptx = CString::new(module.ptx.expect("the CUDA kernels were built")).expect("PTX has no NUL");
        let mut handle = 0;
        call!(self, self.common.load_module, &mut handle, ptx.as_ptr().cast()).map(|()| handle)
    }
}
