//! The packet sizes and timestamps of a compressed input, which are listed without decoding.

use std::cmp::Ordering;
use std::io::{BufRead, BufReader};
use std::ops::Range;

use super::process::Process;
use super::{InputFile, parse_ratio, split_arguments};
use crate::CancellationToken;
use crate::error::Result;
use crate::input::convert_io_error;

pub const KEY_FLAG: u32 = 1;
pub const DISCARD_FLAG: u32 = 4;
/// Less than any frame period, and more than the rounding error between two time bases.
const TOLERANCE_SECONDS: f64 = 1e-4;

/// The timing of a video's frames, in seconds from the first.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct FrameTimes {
    /// The presentation time of each frame.
    pub times: Vec<f64>,
    /// The time at which the last frame ends.
    pub duration: f64,
}

/// What the decoder's first frame shows about how packets become frames.
#[derive(Clone, Copy, Default)]
pub struct DecodingInfo {
    /// The first frame's presentation time, if it is not a key frame.
    pub non_key_start_time: Option<f64>,
    pub frame_rate: Option<f64>,
    /// Whether the packets' timestamps are meaningless, as in a bare bitstream.
    pub ignores_timestamps: bool,
    /// Whether each field of a frame may be a packet of its own, as in interlaced H.264.
    pub may_have_field_packets: bool,
    /// Whether the codec allows that after a progressive first frame.
    pub allows_field_packets: bool,
}

/// Times are in seconds.
#[derive(Clone, Copy)]
pub struct Packet {
    pub decoding_time: Option<f64>,
    pub presentation_time: Option<f64>,
    pub duration: f64,
    pub size: u64,
    pub flags: u32,
}

/// The frames that a video's packets decode to, in presentation order.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct PacketIndex {
    /// The size of each frame in bytes, excluding container overhead.
    pub sizes: Vec<u64>,
    /// `None` for a bitstream without timing.
    pub frame_times: Option<FrameTimes>,
    /// The presentation time of frame 0, if every frame has a distinct one.
    start_time: Option<f64>,
    /// The key frames after frame 0, if the index of each is certain.
    pub key_indices: Vec<u64>,
}

impl PacketIndex {
    pub(super) fn list(
        file: &InputFile,
        stream_index: usize,
        info: DecodingInfo,
        cancellation: &CancellationToken,
    ) -> Result<Self> {
        // An MP4 file lists all timestamps, so the analysis of its streams need not decode a frame.
        let input_options = if file.demuxer_options == ["-f", "mov"] { "-skip_frame all" } else { "" };
        Ok(Self::from_packets(list_packets(file, stream_index, input_options, cancellation)?, info))
    }

    pub(super) fn from_packets(mut packets: Vec<Packet>, info: DecodingInfo) -> Self {
        remove_undelivered_packets(&mut packets, info);
        let has_presentation_times = packets.iter().all(|packet| packet.presentation_time.is_some());
        let period = info.frame_rate.map_or(0.0, f64::recip);
        // Without presentation times, as in AVI, the decoding times have the same steps.
        let mut elapsed = 0.0;
        let mut get_time = |packet: &Packet| {
            let time = if has_presentation_times { packet.presentation_time } else { packet.decoding_time };
            let time = time.filter(|_| !info.ignores_timestamps).unwrap_or(elapsed);
            elapsed = time + packet.duration;
            time
        };
        let mut frames: Vec<_> = packets.into_iter().map(|packet| (get_time(&packet), packet)).collect();
        frames.sort_by(|first, second| first.0.total_cmp(&second.0));
        if info.may_have_field_packets {
            frames.dedup_by(|(time, second_field), (frame_time, frame)| {
                let is_same_frame = *time - *frame_time < 0.75 * period;
                frame.size += if is_same_frame { second_field.size } else { 0 };
                is_same_frame
            });
        }
        let get_relative_time = |index: usize| match info.ignores_timestamps {
            true => index as f64 * period,
            false => frames[index].0 - frames[0].0,
        };
        let times: Vec<_> = (0..frames.len()).map(get_relative_time).collect();
        // AVI stores empty packets between frames, and a field lasts half a frame. Then the steps exceed the durations.
        let last_duration = match frames[..] {
            _ if info.ignores_timestamps => period,
            [.., (previous_time, previous), (time, _)]
                if previous.duration < 0.75 * (time - previous_time) =>
            {
                time - previous_time
            }
            [.., (_, last)] if last.duration > 0.0 => last.duration,
            _ => period,
        };
        let duration = times.last().map_or(0.0, |time| time + last_duration);
        let min_step =
            times.array_windows().map(|[time, next_time]| next_time - time).fold(f64::INFINITY, f64::min);
        let is_timed = has_presentation_times && !info.ignores_timestamps && !info.may_have_field_packets;
        let start_time =
            frames.first().map(|frame| frame.0).filter(|_| is_timed && min_step > 2.0 * TOLERANCE_SECONDS);
        let is_countable = start_time.is_some() && !(info.allows_field_packets && min_step < 0.6 * period);
        let is_key_frame = |&index: &u64| is_countable && frames[index as usize].1.flags & KEY_FLAG != 0;
        Self {
            start_time,
            key_indices: (1..frames.len() as u64).filter(is_key_frame).collect(),
            sizes: frames.iter().map(|(_, packet)| packet.size).collect(),
            frame_times: (!info.ignores_timestamps || info.frame_rate.is_some())
                .then_some(FrameTimes { times, duration }),
        }
    }

    /// Returns the presentation time of frame `frame_index` as it is stored, or NaN if there is none.
    pub(super) fn get_stored_time(&self, frame_index: u64) -> f64 {
        let time = self.frame_times.as_ref().and_then(|listed| listed.times.get(frame_index as usize));
        self.start_time.zip(time).map_or(f64::NAN, |(start_time, time)| start_time + time)
    }

    /// Compares a decoded frame's `time` with that of frame `frame_index`, if it has one.
    pub(super) fn compare_time(&self, time: f64, frame_index: u64) -> Option<Ordering> {
        let difference = time - self.get_stored_time(frame_index);
        if difference.abs() < TOLERANCE_SECONDS {
            Some(Ordering::Equal)
        } else {
            difference.partial_cmp(&0.0)
        }
    }

    /// Whether a step between two frames is long enough for another frame.
    pub(super) fn has_time_gap(&self) -> bool {
        let times = self.frame_times.as_ref().map_or(&[][..], |listed| &listed.times);
        let steps = times.array_windows().map(|[time, next_time]| next_time - time);
        steps.clone().fold(0.0, f64::max) > 1.75 * steps.fold(f64::INFINITY, f64::min)
    }

    /// Returns the bits per second of those of `frames` that exist.
    pub fn compute_bitrate(&self, frames: Range<u64>, fallback_frame_rate: Option<f64>) -> Option<f64> {
        let [start, end] =
            [frames.start, frames.end].map(|index| index.min(self.sizes.len() as u64) as usize);
        let seconds = match &self.frame_times {
            Some(FrameTimes { times, duration }) => times.get(end).unwrap_or(duration) - times.get(start)?,
            None => end.checked_sub(start)? as f64 / fallback_frame_rate?,
        };
        (seconds > 0.0).then(|| (8.0 * self.sizes[start..end].iter().sum::<u64>() as f64 / seconds).round())
    }
}

fn list_packets(
    file: &InputFile,
    stream_index: usize,
    input_options: &str,
    cancellation: &CancellationToken,
) -> Result<Vec<Packet>> {
    let mut arguments = split_arguments(&format!("-nostdin -nostats {input_options}"));
    arguments.extend(file.build_arguments());
    arguments.extend(split_arguments(&format!("-map 0:{stream_index} -c copy -copyinkf -f framecrc pipe:1")));
    parse_packets(BufReader::new(Process::start("ffmpeg", "error", arguments, None, |_| (), cancellation)?))
}

/// Returns the sorted presentation times of the container's own packets, which no parser has split or joined.
pub(super) fn list_stored_times(
    file: &InputFile,
    stream_index: usize,
    cancellation: &CancellationToken,
) -> Result<Vec<f64>> {
    let packets = list_packets(file, stream_index, "-fflags +noparse", cancellation)?;
    let mut times: Vec<_> = packets.iter().filter_map(|packet| packet.presentation_time).collect();
    times.sort_by(f64::total_cmp);
    Ok(times)
}

/// Removes the packets that an edit list discards, and those at the start of a cut that cannot be decoded.
fn remove_undelivered_packets(packets: &mut Vec<Packet>, info: DecodingInfo) {
    let key_index = packets.iter().position(|packet| packet.flags & KEY_FLAG != 0).unwrap_or(0);
    let is_timed =
        !info.ignores_timestamps && packets.iter().all(|packet| packet.presentation_time.is_some());
    let start_time = match info.non_key_start_time {
        Some(time) if is_timed => Some(time),
        _ => {
            packets.drain(..key_index);
            // Matroska's demuxer gives no time to the leading pictures of an open GOP, which precede time 0.
            let has_time = |packet: &Packet| packet.presentation_time.is_some();
            let leading_count = packets.iter().skip(1).take_while(|packet| !has_time(packet)).count();
            if packets.len() > leading_count + 1
                && packets.iter().filter(|packet| !has_time(packet)).count() == leading_count
            {
                packets.drain(1..1 + leading_count);
            }
            packets.first().and_then(|packet| packet.presentation_time).filter(|_| !info.ignores_timestamps)
        }
    };
    packets.retain(|packet| {
        let is_leading = packet
            .presentation_time
            .zip(start_time)
            .is_some_and(|(time, start)| time < start - TOLERANCE_SECONDS);
        packet.size > 0 && packet.flags & DISCARD_FLAG == 0 && !is_leading
    });
}

/// Parses the output of ffmpeg's framecrc muxer: `stream, dts, pts, duration, size, checksum[, F=flags]`.
pub(super) fn parse_packets(reader: impl BufRead) -> Result<Vec<Packet>> {
    let (mut time_base, mut packets) = (0.0, Vec::new());
    for line in reader.lines() {
        let line = line.map_err(convert_io_error)?;
        time_base = line.strip_prefix("#tb 0: ").and_then(parse_ratio).unwrap_or(time_base);
        let parse_time = |text: &str| {
            Some(text.parse::<i64>().ok().filter(|&ticks| ticks != i64::MIN)? as f64 * time_base)
        };
        let fields: Vec<_> = line.split(',').map(str::trim).collect();
        if let ["0", dts, pts, duration, size, ..] = fields[..] {
            packets.push(Packet {
                decoding_time: parse_time(dts),
                presentation_time: parse_time(pts),
                duration: parse_time(duration).unwrap_or(0.0),
                size: size.parse::<u32>().map_or(0, u64::from),
                flags: parse_flags(&line),
            });
        }
    }
    Ok(packets)
}

/// Returns the flags of a packet's line, which omits those of a plain key frame.
pub(super) fn parse_flags(line: &str) -> u32 {
    let parse_field = |field: &str| u32::from_str_radix(field.trim().strip_prefix("F=0x")?, 16).ok();
    line.split(',').find_map(parse_field).unwrap_or(KEY_FLAG)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn create_index(listing: &str, info: DecodingInfo) -> PacketIndex {
        PacketIndex::from_packets(parse_packets(listing.as_bytes()).unwrap(), info)
    }

    #[test]
    fn frames_are_in_presentation_order_without_discarded_packets() {
        let listing = "#tb 0: 1/8\n0, -9, -4, 4, 999, 0x1, F=0x5\n0, -8, 10, 4, 500, 0x1\n0, -4, 18, 4, 400, 0x2, F=0x0\n\
                       0, 0, 14, 4, 300, 0x3, F=0x0";
        let index = create_index(listing, DecodingInfo::default());
        assert_eq!(index.frame_times, Some(FrameTimes { times: vec![0.0, 0.5, 1.0], duration: 1.5 }));
        assert_eq!(
            [0..u64::MAX, 0..1, 1..2].map(|frames| index.compute_bitrate(frames, None)),
            [Some(6400.0), Some(8000.0), Some(4800.0)]
        );
    }

    #[test]
    fn a_missing_packet_is_a_time_gap_but_rounding_is_not() {
        for (times, expected) in [([0, 8, 17, 25], false), ([0, 17, 25, 33], true)] {
            let packets = times.map(|time| format!("0, {time}, {time}, 8, 9, 0x1\n")).concat();
            assert_eq!(
                create_index(&format!("#tb 0: 1/1000\n{packets}"), DecodingInfo::default()).has_time_gap(),
                expected
            );
        }
    }

    #[test]
    fn two_field_packets_are_one_frame() {
        let listing = "#tb 0: 1/8\n0, 0, 0, 1, 10, 0x1\n0, 1, 1, 1, 20, 0x1, F=0x0\n0, 2, 2, 2, 40, 0x1, F=0x0\n\
                       0, 4, 4, 1, 1, 0x1, F=0x0\n0, 5, 5, 1, 2, 0x1, F=0x0\n0, 6, 6, 1, 3, 0x1, F=0x0\n0, 7, 7, 1, 4, 0x1, F=0x0";
        let info =
            DecodingInfo { frame_rate: Some(4.0), may_have_field_packets: true, ..DecodingInfo::default() };
        let frame_times = Some(FrameTimes { times: vec![0.0, 0.25, 0.5, 0.75], duration: 1.0 });
        assert_eq!(
            create_index(listing, info),
            PacketIndex { sizes: vec![30, 40, 3, 7], frame_times, ..PacketIndex::default() }
        );
    }
}
