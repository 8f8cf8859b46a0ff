//! Reads a run's worst frames again, and renders them with their distortion maps.

use super::Run;
use crate::error::{Result, catch_panic};
use crate::feature::{InputRequirements, LossMap};
use crate::picture::{
    Chroma, ColorDescription, ColorRange, Format, Frame, MatrixCoefficients, Preprocessing, Scaler,
};
use crate::preprocess::Preprocessor;
use crate::report::{Report, RgbImage, WorstFrame};
use crate::simd::select_level;

/// The colors of a map, from no loss to the greatest. Their luminance rises.
const COLOR_RAMP: [[f32; 3]; 5] =
    [[0.0, 0.0, 0.0], [110.0, 20.0, 120.0], [220.0, 60.0, 50.0], [255.0, 170.0, 20.0], [255.0, 255.0, 210.0]];
/// The brightness of the picture under a map.
const BACKGROUND_GAIN: f32 = 0.25;
/// A map is smoothed over this fraction of the picture's shorter side, to each side of a pixel.
const BLUR_RADIUS_DIVISOR: usize = 90;

impl Run {
    /// Passes `visit` the index and up to `count` [worst frames](Report::list_worst_frames) of each of `reports`, for
    /// its first headline key. They must be the successful results of [`Self::score`], and no input may be a pipe.
    ///
    /// Frames come in the order of the reference, and only they are read and mapped.
    pub fn visit_worst_frames(
        &mut self,
        reports: &[Option<&Report>],
        count: usize,
        mut visit: impl FnMut(usize, WorstFrame),
    ) -> Result<()> {
        let mut requests = Vec::new();
        for (rung_index, report) in reports.iter().enumerate() {
            let Some((report, stream_id)) = report.zip(self.stream_ids.get(rung_index).copied().flatten())
            else {
                continue;
            };
            let Some(&key) = report.headline_keys().first() else { continue };
            let reference_skip = self.groups[stream_id.group_index].0.reference_skip;
            for (frame_index, score) in report.list_worst_frames(key, count) {
                requests.push((
                    reference_skip + frame_index,
                    rung_index,
                    stream_id,
                    report,
                    key,
                    frame_index,
                    score,
                ));
            }
        }
        requests.sort_by_key(|request| request.0);
        self.ladder.restart()?;
        let plans = (0..self.groups.len()).map(|group_index| self.scorer.get_plan(group_index));
        let requirements =
            plans.map(|plan| plan.requirements).fold(Default::default(), InputRequirements::union);
        let history = [requirements.history, requirements.distorted_history];
        for (_, rung_index, stream_id, report, key, frame_index, score) in requests {
            let worst_frame = catch_panic(|| {
                let frames = self.ladder.read_pair(rung_index, frame_index, history)?;
                let plan = self.scorer.get_plan(stream_id.group_index);
                let row = report.frames.partition_point(|&listed| listed < frame_index);
                let get_score = |key: &str| report.scores(key).map_or(f64::NAN, |scores| scores[row]);
                let loss_map =
                    plan.compute_loss_map(key, &frames, get_score, select_level(self.config.cpumask))?;
                let (reference, distorted) =
                    (render_frame(&frames[0][0], plan.format)?, render_frame(&frames[1][0], plan.format)?);
                let map = loss_map.map(|loss_map| render_map(&loss_map, &distorted));
                Ok(WorstFrame { frame: frame_index, key: key.into(), score, reference, distorted, map })
            });
            visit(rung_index, worst_frame?);
        }
        Ok(())
    }
}

/// Converts `frame` to RGB at the scored size, without changing its transfer function. It is gray if it has no chroma,
/// or a matrix that cannot be converted.
fn render_frame(frame: &Frame, scored_format: Format) -> Result<RgbImage> {
    let size = [scored_format.width, scored_format.height];
    let convert = |chroma, matrix| {
        let color =
            ColorDescription { range: Some(ColorRange::Full), matrix, ..ColorDescription::UNSPECIFIED };
        let output_format = Format::new(size[0], size[1], chroma, 8)?.with_color(color);
        let mut frame = frame.clone();
        frame.format.color.range.get_or_insert(ColorRange::Limited);
        let scaler = frame.preprocessing.scaler.or(Some(Scaler::default()));
        Preprocessor::new(frame.format, Preprocessing { scaler, ..frame.preprocessing }, output_format)?
            .convert_frame(&frame)
    };
    let planes =
        convert(Chroma::Yuv444, Some(MatrixCoefficients::Rgb)).or_else(|_| convert(Chroma::Mono, None))?;
    // The planes are green, blue and red.
    let pixel_count = size[0] * size[1];
    let offsets = if planes.len() == pixel_count { [0; 3] } else { [2 * pixel_count, 0, pixel_count] };
    Ok(RgbImage {
        size,
        pixels: (0..pixel_count).map(|index| offsets.map(|offset| planes[offset + index])).collect(),
    })
}

/// Draws `loss_map` over a dimmed `background`, with its greatest loss at the end of the color ramp.
fn render_map(loss_map: &LossMap, background: &RgbImage) -> RgbImage {
    let mut losses = LossMap::new(background.size);
    losses.add_resized(loss_map, 1.0);
    (0..2).for_each(|_| losses.blur(background.size[0].min(background.size[1]) / BLUR_RADIUS_DIVISOR));
    let max_loss = losses.values.iter().copied().fold(f32::MIN_POSITIVE, f32::max);
    let blend_pixel = |(pixel, loss): (&[u8; 3], &f32)| {
        let (level, last_step) = (loss.max(0.0) / max_loss, COLOR_RAMP.len() - 2);
        let position = level * (COLOR_RAMP.len() - 1) as f32;
        let step = (position as usize).min(last_step);
        let gray = BACKGROUND_GAIN * (1.0 - level) * f32::from(pixel[1]);
        [0, 1, 2].map(|channel| {
            let [low, high] = [step, step + 1].map(|step| COLOR_RAMP[step][channel]);
            (gray + low + (high - low) * (position - step as f32)) as u8
        })
    };
    RgbImage {
        size: background.size,
        pixels: background.pixels.iter().zip(&losses.values).map(blend_pixel).collect(),
    }
}
