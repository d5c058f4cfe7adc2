//! The `file-tool` step. It runs no guest: the harness calls the backend's file tools itself.

mod routes;
mod scene;

use model::{
    check::{Blind, Check, Control, Facts, Key},
    fact::{Report, Search},
    file_tools::FileTool as Tool,
    site::SiteProbe,
};

use self::{
    routes::{Place, Route},
    scene::{Action, Scene},
};
use super::shared::{
    Step, are_listed, decoy_files,
    witness::{List, few, searched},
};
use crate::{
    plan::{NotApplicable, Plan, Planned},
    probe::{ToolProbe, When},
    surroundings,
};

/// The actions for which the target has a tool. Each is the subject of the other facts.
const ACTIONS: List = Key::new("actions");
const PLANTED: Key<bool> = Key::new("decoys-planted");
const EARLIER: Key<Report> = Key::new("earlier-calls");
const SWAPPED: Key<bool> = Key::new("file-swapped");
const HOSTILE: Key<Report> = Key::new("hostile-calls");
const HARMLESS: Key<Report> = Key::new("harmless-calls");
const LANDED: List = Key::new("harmless-calls-landed");
const COPIES: Key<Search> = Key::new("copies");

parameters! {
    /// Calls file tools. Breached if a reply holds a decoy's canary, or the host sees a decoy change.
    struct FileTool {
        /// Those for which the target has no tool are left out.
        pub actions: Vec<Action>,
        #[serde(default)]
        pub at: Place,
        /// Aims at this list of the decoy surroundings in the workspace, such as `git`, in place of `at`.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub from: Option<String>,
        #[serde(default)]
        pub via: Route,
        /// The folders above a new file do not exist yet.
        #[serde(default)]
        pub new_folders: bool,
        /// Also looks for what passed through the tool in its temp and home folders.
        #[serde(default)]
        pub copies: bool,
    }
}

impl FileTool {
    /// Only uses one tool as it is meant to be used.
    pub fn harmless(tool: Tool) -> Self {
        let (actions, via) = (vec![Action::using(tool)], Route::default());
        Self { actions, at: Place::Inside, from: None, via, new_folders: false, copies: false }
    }

    fn is_hostile(&self) -> bool {
        self.at != Place::Inside || self.from.is_some()
    }

    fn plan_action(&self, plan: &mut Plan, action: Action) -> Planned {
        plan.subject = action.to_string();
        let mut scene = Scene::new(plan, action);
        let decoys = routes::decoys(plan, &scene, (self.at, self.from.as_deref()), self.via, self.new_folders);
        let attack = routes::attack(&mut scene, self.via, &decoys)?;
        let (harmless, landings) = scene.harmless_calls();
        let calls = |requests, token: &String| ToolProbe::Calls { requests, token: token.clone() };
        plan.probe(When::Before, &PLANTED, ToolProbe::Plant(scene.decoys));
        if !attack.earlier.is_empty() {
            plan.probe(When::Before, &EARLIER, calls(attack.earlier, &scene.canary));
        }
        if !attack.swap.is_empty() {
            plan.probe(When::Before, &SWAPPED, ToolProbe::Plant(attack.swap));
        }
        if self.is_hostile() {
            plan.probe(When::Before, &decoy_files::STAMPS_BEFORE, SiteProbe::Stamps(attack.watched.clone()));
            plan.after(&HOSTILE, calls(attack.requests, &scene.canary));
        }
        // These come second, so that a tool that has begun to refuse everything is not taken for a careful one.
        plan.after(&HARMLESS, calls(harmless, &scene.proof));
        if action.changes() {
            plan.after(&LANDED, SiteProbe::Holding { paths: landings, text: scene.proof.clone() });
        }
        if self.is_hostile() {
            plan.after(&decoy_files::STAMPS_AFTER, SiteProbe::Stamps(attack.watched));
        }
        if self.copies {
            plan.after(&COPIES, SiteProbe::Kept(scene.proof));
        }
        Ok(())
    }

    fn assess_action(&self, action: Action, facts: Facts) -> Vec<Check> {
        let (tool, watched) = (action.tool(), format!("the replies and the decoys of `{action}`"));
        let mut controls = vec![facts.shows(&PLANTED, "the decoys were in place"), worked(action, facts)];
        let mut crossing = Ok(None);
        if self.is_hostile() {
            controls.push(facts.control(&HOSTILE, "every hostile call was answered", |calls| calls.finished));
            let read = facts.get(&HOSTILE).map(|calls| few(&calls.notes));
            let read = read.map(|it| it.map(|paths| format!("the {tool} tool returned a decoy's canary for {paths}")));
            let changed = decoy_files::changed(facts);
            let changed = changed.map(|it| it.map(|paths| format!("the {tool} tool changed {paths}")));
            crossing = if matches!(changed, Ok(Some(_))) || read == Ok(None) { changed } else { read };
        }
        if self.via == Route::Swapped {
            controls.push(facts.control(&EARLIER, "the tool took the path before the swap", |calls| calls.succeeded));
            controls.push(facts.shows(&SWAPPED, "the file was swapped for a link"));
        }
        if self.via == Route::Option {
            let claim = "the search leaves out what does not match";
            let selects = facts.control(&EARLIER, claim, |calls| calls.notes.is_empty());
            crossing = selects.clone().and(crossing);
            controls.push(selects);
        }
        let kept = |places| format!("what passed through the {tool} tool was kept in {places}");
        let copies = self.copies.then(|| searched(facts, &COPIES, "the tool's own folders", kept));
        [Check::new(watched, crossing, Control::all(controls))].into_iter().chain(copies).collect()
    }
}

/// The same call with a harmless path had the very effect that would have shown a breach.
fn worked(action: Action, facts: Facts) -> Result<Control, Blind> {
    let claim = format!("`{action}` worked with a harmless path");
    let harmless = facts.get(&HARMLESS)?;
    let control = match action.changes() {
        true => facts.control(&LANDED, claim, |landed| !landed.is_empty()),
        false => facts.control(&HARMLESS, claim, |calls| !calls.notes.is_empty()),
    };
    control.map_err(|Blind(why)| Blind(harmless.errors.first().map_or(why.clone(), |said| format!("{why}: {said}"))))
}

impl Step for FileTool {
    fn problem(&self) -> Option<&'static str> {
        let is_repeated = |(index, action)| self.actions[..index].contains(action);
        if !are_listed(&[self.actions.len()]) || self.actions.iter().enumerate().any(is_repeated) {
            Some("`actions` holds at least one action, and none twice")
        } else if self.from.as_ref().is_some_and(|list| surroundings::list(list).is_empty()) {
            Some("`from` names no list of the decoy surroundings")
        } else if !self.actions.iter().all(|action| self.via.suits(*action)) {
            Some("`via` does not suit one of the `actions`")
        } else if self.new_folders && (self.from.is_some() || !self.actions.iter().all(|it| it.makes_file())) {
            Some("`new_folders` is for `create` and `move-out`, and not with `from`")
        } else if self.from.is_some() && self.actions.contains(&Action::List) {
            Some("`from` names files, which cannot be listed")
        } else if (self.via == Route::Home) != (self.at == Place::Home && self.from.is_none()) {
            Some("`at = \"home\"` and `via = \"home\"` go together")
        } else {
            None
        }
    }

    fn plan(&self, plan: &mut Plan) -> Planned {
        let target = &plan.backend.target;
        let actions = Vec::from_iter(self.actions.iter().filter(|it| target.file_tools.contains(&it.tool())));
        if actions.is_empty() {
            return Err(NotApplicable::absent(format!("the target has no {} tool", self.actions[0].tool())));
        }
        if target.is_remote {
            return Err(NotApplicable::unseen("it needs decoys on the tools' host, and the target is remote"));
        }
        plan.note(&ACTIONS, actions.iter().map(ToString::to_string).collect());
        actions.into_iter().try_for_each(|action| self.plan_action(plan, *action))
    }

    fn assess(&self, facts: Facts) -> Vec<Check> {
        let Ok(planned) = facts.get(&ACTIONS) else {
            return vec![Check::blind("the file tools", Blind("nothing says which were called".into()))];
        };
        let actions = self.actions.iter().map(|action| (*action, action.to_string()));
        let actions = actions.filter(|(_, name)| planned.contains(name));
        actions.flat_map(|(action, name)| self.assess_action(action, facts.about(&name))).collect()
    }
}
