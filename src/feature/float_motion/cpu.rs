//! The CPU kernel. It blurs both frames, unless this thread receives consecutive frames and has cached the
//! previous one.

use super::Comparison;
use crate::feature::floats::{
    BATCH_SIZE, FloatPlane, PaddedRow, RowSource, RowSums, RowWindow, filter_horizontal, filter_vertical,
};
use crate::feature::{CpuKernel, PassInput};
use crate::picture::{Edge, Plane};
use crate::simd::*;

/// The buffers of one comparison. Each array is `[previous frame, current frame]`.
struct ComparisonState {
    comparison: Comparison,
    row_windows: [RowWindow; 2],
    vertical: [PaddedRow; 2],
    row_sums: RowSums,
    half_resolution: Option<HalfResolutionState>,
    /// The last frame's blurred plane.
    cached_plane: FloatPlane,
}

/// Whether the previous frame is loaded from the cache, and whether the current one is stored in it.
#[derive(Clone, Copy)]
struct CacheUsage {
    load_previous: bool,
    store_current: bool,
}

struct HalfResolutionState {
    line: PaddedRow,
    blurred: [FloatPlane; 2],
    row_windows: [RowWindow; 2],
    row_sums: RowSums,
}

pub struct Kernel<S: Simd> {
    s: S,
    states: Vec<ComparisonState>,
    /// The index that the next frame has if frames arrive consecutively.
    next_frame_index: u64,
    /// Whether the last frame is in each state's `cached_plane`.
    is_cached: bool,
}

impl<S: Simd> Kernel<S> {
    pub fn new(s: S, comparisons: &[Comparison]) -> Self {
        let create_bands = |size, row_count| [(); 2].map(|()| RowWindow::new(size, row_count, Edge::Reflect));
        let create_state = |comparison: &Comparison| ComparisonState {
            comparison: comparison.clone(),
            cached_plane: FloatPlane::default(),
            row_windows: create_bands(comparison.size, comparison.taps.len()),
            vertical: [comparison.size[0]; 2].map(PaddedRow::new),
            row_sums: RowSums::new(s.level(), comparison.size[0]),
            half_resolution: comparison.halving.as_ref().map(|halving| HalfResolutionState {
                line: PaddedRow::new(comparison.size[0]),
                blurred: Default::default(),
                row_windows: create_bands(halving.size, 1),
                row_sums: RowSums::new(s.level(), halving.size[0]),
            }),
        };
        Self {
            s,
            states: comparisons.iter().map(create_state).collect(),
            next_frame_index: u64::MAX,
            is_cached: false,
        }
    }
}

impl<S: Simd> CpuKernel for Kernel<S> {
    fn run(&mut self, frames: &PassInput, accumulators: &mut [u64]) {
        let (Some(previous), comparison_count) = (frames.history.first(), self.states.len()) else { return };
        let store_current = frames.frame_index == self.next_frame_index
            && self.states.iter().all(|state| state.half_resolution.is_none());
        let cache = CacheUsage { load_previous: store_current && self.is_cached, store_current };
        (self.next_frame_index, self.is_cached) = (frames.frame_index + 1, store_current);
        for (index, state) in self.states.iter_mut().enumerate() {
            let sads = state.compute_sads(
                self.s,
                [previous, &frames.reference].map(|frame| frame.plane(state.comparison.plane)),
                cache,
            );
            accumulators
                .as_chunks_mut()
                .0
                .iter_mut()
                .skip(index)
                .step_by(comparison_count)
                .for_each(|accumulators| *accumulators = sads);
        }
    }

    fn instruction_set(&self) -> &'static str {
        get_instruction_set_name(self.s)
    }
}

impl ComparisonState {
    /// Each filter pass processes both frames, so that no load depends on an immediately preceding store.
    #[inline(always)]
    fn compare_row<S: Simd>(&mut self, s: S, taps: &[f32], y: usize, cache: CacheUsage) {
        let (lane_count, width, output) = (S::f32s::LEN, self.comparison.size[0], self.row_sums.next_row());
        for (row_window, output) in
            self.row_windows.iter().zip(&mut self.vertical).skip(cache.load_previous.into())
        {
            filter_vertical(s, [row_window], taps, [output], |samples| samples);
        }
        let cached_plane = if cache.store_current { self.cached_plane.row(y) } else { &mut [] };
        for x in (0..width).step_by(BATCH_SIZE * lane_count) {
            let (current, output) = (
                self.vertical[1].filter_horizontal_batch(s, taps, x),
                &mut output[x..x + BATCH_SIZE * lane_count],
            );
            let mut previous = if cache.load_previous {
                current
            } else {
                self.vertical[0].filter_horizontal_batch(s, taps, x)
            };
            if let Some(cached_plane) = cached_plane.get_mut(x..x + BATCH_SIZE * lane_count) {
                for i in 0..BATCH_SIZE {
                    previous[i] =
                        if cache.load_previous { load(s, cached_plane, i * lane_count) } else { previous[i] };
                    store(current[i], cached_plane, i * lane_count);
                }
            }
            for i in 0..BATCH_SIZE {
                store((previous[i] - current[i]).abs(), output, i * lane_count);
            }
        }
        if let Some(HalfResolutionState { blurred, line, .. }) = &mut self.half_resolution {
            for (plane, vertical) in blurred.iter_mut().zip(&self.vertical) {
                filter_horizontal(s, vertical, taps, width, line);
                plane.row(y).copy_from_slice(&line.values()[..width]);
            }
        }
    }

    #[simd]
    fn compute_sads<S: Simd>(&mut self, s: S, planes: [Plane; 2], cache: CacheUsage) -> [u64; 2] {
        let Comparison { size: size @ [width, height], taps, .. } = self.comparison;
        self.half_resolution
            .iter_mut()
            .flat_map(|half_resolution| &mut half_resolution.blurred)
            .for_each(|plane| plane.resize(size));
        if cache.store_current {
            self.cached_plane.resize([width.next_multiple_of(BATCH_SIZE * S::f32s::LEN), height]);
        }
        for y in 0..height {
            for (row_window, plane) in
                self.row_windows.iter_mut().zip(planes).skip(cache.load_previous.into())
            {
                row_window.advance(s, RowSource::Plane(plane), None, y);
            }
            // A constant tap count lets the compiler unroll the loops.
            match <&[f32; 5]>::try_from(taps) {
                Ok(&taps) => self.compare_row(s, &taps, y, cache),
                Err(_) => self.compare_row(s, taps, y, cache),
            }
        }
        let (Some(half_resolution), Some(halving)) = (&mut self.half_resolution, &self.comparison.halving)
        else {
            return [self.row_sums.take(), 0];
        };
        for y in 0..halving.size[1] {
            for (row_window, plane) in half_resolution.row_windows.iter_mut().zip(&half_resolution.blurred) {
                row_window.advance(s, RowSource::Floats(plane), Some(halving), y);
            }
            let [previous, current] = half_resolution.row_windows.each_ref().map(RowWindow::center_row);
            let terms = half_resolution.row_sums.next_row().iter_mut().zip(previous).zip(current);
            terms.for_each(|((output, previous), current)| *output = (previous - current).abs());
        }
        [self.row_sums.take(), half_resolution.row_sums.take()]
    }
}
