//! Records the launches of kernels/floats.c.

use crate::Format;
use crate::feature::resample::{Resampling, ResamplingParams};
use crate::gpu::{Buffer, CommandList, kernel_struct};

/// Number of samples that each work group processes.
pub const ITEMS_PER_GROUP: usize = 1024;
/// Number of rows that each work group sums.
const ROWS_PER_GROUP: usize = 16;

/// A plane of `f32` samples in device memory, without row padding.
#[derive(Clone, Copy)]
pub struct DevicePlane {
    pub buffer: Buffer,
    pub size: [usize; 2],
}

kernel_struct! {
    struct BlurParams {
        width: u32,
        height: u32,
        tap_count: u32,
        decimation: u32,
    }
}

kernel_struct! {
    struct RowSumParams {
        width: u32,
        row_count: u32,
        accumulator_index: u32,
    }
}

impl DevicePlane {
    fn new(commands: &mut CommandList, size: [usize; 2]) -> Self {
        Self { buffer: commands.allocate_scratch::<f32>(size[0] * size[1]), size }
    }

    pub fn len(self) -> usize {
        self.size[0] * self.size[1]
    }

    /// Converts plane `plane` of `frame` to `f32`, and resamples it if `scaling` is given.
    pub fn from_frame(
        commands: &mut CommandList,
        frame: Buffer,
        format: Format,
        plane: usize,
        scaling: Option<&Resampling>,
    ) -> Self {
        Self::record_read(commands, frame, ResamplingParams::from_format(format, plane, scaling), scaling)
    }

    pub fn resample(self, commands: &mut CommandList, scaling: &Resampling) -> Self {
        Self::record_read(
            commands,
            self.buffer,
            ResamplingParams::new(0, self.size, 32, Some(scaling)),
            Some(scaling),
        )
    }

    fn record_read(
        commands: &mut CommandList,
        source: Buffer,
        layout: ResamplingParams,
        scaling: Option<&Resampling>,
    ) -> Self {
        let output =
            Self::new(commands, [layout.scaled_width, layout.scaled_height].map(|length| length as usize));
        let taps = commands.upload_table(&scaling.map_or(Vec::new(), |scaling| scaling.axis_taps.concat()));
        commands.record_launch(
            ("floats", "floats_read"),
            output.len().div_ceil(ITEMS_PER_GROUP),
            &[source, taps, output.buffer],
            layout,
        );
        output
    }

    /// Applies the separable filter `taps`, and decimates both dimensions by `decimation`.
    pub fn blur(self, commands: &mut CommandList, taps: &[f32], decimation: usize) -> Self {
        let (output, tap_table) =
            (Self::new(commands, self.size.map(|length| length / decimation)), commands.upload_table(taps));
        let [width, height] = self.size.map(|length| length as u32);
        let params =
            BlurParams { width, height, tap_count: taps.len() as u32, decimation: decimation as u32 };
        let buffers = [self.buffer, tap_table, output.buffer];
        commands.record_launch(
            ("floats", "floats_blur"),
            output.len().div_ceil(ITEMS_PER_GROUP),
            &buffers,
            params,
        );
        output
    }

    /// Writes the sum of absolute differences from `other` to the pass's accumulator `accumulator_index`.
    pub fn record_sad(self, commands: &mut CommandList, other: Self, accumulator_index: usize) {
        let terms = Self::new(commands, self.size).buffer;
        let (group_count, buffers) =
            (self.len().div_ceil(ITEMS_PER_GROUP), [self.buffer, other.buffer, terms]);
        commands.record_launch(
            ("floats", "floats_absolute_difference"),
            group_count,
            &buffers,
            self.size.map(|length| length as u32),
        );
        record_map_sums(commands, terms, self.size, accumulator_index..accumulator_index + 1);
    }
}

/// Sums consecutive maps of `width` × `height` in `terms`, each into one accumulator of `accumulator_range`.
pub fn record_map_sums(
    commands: &mut CommandList,
    terms: Buffer,
    [width, height]: [usize; 2],
    accumulator_range: std::ops::Range<usize>,
) {
    let (kernel, row_count) = (("floats", "floats_sum_rows"), height * accumulator_range.len());
    let row_totals = commands.allocate_scratch::<f32>(row_count);
    let params = RowSumParams { width: width as u32, row_count: row_count as u32, accumulator_index: 0 };
    commands.record_launch(kernel, row_count.div_ceil(ROWS_PER_GROUP), &[terms, row_totals], params);
    let params = RowSumParams {
        width: height as u32,
        row_count: accumulator_range.len() as u32,
        accumulator_index: commands.accumulator_index(accumulator_range.start),
    };
    commands.record_launch(
        kernel,
        accumulator_range.len().div_ceil(ROWS_PER_GROUP),
        &[row_totals, terms],
        params,
    );
}
