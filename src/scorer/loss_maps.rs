//! Computes the loss map of one key for one frame pair, on the CPU. Every backend has the same per-pixel terms.

use super::plan::{Plan, ScoreSource};
use super::prepared_frame::{InputPipeline, PreparedFrame};
use crate::error::Result;
use crate::feature::{LossMap, PassInput, describe_metric};
use crate::model::Model;
use crate::picture::Frame;
use crate::simd::Level;

impl Plan {
    /// Returns `None` if `key` has no per-pixel terms. `get_score` returns the frame's score for a key.
    /// `frames` has the reference's frame and the distorted one, each followed by the earlier ones, the latest first.
    ///
    /// A model's map is the sum of its features' maps, each weighted by the score that the feature costs.
    pub fn compute_loss_map(
        &self,
        key: &str,
        frames: &[Vec<Frame>; 2],
        get_score: impl Fn(&str) -> f64,
        level: Level,
    ) -> Result<Option<LossMap>> {
        let Some(ScoreSource::Model { model, .. }) = self.get_source(key) else {
            return Ok(self.compute_feature_maps(&[key], frames, level)?.pop().map(|(_, map)| map));
        };
        let model = &self.models[model];
        let maps = self.compute_feature_maps(&model.input_keys().collect::<Vec<_>>(), frames, level)?;
        let costs: Vec<_> =
            maps.iter().map(|(key, _)| compute_feature_cost(model, key, &get_score)).collect();
        // A clipped score may depend on no feature.
        let min_cost = if costs.iter().all(|&cost| cost == 0.0) { 1.0 } else { 0.0 };
        let mut sum = LossMap::new([self.format.width, self.format.height]);
        for ((_, map), cost) in maps.iter().zip(costs) {
            let mean = map.compute_mean();
            sum.add_resized(map, if mean > 0.0 { cost.max(min_cost) / mean } else { 0.0 });
        }
        Ok((!maps.is_empty()).then_some(sum))
    }

    fn compute_feature_maps(
        &self,
        keys: &[&str],
        frames: &[Vec<Frame>; 2],
        level: Level,
    ) -> Result<Vec<(&str, LossMap)>> {
        let mut maps = Vec::new();
        for branch in &self.branches {
            let is_requested = |key: &String| keys.contains(&key.as_str());
            let mut requests = self
                .iterate_requests(branch)
                .filter(|request| request.keys.frame.iter().any(is_requested))
                .peekable();
            if requests.peek().is_none() {
                continue;
            }
            let prepare_frame = |side: usize, frame: &Frame| -> Result<_> {
                let chain = branch.create_chain(side, frame.format, frame.preprocessing)?;
                Ok(PreparedFrame::new(frame.clone(), &InputPipeline::new(chain)))
            };
            let prepare_frames = |side: usize| {
                frames[side].iter().map(|frame| prepare_frame(side, frame)).collect::<Result<Vec<_>>>()
            };
            let prepared = [prepare_frames(0)?, prepare_frames(1)?];
            let get_planes = |side: usize| {
                prepared[side].iter().map(|frame| frame.get_planes(level)).collect::<Result<Vec<_>>>()
            };
            let (references, distorted) = (get_planes(0)?, get_planes(1)?);
            let input = PassInput {
                frame_index: 0,
                reference: references[0],
                history: &references[1..],
                distorted: &distorted[..1],
                distorted_history: &[distorted[1..].to_vec()],
            };
            for request in requests {
                let all_maps =
                    self.passes[request.pass_index].compute_loss_maps(request.index_in_pass, level, &input);
                let named_maps = request.keys.frame.iter().zip(all_maps).filter(|(key, _)| is_requested(key));
                maps.extend(named_maps.map(|(key, map)| (key.as_str(), map)));
            }
        }
        Ok(maps)
    }
}

/// Returns by how much the model's score rises if the feature `key` has the value of identical pictures.
fn compute_feature_cost(model: &Model, key: &str, get_score: impl Fn(&str) -> f64) -> f64 {
    let ideal_score = if describe_metric(key).is_higher_better { 1.0 } else { 0.0 };
    let create_column =
        |input| (input, [get_score(input), if input == key { ideal_score } else { get_score(input) }]);
    let columns: std::collections::HashMap<_, _> = model.input_keys().map(create_column).collect();
    let scores = model.predict(|input| &columns[input][..]).swap_remove(0);
    (scores[1] - scores[0]).max(0.0)
}
