//! Prescaling for the floating-point features, as tap tables that the CPU and the devices share.
//!
//! An output sample is the row-major sum of its source samples, each times the product of its horizontal and
//! vertical weights.

use std::f64::consts::PI;

use crate::Format;
use crate::gpu::kernel_struct;
use crate::picture::Edge;

pub const RESAMPLING_METHODS: &[&str] = &["nearest", "bilinear", "bicubic", "lanczos4"];
const LANCZOS: usize = 3;

kernel_struct! {
    #[derive(PartialEq)]
    pub struct Tap {
        pub source_index: u32,
        pub weight: f32,
    }
}

#[derive(Clone, PartialEq)]
pub struct Resampling {
    /// The scaled width and height.
    pub size: [usize; 2],
    /// Taps per output column or row. `axes` holds the taps of all columns, then those of all rows.
    pub tap_count: usize,
    pub axis_taps: [Vec<Tap>; 2],
    /// Whether a sample is divided by the sum of its weights.
    pub is_normalized: bool,
    pub is_identity: bool,
}

kernel_struct! {
    /// A plane's layout and prescaling parameters, as kernels/floats.h declares them.
    pub struct ResamplingParams {
        first_sample: u32,
        width: u32,
        height: u32,
        depth: u32,
        pub scaled_width: u32,
        pub scaled_height: u32,
        tap_count: u32,
        is_normalized: u32,
    }
}

impl ResamplingParams {
    pub fn new(first_sample: usize, size: [usize; 2], depth: u32, resampling: Option<&Resampling>) -> Self {
        let [scaled_width, scaled_height] =
            resampling.map_or(size, |resampling| resampling.size).map(|side| side as u32);
        Self {
            first_sample: first_sample as u32,
            width: size[0] as u32,
            height: size[1] as u32,
            depth,
            scaled_width,
            scaled_height,
            tap_count: resampling
                .filter(|resampling| !resampling.is_identity)
                .map_or(0, |resampling| resampling.tap_count as u32),
            is_normalized: resampling.is_some_and(|resampling| resampling.is_normalized).into(),
        }
    }

    pub fn from_format(format: Format, plane: usize, resampling: Option<&Resampling>) -> Self {
        let first_sample = format.plane_offset(plane) / format.bytes_per_sample();
        Self::new(first_sample, format.plane_size(plane).into(), format.depth, resampling)
    }
}

impl Resampling {
    /// `method` is an index into [`RESAMPLING_METHODS`]. A `factor` within `identity_tolerance` of 1 crops instead of
    /// resampling, as in libvmaf's SpEED.
    pub fn new(source_size: [usize; 2], factor: f64, method: usize, identity_tolerance: f64) -> Self {
        let size = source_size.map(|side| (side as f64 * factor + 0.5) as usize);
        let is_identity = (factor - 1.0).abs() < identity_tolerance || size == source_size;
        let (size, method) =
            if is_identity { ([0, 1].map(|i| size[i].min(source_size[i])), 0) } else { (size, method) };
        let compute_axis_taps = |i: usize| {
            let ratio = if is_identity { 1.0 } else { source_size[i] as f32 / size[i] as f32 };
            (0..size[i]).flat_map(|index| compute_taps(method, index, ratio, source_size[i])).collect()
        };
        Self {
            size,
            tap_count: [1, 2, 4, 9][method],
            axis_taps: [compute_axis_taps(0), compute_axis_taps(1)],
            is_normalized: method == LANCZOS,
            is_identity,
        }
    }

    /// The taps of one column (axis 0) or row.
    pub fn get_taps(&self, axis: usize, index: usize) -> &[Tap] {
        &self.axis_taps[axis][index * self.tap_count..][..self.tap_count]
    }

    /// Computes output row `y` at the columns whose taps are in `column_taps`. `read_row` loads a source row into
    /// `source_row`.
    #[inline(always)]
    pub fn resample_row(
        &self,
        y: usize,
        column_taps: &[Tap],
        source_row: &mut [f32],
        out: &mut [f32],
        mut read_row: impl FnMut(usize, &mut [f32]),
    ) {
        out.fill(0.0);
        for vertical_tap in self.get_taps(1, y) {
            read_row(vertical_tap.source_index as usize, source_row);
            for (out, horizontal_taps) in out.iter_mut().zip(column_taps.chunks_exact(self.tap_count)) {
                *out = horizontal_taps.iter().fold(*out, |sum, tap| {
                    sum + source_row[tap.source_index as usize] * (tap.weight * vertical_tap.weight)
                });
            }
        }
        for (out, horizontal_taps) in
            out.iter_mut().zip(column_taps.chunks_exact(self.tap_count)).filter(|_| self.is_normalized)
        {
            *out /= self
                .get_taps(1, y)
                .iter()
                .flat_map(|vertical_tap| horizontal_taps.iter().map(|tap| tap.weight * vertical_tap.weight))
                .sum::<f32>();
        }
    }
}

fn compute_taps(method: usize, index: usize, ratio: f32, len: usize) -> Vec<Tap> {
    let center = ((index as f64 + 0.5) * f64::from(ratio) - 0.5) as f32;
    let (left, get_source) =
        (center.floor(), |position: f32| Edge::Reflect.mirror_index(position as isize, len) as u32);
    let create_taps = |offsets: std::ops::RangeInclusive<i8>, weight: fn(f32) -> f32| {
        offsets
            .map(f32::from)
            .map(|offset| Tap {
                source_index: get_source(left + offset),
                weight: weight(offset - (center - left)),
            })
            .collect()
    };
    match method {
        0 => vec![Tap { source_index: ((index as f32 * ratio) as u32).min(len as u32 - 1), weight: 1.0 }],
        1 => {
            // Left of the first sample, libvmaf measures the fraction from the mirrored position.
            let fraction = center - get_source(left) as f32;
            vec![
                Tap { source_index: get_source(left), weight: 1.0 - fraction },
                Tap { source_index: get_source(center.ceil()), weight: fraction },
            ]
        }
        LANCZOS => create_taps(-4..=4, compute_lanczos_weight),
        _ => create_taps(-1..=2, compute_cubic_weight),
    }
}

/// Keys's cubic convolution kernel with a = -3/4.
fn compute_cubic_weight(distance: f32) -> f32 {
    match distance.abs() {
        t @ ..1.0 => (1.25 * t - 2.25) * t * t + 1.0,
        t @ ..2.0 => (((t - 5.0) * t + 8.0) * t - 4.0) * -0.75,
        _ => 0.0,
    }
}

fn compute_lanczos_weight(distance: f32) -> f32 {
    match f64::from(distance) {
        0.0 => 1.0,
        x if x.abs() < 4.0 => (4.0 * (PI * x).sin() * (PI * x / 4.0).sin() / (PI * PI * x * x)) as f32,
        _ => 0.0,
    }
}
