use super::*;
use crate::picture::synthetic::pack_samples;
use crate::picture::{ColorPrimaries, ColorRange, MatrixCoefficients, Preprocessing};
use crate::preprocess::testing::{SUBSAMPLINGS, assert_devices_match_cpu, get_plane, run_at_every_level};
use crate::preprocess::{PreprocessChain, TestConversion};
use crate::simd::select_level;

const ICTCP: ColorDescription = TestConversion::HDR_TARGET.color;
const HDR10: ColorDescription = ColorDescription { matrix: Some(MatrixCoefficients::Bt2020Ncl), ..ICTCP };
const HLG: ColorDescription = ColorDescription { transfer: Some(TransferCharacteristics::Hlg), ..HDR10 };
const SDR: ColorDescription = ColorDescription {
    range: Some(ColorRange::Full),
    matrix: Some(MatrixCoefficients::Bt709),
    primaries: Some(ColorPrimaries::Bt709),
    transfer: Some(TransferCharacteristics::Bt709),
    chroma_location: None,
};

fn create_format([width, height]: [usize; 2], chroma: Chroma, depth: u32, color: ColorDescription) -> Format {
    Format { width, height, chroma, depth, color, has_truncated_chroma: false }
}

/// ITU-R BT.2100, from BT.2020 RGB in cd/m² to 16-bit limited-range ICtCp.
fn encode_ictcp(rgb: [f64; 3]) -> [f64; 3] {
    let mix =
        |weights: [f64; 3], values: [f64; 3]| (0..3).map(|i| weights[i] * values[i]).sum::<f64>() / 4096.0;
    let lms = [[1688.0, 2146.0, 262.0], [683.0, 2951.0, 462.0], [99.0, 309.0, 3688.0]].map(|weights| {
        let power = (mix(weights, rgb) / 10000.0).powf(0.1593017578125);
        ((0.8359375 + 18.8515625 * power) / (1.0 + 18.6875 * power)).powf(78.84375)
    });
    [
        256.0 * (16.0 + 219.0 * mix([2048.0, 2048.0, 0.0], lms)),
        256.0 * (128.0 + 224.0 * mix([6610.0, -13613.0, 7003.0], lms)),
        256.0 * (128.0 + 224.0 * mix([17933.0, -17390.0, -543.0], lms)),
    ]
}

#[test]
fn hlg_is_shown_on_a_display_of_1000_nits() {
    let input = create_format(
        [9, 5],
        Chroma::Yuv444,
        16,
        ColorDescription { matrix: Some(MatrixCoefficients::Rgb), range: Some(ColorRange::Full), ..HLG },
    );
    let output = create_format([20, 12], Chroma::Yuv420, 16, ICTCP);
    let conversion = TargetConversion::new(input, output).unwrap();
    for signals @ [red, green, blue] in [[0.75; 3], [1.0; 3], [0.9, 0.4, 0.2], [0.1, 0.2, 0.6f64]] {
        let scene = signals.map(|x| {
            if x <= 0.5 { x * x / 3.0 } else { (((x - 0.55991073) / 0.17883277).exp() + 0.28466892) / 12.0 }
        });
        let luminance = 0.2627 * scene[0] + 0.6780 * scene[1] + 0.0593 * scene[2];
        let expected = encode_ictcp(scene.map(|x| 1000.0 * luminance.powf(0.2) * x));
        let samples = [green, blue, red].map(|x| vec![(x * 65535.0).round() as u16; 45]).concat();
        let actual = run_at_every_level(&conversion, input, &samples);
        for plane in 0..3 {
            // A half float is within 2^-11, which is up to 3 steps of L', M' and S', and Cp weighs those by 8.8.
            let is_close =
                |&sample: &u16| (f64::from(sample) - expected[plane]).abs() < [4.0, 28.0, 28.0][plane];
            assert!(get_plane(output, &actual, plane).iter().all(is_close), "{signals:?}: {expected:?}");
        }
    }
}

#[test]
fn ictcp_is_only_deepened_or_passed_through() {
    let output = create_format([38, 22], Chroma::Yuv420, 16, ICTCP);
    let (input, mut rng) = (Format { depth: 10, ..output }, fastrand::Rng::with_seed(1));
    let samples: Vec<_> = (0..input.frame_bytes() / 2).map(|_| rng.u16(..1024)).collect();
    let actual = run_at_every_level(&TargetConversion::new(input, output).unwrap(), input, &samples);
    assert!(actual.into_iter().eq(samples.iter().map(|sample| sample << 6)));
    let target = Some(&TestConversion::HDR_TARGET);
    let chain = PreprocessChain::new(output, output, Preprocessing::default(), 0..3, target).unwrap();
    assert!(chain.device_conversion().is_none() && chain.describe_steps().is_empty());
}

/// Seeded sizes around those of the tiles, with every subsampling and kind of transform.
fn generate_cases() -> impl Iterator<Item = (TargetConversion, Vec<u16>)> {
    let mut rng = fastrand::Rng::with_seed(2);
    (0..60).map(move |index| {
        let mut choose_size =
            || [[1, 2, 63, 64, 65, 129, 257][rng.usize(..7)], [1, 3, 17, 24, 25, 49, 150][rng.usize(..7)]];
        let (input_size, output_size) = (choose_size(), choose_size());
        let colors =
            [[HDR10, ICTCP], [HLG, ICTCP], [SDR, ICTCP], [ICTCP, ICTCP], [ICTCP, SDR], [HDR10, HDR10]]
                [index % 6];
        let chromas = match index % 7 {
            0 => [Chroma::Mono; 2],
            1 => [Chroma::Yuv420, Chroma::Mono],
            _ => [SUBSAMPLINGS[rng.usize(..6)], SUBSAMPLINGS[rng.usize(..3)]],
        };
        let input = create_format(input_size, chromas[0], [8, 10, 16][rng.usize(..3)], colors[0]);
        let output = create_format(output_size, chromas[1], [8, 12, 16][rng.usize(..3)], colors[1]);
        let sample_count = input.frame_bytes() / input.bytes_per_sample();
        let samples = (0..sample_count).map(|_| rng.u16(..) >> (16 - input.depth)).collect();
        (TargetConversion::new(input, output).unwrap(), samples)
    })
}

#[test]
fn a_flat_picture_converts_like_one_pixel_at_any_size() {
    for (conversion, noise) in generate_cases() {
        let (input, output) = (conversion.input_format, conversion.output_format);
        run_at_every_level(&conversion, input, &noise);
        let convert_flat = |input: Format, output: Format| {
            let fill = |plane: usize| {
                vec![[141, 117, 150][plane] << (input.depth - 8); input.plane_sample_count(plane)]
            };
            run_at_every_level(
                &TargetConversion::new(input, output).unwrap(),
                input,
                &[0, 1, 2].map(fill).concat(),
            )
        };
        let [pixel_input, pixel_output] =
            [input, output].map(|format| Format { width: 1, height: 1, ..format });
        let actual = convert_flat(input, output);
        for (plane, expected) in convert_flat(pixel_input, pixel_output).into_iter().enumerate() {
            let is_close = |sample: &u16| sample.abs_diff(expected) <= 1;
            assert!(get_plane(output, &actual, plane).iter().all(is_close), "{input} to {output}");
        }
    }
}

#[test]
fn the_unscaled_kernel_equals_the_general_one() {
    let mut rng = fastrand::Rng::with_seed(3);
    for index in 0..24 {
        let size = [[2, 6, 254, 256, 258, 530][index % 6], rng.usize(1..12)];
        let [input, output] = [[HDR10, HLG, SDR][rng.usize(..3)], ICTCP].map(|color| {
            create_format(size, SUBSAMPLINGS[rng.usize(..2)], [8, 10, 16][rng.usize(..3)], color)
        });
        let conversion = TargetConversion::new(input, output).unwrap();
        let sample_count = input.frame_bytes() / input.bytes_per_sample();
        let samples: Vec<_> = (0..sample_count).map(|_| rng.u16(..) >> (16 - input.depth)).collect();
        let (bytes, group, mut expected) =
            (pack_samples(input, &samples), &conversion.groups[0], vec![0; output.frame_bytes()]);
        assert!(conversion.is_unscaled(group));
        let planes = Planes::from_packed(input, &bytes);
        dispatch!(select_level(0), s => cpu::convert_bands(s, &conversion, group, [0..3, 0..3], planes, &mut expected));
        assert!(
            pack_samples(output, &run_at_every_level(&conversion, input, &samples)) == expected,
            "{input} to {output}"
        );
    }
}

#[test]
#[ignore = "needs a device"]
fn on_device_every_shape_matches_the_cpu() {
    for (conversion, samples) in generate_cases() {
        assert_devices_match_cpu(&conversion, conversion.input_format, &samples);
    }
}
