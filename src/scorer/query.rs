//! The scorer's queries by frame and by range, and imported scores.

use std::ops::Range;

use super::plan::ScoreSource;
use super::score_view::ScoreView;
use super::{ONLY_STREAM, Scorer};
use crate::error::{Result, catch_panic, fail};
use crate::model::Model;
use crate::report::Report;
use crate::score::Pooled;

impl Scorer {
    /// Returns the score of `key` at one frame, in constant time. It waits for the submitted frames that it needs.
    ///
    /// Returns `None` if the frame, or a later one in its temporal window, has not been submitted and the scorer is
    /// not flushed, or if [`Config::subsample`](crate::Config::subsample) omits the frame.
    pub fn get_score(&self, key: &str, frame_index: u64) -> Result<Option<f64>> {
        let frames = frame_index..frame_index.saturating_add(1);
        Ok(self.query_scores(key, frames.clone(), frames)?.and_then(|scores| scores.first().copied()))
    }

    /// Pools the scores of `key` over those of `frames` that [`Config::subsample`](crate::Config::subsample) lists.
    ///
    /// Returns `None` if there are none, or if [`Self::get_score`] would return `None` for any of them.
    pub fn get_pooled(&self, key: &str, frames: Range<u64>) -> Result<Option<Pooled>> {
        let scores = self.query_scores(key, frames.clone(), self.plan().iterate_listed_frames(frames))?;
        Ok(scores.filter(|scores| !scores.is_empty()).map(|scores| Pooled::new(&scores)))
    }

    /// Applies any model to the computed or imported scores of its features. The report has the model's keys for
    /// those of `frames` that [`Config::subsample`](crate::Config::subsample) lists.
    ///
    /// Returns `None` if there are none, or if [`Self::get_score`] would return `None` for any input.
    pub fn predict(&self, model: &Model, frames: Range<u64>) -> Result<Option<Report>> {
        let frame_indices = self.plan().iterate_listed_frames(frames.clone());
        let report = self.query_view(frames, |view| view.create_model_report(model, frame_indices))?;
        Ok(report.filter(|report| !report.frames.is_empty()))
    }

    /// Waits for the submitted frames, and returns their report. Before the flush, it is as if the video ended there.
    pub fn get_report(&self) -> Result<Report> {
        self.wait_for_jobs(ONLY_STREAM)?;
        self.create_report(ONLY_STREAM)
    }

    /// `frame_indices` are within `frames`.
    fn query_scores(
        &self,
        key: &str,
        frames: Range<u64>,
        frame_indices: impl Iterator<Item = u64>,
    ) -> Result<Option<Vec<f64>>> {
        self.query_view(frames, |view| {
            view.check_key(key)?;
            let available = frame_indices.map(|index| view.is_available(key, index).then_some(index));
            available.collect::<Option<Vec<_>>>().map(|indices| view.get_scores(key, &indices)).transpose()
        })
    }

    /// Runs `query` once the submitted frames that `frames` depend on are scored. If it finds no scores and a frame
    /// has failed, that is the error.
    fn query_view<T>(
        &self,
        frames: Range<u64>,
        query: impl FnOnce(ScoreView) -> Result<Option<T>>,
    ) -> Result<Option<T>> {
        catch_panic(|| {
            let (plan, submitted_frames) = (self.plan(), self.submitted_frames());
            let required_end =
                plan.temporal_window.required_end(submitted_frames.start, frames.end.saturating_sub(1));
            let mut progress = self.state.wait_until(|progress| {
                progress.stream(ONLY_STREAM).scores.store.frames().end >= required_end
            });
            let stream = progress.stream(ONLY_STREAM);
            let store = &stream.scores.store;
            let is_complete = self.is_flushed && store.frames().end == submitted_frames.end;
            match query(ScoreView { plan, store, is_complete })? {
                None => stream.check_failure().map(|()| None),
                scores => Ok(scores),
            }
        })
    }

    /// Adds a score that the caller computed. Queries, models and the report use it like a computed one.
    ///
    /// `key` may be new. It may also be a feature's key, at a frame that is never submitted, so that a model predicts
    /// from imported features. Each key can be imported once per frame.
    pub fn import_score(&mut self, key: &str, frame_index: u64, score: f64) -> Result<()> {
        let (plan, source) = (self.plan(), self.plan().get_source(key));
        if key.is_empty() || key.contains(char::is_control) || plan.is_reserved_key(key) {
            fail!(Usage, "cannot import {key:?}: the key is empty, has control characters or is reserved");
        }
        if matches!(source, Some(ScoreSource::Model { .. })) {
            fail!(Usage, "cannot import {key}: a model computes it");
        }
        let mut progress = self.state.lock();
        let store = &mut progress.stream(ONLY_STREAM).scores.store;
        let is_computed = source.is_some() && self.submitted_frames().contains(&frame_index);
        if is_computed
            || store.get_imported_scores(key).is_some_and(|scores| scores.contains_key(&frame_index))
        {
            fail!(Usage, "cannot import {key} at frame {frame_index}: it already has a score");
        }
        store.import_score(key, frame_index, score);
        Ok(())
    }

    pub(super) fn check_no_computed_key_is_imported(&self, frame_index: u64) -> Result<()> {
        let mut progress = self.state.lock();
        let mut imported = progress.stream(ONLY_STREAM).scores.store.imported();
        match imported
            .find(|(key, scores)| scores.contains_key(&frame_index) && self.plan().get_source(key).is_some())
        {
            Some((key, _)) => fail!(Usage, "cannot score frame {frame_index}: its {key} was imported"),
            None => Ok(()),
        }
    }
}
