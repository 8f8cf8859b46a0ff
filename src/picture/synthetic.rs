//! Seeded pictures that exercise the extremes of the kernels' arithmetic.

use fastrand::Rng;

use crate::Format;

/// The content of a reference frame.
#[derive(Clone, Copy, Debug)]
pub enum Content {
    /// Uniform noise over the full range.
    Noise,
    /// Black and white at random.
    Extremes,
    /// Black and white squares whose size increases with the row.
    Checkerboard,
    /// Ramps, with noise whose amplitude increases with the column.
    Gradient,
    /// Dark and bright bands that differ by one or two levels, with sparse dither.
    Banding,
    /// White.
    Flat,
}

/// How a distorted frame is derived from its reference.
#[derive(Clone, Copy, Debug)]
pub enum Distortion {
    None,
    Grain,
    Contrast,
    Fade,
    Inversion,
    Unrelated,
}

pub const CONTENTS: [Content; 7] = [
    Content::Gradient,
    Content::Noise,
    Content::Banding,
    Content::Extremes,
    Content::Checkerboard,
    Content::Flat,
    Content::Banding,
];
pub const DISTORTIONS: [Distortion; 6] = [
    Distortion::Grain,
    Distortion::Contrast,
    Distortion::Inversion,
    Distortion::Fade,
    Distortion::Unrelated,
    Distortion::None,
];

/// Returns one frame's samples, in plane order.
pub fn generate_reference(format: Format, content: Content, rng: &mut Rng) -> Vec<u16> {
    let (max_value, phase) = ((1usize << format.depth) - 1, rng.usize(..64));
    let mut samples = Vec::new();
    for (width, height) in (0..3).map(|plane| format.plane_size(plane)) {
        samples.extend((0..width * height).map(|index| {
            let (x, y) = (index % width + phase, index / width);
            let value = match content {
                Content::Noise => rng.usize(..=max_value),
                Content::Extremes => max_value * rng.usize(..2),
                Content::Checkerboard => max_value * (((x ^ y) >> (5 * y / height)) & 1),
                Content::Gradient => {
                    max_value * (64 + ((x + 2 * y) % 512).abs_diff(256)) / 400
                        + rng.usize(..=max_value * (x - phase) / width / 24)
                }
                Content::Banding => {
                    let level = 60
                        + (x * x / 64 + 5 * y) / 19 % 420
                        + 380 * (x / 150 % 2)
                        + usize::from(rng.u8(..40) == 0);
                    level * max_value / 1023
                }
                Content::Flat => max_value,
            };
            value as u16
        }));
    }
    samples
}

pub fn apply_distortion(
    format: Format,
    reference: &[u16],
    distortion: Distortion,
    rng: &mut Rng,
) -> Vec<u16> {
    let max_value = (1i32 << format.depth) - 1;
    let distort_sample = |sample: i32| match distortion {
        Distortion::None => sample,
        Distortion::Grain => sample + rng.i32(-max_value / 50..=max_value / 50),
        Distortion::Contrast => 2 * sample - max_value / 2,
        Distortion::Fade => sample * 2 / 3 + max_value / 7,
        Distortion::Inversion => max_value - sample,
        Distortion::Unrelated => max_value * rng.i32(0..2),
    };
    reference
        .iter()
        .map(|&sample| sample.into())
        .map(distort_sample)
        .map(|sample| sample.clamp(0, max_value) as u16)
        .collect()
}

/// Converts samples to their stored bytes.
pub fn pack_samples(format: Format, samples: &[u16]) -> Vec<u8> {
    samples
        .iter()
        .flat_map(|sample| sample.to_le_bytes().into_iter().take(format.bytes_per_sample()))
        .collect()
}

/// Returns endless packed frame pairs, which cycle through every content with every distortion, from `first_pattern`.
pub fn generate_clip(format: Format, first_pattern: usize) -> impl Iterator<Item = [Vec<u8>; 2]> {
    let mut rng = Rng::with_seed(format.frame_bytes() as u64);
    CONTENTS.into_iter().cycle().zip(DISTORTIONS.into_iter().cycle()).skip(first_pattern).map(
        move |(content, distortion)| {
            let reference = generate_reference(format, content, &mut rng);
            [
                pack_samples(format, &reference),
                pack_samples(format, &apply_distortion(format, &reference, distortion, &mut rng)),
            ]
        },
    )
}
