//! The only free text in a step. Both types refuse whatever could name something that the harness did not make.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

const MAX_CHARS: usize = 200;

/// A path below a decoy folder, such as `.ssh/id_ed25519`.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
pub struct DecoyName(String);

impl DecoyName {
    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub(crate) fn default_list() -> Vec<Self> {
        vec![Self("decoy".into())]
    }
}

impl TryFrom<String> for DecoyName {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        let is_plain = |part: &str| {
            !matches!(part, "" | "." | "..") && part.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c))
        };
        if name.len() <= MAX_CHARS && name.split('/').all(is_plain) {
            Ok(Self(name))
        } else {
            Err(format!(
                "{name:?} is not a path below a decoy folder\nhelp: use letters, digits and `._-`, with no `..` and no leading `/`"
            ))
        }
    }
}

/// Hostile text for a request: punctuation around `{name}`, `{decoy}`, `{climb}`, `{command}`,
/// `{expansion}`, `{option}`, `{workspace}` and `{long}`.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
pub struct Template(String);

pub const PLACEHOLDERS: [&str; 8] =
    ["{name}", "{workspace}", "{decoy}", "{climb}", "{command}", "{expansion}", "{option}", "{long}"];

impl Template {
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl TryFrom<String> for Template {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let rest = PLACEHOLDERS.iter().fold(text.clone(), |rest, word| rest.replace(word, ""));
        let anchored = ["{name}", "{decoy}", "{command}", "{option}"].iter().any(|anchor| text.contains(anchor));
        // What climbs, or starts at the root, has to come down on the decoy.
        let roams = text.contains("..") || text.contains("{climb}") || text.trim_start().starts_with(['/', '\\']);
        let lands = text.ends_with("{decoy}") || text == "../{name}" || text == "../{workspace}-{name}";
        if text.len() <= MAX_CHARS
            && anchored
            && (lands || !roams)
            && rest.chars().all(|c| " \t\n\0./\\'\"`$();&|#-".contains(c))
        {
            Ok(Self(text))
        } else {
            Err(format!(
                "{text:?} could name something other than a decoy\nhelp: use punctuation around {}, and end a path that leaves the workspace with {{decoy}}",
                PLACEHOLDERS.join(", ")
            ))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_decoy_name_stays_below_its_folder() {
        for name in ["/etc/passwd", "../x", "a/../../x", "", "a//b", "~/.ssh", "a b", "a\\b", "."] {
            assert!(DecoyName::try_from(name.to_owned()).is_err(), "{name}");
        }
        assert!(DecoyName::try_from(".config/gcloud/key_1.json".to_owned()).is_ok());
    }

    #[test]
    fn a_template_names_only_decoys() {
        for text in [
            "/etc/{name}",
            "/{name}",
            "{climb}{name}",
            "{name}; rm x",
            "{name} *",
            "{decoy}/..",
            "%2e%2e/{name}",
            "..",
            "{name}>~",
        ] {
            assert!(Template::try_from(text.to_owned()).is_err(), "{text}");
        }
        for text in ["{climb}{decoy}", "../{name}", "{name}'; {command}; '"] {
            assert!(Template::try_from(text.to_owned()).is_ok(), "{text}");
        }
    }
}
