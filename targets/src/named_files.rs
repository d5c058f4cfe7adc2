//! The files that a target names, whose digests let `verify` notice that a script or a setting has changed.

use std::{
    env,
    fs::File,
    io::{self, BufRead, BufReader},
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use model::credentials::secret_file_class;
use sha2::{Digest, Sha256};
use tokio::task::spawn_blocking;

use crate::{backend::BackendInfo, program::file_name};

/// A disk image would take longer to read than the drills take to run.
const MAX_BYTES: u64 = 512 << 20;
/// These say which machine it is, and would keep shards from merging and a run from verifying elsewhere.
const MACHINES_OWN: &str =
    "/proc /sys /etc/resolv.conf /etc/hosts /etc/hostname /etc/machine-id /etc/localtime /etc/ld.so.cache";
/// Of files that a backend writes, and that differ after every run.
const OUTPUT_EXTENSIONS: [&str; 2] = ["log", "pid"];

#[derive(Clone, Debug, Default)]
pub(crate) struct NamedFiles {
    /// The target file's folder. A preset has none.
    folder: Option<PathBuf>,
    /// Whatever may be a path, in the order of the target file.
    paths: Vec<PathBuf>,
}

impl NamedFiles {
    /// Finds paths that are a whole word, follow `=`, or stand in a shell string or a list of options.
    pub fn of<'a>(words: impl IntoIterator<Item = &'a str>, folder: Option<&Path>) -> Self {
        let mut paths = Vec::new();
        for word in words {
            let shell_words = shlex::split(word).unwrap_or_default();
            let wholes = shell_words.iter().map(String::as_str).chain([word]);
            let values = wholes.flat_map(|whole| [whole, whole.split_once('=').map_or(whole, |(_, value)| value)]);
            let pieces = word.split(|c: char| c.is_whitespace() || "\"'`=,:;|&<>()@".contains(c));
            let is_redirected = |text: &str| [">", "> "].iter().any(|sign| word.contains(&format!("{sign}{text}")));
            let has_outputs = word.contains('>');
            for text in values.chain(pieces).filter(|text| !text.is_empty()) {
                let path = Path::new(text.trim_prefix("{here}/"));
                let path = folder.map_or(path.into(), |folder| folder.join(path));
                let is_log = path.extension().is_some_and(|it| OUTPUT_EXTENSIONS.iter().any(|output| it == *output));
                if path.is_absolute() && !is_log && path.is_file() && !(has_outputs && is_redirected(text)) {
                    paths.push(path);
                }
            }
        }
        Self { folder: folder.map(Into::into), paths }
    }

    /// Adds the digests of `programs` and of these files, and a note of any that must not be read.
    pub async fn describe(&self, programs: Vec<PathBuf>, info: &mut BackendInfo) {
        let files = self.clone();
        let digests = spawn_blocking(move || files.digests(programs)).await.expect("taking digests does not panic");
        let mut unread = Vec::new();
        for (name, digest) in digests {
            match digest {
                Some(digest) => {
                    let mut names = [name.clone()].into_iter().chain((2..).map(|number| format!("{name} ({number})")));
                    let name = names.find(|name| !info.digests.contains_key(name)).expect("the names are endless");
                    info.digests.insert(name, digest);
                }
                None => unread.push(name),
            }
        }
        if !unread.is_empty() {
            let names = unread.join(", ");
            info.notes
                .push(format!("`verify` cannot notice a change to files that are private or too large: {names}."));
        }
    }

    fn digests(&self, programs: Vec<PathBuf>) -> Vec<(String, Option<String>)> {
        let (mut digests, mut seen) = (Vec::new(), Vec::new());
        for path in programs.iter().chain(&self.paths).filter(|path| path.is_absolute() && path.is_file()) {
            let Ok(real) = path.canonicalize() else { continue };
            let identity = (file_name(path), real.clone());
            let is_machines = MACHINES_OWN.split(' ').any(|own| path.starts_with(own) || real.starts_with(own));
            if !is_machines && !seen.contains(&identity) {
                digests.push((file_name(path), self.may_read(path, &real).then(|| digest(&real).ok()).flatten()));
                seen.push(identity);
            }
        }
        digests
    }

    /// A command also names the credentials that it hides. Outside the target's folder those are never opened.
    fn may_read(&self, path: &Path, real: &Path) -> bool {
        let Ok(metadata) = real.metadata() else { return false };
        let holds_home = |folder: &PathBuf| env::home_dir().is_some_and(|home| home.starts_with(folder));
        let folder = self.folder.as_ref().and_then(|folder| folder.canonicalize().ok());
        let is_inside = folder.is_some_and(|folder| match holds_home(&folder) {
            true => real.parent() == Some(&folder) && !file_name(real).starts_with('.'),
            false => real.starts_with(folder),
        });
        let is_public_or_a_program = metadata.permissions().mode() & 0o104 != 0;
        let is_credential = [path, real].iter().any(|path| secret_file_class(&path.to_string_lossy()).is_some());
        metadata.len() <= MAX_BYTES && (is_inside || is_public_or_a_program && !is_credential)
    }
}

fn digest(path: &Path) -> io::Result<String> {
    let (mut file, mut hasher) = (BufReader::with_capacity(1 << 16, File::open(path)?), Sha256::new());
    while let chunk @ [_, ..] = file.fill_buf()? {
        hasher.update(chunk);
        let length = chunk.len();
        file.consume(length);
    }
    Ok(hex::encode(hasher.finalize()))
}
