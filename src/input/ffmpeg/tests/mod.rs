//! Opens files that the ffmpeg on the PATH writes. The results must be the same for every version.

mod fuzz;
mod hardware;
mod seeking;

use std::fs;
use std::process::Command;

use tempfile::TempDir;

use super::aperture::read_margins;
use crate::input::open_input::{Decoding, InputSettings, OpenInput, PendingInput};
use crate::input::{Geometry, InputOptions};
use crate::picture::{ChromaLocation, Frame, MatrixCoefficients, Orientation};
use crate::{CancellationToken, ColorRange, Result};

const X264: &str = "-c:v libx264 -preset veryfast -threads 1";

/// Some builds of ffmpeg have no WebP encoder.
const ONE_PIXEL_WEBP: &[u8] = b"RIFF\x22\0\0\0WEBPVP8 \x16\0\0\0\x30\x01\0\x9d\x01\x2a\x01\0\x01\0\x0e\xc0\xfe\x25\xa4\0\x03\x70\0\0\0\0";

/// A directory with `src.y4m`: 48 frames of 96x64 at 25 fps.
struct Fixture(TempDir);

impl Fixture {
    fn new() -> Self {
        let fixture = Self(TempDir::new().unwrap());
        fixture.run_ffmpeg(
            "-f lavfi -i testsrc2=s=96x64:r=25 -frames:v 48 -pix_fmt yuv420p -color_range 0 src.y4m",
        );
        fixture
    }

    /// Returns its standard output.
    fn run_ffmpeg(&self, arguments: &str) -> Vec<u8> {
        let mut command = Command::new("ffmpeg");
        command
            .current_dir(self.0.path())
            .args(["-nostdin", "-y", "-v", "error"])
            .args(arguments.split_whitespace());
        let output = command.output().unwrap();
        assert!(output.status.success(), "{arguments}: {}", String::from_utf8_lossy(&output.stderr));
        output.stdout
    }

    fn decode(&self, arguments: &str) -> Vec<u8> {
        self.run_ffmpeg(&format!("-i {arguments} -fps_mode passthrough -f rawvideo -"))
    }

    fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.0.path().join(name)).unwrap()
    }

    fn write(&self, name: &str, bytes: impl AsRef<[u8]>) {
        fs::write(self.0.path().join(name), bytes).unwrap();
    }

    fn open_with(&self, name: &str, options: &InputOptions) -> Result<OpenInput> {
        self.open_decoded(name, options, &crate::input::tests::create_decoding())
    }

    fn open_decoded(&self, name: &str, options: &InputOptions, decoding: &Decoding) -> Result<OpenInput> {
        let (path, cancellation) = (self.0.path().join(name), CancellationToken::new());
        PendingInput::start(
            &path,
            Geometry::default(),
            options,
            InputSettings::REFERENCE,
            decoding,
            &cancellation,
        )?
        .wait()
    }

    fn open(&self, name: &str) -> OpenInput {
        self.open_with(name, &InputOptions::default()).unwrap()
    }

    fn open_filtered(&self, name: &str, filter: &str) -> Result<OpenInput> {
        self.open_with(name, &InputOptions { filter: Some(filter.into()), ..InputOptions::default() })
    }

    /// Returns the error that opening or reading `name` ends in.
    fn read_error(&self, name: &str) -> String {
        let error = self.open_with(name, &InputOptions::default()).map(|mut input| {
            while input.video.read_frame(3).is_some() {}
            input.video.length.error.unwrap_or_else(|| panic!("{name} has no error"))
        });
        error.unwrap_or_else(|error| error).to_string()
    }
}

#[track_caller]
fn read_frames(input: &mut OpenInput) -> Vec<Frame> {
    let frames = std::iter::from_fn(|| input.video.read_frame(3)).collect();
    assert!(input.video.length.error.is_none(), "{}: {:?}", input.video.name, input.video.length.error);
    frames
}

fn join_samples(frames: &[Frame]) -> Vec<u8> {
    let copy_samples = |frame: &Frame| {
        let mut bytes = vec![0; frame.format.frame_bytes()];
        frame.storage.read(frame.format, 0, &mut bytes).map(|()| bytes).unwrap()
    };
    frames.iter().flat_map(copy_samples).collect()
}

#[test]
fn matroska_cropping_is_read_from_the_selected_video_track() {
    let build_element = |id: &[u8], payload: &[u8]| [id, &[0x80 | payload.len() as u8], payload].concat();
    let build_track = |video: &[u8]| build_element(b"\xae", &build_element(b"\xe0", video));
    let crops =
        [(0xcc, 1), (0xbb, 2), (0xdd, 3), (0xaa, 4)].map(|(id, count)| build_element(&[0x54, id], &[count]));
    let tracks =
        [build_track(&[]), build_element(b"\xae", b"\xe1\x80"), build_track(&crops.concat())].concat();
    let mut file = tempfile::tempfile().unwrap();
    // The segment has an unknown size.
    let bytes =
        [&b"\x1a\x45\xdf\xa3\x80\x18\x53\x80\x67\xff"[..], &build_element(b"\x16\x54\xae\x6b", &tracks)]
            .concat();
    std::io::Write::write_all(&mut file, &bytes).unwrap();
    let margins = [0, 1, 2].map(|video_index| read_margins(&file, "matroska", video_index, [96, 64]));
    assert_eq!(margins, [Some([0; 4]), Some([1, 2, 3, 4]), None]);
}

#[test]
#[ignore = "needs ffmpeg"]
fn with_ffmpeg_an_avif_grid_is_assembled_and_oriented() {
    let fixture = Fixture::new();
    fixture.run_ffmpeg("-i src.y4m -frames:v 1 -vf scale=128:64 whole.y4m");
    let tiles = [0, 64].map(|x| {
        let options = "-c:v libaom-av1 -cpu-used 8 -aom-params lossless=1";
        fixture.run_ffmpeg(&format!("-i whole.y4m -vf crop=64:64:{x}:0 {options} -f obu -"))[2..].to_vec()
    });
    let build_box =
        |name: &[u8], payload: &[u8]| [&(payload.len() as u32 + 8).to_be_bytes(), name, payload].concat();
    let items = [&[0, 0, 0, 1, 0, 120, 0, 60][..], &tiles[0], &tiles[1]];
    let (mut infos, mut locations, mut offset) = (vec![0, 0, 0, 0, 0, 3], vec![1, 0, 0, 0, 0x44, 0, 0, 3], 0);
    for ((id, name), item) in (1..).zip([b"grid", b"av01", b"av01"]).zip(items) {
        infos.extend(build_box(b"infe", &[&[2, 0, 0, 0, 0, id, 0, 0][..], name, &[0]].concat()));
        locations.extend([0, id, 0, 1, 0, 0, 0, 1]);
        locations.extend([offset, item.len() as u32].map(u32::to_be_bytes).concat());
        offset += item.len() as u32;
    }
    let properties = build_box(b"ipco", &[build_box(b"irot", &[1]), build_box(b"imir", &[1])].concat());
    let meta = [
        vec![0; 4],
        build_box(b"pitm", &[0, 0, 0, 0, 0, 1]),
        build_box(b"iinf", &infos),
        build_box(b"iloc", &locations),
        build_box(b"iref", &[vec![0; 4], build_box(b"dimg", &[0, 1, 0, 2, 0, 2, 0, 3])].concat()),
        build_box(
            b"iprp",
            &[properties, build_box(b"ipma", &[0, 0, 0, 0, 0, 0, 0, 1, 0, 1, 2, 0x81, 0x82])].concat(),
        ),
        build_box(b"idat", &items.concat()),
    ];
    fixture.write(
        "grid.avif",
        [build_box(b"ftyp", b"avif\0\0\0\0"), build_box(b"meta", &meta.concat())].concat(),
    );
    let mut input = fixture.open("grid.avif");
    assert_eq!(input.video.header.orientation, Orientation { is_mirrored: true, quarter_turns: 1 });
    assert!(join_samples(&read_frames(&mut input)) == fixture.decode("whole.y4m -vf crop=120:60:0:0"));
    let frames = read_frames(&mut fixture.open_filtered("grid.avif", "null").unwrap());
    assert!(join_samples(&frames) == fixture.decode("whole.y4m -vf crop=120:60:0:0,transpose=cclock,hflip"));
}

fn find_bytes(bytes: &[u8], pattern: &[u8]) -> usize {
    bytes.windows(pattern.len()).rposition(|window| window == pattern).unwrap()
}

#[test]
#[ignore = "needs ffmpeg"]
fn with_ffmpeg_frames_keep_their_own_size_and_tags_also_after_a_seek() {
    let fixture = Fixture::new();
    let parts = [
        (
            "-vf loop=2:48 -bsf:v h264_metadata=matrix_coefficients=14",
            144,
            "96x64 4:2:0 8-bit",
            ColorRange::Limited,
            MatrixCoefficients::Ictcp,
        ),
        (
            "-s 48x32 -pix_fmt yuvj420p -colorspace bt709",
            48,
            "48x32 4:2:0 8-bit",
            ColorRange::Full,
            MatrixCoefficients::Bt709,
        ),
        (
            "-s 128x96 -color_range tv -colorspace smpte170m",
            48,
            "128x96 4:2:0 8-bit",
            ColorRange::Limited,
            MatrixCoefficients::Bt601,
        ),
    ];
    let (mut stream, mut expected_samples, mut expected_formats) = (Vec::new(), Vec::new(), Vec::new());
    for (options, frame_count, format, range, matrix) in parts {
        fixture.run_ffmpeg(&format!("-i src.y4m {X264} {options} -fps_mode passthrough part.h264"));
        stream.extend(fixture.read("part.h264"));
        expected_samples.extend(fixture.decode("part.h264"));
        expected_formats.extend(vec![(format.to_owned(), Some(range), Some(matrix)); frame_count]);
    }
    fixture.write("all.h264", stream);
    let mut input = fixture.open("all.h264");
    let frames = read_frames(&mut input);
    let describe_format =
        |frame: &Frame| (frame.format.to_string(), frame.format.color.range, frame.format.color.matrix);
    assert_eq!(frames.iter().map(describe_format).collect::<Vec<_>>(), expected_formats);
    assert!(join_samples(&frames) == expected_samples);
    fixture.run_ffmpeg(&format!("-i src.y4m {X264} -pix_fmt yuv422p10le deep.h264"));
    fixture.write("mixed.h264", [fixture.read("all.h264"), fixture.read("deep.h264")].concat());
    assert!(
        fixture.read_error("mixed.h264").contains("the pixel format changes at frame 240; convert it with")
    );
    fixture.write("mixed.h264", ["part.h264", "deep.h264"].map(|name| fixture.read(name)).concat());
    assert_eq!(
        read_frames(&mut fixture.open_filtered("mixed.h264", "scale,format=yuv444p16le").unwrap()).len(),
        96
    );
    for position in [3, 200] {
        let mut input = fixture.open("all.h264");
        input.video.skip_to(position);
        assert!(
            join_samples(&read_frames(&mut input)) == join_samples(&frames[position as usize..]),
            "{position}"
        );
    }
}

#[test]
#[ignore = "needs ffmpeg"]
fn with_ffmpeg_pixel_formats_become_planar_without_loss() {
    let fixture = Fixture::new();
    for (stored, planar, description) in [
        ("nv12", "yuv420p", "4:2:0 8-bit"),
        ("uyvy422", "yuv422p", "4:2:2 8-bit"),
        ("yuva420p", "yuv420p", "4:2:0 8-bit"),
        ("yuv420p10be", "yuv420p10le", "4:2:0 10-bit"),
        ("yuv411p", "yuv411p", "4:1:1 8-bit"),
        ("yuv440p", "yuv440p", "4:4:0 8-bit"),
        ("yuv410p", "yuv410p", "4:1:0 8-bit"),
        ("ya8", "gray", "mono 8-bit"),
        ("gray16be", "gray16le", "mono 16-bit"),
        ("rgb24", "gbrp", "4:4:4 8-bit"),
        ("bgr0", "gbrp", "4:4:4 8-bit"),
        ("rgba", "gbrp", "4:4:4 8-bit"),
        ("rgba64be", "gbrp16le", "4:4:4 16-bit"),
    ] {
        fixture.run_ffmpeg(&format!(
            "-i src.y4m -frames:v 2 -pix_fmt {planar} -c:v rawvideo planar.nut \
             -frames:v 2 -vf scale,format={planar},scale=in_range=pc:out_range=pc,format={stored} -c:v rawvideo stored.nut"
        ));
        let frames = read_frames(&mut fixture.open("stored.nut"));
        assert_eq!(frames[0].format.to_string(), format!("96x64 {description}"), "{stored}");
        assert_eq!(frames[0].format.color.is_rgb(), planar.starts_with("gbr"), "{stored}");
        assert!(join_samples(&frames) == fixture.decode("planar.nut"), "{stored}");
    }
    fixture.run_ffmpeg(
        "-i src.y4m -frames:v 1 -pix_fmt pal8 palette.png -frames:v 1 -pix_fmt gbrpf32le -c:v exr float.mov",
    );
    let rgb = fixture.decode("palette.png -pix_fmt rgb24");
    let expected: Vec<_> =
        [1, 2, 0].iter().flat_map(|&channel| rgb[channel..].iter().step_by(3)).copied().collect();
    assert!(join_samples(&read_frames(&mut fixture.open("palette.png"))) == expected);
    assert!(fixture.read_error("float.mov").contains("unsupported pixel format gbrpf32le"));
}

#[test]
#[ignore = "needs ffmpeg"]
fn with_ffmpeg_an_image_is_one_frame_and_its_name_is_literal() {
    let fixture = Fixture::new();
    for (name, codec, range, matrix) in [
        ("a.jpg", "mjpeg", ColorRange::Full, MatrixCoefficients::Bt601),
        ("a.png", "png", ColorRange::Full, MatrixCoefficients::Rgb),
        ("a.tiff", "tiff", ColorRange::Full, MatrixCoefficients::Rgb),
        ("a.webp", "webp", ColorRange::Limited, MatrixCoefficients::Bt601),
        ("a.avif", "av1", ColorRange::Limited, MatrixCoefficients::Bt709),
    ] {
        let options = match codec {
            "tiff" => "-pix_fmt rgb24",
            "av1" => "-c:v libaom-av1 -cpu-used 8 -vf setparams=colorspace=bt709",
            _ => "",
        };
        match codec {
            "webp" => fixture.write(name, ONE_PIXEL_WEBP),
            _ => _ = fixture.run_ffmpeg(&format!("-i src.y4m -frames:v 1 {options} {name}")),
        }
        let literal_name = format!("-y %d*[a],b;{name}");
        fixture.write(&literal_name, fixture.read(name));
        let mut input = fixture.open(&literal_name);
        let color = input.video.header.format.color;
        assert_eq!(
            (input.codec.as_deref(), color.range, color.matrix),
            (Some(codec), Some(range), Some(matrix))
        );
        assert!(codec != "mjpeg" || color.chroma_location == Some(ChromaLocation::Center));
        assert_eq!((input.get_frame_count().unwrap(), read_frames(&mut input).len()), (Some(1), 1), "{name}");
    }
}

#[test]
#[ignore = "needs ffmpeg"]
fn with_ffmpeg_the_default_or_largest_or_requested_stream_is_read() {
    let fixture = Fixture::new();
    let streams = format!("-i src.y4m -map 0 -map 0 -map 0 {X264} -t 0.1 -s:v:0 32x32 -s:v:2 48x32");
    fixture.run_ffmpeg(&format!("{streams} -disposition:v:0 0 -disposition:v:2 default default.mkv"));
    fixture.run_ffmpeg(&format!("{streams} none.ts"));
    fixture.run_ffmpeg("-i src.y4m -frames:v 1 -s 320x240 cover.png");
    fixture.run_ffmpeg(
        "-i none.ts -i cover.png -map 0:0 -map 1 -c copy -disposition:v:1 attached_pic cover.mp4",
    );
    let open_stream = |name, stream_index| {
        fixture.open_with(name, &InputOptions { stream_index, ..InputOptions::default() })
    };
    for (name, index, width) in [
        ("default.mkv", None, 48),
        ("none.ts", None, 96),
        ("cover.mp4", None, 32),
        ("default.mkv", Some(0), 32),
    ] {
        assert_eq!(open_stream(name, index).unwrap().video.header.format.width, width, "{name}");
    }
    let error = open_stream("default.mkv", Some(3)).err().unwrap().to_string();
    assert!(error.ends_with("index 3; set LadderOptions::reference.stream_index to at most 2"), "{error}");
}

#[test]
#[ignore = "needs ffmpeg"]
fn with_ffmpeg_cuts_joins_and_playlists_deliver_the_frames_that_their_packets_announce() {
    let fixture = Fixture::new();
    let open_gop = "-x264-params keyint=15:min-keyint=15:open-gop=1:bframes=3:b-adapt=0:scenecut=0";
    fixture.run_ffmpeg(&format!(
        "-i src.y4m {X264} -g 12 whole.ts {X264} {open_gop} whole.mkv {X264} whole.mp4"
    ));
    fixture.run_ffmpeg("-i src.y4m -c:v mpeg2video -bf 2 mpeg2.ts -c:v libx265 -x265-params log-level=none:keyint=12 hevc.ts");
    for name in ["whole", "mpeg2", "hevc"] {
        let stream = fixture.read(&format!("{name}.ts"));
        fixture.write(&format!("cut_{name}.ts"), &stream[stream.len() / 188 / 6 * 188..]);
    }
    fixture.run_ffmpeg("-ss 0.9 -i whole.mkv -c copy open_gop.mkv");
    fixture.run_ffmpeg("-ss 0.2 -i whole.mp4 -c copy edited.mp4");
    fixture.run_ffmpeg("-i whole.ts -c copy copy.avi -c copy -hls_time 0.4 -hls_playlist_type vod a.m3u8");
    fixture.run_ffmpeg("-i whole.mp4 -c copy a.mpd");
    fixture.run_ffmpeg("-i whole.mp4 -f lavfi -i sine=d=2 -c:v copy -bsf:a noise=amount=2 audio.mp4");
    fixture.write("joined.ts", fixture.read("whole.ts").repeat(2));
    fixture.write(
        "unended.m3u8",
        String::from_utf8(fixture.read("a.m3u8")).unwrap().replace("#EXT-X-ENDLIST", ""),
    );
    for (name, expected_count) in [
        ("cut_whole.ts", None),
        ("cut_mpeg2.ts", None),
        ("cut_hevc.ts", None),
        ("open_gop.mkv", Some(33)),
        ("edited.mp4", Some(43)),
        ("copy.avi", Some(48)),
        ("audio.mp4", Some(48)),
        ("joined.ts", Some(96)),
        ("a.m3u8", Some(48)),
        ("unended.m3u8", Some(48)),
        ("a.mpd", Some(48)),
    ] {
        let mut input = fixture.open(name);
        let (frame_times, frames) =
            (input.get_frame_times().unwrap().unwrap().clone(), read_frames(&mut input));
        let count_frames_from_key_frame = || {
            fixture.decode(&format!("{name} -vf select=key+selected_n")).len()
                / frames[0].format.frame_bytes()
        };
        let frame_count = expected_count.unwrap_or_else(count_frames_from_key_frame);
        assert_eq!((frames.len(), frame_times.times.len()), (frame_count, frame_count), "{name}");
        let times = frame_times.times.iter().chain([&frame_times.duration]);
        assert!(
            times.enumerate().all(|(index, time)| (time - index as f64 / 25.0).abs() < 1e-3),
            "{name}: {frame_times:?}"
        );
        assert_eq!(
            frames[10].timestamp().map(|time| (time.as_secs_f64() * 1e3).round()),
            Some(400.0),
            "{name}"
        );
    }
}

#[test]
#[ignore = "needs ffmpeg"]
fn with_ffmpeg_a_bitstream_has_a_frame_rate_only_if_it_declares_one() {
    let fixture = Fixture::new();
    fixture.run_ffmpeg(&format!(
        "-r 30 -i src.y4m -t 0.2 {X264} timed.h264 -t 0.2 -x265-params log-level=none:vui-timing-info=0 untimed.hevc \
         -t 0.2 -c:v libaom-av1 -cpu-used 8 untimed.obu"
    ));
    for (name, frame_rate) in [("timed.h264", Some(30.0)), ("untimed.hevc", None), ("untimed.obu", None)] {
        let input = fixture.open(name);
        assert_eq!(
            (input.video.header.frame_rate, input.video.header.has_timestamps),
            (frame_rate, frame_rate.is_some()),
            "{name}"
        );
        assert_eq!(input.get_frame_count().unwrap(), Some(6), "{name}");
        let expected = (fixture.read(name).len() as f64 * 8.0 * frame_rate.unwrap_or(60.0) / 6.0).round();
        assert_eq!(input.get_bitrate(0..u64::MAX, Some(60.0)), Some(expected), "{name}");
    }
}

#[test]
#[ignore = "needs ffmpeg"]
fn with_ffmpeg_damage_names_its_frame_and_can_be_skipped() {
    let fixture = Fixture::new();
    let gop = "-bf 0 -g 12 -sc_threshold 0";
    fixture.run_ffmpeg(&format!(
        "-i src.y4m {X264} -coder cavlc {gop} h264.ts -c:v mpeg4 -q:v 2 -g 12 mpeg4.ts"
    ));
    for name in ["h264.ts", "mpeg4.ts"] {
        // The end of the transport packet that starts frame 20 is overwritten. PID 256 is the video.
        let mut bytes = fixture.read(name);
        let packet = bytes.chunks_mut(188).filter(|packet| packet[1..3] == [0x41, 0]).nth(20).unwrap();
        packet[140..].copy_from_slice(&[0, 0, 4, 0].repeat(12));
        fixture.write(name, bytes);
    }
    fixture.run_ffmpeg("-i src.y4m -c:v ffv1 -g 1 -cluster_time_limit 200 whole.mkv");
    // A packet without start codes disappears in the parser, whereas a gap without a packet is a variable frame rate.
    fixture.run_ffmpeg(&format!(
        r"-i src.y4m {X264} {gop} hidden.ts {X264} -vf select=n-20 -fps_mode passthrough variable.ts"
    ));
    let mut bytes = fixture.read("hidden.ts");
    let starts: Vec<_> =
        (0..bytes.len()).step_by(188).filter(|&offset| bytes[offset + 1..][..2] == [0x41, 0]).collect();
    let packet = &mut bytes[starts[20]..][..188];
    let payload_offset = find_bytes(packet, b"\0\0\x01\xe0") + 14;
    packet[payload_offset..].fill(0xff);
    fixture.write("hidden.ts", bytes);
    assert_eq!(read_frames(&mut fixture.open("variable.ts")).len(), 47);
    for name in ["h264.ts", "mpeg4.ts", "hidden.ts"] {
        let error = fixture.read_error(name);
        assert!(error.ends_with("cannot decode frame 20: it is damaged or missing"), "{name}: {error}");
    }
    for (position, is_readable) in [(22, false), (24, true)] {
        let mut input = fixture.open("h264.ts");
        input.video.skip_to(position);
        assert_eq!(input.video.read_frame(3).is_some(), is_readable, "{position}");
    }
    let mut bytes = fixture.read("whole.mkv");
    let cluster_offsets: Vec<_> =
        (0..bytes.len()).filter(|&offset| bytes[offset..].starts_with(b"\x1f\x43\xb6\x75")).collect();
    fixture.write("head.mkv", &bytes[..cluster_offsets[2] + 100]);
    bytes[cluster_offsets[2]..][..64].fill(0);
    fixture.write("hole.mkv", bytes);
    let frame_count = fixture.decode("head.mkv").len() / (96 * 64 * 3 / 2);
    for name in ["head.mkv", "hole.mkv"] {
        let error = fixture.read_error(name);
        assert!(error.contains(&format!("cannot decode frame {frame_count}: ")), "{name}: {error}");
    }
}

#[test]
#[ignore = "needs ffmpeg"]
fn with_ffmpeg_a_playlist_opens_only_local_segments() {
    let (fixture, listener) = (Fixture::new(), std::net::TcpListener::bind("127.0.0.1:0").unwrap());
    listener.set_nonblocking(true).unwrap();
    let address = listener.local_addr().unwrap();
    fixture.run_ffmpeg(&format!("-i src.y4m {X264} a.ts {X264} a.mpd"));
    fixture.write("list.ts", "ffconcat version 1.0\nfile a.ts\n");
    let concat_url = format!("concat:{}", fixture.0.path().join("a.ts").display());
    for url in
        [format!("http://{address}/a.ts"), format!("tcp://{address}/a.ts"), concat_url, "list.ts".into()]
    {
        fixture.write(
            "a.m3u8",
            format!("#EXTM3U\n#EXT-X-TARGETDURATION:2\n#EXTINF:2,\n{url}\n#EXT-X-ENDLIST\n"),
        );
        assert!(fixture.open_with("a.m3u8", &InputOptions::default()).is_err(), "{url}");
    }
    let manifest = String::from_utf8(fixture.read("a.mpd")).unwrap();
    fixture.write(
        "b.mpd",
        manifest.replace("initialization=\"", &format!("initialization=\"http://{address}/")),
    );
    assert!(fixture.open_with("b.mpd", &InputOptions::default()).is_err());
    assert_eq!(listener.accept().unwrap_err().kind(), std::io::ErrorKind::WouldBlock);
}

#[test]
#[ignore = "needs ffmpeg"]
fn with_ffmpeg_orientation_and_aperture_are_described_but_not_applied() {
    let fixture = Fixture::new();
    fixture.run_ffmpeg(&format!("-i src.y4m -t 0.1 {X264} plain.mov"));
    let mut bytes = fixture.read("plain.mov");
    let clap = [40, u32::from_be_bytes(*b"clap"), 80, 1, 60, 1, 2, 1, -2_i32 as u32, 1]
        .map(u32::to_be_bytes)
        .concat();
    let mut offset = find_bytes(&bytes, b"moov");
    for name in [b"moov", b"trak", b"mdia", b"minf", b"stbl", b"stsd", b"avc1"] {
        offset += bytes[offset..].windows(4).position(|window| window == name).unwrap();
        let size = u32::from_be_bytes(bytes[offset - 4..offset].try_into().unwrap()) + 40;
        bytes[offset - 4..offset].copy_from_slice(&size.to_be_bytes());
    }
    bytes.splice(offset + 82..offset + 82, clap);
    let matrix_offset = find_bytes(&bytes, b"tkhd") + 44;
    for ([a, b, c, d], is_mirrored, quarter_turns, crop, filter) in [
        ([1, 0, 0, 1], false, 0, "80:60:10:0", "null"),
        ([0, 1, -1, 0], false, 1, "60:80:4:10", "transpose=clock"),
        ([-1, 0, 0, 1], true, 0, "80:60:6:0", "hflip"),
        ([0, 1, 1, 0], true, 3, "60:80:0:10", "hflip,transpose=cclock"),
    ] {
        let matrix = [a, b, 0, c, d].map(|value: i32| (value << 16).to_be_bytes()).concat();
        bytes[matrix_offset..][..20].copy_from_slice(&matrix);
        fixture.write("turned.mov", &bytes);
        let mut input = fixture.open("turned.mov");
        assert_eq!(input.video.header.orientation, Orientation { is_mirrored, quarter_turns });
        assert_eq!(input.video.header.container_crop, crop.parse().ok());
        assert!(join_samples(&read_frames(&mut input)) == fixture.decode("plain.mov"), "{filter}");
        let mut input = fixture.open_filtered("turned.mov", "null").unwrap();
        assert_eq!(
            (input.video.header.orientation, input.video.header.container_crop),
            (Orientation::default(), crop.parse().ok())
        );
        assert!(
            join_samples(&read_frames(&mut input)) == fixture.decode(&format!("plain.mov -vf {filter}")),
            "{filter}"
        );
    }
}

#[test]
#[ignore = "needs ffmpeg"]
fn with_ffmpeg_the_header_describes_the_filter_output() {
    let fixture = Fixture::new();
    fixture.run_ffmpeg(&format!("-i src.y4m -vf setfield=tff -flags +ildct+ilme {X264} fields.ts"));
    let input = fixture.open("fields.ts");
    assert!(input.video.header.is_interlaced && input.get_frame_count().unwrap() == Some(48));
    let mut input = fixture.open_filtered("fields.ts", "yadif=1").unwrap();
    assert_eq!((input.video.header.is_interlaced, input.video.header.frame_rate), (false, Some(50.0)));
    assert!(input.get_frame_times().unwrap().is_none());
    assert!(join_samples(&read_frames(&mut input)) == fixture.decode("fields.ts -vf yadif=1"));

    let mut input = fixture.open_filtered("src.y4m", "crop=32:16,format=nv12").unwrap();
    assert_eq!((input.video.header.is_compressed, input.video.header.format.color.range), (false, None));
    assert!(join_samples(&read_frames(&mut input)) == fixture.decode("src.y4m -vf crop=32:16"));
    let error = fixture.open_filtered("src.y4m", "absent").err().unwrap().to_string();
    assert!(
        error.contains("No such filter: 'absent'") && error.ends_with("reference.filter absent"),
        "{error}"
    );
}

#[test]
#[ignore = "needs ffmpeg"]
fn with_ffmpeg_a_rewind_replays_buffered_frames_without_the_file() {
    let fixture = Fixture::new();
    fixture.run_ffmpeg(&format!("-i src.y4m {X264} a.mp4"));
    let (expected, mut input) = (fixture.decode("a.mp4"), fixture.open("a.mp4"));
    input.video.skip_to(5);
    input.video.rewind();
    input.video.prepare_rewind();
    assert!((0..8).all(|_| input.video.read_frame(3).is_some()));
    // A decoder that started again would fail.
    fs::remove_file(fixture.0.path().join("a.mp4")).unwrap();
    input.video.rewind();
    assert!(join_samples(&read_frames(&mut input)) == expected);
}
