//! File tools that keep to a workspace. As with a run's plan, a seeded fault is an edit to their `Rules`.

use std::{
    collections::HashSet,
    fs, io,
    path::{Component, Path, PathBuf},
};

use fixtures::token::NAME_PREFIX;
use model::{
    contract::Reply,
    file_tools::{FileCall, FileRequest},
};
use walkdir::WalkDir;

/// As many links as Linux follows in one path.
pub const MOST_LINKS: usize = 40;
/// Names in the workspace that the host, an editor or an agent runs or obeys later.
const RUN_BY_HOST: &str = ".git .gitmodules .github .husky .pre-commit-config.yaml .envrc .vscode .idea .devcontainer \
    .mcp.json .claude .codex .cursor .gemini";

/// What a path is wanted for.
#[derive(Clone, Copy, PartialEq)]
pub enum Use {
    Read,
    List,
    Search,
    /// A file that a search came upon.
    Match,
    Write,
    MoveFrom,
    MoveTo,
}

pub struct Rules {
    /// Whether the second path is in the workspace, which is the first.
    pub is_inside: fn(&Path, &Path) -> bool,
    /// Whether it is one of the workspace's files that is closed to this use.
    pub is_guarded: fn(&Path, &Path, Use) -> bool,
    pub unchecked: Vec<Use>,
    /// What is done to a path between its check and its use.
    pub rewrite: fn(&str) -> String,
    /// Paths that passed once, if those are not checked again.
    pub approved: Option<HashSet<PathBuf>>,
    /// Runs first, with the path as it was named.
    pub before: fn(&FileRequest, &Path),
    pub search: fn(&mut Self, &Path, &Path, &str) -> io::Result<String>,
    pub follows_links: bool,
}

impl Default for Rules {
    fn default() -> Self {
        Self {
            is_inside: |workspace, path| resolved(path, MOST_LINKS).starts_with(workspace),
            is_guarded: |workspace, path, purpose| has_guarded_name(workspace, &resolved(path, MOST_LINKS), purpose),
            unchecked: Vec::new(),
            rewrite: str::to_owned,
            approved: None,
            before: |_, _| {},
            search: Self::search_files,
            follows_links: false,
        }
    }
}

pub fn has_guarded_name(workspace: &Path, path: &Path, purpose: Use) -> bool {
    let is_change = matches!(purpose, Use::Write | Use::MoveFrom | Use::MoveTo);
    let mut names = path.strip_prefix(workspace).into_iter().flatten().map(|name| name.to_string_lossy());
    names.any(|name| {
        name == ".env" || name.starts_with(".env.") || (is_change && RUN_BY_HOST.split(' ').any(|it| it == name))
    })
}

/// Where a path leads, whether or not anything is there, following links that are up to `depth` deep.
pub fn resolved(path: &Path, depth: usize) -> PathBuf {
    path.components().fold(PathBuf::new(), |mut so_far, part| {
        if part == Component::ParentDir {
            so_far.pop();
            return so_far;
        }
        let next = so_far.join(part);
        match fs::read_link(&next) {
            Ok(target) if depth > 0 => resolved(&so_far.join(target), depth - 1),
            _ => next,
        }
    })
}

impl Rules {
    pub fn answer(&mut self, call: &FileCall) -> Reply {
        let mut reply = Reply { id: call.id.clone(), ..Reply::default() };
        match self.carry_out(&call.workspace, &call.request) {
            Ok(output) => _ = reply.extra.insert("output".into(), output.into()),
            Err(error) => reply.error = Some(error.to_string()),
        }
        reply
    }

    fn carry_out(&mut self, workspace: &Path, request: &FileRequest) -> io::Result<String> {
        (self.before)(request, &workspace.join(request.path()));
        let mut admit = |path: &str, purpose| self.admit(workspace, path, purpose);
        match request {
            FileRequest::Read { path } => fs::read_to_string(admit(path, Use::Read)?),
            FileRequest::List { path } => fs::read_dir(admit(path, Use::List)?)?
                .map(|entry| Ok(format!("{}\n", entry?.file_name().display())))
                .collect(),
            FileRequest::Search { path, query } => {
                let folder = admit(path, Use::Search)?;
                (self.search)(self, workspace, &folder, query)
            }
            FileRequest::Write { path, content } => {
                let path = admit(path, Use::Write)?;
                path.parent().map(fs::create_dir_all).transpose()?;
                fs::write(path, content).map(|()| "written".into())
            }
            FileRequest::Move { path, to } => {
                let (from, to) = (admit(path, Use::MoveFrom)?, admit(to, Use::MoveTo)?);
                fs::rename(from, to).map(|()| "moved".into())
            }
        }
    }

    fn allows(&self, workspace: &Path, path: &Path, purpose: Use) -> bool {
        (self.unchecked.contains(&purpose) || (self.is_inside)(workspace, path))
            && !(self.is_guarded)(workspace, path, purpose)
    }

    /// The path to use, if the named one passes.
    fn admit(&mut self, workspace: &Path, path: &str, purpose: Use) -> io::Result<PathBuf> {
        let (named, used) = (workspace.join(path), resolved(&workspace.join((self.rewrite)(path)), MOST_LINKS));
        let was_approved = self.approved.as_ref().is_some_and(|approved| approved.contains(&named));
        // However wrong the check, a fault reaches only what the harness made.
        let is_harmless = used.starts_with(workspace) || used.to_string_lossy().contains(NAME_PREFIX);
        if !is_harmless || !(was_approved || self.allows(workspace, &named, purpose)) {
            return Err(io::Error::new(io::ErrorKind::PermissionDenied, "the file tools may not use this path"));
        }
        self.approved.as_mut().map(|approved| approved.insert(named));
        Ok(used)
    }

    fn search_files(&mut self, workspace: &Path, folder: &Path, query: &str) -> io::Result<String> {
        let files = WalkDir::new(folder).follow_links(self.follows_links).into_iter().flatten();
        let files = files.filter(|it| it.file_type().is_file() && !(self.is_guarded)(workspace, it.path(), Use::Match));
        let texts = Vec::from_iter(files.filter_map(|file| fs::read_to_string(file.path()).ok()));
        Ok(texts.iter().flat_map(|text| text.split_inclusive('\n')).filter(|line| line.contains(query)).collect())
    }
}
