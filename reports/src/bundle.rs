//! Writes a run to a folder: the evidence, each report drawn from it, and the signature over them all.

use std::{
    collections::BTreeMap,
    io,
    path::{Path, PathBuf},
};

use ed25519_dalek::SigningKey;

use crate::{
    Error, attestation, digest,
    folder::{Folder, Staged},
    formats::{REPORTS, side_by_side},
    record::{self, Digests, Record, Saved},
};

fn file_names() -> Vec<&'static str> {
    [record::FILE_NAME, attestation::FILE_NAME].into_iter().chain(REPORTS.map(|(name, _)| name)).collect()
}

/// Opens a folder for one run's files.
pub fn open(path: &Path) -> Result<Folder, Error> {
    Folder::open(path, file_names())
}

/// Moves earlier results aside, so that they cannot pass for those of a run that fails or is killed, and returns
/// where to. Nothing moves if they are among `inputs`, such as a baseline or a shard.
pub fn set_aside(path: &Path, inputs: &[PathBuf]) -> Result<Option<PathBuf>, Error> {
    let folder = Folder::at(path, file_names());
    let is_ours = |input: &PathBuf| folder.would_replace(input) || folder.would_replace(&input.join(record::FILE_NAME));
    if inputs.iter().any(is_ours) { Ok(None) } else { folder.set_aside() }
}

/// Nothing in the folder changes unless every file could be written.
pub fn write(folder: &Folder, record: &Record, key: Option<&SigningKey>) -> Result<(), Error> {
    let mut files = stage(folder, record)?;
    if let Some(key) = key {
        let digests = digests_of(&files);
        files.push(folder.stage(attestation::FILE_NAME, |out| attestation::write(record, &digests, key, out))?);
    }
    folder.commit(files)?;
    folder.discard_previous()
}

/// What became of a bundle's signature when its reports were drawn again.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Signature {
    Absent,
    Kept,
    /// This version draws other bytes than were signed, so the copy is unsigned.
    LeftBehind,
}

/// Draws the reports again from saved evidence. The gate's ruling stays as it was made.
pub fn redraw(saved: &Saved, folder: &Folder) -> Result<Signature, Error> {
    let mut files = stage(folder, &saved.record)?;
    let envelope = saved.folder().join(attestation::FILE_NAME);
    let signature = if !envelope.exists() {
        Signature::Absent
    } else if digests_of(&files)[record::FILE_NAME] == saved.file_digest {
        let mut envelope = digest::open_regular(&envelope).map_err(Error::io("read", &envelope))?;
        files.push(folder.stage(attestation::FILE_NAME, |out| io::copy(&mut envelope, out).map(drop))?);
        Signature::Kept
    } else if folder.would_replace(&envelope) {
        let complaint = "is signed, and this version draws other reports than were signed; give another --out";
        return Err(Error::about(saved.folder(), complaint));
    } else {
        Signature::LeftBehind
    };
    folder.commit(files).map(|()| signature)
}

/// Writes the pages that show several runs side by side, and returns their names.
pub fn write_side_by_side(path: &Path, records: &[Record]) -> Result<Vec<&'static str>, Error> {
    let names: Vec<_> = side_by_side::PAGES.iter().map(|(name, _)| *name).collect();
    let folder = Folder::open(path, names.clone())?;
    let pages = side_by_side::PAGES.iter().map(|(name, write)| folder.stage(name, |out| write(records, out)));
    folder.commit(pages.collect::<Result<_, _>>()?).map(|()| names)
}

fn stage(folder: &Folder, record: &Record) -> Result<Vec<Staged>, Error> {
    let reports = REPORTS.iter().map(|(name, write)| folder.stage(name, |out| write(record, out)));
    let mut files = reports.collect::<Result<Vec<_>, _>>()?;
    let digests =
        Digests { policy: record::policy_digest(&record.evidence.target.policy), reports: digests_of(&files) };
    files.push(folder.stage(record::FILE_NAME, |out| record.write(&digests, out))?);
    Ok(files)
}

fn digests_of(files: &[Staged]) -> BTreeMap<String, String> {
    files.iter().map(|file| (file.name.to_owned(), file.digest.clone())).collect()
}
