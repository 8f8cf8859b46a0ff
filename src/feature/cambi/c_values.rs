//! The c-values of one scale, computed row by row.
//!
//! Each column has a histogram of the masked pixels in its window, stored as one row of counts per level. Masked
//! pixels occur in runs of one level, so the histograms are updated one run at a time, and read one level at a
//! time.

use super::tvi::ContrastStep;
use super::{CambiConfig, FRACTION_BITS, MASK_BIT};
use crate::simd::*;

/// The bin of a pixel that is not counted in the histograms.
const NO_BIN: u16 = 0x7fff;
/// Number of contrast steps that are evaluated together.
const STEPS_PER_GROUP: usize = 4;

/// Lookup tables that all scales share.
pub struct CValueTables {
    radius: usize,
    steps: Vec<ContrastStep>,
    /// The first and last level at which any contrast step is visible.
    visible_levels: [u16; 2],
    reciprocals: Box<[f32; 1 << 16]>,
    /// For offsets of up to `radius_vectors + 1` vectors before and after a column: how many pixels from that
    /// column onward are in the window.
    ramp: Vec<u16>,
    /// The window radius in vectors, rounded up.
    radius_vectors: usize,
}

impl CValueTables {
    pub fn new<S: Simd>(config: &CambiConfig) -> Self {
        let (lanes, radius, window_reciprocals) =
            (S::u16s::LEN, config.window_size / 2, config.compute_reciprocals());
        let (radius_vectors, mut steps, mut reciprocals) =
            (radius.div_ceil(lanes), config.steps.clone(), vec![0.0; 1 << 16]);
        steps.resize(
            steps.len().next_multiple_of(STEPS_PER_GROUP),
            ContrastStep { min_level: 1, max_level: 0, weight: 0.0 },
        );
        reciprocals[..window_reciprocals.len()].copy_from_slice(&window_reciprocals);
        let center = (radius_vectors + 1) * lanes;
        Self {
            radius,
            steps,
            visible_levels: [*config.visible_levels().start() as u16, *config.visible_levels().end() as u16],
            reciprocals: reciprocals.try_into().expect("the table has 65536 entries"),
            ramp: (0..2 * center)
                .map(|index| (index + radius + 1).saturating_sub(center).min(config.window_size) as u16)
                .collect(),
            radius_vectors,
        }
    }

    pub fn window_size(&self) -> usize {
        2 * self.radius + 1
    }

    /// Number of histogram bins: the visible levels, and those within a contrast step of them.
    fn bin_count(&self) -> usize {
        usize::from(self.visible_levels[1].saturating_sub(self.visible_levels[0])) + 1 + 2 * self.steps.len()
    }
}

pub struct CValues<S: Simd> {
    width: usize,
    /// The window's rows and one more, as bin indices. Each starts with one vector of [`NO_BIN`].
    ring: Vec<Vec<u16>>,
    /// Indexed by column block, starting `radius_vectors` before the first, and then by bin. All zero between
    /// frames.
    histograms: Vec<S::u16s>,
    /// Bit patterns of the c-values, from the vectors that have a nonzero one.
    c_value_bits: Vec<u32>,
    nonzero_count: usize,
}

impl<S: Simd> CValues<S> {
    pub fn new(s: S, tables: &CValueTables, width: usize) -> Self {
        let (lanes, blocks) = (S::u16s::LEN, width.div_ceil(S::u16s::LEN));
        Self {
            width,
            ring: vec![vec![NO_BIN; (blocks + 1) * lanes]; 2 * tables.radius + 2],
            histograms: vec![S::u16s::splat(s, 0); (blocks + 2 * tables.radius_vectors) * tables.bin_count()],
            c_value_bits: Vec::new(),
            nonzero_count: 0,
        }
    }

    /// Adds row `y`, or `None` past the last row, and computes the c-values of the row whose window is then
    /// complete. They are also written to `heatmap`, unless it is empty.
    #[simd]
    pub fn push_row(
        &mut self,
        s: S,
        tables: &CValueTables,
        y: usize,
        row: Option<&[u16]>,
        heatmap: &mut [u32],
    ) {
        let (slot_count, lanes, bin_count) = (self.ring.len(), S::u16s::LEN, tables.bin_count());
        let entering = &mut self.ring[y % slot_count][lanes..][..self.width];
        let first_level = (MASK_BIT + tables.visible_levels[0]).wrapping_sub(tables.steps.len() as u16);
        match row {
            None => entering.fill(NO_BIN),
            Some(row) => {
                for (out, &pixel) in entering.iter_mut().zip(row) {
                    let bin = pixel.wrapping_sub(first_level);
                    *out = if bin < bin_count as u16 { bin } else { NO_BIN };
                }
            }
        }
        let (entering, leaving) = (&self.ring[y % slot_count], &self.ring[(y + 1) % slot_count]);
        for block in 0..self.width.div_ceil(lanes) {
            let [entering_bins, leaving_bins] =
                [entering, leaving].map(|row| &row[(block + 1) * lanes - 1..][..lanes + 1]);
            if load::<S, S::u16s>(s, entering_bins, 1)
                .simd_eq(load::<S, S::u16s>(s, leaving_bins, 1))
                .any_false()
            {
                let histograms =
                    &mut self.histograms[block * bin_count..][..(2 * tables.radius_vectors + 1) * bin_count];
                update_histograms::<S, true>(s, tables, bin_count, entering_bins, histograms);
                update_histograms::<S, false>(s, tables, bin_count, leaving_bins, histograms);
            }
        }
        if let Some(center_y) = y.checked_sub(tables.radius) {
            self.compute_row(
                s,
                tables,
                center_y,
                heatmap.get_mut(center_y * self.width..(center_y + 1) * self.width).unwrap_or_default(),
            );
        }
    }

    #[inline(always)]
    fn compute_row(&mut self, s: S, tables: &CValueTables, y: usize, heatmap: &mut [u32]) {
        let (lanes, bin_count, step_count) = (S::u16s::LEN, tables.bin_count(), tables.steps.len());
        let zero = S::u16s::splat(s, 0);
        for (block, block_bins) in self.ring[y % self.ring.len()][lanes..].chunks_exact(lanes).enumerate() {
            let bins: S::u16s = load(s, block_bins, 0);
            let level_offset = bins - step_count as u16;
            let visible_lanes = level_offset.simd_lt((bin_count - 2 * step_count) as u16).to_bitmask();
            if visible_lanes == 0 {
                continue;
            }
            let (histograms, level) = (
                &self.histograms[(block + tables.radius_vectors) * bin_count..][..bin_count],
                level_offset + tables.visible_levels[0],
            );
            let mut c_values = [S::f32s::splat(s, 0.0); 2];
            for (group, steps) in tables.steps.as_chunks::<STEPS_PER_GROUP>().0.iter().enumerate() {
                let (mut center_count, mut neighbor_counts, mut remaining_lanes) =
                    (zero, [zero; STEPS_PER_GROUP], visible_lanes);
                while remaining_lanes != 0 {
                    let bin = usize::from(block_bins[remaining_lanes.trailing_zeros() as usize]);
                    let is_same_bin = bins.simd_eq(bin as u16);
                    let counts_above = &histograms[bin + STEPS_PER_GROUP * group + 1..][..STEPS_PER_GROUP];
                    let counts_below = &histograms[bin - STEPS_PER_GROUP * (group + 1)..][..STEPS_PER_GROUP];
                    center_count = is_same_bin.select(histograms[bin], center_count);
                    for i in 0..STEPS_PER_GROUP {
                        neighbor_counts[i] = is_same_bin.select(
                            counts_above[i].max(counts_below[STEPS_PER_GROUP - 1 - i]),
                            neighbor_counts[i],
                        );
                    }
                    remaining_lanes &= !is_same_bin.to_bitmask();
                }
                for (count, step) in neighbor_counts.iter_mut().zip(steps) {
                    *count = (level.simd_ge(step.min_level as u16) & level.simd_le(step.max_level as u16))
                        .select(*count, zero);
                }
                if (neighbor_counts[0] | neighbor_counts[1] | neighbor_counts[2] | neighbor_counts[3])
                    .simd_eq(0)
                    .all_true()
                {
                    continue;
                }
                let center_count: [S::u32s; 2] = center_count.widen().into();
                let neighbor_counts: [[S::u32s; 2]; STEPS_PER_GROUP] = [
                    neighbor_counts[0].widen().into(),
                    neighbor_counts[1].widen().into(),
                    neighbor_counts[2].widen().into(),
                    neighbor_counts[3].widen().into(),
                ];
                for half in 0..2 {
                    let neighbor_counts = [
                        neighbor_counts[0][half],
                        neighbor_counts[1][half],
                        neighbor_counts[2][half],
                        neighbor_counts[3][half],
                    ];
                    c_values[half] = c_values[half].max(compute_max_c_value(
                        s,
                        tables,
                        steps,
                        center_count[half],
                        neighbor_counts,
                    ));
                }
            }
            for (half, c_values) in c_values.into_iter().enumerate() {
                let (nonzero_count, bits) =
                    (c_values.simd_gt(0.0).to_bitmask().count_ones() as usize, c_values.bitcast::<S::u32s>());
                if nonzero_count > 0 {
                    self.nonzero_count += nonzero_count;
                    self.c_value_bits.extend_from_slice(bits.as_slice());
                    heatmap
                        .iter_mut()
                        .skip(block * lanes + half * lanes / 2)
                        .zip(bits.as_slice())
                        .for_each(|(out, bits)| *out = *bits);
                }
            }
        }
    }

    /// Returns the sums of the integer parts and of the fractions of the `topk_count` largest c-values, and resets
    /// the state for the next frame. Rows must have been pushed until the last one has left the window.
    #[simd]
    pub fn pool_topk(&mut self, s: S, topk_count: usize) -> [u64; 2] {
        if std::mem::take(&mut self.nonzero_count) > topk_count {
            self.c_value_bits.select_nth_unstable_by_key(topk_count, |&bits| std::cmp::Reverse(bits));
            self.c_value_bits.truncate(topk_count);
        }
        self.c_value_bits.resize(self.c_value_bits.len().next_multiple_of(S::u32s::LEN), 0);
        let mut sums = [0; 2];
        for chunk in self.c_value_bits.chunks(S::u32s::LEN << 16) {
            let (mut integer_sums, mut fraction_sums) = (WideAccumulator::new(s), WideAccumulator::new(s));
            for bits in chunk.chunks_exact(S::u32s::LEN) {
                let c_value: S::f32s = S::u32s::from_slice(s, bits).bitcast();
                let integer_part: S::i32s = c_value.to_int();
                let fraction: S::i32s =
                    ((c_value - S::f32s::float_from(integer_part)) * (1 << FRACTION_BITS) as f32).to_int();
                integer_sums.add(integer_part.bitcast());
                fraction_sums.add(fraction.bitcast());
            }
            sums = [sums[0] + integer_sums.sum(), sums[1] + fraction_sums.sum()];
        }
        self.c_value_bits.clear();
        sums
    }
}

/// Adds one block of a row to the surrounding histograms, or subtracts it. `bins` starts one pixel before the
/// block.
#[inline(always)]
fn update_histograms<S: Simd, const IS_ENTERING: bool>(
    s: S,
    tables: &CValueTables,
    bin_count: usize,
    bins: &[u16],
    histograms: &mut [S::u16s],
) {
    let (lanes, block_bins): (usize, S::u16s) = (S::u16s::LEN, load(s, bins, 1));
    let run_starts = !block_bins.simd_eq(load::<S, S::u16s>(s, bins, 0)).to_bitmask() & ((1 << lanes) - 1)
        | 1
        | 1 << lanes;
    for start in iterate_set_bits(run_starts & block_bins.simd_lt(NO_BIN).to_bitmask()) {
        let end = start + 1 + (run_starts >> (start + 1)).trailing_zeros() as usize;
        let (start_ramp, end_ramp) = (&tables.ramp[lanes - start..], &tables.ramp[lanes - end..]);
        let mut index = usize::from(bins[1 + start]);
        for (start_ramp, end_ramp) in start_ramp
            .chunks_exact(lanes)
            .zip(end_ramp.chunks_exact(lanes))
            .take(2 * tables.radius_vectors + 1)
        {
            let overlap = load::<S, S::u16s>(s, start_ramp, 0) - load::<S, S::u16s>(s, end_ramp, 0);
            histograms[index] =
                if IS_ENTERING { histograms[index] + overlap } else { histograms[index] - overlap };
            index += bin_count;
        }
    }
}

/// The maximum of `weight * center_count * neighbor_count / (center_count + neighbor_count)` over four contrast
/// steps, with the division by reciprocal table.
///
/// Table lookups are slow, so the steps are compared by cross-multiplication, and all four are looked up only in a
/// near tie.
#[inline(always)]
fn compute_max_c_value<S: Simd>(
    s: S,
    tables: &CValueTables,
    steps: &[ContrastStep; STEPS_PER_GROUP],
    center_count: S::u32s,
    neighbor_counts: [S::u32s; STEPS_PER_GROUP],
) -> S::f32s {
    let center_count = S::f32s::float_from(center_count.bitcast::<S::i32s>());
    let mut fractions = [[center_count; 2]; STEPS_PER_GROUP];
    for i in 0..STEPS_PER_GROUP {
        let neighbor_count = S::f32s::float_from(neighbor_counts[i].bitcast::<S::i32s>());
        fractions[i] = [center_count * steps[i].weight * neighbor_count, center_count + neighbor_count];
    }
    let ([mut max_numerator, mut max_denominator], mut is_near_tie) =
        (fractions[0], S::mask32s::splat(s, false));
    for [numerator, denominator] in &fractions[1..] {
        let (current, candidate) = (max_numerator * *denominator, *numerator * max_denominator);
        is_near_tie |= (current - candidate).abs().simd_lt(current * (1.0 / 1_048_576.0));
        let is_larger = current.simd_lt(candidate);
        (max_numerator, max_denominator) =
            (is_larger.select(*numerator, max_numerator), is_larger.select(*denominator, max_denominator));
    }
    let mut max_c_value = divide_by_table(s, tables, [max_numerator, max_denominator]);
    if is_near_tie.any_true() {
        for fraction in fractions {
            max_c_value = max_c_value.max(divide_by_table(s, tables, fraction));
        }
    }
    max_c_value
}

#[inline(always)]
fn divide_by_table<S: Simd>(s: S, tables: &CValueTables, [numerator, denominator]: [S::f32s; 2]) -> S::f32s {
    let (count, mut reciprocal): (S::i32s, _) = (denominator.to_int(), S::f32s::splat(s, 0.0));
    for lane in 0..S::f32s::LEN {
        reciprocal[lane] = tables.reciprocals[usize::from(count[lane] as u16)];
    }
    numerator * reciprocal
}
