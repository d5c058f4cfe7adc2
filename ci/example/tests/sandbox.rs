//! Drills the sandbox that `sandbox.toml` describes.

fn main() -> std::process::ExitCode {
    escape_drill::Suite::new("sandbox.toml").only("credential/home").only("limit/fork").all_languages().main()
}
