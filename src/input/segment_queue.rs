//! Decodes later segments of a file in parallel: on a GPU's engines, and in software if its reader waits for the
//! decoder while cores are idle.
//!
//! Frames are read in order, so a segment is held in memory until the one before it has been read.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use super::ffmpeg::{DecodedStream, DecoderState, HardwareReader, HardwareStream, ProcessScope};
use super::memory_budget::{MemoryBudget, MemoryReservation};
use super::reader_thread::ReaderThread;
use crate::error::Result;
use crate::platform;

/// With fewer threads, one more decoder gains too little for its memory.
const MIN_THREAD_COUNT: usize = 4;
const MAX_BYTES_PER_THREAD: u64 = 512 << 20;
/// Frame threads of one decoder wait for each other, so segments scale better beyond this number.
const MAX_DECODER_THREAD_COUNT: usize = 8;
/// How long waits and CPU time are measured before another decoder is added.
const MEASUREMENT_INTERVAL: Duration = Duration::from_millis(200);
/// A decoder is added if the reader has waited for more than this fraction of the time, and the process has used
/// less than this fraction of its threads.
const MIN_WAIT_FRACTION: f64 = 0.3;
const MAX_CPU_FRACTION: f64 = 0.8;
/// A hardware decoder's own surfaces take at most about the memory of this many frames.
const HARDWARE_SURFACE_COUNT: u64 = 24;
/// Unless hardware is required, it starts only for at least this many segments of the minimum length.
const MIN_HARDWARE_SEGMENT_COUNT: u64 = 4;
/// Segments are read in order, so beside more hardware decoders than this, one in software only delays them.
const MAX_MIXED_HARDWARE_COUNT: usize = 2;

/// The threads and the memory that all decoders of a ladder share.
pub struct DecodingBudget {
    thread_count: usize,
    host_memory: Arc<MemoryBudget>,
    /// The length that repays a decoder's start.
    pub min_segment_frames: u64,
    /// The number of 1080p frames that amortizes one hardware decoder. Creating and destroying a decoder takes the
    /// driver about 80 ms, and it serializes those calls.
    pub frames_per_hardware_decoder: f64,
    /// The number of later segments that each input decodes before any measurement.
    pub initial_segment_count: usize,
}

impl DecodingBudget {
    pub fn new(thread_count: usize) -> Self {
        let max_bytes = MAX_BYTES_PER_THREAD * thread_count as u64;
        let available_bytes = platform::get_available_memory().unwrap_or(u64::MAX);
        Self {
            thread_count: thread_count.max(1),
            host_memory: MemoryBudget::new(max_bytes.min(available_bytes / 4)),
            min_segment_frames: 96,
            frames_per_hardware_decoder: 250.0,
            initial_segment_count: 0,
        }
    }

    /// The thread count of one decoder for an input that gets one of `share_count` equal shares.
    pub fn get_decoder_thread_count(&self, share_count: usize) -> usize {
        self.thread_count.div_ceil(share_count).min(MAX_DECODER_THREAD_COUNT)
    }

    /// The number of hardware decoders to create for `frame_count` frames of `pixel_count` pixels each.
    fn count_hardware_decoders(&self, frame_count: u64, pixel_count: usize) -> usize {
        // Part of a frame's time is latency, so it grows more slowly than the frame's area.
        let relative_time = (pixel_count as f64 / (1920.0 * 1080.0)).sqrt();
        (frame_count as f64 * relative_time / self.frames_per_hardware_decoder).ceil() as usize
    }
}

struct Segment {
    frames: Range<u64>,
    reader: ReaderThread,
    reservation: MemoryReservation,
    is_hardware: bool,
}

struct Measurement {
    start: Instant,
    start_cpu_time: Duration,
    wait_time: Duration,
}

impl Measurement {
    fn start() -> Self {
        Self {
            start: Instant::now(),
            start_cpu_time: platform::get_process_cpu_time(),
            wait_time: Duration::ZERO,
        }
    }
}

pub struct SegmentQueue {
    pub stream: Arc<DecodedStream>,
    scope: ProcessScope,
    budget: Arc<DecodingBudget>,
    /// The consecutive segments that follow the one that is being read.
    segments: VecDeque<Segment>,
    /// How many of them are decoded in software.
    target_segment_count: usize,
    hardware: Option<Arc<HardwareStream>>,
    /// The largest result of `count_hardware_decoders` so far. It never decreases, since idle decoders are reused.
    max_hardware_decoder_count: usize,
    is_current_reader_hardware: bool,
    /// The threads that may be calling the GPU's driver, which can crash if the process exits meanwhile.
    hardware_threads: Vec<JoinHandle<()>>,
    /// The memory of the segment that is being read.
    current_reservation: Option<MemoryReservation>,
    measurement: Option<Measurement>,
    /// No frame from this index on is expected to be read.
    pub end_index: u64,
}

impl SegmentQueue {
    /// It owns `scope`, within which `stream` was opened.
    pub fn new(stream: Arc<DecodedStream>, scope: ProcessScope, budget: Arc<DecodingBudget>) -> Self {
        let (segments, target_segment_count) = (VecDeque::new(), budget.initial_segment_count);
        Self {
            stream,
            scope,
            budget,
            segments,
            target_segment_count,
            hardware: None,
            max_hardware_decoder_count: 0,
            is_current_reader_hardware: false,
            hardware_threads: Vec::new(),
            current_reservation: None,
            measurement: None,
            end_index: u64::MAX,
        }
    }

    /// Selects the hardware that decodes the segments that start from now on.
    pub fn set_hardware(&mut self, hardware: Option<Arc<HardwareStream>>) {
        self.hardware = hardware;
    }

    /// Whether all new decoders use hardware.
    pub fn requires_hardware(&self) -> bool {
        self.hardware
            .as_ref()
            .is_some_and(|hardware| hardware.device.is_required && hardware.get_failure().is_none())
    }

    /// Starts the decoder that is read next, at `first_index`.
    pub fn start_reader(&mut self, first_index: u64) -> Result<ReaderThread> {
        self.is_current_reader_hardware = self.requires_hardware();
        self.start_decoder(first_index, self.is_current_reader_hardware)
    }

    fn start_decoder(&mut self, first_index: u64, is_hardware: bool) -> Result<ReaderThread> {
        let hardware = self.hardware.as_ref().filter(|_| is_hardware).map(HardwareReader::new);
        let state = hardware.map_or(DecoderState::Unstarted, DecoderState::Hardware);
        let mut reader = self.stream.start_reader(state, first_index, self.scope.create_child())?;
        if is_hardware {
            self.hardware_threads.retain(|thread| !thread.is_finished());
            self.hardware_threads.extend(reader.thread.take());
        }
        Ok(reader)
    }

    /// Stops the decoders of all later segments.
    pub fn clear(&mut self) {
        self.segments.clear();
        (self.current_reservation, self.measurement) = (None, None);
    }

    /// The index at which the current reader is replaced.
    pub fn get_next_start(&self) -> u64 {
        self.segments.front().map_or(u64::MAX, |segment| segment.frames.start)
    }

    /// Returns the reader of the segment that starts at `frame_index`. It can continue past that segment's end.
    pub fn take_reader(&mut self, frame_index: u64) -> Option<ReaderThread> {
        let segment = self.segments.pop_front_if(|segment| segment.frames.start == frame_index)?;
        (self.current_reservation, self.is_current_reader_hardware) =
            (Some(segment.reservation), segment.is_hardware);
        Some(segment.reader)
    }

    /// Records that a read has waited for `wait_time`.
    pub fn record_wait(&mut self, wait_time: Duration) {
        let measurement = self.measurement.get_or_insert_with(Measurement::start);
        measurement.wait_time += wait_time;
        let (elapsed, thread_count) = (measurement.start.elapsed(), self.budget.thread_count);
        if elapsed < MEASUREMENT_INTERVAL {
            return;
        }
        let cpu_time = platform::get_process_cpu_time().saturating_sub(measurement.start_cpu_time);
        let is_starved = measurement.wait_time > elapsed.mul_f64(MIN_WAIT_FRACTION)
            && cpu_time < elapsed.mul_f64(MAX_CPU_FRACTION * thread_count as f64);
        if is_starved && thread_count >= MIN_THREAD_COUNT {
            self.target_segment_count =
                (self.target_segment_count + 1).min(thread_count / self.stream.thread_count);
        }
        self.measurement = Some(Measurement::start());
    }

    /// Starts the segments that are due, for `plane_count` planes. The current reader has been asked for the frames
    /// before `requested_end`.
    pub fn start_segments(&mut self, requested_end: u64, plane_count: usize) -> Result<()> {
        if self.hardware.take_if(|hardware| hardware.get_failure().is_some()).is_some() {
            // Its segments would continue in software, outside the budget for host memory.
            self.clear();
        }
        if self.target_segment_count == 0 && self.hardware.is_none() {
            return Ok(());
        }
        let stream = self.stream.clone();
        let (key_indices, min_frames) = (stream.get_key_indices(), self.budget.min_segment_frames);
        if key_indices.is_empty() {
            // After a failed verification, each segment would decode from frame 0.
            self.clear();
            return Ok(());
        }
        let find_boundary = |start: u64| {
            key_indices.get(key_indices.partition_point(|&index| index < start + min_frames)).copied()
        };
        let frame_count = self
            .stream
            .packets
            .as_ref()
            .and_then(|task| task.wait().ok())
            .map_or(0, |index| index.sizes.len());
        let end_index = self.end_index.min(frame_count as u64);
        let (remaining_count, pixel_count) =
            (end_index.saturating_sub(requested_end), stream.header.format.plane_sample_count(0));
        self.max_hardware_decoder_count = self
            .max_hardware_decoder_count
            .max(self.budget.count_hardware_decoders(remaining_count, pixel_count));
        if remaining_count < MIN_HARDWARE_SEGMENT_COUNT * min_frames {
            let has_started = !self.hardware_threads.is_empty();
            self.hardware.take_if(|hardware| !has_started && !hardware.device.is_required);
        }
        loop {
            let start = self
                .segments
                .back()
                .map(|segment| segment.frames.end)
                .or_else(|| find_boundary(requested_end));
            let Some(start) = start.filter(|&start| start + min_frames / 2 < end_index) else { break };
            let frames = start..find_boundary(start).unwrap_or(u64::MAX).min(end_index);
            let Some((reservation, is_hardware)) = self.reserve_decoder(frames.end - start, plane_count)
            else {
                break;
            };
            let reader = self.start_decoder(start, is_hardware)?;
            reader.control.request_frames(frames.end, plane_count);
            self.segments.push_back(Segment { frames, reader, reservation, is_hardware });
        }
        Ok(())
    }

    /// If another decoder is due, reserves the memory for its `frame_count` frames. Also returns whether it uses hardware.
    fn reserve_decoder(&self, frame_count: u64, plane_count: usize) -> Option<(MemoryReservation, bool)> {
        let format = self.stream.header.format;
        let byte_count = frame_count * format.plane_offset(plane_count) as u64;
        let software_count = self.segments.iter().filter(|segment| !segment.is_hardware).count();
        let hardware_count =
            self.segments.len() - software_count + usize::from(self.is_current_reader_hardware);
        if let Some(hardware) = &self.hardware
            && hardware_count < hardware.engine_count.min(self.max_hardware_decoder_count)
            && let Some(reservation) = hardware
                .device
                .memory
                .reserve(byte_count + HARDWARE_SURFACE_COUNT * format.frame_bytes() as u64)
        {
            return Some((reservation, true));
        }
        if software_count >= self.target_segment_count
            || hardware_count > MAX_MIXED_HARDWARE_COUNT
            || self.requires_hardware()
        {
            return None;
        }
        Some((self.budget.host_memory.reserve(byte_count)?, false))
    }
}

impl Drop for SegmentQueue {
    /// Every reader that it has returned must have been dropped.
    fn drop(&mut self) {
        self.clear();
        self.hardware_threads.drain(..).for_each(|thread| drop(thread.join()));
    }
}

#[test]
fn short_or_small_videos_get_fewer_hardware_decoders() {
    let cases = [(100, 1920 * 1080), (1000, 1920 * 1080), (2000, 640 * 360), (700, 3840 * 2160)];
    let count_decoders =
        |(frame_count, pixel_count)| DecodingBudget::new(1).count_hardware_decoders(frame_count, pixel_count);
    assert_eq!(cases.map(count_decoders), [1, 4, 3, 6]);
}
