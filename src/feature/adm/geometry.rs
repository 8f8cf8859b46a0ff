//! The regions and fixed-point formats of each scale, derived from the frame size.

use std::ops::Range;

use super::{DIAGONAL, SUBBAND_COUNT};

/// The horizontal or vertical axis of a scale's subbands.
#[derive(Clone, Default)]
pub struct Axis {
    pub len: usize,
    /// The pooled region: the central 80%.
    pub scored: Range<usize>,
    /// The region that the DWT computes: `scored`, its masking neighborhood, and the input of the coarser
    /// scales.
    pub computed: Range<usize>,
}

/// The rounding shifts of `x^2`, `x^3` and each row's total that keep a sum of cubes within 64 bits.
#[derive(Clone, Copy, Default)]
pub struct CubeSumFormat {
    pub square_offset: u64,
    pub square_shift: u32,
    pub cube_shift: u32,
    pub row_shift: u32,
    /// Fraction bits of the final sum.
    pub fraction_bits: i32,
}

impl CubeSumFormat {
    /// The format for input values with `coefficient_bits` fraction bits.
    fn new(coefficient_bits: u32, square_shift: u32, cube_shift: u32, row_shift: u32) -> Self {
        let fraction_bits = 3 * coefficient_bits as i32 - (square_shift + cube_shift + row_shift) as i32;
        Self {
            square_offset: get_rounding_offset(square_shift),
            square_shift,
            cube_shift,
            row_shift,
            fraction_bits,
        }
    }

    /// The fraction bits of the input values.
    pub fn get_coefficient_bits(&self) -> i32 {
        (self.fraction_bits + (self.square_shift + self.cube_shift + self.row_shift) as i32) / 3
    }

    pub fn round_row(&self, total: u64) -> u64 {
        (total + get_rounding_offset(self.row_shift)) >> self.row_shift
    }
}

/// The addend that makes a right shift by `shift` round to nearest.
pub const fn get_rounding_offset(shift: u32) -> u64 {
    (1 << shift) >> 1
}

#[derive(Clone, Default)]
pub struct Scale {
    pub columns: Axis,
    pub rows: Axis,
    pub reference_format: CubeSumFormat,
    pub masked_formats: [CubeSumFormat; SUBBAND_COUNT],
}

impl Scale {
    pub fn scored_area(&self) -> usize {
        self.columns.scored.len() * self.rows.scored.len()
    }
}

/// Fraction bits of each scale's DWT coefficients, for samples in the range 0 to 255.
const COEFFICIENT_FRACTION_BITS: [u32; 4] = [6, 21, 19, 18];

fn compute_axes(frame_len: usize) -> [Axis; 4] {
    let mut axes: [Axis; 4] = Default::default();
    let mut coarser_input_range: Option<Range<usize>> = None;
    for (scale_index, axis) in axes.iter_mut().enumerate().rev() {
        let len = frame_len.div_ceil(2 << scale_index);
        let border = (len as f64 * 0.1 - 0.5) as usize;
        let mut computed = border.saturating_sub(1)..len - border + 1;
        if let Some(input_range) = coarser_input_range {
            computed = computed.start.min(input_range.start)..computed.end.max(input_range.end);
        }
        computed.end = computed.end.min(len);
        coarser_input_range = Some((2 * computed.start).saturating_sub(1)..2 * computed.end + 1);
        *axis = Axis { len, scored: border..len - border, computed };
    }
    axes
}

pub fn compute_scales(width: usize, height: usize) -> [Scale; 4] {
    let ceil_log2 = |count: usize| count.next_power_of_two().ilog2();
    let (columns, rows) = (compute_axes(width), compute_axes(height));
    std::array::from_fn(|scale_index| {
        let mut scale = Scale {
            columns: columns[scale_index].clone(),
            rows: rows[scale_index].clone(),
            ..Scale::default()
        };
        let (coefficient_bits, width_bits, height_bits) =
            (COEFFICIENT_FRACTION_BITS[scale_index], ceil_log2(scale.columns.len), ceil_log2(scale.rows.len));
        if scale_index == 0 {
            scale.reference_format =
                CubeSumFormat::new(coefficient_bits, 0, 0, ceil_log2(scale.scored_area()).saturating_sub(20));
            scale.masked_formats =
                [CubeSumFormat::new(coefficient_bits + 21, 29, width_bits - 4, height_bits); SUBBAND_COUNT];
            scale.masked_formats[DIAGONAL] =
                CubeSumFormat::new(coefficient_bits + 23, 30, width_bits - 3, height_bits);
        } else {
            let square_shift = if scale_index == 2 { 30 } else { 31 };
            let (scored_width_bits, scored_height_bits) =
                (ceil_log2(scale.columns.scored.len()), ceil_log2(scale.rows.scored.len()));
            // libvmaf's rounding offset for these squares is `1 << square_shift`, not half of that.
            scale.reference_format = CubeSumFormat {
                square_offset: 1 << square_shift,
                ..CubeSumFormat::new(coefficient_bits, square_shift, scored_width_bits, scored_height_bits)
            };
            scale.masked_formats =
                [CubeSumFormat::new(coefficient_bits + 4, 30, width_bits, height_bits); SUBBAND_COUNT];
        }
        scale
    })
}
