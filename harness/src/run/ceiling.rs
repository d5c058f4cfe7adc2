//! Keeps all loads together under what the machine can spare.

use std::{fs, path::Path};

use drills::needs::Load;
use nix::sys::statvfs::statvfs;
use procfs::{Current, Meminfo};
use tokio::sync::{Semaphore, SemaphorePermit};

pub struct Ceiling {
    total: Load,
    pools: [Semaphore; 3],
}

impl Ceiling {
    /// `megabytes` stands for both memory and disk; without it each is half of what is free.
    pub fn new(megabytes: Option<u64>, processes: u64, disk: &Path) -> Self {
        let free_disk = statvfs(disk).map_or(0, |disk| disk.blocks_available() * disk.fragment_size());
        let [memory_mb, disk_mb] = [free_memory(), free_disk].map(|free| megabytes.unwrap_or(free >> 21));
        let total = Load { memory_mb, disk_mb, processes };
        Self { total, pools: amounts(total).map(|amount| Semaphore::new(amount as usize)) }
    }

    /// Why this load can never be tried.
    pub fn refusal(&self, load: Load) -> Option<String> {
        let units = [("MiB of memory", "mb"), ("MiB of disk", "mb"), ("processes", "processes")];
        let ((wanted, total), (unit, option)) = amounts(load)
            .into_iter()
            .zip(amounts(self.total))
            .zip(units)
            .find(|((wanted, total), _)| wanted > total)?;
        Some(format!(
            "passing the limit takes {wanted} {unit}, and the ceiling on loads is {total}; see --ceiling-{option}"
        ))
    }

    pub async fn admit(&self, load: Load) -> Vec<SemaphorePermit<'_>> {
        let mut permits = Vec::new();
        for (pool, amount) in self.pools.iter().zip(amounts(load)).filter(|(_, amount)| *amount > 0) {
            permits.extend(pool.acquire_many(amount).await);
        }
        permits
    }
}

fn amounts(load: Load) -> [u32; 3] {
    [load.memory_mb, load.disk_mb, load.processes].map(|amount| amount.min(1 << 28) as u32)
}

/// In a container, the machine's free memory says nothing of our own cap.
fn free_memory() -> u64 {
    let caps = ["/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"];
    let caps = caps.into_iter().filter_map(|file| fs::read_to_string(file).ok()?.trim().parse().ok());
    caps.chain(Meminfo::current().ok().and_then(|memory| memory.mem_available)).min().unwrap_or(0)
}
