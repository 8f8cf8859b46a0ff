//! Data that a pass derives from one frame, and that all jobs which read the frame share.

use std::any::Any;
use std::sync::OnceLock;

/// Holds one value for as long as its frame is in use.
#[derive(Default)]
pub struct DerivedData(OnceLock<Box<dyn Any + Send + Sync>>);

impl DerivedData {
    /// Returns the value that the first caller's `derive` computed, or `None` if that has another type.
    pub fn get_or_derive<T: Any + Send + Sync>(&self, derive: impl FnOnce() -> T) -> Option<&T> {
        self.0.get_or_init(|| Box::new(derive())).downcast_ref()
    }
}
