//! Gives the shared library libvmaf's soname.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    if std::env::var("CARGO_CFG_TARGET_VENDOR").is_ok_and(|vendor| vendor != "apple") {
        println!("cargo::rustc-link-arg-cdylib=-Wl,-soname,libvmaf.so.3");
        // After `dlclose`, the threads of open contexts still run this library's code.
        println!("cargo::rustc-link-arg-cdylib=-Wl,-z,nodelete");
    }
}
