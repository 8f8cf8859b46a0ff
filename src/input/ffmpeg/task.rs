//! Work that runs child processes on a background thread.

use std::sync::{Arc, LazyLock};

use crossbeam_channel::{Receiver, bounded};

use crate::cancellation::CancellationGuard;
use crate::error::{Result, catch_panic};
use crate::input::channel::receive_result;
use crate::{CancellationToken, platform};

/// Kills the processes that were started with its token when it is dropped, or when its parent token is cancelled.
pub struct ProcessScope {
    pub token: CancellationToken,
    _parent_guard: CancellationGuard,
}

impl ProcessScope {
    pub fn new(parent: &CancellationToken) -> Self {
        let token = CancellationToken::new();
        Self { _parent_guard: parent.forward_to(token.clone()), token }
    }

    pub fn create_child(&self) -> Self {
        Self::new(&self.token)
    }
}

impl Drop for ProcessScope {
    fn drop(&mut self) {
        self.token.cancel();
    }
}

/// A value that a background thread is computing.
pub struct BackgroundTask<T> {
    result_receiver: Receiver<Result<T>>,
    cancellation: CancellationToken,
}

impl<T: Send + 'static> BackgroundTask<T> {
    pub fn start(
        cancellation: &CancellationToken,
        compute: impl FnOnce(&CancellationToken) -> Result<T> + Send + 'static,
    ) -> Result<Self> {
        let ((result_sender, result_receiver), token) = (bounded(1), cancellation.clone());
        platform::spawn_thread("vmaf-query", move || {
            _ = result_sender.send(catch_panic(|| compute(&token)))
        })?;
        Ok(Self { result_receiver, cancellation: cancellation.clone() })
    }

    pub fn wait(self) -> Result<T> {
        receive_result(&self.result_receiver, &self.cancellation)
    }
}

type DeferredResult<T> = LazyLock<Result<T>, Box<dyn FnOnce() -> Result<T> + Send>>;

/// A [`BackgroundTask`] that several threads can wait for.
#[derive(Clone)]
pub struct SharedTask<T>(Arc<DeferredResult<T>>);

impl<T: Send + 'static> SharedTask<T> {
    pub fn start(
        cancellation: &CancellationToken,
        compute: impl FnOnce(&CancellationToken) -> Result<T> + Send + 'static,
    ) -> Result<Self> {
        let task = BackgroundTask::start(cancellation, compute)?;
        Ok(Self(Arc::new(LazyLock::new(Box::new(move || task.wait())))))
    }

    pub fn wait(&self) -> Result<&T> {
        (**self.0).as_ref().map_err(Clone::clone)
    }
}
