//! Compares every launch that the host records with the kernel's declaration: name, parameters and struct layouts.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::{CLANG_OPENCL_ARGUMENTS, run_clang};
use crate::gpu::command_list::Launch;
use crate::gpu::compiler_flags::{
    ARITHMETIC_MODULE, GROUP_SIZE, NON_STRICT_MODULE, Toolchain, list_compiler_arguments,
};
use crate::gpu::modules::{HEADER_TEXT, MODULES, Module};
use crate::gpu::{Buffer, CommandList, StructLayout, kernel_struct};
use crate::{Chroma, Feature, Format, extractors};

/// Records command lists that together launch every kernel.
fn record_all_launches() -> Vec<Arc<CommandList>> {
    let mut command_lists = crate::preprocess::record_all_stages();
    command_lists.extend(crate::picture::record_surface_launches());
    for depth in [8, 10] {
        let format = Format::new(400, 400, Chroma::Yuv444, depth).unwrap();
        for extractor in extractors() {
            let default = Feature::new(extractor, []).unwrap().with_default_frame_rate(Some(25.0));
            let create_pass = |feature: Feature| (extractor.create_pass)(&[feature.options], format);
            // The directory is created only when a frame is scored.
            let with_heatmaps = Feature::new(extractor, [("heatmaps_path", "unused")]);
            // Some variants are valid only together with another option or format.
            let variants = default.list_parity_variants().chain(with_heatmaps).flat_map(create_pass);
            for pass in variants.chain([create_pass(default.with_all_keys()).unwrap()]) {
                let mut commands = CommandList::default();
                commands.begin_section(pass.accumulator_count());
                pass.record_launches(&mut commands, format);
                command_lists.push(Arc::new(commands));
            }
            // A variant may turn a feature off, but the default options, which come last, do not.
            assert!(
                !command_lists.last().unwrap().launches.is_empty(),
                "{} launches no kernel",
                extractor.name
            );
        }
    }
    command_lists
}

/// The modules that scoring uses. The arithmetic kernels are launched only by their own tests.
fn list_scoring_modules() -> impl Iterator<Item = &'static Module> {
    MODULES.iter().filter(|module| ![ARITHMETIC_MODULE, NON_STRICT_MODULE].contains(&module.name))
}

/// Finds the kernels in `source` without a compiler. A definition starts a line, either with `KERNEL name(` or with
/// a macro that contains `KERNEL` and takes the name as its first argument.
fn scan_kernel_names(source: &str) -> BTreeSet<&str> {
    let definitions = source.split("#define ").skip(1).filter_map(|definition| definition.split_once('('));
    let is_kernel_macro = |body: &str| body.replace("\\\n", "").lines().next().unwrap().contains("KERNEL ");
    let macros = definitions.filter(|(_, body)| is_kernel_macro(body)).map(|(name, _)| format!("{name}("));
    let prefixes: Vec<_> = macros.chain(["KERNEL ".into()]).collect();
    let strip_prefix = |line| prefixes.iter().find_map(|prefix| str::strip_prefix(line, prefix));
    source.lines().filter_map(strip_prefix).filter_map(|rest| rest.split(['(', ',', ')']).next()).collect()
}

/// Maps each kernel in `source` to its parameter types, after clang has expanded all macros but `GLOBAL`.
fn parse_kernel_signatures(source: &str) -> BTreeMap<String, Vec<String>> {
    let source = format!("{HEADER_TEXT}\n#undef KERNEL\n#undef GLOBAL\n{source}");
    let expanded = run_clang(&format!("{CLANG_OPENCL_ARGUMENTS} -E -P"), &source).unwrap();
    let strip_name = |parameter: &str| {
        parameter.trim().trim_end_matches(|c: char| c.is_alphanumeric() || c == '_').trim().into()
    };
    let parse_signature = |definition: &str| {
        let (name, parameters) = definition.split_once(')').unwrap().0.split_once('(').unwrap();
        (name.trim().into(), parameters.split(',').map(strip_name).collect())
    };
    expanded.split("KERNEL ").skip(1).map(parse_signature).collect()
}

/// Lists the C constant expressions that hold if the kernel's structs have these `layouts`.
fn list_layout_conditions(layouts: &[StructLayout]) -> Vec<String> {
    let mut conditions = Vec::new();
    for StructLayout { name, size, fields } in layouts {
        conditions.push(format!("sizeof({name}) == {size}"));
        for field in fields {
            conditions.push(format!("__builtin_offsetof({name}, {}) == {}", field.name, field.offset));
            conditions.push(format!("sizeof((({name} *)0)->{}) == {}", field.name, field.size));
        }
    }
    conditions
}

/// Lists the C constant expressions that hold if a kernel with `parameter_types` accepts `launch`.
fn list_launch_conditions(
    commands: &CommandList,
    launch: &Launch,
    parameter_types: &[String],
) -> Result<Vec<String>, String> {
    let (params_type, buffer_types) = parameter_types.split_last().unwrap();
    let pointees =
        buffer_types.iter().map(|pointer| Some(pointer.strip_prefix("GLOBAL ")?.strip_suffix('*')?.trim()));
    let pointees =
        pointees.collect::<Option<Vec<_>>>().filter(|pointees| pointees.len() == 1 + launch.buffers.len());
    let Some(pointees) = pointees.filter(|_| !params_type.contains('*')) else {
        let count = launch.buffers.len();
        return Err(format!(
            "{} gets the results, {count} buffers and a value, but takes {parameter_types:?}",
            launch.kernel
        ));
    };

    let mut conditions = list_layout_conditions(&launch.params_layouts);
    conditions.push(format!("sizeof({params_type}) == {}", launch.params.len()));
    // CUDA and HIP get the value directly after the 8-byte addresses, without padding.
    conditions.push(format!("__alignof__({params_type}) <= 8"));
    // An array of structs has no named type to compare.
    let params_struct = launch.params_layouts.first().filter(|layout| layout.size == launch.params.len());
    conditions.extend(params_struct.map(|layout| format!("IS_SAME_TYPE({params_type}, {})", layout.name)));
    for (buffer, pointee) in launch.buffers.iter().zip(&pointees[1..]) {
        if let Buffer::Allocated(index) = buffer
            && let Some((_, layouts)) = commands.table_layouts.iter().find(|(table, _)| table == buffer)
        {
            conditions.push(format!("{} % sizeof({pointee}) == 0", commands.buffers[*index].1.len()));
            conditions
                .extend(layouts.first().map(|layout| format!("IS_SAME_TYPE({pointee}, {})", layout.name)));
            conditions.extend(list_layout_conditions(layouts));
        }
    }
    Ok(conditions)
}

/// Mesa's rusticl 22.3 computes a wrong size for an argument that holds an array of arrays.
#[test]
fn no_kernel_argument_holds_a_nested_array() {
    for launch in record_all_launches().iter().flat_map(|commands| &commands.launches) {
        let source = [HEADER_TEXT, crate::gpu::modules::find_module(launch.module).source].concat();
        for StructLayout { name, .. } in &launch.params_layouts {
            let (before, _) = source.split_once(&format!("}} {name};")).unwrap();
            assert!(!before.rsplit_once("typedef struct").unwrap().1.contains("]["), "{name}");
        }
    }
}

/// Checks the launches of `module_name` in `command_lists` against `source`, compiled as OpenCL C, CUDA and HIP.
fn check_launches(module_name: &str, source: &str, command_lists: &[Arc<CommandList>]) -> Result<(), String> {
    let signatures = parse_kernel_signatures(source);
    assert!(signatures.keys().eq(scan_kernel_names(source)), "{module_name} defines {:?}", signatures.keys());
    let mut assertions = BTreeSet::new();
    for commands in command_lists {
        for launch in commands.launches.iter().filter(|launch| launch.module == module_name) {
            let conditions = list_launch_conditions(commands, launch, &signatures[launch.kernel])?;
            assertions.extend(conditions.iter().map(|condition| {
                format!("_Static_assert({condition}, \"{0}: {condition}\");\n", launch.kernel)
            }));
        }
    }
    let source = format!("{HEADER_TEXT}{source}\n{}", String::from_iter(assertions));

    let opencl = format!(
        "{CLANG_OPENCL_ARGUMENTS} -DGROUP_SIZE={GROUP_SIZE} -DIS_SAME_TYPE=__builtin_types_compatible_p"
    );
    let [cuda, hip] = [Toolchain::ClangCuda, Toolchain::ClangHip("gfx90a")].map(|toolchain| {
        list_compiler_arguments(toolchain, module_name).join(" ")
            + " -DIS_SAME_TYPE(a,b)=__is_same(__remove_cv(a),b)"
    });
    [opencl, cuda, hip]
        .iter()
        .try_for_each(|arguments| run_clang(&format!("{arguments} -fsyntax-only -w"), &source).map(drop))
}

#[test]
fn the_launched_kernels_are_exactly_the_defined_kernels() {
    let command_lists = record_all_launches();
    let launches = command_lists.iter().flat_map(|commands| &commands.launches);
    let launched: BTreeSet<_> = launches.map(|launch| (launch.module, launch.kernel)).collect();
    let defined: BTreeSet<_> = list_scoring_modules()
        .flat_map(|module| scan_kernel_names(module.source).into_iter().map(|kernel| (module.name, kernel)))
        .collect();
    let (undefined, unused) = (&launched - &defined, &defined - &launched);
    assert!(
        undefined.is_empty() && unused.is_empty(),
        "not defined: {undefined:?}; never launched: {unused:?}"
    );
}

#[test]
#[ignore = "needs clang-19"]
fn with_clang_every_launch_matches_the_kernels_parameters_and_layouts() {
    let command_lists = record_all_launches();
    let errors: Vec<_> = list_scoring_modules()
        .filter_map(|module| {
            Some(format!(
                "{}.c: {}",
                module.name,
                check_launches(module.name, module.source, &command_lists).err()?
            ))
        })
        .collect();
    assert!(errors.is_empty(), "{}", errors.join("\n"));
}

#[test]
#[ignore = "needs clang-19"]
fn with_clang_each_kind_of_mismatch_is_detected() {
    kernel_struct! {
        struct Range {
            start: u32,
            end: u32,
        }
    }
    kernel_struct! {
        struct Params {
            range: Range,
            gains: [f32; 2],
        }
    }
    kernel_struct! {
        struct Entry {
            index: u32,
            weight: f32,
        }
    }
    let source = "typedef struct { u32 start, end; } Range;
typedef struct { Range range; float gains[2]; } Params;
typedef struct { u32 words[4]; } SameSize;
typedef struct { u32 index; float weight; } Entry;
KERNEL first(GLOBAL Accumulator *results, GLOBAL const Entry *entries, Params p) {}
KERNEL second(GLOBAL Accumulator *results, u32 count) {}
";
    let mut commands = CommandList::default();
    commands.begin_section(0);
    let entries = commands.upload_table(&[Entry { index: 0, weight: 0.0 }]);
    commands.record_launch(
        ("example", "first"),
        1,
        &[entries],
        Params { range: Range { start: 0, end: 0 }, gains: [0.0; 2] },
    );
    commands.record_launch(("example", "second"), 1, &[], 0u32);
    let commands = Arc::new(commands);
    let check_source = |source: &str| check_launches("example", source, std::slice::from_ref(&commands));

    assert_eq!(check_source(source), Ok(()));
    for (original, replacement, expected) in [
        ("start, end", "end, start", "__builtin_offsetof(Range, start) == 0"),
        ("u32 index; float weight;", "float weight; u32 index;", "__builtin_offsetof(Entry, weight) == 4"),
        ("u32 index", "u16 index", "sizeof(((Entry *)0)->index) == 4"),
        ("gains[2];", "gains[2], bias;", "sizeof(Params) == 16"),
        ("gains[2]", "scales[2]", "no member named 'gains'"),
        ("Params p", "SameSize p", "IS_SAME_TYPE(SameSize, Params)"),
        ("Entry *entries", "Range *entries", "IS_SAME_TYPE(const Range, Entry)"),
        ("u32 count", "u64 count", "sizeof(u64) == 4"),
        ("u32 count", "GLOBAL u8 *extra, u32 count", "second gets the results, 0 buffers"),
    ] {
        let errors = check_source(&source.replace(original, replacement)).expect_err(replacement);
        assert!(errors.contains(expected), "{replacement}: {errors}");
    }
}
