//! Hardware decoding against a mock of the driver: its frames, its share of the segments, and each return to software.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use super::super::DecodingDevice;
use super::super::libav::{Demuxer, Libav};
use super::seeking::X265;
use super::{Fixture, X264, join_samples, read_frames};
use crate::gpu::testing::open_test_devices;
use crate::gpu::{DECODER_COUNTS, MockVideo};
use crate::input::open_input::Decoding;
use crate::input::segment_queue::DecodingBudget;
use crate::input::{DecoderKind, InputOptions};
use crate::picture::PictureStorage;

const FRAME_BYTES: usize = 96 * 64 * 3 / 2;

/// `name` is an MP4 file whose frames an edit list does not remove.
fn create_mock_video(fixture: &Fixture, name: &str) -> MockVideo {
    let mut demuxer = Demuxer::open(Libav::load().unwrap(), &fixture.0.path().join(name), "mov").unwrap();
    let mut packets = Vec::new();
    while let Some(packet) = demuxer.read_undamaged_packet(false).unwrap() {
        let bytes = demuxer.get_packet_bytes().unwrap();
        packets.push((packet.presentation_time.unwrap(), bytes[bytes.len() - 12..].to_vec()));
    }
    packets.sort_by(|first, second| first.0.total_cmp(&second.0));
    let samples = fixture.decode(&format!("{name} -pix_fmt nv12"));
    let pictures = packets.into_iter().zip(samples.chunks(FRAME_BYTES));
    MockVideo {
        gpu: open_test_devices()[0].clone(),
        size: [96, 64],
        pictures: pictures.map(|((_, suffix), picture)| (suffix, picture.into())).collect(),
        damaged_index: None,
        reports_damage: true,
    }
}

/// Reads `name`, and asserts that it has the frames of the software decoder. Returns the number of frames in device
/// memory, the index of the first, and the reason for any return to software.
fn read_with_hardware(
    fixture: &Fixture,
    name: &str,
    video: MockVideo,
    is_required: bool,
) -> (usize, Option<usize>, String) {
    let mut budget = DecodingBudget::new(1);
    (budget.min_segment_frames, budget.frames_per_hardware_decoder) = (8, 0.1);
    let decoding = Decoding { kind: DecoderKind::Auto, thread_count: 1, budget: Arc::new(budget) };
    let mut input = fixture.open_decoded(name, &InputOptions::default(), &decoding).unwrap();
    input.set_decoding_device(Some(&DecodingDevice::new(video.load_library(), is_required).unwrap()));
    let (frames, expected) = (read_frames(&mut input), read_frames(&mut fixture.open(name)));
    assert!(join_samples(&frames) == join_samples(&expected), "{name}");
    assert!(frames.iter().map(|frame| frame.timestamp()).eq(expected.iter().map(|frame| frame.timestamp())));
    let failure = match input.hardware.as_ref().unwrap() {
        Ok(hardware) => hardware.get_failure(),
        Err(error) => Some(error),
    };
    let failure = failure.map_or(String::new(), ToString::to_string);
    drop(input);
    let [created_count, destroyed_count] =
        DECODER_COUNTS.each_ref().map(|count| count.load(Ordering::SeqCst));
    assert_eq!(created_count, destroyed_count, "{name}");
    let mut is_on_device = frames.iter().map(|frame| matches!(frame.storage, PictureStorage::Device(_)));
    (is_on_device.clone().filter(|&is_set| is_set).count(), is_on_device.position(|is_set| is_set), failure)
}

#[test]
#[ignore = "needs ffmpeg with its shared libraries, and a device"]
fn with_ffmpeg_hardware_decoding_gives_the_frames_of_software_whatever_fails() {
    let fixture = Fixture::new();
    let options = format!("{X264} -crf 10 -g 8 -keyint_min 8 -sc_threshold 0 -bf 3 -b_strategy 0");
    fixture.run_ffmpeg(&format!(
        "-i src.y4m {options} closed.mp4 {options} -x264-params open-gop=1 open.mp4 \
         {options} -vf select=mod(n\\,7) -fps_mode passthrough variable.mp4 {options} -pix_fmt yuv444p full.mp4"
    ));
    fixture.run_ffmpeg(&format!("-i src.y4m {X265}:crf=10 hevc.mp4 -frames:v 30 {options} short.mp4"));
    fixture.run_ffmpeg("-ss 0.2 -i closed.mp4 -c copy edited.mp4");
    let create_video = || create_mock_video(&fixture, "closed.mp4");
    let read = |name, video, is_required| read_with_hardware(&fixture, name, video, is_required);

    assert_eq!(read("closed.mp4", create_video(), true), (48, Some(0), String::new()));
    assert_eq!(read("edited.mp4", create_video(), true), (43, Some(0), String::new()));
    // The software decoder continues up to the first segment.
    assert_eq!(read("closed.mp4", create_video(), false), (32, Some(16), String::new()));
    assert_eq!(read("short.mp4", create_mock_video(&fixture, "short.mp4"), false), (0, None, String::new()));
    assert_eq!(read("hevc.mp4", create_mock_video(&fixture, "hevc.mp4"), true), (48, Some(0), String::new()));
    let silent_video = || MockVideo { reports_damage: false, ..create_video() };
    assert_eq!(read("closed.mp4", silent_video(), true), (48, Some(0), String::new()));

    let mut wrong_video = create_video();
    wrong_video.pictures[5].1[FRAME_BYTES - 1] ^= 1;
    // Frames 25 to 27 are decoded after frame 28.
    for (name, video, is_required, max_count, expected) in [
        ("closed.mp4", wrong_video, true, 0, "frame 5 differs"),
        (
            "closed.mp4",
            MockVideo { damaged_index: Some(28), ..create_video() },
            true,
            25,
            "decoding status 9",
        ),
        ("closed.mp4", silent_video(), false, 0, "does not report damaged frames"),
        ("open.mp4", create_mock_video(&fixture, "open.mp4"), false, 0, "open GOP"),
        ("variable.mp4", create_video(), true, 0, "frame rate varies"),
        ("full.mp4", create_video(), true, 0, "in 4:2:0"),
    ] {
        let (count, _, failure) = read(name, video, is_required);
        assert!(count <= max_count && failure.contains(expected), "{name}: {count} frames, {failure}");
    }
}
