//! Turns one group's frames into self-contained jobs, by attaching the earlier frames that the passes read.

use std::ops::Range;
use std::sync::Arc;

use super::branch::Branch;
use super::job::{BranchInputs, DistortedFrame, Job};
use super::plan::Plan;
use super::prepared_frame::{InputPipeline, PreparedFrame};
use crate::error::Result;
use crate::feature::InputRequirements;
use crate::picture::{Format, Frame, Preprocessing};

/// Each pipeline retains its buffers, so a video whose format keeps changing must not accumulate them.
const MAX_CACHED_PIPELINES: usize = 2;

/// The most recently used pipelines of one video, the latest first.
#[derive(Clone, Default)]
struct PipelineCache(Vec<Arc<InputPipeline>>);

impl PipelineCache {
    /// `side` is 0 for the reference and 1 for a distorted video.
    fn get_pipeline(
        &mut self,
        branch: &Branch,
        side: usize,
        format: Format,
        preprocessing: Preprocessing,
    ) -> Result<&Arc<InputPipeline>> {
        let is_match = |pipeline: &Arc<InputPipeline>| {
            (pipeline.chain.input_format, pipeline.chain.preprocessing) == (format, preprocessing)
        };
        match self.0.iter().position(is_match) {
            Some(index) => self.0[..=index].rotate_right(1),
            None => {
                self.0.insert(0, InputPipeline::new(branch.create_chain(side, format, preprocessing)?));
                self.0.truncate(MAX_CACHED_PIPELINES);
            }
        }
        Ok(&self.0[0])
    }

    fn prepare(&mut self, branch: &Branch, side: usize, frame: &Frame) -> Result<Arc<PreparedFrame>> {
        let pipeline = self.get_pipeline(branch, side, frame.format, frame.preprocessing)?;
        frame.validate_layout(pipeline.chain.input_planes())?;
        Ok(PreparedFrame::new(frame.clone(), pipeline))
    }
}

/// The pipelines and the earlier frames of one branch.
#[derive(Clone)]
struct BranchHistory {
    reference_pipelines: PipelineCache,
    distorted_pipelines: Vec<PipelineCache>,
    /// The latest first.
    references: Vec<Arc<PreparedFrame>>,
    distorted: Vec<Vec<Arc<PreparedFrame>>>,
}

impl BranchHistory {
    /// Returns the inputs without their earlier frames.
    fn prepare_inputs(
        &mut self,
        branch: &Branch,
        frame_index: u64,
        reference: &Frame,
        distorted: &[(usize, Frame)],
    ) -> Result<BranchInputs> {
        for (target, (_, frame)) in
            branch.target.iter().flat_map(|target| std::iter::repeat(target).zip(distorted))
        {
            let checked = target.check_colors(
                [reference.format.color, frame.format.color],
                ["the reference", "the distorted video"],
            );
            checked.map_err(|error| error.with_context(format!("frame {frame_index}")))?;
        }
        let reference = self.reference_pipelines.prepare(branch, 0, reference);
        let reference =
            reference.map_err(|error| error.with_context(format!("reference frame {frame_index}")))?;
        let prepare = |&(stream_index, ref frame): &(usize, Frame)| {
            let frame = self.distorted_pipelines[stream_index].prepare(branch, 1, frame);
            let frame =
                frame.map_err(|error| error.with_context(format!("distorted frame {frame_index}")))?;
            Ok(DistortedFrame { stream_index, frame, history: Vec::new() })
        };
        Ok(BranchInputs {
            reference,
            history: Vec::new(),
            distorted: distorted.iter().map(prepare).collect::<Result<_>>()?,
        })
    }

    /// Attaches the earlier frames to `inputs`, and retains those of its frames that later jobs read.
    fn exchange_frames(&mut self, requirements: InputRequirements, inputs: &mut BranchInputs) {
        let exchange = |retained: &mut Vec<_>, frame: &Arc<PreparedFrame>, count: usize| {
            let history = retained.clone();
            retained.insert(0, frame.clone());
            retained.truncate(count);
            history
        };
        for DistortedFrame { stream_index, frame, history } in &mut inputs.distorted {
            *history = exchange(&mut self.distorted[*stream_index], frame, requirements.distorted_history);
        }
        inputs.history = exchange(&mut self.references, &inputs.reference, requirements.history);
    }
}

pub struct FrameHistory {
    group_index: usize,
    /// The indices of the frames submitted so far.
    pub submitted_frames: Range<u64>,
    branches: Vec<BranchHistory>,
}

impl FrameHistory {
    pub fn new(group_index: usize, plan: &Plan, stream_count: usize) -> Self {
        let branch = BranchHistory {
            reference_pipelines: PipelineCache::default(),
            distorted_pipelines: vec![PipelineCache::default(); stream_count],
            references: Vec::new(),
            distorted: vec![Vec::new(); stream_count],
        };
        Self { group_index, submitted_frames: 0..0, branches: vec![branch; plan.branches.len()] }
    }

    /// `distorted` has a frame, with its stream index, for each video that has not ended. An error changes nothing.
    pub fn create_job(
        &mut self,
        plan: &Plan,
        frame_index: u64,
        reference: Frame,
        distorted: Vec<(usize, Frame)>,
    ) -> Result<Job> {
        let histories = self.branches.iter_mut().zip(&plan.branches);
        let inputs = histories
            .map(|(history, branch)| history.prepare_inputs(branch, frame_index, &reference, &distorted));
        let mut inputs = inputs.collect::<Result<Vec<_>>>()?;
        for ((history, branch), inputs) in self.branches.iter_mut().zip(&plan.branches).zip(&mut inputs) {
            history.exchange_frames(branch.requirements, inputs);
        }
        let first_frame =
            if self.submitted_frames.is_empty() { frame_index } else { self.submitted_frames.start };
        self.submitted_frames = first_frame..frame_index + 1;
        let selected_passes = plan.select_passes(first_frame, frame_index);
        Ok(Job { group_index: self.group_index, frame_index, selected_passes, inputs })
    }

    /// Releases the retained frames, at the end of the video.
    pub fn release_frames(&mut self) {
        for branch in &mut self.branches {
            branch.references.clear();
            branch.distorted.fill(Vec::new());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::picture::{Chroma, Scaler};

    #[test]
    fn only_the_most_recently_used_pipelines_are_retained() {
        let format = Format::new(8, 8, Chroma::Mono, 8).unwrap();
        let (plan, mut cache) =
            (Plan::new(&[], &["psnr".parse().unwrap()], format, 1).unwrap(), PipelineCache::default());
        let preprocessing = Preprocessing { scaler: Some(Scaler::default()), ..Preprocessing::default() };
        let pipelines = [4, 5, 4, 6].map(|width| {
            Arc::downgrade(
                cache.get_pipeline(&plan.branches[0], 1, Format { width, ..format }, preprocessing).unwrap(),
            )
        });
        assert!(pipelines[0].ptr_eq(&pipelines[2]));
        assert_eq!(pipelines.map(|pipeline| pipeline.strong_count()), [1, 0, 1, 1]);
    }
}
