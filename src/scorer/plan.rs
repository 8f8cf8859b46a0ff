//! Merges the features that models and the caller request into passes, and maps each report key to its source.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};
use std::ops::Range;

use super::branch::{Branch, Workload};
use crate::error::{Result, fail};
use crate::feature::{Extractor, Feature, InputRequirements, Keys, Pass, TemporalWindow};
use crate::gpu::PassOutput;
use crate::model::Model;
use crate::picture::{Format, Preprocessing};
use crate::preprocess::PreprocessChain;
use crate::score::ReorderingStore;

/// All requests for one extractor with one key suffix.
pub struct FeatureRequest {
    pub feature: Feature,
    pub keys: Keys,
    pub pass_index: usize,
    /// Its index among the requests of its pass.
    pub index_in_pass: usize,
    /// The columns of `keys.frame` in a score store.
    pub columns: Range<usize>,
}

/// How a per-frame key's scores are obtained.
#[derive(Clone, Copy, Debug)]
pub enum ScoreSource {
    /// From this column of the score store.
    Column(usize),
    /// From element `output` of a request's temporal scores.
    Temporal { request: usize, output: usize },
    /// From element `output` of a model's prediction.
    Model { model: usize, output: usize },
}

pub struct Plan {
    /// The scored format: that of the pictures that no model's target converts.
    pub format: Format,
    /// There is at least one.
    pub branches: Vec<Branch>,
    pub models: Vec<Model>,
    pub requests: Vec<FeatureRequest>,
    pub passes: Vec<Box<dyn Pass>>,
    /// The report lists the frames whose index is a multiple of this.
    pub subsample: u64,
    /// The frames that the report covers. Frames outside it are submitted only for temporal windows.
    pub reported_frames: Range<u64>,
    /// The union over all passes.
    pub requirements: InputRequirements,
    pub temporal_window: TemporalWindow,
    /// The per-frame keys, in libvmaf's order.
    pub keys: Vec<String>,
    sources: HashMap<String, ScoreSource>,
    /// Merged options can add keys that nobody requested, and those are not reported.
    requested_keys: HashSet<String>,
}

/// For each pass, its output for one frame pair, or `None` if it did not run.
pub type FrameOutputs = Vec<Option<PassOutput>>;

impl Plan {
    pub fn new(models: &[Model], features: &[Feature], format: Format, subsample: u64) -> Result<Self> {
        if format.color.is_rgb() {
            fail!(
                Unscorable,
                "RGB cannot be the scored format; score in Y'CbCr, to which RGB frames are converted"
            );
        }
        if !format.chroma.is_scorable() {
            fail!(
                Unscorable,
                "{} cannot be the scored chroma subsampling; score in 4:2:0, 4:2:2 or 4:4:4, to which frames are resampled",
                format.chroma
            );
        }
        let workload = Workload::new(models, features);
        let (mut branches, mut requests, mut passes) = (Vec::new(), Vec::new(), Vec::new());
        let mut requested_keys = HashSet::new();
        for &target in &workload.targets {
            let format = target.map_or(Ok(format), |target| target.get_format(format))?;
            let features = || workload.iterate_features().filter(|feature| feature.target == target);
            let all_keys = features().map(|feature| feature.list_keys(format.planes()));
            requested_keys
                .extend(all_keys.flat_map(|keys| [keys.frame, keys.temporal, keys.aggregate]).flatten());
            let first_pass = passes.len();
            add_passes(merge_features(features())?, format, &mut requests, &mut passes)?;
            let requirements = merge_requirements(passes[first_pass..].iter());
            branches.push(Branch { format, target, passes: first_pass..passes.len(), requirements });
        }
        let mut plan = Self {
            format,
            branches,
            models: workload.models,
            subsample: subsample.max(1),
            reported_frames: 0..u64::MAX,
            requirements: merge_requirements(passes.iter()),
            temporal_window: passes
                .iter()
                .map(|pass| pass.temporal_window())
                .fold(Default::default(), TemporalWindow::union),
            requests,
            passes,
            keys: Vec::new(),
            sources: HashMap::new(),
            requested_keys,
        };
        plan.add_feature_keys()?;
        plan.add_model_keys()?;
        Ok(plan)
    }

    /// Creates each branch's chain for the reference (`side` 0) or for a distorted video (`side` 1).
    pub fn create_chains(
        &self,
        side: usize,
        format: Format,
        preprocessing: Preprocessing,
    ) -> Result<Vec<PreprocessChain>> {
        self.branches.iter().map(|branch| branch.create_chain(side, format, preprocessing)).collect()
    }

    /// The format of the pictures that are scored, or the scored format if there are several.
    pub fn get_report_format(&self) -> Format {
        if let [branch] = &self.branches[..] { branch.format } else { self.format }
    }

    fn add_feature_keys(&mut self) -> Result<()> {
        let (mut frame_keys, mut temporal_keys) = (Vec::new(), Vec::new());
        for (request, FeatureRequest { keys, columns, .. }) in self.requests.iter().enumerate() {
            let temporal = |output| ScoreSource::Temporal { request, output };
            let get_source = |(index, column)| {
                if index < keys.provisional_count { temporal(index) } else { ScoreSource::Column(column) }
            };
            frame_keys.extend(keys.frame.iter().zip(columns.clone().enumerate().map(get_source)));
            temporal_keys.extend(keys.temporal.iter().zip((keys.provisional_count..).map(temporal)));
        }
        for (key, source) in frame_keys.into_iter().chain(temporal_keys) {
            if self.sources.insert(key.clone(), source).is_some() {
                fail!(Feature, "two requests would give {key} different values; remove one, or score twice");
            }
            self.keys.push(key.clone());
        }
        self.keys.retain(|key| self.requested_keys.contains(key));
        Ok(())
    }

    /// Every model's own key precedes the further keys of all bootstrap collections.
    fn add_model_keys(&mut self) -> Result<()> {
        let mut collection_keys = Vec::new();
        for (model_index, model) in self.models.iter().enumerate() {
            if let Some(key) = model.input_keys().find(|key| !self.requested_keys.contains(*key)) {
                let (label, chroma) = (model.label(), self.format.chroma);
                fail!(Unscorable, "model {label} needs {key}, which {chroma} frames do not have");
            }
            for (output, key) in model.keys().into_iter().enumerate() {
                if self.is_reserved_key(&key) || self.sources.contains_key(&key) {
                    let label = model.label();
                    fail!(Usage, "two scores would be named {key:?}; rename model {label} with :name=NAME");
                }
                self.sources.insert(key.clone(), ScoreSource::Model { model: model_index, output });
                if output == 0 { &mut self.keys } else { &mut collection_keys }.push(key);
            }
        }
        self.keys.append(&mut collection_keys);
        Ok(())
    }

    /// Returns any model with the keys under which this plan has its features. Fails if those are computed on other
    /// pictures than the model needs.
    pub fn adapt_model<'a>(&self, model: &'a Model) -> Result<Cow<'a, Model>> {
        let mut model = Cow::Borrowed(model);
        if self.branches.len() > 1 {
            model.to_mut().name_target_in_keys();
        }
        let has_branch =
            self.branches.iter().any(|branch| branch.target.as_ref() == model.conversion_target());
        if !has_branch && model.input_keys().any(|key| self.sources.contains_key(key)) {
            fail!(
                Usage,
                "model {} has another conversion target than the features that are computed",
                model.label()
            );
        }
        Ok(model)
    }

    /// Whether a report uses `key` for something other than a per-frame score.
    pub fn is_reserved_key(&self, key: &str) -> bool {
        key == "frameNum"
            || self.requests.iter().flat_map(|request| &request.keys.aggregate).any(|own| own == key)
    }

    pub fn is_requested_key(&self, key: &str) -> bool {
        self.requested_keys.contains(key)
    }

    pub fn get_source(&self, key: &str) -> Option<ScoreSource> {
        self.sources.get(key).copied()
    }

    /// For each pass, whether it must run on a frame of a video that starts at `first_frame`.
    pub fn select_passes(&self, first_frame: u64, frame_index: u64) -> Vec<bool> {
        let is_required = |pass: &dyn Pass| {
            let window = pass.temporal_window();
            window.extend_range(&self.reported_frames).contains(&frame_index)
                && (frame_index - first_frame < window.min_frame_count
                    || pass.requires_frame(frame_index, self.subsample))
        };
        self.passes.iter().map(|pass| is_required(&**pass)).collect()
    }

    /// The union of the requirements of those passes of `branch` that are selected.
    pub fn get_requirements(&self, branch: &Branch, selected_passes: &[bool]) -> InputRequirements {
        merge_requirements(
            branch.passes.clone().filter(|&index| selected_passes[index]).map(|index| &self.passes[index]),
        )
    }

    /// The intersection of `frames` and the reported frames.
    pub fn clip_to_reported(&self, frames: Range<u64>) -> Range<u64> {
        let start = frames.start.max(self.reported_frames.start);
        start..frames.end.min(self.reported_frames.end).max(start)
    }

    /// Those of `frames` that the report lists.
    pub fn iterate_listed_frames(&self, frames: Range<u64>) -> impl Iterator<Item = u64> + use<> {
        let frames = self.clip_to_reported(frames);
        let first = frames.start.checked_next_multiple_of(self.subsample).unwrap_or(u64::MAX);
        (first..frames.end).step_by(self.subsample as usize)
    }

    pub fn is_listed(&self, frame_index: u64) -> bool {
        self.reported_frames.contains(&frame_index) && frame_index.is_multiple_of(self.subsample)
    }

    pub fn iterate_requests(&self, branch: &Branch) -> impl Iterator<Item = &FeatureRequest> {
        self.requests.iter().filter(|request| branch.passes.contains(&request.pass_index))
    }

    /// One extractor of each pass of `branch`.
    fn iterate_extractors(&self, branch: &Branch) -> impl Iterator<Item = &'static Extractor> {
        let first_requests = self.iterate_requests(branch).filter(|request| request.index_in_pass == 0);
        first_requests.map(|request| request.feature.extractor)
    }

    /// Estimates the seconds that one frame pair takes on one typical core, including the read.
    pub fn estimate_cpu_seconds(&self) -> f64 {
        const READ_NANOSECONDS_PER_PIXEL: f64 = 0.3;
        let estimate_seconds = |branch: &Branch| {
            let nanoseconds: f64 =
                self.iterate_extractors(branch).map(|extractor| extractor.nanoseconds_per_pixel).sum();
            let pixel_count = branch.format.plane_sample_count(0) as f64;
            1e-9 * (READ_NANOSECONDS_PER_PIXEL + nanoseconds) * pixel_count
                + branch.estimate_conversion_seconds()
        };
        self.branches.iter().map(estimate_seconds).sum::<f64>() / self.subsample as f64
    }

    /// Estimates the scratch memory of one thread's CPU kernels.
    pub fn estimate_scratch_bytes(&self, distorted_count: usize) -> u64 {
        let estimate_bytes = |branch: &Branch| {
            let bytes_per_pair: f64 =
                self.iterate_extractors(branch).map(|extractor| extractor.scratch_bytes_per_pixel).sum();
            (bytes_per_pair / 2.0 * ((1 + distorted_count) * branch.format.plane_sample_count(0)) as f64)
                as u64
        };
        self.branches.iter().map(estimate_bytes).sum()
    }

    pub fn create_store(&self) -> ReorderingStore {
        let column_count = self.requests.last().map_or(0, |request| request.columns.end);
        ReorderingStore::new(column_count, self.passes.len())
    }

    /// Returns each pass's terms for the aggregates. A frame outside the report has none.
    pub fn compute_aggregate_terms(&self, frame_index: u64, outputs: &FrameOutputs) -> Vec<Vec<u64>> {
        let outputs = outputs
            .iter()
            .map(|output| output.as_ref().filter(|_| self.reported_frames.contains(&frame_index)));
        let terms = self
            .passes
            .iter()
            .zip(outputs)
            .map(|(pass, output)| Some(pass.compute_aggregate_terms(&output?.accumulators)));
        terms.map(Option::unwrap_or_default).collect()
    }

    /// Converts one frame's outputs into a value for each column, and writes any distortion maps.
    pub fn compute_frame_scores(&self, frame_index: u64, outputs: &FrameOutputs) -> Result<Vec<f64>> {
        for (pass, output) in self.passes.iter().zip(outputs) {
            let Some(output) = output else { continue };
            pass.validate_output(frame_index, &output.accumulators)?;
            pass.write_distortion_map(frame_index, &output.distortion_map)?;
        }
        let compute_scores = |request: &FeatureRequest| match &outputs[request.pass_index] {
            Some(output) => self.passes[request.pass_index]
                .compute_frame_scores(request.index_in_pass, &output.accumulators),
            None => vec![f64::NAN; request.columns.len()],
        };
        Ok(self.requests.iter().flat_map(compute_scores).collect())
    }
}

/// Merges the features that have the same extractor and key suffix.
fn merge_features(features: impl Iterator<Item = Feature>) -> Result<Vec<Feature>> {
    let mut merged: Vec<Feature> = Vec::new();
    for feature in features {
        let (name, suffix) = (feature.extractor.name, feature.options.format_key_suffix());
        match merged
            .iter_mut()
            .find(|known| known.extractor.name == name && known.options.format_key_suffix() == suffix)
        {
            Some(known) => known
                .options
                .merge(&feature.options)
                .map_err(|error| error.with_context(format!("feature {name}")))?,
            None => merged.push(feature),
        }
    }
    Ok(merged)
}

fn merge_requirements<'a>(passes: impl Iterator<Item = &'a Box<dyn Pass>>) -> InputRequirements {
    passes.map(|pass| pass.input_requirements()).fold(Default::default(), InputRequirements::union)
}

/// Adds a request for each of `features`, and one pass for each pass group among them.
fn add_passes(
    features: Vec<Feature>,
    format: Format,
    requests: &mut Vec<FeatureRequest>,
    passes: &mut Vec<Box<dyn Pass>>,
) -> Result<()> {
    let mut groups: Vec<(&Extractor, Vec<_>)> = Vec::new();
    for feature in features {
        let extractor = feature.extractor;
        let (Format { width, height, .. }, name, min_side) =
            (format, extractor.name, extractor.smallest_side);
        if width.min(height) < min_side {
            fail!(
                Unscorable,
                "{width}x{height} is too small for {name}, which needs at least {min_side}x{min_side}"
            );
        }
        let known_index = groups.iter().position(|(first, _)| first.pass_group == extractor.pass_group);
        let group_index = known_index.unwrap_or_else(|| {
            groups.push((extractor, Vec::new()));
            groups.len() - 1
        });
        let index_in_pass = groups[group_index].1.len();
        groups[group_index].1.push(feature.options.clone());
        let (keys, first_column) =
            (feature.list_keys(format.planes()), requests.last().map_or(0, |last| last.columns.end));
        let columns = first_column..first_column + keys.frame.len();
        requests.push(FeatureRequest {
            feature,
            keys,
            pass_index: passes.len() + group_index,
            index_in_pass,
            columns,
        });
    }
    for (extractor, options) in &groups {
        let pass = (extractor.create_pass)(options, format);
        passes.push(pass.map_err(|error| error.with_context(format!("feature {}", extractor.name)))?);
    }
    Ok(())
}
