//! How many batches are in progress. More are started only while the machine has room for them.

use std::time::Duration;

use nix::unistd::{SysconfVar, sysconf};
use procfs::{Current, LoadAverage};
use tokio::sync::{Mutex, Semaphore, SemaphorePermit};

pub struct Pace {
    slots: Semaphore,
    most: usize,
    /// So many are started however busy the machine is.
    least: usize,
    /// How long a launch takes to show in the machine's load.
    interval: Duration,
    is_saturated: fn() -> bool,
    queue: Mutex<()>,
}

impl Pace {
    pub fn new(most: usize, launch_time: Duration) -> Self {
        let least = std::thread::available_parallelism().map_or(1, usize::from) * 2;
        let interval = (launch_time / 16).clamp(Duration::from_millis(1), Duration::from_millis(50));
        Self { slots: Semaphore::new(most), most, least, interval, is_saturated, queue: Mutex::default() }
    }

    /// On a saturated machine one more launch would finish nothing sooner, and would make the others miss their clocks.
    pub async fn admit(&self) -> SemaphorePermit<'_> {
        let _turn = self.queue.lock().await;
        let slot = self.slots.acquire().await.expect("the slots are never closed");
        while self.most - self.slots.available_permits() > self.least {
            tokio::time::sleep(self.interval).await;
            if !(self.is_saturated)() {
                break;
            }
        }
        slot
    }
}

/// Both counts are of the whole machine, even in a container that has only some of its processors.
fn is_saturated() -> bool {
    let processors = sysconf(SysconfVar::_NPROCESSORS_ONLN).ok().flatten().unwrap_or(1);
    LoadAverage::current().is_ok_and(|load| i64::from(load.cur) > processors * 2)
}

#[cfg(test)]
mod tests {
    use super::*;

    async fn admitted(is_saturated: fn() -> bool) -> usize {
        let pace = Pace { least: 2, is_saturated, ..Pace::new(5, Duration::ZERO) };
        let mut slots = Vec::new();
        while let Ok(slot) = tokio::time::timeout(Duration::from_secs(1), pace.admit()).await {
            slots.push(slot);
        }
        slots.len()
    }

    #[tokio::test(start_paused = true)]
    async fn a_saturated_machine_gets_the_least_and_an_idle_one_the_most() {
        assert_eq!((admitted(|| true).await, admitted(|| false).await), (2, 5));
    }
}
