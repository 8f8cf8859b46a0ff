//! Frame sizes at the limits of CAMBI and SpEED, and CAMBI's heatmaps.

use serde_json::Value;

use crate::scene::{FIXTURE_SCENE, Scene};
use crate::support::{TestDirectory, get_scores};

/// Width and height.
type Size = (usize, usize);

const CAMBI_SIZES: [Size; 6] = [(1920, 64), (1920, 160), (3840, 128), (64, 1920), (96, 1080), (4096, 2160)];

/// A size at the minimum, a size below it, the metric's flags, and the error for the smaller size.
const MINIMUM_SIZES: [(Size, Size, &str, &str); 4] = [
    (
        (426, 266),
        (426, 240),
        "-m vmaf_v1.0.16_5d0h",
        "chroma plane of 213x120 is too small: with speed_prescale=0.6 it must be at least 133x133",
    ),
    ((320, 160), (320, 158), "-n --feature speed_chroma", "at least 80x80"),
    ((159, 320), (158, 320), "-n --feature speed_temporal=speed_prescale=0.5", "at least 159x159"),
    ((216, 214), (214, 214), "-n --feature cambi", "one side must be at least 216"),
];

fn create_pair((width, height): Size, frame_count: usize) -> TestDirectory {
    TestDirectory::with_scene(Scene { width, height, frame_count, ..FIXTURE_SCENE })
}

/// Returns the JSON report, after asserting that `backend` computed it.
#[track_caller]
fn get_report_on(directory: &TestDirectory, backend: &str, arguments: &str) -> Value {
    let report = directory.get_report(&format!("{arguments} --backend {backend} --strict_backend"));
    assert_eq!(report["backend_used"], backend);
    report
}

#[test]
fn cambi_scores_short_narrow_and_wide_frames() {
    for size in CAMBI_SIZES {
        let frames = create_pair(size, 1).get_frames("-n --feature cambi --backend cpu");
        assert!(frames[0]["metrics"]["cambi"].as_f64().unwrap() > 0.0, "{size:?}");
    }
}

#[test]
fn the_minimum_size_is_scored_and_a_smaller_one_is_rejected() {
    for (minimum_size, smaller_size, arguments, expected_text) in MINIMUM_SIZES {
        let arguments = format!("{arguments} --backend cpu");
        assert_eq!(create_pair(minimum_size, 2).get_frames(&arguments).len(), 2, "{arguments}");
        create_pair(smaller_size, 1).assert_fails(&arguments, 234, &[expected_text]);
    }
}

#[test]
fn two_cambi_features_cannot_share_an_unsuffixed_key() {
    let arguments = "-n --feature cambi=full_ref=true --feature cambi=full_ref=true:eotf=pq";
    TestDirectory::with_scene(FIXTURE_SCENE).assert_fails(arguments, 255, &["cambi_source"]);
}

/// Writes CAMBI's heatmaps on `backend`, and returns each file's name and contents.
fn get_heatmaps(directory: &TestDirectory, backend: &str) -> Vec<(String, Vec<u8>)> {
    get_report_on(directory, backend, &format!("-n --feature cambi=heatmaps_path=maps/{backend}"));
    let files = std::fs::read_dir(directory.path("maps").join(backend)).unwrap().map(Result::unwrap);
    let mut heatmaps: Vec<_> = files
        .map(|file| (file.file_name().into_string().unwrap(), std::fs::read(file.path()).unwrap()))
        .collect();
    heatmaps.sort();
    heatmaps
}

#[test]
fn heatmaps_match_libvmaf() {
    let directory = TestDirectory::with_scene(FIXTURE_SCENE);
    let sum_samples = |bytes: &[u8]| {
        bytes.as_chunks().0.iter().map(|pair| u64::from(u16::from_le_bytes(*pair))).sum::<u64>()
    };
    let actual: Vec<_> = get_heatmaps(&directory, "cpu")
        .iter()
        .map(|(name, bytes)| format!("{name} {} {}", bytes.len(), sum_samples(bytes)))
        .collect();
    // The lengths and sums of the files that libvmaf 3.2.0 writes.
    assert_eq!(
        actual,
        [
            "cambi_heatmap_scale_0_384x320_16b.gray 737280 456220679",
            "cambi_heatmap_scale_1_192x160_16b.gray 184320 219844951",
            "cambi_heatmap_scale_2_96x80_16b.gray 46080 92299354",
            "cambi_heatmap_scale_3_48x40_16b.gray 11520 21405627",
            "cambi_heatmap_scale_4_24x20_16b.gray 2880 2846872"
        ]
    );
    directory.assert_fails(
        "--feature cambi=heatmaps_path=ref.y4m",
        255,
        &["cannot write heatmaps to ref.y4m"],
    );
}

#[track_caller]
fn assert_device_matches_cpu(size: Size, frame_count: usize, arguments: &str) {
    let directory = create_pair(size, frame_count);
    let [actual, expected] = ["sycl", "cpu"].map(|backend| get_report_on(&directory, backend, arguments));
    assert_eq!(get_scores(&actual), get_scores(&expected), "{size:?} {arguments}");
}

#[test]
#[ignore = "needs an OpenCL device"]
fn on_device_the_minimum_sizes_match_the_cpu() {
    for (minimum_size, _, arguments, _) in MINIMUM_SIZES {
        assert_device_matches_cpu(minimum_size, 2, arguments);
    }
}

#[test]
#[ignore = "needs an OpenCL device"]
fn on_device_cambi_sizes_and_heatmaps_match_the_cpu() {
    for size in CAMBI_SIZES {
        assert_device_matches_cpu(size, 1, "-n --feature cambi --feature cambi=hrs=1080");
    }
    let directory = TestDirectory::with_scene(FIXTURE_SCENE);
    assert!(get_heatmaps(&directory, "sycl") == get_heatmaps(&directory, "cpu"));
}
