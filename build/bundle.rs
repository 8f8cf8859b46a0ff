//! The Clang offload bundle, from which the HIP runtime selects the code object for its device.
//!
//! <https://clang.llvm.org/docs/ClangOffloadBundler.html> specifies the layout.

const MAGIC: &[u8] = b"__CLANG_OFFLOAD_BUNDLE__";
const ALIGNMENT: usize = 4096;

/// Bundles `objects`, each a target name and its code object, after the mandatory empty host entry.
pub fn create_bundle(objects: &[(&str, Vec<u8>)]) -> Vec<u8> {
    let mut entries = vec![("host-x86_64-unknown-linux-gnu-".to_string(), &[][..])];
    entries.extend(
        objects.iter().map(|(target, code)| (format!("hipv4-amdgcn-amd-amdhsa--{target}"), &code[..])),
    );

    let encode_u64 = |value: usize| (value as u64).to_le_bytes();
    let mut header = [MAGIC, &encode_u64(entries.len())].concat();
    let mut bundle = vec![0; header.len() + entries.iter().map(|(id, _)| 24 + id.len()).sum::<usize>()];
    for (id, code) in entries {
        bundle.resize(bundle.len().next_multiple_of(ALIGNMENT), 0);
        header.extend([bundle.len(), code.len(), id.len()].map(encode_u64).as_flattened());
        header.extend(id.bytes());
        bundle.extend(code);
    }
    bundle[..header.len()].copy_from_slice(&header);
    bundle
}
