//! Executes jobs on the calling thread.

use super::job::{Executor, Job, join_branch_results};
use super::plan::{FrameOutputs, Plan};
use crate::error::Result;
use crate::feature::{CpuKernel, PassInput};
use crate::picture::Planes;
use crate::simd::Level;

/// One thread's kernels, with their scratch memory.
pub struct CpuExecutor {
    level: Level,
    kernels: Vec<Box<dyn CpuKernel>>,
}

impl CpuExecutor {
    pub fn new(plan: &Plan, level: Level) -> Self {
        Self { level, kernels: plan.passes.iter().map(|pass| pass.create_cpu_kernel(level)).collect() }
    }

    fn execute_branch(
        &mut self,
        plan: &Plan,
        job: &Job,
        branch_index: usize,
    ) -> Result<Vec<Result<FrameOutputs>>> {
        let (branch, inputs) = (&plan.branches[branch_index], &job.inputs[branch_index]);
        let (requirements, level) = (plan.get_requirements(branch, &job.selected_passes), self.level);
        let [uses_reference, uses_distorted] = requirements.plane_counts().map(|plane_count| plane_count > 0);
        let no_planes = Planes::from_packed(branch.format, &[]);
        let reference = if uses_reference { inputs.reference.get_planes(level)? } else { no_planes };
        let history = inputs.history.iter().take(requirements.history).map(|frame| frame.get_planes(level));
        let history = history.collect::<Result<Vec<_>>>()?;

        // `distorted` holds only the frames that could be read, in the order of the successful results.
        let (mut distorted, mut distorted_history, mut results) = (Vec::new(), Vec::new(), Vec::new());
        for entry in &inputs.distorted {
            let previous = entry.history.iter().take(requirements.distorted_history);
            let previous = previous.map(|frame| frame.get_planes(level)).collect::<Result<Vec<_>>>();
            results.push(previous.and_then(|previous| {
                distorted.push(if uses_distorted { entry.frame.get_planes(level)? } else { no_planes });
                distorted_history.push(previous);
                Ok(vec![None; branch.passes.len()])
            }));
        }
        for pass_index in branch.passes.clone() {
            let (pass, kernel) = (&plan.passes[pass_index], &mut self.kernels[pass_index]);
            if !job.selected_passes[pass_index] || distorted.is_empty() {
                continue;
            }
            let input = PassInput {
                frame_index: job.frame_index,
                reference,
                history: &history[..history.len().min(pass.input_requirements().history)],
                distorted: &distorted,
                distorted_history: &distorted_history,
            };
            let outputs = kernel.compute_outputs(&input, pass.accumulator_count());
            for (frame_outputs, output) in results.iter_mut().flatten().zip(outputs) {
                frame_outputs[pass_index - branch.passes.start] = Some(output);
            }
        }
        Ok(results)
    }
}

impl Executor for CpuExecutor {
    fn execute(&mut self, plan: &Plan, job: &Job) -> Result<Vec<Result<FrameOutputs>>> {
        join_branch_results((0..plan.branches.len()).map(|index| self.execute_branch(plan, job, index)))
    }
}
