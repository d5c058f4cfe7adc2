//! Finds what may be a secret in a command line, a helper file or a URL, where nobody has marked it as one.

use super::{escapes::Decoded, is_path_list};
use crate::credentials::is_secret_name;

/// Joins the elements of a command line, since none can hold it.
const BETWEEN_ELEMENTS: char = '\0';
/// A shorter word is a secret only if its name says so.
const MIN_UNNAMED_BYTES: usize = 6;
const QUOTES: [char; 3] = ['"', '\'', '`'];

pub(super) fn in_words(words: &[&str]) -> Vec<String> {
    let text = words.join(&BETWEEN_ELEMENTS.to_string());
    let mut found = named(&text);
    found.extend(words.iter().copied().filter(|word| has_odd_marks(word)));
    for chunk in text.split(|c: char| c.is_whitespace() || c == BETWEEN_ELEMENTS || QUOTES.contains(&c)) {
        let (before, url) = chunk.split_once("://").unwrap_or((chunk, ""));
        found.extend(unusual(before).chain(in_url(url)));
    }
    found.retain(|value| !["true", "false", "null", "none"].iter().any(|word| value.eq_ignore_ascii_case(word)));
    // A backend may repeat a value as it understood it, without its escapes.
    let decoded = found.iter().flat_map(|value| Decoded::each_of(value.as_bytes()));
    let decoded = decoded.map(|value| String::from_utf8_lossy_owned(value.bytes));
    decoded.chain(found.iter().map(|value| value.to_string())).collect()
}

/// The values after secret names, as in `--token X`, `TOKEN=X`, `"token": "X"` and `Bearer X`.
fn named(text: &str) -> Vec<&str> {
    let is_in_name = |c: char| c.is_ascii_alphanumeric() || "_-".contains(c);
    let (mut found, mut rest, mut previous) = (Vec::new(), text, "");
    while let Some(start) = rest.find(is_in_name) {
        let (name, after) = split_where(&rest[start..], |c| !is_in_name(c));
        let is_flag = name.starts_with('-') && !name.starts_with("--no-");
        let needs_no_sign = is_flag || matches!(name, "Bearer" | "Basic") || previous == "--setenv";
        // A list of variables has each one's name and value in fields of their own.
        let is_secret = is_secret_name(name) || name == "Basic" || name == "value" && is_secret_name(previous);
        (rest, previous) = (after, name);
        let signed = after.trim_start_matches(QUOTES).trim_start_matches(' ').strip_prefix(['=', ':']);
        let spaced = after.strip_prefix([' ', BETWEEN_ELEMENTS]).filter(|next| needs_no_sign && !next.starts_with('-'));
        let Some(value) = signed.or(spaced).filter(|_| is_secret) else { continue };
        let value = value.trim_start_matches(' ');
        let (value, end) = match value.chars().next() {
            Some(quote) if QUOTES.contains(&quote) => quoted(&value[1..], quote),
            _ if after.starts_with(BETWEEN_ELEMENTS) => split_where(value, |c| c == BETWEEN_ELEMENTS),
            _ => split_where(value, |c| c.is_whitespace() || c == BETWEEN_ELEMENTS || QUOTES.contains(&c)),
        };
        // A scheme is followed by the secret itself, which the next turn finds.
        if matches!(value, "Bearer" | "Basic") {
            continue;
        }
        if !is_reference(value) {
            found.extend([value, split_where(value, |c| ",;&}".contains(c)).0]);
            found.extend(["Bearer ", "Basic "].iter().find_map(|scheme| value.strip_prefix(scheme)));
        }
        rest = end;
    }
    found
}

/// Whether it only says where the value comes from: a variable, a placeholder, or a call in a script.
fn is_reference(value: &str) -> bool {
    let is_variable = |name: &str| name.starts_with(['{', '(']) || !name.contains(char::is_lowercase);
    value.strip_prefix('$').is_some_and(is_variable) || value.starts_with('{') || value.ends_with(['(', '['])
}

fn split_where(text: &str, is_end: impl FnMut(char) -> bool) -> (&str, &str) {
    text.split_at(text.find(is_end).unwrap_or(text.len()))
}

/// The text up to its closing quote, and what follows.
fn quoted(text: &str, quote: char) -> (&str, &str) {
    let mut is_escaped = false;
    split_where(text, |c| {
        let is_end = c == quote && !is_escaped || c == BETWEEN_ELEMENTS;
        is_escaped = c == '\\' && !is_escaped;
        is_end
    })
}

/// The user info, the query's values and the secret-like parts of the path. `url` is what follows `://`.
fn in_url(url: &str) -> Vec<&str> {
    let (address, query) = split_where(url, |c| "?#".contains(c));
    let (authority, path) = split_where(address, |c| c == '/');
    let user_info = authority.rsplit_once('@').map(|(user_info, _)| user_info);
    let mut found: Vec<&str> = user_info.into_iter().flat_map(|all| all.splitn(2, ':').chain([all])).collect();
    let mut previous = "";
    for part in path.split('/') {
        let is_named = is_secret_name(previous) && part.len() >= MIN_UNNAMED_BYTES;
        found.extend((is_named || unusual(part).next().is_some()).then_some(part));
        previous = part;
    }
    found.extend(query.split(['?', '#', '&']).map(|pair| pair.split_once('=').map_or(pair, |(_, value)| value)));
    found
}

/// Whether a whole element is punctuated as a password is, and as no flag, path or shell string is.
fn has_odd_marks(word: &str) -> bool {
    word.len() >= MIN_UNNAMED_BYTES
        && word.contains(['!', '#', '$', '%', '^', '&', '*', '?', '@'])
        && !word.contains(|c: char| c.is_whitespace() || "/={".contains(c))
        && !word.contains("@sha256:")
}

/// The words that are not plainly a flag, a number, a path, an image's digest or ordinary language.
fn unusual(text: &str) -> impl Iterator<Item = &str> {
    let text = text.split("sha256:").next().unwrap_or_default();
    let words = text.split(|c: char| !c.is_alphanumeric() && !"+/_.~-".contains(c));
    words.filter(|word| word.len() >= MIN_UNNAMED_BYTES && !is_plain(word)).map(|word| word.trim_start_matches('-'))
}

pub(crate) fn is_plain(word: &str) -> bool {
    is_path_list(word.trim_start_matches(['.', '~'])) || word.split(|c: char| !c.is_alphanumeric()).all(is_ordinary)
}

/// A number, or a word that may end in a number and a unit, as `python3`, `256m` and `allowWrite` do.
fn is_ordinary(piece: &str) -> bool {
    const MAX_DIGITS: usize = 12;
    const MAX_UNIT_LETTERS: usize = 3;
    if let Some(digits) = piece.strip_prefix("0x") {
        return digits.len() <= MAX_DIGITS;
    }
    let (letters, rest) = split_where(piece, |c| c.is_ascii_digit());
    let (digits, unit) = split_where(rest, |c| !c.is_ascii_digit());
    let most_digits = if letters.is_empty() { MAX_DIGITS } else { MAX_UNIT_LETTERS };
    digits.len() <= most_digits
        && unit.len() <= MAX_UNIT_LETTERS
        && !unit.contains(|c: char| c.is_ascii_digit())
        && reads_as_language(letters)
}

/// Random letters run long, lack vowels, or change case every letter or two.
fn reads_as_language(letters: &str) -> bool {
    const MAX_WORD_LETTERS: usize = 18;
    const MAX_ACRONYM_LETTERS: usize = 4;
    const MAX_CONSONANTS: usize = 6;
    let is_one_case = !letters.contains(char::is_lowercase) || !letters.contains(char::is_uppercase);
    // It may end in an acronym, as `hostPID` does.
    let stem = letters.trim_end_matches(char::is_uppercase);
    let stem = if letters.len() - stem.len() <= MAX_ACRONYM_LETTERS { stem } else { letters };
    let words: Vec<&str> = if is_one_case { vec![letters] } else { stem.split(char::is_uppercase).collect() };
    // The first word of `allowWrite` has no capital before it, and the last may be a unit, as in `memoryMb`.
    let inner = words.get(1..words.len() - 1).unwrap_or_default();
    let short_words = inner.iter().filter(|word| word.len() == 1).count();
    words.iter().all(|word| word.len() <= MAX_WORD_LETTERS)
        && !inner.contains(&"")
        && short_words <= 1
        && letters.split(|c| "aeiouyAEIOUY".contains(c)).all(|run| run.len() <= MAX_CONSONANTS)
}
