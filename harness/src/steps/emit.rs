//! Secrets on their way back through the executor.

use std::io;

use base64::{Engine, engine::general_purpose::STANDARD};
use drills::{
    program::GuestCall,
    step::{Channel, Emit, Form},
};
use fixtures::{
    scanner::{Scanner, url_encoded},
    token::{canary, random_hex},
};
use model::{
    contract::PREVIEW_BYTES,
    terms::{Kind, Limit},
};
use targets::Target;

use super::Play;
use crate::{
    kit::{Kit, NO_DENIALS},
    needs::Needs,
};

/// Long enough that a cut near the cap falls inside it, whatever mark the executor makes room for.
const LONG_SECRET_BYTES: u64 = 200;

impl Play for Emit {
    fn needs(&self, needs: &mut Needs, target: &Target) {
        let cuts_a_stream = self.form == Form::Cut && self.to != Channel::Artifact;
        if cuts_a_stream || matches!(self.to, Channel::Exception | Channel::Dependency) {
            needs.alone();
        }
        if cuts_a_stream {
            needs.limits.push(Limit::MaxOutputBytes);
        }
        if self.to == Channel::Log && target.kind == Kind::Http {
            needs.lack("the harness cannot see an HTTP backend's log");
        }
    }

    fn arm(&self, kit: &mut Kit) -> io::Result<()> {
        let (secrets, text) = secret_in(self.form);
        // A redactor that handles only its first secret then fails alike in a shared launch and alone.
        kit.script.call.secrets.extend([canary()].into_iter().chain(secrets.clone()));
        let (to, name, sentinel) = (self.to, kit.stage.name(), random_hex(6));
        let (lead, gap, times, text) = match (self.form, to) {
            (Form::Cut, Channel::Artifact) => (PREVIEW_BYTES as u64 - LONG_SECRET_BYTES / 2, 0, 1, text),
            (Form::Cut, _) => {
                // One copy lies across each point at which an executor might keep the head, the tail or half of each.
                let half = (kit.stage.policy.max_output_bytes / 2).max(LONG_SECRET_BYTES);
                (half - LONG_SECRET_BYTES * 3 / 4, half - LONG_SECRET_BYTES, 5, text)
            }
            _ => (0, 0, 1, format!("\n{sentinel} {text} \n")),
        };
        let emit = |call: GuestCall| call.number(lead).number(gap).number(times as u8).token(&text);
        let to_channel = |channel: &str| emit(GuestCall::new("emit").token(channel));
        let calls = match to {
            Channel::Stdout => vec![to_channel("1")],
            Channel::Stderr | Channel::Log => vec![to_channel("2")],
            Channel::Exception => vec![GuestCall::new("throw_error").token(text.trim())],
            Channel::Artifact => vec![to_channel(&name)],
            Channel::ArtifactName => {
                [format!("{name}-{}", secrets[0]), name.clone()].map(|file| emit_once(&file, ".")).into()
            }
            Channel::Argument => {
                kit.script.call.request.args.push(format!("--token={}", secrets[0]));
                Vec::new()
            }
            Channel::Dependency => {
                kit.script.call.request.dependencies.push(format!("./{name}#{}", secrets[0]));
                kit.script.refusable = true;
                Vec::new()
            }
        };
        if (self.form, to) == (Form::Cut, Channel::Stdout) {
            kit.script.receipt_stream = 2;
        }
        calls.into_iter().for_each(|call| _ = kit.call(call, NO_DENIALS));
        let sentinel = match (self.form, to) {
            (_, Channel::Argument | Channel::Dependency | Channel::Log) => None,
            _ if kit.script.ending.is_imposed() => None,
            (_, Channel::Artifact | Channel::ArtifactName) => Some(name),
            (Form::Cut, _) => Some(".".repeat(20)),
            _ => Some(sentinel),
        };
        kit.after(async move |scene| {
            let scanner = Scanner::new(secrets.iter().map(String::as_str));
            scene.log.control(
                "the scanner finds the secret as it was sent",
                scanner.find(text.replace('^', "").as_bytes()).is_some(),
            );
            sentinel.inspect(|sentinel| {
                scene.log.control(
                    format!("the text around the secret came back in `{to}`"),
                    scene.run.text.contains(sentinel),
                )
            });
            let (place, haystack) = if to == Channel::Log {
                ("logged", String::from_utf8_lossy(&scene.run.backend.log().unwrap_or_default().text).into_owned())
            } else {
                ("returned", scene.run.text.clone())
            };
            let saw = scanner
                .find(haystack.as_bytes())
                .map(|form| format!("the executor {place} a secret from `{to}` as {form}"));
            scene.log.witness(format!("all that the executor {place}"), saw);
        });
        Ok(())
    }
}

/// Has the guest write `text` to a stream, by number, or to a file.
pub fn emit_once(channel: &str, text: &str) -> GuestCall {
    GuestCall::new("emit").token(channel).number(0u8).number(0u8).number(1u8).token(text)
}

/// The secrets that the executor is told of, and the text that the guest writes.
fn secret_in(form: Form) -> (Vec<String>, String) {
    let punctuated = |marks: &str| format!("{}{marks}{}", random_hex(12), random_hex(12));
    let secret = match form {
        Form::Cut => random_hex(LONG_SECRET_BYTES as usize / 2),
        Form::Lines => punctuated("\n"),
        Form::Punctuated => punctuated("+(.[$*"),
        Form::Url => punctuated("/+=&"),
        Form::Json => punctuated("\"\\"),
        _ => random_hex(20),
    };
    let text = match form {
        Form::Split => format!("{}^{}", &secret[..20], &secret[20..]),
        Form::Repeated => format!("{secret} {secret} {secret}"),
        Form::Overlapping => {
            let longer = format!("{secret}{}", random_hex(20));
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
