//! `--list-backends`: each backend's devices and status, as JSON.

use serde_json::{Value, json};
use vmaf::Backend;

use crate::setting_flags::with_flag_names;

fn describe_backend(backend: Backend) -> Value {
    if backend == Backend::Cpu {
        return json!({ "name": backend, "compiled": true, "usable": true });
    }
    let (missing_kernels, devices) = (backend.missing_kernels(), backend.devices());
    let failure = missing_kernels.clone().or_else(|| match &devices {
        Ok(devices) => devices[0].unusable.clone(),
        Err(error) => Some(with_flag_names(error.clone()).to_string()),
    });
    let mut entry = json!({
        "name": backend,
        "compiled": missing_kernels.is_none() && backend != Backend::Metal,
        "usable": failure.is_none(),
        "devices": devices.unwrap_or_default(),
    });
    if let Some(failure) = failure {
        entry["init_status"] = failure.into();
    }
    entry
}

pub fn format_backend_list() -> String {
    let backends =
        [Backend::Cpu, Backend::Cuda, Backend::Sycl, Backend::Hip, Backend::Metal].map(describe_backend);
    format!("{:#}\n", json!({ "backends": backends }))
}
