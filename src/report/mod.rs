//! The scores of a clip, and their output formats.

mod alignment;
mod bd_rate;
mod compare;
mod html;
mod images;
mod json;
mod merge;
mod metric;
mod number;
mod placement;
mod provenance;
mod rate_curve;
mod reader;
mod shard;
mod summary;
mod table;
mod text;
mod worst;
mod xml;

use std::collections::HashSet;
use std::io::{self, Write};
use std::ops::Range;
use std::sync::Arc;

pub(crate) use alignment::format_frame_count;
pub use alignment::{Align, Slip};
pub use bd_rate::{BdComparison, BdDelta};
pub use compare::{Comparison, Gap};
pub use html::write_html;
pub use images::{MAX_PREVIEW_BYTES, RgbImage, WorstFrame};
pub use merge::merge;
pub use metric::direction;
pub use number::Precision;
pub use placement::{Placement, Skip};
pub use provenance::{Alignment, ColorTags, Conversion, Input, ModelUsed, Provenance};
pub(crate) use shard::JobIdentity;
pub use shard::Shard;
pub use summary::{Summary, SummaryMetric, SummaryRow};
pub use table::{Table, clock};
pub use worst::Stretch;

use crate::model::Model;
use crate::score::{Aggregate, pooling};
pub use crate::score::{Pool, Pooled};

const VERSION: &str = env!("CARGO_PKG_VERSION");

/// An output format. Each matches libvmaf's.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Layout {
    /// Frames, pooled scores and aggregates.
    #[default]
    Xml,
    /// Frames, pooled scores and aggregates, then backends and provenance.
    Json,
    /// One row per frame.
    Csv,
    /// One MicroDVD subtitle per frame.
    Sub,
}

/// What XML and JSON say about their origin.
#[derive(Clone, Copy)]
struct Style<'a> {
    version: &'a str,
    has_provenance: bool,
}

/// The scores of one clip.
#[derive(Clone, Debug, Default)]
pub struct Report {
    pub(crate) size: [usize; 2],
    pub(crate) fps: f64,
    /// The range of frames that was scored.
    pub(crate) frame_range: Range<u64>,
    /// The frames of `covered` that remain after subsampling.
    pub(crate) frames: Vec<u64>,
    /// Each key, with a value for each of `frames`.
    pub(crate) columns: Vec<(String, Vec<f64>)>,
    pub(crate) aggregates: Vec<(String, Aggregate)>,
    /// The pooling methods that were requested, other than the mean.
    pub(crate) pooling_methods: Vec<Pool>,
    pub(crate) placements: Vec<Placement>,
    pub(crate) skipped: Vec<Skip>,
    pub(crate) provenance: Provenance,
    /// The presentation time of each frame of a distorted encode, in seconds.
    pub(crate) presentation_times: Vec<f64>,
    /// The frame of the report that `presentation_times` starts with.
    pub(crate) first_timed_frame: u64,
    pub(crate) shard: Option<(Shard, JobIdentity)>,
    pub(crate) previews: Vec<Arc<images::Preview>>,
}

impl Report {
    /// The numbers of the listed frames, from 0.
    pub fn frames(&self) -> &[u64] {
        &self.frames
    }

    /// The per-frame keys, in the order in which they are written.
    pub fn keys(&self) -> impl Iterator<Item = &str> {
        self.columns.iter().map(|(key, _)| key.as_str())
    }

    /// The score of `key` for each listed frame.
    pub fn scores(&self, key: &str) -> Option<&[f64]> {
        self.columns.iter().find(|(known, _)| known == key).map(|(_, values)| values.as_slice())
    }

    /// The scores of `key`, pooled over all listed frames.
    pub fn pooled(&self, key: &str) -> Option<Pooled> {
        self.scores(key).map(Pooled::new)
    }

    /// Removes the scores of `model`, but not those of its features.
    pub fn remove_model(&mut self, model: &Model) {
        let keys = model.keys();
        self.columns.retain(|(key, _)| !keys.contains(key));
        self.provenance.models.retain(|used| used.name != model.name());
    }

    /// Adds pooling methods for tables. Those other than the default four are also written after them.
    pub fn add_pools(&mut self, pools: &[Pool]) {
        for &pool in pools.iter().filter(|&&pool| pool != Pool::MEAN) {
            if !self.pooling_methods.contains(&pool) {
                self.pooling_methods.push(pool);
            }
        }
    }

    /// The name and result for `key` of each pooling method from [`Self::add_pools`].
    pub fn added_pools(&self, key: &str) -> Vec<(String, f64)> {
        pooling::apply_methods(&self.pooling_methods, self.scores(key).unwrap_or_default())
    }

    /// The keys of the models, then those of the explicitly requested features.
    pub fn headline_keys(&self) -> Vec<&str> {
        let Provenance { models, feature_keys, .. } = &self.provenance;
        let feature_keys: HashSet<_> = feature_keys.iter().map(String::as_str).collect();
        let requested_keys = self.keys().filter(|key| feature_keys.contains(key));
        models.iter().map(|model| model.name.as_str()).chain(requested_keys).collect()
    }

    /// The inputs, models, build and device that produced it.
    pub fn provenance(&self) -> &Provenance {
        &self.provenance
    }

    /// The distorted video's path as it was given.
    pub fn name(&self) -> &str {
        self.provenance.distorted.as_ref().map_or("the distorted video", |input| &input.path)
    }

    /// The scores that belong to the whole clip, such as `apsnr_y`.
    pub fn aggregates(&self) -> impl Iterator<Item = (&str, f64)> {
        self.aggregates.iter().map(|(key, value)| (key.as_str(), value.compute_score()))
    }

    /// The score of the whole clip for `key`: its aggregate, or else the mean over the listed frames.
    pub fn get_clip_score(&self, key: &str) -> Option<f64> {
        let aggregate = self.aggregates().find(|(known, _)| *known == key).map(|(_, score)| score);
        aggregate.or_else(|| Some(self.pooled(key)?.mean))
    }

    /// The aggregates whose keys have no per-frame scores.
    pub fn iterate_clip_only_scores(&self) -> impl Iterator<Item = (&str, f64)> {
        self.aggregates().filter(|(key, _)| self.scores(key).is_none())
    }

    /// The backend that computed each feature.
    pub fn placements(&self) -> &[Placement] {
        &self.placements
    }

    /// Frames scored per second of wall time.
    pub fn fps(&self) -> f64 {
        self.fps
    }

    /// Writes the report. `out` should be buffered. A shard's JSON always has maximum precision.
    pub fn write(&self, out: &mut dyn Write, layout: Layout, precision: Precision) -> io::Result<()> {
        self.write_styled(out, layout, precision, Style { version: VERSION, has_provenance: true })
    }

    /// Writes only what libvmaf would, without backends and provenance, and with `version` as the writer's version.
    pub fn write_as_libvmaf(&self, out: &mut dyn Write, layout: Layout, version: &str) -> io::Result<()> {
        self.write_styled(out, layout, Precision::Legacy, Style { version, has_provenance: false })
    }

    fn write_styled(
        &self,
        out: &mut dyn Write,
        layout: Layout,
        precision: Precision,
        style: Style,
    ) -> io::Result<()> {
        match layout {
            Layout::Xml => xml::write(self, out, precision, style),
            Layout::Json => json::write(self, out, precision, style),
            Layout::Csv => text::write_csv(self, out, precision),
            Layout::Sub => text::write_sub(self, out, precision),
        }
    }

    /// Each frame that has any score, with its scores in the order of the keys.
    fn rows(&self) -> impl Iterator<Item = (u64, impl Iterator<Item = f64>)> {
        let frames = self.frames.iter().enumerate().filter(|_| !self.columns.is_empty());
        frames.map(|(row, &frame)| (frame, self.columns.iter().map(move |(_, values)| values[row])))
    }

    /// The default four, then the others that were added.
    fn list_pooling_methods(&self) -> Vec<Pool> {
        Pool::DEFAULT_METHODS
            .into_iter()
            .chain(self.pooling_methods.iter().copied().filter(|pool| !pool.is_default()))
            .collect()
    }

    fn pool_columns(&self) -> impl Iterator<Item = (&str, Vec<(String, f64)>)> {
        let methods = self.list_pooling_methods();
        self.columns.iter().map(move |(key, values)| (key.as_str(), pooling::apply_methods(&methods, values)))
    }
}

/// Collects the first occurrence of each of `lines`, in order.
fn collect_unique(lines: impl Iterator<Item = String>) -> Vec<String> {
    let mut seen = HashSet::new();
    lines.filter(|line| seen.insert(line.clone())).collect()
}

/// Escapes as `_xHHHH_` each character for which `is_allowed(byte_offset, character)` is false, for formats that cannot
/// quote names.
fn escape_name(name: &str, is_allowed: impl Fn(usize, char) -> bool) -> String {
    let starts_with_escape = |rest: &str| {
        rest.strip_prefix("_x")
            .and_then(|rest| rest.get(..4))
            .is_some_and(|code| code.chars().all(|c| c.is_ascii_hexdigit()))
    };
    let escape_character = |(offset, c): (usize, char)| {
        if is_allowed(offset, c) && !starts_with_escape(&name[offset..]) {
            c.to_string()
        } else {
            format!("_x{:04X}_", u32::from(c))
        }
    };
    name.char_indices().map(escape_character).collect()
}

/// The inverse of [`escape_name`].
fn unescape_name(name: &str) -> String {
    let (mut unescaped, mut rest) = (String::new(), name);
    while let Some((before, after)) = rest.split_once("_x") {
        let is_code_point = |(digits, _): &(&str, &str)| (4..=6).contains(&digits.len());
        let character = after.split_once('_').filter(is_code_point).and_then(|(digits, after)| {
            Some((char::from_u32(u32::from_str_radix(digits, 16).ok()?)?, after))
        });
        unescaped += before;
        unescaped += &character.map_or("_x".into(), |(character, _)| character.to_string());
        rest = character.map_or(after, |(_, after)| after);
    }
    unescaped + rest
}
