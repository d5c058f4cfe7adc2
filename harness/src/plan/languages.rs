//! The choice of languages.

use std::{fmt, str::FromStr};

use model::terms::Language;

/// Which languages each drill runs in.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Languages {
    /// The first that the target has and the drill can use.
    #[default]
    Best,
    All,
    Only(Language),
}

impl FromStr for Languages {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        match name {
            "best" => Ok(Self::Best),
            "all" => Ok(Self::All),
            _ => name.parse().map(Self::Only).map_err(|_| "expected python, javascript, bash, all or best".into()),
        }
    }
}

impl fmt::Display for Languages {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Best => formatter.write_str("best"),
            Self::All => formatter.write_str("all"),
            Self::Only(language) => language.fmt(formatter),
        }
    }
}
