//! The HDR transfer functions and their constants.

/// SMPTE ST 2084. Each is exact in an `f32` too.
pub const PQ_M1: f64 = 2610.0 / 16384.0;
pub const PQ_M2: f64 = 2523.0 / 32.0;
pub const PQ_C1: f64 = 107.0 / 128.0;
pub const PQ_C2: f64 = 2413.0 / 128.0;
pub const PQ_C3: f64 = 299.0 / 16.0;
/// In cd/m².
pub const PQ_PEAK: f64 = 10000.0;

/// The OETF of ITU-R BT.2100's HLG.
pub const HLG_A: f64 = 0.178_832_77;
pub const HLG_B: f64 = 0.284_668_92;
pub const HLG_C: f64 = 0.559_910_73;

/// Returns the luminance of a PQ `signal` in cd/m².
pub fn decode_pq(signal: f64) -> f64 {
    let root = libm::pow(signal, PQ_M2.recip());
    PQ_PEAK * libm::pow((root - PQ_C1).max(0.0) / (PQ_C2 - PQ_C3 * root), PQ_M1.recip())
}

/// The inverse of [`decode_pq`].
pub fn encode_pq(luminance: f64) -> f64 {
    let power = libm::pow(luminance / PQ_PEAK, PQ_M1);
    libm::pow((PQ_C1 + PQ_C2 * power) / (1.0 + PQ_C3 * power), PQ_M2)
}
