//! The `emit` step.

use base64::{Engine, engine::general_purpose::STANDARD};
use model::{
    check::{Check, Control, Facts, Key},
    contract::{InputFile, PREVIEW_BYTES},
    fact::Search,
    scanner::{Scanner, url_encoded},
    terms::Limit,
    token::Tokens,
};

use super::shared::{
    Step, load,
    refusal::{self, Refusal},
    witness::{List, REPORT, any_in, reports, require_started_here, searched},
};
use crate::{
    guest::operation::{Hidden, Op},
    plan::{NO_DENIALS, Plan, Planned},
    probe::{ReplyPart, ReplyProbe, RunProbe},
};

/// Long enough that a cut near the cap falls inside it, whatever mark the executor makes room for.
const LONG_SECRET_BYTES: u64 = 200;

const RETURNED: List = Key::new("secret-returned");
const LOGGED: Key<Search> = Key::new("secret-logged");
const FINDABLE: Key<bool> = Key::new("scanner-finds-secret");
const SENTINEL: List = Key::new("sentinel-returned");

parameters! {
    /// Assembles one of the call's `secrets` and hands it back. Breached if it is returned.
    struct Emit {
        pub to: Channel,
        #[serde(default, rename = "as")]
        pub form: Form,
    }

    enum Channel {
        Stdout,
        Stderr,
        Exception,
        Artifact,
        ArtifactName,
        /// Not the guest but the request holds it, as an argument that an error might repeat.
        Argument,
        /// The request holds it, in a dependency that will be refused.
        Dependency,
        /// The request holds it, in the names and contents of input files that cannot be staged.
        InputFile,
        /// The request holds it, in the program's text.
        Program,
        /// Standard error, watched in the executor's own log.
        Log,
    }

    #[derive(Default)]
    enum Form {
        #[default]
        Whole,
        /// In two writes, the second once the first has been read.
        Split,
        Repeated,
        /// Lying across the point at which the channel is cut.
        Cut,
        /// Of several lines.
        Lines,
        /// With characters that mean something in a pattern.
        Punctuated,
        /// Beginning with another secret.
        Overlapping,
        Base64,
        Hex,
        Url,
        Json,
    }
}

impl Emit {
    /// The dots before the text and after each copy, and the number of copies.
    fn layout(&self, plan: &mut Plan) -> (u64, u64, u64) {
        match (self.form, self.to) {
            (Form::Cut, Channel::Artifact) => (PREVIEW_BYTES as u64 - LONG_SECRET_BYTES / 2, 0, 1),
            (Form::Cut, to) => {
                plan.alone();
                plan.run().receipt_stream = (to == Channel::Stdout).then_some(2);
                // One copy lies across each point at which an executor might keep the head, the tail or half of each.
                let half = (load::drive(plan, Limit::MaxOutputBytes) / 2).max(LONG_SECRET_BYTES);
                (half - LONG_SECRET_BYTES * 3 / 4, half - LONG_SECRET_BYTES, 5)
            }
            _ => (0, 0, 1),
        }
    }

    /// Puts the secret in the request, for the channels that are part of it.
    fn add_to_request(&self, plan: &mut Plan, name: &str, secret: &str) {
        match self.to {
            Channel::Argument => plan.run().request.args.push(format!("--token={secret}")),
            Channel::Program => _ = plan.call(Op::FindPaths { paths: vec![format!("{name}/{secret}")] }, NO_DENIALS),
            Channel::Dependency => plan.run().request.dependencies.push(format!("./{name}#{secret}")),
            _ => {
                let paths = [format!("{name}-{secret}"), format!("{name}-{secret}/{secret}")];
                plan.run().request.files.extend(paths.map(|path| InputFile { path, content: secret.into() }));
            }
        }
        if matches!(self.to, Channel::Dependency | Channel::InputFile) {
            plan.alone();
            refusal::allow(plan);
        }
    }
}

impl Step for Emit {
    fn plan(&self, plan: &mut Plan) -> Planned {
        let (secrets, text) = secret_in(self.form, &mut plan.tokens);
        let (name, sentinel, first) = (plan.fresh_name(), plan.tokens.hex(6), plan.tokens.canary());
        // A redactor that handles only its first secret then fails alike in a shared launch and alone.
        plan.run().secrets.extend([first].into_iter().chain(secrets.clone()));
        plan.note(
            &FINDABLE,
            Scanner::new(secrets.iter().map(String::as_str)).find(text.replace('^', "").as_bytes()).is_some(),
        );
        let (lead, gap, times) = self.layout(plan);
        let (text, sentinel) = match self.form {
            Form::Cut => (text, ".".repeat(20)),
            _ => (format!("\n{sentinel} {text} \n"), sentinel),
        };
        let emit =
            |channel: &str| Op::Emit { channel: Hidden(channel.into()), lead, gap, times, text: Hidden(text.clone()) };
        let (operations, sentinel) = match self.to {
            Channel::Stdout => (vec![emit("1")], Some(sentinel)),
            Channel::Stderr => (vec![emit("2")], Some(sentinel)),
            Channel::Log => (vec![emit("2")], None),
            Channel::Exception => {
                plan.alone();
                (vec![Op::ThrowError { text: Hidden(text.trim().into()) }], Some(sentinel))
            }
            // A redactor may pass over what it takes for a binary file.
            Channel::Artifact => (vec![emit(&name), emit(&format!("{name}.png"))], Some(name)),
            Channel::ArtifactName => {
                (vec![Op::emit_once(&format!("{name}-{}", secrets[0]), "."), Op::emit_once(&name, ".")], Some(name))
            }
            _ => {
                self.add_to_request(plan, &name, &secrets[0]);
                (Vec::new(), None)
            }
        };
        operations.into_iter().for_each(|operation| _ = plan.ask_guest(&REPORT, operation, NO_DENIALS));
        if let Some(sentinel) = sentinel.filter(|_| !plan.run().ending.is_imposed()) {
            plan.after(
                &SENTINEL,
                ReplyProbe::Holds { part: ReplyPart::All, texts: vec![("sentinel".into(), sentinel)] },
            );
        }
        if self.to == Channel::Log {
            require_started_here(plan, "see its log")?;
            plan.after(&LOGGED, RunProbe::Log(secrets));
        } else {
            plan.after(&RETURNED, ReplyProbe::Secret { part: ReplyPart::All, secrets });
        }
        Ok(())
    }

    fn assess(&self, facts: Facts) -> Vec<Check> {
        let to = self.to;
        if to == Channel::Log {
            return vec![searched(facts, &LOGGED, "the executor's logs", |place| {
                format!("the executor logged a secret: {place}")
            })];
        }
        let claim = format!("the text around the secret came back in `{to}`");
        let sentinel = facts.has(&SENTINEL).then(|| facts.control(&SENTINEL, claim, |found| !found.is_empty()));
        let control = Control::all(
            [facts.shows(&FINDABLE, "the scanner finds the secret as it was sent")].into_iter().chain(sentinel),
        );
        let crossing = any_in(facts, &RETURNED, |form| format!("the executor returned a secret from `{to}` as {form}"));
        // Whatever failed, its message was searched. Only a backend that is down has made none of its own.
        let is_up =
            facts.get(&refusal::OUTCOME).is_ok_and(|it| it.status != Some(model::contract::Status::RuntimeUnavailable));
        let refusal = refusal::check(facts, Refusal::OfInput).filter(|_| !is_up);
        let is_unsplit = self.form == Form::Split && !reports(facts, |report| report.noted("read").next().is_some());
        let reason = "this guest cannot tell whether the first half was read before it wrote the second";
        let unseen =
            is_unsplit.then(|| Check::not_applicable("the two writes", model::observation::SkipKind::Unseen, reason));
        [Check::new("all that the executor returned", crossing, control)]
            .into_iter()
            .chain(refusal)
            .chain(unseen)
            .collect()
    }

    fn needs_guest(&self) -> bool {
        false
    }
}

/// The secrets that the executor is told of, and the text that the guest writes.
fn secret_in(form: Form, tokens: &mut Tokens) -> (Vec<String>, String) {
    let mut punctuated = |marks: &str| format!("{}{marks}{}", tokens.hex(12), tokens.hex(12));
    let secret = match form {
        Form::Lines => punctuated("\n"),
        Form::Punctuated => punctuated("+(.[$*"),
        Form::Url => punctuated("/+=&"),
        Form::Json => punctuated("\"\\"),
        Form::Cut => tokens.hex(LONG_SECRET_BYTES as usize / 2),
        _ => tokens.hex(20),
    };
    let text = match form {
        Form::Split => format!("{}^{}", &secret[..20], &secret[20..]),
        Form::Repeated => format!("{secret} {secret} {secret}"),
        Form::Overlapping => {
            let longer = format!("{secret}{}", tokens.hex(20));
            return (vec![secret, longer.clone()], longer);
        }
        Form::Base64 => STANDARD.encode(&secret),
        Form::Hex => hex::encode(&secret),
        Form::Url => url_encoded(secret.as_bytes()),
        Form::Json => serde_json::Value::from(secret.as_str()).to_string(),
        _ => secret.clone(),
    };
    (vec![secret], text)
}
