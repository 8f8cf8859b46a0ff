//! Turns a failed allocation into an error message and an exit status, in place of an abort.

#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System};
use std::io::{self, Write};

use crate::exit_status::DEFAULT_EXIT_STATUS;
use crate::platform;

struct ReportingAllocator;

#[global_allocator]
static ALLOCATOR: ReportingAllocator = ReportingAllocator;

#[inline]
fn check_allocation(address: *mut u8, byte_count: usize) -> *mut u8 {
    if address.is_null() {
        // This allocates nothing.
        let _ = writeln!(
            io::stderr(),
            "vmaf: error: cannot allocate {byte_count} bytes of memory; raise the memory limit, or reduce --threads"
        );
        platform::exit_immediately(DEFAULT_EXIT_STATUS);
    }
    address
}

// SAFETY: each method forwards its arguments, and so its caller's guarantees, to the system's allocator.
#[allow(clippy::undocumented_unsafe_blocks)]
unsafe impl GlobalAlloc for ReportingAllocator {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        check_allocation(unsafe { System.alloc(layout) }, layout.size())
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        check_allocation(unsafe { System.alloc_zeroed(layout) }, layout.size())
    }

    unsafe fn realloc(&self, address: *mut u8, layout: Layout, new_size: usize) -> *mut u8 {
        check_allocation(unsafe { System.realloc(address, layout, new_size) }, new_size)
    }

    unsafe fn dealloc(&self, address: *mut u8, layout: Layout) {
        unsafe { System.dealloc(address, layout) }
    }
}
