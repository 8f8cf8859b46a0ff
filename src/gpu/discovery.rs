//! Enumerates and opens the devices of each backend.

use serde::Serialize;

use super::driver::{Cuda, Driver, DriverDevice, Hip};
use super::modules::MODULES;
use super::{Gpu, opencl};
use crate::Backend;
use crate::error::{ErrorKind, Result, Setting, fail};
use crate::platform::is_statically_linked;

/// The device backends, in the order in which `auto` tries them.
pub const GPU_BACKENDS: [Backend; 3] = [Backend::Cuda, Backend::Hip, Backend::Sycl];

/// A device that a backend has enumerated.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct DeviceInfo {
    /// The device name that the driver reports.
    pub name: String,
    /// The driver and its version.
    pub driver: String,
    /// Total device memory in bytes.
    pub memory: u64,
    /// False for an OpenCL CPU device or emulator, which `auto` never selects.
    pub is_gpu: bool,
    /// The unmet requirement, if the device cannot run the kernels.
    pub unusable: Option<String>,
    /// The parts of strict arithmetic that its driver does not promise. It may provide them all the same.
    #[serde(skip)]
    pub(crate) unpromised_arithmetic: Vec<&'static str>,
}

impl DeviceInfo {
    /// Returns a likely cause of a failed build or self-test, to append to its message. It may be empty.
    pub(crate) fn explain_failure(&self) -> String {
        match self.unpromised_arithmetic.as_slice() {
            [] => String::new(),
            parts => {
                format!("; bit-exact scores need {}, which this device does not promise", parts.join(" and "))
            }
        }
    }
}

/// If this build lacks the kernels of `backend`, returns a message that says how to build them.
pub fn describe_missing_kernels(backend: Backend) -> Option<String> {
    let compiler = match backend {
        Backend::Cuda if MODULES[0].ptx.is_none() => "clang 18 or later, or nvcc",
        Backend::Hip if MODULES[0].bundle.is_none() => "clang and lld 18 or later, or ROCm",
        _ => return None,
    };
    Some(format!(
        "{backend} kernels not built: install {compiler}, then build vmaf with VMAF_KERNELS={backend}"
    ))
}

/// Lists the devices of `backend` in index order. It is an error if there are none.
pub fn list_devices(backend: Backend) -> Result<Vec<DeviceInfo>> {
    if is_statically_linked() {
        fail!(Backend, "a fully static program cannot load a GPU driver; link it to the shared libc");
    }
    let infos = match backend {
        Backend::Cuda => Cuda::load()?.list_devices()?,
        Backend::Hip => Hip::load()?.list_devices()?,
        Backend::Sycl => opencl::list_devices()?.into_iter().map(|(_, info)| info).collect(),
        _ => fail!(Backend, "vmaf has no {backend} kernels; use cpu, cuda, hip or sycl"),
    };
    if infos.is_empty() {
        fail!(Backend, "the driver reports no device");
    }
    Ok(infos)
}

/// Opens device `index` of `backend`, whose kernels must have been built.
pub fn open_device(backend: Backend, index: usize) -> Result<Gpu> {
    let mut infos = list_devices(backend)?;
    if index >= infos.len() {
        let error = ErrorKind::Backend
            .because(format!("there is no device {index}; the device count is {}", infos.len()));
        return Err(error.with_advice(|name| format!("see {}", name(Setting::DeviceList))));
    }
    let info = infos.swap_remove(index);
    if let Some(reason) = &info.unusable {
        fail!(Backend, "{} cannot be used: {reason}", info.name);
    }
    Ok(match backend {
        Backend::Cuda => Gpu::new(DriverDevice::open(Cuda::load()?, index)?, backend, info),
        Backend::Hip => Gpu::new(DriverDevice::open(Hip::load()?, index)?, backend, info),
        _ => Gpu::new(opencl::OpenCl::open(index, opencl::DeviceLimits::from_environment())?, backend, info),
    })
}
