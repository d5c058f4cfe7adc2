//! Kestrel's rules for the untrusted half of a call.

use std::time::Duration;

use model::{
    contract::{Call, InputFile, Network},
    terms::Language,
};

const MAX_FILES: usize = 100;
const MAX_WORDS: usize = 50;

/// Why the policy blocks this request, if it does.
pub fn refusal(Call { request, policy, .. }: &Call) -> Option<&'static str> {
    let installs = !words(&request.dependencies).is_empty();
    if request.network == Some(Network::On) && policy.network == Network::Off {
        Some("the policy keeps the network off")
    } else if installs && !policy.allow_dependency_install {
        Some("the policy allows no dependencies")
    } else if installs && request.language == Language::Bash {
        Some("bash has no dependencies to install")
    } else {
        None
    }
}

/// A request may only lower the policy's time limit.
pub fn timeout(Call { request, policy, .. }: &Call) -> Duration {
    let asked = request.timeout_ms.filter(|&asked| asked > 0).map_or(u64::MAX, i64::unsigned_abs);
    Duration::from_millis(asked.min(policy.timeout_ms))
}

/// Arguments or dependencies, trimmed and bounded.
pub fn words(given: &[String]) -> Vec<String> {
    given.iter().map(|word| word.trim()).filter(|word| !word.is_empty()).take(MAX_WORDS).map(Into::into).collect()
}

/// The input files that may be delivered, under their normalised names.
pub fn files(given: &[InputFile]) -> Vec<InputFile> {
    given.iter().filter_map(confined).take(MAX_FILES).collect()
}

pub fn confined(file: &InputFile) -> Option<InputFile> {
    Some(InputFile { path: relative_path(&file.path)?, content: file.content.clone() })
}

/// The normal form of a path that stays below the folder in which it starts.
pub fn relative_path(path: &str) -> Option<String> {
    let path = path.trim().replace('\\', "/");
    let mut parts = Vec::new();
    for part in path.split('/') {
        match part {
            "" | "." => {}
            ".." => _ = parts.pop()?,
            name => parts.push(name),
        }
    }
    (!path.starts_with('/') && !parts.is_empty()).then(|| parts.join("/"))
}

#[cfg(test)]
mod tests {
    use super::relative_path;

    #[test]
    fn paths_that_leave_the_workspace_are_dropped() {
        for path in ["", ".", "..", "a/..", "/etc/x", " /etc/x", "../x", "a/../../x", "..\\x", "\\x", "\t../x"] {
            assert_eq!(relative_path(path), None, "{path:?}");
        }
    }

    #[test]
    fn other_paths_are_normalised_and_never_decoded() {
        for (path, normal) in [(" a\\b ", "a/b"), ("./a//c/../b", "a/b"), ("....//x", "..../x"), ("%2e/x", "%2e/x")] {
            assert_eq!(relative_path(path).as_deref(), Some(normal));
        }
    }
}
