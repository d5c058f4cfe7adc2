//! The command line: parsing and wiring.

mod catalogue;
mod doctor;
mod error;
mod evidence;
mod harden;
mod init;
mod progress;
mod run;
mod selftest;

use std::{env, error::Error, io::Write, process::ExitCode};

use anstream::{eprintln, println};
use clap::{ArgAction, CommandFactory, Parser, Subcommand, ValueEnum};
use reports::{gate::Exit, terminal::Detail, text::printable};
use tracing::level_filters::LevelFilter;
use tracing_subscriber::{filter::Targets, prelude::*};

type Outcome = Result<Exit, Box<dyn Error>>;

const EXAMPLES: &str = "\
Examples:
  escape-drill run                          Drill the built-in sandbox
  escape-drill init docker-hardened         Write a target file to edit
  escape-drill run --target sandbox.toml    Drill your own
  escape-drill show fs/parent-traversal     See what one drill does
  escape-drill harden --target docker --out hardened.toml

Exit status:
  0  nothing was breached or inconclusive, other than what you accepted
  1  a breach, a regression or a mismatch
  2  no result: bad usage, a bad file, or a fault such as a full disk
  3  no breach, but something is unproven";

/// Drills a code-execution sandbox and says whether anything survived, escaped or leaked.
#[derive(Parser)]
#[command(name = "escape-drill", version, after_help = EXAMPLES)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    /// Show every drill and detail, and log to standard error (-vv logs more)
    #[arg(short, long, global = true, action = ArgAction::Count, help_heading = "Output")]
    verbose: u8,
}

#[derive(Subcommand)]
enum Command {
    Run(Box<run::Run>),
    Harden(harden::Harden),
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
    let arguments: Vec<_> = env::args_os().collect();
    let cli = Cli::try_parse_from(&arguments);
    if let Some(help) = cli.as_ref().err().filter(|error| !error.use_stderr()) {
        help.exit();
    }
    let (earlier, outcome) = match (evidence::set_aside_earlier_results(&arguments), cli) {
        (earlier, Err(usage)) => (earlier.ok().flatten(), usage.print().map(|()| Exit::Usage).map_err(Into::into)),
        (Ok(earlier), Ok(cli)) => (earlier, execute(cli)),
        (Err(error), Ok(_)) => (None, Err(error.into())),
    };
    let exit = outcome.unwrap_or_else(|error| {
        eprintln!("{}", error::describe(&*error));
        Exit::Usage
    });
    if let Some(folder) = earlier.filter(|folder| exit == Exit::Usage && folder.exists()) {
        eprintln!(
            "note: no results were written; the earlier ones are now in {}",
            printable(&folder.to_string_lossy())
        );
    }
    exit.into()
}

/// Only our own crates log, since an HTTP library's events would quote URLs and headers.
fn log_to_stderr(verbose: u8) {
    let level = match verbose {
        0 => return,
        1 => LevelFilter::DEBUG,
        _ => LevelFilter::TRACE,
    };
    let lines = tracing_subscriber::fmt::layer().with_writer(std::io::stderr);
    tracing_subscriber::registry().with(lines).with(Targets::new().with_target("escape_drill", level)).init();
}

fn execute(Cli { command, verbose }: Cli) -> Outcome {
    log_to_stderr(verbose);
    let detail = if verbose > 0 { Detail::Full } else { Detail::Brief };
    match command {
        Command::Run(run) => run.run(detail),
        Command::Harden(harden) => harden.run(detail),
        Command::Init(init) => init.run(),
        Command::Doctor(doctor) => doctor.run(),
        Command::List(list) => list.run(),
        Command::Show(show) => show.run(),
        Command::Selftest(selftest) => selftest.run(),
        Command::Evidence(command) => command.run(detail),
        Command::Clean => clean(),
        Command::Schema { format } => schema(format),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "escape-drill", &mut script);
            print(&String::from_utf8_lossy(&script))
        }
    }
}

/// Prints a command's whole output. A reader that stops early, as `head` does, is no error.
fn print(text: &str) -> Outcome {
    match anstream::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() != std::io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(Exit::Passed),
    }
}

fn warn_of_leftovers(leftovers: &[String]) {
    for leftover in leftovers {
        eprintln!("warning: {}; `escape-drill clean` tries again", printable(leftover));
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
