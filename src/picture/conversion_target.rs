//! The picture format that a model prescribes for its inputs.

use super::{Chroma, ColorDescription, Format};
use crate::error::{ErrorKind, Result, Setting, fail};

/// The greatest ratio of the long side to the short side of a picture that is scaled to a display.
const MAX_ASPECT_RATIO: usize = 4;
/// By how many pixels the scaled sizes of two inputs may differ, from rounding their own sizes.
const MAX_SIZE_ERROR: usize = 2;
/// For the reference and for the distorted video, the settings for the range, primaries, transfer and matrix.
const COLOR_SETTINGS: [[Setting; 4]; 2] = {
    use Setting::*;
    [
        [RangeReference, PrimariesReference, TransferReference, MatrixReference],
        [RangeDistorted, PrimariesDistorted, TransferDistorted, MatrixDistorted],
    ]
};

/// The format to which a model has both inputs converted: its file's `conversion_target`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ConversionTarget {
    /// The range, primaries, transfer function and matrix, which are all specified.
    pub color: ColorDescription,
    /// The chroma subsampling, or `None` for the reference's.
    pub chroma: Option<Chroma>,
    /// The bit depth, or `None` for the inputs'.
    pub depth: Option<u32>,
    /// The length in pixels to which the short side is scaled, or `None` for the reference's size.
    pub display_size: Option<usize>,
    /// The color of a pair that has no tags, which is otherwise refused.
    pub assumed_color: Option<ColorDescription>,
}

impl ConversionTarget {
    /// Returns the format of the converted pictures, if the reference has `format`. Fails beyond an aspect ratio of
    /// 4:1.
    pub fn get_format(&self, format: Format) -> Result<Format> {
        let [width, height] = self.get_scaled_size([format.width, format.height]);
        if width.min(height) != format.width.min(format.height)
            && width.max(height) > MAX_ASPECT_RATIO * width.min(height)
        {
            fail!(
                Unscorable,
                "the model would scale {format} to {width}x{height}, but its aspect ratio limit is {MAX_ASPECT_RATIO}:1"
            );
        }
        let (chroma, depth) = (self.chroma.unwrap_or(format.chroma), self.depth.unwrap_or(format.depth));
        Ok(Format::new(width, height, chroma, depth)?.with_color(self.color))
    }

    /// A scaled long side is rounded to the nearest even number.
    fn get_scaled_size(&self, size @ [width, height]: [usize; 2]) -> [usize; 2] {
        let (short_side, long_side) = (width.min(height), width.max(height));
        let Some(display_size) = self.display_size.filter(|&display_size| display_size != short_side) else {
            return size;
        };
        let long_side = (long_side * display_size + short_side) / (2 * short_side) * 2;
        if height > width { [display_size, long_side] } else { [long_side, display_size] }
    }

    /// Whether this target itself scales a picture of `size` to the size of `output`, but for rounding.
    pub(crate) fn scales_to(&self, size: [usize; 2], output: Format) -> bool {
        let [width, height] = self.get_scaled_size(size);
        self.display_size.is_some()
            && width.abs_diff(output.width).max(height.abs_diff(output.height)) <= MAX_SIZE_ERROR
    }

    /// Returns `color`, or the assumed color if it has no tags. A range alone is no tag, since codecs imply one.
    pub(crate) fn resolve_color(&self, color: ColorDescription) -> ColorDescription {
        let is_untagged = color.primaries.is_none() && color.transfer.is_none() && color.matrix.is_none();
        self.assumed_color.filter(|_| is_untagged).map_or(color, |assumed| color.or(assumed))
    }

    /// Fails unless the colors of the reference and of the distorted video, named `names`, are both tagged in full or
    /// both assumed.
    pub(crate) fn check_colors(&self, colors: [ColorDescription; 2], names: [&str; 2]) -> Result<()> {
        if colors.iter().all(|&color| self.resolve_color(color) != color) {
            return Ok(());
        }
        let (mut causes, mut settings) = (Vec::new(), Vec::new());
        for side in (0..2).filter(|&side| !colors[side].is_complete()) {
            let missing_tags = colors[side].list_tags().into_iter().zip(COLOR_SETTINGS[side]);
            let (tag_names, side_settings): (Vec<_>, Vec<_>) = missing_tags
                .filter_map(|((name, value), setting)| value.is_none().then_some((name, setting)))
                .unzip();
            causes.push(format!("{} has no tag for its {}", names[side], tag_names.join(", ")));
            settings.extend(side_settings);
        }
        if causes.is_empty() {
            return Ok(());
        }
        let message =
            format!("the model converts its inputs and needs their color, but {}", causes.join(", and "));
        Err(ErrorKind::Input.because(message).with_advice(move |name| {
            let mut names: Vec<_> = settings.iter().copied().map(name).collect();
            // An application may have one name for all of them.
            names.dedup();
            format!("set {} (HDR10 is limited, bt2020, pq and bt2020nc)", names.join(", "))
        }))
    }

    /// A short name such as `ictcp_1080`, for the keys of a run that has other pictures too.
    pub(crate) fn format_name(&self) -> String {
        let matrix = self.color.matrix.map(|matrix| matrix.to_string());
        let parts = matrix.into_iter().chain(self.display_size.map(|size| size.to_string()));
        parts.collect::<Vec<_>>().join("_")
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::preprocess::TestConversion;

    const TARGET: ConversionTarget =
        ConversionTarget { display_size: Some(1080), ..TestConversion::HDR_TARGET };

    #[test]
    fn the_short_side_becomes_the_display_size() {
        let get_size = |width, height| {
            let format = TARGET.get_format(Format::new(width, height, Chroma::Yuv444, 8).unwrap()).ok()?;
            Some((format.width, format.height))
        };
        assert_eq!(get_size(3840, 2160), Some((1920, 1080)));
        assert_eq!(get_size(854, 480), Some((1922, 1080)));
        assert_eq!(get_size(720, 1280), Some((1080, 1920)));
        assert_eq!(get_size(4999, 1080), Some((4999, 1080)));
        assert_eq!([get_size(400, 100), get_size(401, 100)], [Some((4320, 1080)), None]);
        let output = Format::new(1920, 1080, Chroma::Yuv420, 16).unwrap();
        assert_eq!(
            [[854, 480], [480, 272], [480, 854]].map(|size| TARGET.scales_to(size, output)),
            [true, false, false]
        );
    }

    #[test]
    fn a_color_is_assumed_only_if_neither_input_has_tags() {
        let (tagged, untagged) = (TARGET.color, ColorDescription::UNSPECIFIED);
        let partial = ColorDescription { matrix: None, ..tagged };
        let assuming = ConversionTarget { assumed_color: Some(tagged), ..TARGET };
        let check = |target: ConversionTarget, colors| target.check_colors(colors, ["a", "b"]).is_ok();
        assert!(
            check(TARGET, [tagged; 2]) && !check(TARGET, [untagged; 2]) && check(assuming, [untagged; 2])
        );
        assert!(!check(assuming, [tagged, untagged]) && !check(assuming, [partial; 2]));
    }
}
