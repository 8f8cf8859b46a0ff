//! The pictures of the worst frames, and the HTML report in a browser.

use std::io::Cursor;
use std::process::Command;

use serde_json::{Value, json};

use crate::scene::Scene;
use crate::summaries::encode_ladder;
use crate::support::{SMALL_SCENE, TestDirectory, assert_success};

const CLIP: Scene = Scene { width: 640, height: 360, frame_count: 4, ..SMALL_SCENE };
const BLURRED_FRAME: usize = 2;
const BOX_COLUMNS: std::ops::Range<usize> = 370..530;
const BOX_ROWS: std::ops::Range<usize> = 190..310;

/// Quantizes every frame of the reference, and blurs a box in one.
fn generate_damaged_clip() -> Vec<u8> {
    let mut chunks = CLIP.generate_y4m_chunks(false);
    chunks[1..].iter_mut().flat_map(|chunk| &mut chunk[6..]).for_each(|sample| *sample = *sample / 4 * 4 + 2);
    blur_box(&mut chunks[1 + BLURRED_FRAME][6..]);
    chunks.concat()
}

fn blur_box(luma: &mut [u8]) {
    let sharp = luma.to_vec();
    for (x, y) in BOX_ROWS.flat_map(|y| BOX_COLUMNS.map(move |x| (x, y))) {
        let neighbors = (0..81).map(|i| usize::from(sharp[(y + i / 9 - 4) * CLIP.width + x + i % 9 - 4]));
        luma[y * CLIP.width + x] = (neighbors.sum::<usize>() / 81) as u8;
    }
}

/// Returns the sum of each pixel's channels.
fn read_brightness(directory: &TestDirectory, name: &str) -> Vec<usize> {
    let mut reader =
        png::Decoder::new(Cursor::new(std::fs::read(directory.path(name)).unwrap())).read_info().unwrap();
    let mut bytes = vec![0; 3 * CLIP.width * CLIP.height];
    assert_eq!(reader.next_frame(&mut bytes).unwrap().buffer_size(), bytes.len());
    bytes.chunks(3).map(|pixel| pixel.iter().copied().map(usize::from).sum()).collect()
}

fn is_in_box(index: usize) -> bool {
    BOX_COLUMNS.contains(&(index % CLIP.width)) && BOX_ROWS.contains(&(index / CLIP.width))
}

fn assert_box_is_brightest(map: &[usize], metric: &str) {
    let (inside, outside): (Vec<_>, Vec<_>) = (0..map.len()).partition(|&index| is_in_box(index));
    let [inside_mean, outside_mean] = [&inside, &outside]
        .map(|indices| indices.iter().map(|&index| map[index]).sum::<usize>() / indices.len());
    assert!(inside_mean > 3 * outside_mean, "{metric}: {inside_mean} {outside_mean}");
    assert!(is_in_box((0..map.len()).max_by_key(|&index| map[index]).unwrap()), "{metric}");
}

/// These rate quantization as high as blur, and ColorVideoVDP reacts some frames late, so only the box is damaged.
#[test]
fn perceptual_metrics_map_a_box_that_stays_blurred() {
    let (directory, mut chunks) = (TestDirectory::with_scene(CLIP), CLIP.generate_y4m_chunks(false));
    chunks[2..].iter_mut().for_each(|chunk| blur_box(&mut chunk[6..]));
    directory.write("dis.y4m", chunks.concat());
    for name in ["butteraugli", "cvvdp", "xpsnr"] {
        let frames =
            directory.get_frames(&format!("-n --feature {name} --worst_frames {name} --worst_frame_count 3"));
        for index in 1..frames.len() {
            assert_box_is_brightest(
                &read_brightness(&directory, &format!("{name}/1-dis-frame{index:06}-map.png")),
                name,
            );
        }
    }
}

#[test]
fn a_blurred_box_is_the_brightest_region_of_its_map() {
    let directory = TestDirectory::with_scene(CLIP);
    directory.write("dis.y4m", generate_damaged_clip());
    let features = ["psnr", "ssim", "float_ssim", "float_ms_ssim", "ssimulacra2", "vif", "adm"]
        .map(|name| format!("-n --feature {name}"));
    // This scene has so much motion that the models exceed 100.
    for metric in ["-m vmaf_v0.6.1:disable_clip", "-m vmaf_v1.0.16_3d0h:disable_clip"]
        .into_iter()
        .chain(features.iter().map(String::as_str))
    {
        let read_map = |flags: &str| {
            let _ = std::fs::remove_dir_all(directory.path("worst"));
            assert_success(
                directory
                    .create_command(&format!("{metric} {flags} --worst_frames worst --worst_frame_count 2"))
                    .output()
                    .unwrap(),
            );
            assert_eq!(std::fs::read_dir(directory.path("worst")).unwrap().count(), 6, "{metric}");
            read_brightness(&directory, "worst/1-dis-frame000002-map.png")
        };
        let map = read_map("");
        assert_box_is_brightest(&map, metric);
        assert!(read_map("--cpumask -1") == map, "{metric} depends on the vector width");
    }
    let [reference, distorted] = ["reference", "distorted"]
        .map(|role| read_brightness(&directory, &format!("worst/1-dis-frame000002-{role}.png")));
    let largest_difference =
        (0..reference.len()).max_by_key(|&index| reference[index].abs_diff(distorted[index]));
    assert!(is_in_box(largest_difference.unwrap()));
}

#[test]
fn pictures_have_the_colors_of_the_video() {
    let directory = TestDirectory::with_scene(SMALL_SCENE);
    let red_frame = [&b"FRAME\n"[..], &[63; 256], &[102; 64], &[240; 64]].concat();
    directory.write("red.y4m", [&b"YUV4MPEG2 W16 H16 C420\n"[..], &red_frame].concat());
    let output = directory
        .create_command("-r red.y4m -d red.y4m -n --feature ciede --worst_frames worst")
        .output()
        .unwrap();
    assert!(String::from_utf8_lossy(&output.stderr).contains("ciede2000 has no per-pixel terms"));
    let bytes = std::fs::read(directory.path("worst/1-red-frame000000-reference.png")).unwrap();
    let mut pixels = [0; 768];
    png::Decoder::new(Cursor::new(bytes)).read_info().unwrap().next_frame(&mut pixels).unwrap();
    assert!(matches!(pixels[..3], [254 | 255, 0 | 1, 0 | 1]), "{:?}", &pixels[..3]);
    directory.assert_fails("-d - --worst_frames worst", 1, &["is a pipe"]);
}

/// It operates the page, and replaces it with what it has observed.
const BROWSER_SCRIPT: &str = r##"<script>
addEventListener("load", () => {
  const all = selector => [...document.querySelectorAll(selector)];
  const [figure] = all("figure"), slider = figure.querySelector("input[type=range]");
  slider.value = 25;
  slider.dispatchEvent(new Event("input"));
  const isMapShown = () => getComputedStyle(figure.querySelector(".map")).display !== "none";
  const mapStates = [isMapShown(), (figure.querySelector(".map-toggle").click(), isMapShown())];
  all("#legend label")[3].dispatchEvent(new Event("pointerenter"));
  const xs = all("#rate circle").map(circle => circle.cx.baseVal.value);
  const slopes = xs.slice(1).map((x, index) => (x - xs[0]) / Math.log(rungs[index + 1].bitrate / rungs[0].bitrate));
  document.body.textContent = "RESULT" + JSON.stringify({
    lineStyles: new Set(all("#time polyline").map(line => line.getAttribute("stroke") + line.getAttribute("stroke-dasharray"))).size,
    undimmedLines: all("#time g:not(.dimmed)").length,
    hulls: all(".hull").length,
    labels: all(".point-label").filter(label => label.textContent).length,
    isLogarithmic: slopes.every(slope => Math.abs(slope / slopes[0] - 1) < 0.01),
    decodedImages: all("img").filter(image => image.naturalWidth === 192).length,
    clip: getComputedStyle(figure.querySelector(".reference")).clipPath,
    mapStates,
  }) + "RESULT";
});
</script>"##;

#[test]
#[ignore = "needs ffmpeg and chromium"]
fn with_chromium_the_html_report_draws_a_ladder_and_its_pictures() {
    let directory = TestDirectory::with_scene(Scene { width: 192, height: 128, ..SMALL_SCENE });
    let arguments = format!(
        "-d {} --html page.html --worst_frames worst --worst_frame_count 1",
        encode_ladder(&directory)
    );
    assert_success(directory.create_command(&arguments).output().unwrap());
    directory.write("test.html", directory.read("page.html").replace("</body>", BROWSER_SCRIPT));
    let mut chromium = Command::new("chromium");
    chromium.args(
        "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking".split(' '),
    );
    chromium.args("--disable-component-update --disable-sync --window-size=1300,900 --dump-dom".split(' '));
    // Its sandbox refuses to start as root.
    #[cfg(unix)]
    chromium.args(
        (std::os::unix::fs::MetadataExt::uid(&directory.path("").metadata().unwrap()) == 0)
            .then_some("--no-sandbox"),
    );
    chromium
        .arg(format!("--user-data-dir={}", directory.path("profile").display()))
        .arg(directory.path("test.html"));
    let document = assert_success(chromium.output().unwrap());
    let observed: Value = serde_json::from_str(document.split("RESULT").nth(1).unwrap()).unwrap();
    let expected = json!({ "lineStyles": 24, "undimmedLines": 1, "hulls": 2, "labels": 24, "isLogarithmic": true,
        "decodedImages": 72, "clip": "inset(0px 75% 0px 0px)", "mapStates": [false, true] });
    assert_eq!(observed, expected);
}
