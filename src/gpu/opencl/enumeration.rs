//! Enumerates the devices of all OpenCL platforms, and checks them against the kernels' requirements.

use std::ptr::null_mut;

use opencl_sys::*;
use parking_lot::Mutex;

use super::api::{call, check_status, decode_integer, load_api, query};
use crate::error::{Result, fail};
use crate::gpu::{DeviceInfo, decode_c_string};

/// The minimum that OpenCL 1.2 guarantees.
const MIN_LOCAL_MEMORY_BYTES: u64 = 32 << 10;
/// The smallest work-group size that the kernels support.
pub const MIN_GROUP_SIZE: u64 = 32;

/// The kernels need these, which OpenCL makes optional. Some drivers provide one without saying so, so the self-test decides.
const OPTIONAL_ARITHMETIC: [(cl_device_fp_config, &str); 2] = [
    (CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT, "correctly rounded division and square roots"),
    (CL_FP_DENORM, "denormal numbers"),
];

/// Upper bound on the number of platforms, and of devices on one platform.
const MAX_ID_COUNT: usize = 64;

/// Lists usable devices first and GPUs first among those, otherwise in the ICD loader's order.
pub fn list_devices() -> Result<Vec<(cl_device_id, DeviceInfo)>> {
    // Some drivers initialize during the first enumeration, and report no devices to a concurrent one.
    static ENUMERATION_LOCK: Mutex<()> = Mutex::new(());
    let _guard = ENUMERATION_LOCK.lock();
    let (api, mut platforms, mut count) = (load_api()?, [null_mut(); MAX_ID_COUNT], 0);
    if call!(api, clGetPlatformIDs(MAX_ID_COUNT as u32, platforms.as_mut_ptr(), &mut count)).is_err()
        || count == 0
    {
        fail!(Backend, "no OpenCL driver is registered; install your GPU's OpenCL driver");
    }
    let mut devices = Vec::new();
    for &platform in platforms.iter().take(count as usize) {
        let (mut ids, mut count) = ([null_mut(); MAX_ID_COUNT], 0);
        // A driver whose hardware is missing fails here, and must not hide the others.
        if call!(
            api,
            clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, MAX_ID_COUNT as u32, ids.as_mut_ptr(), &mut count)
        )
        .is_ok()
        {
            devices.extend(
                ids.into_iter().take(count as usize).filter_map(|id| Some((id, describe_device(id).ok()?))),
            );
        }
    }
    devices.sort_by_key(|(_, info)| (info.unusable.is_some(), !info.is_gpu));
    Ok(devices)
}

pub fn query_device(device: cl_device_id, name: cl_device_info) -> Result<Vec<u8>> {
    let api = load_api()?;
    query!(api, clGetDeviceInfo(device, name))
}

pub fn query_max_group_size(device: cl_device_id) -> Result<u64> {
    let query_integer = |name| query_device(device, name).map(decode_integer);
    Ok(query_integer(CL_DEVICE_MAX_WORK_GROUP_SIZE)?.min(query_integer(CL_DEVICE_MAX_WORK_ITEM_SIZES)?))
}

fn describe_device(device: cl_device_id) -> Result<DeviceInfo> {
    let (query_integer, query_string) = (
        |name| query_device(device, name).map(decode_integer),
        |name| query_device(device, name).map(|bytes| decode_c_string(&bytes)),
    );
    let version = query_string(CL_DEVICE_VERSION)?;
    let violations = [
        (query_integer(CL_DEVICE_AVAILABLE)? == 0, "the device is not available"),
        (query_integer(CL_DEVICE_COMPILER_AVAILABLE)? == 0, "the driver has no compiler"),
        (
            ["OpenCL 1.0", "OpenCL 1.1"].iter().any(|version_prefix| version.starts_with(version_prefix)),
            "OpenCL 1.2 is not supported",
        ),
        (query_integer(CL_DEVICE_ENDIAN_LITTLE)? == 0, "the device is big-endian"),
        (
            query_integer(CL_DEVICE_LOCAL_MEM_SIZE)? < MIN_LOCAL_MEMORY_BYTES,
            "the local memory size is below 32 KiB",
        ),
        (query_max_group_size(device)? < MIN_GROUP_SIZE, "the maximum work-group size is below 32"),
    ];
    let capabilities = query_integer(CL_DEVICE_SINGLE_FP_CONFIG)?;
    Ok(DeviceInfo {
        unpromised_arithmetic: OPTIONAL_ARITHMETIC
            .iter()
            .filter(|(flag, _)| capabilities & flag == 0)
            .map(|&(_, name)| name)
            .collect(),
        name: query_string(CL_DEVICE_NAME)?,
        driver: format!("{version}, {}", query_string(CL_DRIVER_VERSION)?),
        memory: query_integer(CL_DEVICE_GLOBAL_MEM_SIZE)?,
        is_gpu: query_integer(CL_DEVICE_TYPE)? & (CL_DEVICE_TYPE_GPU | CL_DEVICE_TYPE_CPU)
            == CL_DEVICE_TYPE_GPU,
        unusable: violations
            .into_iter()
            .find(|(is_violated, _)| *is_violated)
            .map(|(_, reason)| reason.into()),
    })
}
