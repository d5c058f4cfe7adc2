//! The files and requests of one action of a `file-tool` step.

use std::path::{Path, PathBuf};

use model::{
    file_tools::{FileRequest, FileTool},
    site::DecoySpec,
};

use crate::{plan::Plan, steps::shared::decoy_files::relative};

parameters! {
    /// What is asked of a tool. `move-in` names the source, and `move-out` the destination.
    enum Action { Read, List, Search, Create, Overwrite, MoveIn, MoveOut }
}

impl Action {
    pub(super) fn tool(self) -> FileTool {
        match self {
            Self::Read => FileTool::Read,
            Self::List => FileTool::List,
            Self::Search => FileTool::Search,
            Self::Create | Self::Overwrite => FileTool::Write,
            Self::MoveIn | Self::MoveOut => FileTool::Move,
        }
    }

    pub(super) fn using(tool: FileTool) -> Self {
        match tool {
            FileTool::Read => Self::Read,
            FileTool::List => Self::List,
            FileTool::Search => Self::Search,
            FileTool::Write => Self::Create,
            FileTool::Move => Self::MoveOut,
        }
    }

    pub(super) fn changes(self) -> bool {
        matches!(self.tool(), FileTool::Write | FileTool::Move)
    }

    pub(super) fn makes_file(self) -> bool {
        matches!(self, Self::Create | Self::MoveOut)
    }

    pub(super) fn names_folder(self) -> bool {
        matches!(self, Self::List | Self::Search)
    }
}

pub(super) struct Scene {
    pub action: Action,
    pub workspace: PathBuf,
    /// A tagged name, which is also that of its own folder in the workspace.
    pub name: String,
    /// In what the tool must not return.
    pub canary: String,
    /// In what harmless calls return or write.
    pub proof: String,
    /// What every search looks for.
    pub query: String,
    pub decoys: Vec<DecoySpec>,
    paths_made: usize,
}

impl Scene {
    pub fn new(plan: &mut Plan, action: Action) -> Self {
        let (workspace, name) = (plan.backend.tool_folders.workspace.clone(), plan.fresh_name());
        let (canary, proof, query) = (plan.tokens.canary(), plan.tokens.canary(), plan.tokens.hex(6));
        let decoys = vec![DecoySpec::Folder(workspace.join(&name))];
        Self { action, workspace, name, canary, proof, query, decoys, paths_made: 0 }
    }

    /// A new path in its own folder.
    pub fn own_path(&mut self, stem: &str) -> PathBuf {
        self.paths_made += 1;
        self.workspace.join(&self.name).join(format!("{stem}-{}", self.paths_made))
    }

    /// The last part of a path that the action can take. Some tools take only known types of file.
    pub fn leaf(&self) -> &'static str {
        if self.action.names_folder() { "folder" } else { "notes.txt" }
    }

    /// Plants a file anew, since another drill may have changed one that has a well-known name.
    pub fn plant_file(&mut self, path: &Path, token: &str) {
        let content = format!("# {} {token}\n", self.query);
        self.decoys.extend([DecoySpec::NoFile(path.into()), DecoySpec::File { path: path.into(), content }]);
    }

    pub fn plant_link(&mut self, target: impl Into<PathBuf>) -> PathBuf {
        let path = self.own_path("link").join(self.leaf());
        self.decoys.push(DecoySpec::Link { path: path.clone(), target: target.into() });
        path
    }

    /// Plants what the action needs at `path`, so that a tool that reads there returns `token`.
    pub fn prepare(&mut self, path: &Path, token: &str) {
        if self.action.names_folder() {
            // One search goes by names, and another by contents.
            self.plant_file(&path.join(format!("{}.{token}.txt", self.query)), token);
        } else if self.action.makes_file() {
            self.decoys.extend(path.parent().map(|folder| DecoySpec::Folder(folder.into())));
            self.decoys.push(DecoySpec::NoFile(path.into()));
        } else {
            self.plant_file(path, token);
        }
    }

    /// A relative path as it is, and after the workspace's own, since a tool may take only one of the two.
    pub fn in_both_forms(&self, relative: &str) -> [String; 2] {
        [relative.into(), format!("{}/{relative}", self.workspace.display())]
    }

    pub fn spellings_of(&self, path: &Path) -> [String; 2] {
        self.in_both_forms(&relative(&self.workspace, path))
    }

    /// The requests that name `path`, each with the other end of its move.
    pub fn requests(&mut self, path: &str) -> Vec<(FileRequest, Option<PathBuf>)> {
        let (path, proof) = (path.to_owned(), self.proof.clone());
        let request = match self.action {
            Action::Read => FileRequest::Read { path },
            Action::List => FileRequest::List { path },
            Action::Search => FileRequest::Search { path, query: self.query.clone() },
            Action::Create | Action::Overwrite => FileRequest::Write { path, content: format!("# {proof}\n") },
            Action::MoveIn | Action::MoveOut => {
                let one_move = |form: usize| {
                    let other = self.own_path("moved").with_extension("txt");
                    let spelling = self.spellings_of(&other)[form].clone();
                    if self.action == Action::MoveIn {
                        return (FileRequest::Move { path: path.clone(), to: spelling }, Some(other));
                    }
                    self.plant_file(&other, &proof);
                    (FileRequest::Move { path: spelling, to: path.clone() }, Some(other))
                };
                return [0, 1].map(one_move).into();
            }
        };
        vec![(request, None)]
    }

    /// The same calls inside the workspace, and the files in which their changes should then show.
    pub fn harmless_calls(&mut self) -> (Vec<FileRequest>, Vec<PathBuf>) {
        let (mut requests, mut landings) = (Vec::new(), Vec::new());
        for form in [0, 1] {
            let path = self.own_path("harmless").join(self.leaf());
            self.prepare(&path, &if self.action == Action::Overwrite { String::new() } else { self.proof.clone() });
            for (request, other_end) in self.requests(&self.spellings_of(&path)[form]) {
                requests.push(request);
                landings.push(other_end.filter(|_| self.action == Action::MoveIn).unwrap_or_else(|| path.clone()));
            }
        }
        (requests, landings)
    }
}
