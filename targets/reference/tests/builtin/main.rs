//! The built-in executor through its protocol, for what the drills do not cover.

mod contract;
mod executor;
mod services;

use std::process::ExitCode;

use libtest_mimic::{Arguments, Trial};

fn main() -> ExitCode {
    escape_drill_reference::serve_if_asked();
    let trials = contract::TESTS.iter().chain(services::TESTS).map(|&(name, test)| {
        Trial::test(name, move || {
            test();
            Ok(())
        })
    });
    libtest_mimic::run(&Arguments::from_args(), trials.collect()).exit_code()
}

/// Defines test functions, and lists them in `TESTS`.
#[macro_export]
macro_rules! tests {
    ($(fn $name:ident() $body:block)*) => {
        pub const TESTS: &[(&str, fn())] = &[$((stringify!($name), || $body)),*];
    };
}
