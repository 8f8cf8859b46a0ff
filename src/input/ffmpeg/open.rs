//! Opens a file, in this process if possible and otherwise through ffmpeg, and decodes its first frame.

use super::damage::create_damage_error;
use super::decode::{Decoder, DecoderConfig, Timing};
use super::decoder_log::FrameInfo;
use super::metadata::{OpenRequest, StoredVideo, StreamMetadata, create_config, probe_compressed_file};
use super::open_library::open_in_process;
use super::packets::DecodingInfo;
use super::pixel_format::Repacking;
use super::seeking_decoder::SeekingDecoder;
use super::stream::{
    DecodedInput, DecodedStream, DecoderState, RandomAccess, SEEKABLE_CODECS, SEEKABLE_DEMUXERS,
};
use super::verified_decoder::FrameTemplate;
use super::{InputFile, PLACEHOLDER_FRAME_RATE, PacketIndex, ProcessScope, SharedTask};
use crate::CancellationToken;
use crate::error::{Result, fail};
use crate::input::{DecoderKind, InputOptions, StreamHeader};

pub fn open_decoded_input(request: &OpenRequest, cancellation: &CancellationToken) -> Result<DecodedInput> {
    let in_process = (request.decoder != DecoderKind::Ffmpeg).then(|| {
        let fallback_request = request.clone();
        let create_config =
            move |token: &_| Ok(start_program(&fallback_request, token)?.decoder.config.clone());
        open_in_process(request, Box::new(create_config), cancellation)
    });
    in_process.flatten().map_or_else(|| open_with_programs(request, cancellation), Ok)
}

/// A decoding ffmpeg that has logged its first frame.
struct StartedProgram {
    decoder: Decoder,
    first_frame: FrameInfo,
    metadata: StreamMetadata,
    header: StreamHeader,
}

fn start_program(request: &OpenRequest, cancellation: &CancellationToken) -> Result<StartedProgram> {
    let OpenRequest { path, stored, options, .. } = request;
    if options.filter.as_ref().is_some_and(|filter| filter.contains("showinfo")) {
        fail!(Usage, "the filter chain must not contain showinfo, whose output describes the decoded frames");
    }
    let (mut config, metadata) = match *stored {
        StoredVideo::Compressed(signature) => probe_compressed_file(request, signature, cancellation)?,
        StoredVideo::Uncompressed(header) => {
            let file = match header.is_y4m {
                true => {
                    // The rate may be the caller's, for a header without one.
                    let rate_option = header.frame_rate.map_or(String::new(), |rate| format!(" -r {rate}"));
                    InputFile::new(path.clone(), &format!("-f yuv4mpegpipe{rate_option}"))
                }
                false => InputFile::from_raw_format(path.clone(), header.format, header.frame_rate),
            };
            let config = create_config(file, request);
            (DecoderConfig { default_color: header.format.color, ..config }, StreamMetadata::default())
        }
    };
    let (mut decoder, first_frame) = start_decoder(&mut config, cancellation)?;
    if metadata.has_unknown_matrix.is_some_and(|has_matrix| has_matrix || first_frame.has_display_matrix)
        && options.filter.is_none()
        && !options.ignore_rotation
    {
        // ffmpeg applies the orientation before any filter.
        let options = InputOptions { filter: Some("null".into()), ..options.clone() };
        drop(decoder);
        let program = start_program(&OpenRequest { options, ..request.clone() }, cancellation)?;
        return Ok(StartedProgram {
            header: StreamHeader { is_rotated_by_decoder: true, ..program.header },
            ..program
        });
    }

    let has_timestamps = match stored {
        _ if stored.is_bitstream() => {
            first_frame.frame_rate.is_some_and(|rate| rate != PLACEHOLDER_FRAME_RATE)
        }
        StoredVideo::Compressed(_) => !config.is_image,
        StoredVideo::Uncompressed(header) => header.has_timestamps,
    };
    let frame_rate = first_frame.frame_rate.filter(|_| has_timestamps);
    decoder.config.timing = match (frame_rate, first_frame.time) {
        (Some(rate), _) if stored.is_bitstream() && config.filter.is_none() => Timing::ConstantRate(rate),
        (_, Some(time)) if has_timestamps => Timing::Stored(time),
        _ => Timing::Unknown,
    };
    let is_oriented = config.filter.is_some() && !options.ignore_rotation;
    let header = metadata.create_header(&first_frame, config.get_format(&first_frame)?.0, is_oriented);
    Ok(StartedProgram {
        decoder,
        first_frame,
        metadata,
        header: StreamHeader { frame_rate, has_timestamps, ..header },
    })
}

fn open_with_programs(request: &OpenRequest, cancellation: &CancellationToken) -> Result<DecodedInput> {
    let decoder_scope = ProcessScope::new(cancellation);
    let StartedProgram { decoder, first_frame, metadata, header } =
        start_program(request, &decoder_scope.token)?;
    let config = decoder.config.clone();
    let info = match request.options.filter {
        None => metadata.describe_decoding(&first_frame, header.frame_rate),
        Some(_) => DecodingInfo { frame_rate: header.frame_rate, ..DecodingInfo::default() },
    };
    let info = DecodingInfo { ignores_timestamps: request.stored.is_bitstream(), ..info };
    let (file, stream_index) = (config.file.clone(), config.stream_index);
    let list_packets = move |token: &_| PacketIndex::list(&file, stream_index, info, token);
    let lists_packets = header.is_compressed && !config.is_image;
    let packets = lists_packets.then(|| SharedTask::start(cancellation, list_packets)).transpose()?;

    let is_seekable = matches!(request.stored, StoredVideo::Compressed(signature) if SEEKABLE_DEMUXERS.contains(&signature.demuxers))
        && metadata.codec.as_deref().is_some_and(|codec| SEEKABLE_CODECS.contains(&codec))
        && config.can_trim
        && !config.skips_to_key_frame;
    let seek_config = config.clone();
    let random_access = is_seekable.then(|| RandomAccess {
        template: FrameTemplate::new(first_frame, header.format),
        start_decoder: Box::new(move |key_index, index, token| {
            Ok(Box::new(SeekingDecoder::start(&seek_config, key_index, index, token)?))
        }),
        open_demuxer: None,
    });
    let create_config = Box::new(move |_: &_| Ok(config.clone()));
    Ok(DecodedInput {
        stream: DecodedStream::new(header, packets, request.thread_count, random_access, create_config),
        codec: metadata.codec,
        decoder_version: decoder.version.clone(),
        state: DecoderState::Sequential(Box::new(decoder)),
        decoder_scope,
    })
}

/// Waits for the first frame. If that needs another repacking than `config` has, it corrects it and starts again.
fn start_decoder(
    config: &mut DecoderConfig,
    cancellation: &CancellationToken,
) -> Result<(Decoder, FrameInfo)> {
    let start = |config: &DecoderConfig| {
        let mut decoder = Decoder::start(config.clone(), 0, cancellation)?;
        let first_frame = decoder.peek_frame().map_err(|error| config.add_filter_check_advice(error))?;
        let Some(first_frame) = first_frame else {
            return Err(create_damage_error(0, ""));
        };
        Ok((decoder, first_frame))
    };
    let (decoder, first_frame) = start(config)?;
    match Repacking::select(&first_frame.pixel_format) {
        Ok(Repacking { filters, .. }) if filters != config.repacking_filters => {
            drop(decoder);
            config.repacking_filters = filters;
            start(config)
        }
        _ => Ok((decoder, first_frame)),
    }
}
