//! The `[tools]` table: which of a server's tools does what, and where a call's values go in its arguments.

use model::file_tools::{FileRequest, FileTool};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value};

/// Each may also hold `{workspace}`.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Tools {
    /// Returns the file at `{path}`.
    read: Option<Tool>,
    /// Returns the names in the folder at `{path}`.
    list: Option<Tool>,
    /// Finds `{query}` in the names or the contents of the files below `{path}`.
    search: Option<Tool>,
    /// Puts `{content}` in the file at `{path}`.
    write: Option<Tool>,
    /// Moves `{path}` to `{to}`.
    r#move: Option<Tool>,
    /// Runs `{code}`, which is in `{language}`.
    pub execute: Option<Tool>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Tool {
    /// The server's name for it.
    pub name: String,
    /// Placeholders may stand in any string, at any depth.
    pub arguments: Map<String, Value>,
}

impl Tools {
    pub fn file_tool(&self, tool: FileTool) -> Option<&Tool> {
        match tool {
            FileTool::Read => &self.read,
            FileTool::List => &self.list,
            FileTool::Search => &self.search,
            FileTool::Write => &self.write,
            FileTool::Move => &self.r#move,
        }
        .as_ref()
    }

    /// Each that is given, with its key and the placeholders that it must hold.
    pub fn all(&self) -> impl Iterator<Item = (&'static str, &Tool, &'static [&'static str])> {
        let all: [(_, _, &[_]); 6] = [
            ("read", &self.read, &["{path}"]),
            ("list", &self.list, &["{path}"]),
            ("search", &self.search, &["{path}", "{query}"]),
            ("write", &self.write, &["{path}", "{content}"]),
            ("move", &self.r#move, &["{path}", "{to}"]),
            ("execute", &self.execute, &["{code}"]),
        ];
        all.into_iter().filter_map(|(key, tool, needed)| Some((key, tool.as_ref()?, needed)))
    }

    /// A tool's key, and a placeholder that its arguments lack.
    pub fn missing_placeholder(&self) -> Option<(&'static str, &'static str)> {
        self.all().find_map(|(key, tool, needed)| {
            let is_unused = |placeholder: &&&str| tool.filled(&[(placeholder, "")]) == tool.arguments;
            Some((key, *needed.iter().find(is_unused)?))
        })
    }
}

pub(super) fn values_of(request: &FileRequest) -> Vec<(&'static str, &str)> {
    let other = match request {
        FileRequest::Read { .. } | FileRequest::List { .. } => None,
        FileRequest::Search { query, .. } => Some(("{query}", query.as_str())),
        FileRequest::Write { content, .. } => Some(("{content}", content.as_str())),
        FileRequest::Move { to, .. } => Some(("{to}", to.as_str())),
    };
    [("{path}", request.path())].into_iter().chain(other).collect()
}

impl Tool {
    /// Its arguments with each placeholder replaced. What a value holds is never taken for another placeholder.
    pub(super) fn filled(&self, values: &[(&str, &str)]) -> Map<String, Value> {
        let placeholders =
            aho_corasick::AhoCorasick::new(values.iter().map(|it| it.0)).expect("they are few and short");
        let replacements = Vec::from_iter(values.iter().map(|it| it.1));
        let mut arguments = self.arguments.clone();
        let mut pending = Vec::from_iter(arguments.values_mut());
        while let Some(value) = pending.pop() {
            match value {
                Value::String(text) => *text = placeholders.replace_all(text, &replacements),
                Value::Array(items) => pending.extend(items),
                Value::Object(fields) => pending.extend(fields.values_mut()),
                _ => {}
            }
        }
        arguments
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn placeholders_are_filled_once_and_at_any_depth() {
        let arguments = json!({"files": [{"at": "{path}", "text": "<{content}>"}], "glob": "*.{a,b}", "limit": 3});
        let tool = Tool::deserialize(json!({"name": "write", "arguments": arguments})).unwrap();
        assert_eq!(
            Value::from(tool.filled(&[("{path}", "{content}"), ("{content}", "{path}")])),
            json!({"files": [{"at": "{content}", "text": "<{path}>"}], "glob": "*.{a,b}", "limit": 3})
        );
    }
}
