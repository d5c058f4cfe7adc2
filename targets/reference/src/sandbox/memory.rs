//! Enforces the memory cap where there is no cgroup for it, by adding up what the guest's processes hold.

use std::{
    fs,
    time::{Duration, Instant},
};

pub const INTERVAL_MS: u8 = 10;

pub struct Supervisor {
    cap: u64,
    due: Instant,
}

impl Supervisor {
    pub fn new(cap: u64) -> Self {
        Self { cap, due: Instant::now() }
    }

    /// The quick sum counts a shared page once for each sharer, so the exact one, which is slow, has the last word.
    pub fn is_exceeded(&mut self) -> bool {
        if Instant::now() < self.due {
            return false;
        }
        self.due = Instant::now() + Duration::from_millis(INTERVAL_MS.into());
        // Init's `/proc` lists only itself and the guest's processes.
        let guests: Vec<i32> = fixtures::processes::pids().filter(|&pid| pid != 1).collect();
        let quick = |pid| bytes(pid, "status", ["RssAnon:", "RssShmem:", "VmSwap:"]).unwrap_or(0);
        let exact = |pid| bytes(pid, "smaps_rollup", ["Pss_Anon:", "Pss_Shmem:", "SwapPss:"]);
        guests.iter().map(|&pid| quick(pid)).sum::<u64>() > self.cap
            && guests.iter().map(|&pid| exact(pid).unwrap_or_else(|| quick(pid))).sum::<u64>() > self.cap
    }
}

fn bytes(pid: i32, file: &str, fields: [&str; 3]) -> Option<u64> {
    let text = fs::read(format!("/proc/{pid}/{file}")).ok()?;
    let text = String::from_utf8_lossy(&text);
    let values = text.lines().filter_map(|line| fields.iter().find_map(|field| line.strip_prefix(field)));
    Some(values.filter_map(|value| value.trim().strip_suffix(" kB")?.parse::<u64>().ok()).sum::<u64>() << 10)
}
