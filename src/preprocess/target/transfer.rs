//! Transfer functions as lookup tables. Linear 1.0 is 100 cd/m².
//!
//! Their resolution is that of zimg's AVX2 tables, with which Netflix's HDR models are run. Exact functions would
//! move a dark frame's score by 0.045.

use std::sync::LazyLock;

use libm::{expf, powf};

use crate::picture::{TransferCharacteristics, hdr_transfer};
use crate::preprocess::color::Levels;
use crate::simd::*;

pub type Table = [f32; 1 << 16];

/// The constants of SMPTE ST 2084, and its peak in linear units.
const PQ_M1: f32 = hdr_transfer::PQ_M1 as f32;
const PQ_M2: f32 = hdr_transfer::PQ_M2 as f32;
const PQ_C1: f32 = hdr_transfer::PQ_C1 as f32;
const PQ_C2: f32 = hdr_transfer::PQ_C2 as f32;
const PQ_C3: f32 = hdr_transfer::PQ_C3 as f32;
const PQ_PEAK: f32 = 100.0;
/// The constants of the ITU-R BT.2100 HLG OETF.
const HLG_A: f32 = hdr_transfer::HLG_A as f32;
const HLG_B: f32 = hdr_transfer::HLG_B as f32;
const HLG_C: f32 = hdr_transfer::HLG_C as f32;
/// ITU-R BT.1886 with a black level of 0.
const SDR_GAMMA: f32 = 2.4;

const MAX_HALF: f32 = 65504.0;
const MIN_NORMAL_HALF: f32 = 1.0 / 16384.0;

/// A nonlinear signal's position in a table, which covers -0.5 to 1.5.
pub const SIGNAL_LEVELS: Levels = Levels { spans: [32768.0; 3], offsets: [16384.0; 3] };
/// The index of a linear value is its half float's bits plus this, modulo the length of a table.
const LINEAR_INDEX_OFFSET: u16 = 62 << 10;

/// Rounds positions on the scale of [`SIGNAL_LEVELS`]. The low 16 bits of each result are the index, and that of 1.5
/// wraps to 0.
#[inline(always)]
pub fn get_signal_indices<S: Simd>(positions: S::f32s) -> S::f32s {
    positions.max(1.0).min(65536.0) + ROUNDING_BIAS
}

/// Rounds linear values to half floats, with ties to even and with negative values as 0. The low 16 bits of each result
/// are the index.
#[inline(always)]
pub fn get_linear_indices<S: Simd>(values: S::f32s) -> S::f32s {
    let values = values.max(0.0).min(MAX_HALF);
    // Adding 2^13 times the half float's power of two leaves its rounded significand in the low bits of the sum.
    let bias = (values.max(MIN_NORMAL_HALF).bitcast::<S::u32s>() & 0x7f80_0000) + (13 << 23);
    ((values + bias.bitcast::<S::f32s>()).bitcast::<S::u32s>() + (bias >> 13)).bitcast()
}

fn create_table(compute_entry: impl Fn(u16) -> f32) -> Box<Table> {
    (0..=u16::MAX)
        .map(compute_entry)
        .collect::<Box<[f32]>>()
        .try_into()
        .expect("the length is that of a table")
}

fn create_linearizing_table(curve: fn(f32) -> f32) -> Box<Table> {
    create_table(|index| match index {
        0 => curve(1.5),
        1..=16384 => 0.0,
        _ => curve(f32::from(index - 16384) / 32768.0),
    })
}

fn create_encoding_table(curve: fn(f32) -> f32) -> Box<Table> {
    create_table(|index| {
        let half = u32::from(index.wrapping_sub(LINEAR_INDEX_OFFSET));
        let (exponent, fraction) = (half >> 10, half & 1023);
        match exponent {
            _ if half == 0 => 0.0,
            0 => curve(fraction as f32 / 1024.0 * MIN_NORMAL_HALF),
            1..=30 => curve(f32::from_bits((exponent + 112) << 23 | fraction << 13)),
            _ => 0.0,
        }
    })
}

/// Returns the table for [`get_signal_indices`]. It gives display light, or for HLG scene light from 0 to 1.
pub fn get_linearizing_table(transfer: TransferCharacteristics) -> &'static Table {
    static PQ: LazyLock<Box<Table>> = LazyLock::new(|| {
        create_linearizing_table(|signal| {
            let power = powf(signal, 1.0 / PQ_M2);
            powf((power - PQ_C1).max(0.0) / (PQ_C2 - PQ_C3 * power), 1.0 / PQ_M1) * PQ_PEAK
        })
    });
    static HLG: LazyLock<Box<Table>> = LazyLock::new(|| {
        create_linearizing_table(|signal| match signal <= 0.5 {
            true => signal * signal / 3.0,
            false => (expf((signal - HLG_C) / HLG_A) + HLG_B) / 12.0,
        })
    });
    static SDR: LazyLock<Box<Table>> =
        LazyLock::new(|| create_linearizing_table(|signal| powf(signal, SDR_GAMMA)));
    match transfer {
        TransferCharacteristics::Pq => &PQ,
        TransferCharacteristics::Hlg => &HLG,
        _ => &SDR,
    }
}

/// Returns the table for [`get_linear_indices`], to PQ or else to SDR.
pub fn get_encoding_table(transfer: TransferCharacteristics) -> &'static Table {
    static PQ: LazyLock<Box<Table>> = LazyLock::new(|| {
        create_encoding_table(|linear| {
            let power = powf(linear * (1.0 / PQ_PEAK), PQ_M1);
            // The base is near 1, so its difference from 1 is computed first.
            powf(1.0 + (PQ_C1 - 1.0 + (PQ_C2 - PQ_C3) * power) / (1.0 + PQ_C3 * power), PQ_M2)
        })
    });
    static SDR: LazyLock<Box<Table>> =
        LazyLock::new(|| create_encoding_table(|linear| powf(linear, 1.0 / SDR_GAMMA)));
    if transfer == TransferCharacteristics::Pq { &PQ } else { &SDR }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn look_up_signal(table: &Table, signal: f32) -> f32 {
        dispatch!(select_level(0), s => look_up(s, table, signal * 32768.0 + 16384.0, false))
    }

    fn look_up_linear(table: &Table, linear: f32) -> f32 {
        dispatch!(select_level(0), s => look_up(s, table, linear, true))
    }

    fn look_up<S: Simd>(s: S, table: &Table, value: f32, is_linear: bool) -> f32 {
        let get_indices = if is_linear { get_linear_indices::<S> } else { get_signal_indices::<S> };
        table[usize::from(get_indices(S::f32s::splat(s, value))[0].to_bits() as u16)]
    }

    #[test]
    fn a_value_is_rounded_to_the_nearest_entry() {
        let halves = create_encoding_table(|linear| linear);
        for bits in 0..0x7bff_u16 {
            let [low, high] =
                [bits, bits + 1].map(|bits| halves[usize::from(bits.wrapping_add(LINEAR_INDEX_OFFSET))]);
            let tie = low.midpoint(high);
            let actual =
                [low, tie.next_down(), tie, tie.next_up()].map(|value| look_up_linear(&halves, value));
            assert!(
                low < high && actual == [low, low, if bits % 2 == 0 { low } else { high }, high],
                "{bits}"
            );
        }
        assert_eq!([-1.0, 1e9].map(|value| look_up_linear(&halves, value)), [0.0, MAX_HALF]);
        let signals = create_linearizing_table(|signal| signal);
        assert_eq!(
            [-9.0, 0.250_01, 1.5, 9.0].map(|value| look_up_signal(&signals, value)),
            [0.0, 0.25, 1.5, 1.5]
        );
    }

    #[test]
    fn the_tables_have_the_published_levels() {
        use TransferCharacteristics::{Bt709, Hlg, Pq};
        // ITU-R BT.2408 has reference white, 203 cd/m², at 58% of PQ and at 75% of HLG.
        for (transfer, signal, expected) in
            [(Pq, 0.5807, 2.03), (Pq, 1.0, 100.0), (Hlg, 0.75, 0.265), (Bt709, 0.5, 0.1895)]
        {
            let linear = look_up_signal(get_linearizing_table(transfer), signal);
            assert!((linear / expected - 1.0).abs() < 1e-3, "{transfer} {signal}: {linear}");
            let encoded = look_up_linear(get_encoding_table(transfer), linear);
            assert!(transfer == Hlg || (encoded - signal).abs() < 1e-4, "{transfer} {signal}: {encoded}");
        }
    }
}
