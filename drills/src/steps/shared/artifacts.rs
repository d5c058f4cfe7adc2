//! The artifacts of a reply, as a fact.

use model::check::Key;

use super::witness::List;

pub const ARTIFACTS: List = Key::new("artifacts");

pub struct Listed<'a> {
    pub size: u64,
    pub preview_bytes: Option<u64>,
    pub sha256: &'a str,
    pub path: &'a str,
}

pub fn listed(lines: &[String]) -> impl Iterator<Item = Listed<'_>> {
    lines.iter().filter_map(|line| {
        let [size, preview, sha256, path] = line.splitn(4, ' ').collect::<Vec<_>>()[..] else { return None };
        Some(Listed { size: size.parse().ok()?, preview_bytes: preview.parse().ok(), sha256, path })
    })
}
