//! The CPU kernel: a row pipeline over all four scales, in which each scale pulls rows from the next finer
//! one.

use super::decoupling::{GainLimit, decouple_subbands};
use super::dwt::{DwtInput, DwtLevel, ROW_ORIGIN};
use super::geometry::Scale;
use super::masking::{WeightedComponent, sum_masked_cubes, sum_reference_cubes, visit_excesses};
use super::{ADDITIVE, AdmConfig, RESTORED, SUBBAND_COUNT};
use crate::feature::{CpuKernel, LossMap, PassInput};
use crate::picture::{Edge, Plane};
use crate::simd::*;

/// A ring buffer of the last three rows of both components, for one variant of one distorted picture.
type ComponentRing<S> = [Vec<[WeightedComponent<S>; 2]>; 3];

/// The state of one scale. `dwt_levels` has one entry per picture, the reference first.
struct ScaleState<S: Simd> {
    dwt_levels: Vec<DwtLevel<S>>,
    next_row: isize,
    /// All bits set for each scored column, in a row with one column of padding on each side.
    column_mask: Vec<S::i32s>,
    /// The gain limit of each variant.
    gain_limits: Vec<GainLimit>,
    rings: Vec<ComponentRing<S>>,
    /// The lost detail and the additive impairment, if they are requested.
    loss_maps: Option<[LossMap; 2]>,
}

pub struct Kernel<S: Simd> {
    s: S,
    config: AdmConfig,
    scale_states: [ScaleState<S>; 4],
}

impl<S: Simd> Kernel<S> {
    pub fn new(s: S, config: AdmConfig) -> Self {
        let scale_states = config.scales.each_ref().map(|scale| {
            let scored_width = scale.columns.scored.len();
            let create_mask = |vector_index: usize| {
                S::i32s::from_fn(s, |lane| {
                    -i32::from((1..=scored_width).contains(&(vector_index * S::i32s::LEN + lane)))
                })
            };
            ScaleState {
                dwt_levels: Vec::new(),
                next_row: 0,
                column_mask: (0..(scored_width + 2).div_ceil(S::i32s::LEN)).map(create_mask).collect(),
                gain_limits: config
                    .variants
                    .iter()
                    .map(|variant| GainLimit::new(variant.gain_limit))
                    .collect(),
                rings: Vec::new(),
                loss_maps: None,
            }
        });
        Self { s, config, scale_states }
    }

    /// Returns the two maps of each scale. There must be one variant and one distorted frame.
    pub fn compute_loss_maps(mut self, input: &PassInput) -> Vec<[LossMap; 2]> {
        for (state, scale) in self.scale_states.iter_mut().zip(&self.config.scales) {
            state.loss_maps = Some([(); 2].map(|()| LossMap::new([scale.columns.len, scale.rows.len])));
        }
        self.compute_outputs(input, 4 * self.config.accumulators_per_scale());
        self.scale_states.into_iter().filter_map(|state| state.loss_maps).collect()
    }

    /// Processes scale `scale_index` up to and including `last_row`.
    fn process_rows_through(
        &mut self,
        scale_index: usize,
        last_row: usize,
        planes: &[Plane],
        accumulators: &mut [u64],
    ) {
        while self.scale_states[scale_index].next_row <= last_row as isize {
            let y = self.scale_states[scale_index].next_row;
            self.scale_states[scale_index].next_row += 1;
            if scale_index > 0 {
                let finer_row_count = self.config.scales[scale_index - 1].rows.len;
                self.process_rows_through(
                    scale_index - 1,
                    ((2 * y + 2).max(1) as usize).min(finer_row_count - 1),
                    planes,
                    accumulators,
                );
            }
            let (s, scales) = (self.s, &self.config.scales);
            let (finer_states, [state, ..]) = self.scale_states.split_at_mut(scale_index) else {
                unreachable!()
            };
            let is_scored = self.config.variants.iter().any(|variant| scale_index >= variant.first_scale);
            let compute_row = match scale_index {
                0 if !is_scored => DwtLevel::compute_row::<0, false>,
                0 => DwtLevel::compute_row::<0, true>,
                1 => DwtLevel::compute_row::<1, true>,
                2 => DwtLevel::compute_row::<2, true>,
                _ => DwtLevel::compute_row::<3, true>,
            };
            for (picture_index, dwt_level) in state.dwt_levels.iter_mut().enumerate() {
                let input = match finer_states.last() {
                    None => DwtInput::LumaPlane(&planes[picture_index]),
                    Some(finer_state) => DwtInput::FinerScale(
                        &finer_state.dwt_levels[picture_index],
                        &scales[scale_index - 1].columns,
                        &scales[scale_index - 1].rows,
                    ),
                };
                compute_row(dwt_level, s, input, &scales[scale_index].columns, y);
            }
            let scored_rows = &scales[scale_index].rows.scored;
            if is_scored && (scored_rows.start.max(1) as isize - 1..=scored_rows.end as isize).contains(&y) {
                let score_row = if scale_index == 0 {
                    ScaleState::score_row::<true>
                } else {
                    ScaleState::score_row::<false>
                };
                score_row(state, s, &self.config, scale_index, y as usize, accumulators);
                match (&state.loss_maps, scale_index) {
                    (None, _) => {}
                    (_, 0) => state.record_losses::<true>(s, &self.config, scale_index, y as usize),
                    _ => state.record_losses::<false>(s, &self.config, scale_index, y as usize),
                }
            }
        }
    }
}

impl<S: Simd> CpuKernel for Kernel<S> {
    fn run(&mut self, frames: &PassInput, accumulators: &mut [u64]) {
        let planes = frames.planes(0);
        for (state, scale) in self.scale_states.iter_mut().zip(&self.config.scales) {
            let create_row = || vec![[WeightedComponent::zero(self.s); 2]; state.column_mask.len() + 1];
            state.dwt_levels.resize_with(planes.len(), || DwtLevel::new(self.s, &scale.columns));
            state.rings.resize_with(frames.distorted.len() * self.config.variants.len(), || {
                [(); 3].map(|()| create_row())
            });
            state.next_row = scale.rows.computed.start as isize - 1;
        }
        for scale_index in (0..4).rev() {
            self.process_rows_through(
                scale_index,
                self.config.scales[scale_index].rows.computed.end - 1,
                &planes,
                accumulators,
            );
        }
    }

    fn instruction_set(&self) -> &'static str {
        get_instruction_set_name(self.s)
    }
}

/// The current row of each detail subband, from one column before the scored region, padded to whole vectors.
#[inline(always)]
fn get_subband_rows<'a, S: Simd>(dwt_level: &'a DwtLevel<S>, scale: &Scale) -> [&'a [i32]; SUBBAND_COUNT] {
    let columns = &scale.columns;
    let start = ROW_ORIGIN + columns.scored.start - columns.computed.start - 1;
    let len = (columns.scored.len() + 2).next_multiple_of(S::i32s::LEN);
    dwt_level.detail_subbands.each_ref().map(|subband| &subband[start..][..len])
}

/// Each scored row whose 3x3 neighborhood row `y` completes, with that neighborhood.
#[inline(always)]
fn iterate_completed_rows<'a, S: Simd>(
    ring: &'a ComponentRing<S>,
    scale: &Scale,
    y: usize,
) -> impl Iterator<Item = (usize, [&'a [[WeightedComponent<S>; 2]]; 3])> {
    let rows = y.saturating_sub(1)..if y + 1 == scale.rows.len { y + 1 } else { y };
    rows.filter(|row| scale.rows.scored.contains(row)).map(|row| {
        let get_row =
            |offset| &ring[Edge::Symmetric.mirror_index(row as isize + offset, scale.rows.len) % 3][..];
        (row, [-1, 0, 1].map(get_row))
    })
}

impl<S: Simd> ScaleState<S> {
    /// Adds the terms of the rows that [`Self::score_row`] has just pooled. The lost detail is the reference's weighted
    /// magnitude less the restored component's excess.
    #[cold]
    fn record_losses<const IS_SCALE_0: bool>(
        &mut self,
        s: S,
        config: &AdmConfig,
        scale_index: usize,
        y: usize,
    ) {
        let (Some(maps), scale, lanes) = (&mut self.loss_maps, &config.scales[scale_index], S::i32s::LEN)
        else {
            return;
        };
        let mut add_vector = |component: usize, [vector_index, row, subband]: [usize; 3], terms: S::i32s| {
            let unit = 0.5f32.powi(scale.masked_formats[subband].get_coefficient_bits());
            // The first lane of a row is padding.
            let padding = usize::from(vector_index == 0);
            let losses = terms.as_slice()[padding..].iter().map(|&term| unit * term as f32);
            maps[component].add_row(
                scale.columns.scored.start + vector_index * lanes + padding - 1,
                row,
                losses,
            );
        };
        let reference = get_subband_rows(&self.dwt_levels[0], scale);
        for (index, &mask) in self.column_mask.iter().enumerate().filter(|_| scale.rows.scored.contains(&y)) {
            let coefficients = reference.map(|subband| load(s, subband, index * lanes));
            let weighted = WeightedComponent::new::<IS_SCALE_0>(
                s,
                coefficients,
                &config.variants[0].csf_weights[scale_index],
            );
            (0..SUBBAND_COUNT).for_each(|subband| {
                add_vector(RESTORED, [index, y, subband], weighted.magnitudes[subband] & mask)
            });
        }
        for (row, neighborhood) in iterate_completed_rows(&self.rings[0], scale, y) {
            for (component, sign) in [(RESTORED, -1), (ADDITIVE, 1)] {
                let mut visit_count = 0;
                visit_excesses::<S, IS_SCALE_0>(
                    s,
                    neighborhood,
                    component,
                    &self.column_mask,
                    |subband, excess| {
                        add_vector(component, [visit_count / SUBBAND_COUNT, row, subband], excess * sign);
                        visit_count += 1;
                    },
                );
            }
        }
    }

    /// Decouples and CSF-weights row `y`, then accumulates each row whose 3x3 neighborhood is complete.
    #[simd]
    fn score_row<const IS_SCALE_0: bool>(
        &mut self,
        s: S,
        config: &AdmConfig,
        scale_index: usize,
        y: usize,
        accumulators: &mut [u64],
    ) {
        let (scale, accumulators_per_scale) = (&config.scales[scale_index], config.accumulators_per_scale());
        let reference = get_subband_rows(&self.dwt_levels[0], scale);
        let reference_sums = match scale.rows.scored.contains(&y) {
            true => {
                sum_reference_cubes::<S, IS_SCALE_0>(s, reference, &self.column_mask, scale.reference_format)
            }
            false => [0; SUBBAND_COUNT],
        };

        let states = self
            .rings
            .chunks_mut(config.variants.len())
            .zip(accumulators.chunks_mut(4 * accumulators_per_scale));
        for (dwt_level, (rings, accumulators)) in self.dwt_levels[1..].iter().zip(states) {
            let mut accumulate = |offset: usize, cube_sums: [u64; SUBBAND_COUNT]| {
                accumulators[scale_index * accumulators_per_scale + offset..]
                    .iter_mut()
                    .zip(cube_sums)
                    .for_each(|(total, sum)| *total += sum)
            };
            accumulate(0, reference_sums);
            for (variant_index, (variant, ring)) in config.variants.iter().zip(rings).enumerate() {
                if scale_index < variant.first_scale {
                    continue;
                }
                let pair = [reference, get_subband_rows(dwt_level, scale)];
                decouple_and_weight_row::<S, IS_SCALE_0>(
                    s,
                    pair,
                    self.gain_limits[variant_index],
                    &variant.csf_weights[scale_index],
                    &mut ring[y % 3],
                );
                for (_, neighborhood) in iterate_completed_rows(ring, scale, y) {
                    for component in 0..variant.component_count {
                        let cube_sums = sum_masked_cubes::<S, IS_SCALE_0>(
                            s,
                            neighborhood,
                            component,
                            &self.column_mask,
                            &scale.masked_formats,
                        );
                        accumulate(AdmConfig::get_component_offset(variant_index, component), cube_sums);
                    }
                }
            }
        }
    }
}

/// Decouples one row of distorted coefficients into restored and additive components, and applies the CSF.
#[simd]
fn decouple_and_weight_row<S: Simd, const IS_SCALE_0: bool>(
    s: S,
    [reference_rows, distorted_rows]: [[&[i32]; SUBBAND_COUNT]; 2],
    gain_limit: GainLimit,
    csf_weights: &[u32; SUBBAND_COUNT],
    output: &mut [[WeightedComponent<S>; 2]],
) {
    let (lanes, len) = (S::i32s::LEN, reference_rows[0].len());
    let reference_rows = [reference_rows[0], &reference_rows[1][..len], &reference_rows[2][..len]];
    let distorted_rows = [&distorted_rows[0][..len], &distorted_rows[1][..len], &distorted_rows[2][..len]];
    for (vector_index, output) in output[..len / lanes].iter_mut().enumerate() {
        let x = vector_index * lanes;
        let reference: [S::i32s; SUBBAND_COUNT] =
            [load(s, reference_rows[0], x), load(s, reference_rows[1], x), load(s, reference_rows[2], x)];
        let distorted: [S::i32s; SUBBAND_COUNT] =
            [load(s, distorted_rows[0], x), load(s, distorted_rows[1], x), load(s, distorted_rows[2], x)];
        let restored = decouple_subbands(s, [reference, distorted], gain_limit);
        let additive = [distorted[0] - restored[0], distorted[1] - restored[1], distorted[2] - restored[2]];
        *output = [
            WeightedComponent::new::<IS_SCALE_0>(s, restored, csf_weights),
            WeightedComponent::new::<IS_SCALE_0>(s, additive, csf_weights),
        ];
    }
}
