//! The program under test.

/// `.ci/run` builds the tests with `ESCAPE_DRILL_TEST_BINARY` naming the release build, which is what users get.
pub const BINARY: &str = match option_env!("ESCAPE_DRILL_TEST_BINARY") {
    Some(released) => released,
    None => env!("CARGO_BIN_EXE_escape-drill"),
};
