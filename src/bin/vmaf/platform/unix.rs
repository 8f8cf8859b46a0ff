//! The calls of Linux and macOS.

use std::fs::{self, File, Metadata, Permissions};
use std::io;
use std::os::fd::AsFd;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use rustix::event::{PollFd, PollFlags};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM, SIGXFSZ};
use signal_hook::iterator::Signals;
use tempfile::NamedTempFile;

use super::{FileId, SignalState};

/// Sets the process-wide options that are particular to this system.
pub fn prepare_process() {}

pub fn duplicate_stream(stream: impl AsFd) -> io::Result<File> {
    stream.as_fd().try_clone_to_owned().map(File::from)
}

fn convert_metadata(metadata: Metadata) -> Option<FileId> {
    metadata.is_file().then(|| (metadata.dev(), metadata.ino()))
}

pub(super) fn get_open_file_id(file: &File) -> Option<FileId> {
    convert_metadata(file.metadata().ok()?)
}

pub(super) fn get_named_file_id(path: &Path) -> Option<FileId> {
    convert_metadata(fs::metadata(path).ok()?)
}

/// Gives a temporary file the permissions of any new file, which the umask restricts.
pub fn set_default_permissions(builder: &mut tempfile::Builder) {
    builder.permissions(Permissions::from_mode(0o666));
}

pub fn copy_permissions(source: &Path, destination: &NamedTempFile) -> io::Result<()> {
    destination.as_file().set_permissions(fs::metadata(source)?.permissions())
}

#[allow(unsafe_code)]
fn is_ignored(signal: i32) -> bool {
    let mut action = std::mem::MaybeUninit::<libc::sigaction>::zeroed();
    // SAFETY: with a null new action the call only writes the current one, and a zeroed `sigaction` is valid.
    unsafe {
        libc::sigaction(signal, std::ptr::null(), action.as_mut_ptr());
        action.assume_init().sa_sigaction == libc::SIG_IGN
    }
}

/// On SIGINT, SIGTERM or SIGHUP, calls `on_signal` with the signal's name, then terminates by that signal.
///
/// Signals that the caller ignores, as `nohup` does, stay ignored. SIGXFSZ is caught, so that
/// exceeding the file size limit is a write error.
pub fn handle_termination_signals(on_signal: impl FnOnce(&str) + Send + 'static) -> io::Result<SignalState> {
    let handled_signals = [SIGINT, SIGTERM, SIGHUP].into_iter().filter(|&signal| !is_ignored(signal));
    let (mut signals, is_signaled) =
        (Signals::new(handled_signals.clone().chain([SIGXFSZ]))?, Arc::default());
    for signal in handled_signals {
        signal_hook::flag::register(signal, Arc::clone(&is_signaled))?;
    }
    let wait_for_signal = move || {
        if let Some(signal) = signals.forever().find(|&signal| signal != SIGXFSZ) {
            on_signal(signal_hook::low_level::signal_name(signal).unwrap_or("a signal"));
            let _ = signal_hook::low_level::emulate_default_handler(signal);
        }
    };
    std::thread::Builder::new()
        .name("vmaf-signals".into())
        .spawn(wait_for_signal)
        .map(|_| SignalState(is_signaled))
}

static STARTED_WITHOUT_STDOUT: AtomicBool = AtomicBool::new(false);

/// Runs before `main`, because the standard library reopens a closed stdout on /dev/null.
#[cfg(target_os = "linux")]
#[allow(unsafe_code)]
#[used]
#[unsafe(link_section = ".init_array")]
static RECORD_STDOUT_STATE: extern "C" fn() = {
    extern "C" fn record_stdout_state() {
        // SAFETY: `F_GETFD` only reads the descriptor's flags.
        STARTED_WITHOUT_STDOUT.store(unsafe { libc::fcntl(1, libc::F_GETFD) } < 0, Ordering::Relaxed);
    }
    record_stdout_state
};

pub fn started_without_stdout() -> bool {
    STARTED_WITHOUT_STDOUT.load(Ordering::Relaxed)
}

/// Blocks until the read end of stdout is closed. Never returns if stdout is a file.
pub fn wait_for_closed_stdout() {
    let stdout = io::stdout();
    while rustix::event::poll(&mut [PollFd::new(&stdout, PollFlags::empty())], None).is_err() {}
}

/// Exits without running the drivers' exit handlers, which would destroy a device that other threads still use.
pub fn exit_immediately(status: u8) -> ! {
    signal_hook::low_level::exit(status.into())
}
