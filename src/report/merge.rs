//! Joins the shards of a job into one report.

use std::ops::Range;
use std::path::Path;

use super::shard::ShardFile;
use super::{Report, Shard, collect_unique};
use crate::Backend;
use crate::error::{Result, fail};

/// Joins all shards of one job, given in any order, into the report of a single run.
///
/// Fails if a shard is missing, duplicated, damaged, or from another job.
pub fn merge(paths: &[impl AsRef<Path>]) -> Result<Report> {
    let read = |path: &Path| ShardFile::read(path).map_err(|error| error.with_context(path.display()));
    let mut files = paths.iter().map(|path| read(path.as_ref())).collect::<Result<Vec<_>>>()?;
    let Some(first) = files.iter().min_by_key(|file| file.report.frame_range.is_empty()) else {
        fail!(Usage, "there are no shards to merge")
    };
    files.iter().try_for_each(|file| validate_same_job(first, file))?;
    files.sort_by_key(|file| file.shard.index);
    validate_indices(&files)?;
    validate_frame_ranges(&files)?;

    let fallbacks = collect_unique(files.iter().flat_map(|file| file.report.provenance.fallbacks.clone()));
    let mut merged = files.into_iter().map(|file| file.report).reduce(Report::append).unwrap_or_default();
    merged.provenance.fallbacks = fallbacks;
    if merged.frames.is_empty() {
        fail!(Input, "the shards contain no scores");
    }
    Ok(merged)
}

fn validate_same_job(first: &ShardFile, file: &ShardFile) -> Result<()> {
    let (a, b) = (&first.report, &file.report);
    // `first` has frames if any shard does.
    let has_aggregates = !b.frame_range.is_empty();
    let mut properties = first.job.keys().chain(file.job.keys());
    let mismatch = if let Some(name) = properties.find(|&name| first.job.get(name) != file.job.get(name)) {
        let [expected, actual] = [first, file].map(|file| file.job.get(name).map_or("", String::as_str));
        format!("expected {name} {expected:?}, found {actual:?}")
    } else if file.shard.count != first.shard.count {
        format!("expected a shard count of {}, found {}", first.shard.count, file.shard.count)
    } else if !a.keys().eq(b.keys())
        || has_aggregates && !a.aggregates().map(|(key, _)| key).eq(b.aggregates().map(|(key, _)| key))
    {
        "their keys differ".into()
    } else if !a.aggregates.iter().zip(&b.aggregates).all(|((_, a), (_, b))| a.is_same_kind(b)) {
        "their aggregates are of different kinds".into()
    } else if a.size != b.size {
        "their frame sizes differ".into()
    } else {
        return Ok(());
    };
    fail!(
        Input,
        "{} is a shard of another job than {}: {mismatch}",
        file.path.display(),
        first.path.display()
    )
}

/// Fails unless `files`, which are sorted by index and not empty, have each index exactly once.
fn validate_indices(files: &[ShardFile]) -> Result<()> {
    let count = files[0].shard.count;
    if let Some([a, b]) = files.array_windows().find(|[a, b]| a.shard == b.shard) {
        fail!(
            Input,
            "shard {}/{count} is repeated: {} and {}",
            a.shard.index,
            a.path.display(),
            b.path.display()
        );
    }
    let missing_count = count as usize - files.len();
    if missing_count > 0 {
        let is_missing = |index: &u32| files.binary_search_by_key(index, |file| file.shard.index).is_err();
        let examples: Vec<_> =
            (1..=count).filter(is_missing).take(10).map(|index| format!("{index}/{count}")).collect();
        let verb = if missing_count == 1 { "is" } else { "are" };
        fail!(Input, "{missing_count} of {count} shards {verb} missing: {}", examples.join(", "));
    }
    Ok(())
}

/// Fails unless the frame ranges of `files`, in index order, are contiguous from frame 0 and split one clip evenly.
///
/// Shards divide an estimated frame count. If it was too high, the clip ends in an earlier shard and the rest are empty.
fn validate_frame_ranges(files: &[ShardFile]) -> Result<()> {
    let get_min_frame_count =
        |file: &ShardFile| file.shard.get_min_frame_count(file.report.frame_range.start);
    let frame_count = files.iter().map(get_min_frame_count).max().unwrap_or(0);
    let mut next_frame = 0;
    for ShardFile { path, shard: Shard { index, count }, report, .. } in files {
        let (path, range) = (path.display(), &report.frame_range);
        if !range.is_empty() {
            if range.start != next_frame {
                fail!(
                    Input,
                    "{path}: shard {index}/{count} starts at frame {}; expected frame {next_frame}",
                    range.start
                );
            }
            next_frame = range.end;
        }
    }
    for ShardFile { path, shard, frame_limit, report, .. } in files {
        let (range, expected) = (&report.frame_range, shard.get_frame_range(frame_count, *frame_limit));
        if range.start != expected.start || !(expected.start..=expected.end).contains(&range.end) {
            let (path, Shard { index, count }) = (path.display(), shard);
            fail!(
                Input,
                "{path}: frames {range:?} are not segment {index}/{count} of the clip that the shards divide"
            );
        }
    }
    Ok(())
}

impl Report {
    /// Appends `next`, which has the same keys and starts where `self` ends.
    fn append(mut self, next: Self) -> Self {
        if next.frame_range.is_empty() {
            return self;
        }
        if self.frame_range.is_empty() {
            self.aggregates = next.aggregates;
        } else {
            self.aggregates
                .iter_mut()
                .zip(next.aggregates)
                .for_each(|((_, sum), (_, next_sum))| sum.add(next_sum));
        }
        // The speed is that of one machine that scores the shards in sequence.
        let get_elapsed_seconds = |frames: &Range<u64>, fps: f64| {
            if frames.is_empty() { 0.0 } else { (frames.end - frames.start) as f64 / fps }
        };
        self.fps = next.frame_range.end as f64
            / (get_elapsed_seconds(&self.frame_range, self.fps)
                + get_elapsed_seconds(&next.frame_range, next.fps));
        self.frame_range.end = next.frame_range.end;
        self.frames.extend(next.frames);
        for ((_, scores), (_, next_scores)) in self.columns.iter_mut().zip(next.columns) {
            scores.extend(next_scores);
        }
        if next.placements.iter().any(|placement| placement.backend != Backend::Cpu) {
            self.placements = next.placements;
        }
        if self.skipped.is_empty() {
            self.skipped = next.skipped;
        }
        let provenance = &mut self.provenance;
        if !provenance.device.contains(&next.provenance.device) {
            provenance.device += &format!(" and {}", next.provenance.device);
        }
        if let Some((alignment, next_alignment)) =
            provenance.alignment.as_mut().zip(next.provenance.alignment)
        {
            alignment.slips.extend(next_alignment.slips);
        }
        self
    }
}
