//! Target files for well-known backends, embedded in the binary.

use std::path::Path;

use model::toml_file::{FileError, TomlFile, nearest};

/// Names a preset even where a file has its name.
pub(crate) const PREFIX: &str = "preset:";
/// Begins a preset's opt-outs. From there on `## ` begins a comment, and `# ` a setting that is switched off.
const OPT_OUTS: &str = "## Opt-outs.";

macro_rules! presets {
    ($($name:literal),*) => { [$(($name, include_str!(concat!("../presets/", $name, ".toml")))),*] };
}

const PRESETS: &[(&str, &str)] = &presets![
    "builtin",
    "unconfined",
    "bubblewrap",
    "firejail",
    "docker",
    "docker-hardened",
    "podman",
    "gvisor",
    "kubernetes",
    "srt",
    "codex",
    "deno",
    "node-permission",
    "pyodide",
    "kestrel",
    "mcp-filesystem",
    "piston",
    "judge0"
];

pub fn names() -> impl Iterator<Item = &'static str> {
    PRESETS.iter().map(|(name, _)| *name)
}

/// A preset's target file, comments included.
pub fn text(name: &str) -> Result<&'static str, FileError> {
    PRESETS.iter().find(|preset| preset.0 == name).map(|preset| preset.1).ok_or_else(|| {
        let guess = match nearest(name, names()).as_slice() {
            [] => String::new(),
            near => format!("\nhelp: did you mean `{}`?", near.join("` or `")),
        };
        let all = names().collect::<Vec<_>>().join(", ");
        FileError(format!("no preset or target file is named {name:?}{guess}\nnote: the presets are {all}"))
    })
}

/// A preset's target file with every opt-out that it suggests switched on.
pub fn accepting(name: &str) -> Result<String, FileError> {
    let text = text(name)?;
    let (head, opt_outs) = text.split_at(text.find(OPT_OUTS).unwrap_or(text.len()));
    let lines = opt_outs.split_inclusive('\n').map(|line| line.trim_prefix("# "));
    Ok([head].into_iter().chain(lines).collect())
}

/// Whoever has edited `NAME.toml` and then names `NAME` most likely means the file, and must not get the preset's pass.
pub(crate) fn refuse_shadowing(name: &str, folder: &Path) -> Result<(), FileError> {
    let preset = text(name)?;
    for file in [format!("{name}.toml"), name.into()].iter().filter(|file| folder.join(file).is_file()) {
        // A sandbox's own program or settings may have this name too.
        let text = TomlFile::read(&folder.join(file)).map_or_default(|file| file.text);
        let is_target = text.lines().any(|line| line.trim_start_matches([' ', '\t', '\u{feff}']).starts_with("kind"));
        if is_target && text != preset {
            return Err(FileError(format!(
                "`{name}` is a preset, and ./{file} is a target file that differs from it\n\
                 help: write `--target ./{file}` for the file, or `--target {PREFIX}{name}` for the preset"
            )));
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn only_an_edited_target_file_shadows_a_preset() {
        let preset = text("srt").unwrap();
        for file in ["srt", "srt.toml"] {
            for (content, shadows) in [(preset, false), ("#!/bin/sh", false), (&accepting("srt").unwrap(), true)] {
                let folder = tempfile::tempdir().unwrap();
                fs::write(folder.path().join(file), content).unwrap();
                assert_eq!(refuse_shadowing("srt", folder.path()).is_err(), shadows, "{file}: {content}");
            }
        }
    }
}
