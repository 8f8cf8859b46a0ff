//! The memory limits of Linux: the machine's, those of control groups, and resource limits.

use std::fs;
use std::path::Path;

struct CgroupLayout {
    /// What precedes the group's path in /proc/self/cgroup.
    marker: &'static str,
    mount_point: &'static str,
    limit_files: &'static [&'static str],
    /// The fields of memory.stat that count memory which cannot be reclaimed without swapping.
    usage_fields: [&'static str; 2],
}

/// Versions 2 and 1. Above `memory.high`, a process is throttled almost to a halt.
const CGROUP_LAYOUTS: [CgroupLayout; 2] = [
    CgroupLayout {
        marker: "0::/",
        mount_point: "sys/fs/cgroup",
        limit_files: &["memory.max", "memory.high"],
        usage_fields: ["anon ", "shmem "],
    },
    CgroupLayout {
        marker: ":memory:/",
        mount_point: "sys/fs/cgroup/memory",
        limit_files: &["memory.limit_in_bytes"],
        usage_fields: ["total_rss ", "total_shmem "],
    },
];

/// For `ulimit -v` and `ulimit -d`: the line of /proc/self/limits, and that of /proc/self/status with the usage.
const RESOURCE_LIMITS: [[&str; 2]; 2] = [["Max address space", "VmSize:"], ["Max data size", "VmData:"]];

/// Parses the number that follows `prefix` at the start of a line.
fn parse_field(text: &str, prefix: &str) -> Option<u64> {
    text.lines().find_map(|line| line.strip_prefix(prefix)?.split_whitespace().next()?.parse().ok())
}

/// Returns the minimum of the bytes that remain under each limit. The page cache counts as free, but files in
/// shared memory, such as those in /dev/shm, do not.
pub fn get_available_memory() -> Option<u64> {
    read_available_memory(&|path| fs::read_to_string(Path::new("/").join(path)).unwrap_or_default())
}

/// `read_text` returns the contents of a path below the root directory, or nothing.
fn read_available_memory(read_text: &dyn Fn(&Path) -> String) -> Option<u64> {
    let [machine, limits, status, membership] = ["meminfo", "self/limits", "self/status", "self/cgroup"]
        .map(|name| read_text(&Path::new("proc").join(name)));
    let machine = parse_field(&machine, "MemAvailable:").zip(parse_field(&machine, "SwapFree:"));
    let resources = RESOURCE_LIMITS.into_iter().filter_map(|[limit, usage]| {
        Some(parse_field(&limits, limit)?.saturating_sub(parse_field(&status, usage)? << 10))
    });
    let cgroups = CGROUP_LAYOUTS.iter().flat_map(|layout| {
        let cgroup =
            membership.lines().find_map(|line| line.split_once(layout.marker)).map_or("", |(_, path)| path);
        Path::new(cgroup).ancestors().filter_map(move |ancestor| {
            let read_file = |name: &str| read_text(&Path::new(layout.mount_point).join(ancestor).join(name));
            let limit =
                layout.limit_files.iter().filter_map(|name| parse_field(&read_file(name), "")).min()?;
            let statistics = read_file("memory.stat");
            Some(
                layout
                    .usage_fields
                    .iter()
                    .filter_map(|field| parse_field(&statistics, field))
                    .fold(limit, u64::saturating_sub),
            )
        })
    });
    cgroups
        .chain(resources)
        .chain(machine.map(|(memory, swap)| memory.saturating_add(swap).saturating_mul(1024)))
        .min()
}

#[test]
fn each_limit_can_be_the_lowest() {
    let mut files = std::collections::HashMap::new();
    let mut add_file = |path: &'static str, text: &str| {
        files.insert(Path::new(path), text.to_owned());
        read_available_memory(&|path| files.get(path).cloned().unwrap_or_default())
    };
    assert_eq!(add_file("proc/self/cgroup", "4:memory:/old\n0::/job/step\n"), None);
    assert_eq!(add_file("proc/meminfo", "MemAvailable: 90 kB\nSwapFree: 10 kB\n"), Some(102_400));
    add_file("sys/fs/cgroup/job/step/memory.max", "max\n");
    add_file("sys/fs/cgroup/job/memory.stat", "anon 1000\nfile 9000\nshmem 2000\nshmem_thp 0\n");
    assert_eq!(add_file("sys/fs/cgroup/job/memory.max", "90000\n"), Some(87_000));
    assert_eq!(add_file("sys/fs/cgroup/job/memory.high", "80000\n"), Some(77_000));
    add_file("sys/fs/cgroup/memory/old/memory.stat", "total_rss 100\ntotal_shmem 200\n");
    assert_eq!(add_file("sys/fs/cgroup/memory/old/memory.limit_in_bytes", "70000\n"), Some(69_700));
    add_file("proc/self/status", "VmSize: 2 kB\nVmData: 1 kB\n");
    let limits = "Max data size  unlimited  unlimited  bytes\nMax address space  62048  unlimited  bytes\n";
    assert_eq!(add_file("proc/self/limits", limits), Some(60_000));
    assert_eq!(add_file("proc/self/limits", &limits.replacen("unlimited", "51024", 1)), Some(50_000));
}

#[test]
fn mutated_files_do_not_panic() {
    let seeds: [&[u8]; 2] = [
        b"MemAvailable: 18446744073709551615 kB\nSwapFree: 10 kB\nMax data size 51024\nVmData: 1 kB\n",
        b"9\n0::/job/step\nanon 18446744073709551615\nshmem 2000\n",
    ];
    // Every file has the same contents.
    crate::mutation::fuzz_bytes(&seeds, usize::MAX, 2000, |bytes| {
        read_available_memory(&|_| String::from_utf8_lossy(bytes).into()).is_some()
    });
}
