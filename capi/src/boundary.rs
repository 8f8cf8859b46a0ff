//! Converts C arguments to Rust values, and results to log messages and errno values.

use std::ffi::{CStr, c_char, c_int, c_uint};
use std::fmt::Display;
use std::io::Write;
use std::mem::MaybeUninit;
use std::panic::{AssertUnwindSafe, catch_unwind};

use parking_lot::Mutex;
use vmaf::ErrorKind;

use crate::api::context::VmafLogLevel::{self, *};
use crate::settings::get_setting_name;

/// The level for calls without a context. As in libvmaf, it is that of the latest `vmaf_init`.
pub static GLOBAL_LOG_LEVEL: Mutex<VmafLogLevel> = Mutex::new(VMAF_LOG_LEVEL_INFO);

/// Why a call failed.
#[derive(Debug)]
pub struct Failure {
    errno: c_int,
    level: VmafLogLevel,
    message: String,
}

pub type Result<T> = std::result::Result<T, Failure>;

impl Failure {
    /// Creates an `EINVAL` that is logged as an error.
    pub fn new(message: impl Display) -> Self {
        Self { errno: libc::EINVAL, level: VMAF_LOG_LEVEL_ERROR, message: message.to_string() }
    }

    /// Lowers the log level of a failure that correct callers also cause.
    pub fn with_level(self, level: VmafLogLevel) -> Self {
        Self { level, ..self }
    }
}

impl From<vmaf::Error> for Failure {
    fn from(error: vmaf::Error) -> Self {
        let errno = if error.kind() == ErrorKind::System { libc::ENOMEM } else { libc::EINVAL };
        Self { errno, ..Self::new(error.with_setting_names(get_setting_name)) }
    }
}

/// Writes `message` to stderr in libvmaf's format, if `max_level` includes `level`.
pub fn write_log(max_level: VmafLogLevel, level: VmafLogLevel, message: impl Display) {
    if level <= max_level {
        let level_name = <&str>::from(level).trim_start_matches("VMAF_LOG_LEVEL_");
        let _ = std::io::stderr().write_all(format!("libvmaf {level_name} {message}\n").as_bytes());
    }
}

/// Runs the body of the exported function `function_name`, and returns 0 or a negative errno value. It does not unwind.
pub fn run_call(
    function_name: &str,
    max_level: Option<VmafLogLevel>,
    body: impl FnOnce() -> Result<()>,
) -> c_int {
    let failure = match catch_unwind(AssertUnwindSafe(body)) {
        Ok(Ok(())) => return 0,
        Ok(Err(failure)) => failure,
        // The panic hook has printed the details.
        Err(_) => Failure::new("internal error; please report it"),
    };
    let max_level = max_level.unwrap_or_else(|| *GLOBAL_LOG_LEVEL.lock());
    write_log(max_level, failure.level, format_args!("{function_name}: {}", failure.message));
    -failure.errno
}

/// Fails if the pointer parameter `name` is null.
pub fn require<T>(value: Option<T>, name: &str) -> Result<T> {
    value.ok_or_else(|| Failure::new(format_args!("{name} is null")))
}

/// Borrows the string parameter `name`.
///
/// # Safety
///
/// `text` is null, or a NUL-terminated string that is valid for `'a`.
pub unsafe fn read_bytes<'a>(text: *const c_char, name: &str) -> Result<&'a [u8]> {
    // SAFETY: the caller's contract.
    require((!text.is_null()).then(|| unsafe { CStr::from_ptr(text) }.to_bytes()), name)
}

/// Like [`read_bytes`], for a path. On Windows it must be UTF-8.
///
/// # Safety
///
/// As for [`read_bytes`].
pub unsafe fn read_path<'a>(text: *const c_char, name: &str) -> Result<&'a std::ffi::OsStr> {
    // SAFETY: the caller guarantees the string.
    unsafe {
        cfg_select! {
            unix => read_bytes(text, name).map(std::os::unix::ffi::OsStrExt::from_bytes),
            _ => read_text(text, name).map(std::ffi::OsStr::new),
        }
    }
}

/// Like [`read_bytes`], for UTF-8.
///
/// # Safety
///
/// As for [`read_bytes`].
pub unsafe fn read_text<'a>(text: *const c_char, name: &str) -> Result<&'a str> {
    // SAFETY: the caller's contract.
    let bytes = unsafe { read_bytes(text, name) }?;
    str::from_utf8(bytes)
        .map_err(|_| Failure::new(format_args!("{name} \"{}\" is not UTF-8", bytes.escape_ascii())))
}

/// Frees `handle`, unless it is null.
///
/// # Safety
///
/// `handle` is null, or is from `Box::into_raw` and is not used afterwards.
pub unsafe fn free_handle<T>(handle: *mut T) {
    if !handle.is_null() {
        // SAFETY: the caller's contract.
        drop(unsafe { Box::from_raw(handle) });
    }
}

/// Returns the integer in a C enum. It may be none of the enumerators, which a bare Rust enum must not hold.
///
/// # Safety
///
/// All bytes of `value` are initialized.
pub unsafe fn read_enum<T>(value: MaybeUninit<T>) -> c_uint {
    const { assert!(size_of::<T>() == size_of::<c_uint>()) };
    // SAFETY: the sizes are equal, and every initialized bit pattern is an integer.
    unsafe { std::mem::transmute_copy(&value) }
}

#[test]
fn failures_and_panics_become_errno_values() {
    let get_status = |body: fn() -> Result<()>| run_call("test", Some(VMAF_LOG_LEVEL_NONE), body);
    assert_eq!(get_status(|| Ok(())), 0);
    assert_eq!(get_status(|| Err(ErrorKind::Model.because("invalid").into())), -libc::EINVAL);
    assert_eq!(get_status(|| Err(ErrorKind::System.because("out of memory").into())), -libc::ENOMEM);
    assert_eq!(get_status(|| panic!("expected by the test")), -libc::EINVAL);
}
