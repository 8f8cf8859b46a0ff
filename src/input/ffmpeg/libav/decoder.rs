//! Decodes a demuxer's packets through libavcodec.

use std::ptr::null_mut;

use super::super::decoder_log::{FrameInfo, parse_color_tags};
use super::super::pixel_format::Repacking;
use super::super::verified_decoder::{FrameTemplate, StrictDecoder};
use super::api::{Handle, Rational, call, check_handle, check_status, read_name};
use super::layout::*;
use super::{Demuxer, undecoded_blocks};
use crate::error::{Result, fail};
use crate::picture::{ChromaLocation, Format, MAX_PIXELS, PictureStorage};

pub struct LibraryDecoder {
    demuxer: Demuxer,
    context: Handle,
    /// The last frame that was decoded.
    frame: Handle,
    has_sent_packet: bool,
    /// Whether its buffers get the markers that reveal undecoded blocks.
    has_markers: bool,
}

// SAFETY: libavcodec's objects may move between threads, and no pointer to them is shared.
unsafe impl Send for LibraryDecoder {}

impl LibraryDecoder {
    /// `options` are space-separated `KEY=VALUE` pairs of libavcodec's options.
    pub fn open(demuxer: Demuxer, options: &str) -> Result<Self> {
        let (libav, Rational(numerator, denominator)) = (demuxer.libav, demuxer.get_time_base());
        let options = format!(
            "pkt_timebase={numerator}/{denominator} max_pixels={MAX_PIXELS} log_level_offset={} {options}",
            demuxer.monitor.get_level_offset()
        );
        let has_markers = demuxer.get_codec_name() == "hevc";
        let mut decoder =
            Self { demuxer, context: null_mut(), frame: null_mut(), has_sent_packet: false, has_markers };
        let Demuxer { parameters, ref monitor, .. } = decoder.demuxer;
        // SAFETY: the parameters are live, and each new object is checked before it is used.
        monitor.capture_messages(|| unsafe {
            let codec = call!(libav, avcodec_find_decoder(PARAMETERS_CODEC_ID.read(parameters)));
            let codec = check_handle("avcodec_find_decoder", codec)?;
            decoder.frame = check_handle("av_frame_alloc", call!(libav, av_frame_alloc()))?;
            decoder.context =
                check_handle("avcodec_alloc_context3", call!(libav, avcodec_alloc_context3(codec)))?;
            check_status(
                "copying parameters",
                call!(libav, avcodec_parameters_to_context(decoder.context, parameters)),
            )?;
            if has_markers {
                undecoded_blocks::mark_new_buffers(libav, decoder.context);
            }
            let open = |options| call!(libav, avcodec_open2(decoder.context, codec, options));
            check_status("avcodec_open2", libav.functions.call_with_options(&options, open))
        })?;
        Ok(decoder)
    }

    /// Sends the next packet, or the end of the stream.
    fn send_packet(&mut self) -> Result<()> {
        let is_first = !std::mem::replace(&mut self.has_sent_packet, true);
        let packet = self.demuxer.read_undamaged_packet(is_first)?;
        let (demuxer, packet) = (&self.demuxer, packet.map_or(null_mut(), |_| self.demuxer.packet));
        // SAFETY: the context and the packet are live.
        let send = || unsafe { call!(demuxer.libav, avcodec_send_packet(self.context, packet)) };
        check_status("avcodec_send_packet", demuxer.monitor.capture_messages(send))
    }

    fn describe_frame(&self) -> Result<FrameInfo> {
        let (Demuxer { libav, container, stream, .. }, frame) = (&self.demuxer, self.frame);
        let layout = libav.layout;
        // SAFETY: the frame, the container and the stream are live, and all names are static.
        unsafe {
            if layout.frame_flags.read(frame) & FRAME_CORRUPT_FLAG != 0
                || layout.frame_error_flags.read(frame) != 0
            {
                fail!(Input, "a frame is corrupt");
            }
            let has_flag = |(field, mask): &(Field<_>, i32)| field.read(frame) & mask != 0i32;
            let [range, primaries, transfer, matrix, _] = layout.frame_color.read(frame);
            let picture_type = layout.frame_picture_type.read(frame);
            let color_names = [
                call!(libav, av_color_range_name(range)),
                call!(libav, av_color_space_name(matrix)),
                call!(libav, av_color_primaries_name(primaries)),
                call!(libav, av_color_transfer_name(transfer)),
            ];
            Ok(FrameInfo {
                time: self.demuxer.convert_to_seconds(FRAME_TIME.read(frame)),
                pixel_format: read_name(call!(libav, av_get_pix_fmt_name(FRAME_PIXEL_FORMAT.read(frame))))
                    .into(),
                size: FRAME_SIZE.read(frame).map(|side| side as usize),
                pixel_aspect_ratio: call!(libav, av_guess_sample_aspect_ratio(*container, *stream, frame))
                    .to_f64(),
                is_interlaced: has_flag(&layout.frame_interlaced_flag),
                is_key_frame: has_flag(&layout.frame_key_flag),
                is_intra: (picture_type != PICTURE_TYPE_NONE).then_some(picture_type == PICTURE_TYPE_INTRA),
                color: parse_color_tags(color_names.map(|name| read_name(name))),
                ..FrameInfo::default()
            })
        }
    }

    /// Fills `output` with the leading planes of the last frame.
    fn copy_samples(&self, output: &mut [u8]) -> Result<()> {
        let frame = self.describe_frame()?;
        if !Repacking::select(&frame.pixel_format)?.filters.is_empty() {
            fail!(Input, "{} is not planar", frame.pixel_format);
        }
        let format = frame.get_planar_format()?.0;
        // SAFETY: the frame is live.
        let (planes, strides) = unsafe { (FRAME_PLANES.read(self.frame), FRAME_STRIDES.read(self.frame)) };
        let byte_count = output.len();
        for plane in (0..format.planes()).take_while(|&plane| format.plane_offset(plane) < byte_count) {
            let rows = output[format.plane_bytes(plane..plane + 1)].chunks_exact_mut(format.row_bytes(plane));
            for (row_index, row) in (0..).zip(rows) {
                // SAFETY: `format` is derived from this frame's size and pixel format.
                row.copy_from_slice(unsafe {
                    std::slice::from_raw_parts(
                        planes[plane].offset(row_index * strides[plane] as isize),
                        row.len(),
                    )
                });
            }
        }
        Ok(())
    }

    /// The chroma location of the last frame.
    pub fn get_chroma_location(&self) -> Option<ChromaLocation> {
        let libav = self.demuxer.libav;
        // SAFETY: the frame is live, and the name is static.
        unsafe {
            read_name(call!(libav, av_chroma_location_name(libav.layout.frame_color.read(self.frame)[4])))
        }
        .parse()
        .ok()
    }

    /// The display matrix of the last frame.
    pub fn get_display_matrix(&self) -> Option<[i32; 9]> {
        // SAFETY: the frame is live, and side data of this type holds nine integers.
        unsafe {
            let side_data =
                call!(self.demuxer.libav, av_frame_get_side_data(self.frame, FRAME_DATA_DISPLAY_MATRIX));
            (!side_data.is_null()).then(|| FRAME_SIDE_DATA_BYTES.read(side_data).read_unaligned())
        }
    }
}

impl StrictDecoder for LibraryDecoder {
    fn is_frame_incomplete(&self, format: Format) -> bool {
        // SAFETY: the frame is live, and has that format.
        self.has_markers && unsafe { undecoded_blocks::has_undecoded_block(self.frame, format.row_bytes(0)) }
    }

    fn decode_frame(&mut self) -> Result<Option<FrameInfo>> {
        loop {
            let Demuxer { libav, monitor, .. } = &self.demuxer;
            // SAFETY: the context and the frame are live.
            let status = monitor.capture_messages(|| unsafe {
                call!(libav, avcodec_receive_frame(self.context, self.frame))
            });
            if monitor.has_damage() {
                fail!(Input, "the log reports damage");
            }
            match status {
                ERROR_END_OF_FILE => return Ok(None),
                ERROR_AGAIN => self.send_packet()?,
                _ => {
                    return check_status("avcodec_receive_frame", status)
                        .and_then(|()| self.describe_frame())
                        .map(Some);
                }
            }
        }
    }

    fn read_planes(&mut self, template: &FrameTemplate, plane_count: usize) -> Result<PictureStorage> {
        template.fill_buffer(plane_count, |output| self.copy_samples(output))
    }
}

impl Drop for LibraryDecoder {
    fn drop(&mut self) {
        // SAFETY: each pointer is null or owned.
        self.demuxer.monitor.capture_messages(|| unsafe {
            call!(self.demuxer.libav, av_frame_free(&mut self.frame));
            call!(self.demuxer.libav, avcodec_free_context(&mut self.context));
        });
    }
}
