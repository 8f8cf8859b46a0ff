//! Compares the devices' floating-point operations with the host's, bit for bit.

use std::time::Duration;

use fastrand::Rng;

use crate::gpu::compiler_flags::{ARITHMETIC_MODULE, NON_STRICT_MODULE};
use crate::gpu::testing::open_test_devices;
use crate::gpu::{Gpu, ResourceKind};

const TRIPLE_COUNT: usize = 1 << 20;

/// Runs a kernel of arithmetic.c, which writes `results_per_triple` results for every three `operands`.
fn run_arithmetic_kernel<T: bytemuck::Pod>(
    gpu: &Gpu,
    (module, kernel): (&'static str, &str),
    operands: &[T],
    results_per_triple: usize,
) -> Vec<T> {
    let (device, count) = (gpu.device(), operands.len() / 3);
    let mut output = vec![T::zeroed(); count * results_per_triple];
    let (queue, kernel) = (
        gpu.wrap_handle(ResourceKind::Queue, device.create_queue()).unwrap(),
        gpu.create_kernel(module, kernel).unwrap(),
    );
    let sizes = [8, size_of_val(operands), size_of_val(&output[..])];
    let buffers =
        sizes.map(|bytes| gpu.wrap_handle(ResourceKind::DeviceMemory, device.allocate(bytes)).unwrap());
    let (raw, params) = (buffers.each_ref().map(|buffer| buffer.raw), (count as u32).to_ne_bytes());
    // SAFETY: the buffers have these sizes, and everything outlives the wait.
    unsafe {
        device.copy_to_device(queue.raw, operands.as_ptr().cast(), raw[1], sizes[1]).unwrap();
        device.launch_kernel(queue.raw, kernel.raw, count.div_ceil(1024) as u32, &raw, &params).unwrap();
        device.copy_to_host(queue.raw, raw[2], output.as_mut_ptr().cast(), sizes[2]).unwrap();
    }
    gpu.synchronize_queue(&queue, Duration::from_secs(600)).unwrap();
    output
}

/// Counts the results of `a*b+c`, `a/b` and `sqrt` that differ from the host's.
fn count_f32_mismatches(gpu: &Gpu, module: &'static str) -> [usize; 3] {
    let edge_cases = [
        0.0,
        1.0,
        3.0,
        1f32.next_up(),
        2f32.next_down(),
        f32::MIN_POSITIVE,
        1e-45,
        1e-39,
        f32::MAX,
        f32::INFINITY,
    ];
    let edge_cases: Vec<f32> = edge_cases.into_iter().flat_map(|edge| [edge, -edge]).collect();
    let mut rng = Rng::with_seed(3);
    // Half are random bit patterns, and half have similar magnitudes, so that the addition affects the result.
    let mut operands: Vec<f32> = (0..3 * TRIPLE_COUNT)
        .map(|i| if i < 3 * TRIPLE_COUNT / 2 { f32::from_bits(rng.u32(..)) } else { 4.0 * rng.f32() - 1.0 })
        .collect();
    let len = edge_cases.len();
    operands.extend(
        (0..len.pow(3)).flat_map(|i| [i, i / len, i / len / len].map(|digit| edge_cases[digit % len])),
    );

    let mut mismatch_counts = [0; 3];
    for (&[a, b, c], actual) in operands
        .as_chunks()
        .0
        .iter()
        .zip(run_arithmetic_kernel(gpu, (module, "arithmetic_f32"), &operands, 3).chunks(3))
    {
        for (i, expected) in [a * b + c, a / b, a.sqrt()].into_iter().enumerate() {
            mismatch_counts[i] += usize::from(
                expected.to_bits() != actual[i].to_bits() && !(expected.is_nan() && actual[i].is_nan()),
            );
        }
    }
    mismatch_counts
}

#[test]
#[ignore = "needs a device"]
fn on_device_single_precision_matches_the_host_only_with_strict_flags() {
    for gpu in open_test_devices() {
        assert_eq!(count_f32_mismatches(gpu, ARITHMETIC_MODULE), [0; 3], "{} {}", gpu.backend, gpu.info.name);
        assert_ne!(count_f32_mismatches(gpu, NON_STRICT_MODULE), [0; 3], "{} {}", gpu.backend, gpu.info.name);
    }
}

#[test]
#[ignore = "needs a device"]
fn on_device_double_precision_matches_the_host() {
    let mut rng = Rng::with_seed(4);
    // Short mantissas and adjacent values cause ties and cancellation.
    let mut generate_operand = |neighbor: u64| match rng.u8(..8) {
        0 => neighbor.wrapping_add(rng.u64(..3)) ^ rng.u64(..2) << 63,
        1 => rng.u64(..2) << 63 | rng.u64(1000..1046) << 52 | ((1 << 52) - rng.u64(1..4)),
        kind => {
            rng.u64(..2) << 63
                | rng.u64(963..1083) << 52
                | rng.u64(..1 << 52) & u64::MAX << (kind / 5 * rng.u8(..53))
        }
    };
    let mut operands = Vec::new();
    for i in 0..TRIPLE_COUNT {
        let a = generate_operand(1f64.to_bits());
        let [b, c] = [generate_operand(a), generate_operand(a)];
        operands.extend([
            if i % 97 == 0 { a & 1 << 63 } else { a },
            if i % 89 == 0 { b & 1 << 63 } else { b },
            c,
        ]);
    }
    for gpu in open_test_devices() {
        for (bits, actual) in
            operands.as_chunks::<3>().0.iter().zip(
                run_arithmetic_kernel(gpu, (ARITHMETIC_MODULE, "arithmetic_f64"), &operands, 9).chunks(9),
            )
        {
            let [a, b, c] = bits.map(f64::from_bits);
            let single = f32::from_bits(bits[1] as u32 & 0xbfff_ffff);
            let expected = [
                (a * b + c).to_bits(),
                (a - b).to_bits(),
                (a / c).to_bits(),
                (a < b).into(),
                a as i64 as u64,
                f64::from(bits[0] as i32).to_bits(),
                f64::from(single).to_bits(),
                ((a * if bits[2] & 1 == 1 { 1.0 } else { 2f64.powi(-100) }) as f32).to_bits().into(),
                a.abs().sqrt().to_bits(),
            ];
            assert_eq!(actual, expected, "{a:e}, {b:e}, {c:e} on {}", gpu.info.name);
        }
    }
}
