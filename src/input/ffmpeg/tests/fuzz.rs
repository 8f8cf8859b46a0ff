//! Mutation fuzzing of the parsers of containers and of ffmpeg's output.

use std::fs::File;
use std::io::Write;

use super::super::aperture::{compute_oriented_crop, read_margins, read_track_orientation};
use super::super::damage::DamageTracker;
use super::super::decoder_log::{LogEvent, LogParser};
use super::super::image_item::ImageItem;
use super::super::packets::{DecodingInfo, PacketIndex, parse_packets};
use super::super::probe::parse_probe_output;
use super::super::summary_probe::parse_summary;
use crate::Setting;
use crate::input::signature::detect_signature;
use crate::mutation::fuzz_bytes;
use crate::picture::{ColorDescription, Orientation};

const CASE_COUNT: u32 = 2000;
const SIZE: [usize; 2] = [96, 64];

fn fuzz_text(seed: &str, is_accepted: impl Fn(&str) -> bool) {
    assert!(is_accepted(seed));
    fuzz_bytes(&[seed.as_bytes()], usize::MAX, CASE_COUNT, |bytes| {
        is_accepted(&String::from_utf8_lossy(bytes))
    });
}

fn fuzz_file(seed: &[u8], is_accepted: impl Fn(&File) -> bool) {
    let parse_bytes = |bytes: &[u8]| {
        let mut file = tempfile::tempfile().unwrap();
        file.write_all(bytes).unwrap();
        detect_signature(bytes);
        is_accepted(&file)
    };
    assert!(parse_bytes(seed));
    fuzz_bytes(&[seed], usize::MAX, CASE_COUNT, parse_bytes);
}

fn create_box(name: &str, parts: &[&[u8]]) -> Vec<u8> {
    let payload = parts.concat();
    [&(payload.len() as u32 + 8).to_be_bytes(), name.as_bytes(), &payload].concat()
}

fn create_clean_aperture() -> Vec<u8> {
    create_box("clap", &[[90, 1, 60, 1, 1, 2, 0, 1].map(u32::to_be_bytes).as_flattened()])
}

#[test]
fn mutated_mp4_and_matroska_apertures_do_not_panic() {
    let entry = create_box("avc1", &[&[0; 78], &create_clean_aperture()]);
    let table = create_box("minf", &[&create_box("stbl", &[&create_box("stsd", &[&[0; 8], &entry])])]);
    let media = create_box("mdia", &[&create_box("hdlr", &[&[0; 8], b"vide"]), &table]);
    let identity = [1 << 16, 0, 0, 0, 1 << 16, 0, 0, 0, 1 << 30].map(u32::to_be_bytes).concat();
    let mp4 = [
        create_box("ftyp", &[b"isom"]),
        create_box(
            "moov",
            &[
                &create_box("mvhd", &[&[0; 36], &identity]),
                &create_box("trak", &[&create_box("tkhd", &[&[0; 40], &identity]), &media]),
            ],
        ),
    ]
    .concat();
    let matroska = b"\x1a\x45\xdf\xa3\x80\x18\x53\x80\x67\xff\x16\x54\xae\x6b\x8d\xae\x8b\xe0\x89\x54\xcc\x81\x02\x54\xaa\x82\x00\x04";
    for (demuxer, seed) in [("mov", &mp4[..]), ("matroska", matroska)] {
        fuzz_file(seed, |file| {
            assert!(read_track_orientation(file, 0).is_none_or(|orientation| orientation.quarter_turns < 4));
            let orientation = Orientation { is_mirrored: true, quarter_turns: 1 };
            let crop = read_margins(file, demuxer, 0, SIZE)
                .and_then(|margins| compute_oriented_crop(margins, SIZE, orientation));
            crop.inspect(|crop| assert!(crop.x + crop.width <= SIZE[1] && crop.y + crop.height <= SIZE[0]))
                .is_some()
        });
    }
}

#[test]
fn mutated_avif_items_do_not_panic() {
    let create_entry = |id: u8, name: &[u8]| create_box("infe", &[&[2, 0, 0, 0, 0, id, 0, 0], name]);
    let properties =
        [create_clean_aperture(), create_box("irot", &[&[1]]), create_box("imir", &[&[0]])].concat();
    let associations = create_box("ipma", &[&[0, 0, 0, 0, 0, 0, 0, 1, 0, 1, 3, 0x81, 2, 3]]);
    let locate_inline_item =
        |id: u8, offset: u8, length: u8| [0, id, 0, 1, 0, 0, 0, 1, 0, 0, 0, offset, 0, 0, 0, length];
    let children = [
        create_box("pitm", &[&[0, 0, 0, 0, 0, 1]]),
        create_box("iinf", &[&[0, 0, 0, 0, 0, 2], &create_entry(1, b"grid"), &create_entry(2, b"av01")]),
        create_box("iref", &[&[0; 4], &create_box("dimg", &[&[0, 1, 0, 2, 0, 2, 0, 2]])]),
        create_box("iprp", &[&create_box("ipco", &[&properties]), &associations]),
        create_box(
            "iloc",
            &[&[1, 0, 0, 0, 0x44, 0, 0, 2], &locate_inline_item(1, 0, 8), &locate_inline_item(2, 8, 4)],
        ),
        create_box("idat", &[&[0, 0, 0, 1, 0, 96, 0, 64], b"tile"]),
    ];
    fuzz_file(
        &[create_box("ftyp", &[b"avif"]), create_box("meta", &[&[0; 4], &children.concat()])].concat(),
        |file| {
            let Some(item) = ImageItem::find_primary(file) else { return false };
            assert!(item.read_orientation().quarter_turns < 4);
            item.is_grid() & item.read_margins(SIZE).is_some() & item.read_grid().is_some()
        },
    );
}

#[test]
fn mutated_decoder_logs_do_not_panic() {
    let log = "[info] ffmpeg version 9.0 Copyright\n[info] Stream mapping:\n[info] decoder -> pts:0 keyframe:1\n\
               [showinfo @ 0x1] [info] config in time_base: 1/50, frame_rate: 25/1\n\
               [h264 @ 0x2] [info] concealing 9 DC\n[warning] corrupt decoded frame\n\
               [buffer] [warning] filter context - w: 96 fmt: 0, incoming frame - w: 96 fmt: 12\n\
               [info] n:   0 pts:    100 pts_time:2 fmt:yuv420p10le sar:4/3 s:96x64 i:T iskey:1 type:I\n\
               [info] color_range:pc color_space:bt709 color_primaries:unknown color_trc:bt2020-10\n\
               [matroska @ 0x3] [error] File ended prematurely\n[error] Decoding error: Invalid data";
    fuzz_text(log, |log| {
        let (mut parser, mut damage, mut frame_count) =
            (LogParser::new(0, true), DamageTracker::new(true, false), 0);
        parser.filter_name = "showinfo".into();
        for event in log.lines().flat_map(|line| parser.parse_line(line)) {
            match event {
                LogEvent::Frame(frame) => {
                    damage.record_frame(frame_count, &frame);
                    frame_count += u64::from(frame.get_tagged_format(ColorDescription::UNSPECIFIED).is_ok());
                }
                event => damage.record_event(event),
            }
        }
        damage.record_end(frame_count);
        frame_count == 1
    });
}

#[test]
fn mutated_packet_listings_do_not_panic() {
    let listing = "#tb 0: 1/8\n0, -9, -4, 4, 999, 0x1, F=0x5\n0, -8, 10, 4, 500, 0x1\n0, -4, 18, 4, 400, 0x2, F=0x0\n\
                   0, 0, 14, 1, 300, 0x3, F=0x0\n0, 1, 15, 1, 300, 0x3, F=0x0\n0, 4, 22, 4, 200, 0x4";
    let info = DecodingInfo { frame_rate: Some(2.0), allows_field_packets: true, ..DecodingInfo::default() };
    for info in [
        info,
        DecodingInfo { may_have_field_packets: true, non_key_start_time: Some(1.0), ..info },
        DecodingInfo { ignores_timestamps: true, frame_rate: None, ..info },
    ] {
        fuzz_text(listing, |listing| {
            let index = PacketIndex::from_packets(parse_packets(listing.as_bytes()).unwrap(), info);
            assert!(index.key_indices.iter().all(|&key_index| key_index < index.sizes.len() as u64));
            index.compute_bitrate(1..u64::MAX, Some(25.0)).is_some()
        });
    }
}

#[test]
fn mutated_stream_descriptions_do_not_panic() {
    let json = r#"{"format": {"tags": {"major_brand": "avis"}}, "packets_and_frames": [{"stream_index": 1, "flags": "K_"}],
        "streams": [{"index": 0, "width": 96, "height": 64, "nb_frames": "9"}, {"index": 1, "width": 48, "height": 32,
        "side_data_list": [{"dv_profile": 8, "displaymatrix": "0: 0 65536 0 1: -65536 0 0 2: 0 0 1073741824"}]}]}"#;
    fuzz_text(json, |json| parse_probe_output(json, Some(1), Setting::StreamReference).is_ok());

    let summary = "Input #0, mov, from 'a.mp4':\n    major_brand     : avis\n  \
                   Stream #0:1[0x1](und): Video: h264 (High), yuv420p(tv, left), 96x64 [SAR 1:1], 25 fps (default)\n      \
                   DOVI configuration record: version: 1.0, profile: 8, level: 1\n      displaymatrix: rotation of 90.00 degrees";
    fuzz_text(summary, |summary| {
        let lines: Vec<_> = summary.lines().map(String::from).collect();
        parse_summary(&lines, "0, 0, 0, 1, 9, 0x1").streams.len() == 1
    });
}
