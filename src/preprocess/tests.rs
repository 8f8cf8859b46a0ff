use std::array::from_fn;
use std::ops::Range;

use super::{PreprocessChain, Preprocessor, TestConversion};
use crate::picture::synthetic::{self, Content};
use crate::picture::{
    Chroma, ColorDescription, Crop, Format, Frame, Orientation, Picture, Planes, Preprocessing, Scaler,
};
use crate::simd::{Level, list_supported_levels, select_level};

/// `tags` lists the range, matrix, primaries and transfer function, with `-` for an unspecified one.
fn create_format([width, height]: [usize; 2], chroma: Chroma, depth: u32, tags: &str) -> Format {
    let get_tag = |index| tags.split(' ').nth(index).filter(|tag| !["", "-"].contains(tag));
    Format::new(width, height, chroma, depth).unwrap().with_color(ColorDescription {
        range: get_tag(0).map(|tag| tag.parse().unwrap()),
        matrix: get_tag(1).map(|tag| tag.parse().unwrap()),
        primaries: get_tag(2).map(|tag| tag.parse().unwrap()),
        transfer: get_tag(3).map(|tag| tag.parse().unwrap()),
        chroma_location: None,
    })
}

fn convert_samples(input: Format, output: Format, samples: &[u16]) -> Vec<u16> {
    let preprocessing = Preprocessing { scaler: Some(Scaler::default()), ..Preprocessing::default() };
    let preprocessor = Preprocessor::new(input, preprocessing, output).unwrap();
    let bytes =
        preprocessor.convert_picture(Picture::Packed(&synthetic::pack_samples(input, samples))).unwrap();
    assert_eq!(bytes.len(), output.frame_bytes());
    let read_sample = |bytes: &[u8]| bytes.iter().rfold(0, |sample, &byte| sample << 8 | u16::from(byte));
    bytes.chunks(output.bytes_per_sample()).map(read_sample).collect()
}

/// Converts a picture of one color, and checks that the result has one color too.
fn convert_color(input: (Chroma, u32, &str), output: (Chroma, u32, &str), color: [u16; 3]) -> [u16; 3] {
    let [input, output] =
        [input, output].map(|(chroma, depth, tags)| create_format([7, 5], chroma, depth, tags));
    let fill = |format: Format, color: [u16; 3]| {
        [0, 1, 2].map(|plane| vec![color[plane]; format.plane_sample_count(plane)]).concat()
    };
    let actual = convert_samples(input, output, &fill(input, color));
    let color = from_fn(|plane| actual[output.plane_offset(plane) / output.bytes_per_sample()]);
    assert_eq!(actual, fill(output, color));
    color
}

fn generate_noise(format: Format) -> Vec<u16> {
    synthetic::generate_reference(format, Content::Noise, &mut fastrand::Rng::with_seed(5))
}

/// The formulas of ITU-T H.273 for one Y'CbCr encoding.
#[derive(Clone, Copy)]
struct ReferenceEncoding {
    is_full_range: bool,
    depth: u32,
    red_weight: f64,
    blue_weight: f64,
}

impl ReferenceEncoding {
    fn new(format: Format) -> Self {
        let (red_weight, blue_weight) = match format.color.matrix.unwrap().to_string().as_str() {
            "bt601" => (0.299, 0.114),
            "bt709" => (0.2126, 0.0722),
            "bt2020nc" => (0.2627, 0.0593),
            "smpte240m" => (0.212, 0.087),
            _ => (0.30, 0.11),
        };
        Self { is_full_range: format.color.is_full_range(), depth: format.depth, red_weight, blue_weight }
    }

    /// Returns each plane's offset and span.
    fn get_levels(self) -> [(f64, f64); 3] {
        let (unit, peak) = (f64::from(1 << (self.depth - 8)), f64::from((1 << self.depth) - 1));
        match self.is_full_range {
            true => [(0.0, peak), (128.0 * unit, peak), (128.0 * unit, peak)],
            false => [(16.0, 219.0), (128.0, 224.0), (128.0, 224.0)].map(|(a, b)| (a * unit, b * unit)),
        }
    }

    fn decode(self, samples: [f64; 3]) -> [f64; 3] {
        let [luma, cb, cr] = from_fn(|i| (samples[i] - self.get_levels()[i].0) / self.get_levels()[i].1);
        let (red, blue) =
            (luma + 2.0 * (1.0 - self.red_weight) * cr, luma + 2.0 * (1.0 - self.blue_weight) * cb);
        let green_weight = 1.0 - self.red_weight - self.blue_weight;
        [red, (luma - self.red_weight * red - self.blue_weight * blue) / green_weight, blue]
    }

    fn encode(self, [red, green, blue]: [f64; 3]) -> [f64; 3] {
        let luma = green + self.red_weight * (red - green) + self.blue_weight * (blue - green);
        let signals = [
            luma,
            0.5 * (blue - luma) / (1.0 - self.blue_weight),
            0.5 * (red - luma) / (1.0 - self.red_weight),
        ];
        let peak = f64::from((1 << self.depth) - 1);
        from_fn(|i| (self.get_levels()[i].0 + self.get_levels()[i].1 * signals[i]).clamp(0.0, peak))
    }
}

/// Checks a 4:4:4 conversion of noise. Beyond the rounding, a sample may differ by `tolerance` times the peak.
fn assert_matches_formula(
    input: Format,
    output: Format,
    tolerance: f64,
    formula: impl Fn([f64; 3]) -> [f64; 3],
) {
    let (samples, pixel_count) = (generate_noise(input), input.plane_sample_count(0));
    let actual = convert_samples(input, output, &samples);
    for index in 0..pixel_count {
        let expected = formula(from_fn(|plane| samples[plane * pixel_count + index].into()));
        for (plane, expected) in expected.into_iter().enumerate() {
            let actual = f64::from(actual[plane * pixel_count + index]);
            let limit = 0.5 + tolerance * f64::from(1 << output.depth);
            assert!(
                (actual - expected).abs() <= limit,
                "{input:?} to {output:?}: {actual}, expected {expected}"
            );
        }
    }
}

#[test]
fn range_matrix_and_depth_match_the_formulas() {
    let tags = ["tv bt709", "pc bt709", "tv bt601", "pc bt2020nc", "tv smpte240m", "pc fcc"];
    let list_formats = || {
        [8, 10, 16]
            .into_iter()
            .flat_map(|depth| tags.map(|tags| create_format([37, 5], Chroma::Yuv444, depth, tags)))
    };
    for output in list_formats() {
        let encoding = ReferenceEncoding::new(output);
        for input in list_formats() {
            assert_matches_formula(input, output, 5e-7, |samples| {
                encoding.encode(ReferenceEncoding::new(input).decode(samples))
            });
        }
        for depth in [8, 12, 16] {
            let (input, peak) =
                (create_format([37, 5], Chroma::Yuv444, depth, "- rgb"), f64::from((1 << depth) - 1));
            assert_matches_formula(input, output, 5e-7, |[green, blue, red]| {
                encoding.encode([red, green, blue].map(|value| value / peak))
            });
        }
    }
}

#[test]
fn primaries_match_the_matrix_of_bt2087() {
    let gamut = [
        [0.6274039, 0.3292830, 0.0433131],
        [0.0690973, 0.9195404, 0.0113623],
        [0.0163914, 0.0880133, 0.8955953],
    ];
    for depth in [8, 16] {
        let [input, output] = ["tv bt709 bt709", "pc bt2020nc bt2020"]
            .map(|tags| create_format([37, 29], Chroma::Yuv444, depth, tags));
        assert_matches_formula(input, output, 3e-6, |samples| {
            let linear =
                ReferenceEncoding::new(input).decode(samples).map(|value| value.clamp(0.0, 1.0).powf(2.4));
            let linear = gamut.map(|row| (0..3).map(|i| row[i] * linear[i]).sum::<f64>());
            ReferenceEncoding::new(output).encode(linear.map(|value| value.powf(1.0 / 2.4)))
        });
    }
}

#[test]
fn white_points_are_adapted_and_colors_outside_the_gamut_are_clipped() {
    let convert_rgb =
        |input, output, color| convert_color((Chroma::Yuv444, 8, input), (Chroma::Yuv444, 8, output), color);
    for tags in ["- rgb bt470m", "- rgb film", "- rgb smpte431", "- rgb ebu3213"] {
        assert_eq!(convert_rgb(tags, "- rgb bt709", [200; 3]), [200; 3]);
    }
    assert_eq!(convert_rgb("- rgb bt2020", "- rgb bt709", [255, 0, 0]), [255, 0, 0]);
    // With Bradford adaptation, the red of DCI-P3 is (0.9446, -0.0017, 0.0003) in linear Display P3.
    assert_eq!(convert_rgb("- rgb smpte431", "- rgb smpte432", [0, 0, 255]), [0, 9, 249]);
}

#[test]
fn levels_have_their_standard_values() {
    use Chroma::{Yuv420, Yuv422, Yuv444};
    for (input, output, color, expected) in [
        ((Yuv420, 8, "pc"), (Yuv420, 10, "pc"), [255, 128, 0], [1023, 512, 0]),
        ((Yuv422, 8, "pc"), (Yuv420, 10, "pc"), [255, 128, 0], [1023, 512, 0]),
        ((Yuv420, 8, "tv"), (Yuv420, 10, "tv"), [255, 128, 1], [1020, 512, 4]),
        ((Yuv420, 8, ""), (Yuv420, 10, ""), [255, 128, 1], [1020, 512, 4]),
        ((Yuv420, 10, ""), (Yuv420, 8, ""), [1023, 513, 7], [255, 128, 2]),
        ((Yuv420, 8, "pc"), (Yuv420, 8, "tv"), [255, 128, 255], [235, 128, 240]),
        ((Yuv420, 8, "tv"), (Yuv420, 8, "pc"), [240, 128, 3], [255, 128, 0]),
        ((Yuv420, 8, "pc bt601"), (Yuv420, 8, ""), [1, 2, 3], [1, 2, 3]),
        ((Yuv420, 8, "tv ictcp other pq"), (Yuv420, 8, "tv ictcp other pq"), [1, 2, 3], [1, 2, 3]),
        // Red, in the color bars of BT.709 and BT.601.
        ((Yuv444, 8, "pc rgb"), (Yuv420, 8, ""), [0, 0, 255], [63, 102, 240]),
        ((Yuv444, 16, "- rgb"), (Yuv422, 10, "tv bt601"), [0, 0, 65535], [326, 361, 960]),
        ((Yuv422, 10, "tv bt601"), (Yuv420, 8, "tv bt709"), [326, 361, 960], [63, 102, 240]),
        ((Yuv444, 8, "- rgb"), (Yuv444, 8, "pc ycgco"), [200, 40, 0], [110, 218, 108]),
    ] {
        assert_eq!(convert_color(input, output, color), expected, "{input:?} to {output:?}");
    }
}

#[test]
fn a_matrix_conversion_interpolates_subsampled_chroma_only_for_luma() {
    let [input, output] =
        ["tv bt601", "tv bt709"].map(|tags| create_format([21, 13], Chroma::Yuv420, 10, tags));
    let samples = generate_noise(input);
    let actual = convert_samples(input, output, &samples);
    let formula =
        |samples| ReferenceEncoding::new(output).encode(ReferenceEncoding::new(input).decode(samples));
    let get_index =
        |plane: usize, x: usize, y: usize| input.plane_offset(plane) / 2 + y.min(6) * 11 + x.min(10);
    for (x, y) in (0..21 * 13).map(|index| (index % 21, index / 21)) {
        let interpolate = |plane| {
            let position = (y as f64 / 2.0 - 0.25).max(0.0);
            let get_row = |row| {
                f64::from(
                    samples[get_index(plane, x / 2, row)] + samples[get_index(plane, x.div_ceil(2), row)],
                ) / 2.0
            };
            get_row(position as usize) * (1.0 - position.fract())
                + get_row(position as usize + 1) * position.fract()
        };
        let expected = formula([samples[y * 21 + x].into(), interpolate(1), interpolate(2)])[0];
        assert!((f64::from(actual[y * 21 + x]) - expected).abs() < 0.501, "{x}, {y}");
        let expected = formula([0.0, samples[get_index(1, x, y)].into(), samples[get_index(2, x, y)].into()]);
        assert!(
            [1, 2]
                .iter()
                .all(|&plane| (f64::from(actual[get_index(plane, x, y)]) - expected[plane]).abs() < 0.501)
        );
    }
}

#[test]
fn chroma_resampling_does_not_change_luma() {
    for (input_tags, output_tags) in [("", ""), ("pc", "tv")] {
        let input = create_format([21, 13], Chroma::Yuv411, 8, input_tags);
        let samples = generate_noise(input);
        let [expected, actual] = [Chroma::Yuv411, Chroma::Yuv420]
            .map(|chroma| convert_samples(input, create_format([21, 13], chroma, 8, output_tags), &samples));
        assert_eq!(actual[..21 * 13], expected[..21 * 13]);
    }
}

#[test]
fn no_sample_depends_on_the_level_or_on_the_other_planes() {
    for (chroma, depth) in [(Chroma::Yuv420, 8), (Chroma::Yuv422, 10), (Chroma::Yuv444, 16)] {
        for conversion in TestConversion::list_all(create_format([75, 19], chroma, depth, "")) {
            let TestConversion { stage_name, input_format, preprocessing, output_format, target } =
                conversion;
            let bytes = synthetic::pack_samples(input_format, &generate_noise(input_format));
            let convert = |level: Level, planes: Range<usize>| {
                let chain =
                    PreprocessChain::new(input_format, output_format, preprocessing, planes, target.as_ref())
                        .unwrap();
                let mut input = Planes::from_packed(input_format, &bytes);
                (0..3)
                    .filter(|plane| !chain.input_planes().contains(plane))
                    .for_each(|plane| input.bytes[plane] = &[]);
                chain.run_on_cpu(level, input).unwrap().map_or(bytes.clone(), |output| output.to_vec())
            };
            let expected = convert(select_level(0), 0..3);
            for (level, planes) in list_supported_levels()
                .into_iter()
                .flat_map(|level| [0..3, 0..1, 1..3].map(|planes| (level, planes)))
            {
                let range = output_format.plane_bytes(planes.clone());
                assert!(
                    convert(level, planes)[range.clone()] == expected[range],
                    "{stage_name}, {output_format}"
                );
            }
        }
    }
}

#[test]
fn a_frame_that_needs_no_conversion_has_no_stage() {
    let output = create_format([8, 6], Chroma::Yuv420, 8, "tv bt709 bt709 bt709");
    let crop = Some(Crop { width: 8, height: 6, x: 0, y: 0 });
    let preprocessing = Preprocessing { crop, scaler: Some(Scaler::default()), ..Preprocessing::default() };
    for (chroma, tags, planes) in [
        (Chroma::Yuv420, "", 0..3),
        (Chroma::Yuv444, "tv bt709", 0..1),
        (Chroma::Mono, "- rgb bt2020", 0..1),
        (Chroma::Yuv420, "pc bt601", 0..0),
    ] {
        let chain =
            PreprocessChain::new(create_format([8, 6], chroma, 8, tags), output, preprocessing, planes, None)
                .unwrap();
        assert!(chain.links.is_empty() && chain.scratch_bytes() == 0, "{chroma}");
    }
}

#[test]
fn steps_are_described_and_their_buffers_are_counted() {
    let input = create_format([36, 64], Chroma::Yuv444, 8, "pc bt601 smpte170m");
    let output = create_format([120, 64], Chroma::Yuv420, 10, "tv bt709 bt709");
    let preprocessing = Preprocessing {
        orientation: Orientation { is_mirrored: true, quarter_turns: 1 },
        crop: Some("60:32:2:2".parse().unwrap()),
        scaler: Some(Scaler::default()),
        is_interlaced: false,
    };
    let chain = PreprocessChain::new(input, output, preprocessing, 0..1, None).unwrap();
    let expected = [
        "mirror horizontally",
        "rotate 90 degrees clockwise",
        "crop 60:32:2:2",
        "range full to limited",
        "matrix bt601 to bt709",
        "primaries smpte170m to bt709",
        "resize 60x32 to 120x64 with bicubic",
        "chroma 4:4:4 to 4:2:0",
        "depth 8 to 10 bits",
    ];
    assert_eq!(chain.describe_steps(), expected);
    assert_eq!(chain.input_planes(), 0..3);
    assert_eq!(chain.scratch_bytes(), 3 * 36 * 64 + 3 * 60 * 32 + 2 * 60 * 32 + 2 * 120 * 64);
}

#[test]
fn an_impossible_conversion_is_an_error_that_names_both_sides() {
    let tag = |tags| create_format([8, 6], Chroma::Yuv420, 8, tags);
    for (input, output, expected) in [
        (tag("- - - pq"), tag("- - - bt709"), "transfer function mismatch: pq cannot be converted to bt709"),
        (tag("- ictcp"), tag("- bt709"), "matrix mismatch: ictcp cannot be converted to bt709"),
        (tag("- bt2020nc"), tag("- bt2020c"), "bt2020nc cannot be converted to bt2020c"),
        (tag("- - other"), tag("- - bt709"), "primaries mismatch: other cannot be converted to bt709"),
        (
            tag("- - smpte432"),
            tag("- - bt2020 hlg"),
            "smpte432 cannot be converted to bt2020 with the transfer function hlg",
        ),
        (tag("- bt2020c bt2020"), tag("- - bt709"), "with the matrix bt2020c"),
        (tag("- rgb"), tag(""), "tagged as RGB, which requires 4:4:4"),
        (Format { chroma: Chroma::Mono, ..tag("") }, tag(""), "a monochrome frame has no chroma planes"),
        (
            Format { width: 4, ..tag("") },
            tag(""),
            "4x6 4:2:0 8-bit to the scored format, 8x6 4:2:0 8-bit: the sizes differ",
        ),
    ] {
        let error = Preprocessor::new(input, Preprocessing::default(), output).err().unwrap();
        assert!(error.to_string().contains(expected), "{error}");
    }
}

#[test]
fn a_preprocessor_validates_its_input() {
    let [input, output] = [10, 12].map(|depth| create_format([2, 1], Chroma::Mono, depth, ""));
    let preprocessor = Preprocessor::new(input, Preprocessing::default(), output).unwrap();
    assert_eq!(preprocessor.convert_frame(&Frame::new(input, vec![1, 0, 0, 1])).unwrap(), [4, 0, 0, 4]);
    for (result, expected) in [
        (preprocessor.convert_picture(Picture::Packed(&[0; 3])), "has 3 bytes"),
        (preprocessor.convert_picture(Picture::Packed(&[0, 0, 0, 4])), "exceeds the 10-bit maximum"),
        (preprocessor.convert_frame(&Frame::new(output, vec![0; 4])), "but the input format is"),
    ] {
        assert!(result.unwrap_err().to_string().contains(expected), "{expected}");
    }
}
