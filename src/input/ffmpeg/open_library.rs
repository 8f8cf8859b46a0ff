//! Opens an ordinary MP4 or Matroska file in this process, without starting ffprobe or ffmpeg.

use std::fs::File;
use std::sync::Arc;

use super::decoder_log::FrameInfo;
use super::libav::{Demuxer, Libav, LibraryDecoder};
use super::metadata::{OpenRequest, StoredVideo, StreamMetadata, get_default_color, needs_strict_errors};
use super::pixel_format::Repacking;
use super::stream::{
    CreateConfig, DecodedInput, DecodedStream, DecoderState, OpenDemuxer, RandomAccess, SEEKABLE_CODECS,
    SEEKABLE_DEMUXERS,
};
use super::verified_decoder::{FrameTemplate, StrictDecoder, VerifiedDecoder};
use super::{PacketIndex, ProcessScope, SharedTask, aperture, image_item, probe};
use crate::CancellationToken;
use crate::input::StreamHeader;

/// Returns `None` for any file that needs more than a [`VerifiedDecoder`], and so for every error.
pub fn open_in_process(
    request: &OpenRequest,
    create_config: CreateConfig,
    cancellation: &CancellationToken,
) -> Option<DecodedInput> {
    let OpenRequest { path, stored: StoredVideo::Compressed(signature), options, thread_count, .. } =
        request.clone()
    else {
        return None;
    };
    let (container, format_name) = (File::open(&path).ok()?, signature.demuxers);
    if !SEEKABLE_DEMUXERS.contains(&format_name)
        || options.filter.is_some()
        || options.stream_index.unwrap_or(0) != 0
        || format_name == "mov" && image_item::ImageItem::find_primary(&container).is_some()
    {
        return None;
    }
    let libav = Libav::load()?;
    let open_demuxer = move || Demuxer::open(libav, &path, format_name);
    let mut demuxer = open_demuxer().ok()?;
    let codec = Some(demuxer.get_codec_name()).filter(|codec| SEEKABLE_CODECS.contains(codec))?;
    let dolby_vision_profile =
        demuxer.find_side_data("DOVI configuration record").and_then(|bytes| bytes.get(2));
    probe::check_dolby_vision_profile(dolby_vision_profile.map(|&profile| profile.into())).ok()?;
    let matrix: Option<[i32; 9]> =
        demuxer.find_side_data("Display Matrix").map(bytemuck::try_pod_read_unaligned).transpose().ok()?;
    let frame_rate = demuxer.find_frame_rate();

    let error_option = if needs_strict_errors(codec) { "err_detect=explode" } else { "" };
    let decoder_options = format!("threads={thread_count} flags=+unaligned {error_option}");
    let mut decoder = LibraryDecoder::open(demuxer, decoder_options.trim_end()).ok()?;
    let first_frame = decoder.decode_frame().ok()??;
    let first_frame = FrameInfo { frame_rate, ..first_frame };
    if decoder.get_display_matrix().is_some_and(|frame_matrix| Some(frame_matrix) != matrix)
        || !Repacking::select(&first_frame.pixel_format).ok()?.filters.is_empty()
    {
        return None;
    }
    let default_color = get_default_color(codec, decoder.get_chroma_location());
    let metadata = StreamMetadata {
        codec: Some(codec.into()),
        orientation: matrix.map(probe::convert_display_matrix).unwrap_or_default(),
        size: first_frame.size,
        margins: aperture::read_margins(&container, format_name, 0, first_frame.size),
        ..StreamMetadata::default()
    };
    let format = first_frame.get_tagged_format(default_color).ok()?.0;
    let header = StreamHeader {
        frame_rate,
        has_timestamps: true,
        ..metadata.create_header(&first_frame, format, false)
    };
    let info = Some(metadata.describe_decoding(&first_frame, frame_rate))
        .filter(|info| !info.may_have_field_packets)?;
    let list_packets = {
        let open_demuxer = open_demuxer.clone();
        move |token: &_| Ok(PacketIndex::from_packets(open_demuxer()?.list_packets(token)?, info))
    };
    let open_demuxer: OpenDemuxer = Arc::new(move |key_index, index| {
        let mut demuxer = open_demuxer()?;
        if key_index > 0 {
            demuxer.seek_key_frame(index.get_stored_time(key_index))?;
        }
        Ok(demuxer)
    });
    let random_access = RandomAccess {
        template: FrameTemplate::new(first_frame.clone(), format),
        open_demuxer: Some(open_demuxer.clone()),
        start_decoder: Box::new(move |key_index, index, _| {
            Ok(Box::new(LibraryDecoder::open(open_demuxer(key_index, index)?, decoder_options.trim_end())?))
        }),
    };
    let packets = SharedTask::start(cancellation, list_packets).ok()?;
    Some(DecodedInput {
        stream: DecodedStream::new(header, Some(packets), thread_count, Some(random_access), create_config),
        codec: metadata.codec,
        decoder_version: Some(libav.format_version()),
        state: DecoderState::Verified(VerifiedDecoder::from_first_frame(Box::new(decoder), first_frame)),
        decoder_scope: ProcessScope::new(cancellation),
    })
}
