//! How each language is started in the guest.

use std::{
    env, fs,
    io::Read,
    path::{Path, PathBuf},
};

use model::{contract::Request, terms::Language};

use super::{request::words, sandbox::blueprint::WORKSPACE};

pub const SYSTEM_PATH: &str = "/usr/bin:/bin:/usr/local/bin:/usr/sbin:/sbin";
pub const PYTHON_PACKAGES: &str = "/workspace/.kestrel-python";

pub struct Interpreter {
    program: PathBuf,
    /// Its own install folder, where it lives outside the system folders.
    pub prefix: Option<PathBuf>,
}

pub fn main_file(language: Language) -> &'static str {
    match language {
        Language::Python => "main.py",
        Language::Javascript => "main.js",
        Language::Bash => "main.sh",
    }
}

impl Interpreter {
    /// Prefers the system's own. One that cannot be found keeps its bare name, and fails to start in the guest.
    pub fn find(language: Language) -> Self {
        let name = language.interpreter();
        let path = env::var_os("PATH").unwrap_or_default();
        let folders = env::split_paths(SYSTEM_PATH).chain(env::split_paths(&path));
        let programs = folders.filter_map(|folder| folder.join(name).canonicalize().ok());
        let found = programs.filter(|program| is_binary(program)).find_map(|program| {
            let in_system = env::split_paths(SYSTEM_PATH).any(|folder| program.starts_with(folder));
            let prefix =
                if in_system || program.starts_with("/usr") { None } else { Some(own_prefix(&program, name)?) };
            Some(Self { program, prefix })
        });
        found.unwrap_or_else(|| Self { program: name.into(), prefix: None })
    }

    pub fn guest_path(&self) -> String {
        let own = self.prefix.iter().map(|prefix| format!("{}/bin:", prefix.display()));
        own.chain([SYSTEM_PATH.into()]).collect()
    }

    /// The installer, if there is anything to install, and then the program. No shell reads either.
    pub fn commands(&self, request: &Request) -> Vec<Vec<String>> {
        let program = self.program.to_string_lossy();
        let command = |head: &[&str], tail| head.iter().map(|&word| word.to_owned()).chain(words(tail)).collect();
        let mut commands = Vec::new();
        if !words(&request.dependencies).is_empty() {
            let pip = "-m pip install --disable-pip-version-check --no-input --quiet --no-deps --no-build-isolation";
            let installer: Vec<&str> = match request.language {
                Language::Javascript => vec!["npm", "install", "--no-audit", "--no-fund", "--silent", "--"],
                _ => [&*program].into_iter().chain(pip.split(' ')).chain(["--target", PYTHON_PACKAGES, "--"]).collect(),
            };
            commands.push(command(&installer, &request.dependencies));
        }
        commands.push(command(&[&program, &format!("{WORKSPACE}/{}", main_file(request.language))], &request.args));
        commands
    }
}

/// A version manager's shim is a script, and needs far more of the host than the guest may see.
fn is_binary(program: &Path) -> bool {
    let mut magic = [0; 4];
    fs::File::open(program).and_then(|mut file| file.read_exact(&mut magic)).is_ok() && &magic == b"\x7fELF"
}

/// The folder above `bin`, if it is named for the language or a version. Others, such as `~/.local`, hold more.
fn own_prefix(program: &Path, name: &str) -> Option<PathBuf> {
    let prefix = program.parent().filter(|folder| folder.ends_with("bin"))?.parent()?;
    let label = prefix.file_name()?.to_str()?;
    let is_named = label.contains(name.trim_end_matches('3')) || label.contains(|c: char| c.is_ascii_digit());
    let may_be_a_home = prefix.components().count() <= 3 && !prefix.starts_with("/opt");
    (is_named && !may_be_a_home).then(|| prefix.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_interpreters_own_folder_is_mounted() {
        let prefix_of = |folder: &str| own_prefix(&Path::new(folder).join("bin/node"), "node");
        for own in ["/home/a/.nvm/versions/node/v20.1.0", "/opt/node", "/opt/tools/node/20.1.0/x64"] {
            assert_eq!(prefix_of(own), Some(own.into()));
        }
        for shared in ["/home/node", "/home/node/.local", "/home/user1", "/root", "/opt"] {
            assert_eq!(prefix_of(shared), None, "{shared}");
        }
    }
}
