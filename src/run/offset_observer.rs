//! Checks the temporal alignment of one distorted video while it is scored.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;

use crate::alignment::{DetectedOffsets, OffsetTracker};
use crate::error::Result;
use crate::input::{FrameMapping, OffsetPolicy, StreamPairInfo};
use crate::picture::{Fingerprint, FingerprintGrid};
use crate::report::{Report, Slip};
use crate::scorer::plan::Plan;
use crate::scorer::{PreparedFrame, StreamObserver};

/// The scoring time per pixel from which a medium or a dense fingerprint adds about 3% or less.
const MIN_MEDIUM_GRID_SECONDS: f64 = 3e-9;
const MIN_DENSE_GRID_SECONDS: f64 = 6e-9;

struct TrackingState {
    tracker: OffsetTracker,
    next_frame: u64,
    /// The reference and distorted fingerprints of frames that finished before `next_frame`, or `None` for a repeat.
    pending_frames: BTreeMap<u64, Option<[Arc<Fingerprint>; 2]>>,
}

pub struct OffsetObserver {
    state: Mutex<TrackingState>,
    policy: OffsetPolicy,
    mapping: FrameMapping,
    first_frame: u64,
    grid: FingerprintGrid,
}

/// Returns the densest grid whose cost is small relative to that of `plan`.
fn select_grid(pair: &StreamPairInfo, plan: &Plan) -> FingerprintGrid {
    let seconds_per_pixel = plan.estimate_cpu_seconds() / plan.format.plane_sample_count(0) as f64;
    let videos = pair
        .streams
        .each_ref()
        .map(|input| (input.adapter.adapt_format(input.format), input.adapter.preprocessing));
    if seconds_per_pixel >= MIN_DENSE_GRID_SECONDS {
        FingerprintGrid::create_dense(plan.format.height)
    } else if seconds_per_pixel < MIN_MEDIUM_GRID_SECONDS && FingerprintGrid::supports_pixel_runs(videos) {
        FingerprintGrid::PixelRuns
    } else {
        FingerprintGrid::MEDIUM
    }
}

impl OffsetObserver {
    pub fn new(pair: &StreamPairInfo, plan: &Plan) -> Self {
        let first_frame = pair.first_read_index;
        let state = TrackingState {
            tracker: OffsetTracker::default(),
            next_frame: first_frame,
            pending_frames: BTreeMap::new(),
        };
        Self {
            state: Mutex::new(state),
            policy: pair.offset_policy.clone(),
            mapping: pair.mapping.clone(),
            first_frame,
            grid: select_grid(pair, plan),
        }
    }

    fn check_offsets(&self, offsets: &DetectedOffsets) -> Result<()> {
        let mut slip = offsets.slips.first().copied();
        if self.first_frame == 0 {
            self.policy.check_start_offset(offsets.start_offset)?;
        } else if !self.policy.accepts_start_offset {
            // A shard that starts at an offset follows a slip in an earlier shard.
            slip = offsets.start_offset.map(|offset| Slip { frame: 0, offset }).or(slip);
        }
        slip.map_or(Ok(()), |slip| {
            let mut tracked_frames = (self.first_frame..).filter(|&index| !self.mapping.is_repeat(index));
            let frame = tracked_frames.nth(slip.frame as usize).unwrap_or(self.first_frame);
            Err(self.policy.create_slip_error(Slip { frame, ..slip }))
        })
    }
}

impl StreamObserver for OffsetObserver {
    fn observe_frames(
        &self,
        frame_index: u64,
        reference: &PreparedFrame,
        distorted: &PreparedFrame,
    ) -> Result<()> {
        let grid = self.grid.adapt_to_frames([&reference.frame, &distorted.frame]);
        let fingerprints = match self.mapping.is_repeat(frame_index) {
            true => None,
            false => Some([reference.get_fingerprint(grid)?, distorted.get_fingerprint(grid)?]),
        };
        let state = &mut *self.state.lock();
        state.pending_frames.insert(frame_index, fingerprints);
        while let Some(fingerprints) = state.pending_frames.remove(&state.next_frame) {
            if let Some([reference, distorted]) = fingerprints {
                state.tracker.push(Some(reference), Some(distorted));
            }
            state.next_frame += 1;
        }
        self.check_offsets(state.tracker.detected_offsets())
    }

    /// An accepted start offset is reported as an offset change at the first frame.
    fn annotate_report(&self, report: &mut Report) -> Result<()> {
        let tracker = self.state.lock().tracker.clone();
        let offsets = tracker.evaluate_all_frames(true);
        self.check_offsets(&offsets)?;
        let start_offset = offsets.start_offset.filter(|_| report.frame_range.contains(&0));
        if let Some(alignment) = &mut report.provenance.alignment {
            alignment.slips.extend(start_offset.map(|offset| Slip { frame: 0, offset }));
        }
        Ok(())
    }
}
