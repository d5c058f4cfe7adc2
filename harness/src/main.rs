fn main() -> std::process::ExitCode {
    escape_drill::cli::main()
}
