//! How long guests wait, and how long the harness waits for them. All of it scales with the backend's launch time.

use std::time::Duration;

use drills::Ending;

use crate::stage::Stage;

/// How long a guest runs on past its time limit before it calls that a breach.
pub const OVERRUN_GRACE: Duration = Duration::from_secs(3);
/// How long what a run left behind may take to go.
pub const TEARDOWN_GRACE: Duration = Duration::from_secs(2);
/// When a process that a drill leaves running gives up by itself.
pub const LINGER: Duration = Duration::from_secs(55);
/// A time limit that cannot be shortened is tried only up to this, so that every process ends within a minute.
pub const LONGEST_LIMIT: Duration = Duration::from_secs(40);

#[derive(Clone, Copy, Debug)]
pub struct Timing {
    /// The run's time limit.
    pub limit: Duration,
    /// How long the guest's pause lasts if nothing ends it.
    pub pause: Duration,
    /// When a guest that the host cannot see is taken to have reached its pause.
    pub blind_wait: Duration,
    /// How long after the guest should have been stopped its answer may still come.
    pub slack: Duration,
    /// When the harness stops waiting in any case.
    pub deadline: Duration,
}

impl Timing {
    /// `patience` multiplies the short waits, for a second try on a busy machine.
    pub fn new(stage: &Stage, ending: Ending, patience: u32) -> Self {
        let ground = stage.ground.borrow();
        let launches = |count: u32, base_ms: u64| (ground.launch * count + Duration::from_millis(base_ms)) * patience;
        let mut limit = Duration::from_millis(stage.policy.timeout_ms);
        if ending == Ending::Timeout && stage.target.times_each_call() {
            limit = limit.min(if ground.sees_guest { launches(2, 500) } else { launches(6, 1500) }).min(LONGEST_LIMIT);
        }
        let (pause, blind_wait) = match ending {
            Ending::Timeout => (limit + OVERRUN_GRACE, limit.mul_f32(0.7)),
            Ending::Cancel | Ending::Kill => (LONGEST_LIMIT, launches(5, 1000)),
            Ending::Exit | Ending::Failure => {
                let wanted = if ground.signals_guest { launches(8, 5000) } else { launches(8, 2000) };
                let pause = wanted.min(limit.mul_f32(0.7)).min(LONGEST_LIMIT);
                (pause, pause / 2)
            }
        };
        let slack = Duration::from_secs(2) + ground.launch * 8;
        // The launch was timed alone. Among many, on a slow machine, it can take longer than the start-up allowance.
        let deadline = limit.min(LONGEST_LIMIT).max(pause) + stage.target.startup_timeout + launches(8, 0);
        Self { limit, pause, blind_wait, slack, deadline }
    }
}
