//! Cooperative cancellation.

use std::fmt;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use crate::error::{Result, fail};

type Callback = dyn Fn() + Send + Sync;

#[derive(Default)]
struct State {
    is_cancelled: AtomicBool,
    callbacks: Mutex<Vec<Weak<Callback>>>,
}

/// Stops a [`Scorer`](crate::Scorer) or a [`Run`](crate::Run) from any thread. Clones share one state.
///
/// Cancelled calls fail with [`ErrorKind::Cancelled`](crate::ErrorKind::Cancelled). A
/// [`Monitor`](crate::Monitor) still reports the frames that were scored.
#[derive(Clone, Default)]
pub struct CancellationToken(Arc<State>);

/// Keeps a cancellation callback registered until it is dropped.
#[must_use]
pub(crate) struct CancellationGuard {
    _callback: Arc<Callback>,
}

impl CancellationToken {
    /// Creates a token that is not cancelled.
    pub fn new() -> Self {
        Self::default()
    }

    /// Cancels every operation that uses this token. Their ffmpeg processes have exited when it returns.
    pub fn cancel(&self) {
        // The lock is held throughout, so that a concurrent call also waits for the callbacks.
        let mut callbacks = self.0.callbacks.lock();
        self.0.is_cancelled.store(true, Ordering::Release);
        callbacks.drain(..).filter_map(|callback| callback.upgrade()).for_each(|callback| callback());
    }

    /// Whether [`Self::cancel`] has been called.
    pub fn is_cancelled(&self) -> bool {
        self.0.is_cancelled.load(Ordering::Acquire)
    }

    /// Fails if the token is cancelled.
    pub(crate) fn check(&self) -> Result<()> {
        if self.is_cancelled() {
            fail!(Cancelled, "cancelled");
        }
        Ok(())
    }

    /// Calls `callback` on cancellation, or now if the token is already cancelled. It must not register another
    /// callback with this token, or cancel it.
    pub(crate) fn on_cancel(&self, callback: impl Fn() + Send + Sync + 'static) -> CancellationGuard {
        let callback: Arc<Callback> = Arc::new(callback);
        let mut callbacks = self.0.callbacks.lock();
        if self.is_cancelled() {
            callback();
        } else {
            callbacks.retain(|callback| callback.strong_count() > 0);
            callbacks.push(Arc::downgrade(&callback));
        }
        CancellationGuard { _callback: callback }
    }

    /// Cancels `target` when this token is cancelled.
    pub(crate) fn forward_to(&self, target: Self) -> CancellationGuard {
        self.on_cancel(move || target.cancel())
    }
}

impl fmt::Debug for CancellationToken {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("CancellationToken").field("is_cancelled", &self.is_cancelled()).finish()
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::AtomicUsize;

    use super::*;

    #[test]
    fn each_registered_callback_runs_once() {
        let (token, call_count) = (CancellationToken::new(), Arc::new(AtomicUsize::new(0)));
        let register = |increment| {
            let call_count = call_count.clone();
            token.on_cancel(move || _ = call_count.fetch_add(increment, Ordering::Relaxed))
        };
        let _before = register(1);
        drop(register(10));
        assert!(token.check().is_ok());
        token.cancel();
        token.cancel();
        let _after = register(100);
        assert_eq!(call_count.load(Ordering::Relaxed), 101);
        assert_eq!(token.check().unwrap_err().kind(), crate::ErrorKind::Cancelled);
    }
}
