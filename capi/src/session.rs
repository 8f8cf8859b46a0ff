//! The state of a context. libvmaf learns the format from the first picture, so the scorer is created then.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;

use vmaf::{Feature, Format, Frame, FrameBuffer, Model, Report, Scorer};

use crate::api::context::VmafLogLevel::{self, *};
use crate::boundary::{Failure, Result, write_log};
use crate::settings::Settings;

/// A picture's format, without color, and its samples.
pub type Samples = (Format, Arc<FrameBuffer>);

pub struct Session {
    settings: Settings,
    log_level: VmafLogLevel,
    /// The registered models, each with a distinct name.
    models: Vec<Arc<Model>>,
    /// The names of the models that the caller has queried.
    queried_names: BTreeSet<String>,
    /// The format of the pictures, once a pair has been accepted.
    format: Option<Format>,
    /// Until there is a `format`, any scorer is one without frames.
    scorer: Option<Scorer>,
    /// The `(key, frame_index, score)` of each import before the first picture.
    early_imports: Vec<(String, u64, f64)>,
    is_flushed: bool,
    /// The format of `vmaf_fetch_preallocated_picture`.
    pub preallocated_format: Option<Format>,
}

impl Session {
    pub fn new(settings: Settings, log_level: VmafLogLevel) -> Self {
        Self {
            settings,
            log_level,
            models: Vec::new(),
            queried_names: BTreeSet::new(),
            format: None,
            scorer: None,
            early_imports: Vec::new(),
            is_flushed: false,
            preallocated_format: None,
        }
    }

    pub fn add_feature(&mut self, feature: Feature) -> Result<()> {
        self.check_no_pictures()?;
        self.settings.config.features.push(feature);
        Ok(())
    }

    pub fn add_model(&mut self, model: &Arc<Model>) -> Result<()> {
        if self.is_registered(model) {
            return Ok(());
        }
        self.check_no_pictures()?;
        if self.models.iter().any(|known| known.name() == model.name()) {
            let (label, name) = (model.label(), model.name());
            let message = format_args!("the output omits model {label}: another model is named {name:?}");
            write_log(self.log_level, VMAF_LOG_LEVEL_WARNING, message);
            self.settings.config.features.extend(model.features().cloned());
        } else {
            self.models.push(model.clone());
        }
        Ok(())
    }

    fn is_registered(&self, model: &Arc<Model>) -> bool {
        self.models.iter().any(|known| Arc::ptr_eq(known, model))
    }

    fn check_no_pictures(&self) -> Result<()> {
        match self.format {
            Some(_) => Err(Failure::new("features and models must be registered before the first picture")),
            None => Ok(()),
        }
    }

    pub fn import_score(&mut self, key: &str, frame_index: u64, score: f64) -> Result<()> {
        self.get_scorer()?.import_score(key, frame_index, score)?;
        if self.format.is_none() {
            self.early_imports.push((key.into(), frame_index, score));
        }
        Ok(())
    }

    pub fn submit(&mut self, frame_index: u64, reference: Samples, distorted: Samples) -> Result<()> {
        self.check_not_flushed()?;
        let format = self.format.unwrap_or(reference.0);
        for (role, actual) in [("reference", reference.0), ("distorted", distorted.0)] {
            if actual != format {
                return Err(Failure::new(format_args!(
                    "{role} picture {frame_index} is {actual}; expected {format}"
                )));
            }
        }
        let tagged_format = format.with_color(self.settings.color);
        if self.format.is_none() {
            (self.scorer, self.format) = (Some(self.create_scorer(tagged_format)?), Some(format));
        }
        let [reference, distorted] =
            [reference.1, distorted.1].map(|buffer| Frame::new(tagged_format, buffer));
        Ok(self.get_scorer()?.submit(frame_index, reference, distorted)?)
    }

    fn create_scorer(&mut self, format: Format) -> Result<Scorer> {
        self.settings.config.models = self.models.iter().map(|model| Model::clone(model)).collect();
        let mut scorer = Scorer::new(&self.settings.config, format)?;
        for (key, frame_index, score) in &self.early_imports {
            scorer.import_score(key, *frame_index, *score)?;
        }
        if let Some(skip) = scorer.skipped().first() {
            write_log(
                self.log_level,
                VMAF_LOG_LEVEL_WARNING,
                format_args!("scoring on the CPU: {}", skip.reason),
            );
        }
        Ok(scorer)
    }

    pub fn flush(&mut self) -> Result<()> {
        self.check_not_flushed()?;
        self.is_flushed = true;
        Ok(self.scorer.as_mut().map_or(Ok(()), Scorer::flush)?)
    }

    fn check_not_flushed(&self) -> Result<()> {
        if self.is_flushed { Err(Failure::new("the context has been flushed")) } else { Ok(()) }
    }

    /// Returns the scores of any model, registered or not. As in libvmaf, they become part of the output.
    pub fn predict(&mut self, model: &Arc<Model>, frames: Range<u64>) -> Result<Option<Report>> {
        self.queried_names.insert(model.name().into());
        let is_in_output = self.format.is_some() && self.is_registered(model);
        let scorer = self.get_scorer()?;
        let report = scorer.predict(model, frames)?;
        if let Some(report) = report.as_ref().filter(|_| !is_in_output) {
            for key in report.keys() {
                for (&frame_index, &score) in
                    report.frames().iter().zip(report.scores(key).unwrap_or_default())
                {
                    // A key that already has a score keeps it.
                    let _ = scorer.import_score(key, frame_index, score);
                }
            }
        }
        Ok(report)
    }

    /// As in libvmaf, it omits the models that were never queried.
    pub fn get_report(&mut self) -> Result<Report> {
        let mut report = self.get_scorer()?.get_report()?;
        let is_omitted =
            |model: &&Arc<Model>| self.format.is_some() && !self.queried_names.contains(model.name());
        self.models.iter().filter(is_omitted).for_each(|model| report.remove_model(model));
        Ok(report)
    }

    pub fn get_scorer(&mut self) -> Result<&mut Scorer> {
        Ok(match &mut self.scorer {
            Some(scorer) => scorer,
            empty => empty.insert(Scorer::without_frames(&self.settings.config)?),
        })
    }

    pub fn wait_until_idle(&mut self) {
        self.scorer.iter_mut().for_each(Scorer::wait_until_idle);
    }

    /// Stops the workers, and releases the pictures.
    pub fn close(&mut self) {
        self.scorer = None;
    }
}
