//! The OpenCL 1.2 functions that we call, resolved at run time, and their errors.
//!
//! opencl-sys supplies the types and constants. It links nothing without its `static` feature.

use std::ffi::{c_char, c_void};
use std::sync::OnceLock;

use opencl_sys::*;

use crate::error::{Result, fail};
use crate::gpu::RawHandle;
use crate::platform::function_table::{find_symbol, function_table, load_library};

/// Resolves a function, and checks its signature against Khronos's dispatch table.
macro_rules! resolve_opencl {
    ($resolver:ident, $name:ident($($parameter:ty),*) -> $result:ty) => {{
        const _: fn(&cl_icd::cl_icd_dispatch) -> Option<unsafe extern "C" fn($($parameter),*) -> $result> =
            |table| table.$name;
        $resolver(stringify!($name))
    }};
}

function_table! {
    OpenClFunctions, resolve_opencl;
    fn clGetPlatformIDs(cl_uint, *mut cl_platform_id, *mut cl_uint) -> cl_int;
    fn clGetDeviceIDs(cl_platform_id, cl_device_type, cl_uint, *mut cl_device_id, *mut cl_uint) -> cl_int;
    fn clGetDeviceInfo(cl_device_id, cl_device_info, usize, *mut c_void, *mut usize) -> cl_int;
    fn clCreateContext(
        *const cl_context_properties, cl_uint, *const cl_device_id,
        Option<unsafe extern "C" fn(*const c_char, *const c_void, usize, *mut c_void)>, *mut c_void, *mut cl_int
    ) -> cl_context;
    fn clReleaseContext(cl_context) -> cl_int;
    fn clCreateCommandQueue(cl_context, cl_device_id, cl_command_queue_properties, *mut cl_int) -> cl_command_queue;
    fn clReleaseCommandQueue(cl_command_queue) -> cl_int;
    fn clFlush(cl_command_queue) -> cl_int;
    fn clCreateProgramWithSource(cl_context, cl_uint, *mut *const c_char, *const usize, *mut cl_int) -> cl_program;
    fn clBuildProgram(
        cl_program, cl_uint, *const cl_device_id, *const c_char, Option<unsafe extern "C" fn(cl_program, *mut c_void)>, *mut c_void
    ) -> cl_int;
    fn clGetProgramBuildInfo(cl_program, cl_device_id, cl_program_build_info, usize, *mut c_void, *mut usize) -> cl_int;
    fn clReleaseProgram(cl_program) -> cl_int;
    fn clCreateKernel(cl_program, *const c_char, *mut cl_int) -> cl_kernel;
    fn clCreateKernelsInProgram(cl_program, cl_uint, *mut cl_kernel, *mut cl_uint) -> cl_int;
    fn clGetKernelWorkGroupInfo(cl_kernel, cl_device_id, cl_kernel_work_group_info, usize, *mut c_void, *mut usize) -> cl_int;
    fn clSetKernelArg(cl_kernel, cl_uint, usize, *const c_void) -> cl_int;
    fn clReleaseKernel(cl_kernel) -> cl_int;
    fn clCreateBuffer(cl_context, cl_mem_flags, usize, *mut c_void, *mut cl_int) -> cl_mem;
    fn clReleaseMemObject(cl_mem) -> cl_int;
    fn clEnqueueMapBuffer(
        cl_command_queue, cl_mem, cl_bool, cl_map_flags, usize, usize, cl_uint, *const cl_event, *mut cl_event, *mut cl_int
    ) -> *mut c_void;
    fn clEnqueueUnmapMemObject(cl_command_queue, cl_mem, *mut c_void, cl_uint, *const cl_event, *mut cl_event) -> cl_int;
    fn clEnqueueWriteBuffer(
        cl_command_queue, cl_mem, cl_bool, usize, usize, *const c_void, cl_uint, *const cl_event, *mut cl_event
    ) -> cl_int;
    fn clEnqueueReadBuffer(
        cl_command_queue, cl_mem, cl_bool, usize, usize, *mut c_void, cl_uint, *const cl_event, *mut cl_event
    ) -> cl_int;
    fn clEnqueueCopyBuffer(
        cl_command_queue, cl_mem, cl_mem, usize, usize, usize, cl_uint, *const cl_event, *mut cl_event
    ) -> cl_int;
    fn clEnqueueNDRangeKernel(
        cl_command_queue, cl_kernel, cl_uint, *const usize, *const usize, *const usize, cl_uint, *const cl_event, *mut cl_event
    ) -> cl_int;
    fn clEnqueueMarkerWithWaitList(cl_command_queue, cl_uint, *const cl_event, *mut cl_event) -> cl_int;
    fn clEnqueueBarrierWithWaitList(cl_command_queue, cl_uint, *const cl_event, *mut cl_event) -> cl_int;
    fn clGetEventInfo(cl_event, cl_event_info, usize, *mut c_void, *mut usize) -> cl_int;
    fn clReleaseEvent(cl_event) -> cl_int;
}

pub fn load_api() -> Result<&'static OpenClFunctions> {
    static API: OnceLock<Result<OpenClFunctions>> = OnceLock::new();
    let advice = "install an OpenCL loader and your GPU's OpenCL driver";
    let load = || {
        let library = load_library(crate::platform::OPENCL_LIBRARIES, advice)?;
        OpenClFunctions::load(&|name| find_symbol(library, name))
    };
    API.get_or_init(load).as_ref().map_err(Clone::clone)
}

/// The name of `status`, if the functions in [`OpenClFunctions`] are specified to return it. Vendors add their own.
fn get_status_name(status: cl_int) -> Option<&'static str> {
    macro_rules! match_names {
        ($($name:ident)*) => { match status { $(opencl_sys::$name => Some(stringify!($name)),)* _ => None } };
    }
    match_names! {
        CL_DEVICE_NOT_FOUND CL_DEVICE_NOT_AVAILABLE CL_COMPILER_NOT_AVAILABLE
        CL_MEM_OBJECT_ALLOCATION_FAILURE CL_OUT_OF_RESOURCES CL_OUT_OF_HOST_MEMORY CL_BUILD_PROGRAM_FAILURE
        CL_MAP_FAILURE CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST CL_INVALID_VALUE CL_INVALID_PLATFORM
        CL_INVALID_DEVICE CL_INVALID_CONTEXT CL_INVALID_COMMAND_QUEUE CL_INVALID_MEM_OBJECT
        CL_INVALID_BINARY CL_INVALID_BUILD_OPTIONS CL_INVALID_PROGRAM CL_INVALID_PROGRAM_EXECUTABLE
        CL_INVALID_KERNEL_NAME CL_INVALID_KERNEL_DEFINITION CL_INVALID_KERNEL CL_INVALID_ARG_INDEX
        CL_INVALID_ARG_VALUE CL_INVALID_ARG_SIZE CL_INVALID_KERNEL_ARGS CL_INVALID_WORK_GROUP_SIZE
        CL_INVALID_WORK_ITEM_SIZE CL_INVALID_EVENT_WAIT_LIST CL_INVALID_EVENT CL_INVALID_OPERATION
        CL_INVALID_BUFFER_SIZE CL_INVALID_GLOBAL_WORK_SIZE CL_INVALID_PROPERTY
    }
}

pub fn check_status(operation: &str, status: cl_int) -> Result<()> {
    match (status, get_status_name(status)) {
        (CL_SUCCESS, _) => Ok(()),
        (_, Some(name)) => fail!(Backend, "{operation} failed with {name}"),
        (_, None) => fail!(Backend, "{operation} failed with status {status}"),
    }
}

/// Calls a function that returns its status. The caller's safety contract covers the arguments.
macro_rules! call {
    ($api:expr, $function:ident($($argument:expr),*)) => {
        // SAFETY: handles and memory are as `Device` requires, and outputs point to locals of the size given.
        check_status(stringify!($function), unsafe { ($api.$function.pointer)($($argument),*) })
    };
}

/// Calls a function that returns a new object, and writes its status through its last parameter.
macro_rules! create {
    ($api:expr, $function:ident($($argument:expr),*)) => {{
        let mut status = 0;
        // SAFETY: as for `call`.
        let object = unsafe { ($api.$function.pointer)($($argument,)* &mut status) };
        check_status(stringify!($function), status).map(|()| object)
    }};
}

/// Calls one of the `clGet…Info` functions twice: for the value's size, then for its bytes.
macro_rules! query {
    ($api:expr, $function:ident($($argument:expr),*)) => {{
        let mut size = 0;
        call!($api, $function($($argument,)* 0, std::ptr::null_mut(), &mut size)).and_then(|()| {
            let mut bytes = vec![0u8; size];
            call!($api, $function($($argument,)* size, bytes.as_mut_ptr().cast(), std::ptr::null_mut())).map(|()| bytes)
        })
    }};
}
pub(super) use {call, create, query};

/// Returns the execution status of a live `event`, which is negative if its command failed.
pub fn query_event_status(api: &OpenClFunctions, event: RawHandle) -> Result<cl_int> {
    let (mut status, name) = (0 as cl_int, CL_EVENT_COMMAND_EXECUTION_STATUS);
    call!(
        api,
        clGetEventInfo(event as _, name, size_of::<cl_int>(), (&raw mut status).cast(), std::ptr::null_mut())
    )?;
    Ok(status)
}

/// Decodes a queried integer of up to 64 bits, or the first element of a `size_t` array.
pub fn decode_integer(bytes: Vec<u8>) -> u64 {
    bytes.iter().take(size_of::<u64>()).rev().fold(0, |value, &byte| value << 8 | u64::from(byte))
}

#[test]
fn a_vendor_specific_status_is_reported_by_value() {
    let format_status = |status| check_status("clFlush", status).map_err(|error| error.to_string());
    assert_eq!(format_status(0), Ok(()));
    assert_eq!(format_status(-5).unwrap_err(), "clFlush failed with CL_OUT_OF_RESOURCES");
    assert_eq!(format_status(-9999).unwrap_err(), "clFlush failed with status -9999");
}
