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
    libtest_mimic::run(&Arguments::from_args(), trials.into_iter().flatten().collect()).exit_code()
}
