//! Decodes a demuxer's packets on NVDEC, into device memory.

use std::sync::Arc;

use super::super::decoder_log::FrameInfo;
use super::super::libav::Demuxer;
use super::super::packets::DISCARD_FLAG;
use super::super::verified_decoder::{FrameTemplate, StrictDecoder};
use super::HardwareStream;
use crate::error::{Result, fail};
use crate::gpu::{NvdecDecoder, StreamContext, VideoCodec};
use crate::picture::PictureStorage;

/// What the decoders of one video pass on to each other.
pub struct Session {
    /// A packet is identified by its presentation time and its flags.
    decoder: NvdecDecoder<(Option<f64>, u32)>,
    context: StreamContext,
}

pub struct HardwareDecoder {
    stream: Arc<HardwareStream>,
    demuxer: Demuxer,
    /// `None` after an error.
    session: Option<Session>,
    bitstream_bytes: Vec<u8>,
    /// The presentation time of the first packet, once that has been sent.
    start_time: Option<f64>,
    has_ended: bool,
}

impl HardwareDecoder {
    /// The next packet of `demuxer` is a key frame.
    pub fn new(stream: &Arc<HardwareStream>, demuxer: Demuxer) -> Result<Self> {
        let (idle_session, format) = (stream.idle_sessions.lock().pop(), stream.template.format);
        let create_session = || -> Result<_> {
            let layout = [format.width, format.height, format.depth as usize];
            let decoder = NvdecDecoder::new(&stream.device.nvdec, stream.codec, layout);
            Ok(Session { decoder, context: stream.pictures.create_context()? })
        };
        Ok(Self {
            stream: stream.clone(),
            demuxer,
            session: Some(idle_session.map_or_else(create_session, Ok)?),
            bitstream_bytes: Vec::new(),
            start_time: None,
            has_ended: false,
        })
    }

    /// Sends the next packet, or the end of the stream.
    fn send_packet(&mut self, session: &mut Session) -> Result<()> {
        let is_first = self.start_time.is_none();
        let Some(packet) = self.demuxer.read_undamaged_packet(is_first)? else {
            self.has_ended = true;
            return session.decoder.send_packet(None);
        };
        let time = packet.presentation_time.unwrap_or(f64::NEG_INFINITY);
        // The leading pictures of an open GOP would be reported as damaged. In HEVC, no later picture refers to them.
        if time < *self.start_time.get_or_insert(time) && self.stream.codec == VideoCodec::Hevc {
            return Ok(());
        }
        self.stream.bitstream.convert_packet(
            self.demuxer.get_packet_bytes()?,
            is_first,
            &mut self.bitstream_bytes,
        )?;
        session.decoder.send_packet(Some((&self.bitstream_bytes, (packet.presentation_time, packet.flags))))
    }

    /// Calls `operation` with the session, which is not used again if that fails.
    fn use_session<T>(&mut self, operation: impl FnOnce(&mut Self, &mut Session) -> Result<T>) -> Result<T> {
        let Some(mut session) = self.session.take() else { fail!(Backend, "the decoder has failed") };
        operation(self, &mut session).inspect(|_| self.session = Some(session))
    }
}

impl StrictDecoder for HardwareDecoder {
    fn decode_frame(&mut self) -> Result<Option<FrameInfo>> {
        self.use_session(|this, session| {
            loop {
                match session.decoder.receive_picture(&session.context)? {
                    Some(_) if !session.decoder.is_picture_verified && !this.stream.device.is_required => {
                        fail!(Backend, "the driver does not report damaged frames")
                    }
                    Some((_, flags)) if flags & DISCARD_FLAG != 0 => {}
                    // The sequence header is that of the first frame, and the bitstream has checked the key frame.
                    Some((time, _)) => {
                        return Ok(Some(FrameInfo {
                            time,
                            is_intra: None,
                            ..this.stream.template.first_frame.clone()
                        }));
                    }
                    None if this.has_ended => return Ok(None),
                    None => this.send_packet(session)?,
                }
            }
        })
    }

    fn read_planes(&mut self, template: &FrameTemplate, plane_count: usize) -> Result<PictureStorage> {
        if plane_count == 0 {
            return template.fill_buffer(0, |_| Ok(()));
        }
        self.use_session(|this, Session { decoder, context }| {
            let surface = decoder.get_surface().expect("a frame has been decoded");
            let picture = this.stream.pictures.unpack_surface(context, surface, plane_count)?;
            Ok(PictureStorage::Device(Arc::new(picture)))
        })
    }
}

impl Drop for HardwareDecoder {
    fn drop(&mut self) {
        if let Some(mut session) = self.session.take()
            && session.context.synchronize().and_then(|()| session.decoder.reset()).is_ok()
        {
            self.stream.idle_sessions.lock().push(session);
        }
    }
}
