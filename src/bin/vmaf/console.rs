//! Console output: stdout, messages on stderr, and the progress bar.

use std::collections::BTreeSet;
use std::fmt::Display;
use std::io::{self, IsTerminal, Write};
use std::thread::JoinHandle;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use crossbeam_channel::{RecvTimeoutError, Sender};
use indicatif::{ProgressBar, ProgressState, ProgressStyle};
use parking_lot::Mutex;
use vmaf::{LogLevel, Monitor};

use crate::platform;

pub const CLOSED_STDOUT_MESSAGE: &str = "stdout is closed, so the scores cannot be written";
const PROGRESS_INTERVAL: Duration = Duration::from_millis(100);

/// The bar that is being drawn on stderr, if any.
static PROGRESS_BAR: Mutex<Option<ProgressBar>> = Mutex::new(None);
static PRINTED_LINES: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());

/// Prints a line on stderr, above any progress bar. A write error is ignored, as it cannot be reported.
pub fn print_stderr(line: impl Display) {
    let write_line = || drop(writeln!(io::stderr(), "{line}"));
    match &*PROGRESS_BAR.lock() {
        Some(bar) => bar.suspend(write_line),
        None => write_line(),
    }
}

/// Prints a line on stderr, unless it has already been printed.
pub fn print_once(line: String) {
    if PRINTED_LINES.lock().insert(line.clone()) {
        print_stderr(line);
    }
}

pub fn print_warning(message: &str) {
    print_once(format!("vmaf: warning: {message}"));
}

/// The callback for [`vmaf::Logger`]. It prints warnings, even with `--quiet`, and discards other levels.
pub fn print_log_message(level: LogLevel, message: &str) {
    if level == LogLevel::Warning {
        print_warning(message);
    }
}

pub fn check_stdout() -> Result<()> {
    ensure!(!platform::started_without_stdout(), CLOSED_STDOUT_MESSAGE);
    Ok(())
}

pub fn print_stdout(text: &str) -> Result<()> {
    check_stdout()?;
    io::stdout().write_all(text.as_bytes()).context("cannot write to stdout")
}

pub fn is_interactive() -> bool {
    io::stderr().is_terminal()
}

/// Erases the progress bar, if there is one, and stops it from being redrawn.
pub fn clear_progress_bar() {
    PROGRESS_BAR.lock().take().inspect(|bar| bar.finish_and_clear());
}

/// Updates a progress bar on the terminal until it is dropped.
pub struct ProgressGuard {
    /// Dropping the sender stops the thread.
    updater: Option<(Sender<()>, JoinHandle<()>)>,
}

impl ProgressGuard {
    pub fn new(monitors: Vec<Monitor>, frame_count: Option<u64>) -> Self {
        let (bar, template) = match frame_count {
            Some(count) => (ProgressBar::new(count), "{wide_bar} {pos}/{len} frames, {fps} fps, ETA {eta}"),
            None => (ProgressBar::no_length(), "{spinner} {pos} frames, {fps} fps, {elapsed}"),
        };
        let write_fps = |state: &ProgressState, out: &mut dyn std::fmt::Write| {
            let _ = write!(out, "{:.1}", state.per_sec());
        };
        let style = ProgressStyle::with_template(template).expect("the template is valid");
        bar.set_style(style.with_key("fps", write_fps));
        *PROGRESS_BAR.lock() = Some(bar.clone());
        let (stop_sender, stop_receiver) = crossbeam_channel::bounded(0);
        let update_bar = move || {
            while stop_receiver.recv_timeout(PROGRESS_INTERVAL) == Err(RecvTimeoutError::Timeout) {
                bar.set_position(monitors.iter().map(Monitor::frames).max().unwrap_or(0));
            }
        };
        Self {
            updater: std::thread::Builder::new().spawn(update_bar).ok().map(|thread| (stop_sender, thread)),
        }
    }
}

impl Drop for ProgressGuard {
    fn drop(&mut self) {
        if let Some((stop_sender, thread)) = self.updater.take() {
            drop(stop_sender);
            let _ = thread.join();
        }
        clear_progress_bar();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Runs itself in a child process, whose stderr it can read.
    #[test]
    fn each_logged_warning_is_printed_once() {
        const CHILD_VARIABLE: &str = "VMAF_TEST_CHILD";
        if std::env::var_os(CHILD_VARIABLE).is_some() {
            print_log_message(LogLevel::Warning, "self-test failed");
            let _progress = ProgressGuard::new(Vec::new(), Some(1));
            print_log_message(LogLevel::Info, "switched to the GPU");
            print_log_message(LogLevel::Warning, "self-test failed");
            return print_log_message(LogLevel::Warning, "cannot load kernels");
        }
        let mut child = std::process::Command::new(std::env::current_exe().unwrap());
        let output = child.arg("each_logged_warning").env(CHILD_VARIABLE, "1").output().unwrap();
        assert_eq!(
            String::from_utf8(output.stderr).unwrap(),
            "vmaf: warning: self-test failed\nvmaf: warning: cannot load kernels\n"
        );
    }
}
