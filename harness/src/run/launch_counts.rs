//! How many launches a session has made, and how many are in progress.

use std::{cell::Cell, time::Instant};

#[derive(Default)]
pub struct LaunchCounts {
    pub total: Cell<u64>,
    pub in_progress: Cell<usize>,
    pub most_in_progress: Cell<usize>,
    /// The latest start among the launches whose guest has run.
    latest_served: Cell<Option<Instant>>,
}

impl LaunchCounts {
    pub fn begin(&self) {
        self.total.update(|count| count + 1);
        self.in_progress.update(|count| count + 1);
        self.most_in_progress.update(|most| most.max(self.in_progress.get()));
    }

    pub fn end(&self, started: Instant, guest_ran: bool) {
        self.in_progress.update(|count| count - 1);
        self.latest_served.update(|latest| latest.max(guest_ran.then_some(started)));
    }

    /// Whether the backend has had its chance to start all that it was asked for before `moment`.
    pub fn is_past(&self, moment: Instant) -> bool {
        self.in_progress.get() == 0 || self.latest_served.get() > Some(moment)
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn only_a_later_guest_or_an_idle_backend_is_past_a_moment() {
        let (counts, earlier) = (LaunchCounts::default(), Instant::now());
        let [moment, later] = [1, 2].map(|seconds| earlier + Duration::from_secs(seconds));
        assert!(counts.is_past(moment));
        (0..4).for_each(|_| counts.begin());
        counts.end(earlier, true);
        counts.end(later, false);
        assert!(!counts.is_past(moment));
        counts.end(later, true);
        assert!(counts.is_past(moment));
        assert_eq!((counts.total.get(), counts.most_in_progress.get()), (4, 4));
    }
}
