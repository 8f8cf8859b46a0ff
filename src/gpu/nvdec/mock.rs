//! A mock of NVIDIA's video decoding library, on any device. It looks each packet's picture up in a table.

#![allow(clippy::undocumented_unsafe_blocks)]

use std::collections::BTreeMap;
use std::ffi::{c_int, c_uint, c_void};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use bytemuck::Zeroable;
use parking_lot::RwLock;

use super::Nvdec;
use super::api::*;
use crate::gpu::{DeviceFrame, DeviceFramePool, Gpu, RawHandle, StreamContext};

const DECODE_ERROR_CONCEALED: c_uint = 9;
/// How many pictures the parser holds back in order to sort them.
const REORDER_DEPTH: usize = 4;

/// A video with 8-bit samples, whose surfaces have no padding.
pub struct MockVideo {
    pub gpu: Arc<Gpu>,
    pub size: [u32; 2],
    /// In display order, the last bytes of each packet and its NV12 picture.
    pub pictures: Vec<(Vec<u8>, Vec<u8>)>,
    pub damaged_index: Option<usize>,
    pub reports_damage: bool,
}

/// The library has no context argument, so only one test may use the mock.
static VIDEO: RwLock<Option<MockVideo>> = RwLock::new(None);
/// The numbers of decoders that have been created and destroyed since the mock was loaded.
pub static DECODER_COUNTS: [AtomicUsize; 2] = [const { AtomicUsize::new(0) }; 2];

struct Parser {
    parameters: ParserParameters,
    surface_count: c_int,
    next_surface: c_int,
    first_index: Option<usize>,
    /// The surface of each picture that has not been shown.
    pending_surfaces: BTreeMap<usize, c_int>,
}

#[derive(Default)]
struct Decoder {
    surface_pictures: BTreeMap<c_int, usize>,
    /// The surfaces that were decoded after the damaged picture.
    affected_surfaces: Option<Vec<c_int>>,
    mapping: Option<DeviceFrame>,
}

unsafe extern "C" fn get_memory(free_bytes: *mut usize, _: *mut usize) -> Status {
    unsafe { *free_bytes = 1 << 30 };
    0
}

unsafe extern "C" fn get_capabilities(capabilities: &mut Capabilities) -> Status {
    (capabilities.is_supported, capabilities.engine_count) = (1, 3);
    0
}

unsafe extern "C" fn create_parser(handle: &mut *mut Parser, parameters: *const ParserParameters) -> Status {
    let parameters = unsafe { parameters.read() };
    *handle = Box::into_raw(Box::new(Parser {
        parameters,
        surface_count: 0,
        next_surface: 0,
        first_index: None,
        pending_surfaces: BTreeMap::new(),
    }));
    0
}

unsafe extern "C" fn destroy_parser(_: Box<Parser>) -> Status {
    0
}

/// Returns `None` if a callback fails.
unsafe fn parse_packet(parser: &mut Parser, packet: &SourcePacket) -> Option<()> {
    let ParserParameters { user_data, on_sequence, on_decode, on_display, .. } = parser.parameters;
    let check_result = |result: c_int| (result > 0).then_some(result);
    let is_end = packet.flags & PACKET_END_OF_STREAM != 0;
    if !is_end {
        let (video, bytes) =
            (VIDEO.read(), unsafe { std::slice::from_raw_parts(packet.bytes, packet.byte_count as usize) });
        let MockVideo { size, pictures, .. } = video.as_ref()?;
        if parser.surface_count == 0 {
            let format = SequenceFormat {
                is_progressive: 1,
                min_surface_count: 16,
                coded_size: *size,
                display_area: [0, 0, size[0] as c_int, size[1] as c_int],
                chroma_format: CHROMA_420,
                ..Zeroable::zeroed()
            };
            parser.surface_count = check_result(unsafe { on_sequence?(user_data, &format) })?;
        }
        let picture_index = pictures.iter().position(|(suffix, _)| bytes.ends_with(suffix))?;
        // A picture that precedes the first lacks its references.
        (picture_index >= *parser.first_index.get_or_insert(picture_index)).then_some(())?;
        parser.next_surface = (parser.next_surface + 1) % parser.surface_count;
        // The size carries the picture's index to the decoder.
        let picture = PictureParameters {
            size_in_macroblocks: [picture_index as c_int, 0],
            surface_index: parser.next_surface,
        };
        check_result(unsafe { on_decode?(user_data, &picture) })?;
        parser.pending_surfaces.insert(picture_index, parser.next_surface);
    }
    while parser.pending_surfaces.len() > if is_end { 0 } else { REORDER_DEPTH } {
        check_result(unsafe { on_display?(user_data, &parser.pending_surfaces.pop_first()?.1) })?;
    }
    Some(())
}

unsafe extern "C" fn parse_video(parser: &mut Parser, packet: &SourcePacket) -> Status {
    unsafe { parse_packet(parser, packet) }.is_none().into()
}

unsafe extern "C" fn create_decoder(handle: &mut *mut Decoder, _: &DecoderParameters) -> Status {
    DECODER_COUNTS[0].fetch_add(1, Ordering::SeqCst);
    *handle = Box::into_raw(Box::default());
    0
}

unsafe extern "C" fn destroy_decoder(decoder: Box<Decoder>) -> Status {
    DECODER_COUNTS[1].fetch_add(decoder.mapping.is_none().into(), Ordering::SeqCst);
    0
}

unsafe extern "C" fn decode_picture(decoder: &mut Decoder, picture: &PictureParameters) -> Status {
    let picture_index = picture.size_in_macroblocks[0] as usize;
    decoder.surface_pictures.insert(picture.surface_index, picture_index);
    decoder.affected_surfaces.iter_mut().for_each(|surfaces| surfaces.push(picture.surface_index));
    if VIDEO.read().as_ref().is_some_and(|video| video.damaged_index == Some(picture_index)) {
        decoder.affected_surfaces = Some(Vec::new());
    }
    0
}

unsafe extern "C" fn get_decode_status(
    decoder: &Decoder,
    surface_index: c_int,
    result: &mut DecodeStatus,
) -> Status {
    let video = VIDEO.read();
    let Some(video) = video.as_ref().filter(|video| video.reports_damage) else { return ERROR_NOT_SUPPORTED };
    let is_damaged = video.damaged_index == Some(decoder.surface_pictures[&surface_index]);
    result.status = if is_damaged { DECODE_ERROR_CONCEALED } else { DECODE_SUCCESS };
    0
}

unsafe extern "C" fn map_surface(
    decoder: &mut Decoder,
    surface_index: c_int,
    address: &mut RawHandle,
    pitch: &mut c_uint,
    _: &MappingParameters,
) -> Status {
    let video = VIDEO.read();
    let Some(MockVideo { gpu, size, pictures, .. }) = video.as_ref().filter(|_| decoder.mapping.is_none())
    else {
        return 1;
    };
    let samples = &pictures[decoder.surface_pictures[&surface_index]].1;
    let mut context = StreamContext::new(gpu, &Arc::default(), gpu.base_timeout).unwrap();
    let fill = |bytes: &mut [u8]| {
        bytes.copy_from_slice(samples);
        bytes[0] ^= u8::from(decoder.affected_surfaces.iter().flatten().any(|&index| index == surface_index));
        Ok(())
    };
    let staging = crate::gpu::StagingPool::new(1);
    let frame = context.upload(&staging, &DeviceFramePool::new(samples.len()), None, fill).unwrap();
    context.synchronize().unwrap();
    (*address, *pitch) = (decoder.mapping.insert(frame).get_memory().raw, size[0]);
    0
}

unsafe extern "C" fn unmap_surface(decoder: &mut Decoder, _: RawHandle) -> Status {
    decoder.mapping.take().is_none().into()
}

impl MockVideo {
    /// Returns a library with three engines that decodes this video, and no earlier one.
    pub fn load_library(self) -> Nvdec {
        let resolve = |name: &str| {
            Some(match name {
                "cuMemGetInfo_v2" => get_memory as *const c_void,
                "cuvidGetDecoderCaps" => get_capabilities as _,
                "cuvidCreateVideoParser" => create_parser as _,
                "cuvidParseVideoData" => parse_video as _,
                "cuvidDestroyVideoParser" => destroy_parser as _,
                "cuvidCreateDecoder" => create_decoder as _,
                "cuvidDecodePicture" => decode_picture as _,
                "cuvidGetDecodeStatus" => get_decode_status as _,
                "cuvidMapVideoFrame64" => map_surface as _,
                "cuvidUnmapVideoFrame64" => unmap_surface as _,
                "cuvidDestroyDecoder" => destroy_decoder as _,
                _ => return None,
            })
        };
        DECODER_COUNTS.iter().for_each(|count| count.store(0, Ordering::SeqCst));
        let gpu = VIDEO.write().insert(self).gpu.clone();
        Nvdec { gpu, functions: Box::leak(Box::new(Functions::load(&resolve).unwrap())) }
    }
}
