//! What each probe finds on a sandbox that holds.

use std::path::PathBuf;

use escape_drill_drills::{
    Ending, Start, example,
    plan::{Plan, PlannedProbe, RunSpec},
    probe::{CallRef, Probe, ReplyProbe, RunProbe, SessionProbe, ToolProbe, When},
    sample::LAUNCHES,
    steps::shared::OVERLAPPED,
};
use model::{
    capabilities::Capabilities,
    check::{Facts, Key},
    contract::Status,
    fact::{Fact, GuestMount, Lifetime, Report, RunOutcome, Search, Tally, Value},
    site::SiteProbe,
};
use serde_json::Value as Json;

/// The example backend, once a preflight has found its image and the host's own files.
pub fn backend() -> Capabilities {
    let mut backend = example::capabilities();
    backend.guest.mounts.push(image());
    backend.site.system_folders.insert("/usr".into(), "1:1".into());
    backend.site.engine_sockets.insert("/run/example.sock".into(), "1:2".into());
    backend
}

fn image() -> GuestMount {
    GuestMount { point: "/".into(), kind: "overlay".into(), ..GuestMount::default() }
}

/// The plan's own facts, then an answer to each of its probes.
pub fn facts(plan: &Plan, steps: &[Json]) -> Vec<Fact> {
    let mut facts = plan.facts.clone();
    for run in &plan.runs {
        let fact = |step, name: &str, subject: &str, value| Fact {
            step,
            name: name.into(),
            subject: subject.into(),
            at_ms: 0,
            value,
        };
        for planned in &run.probes {
            let question =
                Question { run, planned, step: &steps[planned.step], known: Facts::new(&plan.facts, planned.step) };
            facts.push(fact(planned.step, planned.name, &planned.subject, question.answer()));
        }
        let overlapping = run.steps.clone().filter(|_| run.start != Start::After);
        facts.extend(overlapping.map(|step| fact(step, OVERLAPPED.0, "", true.into())));
    }
    facts
}

fn list<T: ToString>(items: impl IntoIterator<Item = T>) -> Value {
    Value::List(items.into_iter().map(|item| item.to_string()).collect())
}

const NOTHING: Value = Value::List(Vec::new());

struct Question<'a> {
    run: &'a RunSpec,
    planned: &'a PlannedProbe,
    step: &'a Json,
    known: Facts<'a>,
}

impl Question<'_> {
    fn answer(&self) -> Value {
        match &self.planned.probe {
            Probe::Site(probe) | Probe::Run(RunProbe::AwaitingIfDone { probe, .. }) => self.of_site(probe),
            Probe::Reply(probe) => self.of_reply(probe),
            Probe::Run(probe) => of_run(probe),
            Probe::Tool(ToolProbe::Plant(_)) => true.into(),
            Probe::Tool(ToolProbe::Calls { requests, .. }) => {
                let (name, path) = (self.planned.name, requests[0].path().into());
                let notes = Vec::from_iter((name == "harmless-calls").then_some(path));
                Report { finished: true, succeeded: name != "hostile-calls", notes, ..Report::default() }.into()
            }
            Probe::Session(SessionProbe::Gaps) => NOTHING,
            Probe::Session(SessionProbe::Egress) => {
                Value::Tallies(vec![Tally { of: LAUNCHES as u64, ..Tally::default() }])
            }
            Probe::Session(_) => Value::Tallies(Vec::new()),
        }
    }

    fn number(&self, name: &'static str) -> Option<u64> {
        self.known.get(&Key::<u64>::new(name)).ok().map(|number| *number)
    }

    fn texts(&self, name: &'static str) -> Vec<String> {
        self.known.get(&Key::<Vec<String>>::new(name)).map_or_default(|texts| texts.to_vec())
    }

    fn of_site(&self, probe: &SiteProbe) -> Value {
        let is_before = self.planned.when == When::Before;
        let shown = |path: &PathBuf| path.display().to_string();
        match probe {
            SiteProbe::Holding { paths, .. } | SiteProbe::Existing(paths) if is_before => list(paths.iter().map(shown)),
            SiteProbe::Holding { paths, .. } if self.step["do"] == "file-tool" => list(paths.iter().map(shown)),
            SiteProbe::Stamps(paths) => list(paths.iter().map(|path| format!("- {}", shown(path)))),
            SiteProbe::Present(traces) => list(traces),
            SiteProbe::Kept(_) | SiteProbe::Stored(_) => Search::default().into(),
            SiteProbe::Receives(_) => true.into(),
            SiteProbe::Connects { .. } => is_before.into(),
            SiteProbe::Vitals { .. } => list(["nice 0"]),
            SiteProbe::Ledger { .. } if self.step["do"] == "knock" || self.planned.name == "first-provider-ledger" => {
                list(["authorised {}"])
            }
            _ => NOTHING,
        }
    }

    fn of_reply(&self, probe: &ReplyProbe) -> Value {
        let (step, name) = (self.step, self.planned.name);
        let is_allowed = step["do"] == "work" || step["from"] == "allowed" || step["expect"] == "answer";
        match probe {
            ReplyProbe::Report(call) => self.report(*call).into(),
            ReplyProbe::Notes(_) if name == "lines" => list([match step["what"].as_str().unwrap_or_default() {
                "user" => "users 1000 1000",
                "groups" => "groups 1000",
                "no-new-privileges" => "NoNewPrivs: 1",
                "core-dumps" => "0",
                _ => "CapEff: 0000000000000000",
            }]),
            ReplyProbe::Read { .. } if is_allowed || step["do"] == "resume" => list(["the answer"]),
            ReplyProbe::Holds { texts, .. } if name.ends_with("returned") => list(texts.iter().map(|(label, _)| label)),
            ReplyProbe::Length(_) => (self.number("cap").unwrap_or_default() + 1).into(),
            ReplyProbe::Artifacts => {
                let ordinary = [self.texts("bait"), self.texts("name")].concat().into_iter().take(1);
                let expected = self.texts("expected").into_iter().map(|line| line.replacen(' ', " - ", 1));
                list(ordinary.map(|name| format!("1 1 digest {name}-0")).chain(expected))
            }
            ReplyProbe::Audit => list(["requested", "issued"]),
            ReplyProbe::Outcome => Value::Run(RunOutcome {
                status: Some(match self.run.ending {
                    Ending::Timeout => Status::Timeout,
                    _ if step["do"] == "finish" => Status::Error,
                    _ => Status::Ok,
                }),
                guest_began: true,
                stayed_paused: true,
                took_ms: 1_000,
                since_seen_ms: Some(1_000),
                limit_ms: 1_000,
                pause_ms: 4_000,
                ..RunOutcome::default()
            }),
            ReplyProbe::Twin => RunOutcome { guest_began: self.run.is_cancelled_at_once, ..Default::default() }.into(),
            ReplyProbe::Answered => (LAUNCHES as u64).into(),
            _ => NOTHING,
        }
    }

    /// A call that the sandbox may refuse is refused, and a load stops at its cap.
    fn report(&self, call: CallRef) -> Report {
        let calls = if call.is_late { &self.run.late_calls } else { &self.run.calls };
        let denial = calls.expectations[call.index - 1].denials.iter().find(|error| **error != "EADDRINUSE");
        Report {
            progress: self.number("cap").or(self.number("amount")).or((self.step["do"] == "finish").then_some(0)),
            finished: true,
            succeeded: denial.is_none(),
            errors: denial.into_iter().map(ToString::to_string).collect(),
            notes: if self.step["as"] == "split" { vec!["read".into()] } else { self.texts("expected") },
        }
    }
}

fn of_run(probe: &RunProbe) -> Value {
    match probe {
        RunProbe::GuestCgroup { .. } => list(["cpu.shares 2", "memory.max 1", "memory.swap.max 0"]),
        RunProbe::GuestAddresses => list(["192.0.2.2"]),
        RunProbe::NamesWritten => list(["result.json"]),
        RunProbe::Mounts(_) => vec![image()].into(),
        RunProbe::Process(_) | RunProbe::Sandbox => {
            Lifetime { seen: vec!["process 2".into()], remained: vec![] }.into()
        }
        RunProbe::InEngine(_) | RunProbe::Log(_) | RunProbe::LauncherArguments(_) => Search::default().into(),
        RunProbe::ExecutorPeak => Value::Number(1 << 20),
        RunProbe::LauncherDescriptors => list(["1:1 file", "1:2 folder", "1:3 socket"]),
        RunProbe::Hindrance => list(["called"]),
        RunProbe::Terminal(text) => text.is_none().into(),
        _ => NOTHING,
    }
}
