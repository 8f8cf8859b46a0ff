//! The inputs, models, build and device that produced a report.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::{Align, Slip, format_frame_count};
use crate::{ColorDescription, Model, TransferCharacteristics};

/// The `provenance` member of a JSON report.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Provenance {
    /// The models that were scored.
    pub models: Vec<ModelUsed>,
    /// The keys of the explicitly requested features.
    pub feature_keys: Vec<String>,
    /// This program's name and version.
    pub build: String,
    /// The device or devices that computed the scores.
    pub device: String,
    /// Why automatic backend selection rejected a GPU or returned from one to the CPU, with one entry for each.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub fallbacks: Vec<String>,
    /// The reference video, or `None` if the caller supplied the frames.
    pub reference: Option<Input>,
    /// The distorted video, or `None` if the caller supplied the frames.
    pub distorted: Option<Input>,
    /// The alignment of the two videos.
    pub alignment: Option<Alignment>,
}

/// One model of a report.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ModelUsed {
    /// Its report key.
    pub name: String,
    /// Its full specification, with any options.
    pub model: String,
    /// Its version or path alone.
    pub label: String,
    /// The color to which it has both inputs converted.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub target_color: Option<ColorTags>,
}

/// One input of a report.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Input {
    /// Its path as it was given.
    pub path: String,
    /// Its size, chroma subsampling and bit depth before any scaling.
    pub format: String,
    /// Leading frames that were discarded.
    pub frames_skipped: u64,
    /// Frames per second, if the input declares it.
    pub frame_rate: Option<f64>,
    /// The size of its file.
    pub bytes: Option<u64>,
    /// Bits per second of a distorted encode's video stream.
    pub bitrate: Option<f64>,
    /// The name and version of the program that decoded it.
    pub decoder: Option<String>,
    /// The scaler that converted it to the reference's size or chroma subsampling.
    pub scaler: Option<String>,
    /// `PQ` or `HLG`, if it is tagged with that transfer function.
    pub transfer: Option<String>,
    /// ffmpeg's name for its codec, if it is compressed.
    #[serde(default)]
    pub codec: Option<String>,
    /// Its stored width in pixels.
    #[serde(default)]
    pub width: Option<usize>,
    /// Its stored height in pixels.
    #[serde(default)]
    pub height: Option<usize>,
    /// The color tags of its first frame, with any overrides.
    #[serde(default)]
    pub color: Option<ColorTags>,
    /// The clockwise rotation in degrees that its container requests.
    #[serde(default)]
    pub rotation: Option<u32>,
    /// The ffmpeg filter chain that was applied to it.
    #[serde(default)]
    pub filter: Option<String>,
    /// The steps that converted it to the scored format.
    #[serde(default)]
    pub conversions: Vec<Conversion>,
}

/// A [`ColorDescription`] by name. `None` means unspecified.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ColorTags {
    /// `limited` or `full`.
    pub range: Option<String>,
    /// The matrix coefficients.
    pub matrix: Option<String>,
    /// The color primaries.
    pub primaries: Option<String>,
    /// The transfer characteristics.
    pub transfer: Option<String>,
    /// The chroma sample location.
    pub chroma_location: Option<String>,
}

impl From<ColorDescription> for ColorTags {
    fn from(color: ColorDescription) -> Self {
        Self {
            range: color.range.map(|tag| tag.to_string()),
            matrix: color.matrix.map(|tag| tag.to_string()),
            primaries: color.primaries.map(|tag| tag.to_string()),
            transfer: color.transfer.map(|tag| tag.to_string()),
            chroma_location: color.chroma_location.map(|tag| tag.to_string()),
        }
    }
}

/// One preprocessing step of an input.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Conversion {
    /// What it does, such as `range full to limited`.
    pub step: String,
    /// The frame of the report from which it applies, until the input's format changes.
    pub first_frame: u64,
    /// Whether a setting requested it.
    pub requested: bool,
}

impl fmt::Display for Conversion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.first_frame {
            0 => f.write_str(&self.step),
            frame => write!(f, "{} from frame {frame}", self.step),
        }
    }
}

impl Input {
    /// Returns the size and the bit depth that `format` names.
    pub(super) fn parse_format(&self) -> (Option<[usize; 2]>, Option<u32>) {
        let words = || self.format.split_whitespace();
        let parse_size = |word: &str| {
            word.split_once('x').and_then(|(width, height)| Some([width.parse().ok()?, height.parse().ok()?]))
        };
        (words().find_map(parse_size), words().find_map(|word| word.strip_suffix("-bit")?.parse().ok()))
    }

    /// Describes those conversions for which `is_listed` returns true, if there are any.
    fn describe_conversions(&self, is_listed: impl Fn(&&Conversion) -> bool) -> Option<String> {
        let steps: Vec<_> = self.conversions.iter().filter(is_listed).map(Conversion::to_string).collect();
        (!steps.is_empty()).then(|| format!("{} was converted: {}", self.path, steps.join(", ")))
    }
}

/// The requested and detected alignment of two videos.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Alignment {
    /// The requested mode.
    pub mode: Align,
    /// The initial offset that was removed: reference frames skipped if positive, distorted ones if negative.
    pub offset: i64,
    /// Later changes of the offset, from dropped or duplicated frames.
    pub slips: Vec<Slip>,
    /// Whether frames were paired by timestamp, because the frame rates differ.
    #[serde(default)]
    pub pairs_by_timestamp: bool,
    /// What [`Align::Auto`] corrected, besides `offset`. It includes all of `slips`.
    #[serde(default)]
    pub corrections: Vec<String>,
    /// Mismatches in the content that were scored as they are, such as a shift.
    #[serde(default)]
    pub warnings: Vec<String>,
}

impl Alignment {
    pub(crate) fn new(mode: Align) -> Self {
        Self {
            mode,
            offset: 0,
            slips: Vec::new(),
            pairs_by_timestamp: false,
            corrections: Vec::new(),
            warnings: Vec::new(),
        }
    }
}

impl Provenance {
    pub(crate) fn new(models: &[Model], feature_keys: Vec<String>) -> Self {
        let describe_model = |model: &Model| ModelUsed {
            name: model.name().into(),
            model: model.spec().into(),
            label: model.label().into(),
            target_color: model.conversion_target().map(|target| target.color.into()),
        };
        let build = concat!("vmaf ", env!("CARGO_PKG_VERSION")).into();
        Self { models: models.iter().map(describe_model).collect(), feature_keys, build, ..Self::default() }
    }

    fn inputs(&self) -> impl Iterator<Item = &Input> {
        self.reference.iter().chain(&self.distorted)
    }

    /// Describes the decoding, conversion and alignment of the videos, then any backend fallbacks.
    pub fn steps(&self) -> Vec<String> {
        let describe_decoding = |input: &Input| {
            let (Input { path, format, .. }, decoder) = (input, input.decoder.as_ref()?);
            Some(match (&input.filter, &input.scaler) {
                (Some(filter), _) => format!("{path} was decoded and filtered with {filter} by {decoder}"),
                // Version 0.1.0 scaled in the decoder, and recorded no conversions.
                (_, Some(scaler)) if input.conversions.is_empty() => {
                    format!("{path} was scaled from {format} with {scaler} by {decoder}")
                }
                _ => format!("{path} was decoded by {decoder}"),
            })
        };
        let input_steps =
            self.inputs().flat_map(|input| [describe_decoding(input), input.describe_conversions(|_| true)]);
        input_steps.flatten().chain(self.describe_alignment()).chain(self.fallbacks.iter().cloned()).collect()
    }

    /// Describes the conversions and the alignment that no setting spelled out, with one line for each input's
    /// conversions.
    pub fn automatic_steps(&self) -> Vec<String> {
        let conversions =
            self.inputs().filter_map(|input| input.describe_conversions(|conversion| !conversion.requested));
        conversions.chain(self.describe_alignment()).collect()
    }

    fn describe_alignment(&self) -> Vec<String> {
        let Some((alignment, Input { path, .. })) = self.alignment.as_ref().zip(self.distorted.as_ref())
        else {
            return Vec::new();
        };
        let pairing = alignment
            .pairs_by_timestamp
            .then(|| format!("{path} was paired with the reference by timestamp"));
        let corrections = alignment.corrections.iter().map(|correction| format!("{path}: {correction}"));
        pairing.into_iter().chain(self.realignment()).chain(corrections).collect()
    }

    /// Describes the initial offset that was removed, if any.
    pub fn realignment(&self) -> Option<String> {
        let (offset, path) = (self.alignment.as_ref()?.offset, &self.distorted.as_ref()?.path);
        let skipped_video = if offset > 0 { "the reference" } else { "it" };
        (offset != 0).then(|| {
            format!("{path} was aligned by skipping {} of {skipped_video}", format_frame_count(offset))
        })
    }

    /// Describes the conditions that make the scores unreliable.
    pub fn warnings(&self) -> Vec<String> {
        let pq = Some(TransferCharacteristics::Pq.to_string());
        let sdr_model = self
            .models
            .iter()
            .find(|model| model.target_color.as_ref().is_none_or(|color| color.transfer != pq));
        let hdr_inputs =
            self.inputs().filter_map(|input| Some((&input.path, input.transfer.as_ref()?, sdr_model?)));
        let hdr_warnings = hdr_inputs.map(|(path, transfer, model)| {
            format!("{path} is HDR ({transfer}), but the model {} was made for SDR", model.label)
        });
        let offset_changes = self
            .alignment
            .iter()
            .filter(|alignment| alignment.corrections.is_empty())
            .flat_map(|alignment| &alignment.slips);
        let offset_warnings = offset_changes
            .filter_map(|slip| Some(format!("{} slips: {slip}", self.distorted.as_ref()?.path)));
        let content_warnings = self.alignment.iter().flat_map(|alignment| alignment.warnings.iter().cloned());
        hdr_warnings.chain(content_warnings).chain(offset_warnings).collect()
    }
}
