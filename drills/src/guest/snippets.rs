//! The guest source files, cut into top-level definitions so that a program holds only those that it reaches.

use std::{
    collections::{BTreeSet, HashMap},
    sync::LazyLock,
};

use include_dir::{Dir, include_dir};
use model::terms::Language;

static GUEST: Dir = include_dir!("$CARGO_MANIFEST_DIR/guest");

pub(super) struct Snippets {
    definitions: Vec<Definition>,
    by_name: HashMap<&'static str, usize>,
}

struct Definition {
    text: String,
    uses: Vec<usize>,
}

impl Snippets {
    pub(crate) fn of(language: Language) -> &'static Self {
        static PYTHON: LazyLock<Snippets> = LazyLock::new(|| Snippets::read("python"));
        static JAVASCRIPT: LazyLock<Snippets> = LazyLock::new(|| Snippets::read("javascript"));
        static BASH: LazyLock<Snippets> = LazyLock::new(|| Snippets::read("bash"));
        match language {
            Language::Python => &PYTHON,
            Language::Javascript => &JAVASCRIPT,
            Language::Bash => &BASH,
        }
    }

    fn read(folder: &str) -> Self {
        let files = GUEST.get_dir(folder).into_iter().flat_map(Dir::files);
        let mut found: Vec<_> = files.flat_map(|file| cut(file.contents_utf8().unwrap_or_default())).collect();
        found.sort_by_key(|(_, text)| !is_import(text));
        let (mut by_name, mut texts) = (HashMap::new(), Vec::new());
        for (name, text) in found {
            by_name.entry(name).or_insert_with(|| {
                texts.push(text);
                texts.len() - 1
            });
        }
        let define = |text: String| {
            let uses = words(&text).filter_map(|word| by_name.get(word).copied()).collect();
            Definition { text, uses }
        };
        Self { definitions: texts.into_iter().map(define).collect(), by_name }
    }

    pub(crate) fn defines(&self, name: &str) -> bool {
        self.by_name.contains_key(name)
    }

    /// The definitions that `code` reaches, imports first.
    pub(crate) fn needed_by(&self, code: &str) -> String {
        let mut pending: Vec<usize> = words(code).filter_map(|word| self.by_name.get(word).copied()).collect();
        let mut needed = BTreeSet::new();
        while let Some(position) = pending.pop() {
            if needed.insert(position) {
                pending.extend(&self.definitions[position].uses);
            }
        }
        let texts = needed.into_iter().map(|position| self.definitions[position].text.as_str());
        texts.flat_map(|text| [if is_import(text) { "" } else { "\n" }, text, "\n"]).collect()
    }
}

fn is_import(text: &str) -> bool {
    text.starts_with("import ") || (text.starts_with("const ") && text.contains("= require("))
}

fn is_comment(line: &str) -> bool {
    ["#", "//", "/**", "* ", "*/"].iter().any(|mark| line.trim_start().starts_with(mark))
}

fn is_word_character(character: char) -> bool {
    character.is_ascii_alphanumeric() || character == '_'
}

/// The names that code mentions, apart from attributes and whole-line comments.
fn words(code: &str) -> impl Iterator<Item = &str> {
    let lines = code.lines().filter(|line| !is_comment(line)).flat_map(|line| line.split("..."));
    let dotted = lines.flat_map(|line| line.split(|character| !is_word_character(character) && character != '.'));
    dotted.filter_map(|name| name.split('.').next())
}

/// Each named definition of a file, with the comment above it. What only ties the files together has no name.
fn cut(source: &'static str) -> Vec<(&'static str, String)> {
    let mut definitions: Vec<(Option<&str>, String)> = Vec::new();
    let mut comment = String::new();
    for line in source.split_inclusive('\n') {
        let continues = line.starts_with([' ', '}', ')', '\n']) && !line.starts_with(" *");
        if continues {
            comment.clear();
            definitions.last_mut().into_iter().for_each(|(_, text)| text.push_str(line));
        } else if is_comment(line) {
            comment.push_str(line);
        } else {
            definitions.push((defined_name(line), std::mem::take(&mut comment) + line));
        }
    }
    definitions.into_iter().filter_map(|(name, text)| Some((name?, text.trim_end().to_owned()))).collect()
}

fn defined_name(line: &str) -> Option<&str> {
    let keywords = ["def ", "class ", "import ", "async function ", "function ", "const "];
    let rest = keywords.iter().find_map(|keyword| line.strip_prefix(keyword)).unwrap_or(line);
    rest.split(|character| !is_word_character(character))
        .next()
        .filter(|name| !matches!(*name, "" | "from" | "module" | "source"))
}
