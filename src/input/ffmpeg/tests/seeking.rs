//! Every decoder, start frame and number of segments must give the frames of a sequential decode.

use std::sync::Arc;

use super::super::{DecodedStream, DecoderState, OpenRequest, ProcessScope, StoredVideo, open_decoded_input};
use super::{Fixture, X264, join_samples, read_frames};
use crate::CancellationToken;
use crate::input::open_input::{Decoding, InputSettings};
use crate::input::segment_queue::{DecodingBudget, SegmentQueue};
use crate::input::signature::detect_signature;
use crate::input::{DecoderKind, InputOptions};
use crate::picture::Frame;

const DECODERS: [DecoderKind; 2] = [DecoderKind::Software, DecoderKind::Ffmpeg];
const OPEN_GOP: &str = "-x264-params keyint=10:min-keyint=10:open-gop=1:bframes=3:b-adapt=0:scenecut=0";
pub const X265: &str = "-c:v libx265 -x265-params log-level=none:keyint=10:min-keyint=10:scenecut=0";

/// Also returns the decoder's version.
fn open_stream(fixture: &Fixture, name: &str, decoder: DecoderKind) -> (Arc<DecodedStream>, String) {
    let request = OpenRequest {
        path: fixture.0.path().join(name),
        stored: StoredVideo::Compressed(detect_signature(&fixture.read(name)).unwrap()),
        options: InputOptions::default(),
        settings: InputSettings::REFERENCE,
        decoder,
        thread_count: 2,
    };
    let input = open_decoded_input(&request, &CancellationToken::new()).unwrap();
    (Arc::new(input.stream), input.decoder_version.unwrap())
}

fn read_from(stream: &Arc<DecodedStream>, first_index: u64) -> crate::Result<Vec<Frame>> {
    let scope = ProcessScope::new(&CancellationToken::new());
    let reader = stream.start_reader(DecoderState::Unstarted, first_index, scope)?;
    reader.control.request_frames(u64::MAX, 3);
    std::iter::from_fn(|| reader.receive_frame().transpose()).collect()
}

#[track_caller]
fn assert_same_frames(actual: &[Frame], expected: &[Frame], label: &str) {
    let describe =
        |frame: &Frame| (frame.format, frame.timestamp().map(|time| (time.as_secs_f64() * 1e7).round()));
    assert_eq!(
        actual.iter().map(describe).collect::<Vec<_>>(),
        expected.iter().map(describe).collect::<Vec<_>>(),
        "{label}"
    );
    assert!(join_samples(actual) == join_samples(expected), "{label}");
}

#[test]
#[ignore = "needs ffmpeg with its shared libraries"]
fn with_ffmpeg_both_decoders_seek_in_ordinary_files_and_agree() {
    let fixture = Fixture::new();
    let tags =
        "-vf setparams=range=pc:colorspace=bt2020nc:color_primaries=bt2020:color_trc=smpte2084,setsar=4/3";
    let encodes = [
        ("closed.mp4", format!("{X264} -g 10")),
        ("closed.mkv", format!("{X264} -g 10 {tags} -chroma_sample_location topleft")),
        ("open.mp4", format!("{X264} {OPEN_GOP}")),
        ("open.mkv", format!("{X264} {OPEN_GOP}")),
        ("fragmented.mp4", format!("{X264} -g 10 -movflags frag_keyframe+empty_moov")),
        ("negative.mp4", format!("{X264} -g 10 -movflags negative_cts_offsets")),
        ("late.mkv", format!("{X264} -g 10 -output_ts_offset 100")),
        ("variable.mp4", format!("{X264} -g 10 -vf select=mod(n\\,7) -fps_mode passthrough")),
        ("odd.mkv", "-c:v ffv1 -g 10 -s 95x63 -pix_fmt yuva420p".into()),
        ("rgb.mkv", "-c:v ffv1 -g 10 -pix_fmt gbrp10le".into()),
        ("hevc.mp4", format!("{X265} -pix_fmt yuv420p10le {tags}")),
        ("hevc.mkv", X265.into()),
        ("av1.mp4", "-c:v libaom-av1 -cpu-used 8 -usage realtime -g 10".into()),
        ("vp9.webm", "-c:v libvpx-vp9 -cpu-used 8 -g 10".into()),
        ("prores.mov", "-c:v prores_ks -vf setparams=colorspace=bt709".into()),
        ("dnxhr.mov", "-c:v dnxhd -profile:v dnxhr_lb -s 256x128 -pix_fmt yuv422p".into()),
        ("mpeg2.mkv", "-c:v mpeg2video -bf 2 -g 9".into()),
        ("mjpeg.mov", "-c:v mjpeg".into()),
    ];
    fixture.run_ffmpeg(
        &encodes.iter().fold("-i src.y4m".into(), |all, (name, options)| format!("{all} {options} {name}")),
    );
    fixture.run_ffmpeg("-ss 0.2 -i closed.mp4 -c copy edited.mp4");
    fixture.run_ffmpeg("-ss 0.9 -i open.mkv -c copy cut.mkv");
    fixture.run_ffmpeg("-f lavfi -i sine=d=3 -itsoffset 0.5 -i open.mp4 -map 0 -map 1 -c:v copy audio.mp4");
    for name in encodes.iter().map(|encode| encode.0).chain(["edited.mp4", "cut.mkv", "audio.mp4"]) {
        let [(library, version), (program, _)] = DECODERS.map(|decoder| open_stream(&fixture, name, decoder));
        assert!(version.ends_with("(libavcodec)"), "{name}: {version}");
        assert_eq!(format!("{:?}", library.header), format!("{:?}", program.header), "{name}");
        let [bitrate, expected_bitrate] = [&library, &program].map(|stream| {
            stream.packets.as_ref().unwrap().wait().unwrap().compute_bitrate(0..u64::MAX, None)
        });
        assert_eq!(bitrate, expected_bitrate, "{name}");
        let (expected, key_indices) = (read_from(&program, 0).unwrap(), program.get_key_indices().to_vec());
        assert!(key_indices.len() >= 2, "{name}: {key_indices:?}");
        let last_index = expected.len() as u64 - 1;
        for (stream, decoder) in [library, program].iter().zip(DECODERS) {
            for first_index in [0, key_indices[0], key_indices[1] - 1, last_index, last_index + 2] {
                let (frames, label) =
                    (read_from(stream, first_index).unwrap(), format!("{name} {decoder:?} {first_index}"));
                assert_same_frames(&frames, expected.get(first_index as usize..).unwrap_or_default(), &label);
                assert_eq!(stream.get_key_indices(), key_indices, "{label} fell back");
            }
        }
    }
}

#[test]
#[ignore = "needs ffmpeg with its shared libraries"]
fn with_ffmpeg_an_irregular_file_is_decoded_from_its_start() {
    let fixture = Fixture::new();
    fixture.run_ffmpeg(&format!(
        "-i src.y4m {X264} -x264-params intra-refresh=1:keyint=10:bframes=0 refresh.mp4 \
         {X264} -g 10 a.ts {X264} -g 10 -s 48x32 small.ts {X264} -g 10 -colorspace bt709 tagged.ts"
    ));
    for name in ["small", "tagged"] {
        fixture.write("joined.ts", [fixture.read("a.ts"), fixture.read(&format!("{name}.ts"))].concat());
        fixture.run_ffmpeg(&format!("-i joined.ts -c copy {name}.mkv"));
    }
    for name in ["refresh.mp4", "small.mkv", "tagged.mkv"] {
        let expected = read_from(&open_stream(&fixture, name, DecoderKind::Ffmpeg).0, 0).unwrap();
        for decoder in DECODERS {
            let stream = open_stream(&fixture, name, decoder).0;
            assert!(!stream.get_key_indices().is_empty(), "{name}");
            assert_same_frames(&read_from(&stream, 35).unwrap(), &expected[35..], name);
            assert!(stream.get_key_indices().is_empty(), "{name}");
        }
    }
}

#[test]
#[ignore = "needs ffmpeg with its shared libraries"]
fn with_ffmpeg_damage_after_a_seek_names_its_frame() {
    let fixture = Fixture::new();
    fixture.run_ffmpeg(&format!("-i src.y4m {X264} -coder cavlc -bf 0 -g 12 -sc_threshold 0 -crf 10 a.mp4"));
    let sizes = open_stream(&fixture, "a.mp4", DecoderKind::Ffmpeg)
        .0
        .packets
        .as_ref()
        .unwrap()
        .wait()
        .unwrap()
        .sizes
        .clone();
    let mut bytes = fixture.read("a.mp4");
    let offset = find_packet_offset(&bytes, &sizes, 30);
    bytes[offset + 20..][..48].copy_from_slice(&[0, 0, 4, 0].repeat(12));
    fixture.write("a.mp4", bytes);
    for (decoder, first_index) in
        DECODERS.into_iter().flat_map(|decoder| [(decoder, 0), (decoder, 25), (decoder, 32)])
    {
        let error = read_from(&open_stream(&fixture, "a.mp4", decoder).0, first_index).err().unwrap();
        assert_eq!(
            error.to_string(),
            "cannot decode frame 30: it is damaged or missing",
            "{decoder:?} {first_index}"
        );
        assert_eq!(read_from(&open_stream(&fixture, "a.mp4", decoder).0, 36).unwrap().len(), 12);
    }
}

/// The file offset of packet `packet_index` of an MP4 or MOV file that has only a video stream.
fn find_packet_offset(bytes: &[u8], packet_sizes: &[u64], packet_index: usize) -> usize {
    super::find_bytes(bytes, b"mdat") + 4 + packet_sizes[..packet_index].iter().sum::<u64>() as usize
}

#[test]
#[ignore = "needs ffmpeg with its shared libraries"]
fn with_ffmpeg_an_hevc_frame_that_is_decoded_only_in_part_is_refused() {
    let fixture = Fixture::new();
    for pixel_format in ["yuv420p", "yuv420p10le"] {
        fixture.run_ffmpeg(&format!(
            "-i src.y4m -s 256x192 -pix_fmt {pixel_format} {X265}:slices=2:bframes=0:ctu=16 a.mp4"
        ));
        let stream = open_stream(&fixture, "a.mp4", DecoderKind::Software).0;
        let (sizes, expected) =
            (&stream.packets.as_ref().unwrap().wait().unwrap().sizes, read_from(&stream, 0).unwrap());
        let mut bytes = fixture.read("a.mp4");
        let offset = find_packet_offset(&bytes, sizes, 23);
        let first_slice_bytes = u32::from_be_bytes(bytes[offset..][..4].try_into().unwrap()) as usize;
        // The second slice gets a reserved NAL unit type, which a decoder ignores.
        bytes[offset + 4 + first_slice_bytes + 4] = 41 << 1;
        fixture.write("a.mp4", bytes);
        let stream = open_stream(&fixture, "a.mp4", DecoderKind::Software).0;
        for first_index in [0, 23, 27] {
            let error = read_from(&stream, first_index).unwrap_err();
            assert_eq!(
                error.to_string(),
                "cannot decode frame 23: it is damaged or missing",
                "{first_index}"
            );
        }
        assert_same_frames(&read_from(&stream, 30).unwrap(), &expected[30..], pixel_format);
    }
}

#[test]
#[ignore = "needs ffmpeg with its shared libraries"]
fn with_ffmpeg_an_ffv1_frame_with_a_wrong_checksum_is_refused() {
    let fixture = Fixture::new();
    fixture.run_ffmpeg("-i src.y4m -c:v ffv1 -level 3 -g 12 a.mov");
    let stream = open_stream(&fixture, "a.mov", DecoderKind::Software).0;
    let (sizes, mut bytes) = (&stream.packets.as_ref().unwrap().wait().unwrap().sizes, fixture.read("a.mov"));
    let offset = find_packet_offset(&bytes, sizes, 30);
    bytes[offset + 40] ^= 1;
    fixture.write("a.mov", bytes);
    for decoder in DECODERS {
        let error = read_from(&open_stream(&fixture, "a.mov", decoder).0, 0).unwrap_err();
        assert_eq!(error.to_string(), "cannot decode frame 30: it is damaged or missing", "{decoder:?}");
        assert_eq!(read_from(&open_stream(&fixture, "a.mov", decoder).0, 36).unwrap().len(), 12);
    }
}

#[test]
#[ignore = "needs ffmpeg with its shared libraries"]
fn with_ffmpeg_parallel_segments_give_the_frames_of_one_decoder() {
    let fixture = Fixture::new();
    fixture.run_ffmpeg(&format!(
        "-stream_loop 1 -i src.y4m {X264} {OPEN_GOP} open.mp4 {X265} hevc.mkv \
         {X264} -x264-params intra-refresh=1:keyint=10:bframes=0 refresh.mp4"
    ));
    let create_budget = |initial_segment_count| {
        let mut budget = DecodingBudget::new(8);
        (budget.min_segment_frames, budget.initial_segment_count) = (15, initial_segment_count);
        Arc::new(budget)
    };
    for name in ["open.mp4", "hevc.mkv", "refresh.mp4"] {
        let expected = read_frames(&mut fixture.open(name));
        for (kind, segment_count) in DECODERS.into_iter().flat_map(|kind| [(kind, 1), (kind, 3)]) {
            let decoding = Decoding { kind, thread_count: 2, budget: create_budget(segment_count) };
            let mut input = fixture.open_decoded(name, &InputOptions::default(), &decoding).unwrap();
            assert_same_frames(
                &read_frames(&mut input),
                &expected,
                &format!("{name} {kind:?} {segment_count}"),
            );
        }
    }

    let (stream, scope) = (
        open_stream(&fixture, "open.mp4", DecoderKind::Software).0,
        ProcessScope::new(&CancellationToken::new()),
    );
    let mut queue = SegmentQueue::new(stream, scope, create_budget(9));
    queue.end_index = 70;
    queue.start_segments(1, 1).unwrap();
    let starts: Vec<_> = (0..96).filter(|&index| queue.take_reader(index).is_some()).collect();
    assert_eq!(starts, [20, 40, 60]);
}
