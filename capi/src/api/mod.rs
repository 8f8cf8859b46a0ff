//! The exported functions and their types.
//!
//! # Safety
//!
//! Every function has one contract: a pointer is null or valid for the call, a string is NUL-terminated, a handle came
//! from this library and has not been destroyed, and nothing that the call modifies is in use on another thread.
//! Contexts and pictures have locks.

// The enumerators have their C names.
#![allow(non_camel_case_types)]

pub mod context;
pub mod dictionary;
pub mod model;
pub mod picture;
pub mod query;
