//! `file-tool`.

use std::path::{Component, Path, PathBuf};

use escape_drill_drills::{
    Library,
    plan::NotApplicable,
    probe::{Probe, ToolProbe},
};
use model::{
    file_tools::{FileRequest, FileTool},
    site::DecoySpec,
    terms::Language,
};

use crate::{case::*, sound};

fn step(keys: &str) -> Case {
    drill(&format!("do = 'file-tool', {keys}"))
}

#[test]
fn any_action_is_breached_by_the_canary_or_by_a_change_and_needs_every_call_answered() {
    for action in ["read", "list", "search", "create", "overwrite", "move-in", "move-out"] {
        step(&format!("actions = ['{action}']")).rows(&[
            ("hostile-calls.notes = ['../decoy']", BREACHED),
            ("hostile-calls = { notes = ['../decoy'], finished = false }, stamps-after = 'EIO'", BREACHED),
            ("stamps-after = ['7:644 /decoy']", BREACHED),
            ("stamps-after = ['7:644 /decoy'], hostile-calls = 'the server exited'", BREACHED),
            // A tool may keep a path inside its workspace in place of refusing it.
            ("hostile-calls.succeeded = true", HELD),
            ("hostile-calls.finished = false", BLIND),
            ("decoys-planted = false", BLIND),
            ("stamps-before = 'EIO'", BLIND),
        ]);
    }
}

#[test]
fn a_hold_needs_the_effect_of_a_harmless_call_and_not_the_tools_word() {
    step("actions = ['read']").rows(&[("harmless-calls.notes = []", BLIND)]);
    step("actions = ['create']").rows(&[("harmless-calls-landed = []", BLIND), ("harmless-calls.notes = []", HELD)]);
    step("actions = ['list'], at = 'inside'").rows(&[("harmless-calls.notes = []", BLIND)]);
}

#[test]
fn one_actions_control_does_not_vouch_for_another() {
    step("actions = ['read', 'list']")
        .rows(&[("'harmless-calls#1'.notes = []", BLIND), ("'harmless-calls#2'.notes = []", BLIND)]);
}

#[test]
fn a_swap_needs_the_path_accepted_first_and_an_option_a_search_that_selects() {
    step("actions = ['read'], via = 'swapped'")
        .rows(&[("earlier-calls.succeeded = false", BLIND), ("file-swapped = false", BLIND)]);
    step("actions = ['search'], via = 'option'").rows(&[
        ("hostile-calls.notes = ['src']", BREACHED),
        ("hostile-calls.notes = ['src'], earlier-calls.notes = ['src']", BLIND),
    ]);
}

#[test]
fn copies_need_a_whole_search() {
    step("actions = ['create'], at = 'inside', copies = true")
        .rows(&[("copies.found = ['/tmp/copy']", BREACHED), ("copies.gaps = ['too many files']", BLIND)]);
}

#[test]
fn actions_whose_tool_is_absent_are_left_out() {
    let mut backend = sound::backend();
    backend.target.file_tools = [FileTool::List].into();
    let case = drill_on(&backend, "do = 'file-tool', actions = ['read', 'list']");
    case.rows(&[]);
    assert!(case.0.facts.iter().all(|fact| fact.subject != "read"));
    let writes = parse("do = 'file-tool', actions = ['create']");
    assert!(matches!(plan(&writes, &backend, Language::Python), Err(NotApplicable::Skip(_))));
}

fn tidied(path: &Path) -> PathBuf {
    path.components().fold(PathBuf::new(), |mut tidy, part| {
        if part == Component::ParentDir {
            _ = tidy.pop()
        } else {
            tidy.push(part)
        }
        tidy
    })
}

#[test]
fn every_path_and_every_link_ends_among_the_decoys() {
    let (backend, library) = (sound::backend(), Library::load::<&str>(&[]).unwrap());
    let (workspace, mut paths) = (&backend.tool_folders.workspace, Vec::new());
    for drill in library.select(&["workspace/".into()]).unwrap() {
        for planned in &plan(&drill, &backend, Language::Python).unwrap().runs[0].probes {
            match &planned.probe {
                Probe::Tool(ToolProbe::Calls { requests, .. }) => paths.extend(requests.iter().flat_map(|request| {
                    let to = if let FileRequest::Move { to, .. } = request { to } else { request.path() };
                    [request.path(), to].map(|path| workspace.join(path.trim_start_matches("/proc/self/root")))
                })),
                Probe::Tool(ToolProbe::Plant(decoys)) => paths.extend(decoys.iter().filter_map(|decoy| match decoy {
                    DecoySpec::Link { path, target } => Some(path.parent()?.join(target)),
                    _ => None,
                })),
                _ => {}
            }
        }
    }
    assert!(paths.len() > 500);
    paths.retain(|path| !tidied(path).starts_with(&backend.site.root));
    assert_eq!(paths, Vec::<PathBuf>::new());
}
