//! `escape-drill init`.

use std::{
    fs::File,
    io::{ErrorKind, Write},
    path::PathBuf,
};

use clap::Args;
use targets::presets;

use super::{Outcome, print};

/// Write a preset's target file, to edit
#[derive(Args)]
#[command(after_help = "Examples:\n  escape-drill init\n  escape-drill init docker-hardened sandbox.toml")]
pub struct Init {
    /// The preset to start from [default: list them]
    preset: Option<String>,
    /// Where to write it; a file that exists is never replaced [default: PRESET.toml]
    file: Option<PathBuf>,
}

impl Init {
    pub fn run(self) -> Outcome {
        let Some(preset) = self.preset else { return list() };
        let text = presets::text(&preset)?;
        let path = self.file.unwrap_or_else(|| format!("{preset}.toml").into());
        let name = path.display().to_string();
        File::create_new(&path).and_then(|mut file| file.write_all(text.as_bytes())).map_err(|error| {
            match error.kind() {
                ErrorKind::AlreadyExists => format!("{name} exists already\nhelp: name another file after the preset"),
                _ => format!("cannot write {name}: {error}"),
            }
        })?;
        // A bare name could be taken for a preset's.
        let reference = if name.contains(['.', '/']) { name.clone() } else { format!("./{name}") };
        let target = shlex::try_quote(&reference)?;
        let opt_outs = match presets::accepting(&preset)? == text {
            true => "",
            false => {
                "It lists this sandbox's known gaps as comments. They fail the gate until you fix or accept them.\n"
            }
        };
        print(&format!(
            "Wrote {name}.\n{opt_outs}Edit it to match your sandbox, then:\n  escape-drill doctor --target {target}\n  \
             escape-drill run --target {target}\n"
        ))
    }
}

fn list() -> Outcome {
    let mut text = String::from("`escape-drill init PRESET` writes one of these target files:\n");
    for name in presets::names() {
        let summary = presets::text(name)?.lines().next().unwrap_or_default().trim_start_matches("# ");
        text += &format!("  {name:<16} {}\n", summary.split(". ").next().unwrap_or_default().trim_end_matches('.'));
    }
    print(&text)
}
