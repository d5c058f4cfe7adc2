//! How many batches are in progress. More are started only while the machine has room for them.

use std::time::Duration;

use nix::unistd::{SysconfVar, sysconf};
use procfs::{Current, LoadAverage};
use tokio::sync::{Mutex, Semaphore, SemaphorePermit};

use super::timing::MOST_PATIENCE;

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

/// How many tasks saturate the machine. Like its load, this is of the whole machine, even in a container.
fn saturation() -> f32 {
    sysconf(SysconfVar::_NPROCESSORS_ONLN).ok().flatten().unwrap_or(1) as f32 * 2.0
}

fn is_saturated() -> bool {
    LoadAverage::current().is_ok_and(|load| load.cur as f32 > saturation())
}

/// How much longer to wait for a backend whose launch has not been timed yet, going by the last minute's load.
pub fn allowance_for_load() -> f32 {
    LoadAverage::current().map_or(1.0, |load| (load.one / saturation()).clamp(1.0, MOST_PATIENCE as f32))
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
