//! Backend selection, and `vmaf parity`.

use std::process::{Command, Output};

use serde_json::Value;
use vmaf::Backend;

use crate::support::{SMALL_SCENE, TestDirectory, assert_success};

/// Runs `command` with all devices hidden from the CUDA, HIP and OpenCL runtimes.
fn run_without_devices(mut command: Command, directory: &TestDirectory) -> Output {
    std::fs::create_dir_all(directory.path("none")).unwrap();
    command.env("OCL_ICD_VENDORS", directory.path("none")).env_remove("OCL_ICD_FILENAMES");
    command.envs([("CUDA_VISIBLE_DEVICES", "-1"), ("HIP_VISIBLE_DEVICES", "-1")]).output().unwrap()
}

fn parse_stdout(output: &Output) -> Value {
    serde_json::from_slice(&output.stdout).unwrap()
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "needs OCL_ICD_VENDORS to hide devices")]
fn missing_kernels_are_a_skip_and_a_missing_device_is_an_error() {
    let directory = TestDirectory::with_scene(SMALL_SCENE);
    for backend in [Backend::Cuda, Backend::Hip, Backend::Sycl, Backend::Metal] {
        let run = |extra_flags: &str| {
            run_without_devices(
                directory.create_command(&format!("--backend {backend} -q -o - --json {extra_flags}")),
                &directory,
            )
        };
        let (output, has_kernels) = (run(""), backend.missing_kernels().is_none());
        let message = String::from_utf8_lossy(&output.stderr);
        if has_kernels {
            assert_eq!(output.status.code(), Some(100));
            assert!(message.contains(&format!("the {backend} backend is unavailable: ")), "{message}");
        } else {
            assert!(output.status.success() && message.lines().count() == 1, "{message}");
            assert!(message.starts_with(&format!("[skip: {backend} kernels not built")), "{message}");
            let report = parse_stdout(&output);
            assert_eq!(
                (&report["backend_used"], report["skipped"].as_array().unwrap().len()),
                (&"cpu".into(), 3)
            );
        }
        assert_eq!(run("--strict_backend").status.code(), Some(100));
    }
}

#[test]
fn nvdec_without_a_device_is_an_error() {
    let directory = TestDirectory::with_scene(SMALL_SCENE);
    let output = run_without_devices(directory.create_command("--decoder nvdec --backend cpu"), &directory);
    let message = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.code() == Some(100) && message.contains("NVDEC is unavailable: "), "{message}");
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "needs OCL_ICD_VENDORS to hide devices")]
fn vmafx_flags_select_a_backend() {
    let directory = TestDirectory::with_scene(SMALL_SCENE);
    for (arguments, status, expected_text) in [
        ("--no_cuda --no-hip --no_sycl --no_metal --gpumask 0", 0, ""),
        ("--sycl_device -1", 0, ""),
        ("--sycl_device 0 --no_sycl", 0, ""),
        ("--sycl_device 0", 100, "the sycl backend is unavailable"),
        ("--metal_device 0", 100, "no metal kernels"),
        ("--gpumask 1 --feature psnr_sycl", 100, "the sycl backend is unavailable"),
        ("--backend cpu --feature vif_cuda", 100, "vif_cuda needs the cuda backend"),
        (
            "--backend hip --no_hip",
            100,
            "hip backend is both requested and excluded; check --no_cuda, --no_hip",
        ),
    ] {
        let output = run_without_devices(directory.create_command(arguments), &directory);
        let message = String::from_utf8_lossy(&output.stderr);
        assert_eq!(output.status.code(), Some(status), "{arguments}: {message}");
        assert!(
            message.contains(expected_text) && message.is_empty() == (status == 0),
            "{arguments}: {message}"
        );
    }
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "needs OCL_ICD_VENDORS to hide devices")]
fn list_backends_reports_why_a_backend_is_unusable() {
    let directory = TestDirectory::with_scene(SMALL_SCENE);
    let listing =
        parse_stdout(&run_without_devices(directory.create_bare_command("--list-backends"), &directory));
    let backends = listing["backends"].as_array().unwrap();
    assert_eq!(
        backends.iter().map(|entry| &entry["name"]).collect::<Vec<_>>(),
        ["cpu", "cuda", "sycl", "hip", "metal"]
    );
    for entry in backends {
        assert_eq!(entry["usable"], entry["name"] == "cpu");
        assert_eq!(entry["init_status"].is_string(), entry["name"] != "cpu");
    }
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "needs OCL_ICD_VENDORS to hide devices")]
fn parity_does_not_count_a_skip_as_a_pass() {
    let directory = TestDirectory::with_scene(SMALL_SCENE);
    let output =
        run_without_devices(directory.create_bare_command("parity -r ref.y4m -d dis.y4m --json"), &directory);
    assert_eq!(output.status.code(), Some(77));
    assert_eq!(
        (&parse_stdout(&output)["passed"], &parse_stdout(&output)["skipped"]),
        (&0.into(), &(3 * vmaf::extractors().len()).into())
    );
    for arguments in [
        "parity -r ref.y4m -d absent",
        "parity -r ref.y4m",
        "parity --feature none",
        "parity --backends auto",
    ] {
        assert_eq!(
            run_without_devices(directory.create_bare_command(arguments), &directory).status.code(),
            Some(1),
            "{arguments}"
        );
    }
}

#[test]
#[ignore = "needs an OpenCL device"]
fn on_device_files_pipes_and_subsampling_match_the_cpu() {
    let directory = TestDirectory::with_scene(SMALL_SCENE);
    let common_flags = "-m vmaf_v0.6.1 -m vmaf_v0.6.1neg:name=neg --feature psnr=enable_apsnr=true --feature motion=mffw=true \
               --json --precision max -o -";
    for extra_flags in ["", "--subsample 3", "--threads 1 --frame_skip_ref 1", "-d -"] {
        let get_report = |backend: &str| -> Value {
            let mut command =
                directory.create_command(&format!("{common_flags} {extra_flags} --backend {backend}"));
            let producer = Command::new("cat")
                .arg(directory.path("dis.y4m"))
                .stdout(std::process::Stdio::piped())
                .spawn();
            let mut producer = producer.unwrap();
            // PoCL's cache defaults to XDG_CACHE_HOME, which is empty here, so it would recompile every kernel.
            command.env("POCL_CACHE_DIR", concat!(env!("CARGO_TARGET_TMPDIR"), "/pocl"));
            command.env("XDG_CACHE_HOME", directory.path("cache")).stdin(producer.stdout.take().unwrap());
            let text = assert_success(command.output().unwrap());
            drop(command);
            producer.wait().unwrap();
            serde_json::from_str(&text).unwrap()
        };
        let (cpu, device) = (get_report("cpu"), get_report("sycl"));
        assert_eq!(device["backend_used"], "sycl");
        assert!(
            ["frames", "pooled_metrics", "aggregate_metrics"].iter().all(|key| cpu[key] == device[key]),
            "{extra_flags}"
        );
    }
    assert_eq!(std::fs::read_dir(directory.path("cache/vmaf/probes")).unwrap().count(), 1);
    directory.assert_fails("--backend sycl --sycl_device 99", 100, &["there is no device 99"]);
}
