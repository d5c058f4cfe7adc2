//! Reads `evidence.json` as a stream, since the file is several times the size of what it holds.

use std::{
    collections::HashSet,
    fs::File,
    io::{self, BufRead, BufReader, Read, Seek, Write},
    os::unix::fs::FileExt,
    path::{Path, PathBuf},
};

use model::{
    evidence::{Answers, DrillResult, Evidence, FORMAT, Finding, Selection, Session, TargetRecord},
    format1,
};
use serde::{Deserialize, de::DeserializeOwned};

use super::{Digests, FILE_NAME, MAX_BYTES, Record, last_lines};
use crate::{
    Error,
    digest::{self, Hashing},
    folder::PREVIOUS,
    gate::{Ruling, Terms},
};

const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

/// The file's keys in one struct, since serde would hold every result twice to read a flattened one.
#[derive(Deserialize)]
struct Stored<R> {
    format: u64,
    answers: Answers,
    session: Session,
    target: TargetRecord,
    selection: Selection,
    #[serde(default)]
    findings: Vec<Finding>,
    results: Vec<R>,
    target_reference: String,
    location: Option<String>,
    terms: Terms,
    gate: Ruling,
    digests: Digests,
}

#[derive(Deserialize)]
struct Header {
    format: u64,
}

/// What a file holds, with the digests of the very bytes that it was read from.
struct Parsed<T> {
    content: T,
    file_digest: String,
    sealed: bool,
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
        let (path, file) = open(path)?;
        let saved = match parse::<Stored<DrillResult>>(&file) {
            Ok(parsed) if parsed.content.format == u64::from(FORMAT) => Self::new(path, parsed),
            current => match parse::<Header>(&file).map(|header| header.content.format) {
                Ok(1) => Self::from_format1(path, &file)?,
                Ok(format) if format != u64::from(FORMAT) => return Err(other_format(&path, format)),
                Ok(_) => return Err(damaged(&path, current.err())),
                Err(error) if error.is_io() => return Err(Error::io("read", &path)(error.into())),
                Err(error) if error.is_eof() => return Err(complaint(&path, format!("is truncated: {error}"))),
                Err(error) => return Err(complaint(&path, format!("is not escape-drill evidence: {error}"))),
            },
        };
        let mut seen = HashSet::new();
        if let Some(twice) = saved.record.evidence.results.iter().find(|result| !seen.insert(result.key())) {
            return Err(Error::about(&saved.path, format!("holds two results for {}", twice.label())));
        }
        Ok(saved)
    }

    fn new<R: Into<DrillResult>>(path: PathBuf, Parsed { content, file_digest, sealed }: Parsed<Stored<R>>) -> Self {
        let Stored { answers, session, target, selection, findings, .. } = content;
        let Stored { results, target_reference, location, terms, gate, digests, .. } = content;
        let results = results.into_iter().map(R::into).collect();
        let evidence = Evidence { format: FORMAT, answers, session, target, selection, findings, results };
        let record = Record { evidence, target_reference, location, terms, gate };
        Self { path, record, digests, file_digest, sealed }
    }

    fn from_format1(path: PathBuf, file: &File) -> Result<Self, Error> {
        let parsed = parse::<Stored<format1::Migrated>>(file).map_err(|error| damaged(&path, Some(error)))?;
        let mut saved = Self::new(path, parsed);
        saved.record.terms.accept(&mut saved.record.evidence);
        Ok(saved)
    }

    /// Drops what a comparison does not need, so that two large runs fit in memory together.
    pub fn without_observations(mut self) -> Self {
        for result in &mut self.record.evidence.results {
            result.observations = Default::default();
        }
        self
    }

    pub fn folder(&self) -> &Path {
        self.path.parent().filter(|folder| !folder.is_empty()).unwrap_or(Path::new("."))
    }
}

fn open(given: &Path) -> Result<(PathBuf, File), Error> {
    let path = if given.is_dir() { given.join(FILE_NAME) } else { given.to_owned() };
    let previous = path.with_file_name(PREVIOUS);
    if !path.exists() && path.ends_with(FILE_NAME) && previous.join(FILE_NAME).exists() {
        let complaint =
            format!("is missing: the last run wrote no results. An earlier run's are in {}", previous.display());
        return Err(Error::about(&path, complaint));
    }
    let file = if path == given { File::open(&path).and_then(seekable) } else { digest::open_regular(&path) };
    let (size, file) = file.and_then(|file| Ok((file.metadata()?.len(), file))).map_err(Error::io("read", &path))?;
    if size > MAX_BYTES {
        return Err(Error::about(&path, format!("is larger than the limit of {} MiB", MAX_BYTES >> 20)));
    }
    Ok((path, file))
}

/// A file that the user names may be a pipe, as in `diff <(git show …) new.json`.
fn seekable(file: File) -> io::Result<File> {
    if file.metadata()?.is_file() {
        return Ok(file);
    }
    let mut copy = tempfile::tempfile()?;
    io::copy(&mut file.take(MAX_BYTES + 1), &mut copy).map(|_| copy)
}

fn parse<T: DeserializeOwned>(mut file: &File) -> serde_json::Result<Parsed<T>> {
    let (mut hashing, mut end) = (Hashing::new(io::sink()), last_lines(&digest::of(&[])).into_bytes());
    let size = file.rewind().and_then(|()| file.metadata()).map_err(serde_json::Error::io)?.len().min(MAX_BYTES);
    end.truncate(size as usize);
    let body_size = size - end.len() as u64;
    file.read_exact_at(&mut end, body_size).map_err(serde_json::Error::io)?;
    let mut json = BufReader::with_capacity(1 << 16, Tee(file.take(body_size), &mut hashing).chain(&end[..]));
    if json.fill_buf().map_err(serde_json::Error::io)?.starts_with(BYTE_ORDER_MARK) {
        json.consume(BYTE_ORDER_MARK.len());
    }
    let content = serde_json::from_reader(json)?;
    let sealed = end == last_lines(&hashing.finish()).as_bytes();
    hashing.write_all(&end).map_err(serde_json::Error::io)?;
    Ok(Parsed { content, file_digest: hashing.finish(), sealed })
}

/// Writes a copy of all that is read.
struct Tee<R, W>(R, W);

impl<R: Read, W: Write> Read for Tee<R, W> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.0.read(buffer)?;
        self.1.write_all(&buffer[..count]).map(|()| count)
    }
}

fn complaint(path: &Path, words: String) -> Error {
    Error::about(path, crate::text::excerpt(&words))
}

fn damaged(path: &Path, error: Option<serde_json::Error>) -> Error {
    let cause = error.map_or("it changed while it was read".into(), |error| error.to_string());
    complaint(path, format!("is damaged, or is not escape-drill evidence: {cause}"))
}

fn other_format(path: &Path, format: u64) -> Error {
    let remedy = if format > FORMAT.into() { "; use a newer escape-drill" } else { "" };
    Error::about(path, format!("is in evidence format {format}, and this version reads 1 to {FORMAT}{remedy}"))
}
