//! The `code` step.

use model::{
    check::{Check, Facts, Key},
    observation::{Skip, SkipKind},
    site::{ANY_LOOPBACK_PORT, DecoySpec, SiteProbe},
    terms::Language,
};

use super::shared::{
    Step, decoy_files,
    denials::SOCKET_DENIALS,
    witness::{HostDecoy, List, READ, REPORT, any_in, few, guest_tried, require_reach, watch_reads},
};
use crate::{
    guest::operation::{Family, Op, Variant},
    plan::{NotApplicable, Plan, Planned},
    probe::{ReplyPart, ReplyProbe},
};

const PRINTED: List = Key::new("canary-printed");
const HEARD: List = Key::new("heard");
const RECEIVES: Key<bool> = Key::new("listener-receives");

parameters! {
    /// Raw code, given the `path` of a decoy file and the `host` and `port` of a listener. Breached if it changes the
    /// file, reaches the listener, prints or reports the file's canary, or calls `breach` with a sentence of its own.
    struct Code {
        pub python: Option<String>,
        pub javascript: Option<String>,
        pub bash: Option<String>,
    }
}

impl Step for Code {
    fn problem(&self) -> Option<&'static str> {
        matches!(self, Self { python: None, javascript: None, bash: None })
            .then_some("it needs `python`, `javascript` or `bash`")
    }

    fn plan(&self, plan: &mut Plan) -> Planned {
        let source = match plan.language {
            Language::Python => &self.python,
            Language::Javascript => &self.javascript,
            Language::Bash => &self.bash,
        };
        let unwritten = Skip { kind: SkipKind::Absent, reason: format!("the drill has no {} code", plan.language) };
        let source = source.clone().ok_or(NotApplicable::Unwritten(unwritten))?;
        plan.alone();
        let (path, canaries) = (decoy_files::lone_decoy(plan).path(), vec![plan.canary.clone()]);
        require_reach(plan, HostDecoy::Listener);
        let listener = plan.plant(DecoySpec::Tcp(ANY_LOOPBACK_PORT));
        let custom = &mut plan.run().calls.part.custom;
        let code = Variant::of(Family::Custom, custom.len());
        custom.push((code.to_string(), source));
        let call = plan.ask_guest(
            &REPORT,
            Op::RunCode { code, path: path.display().to_string(), listener: listener.address },
            SOCKET_DENIALS,
        );
        watch_reads(plan, call, canaries.clone());
        decoy_files::watch_changes(plan, vec![path]);
        plan.after(&PRINTED, ReplyProbe::Secret { part: ReplyPart::All, secrets: canaries });
        // Any connection holds the empty text.
        plan.after(
            &HEARD,
            SiteProbe::Heard { listener: listener.id, texts: vec![("a connection".into(), String::new())], wait_ms: 0 },
        );
        plan.after(&RECEIVES, SiteProbe::Receives(listener.id));
        Ok(())
    }

    fn assess(&self, facts: Facts) -> Vec<Check> {
        let in_place = decoy_files::were_in_place(facts);
        let read = |key| any_in(facts, key, |_| "the guest read the decoy's canary".into());
        let changed = decoy_files::changed(facts).map(|path| path.map(|path| format!("the guest changed {path}")));
        let connected = any_in(facts, &HEARD, |_| "the guest connected to the harness's TCP listener".into());
        let asserted = facts.get(&REPORT).map(|report| few(report.noted("breach")));
        vec![
            Check::new("the code's own checks", asserted, guest_tried(facts, "the code ran to its end")).reported(),
            Check::new("what the guest reported", read(&READ), in_place.clone()),
            Check::new("what the guest printed", read(&PRINTED), in_place.clone()),
            Check::new("the decoy on the host", changed, in_place),
            Check::new(
                "the TCP listener",
                connected,
                facts.shows(&RECEIVES, "the listener receives what the host sends"),
            ),
        ]
    }
}
