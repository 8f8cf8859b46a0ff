//! The callback through which the library logs. The library itself prints nothing.

use std::fmt;
use std::sync::Arc;

/// The severity of a log message.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum LogLevel {
    /// Something that the user should fix, such as a GPU that fails its self-test. The scores are unaffected.
    Warning,
    /// A decision, such as a switch to another device.
    Info,
}

type Callback = dyn Fn(LogLevel, &str) + Send + Sync;

/// Receives log messages, on any thread. The default discards them.
#[derive(Clone, Default)]
pub struct Logger(Option<Arc<Callback>>);

impl Logger {
    /// Creates a logger that passes each message to `callback`.
    pub fn new(callback: impl Fn(LogLevel, &str) + Send + Sync + 'static) -> Self {
        Self(Some(Arc::new(callback)))
    }

    pub(crate) fn log(&self, level: LogLevel, message: &str) {
        if let Some(callback) = &self.0 {
            callback(level, message);
        }
    }
}

impl fmt::Debug for Logger {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Logger").finish_non_exhaustive()
    }
}
