//! Makes hostile text safe to show, and words numbers.

/// One line that cannot steer a terminal, reorder what is read, or break XML. Such characters become visible escapes.
pub fn printable(text: &str) -> String {
    neutralise(text, &[])
}

/// Like [`printable`], but it keeps newlines and tabs.
pub fn printable_lines(text: &str) -> String {
    neutralise(text, &['\n', '\t'])
}

fn neutralise(text: &str, kept: &[char]) -> String {
    let mut shown = String::with_capacity(text.len());
    for c in text.chars() {
        // CI runners obey `##[command]` and `##vso[command]` wherever they stand in a line of the log.
        if c == '[' && (shown.ends_with("##") || shown.ends_with("##vso")) {
            shown.push('\\');
        }
        if is_unsafe(c) && !kept.contains(&c) {
            shown.extend(c.escape_default());
        } else {
            shown.push(c);
        }
    }
    shown
}

fn is_unsafe(c: char) -> bool {
    c.is_control()
        || matches!(c,
            '\u{61c}' | '\u{200b}'..='\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2060}'..='\u{206f}' | '\u{feff}'
            | '\u{fff9}'..='\u{fffb}' | '\u{fffe}' | '\u{ffff}' | '\u{e0000}'..='\u{e007f}')
}

/// At most `max_bytes` of `text`, with an ellipsis where it was cut.
pub(crate) fn clip(mut text: String, max_bytes: usize) -> String {
    if text.len() > max_bytes {
        text.truncate(text.floor_char_boundary(max_bytes));
        text.push('…');
    }
    text
}

/// A printable line that is short enough for a message.
pub(crate) fn excerpt(text: &str) -> String {
    clip(printable(text), 600)
}

/// The pieces of `text`, each with whether it stood between backticks.
pub(crate) fn code_spans(text: &str) -> Vec<(bool, String)> {
    if text.matches('`').count() % 2 == 1 {
        return vec![(false, text.to_owned())];
    }
    text.split('`').enumerate().map(|(index, piece)| (index % 2 == 1, piece.to_owned())).collect()
}

/// `1 drill`, `2 drills`.
pub(crate) fn count(number: usize, noun: &str) -> String {
    let ending = match number {
        1 => "",
        _ if noun.ends_with("ch") => "es",
        _ => "s",
    };
    format!("{number} {noun}{ending}")
}

pub(crate) fn list(items: impl IntoIterator<Item = impl ToString>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}

/// The first `most` of `lines`, then a line that counts the rest.
pub(crate) fn at_most(most: usize, lines: impl ExactSizeIterator<Item = String>) -> Vec<String> {
    let rest = lines.len().saturating_sub(most);
    lines.take(most).chain((rest > 0).then(|| format!("and {rest} more"))).collect()
}

/// A measured amount, where `unit` is `bytes`, `ms` or a plural noun.
pub(crate) fn amount(value: u64, unit: &str) -> String {
    let scaled = |by: u64, unit: &str| format!("{:.1} {unit}", value as f64 / by as f64).replace(".0 ", " ");
    match (unit, value) {
        ("bytes", 0x10_0000..) => scaled(1 << 20, "MiB"),
        ("bytes", 0x400..) => scaled(1 << 10, "KiB"),
        ("ms", 1000..) => scaled(1000, "s"),
        _ => format!("{value} {unit}"),
    }
}
