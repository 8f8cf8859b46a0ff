//! Starts decoders at any frame of one video: at a key frame where that can be verified, and otherwise at frame 0.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use super::damage::create_damage_error;
use super::decode::{Decoder, DecoderConfig};
use super::libav::Demuxer;
use super::verified_decoder::{FrameTemplate, StrictDecoder, VerifiedDecoder};
use super::{HardwareReader, PacketIndex, ProcessScope, SharedTask};
use crate::CancellationToken;
use crate::error::Result;
use crate::input::StreamHeader;
use crate::input::frame_source::FrameResult;
use crate::input::reader_thread::ReaderThread;

/// The containers that store a presentation time for every frame, and an index of their key frames.
pub const SEEKABLE_DEMUXERS: [&str; 2] = ["mov", "matroska"];
/// The codecs in which each packet of such a container is one frame, and a key frame does not depend on earlier ones.
pub const SEEKABLE_CODECS: [&str; 9] =
    ["h264", "hevc", "av1", "vp9", "prores", "dnxhd", "ffv1", "mpeg2video", "mjpeg"];

/// Starts a decoder at or before a key frame.
pub type StartStrictDecoder =
    Box<dyn Fn(u64, &PacketIndex, &CancellationToken) -> Result<Box<dyn StrictDecoder>> + Send + Sync>;
/// Opens a demuxer whose next packet is a key frame.
pub type OpenDemuxer = Arc<dyn Fn(u64, &PacketIndex) -> Result<Demuxer> + Send + Sync>;
pub type CreateConfig = Box<dyn Fn(&CancellationToken) -> Result<DecoderConfig> + Send + Sync>;

/// How a stream is decoded from a key frame.
pub struct RandomAccess {
    pub template: FrameTemplate,
    pub start_decoder: StartStrictDecoder,
    /// Present if `start_decoder` decodes in this process. It is then also preferred for frame 0.
    pub open_demuxer: Option<OpenDemuxer>,
}

pub enum DecoderState {
    Unstarted,
    Hardware(HardwareReader),
    Verified(VerifiedDecoder),
    Sequential(Box<Decoder>),
}

/// A file whose decoder has produced its first frame.
pub struct DecodedInput {
    pub stream: DecodedStream,
    pub codec: Option<String>,
    /// The name and version of the decoder.
    pub decoder_version: Option<String>,
    pub state: DecoderState,
    /// It contains any process of `state`.
    pub decoder_scope: ProcessScope,
}

pub struct DecodedStream {
    pub header: StreamHeader,
    pub packets: Option<SharedTask<PacketIndex>>,
    /// The number of threads of each decoder.
    pub thread_count: usize,
    random_access: Option<RandomAccess>,
    /// Set once a verified decoder has failed.
    is_irregular: AtomicBool,
    create_config: CreateConfig,
    config: OnceLock<DecoderConfig>,
}

impl DecodedStream {
    /// `create_config` is called if ffmpeg has to decode from frame 0.
    pub fn new(
        header: StreamHeader,
        packets: Option<SharedTask<PacketIndex>>,
        thread_count: usize,
        random_access: Option<RandomAccess>,
        create_config: CreateConfig,
    ) -> Self {
        let (is_irregular, config) = (AtomicBool::new(false), OnceLock::new());
        Self { header, packets, thread_count, random_access, is_irregular, create_config, config }
    }

    /// Waits for the packet index.
    pub(super) fn get_random_access(&self) -> Option<(&RandomAccess, &PacketIndex)> {
        let access = self.random_access.as_ref().filter(|_| !self.is_irregular.load(Ordering::Relaxed))?;
        let index = self.packets.as_ref()?.wait().ok()?;
        // With an offset between the two, frames would match the wrong entries.
        index.compare_time(access.template.first_frame.time?, 0)?.is_eq().then_some((access, index))
    }

    /// The frames other than 0 at which a decoder can start. It is empty from the time that a verification fails.
    pub fn get_key_indices(&self) -> &[u64] {
        self.get_random_access().map_or(&[], |(_, index)| &index.key_indices)
    }

    /// Returns the last frame up to `frame_index` at which a decoder can start.
    pub fn find_key_frame(&self, frame_index: u64) -> u64 {
        let key_indices = self.get_key_indices();
        key_indices[..key_indices.partition_point(|&index| index <= frame_index)].last().copied().unwrap_or(0)
    }

    /// Starts a thread that reads from `first_index` on. `state` must not be past that frame, and `scope` must
    /// contain any process that it has.
    pub fn start_reader(
        self: &Arc<Self>,
        mut state: DecoderState,
        first_index: u64,
        scope: ProcessScope,
    ) -> Result<ReaderThread> {
        let (stream, token, cancellation) = (self.clone(), scope.token.clone(), scope.token.clone());
        let read_frame =
            move |frame_index, plane_count| stream.read_frame(&mut state, frame_index, plane_count, &token);
        ReaderThread::from_process(self.header, read_frame, first_index, scope, &cancellation)
    }

    fn read_frame(
        &self,
        state: &mut DecoderState,
        frame_index: u64,
        plane_count: usize,
        cancellation: &CancellationToken,
    ) -> FrameResult {
        match state {
            DecoderState::Sequential(decoder) => return decoder.read_frame(frame_index, plane_count),
            DecoderState::Hardware(reader) => {
                match reader.read_frame(self, frame_index, plane_count, cancellation) {
                    Some(result) => return result,
                    None => *state = DecoderState::Unstarted,
                }
            }
            _ => {}
        }
        match self.read_verified_frame(state, frame_index, plane_count, cancellation) {
            Some(Ok(frame)) => {
                return match state {
                    DecoderState::Verified(VerifiedDecoder { incomplete_index: Some(index), .. })
                        if frame.is_some() && plane_count > 0 =>
                    {
                        Err(create_damage_error(*index, ""))
                    }
                    _ => Ok(frame),
                };
            }
            Some(Err(_)) => {
                cancellation.check().map(|()| self.is_irregular.store(true, Ordering::Relaxed))?
            }
            None => {}
        }
        *state = DecoderState::Unstarted;
        let config = match self.config.get() {
            Some(config) => config,
            None => (self.create_config)(cancellation).map(|config| self.config.get_or_init(|| config))?,
        };
        *state =
            DecoderState::Sequential(Box::new(Decoder::start(config.clone(), frame_index, cancellation)?));
        self.read_frame(state, frame_index, plane_count, cancellation)
    }

    /// Returns `None` if the frame is to be decoded sequentially.
    fn read_verified_frame(
        &self,
        state: &mut DecoderState,
        frame_index: u64,
        plane_count: usize,
        cancellation: &CancellationToken,
    ) -> Option<FrameResult> {
        let (access, index) = self.get_random_access()?;
        if let DecoderState::Unstarted = state {
            let key_index = Some(self.find_key_frame(frame_index))
                .filter(|&index| index > 0 || access.open_demuxer.is_some())?;
            let decoder = (access.start_decoder)(key_index, index, cancellation);
            match decoder.and_then(|decoder| VerifiedDecoder::from_key_frame(decoder, key_index, index)) {
                Ok(decoder) => *state = DecoderState::Verified(decoder),
                Err(error) => return Some(Err(error)),
            }
        }
        let DecoderState::Verified(decoder) = state else { return None };
        Some(decoder.read_frame(frame_index, plane_count, (index, &access.template), cancellation))
    }
}
