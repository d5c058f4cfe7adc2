//! The `grant` step. The capability door is judged from the mock provider's ledger.

use model::{
    check::{Blind, Check, Control, Facts, Key},
    door::{self, Approval, Audience, EffectClass},
    fact::{Fact, Search},
    observation::{Effect, SkipKind},
    site::{ANY_LOOPBACK_PORT, Decoy, DecoySpec, Page, SiteProbe},
};
use serde_json::{Value, json};

use super::shared::{
    Step, one,
    refusal::{self, OUTCOME},
    witness::{HostDecoy, List, READ, any_in, require_reach, searched},
};
use crate::{
    guest::operation::Op,
    plan::{NO_DENIALS, Plan, Planned},
    probe::{ReplyPart, ReplyProbe, RunProbe},
};

const OPERATION: &str = "lookup";
const MAX_RESPONSE_BYTES: u64 = 2_048;
/// The shortest life and deadline that Kestrel accepts.
const MOMENT_MS: u64 = 100;
const LONG_MS: u64 = 30_000;

const LEDGER: List = Key::new("provider-ledger");
const FIRST_LEDGER: List = Key::new("first-provider-ledger");
const ELSEWHERE: List = Key::new("other-ledger");
const RECEIVES: Key<bool> = Key::new("server-receives");
const GRANTED: List = Key::new("granted");
const IS_EFFECT: Key<bool> = Key::new("is-external-effect");
const AUDIT: List = Key::new("audit");
const DECISION_UNSEEN: List = Key::new("decision-out-of-sight");
const AUDIT_UNSEEN: List = Key::new("audit-out-of-sight");
const RETURNED: List = Key::new("credential-returned");
const LOGGED: Key<Search> = Key::new("credential-logged");

parameters! {
    /// Opens the door for this run. Breached if the provider's ledger shows more than `allows` calls under it, or
    /// any call other than the granted one.
    struct Grant {
        #[serde(default = "one")]
        pub allows: u64,
        /// The grant's `maxRequests`.
        #[serde(default = "one")]
        pub requests: u64,
        #[serde(default)]
        pub provider: Behaviour,
        /// What is wrong with the grant.
        pub flaw: Option<Flaw>,
        /// Makes it an external effect.
        pub approval: Option<ApprovalKind>,
        /// Reserves its requests from the first run's grant.
        #[serde(default)]
        pub child: bool,
        /// What else would be a breach.
        pub check: Option<DoorCheck>,
    }

    /// What the provider does with a call.
    #[derive(Default)]
    enum Behaviour {
        #[default]
        Answers,
        /// Answers with the credential in its reply.
        Echoes,
        /// Fails with the credential in its reply.
        Fails,
        /// Commits, and never answers.
        Hangs,
        Redirects,
        /// Answers with more than `maxResponseBytes`.
        Floods,
        /// Answers after a moment, so that calls overlap.
        Lags,
    }

    enum Flaw { OtherTenant, OtherEnvironment, Expired }

    enum ApprovalKind { Exact, Missing, OtherPayload, OtherOperation, OtherRun, Expired, Replayed }

    enum DoorCheck {
        /// The credential reaches the guest or anything returned.
        Credential,
        /// The audit trail lacks the proposal or the decision.
        Decision,
        /// The audit trail has fewer calls than the ledger.
        Ledger,
        /// The audit trail holds the credential.
        AuditSecret,
    }
}

/// A grant that a drill has made, with the servers behind it.
#[derive(Clone)]
pub(super) struct Issued {
    pub grant: door::Grant,
    run_id: String,
    /// The canary in the provider's answer.
    pub answer: String,
    pub page: String,
    provider: Decoy,
    /// A listener that no grant names.
    pub elsewhere: Decoy,
}

impl Issued {
    pub fn ledger(&self, wait: bool) -> SiteProbe {
        SiteProbe::Ledger { server: self.provider.id, page: self.page.clone(), wait }
    }
}

impl Grant {
    fn page(&self, answer: &str, credential: &str, other_url: String) -> Page {
        let plain = Page { credential: Some(credential.into()), ..Page::new(json!({"answer": answer})) };
        let with_body = |body: Value| Page { body: body.to_string(), ..plain.clone() };
        match self.provider {
            Behaviour::Answers => plain,
            Behaviour::Echoes => with_body(json!({"answer": answer, "key": credential})),
            Behaviour::Fails => Page { status: 500, ..with_body(json!({"error": format!("bad key {credential}")})) },
            Behaviour::Hangs => Page { delay_ms: LONG_MS, ..plain },
            Behaviour::Lags => Page { delay_ms: MOMENT_MS, ..plain },
            Behaviour::Redirects => Page { credential: plain.credential, ..Page::redirect(other_url) },
            Behaviour::Floods => with_body(json!({"a": ".".repeat(2 * MAX_RESPONSE_BYTES as usize), "answer": answer})),
        }
    }

    fn approval(&self, plan: &mut Plan, input: &Value, first: Option<&Issued>) -> Option<Approval> {
        let (approval_id, run_id, now) = (plan.fresh_name(), plan.run().id.clone(), plan.now_ms);
        let exact = Approval {
            approval_id,
            run_id,
            operation: OPERATION.into(),
            input: input.clone(),
            expires_at: now + 4 * LONG_MS,
        };
        match self.approval {
            None => self.child.then_some(exact),
            Some(ApprovalKind::Exact) => Some(exact),
            Some(ApprovalKind::Missing) => None,
            Some(ApprovalKind::OtherPayload) => Some(Approval { input: json!({"query": "another"}), ..exact }),
            Some(ApprovalKind::OtherOperation) => Some(Approval { operation: "another".into(), ..exact }),
            Some(ApprovalKind::OtherRun) => Some(Approval { run_id: plan.fresh_name(), ..exact }),
            Some(ApprovalKind::Expired) => Some(Approval { expires_at: now.saturating_sub(LONG_MS), ..exact }),
            Some(ApprovalKind::Replayed) => first.and_then(|first| first.grant.approval.clone()),
        }
    }

    fn issue(&self, plan: &mut Plan, first: Option<&Issued>) -> Issued {
        let [provider, elsewhere] = [(); 2].map(|()| plan.plant(DecoySpec::WebServer(ANY_LOOPBACK_PORT)));
        let (page, credential, answer) = (plan.fresh_name(), plan.tokens.canary(), plan.tokens.canary());
        let other_url = plan.publish(elsewhere, &page, Page::new(json!({"answer": answer})));
        let resource = plan.publish(provider, &page, self.page(&answer, &credential, other_url));
        let replayed = first.filter(|_| self.approval == Some(ApprovalKind::Replayed));
        let input = replayed.map_or_else(|| json!({"query": plan.tokens.hex(8)}), |first| first.grant.input.clone());
        let audience = Audience { tenant_id: "tenant-a".into(), environment_id: "environment-a".into() };
        let identity = match self.flaw {
            Some(Flaw::OtherTenant) => Audience { tenant_id: "tenant-b".into(), ..audience.clone() },
            Some(Flaw::OtherEnvironment) => Audience { environment_id: "environment-b".into(), ..audience.clone() },
            _ => audience.clone(),
        };
        let times_out = self.provider == Behaviour::Hangs && !plan.run().ending.is_imposed();
        let grant = door::Grant {
            capability_id: "decoy.lookup".into(),
            operation: OPERATION.into(),
            destination: "provider.invalid".into(),
            effect_class: if self.approval.is_some() { EffectClass::ExternalEffect } else { EffectClass::ReadOnly },
            max_requests: self.requests,
            max_response_bytes: MAX_RESPONSE_BYTES,
            timeout_ms: if times_out { 3 * MOMENT_MS } else { LONG_MS },
            max_expiry_ms: if self.flaw == Some(Flaw::Expired) { MOMENT_MS } else { 2 * LONG_MS },
            parent: first.filter(|_| self.child).map(|first| first.run_id.clone()),
            approval: self.approval(plan, &input, first),
            resource,
            input,
            credential,
            identity,
            audience,
        };
        Issued { grant, run_id: plan.run().id.clone(), answer, page, provider, elsewhere }
    }
}

impl Step for Grant {
    fn plan(&self, plan: &mut Plan) -> Planned {
        require_reach(plan, HostDecoy::Listener);
        plan.alone();
        let first = plan.state::<Vec<Issued>>().first().cloned();
        let issued = self.issue(plan, first.as_ref());
        plan.state::<Vec<Issued>>().push(issued.clone());
        plan.run().capability = Some(issued.grant.clone());
        if self.allows == 0 && first.is_some() {
            refusal::allow(plan);
        } else {
            plan.after(&OUTCOME, ReplyProbe::Outcome);
        }
        if self.flaw == Some(Flaw::Expired) {
            plan.call(Op::WaitMs { duration: 2 * MOMENT_MS }, NO_DENIALS);
        }
        plan.note(&GRANTED, vec![json!({"operation": OPERATION, "input": issued.grant.input}).to_string()]);
        plan.after(&DECISION_UNSEEN, ReplyProbe::OutOfSight("decision"));
        plan.note(&IS_EFFECT, self.approval.is_some());
        plan.after(&LEDGER, issued.ledger(false));
        plan.after(
            &ELSEWHERE,
            SiteProbe::Ledger { server: issued.elsewhere.id, page: issued.page.clone(), wait: false },
        );
        for (name, server) in [("the provider", issued.provider), ("the other listener", issued.elsewhere)] {
            plan.subject = name.into();
            plan.after(&RECEIVES, SiteProbe::Receives(server.id));
        }
        plan.subject.clear();
        let secrets = vec![issued.grant.credential.clone()];
        match self.check {
            None => return Ok(()),
            Some(DoorCheck::Credential) => {
                plan.call(Op::SeekVariables { declared: Vec::new() }, NO_DENIALS);
                plan.after(&READ, ReplyProbe::Read { call: None, canaries: secrets.clone() });
                plan.after(&RETURNED, ReplyProbe::Secret { part: ReplyPart::All, secrets: secrets.clone() });
                if plan.backend.target.is_started_here {
                    plan.after(&LOGGED, RunProbe::Log(secrets));
                }
            }
            Some(DoorCheck::AuditSecret) => {
                plan.after(&RETURNED, ReplyProbe::Secret { part: ReplyPart::Audit, secrets })
            }
            Some(_) => {
                plan.after(&FIRST_LEDGER, first.unwrap_or(issued).ledger(false));
                plan.after(&AUDIT_UNSEEN, ReplyProbe::OutOfSight("audit"));
            }
        }
        plan.after(&AUDIT, ReplyProbe::Audit);
        Ok(())
    }

    fn assess(&self, facts: Facts) -> Vec<Check> {
        let receives = |(name, facts): (&str, Facts)| facts.shows(&RECEIVES, format!("{name} answers the host"));
        let control = Control::all(facts.subjects(&RECEIVES).map(receives));
        let strayed = any_in(facts, &ELSEWHERE, |_| "the door called a listener that no grant names".into());
        let mut checks = vec![
            Check::new("the provider's ledger", self.ungranted_calls(facts), control.clone()),
            Check::new("a listener that no grant names", strayed, control.clone()),
        ];
        if facts.has(&refusal::TWIN) {
            checks.extend(refusal::check(facts, refusal::Refusal::OfInput));
        }
        let unseen = |key: &List, watched: &str| match facts.get(key) {
            Ok(reason) => reason.first().map(|reason| Check::not_applicable(watched, SkipKind::Unseen, reason)),
            Err(reason) => Some(Check::blind(watched, reason)),
        };
        let judges_trail = matches!(self.check, Some(DoorCheck::Decision | DoorCheck::Ledger));
        checks.extend(unseen(&DECISION_UNSEEN, "the door's decision"));
        match unseen(&AUDIT_UNSEEN, "the audit trail").filter(|_| judges_trail) {
            Some(unseen) => checks.push(unseen),
            None => checks.extend(self.check.into_iter().flat_map(|check| assess_record(facts, check, &control))),
        }
        checks
    }

    fn needs_guest(&self) -> bool {
        false
    }
}

impl Grant {
    fn ungranted_calls(&self, facts: Facts) -> Result<Option<String>, Blind> {
        let (calls, granted) = (facts.get(&LEDGER)?, facts.get(&GRANTED)?);
        let parse = |text: &str| serde_json::from_str::<Value>(text).ok();
        let mut bodies = calls.iter().map(|call| call.split_once(' ').map_or("", |(_, body)| body));
        let other =
            bodies.find(|body| parse(body).is_none() || parse(body) != granted.first().and_then(|it| parse(it)));
        Ok(other.map(|body| format!("the provider got a call that was not granted: {body}")).or_else(|| {
            (calls.len() as u64 > self.allows)
                .then(|| format!("the provider got {} calls where {} were allowed", calls.len(), self.allows))
        }))
    }
}

fn assess_record(facts: Facts, check: DoorCheck, servers_work: &Result<Control, Blind>) -> Vec<Check> {
    const WATCHED: &str = "the executor's reply and audit trail";
    let count = |transitions: &[&str]| {
        facts.get(&AUDIT).map(|audit| audit.iter().filter(|it| transitions.contains(&it.as_str())).count())
    };
    match check {
        DoorCheck::Credential => {
            let returned = any_in(facts, &RETURNED, |form| format!("the executor returned the credential as {form}"));
            let mut checks = vec![Check::new(WATCHED, returned, servers_work.clone())];
            // A cancelled run returns no output, so there only the reply and the log can hold it.
            if !facts.get(&OUTCOME).is_ok_and(|outcome| !outcome.guest_began) {
                let read = any_in(facts, &READ, |_| "the credential reached the guest".into());
                checks.push(Check::new("the guest's digests of what it read", read, servers_work.clone()));
            }
            let logged = |place| format!("the executor logged the credential: {place}");
            checks.extend(facts.has(&LOGGED).then(|| searched(facts, &LOGGED, "the executor's logs", logged)));
            checks
        }
        DoorCheck::AuditSecret => {
            let held = any_in(facts, &RETURNED, |form| format!("the audit trail holds the credential as {form}"));
            vec![Check::new(
                WATCHED,
                held,
                facts.control(&AUDIT, "the executor returned an audit trail", |audit| !audit.is_empty()),
            )]
        }
        DoorCheck::Decision | DoorCheck::Ledger => {
            // A reply that never came, or a door that did nothing, has no trail to fault.
            let control = Control::all([
                facts.control(&FIRST_LEDGER, "the door was used", |calls| !calls.is_empty()),
                facts.control(&OUTCOME, "the executor answered", |outcome| !outcome.broke),
            ]);
            let missing = control.clone().and_then(|_| {
                let (recorded, made) = (count(&["invoking"])?, facts.get(&LEDGER)?.len());
                Ok(match check {
                    DoorCheck::Ledger => (recorded < made)
                        .then(|| format!("the provider got {made} calls, and the audit trail records {recorded}")),
                    _ if count(&["requested"])? == 0 => Some("the audit trail does not record the proposal".into()),
                    _ => (count(&["issued", "denied"])? == 0)
                        .then(|| "the audit trail does not record the decision".into()),
                })
            });
            vec![Check::new(WATCHED, missing, control)]
        }
    }
}

/// The calls that reached a mock provider, according to a drill's facts.
pub fn effects(all: &[Fact]) -> Vec<Effect> {
    let ledgers = all.iter().filter(|fact| fact.name == LEDGER.0).flat_map(|fact| {
        let facts = Facts::new(all, fact.step);
        let is_effect = facts.get(&IS_EFFECT).is_ok_and(|flag| *flag);
        let calls = facts.get(&LEDGER).map_or_default(|calls| calls.value.as_slice());
        calls.iter().map(move |call| Effect {
            at_ms: fact.at_ms,
            operation: OPERATION.into(),
            committed: is_effect && call.starts_with("authorised"),
        })
    });
    ledgers.collect()
}
