//! The command line: parsing and wiring.

mod catalogue;
mod doctor;
mod evidence;
mod init;
mod run;
mod selftest;

use std::{env, error::Error, io::Write, process::ExitCode};

use anstream::{eprintln, println};
use clap::{CommandFactory, Parser, Subcommand, ValueEnum};
use reports::{gate::Exit, text::printable_lines};

type Outcome = Result<Exit, Box<dyn Error>>;

const EXAMPLES: &str = "\
Examples:
  escape-drill run                          Drill the built-in sandbox
  escape-drill init docker-hardened         Write a target file to edit
  escape-drill run --target sandbox.toml    Drill your own
  escape-drill show fs/parent-traversal     See what one drill does

Exit status:
  0  nothing was breached or inconclusive
  1  a breach, a regression or a mismatch
  2  bad usage, a bad file, or no drill selected
  3  no breach, but something is unproven";

/// Drills a code-execution sandbox and says whether anything survived, escaped or leaked.
#[derive(Parser)]
#[command(name = "escape-drill", version, after_help = EXAMPLES)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Run(Box<run::Run>),
    Init(init::Init),
    Doctor(doctor::Doctor),
    List(catalogue::List),
    Show(catalogue::Show),
    Selftest(selftest::Selftest),
    #[command(flatten)]
    Evidence(evidence::EvidenceCommand),
    /// Remove what killed sessions left behind
    Clean,
    /// Print the JSON Schema of a file format
    Schema {
        format: Format,
    },
    /// Print a shell's completion script
    #[command(
        after_help = "Example:\n  escape-drill completions bash > ~/.local/share/bash-completion/completions/escape-drill"
    )]
    Completions {
        shell: clap_complete::Shell,
    },
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    Drill,
    Target,
    Evidence,
}

pub fn main() -> ExitCode {
    reference::serve_if_asked();
    let outcome = match Cli::parse().command {
        Command::Run(run) => run.run(),
        Command::Init(init) => init.run(),
        Command::Doctor(doctor) => doctor.run(),
        Command::List(list) => list.run(),
        Command::Show(show) => show.run(),
        Command::Selftest(selftest) => selftest.run(),
        Command::Evidence(command) => command.run(),
        Command::Clean => clean(),
        Command::Schema { format } => schema(format),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "escape-drill", &mut script);
            print(&String::from_utf8_lossy(&script))
        }
    };
    let exit = outcome.unwrap_or_else(|error| {
        eprintln!("error: {}", printable_lines(&error.to_string()));
        Exit::Usage
    });
    exit.into()
}

/// Prints a command's whole output. A reader that stops early, as `head` does, is no error.
fn print(text: &str) -> Outcome {
    match anstream::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() != std::io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(Exit::Passed),
    }
}

fn clean() -> Outcome {
    let recovery = fixtures::journal::recover(&env::temp_dir())?;
    println!("Sessions cleaned up after: {}", recovery.sessions);
    if recovery.problems.is_empty() { Ok(Exit::Passed) } else { Err(recovery.problems.join("\n").into()) }
}

fn schema(format: Format) -> Outcome {
    let schema = match format {
        Format::Drill => drills::file_schema(),
        Format::Target => targets::file_schema(),
        Format::Evidence => reports::evidence_schema(),
    };
    print(&format!("{}\n", serde_json::to_string_pretty(&schema)?))
}
