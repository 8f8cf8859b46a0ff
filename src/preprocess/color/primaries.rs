//! Conversion of SDR primaries in 4:4:4, through the linear light of BT.1886 with a black level of 0.
//!
//! Colors outside the input's or the output's gamut are clipped.

use std::ops::Range;

use super::ITEMS_PER_GROUP;
use super::power_curve::PowerCurve;
use super::rows::{AffineMap, add_scaled_row, add_scaled_values, store_row};
use crate::gpu::{Buffer, CommandList, kernel_struct};
use crate::picture::{Format, Planes};
use crate::preprocess::PreprocessStage;
use crate::simd::{Level, Simd, dispatch, simd};

const GAMMA: f32 = 2.4;

/// Both lower bounds are black at 16 bits, and keep every intermediate result a normal number.
const EOTF: PowerCurve = PowerCurve { exponent: GAMMA, min_input: 1e-7 };
const INVERSE_EOTF: PowerCurve = PowerCurve { exponent: 1.0 / GAMMA, min_input: 1e-17 };

kernel_struct! {
    struct PrimariesParams {
        planes_to_rgb: AffineMap,
        eotf: PowerCurve,
        gamut: AffineMap,
        inverse_eotf: PowerCurve,
        rgb_to_planes: AffineMap,
        pixel_count: u32,
        input_depth: u32,
        output_depth: u32,
        first_plane: u32,
        end_plane: u32,
    }
}

pub struct PrimariesConversion {
    input_format: Format,
    output_format: Format,
    maps: [AffineMap; 3],
}

impl PrimariesConversion {
    /// `maps` lead from the input's samples to R'G'B', between the linear RGB spaces, and from R'G'B' to the output's
    /// samples.
    pub fn new(input_format: Format, output_format: Format, maps: [AffineMap; 3]) -> Self {
        Self { input_format, output_format, maps }
    }

    #[simd]
    fn convert_planes<S: Simd>(&self, _: S, input: Planes, planes: Range<usize>, output: &mut [u8]) {
        let [planes_to_rgb, gamut, rgb_to_planes] = &self.maps;
        let [mut input_rgb, mut output_rgb] =
            [(); 2].map(|()| [(); 3].map(|()| vec![0.0; self.input_format.width]));
        for y in 0..self.input_format.height {
            for (channel, row) in input_rgb.iter_mut().enumerate() {
                row.fill(planes_to_rgb.offsets[channel]);
                for (plane, &gain) in planes_to_rgb.gains[channel].iter().enumerate() {
                    add_scaled_row(input.plane(plane), y, gain, row);
                }
                EOTF.apply_to_row(row);
            }
            for (channel, row) in output_rgb.iter_mut().enumerate() {
                mix_rows(gamut, channel, &input_rgb, row);
                INVERSE_EOTF.apply_to_row(row);
            }
            for plane in planes.clone() {
                let row = &mut input_rgb[0];
                mix_rows(rgb_to_planes, plane, &output_rgb, row);
                store_row(row, self.output_format, plane, y, output);
            }
        }
    }
}

/// Computes the output `index` of `map`.
#[inline(always)]
fn mix_rows(map: &AffineMap, index: usize, rows: &[Vec<f32>; 3], output: &mut [f32]) {
    output.fill(map.offsets[index]);
    for (row, &gain) in rows.iter().zip(&map.gains[index]) {
        add_scaled_values(row, gain, output);
    }
}

impl PreprocessStage for PrimariesConversion {
    fn output_format(&self) -> Format {
        self.output_format
    }

    fn run_on_cpu(&self, level: Level, input: Planes, planes: Range<usize>, output: &mut [u8]) {
        dispatch!(level, s => self.convert_planes(s, input, planes, output));
    }

    fn record_launches(
        &self,
        commands: &mut CommandList,
        planes: Range<usize>,
        input: Buffer,
        output: Buffer,
    ) {
        let ([planes_to_rgb, gamut, rgb_to_planes], pixel_count) =
            (self.maps, self.input_format.plane_sample_count(0));
        let params = PrimariesParams {
            planes_to_rgb,
            eotf: EOTF,
            gamut,
            inverse_eotf: INVERSE_EOTF,
            rgb_to_planes,
            pixel_count: pixel_count as u32,
            input_depth: self.input_format.depth,
            output_depth: self.output_format.depth,
            first_plane: planes.start as u32,
            end_plane: planes.end as u32,
        };
        let group_count = pixel_count.div_ceil(ITEMS_PER_GROUP);
        commands.record_launch(("color", "convert_primaries"), group_count, &[input, output], params);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_power_curves_match_f64() {
        for curve in [EOTF, INVERSE_EOTF] {
            let evaluate = |x| curve.evaluate(x);
            for x in (1..=65535).map(|index| index as f32 / 65535.0) {
                let expected = f64::from(x).powf(curve.exponent.into());
                let relative_error = (f64::from(evaluate(x)) / expected - 1.0).abs();
                assert!(relative_error < 3e-6, "{x}: {relative_error}");
            }
            assert_eq!(evaluate(1.5), 1.0);
            assert!((0.0..1e-6).contains(&evaluate(-0.5)));
        }
    }
}
