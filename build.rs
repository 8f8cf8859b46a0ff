//! Compiles kernels/ for CUDA and HIP if a compiler is found, and generates the module table that embeds them.

#[path = "build/bundle.rs"]
mod bundle;
#[path = "build/compiler.rs"]
mod compiler;
#[path = "src/gpu/compiler_flags.rs"]
mod compiler_flags;
#[path = "build/rounding.rs"]
mod rounding;

use std::fmt::Write;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Mutex;
use std::{fs, thread};

use compiler::{Compiler, read_variable};
use compiler_flags::{ARITHMETIC_MODULE, HEADERS, NON_STRICT_MODULE};

/// Those that the compiler does not know are left out.
const HIP_TARGETS: &str = "gfx906,gfx908,gfx90a,gfx90c,gfx942,gfx950,gfx1010,gfx1011,gfx1012,gfx1013,\
                           gfx1030,gfx1031,gfx1032,gfx1033,gfx1034,gfx1035,gfx1036,gfx1100,gfx1101,gfx1102,\
                           gfx1103,gfx1150,gfx1151,gfx1152,gfx1153,gfx1200,gfx1201";

fn main() {
    if let Err(message) = build_kernels() {
        eprintln!("{message}");
        std::process::exit(1);
    }
}

fn build_kernels() -> Result<(), String> {
    let get_directory = |name: &str| PathBuf::from(std::env::var_os(name).expect("set by cargo"));
    let (kernel_directory, output_directory) =
        (get_directory("CARGO_MANIFEST_DIR").join("kernels"), get_directory("OUT_DIR"));
    println!("cargo:rerun-if-changed=kernels");

    let (cuda, hip) = compiler::select_compilers()?;
    let targets = read_variable("VMAF_HIP_TARGETS").unwrap_or_else(|| {
        let known_targets = hip.iter().flat_map(Compiler::list_amd_targets);
        known_targets
            .filter(|known| HIP_TARGETS.split(',').any(|target| target == known))
            .collect::<Vec<_>>()
            .join(",")
    });
    let mut targets: Vec<_> = targets.split([',', ';', ' ']).filter(|target| !target.is_empty()).collect();
    targets.sort_unstable();
    targets.dedup();

    let files = fs::read_dir(&kernel_directory)
        .map_err(|error| format!("{}: {error}", kernel_directory.display()))?;
    let mut names: Vec<String> = files
        .filter_map(|file| Some(file.ok()?.file_name().to_str()?.strip_suffix(".c")?.into()))
        .chain([NON_STRICT_MODULE.into()])
        .collect();
    names.sort();

    let headers = HEADERS.map(|name| kernel_directory.join(name));
    let (mut pending, mut modules) = (Vec::new(), Vec::new());
    for name in &names {
        let source = kernel_directory
            .join(format!("{}.c", if name == NON_STRICT_MODULE { ARITHMETIC_MODULE } else { name }));
        let contents =
            headers.iter().chain([&source]).map(|path| read_file(path)).collect::<Result<Vec<_>, _>>()?;
        // The file name is a hash of all inputs, so that only changed objects are rebuilt.
        let mut schedule_object = |compiler: &Compiler, target: Option<&str>| {
            let mut command = compiler.create_command(target, name, &headers, &source);
            let path = output_directory.join(format!(
                "{name}-{:016x}",
                compute_hash((&contents, &compiler.version, format!("{command:?}")))
            ));
            if !path.exists() {
                command.arg("-o").arg(path.with_extension("new"));
                pending.push((command, path.clone()));
            }
            path
        };
        let ptx = cuda.as_ref().map(|compiler| schedule_object(compiler, None));
        let schedule_targets = |compiler| {
            targets.iter().map(|&target| (target, schedule_object(compiler, Some(target)))).collect()
        };
        let objects: Option<Vec<_>> = hip.as_ref().map(schedule_targets);
        modules.push((name, source, ptx, objects, compute_hash(&contents)));
    }
    run_commands(pending)?;

    let format_include =
        |kind: &str, path: &Path| format!("include_{kind}!({:?})", path.display().to_string());
    let mut code = String::from("pub static MODULES: &[Module] = &[\n");
    for (name, source, ptx, objects, _) in &modules {
        let ptx = ptx.as_ref().map_or("None".into(), |path| format!("Some({})", format_include("str", path)));
        let mut bundle = "None".to_string();
        if let Some(objects) = objects {
            let objects = objects.iter().map(|(target, path)| Ok((*target, read_file(path)?)));
            let path = output_directory.join(format!("{name}.hipfb"));
            write_file(&path, &bundle::create_bundle(&objects.collect::<Result<Vec<_>, String>>()?))?;
            bundle = format!("Some(&Aligned(*{}))", format_include("bytes", &path));
        }
        let source = format_include("str", source);
        let _ =
            writeln!(code, "Module {{ name: {name:?}, source: {source}, ptx: {ptx}, bundle: {bundle} }},");
    }
    let headers = headers.map(|path| format_include("str", &path)).join(", ");
    let _ = writeln!(code, "];\npub const HEADER_TEXT: &str = concat!({headers});");
    let _ = writeln!(code, "pub const HIP_TARGETS: &str = {:?};", targets.join(", "));
    let _ = writeln!(code, "pub const KERNEL_BUILD_HASH: u64 = {};", compute_hash(&modules));
    write_file(&output_directory.join("modules.rs"), code.as_bytes())
}

/// Runs the commands in parallel. Each writes a temporary file, which is renamed to its path on success.
fn run_commands(pending: Vec<(Command, PathBuf)>) -> Result<(), String> {
    let job_count = std::env::var("NUM_JOBS").ok().and_then(|value| value.parse().ok()).unwrap_or(1);
    let pending = Mutex::new(pending);
    let pop_command = || pending.lock().ok()?.pop();
    let run_worker = || {
        while let Some((mut command, path)) = pop_command() {
            let output = command.output().map_err(|error| format!("{command:?}: {error}"))?;
            if !output.status.success() {
                return Err(format!(
                    "a kernel failed to compile; VMAF_KERNELS=none builds without CUDA and HIP\n{command:?}\n{}",
                    String::from_utf8_lossy(&output.stderr)
                ));
            }
            fs::rename(path.with_extension("new"), &path)
                .map_err(|error| format!("{}: {error}", path.display()))?;
        }
        Ok(())
    };
    thread::scope(|scope| {
        let workers: Vec<_> = (0..job_count).map(|_| scope.spawn(run_worker)).collect();
        workers.into_iter().try_for_each(|worker| worker.join().expect("a worker does not panic"))
    })
}

fn compute_hash(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

fn read_file(path: &Path) -> Result<Vec<u8>, String> {
    fs::read(path).map_err(|error| format!("{}: {error}", path.display()))
}

fn write_file(path: &Path, bytes: &[u8]) -> Result<(), String> {
    fs::write(path, bytes).map_err(|error| format!("{}: {error}", path.display()))
}
