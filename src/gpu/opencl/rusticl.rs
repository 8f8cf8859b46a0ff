//! Refuses a module that Mesa 22's rusticl cannot run on its CPU device.
//!
//! The compiler crashes on SpEED's kernels. With private copies of their arguments, they compile and pass the self-test,
//! but give wrong scores on other frames.

use crate::gpu::DeviceInfo;

pub fn list_crashing_modules(device: &DeviceInfo) -> &'static [&'static str] {
    if device.name.starts_with("llvmpipe") && device.driver.contains(", 22.") { &["speed"] } else { &[] }
}
