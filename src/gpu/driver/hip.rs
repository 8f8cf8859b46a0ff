//! What is specific to AMD's HIP runtime: a current device for each thread, and offload bundles.

use std::ffi::{c_char, c_int};
use std::sync::OnceLock;

use super::Driver;
use super::api::*;
use crate::error::Result;
use crate::gpu::modules::HIP_TARGETS;
use crate::gpu::{Module, RawHandle};
use crate::platform::function_table::{SymbolResolver, function_table};
use crate::{ErrorKind, platform};

/// The types of hip-runtime-sys for the aliases in our signatures.
#[cfg(feature = "rocm")]
pub(super) mod vendor_types {
    pub use hip_runtime_sys::{
        hipDeviceptr_t as DevicePointer, hipError_t as Status, hipEvent_t as EventHandle,
        hipFunction_t as FunctionHandle, hipModule_t as ModuleHandle, hipStream_t as StreamHandle,
    };
    pub type HostSource = *mut std::ffi::c_void;
}

#[cfg(feature = "rocm")]
const _: () = {
    use hip_runtime_sys::{hipError_t, hipEventDisableTiming, hipStreamNonBlocking};
    assert!(size_of::<hipError_t>() == size_of::<Status>());
    assert!(SUCCESS == hipError_t::hipSuccess as Status);
    assert!(ERROR_NO_DEVICE == hipError_t::hipErrorNoDevice as Status);
    assert!(ERROR_NOT_READY == hipError_t::hipErrorNotReady as Status);
    assert!(STREAM_NON_BLOCKING == hipStreamNonBlocking && EVENT_DISABLE_TIMING == hipEventDisableTiming);
};

function_table! {
    HipFunctions, resolve_hip;
    fn hipGetErrorName(Status) -> *const c_char;
    fn hipSetDevice(c_int) -> Status;
}

pub struct Hip {
    common: CommonFunctions,
    specific: HipFunctions,
}

impl Hip {
    pub(super) fn new(resolver: SymbolResolver) -> Result<Self> {
        Ok(Self { common: CommonFunctions::load_hip(resolver)?, specific: HipFunctions::load(resolver)? })
    }

    /// Loads the installed runtime on first use. With the `rocm` feature it is linked instead.
    pub fn load() -> Result<&'static Self> {
        static HIP: OnceLock<Result<Hip>> = OnceLock::new();
        #[cfg(feature = "rocm")]
        let load = || Self::new(&|_| None);
        #[cfg(not(feature = "rocm"))]
        let load = || {
            use crate::platform::function_table::{find_symbol, load_library};
            let library = load_library(platform::HIP_LIBRARIES, "install ROCm's HIP runtime")?;
            Self::new(&|name| find_symbol(library, name))
        };
        HIP.get_or_init(load).as_ref().map_err(Clone::clone)
    }
}

impl Driver for Hip {
    /// The device index.
    type Context = c_int;

    /// `HIP_LAUNCH_PARAM_END`, which unlike CUDA's is not null.
    const LAUNCH_PARAM_END: usize = 3;

    fn functions(&self) -> &CommonFunctions {
        &self.common
    }

    /// HIP initializes itself in the first call of any function.
    fn initialize(&self) -> (&'static str, Status) {
        let function = &self.common.get_device_count;
        // SAFETY: the output points to a temporary.
        (function.name, unsafe { (function.pointer)(&mut 0) })
    }

    fn get_status_name(&self, status: Status) -> *const c_char {
        // SAFETY: the function accepts any value.
        unsafe { (self.specific.hipGetErrorName.pointer)(status) }
    }

    fn format_version(version: c_int) -> String {
        format!("HIP {version}{}", platform::read_kernel_module_version("amdgpu"))
    }

    fn retain_context(&self, device_index: c_int) -> Result<c_int> {
        Ok(device_index)
    }

    fn release_context(&self, _: &c_int) {}

    fn make_current(&self, &device_index: &c_int) -> Result<()> {
        call!(self, self.specific.hipSetDevice, device_index)
    }

    fn load_module(&self, module: &Module) -> Result<RawHandle> {
        let (bundle, mut handle) = (&module.bundle.expect("the HIP kernels were built").0, 0);
        call!(self, self.common.load_module, &mut handle, bundle.as_ptr().cast()).map(|()| handle).map_err(|error| {
            ErrorKind::Backend.because(format!(
                "{error}; the kernels were built for {HIP_TARGETS}, so if rocminfo names another target, build vmaf \
                 with that in VMAF_HIP_TARGETS"
            ))
        })
    }
}
