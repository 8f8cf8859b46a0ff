//! Answers queries by key and frame index. Temporal scores and predictions are computed on request.

use std::collections::HashMap;

use super::plan::{Plan, ScoreSource};
use crate::error::{Result, fail};
use crate::model::Model;
use crate::report::Report;
use crate::score::ScoreStore;

/// A store, interpreted by the plan that filled it.
#[derive(Clone, Copy)]
pub struct ScoreView<'a> {
    pub plan: &'a Plan,
    pub store: &'a ScoreStore,
    /// Whether the video ends with the store's last frame, which completes all temporal windows.
    pub is_complete: bool,
}

impl ScoreView<'_> {
    /// Fails unless `key` is computed or has been imported.
    pub fn check_key(self, key: &str) -> Result<()> {
        if self.plan.get_source(key).is_none() && self.store.get_imported_scores(key).is_none() {
            match self.plan.keys.join(", ").as_str() {
                "" => fail!(Usage, "unknown key {key:?}; no key is computed"),
                keys => fail!(Usage, "unknown key {key:?}; the computed keys are {keys}"),
            }
        }
        Ok(())
    }

    /// Whether all that the score of `key` at `frame_index` depends on is in the store.
    pub fn is_available(self, key: &str, frame_index: u64) -> bool {
        let frames = self.store.frames();
        let is_scored = frames.contains(&frame_index) && self.plan.is_listed(frame_index);
        let is_computed = match self.plan.get_source(key) {
            None => false,
            Some(ScoreSource::Column(_)) => is_scored,
            Some(ScoreSource::Temporal { request, .. }) => {
                let window = self.plan.passes[self.plan.requests[request].pass_index].temporal_window();
                is_scored
                    && (self.is_complete || window.required_end(frames.start, frame_index) <= frames.end)
            }
            Some(ScoreSource::Model { model, .. }) => {
                self.plan.models[model].input_keys().all(|key| self.is_available(key, frame_index))
            }
        };
        is_computed
            || self.store.get_imported_scores(key).is_some_and(|scores| scores.contains_key(&frame_index))
    }

    /// Returns the scores of `key`, which must be available at each of `frame_indices`.
    pub fn get_scores(self, key: &str, frame_indices: &[u64]) -> Result<Vec<f64>> {
        let Some(ScoreSource::Model { model, output }) = self.plan.get_source(key) else {
            return Ok(self.get_feature_scores(key, frame_indices));
        };
        let scores = self.predict(&self.plan.models[model], frame_indices).swap_remove(output);
        self.check_prediction(key, frame_indices, &scores).map(|()| scores)
    }

    /// Returns the scores of a key that is no model's, with NaN where it has none.
    fn get_feature_scores(self, key: &str, frame_indices: &[u64]) -> Vec<f64> {
        let (source, imported) = (self.plan.get_source(key), self.store.get_imported_scores(key));
        let (frames, columns) = (self.store.frames(), self.store.columns());
        let get_computed_score = |frame_index: u64| {
            let is_scored = frames.contains(&frame_index) && self.plan.is_listed(frame_index);
            let row = is_scored.then(|| (frame_index - frames.start) as usize)?;
            match source? {
                ScoreSource::Column(column) => Some(columns[column][row]),
                ScoreSource::Temporal { request, output } => {
                    let request = &self.plan.requests[request];
                    let (pass, columns) =
                        (&self.plan.passes[request.pass_index], &columns[request.columns.clone()]);
                    Some(pass.compute_temporal_scores(request.index_in_pass, columns, row)[output])
                }
                ScoreSource::Model { .. } => None,
            }
        };
        let get_score = |frame_index: &u64| {
            let imported = imported.and_then(|scores| scores.get(frame_index).copied());
            imported.or_else(|| get_computed_score(*frame_index)).unwrap_or(f64::NAN)
        };
        frame_indices.iter().map(get_score).collect()
    }

    /// Returns a column for each of a model's keys.
    fn predict(self, model: &Model, frame_indices: &[u64]) -> Vec<Vec<f64>> {
        let mut inputs = HashMap::new();
        for key in model.input_keys() {
            inputs.entry(key).or_insert_with(|| self.get_feature_scores(key, frame_indices));
        }
        model.predict(|key| &inputs[key][..])
    }

    /// Creates a report with the keys of `model`, which need not be one of the plan's, if its inputs are available at
    /// each of `frame_indices`.
    pub fn create_model_report(
        self,
        model: &Model,
        frame_indices: impl Iterator<Item = u64>,
    ) -> Result<Option<Report>> {
        let model = &*self.plan.adapt_model(model)?;
        model.input_keys().try_for_each(|key| self.check_key(key))?;
        let is_available = |index| model.input_keys().all(|key| self.is_available(key, index));
        let frames: Option<Vec<_>> =
            frame_indices.map(|index| is_available(index).then_some(index)).collect();
        let Some(frames) = frames else { return Ok(None) };
        let columns: Vec<_> = model.keys().into_iter().zip(self.predict(model, &frames)).collect();
        for (key, scores) in &columns {
            check_finite(model, key, frames.iter().zip(scores))?;
        }
        Ok(Some(Report { frames, columns, ..Report::default() }))
    }

    /// Rejects a model score that is not finite although its inputs are available.
    fn check_prediction(self, key: &str, frame_indices: &[u64], scores: &[f64]) -> Result<()> {
        let Some(ScoreSource::Model { model, .. }) = self.plan.get_source(key) else { return Ok(()) };
        let is_checked =
            |&(&index, score): &(&u64, &f64)| !score.is_finite() && self.is_available(key, index);
        check_finite(&self.plan.models[model], key, frame_indices.iter().zip(scores).filter(is_checked))
    }

    /// Fails if a model score in `report`, which this view created, is not finite.
    pub fn check_predictions(self, report: &Report) -> Result<()> {
        report.columns.iter().try_for_each(|(key, scores)| self.check_prediction(key, &report.frames, scores))
    }

    /// Creates a report with the frames, scores and aggregates. Imported keys follow the computed ones.
    pub fn create_report(self) -> Report {
        let (plan, store) = (self.plan, self.store);
        let mut frames: Vec<u64> = plan.iterate_listed_frames(store.frames()).collect();
        frames.extend(store.imported().flat_map(|(_, scores)| scores.keys()));
        frames.sort_unstable();
        frames.dedup();

        let mut predictions: Vec<_> = plan.models.iter().map(|model| self.predict(model, &frames)).collect();
        let create_column = |key: &str| {
            let scores = match plan.get_source(key) {
                Some(ScoreSource::Model { model, output }) => std::mem::take(&mut predictions[model][output]),
                _ => self.get_feature_scores(key, &frames),
            };
            (key.to_owned(), scores)
        };
        let imported_keys = store.imported().map(|(key, _)| key).filter(|key| !plan.is_requested_key(key));
        let columns = plan.keys.iter().map(String::as_str).chain(imported_keys).map(create_column).collect();

        let covered = plan.clip_to_reported(store.frames());
        let aggregates = plan.requests.iter().filter(|_| !covered.is_empty()).flat_map(|request| {
            let (pass, totals) =
                (&plan.passes[request.pass_index], store.aggregate_totals(request.pass_index));
            let sums = pass.compute_aggregates(request.index_in_pass, covered.end - covered.start, totals);
            request.keys.aggregate.iter().cloned().zip(sums).filter(|(key, _)| plan.is_requested_key(key))
        });
        Report {
            size: [plan.get_report_format().width, plan.get_report_format().height],
            aggregates: aggregates.collect(),
            frame_range: covered,
            frames,
            columns,
            presentation_times: store.timestamps().into(),
            first_timed_frame: store.frames().start,
            ..Report::default()
        }
    }
}

/// Fails on the first `(frame_index, score)` of a model's `key` that is not finite.
fn check_finite<'a>(
    model: &Model,
    key: &str,
    mut scores: impl Iterator<Item = (&'a u64, &'a f64)>,
) -> Result<()> {
    match scores.find(|(_, score)| !score.is_finite()) {
        Some((frame_index, score)) => fail!(
            Model,
            "model {} yields {score} for {key} at frame {frame_index}; check its coefficients and feature options",
            model.label()
        ),
        None => Ok(()),
    }
}
