//! Reads frames from an ffmpeg that starts at a key frame.

use std::io::{self, Read};

use crossbeam_channel::Receiver;

use super::PacketIndex;
use super::decode::DecoderConfig;
use super::decoder_log::{FrameInfo, LogEvent};
use super::process::Process;
use super::verified_decoder::{FrameTemplate, StrictDecoder};
use crate::CancellationToken;
use crate::error::{Result, fail};
use crate::input::convert_io_error;
use crate::picture::PictureStorage;

pub struct SeekingDecoder {
    output: Process,
    events: Receiver<LogEvent>,
    /// How many bytes of the current frame are still in the pipe.
    unread_bytes: usize,
    /// Receives the bytes that are discarded.
    scratch: Vec<u8>,
}

impl SeekingDecoder {
    /// Starts at or before frame `key_index`. Frames keep their times.
    pub fn start(
        config: &DecoderConfig,
        key_index: u64,
        index: &PacketIndex,
        cancellation: &CancellationToken,
    ) -> Result<Self> {
        // Where frames are reordered, ffmpeg seeks to 3/23 s before the time that it is given.
        let (key_time, next_key) = (
            index.get_stored_time(key_index),
            index.key_indices.partition_point(|&index| index <= key_index),
        );
        let next_key_time =
            index.key_indices.get(next_key).map_or(f64::INFINITY, |&next| index.get_stored_time(next));
        let seconds = key_time + ((next_key_time - key_time) / 2.0).min(0.135);
        let seek_options = format!(" -noaccurate_seek -ss {seconds:.6} -itsoffset {seconds:.6}");
        let config = DecoderConfig {
            decoder_options: config.decoder_options.clone() + &seek_options,
            ..config.clone()
        };
        let (output, events) = config.start_process(0, cancellation)?;
        Ok(Self { output, events, unread_bytes: 0, scratch: vec![0; 256 << 10] })
    }

    fn discard_unread_bytes(&mut self) -> io::Result<()> {
        while self.unread_bytes > 0 {
            let byte_count = self.unread_bytes.min(self.scratch.len());
            self.output.read_exact(&mut self.scratch[..byte_count])?;
            self.unread_bytes -= byte_count;
        }
        Ok(())
    }
}

impl StrictDecoder for SeekingDecoder {
    fn decode_frame(&mut self) -> Result<Option<FrameInfo>> {
        self.discard_unread_bytes().map_err(convert_io_error)?;
        for event in &self.events {
            match event {
                // The leading pictures of an open GOP cannot be decoded.
                LogEvent::Version(_) | LogEvent::RejectedPacket(0) => {}
                LogEvent::Frame(frame) => {
                    let (format, alpha_bytes) = frame.get_planar_format()?;
                    self.unread_bytes = format.frame_bytes() + alpha_bytes;
                    return Ok(Some(frame));
                }
                _ => fail!(Input, "the log reports damage"),
            }
        }
        // This checks the exit status.
        self.output.read(&mut [0]).map(|_| None).map_err(convert_io_error)
    }

    fn read_planes(&mut self, template: &FrameTemplate, plane_count: usize) -> Result<PictureStorage> {
        template.fill_buffer(plane_count, |output| {
            self.unread_bytes -= output.len();
            self.output.read_exact(output).map_err(convert_io_error)
        })
    }
}
