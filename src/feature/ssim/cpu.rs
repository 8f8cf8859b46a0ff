//! The CPU kernel: computes each SSIM map in vertical strips, filtering vertically and then horizontally.

use super::downsample::{Downsampler, PictureView};
use super::window::{Window, compute_losses, compute_moments};
use super::{LOSS_OFFSET, LOSS_SCALE, PairOrigin, SUMS_PER_MAP, SsimPlan};
use crate::feature::{CpuKernel, LossMap, PassInput};
use crate::simd::*;

/// Window positions per strip, and its columns including padding.
const STRIP_WIDTH: usize = 240;
const PADDED_WIDTH: usize = 256;
const RING_ROWS: usize = 11;

#[derive(Clone, Copy)]
#[repr(align(64))]
struct StripRow([f32; PADDED_WIDTH]);

/// The state of a picture or a difference: a ring of rows, then `[means, variances]` after the vertical filter and
/// after both filters.
#[derive(Clone)]
struct Signal {
    ring: [StripRow; RING_ROWS],
    column_moments: [StripRow; 2],
    window_moments: [StripRow; 2],
}

/// Values that are constant over all rows of a strip.
struct Strip<S: Simd> {
    taps: [S::f32s; 6],
    position_count: usize,
    /// 1 for each column inside the picture. Then each window position's coverage and its reciprocal, or 0 past the
    /// last.
    inside_mask: StripRow,
    coverage: StripRow,
    gain: StripRow,
}

pub struct Kernel<S: Simd> {
    s: S,
    plan: SsimPlan,
    downsampler: Downsampler,
    /// For each downsampled pair: the reference picture, then each distorted one.
    downsampled: Vec<Vec<Vec<f32>>>,
    /// The reference, then each distorted picture and its difference from the reference.
    signals: Vec<Signal>,
    /// One for each of the plan's maps, if they are requested.
    loss_maps: Vec<LossMap>,
}

impl<S: Simd> Kernel<S> {
    pub fn new(s: S, plan: SsimPlan) -> Self {
        Self {
            s,
            downsampled: vec![Vec::new(); plan.pairs.len()],
            plan,
            downsampler: Downsampler::default(),
            signals: Vec::new(),
            loss_maps: Vec::new(),
        }
    }

    /// `input` must have one distorted frame.
    pub fn compute_loss_maps(mut self, input: &PassInput) -> Vec<LossMap> {
        self.loss_maps =
            self.plan.maps.iter().map(|map| LossMap::new(self.plan.pairs[map.pair_index].size)).collect();
        self.compute_outputs(input, SUMS_PER_MAP * self.plan.maps.len());
        self.loss_maps
    }
}

fn get_picture_views<'a>(
    plan: &SsimPlan,
    index: usize,
    frames: &PassInput<'a>,
    downsampled: &'a [Vec<Vec<f32>>],
) -> Vec<PictureView<'a>> {
    match plan.pairs[index].origin {
        PairOrigin::Plane(plane) => frames.planes(plane).into_iter().map(PictureView::Plane).collect(),
        _ => downsampled[index]
            .iter()
            .map(|samples| PictureView::Floats(samples, plan.pairs[index].size[0]))
            .collect(),
    }
}

impl<S: Simd> CpuKernel for Kernel<S> {
    fn run(&mut self, frames: &PassInput, sums: &mut [u64]) {
        let Self {
            s,
            ref plan,
            ref mut downsampler,
            ref mut downsampled,
            ref mut signals,
            ref mut loss_maps,
        } = *self;
        for (index, pair) in plan.pairs.iter().enumerate() {
            let ([width, height], (earlier_pairs, [outputs, ..])) =
                (pair.size, downsampled.split_at_mut(index))
            else {
                unreachable!()
            };
            let picture_count =
                if matches!(pair.origin, PairOrigin::Plane(_)) { 0 } else { 1 + frames.distorted.len() };
            outputs.resize_with(picture_count, || vec![0.0; width * height]);
            for (picture_index, out) in outputs.iter_mut().enumerate() {
                match pair.origin {
                    PairOrigin::BoxDownsampled(factor) => {
                        downsampler.downsample_box(s, &frames.planes(0)[picture_index], factor, width, out)
                    }
                    PairOrigin::LowPassDownsampled(finer_index) => downsampler.downsample_low_pass(
                        s,
                        get_picture_views(plan, finer_index, frames, earlier_pairs)[picture_index],
                        plan.pairs[finer_index].size,
                        out,
                    ),
                    PairOrigin::Plane(_) => {}
                }
            }
        }
        let zero_row = StripRow([0.0; PADDED_WIDTH]);
        signals.resize(
            1 + 2 * frames.distorted.len(),
            Signal {
                ring: [zero_row; RING_ROWS],
                column_moments: [zero_row; 2],
                window_moments: [zero_row; 2],
            },
        );
        for (index, map) in plan.maps.iter().enumerate() {
            let accumulate = match (map.window.is_truncated == 1, plan.lcs_maps.contains(&index)) {
                (true, _) => accumulate_map::<S, 4, false>,
                (false, false) => accumulate_map::<S, 5, false>,
                (false, true) => accumulate_map::<S, 5, true>,
            };
            let totals = accumulate(
                s,
                &map.window,
                &get_picture_views(plan, map.pair_index, frames, downsampled),
                plan.pairs[map.pair_index].size,
                signals,
                loss_maps.get_mut(index),
            );
            for (sums, totals) in sums.chunks_mut(SUMS_PER_MAP * plan.maps.len()).zip(totals) {
                sums[SUMS_PER_MAP * index..][..SUMS_PER_MAP].copy_from_slice(&totals);
            }
        }
    }

    fn instruction_set(&self) -> &'static str {
        get_instruction_set_name(self.s)
    }
}

/// Returns the accumulators of each distorted picture. A window with `RADIUS` 4 is truncated at the borders.
#[simd]
fn accumulate_map<S: Simd, const RADIUS: usize, const WITH_LCS: bool>(
    s: S,
    window: &Window,
    pictures: &[PictureView],
    [width, height]: [usize; 2],
    signals: &mut [Signal],
    mut loss_map: Option<&mut LossMap>,
) -> Vec<[u64; SUMS_PER_MAP]> {
    let (margin, [column_coverage, row_coverage]) =
        (if RADIUS == 4 { RADIUS } else { 0 }, [width, height].map(|side| window.compute_coverage(side)));
    let mut totals = vec![[0; SUMS_PER_MAP]; pictures.len() - 1];
    for (left, coverage) in (0..).step_by(STRIP_WIDTH).zip(column_coverage.chunks(STRIP_WIDTH)) {
        // Column `i` of the strip is column `left + i - outside` of the picture.
        let columns = margin.saturating_sub(left)..PADDED_WIDTH.min(width + margin - left);
        let map_coverage = |transform: fn(f32) -> f32| {
            StripRow(std::array::from_fn(|i| coverage.get(i).map_or(0.0, |&fraction| transform(fraction))))
        };
        let strip = Strip::<S> {
            taps: window.taps.map(|tap| S::f32s::splat(s, tap)),
            position_count: coverage.len(),
            inside_mask: StripRow(std::array::from_fn(|i| columns.contains(&i).into())),
            coverage: map_coverage(|fraction| fraction),
            gain: map_coverage(f32::recip),
        };
        signals.iter_mut().for_each(|signal| signal.ring = [StripRow([0.0; PADDED_WIDTH]); RING_ROWS]);
        let mut next_row = 0;
        for (center, &vertical_coverage) in (RADIUS - margin..).zip(&row_coverage) {
            let (reference, distorted_signals) =
                signals.split_first_mut().expect("signals[0] is the reference");
            for y in std::mem::replace(&mut next_row, height.min(center + RADIUS + 1))..next_row {
                let (x, reference_row) =
                    (left + columns.start - margin, &mut reference.ring[y % RING_ROWS].0);
                pictures.iter().for_each(|picture| picture.prefetch(x, y + 2, columns.len()));
                pictures[0].read_row(x, y, &mut reference_row[columns.clone()]);
                for ([distorted, difference], picture) in
                    distorted_signals.as_chunks_mut().0.iter_mut().zip(&pictures[1..])
                {
                    let distorted_row = &mut distorted.ring[y % RING_ROWS].0;
                    picture.read_row(x, y, &mut distorted_row[columns.clone()]);
                    (0..PADDED_WIDTH).for_each(|i| {
                        difference.ring[y % RING_ROWS].0[i] = distorted_row[i] - reference_row[i]
                    });
                }
            }
            // A row outside the picture is replaced by the center row, so its deviation is 0.
            let get_slot = |y: usize| if y < height { y } else { center } % RING_ROWS;
            let slots = std::array::from_fn(|offset| {
                [get_slot(center.wrapping_sub(offset)), get_slot(center + offset)]
            });
            signals.iter_mut().for_each(|signal| {
                signal.filter_vertical::<S, RADIUS>(s, &strip, &slots, vertical_coverage.recip())
            });
            signals.iter_mut().for_each(|signal| signal.filter_horizontal::<S, RADIUS>(s, &strip));
            for (totals, [distorted, difference]) in totals.iter_mut().zip(signals[1..].as_chunks().0) {
                add_losses::<S, WITH_LCS>(
                    s,
                    window,
                    &strip,
                    vertical_coverage,
                    [&signals[0], distorted, difference],
                    totals,
                );
            }
            if let Some(loss_map) = &mut loss_map {
                for x in (0..strip.position_count).step_by(S::f32s::LEN) {
                    let losses =
                        load_losses::<S, false>(s, window, [&signals[0], &signals[1], &signals[2]], x)[0];
                    let losses = losses.as_slice().iter().copied().take(strip.position_count - x);
                    loss_map.add_row(left + x + RADIUS - margin, center, losses);
                }
            }
        }
    }
    totals
}

impl Signal {
    #[simd]
    fn filter_vertical<S: Simd, const RADIUS: usize>(
        &mut self,
        s: S,
        strip: &Strip<S>,
        slots: &[[usize; 2]; 6],
        gain: f32,
    ) {
        let (rows, taps) = (slots.map(|pair| pair.map(|slot| &self.ring[slot].0)), strip.taps);
        for x in (0..PADDED_WIDTH.min(strip.position_count + 2 * RADIUS)).step_by(S::f32s::LEN) {
            let x = x.min(PADDED_WIDTH - S::f32s::LEN);
            let center: S::f32s = load(s, rows[0][0], x);
            let [mut first_moment, mut second_moment] = compute_moments::<S, RADIUS>(
                s,
                &taps,
                #[inline(always)]
                |offset| {
                    [
                        load::<S, S::f32s>(s, rows[offset][0], x) - center,
                        load::<S, S::f32s>(s, rows[offset][1], x) - center,
                    ]
                },
            );
            if RADIUS == 4 {
                (first_moment, second_moment) = (first_moment * gain, second_moment * gain);
            }
            store(center + first_moment, &mut self.column_moments[0].0, x);
            store(
                first_moment.mul_add_precise(-first_moment, second_moment),
                &mut self.column_moments[1].0,
                x,
            );
        }
    }

    #[simd]
    fn filter_horizontal<S: Simd, const RADIUS: usize>(&mut self, s: S, strip: &Strip<S>) {
        let ([StripRow(means), StripRow(variances)], taps) = (&self.column_moments, strip.taps);
        for x in (0..strip.position_count).step_by(S::f32s::LEN) {
            let x = x.min(STRIP_WIDTH - S::f32s::LEN);
            let (center_x, center): (_, S::f32s) = (x + RADIUS, load(s, means, x + RADIUS));
            let [mut first_moment, mut second_moment] = compute_moments::<S, RADIUS>(
                s,
                &taps,
                #[inline(always)]
                |offset| {
                    let mut pair = [
                        load::<S, S::f32s>(s, means, center_x - offset) - center,
                        load::<S, S::f32s>(s, means, center_x + offset) - center,
                    ];
                    if RADIUS == 4 {
                        pair[0] *= load::<S, S::f32s>(s, &strip.inside_mask.0, center_x - offset);
                        pair[1] *= load::<S, S::f32s>(s, &strip.inside_mask.0, center_x + offset);
                    }
                    pair
                },
            );
            let mut within_variance = load::<S, S::f32s>(s, variances, center_x) * taps[0];
            for offset in 1..RADIUS + 1 {
                let pair = load::<S, S::f32s>(s, variances, center_x - offset)
                    + load::<S, S::f32s>(s, variances, center_x + offset);
                within_variance = pair.mul_add_precise(taps[offset], within_variance);
            }
            second_moment += within_variance;
            if RADIUS == 4 {
                let gain: S::f32s = load(s, &strip.gain.0, x);
                (first_moment, second_moment) = (first_moment * gain, second_moment * gain);
            }
            store(center + first_moment, &mut self.window_moments[0].0, x);
            store(
                first_moment.mul_add_precise(-first_moment, second_moment),
                &mut self.window_moments[1].0,
                x,
            );
        }
    }
}

/// Returns the losses at the window positions from `x` of the current row.
#[inline(always)]
fn load_losses<S: Simd, const WITH_LCS: bool>(
    s: S,
    window: &Window,
    [reference, distorted, difference]: [&Signal; 3],
    x: usize,
) -> [S::f32s; SUMS_PER_MAP] {
    let means = [
        load(s, &reference.window_moments[0].0, x),
        load(s, &distorted.window_moments[0].0, x),
        load(s, &difference.window_moments[0].0, x),
    ];
    let variances = [
        load(s, &reference.window_moments[1].0, x),
        load(s, &distorted.window_moments[1].0, x),
        load(s, &difference.window_moments[1].0, x),
    ];
    compute_losses::<S, WITH_LCS>(window, means, variances)
}

#[simd]
fn add_losses<S: Simd, const WITH_LCS: bool>(
    s: S,
    window: &Window,
    strip: &Strip<S>,
    vertical_coverage: f32,
    signals: [&Signal; 3],
    totals: &mut [u64; SUMS_PER_MAP],
) {
    let (mut sums, sum_count) =
        ([WideAccumulator::new(s); SUMS_PER_MAP], if WITH_LCS { SUMS_PER_MAP } else { 1 });
    for x in (0..strip.position_count).step_by(S::f32s::LEN) {
        let weight = load::<S, S::f32s>(s, &strip.coverage.0, x) * (vertical_coverage * LOSS_SCALE);
        for (sum, loss) in sums[..sum_count].iter_mut().zip(load_losses::<S, WITH_LCS>(s, window, signals, x))
        {
            let fixed_point: S::i32s = (loss * weight).to_int();
            sum.add(((fixed_point + LOSS_OFFSET) & weight.simd_gt(0.0).to_vector()).bitcast());
        }
    }
    totals.iter_mut().zip(&sums[..sum_count]).for_each(|(total, sum)| *total += sum.sum());
}
