//! Reads the PTX or the AMD assembly of probe.c. A compiler may accept the strict flags and still ignore one.

/// Describes the first operation that is not correctly rounded.
pub fn find_rounding_fault(assembly: &str) -> Option<&'static str> {
    let has_instruction = |kernel: &str, names: &[&str]| {
        let body = assembly
            .split_once(kernel)
            .and_then(|(_, rest)| rest.split_once("s_endpgm").or(rest.split_once("ret;")));
        body.is_some_and(|(body, _)| names.iter().any(|name| body.contains(name)))
    };
    // An AMD GPU's square root is approximate, and FMAs correct it.
    let checks = [
        (has_instruction("probe_root", &["sqrt.rn.f32", "v_fma_f32"]), "its square root is approximate"),
        (
            has_instruction("probe_quotient", &["div.rn.f32", "v_div_fixup_f32"]),
            "its division is approximate",
        ),
        (
            has_instruction("probe_product_sum", &["add.rn.f32", "v_add_f32"]),
            "it fuses multiplication and addition",
        ),
    ];
    checks.into_iter().find_map(|(is_correct, fault)| (!is_correct).then_some(fault))
}
