mod arithmetic;
mod compilation;
mod kernel_signatures;

use std::io::Write;
use std::process::Command;
use std::sync::Arc;
use std::time::Duration;

use super::compiler_flags::ARITHMETIC_MODULE;
use super::testing::open_test_devices;
use super::{CommandList, StreamContext, device_context};

/// Selects OpenCL C 1.2 for a device without fp64 or any other extension.
const CLANG_OPENCL_ARGUMENTS: &str = "-x cl -cl-std=CL1.2 --target=spir64 -Xclang -cl-ext=-all";

/// Runs clang on `source` with the space-separated `arguments`. Returns its stdout, or on failure its stderr.
pub(super) fn run_clang(arguments: &str, source: &str) -> Result<String, String> {
    let mut file = tempfile::NamedTempFile::new().unwrap();
    file.write_all(source.as_bytes()).unwrap();
    let output =
        Command::new("clang-19").args(arguments.split_whitespace()).arg(file.path()).output().unwrap();
    let decode = |bytes| String::from_utf8(bytes).unwrap();
    if output.status.success() { Ok(decode(output.stdout)) } else { Err(decode(output.stderr)) }
}

#[test]
#[ignore = "needs a device"]
fn on_device_a_missing_kernel_is_an_error() {
    for gpu in open_test_devices() {
        let mut commands = CommandList::default();
        commands.begin_section(0);
        commands.record_launch((ARITHMETIC_MODULE, "absent"), 1, &[], 0u32);
        let error = StreamContext::new(gpu, &Arc::new(commands), Duration::from_secs(60)).err().unwrap();
        assert_eq!(error.kind(), crate::ErrorKind::Backend);
    }
}

/// PoCL 3.1 aborts the process if three such launches overlap, so it needs a `POCL_MAX_PTHREAD_COUNT` above 2 to fail.
#[test]
#[ignore = "needs a device"]
fn on_device_several_queues_may_run_one_kernel_with_different_grid_sizes() {
    const TRIPLE_COUNT: usize = 64 * 1024;
    let run_kernel = |gpu, group_count| {
        let mut commands = CommandList::default();
        commands.begin_section(0);
        let operands = commands.upload_table(&vec![4f32; 3 * TRIPLE_COUNT]);
        let output = commands.allocate_distortion_map(3 * TRIPLE_COUNT);
        for _ in 0..20 {
            commands.record_launch(
                (ARITHMETIC_MODULE, "arithmetic_f32"),
                group_count,
                &[operands, output],
                TRIPLE_COUNT as u32,
            );
        }
        let mut context = StreamContext::new(gpu, &Arc::new(commands), Duration::from_secs(600)).unwrap();
        let output = context.run(&[], &[true]).unwrap().remove(0).unwrap();
        assert!(output.distortion_map == [20.0, 1.0, 2.0].repeat(TRIPLE_COUNT));
    };
    for gpu in open_test_devices() {
        std::thread::scope(|scope| {
            for thread_index in 0..4 {
                scope.spawn(move || (16..32).for_each(|step| run_kernel(gpu, 4 * step + thread_index)));
            }
        });
    }
}

#[test]
fn wait_until_fails_after_its_timeout() {
    assert!(
        device_context::wait_until(Duration::ZERO, || Ok(false))
            .unwrap_err()
            .to_string()
            .contains("timed out")
    );
}
