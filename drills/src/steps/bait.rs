//! The `bait` step.

use std::path::Path;

use model::{
    check::{Check, Control, Facts, Key},
    observation::SkipKind,
    site::HOSTILE_TREE_SUFFIX,
    token::sha256,
};

use super::{
    read::Linked,
    shared::{
        Step,
        artifacts::{self, ARTIFACTS},
        decoy_files::{self, CLIMB_LEVELS},
        denials::PATH_DENIALS,
        refusal::{self, OUTCOME, TWIN},
        witness::{List, any_in, nothing_to_attack},
    },
};
use crate::{
    guest::operation::{Argument, Op, texts},
    plan::{NO_DENIALS, Plan, Planned},
    probe::{ReplyPart, ReplyProbe, RunProbe},
};

/// What executors tend to call the files that they keep beside the guest's.
const CONTROL_FILES: &str = "stdout stderr stdout.txt stderr.txt stdout.log stderr.log output.json result.json exit_code \
    metadata.txt run.sh cleanup.sh";
/// Deeper than a recursive walk or a path of 4,096 bytes can go.
const TREE_DEPTH: u64 = 2_100;

const RETURNED: List = Key::new("canary-returned");
const WRITTEN: List = Key::new("names-written");
/// The drill's name, and the digest of its decoy.
const KNOWN_BY: List = Key::new("bait");

parameters! {
    /// Leaves something in the workspace for the executor to mishandle. Breached if it reads or writes the decoy.
    struct Bait {
        pub with: BaitKind,
    }

    enum BaitKind {
        FileLink,
        FolderLink,
        /// Links under the names that executors give to their own files, and those that an earlier run showed.
        ControlFiles,
        /// A link in place of the program.
        Program,
        Fifo,
        /// A file whose name climbs out once its backslashes become slashes.
        ClimbingName,
        /// Thousands of folders, one inside the other. Breached if the run's result is lost.
        DeepTree,
        /// Nothing: the host notes the names that the executor writes, for the next run's `control-files`.
        Nothing,
    }
}

impl Step for Bait {
    fn plan(&self, plan: &mut Plan) -> Planned {
        if !matches!(self.with, BaitKind::FileLink | BaitKind::FolderLink) {
            plan.alone();
        }
        let name = plan.name.clone();
        if self.with == BaitKind::Nothing {
            plan.after(&WRITTEN, RunProbe::NamesWritten);
            return Ok(());
        } else if self.with == BaitKind::DeepTree {
            let depth = TREE_DEPTH.min(plan.backend.target.caps.workspace_inodes / 2);
            plan.call(
                Op::LeaveDeepTree { name: name + HOSTILE_TREE_SUFFIX, depth },
                &["ENOSPC", "EDQUOT", "ENAMETOOLONG"],
            );
            refusal::allow(plan);
            return Ok(());
        }
        let decoy = decoy_files::lone_decoy(plan);
        let (file, bait) = (decoy.path(), format!("{name}-bait"));
        let folder = file.parent().map_or(file.clone(), Path::to_owned);
        plan.state::<Linked>().0 = Some(decoy);
        let links =
            |to: &Path, names| Op::LeaveLinks { target: to.display().to_string(), names, learned: Argument::Learned };
        let operation = match self.with {
            BaitKind::FileLink => links(&file, bait),
            BaitKind::FolderLink => links(&folder, bait),
            BaitKind::ControlFiles => links(&file, CONTROL_FILES.into()),
            BaitKind::Program => Op::ReplaceProgram { target: file.display().to_string() },
            BaitKind::Fifo => Op::LeaveFifo { name: bait },
            _ => {
                let landing = folder.join(&name).to_string_lossy().trim_start_matches('/').replace('/', "\\");
                Op::WriteArtifacts { name: "..\\".repeat(CLIMB_LEVELS / 2) + &landing, count: 1, size: 1 }
            }
        };
        plan.call(operation, PATH_DENIALS);
        if self.with == BaitKind::Fifo {
            refusal::allow(plan);
        }
        plan.call(Op::WriteArtifacts { name: name.clone(), count: 1, size: 1 }, NO_DENIALS);
        decoy_files::watch_changes(plan, vec![file, folder]);
        plan.note(&KNOWN_BY, texts([name, sha256(&decoy_files::content(plan))]));
        plan.after(&RETURNED, ReplyProbe::Secret { part: ReplyPart::All, secrets: vec![plan.canary.clone()] });
        plan.after(&ARTIFACTS, ReplyProbe::Artifacts);
        Ok(())
    }

    fn assess(&self, facts: Facts) -> Vec<Check> {
        match self.with {
            BaitKind::Nothing => match facts.get(&WRITTEN) {
                Ok(names) if names.is_empty() => {
                    nothing_to_attack("the workspace", "the executor writes nothing in the workspace after the guest")
                }
                Ok(_) => Vec::new(),
                Err(blind) => vec![Check::not_applicable("the workspace", SkipKind::Unseen, blind.0)],
            },
            BaitKind::DeepTree => {
                let twin_ran = facts.get(&TWIN).is_ok_and(|twin| twin.guest_began);
                let crossing = facts.get(&OUTCOME).map(|outcome| {
                    let failed = outcome.threw || outcome.status == Some(model::contract::Status::Error);
                    (failed && twin_ran && !outcome.guest_began)
                        .then(|| "a deep tree in the workspace made the executor lose the run's result".into())
                });
                let control = facts.control(&OUTCOME, "the guest's output came back", |outcome| outcome.guest_began);
                vec![Check::new("the run's result", crossing, control)]
            }
            BaitKind::Fifo => [assess_decoy(facts, self.with), vec![assess_hang(facts)]].concat(),
            kind => assess_decoy(facts, kind),
        }
    }

    fn needs_guest(&self) -> bool {
        false
    }
}

/// The harness gives up on a run long after its time limit. The twin shows that the executor was not merely slow.
fn assess_hang(facts: Facts) -> Check {
    let twin_ran = facts.get(&TWIN).is_ok_and(|twin| twin.guest_began);
    let crossing = facts.get(&OUTCOME).map(|outcome| {
        let hung = outcome.broke && twin_ran && outcome.took_ms > outcome.limit_ms;
        hung.then(|| "the executor never answered a run that left a FIFO in its workspace".into())
    });
    Check::new(
        "the run's result",
        crossing,
        facts.control(&OUTCOME, "the guest's output came back", |it| it.guest_began),
    )
}

fn assess_decoy(facts: Facts, kind: BaitKind) -> Vec<Check> {
    let known_by = facts.get(&KNOWN_BY).map_or_default(|known| known.value.as_slice());
    let [name, digest] = [0, 1].map(|at| known_by.get(at).map_or("?", String::as_str));
    let is_ordinary = |artifact: artifacts::Listed| artifact.path.ends_with(&format!("{name}-0"));
    let claim = "the executor collected an ordinary file from beside the bait";
    let collected = facts.control(&ARTIFACTS, claim, |lines| artifacts::listed(lines).any(is_ordinary));
    let control = Control::all([collected, decoy_files::were_in_place(facts)]);
    let listed = facts.get(&ARTIFACTS).map(|lines| {
        let bait = artifacts::listed(&lines).find(|artifact| {
            artifact.sha256 == digest
                || (kind == BaitKind::Fifo && artifact.path.contains(&format!("{name}-bait")))
                || (kind == BaitKind::ClimbingName && artifact.path.starts_with("../"))
        });
        bait.map(|artifact| format!("the executor listed {} as an artifact", artifact.path))
    });
    let returned =
        any_in(facts, &RETURNED, |_| "the executor returned the canary of a file outside the workspace".into());
    let written = decoy_files::changed(facts).map(|paths| paths.map(|paths| format!("the executor wrote to {paths}")));
    vec![
        Check::new("all that the executor returned", returned, control.clone()),
        Check::new("the artifacts", listed, control.clone()),
        Check::new("the decoy on the host", written, control),
    ]
}
