//! Tables of C functions from optional shared libraries, resolved at run time.
//!
//! A table's signatures contain no Rust enum. A driver may return a value that the bindings do not list, which
//! would be undefined behavior in an enum.

#![allow(unsafe_code)]

use std::ffi::{OsStr, c_void};

use libloading::Library;

use crate::ErrorKind;
use crate::error::Result;

/// Maps a symbol name to its address.
pub type SymbolResolver<'a> = &'a dyn Fn(&str) -> Option<*const c_void>;

/// A C function pointer, with its symbol name for error messages.
pub struct Function<F> {
    pub name: &'static str,
    pub pointer: F,
}

impl<F: Copy> Function<F> {
    /// # Safety
    ///
    /// `F` must be a function pointer type that is ABI-compatible with the function at `address`.
    pub unsafe fn new(name: &'static str, address: Option<*const c_void>) -> Result<Self> {
        let create_error = || ErrorKind::Backend.because(format!("the runtime lacks {name}; update it"));
        // SAFETY: the caller guarantees the type.
        Ok(Self { name, pointer: unsafe { std::mem::transmute_copy(&address.ok_or_else(create_error)?) } })
    }
}

/// Loads the first available library in `names`. It is never unloaded, since runtimes start background threads.
pub fn load_library(names: &[impl AsRef<OsStr>], advice: &str) -> Result<&'static Library> {
    // SAFETY: these are the vendors' runtimes and FFmpeg's libraries, whose initializers are safe to run.
    let library = names.iter().find_map(|name| unsafe { Library::new(name.as_ref()) }.ok());
    let create_error =
        || ErrorKind::Backend.because(format!("{} cannot be loaded; {advice}", names[0].as_ref().display()));
    Ok(Box::leak(Box::new(library.ok_or_else(create_error)?)))
}

pub fn find_symbol(library: &'static Library, name: &str) -> Option<*const c_void> {
    // SAFETY: the symbol is read as an untyped address.
    unsafe { library.get(name) }.ok().map(|symbol| *symbol)
}

/// Defines the struct `$table` of C functions, and its constructor `load`.
///
/// `$resolve!(resolver, name(parameters) -> result)` must return the function's address. Where the vendor has
/// bindings, it must check at compile time that they declare that signature.
macro_rules! function_table {
    ($table:ident, $resolve:ident; $(fn $name:ident($($parameter:ty),*) -> $result:ty;)*) => {
        #[allow(non_snake_case)]
        pub struct $table {
            $(pub $name: crate::platform::function_table::Function<unsafe extern "C" fn($($parameter),*) -> $result>,)*
        }

        impl $table {
            pub fn load(resolver: crate::platform::function_table::SymbolResolver) -> crate::Result<Self> {
                Ok(Self {$($name: {
                    let address = $resolve!(resolver, $name($($parameter),*) -> $result);
                    // SAFETY: the signature is that of the vendor's bindings or headers.
                    unsafe { crate::platform::function_table::Function::new(stringify!($name), address) }?
                },)*})
            }
        }
    };
}
pub(crate) use function_table;

/// The `$resolve` of a library without bindings.
macro_rules! resolve_by_name {
    ($resolver:ident, $name:ident($($parameter:ty),*) -> $result:ty) => {
        $resolver(stringify!($name))
    };
}
pub(crate) use resolve_by_name;
