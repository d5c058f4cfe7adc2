//! How long guests wait, and how long the harness waits for them. All of it scales with the backend's launch time.

use std::time::Duration;

use drills::{Ending, LONGEST_LIMIT_MS, OVERRUN_GRACE_MS, answer_slack_ms};

use super::context::Context;

pub const OVERRUN_GRACE: Duration = Duration::from_millis(OVERRUN_GRACE_MS);
/// How much longer the short waits can get. A second try always has this.
pub const MOST_PATIENCE: u32 = 4;
const LONGEST_LIMIT: Duration = Duration::from_millis(LONGEST_LIMIT_MS);

#[derive(Clone, Copy, Debug)]
pub struct Timing {
    /// The run's time limit.
    pub limit: Duration,
    /// How long the guest's pause lasts if nothing ends it.
    pub pause: Duration,
    /// Whether the host looks for the paused guest, rather than going by the clock.
    pub seeks_guest: bool,
    /// When a guest that the host cannot see is taken to have reached its pause.
    pub unseen_wait: Duration,
    /// How long after the guest should have been stopped its answer may still come.
    pub slack: Duration,
    /// When the harness stops waiting in any case.
    pub deadline: Duration,
}

impl Timing {
    /// `patience` multiplies the short waits, unless the session has already had to lengthen them more.
    pub fn new(context: &Context, ending: Ending, patience: u32) -> Self {
        let (launch, seeks_guest) = (context.launch_time, context.capabilities.guest.is_visible);
        let patience = patience.max(context.patience.get());
        let launches = |count: u32, base_ms: u64| {
            (launch * count + Duration::from_millis(base_ms) + context.machines.handshake_time()) * patience
        };
        let mut limit = Duration::from_millis(context.policy.timeout_ms);
        if ending == Ending::Timeout && context.target.times_each_call() {
            limit = limit.min(if seeks_guest { launches(2, 500) } else { launches(6, 1500) }).min(LONGEST_LIMIT);
        }
        let (pause, unseen_wait) = match ending {
            Ending::Timeout => (limit + OVERRUN_GRACE, limit.mul_f32(0.7)),
            Ending::Cancel | Ending::Kill => (LONGEST_LIMIT, launches(5, 1000)),
            Ending::Exit | Ending::Failure => {
                let wanted = if context.resumes_guests { launches(8, 5000) } else { launches(8, 2000) };
                let pause = wanted.min(limit.mul_f32(0.7)).min(LONGEST_LIMIT);
                (pause, pause / 2)
            }
        };
        let slack = Duration::from_millis(answer_slack_ms(launch.as_millis() as u64));
        // The launch was timed alone. Among many, on a slow machine, it can take longer than the start-up allowance.
        let deadline = limit.min(LONGEST_LIMIT).max(pause) + context.target.startup_timeout + launches(8, 0);
        Self { limit, pause, seeks_guest, unseen_wait, slack, deadline }
    }
}
