//! Keeps all loads together under what the site can spare.

use drills::needs::Load;
use model::site::SiteInfo;
use tokio::sync::{Semaphore, SemaphorePermit};

pub struct Ceiling {
    pub total: Load,
    pools: [Semaphore; 3],
}

impl Ceiling {
    /// `megabytes` stands for both memory and disk; without it each is half of what is free.
    pub fn new(megabytes: Option<u64>, processes: u64, site: &SiteInfo) -> Self {
        let [memory_mb, disk_mb] = [site.free_memory, site.free_disk].map(|free| megabytes.unwrap_or(free >> 21));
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
