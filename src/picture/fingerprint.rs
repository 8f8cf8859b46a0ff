//! A small summary of a picture, for alignment: the mean luma of windows on a grid.
//!
//! The windows cover fixed fractions of the oriented and cropped picture, with subpixel accuracy, so a fingerprint does
//! not depend on the resolution, orientation, bit depth or tagged range. [`FingerprintGrid::PixelRuns`] gives up the
//! first two for speed.

use super::luma_sampler::{LumaSampler, Windows, compute_dot_product, round_to_u16};
use super::{ColorRange, Format, Frame, Preprocessing};
use crate::error::Result;
use crate::simd::*;

/// Units per 8-bit step.
const VALUE_SCALE: f32 = 8.0;
/// The number of values whose dot product fits 32 bits in each vector lane. Dot products are normalized to it.
const BLOCK_LENGTH: usize = 1024;

/// The number of columns and rows of [`FingerprintGrid::PixelRuns`].
const RUN_COUNTS: [usize; 2] = [32, 16];
/// Pixels in a run: enough to average out grain, and few enough to show motion.
const RUN_LENGTH: usize = 16;
/// The number of rows that a dense grid reads in a frame of up to 8 times that height.
const DENSE_READ_ROW_COUNT: f64 = 270.0;

/// The windows of a fingerprint. The two frames of a pair need the same grid, and a sequence the same counts.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum FingerprintGrid {
    /// Short runs of whole stored pixels. They are the fastest, but need frames with identical geometry.
    PixelRuns,
    /// Windows in `counts` columns and rows, which cover `coverages` of their cell's width and height.
    Windows { counts: [usize; 2], coverages: [f64; 2] },
}

impl FingerprintGrid {
    /// Reads an eighth of the rows.
    pub const MEDIUM: Self = Self::Windows { counts: [32, 32], coverages: [0.75, 0.125] };

    /// Returns the grid that resolves slow motion under heavy compression, for frames that are scored at `height`.
    pub fn create_dense(height: usize) -> Self {
        let row_coverage = (DENSE_READ_ROW_COUNT / height as f64).clamp(0.125, 1.0);
        Self::Windows { counts: [64, 32], coverages: [1.0, row_coverage] }
    }

    /// Whether [`Self::PixelRuns`] samples the same positions in two videos.
    pub fn supports_pixel_runs(videos: [(Format, Preprocessing); 2]) -> bool {
        let [first, second] = videos.map(|(format, preprocessing)| {
            (format.width, format.height, format.color.is_rgb(), preprocessing.orientation)
        });
        first == second
            && videos
                .iter()
                .all(|(format, preprocessing)| format.width >= RUN_LENGTH && preprocessing.crop.is_none())
    }

    /// Returns this grid, or one with the same counts if it does not support `frames`.
    pub fn adapt_to_frames(self, frames: [&Frame; 2]) -> Self {
        let videos = frames.map(|frame| (frame.format, frame.preprocessing));
        match self == Self::PixelRuns && !Self::supports_pixel_runs(videos) {
            true => Self::Windows { counts: RUN_COUNTS, coverages: [0.75, 0.25] },
            false => self,
        }
    }
}

#[cfg_attr(test, derive(PartialEq))]
pub struct Fingerprint {
    /// The windows' means minus their common mean.
    values: Box<[i16]>,
    /// Its dot product with itself.
    pub energy: f64,
}

impl Fingerprint {
    /// The squared distance of two fingerprints whose pixels all differ by a quarter of an 8-bit step.
    pub const ERROR_FLOOR: f64 = BLOCK_LENGTH as f64 * (VALUE_SCALE * VALUE_SCALE / 16.0) as f64;

    /// Computes it on [`FingerprintGrid::MEDIUM`].
    pub fn compute(frame: &Frame) -> Result<Self> {
        Self::compute_on_grid(frame, &[], FingerprintGrid::MEDIUM)
    }

    /// `packed_copy` holds any number of the leading planes of `frame`. Of the others, it reads only the sampled rows.
    pub fn compute_on_grid(frame: &Frame, packed_copy: &[u8], grid: FingerprintGrid) -> Result<Self> {
        let (sampler, color) = (LumaSampler::new(frame).with_packed_copy(packed_copy), frame.format.color);
        let means = match grid {
            FingerprintGrid::PixelRuns => sampler.sample_runs::<RUN_LENGTH>(RUN_COUNTS)?,
            FingerprintGrid::Windows { counts, coverages } => {
                let area = frame.preprocessing.get_area(frame.format)?;
                sampler.sample(
                    Windows::divide(area.x, area.width, counts[0], coverages[0]),
                    Windows::divide(area.y, area.height, counts[1], coverages[1]),
                )?
            }
        };
        let is_full_range = color.range.map_or(color.is_rgb(), |range| range == ColorRange::Full);
        let scale = if is_full_range { VALUE_SCALE * 219.0 / 255.0 } else { VALUE_SCALE };
        let mut values: Box<[i16]> = means.iter().map(|mean| round_to_u16(mean * scale) as i16).collect();
        let mean = values.iter().map(|&value| i32::from(value)).sum::<i32>() / values.len() as i32;
        values.iter_mut().for_each(|value| *value -= mean as i16);
        let fingerprint = Self { values, energy: 0.0 };
        Ok(Self { energy: fingerprint.dot(&fingerprint), ..fingerprint })
    }

    pub fn dot(&self, other: &Self) -> f64 {
        assert_eq!(self.values.len(), other.values.len());
        let sum = dispatch!(Level::new(), s => sum_block_products(s, &self.values, &other.values));
        sum as f64 * (BLOCK_LENGTH as f64 / self.values.len() as f64)
    }
}

#[inline(always)]
fn sum_block_products<S: Simd>(s: S, a: &[i16], b: &[i16]) -> i64 {
    let mut sum = 0;
    for (a, b) in a.chunks(BLOCK_LENGTH).zip(b.chunks(BLOCK_LENGTH)) {
        sum += i64::from(compute_dot_product(s, a, b));
    }
    sum
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::picture::{Chroma, ColorDescription, Crop, MatrixCoefficients, Orientation};

    fn sample_scene(x: f64, y: f64) -> f64 {
        126.0 + 60.0 * (9.0 * x + 2.0 * y).sin() + 40.0 * (11.0 * y * y - 3.0 * x).cos()
    }

    /// Fills every plane with `get_sample(x, y)`, whose coordinates are fractions of the size.
    fn render_frame(format: Format, get_sample: impl Fn(f64, f64) -> f64) -> Frame {
        let (width, height) = (format.width, format.height);
        let encode_sample = |i: usize| {
            let [x, y] =
                [(i % width, width), (i / width % height, height)].map(|(i, n)| (i as f64 + 0.5) / n as f64);
            (get_sample(x, y).round() as u16).to_le_bytes().into_iter().take(format.bytes_per_sample())
        };
        Frame::new(format, (0..format.planes() * width * height).flat_map(encode_sample).collect::<Vec<u8>>())
    }

    fn create_format(width: usize, height: usize, depth: u32) -> Format {
        Format::new(width, height, Chroma::Mono, depth).unwrap()
    }

    #[test]
    fn a_fingerprint_is_independent_of_the_representation() {
        let expected = Fingerprint::compute(&render_frame(create_format(320, 180, 8), sample_scene)).unwrap();
        let sample_full_range = |x, y| (sample_scene(x, y) - 16.0) * 255.0 / 219.0;
        let rgb = ColorDescription { matrix: Some(MatrixCoefficients::Rgb), ..ColorDescription::UNSPECIFIED };
        let crop = Some(Crop { width: 150, height: 100, x: 50, y: 100 });
        let mut frames = vec![
            render_frame(create_format(97, 55, 8), sample_scene),
            render_frame(create_format(333, 200, 10), |x, y| 4.0 * sample_scene(x, y)),
            render_frame(create_format(160, 90, 8).with_full_range(true), sample_full_range),
            render_frame(Format::new(160, 90, Chroma::Yuv444, 8).unwrap().with_color(rgb), sample_full_range),
            render_frame(create_format(200, 200, 8), |x, y| sample_scene((x - 0.25) / 0.75, 2.0 * y - 1.0))
                .with_preprocessing(Preprocessing { crop, ..Preprocessing::default() }),
        ];
        for index in 0..8 {
            let orientation = Orientation { is_mirrored: index >= 4, quarter_turns: index % 4 };
            let sample_stored = |x: f64, y: f64| {
                let mirrored = (if orientation.is_mirrored { 1.0 - x } else { x }, y);
                let (x, y) = (0..orientation.quarter_turns).fold(mirrored, |(x, y), _| (1.0 - y, x));
                sample_scene(x, y)
            };
            let frame = render_frame(create_format(160, 90, 8), sample_stored);
            frames.push(frame.with_preprocessing(Preprocessing { orientation, ..Preprocessing::default() }));
        }
        for (index, frame) in frames.iter().enumerate() {
            let actual = Fingerprint::compute(frame).unwrap();
            let error = actual.energy + expected.energy - 2.0 * actual.dot(&expected);
            assert!(error < 4.0 * Fingerprint::ERROR_FLOOR, "frame {index}: {error}");
        }
    }

    #[test]
    fn a_packed_copy_replaces_the_frames_samples() {
        let format = create_format(70, 3, 16);
        let bytes: Vec<u8> = (0..format.frame_bytes()).map(|i| (i * i) as u8).collect();
        let (blank, frame) = (render_frame(format, |_, _| 0.0), Frame::new(format, bytes.clone()));
        for grid in [FingerprintGrid::PixelRuns, FingerprintGrid::MEDIUM, FingerprintGrid::create_dense(3)] {
            let actual = Fingerprint::compute_on_grid(&blank, &bytes, grid).unwrap();
            assert!(actual.energy > 0.0);
            assert_eq!(actual.values, Fingerprint::compute_on_grid(&frame, &[], grid).unwrap().values);
        }
    }

    #[test]
    fn every_grid_gives_the_same_energy_at_any_depth() {
        // Half of the windows are 100 steps above the mean, and half are 100 steps below it.
        let expected = BLOCK_LENGTH as f64 * (100.0 * f64::from(VALUE_SCALE)).powi(2);
        for grid in [FingerprintGrid::PixelRuns, FingerprintGrid::MEDIUM, FingerprintGrid::create_dense(64)] {
            for (depth, scale) in [(8, 1.0), (10, 4.0), (16, 256.0)] {
                let frame = render_frame(create_format(100, 64, depth), |_, y| {
                    scale * if y < 0.5 { 20.0 } else { 220.0 }
                });
                let actual = Fingerprint::compute_on_grid(&frame, &[], grid).unwrap().energy;
                assert_eq!(actual, expected, "{grid:?}, {depth} bits");
            }
        }
    }

    #[test]
    fn frames_of_different_sizes_replace_pixel_runs_with_windows() {
        let [large, small] = [[320, 180], [160, 90]]
            .map(|[width, height]| render_frame(create_format(width, height, 8), sample_scene));
        assert_eq!(FingerprintGrid::PixelRuns.adapt_to_frames([&large, &large]), FingerprintGrid::PixelRuns);
        let grid = FingerprintGrid::PixelRuns.adapt_to_frames([&large, &small]);
        let [a, b] = [large, small].map(|frame| Fingerprint::compute_on_grid(&frame, &[], grid).unwrap());
        assert_eq!(a.values.len(), RUN_COUNTS[0] * RUN_COUNTS[1]);
        assert!(a.energy + b.energy - 2.0 * a.dot(&b) < 4.0 * Fingerprint::ERROR_FLOOR);
    }
}
