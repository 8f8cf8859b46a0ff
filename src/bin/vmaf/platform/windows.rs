//! The calls of Windows. Each is described in unix.rs.

#![allow(unsafe_code)]

use std::fs::{File, OpenOptions};
use std::io;
use std::os::windows::ffi::OsStrExt;
use std::os::windows::fs::OpenOptionsExt;
use std::os::windows::io::{AsHandle, AsRawHandle};
use std::path::Path;
use std::ptr::null_mut;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::Mutex;
use tempfile::NamedTempFile;
use windows_sys::Win32::Foundation::{ERROR_INVALID_FUNCTION, ERROR_NOT_SUPPORTED, STATUS_CONTROL_C_EXIT};
use windows_sys::Win32::Security::{DACL_SECURITY_INFORMATION, GetFileSecurityW, SetFileSecurityW};
use windows_sys::Win32::Storage::FileSystem::{
    BY_HANDLE_FILE_INFORMATION, FILE_TYPE_DISK, GetFileInformationByHandle, GetFileType,
};
use windows_sys::Win32::System::Console::{CTRL_BREAK_EVENT, CTRL_C_EVENT, SetConsoleCtrlHandler};
use windows_sys::Win32::System::LibraryLoader::SetDllDirectoryW;
use windows_sys::Win32::System::Threading::{GetCurrentProcess, TerminateProcess};
use windows_sys::core::{BOOL, w};

use super::{FileId, SignalState};

/// Removes the current directory, which may hold downloads, from the search for the GPU runtimes.
pub fn prepare_process() {
    // SAFETY: the argument is a terminated string.
    unsafe { SetDllDirectoryW(w!("")) };
}

pub fn duplicate_stream(stream: impl AsHandle) -> io::Result<File> {
    stream.as_handle().try_clone_to_owned().map(File::from)
}

pub(super) fn get_open_file_id(file: &File) -> Option<FileId> {
    let (handle, mut info) = (file.as_raw_handle(), BY_HANDLE_FILE_INFORMATION::default());
    // SAFETY: the handle is open, and the output points to a local.
    let is_file = unsafe {
        GetFileType(handle) == FILE_TYPE_DISK && GetFileInformationByHandle(handle, &mut info) != 0
    };
    let index = u64::from(info.nFileIndexHigh) << 32 | u64::from(info.nFileIndexLow);
    is_file.then_some((info.dwVolumeSerialNumber.into(), index))
}

pub(super) fn get_named_file_id(path: &Path) -> Option<FileId> {
    // Opening a named pipe would connect to it.
    if vmaf::input::is_pipe(path) {
        return None;
    }
    get_open_file_id(&OpenOptions::new().access_mode(0).open(path).ok()?)
}

/// A new file inherits the access control list of its directory.
pub fn set_default_permissions(_: &mut tempfile::Builder) {}

fn encode_path(path: &Path) -> Vec<u16> {
    path.as_os_str().encode_wide().chain([0]).collect()
}

/// Copies the access control list, unless the file system has none.
pub fn copy_permissions(source: &Path, destination: &NamedTempFile) -> io::Result<()> {
    let (source, destination, mut byte_count) = (encode_path(source), encode_path(destination.path()), 0);
    // SAFETY: the paths are terminated, and the descriptor has the size that the first call asked for.
    let has_failed = unsafe {
        GetFileSecurityW(source.as_ptr(), DACL_SECURITY_INFORMATION, null_mut(), 0, &mut byte_count);
        let mut buffer = vec![0u64; (byte_count as usize).div_ceil(8)];
        let descriptor = buffer.as_mut_ptr().cast();
        GetFileSecurityW(source.as_ptr(), DACL_SECURITY_INFORMATION, descriptor, byte_count, &mut byte_count)
            != 0
            && SetFileSecurityW(destination.as_ptr(), DACL_SECURITY_INFORMATION, descriptor) == 0
    };
    let error = io::Error::last_os_error();
    let is_unsupported = [ERROR_INVALID_FUNCTION, ERROR_NOT_SUPPORTED]
        .iter()
        .any(|&code| error.raw_os_error() == Some(code as i32));
    if has_failed && !is_unsupported {
        return Err(error);
    }
    Ok(())
}

type SignalHandler = Box<dyn FnOnce(&str) + Send>;
static SIGNAL_HANDLER: Mutex<Option<SignalHandler>> = Mutex::new(None);

/// Runs on a new thread. A second event waits for the lock, so that it does not cut the first one's work short.
extern "system" fn handle_console_event(event: u32) -> BOOL {
    let mut handler = SIGNAL_HANDLER.lock();
    if let Some(on_signal) = handler.take() {
        on_signal(match event {
            CTRL_C_EVENT => "Ctrl-C",
            CTRL_BREAK_EVENT => "Ctrl-Break",
            _ => "the closing of the console",
        });
    }
    terminate_process(STATUS_CONTROL_C_EXIT as u32)
}

/// The signals are Ctrl-C, Ctrl-Break and the closing of the console.
pub fn handle_termination_signals(on_signal: impl FnOnce(&str) + Send + 'static) -> io::Result<SignalState> {
    let is_signaled = Arc::<AtomicBool>::default();
    let state = SignalState(is_signaled.clone());
    *SIGNAL_HANDLER.lock() = Some(Box::new(move |name| {
        is_signaled.store(true, Ordering::SeqCst);
        on_signal(name);
    }));
    // SAFETY: the handler is thread-safe and is never unloaded.
    match unsafe { SetConsoleCtrlHandler(Some(handle_console_event), 1) } {
        0 => Err(io::Error::last_os_error()),
        _ => Ok(state),
    }
}

pub fn started_without_stdout() -> bool {
    io::stdout().as_raw_handle().is_null()
}

/// Never returns, since only a write detects that a pipe's reader is gone.
pub fn wait_for_closed_stdout() {
    loop {
        std::thread::park();
    }
}

pub fn exit_immediately(status: u8) -> ! {
    terminate_process(status.into())
}

fn terminate_process(status: u32) -> ! {
    // SAFETY: the handle of the current process is always valid.
    unsafe { TerminateProcess(GetCurrentProcess(), status) };
    std::process::abort()
}
