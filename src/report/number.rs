//! Number formatting that matches C's `printf`.

use std::str::FromStr;

use crate::ErrorKind;
use crate::error::{Error, Result};
use crate::score::format_significant_digits;

/// How many digits of a score are written.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Precision {
    /// libvmaf's six decimals, or sixteen for a value just above an integer.
    #[default]
    Legacy,
    /// This number of significant digits, from 1 to 17.
    Digits(u8),
}

impl Precision {
    /// Enough digits to round-trip any score.
    pub const MAX: Self = Self::Digits(17);

    /// Formats a score. Values that are not finite are `inf`, `-inf` and `nan`.
    pub fn format(self, value: f64) -> String {
        match self {
            _ if value.is_nan() => "nan".into(),
            Self::Digits(digits) => format_significant_digits(value, digits.into()),
            Self::Legacy => {
                // Repeated multiplication rounds fractions near 1e-6 as libvmaf does.
                let millionths = (0..6).fold(value.abs().fract(), |fraction, _| fraction * 10.0);
                format!("{value:.*}", if millionths > 0.0 && millionths < 1.0 { 16 } else { 6 })
            }
        }
    }

    /// The closest `printf` format.
    pub(super) fn to_printf_format(self) -> String {
        match self {
            Self::Legacy => "%.6f".into(),
            Self::Digits(digits) => format!("%.{digits}g"),
        }
    }
}

impl FromStr for Precision {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        match (text, text.parse()) {
            ("legacy", _) => Ok(Self::Legacy),
            ("max" | "full", _) => Ok(Self::MAX),
            (_, Ok(digits @ 1..=17)) => Ok(Self::Digits(digits)),
            _ => Err(ErrorKind::Usage.because("expected legacy, max, or 1 to 17 significant digits")),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn legacy_writes_fractions_below_1e_6_with_16_decimals() {
        let texts = [1.000_000_950_926_939_9, 0.999_999_9, 2.0, -3e-7, f64::INFINITY]
            .map(|v| Precision::Legacy.format(v));
        assert_eq!(texts, ["1.0000009509269399", "1.000000", "2.000000", "-0.0000003000000000", "inf"]);
    }
}
