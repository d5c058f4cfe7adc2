//! Target files for well-known backends, embedded in the binary.

use model::toml_file::{FileError, nearest};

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
    "srt",
    "codex",
    "kestrel"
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
