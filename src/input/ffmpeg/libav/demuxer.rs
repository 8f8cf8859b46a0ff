//! Reads the packets of a file's only video stream through libavformat.

use std::ffi::{CString, c_int};
use std::path::Path;
use std::ptr::null_mut;

use super::super::packets::{KEY_FLAG, Packet};
use super::Libav;
use super::api::{Handle, Rational, call, check_handle, check_status, read_name};
use super::layout::*;
use super::log::LogMonitor;
use crate::CancellationToken;
use crate::error::{Result, fail};
use crate::input::convert_io_error;

pub struct Demuxer {
    pub(super) libav: &'static Libav,
    pub(super) container: Handle,
    pub(super) stream: Handle,
    /// The stream's codec parameters.
    pub(super) parameters: Handle,
    /// The last packet that was read.
    pub(super) packet: Handle,
    pub(super) monitor: LogMonitor,
    stream_index: c_int,
    /// The key frame that a seek has requested, in time base units, until its packet is read.
    seek_time: Option<i64>,
}

// SAFETY: libavformat's objects may move between threads, and no pointer to them is shared.
unsafe impl Send for Demuxer {}

impl Demuxer {
    /// Opens `path` with the demuxer `format_name`. It fails unless there is exactly one video stream.
    pub fn open(libav: &'static Libav, path: &Path, format_name: &str) -> Result<Self> {
        let to_c_string =
            |bytes: Vec<u8>| CString::new(bytes).map_err(|error| convert_io_error(error.into()));
        let url = to_c_string([b"file:", path.as_os_str().as_encoded_bytes()].concat())?;
        let (format_name, layout) = (to_c_string(format_name.into())?, libav.layout);
        let mut demuxer = Self {
            libav,
            container: null_mut(),
            stream: null_mut(),
            parameters: null_mut(),
            // SAFETY: it has no precondition.
            packet: check_handle("av_packet_alloc", unsafe { call!(libav, av_packet_alloc()) })?,
            monitor: LogMonitor::new(),
            stream_index: 0,
            seek_time: None,
        };
        // SAFETY: the strings outlive the calls, and the container owns its streams and their parameters.
        unsafe {
            let format = check_handle(
                "av_find_input_format",
                call!(libav, av_find_input_format(format_name.as_ptr())),
            )?;
            let open = |options| {
                call!(libav, avformat_open_input(&mut demuxer.container, url.as_ptr(), format, options))
            };
            let open = || libav.functions.call_with_options("protocol_whitelist=file", open);
            check_status("avformat_open_input", demuxer.monitor.capture_messages(open))?;
            let mut video_count = 0;
            for index in 0..CONTAINER_STREAM_COUNT.read(demuxer.container) {
                let stream = CONTAINER_STREAMS.read(demuxer.container).add(index as usize).read();
                let parameters = layout.stream_parameters.read(stream);
                if PARAMETERS_MEDIA_TYPE.read(parameters) == MEDIA_TYPE_VIDEO
                    && layout.stream_disposition.read(stream) & DISPOSITION_ATTACHED_PICTURE == 0
                {
                    (demuxer.stream, demuxer.parameters, demuxer.stream_index) =
                        (stream, parameters, index as c_int);
                    video_count += 1;
                } else {
                    layout.stream_discard.write(stream, DISCARD_ALL);
                }
            }
            if video_count != 1 {
                fail!(Input, "the file has {video_count} video streams");
            }
        }
        Ok(demuxer)
    }

    /// Returns the nominal frame rate. If the container declares none, this analyzes the first packets.
    pub fn find_frame_rate(&mut self) -> Option<f64> {
        // SAFETY: the container and the stream are live.
        self.monitor.capture_messages(|| unsafe {
            let guess_rate =
                || call!(self.libav, av_guess_frame_rate(self.container, self.stream, null_mut())).to_f64();
            guess_rate().or_else(|| {
                call!(self.libav, avformat_find_stream_info(self.container, null_mut()));
                guess_rate()
            })
        })
    }

    pub fn get_codec_name(&self) -> &'static str {
        // SAFETY: the parameters are live, and the name is static.
        unsafe { read_name(call!(self.libav, avcodec_get_name(PARAMETERS_CODEC_ID.read(self.parameters)))) }
    }

    /// Returns the stream's side data whose `av_packet_side_data_name` is `name`.
    pub fn find_side_data(&self, name: &str) -> Option<&[u8]> {
        let layout = self.libav.layout;
        let owner = if layout.has_side_data_in_stream { self.stream } else { self.parameters };
        // SAFETY: the array has that many entries, which live as long as the container.
        unsafe {
            let entries = (0..layout.side_data_count.read(owner) as usize)
                .map(|index| &*layout.side_data.read(owner).add(index));
            let mut entries = entries.filter(|entry| entry.byte_count > 0);
            let entry = entries
                .find(|entry| read_name(call!(self.libav, av_packet_side_data_name(entry.kind))) == name)?;
            Some(std::slice::from_raw_parts(entry.bytes, entry.byte_count))
        }
    }

    pub(super) fn get_time_base(&self) -> Rational {
        // SAFETY: the stream is live.
        unsafe { self.libav.layout.stream_time_base.read(self.stream) }
    }

    pub(super) fn convert_to_seconds(&self, ticks: i64) -> Option<f64> {
        self.get_time_base()
            .to_f64()
            .filter(|_| ticks != NO_TIMESTAMP)
            .map(|time_base| ticks as f64 * time_base)
    }

    /// Makes the key frame with the presentation time `seconds` the next packet.
    pub fn seek_key_frame(&mut self, seconds: f64) -> Result<()> {
        let ticks =
            *self.seek_time.insert((seconds / self.get_time_base().to_f64().unwrap_or(1.0)).round() as i64);
        // SAFETY: the container is live.
        let seek = || unsafe {
            call!(self.libav, av_seek_frame(self.container, self.stream_index, ticks, SEEK_BACKWARD))
        };
        check_status("av_seek_frame", self.monitor.capture_messages(seek))
    }

    /// Reads the next video packet into `self.packet`, and describes it.
    fn read_packet(&mut self) -> Result<Option<Packet>> {
        loop {
            // SAFETY: the container and the packet are live.
            unsafe {
                call!(self.libav, av_packet_unref(self.packet));
                match self
                    .monitor
                    .capture_messages(|| call!(self.libav, av_read_frame(self.container, self.packet)))
                {
                    ERROR_END_OF_FILE => return Ok(None),
                    status => check_status("av_read_frame", status)?,
                }
                let ([presentation_time, decoding_time], flags) =
                    (PACKET_TIMES.read(self.packet), PACKET_FLAGS.read(self.packet));
                if PACKET_STREAM_INDEX.read(self.packet) != self.stream_index
                    || self.seek_time.is_some_and(|time| flags & KEY_FLAG == 0 || presentation_time < time)
                {
                    continue;
                }
                self.seek_time = None;
                return Ok(Some(Packet {
                    decoding_time: self.convert_to_seconds(decoding_time),
                    presentation_time: self.convert_to_seconds(presentation_time),
                    duration: self.convert_to_seconds(PACKET_DURATION.read(self.packet)).unwrap_or(0.0),
                    size: PACKET_SIZE.read(self.packet) as u64,
                    flags,
                }));
            }
        }
    }

    /// Like [`Self::read_packet`], but fails at any damage. If `is_first`, the packet must be a key frame.
    pub fn read_undamaged_packet(&mut self, is_first: bool) -> Result<Option<Packet>> {
        let packet = self.read_packet()?;
        let is_damaged = |packet: Packet| {
            packet.flags & PACKET_CORRUPT_FLAG != 0 || is_first && packet.flags & KEY_FLAG == 0
        };
        if self.monitor.has_damage() || packet.is_some_and(is_damaged) {
            fail!(Input, "the container is damaged, or the first packet is no key frame");
        }
        Ok(packet)
    }

    /// The stream's extradata, such as the contents of an `avcC` box.
    pub fn get_codec_configuration(&self) -> &[u8] {
        // SAFETY: the parameters own that many bytes.
        unsafe {
            borrow_bytes(
                PARAMETERS_EXTRADATA.read(self.parameters),
                PARAMETERS_EXTRADATA_SIZE.read(self.parameters),
            )
        }
    }

    /// Returns the payload of the last packet that was read. It fails if that packet has another codec configuration.
    pub fn get_packet_bytes(&self) -> Result<&[u8]> {
        // SAFETY: the packet is live, and owns that many bytes.
        unsafe {
            if !call!(self.libav, av_packet_get_side_data(self.packet, PACKET_DATA_NEW_EXTRADATA, null_mut()))
                .is_null()
            {
                fail!(Input, "the codec configuration changes in mid-stream");
            }
            Ok(borrow_bytes(PACKET_BYTES.read(self.packet), PACKET_SIZE.read(self.packet)))
        }
    }

    /// Lists the packets up to the end or to a read error, which the decoder reports if it gets there.
    pub fn list_packets(mut self, cancellation: &CancellationToken) -> Result<Vec<Packet>> {
        self.find_frame_rate();
        let packets =
            std::iter::from_fn(|| self.read_packet().ok()?.filter(|_| !cancellation.is_cancelled()))
                .collect();
        cancellation.check().map(|()| packets)
    }
}

/// # Safety
///
/// `address` must hold `byte_count` bytes for the lifetime of the result. It may be null if that is 0.
unsafe fn borrow_bytes<'a>(address: *const u8, byte_count: c_int) -> &'a [u8] {
    // SAFETY: the caller guarantees it.
    if byte_count > 0 { unsafe { std::slice::from_raw_parts(address, byte_count as usize) } } else { &[] }
}

impl Drop for Demuxer {
    fn drop(&mut self) {
        // SAFETY: each pointer is null or owned.
        self.monitor.capture_messages(|| unsafe {
            call!(self.libav, av_packet_free(&mut self.packet));
            call!(self.libav, avformat_close_input(&mut self.container));
        });
    }
}
