use std::f64::consts::PI;
use std::process::Command;

use fastrand::Rng;

use super::*;
use crate::picture::ChromaLocation;
use crate::picture::ColorDescription;
use crate::picture::synthetic::{CONTENTS, Content, generate_reference, pack_samples};
use crate::preprocess::testing::*;

fn create_format([width, height]: [usize; 2], chroma: Chroma, depth: u32) -> Format {
    Format::new(width, height, chroma, depth).unwrap()
}

fn resize_samples(
    input: Format,
    output: Format,
    scaler: &str,
    is_interlaced: bool,
    samples: &[u16],
) -> Vec<u16> {
    run_at_every_level(&Resize::new(input, output, scaler.parse().unwrap(), is_interlaced), input, samples)
}

/// Returns seeded stages, each with an input frame. The first ones select each loop of the CPU kernel, several strips,
/// and more taps than the device's window has rows.
fn generate_cases(count: usize) -> impl Iterator<Item = (Resize, Vec<u16>)> {
    let mut rng = Rng::with_seed(3);
    let sizes = [[50, 20, 150, 60], [200, 90, 100, 45], [90, 300, 17, 9], [3, 400, 700, 2], [1, 1, 70, 5]];
    (0..count).map(move |index| {
        let size = sizes.get(index / 7).copied();
        let size = size.unwrap_or_else(|| [200, 80, 200, 80].map(|limit| rng.usize(1..limit)));
        let input_depth = *rng.choice(&[8, 8, 8, 10, 12, 14, 15, 16]).unwrap();
        let output_depth = if rng.bool() { input_depth } else { rng.u32(input_depth..=16) };
        let [input, output] = [(0, input_depth), (2, output_depth)].map(|(i, depth)| {
            create_format([size[i], size[i + 1]], rng.choice(SUBSAMPLINGS).unwrap(), depth)
        });
        let stage = Resize::new(input, output, Scaler::NAMES[index % 7].parse().unwrap(), index % 3 == 2);
        (stage, generate_reference(input, rng.choice(CONTENTS).unwrap(), &mut rng))
    })
}

/// The fixed-point arithmetic of the module's description, one sample at a time.
fn compute_fixed_point(stage: &Resize, samples: &[u16]) -> Vec<u16> {
    fn apply_filter(filter: &Filter, index: usize, bits: [u32; 2], get_value: impl Fn(usize) -> i64) -> i64 {
        let taps = (filter.first_indices[index]..).zip(filter.get_coefficients(index));
        let sum: i64 = taps.map(|(index, &coefficient)| i64::from(coefficient) * get_value(index)).sum();
        let shift = 14 + bits[0] - bits[1];
        (sum + (1 << (shift - 1))) >> shift
    }
    let (input, output, mut expected) = (stage.input_format, stage.output_format, Vec::new());
    let (intermediate_depth, midpoint) = (output.depth.max(15), 1 << (output.depth - 1));
    for plane in 0..output.planes() {
        let (PlaneFilters { horizontal, vertical }, _) = &stage.filters[plane.min(1)];
        let (width, height) = output.plane_size(plane);
        let filter_row = |row: &[u16]| {
            let get_value = |x: usize| (i64::from(row[x]) << (16 - input.depth)) - 32768;
            let values = (0..width).map(|x| apply_filter(horizontal, x, [16, intermediate_depth], get_value));
            values.map(|value| value.clamp(-32768, 32767)).collect::<Vec<_>>()
        };
        let rows = get_plane(input, samples, plane).chunks(input.plane_size(plane).0);
        let rows: Vec<_> = rows.map(filter_row).collect();
        for (y, x) in (0..height).flat_map(|y| (0..width).map(move |x| (y, x))) {
            let (parity, depths) = (y % vertical.len(), [intermediate_depth, output.depth]);
            let get_value = |row: usize| rows[row * vertical.len() + parity][x];
            let value = apply_filter(&vertical[parity], y / vertical.len(), depths, get_value);
            expected.push((value + midpoint).clamp(0, 2 * midpoint - 1) as u16);
        }
    }
    expected
}

#[test]
fn every_level_matches_the_fixed_point_formula() {
    for (index, (stage, samples)) in generate_cases(250).enumerate() {
        let actual = run_at_every_level(&stage, stage.input_format, &samples);
        assert!(actual == compute_fixed_point(&stage, &samples), "case {index}");
    }
}

/// Resamples `line` in floating point, with the textbook definition of `scaler`.
fn resample_line(scaler: &str, line: &[f64], length: usize) -> Vec<f64> {
    let step = (line.len() as f64 / length as f64 * 65536.0).round() / 65536.0;
    let sinc = |x: f64| if x == 0.0 { 1.0 } else { (PI * x).sin() / (PI * x) };
    let compute_weight = |offset: f64| match (scaler, offset.abs() / step.max(1.0)) {
        ("neighbor", _) => f64::from(offset > -0.5 && offset <= 0.5),
        ("area", _) if step > 1.0 => {
            ((offset + 0.5).min(step / 2.0) - (offset - 0.5).max(-step / 2.0)).max(0.0)
        }
        ("area" | "bilinear", x @ ..1.0) => 1.0 - x,
        ("bicubic", x @ ..1.0) => 1.4 * x.powi(3) - 2.4 * x.powi(2) + 1.0,
        ("bicubic", x @ ..2.0) => -0.6 * x.powi(3) + 3.0 * x.powi(2) - 4.8 * x + 2.4,
        ("lanczos", x @ ..3.0) => sinc(x) * sinc(x / 3.0),
        ("gauss", x) => (-3.0 * x * x).exp2(),
        ("spline", x @ ..1.0) => 1.0 + (3.0 - 27f64.sqrt()) * x * x + (27f64.sqrt() - 4.0) * x.powi(3),
        ("spline", x) => {
            let (root, t) = (3f64.sqrt() - 2.0, x.fract());
            3.0 * root.powi(x as i32) * (t - (root + 2.0) * t * t + (root + 1.0) * t.powi(3))
        }
        _ => 0.0,
    };
    let compute_sample = |index: usize| {
        let (position, radius) = ((index as f64 + 0.5) * step - 0.5, 10.0 * step.max(1.0));
        let (mut sum, mut weight_sum) = (0.0, 0.0);
        for index in (position - radius) as isize..=(position + radius) as isize {
            let weight = compute_weight(index as f64 - position);
            sum += weight * line[index.clamp(0, line.len() as isize - 1) as usize];
            weight_sum += weight;
        }
        sum / weight_sum
    };
    if length == line.len() { line.to_vec() } else { (0..length).map(compute_sample).collect() }
}

#[test]
fn every_scaler_matches_its_floating_point_formula() {
    let mut rng = Rng::with_seed(9);
    for index in 0..84 {
        let (scaler, depths) = (Scaler::NAMES[index % 7], [[8, 8], [8, 10], [10, 10], [12, 16]][index % 4]);
        let [input, output] =
            depths.map(|depth| create_format([rng.usize(4..90), rng.usize(4..40)], Chroma::Mono, depth));
        // The middle half of the range, so that the horizontal pass does not clip at 16 bits.
        let samples = generate_reference(input, rng.choice(CONTENTS).unwrap(), &mut rng);
        let samples: Vec<_> = samples.iter().map(|sample| sample / 2 + (1 << (input.depth - 2))).collect();
        let actual = resize_samples(input, output, scaler, false, &samples);

        let scale = f64::from(1 << (output.depth - input.depth));
        let values: Vec<_> = samples.iter().map(|&sample| f64::from(sample) * scale).collect();
        let rows: Vec<_> =
            values.chunks(input.width).map(|row| resample_line(scaler, row, output.width)).collect();
        // The final rounding, plus the quantized coefficients and any truncated tails of both passes.
        let relative_error = if scaler == "neighbor" { 0.0 } else { 2.0 * filter::NEGLIGIBLE_WEIGHT };
        let tolerance = 0.5 + relative_error * f64::from(1 << (output.depth - 1));
        for x in 0..output.width {
            let column: Vec<_> = rows.iter().map(|row| row[x]).collect();
            for (y, expected) in resample_line(scaler, &column, output.height).into_iter().enumerate() {
                let expected = expected.clamp(0.0, f64::from((1 << output.depth) - 1));
                let error = (f64::from(actual[y * output.width + x]) - expected).abs();
                assert!(error <= tolerance, "{scaler}, {input} to {output}: an error of {error} at {x}, {y}");
            }
        }
    }
}

#[test]
fn a_higher_output_depth_equals_shifting_the_input_first() {
    let input = create_format([37, 21], Chroma::Yuv420, 8);
    let samples = generate_reference(input, Content::Extremes, &mut Rng::with_seed(1));
    for depth in 9..=16 {
        let output = create_format([80, 21], Chroma::Yuv444, depth);
        let shifted: Vec<_> = samples.iter().map(|sample| sample << (depth - 8)).collect();
        let expected = resize_samples(Format { depth, ..input }, output, "lanczos", false, &shifted);
        assert_eq!(resize_samples(input, output, "lanczos", false, &samples), expected);

        let same_size = Format { width: input.width, ..output };
        let actual = resize_samples(input, same_size, "gauss", false, &samples);
        assert_eq!(get_plane(same_size, &actual, 0), get_plane(input, &shifted, 0));
    }
}

#[test]
fn chroma_is_interpolated_at_its_location() {
    use ChromaLocation::*;
    // Cb increases by 40 per column and Cr by 40 per row. The expected values are those at luma position 2, 2.
    let samples =
        [vec![0; 64], (0..16).map(|i| i % 4 * 40).collect(), (0..16).map(|i| i / 4 * 40).collect()].concat();
    let cases =
        [(None, [40, 30]), (Some(Left), [40, 30]), (Some(Center), [30, 30]), (Some(TopLeft), [40, 40])];
    for (chroma_location, expected) in cases {
        let color = ColorDescription { chroma_location, ..ColorDescription::UNSPECIFIED };
        let input = create_format([8, 8], Chroma::Yuv420, 8).with_color(color);
        let full = Format { chroma: Chroma::Yuv444, ..input };
        let upsampled = resize_samples(input, full, "bilinear", false, &samples);
        assert_eq!([1, 2].map(|plane| get_plane(full, &upsampled, plane)[2 * 8 + 2]), expected);
        let restored = resize_samples(full, input, "area", false, &upsampled);
        assert_eq!([1, 2].map(|plane| get_plane(input, &restored, plane)[2 * 4 + 2]), [80, 80]);

        // With unchanged subsampling, the location has no effect.
        let larger = Format { width: 16, height: 16, ..input };
        let scaled = resize_samples(input, larger, "bilinear", false, &samples);
        assert_eq!([1, 2].map(|plane| get_plane(larger, &scaled, plane)[2 * 8 + 2]), [30, 30]);
    }
}

#[test]
fn fields_do_not_mix_and_keep_their_phases() {
    let [input, output] = [12, 24].map(|height| create_format([1, height], Chroma::Mono, 10));
    // One vertical ramp, which is 500 higher in the odd field.
    let samples: Vec<u16> = (0..12).map(|y| 20 * y + 500 * (y % 2)).collect();
    let expected: Vec<u16> = (3..21).map(|y| 10 * y - 5 + 500 * (y % 2)).collect();
    assert_eq!(resize_samples(input, output, "bilinear", true, &samples)[3..21], expected);
}

#[test]
fn extreme_ratios_preserve_a_constant_with_tables_of_linear_size() {
    for scaler in Scaler::NAMES {
        for sizes in [[[1, 1], [32768, 1]], [[32768, 1], [1, 1]], [[1, 32768], [3, 2]], [[3, 2], [1, 32768]]]
        {
            let [input, output] = sizes.map(|size| create_format(size, Chroma::Mono, 16));
            let stage = Resize::new(input, output, scaler.parse().unwrap(), false);
            let (filters, _) = &stage.filters[0];
            for filter in [&filters.horizontal, &filters.vertical[0]] {
                assert!(filter.tap_count * filter.first_indices.len() <= 2 * 32768);
            }
            let actual = run_at_every_level(&stage, input, &vec![65534; input.plane_sample_count(0)]);
            assert!(actual.iter().all(|&sample| sample == 65534), "{scaler}, {input} to {output}");
        }
    }
}

#[test]
#[ignore = "needs a device"]
fn on_device_resizing_matches_the_cpu() {
    for (stage, samples) in generate_cases(70) {
        assert_devices_match_cpu(&stage, stage.input_format, &samples);
    }
}

#[test]
#[ignore = "needs ffmpeg"]
fn with_ffmpeg_every_scaler_is_within_one_level_of_the_scale_filter() {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("input.yuv");
    for (depth, pixel_format, size) in [(8, "yuv420p", [240, 136]), (10, "yuv420p10le", [106, 60])] {
        let [input, output] = [[160, 90], size].map(|size| create_format(size, Chroma::Yuv420, depth));
        let samples = generate_reference(input, Content::Gradient, &mut Rng::with_seed(2));
        std::fs::write(&path, pack_samples(input, &samples)).unwrap();
        for scaler in Scaler::NAMES {
            let filter = format!("scale={}:{}:flags={scaler}+accurate_rnd", size[0], size[1]);
            let result = Command::new("ffmpeg")
                .args(["-nostdin", "-f", "rawvideo", "-s", "160x90", "-pix_fmt", pixel_format, "-i"])
                .arg(&path)
                .args(["-vf", &filter, "-f", "rawvideo", "-"])
                .output()
                .unwrap();
            assert_eq!(
                result.stdout.len(),
                output.frame_bytes(),
                "{}",
                String::from_utf8_lossy(&result.stderr)
            );
            let actual = resize_samples(input, output, scaler, false, &samples);
            let errors =
                actual.iter().zip(unpack_samples(output, &result.stdout)).map(|(a, b)| a.abs_diff(b));
            let (max_error, mismatch_count) =
                (errors.clone().max().unwrap(), errors.filter(|&error| error > 0).count());
            assert!(
                max_error <= 1 && mismatch_count < actual.len() / 20,
                "{scaler} to {output}: {mismatch_count} samples differ, by up to {max_error}"
            );
        }
    }
}
