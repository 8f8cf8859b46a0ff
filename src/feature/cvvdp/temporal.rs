//! The temporal filter, and the packed 64-bit format of its input: linear light in the three opponent channels.
//!
//! The filter reads many frames, so memory bandwidth limits it. Each of two words has the leading 22 bits of a color
//! channel's float, and half of the 20 bits of the luminance: 5 of its exponent and 15 of its mantissa. With 16 bits
//! for each channel, HDR scores would move by 4e-4.

use crate::simd::*;

/// In cd/m².
pub const STORED_LUMINANCE_RANGE: [f32; 2] = [1.0 / (1 << 16) as f32, 32767.0];
/// Subtracting this from a luminance's biased exponent leaves 1 to 31.
const EXPONENT_OFFSET: u32 = 110;
/// The bits of a word that belong to the luminance.
const LOW_BITS: u32 = 0x3ff;

/// The number of words in a row of `width` pixels. The two words of each vector of pixels are in adjacent vectors.
pub fn get_packed_length(width: usize) -> usize {
    2 * width.next_multiple_of(MAX_LANES)
}

#[inline(always)]
pub fn pack_pixels<S: Simd>([luminance, red_green, yellow_violet]: [S::f32s; 3]) -> [S::u32s; 2] {
    let bits: S::u32s = luminance.max(STORED_LUMINANCE_RANGE[0]).min(STORED_LUMINANCE_RANGE[1]).bitcast();
    let code = (bits - ((EXPONENT_OFFSET << 23) - 0x80)) >> 8;
    [
        ((red_green.bitcast::<S::u32s>() + 0x200) & !LOW_BITS) | (code >> 10),
        ((yellow_violet.bitcast::<S::u32s>() + 0x200) & !LOW_BITS) | (code & LOW_BITS),
    ]
}

/// The luminance is divided by 2 to the power of [`EXPONENT_OFFSET`].
#[inline(always)]
fn unpack_pixels<S: Simd>([first, second]: [S::u32s; 2]) -> [S::f32s; 3] {
    let luminance = ((first & LOW_BITS) << 18) | ((second & LOW_BITS) << 8);
    [luminance.bitcast(), (first & !LOW_BITS).bitcast(), (second & !LOW_BITS).bitcast()]
}

/// Scales a frame's luminance weights to make up for [`unpack_pixels`], which is exact.
pub fn scale_weights([sustained, red_green, yellow_violet, transient]: [f32; 4]) -> [f32; 4] {
    let scale = f32::from_bits((127 + EXPONENT_OFFSET) << 23);
    [sustained * scale, red_green, yellow_violet, transient * scale]
}

/// Writes the weighted sums of `rows` to the four `channels`, whose length must be a multiple of [`MAX_LANES`].
#[simd]
pub fn filter_rows<S: Simd>(s: S, rows: &[(&[u32], [f32; 4])], channels: [&mut [f32]; 4]) {
    const PREFETCH_DISTANCE: usize = 256;
    let lanes = S::f32s::LEN;
    for x in (0..channels[0].len()).step_by(2 * lanes) {
        let mut sums = [[S::f32s::splat(s, 0.0); 4]; 2];
        for (row, weights) in rows {
            let block = &row[2 * x..][..4 * lanes];
            for line in 0..lanes / 4 {
                prefetch_element(block, PREFETCH_DISTANCE + 16 * line);
            }
            for (index, sums) in sums.iter_mut().enumerate() {
                let light = unpack_pixels::<S>([
                    load(s, block, 2 * index * lanes),
                    load(s, block, (2 * index + 1) * lanes),
                ]);
                for channel in 0..4 {
                    sums[channel] = light[channel % 3].mul_add_precise(weights[channel], sums[channel]);
                }
            }
        }
        for channel in 0..4 {
            store(sums[0][channel], channels[channel], x);
            store(sums[1][channel], channels[channel], x + lanes);
        }
    }
}
