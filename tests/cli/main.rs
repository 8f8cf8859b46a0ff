//! Integration tests of the binary and of the library's public API.

mod alignment;
mod backends;
mod butteraugli;
mod conversions;
mod cvvdp;
mod decoders;
mod edge_cases;
mod encodes;
mod features;
mod fuzz;
mod hdr;
mod inputs;
mod interruptions;
mod ladders;
mod library;
mod models;
#[path = "../../src/mutation.rs"]
mod mutation;
mod outputs;
mod recorded;
mod reports;
mod scene;
mod shapes;
mod shards;
mod summaries;
mod support;
mod time_ranges;
#[cfg(windows)]
mod windows;
mod worst_frames;
mod xpsnr;
