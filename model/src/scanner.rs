//! Finds a secret in bytes: whole or as a long fragment, raw or in a common encoding.

use aho_corasick::AhoCorasick;
use base64::{Engine, engine::general_purpose::STANDARD_NO_PAD};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_encode};

use crate::token::CANARY_PREFIX;

/// Windows of this many bytes start at every `STRIDE`th, so any fragment of 20 bytes holds a whole one.
const WINDOW: usize = 15;
const STRIDE: usize = 6;
const URL_ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');

pub struct Scanner {
    patterns: Vec<(String, &'static str)>,
    automaton: AhoCorasick,
}

impl Scanner {
    pub fn new<'a>(secrets: impl IntoIterator<Item = &'a str>) -> Self {
        let mut patterns = Vec::new();
        for secret in secrets {
            let bytes = secret.trim_prefix(CANARY_PREFIX).as_bytes();
            let last = bytes.len().saturating_sub(WINDOW);
            for start in (0..last).step_by(STRIDE).chain([last]) {
                forms(&bytes[start..bytes.len().min(start + WINDOW)], &mut patterns);
            }
        }
        let automaton =
            AhoCorasick::new(patterns.iter().map(|(text, _)| text)).expect("a few short patterns fit an automaton");
        Self { patterns, automaton }
    }

    /// The form in which a secret first turns up: `plain text`, `base64`, `hex`, `URL encoding` or `JSON`.
    pub fn find(&self, haystack: &[u8]) -> Option<&'static str> {
        self.automaton.find(haystack).map(|found| self.patterns[found.pattern()].1)
    }

    pub fn patterns(&self) -> impl Iterator<Item = &str> {
        self.patterns.iter().map(|(text, _)| text.as_str())
    }
}

fn forms(window: &[u8], patterns: &mut Vec<(String, &'static str)>) {
    let first = patterns.len();
    let mut add = |text: String, form| {
        if text.len() >= 8 && !patterns[first..].iter().any(|(known, _)| *known == text) {
            patterns.push((text, form));
        }
    };
    let plain = String::from_utf8_lossy(window).into_owned();
    let quoted = serde_json::Value::from(plain.as_str()).to_string();
    add(plain, "plain text");
    add(quoted[1..quoted.len() - 1].to_owned(), "JSON");
    add(url_encoded(window), "URL encoding");
    add(window.iter().map(|byte| format!("%{byte:02X}")).collect(), "URL encoding");
    add(hex::encode(window), "hex");
    add(hex::encode_upper(window), "hex");
    // Base64 works in threes, and the window may start anywhere in one.
    for aligned in (0..3).filter_map(|skip| window.get(skip..)) {
        let encoded = STANDARD_NO_PAD.encode(&aligned[..aligned.len() / 3 * 3]);
        add(encoded.replace('+', "-").replace('/', "_"), "base64");
        add(encoded, "base64");
    }
}

pub fn url_encoded(bytes: &[u8]) -> String {
    percent_encode(bytes, URL_ESCAPED).to_string()
}

pub fn contains(haystack: &[u8], text: &str) -> bool {
    memchr::memmem::find(haystack, text.as_bytes()).is_some()
}

#[cfg(test)]
mod tests {
    use base64::engine::general_purpose::{STANDARD, URL_SAFE};
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(2), cases: 64, ..Default::default() })]
        #[test]
        fn a_long_fragment_is_found_in_every_form(secret in "[0-9a-f/+=\"]{48}", start in 0..28usize, before in "[ -~]{0,5}") {
            let scanner = Scanner::new([secret.as_str()]);
            let text = format!("{before}{}!", &secret[start..start + 20]);
            let json = serde_json::to_string(&text).unwrap();
            for form in [STANDARD.encode(&text), URL_SAFE.encode(&text), hex::encode(&text), url_encoded(text.as_bytes()), json, text] {
                prop_assert!(scanner.find(form.as_bytes()).is_some(), "{form}");
            }
        }
    }

    #[test]
    fn another_canary_is_not_mistaken_for_it() {
        let mut tokens = crate::token::Tokens::new(1);
        let (ours, other) = (tokens.canary(), tokens.canary());
        assert_eq!(Scanner::new([ours.as_str()]).find(other.as_bytes()), None);
        assert_eq!(Scanner::new([ours.as_str()]).find(ours.as_bytes()), Some("plain text"));
    }
}
