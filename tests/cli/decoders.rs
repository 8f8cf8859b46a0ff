//! Every decoder gives the scores of the software decoder, and refuses the same damage.

use crate::encodes::run_ffmpeg;
use crate::scene::Scene;
use crate::support::{SMALL_SCENE, TestDirectory, get_scores};

/// Large enough for every hardware decoder, and long enough for two segments.
const CLIP: Scene = Scene { width: 192, height: 160, frame_count: 200, ..SMALL_SCENE };
const X265: &str = "-c:v libx265 -preset ultrafast -x265-params log-level=none:keyint=25";

/// Asserts that the provenance's decoder starts with `expected_name`.
fn assert_decoder_matches_software(flags: &str, expected_name: &str) {
    let directory = TestDirectory::with_scene(CLIP);
    run_ffmpeg(
        &directory,
        &format!(
            "-i dis.y4m -g 25 -preset fast h264.mp4 {X265} hevc.mp4 {X265} -pix_fmt yuv420p10le hevc10.mkv \
             -c:v libvpx-vp9 -cpu-used 8 -g 25 vp9.webm"
        ),
    );
    run_ffmpeg(&directory, "-i h264.mp4 -c copy -bsf:v noise=amount=if(eq(n\\,130)\\,5\\,0) damaged.mp4");
    for name in ["h264.mp4", "hevc.mp4", "hevc10.mkv", "vp9.webm --start 3"] {
        let [expected, actual] = ["--decoder software", flags]
            .map(|flags| directory.get_report(&format!("-d {name} -n --feature psnr --align off {flags}")));
        assert_eq!(get_scores(&actual), get_scores(&expected), "{name}");
        let decoder = actual["provenance"]["distorted"]["decoder"].as_str().unwrap();
        assert!(decoder.starts_with(expected_name), "{name}: {decoder}");
    }
    let [expected, actual] = ["--decoder software", flags].map(|flags| {
        let output = directory
            .create_command(&format!("-d damaged.mp4 -n --feature psnr --align off {flags}"))
            .output()
            .unwrap();
        String::from_utf8_lossy(&output.stderr)
            .lines()
            .find(|line| line.contains("error: "))
            .map(String::from)
    });
    assert!(expected.as_ref().is_some_and(|message| message.contains("cannot decode frame")), "{expected:?}");
    assert_eq!(actual, expected);
}

#[test]
#[ignore = "needs ffmpeg"]
fn with_ffmpeg_the_program_matches_the_libraries() {
    assert_decoder_matches_software("--decoder ffmpeg", "ffmpeg");
}

#[test]
#[ignore = "needs ffmpeg with its shared libraries, the CUDA kernels and an NVIDIA GPU"]
fn with_nvdec_the_hardware_matches_the_libraries() {
    for backend in ["cuda", "cpu"] {
        assert_decoder_matches_software(&format!("--decoder nvdec --backend {backend}"), "NVDEC");
    }
}
