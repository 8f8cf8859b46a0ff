//! Checks the compiler flags, and that the kernel sources are portable and keep the arithmetic strict.

#[path = "../../../build/rounding.rs"]
mod rounding;

use super::{CLANG_OPENCL_ARGUMENTS, run_clang};
use crate::gpu::compiler_flags::*;
use crate::gpu::modules::{HEADER_TEXT, HIP_TARGETS, MODULES};

#[test]
fn every_module_gets_exactly_the_strict_flags_of_each_compiler() {
    let clang_flags = ["-ffp-contract=off", "-fno-gpu-flush-denormals-to-zero"];
    let hip_flags = [&clang_flags[..], &["-fhip-fp32-correctly-rounded-divide-sqrt"]].concat();
    let nvcc_flags = ["--fmad=false", "--prec-div=true", "--prec-sqrt=true", "--ftz=false"];
    let is_arithmetic_flag = |flag: &&str| {
        ["-f", "--f", "--prec", "--use", "-Ofast"].iter().any(|prefix| flag.starts_with(prefix))
    };
    for module in MODULES {
        let is_strict = module.name != NON_STRICT_MODULE;
        for (toolchain, strict_flags) in [
            (Toolchain::Nvcc, &nvcc_flags[..]),
            (Toolchain::ClangCuda, &clang_flags),
            (Toolchain::ClangHip("gfx90a"), &hip_flags),
        ] {
            let arguments = list_compiler_arguments(toolchain, module.name);
            let actual: Vec<_> = arguments.iter().map(String::as_str).filter(is_arithmetic_flag).collect();
            assert_eq!(actual, if is_strict { strict_flags } else { &[] }, "{} {toolchain:?}", module.name);
        }
        for allows_fp64 in [false, true] {
            let options = format_opencl_options(module.name, 64, allows_fp64);
            let mut expected = vec!["-cl-std=CL1.2", "-w", "-DGROUP_SIZE=64"];
            expected.extend(is_strict.then_some("-cl-fp32-correctly-rounded-divide-sqrt"));
            expected.extend((!allows_fp64).then_some("-DEMULATE_FP64"));
            assert_eq!(options.split_whitespace().collect::<Vec<_>>(), expected, "{}", module.name);
        }
        assert_eq!(
            get_opencl_pragma(module.name) == "#pragma OPENCL FP_CONTRACT OFF\n",
            is_strict,
            "{}",
            module.name
        );
    }
}

#[test]
#[ignore = "needs the CUDA kernels"]
fn with_clang_the_embedded_ptx_has_no_approximate_instruction() {
    for module in MODULES {
        let ptx = module.ptx.expect("build with VMAF_KERNELS=cuda");
        if module.name != NON_STRICT_MODULE {
            let found = [".ftz", ".approx", "div.full"].into_iter().find(|modifier| ptx.contains(modifier));
            assert_eq!(found, None, "{}", module.name);
        }
        // The source of these two has `a * b + c`, and no explicit FMA.
        if [ARITHMETIC_MODULE, NON_STRICT_MODULE].contains(&module.name) {
            assert_eq!(ptx.contains("fma.rn.f32"), module.name == NON_STRICT_MODULE, "{}", module.name);
        }
    }
}

#[test]
fn no_source_relaxes_the_arithmetic_or_uses_vendor_extensions() {
    let forbidden =
        ["contract", "fast", "native_", "half_", "mad(", "mad24", "fdivide", "clang fp", "float_control"];
    for (name, source) in
        MODULES.iter().map(|module| (module.name, module.source)).chain([("headers", HEADER_TEXT)])
    {
        let source = source.to_lowercase().replace("native_fp64", "");
        assert_eq!(forbidden.iter().find(|word| source.contains(*word)), None, "{name}");
        assert!(
            name == "headers" || !["__", "pragma", "#if"].iter().any(|word| source.contains(word)),
            "{name}"
        );
    }
}

#[test]
#[ignore = "needs clang-19"]
fn with_clang_every_kernel_compiles_without_fp64_or_any_extension() {
    let compile = |source: &str, group_size: u32| {
        let arguments = format!(
            "{CLANG_OPENCL_ARGUMENTS} -DGROUP_SIZE={group_size} -Wall -Wno-unused-function -Werror -fsyntax-only"
        );
        run_clang(&arguments, &[get_opencl_pragma(ARITHMETIC_MODULE), HEADER_TEXT, source].concat())
    };
    assert!(
        compile("float tenth(float x) { return x * 0.1; }", GROUP_SIZE)
            .unwrap_err()
            .contains("double precision")
    );
    for module in MODULES {
        for group_size in [32, GROUP_SIZE] {
            compile(module.source, group_size).unwrap_or_else(|errors| panic!("{}: {errors}", module.name));
        }
    }
}

#[test]
#[ignore = "needs clang-19"]
fn with_clang_the_rounding_probe_rejects_each_relaxed_flag() {
    let source =
        [include_str!("../../../kernels/prelude.h"), include_str!("../../../build/probe.c")].concat();
    let hip = Toolchain::ClangHip("gfx906");
    for (toolchain, flag, expected) in [
        (hip, "", None),
        (hip, "-fno-hip-fp32-correctly-rounded-divide-sqrt", Some("its square root is approximate")),
        (hip, "-ffp-contract=fast", Some("it fuses multiplication and addition")),
        (Toolchain::ClangCuda, "", None),
        (Toolchain::ClangCuda, "-ffp-contract=fast", Some("it fuses multiplication and addition")),
    ] {
        let arguments =
            format!("{} {flag} -S -o -", list_compiler_arguments(toolchain, ARITHMETIC_MODULE).join(" "));
        assert_eq!(
            rounding::find_rounding_fault(&run_clang(&arguments, &source).unwrap()),
            expected,
            "{arguments}"
        );
    }
}

/// ROCm before 6.3 cannot load a later version.
#[test]
#[ignore = "needs the HIP kernels"]
fn with_clang_the_embedded_code_objects_have_version_5() {
    const HEADER_START: &[u8] = b"\x7fELF\x02\x01\x01\x40";
    const VERSION_5: u8 = 3;
    assert!(
        list_compiler_arguments(Toolchain::ClangHip("gfx906"), "vif")
            .contains(&"-mcode-object-version=5".into())
    );
    for module in MODULES {
        let pages = module.bundle.expect("build with VMAF_KERNELS=hip").0.chunks(4096);
        let versions: Vec<_> =
            pages.filter_map(|page| page.strip_prefix(HEADER_START)).map(|rest| rest[0]).collect();
        assert_eq!(versions, vec![VERSION_5; HIP_TARGETS.split(", ").count()], "{}", module.name);
    }
}
