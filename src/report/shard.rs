//! The shard file: the report of one segment of a clip.
//!
//! It is a JSON report at maximum precision, plus a `shard` member with the state that a report omits.

use std::collections::{BTreeMap, HashSet};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::reader::{self, ParsedScores};
use super::{Pooled, Provenance, Report};
use crate::error::{Error, Result, fail};
use crate::score::{Aggregate, SquaredErrorSum};
use crate::{ErrorKind, Placement, Setting, Skip};

/// The version of the `shard` member. A release reads every version up to its own.
const FORMAT_VERSION: u64 = 2;
/// Each alignment warning repeats the video's path, so an unlimited length would allow quadratic memory use.
const MAX_PATH_BYTES: usize = 4096;

/// The named properties that must be equal in all shards of a job.
pub(crate) type JobIdentity = BTreeMap<String, String>;

/// Segment `K` of `N`, parsed from `K/N`. `K` counts from 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Shard {
    pub(super) index: u32,
    pub(super) count: u32,
}

impl Shard {
    fn new(index: u32, count: u32) -> Option<Self> {
        (1..=count).contains(&index).then_some(Self { index, count })
    }

    /// Returns the shard's frame range. `frame_count` is an estimate, so the last shard extends to `frame_limit`.
    pub(crate) fn get_frame_range(self, frame_count: u64, frame_limit: u64) -> Range<u64> {
        let get_boundary = |index: u32| {
            (u128::from(frame_count.min(frame_limit)) * u128::from(index) / u128::from(self.count)) as u64
        };
        get_boundary(self.index - 1)..if self.index == self.count {
            frame_limit
        } else {
            get_boundary(self.index)
        }
    }

    /// Returns the smallest frame count for which the shard starts at `start_frame` or later.
    pub(super) fn get_min_frame_count(self, start_frame: u64) -> u64 {
        let divisor = u128::from(self.index - 1).max(1);
        (u128::from(start_frame) * u128::from(self.count)).div_ceil(divisor).try_into().unwrap_or(u64::MAX)
    }
}

impl FromStr for Shard {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let shard = text
            .split_once('/')
            .and_then(|(index, count)| Self::new(index.parse().ok()?, count.parse().ok()?));
        shard.ok_or_else(|| ErrorKind::Usage.because("expected K/N with K from 1 to N, such as 1/8"))
    }
}

/// The `shard` member. In version 1, each aggregate `A` is a bare [`SquaredErrorSum`].
#[derive(Serialize, Deserialize)]
pub(super) struct ShardMetadata<A = Aggregate> {
    version: u64,
    index: u32,
    count: u32,
    /// The half-open frame range.
    frames: [u64; 2],
    job: JobIdentity,
    size: [usize; 2],
    keys: Vec<String>,
    /// For each key, the frames whose `null` stands for each of [`INFINITIES`].
    infinite: BTreeMap<String, [Vec<u64>; 2]>,
    aggregates: Vec<(String, A)>,
}

const INFINITIES: [f64; 2] = [f64::INFINITY, f64::NEG_INFINITY];

impl ShardMetadata {
    /// Returns `None` if `report` is not a shard's.
    pub fn from_report(report: &Report) -> Option<Self> {
        let (Shard { index, count }, job) = report.shard.clone()?;
        let find_frames = |scores: &[f64], target: f64| -> Vec<u64> {
            report
                .frames
                .iter()
                .zip(scores)
                .filter(|(_, score)| **score == target)
                .map(|(frame, _)| *frame)
                .collect()
        };
        let infinite = (report.columns.iter())
            .filter(|(_, scores)| scores.iter().any(|score| score.is_infinite()))
            .map(|(key, scores)| (key.clone(), INFINITIES.map(|infinity| find_frames(scores, infinity))));
        Some(Self {
            version: FORMAT_VERSION,
            index,
            count,
            frames: [report.frame_range.start, report.frame_range.end],
            job,
            size: report.size,
            keys: report.keys().map(Into::into).collect(),
            infinite: infinite.collect(),
            aggregates: report.aggregates.clone(),
        })
    }
}

impl<A> ShardMetadata<A> {
    /// Parses the frame limit and the subsampling interval from the job's `frames` property.
    fn parse_frame_selection(&self) -> Option<(u64, u64)> {
        let (limit, interval) = self.job.get("frames")?.split_once(", listing one in ")?;
        let limit = if limit == "all" { u64::MAX } else { limit.parse().ok()? };
        Some((limit, interval.parse().ok().filter(|&interval| interval > 0)?))
    }

    /// Fails unless `frames` are exactly the multiples of `interval` in the shard's range.
    fn validate_frames(&self, frames: &[u64], interval: u64) -> Result<()> {
        let [start, end] = self.frames;
        let first = start.checked_next_multiple_of(interval).unwrap_or(end);
        // A report without keys lists no frames.
        let mut expected_frames =
            (first..end).step_by(interval as usize).take_while(|_| !self.keys.is_empty());
        for &frame in frames {
            match expected_frames.next() {
                Some(expected) if expected == frame => {}
                Some(expected) => fail!(Input, "expected frame {expected}, found frame {frame}"),
                None => fail!(Input, "unexpected frame {frame} at the end of its range {start}..{end}"),
            }
        }
        if let Some(expected) = expected_frames.next() {
            fail!(Input, "frame {expected} is missing");
        }
        Ok(())
    }

    /// Returns a score for each key and frame, with infinities restored. Fails if one is missing or has changed.
    fn restore_columns(&self, scores: ParsedScores) -> Result<Vec<(String, Vec<f64>)>> {
        let ParsedScores { frames, mut columns, pooled, .. } = scores;
        if frames.is_empty() {
            columns = self.keys.iter().map(|key| (key.clone(), Vec::new())).collect();
        }
        if !columns.iter().map(|(key, _)| key).eq(&self.keys)
            || !pooled.iter().map(|(key, _)| key).eq(&self.keys)
        {
            fail!(Input, "the keys of its scores differ from those in its shard member");
        }
        let mut restored = Vec::new();
        for ((key, column), (_, methods)) in columns.into_iter().zip(pooled) {
            if column.len() != frames.len() {
                fail!(Input, "{key} is missing from {} of its frames", frames.len() - column.len());
            }
            let mut scores: Vec<_> = column.into_iter().map(|(_, score)| score).collect();
            for (infinite_frames, infinity) in self.infinite.get(&key).into_iter().flatten().zip(INFINITIES) {
                for frame in infinite_frames {
                    let Ok(index) = frames.binary_search(frame) else {
                        fail!(Input, "frame {frame} is missing")
                    };
                    scores[index] = infinity;
                }
            }
            // The mean is stored at maximum precision, so it is a checksum of the column.
            let mean = Pooled::new(&scores).mean;
            let is_equal = |stored: f64| stored == mean || stored.is_nan() && !mean.is_finite();
            if !methods.iter().any(|(method, stored)| method == "mean" && is_equal(*stored)) {
                fail!(Input, "the per-frame scores of {key} do not have the stored mean");
            }
            restored.push((key, scores));
        }
        Ok(restored)
    }

    fn validate_provenance(&self, provenance: &Provenance) -> Result<()> {
        let mut unused_keys: HashSet<_> = self.keys.iter().collect();
        if let Some(model) = provenance.models.iter().find(|model| !unused_keys.remove(&model.name)) {
            fail!(Input, "the scores of the model {} are missing", model.name);
        }
        if provenance.distorted.as_ref().is_some_and(|input| input.path.len() > MAX_PATH_BYTES) {
            fail!(Input, "the distorted video's path is longer than {MAX_PATH_BYTES} bytes");
        }
        Ok(())
    }
}

/// A shard that has been read and found consistent in itself.
pub(super) struct ShardFile {
    pub path: PathBuf,
    pub shard: Shard,
    pub job: JobIdentity,
    /// `u64::MAX` if the job has no limit.
    pub frame_limit: u64,
    pub report: Report,
}

/// The members of a shard file other than its scores.
#[derive(Deserialize)]
struct ShardDocument<A> {
    fps: Option<f64>,
    feature_backends: Vec<Placement>,
    skipped: Vec<Skip>,
    provenance: Provenance,
    shard: ShardMetadata<A>,
}

fn parse_format_version(text: &str) -> Result<u64> {
    #[derive(Deserialize)]
    struct Document {
        shard: Option<VersionMember>,
    }
    #[derive(Deserialize)]
    struct VersionMember {
        version: u64,
    }
    match reader::parse_json::<Document>(text)?.shard {
        None => Err(ErrorKind::Input
            .because("the report is not a shard")
            .with_advice(|name| format!("create shards with {}", name(Setting::Shard)))),
        Some(VersionMember { version: version @ 1..=FORMAT_VERSION }) => Ok(version),
        Some(VersionMember { version }) => {
            fail!(
                Input,
                "unsupported shard format version {version}: the maximum is {FORMAT_VERSION}; upgrade vmaf"
            )
        }
    }
}

impl ShardFile {
    pub fn read(path: &Path) -> Result<Self> {
        let text = reader::read_text(path)?;
        match parse_format_version(&text)? {
            1 => Self::parse::<SquaredErrorSum>(path, &text),
            _ => Self::parse::<Aggregate>(path, &text),
        }
    }

    fn parse<A: DeserializeOwned + Into<Aggregate>>(path: &Path, text: &str) -> Result<Self> {
        Self::new(path, reader::parse_json::<ShardDocument<A>>(text)?, ParsedScores::from_json(text)?)
            .map_err(|error| error.with_context("damaged shard").with_advice(|_| "score it again".into()))
    }

    fn new(path: &Path, document: ShardDocument<impl Into<Aggregate>>, scores: ParsedScores) -> Result<Self> {
        let ShardDocument { fps, feature_backends, skipped, provenance, shard: metadata } = document;
        let Some(shard) = Shard::new(metadata.index, metadata.count) else {
            fail!(Input, "invalid index {}/{}", metadata.index, metadata.count);
        };
        let Some((frame_limit, interval)) = metadata.parse_frame_selection() else {
            fail!(Input, "its job has no valid frames property");
        };
        metadata.validate_frames(&scores.frames, interval)?;
        metadata.validate_provenance(&provenance)?;
        let report = Report {
            size: metadata.size,
            fps: fps.unwrap_or(0.0),
            frame_range: metadata.frames[0]..metadata.frames[1],
            frames: scores.frames.clone(),
            columns: metadata.restore_columns(scores)?,
            aggregates: metadata.aggregates.into_iter().map(|(key, sum)| (key, sum.into())).collect(),
            placements: feature_backends,
            skipped,
            provenance,
            ..Report::default()
        };
        Ok(Self { path: path.into(), shard, job: metadata.job, frame_limit, report })
    }
}
