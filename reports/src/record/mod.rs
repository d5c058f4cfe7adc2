//! `evidence.json`: the evidence, what the gate made of it, and the digests that bind a bundle together.

mod saved;

use std::{
    collections::BTreeMap,
    io::{self, BufWriter, IntoInnerError, Write},
};

use model::evidence::{Evidence, PolicyRecord};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    digest,
    folder::MARK,
    gate::{self, Ruling, Terms},
};

pub use self::saved::Saved;

pub const FILE_NAME: &str = "evidence.json";
/// The largest evidence file that is read.
pub const MAX_BYTES: u64 = 512 << 20;

/// A run that has been through the gate. Every report is drawn from this alone.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
pub struct Record {
    #[serde(flatten)]
    pub evidence: Evidence,
    /// The preset or file that `--target` named.
    pub target_reference: String,
    /// The file, from the repository's root, that code scanning shows the findings on.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub location: Option<String>,
    pub terms: Terms,
    pub gate: Ruling,
}

/// SHA-256 digests, beside those in `target` and `selection`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Digests {
    /// Of `target.policy`, as compact JSON.
    pub policy: String,
    /// Of each report, by its file name.
    pub reports: BTreeMap<String, String>,
}

/// The evidence of one escape-drill run.
#[derive(Serialize, JsonSchema)]
#[schemars(rename = "evidence.json")]
struct Document<'a> {
    generator: &'a str,
    #[serde(flatten)]
    record: &'a Record,
    digests: &'a Digests,
    /// The SHA-256 of this file without its last two lines.
    #[serde(skip_serializing_if = "Option::is_none")]
    seal: Option<String>,
}

/// The JSON Schema of `evidence.json`.
pub fn evidence_schema() -> schemars::Schema {
    schemars::schema_for!(Document)
}

pub(crate) fn policy_digest(policy: &PolicyRecord) -> String {
    digest::of(&serde_json::to_vec(policy).expect("a policy's keys are strings"))
}

pub(crate) fn last_lines(seal: &str) -> String {
    format!("  \"seal\": \"{seal}\"\n}}\n")
}

impl Record {
    pub fn new(mut evidence: Evidence, target_reference: String, terms: Terms) -> Self {
        terms.accept(&mut evidence);
        let gate = gate::rule(&evidence, &terms);
        Self { evidence, target_reference, location: None, terms, gate }
    }

    pub(crate) fn write(&self, digests: &Digests, out: &mut dyn Write) -> io::Result<()> {
        let mut body = digest::Hashing::new(out);
        let mut unclosed = BufWriter::with_capacity(1 << 16, Unclosed { out: &mut body, held: Vec::new() });
        serde_json::to_writer_pretty(&mut unclosed, &Document { generator: MARK, record: self, digests, seal: None })?;
        unclosed.into_inner().map_err(IntoInnerError::into_error)?;
        body.write_all(b",\n")?;
        body.write_all(last_lines(&body.finish()).as_bytes())
    }
}

/// Passes on all of a JSON object but its closing line, so that the seal can follow.
struct Unclosed<W> {
    out: W,
    held: Vec<u8>,
}

impl<W: Write> Write for Unclosed<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.held.extend_from_slice(bytes);
        let passed = self.held.len().saturating_sub("\n}".len());
        self.out.write_all(self.held.drain(..passed).as_slice()).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.out.flush()
    }
}
