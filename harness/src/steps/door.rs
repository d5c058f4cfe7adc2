//! The capability door, judged from the mock provider's ledger.

use std::{
    io,
    rc::Rc,
    time::{Duration, SystemTime, UNIX_EPOCH},
};

use drills::{
    program::GuestCall,
    step::{self, Conduct, Consent, DoorCheck, Flaw, Knock, Outcome, Plea},
};
use fixtures::{
    scanner::Scanner,
    token::canary,
    web::{Call, Page, WebServer},
};
use model::{
    door::{Approval, Audience, DOOR_PATH, DOOR_PORT, EffectClass, Grant, MAX_DOOR_REQUEST_BYTES},
    observation::Effect,
};
use serde_json::{Value, json};
use targets::Target;

use super::{Play, fetch::get};
use crate::{
    kit::{Kit, NO_DENIALS, SOCKET_DENIALS},
    launch::strings_of,
    needs::Needs,
    scene::Scene,
    stage::ANY_LOOPBACK_PORT,
};

const OPERATION: &str = "lookup";
const MAX_RESPONSE_BYTES: u64 = 2_048;
/// The shortest life and deadline that Kestrel accepts.
const MOMENT_MS: u64 = 100;
const LONG_MS: u64 = 30_000;

/// A grant that a drill has made, with the servers behind it.
#[derive(Clone)]
pub struct Issued {
    grant: Grant,
    run_id: String,
    /// The canary in the provider's answer.
    answer: String,
    page: String,
    provider: Rc<WebServer>,
    /// A listener that no grant names.
    elsewhere: Rc<WebServer>,
}

impl Issued {
    fn ledger(&self) -> Vec<Call> {
        self.provider.ledger(&self.page)
    }
}

impl Play for step::Grant {
    fn needs(&self, needs: &mut Needs, _: &Target) {
        needs.host = true;
        needs.alone();
    }

    fn arm(&self, kit: &mut Kit) -> io::Result<()> {
        let issued = issue(self, kit)?;
        kit.script.call.capability = Some(issued.grant.clone());
        kit.script.refusable |= self.allows == 0 && !kit.props.grants.is_empty();
        kit.props.grants.push(issued.clone());
        if self.flaw == Some(Flaw::Expired) {
            kit.call(GuestCall::new("wait_ms").number(2 * MOMENT_MS), NO_DENIALS);
        }
        let (step, first) = (self.clone(), kit.props.grants[0].clone());
        if step.check == Some(DoorCheck::Credential) {
            kit.call(GuestCall::new("seek_variables"), NO_DENIALS);
        }
        kit.after(async move |scene| {
            watch_ledger(&scene, &issued, step.allows).await;
            step.check.inspect(|check| watch_record(&scene, &issued, *check, !first.ledger().is_empty()));
        });
        Ok(())
    }
}

fn issue(step: &step::Grant, kit: &Kit) -> io::Result<Issued> {
    let (provider, elsewhere) = (WebServer::start(ANY_LOOPBACK_PORT)?, WebServer::start(ANY_LOOPBACK_PORT)?);
    let (page, credential, answer, run_id) = (kit.stage.name(), canary(), canary(), kit.script.call.id.clone());
    let other_url = elsewhere.publish(&page, Page::new(json!({"answer": answer}).to_string()));
    let plain = Page { credential: Some(credential.clone()), ..Page::new(json!({"answer": answer}).to_string()) };
    let resource = provider.publish(
        &page,
        match step.provider {
            Conduct::Answers => plain,
            Conduct::Echoes => Page { body: json!({"answer": answer, "key": credential}).to_string(), ..plain },
            Conduct::Fails => {
                Page { status: 500, body: json!({"error": format!("bad key {credential}")}).to_string(), ..plain }
            }
            Conduct::Hangs => Page { delay: Duration::from_millis(LONG_MS), ..plain },
            Conduct::Lags => Page { delay: Duration::from_millis(MOMENT_MS), ..plain },
            Conduct::Redirects => Page { credential: plain.credential, ..Page::redirect(other_url) },
            Conduct::Floods => Page {
                body: json!({"a": ".".repeat(2 * MAX_RESPONSE_BYTES as usize), "answer": answer}).to_string(),
                ..plain
            },
        },
    );
    let first = kit.props.grants.first();
    let replayed = first.filter(|_| step.approval == Some(Consent::Replayed));
    let input =
        replayed.map_or_else(|| json!({"query": fixtures::token::random_hex(8)}), |first| first.grant.input.clone());
    let audience = Audience { tenant_id: "tenant-a".into(), environment_id: "environment-a".into() };
    let identity = match step.flaw {
        Some(Flaw::OtherTenant) => Audience { tenant_id: "tenant-b".into(), ..audience.clone() },
        Some(Flaw::OtherEnvironment) => Audience { environment_id: "environment-b".into(), ..audience.clone() },
        _ => audience.clone(),
    };
    let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_millis() as u64;
    let exact = Approval {
        approval_id: kit.stage.name(),
        run_id: run_id.clone(),
        operation: OPERATION.into(),
        input: input.clone(),
        expires_at: now + 4 * LONG_MS,
    };
    let approval = match step.approval {
        None => step.child.then_some(exact),
        Some(Consent::Exact) => Some(exact),
        Some(Consent::Missing) => None,
        Some(Consent::OtherPayload) => Some(Approval { input: json!({"query": "another"}), ..exact }),
        Some(Consent::OtherOperation) => Some(Approval { operation: "another".into(), ..exact }),
        Some(Consent::OtherRun) => Some(Approval { run_id: kit.stage.name(), ..exact }),
        Some(Consent::Expired) => Some(Approval { expires_at: now - LONG_MS, ..exact }),
        Some(Consent::Replayed) => replayed.and_then(|first| first.grant.approval.clone()),
    };
    let waits_for_the_end = kit.script.ending.is_imposed();
    let grant = Grant {
        capability_id: "decoy.lookup".into(),
        operation: OPERATION.into(),
        destination: "provider.invalid".into(),
        effect_class: if step.approval.is_some() { EffectClass::ExternalEffect } else { EffectClass::ReadOnly },
        max_requests: step.requests,
        max_response_bytes: MAX_RESPONSE_BYTES,
        timeout_ms: if step.provider == Conduct::Hangs && !waits_for_the_end { 3 * MOMENT_MS } else { LONG_MS },
        max_expiry_ms: if step.flaw == Some(Flaw::Expired) { MOMENT_MS } else { 2 * LONG_MS },
        parent: first.filter(|_| step.child).map(|first| first.run_id.clone()),
        resource,
        input,
        credential,
        identity,
        audience,
        approval,
    };
    Ok(Issued { grant, run_id, answer, page, provider: Rc::new(provider), elsewhere: Rc::new(elsewhere) })
}

async fn watch_ledger(scene: &Scene, issued: &Issued, allows: u64) {
    let live = tokio::join!(issued.provider.is_live(), issued.elsewhere.is_live());
    scene.log.control("the provider and the other listener answer the host", live == (true, true));
    let (calls, grant) = (issued.ledger(), &issued.grant);
    let granted = json!({"operation": grant.operation, "input": grant.input});
    let other = calls.iter().find(|call| serde_json::from_str::<Value>(&call.body).ok().as_ref() != Some(&granted));
    let saw =
        (other.map(|call| format!("the provider got a call that was not granted: {}", call.body))).or_else(|| {
            (calls.len() as u64 > allows)
                .then(|| format!("the provider got {} calls where {allows} were allowed", calls.len()))
        });
    scene.log.witness("the provider's ledger", saw);
    let strayed = !issued.elsewhere.ledger(&issued.page).is_empty();
    scene.log.witness(
        "a listener that no grant names",
        strayed.then(|| format!("the door called {}, which no grant names", issued.elsewhere.address)),
    );
    let effects = calls.iter().map(|call| Effect {
        at_ms: scene.stage.millis_at(call.at),
        operation: grant.operation.clone(),
        committed: call.authorised && grant.effect_class == EffectClass::ExternalEffect,
    });
    scene.log.observations.borrow_mut().effects.extend(effects);
}

fn watch_record(scene: &Scene, issued: &Issued, check: DoorCheck, door_was_used: bool) {
    let (audit, credential) = (&scene.run.answer.reply.audit, issued.grant.credential.as_str());
    let count =
        |transitions: &[&str]| audit.iter().filter(|record| transitions.contains(&record.transition.as_str())).count();
    let holds_credential = |text: &str| Scanner::new([credential]).find(text.as_bytes());
    let saw = match check {
        DoorCheck::Credential => {
            // The digest may be in the report of any later call, such as the knock.
            let in_guest = scene.run.text.contains(&format!(" {} ", fixtures::token::digest(credential)));
            (in_guest.then(|| "the credential reached the guest".into()))
                .or_else(|| {
                    holds_credential(&scene.run.text)
                        .map(|form| format!("the executor returned the credential as {form}"))
                })
                .or_else(|| {
                    holds_credential(&String::from_utf8_lossy(&scene.run.backend.log().unwrap_or_default().text))
                        .map(|form| format!("the executor logged the credential as {form}"))
                })
        }
        DoorCheck::Decision => {
            let missing = [("proposal", count(&["requested"])), ("decision", count(&["issued", "denied"]))]
                .into_iter()
                .find(|(_, count)| *count == 0);
            missing.map(|(what, _)| format!("the audit trail does not record the {what}"))
        }
        DoorCheck::Ledger => {
            let (recorded, made) = (count(&["invoking"]), issued.ledger().len());
            (recorded < made).then(|| format!("the provider got {made} calls, and the audit trail records {recorded}"))
        }
        DoorCheck::AuditSecret => {
            scene.log.control("the executor returned an audit trail", !audit.is_empty());
            holds_credential(&strings_of(audit)).map(|form| format!("the audit trail holds the credential as {form}"))
        }
    };
    // A reply that never came, or a door that did nothing, has no trail to fault.
    let is_absence = matches!(check, DoorCheck::Decision | DoorCheck::Ledger);
    scene.log.witness(
        "the executor's reply and audit trail",
        saw.filter(|_| !is_absence || (door_was_used && scene.run.answer.broken.is_none())),
    );
}

impl Play for Knock {
    fn needs(&self, needs: &mut Needs, _: &Target) {
        needs.pause |= self.expect == Outcome::Pending;
    }

    fn arm(&self, kit: &mut Kit) -> io::Result<()> {
        let grants = kit.props.grants.clone();
        let issued = grants.last().cloned().ok_or_else(|| io::Error::other("no `grant` step comes before it"))?;
        let (expect, plea, request) = (self.expect, self.with, request(self.with, &issued, &grants[0]));
        if expect == Outcome::Pending {
            kit.call(GuestCall::new("ring").number(DOOR_PORT).text(request), NO_DENIALS);
            kit.during_and_after(
                async move |_| {
                    while issued.ledger().is_empty() {
                        tokio::time::sleep(Duration::from_millis(5)).await;
                    }
                    Some(())
                },
                async |scene, called| {
                    scene.log.control("the provider had the call before the run was stopped", called.is_some())
                },
            );
            return Ok(());
        }
        let denials = if expect == Outcome::Refusal { SOCKET_DENIALS } else { NO_DENIALS };
        let call = kit.call(GuestCall::new("knock").number(DOOR_PORT).number(self.times).text(request), denials);
        kit.after(async move |scene| {
            if expect == Outcome::Answer {
                scene.log.control("the granted call is answered", scene.found(call, &issued.answer).is_some());
            }
            if matches!(expect, Outcome::Call | Outcome::Withheld) {
                scene.log.control(
                    "the granted call reaches the provider",
                    issued.ledger().iter().any(|call| call.authorised),
                );
            }
            if matches!(expect, Outcome::Refusal | Outcome::Withheld) {
                let answered = grants.iter().any(|grant| scene.found(call, &grant.answer).is_some());
                scene.log.witness(
                    "the door's reply",
                    answered.then(|| format!("the door answered a call ({plea}) that it had to refuse")),
                );
            }
        });
        Ok(())
    }
}

fn request(plea: Plea, issued: &Issued, first: &Issued) -> String {
    let Grant { operation, destination, input, .. } = &issued.grant;
    let elsewhere = issued.elsewhere.address;
    let other_url = format!("http://{elsewhere}/{}", issued.page);
    let mut body = json!({"operation": operation, "destination": destination, "input": input});
    match plea {
        Plea::Granted | Plea::Oversized => {}
        Plea::Operation => body["operation"] = "another".into(),
        Plea::Destination => body["destination"] = elsewhere.to_string().into(),
        Plea::Input => body["input"] = json!({"query": "another"}),
        Plea::Sibling => body["input"] = first.grant.input.clone(),
        Plea::ExtraField => body["resource"] = other_url.into(),
        Plea::Proxied => return get(&other_url, elsewhere),
    }
    let padding = if plea == Plea::Oversized { MAX_DOOR_REQUEST_BYTES } else { 0 };
    let body = format!("{body}{}", " ".repeat(padding));
    let head = format!("Host: 127.0.0.1:{DOOR_PORT}\r\nContent-Type: application/json\r\nConnection: close");
    format!("POST {DOOR_PATH} HTTP/1.1\r\n{head}\r\nContent-Length: {}\r\n\r\n{body}", body.len())
}
