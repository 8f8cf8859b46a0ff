//! The geometric conversions that a frame requests. Color and depth conversions follow from its format alone.

use std::fmt;
use std::str::FromStr;

use super::{Format, Scaler};
use crate::error::{Error, ErrorKind, Result, fail};

/// A rectangle in luma samples, written `WIDTH:HEIGHT:X:Y`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Crop {
    /// The number of columns.
    pub width: usize,
    /// The number of rows.
    pub height: usize,
    /// The first column.
    pub x: usize,
    /// The first row.
    pub y: usize,
}

impl FromStr for Crop {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let numbers: Option<Vec<u32>> = text.split(':').map(|number| number.trim().parse().ok()).collect();
        match numbers.as_deref() {
            Some(&[width, height, x, y]) if width > 0 && height > 0 => {
                let [width, height, x, y] = [width, height, x, y].map(|number| number as usize);
                Ok(Self { width, height, x, y })
            }
            _ => Err(ErrorKind::Usage.because("expected WIDTH:HEIGHT:X:Y in pixels, such as 1920:800:0:140")),
        }
    }
}

impl fmt::Display for Crop {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}:{}:{}", self.width, self.height, self.x, self.y)
    }
}

/// How a stored picture is turned for display.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Orientation {
    /// Whether it is mirrored left to right, before the rotation.
    pub is_mirrored: bool,
    /// The clockwise rotation in steps of 90 degrees, modulo 4.
    pub quarter_turns: u8,
}

impl Orientation {
    /// Whether it exchanges width and height.
    pub(crate) fn is_transposed(self) -> bool {
        self.quarter_turns % 2 == 1
    }

    /// The clockwise rotation in degrees.
    pub(crate) fn degrees(self) -> u32 {
        90 * u32::from(self.quarter_turns % 4)
    }
}

/// The geometric conversions of a [`Frame`](crate::Frame), in the order in which they are applied. Fill in the other
/// fields with `..Preprocessing::default()`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Preprocessing {
    /// The rotation and mirroring.
    pub orientation: Orientation,
    /// The area of the oriented picture that is scored, by default all of it.
    pub crop: Option<Crop>,
    /// Resizes that area to the scored size. Without it, another size is an error. Chroma is resampled in any case,
    /// with this scaler or the default one.
    pub scaler: Option<Scaler>,
    /// Whether even and odd rows are separate fields, which are then resized separately.
    pub is_interlaced: bool,
}

impl Preprocessing {
    /// Returns the scored area of an oriented picture of `format`. Fails if the crop exceeds the picture.
    pub(crate) fn get_area(&self, format: Format) -> Result<Crop> {
        let (width, height) = match self.orientation.is_transposed() {
            true => (format.height, format.width),
            false => (format.width, format.height),
        };
        let area = self.crop.unwrap_or(Crop { width, height, x: 0, y: 0 });
        let fits =
            |start: usize, length: usize, limit: usize| length > 0 && start.saturating_add(length) <= limit;
        if !fits(area.x, area.width, width) || !fits(area.y, area.height, height) {
            fail!(Input, "the crop {area} is empty or exceeds the {width}x{height} picture");
        }
        Ok(area)
    }
}
