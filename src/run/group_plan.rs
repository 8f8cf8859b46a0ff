//! Groups the rungs that can share the work on the reference, and plans each group.

use std::ops::Range;

use super::input_converter::InputConverter;
use super::offset_observer::OffsetObserver;
use crate::error::Result;
use crate::feature::Feature;
use crate::input::{FrameAdapter, FrameMapping, LadderOptions, StreamInfo, StreamPairInfo};
use crate::model::EncodeFormat;
use crate::picture::Format;
use crate::preprocess::PreprocessChain;
use crate::report::{Align, Provenance};
use crate::scorer::plan::Plan;
use crate::scorer::{Config, Group, StreamConfig, Workload};

/// Netflix recommends scaling at this depth or more for the models that use CAMBI, so that it adds no banding.
const MIN_CAMBI_SCALING_DEPTH: u32 = 10;

/// No score of a first frame depends on the frame rate, so an image can have any.
const IMAGE_FRAME_RATE: f64 = 25.0;

/// What the rungs of one group have in common.
#[derive(PartialEq)]
pub struct GroupKey {
    scored_format: Format,
    reference_adapter: FrameAdapter,
    /// The number of reference frames before the report's frame 0.
    pub reference_skip: u64,
    scored_range: Range<u64>,
    /// `None` if it is unknown, or no feature depends on it.
    frame_rate: Option<f64>,
    /// The format that CAMBI in a model is told of, if the rung is scaled or deepened.
    encode_format: Option<EncodeFormat>,
}

/// Returns the frame rate at which `pair` is scored, if a feature depends on it.
pub fn select_frame_rate(config: &Config, pair: &StreamPairInfo) -> Option<f64> {
    let frame_rate =
        config.frame_rate.or_else(|| pair.streams.iter().find_map(|stream| stream.provenance.frame_rate));
    frame_rate
        .or(pair.is_image.then_some(IMAGE_FRAME_RATE))
        .filter(|_| config.features.iter().any(Feature::depends_on_frame_rate))
}

/// One rung with the converters of its reference and of its distorted video.
pub struct RungInputs {
    pub rung_index: usize,
    pub pair: StreamPairInfo,
    pub converters: [InputConverter; 2],
}

impl RungInputs {
    /// Fails if an input cannot be converted to the scored format.
    pub fn new(
        config: &Config,
        options: &LadderOptions,
        rung_index: usize,
        pair: StreamPairInfo,
    ) -> Result<(GroupKey, Self)> {
        let ([reference, distorted], mut scored_format) = (&pair.streams, pair.scored_format);
        let area = distorted.adapter.preprocessing.get_area(distorted.format)?;
        let size = Some([area.width, area.height])
            .filter(|&size| size != [scored_format.width, scored_format.height]);
        let uses_cambi = config.models.iter().any(|model| model.takes_encode_format());
        if uses_cambi && size.is_some() {
            scored_format.depth = scored_format.depth.max(MIN_CAMBI_SCALING_DEPTH);
        }
        let depth = Some(distorted.format.depth).filter(|&depth| depth != scored_format.depth);
        let key = GroupKey {
            scored_format,
            reference_adapter: reference.adapter,
            reference_skip: reference.provenance.frames_skipped,
            scored_range: pair.scored_range.clone(),
            frame_rate: select_frame_rate(config, &pair),
            encode_format: (uses_cambi && (size.is_some() || depth.is_some()))
                .then_some(EncodeFormat { size, depth }),
        };
        let mut outputs = Vec::new();
        for target in Workload::new(&config.models, &config.features).targets {
            let format = target.map_or(Ok(scored_format), |target| target.get_format(scored_format))?;
            if let Some(error) = &pair.scaling_error
                && !target.is_some_and(|target| target.scales_to([area.width, area.height], format))
            {
                return Err(error.clone());
            }
            let (colors, names) = (
                [reference.format.color, distorted.format.color],
                [&*reference.provenance.path, &distorted.provenance.path],
            );
            target.map_or(Ok(()), |target| target.check_colors(colors, names))?;
            outputs.push((format, target));
        }
        let is_scaling_requested = options.pairing.scaler.is_some();
        let converters = [
            InputConverter::new(
                reference.clone(),
                outputs.clone(),
                &options.reference,
                is_scaling_requested,
            )?,
            InputConverter::new(distorted.clone(), outputs, &options.distorted, is_scaling_requested)?,
        ];
        Ok((key, Self { rung_index, pair, converters }))
    }

    /// Creates the chains of `plan` for the first frame of the reference (`side` 0) or of the distorted video (`side` 1).
    pub fn create_chains(&self, plan: &Plan, side: usize) -> Result<Vec<PreprocessChain>> {
        let StreamInfo { format, adapter, .. } = &self.pair.streams[side];
        plan.create_chains(side, adapter.adapt_format(*format), adapter.preprocessing)
    }
}

pub fn create_group(config: &Config, key: &GroupKey, rungs: &[RungInputs]) -> Result<Group> {
    let models = config
        .models
        .iter()
        .map(|model| key.encode_format.map_or(model.clone(), |format| model.with_encode_format(format)));
    let group_config = Config { models: models.collect(), frame_rate: key.frame_rate, ..config.clone() };
    let mut plan = group_config.create_plan(key.scored_format)?;
    plan.reported_frames = key.scored_range.clone();
    // Scores that do not compare the two videos do not depend on their alignment.
    let compares_videos = !plan.requirements.plane_counts().contains(&0);
    let create_stream = |RungInputs { pair, converters, .. }: &RungInputs| {
        let [reference, distorted] =
            converters.each_ref().map(|converter| Some(converter.provenance().clone()));
        let mut alignment = pair.alignment.clone();
        alignment.slips.retain(|slip| key.scored_range.contains(&slip.frame));
        let is_observed = compares_videos
            && alignment.mode != Align::Off
            && !matches!(pair.mapping, FrameMapping::Segments(_));
        StreamConfig {
            provenance: Provenance {
                reference,
                distorted,
                alignment: Some(alignment),
                ..config.create_provenance()
            },
            observer: is_observed.then(|| Box::new(OffsetObserver::new(pair, &plan)) as _),
        }
    };
    let mut conversion_bytes = 0;
    for (side, rung) in rungs.iter().map(|rung| (1, rung)).chain([(0, &rungs[0])]) {
        conversion_bytes +=
            rung.create_chains(&plan, side)?.iter().map(PreprocessChain::scratch_bytes).sum::<usize>();
    }
    Ok(Group { streams: rungs.iter().map(create_stream).collect(), plan, conversion_bytes })
}
