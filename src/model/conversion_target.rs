//! The `conversion_target` member of a model file.

use std::str::FromStr;

use serde::de::Error;
use serde::{Deserialize, Deserializer};

use crate::picture::{Chroma, ColorDescription, ConversionTarget};

/// The short side of the smallest and of the largest display, in pixels.
const DISPLAY_SIZES: std::ops::RangeInclusive<usize> = 16..=4320;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct TargetObject {
    colorspace: ColorObject,
    pixel_format: Option<PixelFormat>,
    bit_depth: Option<u32>,
    resolution: Option<ResolutionObject>,
    assumed_color_if_untagged: Option<ColorObject>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ColorObject {
    range: String,
    primaries: String,
    trc: String,
    matrix: String,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ResolutionObject {
    display: usize,
}

#[derive(Deserialize)]
enum PixelFormat {
    #[serde(rename = "400")]
    Mono,
    #[serde(rename = "420")]
    Yuv420,
    #[serde(rename = "422")]
    Yuv422,
    #[serde(rename = "444")]
    Yuv444,
}

impl ColorObject {
    fn parse(&self) -> Result<ColorDescription, String> {
        fn parse_tag<T: FromStr>(member: &str, text: &str) -> Result<Option<T>, String> {
            text.parse().map(Some).map_err(|_| format!("unsupported {member} {text:?}"))
        }
        Ok(ColorDescription {
            range: parse_tag("range", &self.range)?,
            primaries: parse_tag("primaries", &self.primaries)?,
            transfer: parse_tag("trc", &self.trc)?,
            matrix: parse_tag("matrix", &self.matrix)?,
            chroma_location: None,
        })
    }
}

impl TargetObject {
    fn parse(self) -> Result<ConversionTarget, String> {
        if let Some(depth) = self.bit_depth.filter(|depth| !(8..=16).contains(depth)) {
            return Err(format!("bit_depth is {depth}; expected 8 to 16"));
        }
        let display_size = self.resolution.map(|resolution| resolution.display);
        if let Some(size) = display_size.filter(|size| !DISPLAY_SIZES.contains(size)) {
            let (min, max) = DISPLAY_SIZES.into_inner();
            return Err(format!("resolution.display is {size}; expected {min} to {max}"));
        }
        Ok(ConversionTarget {
            color: self.colorspace.parse()?,
            chroma: self.pixel_format.map(|format| match format {
                PixelFormat::Mono => Chroma::Mono,
                PixelFormat::Yuv420 => Chroma::Yuv420,
                PixelFormat::Yuv422 => Chroma::Yuv422,
                PixelFormat::Yuv444 => Chroma::Yuv444,
            }),
            depth: self.bit_depth,
            display_size,
            assumed_color: self.assumed_color_if_untagged.as_ref().map(ColorObject::parse).transpose()?,
        })
    }
}

pub fn deserialize_target<'de, D: Deserializer<'de>>(
    member: D,
) -> Result<Option<ConversionTarget>, D::Error> {
    let target =
        TargetObject::deserialize(member).map_err(|error| error.to_string()).and_then(TargetObject::parse);
    target.map(Some).map_err(|message| D::Error::custom(format!("conversion_target: {message}")))
}
