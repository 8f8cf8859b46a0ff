//! The CPU kernel. Each scale is one top-to-bottom pass over all pictures, which also writes the next scale's
//! input.

use std::ops::Range;

use super::{
    ACCUMULATORS_PER_SCALE, COS_1_DEGREE_SQUARED, DWT_TAPS, FloatAdmConfig, SUBBAND_COUNT, Scale,
    ScaleParams, get_accumulator_offset,
};
use crate::feature::floats::{
    FloatPlane, PaddedRow, RowSource, RowSums, RowWindow, approximate_power, filter_vertical,
};
use crate::feature::{CpuKernel, PassInput};
use crate::picture::Edge;
use crate::simd::*;

/// The DWT state of one scale of one picture.
struct DwtLevel {
    input_rows: RowWindow,
    /// The current row of the approximation subband, then of each detail subband.
    subband_rows: [AlignedRow<f32>; 1 + SUBBAND_COUNT],
}

/// One row's CSF-weighted magnitudes, in accumulator order, and the maskers of the restored and the additive
/// component.
struct ComponentRow {
    magnitudes: [AlignedRow<f32>; ACCUMULATORS_PER_SCALE],
    /// The other component's magnitudes, summed over subbands. Index 0 is column -1.
    maskers: [AlignedRow<f32>; 2],
}

/// The state of one variant of one distorted picture at one scale.
struct VariantState {
    ring: [ComponentRow; 3],
    sums: [RowSums; ACCUMULATORS_PER_SCALE],
}

pub struct Kernel<S: Simd> {
    s: S,
    config: FloatAdmConfig,
    lines: [PaddedRow; 2],
    scale_states: [(Vec<DwtLevel>, Vec<VariantState>); 4],
    /// Each picture's approximation subband at the current scale and at the next.
    pictures: [Vec<FloatPlane>; 2],
}

impl<S: Simd> Kernel<S> {
    pub fn new(s: S, config: FloatAdmConfig) -> Self {
        let lines = [config.frame_size[0]; 2].map(PaddedRow::new);
        Self { s, config, lines, scale_states: Default::default(), pictures: Default::default() }
    }
}

impl<S: Simd> CpuKernel for Kernel<S> {
    fn run(&mut self, frames: &PassInput, accumulators: &mut [u64]) {
        let Self { s, ref config, ref mut lines, ref mut scale_states, ref mut pictures } = *self;
        let (planes, variant_count, mut input_size) =
            (frames.planes(0), config.variants.len(), config.frame_size);
        pictures.iter_mut().for_each(|pictures| pictures.resize_with(planes.len(), FloatPlane::default));
        for (scale_index, (scale, (dwt_levels, variant_states))) in
            config.scales.iter().zip(scale_states).enumerate()
        {
            let size @ [width, height] = [scale.columns.len, scale.rows.len];
            dwt_levels.resize_with(planes.len(), || DwtLevel {
                input_rows: RowWindow::new(input_size, 5, Edge::Symmetric),
                subband_rows: [width; 1 + SUBBAND_COUNT].map(AlignedRow::new),
            });
            variant_states
                .resize_with(frames.distorted.len() * variant_count, || VariantState::new(s.level(), scale));
            let [even, odd] = &mut *pictures;
            let (current, next) = if scale_index % 2 == 0 { (even, odd) } else { (odd, even) };
            next.iter_mut().for_each(|picture| picture.resize(size));
            let (columns, scored) = (&scale.columns.computed, &scale.rows.scored);
            for y in scale.rows.computed.clone() {
                for (picture_index, dwt_level) in dwt_levels.iter_mut().enumerate() {
                    let source = if scale_index == 0 {
                        RowSource::Plane(planes[picture_index])
                    } else {
                        RowSource::Floats(&current[picture_index])
                    };
                    dwt_level.input_rows.advance(s, source, None, 2 * y);
                    dwt_level.compute_row(s, lines, columns.clone());
                    next[picture_index].row(y)[columns.clone()]
                        .copy_from_slice(&dwt_level.subband_rows[0][columns.clone()]);
                }
                for (state_index, state) in variant_states.iter_mut().enumerate() {
                    let Some(scale_params) = &config.variants[state_index % variant_count][scale_index]
                    else {
                        continue;
                    };
                    let pair = [&dwt_levels[0], &dwt_levels[1 + state_index / variant_count]];
                    state.ring[y % 3].decouple_and_weight(s, scale_params, pair, columns.clone(), width);
                    for row in y.saturating_sub(1)..y + usize::from(y + 1 == height) {
                        if scored.contains(&row) {
                            state.accumulate_masked_row(s, scale_params, scale, row);
                        }
                    }
                }
            }
            for (state_index, state) in variant_states.iter_mut().enumerate() {
                accumulators[get_accumulator_offset(state_index, scale_index)..][..ACCUMULATORS_PER_SCALE]
                    .copy_from_slice(&state.sums.each_mut().map(RowSums::take));
            }
            input_size = size;
        }
    }

    fn instruction_set(&self) -> &'static str {
        get_instruction_set_name(self.s)
    }
}

/// The start offsets of the aligned vectors that cover `columns`.
#[inline(always)]
fn iterate_vector_offsets<S: Simd>(columns: Range<usize>) -> impl Iterator<Item = usize> {
    (columns.start / S::f32s::LEN..columns.end.div_ceil(S::f32s::LEN)).map(|vector| vector * S::f32s::LEN)
}

impl DwtLevel {
    #[simd]
    fn compute_row<S: Simd>(&mut self, s: S, lines: &mut [PaddedRow; 2], columns: Range<usize>) {
        let (lanes, [approximation, horizontal, vertical, diagonal]) = (S::f32s::LEN, &mut self.subband_rows);
        for ((line, taps), outputs) in
            lines.iter_mut().zip(&DWT_TAPS).zip([[approximation, vertical], [horizontal, diagonal]])
        {
            filter_vertical(s, [&self.input_rows], taps, [&mut *line], |samples| samples);
            let (line, mut outputs) = (line.values_with_left_margin(1), outputs.map(|row| &mut row[..]));
            for x in iterate_vector_offsets::<S>(columns.clone()) {
                let window = &line[2 * x..2 * x + 2 * lanes + 2];
                let (a, b) =
                    load::<S, S::f32s>(s, window, 0).deinterleave(load::<S, S::f32s>(s, window, lanes));
                let (c, d) =
                    load::<S, S::f32s>(s, window, 2).deinterleave(load::<S, S::f32s>(s, window, lanes + 2));
                for (output, taps) in outputs.iter_mut().zip(DWT_TAPS) {
                    store(a * taps[0] + b * taps[1] + c * taps[2] + d * taps[3], output, x);
                }
            }
        }
    }
}

impl ComponentRow {
    #[simd]
    fn decouple_and_weight<S: Simd>(
        &mut self,
        s: S,
        scale_params: &ScaleParams,
        pair: [&DwtLevel; 2],
        columns: Range<usize>,
        width: usize,
    ) {
        let len = width.next_multiple_of(S::f32s::LEN);
        let [reference_rows, distorted_rows] =
            pair.map(|dwt_level| [1, 2, 3].map(|subband| &dwt_level.subband_rows[subband][..len]));
        let magnitudes = self.magnitudes.each_mut().map(|row| &mut row[..len]);
        let maskers = self.maskers.each_mut().map(|row| &mut row[1..=len]);
        let ScaleParams { csf_factors, gain_limit, .. } = *scale_params;
        for x in iterate_vector_offsets::<S>(columns) {
            let reference: [S::f32s; SUBBAND_COUNT] =
                [load(s, reference_rows[0], x), load(s, reference_rows[1], x), load(s, reference_rows[2], x)];
            let distorted: [S::f32s; SUBBAND_COUNT] =
                [load(s, distorted_rows[0], x), load(s, distorted_rows[1], x), load(s, distorted_rows[2], x)];
            let dot_product = reference[0] * distorted[0] + reference[1] * distorted[1];
            let threshold = (reference[0] * reference[0] + reference[1] * reference[1])
                * COS_1_DEGREE_SQUARED
                * (distorted[0] * distorted[0] + distorted[1] * distorted[1]);
            let is_contrast_change =
                dot_product.simd_ge(0.0) & (dot_product * dot_product).simd_ge(threshold);
            let gain_limit = is_contrast_change.select(S::f32s::splat(s, gain_limit), S::f32s::splat(s, 1.0));
            let mut subband_sums = [S::f32s::splat(s, 0.0); 2];
            for subband in 0..SUBBAND_COUNT {
                let (ratio, reference_magnitude, distorted_magnitude) = (
                    distorted[subband] / (reference[subband] + 1e-30),
                    reference[subband].abs(),
                    distorted[subband].abs(),
                );
                let restored =
                    (ratio.max(0.0).min(1.0) * reference_magnitude * gain_limit).min(distorted_magnitude);
                let components = [
                    restored * csf_factors[subband],
                    (distorted_magnitude - restored) * csf_factors[subband],
                    reference_magnitude * csf_factors[subband],
                ];
                for (component, magnitude) in components.into_iter().enumerate() {
                    store(magnitude, magnitudes[component * SUBBAND_COUNT + subband], x);
                }
                subband_sums = [subband_sums[0] + components[0], subband_sums[1] + components[1]];
            }
            store(subband_sums[1], maskers[0], x);
            store(subband_sums[0], maskers[1], x);
        }
        for masker in &mut self.maskers {
            (masker[0], masker[width + 1]) = (masker[2], masker[width]);
        }
    }
}

impl VariantState {
    fn new(level: Level, scale: &Scale) -> Self {
        let create_row = |width| ComponentRow {
            magnitudes: [width; ACCUMULATORS_PER_SCALE].map(AlignedRow::new),
            maskers: [width; 2].map(AlignedRow::new),
        };
        Self {
            ring: [scale.columns.len; 3].map(create_row),
            sums: [(); ACCUMULATORS_PER_SCALE].map(|()| RowSums::new(level, scale.columns.scored.len())),
        }
    }

    /// Applies contrast masking to row `y` and accumulates its terms. The threshold counts the center twice.
    #[simd]
    fn accumulate_masked_row<S: Simd>(&mut self, s: S, scale_params: &ScaleParams, scale: &Scale, y: usize) {
        let (lanes, ScaleParams { masking_weight, norm_order, .. }) = (S::f32s::LEN, *scale_params);
        let (left, len) = (scale.columns.scored.start, scale.columns.scored.len().next_multiple_of(lanes));
        let rows = [-1, 0, 1].map(|row_offset| {
            &self.ring[Edge::Symmetric.mirror_index(y as isize + row_offset, scale.rows.len) % 3]
        });
        for (component, sums) in self.sums.as_chunks_mut::<SUBBAND_COUNT>().0.iter_mut().enumerate() {
            let maskers = rows.map(|row| &row.maskers[component % 2][left..left + len + 2]);
            let magnitudes = [0, 1, 2]
                .map(|subband| &rows[1].magnitudes[component * SUBBAND_COUNT + subband][left..left + len]);
            let mut outputs = sums.each_mut().map(|sums| &mut sums.next_row()[..len]);
            for x in (0..len).step_by(lanes) {
                let mut neighborhood_sum = S::f32s::splat(s, 0.0);
                if component < 2 {
                    neighborhood_sum = load(s, maskers[1], x + 1);
                    for masker in maskers {
                        let masker = &masker[x..x + lanes + 2];
                        neighborhood_sum = neighborhood_sum
                            + load::<S, S::f32s>(s, masker, 0)
                            + load::<S, S::f32s>(s, masker, 1)
                            + load::<S, S::f32s>(s, masker, 2);
                    }
                }
                for (output, magnitudes) in outputs.iter_mut().zip(magnitudes) {
                    let excess =
                        (load::<S, S::f32s>(s, magnitudes, x) - neighborhood_sum * masking_weight).max(0.0);
                    store(
                        if norm_order == 3.0 {
                            excess * excess * excess
                        } else {
                            approximate_power::<S>(excess, norm_order)
                        },
                        output,
                        x,
                    );
                }
            }
        }
    }
}
