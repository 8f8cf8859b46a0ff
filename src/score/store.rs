//! One distorted video's scores, by column and frame index.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;
use std::time::Duration;

/// What the passes computed for one frame.
pub struct FrameScores {
    /// One value for each column, with NaN where the pass did not run.
    pub values: Vec<f64>,
    /// The aggregate terms of each pass, which are empty where it did not run or the frame is not reported.
    pub aggregate_terms: Vec<Vec<u64>>,
    pub timestamp: Option<Duration>,
}

/// Accepts frames in any order, and exposes those that have no gap before them. Every lookup takes constant time.
#[derive(Clone)]
pub struct ScoreStore {
    frames: Range<u64>,
    /// Each has a value for every frame of `frames`.
    columns: Vec<Vec<f64>>,
    /// The aggregate terms of each pass, summed over `frames`.
    aggregate_totals: Vec<Vec<u128>>,
    /// In seconds, for the leading frames that have one.
    timestamps: Vec<f64>,
    /// Scores that the caller computed, by key in order of first import, and by frame index.
    imported: Vec<(String, HashMap<u64, f64>)>,
    imported_key_indices: HashMap<String, usize>,
}

/// A [`ScoreStore`] with the frames that finished before an earlier one.
pub struct ReorderingStore {
    pub store: ScoreStore,
    pending_frames: BTreeMap<u64, FrameScores>,
}

impl ReorderingStore {
    pub fn new(column_count: usize, pass_count: usize) -> Self {
        let store = ScoreStore {
            frames: 0..0,
            columns: vec![Vec::new(); column_count],
            aggregate_totals: vec![Vec::new(); pass_count],
            timestamps: Vec::new(),
            imported: Vec::new(),
            imported_key_indices: HashMap::new(),
        };
        Self { store, pending_frames: BTreeMap::new() }
    }

    /// Sets the index of the first frame, before any is inserted.
    pub fn set_first_frame(&mut self, frame_index: u64) {
        self.store.frames = frame_index..frame_index;
    }

    pub fn insert(&mut self, frame_index: u64, scores: FrameScores) {
        self.pending_frames.insert(frame_index, scores);
        while let Some(scores) = self.pending_frames.remove(&self.store.frames.end) {
            self.store.append(scores);
        }
    }
}

impl ScoreStore {
    fn append(&mut self, scores: FrameScores) {
        if self.timestamps.len() as u64 == self.frames.end - self.frames.start {
            self.timestamps.extend(scores.timestamp.map(|timestamp| timestamp.as_secs_f64()));
        }
        self.frames.end += 1;
        self.columns.iter_mut().zip(scores.values).for_each(|(column, value)| column.push(value));
        for (totals, terms) in self.aggregate_totals.iter_mut().zip(scores.aggregate_terms) {
            totals.resize(totals.len().max(terms.len()), 0);
            totals.iter_mut().zip(terms).for_each(|(total, value)| *total += u128::from(value));
        }
    }

    /// The consecutive frames that have been scored.
    pub fn frames(&self) -> Range<u64> {
        self.frames.clone()
    }

    /// Each column starts at the first of [`Self::frames`].
    pub fn columns(&self) -> &[Vec<f64>] {
        &self.columns
    }

    pub fn aggregate_totals(&self, pass_index: usize) -> &[u128] {
        &self.aggregate_totals[pass_index]
    }

    pub fn timestamps(&self) -> &[f64] {
        &self.timestamps
    }

    pub fn import_score(&mut self, key: &str, frame_index: u64, score: f64) {
        let key_index = *self.imported_key_indices.entry(key.into()).or_insert(self.imported.len());
        if key_index == self.imported.len() {
            self.imported.push((key.into(), HashMap::new()));
        }
        self.imported[key_index].1.insert(frame_index, score);
    }

    /// The imported scores of `key` by frame index, if there are any.
    pub fn get_imported_scores(&self, key: &str) -> Option<&HashMap<u64, f64>> {
        self.imported_key_indices.get(key).map(|&key_index| &self.imported[key_index].1)
    }

    /// Each imported key with its scores, in order of first import.
    pub fn imported(&self) -> impl Iterator<Item = (&str, &HashMap<u64, f64>)> {
        self.imported.iter().map(|(key, scores)| (key.as_str(), scores))
    }
}
