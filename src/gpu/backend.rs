//! The backends that compute features.

use serde::{Deserialize, Serialize};

use super::DeviceInfo;
use crate::error::{Error, ErrorKind, Result};

/// A compute backend. All backends give bit-identical scores.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, strum::Display, strum::EnumString,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase", parse_err_ty = Error, parse_err_fn = create_parse_error)]
#[non_exhaustive]
pub enum Backend {
    /// The backend that is expected to finish first.
    #[default]
    Auto,
    /// The CPU, with SIMD.
    Cpu,
    /// NVIDIA GPUs.
    Cuda,
    /// Any device with an OpenCL driver. It is also parsed from `opencl`.
    #[strum(to_string = "sycl", serialize = "opencl")]
    Sycl,
    /// AMD GPUs.
    Hip,
    /// Apple GPUs, which are never available.
    Metal,
}

impl Backend {
    /// If this build lacks the backend's kernels, a message that says how to build them.
    pub fn missing_kernels(self) -> Option<String> {
        super::describe_missing_kernels(self)
    }

    /// The devices of a GPU backend in index order. It is an error if there are none.
    pub fn devices(self) -> Result<Vec<DeviceInfo>> {
        super::list_devices(self)
    }
}

fn create_parse_error(_name: &str) -> Error {
    ErrorKind::Usage.because("expected auto, cpu, cuda, sycl or hip")
}

#[test]
fn a_backend_has_one_name_for_parsing_display_and_json() {
    for name in ["auto", "cpu", "cuda", "sycl", "hip", "metal"] {
        let backend: Backend = name.parse().unwrap();
        assert_eq!(format!("{backend:6}"), format!("{name:6}"));
        assert_eq!(serde_json::to_value(backend).unwrap(), name);
    }
    assert_eq!("opencl".parse::<Backend>().unwrap(), Backend::Sycl);
    assert_eq!("CUDA".parse::<Backend>().unwrap_err().kind(), ErrorKind::Usage);
}
