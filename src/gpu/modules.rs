//! The kernel modules that the build script embeds.

/// One source file in kernels/, and its compiled forms.
pub struct Module {
    pub name: &'static str,
    /// For OpenCL, whose driver compiles it after [`HEADER_TEXT`].
    pub source: &'static str,
    pub ptx: Option<&'static str>,
    /// The offload bundle with the HIP code object of each target.
    pub bundle: Option<&'static Aligned<[u8]>>,
}

/// Page-aligned bytes, so that the HIP runtime can parse the ELF code objects in place.
#[repr(C, align(4096))]
pub struct Aligned<T: ?Sized>(pub T);

include!(concat!(env!("OUT_DIR"), "/modules.rs"));

pub fn find_module(name: &str) -> &'static Module {
    MODULES.iter().find(|module| module.name == name).expect("a launch names a file in kernels/")
}
