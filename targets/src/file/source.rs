//! Where a target file came from: its text, for pointing at mistakes, and its folder, for relative paths.

use std::{
    fmt,
    path::{Path, PathBuf},
};

use model::toml_file::{FileError, TomlFile};
use toml::de::{DeTable, DeValue};

pub(super) struct Source<'a> {
    file: &'a TomlFile,
    root: DeValue<'a>,
    /// The file's folder, or the working folder for a preset.
    pub folder: PathBuf,
    pub is_preset: bool,
}

impl<'a> Source<'a> {
    pub fn new(file: &'a TomlFile, path: Option<&Path>) -> Result<Self, FileError> {
        let root = DeValue::Table(DeTable::parse(&file.text).map_err(|error| file.explain(&error))?.into_inner());
        let folder = std::path::absolute(path.unwrap_or(Path::new("preset")))
            .map_err(|error| FileError(format!("cannot find the folder of {}: {error}", file.name)))?
            .with_file_name("")
            .components()
            .collect();
        Ok(Self { file, root, folder, is_preset: path.is_none() })
    }

    pub fn has(&self, key: &str) -> bool {
        self.root.get(key).is_some()
    }

    pub fn has_in(&self, table: &str, key: &str) -> bool {
        self.root.get(table).is_some_and(|table| table.get_ref().get(key).is_some())
    }

    /// An error at the last of `keys` that exists, each inside the one before. A list's strings count as keys.
    pub fn error(&self, keys: &[&str], message: impl fmt::Display) -> FileError {
        let (mut value, mut span) = (&self.root, 0..0);
        for key in keys {
            let found = match value {
                DeValue::Table(table) => table.get_key_value(*key).map(|(key, value)| (value, key.span())),
                DeValue::Array(items) => {
                    items.iter().find(|item| item.get_ref().as_str() == Some(key)).map(|item| (item, item.span()))
                }
                _ => None,
            };
            let Some(found) = found else { break };
            (value, span) = (found.0.get_ref(), found.1);
        }
        self.file.error_at(span, message)
    }

    /// Makes a word absolute where it, or what follows its last `=`, is the path of a file in the target's folder.
    /// Folders stay as written: `.` must mean the decoy project, never the user's own.
    pub fn anchor(&self, word: &str) -> String {
        let (flag, path) = word.split_at(word.rfind('=').map_or(0, |at| at + 1));
        let anchored: PathBuf = self.folder.join(path).components().collect();
        if !self.is_preset && path.contains(['/', '.']) && Path::new(path).is_relative() && anchored.is_file() {
            format!("{flag}{}", anchored.display())
        } else {
            word.replace("{here}", &self.folder.to_string_lossy())
        }
    }

    /// The command under `key`, with its paths anchored.
    pub fn command(&self, key: &str, words: &[String]) -> Result<Vec<String>, FileError> {
        let mut words: Vec<String> = words.iter().map(|word| self.anchor(word)).collect();
        match words.first_mut() {
            Some(program) if program.contains('/') && !program.starts_with('{') => {
                *program = self.folder.join(&program).display().to_string();
            }
            Some(program) if !program.is_empty() => {}
            _ => return Err(self.error(&[key], format!("`{key}` must begin with a program"))),
        }
        Ok(words)
    }
}
