//! The flags with which each compiler builds a kernel. The build script includes this file too.
//!
//! Every kernel gets all of its compiler's strict arithmetic flags: no contraction, correctly rounded division and
//! square root, and no flushing of subnormals.

#![allow(dead_code)]

/// The headers that precede every source file in kernels/, in order.
pub const HEADERS: [&str; 7] =
    ["prelude.h", "common.h", "f64.h", "floats.h", "blur.h", "linear_rgb.h", "color.h"];

/// Work-group size in threads. It may be smaller on an OpenCL device.
pub const GROUP_SIZE: u32 = 128;

/// This module is also built without the strict flags, as `NON_STRICT_MODULE`, to test that they have an effect.
pub const ARITHMETIC_MODULE: &str = "arithmetic";
pub const NON_STRICT_MODULE: &str = "arithmetic_non_strict";

/// A compiler that runs at build time, and what it compiles for.
#[derive(Clone, Copy, Debug)]
pub enum Toolchain<'a> {
    Nvcc,
    ClangCuda,
    /// With an AMD target such as `gfx90a`.
    ClangHip(&'a str),
}

/// The arguments, apart from file names, that compile the module `module_name` into PTX or a HIP code object.
pub fn list_compiler_arguments(toolchain: Toolchain, module_name: &str) -> Vec<String> {
    let (mode, strict_flags) = match toolchain {
        Toolchain::Nvcc => (
            "-x cu -ptx -arch=compute_75".into(),
            "--fmad=false --prec-div=true --prec-sqrt=true --ftz=false",
        ),
        Toolchain::ClangCuda => (
            "-x cuda -S --cuda-device-only -nocudainc -nocudalib --cuda-gpu-arch=sm_52".into(),
            "-ffp-contract=off -fno-gpu-flush-denormals-to-zero",
        ),
        // The code objects of version 6, which is a newer clang's default, need ROCm 6.3.
        Toolchain::ClangHip(target) => (
            format!(
                "-x hip --cuda-device-only --no-gpu-bundle-output -nogpuinc -nogpulib -mcode-object-version=5 \
                 --offload-arch={target}"
            ),
            "-ffp-contract=off -fno-gpu-flush-denormals-to-zero -fhip-fp32-correctly-rounded-divide-sqrt",
        ),
    };
    let strict_flags = if module_name == NON_STRICT_MODULE { "" } else { strict_flags };
    format!("{mode} -O3 -DGROUP_SIZE={GROUP_SIZE} {strict_flags}")
        .split_whitespace()
        .map(String::from)
        .collect()
}

/// The text that precedes the headers when an OpenCL driver compiles `module_name`. Contraction has no build option.
pub fn get_opencl_pragma(module_name: &str) -> &'static str {
    if module_name == NON_STRICT_MODULE { "" } else { "#pragma OPENCL FP_CONTRACT OFF\n" }
}

/// The options of `clBuildProgram` for `module_name`.
pub fn format_opencl_options(module_name: &str, group_size: u64, allows_fp64: bool) -> String {
    let rounding =
        if module_name == NON_STRICT_MODULE { "" } else { "-cl-fp32-correctly-rounded-divide-sqrt" };
    let emulation = if allows_fp64 { "" } else { "-DEMULATE_FP64" };
    format!("-cl-std=CL1.2 -w -DGROUP_SIZE={group_size} {rounding} {emulation}")
}
