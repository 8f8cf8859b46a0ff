//! Compares a pair's first frames before scoring, for what only the content reveals: crops, rotation, levels, the
//! matrix of an RGB conversion, and deinterlacing.

use super::LadderOptions;
use super::ladder::Rung;
use super::pair_format::PairFormat;
use super::video_reader::VideoReader;
use crate::alignment::{Levels, SpatialDetector, SpatialFindings, SpatialMatch};
use crate::error::{ErrorKind, Result, Setting};
use crate::picture::{
    Chroma, ColorDescription, ColorRange, Format, Frame, MatrixCoefficients, Orientation, Preprocessing,
    Scaler,
};
use crate::preprocess::Preprocessor;
use crate::report::Align;

/// How many leading frames are sampled at most. The distance between samples grows, and restarts after a flat opening.
const MAX_SAMPLED_FRAMES: u64 = 2000;
/// The greatest distance between samples within a flat opening.
const MAX_FLAT_STEP_FRAMES: u64 = 24;
/// How far a decoder is read after a flat opening, if the sizes and ranges are equal and if not.
const MAX_DECODED_FRAMES: [u64; 2] = [32, 300];
/// A luma slope this close to 1 contradicts different range tags, which imply 255/219 or its reciprocal.
const MAX_UNIT_SLOPE_ERROR: f64 = 0.04;
/// An aspect ratio error up to this comes from rounding the size, as in 854x480.
const MAX_ROUNDING_ASPECT_ERROR: f64 = 0.005;
const ROTATION_SETTINGS: [Setting; 2] = [Setting::IgnoreRotationReference, Setting::IgnoreRotationDistorted];

/// A mismatch that the content shows, with its fix.
struct Mismatch {
    description: String,
    /// The settings and values that fix it.
    settings: Vec<(Setting, String)>,
    fixed_formats: PairFormat,
}

impl Mismatch {
    fn new(formats: &PairFormat, description: String) -> Self {
        Self { description, settings: Vec::new(), fixed_formats: formats.clone() }
    }

    fn with_fix(
        mut self,
        setting: Setting,
        value: impl ToString,
        apply: impl FnOnce(&mut PairFormat),
    ) -> Self {
        self.settings.push((setting, value.to_string()));
        apply(&mut self.fixed_formats);
        self
    }

    /// Ignores the orientation of each side for which `sides` is true.
    fn from_rotation(formats: &PairFormat, sides: [bool; 2]) -> Self {
        let mismatch =
            Self::new(formats, "it matches the reference only if a rotation tag is ignored".into());
        (0..2).filter(|&side| sides[side]).fold(mismatch, |mismatch, side| {
            mismatch.with_fix(ROTATION_SETTINGS[side], "", |formats| {
                formats.adapters[side].preprocessing.orientation = Orientation::default()
            })
        })
    }
}

impl Rung {
    /// Fails for a mismatch, or with [`Align::Auto`] fixes it, and replaces the warnings.
    pub fn check_content(&mut self, reference: &mut VideoReader, options: &LadderOptions) -> Result<()> {
        // One round for each of rotation, the two crops, range and matrix, and one to confirm.
        for _ in 0..6 {
            self.alignment.warnings.clear();
            let Some(Mismatch { description, settings, fixed_formats }) =
                self.find_mismatch(reference, options)?
            else {
                break;
            };
            if options.pairing.align == Align::Auto {
                self.formats = fixed_formats;
                self.alignment.corrections.push(format!("corrected: {description}"));
                continue;
            }
            let error = ErrorKind::Alignment.because(format!("{}: {description}", self.input.video.name));
            return Err(error.with_advice(move |name| {
                let settings = settings
                    .iter()
                    .map(|(setting, value)| format!("{} {value}", name(*setting)).trim_end().to_owned());
                let (settings, align) = (settings.collect::<Vec<_>>().join(" "), name(Setting::Align));
                format!("use {settings} or {align} auto to correct it, or {align} off to skip this check")
            }));
        }
        Ok(())
    }

    fn find_mismatch(
        &mut self,
        reference: &mut VideoReader,
        options: &LadderOptions,
    ) -> Result<Option<Mismatch>> {
        if let Some(mismatch) = find_transposition(&self.formats) {
            return Ok(Some(mismatch));
        }
        let (findings, matrix_errors) = self.analyze_samples(reference, options);
        let (formats, warnings) = (&self.formats, &mut self.alignment.warnings);
        if findings.is_deinterlaced && formats.headers[0].is_interlaced {
            let message =
                format!("{} is interlaced, but {} was deinterlaced", formats.names[0], formats.names[1]);
            if !formats.is_uncompressed() {
                return Err(ErrorKind::Input.because(message).with_advice(|name| {
                    format!(
                        "deinterlace the reference with the encoder's filter, as in {} yadif",
                        name(Setting::FilterReference)
                    )
                }));
            }
            warnings.push(message);
        }
        if matches!(findings.geometry, SpatialMatch::NoMatch) {
            check_decoder_rotation(formats)?;
        }
        Ok(find_geometry_mismatch(formats, findings.geometry, warnings)
            .or_else(|| find_range_mismatch(formats, &findings, options, warnings))
            .or_else(|| find_matrix_mismatch(formats, matrix_errors)))
    }

    /// Also returns the luma error under BT.601 and under BT.709, if the pair needs a matrix that no tag gives. A read
    /// error ends the analysis, and scoring reports it when it reaches the frame.
    fn analyze_samples(
        &mut self,
        reference: &mut VideoReader,
        options: &LadderOptions,
    ) -> (SpatialFindings, [f64; 2]) {
        let videos = [&*reference, &self.input.video];
        let is_uniform = !self.formats.sizes_differ() && has_one_range(&self.formats);
        let mut max_frames = MAX_SAMPLED_FRAMES;
        let window_frames = if videos.iter().all(|video| video.is_file()) {
            MAX_SAMPLED_FRAMES
        } else if videos.iter().any(|video| video.is_pipe()) {
            // Scoring does not wait for more frames of a pipe if they can only add a warning.
            let is_plain = is_uniform && self.formats.is_uncompressed();
            max_frames = options.pairing.limit.unwrap_or(u64::MAX).min(if is_plain { 1 } else { u64::MAX });
            MAX_DECODED_FRAMES[0]
        } else {
            MAX_DECODED_FRAMES[usize::from(!is_uniform)]
        };
        let max_frames = self.get_scan_limit(reference, max_frames.min(MAX_SAMPLED_FRAMES));
        let (mut detector, mut matrix_errors) = (SpatialDetector::default(), [0.0; 2]);
        reference.prepare_rewind();
        self.input.video.prepare_rewind();
        // The indices of the first sample after a flat opening, and of the next sample.
        let (mut window_start, mut next_index) = (0, 0);
        while next_index < max_frames && (detector.is_flat() || next_index < window_start + window_frames) {
            let index = next_index;
            next_index += 1 + (index - window_start) / 4;
            // A repeated frame shows the reference frame at which it first appears.
            let index = self.mapping.count_paired_frames(self.mapping.get_distorted_index(index));
            if self.skips[0] + index < reference.position {
                continue;
            }
            reference.skip_to(self.skips[0] + index);
            let Some(frames) = reference.read_frame(3).zip(self.read_paired_frame(index, 3)) else { break };
            let frames = [
                self.formats.adapters[0].adapt_frame(frames.0),
                self.formats.adapters[1].adapt_frame(frames.1),
            ];
            if let Some(Ok(errors)) =
                self.formats.find_side_with_unknown_matrix().map(|side| compute_matrix_errors(&frames, side))
            {
                matrix_errors = [0, 1].map(|matrix| matrix_errors[matrix] + errors[matrix]);
            }
            if detector.push(&frames[0], &frames[1]).is_err() || detector.is_conclusive() {
                break;
            }
            if detector.is_flat() {
                next_index += (index / 4).min(MAX_FLAT_STEP_FRAMES - 1);
                window_start = next_index;
            }
        }
        reference.rewind();
        self.rewind();
        (detector.findings(), matrix_errors)
    }
}

/// Fails for a pair that does not match if ffmpeg has applied a rotation tag, since that may be the cause.
fn check_decoder_rotation(formats: &PairFormat) -> Result<()> {
    let Some(side) = formats.headers.iter().position(|header| header.is_rotated_by_decoder) else {
        return Ok(());
    };
    let [distorted_name, rotated_name] = [1, side].map(|side| &formats.names[side]);
    let message = format!(
        "{distorted_name} does not match the reference with the rotation tag of {rotated_name} applied"
    );
    Err(ErrorKind::Alignment.because(message).with_advice(move |name| {
        let (setting, align) = (name(ROTATION_SETTINGS[side]), name(Setting::Align));
        format!("use {setting} if the other video has lost that tag, or {align} off to skip this check")
    }))
}

/// A lost or stray quarter turn makes the aspect ratios reciprocal, so the sizes alone show it.
fn find_transposition(formats: &PairFormat) -> Option<Mismatch> {
    let is_transposed = |side: usize| {
        let Preprocessing { orientation, crop, .. } = formats.adapters[side].preprocessing;
        orientation.is_transposed() && crop.is_none()
    };
    let candidates = (0..2).filter(|&side| is_transposed(side) && !formats.has_similar_aspect_ratio());
    candidates
        .map(|side| Mismatch::from_rotation(formats, [side == 0, side == 1]))
        .find(|mismatch| mismatch.fixed_formats.has_similar_aspect_ratio())
}

fn find_geometry_mismatch(
    formats: &PairFormat,
    geometry: SpatialMatch,
    warnings: &mut Vec<String>,
) -> Option<Mismatch> {
    let name = &formats.names[1];
    let (side, crop, description) = match geometry {
        SpatialMatch::CropReference(crop) => {
            (0, crop, format!("it shows only the area {crop} of the reference"))
        }
        SpatialMatch::CropDistorted(crop) => {
            (1, crop, format!("it is padded, and shows the reference in its area {crop}"))
        }
        SpatialMatch::RotationMismatch { ignore_reference, ignore_distorted } => {
            return Some(Mismatch::from_rotation(formats, [ignore_reference, ignore_distorted]));
        }
        other => {
            let is_stretched = formats.requested_scaler.is_none()
                && formats.get_aspect_ratio_error() > MAX_ROUNDING_ASPECT_ERROR;
            warnings.extend(match other {
                SpatialMatch::Shifted { x, y } => Some(format!("{name} is shifted against the reference by {x} columns and {y} rows")),
                SpatialMatch::NoMatch => Some(format!("{name} does not match the reference's content")),
                SpatialMatch::Inconclusive if is_stretched => Some(format!(
                    "{name} has another aspect ratio and was scaled, but its content does not confirm that it was not cropped"
                )),
                _ => None,
            });
            return None;
        }
    };
    if formats.requested_scaler.is_some() {
        warnings.push(format!("{name} was stretched as requested, but {description}"));
        return None;
    }
    let setting = [Setting::CropReference, Setting::CropDistorted][side];
    Some(Mismatch::new(formats, description).with_fix(setting, crop, |formats| formats.set_crop(side, crop)))
}

/// Whether both inputs have the same range, if an unspecified one counts as limited.
fn has_one_range(formats: &PairFormat) -> bool {
    formats.get_format(0).color.is_full_range() == formats.get_format(1).color.is_full_range()
}

fn find_range_mismatch(
    formats: &PairFormat,
    findings: &SpatialFindings,
    options: &LadderOptions,
    warnings: &mut Vec<String>,
) -> Option<Mismatch> {
    let colors = [0, 1].map(|side| formats.get_format(side).color);
    let is_overridden = options.reference.color.range.or(options.distorted.color.range).is_some();
    if formats.ignores_range || is_overridden || colors.iter().any(|color| color.is_rgb()) {
        return None;
    }
    let tags = colors.map(|color| color.range);
    let full_side = match (findings.levels, tags) {
        (Some(Levels::ReferenceIsFull), _) => 0,
        (Some(Levels::DistortedIsFull), _) => 1,
        (levels, [Some(reference), Some(distorted)]) if reference != distorted => {
            let has_unit_slope =
                findings.luma_slope.is_some_and(|slope| (slope - 1.0).abs() < MAX_UNIT_SLOPE_ERROR);
            let description = format!(
                "its color range is tagged {distorted} and the reference's {reference}, but their levels are equal"
            );
            let mismatch =
                Mismatch::new(formats, description)
                    .with_fix(Setting::IgnoreRange, "", |formats| formats.ignores_range = true);
            return (levels.is_some() || has_unit_slope).then_some(mismatch);
        }
        (None, [None, Some(ColorRange::Full)] | [Some(ColorRange::Full), None]) => {
            let name = &formats.names[usize::from(tags[1].is_none())];
            warnings.push(format!(
                "{name} has no range tag and is taken as full range, which its content does not confirm"
            ));
            return None;
        }
        _ => return None,
    };
    let actual = [0, 1].map(|side| if side == full_side { ColorRange::Full } else { ColorRange::Limited });
    let description = format!(
        "its levels are {} range and the reference's are {} range, which the tags do not say",
        actual[1], actual[0]
    );
    if formats.is_uncompressed() && has_one_range(formats) {
        warnings.push(format!("{}: {description}", formats.names[1]));
        return None;
    }
    let wrong_sides = (0..2).filter(|&side| tags[side] != Some(actual[side]));
    let mismatch = wrong_sides.fold(Mismatch::new(formats, description), |mismatch, side| {
        mismatch.with_fix([Setting::RangeReference, Setting::RangeDistorted][side], actual[side], |formats| {
            formats.adapters[side].forced_color.range = Some(actual[side])
        })
    });
    (!mismatch.settings.is_empty()).then_some(mismatch)
}

/// Converts the RGB frame with BT.601 and with BT.709, and returns each squared luma error against `frames[yuv_side]`.
fn compute_matrix_errors(frames: &[Frame; 2], yuv_side: usize) -> Result<[f64; 2]> {
    let (rgb_frame, yuv_frame) = (&frames[1 - yuv_side], &frames[yuv_side]);
    let area = yuv_frame.preprocessing.get_area(yuv_frame.format)?;
    let range = Some(yuv_frame.format.color.range.unwrap_or(ColorRange::Limited));
    let convert_to_luma = |frame: &Frame, matrix: Option<MatrixCoefficients>| {
        let format = Format::new(area.width, area.height, Chroma::Mono, 16)?;
        let format = format.with_color(ColorDescription { range, matrix, ..Default::default() });
        let preprocessing = Preprocessing { scaler: Some(Scaler::default()), ..frame.preprocessing };
        let bytes = Preprocessor::new(frame.format, preprocessing, format)?.convert_frame(frame)?;
        Ok(bytes.as_chunks().0.iter().map(|&sample| u16::from_le_bytes(sample)).collect::<Vec<_>>())
    };
    let actual = convert_to_luma(yuv_frame, None)?;
    let compute_error = |matrix| {
        let expected = convert_to_luma(rgb_frame, Some(matrix))?;
        Ok(actual.iter().zip(expected).map(|(&a, b)| f64::from(a.abs_diff(b)).powi(2)).sum())
    };
    Ok([compute_error(MatrixCoefficients::Bt601)?, compute_error(MatrixCoefficients::Bt709)?])
}

/// Without a tag, BT.601 is assumed.
fn find_matrix_mismatch(formats: &PairFormat, [bt601_error, bt709_error]: [f64; 2]) -> Option<Mismatch> {
    let side = formats.find_side_with_unknown_matrix().filter(|_| bt709_error < 0.98 * bt601_error)?;
    let description = format!(
        "{} has no matrix tag, and matches the RGB input better as BT.709 than as BT.601",
        formats.names[side]
    );
    let (setting, matrix) =
        ([Setting::MatrixReference, Setting::MatrixDistorted][side], MatrixCoefficients::Bt709);
    Some(
        Mismatch::new(formats, description)
            .with_fix(setting, matrix, |formats| formats.adapters[side].default_color.matrix = Some(matrix)),
    )
}
