//! Reads frames from a decoding ffmpeg, each with the size, pixel format and color tags with which it is stored.

use std::ffi::OsString;
use std::io::{BufRead, BufReader};
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use crossbeam_channel::{Receiver, RecvTimeoutError, unbounded};

use super::damage::DamageTracker;
use super::decoder_log::{FrameInfo, LogEvent, LogParser};
use super::pixel_format::Repacking;
use super::process::Process;
use super::{InputFile, packets, split_arguments};
use crate::error::{Error, Result, fail};
use crate::input::convert_io_error;
use crate::input::frame_source::FrameResult;
use crate::input::sample_reader::SampleReader;
use crate::picture::{ColorDescription, Frame, PictureStorage};
use crate::{CancellationToken, ErrorKind, Format, Setting};

/// A frame is logged before it is output, so this expires only if the log has an unknown format.
const LOG_TIMEOUT: Duration = Duration::from_secs(60);

/// How a frame's timestamp is determined.
#[derive(Clone, Copy)]
pub enum Timing {
    Unknown,
    /// Its index divided by this frame rate.
    ConstantRate(f64),
    /// Its presentation time, less this time of the first frame.
    Stored(f64),
}

#[derive(Clone)]
pub struct DecoderConfig {
    pub file: InputFile,
    /// An index among all of the file's streams.
    pub stream_index: usize,
    /// Options that precede the input.
    pub decoder_options: String,
    pub thread_count: usize,
    /// Filters that assemble or orient an image before the user's filter, each with a trailing comma.
    pub image_filters: String,
    pub filter: Option<String>,
    pub filter_setting: Setting,
    /// Whether ffmpeg applies a rotation tag itself, before the filters.
    pub applies_rotation: bool,
    /// [`Repacking::filters`] for the first frame.
    pub repacking_filters: String,
    pub allows_leading_errors: bool,
    /// Whether to discard the frames before the first key frame, which some versions predict from gray pictures.
    pub skips_to_key_frame: bool,
    /// Whether ffmpeg can discard the frames before the first that is read. It counts them in a filter, so it cannot
    /// if the filters may be initialized again.
    pub can_trim: bool,
    pub is_image: bool,
    /// Whether the demuxer joins an unrecognizable packet to its neighbor without a message, as for MPEG-TS.
    pub hides_damaged_packets: bool,
    /// The tags that the stream has or implies where a frame has none.
    pub default_color: ColorDescription,
    pub timing: Timing,
}

impl DecoderConfig {
    fn build_arguments(&self, showinfo_name: &str, trim_count: u64) -> Vec<OsString> {
        let Self { decoder_options, thread_count, .. } = self;
        let mut arguments = split_arguments(&format!(
            "-nostdin -nostats -debug_ts -max_error_rate 1 -flags +unaligned -threads {thread_count} {decoder_options}"
        ));
        // Filters that are initialized again convert to the first frame's pixel format and range. Otherwise a changed
        // frame passes through them as it is, which only the user's filters may not support.
        arguments.extend(split_arguments(if self.filter.is_none() { "-reinit_filter 0" } else { "" }));
        arguments.extend(split_arguments(if self.applies_rotation { "" } else { "-noautorotate" }));
        arguments.extend(self.file.build_arguments());
        // Without tags, the output of filters that are initialized again needs no conversion to the first frame's tags.
        let tag_filter =
            if self.filter.is_some() { ",setparams=range=unknown:colorspace=unknown" } else { "" };
        let key_filter = if self.skips_to_key_frame { "select=key+selected_n," } else { "" };
        let image_filters = &self.image_filters;
        let user_filter = self.filter.as_ref().map(|filter| format!("{filter},")).unwrap_or_default();
        // Each timestamp becomes the frame's index, so that ffmpeg neither drops nor duplicates frames.
        let filters = format!(
            "{key_filter}{image_filters}{user_filter}{showinfo_name}=checksum=0{tag_filter},settb=1,setpts=N,trim=start_frame={trim_count}{}",
            self.repacking_filters
        );
        arguments.extend(["-vf".into(), filters.into()]);
        arguments.extend(split_arguments(&format!(
            "-map 0:{} -map_metadata -1 -map_chapters -1 -noautoscale -fps_mode passthrough -enc_time_base 1 \
             -threads 1 -avioflags direct -f rawvideo pipe:1",
            self.stream_index
        )));
        arguments
    }

    /// Returns the format of a frame, and the size of the alpha plane that follows it.
    pub fn get_format(&self, frame: &FrameInfo) -> Result<(Format, usize)> {
        Repacking::select(&frame.pixel_format).map_err(|error| self.add_conversion_advice(error))?;
        frame.get_tagged_format(self.default_color)
    }

    /// Starts ffmpeg, which logs but does not output the first `trim_count` frames.
    pub fn start_process(
        &self,
        trim_count: u64,
        cancellation: &CancellationToken,
    ) -> Result<(Process, Receiver<LogEvent>)> {
        let (mut parser, (event_sender, events)) =
            (LogParser::new(self.stream_index, self.skips_to_key_frame), unbounded());
        let arguments = self.build_arguments(&parser.filter_name, trim_count);
        let send_event =
            move |line: &str| parser.parse_line(line).for_each(|event| _ = event_sender.send(event));
        let stdin_bytes = self.file.stdin_bytes.clone();
        Ok((Process::start("ffmpeg", "info", arguments, stdin_bytes, send_event, cancellation)?, events))
    }

    /// Names the filter as the likely cause of a failure to start.
    pub fn add_filter_check_advice(&self, error: Error) -> Error {
        let (Some(filter), setting) = (self.filter.clone(), self.filter_setting) else { return error };
        error.with_advice(move |name| format!("check {} {filter}", name(setting)))
    }

    fn add_conversion_advice(&self, error: Error) -> Error {
        let setting = self.filter_setting;
        error.with_advice(move |name| {
            format!(
                "convert it with {}, for example by ending the chain in scale,format=yuv444p16le",
                name(setting)
            )
        })
    }
}

/// One run of ffmpeg over a video, from its start.
pub struct Decoder {
    pub config: DecoderConfig,
    /// The name and version of the program.
    pub version: Option<String>,
    output: BufReader<Process>,
    events: Receiver<LogEvent>,
    damage: DamageTracker,
    samples: SampleReader,
    /// The number of leading frames that are logged but not output.
    trim_count: u64,
    /// The number of frames that have been logged.
    logged_count: u64,
    first_frame: Option<FrameInfo>,
    /// The presentation times of the packets as they are stored, once a gap between frames has required them.
    stored_times: Option<Vec<f64>>,
    /// The last frame that was logged, until its samples are read.
    unread_frame: Option<FrameInfo>,
    cancellation: CancellationToken,
}

impl Decoder {
    /// The frames before `first_index` are decoded and discarded.
    pub fn start(config: DecoderConfig, first_index: u64, cancellation: &CancellationToken) -> Result<Self> {
        let trim_count = if config.can_trim { first_index.min(i64::MAX as u64) } else { 0 };
        let (process, events) = config.start_process(trim_count, cancellation)?;
        Ok(Self {
            damage: DamageTracker::new(config.allows_leading_errors, config.filter.is_some()),
            config,
            version: None,
            output: BufReader::with_capacity(256, process),
            events,
            samples: SampleReader::new(),
            trim_count,
            logged_count: 0,
            first_frame: None,
            stored_times: None,
            unread_frame: None,
            cancellation: cancellation.clone(),
        })
    }

    /// Waits for the next frame that ffmpeg outputs, without reading its samples.
    pub fn peek_frame(&mut self) -> Result<Option<FrameInfo>> {
        if self.unread_frame.is_some() {
            return Ok(self.unread_frame.clone());
        }
        let has_output = self.output.fill_buf().map(|bytes| !bytes.is_empty()).map_err(convert_io_error);
        while self.unread_frame.is_none() {
            match self.events.recv_timeout(LOG_TIMEOUT) {
                Ok(LogEvent::Version(version)) => _ = self.version.get_or_insert(version),
                Ok(LogEvent::Frame(frame)) => {
                    if self.trim_count > 0 && frame.filter_index != self.logged_count {
                        fail!(
                            Input,
                            "frames cannot be skipped, since ffmpeg restarts its filters at frame {}",
                            self.logged_count
                        );
                    }
                    if let Some(gap) = self.damage.record_frame(self.logged_count, &frame)
                        && self.has_stored_packet(gap)?
                    {
                        self.damage.record_missing_frame(self.logged_count);
                    }
                    self.logged_count += 1;
                    self.first_frame.get_or_insert_with(|| frame.clone());
                    self.unread_frame = (self.logged_count > self.trim_count
                        && matches!(has_output, Ok(true)))
                    .then_some(frame);
                }
                Ok(event) => self.damage.record_event(event),
                Err(RecvTimeoutError::Disconnected) if !matches!(has_output, Ok(true)) => {
                    self.damage.record_end(self.logged_count);
                    // Damage can make ffmpeg fail, and is then the more precise error.
                    let is_damaged = self.needs_single_thread() || self.damage.check_current_frame().is_err();
                    return if is_damaged { Ok(None) } else { has_output.map(|_| None) };
                }
                Err(_) => fail!(
                    Input,
                    "this version of ffmpeg does not describe frame {} as expected",
                    self.logged_count
                ),
            }
        }
        Ok(self.unread_frame.clone())
    }

    /// Reads the frame with `frame_index`, discarding any before it. Unless `plane_count` is 0, it fails if that frame
    /// is damaged. It keeps all planes, since a frame with another matrix needs them.
    pub fn read_frame(&mut self, frame_index: u64, plane_count: usize) -> FrameResult {
        if self.config.is_image && frame_index > 0 {
            return Ok(None);
        }
        loop {
            let frame = self.peek_frame()?;
            let is_requested = self.logged_count > frame_index;
            if frame.is_none() || is_requested && plane_count > 0 {
                if self.needs_single_thread() {
                    let config = DecoderConfig { thread_count: 1, ..self.config.clone() };
                    *self = Self::start(config, frame_index, &self.cancellation)?;
                    continue;
                }
                self.damage.check_current_frame()?;
            }
            let Some(frame) = frame else { return Ok(None) };
            let frame = self.read_samples(&frame)?;
            if is_requested {
                return Ok(Some(frame));
            }
        }
    }

    /// Whether a packet that the demuxer has hidden has a time within `gap`.
    fn has_stored_packet(&mut self, gap: Range<f64>) -> Result<bool> {
        let DecoderConfig { file, stream_index, hides_damaged_packets, .. } = &self.config;
        if *hides_damaged_packets && self.stored_times.is_none() {
            self.stored_times = Some(packets::list_stored_times(file, *stream_index, &self.cancellation)?);
        }
        let times = self.stored_times.as_deref().unwrap_or_default();
        Ok(times.get(times.partition_point(|&time| time < gap.start)).is_some_and(|time| gap.contains(time)))
    }

    /// With several threads, ffmpeg may flag another frame than the damaged one, or none. So after any report of damage
    /// the video is decoded again with one.
    fn needs_single_thread(&self) -> bool {
        self.damage.has_decoder_report && self.config.thread_count > 1
    }

    fn read_samples(&mut self, frame: &FrameInfo) -> Result<Frame> {
        let frame_index = self.logged_count - 1;
        self.check_format_change(frame, frame_index)?;
        let (format, alpha_bytes) = self.config.get_format(frame)?;
        let (kept_bytes, total_bytes) = (format.frame_bytes(), format.frame_bytes() + alpha_bytes);
        let (buffer, byte_count) = self.samples.read(&mut self.output, format, kept_bytes, total_bytes)?;
        if byte_count < total_bytes {
            fail!(Input, "ffmpeg output only {byte_count} of the {total_bytes} bytes of frame {frame_index}");
        }
        self.unread_frame = None;
        let seconds = match self.config.timing {
            Timing::Unknown => None,
            Timing::ConstantRate(rate) => Some(frame_index as f64 / rate),
            Timing::Stored(first_time) => frame.time.map(|time| time - first_time),
        };
        let timestamp = seconds.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
        Ok(Frame::from_storage(format, PictureStorage::Memory(Arc::new(buffer))).with_timestamp(timestamp))
    }

    /// Fails if `frame` has another pixel format than the first frame, since ffmpeg would convert it or not name it.
    fn check_format_change(&self, frame: &FrameInfo, frame_index: u64) -> Result<()> {
        let first_frame = self.first_frame.as_ref().unwrap_or(frame);
        let is_changed = match self.config.filter {
            Some(_) => frame.pixel_format != first_frame.pixel_format,
            None => frame.has_other_layout,
        };
        if !is_changed {
            return Ok(());
        }
        let message = format!("the pixel format changes at frame {frame_index}");
        Err(self.config.add_conversion_advice(ErrorKind::Input.because(message)))
    }
}
