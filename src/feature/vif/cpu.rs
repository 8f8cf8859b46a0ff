//! The CPU kernel. It processes each scale in vertical strips, four rows at a time.

use super::filter::{
    LINE_LENGTH, Line, MARGIN, MeanFilter, MomentFilter, RingPosition, STRIP_WIDTH, Taps, Tile,
    allocate_tiles, splat_taps,
};
use super::{
    DENOMINATOR, FLAT_DISTORTED_VARIANCE, FLAT_PIXEL_COUNT, NEURAL_NOISE_VARIANCE, NUMERATORS, VifConfig,
    WINDOWS, information,
};
use crate::feature::{CpuKernel, LossMap, PassInput};
use crate::picture::{Edge, Plane, Samples};
use crate::simd::*;

/// The filters for the local mean and variance of one plane.
struct PlaneFilters<S: Simd> {
    mean: MeanFilter<S>,
    second_moment: MomentFilter<S>,
}

/// The row pair that is being scored.
struct RowPair<'a, S: Simd, const N: usize> {
    taps: &'a Taps<S, N>,
    position: &'a RingPosition,
    /// The index (0 or 1) among the two vertically filtered row pairs.
    pair_index: usize,
}

/// The classification of the reference's current row pair into flat and textured pixels.
///
/// Only tiles with a textured pixel need a covariance and logarithms, so they are packed contiguously. Their
/// flat pixels get a reference variance of zero, which contributes no information.
struct TexturedTiles<S: Simd> {
    /// Lane masks of the pixels inside the plane, and of the flat ones among them.
    valid_masks: Vec<Tile<S>>,
    flat_masks: Vec<Tile<S>>,
    flat_pixel_count: u64,
    /// For each block, the index of its packed tile. A flat block shares the index of the next textured one.
    packed_indices: Vec<usize>,
    /// For each packed tile, the index of its block.
    block_indices: Vec<usize>,
    packed_count: usize,
    reference_variances: Vec<Tile<S>>,
}

impl<S: Simd> TexturedTiles<S> {
    fn new(s: S) -> Self {
        let (tiles, indices) = (allocate_tiles(s), vec![0; allocate_tiles(s).len()]);
        let (valid_masks, flat_masks) = (tiles.clone(), tiles.clone());
        Self {
            valid_masks,
            flat_masks,
            flat_pixel_count: 0,
            packed_indices: indices.clone(),
            block_indices: indices,
            packed_count: 0,
            reference_variances: tiles,
        }
    }

    /// Marks the first `width` columns and `row_count` rows of subsequent row pairs as inside the plane.
    fn set_valid_region(&mut self, s: S, width: usize, row_count: usize) {
        for (block, tile) in self.valid_masks.iter_mut().enumerate() {
            for (i, valid_mask) in tile.iter_mut().enumerate() {
                let left = block * S::i16s::LEN + i % 2;
                *valid_mask =
                    S::i32s::from_fn(s, |lane| -i32::from(left + 2 * lane < width && i / 2 < row_count));
            }
        }
    }

    #[simd]
    fn pack_reference_variances<const N: usize>(
        &mut self,
        s: S,
        rows: &RowPair<S, N>,
        reference: &PlaneFilters<S>,
    ) {
        let (zero, block_count) = (S::i32s::splat(s, 0), rows.position.block_count);
        let (mut packed_count, mut flat_pixel_counts) = (0, zero);
        let (reference_variances, block_indices) =
            (&mut self.reference_variances[..block_count], &mut self.block_indices[..block_count]);
        let inputs = reference.mean.tiles[..block_count].iter().zip(&self.valid_masks).enumerate();
        for ((block, (mean, valid_mask)), (flat_mask, packed_index)) in
            inputs.zip(self.flat_masks.iter_mut().zip(&mut self.packed_indices))
        {
            let reference_variance =
                reference.second_moment.compute_covariance(s, rows.taps, (rows.pair_index, block), [mean; 2]);
            let mut any_textured = zero;
            for i in 0..4 {
                let textured_mask =
                    reference_variance[i].simd_gt(NEURAL_NOISE_VARIANCE - 1).to_vector() & valid_mask[i];
                reference_variances[packed_count][i] = reference_variance[i] & textured_mask;
                flat_mask[i] = valid_mask[i] ^ textured_mask;
                flat_pixel_counts -= flat_mask[i];
                any_textured |= textured_mask;
            }
            (*packed_index, block_indices[packed_count]) = (packed_count, block);
            packed_count += usize::from(S::mask32s::from_vector(any_textured).any_true());
        }
        (self.packed_count, self.flat_pixel_count) = (packed_count, flat_pixel_counts.reduce_sum() as u64);
    }

    /// Packs a distorted plane's variances in the same order. Returns their sum over the flat pixels.
    #[simd]
    fn pack_distorted_variances<const N: usize>(
        &self,
        s: S,
        rows: &RowPair<S, N>,
        distorted: &PlaneFilters<S>,
        distorted_variances: &mut [Tile<S>],
    ) -> u64 {
        let mut flat_variance_sum = WideAccumulator::new(s);
        let means = distorted.mean.tiles[..rows.position.block_count].iter().enumerate();
        for ((block, mean), (flat_mask, &packed_index)) in
            means.zip(self.flat_masks.iter().zip(&self.packed_indices))
        {
            let distorted_variance =
                distorted.second_moment.compute_covariance(s, rows.taps, (rows.pair_index, block), [mean; 2]);
            for i in 0..4 {
                distorted_variances[packed_index][i] = distorted_variance[i].max(0);
                flat_variance_sum.add((distorted_variances[packed_index][i] & flat_mask[i]).bitcast());
            }
        }
        flat_variance_sum.sum()
    }
}

/// The filters of the reference, of each distorted plane, and of each reference × distorted product.
struct Filters<S: Simd> {
    plane_filters: Vec<PlaneFilters<S>>,
    cross_moments: Vec<MomentFilter<S>>,
    /// Whether the vertical filter has run on the current rows of `cross_moments`. It is deferred until a
    /// tile is textured.
    are_cross_moments_filtered: bool,
    texture: TexturedTiles<S>,
    /// One distorted plane's variances and covariances, in the packed order of `texture`.
    distorted_variances: Vec<Tile<S>>,
    covariances: Vec<Tile<S>>,
    scratch: Vec<Tile<S>>,
    /// One for each scale, if they are requested.
    loss_maps: Vec<LossMap>,
}

pub struct Kernel<S: Simd> {
    s: S,
    config: VifConfig,
    filters: Filters<S>,
    /// Scales 1 to 3 of the reference and of each distorted plane.
    pyramid: [Vec<Vec<u16>>; 3],
}

impl<S: Simd> Kernel<S> {
    pub fn new(s: S, config: VifConfig) -> Self {
        let filters = Filters {
            plane_filters: Vec::new(),
            cross_moments: Vec::new(),
            are_cross_moments_filtered: false,
            texture: TexturedTiles::new(s),
            distorted_variances: allocate_tiles(s),
            covariances: allocate_tiles(s),
            scratch: allocate_tiles(s).repeat(1 + config.gain_limits.len()),
            loss_maps: Vec::new(),
        };
        Self { s, config, filters, pyramid: Default::default() }
    }

    /// `input` must have one distorted frame.
    pub fn compute_loss_maps(mut self, input: &PassInput) -> Vec<LossMap> {
        let format = input.reference.format;
        self.filters.loss_maps =
            (0..4).map(|scale| LossMap::new([format.width >> scale, format.height >> scale])).collect();
        self.compute_outputs(input, 4 * self.config.accumulators_per_scale());
        self.filters.loss_maps
    }
}

impl<S: Simd> CpuKernel for Kernel<S> {
    fn run(&mut self, frames: &PassInput, accumulators: &mut [u64]) {
        let Self { s, ref config, ref mut filters, ref mut pyramid } = *self;

        let format = frames.reference.format;
        let full_resolution = frames.planes(0);
        filters.plane_filters.resize_with(full_resolution.len(), || PlaneFilters {
            mean: MeanFilter::new(s),
            second_moment: MomentFilter::new(s),
        });
        filters.cross_moments.resize_with(full_resolution.len() - 1, || MomentFilter::new(s));
        let get_size = |scale: usize| (format.width >> scale, format.height >> scale);
        for (scale, planes) in (1..).zip(pyramid.iter_mut()) {
            planes.resize_with(full_resolution.len(), || vec![0; get_size(scale).0 * get_size(scale).1]);
        }
        let [scale1, scale2, scale3] = pyramid;
        if format.depth == 8 {
            filters.process_scale::<9, 5, false>(s, config, 0, &full_resolution, scale1, accumulators);
        } else {
            filters.process_scale::<9, 5, true>(s, config, 0, &full_resolution, scale1, accumulators);
        }
        let planes = wrap_as_planes(scale1, get_size(1));
        filters.process_scale::<5, 3, true>(s, config, 1, &planes, scale2, accumulators);
        let planes = wrap_as_planes(scale2, get_size(2));
        filters.process_scale::<3, 2, true>(s, config, 2, &planes, scale3, accumulators);
        let planes = wrap_as_planes(scale3, get_size(3));
        filters.process_scale::<2, 2, true>(s, config, 3, &planes, &mut [], accumulators);
    }

    fn instruction_set(&self) -> &'static str {
        get_instruction_set_name(self.s)
    }
}

fn wrap_as_planes(buffers: &[Vec<u16>], (width, height): (usize, usize)) -> Vec<Plane<'_>> {
    buffers.iter().map(|samples| Plane { samples: Samples::U16(samples), width, height, depth: 16 }).collect()
}

impl<S: Simd> PlaneFilters<S> {
    /// Pushes rows `y` and `y + 1` of the strip that starts at column `left`.
    #[simd]
    fn push_rows(
        &mut self,
        s: S,
        position: &RingPosition,
        plane: &Plane,
        y: isize,
        left: usize,
        width: usize,
    ) {
        match plane.samples {
            Samples::U8(samples) => self.push_samples(s, position, plane, samples, y, left..left + width, 8),
            Samples::U16(samples) => {
                self.push_samples(s, position, plane, samples, y, left..left + width, 16 - plane.depth)
            }
        }
    }

    #[inline(always)]
    #[allow(clippy::too_many_arguments)]
    fn push_samples<T: Sample>(
        &mut self,
        s: S,
        position: &RingPosition,
        plane: &Plane,
        samples: &[T],
        y: isize,
        columns: std::ops::Range<usize>,
        shift: u32,
    ) {
        let get_row =
            |y: isize| &samples[Edge::Reflect.mirror_index(y, plane.height) * plane.width..][..plane.width];
        let (start, padded_length) = (
            columns.start as isize - MARGIN as isize,
            position.padded_block_count.next_multiple_of(2) * S::i16s::LEN,
        );
        // The stride between a strip's rows is too large for the hardware prefetcher.
        for distance in [4, 5] {
            prefetch(&get_row(y + distance)[start.max(0) as usize..(columns.end + MARGIN).min(plane.width)]);
        }
        if start >= 0 && start as usize + padded_length <= plane.width {
            return self.mean.push_rows(
                s,
                position,
                [&get_row(y)[start as usize..], &get_row(y + 1)[start as usize..]],
                shift,
            );
        }
        let mut lines = [Line([T::default(); LINE_LENGTH]); 2];
        for (line, y) in lines.iter_mut().zip(y..) {
            Edge::Reflect.copy_padded(
                get_row(y),
                start,
                &mut line.0[..columns.len() + 2 * MARGIN],
                |sample| sample,
            );
        }
        self.mean.push_rows(s, position, [&lines[0].0, &lines[1].0], shift);
    }
}

impl<S: Simd> Filters<S> {
    /// Scores one scale with a window of `N` tap pairs, and downsamples it into `next_scale` with a window of
    /// `M` tap pairs.
    #[simd]
    fn process_scale<const N: usize, const M: usize, const HIGH_DEPTH: bool>(
        &mut self,
        s: S,
        config: &VifConfig,
        scale: usize,
        planes: &[Plane],
        next_scale: &mut [Vec<u16>],
        accumulators: &mut [u64],
    ) {
        let (width, height) = (planes[0].width, planes[0].height);
        let (taps, next_taps) =
            (splat_taps::<S, N>(s, WINDOWS[scale]), splat_taps::<S, M>(s, WINDOWS[3.min(scale + 1)]));
        let is_scored = scale >= config.first_scale;
        for left in (0..width).step_by(STRIP_WIDTH) {
            let strip_width = STRIP_WIDTH.min(width - left);
            self.texture.set_valid_region(s, strip_width, 2);
            for input_pair in 0..2 * height.div_ceil(4) + N - 1 {
                let position = &RingPosition::new::<S, N>(strip_width, input_pair);
                for (plane_filter, plane) in self.plane_filters.iter_mut().zip(planes) {
                    let y = 2 * input_pair as isize - (N as isize - 1);
                    plane_filter.push_rows(s, position, plane, y, left, strip_width);
                }
                if is_scored {
                    self.push_products::<HIGH_DEPTH>(s, position);
                }
                let Some(output_pair) = input_pair.checked_sub(N).filter(|pair| pair % 2 == 0) else {
                    continue;
                };
                // The horizontal filter loads a line at other offsets than it was stored at, which causes a
                // store-forwarding stall. So all vertical filters run before the first horizontal one.
                for plane_filter in &mut self.plane_filters {
                    if !next_scale.is_empty() {
                        plane_filter.mean.downsample_vertical::<N, M>(s, position, &next_taps);
                    }
                    if is_scored {
                        plane_filter.mean.filter_vertical(s, position, &taps);
                        plane_filter.second_moment.filter_vertical::<N, HIGH_DEPTH>(s, position, &taps);
                    }
                }
                self.are_cross_moments_filtered = false;
                for (pair_index, top) in (2 * output_pair..height).step_by(2).take(2).enumerate() {
                    if top + 1 == height {
                        self.texture.set_valid_region(s, strip_width, 1);
                    }
                    for (plane_filter, next_scale) in
                        self.plane_filters.iter().zip(&mut *next_scale).filter(|_| top + 1 < height)
                    {
                        let (offset, length) = (top / 2 * (width / 2) + left / 2, strip_width / 2);
                        prefetch(next_scale.get(offset + width..offset + width + length).unwrap_or(&[]));
                        let output = &mut next_scale[offset..][..length];
                        plane_filter.mean.downsample_horizontal(s, &next_taps, pair_index, output);
                    }
                    if is_scored {
                        let accumulators = &mut accumulators[scale * config.accumulators_per_scale()..];
                        let rows = RowPair { taps: &taps, position, pair_index };
                        self.accumulate_row_pair::<N, HIGH_DEPTH>(s, config, &rows, accumulators);
                        if !self.loss_maps.is_empty() {
                            self.record_losses(scale, left, top);
                        }
                    }
                }
            }
        }
    }

    /// Adds the information that each textured pixel of the last row pair has lost.
    #[cold]
    fn record_losses(&mut self, scale: usize, left: usize, top: usize) {
        let TexturedTiles { packed_count, block_indices, reference_variances, .. } = &self.texture;
        for (index, block) in block_indices[..*packed_count].iter().enumerate() {
            let tiles =
                [&reference_variances[index], &self.scratch[index], &self.scratch[packed_count + index]];
            for row in 0..2 {
                let get_loss =
                    |x: usize| information::compute_loss(tiles.map(|tile| tile[2 * row + x % 2][x / 2]));
                self.loss_maps[scale].add_row(
                    left + block * S::i16s::LEN,
                    top + row,
                    (0..S::i16s::LEN).map(get_loss),
                );
            }
        }
    }

    #[simd]
    fn push_products<const HIGH_DEPTH: bool>(&mut self, s: S, position: &RingPosition) {
        for PlaneFilters { mean, second_moment } in &mut self.plane_filters {
            second_moment.push_products::<HIGH_DEPTH>(s, position, mean, mean);
        }
        for (cross_moment, distorted) in self.cross_moments.iter_mut().zip(&self.plane_filters[1..]) {
            let reference = &self.plane_filters[0];
            cross_moment.push_products::<HIGH_DEPTH>(s, position, &reference.mean, &distorted.mean);
        }
    }

    /// Adds the terms of `rows` to `accumulators`, which starts at this scale of the first distorted plane.
    #[simd]
    fn accumulate_row_pair<const N: usize, const HIGH_DEPTH: bool>(
        &mut self,
        s: S,
        config: &VifConfig,
        rows: &RowPair<S, N>,
        accumulators: &mut [u64],
    ) {
        let Self {
            plane_filters,
            cross_moments,
            are_cross_moments_filtered,
            texture,
            distorted_variances,
            covariances,
            scratch,
            ..
        } = self;
        for plane_filter in &mut *plane_filters {
            plane_filter.mean.filter_horizontal(s, rows.position, rows.taps, rows.pair_index);
        }
        let (reference, distorted) = plane_filters.split_first().expect("the first plane is the reference");
        texture.pack_reference_variances(s, rows, reference);
        let reference_variances = &texture.reference_variances[..texture.packed_count];
        if !reference_variances.is_empty() && !std::mem::replace(are_cross_moments_filtered, true) {
            for cross_moment in &mut *cross_moments {
                cross_moment.filter_vertical::<N, HIGH_DEPTH>(s, rows.position, rows.taps);
            }
        }
        let denominator = information::sum_reference_information(s, reference_variances, scratch);

        let (zero, scale_stride) = (S::i32s::splat(s, 0), config.accumulators_per_scale());
        for ((distorted, cross_moment), accumulators) in
            distorted.iter().zip(cross_moments).zip(accumulators.chunks_mut(4 * scale_stride))
        {
            accumulators[DENOMINATOR] += denominator;
            accumulators[FLAT_PIXEL_COUNT] += texture.flat_pixel_count;
            accumulators[FLAT_DISTORTED_VARIANCE] +=
                texture.pack_distorted_variances(s, rows, distorted, distorted_variances);
            if reference_variances.is_empty() {
                continue;
            }
            let packed_tiles =
                texture.block_indices.iter().zip(reference_variances).zip(&*distorted_variances);
            for (((&block, reference_variance), distorted_variance), output) in
                packed_tiles.zip(&mut *covariances)
            {
                let means = [&reference.mean.tiles[block], &distorted.mean.tiles[block]];
                let covariance =
                    cross_moment.compute_covariance(s, rows.taps, (rows.pair_index, block), means);
                for i in 0..4 {
                    // The numerator term is zero unless the covariance and both variances are positive. A
                    // covariance of zero produces that term.
                    let minimum = covariance[i].min(distorted_variance[i]).min(reference_variance[i]);
                    output[i] = covariance[i] & minimum.simd_gt(zero).to_vector();
                }
            }
            information::add_distorted_information(
                s,
                [reference_variances, distorted_variances, covariances],
                &config.gain_limits,
                scratch,
                &mut accumulators[NUMERATORS..scale_stride],
            );
        }
    }
}
