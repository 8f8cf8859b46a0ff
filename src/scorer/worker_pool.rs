//! Threads that take jobs from one bounded queue. A thread starts only when there is a job for it.

use std::sync::Arc;
use std::thread::JoinHandle;

use crossbeam_channel::{Receiver, Sender};

use super::job::{Executor, Job};
use super::state::SharedState;
use crate::error::Result;
use crate::platform;

/// Creates an executor for the group of the given index.
type ExecutorFactory = dyn Fn(usize) -> Result<Box<dyn Executor>> + Send + Sync;

/// What one thread owns.
struct WorkerContext {
    /// One for each group, created for its first job.
    executors: Vec<Option<Box<dyn Executor>>>,
    create_executor: Arc<ExecutorFactory>,
    state: Arc<SharedState>,
}

impl WorkerContext {
    fn new(state: &Arc<SharedState>, create_executor: Arc<ExecutorFactory>) -> Self {
        Self { executors: state.groups.iter().map(|_| None).collect(), create_executor, state: state.clone() }
    }

    fn run_job(&mut self, job: Job) {
        let slot = &mut self.executors[job.group_index];
        self.state.complete_job(job, |plan, job| {
            // It is taken out of its slot, so that a panic discards it.
            let mut executor = slot.take().map_or_else(|| (self.create_executor)(job.group_index), Ok)?;
            let results = executor.execute(plan, job);
            *slot = Some(executor);
            results
        });
    }
}

pub struct WorkerPool {
    /// `None` only while the pool is dropped.
    sender: Option<Sender<Job>>,
    receiver: Receiver<Job>,
    threads: Vec<JoinHandle<()>>,
    /// If it is 0, the calling thread runs the jobs in `caller_context`.
    max_thread_count: usize,
    caller_context: WorkerContext,
}

impl WorkerPool {
    /// With a `thread_count` of 0 or 1, the calling thread does the work. `has_buffered_frames` shortens the queue,
    /// for frames that occupy memory while they wait.
    pub fn new(
        state: &Arc<SharedState>,
        thread_count: usize,
        has_buffered_frames: bool,
        create_executor: impl Fn(usize) -> Result<Box<dyn Executor>> + Send + Sync + 'static,
    ) -> Self {
        let queue_length = 1 + if has_buffered_frames { thread_count / 4 } else { thread_count };
        let (sender, receiver) = crossbeam_channel::bounded(queue_length);
        Self {
            sender: Some(sender),
            receiver,
            threads: Vec::new(),
            max_thread_count: if thread_count > 1 { thread_count } else { 0 },
            caller_context: WorkerContext::new(state, Arc::new(create_executor)),
        }
    }

    /// Queues or runs a job that already counts as pending. It blocks while the queue is full.
    pub fn submit(&mut self, job: Job) {
        let has_idle_thread = || self.caller_context.state.lock().pending_job_count <= self.threads.len();
        if self.threads.len() < self.max_thread_count && !has_idle_thread() {
            self.spawn_thread();
        }
        match self.sender.as_ref().filter(|_| !self.threads.is_empty()) {
            Some(sender) => sender.send(job).expect("the pool holds a receiver"),
            None => self.caller_context.run_job(job),
        }
    }

    /// Takes the jobs that `other` has not started.
    pub fn take_queued_jobs(&mut self, other: &Self) {
        other.receiver.try_iter().for_each(|job| self.submit(job));
    }

    fn spawn_thread(&mut self) {
        let mut context =
            WorkerContext::new(&self.caller_context.state, self.caller_context.create_executor.clone());
        let receiver = self.receiver.clone();
        match platform::spawn_thread("vmaf-score", move || {
            receiver.iter().for_each(|job| context.run_job(job))
        }) {
            Ok(thread) => self.threads.push(thread),
            // The scores do not depend on the thread count, so the existing threads suffice.
            Err(_) => self.max_thread_count = self.threads.len(),
        }
    }
}

impl Drop for WorkerPool {
    /// Cancels the queued jobs, and waits for the running ones.
    fn drop(&mut self) {
        self.sender = None;
        for job in self.receiver.try_iter() {
            self.caller_context
                .state
                .complete_job(job, |_, _| Err(crate::ErrorKind::Cancelled.because("cancelled")));
        }
        for thread in self.threads.drain(..) {
            let _ = thread.join();
        }
    }
}
