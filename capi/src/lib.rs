//! libvmaf 3.2's C interface, translated to [`vmaf::Scorer`].
//!
//! The modules in [`api`] define what C sees, and their doc comments become the header. The others are safe Rust,
//! except for the pointer conversions in [`boundary`].

mod api;
mod boundary;
mod exit_guard;
mod session;
mod settings;
#[cfg(test)]
mod tests;
