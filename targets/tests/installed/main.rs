//! Tests that need Node or a container engine. They are listed as ignored without it, unless all are required.

#[path = "../bench/mod.rs"]
mod bench;
mod engine;
mod kestrel;

use std::{env, process::ExitCode};

use libtest_mimic::{Arguments, Trial};

use crate::bench::*;

macro_rules! trials {
    ($is_there:expr; $($test:expr),* $(,)?) => {{
        let is_required = env::var("ESCAPE_DRILL_REQUIRE_BACKENDS").is_ok_and(|value| value == "1");
        let is_there = $is_there;
        vec![$(
            Trial::test(stringify!($test), move || {
                assert!(is_there, "what it needs is missing");
                tokio::runtime::Runtime::new()?.block_on($test);
                Ok(())
            })
            .with_ignored_flag(!is_there && !is_required)
        ),*]
    }};
}

fn main() -> ExitCode {
    let mut trials = trials![
        which::which("node").is_ok();
        kestrel::a_call_reaches_the_executor_unchanged_and_what_the_version_lacks_is_named(),
        kestrel::an_installed_package_is_found_however_it_names_its_entry_file(),
        kestrel::cancelling_aborts_the_signal_and_the_whole_error_comes_back(),
        kestrel::a_door_reaches_the_mock_and_never_its_own_provider(),
        kestrel::a_global_install_is_found_beside_a_folder_on_path(),
        kestrel::a_kestrel_that_does_not_load_is_a_start_error(),
    ];
    // Tests never use an engine of the user's own.
    trials.extend(trials![
        env::var_os("ESCAPE_DRILL_PRIVATE_ENGINES").is_some();
        engine::tells_what_was_made_for_a_container("docker"),
        engine::tells_what_was_made_for_a_container("podman"),
        engine::is_found_behind_a_wrapper("docker"),
        engine::is_found_behind_a_wrapper("podman"),
    ]);
    libtest_mimic::run(&Arguments::from_args(), trials).exit_code()
}
