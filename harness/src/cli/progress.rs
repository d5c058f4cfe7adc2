//! Shows a session's progress: a bar on a terminal, a line now and then in a log, and with `-v` a line for every drill.

use std::{
    io::{self, IsTerminal, Write},
    time::Duration,
};

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressFinish, ProgressStyle};
use model::evidence::DrillResult;
use reports::terminal::{self, Detail};
use tokio::sync::watch;

use crate::session::{Options, Outcome, Session};

const REDRAW: Duration = Duration::from_millis(250);
const LOG_INTERVAL: Duration = Duration::from_secs(30);
const STARTING: &str = "starting the backend";

/// Opens and runs a session.
pub async fn run(options: Options, interruption: watch::Receiver<bool>, detail: Detail) -> io::Result<Outcome> {
    let target = if io::stdout().is_terminal() { ProgressDrawTarget::stdout() } else { ProgressDrawTarget::hidden() };
    let style = ProgressStyle::with_template("{bar:30} {pos}/{len} {elapsed} {wide_msg}").expect("it is valid");
    let bar = ProgressBar::with_draw_target(Some(options.drills.len() as u64), target)
        .with_style(style)
        .with_message(STARTING)
        .with_finish(ProgressFinish::AndClear);
    let show = |result: &DrillResult| {
        bar.inc(1);
        bar.set_message(result.drill.clone());
        if detail == Detail::Full {
            print(&bar, &terminal::line(result));
        }
    };
    let work = async {
        let session = Session::open(options, interruption).await?;
        bar.set_length(session.trials().len() as u64);
        bar.set_message("");
        Ok(session.run(&show).await)
    };
    tokio::select! {
        outcome = work => outcome,
        never = keep_showing(&bar) => never,
    }
}

async fn keep_showing(bar: &ProgressBar) -> ! {
    loop {
        tokio::time::sleep(if bar.is_hidden() { LOG_INTERVAL } else { REDRAW }).await;
        bar.tick();
        if bar.is_hidden() {
            print(bar, &log_line(bar));
        }
    }
}

fn log_line(bar: &ProgressBar) -> String {
    let done = format!("{} of {} drills done", bar.position(), bar.length().unwrap_or_default());
    format!("After {} s: {}", bar.elapsed().as_secs(), if bar.message() == STARTING { STARTING } else { &done })
}

fn print(bar: &ProgressBar, line: &str) {
    // The reports matter more than a reader who has gone.
    let _ = bar.suspend(|| writeln!(anstream::stdout(), "{line}"));
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_log_says_what_is_being_waited_for() {
        let bar = ProgressBar::hidden().with_message(STARTING).with_elapsed(Duration::from_secs(30));
        assert!(log_line(&bar).ends_with(" s: starting the backend"));
        bar.set_length(9);
        assert!(log_line(&bar.with_message("fs/symlink").with_position(2)).ends_with(" s: 2 of 9 drills done"));
    }
}
