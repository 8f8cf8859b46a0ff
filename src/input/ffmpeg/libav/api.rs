//! The functions of libavformat, libavcodec and libavutil that we call. Every struct is opaque.

use std::ffi::{CStr, c_char, c_int, c_uint, c_void};
use std::ptr::null_mut;

use crate::error::{Result, fail};
use crate::platform::function_table::{function_table, resolve_by_name};

pub type Handle = *mut c_void;
/// The last parameter is a `va_list`, which all supported 64-bit ABIs pass as one pointer.
pub type LogCallback = unsafe extern "C" fn(Handle, c_int, *const c_char, Handle);

#[derive(Clone, Copy)]
#[repr(C)]
pub struct Rational(pub c_int, pub c_int);

impl Rational {
    /// Returns `None` unless it is positive.
    pub fn to_f64(self) -> Option<f64> {
        (self.0 > 0 && self.1 > 0).then(|| f64::from(self.0) / f64::from(self.1))
    }
}

function_table! {
    Functions, resolve_by_name;
    fn avformat_version() -> c_uint;
    fn av_version_info() -> *const c_char;
    fn av_log_set_callback(LogCallback) -> ();
    fn av_log_default_callback(Handle, c_int, *const c_char, Handle) -> ();
    fn av_dict_parse_string(*mut Handle, *const c_char, *const c_char, *const c_char, c_int) -> c_int;
    fn av_dict_free(*mut Handle) -> ();
    fn av_find_input_format(*const c_char) -> Handle;
    fn avformat_open_input(*mut Handle, *const c_char, Handle, *mut Handle) -> c_int;
    fn avformat_find_stream_info(Handle, *mut Handle) -> c_int;
    fn avformat_close_input(*mut Handle) -> ();
    fn av_guess_frame_rate(Handle, Handle, Handle) -> Rational;
    fn av_guess_sample_aspect_ratio(Handle, Handle, Handle) -> Rational;
    fn av_seek_frame(Handle, c_int, i64, c_int) -> c_int;
    fn av_read_frame(Handle, Handle) -> c_int;
    fn av_packet_alloc() -> Handle;
    fn av_packet_unref(Handle) -> ();
    fn av_packet_free(*mut Handle) -> ();
    fn av_packet_get_side_data(Handle, c_int, *mut usize) -> *const u8;
    fn av_packet_side_data_name(c_int) -> *const c_char;
    fn avcodec_get_name(c_int) -> *const c_char;
    fn avcodec_find_decoder(c_int) -> Handle;
    fn avcodec_alloc_context3(Handle) -> Handle;
    fn avcodec_parameters_to_context(Handle, Handle) -> c_int;
    fn avcodec_default_get_buffer2(Handle, Handle, c_int) -> c_int;
    fn avcodec_open2(Handle, Handle, *mut Handle) -> c_int;
    fn avcodec_send_packet(Handle, Handle) -> c_int;
    fn avcodec_receive_frame(Handle, Handle) -> c_int;
    fn avcodec_free_context(*mut Handle) -> ();
    fn av_frame_alloc() -> Handle;
    fn av_frame_free(*mut Handle) -> ();
    fn av_frame_get_side_data(Handle, c_int) -> Handle;
    fn av_get_pix_fmt_name(c_int) -> *const c_char;
    fn av_color_range_name(c_int) -> *const c_char;
    fn av_color_space_name(c_int) -> *const c_char;
    fn av_color_primaries_name(c_int) -> *const c_char;
    fn av_color_transfer_name(c_int) -> *const c_char;
    fn av_chroma_location_name(c_int) -> *const c_char;
}

/// Calls a function of a [`Libav`](super::Libav). It must be used in an `unsafe` block.
macro_rules! call {
    ($libav:expr, $function:ident($($argument:expr),*)) => {
        ($libav.functions.$function.pointer)($($argument),*)
    };
}
pub(super) use call;

impl Functions {
    /// Passes `function` a dictionary with the `KEY=VALUE` pairs of `options`, which spaces separate.
    pub fn call_with_options(&self, options: &str, function: impl FnOnce(*mut Handle) -> c_int) -> c_int {
        let (options, mut dictionary) = (format!("{options}\0"), null_mut());
        let [assignment, separator] = [c"=", c" "].map(CStr::as_ptr);
        // SAFETY: the strings end in NUL, and the dictionary is freed once, after its last use.
        unsafe {
            let parse = self.av_dict_parse_string.pointer;
            let status = parse(&mut dictionary, options.as_ptr().cast(), assignment, separator, 0);
            let status = if status < 0 { status } else { function(&mut dictionary) };
            (self.av_dict_free.pointer)(&mut dictionary);
            status
        }
    }
}

pub fn check_status(operation: &str, status: c_int) -> Result<()> {
    if status < 0 {
        fail!(Input, "{operation} failed with status {status}");
    }
    Ok(())
}

pub fn check_handle(operation: &str, handle: Handle) -> Result<Handle> {
    check_status(operation, -c_int::from(handle.is_null())).map(|()| handle)
}

/// # Safety
///
/// `name` must be a static C string, or null for an empty result.
pub unsafe fn read_name(name: *const c_char) -> &'static str {
    // SAFETY: the caller guarantees it.
    if name.is_null() { "" } else { unsafe { CStr::from_ptr(name) }.to_str().unwrap_or_default() }
}
