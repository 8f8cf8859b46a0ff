//! Detects the damage that libavformat and libavcodec report only in their log, and keeps our messages off stderr.
//!
//! The callback is global. A demuxer logs on the calling thread. A decoder also logs on threads of its own, so it is
//! identified by the `log_level_offset` that it adds to each message's level. All other messages are forwarded.

use std::cell::Cell;
use std::ffi::{CStr, c_char, c_int};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};

use super::super::decoder_log::is_damage_message;
use super::api::{Functions, Handle, LogCallback};

/// Decoders that share a counter also share their damage, which only makes them fall back to ffmpeg.
const COUNTER_COUNT: usize = 1024;
/// Exceeds every log level, and leaves the level's upper bits, which select a color, alone.
const LEVEL_STEP: usize = 1 << 16;

static DAMAGE_COUNTS: [AtomicUsize; COUNTER_COUNT] = [const { AtomicUsize::new(0) }; COUNTER_COUNT];
static DEFAULT_CALLBACK: OnceLock<LogCallback> = OnceLock::new();

thread_local! {
    /// The counter of the monitor whose call is running on this thread.
    static ACTIVE_COUNTER_INDEX: Cell<Option<usize>> = const { Cell::new(None) };
}

pub fn install_callback(functions: &Functions) {
    DEFAULT_CALLBACK.get_or_init(|| functions.av_log_default_callback.pointer);
    // SAFETY: the callback is thread-safe and is never unloaded.
    unsafe { (functions.av_log_set_callback.pointer)(handle_message) }
}

unsafe extern "C" fn handle_message(context: Handle, level: c_int, format: *const c_char, arguments: Handle) {
    let decoder_index = (level.max(0) as usize / LEVEL_STEP).checked_sub(1);
    // SAFETY: `format` is a C string, and the default callback gets the arguments that this one got.
    unsafe {
        match decoder_index.or(ACTIVE_COUNTER_INDEX.get()).and_then(|index| DAMAGE_COUNTS.get(index)) {
            Some(count) if is_damage_message(&CStr::from_ptr(format).to_string_lossy()) => {
                count.fetch_add(1, Ordering::SeqCst);
            }
            Some(_) => {}
            None => DEFAULT_CALLBACK.wait()(context, level, format, arguments),
        }
    }
}

/// Watches the messages of one demuxer and its decoder.
pub struct LogMonitor {
    counter_index: usize,
    initial_count: usize,
}

impl LogMonitor {
    pub fn new() -> Self {
        static NEXT_INDEX: AtomicUsize = AtomicUsize::new(0);
        let counter_index = NEXT_INDEX.fetch_add(1, Ordering::Relaxed) % COUNTER_COUNT;
        Self { counter_index, initial_count: DAMAGE_COUNTS[counter_index].load(Ordering::SeqCst) }
    }

    pub fn get_level_offset(&self) -> usize {
        (self.counter_index + 1) * LEVEL_STEP
    }

    /// Receives the messages that `function` logs on this thread.
    pub fn capture_messages<T>(&self, function: impl FnOnce() -> T) -> T {
        let outer_index = ACTIVE_COUNTER_INDEX.replace(Some(self.counter_index));
        let result = function();
        ACTIVE_COUNTER_INDEX.set(outer_index);
        result
    }

    pub fn has_damage(&self) -> bool {
        DAMAGE_COUNTS[self.counter_index].load(Ordering::SeqCst) != self.initial_count
    }
}
