//! Converts a container's packets to the bitstream that a hardware decoder parses, and inspects their headers.

use std::sync::OnceLock;

use crate::error::{Error, ErrorKind, Result, fail};
use crate::gpu::VideoCodec;

const START_CODE: [u8; 4] = [0, 0, 0, 1];
const AV1_TEMPORAL_DELIMITER: [u8; 2] = [0x12, 0];

fn create_syntax_error() -> Error {
    ErrorKind::Input.because("a packet or the codec configuration is malformed")
}

/// Removes `byte_count` bytes from the start of `bytes`.
fn take_bytes<'a>(bytes: &mut &'a [u8], byte_count: usize) -> Result<&'a [u8]> {
    bytes.split_off(..byte_count).ok_or_else(create_syntax_error)
}

/// Removes a big-endian integer.
fn take_integer(bytes: &mut &[u8], byte_count: usize) -> Result<usize> {
    Ok(take_bytes(bytes, byte_count)?.iter().fold(0, |value, &byte| value << 8 | usize::from(byte)))
}

/// Removes a NAL unit, which a length of `length_bytes` precedes.
fn take_unit<'a>(bytes: &mut &'a [u8], length_bytes: usize) -> Result<&'a [u8]> {
    take_integer(bytes, length_bytes).and_then(|length| take_bytes(bytes, length))
}

/// Removes a little-endian base-128 integer.
fn take_leb128(bytes: &mut &[u8]) -> Result<usize> {
    let last_index =
        bytes.iter().take(8).position(|byte| byte & 0x80 == 0).ok_or_else(create_syntax_error)?;
    Ok(take_bytes(bytes, last_index + 1)?
        .iter()
        .rfold(0, |value, byte| value << 7 | usize::from(byte & 0x7f)))
}

/// What the decoders of one video share.
pub struct Bitstream {
    codec: VideoCodec,
    /// The size of each NAL unit's length.
    length_bytes: usize,
    /// The parameter sets of the codec configuration, with start codes.
    parameter_sets: Vec<u8>,
    /// The header that has the size and the color tags. A hardware decoder does not report every change of those.
    sequence_header: OnceLock<Vec<u8>>,
}

impl Bitstream {
    /// `configuration` is the container's record for `codec`, such as that of an `avcC` or `hvcC` box.
    pub fn new(codec: VideoCodec, mut configuration: &[u8]) -> Result<Self> {
        let mut bitstream =
            Self { codec, length_bytes: 0, parameter_sets: Vec::new(), sequence_header: OnceLock::new() };
        let (bytes, is_hevc) = (&mut configuration, codec == VideoCodec::Hevc);
        if !codec.has_nal_units() {
            return Ok(bitstream);
        }
        let [1, .., length_field] = take_bytes(bytes, if is_hevc { 22 } else { 5 })? else {
            return Err(create_syntax_error());
        };
        let mut parameter_sets = Vec::new();
        // H.264 has one array of sequence parameter sets, and one of picture parameter sets.
        for array_index in 0..if is_hevc { take_integer(bytes, 1)? } else { 2 } {
            let unit_count = match (is_hevc, array_index) {
                (true, _) => take_integer(bytes, 3)? & 0xffff,
                (false, 0) => take_integer(bytes, 1)? & 0x1f,
                (false, _) => take_integer(bytes, 1)?,
            };
            for _ in 0..unit_count {
                bitstream.append_unit(take_unit(bytes, 2)?, &mut parameter_sets)?;
            }
        }
        (bitstream.length_bytes, bitstream.parameter_sets) =
            (usize::from(length_field & 3) + 1, parameter_sets);
        Ok(bitstream)
    }

    /// Replaces `output` with the converted `packet`. If `is_first`, that must be a picture at which decoding can start.
    pub fn convert_packet(&self, mut packet: &[u8], is_first: bool, output: &mut Vec<u8>) -> Result<()> {
        output.clear();
        let mut is_random_access_point = false;
        match self.codec {
            VideoCodec::H264 | VideoCodec::Hevc => {
                output.extend_from_slice(if is_first { &self.parameter_sets } else { &[] });
                while !packet.is_empty() {
                    is_random_access_point |=
                        self.append_unit(take_unit(&mut packet, self.length_bytes)?, output)?;
                }
            }
            VideoCodec::Vp9 => {
                output.extend_from_slice(packet);
                is_random_access_point = self.inspect_vp9_packet(packet)?;
            }
            VideoCodec::Av1 => {
                output.extend_from_slice(&AV1_TEMPORAL_DELIMITER);
                output.extend_from_slice(packet);
                is_random_access_point = self.inspect_av1_packet(packet)?;
            }
        }
        if is_first && !is_random_access_point {
            fail!(Input, "a key frame may depend on earlier frames, as in an open GOP of H.264");
        }
        Ok(())
    }

    fn check_sequence_header(&self, header: &[u8]) -> Result<()> {
        if self.sequence_header.get_or_init(|| header.into()) != header {
            fail!(Input, "the sequence header changes in mid-stream");
        }
        Ok(())
    }

    /// Appends a NAL unit. Returns whether it is a slice of an IDR picture or, for HEVC, of any IRAP picture.
    fn append_unit(&self, unit: &[u8], output: &mut Vec<u8>) -> Result<bool> {
        let Some(first_byte) = unit.first() else { return Ok(false) };
        output.extend_from_slice(&START_CODE);
        output.extend_from_slice(unit);
        match (self.codec, first_byte & 0x1f, first_byte >> 1 & 0x3f) {
            (VideoCodec::H264, 7, _) | (VideoCodec::Hevc, _, 33) => {
                let padding_bytes = unit.iter().rev().take_while(|&&byte| byte == 0).count();
                self.check_sequence_header(&unit[..unit.len() - padding_bytes]).map(|()| false)
            }
            (VideoCodec::H264, 5, _) | (VideoCodec::Hevc, _, 16..=21) => Ok(true),
            _ => Ok(false),
        }
    }

    /// Returns whether it starts with a key frame of profile 0 or 2, the two for 4:2:0.
    fn inspect_vp9_packet(&self, mut packet: &[u8]) -> Result<bool> {
        // The bits are the marker, the profile, `show_existing_frame` and `frame_type`.
        let is_key_frame = take_integer(&mut packet, 1)? & 0xec == 0x80;
        if is_key_frame {
            // The synchronization code, the color configuration and the size end within these.
            self.check_sequence_header(take_bytes(&mut packet, 8)?)?;
        }
        Ok(is_key_frame)
    }

    /// Returns whether it has a sequence header and a key frame that is shown.
    fn inspect_av1_packet(&self, mut packet: &[u8]) -> Result<bool> {
        let (mut has_sequence_header, mut has_key_frame) = (false, false);
        while let Some(&header) = packet.split_off_first() {
            let (unit_type, has_extension, has_size) = (header >> 3 & 15, header & 4 != 0, header & 2 != 0);
            take_bytes(&mut packet, has_extension.into())?;
            let byte_count = if has_size { take_leb128(&mut packet)? } else { packet.len() };
            match (unit_type, take_bytes(&mut packet, byte_count)?) {
                (1, payload) => has_sequence_header = self.check_sequence_header(payload).map(|()| true)?,
                // The bits are `show_existing_frame`, `frame_type` and `show_frame`.
                (3 | 6, [first_byte, ..]) => has_key_frame |= first_byte >> 4 == 1,
                _ => {}
            }
        }
        Ok(has_sequence_header && has_key_frame)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const H264_CONFIGURATION: &[u8] = b"\x01\x64\0\x1f\xfd\xe1\0\x02\x67\xaa\x01\0\x02\x68\xbb";
    const HEVC_CONFIGURATION: &[u8] =
        b"\x01\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\x0c\x01\xa1\0\x01\0\x03\x42\x01\xaa";
    /// Each codec's configuration, a key frame, a key frame with another sequence header, and an inter frame.
    const STREAMS: [(VideoCodec, [&[u8]; 4]); 4] = [
        (
            VideoCodec::H264,
            [H264_CONFIGURATION, b"\0\x03\x67\xaa\0\0\x02\x65\xcc", b"\0\x02\x67\xab", b"\0\x01\x41"],
        ),
        (VideoCodec::Hevc, [HEVC_CONFIGURATION, b"\x02\x2a\x01", b"\x03\x42\x01\xab", b"\x02\x02\x01"]),
        (
            VideoCodec::Vp9,
            [b"", b"\x82\x49\x83\x42\0\x05\xf0\x03\xf6", b"\x82\x49\x83\x42\x40\x05\xf0\x03\xf6", b"\x86\0"],
        ),
        (VideoCodec::Av1, [b"", b"\x0a\x01\xaa\x32\x81\0\x10", b"\x0a\x01\xab\x32\x01\x10", b"\x32\x01\x30"]),
    ];

    fn convert_packet(bitstream: &Bitstream, packet: &[u8], is_first: bool) -> Result<Vec<u8>> {
        let mut output = vec![0xff];
        bitstream.convert_packet(packet, is_first, &mut output).map(|()| output)
    }

    #[test]
    fn lengths_become_start_codes_and_the_parameter_sets_come_first() {
        let bitstream = Bitstream::new(VideoCodec::H264, H264_CONFIGURATION).unwrap();
        assert_eq!(
            convert_packet(&bitstream, b"\0\x01\x06\0\x02\x65\xcc", true).unwrap(),
            b"\0\0\0\x01\x67\xaa\0\0\0\x01\x68\xbb\0\0\0\x01\x06\0\0\0\x01\x65\xcc"
        );
        assert_eq!(convert_packet(&bitstream, b"\0\x01\x41", false).unwrap(), b"\0\0\0\x01\x41");
        assert!(convert_packet(&bitstream, b"\0\x02\x41", false).is_err());
    }

    #[test]
    fn decoding_starts_only_at_a_key_frame_and_ends_at_another_sequence_header() {
        for (codec, [configuration, key_frame, changed_key_frame, inter_frame]) in STREAMS {
            let bitstream = Bitstream::new(codec, configuration).unwrap();
            for (packet, is_first) in [(key_frame, true), (inter_frame, false), (key_frame, false)] {
                assert!(convert_packet(&bitstream, packet, is_first).is_ok(), "{codec:?} {packet:?}");
            }
            for (packet, is_first, expected) in
                [(inter_frame, true, "earlier frames"), (changed_key_frame, false, "changes")]
            {
                let error = convert_packet(&bitstream, packet, is_first).unwrap_err();
                assert!(error.to_string().contains(expected), "{codec:?}: {error}");
            }
        }
    }

    #[test]
    fn mutated_configurations_and_packets_do_not_panic() {
        for (codec, [configuration, packets @ ..]) in STREAMS {
            let is_converted = |configuration: &[u8], packet: &[u8]| {
                Bitstream::new(codec, configuration)
                    .and_then(|bitstream| convert_packet(&bitstream, packet, true))
                    .is_ok()
            };
            crate::mutation::fuzz_bytes(&packets, usize::MAX, 2000, |packet| {
                is_converted(configuration, packet)
            });
            if !configuration.is_empty() {
                crate::mutation::fuzz_bytes(&[configuration], usize::MAX, 2000, |bytes| {
                    is_converted(bytes, packets[0])
                });
            }
        }
    }
}
