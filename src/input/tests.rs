use std::fs::{self, File};
use std::io::Write;
use std::path::PathBuf;
use std::process::Command;
use std::thread;
use std::time::Duration;

use tempfile::TempDir;

use super::DecoderKind;
use super::open_input::Decoding;
use super::open_input::{InputSettings, PendingInput};
use super::segment_queue::DecodingBudget;
use super::{Geometry, InputOptions, Ladder, LadderOptions, Pairing};
use crate::picture::ChromaLocation;
use crate::{CancellationToken, ColorRange, ErrorKind};

pub fn create_decoding() -> Decoding {
    Decoding { kind: DecoderKind::Software, thread_count: 3, budget: DecodingBudget::new(3).into() }
}

/// A 16x16 Y4M video with extra header `tags`.
fn build_y4m(tags: &str, frame_count: usize) -> Vec<u8> {
    let frame = [&b"FRAME\n"[..], &[128; 384]].concat();
    [format!("YUV4MPEG2 W16 H16 {tags}\n").into_bytes(), frame.repeat(frame_count)].concat()
}

fn write_y4m(directory: &TempDir, name: &str, tags: &str, frame_count: usize) -> PathBuf {
    let path = directory.path().join(name);
    fs::write(&path, build_y4m(tags, frame_count)).unwrap();
    path
}

fn run_command(command: &mut Command) {
    assert!(command.status().unwrap().success(), "{command:?}");
}

fn create_fifo(directory: &TempDir, name: &str) -> PathBuf {
    let path = directory.path().join(name);
    run_command(Command::new("mkfifo").arg(&path));
    path
}

fn read_to_end(ladder: &mut Ladder) -> usize {
    std::iter::from_fn(|| ladder.read_frame_set([3, 3], 1)).count()
}

#[track_caller]
fn assert_cancelled<T>(result: crate::Result<T>) {
    assert_eq!(result.err().map(|error| error.kind()), Some(ErrorKind::Cancelled));
}

#[test]
#[cfg_attr(windows, ignore = "needs mkfifo")]
fn cancellation_interrupts_an_open_that_waits_for_a_writer_or_a_header() {
    let directory = TempDir::new().unwrap();
    let file = write_y4m(&directory, "file.y4m", "", 2);
    let [no_writer, first_idle, second_idle] = ["a", "b", "c"].map(|name| create_fifo(&directory, name));
    for (reference, idle) in [(&no_writer, &first_idle), (&file, &second_idle)] {
        let cancellation = CancellationToken::new();
        thread::scope(|scope| {
            let opener = scope.spawn(|| {
                Ladder::open_with(
                    reference,
                    &[idle],
                    &LadderOptions { cancellation: cancellation.clone(), ..Default::default() },
                )
            });
            // This returns once the ladder has opened the read end.
            let _writer = File::create(idle).unwrap();
            cancellation.cancel();
            assert_cancelled(opener.join().unwrap());
        });
    }
}

#[test]
#[cfg_attr(windows, ignore = "needs mkfifo")]
fn cancellation_of_an_idle_pipe_is_neither_a_clean_end_nor_a_length_error() {
    for shortest in [false, true] {
        let directory = TempDir::new().unwrap();
        let (reference, pipe) = (write_y4m(&directory, "ref.y4m", "", 2), create_fifo(&directory, "pipe"));
        let mut writer = File::options().read(true).write(true).open(&pipe).unwrap();
        writer.write_all(&build_y4m("", 2)).unwrap();
        let mut ladder =
            Ladder::open(&reference, &[pipe], &Pairing { shortest, ..Pairing::default() }).unwrap();
        assert!((0..2).all(|_| ladder.read_frame_set([3, 3], 1).is_some()));
        let cancellation = ladder.cancellation.clone();
        thread::scope(|scope| {
            scope.spawn(|| cancellation.cancel());
            assert_eq!(read_to_end(&mut ladder), 0);
        });
        assert_cancelled(ladder.get_rung_result(0));
    }
}

#[test]
fn cancellation_propagates_from_the_caller_to_a_ladder_but_not_back() {
    let (directory, cancellation) = (TempDir::new().unwrap(), CancellationToken::new());
    let file = write_y4m(&directory, "file.y4m", "", 3);
    let open_ladder = || {
        Ladder::open_with(
            &file,
            &[&file],
            &LadderOptions { cancellation: cancellation.clone(), ..Default::default() },
        )
    };
    let [mut first, mut second] = [open_ladder().unwrap(), open_ladder().unwrap()];
    first.cancellation.cancel();
    assert_eq!(read_to_end(&mut first), 0);
    assert_cancelled(first.get_rung_result(0));
    assert!(second.read_frame_set([3, 3], 0).is_some() && second.get_rung_result(0).is_ok());
    cancellation.cancel();
    assert_eq!(read_to_end(&mut second), 0);
    assert_cancelled(second.get_rung_result(0));
    assert_cancelled(open_ladder());
}

/// The IDs of this process's children that decode `path`.
#[cfg(target_os = "linux")]
fn find_decoders(path: &std::path::Path) -> Vec<String> {
    let read_text = |path: PathBuf| fs::read_to_string(path).unwrap_or_default();
    let is_decoder = |process_id: &&str| {
        let command_line = read_text(format!("/proc/{process_id}/cmdline").into());
        command_line.contains(path.to_str().unwrap()) && command_line.contains("rawvideo")
    };
    let threads = fs::read_dir("/proc/self/task").unwrap().flatten();
    let children: String = threads.map(|thread| read_text(thread.path().join("children"))).collect();
    children.split_whitespace().filter(is_decoder).map(String::from).collect()
}

#[test]
#[ignore = "needs ffmpeg"]
#[cfg(target_os = "linux")]
fn with_ffmpeg_cancellation_reaps_only_its_own_decoders_and_starts_no_more() {
    let directory = TempDir::new().unwrap();
    let [path, other_path] = ["first.mkv", "second.mkv"].map(|name| directory.path().join(name));
    // The decoded frames exceed the pipe buffer, so a decoder runs until they are read.
    let options = "-nostdin -v error -f lavfi -i color=s=640x360:r=25:d=1 -c:v ffv1";
    run_command(Command::new("ffmpeg").args(options.split(' ')).arg(&path));
    fs::copy(&path, &other_path).unwrap();
    // The content check would read all of this flat video.
    let (pairing, cancellation) =
        (Pairing { align: super::Align::Off, ..Pairing::default() }, CancellationToken::new());
    let options = LadderOptions {
        pairing,
        decoder: DecoderKind::Ffmpeg,
        cancellation: cancellation.clone(),
        ..Default::default()
    };
    let mut started = Ladder::open_with(&path, &[&path], &options).unwrap();
    let pending = PendingInput::start(
        &path,
        pairing.geometry,
        &options.reference,
        InputSettings::REFERENCE,
        &Decoding { kind: DecoderKind::Ffmpeg, ..create_decoding() },
        &cancellation,
    );
    let mut unstarted = pending.unwrap().wait().unwrap();
    let mut other = Ladder::open(&other_path, &[&other_path], &pairing).unwrap();
    assert!(started.read_frame_set([3, 3], 1).is_some() && other.read_frame_set([3, 3], 1).is_some());

    let decoders = find_decoders(&path);
    assert_eq!(decoders.len(), 3);
    run_command(Command::new("sh").args(["-c", &format!("kill -STOP {}", decoders.join(" "))]));
    thread::scope(|scope| {
        scope.spawn(|| read_to_end(&mut started));
        cancellation.cancel();
        assert!(decoders.iter().all(|process_id| !PathBuf::from("/proc").join(process_id).exists()));
    });
    assert_cancelled(started.get_rung_result(0));

    assert!(unstarted.video.read_frame(3).is_none());
    assert_cancelled(unstarted.video.length.error.take().map_or(Ok(()), Err));
    assert_eq!(find_decoders(&path), [""; 0]);
    assert_eq!((read_to_end(&mut other), other.get_rung_result(0).is_ok()), (24, true));
}

#[test]
#[cfg_attr(windows, ignore = "needs mkfifo")]
fn a_pipe_is_read_ahead_while_its_writer_withholds_the_header_of_another() {
    let (directory, cancellation) = (TempDir::new().unwrap(), CancellationToken::new());
    let paths = ["direct", "delayed"].map(|name| create_fifo(&directory, name));
    // It exceeds the pipe buffer.
    let video =
        [&b"YUV4MPEG2 W512 H512 Cmono\n"[..], &[&b"FRAME\n"[..], &[7; 512 * 512]].concat().repeat(12)]
            .concat();
    let start_input = |path: &PathBuf| {
        PendingInput::start(
            path,
            Geometry::default(),
            &InputOptions::default(),
            InputSettings::REFERENCE,
            &create_decoding(),
            &cancellation,
        )
    };
    let mut inputs = paths.each_ref().map(|path| start_input(path).unwrap());
    PendingInput::link_pipes(&mut inputs);
    thread::spawn(move || paths.map(|path| fs::write(path, &video).unwrap()));
    for mut input in inputs.map(|input| input.wait().unwrap()) {
        assert_eq!(std::iter::from_fn(|| input.video.read_frame(3)).count(), 12);
    }
}

#[test]
fn a_y4m_header_gives_interlacing_chroma_location_and_subsampling() {
    let parse_tags = |tags: &str| super::y4m::parse_header(format!(" W16 H16 {tags}\n").as_bytes()).unwrap();
    assert_eq!(["It", "Ib", "Ip", ""].map(|tags| parse_tags(tags).is_interlaced), [true, true, false, false]);
    let locations =
        ["C420jpeg", "C420mpeg2", "C420"].map(|tags| parse_tags(tags).format.color.chroma_location);
    assert_eq!(locations, [Some(ChromaLocation::Center), Some(ChromaLocation::Left), None]);
    assert_eq!(parse_tags("C411").format.frame_bytes(), 384);
}

#[test]
fn errors_name_settings_and_keep_the_io_error() {
    let directory = TempDir::new().unwrap();
    let reference = write_y4m(&directory, "ref.y4m", "", 3);
    let distorted = [write_y4m(&directory, "short.y4m", "", 2), directory.path().join("absent.y4m")];
    let ladder = Ladder::open(&reference, &distorted, &Pairing::default()).unwrap();
    let [length_error, open_error] = [0, 1].map(|rung_index| ladder.get_rung_result(rung_index).unwrap_err());
    assert!(length_error.to_string().contains("use Pairing::shortest "), "{length_error}");
    let source = std::error::Error::source(&open_error).unwrap().downcast_ref::<std::io::Error>();
    assert_eq!(source.unwrap().kind(), std::io::ErrorKind::NotFound);
}

#[test]
fn stored_formats_keep_their_range_tags_and_limited_scores_with_untagged() {
    let directory = TempDir::new().unwrap();
    let paths =
        ["NONE", "LIMITED", "FULL"].map(|tag| write_y4m(&directory, tag, &format!("XCOLORRANGE={tag}"), 1));
    let tags @ [_, limited, full] = [None, Some(ColorRange::Limited), Some(ColorRange::Full)];
    for (reference_index, scored_ranges) in
        [[limited, limited, full], [limited; 3], [full; 3]].into_iter().enumerate()
    {
        let pairing = Pairing { ignore_range: true, ..Pairing::default() };
        let ladder = Ladder::open(&paths[reference_index], &paths, &pairing).unwrap();
        let pairs: Vec<_> = ladder.iter_stream_pairs().flatten().collect();
        for index in 0..3 {
            assert_eq!(
                pairs[index].streams.each_ref().map(|stream| stream.format.color.range),
                [tags[reference_index], tags[index]]
            );
            assert_eq!(pairs[index].scored_format.color.range, scored_ranges[index]);
            assert_eq!(pairs[index].streams[1].provenance.format, "16x16 4:2:0 8-bit");
        }
    }
}

#[test]
fn timestamps_follow_the_reference_frame_rate() {
    let directory = TempDir::new().unwrap();
    let distorted = write_y4m(&directory, "dis.y4m", "F25:1", 2);
    let expected = [33_366_667, 66_733_333].map(|nanoseconds| Some(Duration::from_nanos(nanoseconds)));
    for (tags, expected) in [("F30000:1001", expected), ("F0:0", [None; 2]), ("", [None; 2])] {
        let reference = write_y4m(&directory, "ref.y4m", tags, 3);
        let pairing = Pairing { skips: Some([1, 0]), ..Pairing::default() };
        let mut ladder = Ladder::open(&reference, &[&distorted], &pairing).unwrap();
        assert_eq!(
            expected.map(|_| ladder.read_frame_set([1, 1], 0).unwrap().reference.timestamp()),
            expected,
            "{tags}"
        );
    }
}
