//! The whole library against the built-in target, one test a drill.

fn main() -> std::process::ExitCode {
    escape_drill::Suite::new("builtin").main()
}
