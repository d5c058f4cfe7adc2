//! The binary, as users run it.

#[macro_use]
#[path = "../live/needs.rs"]
mod needs;

mod bad_input;
mod harmlessness;
mod hostile_backends;
mod interruption;
mod manual;
mod site;
mod support;
mod verdicts;

use std::process::ExitCode;

use libtest_mimic::Arguments;
use needs::Needs;

fn main() -> ExitCode {
    let trials = [
        bad_input::trials(),
        harmlessness::trials(),
        hostile_backends::trials(),
        interruption::trials(),
        manual::trials(),
        site::trials(),
        verdicts::trials(),
    ];
    // Two of these tests only wait, for a minute each.
    let mut arguments = Arguments::from_args();
    arguments.test_threads.get_or_insert(std::thread::available_parallelism().map_or(1, usize::from) + 2);
    libtest_mimic::run(&arguments, trials.into_iter().flatten().collect()).exit_code()
}
