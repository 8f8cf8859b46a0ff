//! Decodes an indexed file on NVDEC, once its first frames have proved equal to those of the software decoder.
//!
//! After any error, the rest of the file is decoded in software.

mod bitstream;
mod decoder;

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;

use self::bitstream::Bitstream;
use self::decoder::{HardwareDecoder, Session};
use super::PacketIndex;
use super::stream::{DecodedStream, OpenDemuxer, RandomAccess};
use super::verified_decoder::{FrameTemplate, VerifiedDecoder};
use crate::CancellationToken;
use crate::error::{Error, Result, fail};
use crate::gpu::{Nvdec, VideoCodec};
use crate::input::frame_source::FrameResult;
use crate::input::memory_budget::MemoryBudget;
use crate::picture::{Chroma, DevicePicturePool, Frame};

/// The number of leading frames that are compared with the software decoder's. They include every picture type.
const VERIFIED_FRAME_COUNT: u64 = 8;

/// The GPU that decodes the inputs of one ladder.
pub struct DecodingDevice {
    nvdec: Nvdec,
    /// Whether the user has asked for it. Otherwise it joins the software decoders, and only for the codecs whose
    /// damage it reports.
    pub is_required: bool,
    /// For the frames that are decoded ahead.
    pub memory: Arc<MemoryBudget>,
}

impl DecodingDevice {
    pub fn new(nvdec: Nvdec, is_required: bool) -> Result<Arc<Self>> {
        // The scorer takes up to half of the device's memory.
        let memory = MemoryBudget::new(nvdec.get_free_memory()? as u64 / 4);
        Ok(Arc::new(Self { nvdec, is_required, memory }))
    }
}

/// What the hardware decoders of one video share.
pub struct HardwareStream {
    pub device: Arc<DecodingDevice>,
    /// The number of the GPU's engines for this video's codec.
    pub engine_count: usize,
    codec: VideoCodec,
    bitstream: Bitstream,
    template: FrameTemplate,
    open_demuxer: OpenDemuxer,
    pictures: Arc<DevicePicturePool>,
    idle_sessions: Mutex<Vec<Session>>,
    verification: OnceLock<Result<()>>,
    has_delivered_frame: AtomicBool,
    failure: OnceLock<Error>,
}

impl HardwareStream {
    /// Fails with the reason if `stream` is to be decoded in software.
    pub fn new(stream: &DecodedStream, device: &Arc<DecodingDevice>) -> Result<Arc<Self>> {
        let Some((RandomAccess { template, open_demuxer: Some(open_demuxer), .. }, index)) =
            stream.get_random_access()
        else {
            fail!(Input, "it is not an indexed file that is decoded in process");
        };
        let (demuxer, format) = (open_demuxer(0, index)?, template.format);
        let codec_name = demuxer.get_codec_name();
        let (Ok(codec), Chroma::Yuv420) = (codec_name.parse(), format.chroma) else {
            fail!(Input, "it is {codec_name} in {format}, not H.264, HEVC, VP9 or AV1 in 4:2:0");
        };
        if !device.is_required && !VideoCodec::has_decode_status(codec) {
            fail!(Backend, "the driver does not report damaged frames of {codec_name}");
        }
        // Decoders replace a missing reference frame differently, and do not all report it.
        if index.has_time_gap() {
            fail!(Input, "its frame rate varies, so packets may be missing");
        }
        Ok(Arc::new(Self {
            device: device.clone(),
            engine_count: device.nvdec.count_engines(codec, format.depth)?,
            codec,
            bitstream: Bitstream::new(codec, demuxer.get_codec_configuration())?,
            template: template.clone(),
            open_demuxer: open_demuxer.clone(),
            pictures: DevicePicturePool::new(&device.nvdec.gpu, format),
            idle_sessions: Mutex::default(),
            verification: OnceLock::new(),
            has_delivered_frame: AtomicBool::new(false),
            failure: OnceLock::new(),
        }))
    }

    pub fn has_delivered_frame(&self) -> bool {
        self.has_delivered_frame.load(Ordering::Relaxed)
    }

    /// The error from which on the video is decoded in software.
    pub fn get_failure(&self) -> Option<&Error> {
        self.failure.get()
    }

    fn start_decoder(self: &Arc<Self>, key_index: u64, index: &PacketIndex) -> Result<VerifiedDecoder> {
        let decoder = HardwareDecoder::new(self, (self.open_demuxer)(key_index, index)?)?;
        VerifiedDecoder::from_key_frame(Box::new(decoder), key_index, index)
    }

    fn verify_first_frames(self: &Arc<Self>, access: &RandomAccess, index: &PacketIndex) -> Result<()> {
        // The result serves all readers, so the cancellation of one must not end this.
        let token = CancellationToken::new();
        let software = VerifiedDecoder::from_key_frame((access.start_decoder)(0, index, &token)?, 0, index)?;
        let mut decoders = [software, self.start_decoder(0, index)?];
        let mut samples = [(); 2].map(|()| vec![0; self.template.format.frame_bytes()]);
        for frame_index in 0..VERIFIED_FRAME_COUNT {
            for (decoder, bytes) in decoders.iter_mut().zip(&mut samples) {
                let frame = decoder.read_frame(frame_index, 3, (index, &self.template), &token)?;
                frame.map_or(Ok(()), |Frame { storage, format, .. }| storage.read(format, 0, bytes))?;
            }
            if samples[0] != samples[1] {
                fail!(Backend, "frame {frame_index} differs from that of the software decoder");
            }
        }
        Ok(())
    }
}

/// Reads consecutive frames of one video from one hardware decoder.
pub struct HardwareReader {
    stream: Arc<HardwareStream>,
    decoder: Option<VerifiedDecoder>,
}

impl HardwareReader {
    pub fn new(stream: &Arc<HardwareStream>) -> Self {
        Self { stream: stream.clone(), decoder: None }
    }

    /// Returns `None` if this frame and all later ones are to be decoded in software.
    pub fn read_frame(
        &mut self,
        source: &DecodedStream,
        frame_index: u64,
        plane_count: usize,
        cancellation: &CancellationToken,
    ) -> Option<FrameResult> {
        let (access, index) = source.get_random_access().filter(|_| self.stream.get_failure().is_none())?;
        let (stream, decoder) = (&self.stream, &mut self.decoder);
        let mut read_frame = || {
            // This comes first, so that its session is reused and the creation of other decoders does not delay it.
            stream.verification.get_or_init(|| stream.verify_first_frames(access, index)).clone()?;
            let decoder = match decoder {
                Some(decoder) => decoder,
                None => decoder.insert(stream.start_decoder(source.find_key_frame(frame_index), index)?),
            };
            decoder.read_frame(frame_index, plane_count, (index, &stream.template), cancellation)
        };
        match read_frame() {
            Err(error) if !cancellation.is_cancelled() => {
                stream.failure.get_or_init(|| error);
                None
            }
            result => Some(result.inspect(|_| stream.has_delivered_frame.store(true, Ordering::Relaxed))),
        }
    }
}
