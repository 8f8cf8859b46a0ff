//! The binary's operating-system calls: standard streams, file identity and signals.

#[cfg_attr(unix, path = "unix.rs")]
#[cfg_attr(windows, path = "windows.rs")]
mod system;

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

pub use self::system::*;

/// A name of standard output, which is accepted on every system.
pub const STDOUT: &str = "/dev/stdout";

pub fn is_stdout(path: &Path) -> bool {
    ["-", STDOUT, "/dev/fd/1", "/proc/self/fd/1"].iter().any(|name| path == *name)
}

pub fn is_null_device(path: &Path) -> bool {
    path == "/dev/null"
        || cfg!(windows) && ["nul", r"\\.\nul"].iter().any(|name| path.as_os_str().eq_ignore_ascii_case(name))
}

/// Duplicates the descriptor of the standard stream that `path` names, so that the file offset is shared.
pub fn open_standard_stream(path: &Path) -> Option<io::Result<File>> {
    match path.to_str()? {
        _ if is_stdout(path) => Some(duplicate_stream(io::stdout())),
        "/dev/stderr" | "/dev/fd/2" | "/proc/self/fd/2" => Some(duplicate_stream(io::stderr())),
        _ => None,
    }
}

/// Whether `path` names a descriptor that the caller holds open, and so must not be replaced.
pub fn is_descriptor(path: &Path) -> bool {
    path.starts_with("/dev/fd") || path.starts_with("/proc/self/fd")
}

/// Identifies a regular file, whatever its path.
pub type FileId = (u64, u64);

/// Returns `None` unless `path` is a regular file. `-` is standard input.
pub fn get_file_id(path: &Path) -> Option<FileId> {
    match path.to_str() {
        Some("-") => get_open_file_id(&duplicate_stream(io::stdin()).ok()?),
        Some(STDOUT) => get_open_file_id(&duplicate_stream(io::stdout()).ok()?),
        _ => get_named_file_id(path),
    }
}

/// Maps paths that the system's default file system does not distinguish to one.
pub fn fold_path_case(path: &Path) -> PathBuf {
    if cfg!(any(windows, target_os = "macos")) {
        path.to_string_lossy().to_lowercase().into()
    } else {
        path.into()
    }
}

/// Whether a termination signal has been received.
pub struct SignalState(Arc<AtomicBool>);

impl SignalState {
    /// Never returns after a signal. A terminal also signals ffmpeg, whose exit must not be reported as an error.
    pub fn park_if_signaled(&self) {
        while self.0.load(Ordering::SeqCst) {
            std::thread::park();
        }
    }
}
