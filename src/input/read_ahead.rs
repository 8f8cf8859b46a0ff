//! Reads pipes ahead while another pipe is awaited.
//!
//! One writer may feed a pipe directly and another through an encoder, which outputs nothing until it has consumed many
//! frames. That writer blocks unless the first pipe is read. A slow but independent writer looks the same, so the
//! number of frames that are read ahead follows the longest single wait, not the sum of all waits.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, Sender};

use super::channel::receive_result_within;
use crate::error::Result;
use crate::{CancellationToken, ErrorKind, platform};

/// Maximum size of the frames that are read ahead from all pipes. It is also limited to a quarter of the free memory.
const MAX_BUFFERED_BYTES: u64 = 4 << 30;
/// The size at which a smaller frame is counted, which bounds the number of buffers.
const MIN_COUNTED_FRAME_BYTES: u64 = 128 << 10;
/// How long the awaited pipe may stay silent once the buffer is full.
const STALL_TIMEOUT: Duration = Duration::from_secs(30);
/// Each interval of one wait allows one more frame to be read ahead.
const POLL_INTERVAL: Duration = Duration::from_millis(20);
/// Beyond this many frames, each interval allows this fraction more.
const GROWTH_DIVISOR: u64 = 50;

/// What a reader thread has done so far.
#[derive(Default)]
pub struct ReadProgress {
    /// 0 until the header has been read.
    pub frame_bytes: AtomicU64,
    /// Index of the first frame that has not been read.
    pub read_end: AtomicU64,
    pub has_ended: AtomicBool,
}

/// Controls a reader thread, which exits when this is dropped.
pub struct ReadControl {
    /// Each message holds the index before which to read, and the number of planes to keep.
    request_sender: Sender<(u64, usize)>,
    /// Index of the first frame that has not been requested.
    requested_end: AtomicU64,
    /// Index of the first frame that has not been received from the thread.
    pub received_end: AtomicU64,
    progress: Arc<ReadProgress>,
}

impl ReadControl {
    pub fn new(request_sender: Sender<(u64, usize)>, progress: Arc<ReadProgress>, first_index: u64) -> Self {
        Self { request_sender, requested_end: first_index.into(), received_end: first_index.into(), progress }
    }

    pub fn get_requested_end(&self) -> u64 {
        self.requested_end.load(Ordering::Relaxed)
    }

    /// Lets the thread read all frames before index `end`, keeping `plane_count` planes of each.
    pub fn request_frames(&self, end: u64, plane_count: usize) {
        if self.requested_end.fetch_max(end, Ordering::Relaxed) < end {
            let _ = self.request_sender.send((end, plane_count));
        }
    }
}

/// Pipes that may share one writer.
pub struct PipeGroup {
    pipes: Vec<Weak<ReadControl>>,
    /// The number of frames by which the other pipes are read ahead during a wait.
    lead_frame_count: AtomicU64,
    pub max_buffered_bytes: u64,
    pub stall_timeout: Duration,
}

impl PipeGroup {
    pub fn new(pipes: Vec<Weak<ReadControl>>) -> Self {
        let max_buffered_bytes =
            MAX_BUFFERED_BYTES.min(platform::get_available_memory().unwrap_or(u64::MAX) / 4);
        Self { pipes, lead_frame_count: 0.into(), max_buffered_bytes, stall_timeout: STALL_TIMEOUT }
    }

    /// Waits for the next result of the pipe that `awaited` controls.
    pub fn receive_result<T>(
        &self,
        awaited: &Arc<ReadControl>,
        receiver: &Receiver<Result<T>>,
        cancellation: &CancellationToken,
    ) -> Result<T> {
        let (mut lead_frame_count, mut full_since) = (0, None);
        loop {
            if receiver.is_empty() && self.read_ahead(awaited, lead_frame_count) {
                if full_since.get_or_insert_with(Instant::now).elapsed() >= self.stall_timeout {
                    return Err(self.create_stall_error());
                }
            } else {
                full_since = None;
            }
            if let Some(result) = receive_result_within(receiver, Some(POLL_INTERVAL), cancellation) {
                return result;
            }
            lead_frame_count = lead_frame_count.saturating_add((lead_frame_count / GROWTH_DIVISOR).max(1));
        }
    }

    /// Requests at least `lead_frame_count` frames ahead from the other pipes. Returns whether one has filled its share
    /// of the buffer.
    fn read_ahead(&self, awaited: &Arc<ReadControl>, lead_frame_count: u64) -> bool {
        let is_other = |pipe: &Arc<ReadControl>| {
            !Arc::ptr_eq(pipe, awaited) && !pipe.progress.has_ended.load(Ordering::Relaxed)
        };
        let others: Vec<_> = self.pipes.iter().filter_map(Weak::upgrade).filter(is_other).collect();
        let get_frame_bytes = |pipe: &Arc<ReadControl>| pipe.progress.frame_bytes.load(Ordering::Relaxed);
        let total_frame_bytes = others.iter().map(get_frame_bytes).sum::<u64>().max(MIN_COUNTED_FRAME_BYTES);
        let max_count = (self.max_buffered_bytes / total_frame_bytes).max(1);
        let count =
            self.lead_frame_count.fetch_max(lead_frame_count, Ordering::Relaxed).max(lead_frame_count);
        let mut is_full = false;
        for pipe in others.iter().filter(|pipe| get_frame_bytes(pipe) > 0) {
            let received_end = pipe.received_end.load(Ordering::Relaxed);
            pipe.request_frames(received_end + count.min(max_count), 3);
            is_full |= pipe.progress.read_end.load(Ordering::Relaxed) >= received_end + max_count;
        }
        is_full
    }

    fn create_stall_error(&self) -> crate::Error {
        let (seconds, mebibytes) = (self.stall_timeout.as_secs(), self.max_buffered_bytes >> 20);
        ErrorKind::Input
            .because(format!(
                "no data for {seconds} s after the other pipes were read ahead to the limit of {mebibytes} MiB, so a \
                 shared writer may be blocked"
            ))
            .with_advice(|_| "shorten the encoder's lookahead, or write one input to a file".into())
    }
}
