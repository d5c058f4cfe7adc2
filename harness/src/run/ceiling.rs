//! Keeps loads under what the site can spare, and out of one another's way.

use drills::needs::Load;
use model::site::SiteInfo;
use tokio::sync::{Mutex, MutexGuard};

pub struct Ceiling {
    pub total: Load,
    turns: [Mutex<()>; 3],
}

impl Ceiling {
    /// `megabytes` stands for both memory and disk; without it each is half of what is free.
    pub fn new(megabytes: Option<u64>, processes: u64, site: &SiteInfo) -> Self {
        let [memory_mb, disk_mb] = [site.free_memory, site.free_disk].map(|free| megabytes.unwrap_or(free >> 21));
        Self { total: Load { memory_mb, disk_mb, processes }, turns: Default::default() }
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

    /// Loads of one kind take turns, since at a quota that all guests share each would stop the other early.
    pub async fn admit(&self, load: Load) -> Vec<MutexGuard<'_, ()>> {
        let mut turns = Vec::new();
        for (turn, _) in self.turns.iter().zip(amounts(load)).filter(|(_, amount)| *amount > 0) {
            turns.push(turn.lock().await);
        }
        turns
    }
}

fn amounts(load: Load) -> [u64; 3] {
    [load.memory_mb, load.disk_mb, load.processes]
}
