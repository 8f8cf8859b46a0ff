//! SIMD operations that the kernels share, written to compile to single instructions.

use std::ops::{Deref, DerefMut};

use fearless_simd::{Simd, prelude::*};

/// Number of 16-bit lanes in the widest vector. Rows are padded by multiples of this.
pub const MAX_LANES: usize = 32;

const LOW_HALF: u64 = 0xffff_ffff;
/// Adding 2^52 to an `f64` integer moves that integer into the low mantissa bits.
const TWO_TO_52: f64 = (1u64 << 52) as f64;

/// A zero-initialized row that is aligned to a cache line.
pub struct AlignedRow<T> {
    storage: Vec<T>,
    start: usize,
}

impl<T: Copy + Default> AlignedRow<T> {
    /// Allocates at least `len` elements, plus padding for two of the widest vectors.
    pub fn new(len: usize) -> Self {
        let storage = vec![T::default(); len + 2 * MAX_LANES + 64 / size_of::<T>()];
        Self { start: storage.as_ptr().addr().wrapping_neg() % 64 / size_of::<T>(), storage }
    }
}

impl<T> Deref for AlignedRow<T> {
    type Target = [T];

    #[inline(always)]
    fn deref(&self) -> &[T] {
        &self.storage[self.start..]
    }
}

impl<T> DerefMut for AlignedRow<T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut [T] {
        &mut self.storage[self.start..]
    }
}

#[inline(always)]
pub fn load<S: Simd, V: SimdBase<S>>(s: S, source: &[V::Element], offset: usize) -> V {
    V::from_slice(s, &source[offset..offset + V::LEN])
}

#[inline(always)]
pub fn store<S: Simd, V: SimdBase<S>>(vector: V, destination: &mut [V::Element], offset: usize) {
    vector.store_slice(&mut destination[offset..offset + V::LEN]);
}

/// Repeats `[first, second]` across a vector, as the second operand of a pairwise dot product.
#[inline(always)]
pub fn splat_tap_pair<S: Simd>(s: S, first: i16, second: i16) -> S::i16s {
    // Without `black_box`, the optimizer compiles a product with a constant zero tap to slower code.
    let pair = std::hint::black_box(u32::from(first as u16) | u32::from(second as u16) << 16);
    S::u32s::splat(s, pair).bitcast()
}

/// `sum` plus the pairwise dot product of `a` and `b`, which must not overflow.
#[inline(always)]
pub fn add_dot_product<S: Simd>(sum: S::i32s, a: S::i16s, b: S::i16s) -> S::i32s {
    // The compiler splits the wrapping `vpdpwssd` into two instructions, but not the saturating `vpdpwssds`.
    #[cfg(target_arch = "x86_64")]
    if let Some(avx512) = sum.token().level().as_avx512() {
        use fearless_simd::{i16x32, i32x16};
        fearless_simd::kernel!(
            #[inline(always)]
            fn dot_product_accumulate(s: Avx512, sum: &[i32], a: &[i16], b: &[i16]) -> [i32; 16] {
                let (a, b) = (i16x32::from_slice(s, a).into(), i16x32::from_slice(s, b).into());
                let sum = std::arch::x86_64::_mm512_dpwssds_epi32(i32x16::from_slice(s, sum).into(), a, b);
                i32x16::simd_from(s, sum).into()
            }
        );
        return S::i32s::from_slice(
            sum.token(),
            &dot_product_accumulate(avx512, sum.as_slice(), a.as_slice(), b.as_slice()),
        );
    }
    sum + a.pairwise_dot_product(b)
}

/// Narrows four vectors into one, in order and with saturation.
#[inline(always)]
pub fn narrow_to_i8<S: Simd>(vectors: [S::i32s; 4]) -> S::i8s {
    // AVX2 packs within 128-bit blocks. One permutation at the end replaces one after each of the three steps.
    #[cfg(target_arch = "x86_64")]
    if let fearless_simd::Level::Avx2(avx2) = vectors[0].token().level() {
        use std::arch::x86_64::*;

        use fearless_simd::{i8x32, i32x8};
        fearless_simd::kernel!(
            #[inline(always)]
            fn pack_vectors(s: Avx2, a: &[i32], b: &[i32], c: &[i32], d: &[i32]) -> [i8; 32] {
                let low = _mm256_packs_epi32(i32x8::from_slice(s, a).into(), i32x8::from_slice(s, b).into());
                let high = _mm256_packs_epi32(i32x8::from_slice(s, c).into(), i32x8::from_slice(s, d).into());
                let order = _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7);
                i8x32::simd_from(s, _mm256_permutevar8x32_epi32(_mm256_packs_epi16(low, high), order)).into()
            }
        );
        let [a, b, c, d] = &vectors;
        return S::i8s::from_slice(
            a.token(),
            &pack_vectors(avx2, a.as_slice(), b.as_slice(), c.as_slice(), d.as_slice()),
        );
    }
    vectors[0].saturating_narrow(vectors[1]).saturating_narrow(vectors[2].saturating_narrow(vectors[3]))
}

/// Interleaves the low 16 bits of each 32-bit lane of `a` and `b`.
#[inline(always)]
pub fn interleave_low_halves<S: Simd>(a: S::i32s, b: S::i32s) -> S::i16s {
    ((a & 0xffff) | (b << 16)).bitcast()
}

/// Interleaves the high 16 bits of each 32-bit lane of `a` and `b`.
#[inline(always)]
pub fn interleave_high_halves<S: Simd>(a: S::i32s, b: S::i32s) -> S::i16s {
    ((a.bitcast::<S::u32s>() >> 16) | (b.bitcast::<S::u32s>() & 0xffff_0000)).bitcast()
}

/// The even lanes of `even` and the odd lanes of `odd`.
#[inline(always)]
pub fn blend_even_odd<S: Simd>(even: S::i16s, odd: S::i16s) -> S::i16s {
    ((even.bitcast::<S::u32s>() & 0xffff) | (odd.bitcast::<S::u32s>() & 0xffff_0000)).bitcast()
}

/// Pairs each sample of one row with the sample below it: `[even columns, odd columns]`.
#[inline(always)]
pub fn interleave_rows<S: Simd>(top: S::u16s, bottom: S::u16s) -> [S::i16s; 2] {
    let (top, bottom) = (top.bitcast(), bottom.bitcast());
    [interleave_low_halves::<S>(top, bottom), interleave_high_halves::<S>(top, bottom)]
}

/// Returns the `[left, right]` neighbors of each lane of `current`, given the adjacent vectors of its row.
#[inline(always)]
pub fn gather_neighbors<S: Simd>(previous: S::i32s, current: S::i32s, next: S::i32s) -> [S::i32s; 2] {
    let left = match S::i32s::LEN {
        4 => previous.slide::<3>(current),
        8 => previous.slide::<7>(current),
        16 => previous.slide::<15>(current),
        _ => unreachable!("vectors have 128 to 512 bits"),
    };
    [left, current.slide::<1>(next)]
}

/// The high halves of unsigned 16-bit products.
#[inline(always)]
pub fn mul_high_u16<S: Simd>(s: S, a: S::u16s, b: S::u16s) -> S::u16s {
    let mut high = S::u16s::splat(s, 0);
    for i in 0..S::u16s::LEN {
        high[i] = ((u32::from(a[i]) * u32::from(b[i])) >> 16) as u16;
    }
    high
}

/// The even and the odd lanes, each widened to 64 bits.
#[inline(always)]
pub fn widen_even_odd<S: Simd>(vector: S::u32s) -> [S::u64s; 2] {
    let vector: S::u64s = vector.bitcast();
    [vector & LOW_HALF, vector >> 32]
}

/// The full product of the low 32 bits of each lane.
#[inline(always)]
pub fn mul_wide<S: Simd>(a: S::u64s, b: S::u64s) -> S::u64s {
    (a & LOW_HALF) * (b & LOW_HALF)
}

/// The low 32 bits of `(a * b + addend) >> SHIFT`, where `SHIFT` is at most 32.
#[inline(always)]
pub fn mul_shift<S: Simd, const SHIFT: u32>(a: S::u32s, b: S::u32s, addend: u64) -> S::u32s {
    let ([a_even, a_odd], [b_even, b_odd]) = (widen_even_odd::<S>(a), widen_even_odd::<S>(b));
    let even = (mul_wide::<S>(a_even, b_even) + addend) >> SHIFT;
    let odd = (mul_wide::<S>(a_odd, b_odd) + addend) << (32 - SHIFT);
    ((even & LOW_HALF) | (odd & !LOW_HALF)).bitcast()
}

/// The high halves of unsigned 32-bit products, rounded to nearest.
#[inline(always)]
pub fn mul_high_rounded<S: Simd>(a: S::u32s, b: S::u32s) -> S::u32s {
    mul_shift::<S, 32>(a, b, 1 << 31)
}

/// Converts the even and the odd lanes to `f64`.
#[inline(always)]
pub fn convert_to_f64<S: Simd>(vector: S::u32s) -> [S::f64s; 2] {
    let [even, odd] = widen_even_odd::<S>(vector);
    let (even, odd): (S::f64s, S::f64s) =
        ((even | TWO_TO_52.to_bits()).bitcast(), (odd | TWO_TO_52.to_bits()).bitcast());
    [even - TWO_TO_52, odd - TWO_TO_52]
}

/// The inverse of [`convert_to_f64`].
#[inline(always)]
pub fn convert_to_u32<S: Simd>([even, odd]: [S::f64s; 2]) -> S::u32s {
    (((even + TWO_TO_52).to_bits() & LOW_HALF) | ((odd + TWO_TO_52).to_bits() << 32)).bitcast()
}

/// Sums up to 65536 vectors of 32-bit values exactly, without widening them.
#[derive(Clone, Copy)]
pub struct WideAccumulator<S: Simd> {
    wrapping_sum: S::u32s,
    high_sum: S::u32s,
}

impl<S: Simd> WideAccumulator<S> {
    #[inline(always)]
    pub fn new(s: S) -> Self {
        Self { wrapping_sum: S::u32s::splat(s, 0), high_sum: S::u32s::splat(s, 0) }
    }

    #[inline(always)]
    pub fn add(&mut self, vector: S::u32s) {
        self.wrapping_sum += vector;
        self.high_sum += vector >> 16;
    }

    #[inline(always)]
    pub fn sum(self) -> u64 {
        sum_lanes::<S>(self.wrapping_sum - (self.high_sum << 16)) + (sum_lanes::<S>(self.high_sum) << 16)
    }
}

/// The sum of all lanes, without overflow.
#[inline(always)]
pub fn sum_lanes<S: Simd>(vector: S::u32s) -> u64 {
    let [even, odd] = widen_even_odd::<S>(vector);
    (even + odd).reduce_sum()
}

/// A stored sample: `u8` or `u16`.
pub trait Sample: bytemuck::Pod + Default + Into<u16> {
    /// Loads two vectors of samples, widened to 16 bits.
    fn load_vector_pair<S: Simd>(s: S, source: &[Self]) -> [S::u16s; 2];
}

impl Sample for u8 {
    #[inline(always)]
    fn load_vector_pair<S: Simd>(s: S, source: &[Self]) -> [S::u16s; 2] {
        load::<S, S::u8s>(s, source, 0).widen().into()
    }
}

impl Sample for u16 {
    #[inline(always)]
    fn load_vector_pair<S: Simd>(s: S, source: &[Self]) -> [S::u16s; 2] {
        [load(s, source, 0), load(s, source, S::u16s::LEN)]
    }
}

/// Hints that `data` will soon be read.
#[inline(always)]
pub fn prefetch<T>(data: &[T]) {
    let (mut index, step) = (0, 64 / size_of::<T>());
    while index < data.len() {
        prefetch_element(data, index);
        index += step;
    }
    prefetch_element(data, data.len().wrapping_sub(1));
}

/// Hints that element `index` of `data` will soon be read. It may be out of bounds.
#[inline(always)]
#[allow(unsafe_code)]
pub fn prefetch_element<T>(data: &[T], index: usize) {
    let address = data.as_ptr().wrapping_add(index);
    #[cfg(target_arch = "x86_64")]
    {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        // SAFETY: every x86-64 processor has this instruction, which changes no memory and accepts any address.
        unsafe { _mm_prefetch::<_MM_HINT_T0>(address.cast()) };
    }
    let _ = address;
}

/// Iterates over the indices of the set bits, least significant first.
#[inline(always)]
pub fn iterate_set_bits(bits: u64) -> impl Iterator<Item = usize> {
    std::iter::successors(Some(bits), |bits| Some(bits & bits.wrapping_sub(1)))
        .take_while(|&bits| bits != 0)
        .map(|bits| bits.trailing_zeros() as usize)
}

/// Maximum side of a tile for [`transpose`]: the number of 32-bit lanes in the widest vector.
pub const TRANSPOSE_SIZE: usize = MAX_LANES / 2;

/// Transposes the square matrix in the first `S::f32s::LEN` vectors of `tile`.
#[inline(always)]
pub fn transpose<S: Simd>(tile: &mut [S::f32s; TRANSPOSE_SIZE]) {
    transpose_vectors::<S, S::f32s>(tile);
}

/// Transposes the square matrix in the first `V::LEN` vectors of `tile`.
#[inline(always)]
pub fn transpose_vectors<S: Simd, V: SimdBase<S>>(tile: &mut [V; TRANSPOSE_SIZE]) {
    let half = V::LEN / 2;
    for _ in 0..V::LEN.ilog2() {
        let input = *tile;
        for i in 0..half {
            (tile[2 * i], tile[2 * i + 1]) = input[i].interleave(input[half + i]);
        }
    }
}
