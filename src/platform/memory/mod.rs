//! How much memory this process can still allocate.

cfg_select! {
    any(target_os = "linux", target_os = "android") => {
        mod linux;
        pub use self::linux::get_available_memory;
    }
    windows => {
        mod windows;
        pub use self::windows::get_available_memory;
    }
    _ => {
        /// Returns the bytes that the machine can provide without swapping.
        pub fn get_available_memory() -> Option<u64> {
            let mut system = sysinfo::System::new().ok()?;
            system.refresh_memory();
            Some(system.available_memory()).filter(|&byte_count| byte_count > 0)
        }
    }
}
