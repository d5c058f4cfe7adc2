//! Undoes URL and backslash escapes. Encoders differ on what they escape, so text is decoded and values are not encoded.

use std::ops::Range;

/// What an escape at the start of some bytes stands for, and its length.
type Unescape = fn(&[u8]) -> Option<(Vec<u8>, usize)>;

/// Text with one layer of escapes undone.
pub(super) struct Decoded {
    pub bytes: Vec<u8>,
    /// Where each byte began in the source, and then the source's length.
    starts: Vec<usize>,
}

impl Decoded {
    /// One for each kind of escape that `source` holds.
    pub fn each_of(source: &[u8]) -> impl Iterator<Item = Self> {
        let kinds: [(u8, Unescape); 2] = [(b'%', percent), (b'\\', backslash)];
        let present = kinds.into_iter().filter(|(mark, _)| source.contains(mark));
        present.map(|(_, unescape)| Self::of(source, unescape)).filter(|decoded| decoded.bytes.len() < source.len())
    }

    fn of(source: &[u8], unescape: Unescape) -> Self {
        let (mut bytes, mut starts, mut at) = (Vec::new(), Vec::new(), 0);
        while at < source.len() {
            let start = at;
            if let Some((meaning, length)) = unescape(&source[at..]) {
                bytes.extend(meaning);
                at += length;
            } else {
                bytes.push(source[at]);
                at += 1;
            }
            starts.resize(bytes.len(), start);
        }
        starts.push(at);
        Self { bytes, starts }
    }

    /// The span of the source that a span of these bytes came from.
    pub fn source_of(&self, span: Range<usize>) -> Range<usize> {
        let last = self.starts[span.end - 1];
        let end = self.starts[span.end..].iter().find(|start| **start > last);
        self.starts[span.start]..*end.expect("the source ends after its last byte")
    }
}

fn number(digits: &[u8]) -> Option<u32> {
    digits.iter().try_fold(0, |number, digit| Some(number << 4 | char::from(*digit).to_digit(16)?))
}

fn percent(bytes: &[u8]) -> Option<(Vec<u8>, usize)> {
    let [b'%', high, low, ..] = *bytes else { return None };
    Some((vec![number(&[high, low])? as u8], 3))
}

/// The escapes of JSON, Rust, Python and shells.
fn backslash(bytes: &[u8]) -> Option<(Vec<u8>, usize)> {
    let [b'\\', letter, rest @ ..] = bytes else { return None };
    let character = |code: u32, length| Some((char::from_u32(code)?.to_string().into_bytes(), length));
    match (letter, rest) {
        (b'x', _) => Some((vec![number(rest.get(..2)?)? as u8], 4)),
        (b'U', _) => character(number(rest.get(..8)?)?, 10),
        (b'u', [b'{', digits @ ..]) => {
            let length = digits.iter().take(7).position(|byte| *byte == b'}')?;
            character(number(&digits[..length])?, length + 4)
        }
        (b'u', _) => match number(rest.get(..4)?)? {
            high @ 0xd800..0xdc00 => {
                let low = number(rest.get(4..10)?.strip_prefix(b"\\u")?)?;
                character(0x10000 + ((high & 0x3ff) << 10 | low & 0x3ff), 12)
            }
            code => character(code, 6),
        },
        _ => {
            let control = b"0btnfr".iter().position(|name| name == letter).map(|at| b"\0\x08\t\n\x0c\r"[at]);
            Some((vec![control.unwrap_or(*letter)], 2))
        }
    }
}
