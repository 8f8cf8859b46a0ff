//! The CPU kernel. It evaluates the anti-aliasing filter only at the samples that downsampling keeps.

use super::algebra::{self, EPSILON, Matrix};
use super::entropy::{self, BATCH_SIZE};
use super::{BLOCK_AREA, BLOCK_SIZE, DOWNSAMPLING_FACTOR, SINGULAR, SpeedPlan, Variant};
use crate::feature::resample::Tap;
use crate::feature::{CpuKernel, PassInput};
use crate::picture::{Edge, Plane};
use crate::simd::*;

/// A plane, and for a frame difference the next frame's plane, which is subtracted from it.
#[derive(Clone, Copy)]
struct SignalPlanes<'a>(Plane<'a>, Option<Plane<'a>>);

/// Each block's variance and entropy.
#[derive(Default)]
struct BlockStatistics {
    variances: Vec<f32>,
    entropies: Vec<f32>,
}

#[derive(Default)]
struct Scratch {
    /// Row buffers: the source, the row subtracted from it, the prescaled row, and the vertical filter's output.
    rows: [Vec<f32>; 4],
    /// For each anti-aliasing tap and each output column, the index that it reads in the vertical filter's output.
    tap_indices: Vec<usize>,
    column_taps: Vec<Tap>,
    downsampled: Vec<f32>,
    residual: Vec<f32>,
    centered: Vec<[f64; 32]>,
}

pub struct Kernel<S: Simd> {
    s: S,
    plan: SpeedPlan,
    scratch: Scratch,
    blocks: [BlockStatistics; 2],
}

impl<S: Simd> Kernel<S> {
    pub fn new(s: S, plan: SpeedPlan) -> Self {
        Self { s, plan, scratch: Scratch::default(), blocks: Default::default() }
    }
}

impl<S: Simd> CpuKernel for Kernel<S> {
    fn run(&mut self, frames: &PassInput, sums: &mut [u64]) {
        let Self {
            s,
            ref plan,
            ref mut scratch,
            blocks: [ref mut reference_blocks, ref mut distorted_blocks],
        } = *self;
        if plan.is_temporal && frames.history.is_empty() {
            return;
        }
        let sums_per_frame = sums.len() / frames.distorted.len();
        let variant_planes =
            plan.variants.iter().flat_map(|variant| plan.plane_range().map(move |plane| (variant, plane)));
        for (index, (variant, plane)) in variant_planes.enumerate() {
            let reference = frames.reference.plane(plane);
            let signal = if plan.is_temporal {
                SignalPlanes(frames.history[0].plane(0), Some(reference))
            } else {
                SignalPlanes(reference, None)
            };
            let is_nonsingular = scratch.compute_block_statistics(s, variant, signal, reference_blocks);
            for (distorted_index, distorted) in
                frames.distorted.iter().map(|planes| planes.plane(plane)).enumerate()
            {
                let current = if variant.uses_reference_difference { reference } else { distorted };
                let signal = if plan.is_temporal {
                    SignalPlanes(frames.distorted_history[distorted_index][0].plane(0), Some(current))
                } else {
                    SignalPlanes(distorted, None)
                };
                let is_nonsingular =
                    is_nonsingular && scratch.compute_block_statistics(s, variant, signal, distorted_blocks);
                sums[distorted_index * sums_per_frame + index] = if is_nonsingular {
                    compute_score(s, variant, reference_blocks, distorted_blocks)
                } else {
                    SINGULAR
                };
            }
        }
    }

    fn instruction_set(&self) -> &'static str {
        get_instruction_set_name(self.s)
    }
}

#[simd]
fn compute_score<S: Simd>(
    s: S,
    variant: &Variant,
    reference_blocks: &BlockStatistics,
    distorted_blocks: &mut BlockStatistics,
) -> u64 {
    let reference_statistics = reference_blocks.entropies.iter().zip(&reference_blocks.variances);
    for ((reference_entropy, reference_variance), (out, distorted_variance)) in
        reference_statistics.zip(distorted_blocks.entropies.iter_mut().zip(&distorted_blocks.variances))
    {
        *out = entropy::compute_difference(
            variant,
            [*reference_entropy, *out],
            [*reference_variance, *distorted_variance],
        );
    }
    let score = distorted_blocks.entropies.iter().sum::<f32>() / distorted_blocks.entropies.len() as f32;
    if score.is_nan() { f32::NAN } else { score }.to_bits().into()
}

#[inline(always)]
fn add_scaled(accumulator: &mut [f32], factor: f32, values: &[f32]) {
    accumulator.iter_mut().zip(values).for_each(|(accumulator, value)| *accumulator += factor * value);
}

/// The mirrored index that tap `tap` reads when `window` is centered on `center`, in a line of `len` samples.
#[inline(always)]
fn get_tap_index(window: &[f32], tap: usize, center: usize, len: usize) -> usize {
    Edge::Reflect.mirror_index((center + tap) as isize - (window.len() / 2) as isize, len)
}

impl Scratch {
    /// Fills `blocks` and returns true, unless the covariance matrix is singular.
    #[simd]
    fn compute_block_statistics<S: Simd>(
        &mut self,
        s: S,
        variant: &Variant,
        signal: SignalPlanes,
        blocks: &mut BlockStatistics,
    ) -> bool {
        self.downsample(s, variant, signal);
        self.subtract_mean(s, variant);
        let covariance = self.compute_covariance(s, variant);
        let (eigenvalues, qr_factors) =
            (algebra::compute_eigenvalues(&covariance), algebra::decompose_qr(&covariance));
        if (0..BLOCK_AREA)
            .any(|i| f64::from(eigenvalues[i]) < EPSILON || f64::from(qr_factors[1][i][i].abs()) < EPSILON)
        {
            return false;
        }
        let ([width, _], [block_columns, block_rows]) = (variant.downsampled_size(), variant.block_counts());
        blocks.variances.clear();
        for first_block in (0..block_columns * block_rows).step_by(BATCH_SIZE) {
            let mut samples = [[0.0; BATCH_SIZE]; BLOCK_AREA];
            for (lane, block) in (first_block..block_columns * block_rows).take(BATCH_SIZE).enumerate() {
                let top_left =
                    &self.residual[(block / block_columns * width + block % block_columns) * BLOCK_SIZE..];
                (0..BLOCK_AREA)
                    .for_each(|i| samples[i][lane] = top_left[i / BLOCK_SIZE * width + i % BLOCK_SIZE]);
            }
            blocks.variances.extend(entropy::compute_variances(s, &qr_factors, &samples));
        }
        blocks.entropies.resize(blocks.variances.len(), 0.0);
        entropy::compute_entropies(
            &eigenvalues,
            variant.noise_variance,
            &blocks.variances,
            &mut blocks.entropies,
        );
        blocks.entropies.truncate(block_columns * block_rows);
        true
    }

    #[simd]
    fn downsample<S: Simd>(&mut self, s: S, variant: &Variant, SignalPlanes(plane, next): SignalPlanes) {
        let (resampling, window, [width, height]) =
            (&variant.resampling, &variant.antialias_window, variant.downsampled_size());
        self.tap_indices.clear();
        for tap in 0..window.len() {
            self.tap_indices.extend(
                (0..width).map(|x| get_tap_index(window, tap, DOWNSAMPLING_FACTOR * x, resampling.size[0])),
            );
        }
        if !resampling.is_identity {
            self.column_taps.clear();
            for (index, tap_index) in self.tap_indices.iter_mut().enumerate() {
                self.column_taps.extend(resampling.get_taps(0, std::mem::replace(tap_index, index)));
            }
        }
        let len = if resampling.is_identity { plane.width } else { self.tap_indices.len() };
        self.rows
            .iter_mut()
            .zip([plane.width, plane.width, len, len])
            .for_each(|(row, len)| row.resize(len, 0.0));
        let [source_row, subtrahend, prescaled, vertical] = &mut self.rows;
        self.downsampled.clear();
        self.downsampled.resize(width * height, 0.0);
        for (y, out) in self.downsampled.chunks_exact_mut(width).enumerate() {
            vertical.fill(0.0);
            for (tap, &weight) in window.iter().enumerate() {
                let y = get_tap_index(window, tap, DOWNSAMPLING_FACTOR * y, resampling.size[1]);
                if resampling.is_identity {
                    read_row(s, SignalPlanes(plane, next), y, prescaled, subtrahend);
                } else {
                    resampling.resample_row(y, &self.column_taps, source_row, prescaled, |y, row| {
                        read_row(s, SignalPlanes(plane, next), y, row, subtrahend)
                    });
                }
                add_scaled(vertical, weight, prescaled);
            }
            for (weight, tap_indices) in window.iter().zip(self.tap_indices.chunks_exact(width)) {
                out.iter_mut()
                    .zip(tap_indices)
                    .for_each(|(out, &tap_index)| *out += weight * vertical[tap_index]);
            }
        }
    }

    #[simd]
    fn subtract_mean<S: Simd>(&mut self, s: S, variant: &Variant) {
        let (window, [width, height]) = (&variant.local_mean_window, variant.downsampled_size());
        let [vertical, padded, mean, _] = &mut self.rows;
        padded.resize(width + window.len() - 1, 0.0);
        self.residual.clear();
        for y in 0..height {
            for line in [&mut *vertical, mean] {
                line.clear();
                line.resize(width, 0.0);
            }
            for (tap, &weight) in window.iter().enumerate() {
                add_scaled(
                    vertical,
                    weight,
                    &self.downsampled[get_tap_index(window, tap, y, height) * width..],
                );
            }
            Edge::Reflect.copy_padded(vertical, -(window.len() as isize / 2), padded, |value| value);
            window.iter().enumerate().for_each(|(tap, &weight)| add_scaled(mean, weight, &padded[tap..]));
            self.residual
                .extend(self.downsampled[y * width..].iter().zip(&*mean).map(|(value, mean)| value - mean));
        }
        // Padding, because blocks are read in full vectors.
        self.residual.extend([0.0; 8]);
    }

    /// The covariance matrix of a block's 25 samples, over all overlapping block positions. Each entry has its own
    /// SIMD lane.
    #[simd]
    fn compute_covariance<S: Simd>(&mut self, s: S, variant: &Variant) -> Matrix {
        let ([width, _], [position_columns, position_rows]) =
            (variant.downsampled_size(), variant.block_counts().map(|blocks| (blocks - 1) * BLOCK_SIZE + 1));
        let mut means = [f32x8::splat(s, 0.0); BLOCK_SIZE];
        for y in 0..position_rows {
            let rows: [_; BLOCK_SIZE] =
                std::array::from_fn(|row| &self.residual[(y + row) * width..][..position_columns + 7]);
            for x in 0..position_columns {
                (0..BLOCK_SIZE).for_each(|row| means[row] += load::<S, f32x8<S>>(s, rows[row], x));
            }
        }
        let means: [f64x8<S>; BLOCK_SIZE] = means
            .map(|sums| f64x8::from_fn(s, |i| (sums[i] / (position_columns * position_rows) as f32).into()));

        let lanes = S::f64s::LEN;
        let mut sums = [[0.0; 32]; BLOCK_AREA];
        self.centered.resize(position_columns, [0.0; 32]);
        for y in 0..position_rows {
            for (x, centered) in self.centered.iter_mut().enumerate() {
                for row in 0..BLOCK_SIZE {
                    let samples = &self.residual[(y + row) * width + x..][..8];
                    store(f64x8::from_fn(s, |i| samples[i].into()) - means[row], centered, row * BLOCK_SIZE);
                }
            }
            for (block_row, sums) in sums.as_chunks_mut::<BLOCK_SIZE>().0.iter_mut().enumerate() {
                for left in (0..(block_row + 1) * BLOCK_SIZE).step_by(lanes) {
                    let mut tile: [S::f64s; BLOCK_SIZE] = std::array::from_fn(|i| load(s, &sums[i], left));
                    for centered in &self.centered {
                        let values: S::f64s = load(s, centered, left);
                        (0..BLOCK_SIZE)
                            .for_each(|i| tile[i] += values * centered[block_row * BLOCK_SIZE + i]);
                    }
                    (0..BLOCK_SIZE).for_each(|i| store(tile[i], &mut sums[i], left));
                }
            }
        }
        let get_entry = |i: usize, j: usize| {
            (sums[i.max(j)][i.min(j)] / (position_columns * position_rows) as f64) as f32
        };
        std::array::from_fn(|i| std::array::from_fn(|j| if j < BLOCK_AREA { get_entry(i, j) } else { 0.0 }))
    }
}

#[simd]
fn read_row<S: Simd>(
    s: S,
    SignalPlanes(plane, next): SignalPlanes,
    y: usize,
    out: &mut [f32],
    subtrahend: &mut [f32],
) {
    plane.read_floats(0, y, 128.0, out);
    if let Some(next) = next {
        next.read_floats(0, y, 128.0, subtrahend);
        out.iter_mut().zip(&*subtrahend).for_each(|(out, next)| *out -= next);
    }
}
