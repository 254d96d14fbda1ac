//! Whether a host has the memory and the disk space for its ranks.

use std::path::Path;

use procfs::Current;

use crate::scenario::MemoryNeed;
use crate::system::cluster::slurm;

/// The kernel would grant the memory, and then kill some process when it is used.
pub fn check_memory(memory_need: MemoryNeed, ranks_here: u64) -> Result<(), String> {
    let needed = memory_need.one_rank.saturating_mul(ranks_here).min(memory_need.all_ranks);
    match (needed > 0).then(free_memory).flatten() {
        Some(free) if free < needed => Err(format!(
            "too little memory: the ranks on this host need {} MiB at once, and {} MiB is free",
            needed >> 20,
            free >> 20
        )),
        _ => Ok(()),
    }
}

/// The number of ranks on this host, by the launcher's account.
pub fn ranks_here() -> u64 {
    let number = |name| std::env::var(name).ok()?.parse().ok();
    let by_slurm = || {
        let counts = std::env::var("SLURM_STEP_TASKS_PER_NODE").ok()?;
        slurm::count_on_node(&counts, number("SLURM_NODEID")?)
    };
    number("OMPI_COMM_WORLD_LOCAL_SIZE")
        .or(number("MPI_LOCALNRANKS"))
        .or_else(by_slurm)
        .unwrap_or(1)
}

/// The host's, or less if a control group has a limit, as under Slurm or in a container.
fn free_memory() -> Option<u64> {
    let groups = procfs::process::Process::myself().and_then(|own| own.cgroups());
    let limits = groups.into_iter().flatten().flat_map(|group| {
        let (root, file) = match &group.controllers[..] {
            [] => ("/sys/fs/cgroup", "memory.max"),
            _ if group.controllers.iter().any(|name| name == "memory") => {
                ("/sys/fs/cgroup/memory", "memory.limit_in_bytes")
            }
            _ => return Vec::new(),
        };
        let limit = |group: &Path| {
            let path = Path::new(root).join(group.strip_prefix("/").ok()?).join(file);
            std::fs::read_to_string(path).ok()?.trim().parse::<u64>().ok()
        };
        Path::new(&group.pathname).ancestors().filter_map(limit).collect()
    });
    procfs::Meminfo::current().ok()?.mem_available.into_iter().chain(limits).min()
}

pub fn is_full(directory: &Path) -> bool {
    use nix::sys::statvfs::{FsFlags, statvfs};
    statvfs(directory).is_ok_and(|disk| {
        // Root can use the blocks that are kept in reserve.
        let free = if nix::unistd::geteuid().is_root() {
            disk.blocks_free()
        } else {
            disk.blocks_available()
        };
        disk.blocks() > 0 && free == 0 && !disk.flags().contains(FsFlags::ST_RDONLY)
    })
}
