//! The CPU kernel. Rows pass through all levels of the pyramids as soon as they can, so that they stay in cache.

use super::light::{FrameLight, SignalRow};
use super::masking::{BandComparer, SensitivityRow};
use super::pyramid::Pyramid;
use super::temporal::{filter_rows, get_packed_length, scale_weights};
use super::{Band, Cvvdp, PLANE_COUNT};
use crate::feature::{CpuKernel, LossMap, Pass, PassInput};
use crate::picture::Planes;
use crate::simd::*;

pub struct Kernel<S: Simd> {
    s: S,
    pass: Cvvdp,
    signal_row: SignalRow,
    /// For each frame of a window, the current row of its light, if the frame does not store that.
    light_rows: Vec<AlignedRow<u32>>,
    sensitivities: SensitivityRow,
    /// That of the reference, and then that of each distorted video.
    pyramids: Vec<Pyramid>,
    /// For each distorted video, one for each band.
    comparers: Vec<Vec<BandComparer>>,
}

/// A frame of the temporal filter.
struct WindowFrame<'a> {
    planes: &'a Planes<'a>,
    light: Option<&'a [u32]>,
    weights: [f32; 4],
}

impl<S: Simd> Kernel<S> {
    pub fn new(s: S, pass: Cvvdp) -> Self {
        let width = pass.bands[0].size[0];
        Self {
            s,
            signal_row: SignalRow::new(width),
            light_rows: pass
                .temporal_taps
                .iter()
                .map(|_| AlignedRow::new(get_packed_length(width)))
                .collect(),
            sensitivities: SensitivityRow::new(width),
            pyramids: Vec::new(),
            comparers: Vec::new(),
            pass,
        }
    }

    fn set_distorted_count(&mut self, count: usize) {
        let Cvvdp { bands, baseband, .. } = &self.pass;
        let sizes: Vec<_> = bands.iter().chain([baseband]).map(|band| band.size).collect();
        self.pyramids.resize_with(1 + count, || Pyramid::new(&sizes));
        self.comparers.resize_with(count, || bands.iter().map(|band| BandComparer::new(band.size)).collect());
    }

    /// Returns each band's squared differences. `input` must have one distorted frame.
    pub fn compute_loss_maps(mut self, input: &PassInput) -> Vec<LossMap> {
        self.set_distorted_count(1);
        for (comparer, band) in self.comparers[0].iter_mut().zip(&self.pass.bands) {
            comparer.loss_map = Some(LossMap::new(band.size));
        }
        self.compute_outputs(input, self.pass.accumulator_count());
        self.comparers.into_iter().flatten().filter_map(|comparer| comparer.loss_map).collect()
    }

    fn create_window<'a>(
        &mut self,
        frame: &'a Planes<'a>,
        history: &'a [Planes<'a>],
    ) -> Vec<WindowFrame<'a>> {
        let frames = [frame].into_iter().chain(history).zip(&self.pass.temporal_taps).enumerate();
        let create_frame = |(index, (planes, taps)): (usize, (&'a Planes<'a>, &[[f32; 4]; 2]))| {
            let convert = || FrameLight::new(self.s, &self.pass, &mut self.signal_row, planes);
            let light = planes.derived.and_then(|derived| derived.get_or_derive(convert)?.get_words());
            WindowFrame { planes, light, weights: scale_weights(taps[usize::from(index == history.len())]) }
        };
        frames.map(create_frame).collect()
    }

    /// Computes row `y` of the first level of a video's pyramid.
    fn filter_row(&mut self, video_index: usize, window: &[WindowFrame], y: usize) {
        let width = self.pass.bands[0].size[0];
        let rows = window.iter().zip(&mut self.light_rows).map(|(frame, scratch)| match frame.light {
            Some(light) => (&light[y * get_packed_length(width)..], frame.weights),
            None => {
                self.signal_row.convert(self.s, &self.pass.conversion, frame.planes, y, scratch);
                (&scratch[..], frame.weights)
            }
        });
        let planes = self.pyramids[video_index].levels[0].each_mut();
        let channels = planes.map(|plane| &mut plane.row_mut(y)[..width.next_multiple_of(MAX_LANES)]);
        filter_rows(self.s, &rows.collect::<Vec<_>>(), channels);
    }

    /// Does all the work whose last input is row `y` of `level`.
    fn process_row(&mut self, level: usize, y: usize) {
        let Some(&Band { size: [_, height], .. }) = self.pass.bands.get(level) else { return };
        let coarse_height = height.div_ceil(2);
        for coarse_y in y.saturating_sub(1) / 2..if y + 1 == height { coarse_height } else { y / 2 } {
            self.pyramids.iter_mut().for_each(|pyramid| pyramid.reduce_row(self.s, level, coarse_y));
            let end = if coarse_y + 1 == coarse_height { height } else { 2 * coarse_y };
            ((2 * coarse_y).saturating_sub(2)..end).for_each(|y| self.compare_row(level, y));
            self.process_row(level + 1, coarse_y);
        }
    }

    fn compare_row(&mut self, level: usize, y: usize) {
        let (s, model, band) = (self.s, &self.pass.model, &self.pass.bands[level]);
        let (reference, distorted) = self.pyramids.split_first_mut().expect("the reference has a pyramid");
        reference.compute_contrasts(s, model, level, y);
        self.sensitivities.look_up(s, &band.sensitivities, &reference.luminances[..band.size[0]]);
        for (distorted, comparers) in distorted.iter_mut().zip(&mut self.comparers) {
            distorted.compute_contrasts(s, model, level, y);
            comparers[level].add_row(s, model, [reference, distorted], &self.sensitivities, y);
        }
    }

    fn write_results(&self, distorted_index: usize, floats: &mut [f32]) {
        for (band, comparer) in self.pass.bands.iter().zip(&self.comparers[distorted_index]) {
            for (x, column) in
                floats[band.first_float..].as_chunks_mut().0[..band.size[0]].iter_mut().enumerate()
            {
                *column = comparer.column_sums.each_ref().map(|sums| sums[x]);
            }
        }
        let Band { size: [width, _], first_float, .. } = self.pass.baseband;
        let sides = [0, 1 + distorted_index].map(|index| &self.pyramids[index].levels[self.pass.bands.len()]);
        for (index, pixel) in floats[first_float..].as_chunks_mut::<PLANE_COUNT>().0.iter_mut().enumerate() {
            *pixel =
                std::array::from_fn(|plane| sides[plane / 4][plane % 4].row(index / width)[index % width]);
        }
    }
}

impl<S: Simd> CpuKernel for Kernel<S> {
    fn run(&mut self, input: &PassInput, accumulators: &mut [u64]) {
        self.set_distorted_count(input.distorted.len());
        let distorted = input.distorted.iter().zip(input.distorted_history.iter().map(Vec::as_slice));
        let videos = [(&input.reference, input.history)].into_iter().chain(distorted);
        let windows: Vec<_> = videos.map(|(frame, history)| self.create_window(frame, history)).collect();
        for y in 0..self.pass.bands[0].size[1] {
            windows.iter().enumerate().for_each(|(index, window)| self.filter_row(index, window, y));
            self.process_row(0, y);
        }
        for (index, accumulators) in accumulators.chunks_exact_mut(self.pass.accumulator_count()).enumerate()
        {
            self.write_results(index, bytemuck::cast_slice_mut(accumulators));
        }
    }

    fn instruction_set(&self) -> &'static str {
        get_instruction_set_name(self.s)
    }
}
