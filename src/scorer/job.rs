//! The unit of work, and the interface of whatever executes it.

use std::sync::Arc;

use super::plan::{FrameOutputs, Plan};
use super::prepared_frame::PreparedFrame;
use crate::error::Result;

/// One reference frame, with the corresponding frame of each distorted video in one group.
pub struct Job {
    pub group_index: usize,
    pub frame_index: u64,
    /// For each pass of the group's plan, whether it runs.
    pub selected_passes: Vec<bool>,
    /// One for each branch of the plan.
    pub inputs: Vec<BranchInputs>,
}

pub struct BranchInputs {
    pub reference: Arc<PreparedFrame>,
    /// Earlier reference frames, the latest first.
    pub history: Vec<Arc<PreparedFrame>>,
    pub distorted: Vec<DistortedFrame>,
}

pub struct DistortedFrame {
    /// The index of its video within the group.
    pub stream_index: usize,
    pub frame: Arc<PreparedFrame>,
    /// The earlier frames of its video, the latest first.
    pub history: Vec<Arc<PreparedFrame>>,
}

/// Runs the passes of one plan, one job at a time, on one thread.
pub trait Executor: Send {
    /// Returns a result for each distorted frame. An error of the reference or of the device fails the whole call.
    fn execute(&mut self, plan: &Plan, job: &Job) -> Result<Vec<Result<FrameOutputs>>>;
}

/// Joins the results of all branches, each of which has the outputs of its own passes for each distorted frame.
pub fn join_branch_results(
    mut branch_results: impl Iterator<Item = Result<Vec<Result<FrameOutputs>>>>,
) -> Result<Vec<Result<FrameOutputs>>> {
    let first = branch_results.next().expect("a plan has a branch")?;
    branch_results.try_fold(first, |joined, results| {
        Ok(joined.into_iter().zip(results?).map(|(earlier, later)| Ok([earlier?, later?].concat())).collect())
    })
}
