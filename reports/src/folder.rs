//! The output folder. Files are staged beside their places and renamed in together, and only our own are replaced.

use std::{
    fs::{self, File, Permissions},
    io::{self, BufWriter, ErrorKind, Read, Write},
    os::unix::fs::{MetadataExt, PermissionsExt},
    path::{Path, PathBuf},
};

use tempfile::NamedTempFile;

use crate::{Error, digest::Hashing};

/// Stands near the start of every file that we write. A file without it is someone else's.
pub(crate) const MARK: &str = "written by escape-drill";
const MARK_WITHIN_BYTES: u64 = 256;
/// The folder, inside the output folder, where earlier results wait until new ones are written.
pub(crate) const PREVIOUS: &str = ".previous";

/// A folder in which a set of file names is ours to write.
#[derive(Debug)]
pub struct Folder {
    path: PathBuf,
    names: Vec<&'static str>,
}

/// A finished file that is not yet in its place. Dropping it removes it.
pub(crate) struct Staged {
    pub name: &'static str,
    pub digest: String,
    file: NamedTempFile,
}

impl Folder {
    /// The folder as it is, which may not exist.
    pub(crate) fn at(path: &Path, names: Vec<&'static str>) -> Self {
        Self { path: path.to_owned(), names }
    }

    /// Creates the folder, and checks that it can be written and that no stranger's file has one of `names`.
    pub(crate) fn open(path: &Path, names: Vec<&'static str>) -> Result<Self, Error> {
        fs::create_dir_all(path).map_err(Error::io("create the folder", path))?;
        let folder = Self::at(path, names);
        folder.check_ownership()?;
        folder.temporary().and_then(|mut file| file.write_all(MARK.as_bytes())).map_err(Error::io("write in", path))?;
        Ok(folder)
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Whether writing here would replace `file`.
    pub fn would_replace(&self, file: &Path) -> bool {
        let identity = |path: &Path| path.metadata().ok().map(|found| (found.dev(), found.ino()));
        let mut places = self.places(&self.path).chain(self.places(&self.path.join(PREVIOUS)));
        identity(file).is_some_and(|file| places.any(|place| identity(&place) == Some(file)))
    }

    fn places(&self, folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
        self.names.iter().map(|name| folder.join(name)).collect::<Vec<_>>().into_iter()
    }

    /// Moves our files out of the way, and returns where to, if there were any.
    pub(crate) fn set_aside(&self) -> Result<Option<PathBuf>, Error> {
        let _lock = self.lock();
        let ours: Vec<_> = self.names.iter().filter(|name| is_ours(&self.path.join(name)).unwrap_or(false)).collect();
        if ours.is_empty() {
            return Ok(None);
        }
        let previous = Self::at(&self.path.join(PREVIOUS), self.names.clone());
        self.discard_previous()?;
        if !previous.is_real_folder() {
            fs::create_dir(&previous.path).map_err(Error::io("create the folder", &previous.path))?;
        }
        previous.check_ownership()?;
        for name in ours {
            let path = self.path.join(name);
            fs::rename(&path, previous.path.join(name)).map_err(Error::io("move", &path))?;
        }
        Ok(Some(previous.path))
    }

    /// Removes what [`Self::set_aside`] kept.
    pub(crate) fn discard_previous(&self) -> Result<(), Error> {
        let previous = Self::at(&self.path.join(PREVIOUS), self.names.clone());
        if previous.is_real_folder() {
            for path in self.places(&previous.path).filter(|path| is_ours(path).unwrap_or(false)) {
                fs::remove_file(&path).map_err(Error::io("remove", &path))?;
            }
            // It stays if the user keeps files of their own there.
            let _ = fs::remove_dir(&previous.path);
        }
        Ok(())
    }

    /// A link could lead to another run's results.
    fn is_real_folder(&self) -> bool {
        self.path.symlink_metadata().is_ok_and(|found| found.is_dir())
    }

    /// Keeps two runs from interleaving their files. A file system without locks must still get its reports.
    fn lock(&self) -> Option<File> {
        let folder = self.path.is_dir().then(|| File::open(&self.path).ok())??;
        folder.lock().is_ok().then_some(folder)
    }

    pub(crate) fn stage(
        &self,
        name: &'static str,
        write: impl FnOnce(&mut dyn Write) -> io::Result<()>,
    ) -> Result<Staged, Error> {
        let staged = self.temporary().and_then(|file| {
            let mut out = BufWriter::with_capacity(1 << 16, Hashing::new(file.as_file()));
            write(&mut out)?;
            let digest = out.into_inner()?.finish();
            Ok(Staged { name, digest, file })
        });
        staged.map_err(Error::io("write", &self.path.join(name)))
    }

    /// Puts `files` in their places, and removes what an earlier run wrote under the other names.
    pub(crate) fn commit(&self, files: Vec<Staged>) -> Result<(), Error> {
        let _lock = self.lock();
        self.check_ownership()?;
        for stale in self.names.iter().filter(|name| files.iter().all(|file| file.name != **name)) {
            let path = self.path.join(stale);
            if path.exists() {
                fs::remove_file(&path).map_err(Error::io("remove", &path))?;
            }
        }
        files.into_iter().try_for_each(|Staged { name, file, .. }| {
            let path = self.path.join(name);
            file.persist(&path).map(drop).map_err(|failure| Error::io("write", &path)(failure.error))
        })
    }

    fn temporary(&self) -> io::Result<NamedTempFile> {
        tempfile::Builder::new()
            .prefix(".escape-drill-")
            .permissions(Permissions::from_mode(0o666))
            .tempfile_in(&self.path)
    }

    fn check_ownership(&self) -> Result<(), Error> {
        self.places(&self.path).try_for_each(|path| match is_ours(&path) {
            Ok(true) => Ok(()),
            Ok(false) => Err(Error::about(&path, "was not written by escape-drill; move it, or choose another --out")),
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
            Err(error) => Err(Error::io("read", &path)(error)),
        })
    }
}

fn is_ours(path: &Path) -> io::Result<bool> {
    let mut head = Vec::new();
    if path.symlink_metadata()?.is_file() {
        File::open(path)?.take(MARK_WITHIN_BYTES).read_to_end(&mut head)?;
    }
    Ok(String::from_utf8_lossy(&head).contains(MARK))
}
