//! Distinguishes compressed from raw video by the first bytes of the file.

/// Number of leading bytes that [`detect_signature`] needs.
pub const PROBE_BYTES: usize = 1024;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum FileKind {
    Container,
    /// An elementary stream, which has no timestamps.
    Bitstream,
    /// A file of which only the first picture is read.
    Image,
    /// An HLS or DASH manifest: the only kind that refers to other files.
    Playlist,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Signature {
    /// Comma-separated demuxers that ffmpeg may use. None of them treats the file name as a pattern.
    pub demuxers: &'static str,
    pub kind: FileKind,
    /// Whether raw samples are very unlikely to match the signature.
    pub is_unambiguous: bool,
}

/// Byte offset, magic number, demuxer and kind. The first match applies.
const MAGIC_NUMBERS: [(usize, &[u8], &str, FileKind); 18] = [
    (4, b"ftyp", "mov", FileKind::Container),
    (4, b"styp", "mov", FileKind::Container),
    (4, b"moov", "mov", FileKind::Container),
    (4, b"mdat", "mov", FileKind::Container),
    (4, b"wide", "mov", FileKind::Container),
    (4, b"free", "mov", FileKind::Container),
    (0, b"\x1a\x45\xdf\xa3", "matroska", FileKind::Container),
    (8, b"WEBPVP8", "webp_pipe", FileKind::Image),
    (0, b"RIFF", "avi", FileKind::Container),
    (0, b"DKIF", "ivf", FileKind::Container),
    (0, b"OggS", "ogg", FileKind::Container),
    (0, b"FLV\x01", "flv", FileKind::Container),
    (0, b"nut/mult", "nut", FileKind::Container),
    (0, b"\x06\x0e\x2b\x34", "mxf", FileKind::Container),
    (0, b"\x30\x26\xb2\x75", "asf", FileKind::Container),
    (0, b"\0\0\x01\xba", "mpeg", FileKind::Container),
    (0, b"\x89PNG\r\n\x1a\n", "png_pipe", FileKind::Image),
    (0, b"#EXTM3U", "hls", FileKind::Playlist),
];

pub fn detect_signature(prefix: &[u8]) -> Option<Signature> {
    let has_magic =
        |offset: usize, magic: &[u8]| prefix.get(offset..).is_some_and(|rest| rest.starts_with(magic));
    if let Some(&(.., demuxers, kind)) =
        MAGIC_NUMBERS.iter().find(|(offset, magic, ..)| has_magic(*offset, magic))
    {
        return Some(Signature { demuxers, kind, is_unambiguous: true });
    }
    let text = prefix.strip_prefix("\u{feff}".as_bytes()).unwrap_or(prefix).trim_ascii_start();
    if text.starts_with(b"<") && text.windows(4).any(|window| window == b"<MPD") {
        return Some(Signature { demuxers: "dash", kind: FileKind::Playlist, is_unambiguous: true });
    }
    let has_ts_sync_bytes = |first_offset: usize, packet_size: usize| {
        (0..4).all(|packet| has_magic(first_offset + packet * packet_size, b"G"))
    };
    let (demuxers, kind) = if has_ts_sync_bytes(0, 188) || has_ts_sync_bytes(4, 192) {
        ("mpegts", FileKind::Container)
    } else if has_magic(0, b"\0\0\x01") || has_magic(0, b"\0\0\0\x01") {
        ("h264,hevc,vvc,mpegvideo,m4v,vc1", FileKind::Bitstream)
    } else if has_magic(0, b"\x12\0\x0a") {
        ("obu", FileKind::Bitstream)
    } else if has_magic(0, b"\xff\xd8\xff") {
        ("jpeg_pipe", FileKind::Image)
    } else if has_magic(0, b"II*\0") || has_magic(0, b"MM\0*") {
        ("tiff_pipe", FileKind::Image)
    } else {
        return None;
    };
    Some(Signature { demuxers, kind, is_unambiguous: false })
}
