//! Keeps private values, the user's home path and unbounded backend text out of all that is shown or saved.
//!
//! Text is masked once, whole, and only then cut. Masking takes time in proportion to the text's length.

mod escapes;
mod secrets;

use std::{
    collections::{BTreeMap, HashSet},
    fmt,
    ops::Range,
    sync::OnceLock,
};

use aho_corasick::AhoCorasick;
use base64::{Engine, engine::general_purpose::STANDARD};

use self::escapes::Decoded;
pub(crate) use self::secrets::is_plain;

/// What stands in the place of a private value.
pub const PRIVATE: &str = "[private]";
const MAX_EXCERPT_CHARS: usize = 600;
/// A shorter value, such as `1`, would garble every number if it were masked inside other words.
const MIN_BYTES: usize = 4;
/// A piece of a value is masked from this length up, since a backend may cut or wrap what it repeats.
const FRAGMENT_BYTES: usize = 12;
/// How many layers of escapes are undone, as for a URL inside JSON inside an error.
const MAX_LAYERS: usize = 3;

/// Where a pattern counts as found. A pattern with two rules takes the later one.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Rule {
    Word,
    Home,
    Anywhere,
}

/// The values to hide.
#[derive(Clone, Default)]
pub struct Mask {
    patterns: BTreeMap<Vec<u8>, Rule>,
    fragments: HashSet<[u8; FRAGMENT_BYTES]>,
    /// Built from `patterns` on first use, with each one's rule.
    searcher: OnceLock<(AhoCorasick, Vec<Rule>)>,
}

impl fmt::Debug for Mask {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.debug_struct("Mask").finish_non_exhaustive()
    }
}

impl Mask {
    /// Has this folder shown as `~`. Call it before [`Self::add`].
    pub fn add_home(&mut self, home: &str) {
        let home = home.trim_end_matches('/');
        if home.starts_with('/') {
            self.insert(home.into(), Rule::Home);
        }
    }

    /// Has this value hidden, however it is encoded.
    pub fn add(&mut self, value: &str) {
        let value = value.trim();
        if value.is_empty() || self.patterns.get(value.as_bytes()) == Some(&Rule::Home) {
            return;
        }
        let reflowed = value.split_whitespace().collect::<Vec<_>>().join(" ");
        let plain = [value.to_owned(), value.replace(' ', "+"), reflowed];
        // A piece of a path, such as `/usr/local/bin`, is in many a message and gives nothing away.
        let only_whole = is_path_list(value);
        for form in plain.into_iter().chain(encodings(value).filter(|form| form.len() >= MIN_BYTES)) {
            if form.len() < FRAGMENT_BYTES || only_whole {
                self.insert(form.into(), if value.len() < MIN_BYTES { Rule::Word } else { Rule::Anywhere });
            } else {
                self.fragments.extend(form.as_bytes().array_windows());
            }
        }
    }

    /// Has whatever may be a secret hidden, in the elements of a command line or in one text, such as a file or a URL.
    pub fn add_secrets_in(&mut self, words: &[impl AsRef<str>]) {
        let words: Vec<&str> = words.iter().map(AsRef::as_ref).collect();
        secrets::in_words(&words).iter().for_each(|secret| self.add(secret));
    }

    fn insert(&mut self, pattern: Vec<u8>, rule: Rule) {
        let known = self.patterns.entry(pattern).or_insert(rule);
        *known = rule.max(*known);
        self.searcher.take();
    }

    /// A backend's free text, masked and then cut. Both ends are kept, since errors tend to be there.
    pub fn words(&self, text: &str) -> String {
        let text = self.apply(text, true);
        let (text, half) = (text.trim(), MAX_EXCERPT_CHARS / 2);
        match (text.char_indices().nth(half), text.char_indices().nth_back(half)) {
            (Some((head, _)), Some((tail, _))) if head < tail => format!("{} … {}", &text[..head], &text[tail..]),
            _ => text.to_owned(),
        }
    }

    /// Masks one of our own sentences, facts or programs. Values under four bytes stay, and nothing is cut.
    pub fn field(&self, text: &mut String) {
        *text = self.apply(text, false);
    }

    pub(crate) fn finds_nothing_in(&self, text: &str) -> bool {
        self.find(text.as_bytes(), true, MAX_LAYERS).is_empty()
    }

    fn apply(&self, text: &str, short_values: bool) -> String {
        let mut found = self.find(text.as_bytes(), short_values, MAX_LAYERS);
        found.sort_by_key(|(span, rule)| (span.start, *rule == Rule::Home));
        let (mut masked, mut next) = (String::new(), 0);
        for (span, rule) in found {
            let (start, end) = (text.floor_char_boundary(span.start), text.ceil_char_boundary(span.end));
            if end <= next {
                continue;
            }
            masked += &text[next..start.max(next)];
            match rule {
                Rule::Home if start < next => {}
                Rule::Home if masked.bytes().next_back().is_some_and(is_name_byte) => masked += "/~",
                Rule::Home => masked += "~",
                _ if start <= next && masked.ends_with(PRIVATE) => {}
                _ => masked += PRIVATE,
            }
            next = end;
        }
        masked + &text[next..]
    }

    /// The spans to hide in `bytes`, as it stands and with up to `layers` of escapes undone.
    fn find(&self, bytes: &[u8], short_values: bool, layers: usize) -> Vec<(Range<usize>, Rule)> {
        let (searcher, rules) = self.searcher.get_or_init(|| {
            let searcher = AhoCorasick::new(self.patterns.keys()).expect("a target's values fit an automaton");
            (searcher, self.patterns.values().copied().collect())
        });
        let whole = searcher.find_overlapping_iter(bytes).map(|hit| (hit.range(), rules[hit.pattern().as_usize()]));
        let whole = whole.filter(|(span, rule)| match rule {
            Rule::Word => short_values && is_word(bytes, span),
            Rule::Home => is_home(bytes, span),
            Rule::Anywhere => true,
        });
        let windows = if self.fragments.is_empty() { &[] } else { bytes }.array_windows().enumerate();
        let fragments = windows.filter(|(_, window)| self.fragments.contains(*window));
        let mut found: Vec<(Range<usize>, Rule)> = Vec::new();
        for (span, rule) in whole.chain(fragments.map(|(at, _)| (at..at + FRAGMENT_BYTES, Rule::Anywhere))) {
            match found.last_mut() {
                Some((last, Rule::Anywhere)) if rule == Rule::Anywhere && last.contains(&span.start) => {
                    last.end = last.end.max(span.end);
                }
                _ => found.push((span, rule)),
            }
        }
        if layers > 0 {
            for decoded in Decoded::each_of(bytes) {
                let inner = self.find(&decoded.bytes, short_values, layers - 1);
                found.extend(inner.into_iter().map(|(span, rule)| (decoded.source_of(span), rule)));
            }
        }
        found
    }
}

/// The value in hex and in base64. Inside a longer text, base64 has a spelling for each of three offsets.
fn encodings(value: &str) -> impl Iterator<Item = String> {
    let embedded = (0..3_usize).filter_map(move |offset| {
        let encoded = STANDARD.encode([&[0; 2][..offset], value.as_bytes()].concat());
        encoded.get((offset * 4).div_ceil(3)..(offset + value.len()) * 4 / 3).map(str::to_owned)
    });
    let base64 = embedded.chain([STANDARD.encode(value)]);
    let alphabets = base64.flat_map(|text| [text.replace('+', "-").replace('/', "_"), text]);
    alphabets.chain([hex::encode(value), hex::encode_upper(value)])
}

/// Whether it is an absolute path, or several as in `PATH`. A base64 key may begin with `/` too, but has capitals.
fn is_path_list(value: &str) -> bool {
    let is_path = |part: &str| {
        let top = part.strip_prefix('/').and_then(|rest| rest.split('/').next());
        top.is_some_and(|top| top.bytes().all(|byte| is_name_byte(byte) && !byte.is_ascii_uppercase()))
    };
    value.starts_with('/')
        && !value.contains(|c: char| c.is_whitespace() || "?=".contains(c))
        && value.split(':').all(|part| matches!(part, "" | ".") || is_path(part))
}

fn is_name_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || !byte.is_ascii() || b"._-".contains(&byte)
}

fn is_word(bytes: &[u8], span: &Range<usize>) -> bool {
    let neighbours = [bytes[..span.start].last(), bytes.get(span.end)];
    !neighbours.into_iter().flatten().any(u8::is_ascii_alphanumeric)
}

/// `/root` at the end of `/proc/1/root` is not the home, but `/home/ann` below a mount point still names its owner.
fn is_home(bytes: &[u8], span: &Range<usize>) -> bool {
    let goes_on = match &bytes[span.end..] {
        [b'.', next, ..] => is_name_byte(*next),
        [next, ..] => *next != b'.' && is_name_byte(*next),
        [] => false,
    };
    let is_inside_a_path = bytes[..span.start].last().is_some_and(|byte| is_name_byte(*byte));
    !goes_on && (!is_inside_a_path || bytes[span.start + 1..span.end].contains(&b'/'))
}
