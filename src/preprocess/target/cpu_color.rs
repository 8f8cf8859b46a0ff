//! The color transform on the CPU.
//!
//! Each pass but the first starts with table lookups, whose indices the previous pass has left in place of its values.
//! The scalar loads of the lookups then overlap with the vector arithmetic.

use super::color_transform::ColorTransform;
use super::transfer::{Table, get_linear_indices, get_signal_indices};
use crate::preprocess::color::AffineMap;
use crate::simd::{Simd, SimdBase, simd};

type Pixels<S> = [<S as Simd>::f32s; 3];

#[inline(always)]
fn apply_gains<S: Simd>(map: &AffineMap, [a, b, c]: Pixels<S>) -> Pixels<S> {
    let [x, y, z] = map.gains;
    [a * x[0] + b * x[1] + c * x[2], a * y[0] + b * y[1] + c * y[2], a * z[0] + b * z[1] + c * z[2]]
}

#[inline(always)]
fn apply_map<S: Simd>(map: &AffineMap, pixels: Pixels<S>) -> Pixels<S> {
    let [a, b, c] = apply_gains::<S>(map, pixels);
    [a + map.offsets[0], b + map.offsets[1], c + map.offsets[2]]
}

/// Replaces each vector of `planes` with the result of `transform`, whose argument is looked up in `table` if there is
/// one.
#[inline(always)]
fn map_pixels<S: Simd>(
    s: S,
    planes: &mut [&mut [f32]; 3],
    table: Option<&Table>,
    transform: impl Fn(Pixels<S>) -> Pixels<S>,
) {
    #[inline(always)]
    fn read_vector<S: Simd>(s: S, values: &[f32], table: Option<&Table>) -> S::f32s {
        match table {
            Some(table) => S::f32s::from_fn(
                s,
                #[inline(always)]
                |lane| table[usize::from(values[lane].to_bits() as u16)],
            ),
            None => S::f32s::from_slice(s, values),
        }
    }
    let ([first, second, third], lanes) = (planes, S::f32s::LEN);
    for ((a, b), c) in
        first.chunks_exact_mut(lanes).zip(second.chunks_exact_mut(lanes)).zip(third.chunks_exact_mut(lanes))
    {
        let results =
            transform([read_vector(s, a, table), read_vector(s, b, table), read_vector(s, c, table)]);
        results[0].store_slice(a);
        results[1].store_slice(b);
        results[2].store_slice(c);
    }
}

/// Transforms `planes`, whose length is a multiple of the lane count, in place.
#[inline(never)]
#[simd]
pub fn transform_pixels<S: Simd>(
    s: S,
    transform: &ColorTransform,
    [linearizing, encoding]: [&Table; 2],
    planes: &mut [&mut [f32]; 3],
) {
    let ColorTransform { input_map, luminance_weights, ootf, linear_map, output_map, .. } = *transform;
    if transform.is_nonlinear == 0 {
        return map_pixels(
            s,
            planes,
            None,
            #[inline(always)]
            |pixels| apply_map::<S>(&input_map, pixels),
        );
    }
    map_pixels(
        s,
        planes,
        None,
        #[inline(always)]
        |pixels| {
            let [a, b, c] = apply_map::<S>(&input_map, pixels);
            [get_signal_indices::<S>(a), get_signal_indices::<S>(b), get_signal_indices::<S>(c)]
        },
    );
    #[inline(always)]
    fn index_linear<S: Simd>(map: &AffineMap, pixels: Pixels<S>) -> Pixels<S> {
        let [a, b, c] = apply_gains::<S>(map, pixels);
        [get_linear_indices::<S>(a), get_linear_indices::<S>(b), get_linear_indices::<S>(c)]
    }
    if transform.is_hlg == 1 {
        map_pixels(
            s,
            planes,
            Some(linearizing),
            #[inline(always)]
            |pixels| pixels,
        );
        let ([red, green, blue], weights) = (&mut *planes, luminance_weights);
        for ((red, green), blue) in red.iter_mut().zip(green.iter_mut()).zip(blue.iter_mut()) {
            let gain = ootf.evaluate(weights[0] * *red + weights[1] * *green + weights[2] * *blue);
            (*red, *green, *blue) = (*red * gain, *green * gain, *blue * gain);
        }
        map_pixels(
            s,
            planes,
            None,
            #[inline(always)]
            |pixels| index_linear::<S>(&linear_map, pixels),
        );
    } else {
        map_pixels(
            s,
            planes,
            Some(linearizing),
            #[inline(always)]
            |pixels| index_linear::<S>(&linear_map, pixels),
        );
    }
    map_pixels(
        s,
        planes,
        Some(encoding),
        #[inline(always)]
        |pixels| apply_map::<S>(&output_map, pixels),
    );
}
