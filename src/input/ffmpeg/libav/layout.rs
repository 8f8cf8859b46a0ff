//! The byte offsets of the struct fields that we access, on 64-bit targets.
//!
//! FFmpeg keeps them within a major version. A test compares them with the headers of the `ffmpeg` on the PATH.

use std::ffi::{c_int, c_uint};
use std::marker::PhantomData;

use super::api::{Handle, Rational};

pub const ERROR_END_OF_FILE: c_int = -0x2046_4f45;
pub const ERROR_AGAIN: c_int = -libc::EAGAIN;
pub const NO_TIMESTAMP: i64 = i64::MIN;
pub const MEDIA_TYPE_VIDEO: c_int = 0;
pub const DISPOSITION_ATTACHED_PICTURE: c_int = 1 << 10;
pub const DISCARD_ALL: c_int = 48;
pub const SEEK_BACKWARD: c_int = 1;
pub const PACKET_CORRUPT_FLAG: u32 = 2;
pub const PACKET_DATA_NEW_EXTRADATA: c_int = 1;
pub const FRAME_CORRUPT_FLAG: c_int = 1;
pub const PICTURE_TYPE_NONE: c_int = 0;
pub const PICTURE_TYPE_INTRA: c_int = 1;
pub const FRAME_DATA_DISPLAY_MATRIX: c_int = 6;

/// The offset of a field of type `T`.
pub struct Field<T>(usize, PhantomData<fn() -> T>);

const fn at<T>(offset: usize) -> Field<T> {
    Field(offset, PhantomData)
}

impl<T> Field<T> {
    /// # Safety
    ///
    /// `object` must point to a live struct that has this field.
    pub unsafe fn read(&self, object: Handle) -> T {
        // SAFETY: the caller guarantees it.
        unsafe { object.byte_add(self.0).cast::<T>().read() }
    }

    /// # Safety
    ///
    /// As for [`Self::read`].
    pub unsafe fn write(&self, object: Handle, value: T) {
        // SAFETY: the caller guarantees it.
        unsafe { object.byte_add(self.0).cast::<T>().write(value) }
    }
}

/// `AVPacketSideData`.
#[repr(C)]
pub struct SideData {
    pub bytes: *const u8,
    pub byte_count: usize,
    pub kind: c_int,
}

pub const CONTAINER_STREAM_COUNT: Field<c_uint> = at(44);
pub const CONTAINER_STREAMS: Field<*const Handle> = at(48);
pub const PARAMETERS_MEDIA_TYPE: Field<c_int> = at(0);
pub const PARAMETERS_CODEC_ID: Field<c_int> = at(4);
pub const PARAMETERS_EXTRADATA: Field<*const u8> = at(16);
pub const PARAMETERS_EXTRADATA_SIZE: Field<c_int> = at(24);
/// The presentation and the decoding time.
pub const PACKET_TIMES: Field<[i64; 2]> = at(8);
pub const PACKET_BYTES: Field<*const u8> = at(24);
pub const PACKET_SIZE: Field<c_int> = at(32);
pub const PACKET_STREAM_INDEX: Field<c_int> = at(36);
pub const PACKET_FLAGS: Field<u32> = at(40);
pub const PACKET_DURATION: Field<i64> = at(64);
pub const CONTEXT_GET_BUFFER: Field<unsafe extern "C" fn(Handle, Handle, c_int) -> c_int> = at(408);
pub const FRAME_PLANES: Field<[*const u8; 3]> = at(0);
pub const FRAME_STRIDES: Field<[c_int; 3]> = at(64);
pub const FRAME_SIZE: Field<[c_int; 2]> = at(104);
pub const FRAME_PIXEL_FORMAT: Field<c_int> = at(116);
pub const FRAME_TIME: Field<i64> = at(136);
/// Of `AVFrameSideData`.
pub const FRAME_SIDE_DATA_BYTES: Field<*const [i32; 9]> = at(8);

/// The fields whose offsets differ between versions.
pub struct Layout {
    pub stream_parameters: Field<Handle>,
    pub stream_time_base: Field<Rational>,
    pub stream_disposition: Field<c_int>,
    pub stream_discard: Field<c_int>,
    /// Whether `side_data` and `side_data_count` belong to the stream, and not to its codec parameters.
    pub has_side_data_in_stream: bool,
    pub side_data: Field<*const SideData>,
    pub side_data_count: Field<c_int>,
    /// Unless it is set, FFmpeg 5 calls a `get_buffer2` on only one thread.
    pub context_thread_safe_callbacks: Option<Field<c_int>>,
    pub frame_picture_type: Field<c_int>,
    pub frame_flags: Field<c_int>,
    pub frame_error_flags: Field<c_int>,
    /// The range, primaries, transfer characteristics, matrix and chroma location.
    pub frame_color: Field<[c_int; 5]>,
    /// Each is a field and a mask.
    pub frame_key_flag: (Field<c_int>, c_int),
    pub frame_interlaced_flag: (Field<c_int>, c_int),
}

impl Layout {
    /// `version` is that of libavformat.
    pub fn select(version: c_uint) -> Option<&'static Self> {
        const FFMPEG_5: Layout = Layout {
            stream_parameters: at(208),
            stream_time_base: at(16),
            stream_disposition: at(48),
            stream_discard: at(52),
            has_side_data_in_stream: true,
            context_thread_safe_callbacks: Some(at(648)),
            frame_key_flag: (at(120), !0),
            frame_interlaced_flag: (at(188), !0),
            ..Layout::new(184, 124, 316, 376)
        };
        match (version >> 16, version >> 8 & 0xff) {
            _ if usize::BITS != 64 => None,
            (59, _) => Some(&FFMPEG_5),
            (60, 16..) => Some(const { &Self::new(176, 124, 316, 376) }),
            (61, _) => Some(const { &Self::new(32, 124, 292, 344) }),
            (62 | 63, _) => Some(const { &Self::new(32, 120, 276, 320) }),
            _ => None,
        }
    }

    /// The layout of FFmpeg 6.1 and later, from the offsets that have changed since.
    const fn new(side_data: usize, picture_type: usize, frame_flags: usize, error_flags: usize) -> Self {
        Self {
            stream_parameters: at(16),
            stream_time_base: at(32),
            stream_disposition: at(64),
            stream_discard: at(68),
            has_side_data_in_stream: false,
            side_data: at(side_data),
            side_data_count: at(side_data + 8),
            context_thread_safe_callbacks: None,
            frame_picture_type: at(picture_type),
            frame_flags: at(frame_flags),
            frame_error_flags: at(error_flags),
            frame_color: at(frame_flags + 4),
            frame_key_flag: (at(frame_flags), 1 << 1),
            frame_interlaced_flag: (at(frame_flags), 1 << 3),
        }
    }
}

#[test]
#[ignore = "needs ffmpeg with its shared libraries and headers, and clang"]
fn with_ffmpeg_the_layout_matches_the_headers() {
    let layout = super::Libav::load().expect("ffmpeg is linked to a supported libavformat").layout;
    let side_data = match layout.has_side_data_in_stream {
        true => ["AVStream, side_data", "AVStream, nb_side_data"],
        false => ["AVCodecParameters, coded_side_data", "AVCodecParameters, nb_coded_side_data"],
    };
    let mut offsets = vec![
        ("AVFormatContext, nb_streams", CONTAINER_STREAM_COUNT.0),
        ("AVFormatContext, streams", CONTAINER_STREAMS.0),
        ("AVCodecParameters, codec_type", PARAMETERS_MEDIA_TYPE.0),
        ("AVCodecParameters, codec_id", PARAMETERS_CODEC_ID.0),
        ("AVCodecParameters, extradata", PARAMETERS_EXTRADATA.0),
        ("AVCodecParameters, extradata_size", PARAMETERS_EXTRADATA_SIZE.0),
        ("AVPacket, data", PACKET_BYTES.0),
        ("AVPacket, pts", PACKET_TIMES.0),
        ("AVPacket, dts", PACKET_TIMES.0 + 8),
        ("AVPacket, size", PACKET_SIZE.0),
        ("AVPacket, stream_index", PACKET_STREAM_INDEX.0),
        ("AVPacket, flags", PACKET_FLAGS.0),
        ("AVPacket, duration", PACKET_DURATION.0),
        ("AVPacketSideData, size", std::mem::offset_of!(SideData, byte_count)),
        ("AVPacketSideData, type", std::mem::offset_of!(SideData, kind)),
        ("AVFrameSideData, data", FRAME_SIDE_DATA_BYTES.0),
        ("AVCodecContext, get_buffer2", CONTEXT_GET_BUFFER.0),
        ("AVFrame, data", FRAME_PLANES.0),
        ("AVFrame, linesize", FRAME_STRIDES.0),
        ("AVFrame, width", FRAME_SIZE.0),
        ("AVFrame, height", FRAME_SIZE.0 + 4),
        ("AVFrame, format", FRAME_PIXEL_FORMAT.0),
        ("AVFrame, pts", FRAME_TIME.0),
        ("AVFrame, pict_type", layout.frame_picture_type.0),
        ("AVFrame, flags", layout.frame_flags.0),
        ("AVFrame, decode_error_flags", layout.frame_error_flags.0),
        ("AVFrame, color_range", layout.frame_color.0),
        ("AVFrame, color_primaries", layout.frame_color.0 + 4),
        ("AVFrame, color_trc", layout.frame_color.0 + 8),
        ("AVFrame, colorspace", layout.frame_color.0 + 12),
        ("AVFrame, chroma_location", layout.frame_color.0 + 16),
        ("AVStream, codecpar", layout.stream_parameters.0),
        ("AVStream, time_base", layout.stream_time_base.0),
        ("AVStream, disposition", layout.stream_disposition.0),
        ("AVStream, discard", layout.stream_discard.0),
        (side_data[0], layout.side_data.0),
        (side_data[1], layout.side_data_count.0),
    ];
    offsets.extend(
        layout
            .context_thread_safe_callbacks
            .iter()
            .map(|field| ("AVCodecContext, thread_safe_callbacks", field.0)),
    );
    let mut constants = vec![
        ("AVERROR_EOF", ERROR_END_OF_FILE),
        ("AVERROR(EAGAIN)", ERROR_AGAIN),
        ("AVMEDIA_TYPE_VIDEO", MEDIA_TYPE_VIDEO),
        ("AV_DISPOSITION_ATTACHED_PIC", DISPOSITION_ATTACHED_PICTURE),
        ("AVDISCARD_ALL", DISCARD_ALL),
        ("AVSEEK_FLAG_BACKWARD", SEEK_BACKWARD),
        ("AV_PKT_FLAG_CORRUPT", PACKET_CORRUPT_FLAG as c_int),
        ("AV_PKT_DATA_NEW_EXTRADATA", PACKET_DATA_NEW_EXTRADATA),
        ("AV_FRAME_FLAG_CORRUPT", FRAME_CORRUPT_FLAG),
        ("AV_PICTURE_TYPE_NONE", PICTURE_TYPE_NONE),
        ("AV_PICTURE_TYPE_I", PICTURE_TYPE_INTRA),
        ("AV_FRAME_DATA_DISPLAYMATRIX", FRAME_DATA_DISPLAY_MATRIX),
    ];
    let ((key, key_mask), (interlaced, interlaced_mask)) =
        (&layout.frame_key_flag, &layout.frame_interlaced_flag);
    match key.0 == layout.frame_flags.0 {
        true => constants
            .extend([("AV_FRAME_FLAG_KEY", *key_mask), ("AV_FRAME_FLAG_INTERLACED", *interlaced_mask)]),
        false => offsets.extend([("AVFrame, key_frame", key.0), ("AVFrame, interlaced_frame", interlaced.0)]),
    }
    let mut source = "#include <libavcodec/avcodec.h>\n#include <libavformat/avformat.h>\n".to_owned();
    source.extend(
        offsets.iter().map(|(field, offset)| format!("_Static_assert(offsetof({field}) == {offset});\n")),
    );
    source.extend(constants.iter().map(|(name, value)| format!("_Static_assert({name} == {value});\n")));
    let file = tempfile::NamedTempFile::with_suffix(".c").unwrap();
    std::fs::write(&file, source).unwrap();
    let include_directory = which::which("ffmpeg").unwrap().with_file_name("../include");
    let mut clang = std::process::Command::new("clang-19");
    assert!(
        clang
            .args(["-w", "-fsyntax-only", "-I"])
            .arg(include_directory)
            .arg(file.path())
            .status()
            .unwrap()
            .success()
    );
}
