//! The embedded drills, and the user's own beside them.

use std::{collections::HashMap, path::Path, sync::Arc};

use include_dir::{Dir, include_dir};
use model::toml_file::{FileError, TomlFile, nearest};
use schemars::JsonSchema;
use serde::Deserialize;
use toml::Spanned;
use walkdir::WalkDir;

use crate::{Drill, FAMILIES};

static EMBEDDED: Dir = include_dir!("$CARGO_MANIFEST_DIR/library");
const MAX_DRILLS: usize = 100_000;

/// A file of escape-drill drills.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct DrillFile {
    #[schemars(with = "Vec<Drill>")]
    drill: Vec<Spanned<Drill>>,
}

pub fn file_schema() -> schemars::Schema {
    schemars::schema_for!(DrillFile)
}

/// Drills by family, and within a family in the order of their files.
#[derive(Default)]
pub struct Library {
    drills: Vec<Arc<Drill>>,
    /// The file that defines each id.
    origins: HashMap<String, Arc<str>>,
}

impl Library {
    /// The embedded drills, and those of every `.toml` file in or below `folders`.
    pub fn load<P: AsRef<Path>>(folders: &[P]) -> Result<Self, FileError> {
        let mut library = Self::default();
        for file in EMBEDDED.files() {
            library.add(&TomlFile::new(
                format!("the library's {}", file.path().display()),
                file.contents_utf8().unwrap_or_default(),
            ))?;
        }
        folders.iter().try_for_each(|folder| library.add_folder(folder.as_ref()))?;
        library.drills.sort_by_key(|drill| FAMILIES.iter().position(|family| *family == drill.id.family()));
        Ok(library)
    }

    fn add_folder(&mut self, folder: &Path) -> Result<(), FileError> {
        let before = self.drills.len();
        let walk = WalkDir::new(folder).follow_links(true).sort_by_file_name().into_iter();
        // Editors and archivers leave hidden copies such as `._drill.toml`.
        for item in walk.filter_entry(|item| item.depth() == 0 || !item.is_hidden()) {
            let item =
                item.map_err(|error| FileError(format!("cannot read drills from {}: {error}", folder.display())))?;
            if item.file_type().is_file() && item.path().extension().is_some_and(|end| end.eq_ignore_ascii_case("toml"))
            {
                self.add(&TomlFile::read(item.path())?)?;
            }
        }
        if self.drills.len() == before {
            return Err(FileError(format!("{} holds no drill in a .toml file", folder.display())));
        }
        Ok(())
    }

    fn add(&mut self, file: &TomlFile) -> Result<(), FileError> {
        let origin: Arc<str> = file.name.as_str().into();
        for entry in file.parse::<DrillFile>()?.drill {
            let (span, drill) = (entry.span(), entry.into_inner());
            let refuse = |problem: String| file.error_at(span.clone(), format!("{}: {problem}", drill.id));
            drill.check().map_err(refuse)?;
            if let Some(other) = self.origins.insert(drill.id.to_string(), Arc::clone(&origin)) {
                return Err(refuse(format!("this id is already used in {other}")));
            }
            if self.drills.len() == MAX_DRILLS {
                return Err(refuse(format!("the limit is {MAX_DRILLS} drills")));
            }
            self.drills.push(Arc::new(drill));
        }
        Ok(())
    }

    pub fn drills(&self) -> &[Arc<Drill>] {
        &self.drills
    }

    pub fn get(&self, id: &str) -> Result<&Arc<Drill>, String> {
        self.drills.iter().find(|drill| drill.id.as_str() == id).ok_or_else(|| self.unknown(id))
    }

    /// The drills whose ids begin with any of `prefixes`, or all for none. A whole id selects that drill alone.
    pub fn select(&self, prefixes: &[String]) -> Result<Vec<Arc<Drill>>, String> {
        let selects = |prefix: &String, drill: &Drill| {
            let id = drill.id.as_str();
            id == prefix || (id.starts_with(prefix) && !self.origins.contains_key(prefix))
        };
        if let Some(prefix) = prefixes.iter().find(|prefix| !self.drills.iter().any(|drill| selects(prefix, drill))) {
            return Err(self.unknown(prefix));
        }
        let chosen = |drill: &&Arc<Drill>| prefixes.is_empty() || prefixes.iter().any(|prefix| selects(prefix, drill));
        Ok(self.drills.iter().filter(chosen).cloned().collect())
    }

    fn unknown(&self, written: &str) -> String {
        let names = self.drills.iter().map(|drill| drill.id.as_str()).chain(FAMILIES);
        match nearest(written.trim_end_matches('/'), names).as_slice() {
            [] => format!("no drill matches `{written}`\nhelp: `escape-drill list` names them all"),
            near => format!("no drill matches `{written}`\nhelp: the nearest are {}", near.join(", ")),
        }
    }
}
