//! Run-time selection of the kernels' instruction set.

use fearless_simd::{Level, Simd, dispatch};

/// Returns the highest SIMD level that this CPU supports and `cpumask` does not disable.
///
/// The bits are libvmaf's. A set bit disables its level and all higher ones: 1 SSE2, 2 SSSE3, 4 SSE4.1, 8
/// AVX2, 16 AVX-512, 32 AVX-512 ICL. The target's baseline (SSE2 on x86-64, NEON on AArch64) cannot be
/// disabled, because all compiled code uses it.
pub fn select_level(cpumask: u32) -> Level {
    let best = Level::new();
    cfg_select! {
        any(target_arch = "x86", target_arch = "x86_64") => {
            let candidates = [
                (0b11_1111, best.as_avx512().map(Level::Avx512)),
                (0b00_1111, best.as_avx2().map(Level::Avx2)),
                (0b00_0111, best.as_sse4_2().map(Level::Sse4_2)),
            ];
            let level = candidates.into_iter().find_map(|(disabling_bits, level)| level.filter(|_| cpumask & disabling_bits == 0));
            level.unwrap_or(Level::baseline())
        }
        _ => {
            let _ = cpumask;
            best
        }
    }
}

/// The name of the instruction set that a kernel dispatched on `level` executes.
pub fn get_level_name(level: Level) -> &'static str {
    dispatch!(level, s => get_instruction_set_name(s))
}

pub fn get_instruction_set_name<S: Simd>(s: S) -> &'static str {
    match s.level() {
        #[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
        Level::Avx512(_) => "avx512",
        #[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
        Level::Avx2(_) => "avx2",
        #[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
        Level::Sse4_2(_) => "sse4.2",
        #[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
        Level::Sse2(_) => "sse2",
        #[cfg(target_arch = "aarch64")]
        Level::Neon(_) => "neon",
        _ => "portable",
    }
}

/// All SIMD levels that this CPU supports, highest first.
#[cfg(test)]
pub fn list_supported_levels() -> Vec<Level> {
    let mut levels: Vec<Level> = [0, 16, 8, u32::MAX].map(select_level).into();
    levels.dedup_by_key(|level| get_level_name(*level));
    levels
}

#[cfg(all(test, target_arch = "x86_64", not(target_feature = "sse4.2")))]
mod tests {
    use super::*;

    #[test]
    fn each_cpumask_bit_lowers_the_simd_level() {
        let get_name = |mask| get_level_name(select_level(mask));
        let sse = if is_x86_feature_detected!("sse4.2") { "sse4.2" } else { "sse2" };
        let avx = if is_x86_feature_detected!("avx2") { "avx2" } else { sse };
        let best = if is_x86_feature_detected!("avx512vbmi2") { "avx512" } else { avx };
        assert_eq!(
            [0, 64, 32, 16, 8, 4, 2, 1].map(get_name),
            [best, best, avx, avx, sse, "sse2", "sse2", "sse2"]
        );
        assert_eq!(get_name(u32::MAX), "sse2");
    }
}
