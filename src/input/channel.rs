//! A cancellable wait for the result of a background thread.

use std::time::Duration;

use crossbeam_channel::{Receiver, after, bounded, never, select};

use crate::CancellationToken;
use crate::error::{ErrorKind, Result};

/// Waits for the next result from `receiver`, or for `cancellation`.
///
/// Cancellation takes precedence over a received result, since killing a process causes errors and an early end of
/// input.
pub fn receive_result<T>(receiver: &Receiver<Result<T>>, cancellation: &CancellationToken) -> Result<T> {
    receive_result_within(receiver, None, cancellation).expect("there is no timeout")
}

/// Like [`receive_result`], but returns `None` after `timeout`.
pub fn receive_result_within<T>(
    receiver: &Receiver<Result<T>>,
    timeout: Option<Duration>,
    cancellation: &CancellationToken,
) -> Option<Result<T>> {
    let (wake_sender, wake_receiver) = bounded(1);
    let _guard = cancellation.on_cancel(move || _ = wake_sender.try_send(()));
    let result = select! {
        recv(receiver) -> result => result.ok(),
        recv(wake_receiver) -> _ => None,
        recv(timeout.map_or_else(never, after)) -> _ => return None,
    };
    let create_error =
        || Err(ErrorKind::System.because("internal error: an input thread exited without a result"));
    Some(cancellation.check().and_then(|()| result.unwrap_or_else(create_error)))
}
