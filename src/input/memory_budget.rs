//! A number of bytes that several users reserve parts of.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

pub struct MemoryBudget {
    available_bytes: AtomicU64,
}

impl MemoryBudget {
    pub fn new(byte_count: u64) -> Arc<Self> {
        Arc::new(Self { available_bytes: byte_count.into() })
    }

    pub fn reserve(self: &Arc<Self>, byte_count: u64) -> Option<MemoryReservation> {
        self.available_bytes
            .try_update(Ordering::Relaxed, Ordering::Relaxed, |bytes| bytes.checked_sub(byte_count))
            .ok()?;
        Some(MemoryReservation { budget: self.clone(), byte_count })
    }
}

/// Returns its bytes to the budget when it is dropped.
pub struct MemoryReservation {
    budget: Arc<MemoryBudget>,
    byte_count: u64,
}

impl Drop for MemoryReservation {
    fn drop(&mut self) {
        self.budget.available_bytes.fetch_add(self.byte_count, Ordering::Relaxed);
    }
}
