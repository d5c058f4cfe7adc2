//! `evidence.json`: the evidence, what the gate made of it, and the digests that bind a bundle together.

use std::{
    collections::{BTreeMap, HashSet},
    fs::File,
    io::{self, BufWriter, IntoInnerError, Read, Write},
    path::{Path, PathBuf},
};

use model::{
    evidence::{Evidence, FORMAT, PolicyRecord},
    format1,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    Error, digest,
    folder::{MARK, PREVIOUS},
    gate::{self, Ruling, Terms},
};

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

/// Read in a pass of its own, since serde would hold every result twice to read a flattened struct.
#[derive(Deserialize)]
struct BesideEvidence {
    format: u64,
    target_reference: String,
    location: Option<String>,
    terms: Terms,
    gate: Ruling,
    digests: Digests,
}

/// The JSON Schema of `evidence.json`.
pub fn evidence_schema() -> schemars::Schema {
    schemars::schema_for!(Document)
}

pub(crate) fn policy_digest(policy: &PolicyRecord) -> String {
    digest::of(&serde_json::to_vec(policy).expect("a policy's keys are strings"))
}

fn last_lines(seal: &str) -> String {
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

/// An evidence file as it was found. [`crate::verify`] says whether it can be believed.
#[derive(Debug)]
pub struct Saved {
    pub path: PathBuf,
    pub record: Record,
    pub digests: Digests,
    /// The SHA-256 of the whole file.
    pub file_digest: String,
    /// Whether its bytes match its own seal.
    pub sealed: bool,
}

impl Saved {
    /// Reads an evidence file, or the one in a results folder.
    pub fn read(path: &Path) -> Result<Self, Error> {
        let (path, bytes) = read_bytes(path)?;
        let json = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes);
        let BesideEvidence { format, target_reference, location, terms, gate, digests } =
            serde_json::from_slice(json).map_err(|error| diagnose(&path, json, &error))?;
        let evidence = match format {
            1 => format1::evidence(json).map(|mut evidence| {
                terms.accept(&mut evidence);
                evidence
            }),
            _ if is_known(format) => serde_json::from_slice(json),
            _ => return Err(other_format(&path, format)),
        };
        let evidence: Evidence = evidence.map_err(|error| diagnose(&path, json, &error))?;
        let mut seen = HashSet::new();
        if let Some(twice) = evidence.results.iter().find(|result| !seen.insert(result.key())) {
            return Err(Error::about(&path, format!("holds two results for {}", twice.label())));
        }
        let (body, end) = bytes.split_at(bytes.len().saturating_sub(last_lines(&digest::of(&[])).len()));
        Ok(Self {
            sealed: end == last_lines(&digest::of(body)).as_bytes(),
            file_digest: digest::of(&bytes),
            record: Record { evidence, target_reference, location, terms, gate },
            digests,
            path,
        })
    }

    /// Drops what a comparison does not need, so that two large runs fit in memory together.
    pub fn without_observations(mut self) -> Self {
        for result in &mut self.record.evidence.results {
            result.observations = Default::default();
        }
        self
    }

    pub fn folder(&self) -> &Path {
        self.path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
    }
}

fn read_bytes(given: &Path) -> Result<(PathBuf, Vec<u8>), Error> {
    let path = if given.is_dir() { given.join(FILE_NAME) } else { given.to_owned() };
    let previous = path.with_file_name(PREVIOUS);
    if !path.exists() && path.ends_with(FILE_NAME) && previous.join(FILE_NAME).exists() {
        let complaint =
            format!("is missing: the last run wrote no results. An earlier run's are in {}", previous.display());
        return Err(Error::about(&path, complaint));
    }
    let mut bytes = Vec::new();
    // A file that the user names may be a pipe, as in `diff <(git show …) new.json`.
    let file = if path == given { File::open(&path) } else { digest::open_regular(&path) };
    file.and_then(|file| file.take(MAX_BYTES + 1).read_to_end(&mut bytes)).map_err(Error::io("read", &path))?;
    if bytes.len() as u64 > MAX_BYTES {
        return Err(Error::about(&path, format!("is larger than the limit of {} MiB", MAX_BYTES >> 20)));
    }
    Ok((path, bytes))
}

fn diagnose(path: &Path, json: &[u8], error: &serde_json::Error) -> Error {
    #[derive(Deserialize)]
    struct Header {
        format: u64,
    }
    let complaint = match serde_json::from_slice::<Header>(json) {
        Ok(Header { format }) if !is_known(format) => return other_format(path, format),
        Ok(_) => format!("is damaged, or is not escape-drill evidence: {error}"),
        Err(error) if error.is_eof() => format!("is truncated: {error}"),
        Err(error) => format!("is not escape-drill evidence: {error}"),
    };
    Error::about(path, crate::text::excerpt(&complaint))
}

fn is_known(format: u64) -> bool {
    (1..=FORMAT.into()).contains(&format)
}

fn other_format(path: &Path, format: u64) -> Error {
    let remedy = if format > FORMAT.into() { "; use a newer escape-drill" } else { "" };
    Error::about(path, format!("is in evidence format {format}, and this version reads 1 to {FORMAT}{remedy}"))
}
