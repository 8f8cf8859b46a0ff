//! Lets a process exit with open contexts.
//!
//! A GPU driver may crash if its exit handlers run while a worker uses it. It registers them after this library is
//! loaded, so they would precede an `atexit` handler of ours. But `exit` first runs the calling thread's thread-local
//! destructors, and this one waits for the workers. At the end of any other thread it only causes a short wait.

use std::cell::RefCell;
use std::sync::{Arc, Weak};

use crate::api::context::VmafContext;
use crate::boundary::run_call;

struct ExitGuard {
    /// A forked child has no workers to wait for.
    process_id: u32,
    contexts: RefCell<Vec<Weak<VmafContext>>>,
}

thread_local! {
    static EXIT_GUARD: ExitGuard = ExitGuard { process_id: std::process::id(), contexts: RefCell::default() };
}

/// Makes the calling thread wait for the workers of `context` before it ends or exits the process.
pub fn register_context(context: &Arc<VmafContext>) {
    let _ = EXIT_GUARD.try_with(|guard| {
        let mut contexts = guard.contexts.borrow_mut();
        contexts.retain(|known| known.strong_count() > 0 && known.as_ptr() != Arc::as_ptr(context));
        contexts.push(Arc::downgrade(context));
    });
}

impl Drop for ExitGuard {
    fn drop(&mut self) {
        if self.process_id != std::process::id() {
            return;
        }
        for context in self.contexts.get_mut().iter().filter_map(Weak::upgrade) {
            // This thread holds the lock itself if a signal handler interrupted a call and exits.
            run_call("exit", Some(context.log_level), || {
                context.session.try_lock().iter_mut().for_each(|session| session.wait_until_idle());
                Ok(())
            });
        }
    }
}
