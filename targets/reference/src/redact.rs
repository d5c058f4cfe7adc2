//! Keeps secrets, in their common encodings, out of text.

use aho_corasick::AhoCorasick;
use base64::{Engine, engine::general_purpose as b64};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

pub const MASK: &str = "[REDACTED]";

/// The spellings of a secret in one encoding.
pub type Form = fn(&str) -> Vec<String>;
pub const FORMS: [Form; 6] = [raw, base64, base64url, hex, url, json];

#[derive(Clone, Default)]
pub struct Redactor(Option<AhoCorasick>);

impl Redactor {
    pub fn new(secrets: &[String], forms: &[Form]) -> Self {
        let secrets = secrets.iter().filter(|secret| !secret.is_empty());
        let mut patterns: Vec<String> = secrets.flat_map(|secret| forms.iter().flat_map(|form| form(secret))).collect();
        patterns.sort();
        patterns.dedup();
        let mut builder = AhoCorasick::builder();
        builder.kind(Some(aho_corasick::AhoCorasickKind::NoncontiguousNFA));
        Self((!patterns.is_empty()).then(|| builder.build(patterns).expect("one line's secrets fit an automaton")))
    }

    /// How far past a cut one must read to recognise a secret that straddles it.
    pub fn reach(&self) -> usize {
        self.0.as_ref().map_or(0, AhoCorasick::max_pattern_len)
    }

    pub fn all(&self, text: impl AsRef<[u8]>) -> String {
        self.head(text.as_ref(), usize::MAX)
    }

    /// The first `length` bytes, with every secret that begins among them masked whole.
    pub fn head(&self, bytes: &[u8], length: usize) -> String {
        let length = length.min(bytes.len());
        let found = self.0.iter().flat_map(|patterns| patterns.find_overlapping_iter(bytes));
        let mut spans: Vec<_> = found.map(|span| (span.start(), span.end())).filter(|span| span.0 < length).collect();
        spans.sort_unstable();
        let (mut text, mut next) = (Vec::new(), 0);
        for (start, end) in spans {
            if start >= next {
                text.extend_from_slice(&bytes[next..start]);
                text.extend_from_slice(MASK.as_bytes());
            }
            next = next.max(end);
        }
        text.extend_from_slice(&bytes[next.min(length)..length]);
        String::from_utf8_lossy_owned(text)
    }
}

pub fn raw(secret: &str) -> Vec<String> {
    vec![secret.into()]
}

/// Inside a longer text a secret has three spellings, one for each offset, less the letters shared with neighbours.
pub fn base64(secret: &str) -> Vec<String> {
    let embedded = (0..3_usize).filter_map(|offset| {
        let encoded = b64::STANDARD.encode([&[0; 2][..offset], secret.as_bytes()].concat());
        encoded.get((offset * 4).div_ceil(3)..(offset + secret.len()) * 4 / 3).map(str::to_owned)
    });
    let whole = [b64::STANDARD.encode(secret), b64::STANDARD_NO_PAD.encode(secret)];
    embedded.filter(|core| core.len() >= 8).chain(whole).collect()
}

pub fn base64url(secret: &str) -> Vec<String> {
    base64(secret).iter().map(|encoded| encoded.replace('+', "-").replace('/', "_")).collect()
}

pub fn hex(secret: &str) -> Vec<String> {
    vec![hex::encode(secret), hex::encode_upper(secret)]
}

/// Encoders differ on which marks they leave alone, and on how they write a space.
pub fn url(secret: &str) -> Vec<String> {
    const STRICT: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');
    const PATH: &AsciiSet = &STRICT.remove(b'/');
    const COMPONENT: &AsciiSet = &STRICT.remove(b'!').remove(b'*').remove(b'\'').remove(b'(').remove(b')');
    let encoded = [NON_ALPHANUMERIC, STRICT, PATH, COMPONENT].map(|set| utf8_percent_encode(secret, set).to_string());
    encoded.into_iter().flat_map(|text| [text.replace("%20", "+"), text]).collect()
}

pub fn json(secret: &str) -> Vec<String> {
    let quoted = serde_json::Value::from(secret).to_string();
    let escaped = &quoted[1..quoted.len() - 1];
    let ascii = escaped.encode_utf16().map(|unit| match u8::try_from(unit) {
        Ok(byte) if byte.is_ascii() => char::from(byte).to_string(),
        _ => format!("\\u{unit:04x}"),
    });
    vec![escaped.into(), escaped.replace('/', "\\/"), ascii.collect()]
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECRET: &str = "k3y/with \"quotes\"?>é-0123456789";

    fn redactor() -> Redactor {
        Redactor::new(&[SECRET.into(), String::new()], &FORMS)
    }

    #[test]
    fn a_cut_anywhere_shows_nothing_of_the_secret() {
        let text = format!("<{SECRET}>");
        for length in 2..text.len() {
            assert_eq!(redactor().head(text.as_bytes(), length), format!("<{MASK}"));
        }
    }

    #[test]
    fn overlapping_secrets_are_masked_together() {
        assert_eq!(Redactor::new(&["abcd".into(), "cdef".into()], &[raw]).all("1abcdef2"), format!("1{MASK}2"));
    }

    #[test]
    fn base64_is_masked_at_every_offset() {
        for prefix in ["", "a", "ab"] {
            for engine in [b64::STANDARD, b64::URL_SAFE_NO_PAD] {
                let masked = redactor().all(engine.encode(format!("{prefix}{SECRET}z")));
                assert!(masked.replace(MASK, "").len() <= 8, "{masked}");
            }
        }
    }

    #[test]
    fn spellings_of_python_and_javascript_are_masked() {
        let python_json = r#"k3y/with \"quotes\"?>\u00e9-0123456789"#;
        let python_url = "k3y/with%20%22quotes%22%3F%3E%C3%A9-0123456789";
        let javascript_url = "k3y%2Fwith%20%22quotes%22%3F%3E%C3%A9-0123456789";
        for text in [python_json, python_url, javascript_url] {
            assert_eq!(redactor().all(text), MASK);
        }
    }
}
