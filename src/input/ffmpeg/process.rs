//! An ffmpeg or ffprobe child process, which outlives neither its owner nor a cancellation.

use std::ffi::OsString;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::process::{ChildStderr, ChildStdout, Command, Stdio};
use std::sync::Arc;
use std::thread::JoinHandle;

use parking_lot::Mutex;
use shared_child::SharedChild;

use crate::cancellation::CancellationGuard;
use crate::error::{Error, Result, catch_panic, fail};
use crate::input::convert_io_error;
use crate::{CancellationToken, ErrorKind, platform};

/// Number of logged errors that are quoted if the process fails.
const MAX_QUOTED_ERRORS: usize = 2;

/// A process that is read through its stdout. If it has failed, a read returns its error instead of end of file.
///
/// It is killed and reaped when it is dropped or its token is cancelled.
pub struct Process {
    program: &'static str,
    child: Arc<SharedChild>,
    stdout: ChildStdout,
    /// Returns the first errors of the log.
    stderr_thread: Option<JoinHandle<Result<Vec<String>>>>,
    _cancellation_guard: CancellationGuard,
}

impl Process {
    /// Starts `program` without a shell, and passes each line that it logs at `log_level` to `handle_log_line`.
    pub fn start(
        program: &'static str,
        log_level: &str,
        arguments: Vec<OsString>,
        stdin_bytes: Option<Arc<[u8]>>,
        handle_log_line: impl FnMut(&str) + Send + 'static,
        cancellation: &CancellationToken,
    ) -> Result<Self> {
        let mut command = Command::new(program);
        command.args(["-loglevel", &format!("repeat+level+{log_level}")]).args(arguments);
        // Otherwise the environment could make it write a report file, or add color codes to its log.
        command.env_remove("FFREPORT").env("AV_LOG_FORCE_NOCOLOR", "1");
        command
            .stdin(if stdin_bytes.is_some() { Stdio::piped() } else { Stdio::null() })
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        platform::configure_child_process(&mut command);

        // The callback is registered first, and the lock is held from the check through the spawn. So a concurrent
        // `cancel` either prevents the spawn, or waits for it and kills the process.
        let spawned_child = Arc::new(Mutex::new(None::<Arc<SharedChild>>));
        let cancellation_guard = cancellation.on_cancel({
            let spawned_child = spawned_child.clone();
            move || spawned_child.lock().iter().for_each(|child| kill_and_reap(child))
        });
        let child = {
            let mut spawned_child = spawned_child.lock();
            cancellation.check()?;
            let child =
                SharedChild::spawn(&mut command).map_err(|error| convert_spawn_error(program, error))?;
            spawned_child.insert(Arc::new(child)).clone()
        };
        let (stdout, stderr) =
            child.take_stdout().zip(child.take_stderr()).expect("stdout and stderr are piped");
        platform::enlarge_pipe_buffer(&stdout);
        let mut process =
            Self { program, child, stdout, stderr_thread: None, _cancellation_guard: cancellation_guard };
        let read_stderr = move || catch_panic(|| read_log(stderr, handle_log_line));
        process.stderr_thread = Some(platform::spawn_thread("vmaf-ffmpeg", read_stderr)?);
        if let Some((mut stdin, bytes)) = process.child.take_stdin().zip(stdin_bytes) {
            // A write fails only if the process has exited, and then its own error has the cause.
            platform::spawn_thread("vmaf-feed", move || _ = stdin.write_all(&bytes))?;
        }
        Ok(process)
    }

    fn check_exit_status(&mut self) -> Result<()> {
        let errors = self.stderr_thread.take().and_then(|thread| thread.join().ok()).transpose()?;
        let (errors, status) = (errors.unwrap_or_default(), self.child.wait().map_err(convert_io_error)?);
        if status.success() {
            return Ok(());
        }
        if errors.is_empty() || status.code().is_none() {
            fail!(Input, "{} exited before the end of the video ({status})", self.program);
        }
        fail!(Input, "ffmpeg cannot decode the video: {}", errors.join("; "))
    }
}

impl Read for Process {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let byte_count = self.stdout.read(buffer)?;
        if byte_count == 0 && !buffer.is_empty() {
            self.check_exit_status().map_err(io::Error::other)?;
        }
        Ok(byte_count)
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        kill_and_reap(&self.child);
    }
}

fn kill_and_reap(child: &SharedChild) {
    let _ = (child.kill(), child.wait());
}

fn convert_spawn_error(program: &str, error: io::Error) -> Error {
    match error.kind() {
        io::ErrorKind::NotFound => ErrorKind::Input
            .because(format!("decoding requires {program}, which is not on the PATH"))
            .with_source(error)
            .with_advice(|_| "install FFmpeg 5.1 or later, or use Y4M".into()),
        _ => ErrorKind::Input.because(format!("cannot start {program}")).with_source(error),
    }
}

/// Returns the first errors, excluding those of an input's analysis if that succeeded.
fn read_log(stderr: ChildStderr, mut handle_line: impl FnMut(&str)) -> Result<Vec<String>> {
    let mut errors = Vec::new();
    for line in BufReader::new(stderr).split(b'\n') {
        let line = line.map_err(convert_io_error)?;
        let line = String::from_utf8_lossy(line.strip_suffix(b"\r").unwrap_or(&line));
        handle_line(&line);
        if line.starts_with("[info] Input #") {
            errors.clear();
        } else if errors.len() < MAX_QUOTED_ERRORS {
            let message = line.split_once("[error] ").or_else(|| line.split_once("[fatal] "));
            errors.extend(message.map(|(_, message)| message.trim().to_owned()));
        }
    }
    Ok(errors)
}
