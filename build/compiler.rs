//! Finds a device compiler that rounds correctly, and builds its command line.

use std::ffi::OsStr;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::compiler_flags::{ARITHMETIC_MODULE, Toolchain, list_compiler_arguments};
use crate::rounding::find_rounding_fault;

/// The suffixes of `clang-N` that are searched for.
const CLANG_VERSIONS: Range<u32> = 16..40;
/// A target that every clang knows.
const PROBE_TARGET: &str = "gfx906";

#[derive(Clone)]
pub struct Compiler {
    program: String,
    is_nvcc: bool,
    pub version: String,
}

/// Reads an environment variable, treating an empty one as unset. Cargo reruns the script when it changes.
pub fn read_variable(name: &str) -> Option<String> {
    println!("cargo:rerun-if-env-changed={name}");
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

/// Returns the standard output of `program flag`, if it succeeds.
fn query_program(program: impl AsRef<OsStr>, flag: &str) -> Option<String> {
    let output = Command::new(program).arg(flag).output().ok().filter(|output| output.status.success())?;
    Some(String::from_utf8_lossy(&output.stdout).into())
}

/// Checks that `program` can compile kernels for `backend`, and that its code is correctly rounded.
fn probe_compiler(program: &str, backend: &str) -> Result<Compiler, String> {
    let version = query_program(program, "--version").ok_or(format!("cannot run {program}"))?;
    let compiler =
        Compiler { program: program.into(), is_nvcc: version.contains("Cuda compilation tools"), version };
    let (headers, target) = (["kernels/prelude.h".into()], (backend == "hip").then_some(PROBE_TARGET));
    let output_path = PathBuf::from(std::env::var_os("OUT_DIR").expect("set by cargo")).join("probe");
    let compile_probe = |flags: &[&str]| {
        let mut command =
            compiler.create_command(target, ARITHMETIC_MODULE, &headers, "build/probe.c".as_ref());
        let output =
            command.args(flags).arg("-o").arg(&output_path).output().map_err(|error| error.to_string())?;
        let log = String::from_utf8_lossy(&output.stderr);
        output
            .status
            .success()
            .then_some(())
            .ok_or(format!("{program} cannot build {backend} kernels: {log}"))
    };
    // A HIP code object needs the linker too. PTX is assembly already.
    compile_probe(&[])?;
    if target.is_some() {
        compile_probe(&["-S"])?;
    }
    if let Some(fault) =
        find_rounding_fault(&std::fs::read_to_string(&output_path).map_err(|error| error.to_string())?)
    {
        return Err(format!("{program} would give wrong scores on {backend}: {fault}"));
    }
    Ok(compiler)
}

/// Selects the CUDA and HIP compilers. It is an error if a backend listed in `VMAF_KERNELS` has none.
pub fn select_compilers() -> Result<(Option<Compiler>, Option<Compiler>), String> {
    let requested = read_variable("VMAF_KERNELS");
    let requested: Option<Vec<_>> = requested.as_ref().map(|list| list.split(',').collect());
    if let Some(invalid) = requested.iter().flatten().find(|name| !["cuda", "hip", "none"].contains(name)) {
        return Err(format!("invalid VMAF_KERNELS entry {invalid:?}; expected cuda, hip, cuda,hip or none"));
    }
    let find_compiler = |backend: &str, variable: &str, vendor_compiler: String| {
        let configured = read_variable(variable);
        if requested.as_ref().is_some_and(|requested| !requested.contains(&backend)) {
            return Ok(None);
        }
        if let Some(program) = configured {
            return probe_compiler(&program, backend)
                .map(Some)
                .map_err(|reason| format!("{variable}: {reason}"));
        }
        let programs =
            CLANG_VERSIONS.map(|major| format!("clang-{major}")).chain(["clang".into(), vendor_compiler]);
        let compilers = programs.filter_map(|program| probe_compiler(&program, backend).ok());
        // The newest clang knows the most GPUs. nvcc comes last, as its code needs a newer GPU.
        let compiler = compilers.max_by_key(Compiler::get_clang_version);
        if compiler.is_none() && requested.is_some() {
            return Err(format!(
                "VMAF_KERNELS requires {backend}; install clang and lld 18 or later, or set a compiler in {variable}"
            ));
        }
        Ok(compiler)
    };
    let rocm_path = read_variable("ROCM_PATH").unwrap_or("/opt/rocm".into());
    Ok((
        find_compiler("cuda", "VMAF_CUDA_COMPILER", "nvcc".into())?,
        find_compiler("hip", "VMAF_HIP_COMPILER", format!("{rocm_path}/llvm/bin/clang"))?,
    ))
}

impl Compiler {
    fn get_clang_version(&self) -> Option<u32> {
        self.version.split_once("clang version ")?.1.split('.').next()?.parse().ok()
    }

    /// The AMD targets that it knows.
    pub fn list_amd_targets(&self) -> Vec<String> {
        let arguments = ["--target=amdgcn-amd-amdhsa", "-nogpulib", "--print-supported-cpus"];
        let output = Command::new(&self.program).args(arguments).output();
        let text = output.map(|output| [output.stdout, output.stderr].concat()).unwrap_or_default();
        String::from_utf8_lossy(&text).split_whitespace().map(String::from).collect()
    }

    /// The command that compiles a code object for an AMD `target`, or PTX if there is none.
    pub fn create_command(
        &self,
        target: Option<&str>,
        module_name: &str,
        headers: &[PathBuf],
        source: &Path,
    ) -> Command {
        let toolchain = match target {
            None if self.is_nvcc => Toolchain::Nvcc,
            None => Toolchain::ClangCuda,
            Some(target) => Toolchain::ClangHip(target),
        };
        let mut command = Command::new(&self.program);
        command.args(list_compiler_arguments(toolchain, module_name));
        for header in headers {
            command.arg("-include").arg(header);
        }
        command.arg(source);
        command
    }
}
