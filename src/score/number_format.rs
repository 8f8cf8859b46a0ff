//! C's `%g`, which option suffixes and reports use.

/// Formats `value` like `%.{digits}g`.
pub fn format_significant_digits(value: f64, digits: usize) -> String {
    let digits = digits.max(1);
    let scientific = format!("{value:.*e}", digits - 1);
    let Some((mantissa, Ok(exponent))) = scientific.split_once('e').map(|(m, e)| (m, e.parse::<i32>()))
    else {
        return scientific;
    };
    let trim_zeros = |text: &str| {
        if text.contains('.') { text.trim_end_matches('0').trim_end_matches('.') } else { text }.to_owned()
    };
    if (-4..digits as i32).contains(&exponent) {
        trim_zeros(&format!("{value:.*}", (digits as i32 - 1 - exponent) as usize))
    } else {
        format!("{}e{exponent:+03}", trim_zeros(mantissa))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn significant_digits_follow_printf() {
        for (value, digits, text) in [
            (0.0, 17, "0"),
            (100.0, 17, "100"),
            (100.0, 2, "1e+02"),
            (99.96, 3, "100"),
            (0.973_761_929_004_102_6, 17, "0.97376192900410263"),
            (0.0001, 6, "0.0001"),
            (-0.000_012_5, 6, "-1.25e-05"),
            (1.5e300, 6, "1.5e+300"),
            (f64::NEG_INFINITY, 6, "-inf"),
        ] {
            assert_eq!(format_significant_digits(value, digits), text);
        }
    }
}
