//! The functions and structs of NVIDIA's video decoding library. A test compares the layouts with its headers.

use std::ffi::{c_int, c_uint, c_ulong};
use std::sync::OnceLock;

use bytemuck::Zeroable;

use crate::error::{Result, fail};
use crate::gpu::RawHandle;
use crate::platform;
use crate::platform::function_table::{find_symbol, function_table, load_library, resolve_by_name};

/// A `CUresult`.
pub type Status = c_uint;
/// Its first argument is `ParserParameters::user_data`. It returns 0 for a failure.
pub type Callback<T> = Option<unsafe extern "C" fn(RawHandle, *const T) -> c_int>;

pub const ERROR_NOT_SUPPORTED: Status = 801;
pub const CHROMA_420: c_uint = 1;
pub const SURFACE_NV12: c_uint = 0;
pub const SURFACE_P016: c_uint = 1;
pub const CREATE_PREFER_CUVID: c_ulong = 4;
pub const PACKET_END_OF_STREAM: c_ulong = 1;
pub const PACKET_END_OF_PICTURE: c_ulong = 8;
pub const DECODE_INVALID: c_uint = 0;
pub const DECODE_IN_PROGRESS: c_uint = 1;
pub const DECODE_SUCCESS: c_uint = 2;

/// A `cudaVideoCodec`.
#[derive(Clone, Copy, Debug, PartialEq, strum::EnumString)]
#[strum(serialize_all = "lowercase")]
pub enum VideoCodec {
    H264 = 4,
    Hevc = 8,
    Vp9 = 10,
    Av1 = 11,
}

impl VideoCodec {
    /// Whether its packets consist of NAL units. Only such a stream is shown in another order than it is stored.
    pub fn has_nal_units(self) -> bool {
        matches!(self, Self::H264 | Self::Hevc)
    }

    /// Whether `cuvidGetDecodeStatus` reports its damaged pictures.
    pub fn has_decode_status(self) -> bool {
        matches!(self, Self::H264 | Self::Hevc)
    }
}

/// `CUVIDDECODECAPS`.
#[derive(Zeroable)]
#[repr(C)]
pub struct Capabilities {
    pub codec: c_uint,
    pub chroma_format: c_uint,
    pub depth_minus_8: c_uint,
    pub reserved: [c_uint; 3],
    pub is_supported: u8,
    pub engine_count: u8,
    pub unused: [c_uint; 15],
}

/// `CUVIDEOFORMAT`.
#[derive(Clone, Copy, Debug, PartialEq, Zeroable)]
#[repr(C)]
pub struct SequenceFormat {
    pub codec: c_uint,
    pub frame_rate: [c_uint; 2],
    pub is_progressive: u8,
    /// Of luma and of chroma.
    pub depths_minus_8: [u8; 2],
    pub min_surface_count: u8,
    pub coded_size: [c_uint; 2],
    /// The left, top, right and bottom edge.
    pub display_area: [c_int; 4],
    pub chroma_format: c_uint,
    pub unused: [c_uint; 5],
}

/// `CUVIDDECODECREATEINFO`.
#[derive(Zeroable)]
#[repr(C)]
pub struct DecoderParameters {
    pub coded_size: [c_ulong; 2],
    pub surface_count: c_ulong,
    pub codec: c_uint,
    pub chroma_format: c_uint,
    pub flags: c_ulong,
    pub depth_minus_8: c_ulong,
    pub unused_limits: [c_ulong; 4],
    pub display_area: [i16; 4],
    pub output_format: c_uint,
    pub deinterlace_mode: c_uint,
    pub output_size: [c_ulong; 2],
    pub output_surface_count: c_ulong,
    pub context_lock: RawHandle,
    pub output_area: [i16; 4],
    pub unused: [c_ulong; 5],
}

/// `CUVIDPARSERPARAMS`.
#[repr(C)]
#[derive(Default)]
pub struct ParserParameters {
    pub codec: c_uint,
    pub surface_count: c_uint,
    pub clock_rate: c_uint,
    pub error_threshold: c_uint,
    pub max_display_delay: c_uint,
    pub reserved: [c_uint; 5],
    pub user_data: RawHandle,
    pub on_sequence: Callback<SequenceFormat>,
    pub on_decode: Callback<PictureParameters>,
    /// Its argument is a `CUVIDPARSERDISPINFO`, which starts with the surface index.
    pub on_display: Callback<c_int>,
    pub unused: [RawHandle; 8],
}

/// `CUVIDSOURCEDATAPACKET`.
#[repr(C)]
pub struct SourcePacket {
    pub flags: c_ulong,
    pub byte_count: c_ulong,
    pub bytes: *const u8,
    pub timestamp: i64,
}

/// The start of `CUVIDPICPARAMS`, which the parser fills for the decoder.
#[repr(C)]
pub struct PictureParameters {
    pub size_in_macroblocks: [c_int; 2],
    pub surface_index: c_int,
}

/// `CUVIDPROCPARAMS`.
#[derive(Zeroable)]
#[repr(C)]
pub struct MappingParameters {
    pub is_progressive: c_int,
    pub unused_input: [c_uint; 13],
    pub stream: RawHandle,
    pub unused: [u64; 25],
}

/// `CUVIDGETDECODESTATUS`.
#[derive(Zeroable)]
#[repr(C)]
pub struct DecodeStatus {
    pub status: c_uint,
    pub reserved: [c_uint; 31],
    pub reserved_pointers: [RawHandle; 8],
}

function_table! {
    Functions, resolve_by_name;
    fn cuMemGetInfo_v2(*mut usize, *mut usize) -> Status;
    fn cuvidGetDecoderCaps(*mut Capabilities) -> Status;
    fn cuvidCreateVideoParser(*mut RawHandle, *mut ParserParameters) -> Status;
    fn cuvidParseVideoData(RawHandle, *mut SourcePacket) -> Status;
    fn cuvidDestroyVideoParser(RawHandle) -> Status;
    fn cuvidCreateDecoder(*mut RawHandle, *mut DecoderParameters) -> Status;
    fn cuvidDecodePicture(RawHandle, *const PictureParameters) -> Status;
    fn cuvidGetDecodeStatus(RawHandle, c_int, *mut DecodeStatus) -> Status;
    fn cuvidMapVideoFrame64(RawHandle, c_int, *mut RawHandle, *mut c_uint, *mut MappingParameters) -> Status;
    fn cuvidUnmapVideoFrame64(RawHandle, RawHandle) -> Status;
    fn cuvidDestroyDecoder(RawHandle) -> Status;
}

pub fn load_functions() -> Result<&'static Functions> {
    static FUNCTIONS: OnceLock<Result<Functions>> = OnceLock::new();
    let load = || {
        let advice = "install NVIDIA's driver with its video decoding library";
        let libraries =
            [platform::NVDEC_LIBRARY, platform::CUDA_LIBRARY].map(|name| load_library(&[name], advice));
        let libraries = libraries.into_iter().collect::<Result<Vec<_>>>()?;
        Functions::load(&|name| libraries.iter().find_map(|library| find_symbol(library, name)))
    };
    FUNCTIONS.get_or_init(load).as_ref().map_err(Clone::clone)
}

pub fn check_status(operation: &str, status: Status) -> Result<()> {
    if status != 0 {
        fail!(Backend, "{operation} failed with status {status}");
    }
    Ok(())
}

/// Calls one of the [`Functions`], and converts its status into a `Result`.
macro_rules! call {
    ($functions:expr, $function:ident($($argument:expr),*)) => {
        // SAFETY: the handles are live, and each pointer refers to a local or to the argument of a callback.
        check_status(stringify!($function), unsafe { ($functions.$function.pointer)($($argument),*) })
    };
}
pub(super) use call;

#[test]
#[ignore = "needs clang and the ffnvcodec headers"]
fn with_clang_the_nvdec_layouts_match_the_headers() {
    let mut conditions = vec![
        format!(
            "offsetof(CUVIDPICPARAMS, CurrPicIdx) == {}",
            std::mem::offset_of!(PictureParameters, surface_index)
        ),
        "offsetof(CUVIDPARSERDISPINFO, picture_index) == 0".into(),
    ];
    macro_rules! add_structs {
        ($($rust_struct:ident = $c_struct:ident { $($field:ident = $c_field:ident),* })*) => {$(
            conditions.push(format!("sizeof({}) == {}", stringify!($c_struct), size_of::<$rust_struct>()));
            $(conditions.push(format!(
                "offsetof({}) == {}", stringify!($c_struct, $c_field), std::mem::offset_of!($rust_struct, $field)
            ));)*
        )*};
    }
    add_structs! {
        Capabilities = CUVIDDECODECAPS {
            chroma_format = eChromaFormat, depth_minus_8 = nBitDepthMinus8, is_supported = bIsSupported,
            engine_count = nNumNVDECs
        }
        SequenceFormat = CUVIDEOFORMAT {
            is_progressive = progressive_sequence, depths_minus_8 = bit_depth_luma_minus8,
            min_surface_count = min_num_decode_surfaces, coded_size = coded_width, display_area = display_area,
            chroma_format = chroma_format
        }
        DecoderParameters = CUVIDDECODECREATEINFO {
            surface_count = ulNumDecodeSurfaces, codec = CodecType, chroma_format = ChromaFormat,
            flags = ulCreationFlags, depth_minus_8 = bitDepthMinus8, display_area = display_area,
            output_format = OutputFormat, output_size = ulTargetWidth, output_surface_count = ulNumOutputSurfaces
        }
        ParserParameters = CUVIDPARSERPARAMS {
            surface_count = ulMaxNumDecodeSurfaces, max_display_delay = ulMaxDisplayDelay, user_data = pUserData,
            on_sequence = pfnSequenceCallback, on_decode = pfnDecodePicture, on_display = pfnDisplayPicture
        }
        SourcePacket = CUVIDSOURCEDATAPACKET { byte_count = payload_size, bytes = payload }
        MappingParameters = CUVIDPROCPARAMS { is_progressive = progressive_frame, stream = output_stream }
        DecodeStatus = CUVIDGETDECODESTATUS { status = decodeStatus }
    }
    let constants = [
        ("cudaVideoCodec_H264", VideoCodec::H264 as c_ulong),
        ("cudaVideoCodec_HEVC", VideoCodec::Hevc as c_ulong),
        ("cudaVideoCodec_VP9", VideoCodec::Vp9 as c_ulong),
        ("cudaVideoCodec_AV1", VideoCodec::Av1 as c_ulong),
        ("cudaVideoChromaFormat_420", CHROMA_420.into()),
        ("cudaVideoSurfaceFormat_NV12", SURFACE_NV12.into()),
        ("cudaVideoSurfaceFormat_P016", SURFACE_P016.into()),
        ("cudaVideoCreate_PreferCUVID", CREATE_PREFER_CUVID),
        ("CUVID_PKT_ENDOFSTREAM", PACKET_END_OF_STREAM),
        ("CUVID_PKT_ENDOFPICTURE", PACKET_END_OF_PICTURE),
        ("cuvidDecodeStatus_Invalid", DECODE_INVALID.into()),
        ("cuvidDecodeStatus_InProgress", DECODE_IN_PROGRESS.into()),
        ("cuvidDecodeStatus_Success", DECODE_SUCCESS.into()),
    ];
    conditions.extend(constants.map(|(name, value)| format!("{name} == {value}")));
    let mut source = "#include <stddef.h>\n#include <ffnvcodec/dynlink_loader.h>\n".to_owned();
    source.extend(conditions.iter().map(|condition| format!("_Static_assert({condition});\n")));
    crate::gpu::tests::run_clang("-w -x c -fsyntax-only", &source).unwrap();
    assert_eq!(ERROR_NOT_SUPPORTED, cudarc::driver::sys::CUresult::CUDA_ERROR_NOT_SUPPORTED as Status);
}
