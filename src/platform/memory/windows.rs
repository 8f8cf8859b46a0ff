//! The commit limits of Windows.

#![allow(unsafe_code)]

use std::ptr::null_mut;

use windows_sys::Win32::System::JobObjects::*;
use windows_sys::Win32::System::ProcessStatus::{K32GetProcessMemoryInfo, PROCESS_MEMORY_COUNTERS};
use windows_sys::Win32::System::SystemInformation::{GlobalMemoryStatusEx, MEMORYSTATUSEX};
use windows_sys::Win32::System::Threading::GetCurrentProcess;

/// Returns the minimum of the bytes that the machine can still commit, and those that remain in the limits of the
/// process's job object, such as a container's.
pub fn get_available_memory() -> Option<u64> {
    let mut machine = MEMORYSTATUSEX { dwLength: size_of::<MEMORYSTATUSEX>() as u32, ..Default::default() };
    let (mut job, mut process) =
        (JOBOBJECT_EXTENDED_LIMIT_INFORMATION::default(), PROCESS_MEMORY_COUNTERS::default());
    let (job_size, process_size) = (size_of_val(&job) as u32, size_of_val(&process) as u32);
    // SAFETY: each output points to a local of the given size. Outside a job, `job` keeps its flags of 0.
    let has_status = unsafe {
        QueryInformationJobObject(
            null_mut(),
            JobObjectExtendedLimitInformation,
            (&raw mut job).cast(),
            job_size,
            null_mut(),
        );
        K32GetProcessMemoryInfo(GetCurrentProcess(), &mut process, process_size);
        GlobalMemoryStatusEx(&mut machine) != 0
    };
    let limits = [
        (JOB_OBJECT_LIMIT_PROCESS_MEMORY, job.ProcessMemoryLimit),
        (JOB_OBJECT_LIMIT_JOB_MEMORY, job.JobMemoryLimit),
    ];
    let limits = limits.into_iter().filter(|(flag, _)| job.BasicLimitInformation.LimitFlags & flag != 0);
    let remainders = limits.map(|(_, limit)| limit.saturating_sub(process.PagefileUsage) as u64);
    has_status.then(|| remainders.fold(machine.ullAvailPageFile.min(machine.ullAvailVirtual), u64::min))
}
