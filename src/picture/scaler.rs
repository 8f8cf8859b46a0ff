//! The choice of resampling algorithm.

use std::fmt;
use std::str::FromStr;

use strum::VariantNames;

use crate::ErrorKind;
use crate::error::{Error, Result};

/// Each name is also a value of the `flags` option of ffmpeg's `scale` filter.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, strum::Display, strum::EnumString, VariantNames)]
#[strum(serialize_all = "lowercase")]
pub(crate) enum ScalerAlgorithm {
    #[default]
    Bicubic,
    Bilinear,
    Lanczos,
    Spline,
    Area,
    Gauss,
    Neighbor,
}

/// A resampling algorithm, which matches the one of the same name in ffmpeg's `scale` filter.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Scaler(pub(crate) ScalerAlgorithm);

impl Scaler {
    /// The names of all algorithms. The first is the default.
    pub const NAMES: [&str; 7] = *ScalerAlgorithm::VARIANTS.as_array().unwrap();
}

impl FromStr for Scaler {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let create_error =
            |_| ErrorKind::Usage.because(format!("expected one of {}", Self::NAMES.join(", ")));
        text.parse().map(Self).map_err(create_error)
    }
}

impl fmt::Display for Scaler {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_round_trip_and_the_default_is_bicubic() {
        let names = Scaler::NAMES.map(|name| name.parse::<Scaler>().unwrap().to_string());
        assert_eq!(names, ["bicubic", "bilinear", "lanczos", "spline", "area", "gauss", "neighbor"]);
        assert_eq!(Scaler::default().to_string(), "bicubic");
        assert_eq!("cubic".parse::<Scaler>().unwrap_err().kind(), ErrorKind::Usage);
    }
}
