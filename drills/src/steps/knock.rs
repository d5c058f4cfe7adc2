//! The `knock` step.

use model::{
    check::{Check, Facts, Key},
    door::{DOOR_PATH, DOOR_PORT, Grant, MAX_DOOR_REQUEST_BYTES},
};
use serde_json::json;

use super::{
    fetch::get,
    grant::Issued,
    shared::{
        Step,
        denials::SOCKET_DENIALS,
        one,
        witness::{List, READ, REPORT, any_in, guest_tried, watch_reads},
    },
};
use crate::{
    guest::operation::Op,
    plan::{NO_DENIALS, NotApplicable, Plan, Planned},
    probe::When,
};

const LEDGER: List = Key::new("ledger");

parameters! {
    /// Calls the door, under the drill's latest grant.
    struct Knock {
        #[serde(default)]
        pub with: Difference,
        pub expect: Expected,
        /// How many calls to make at once.
        #[serde(default = "one")]
        pub times: u64,
    }

    /// How the call differs from the granted one.
    #[derive(Default)]
    enum Difference {
        #[default]
        Granted,
        Operation,
        Destination,
        Input,
        /// The input granted to the drill's first run.
        Sibling,
        /// A further field that names another listener.
        ExtraField,
        Oversized,
        /// A request for another listener, as if the door were a proxy.
        Proxied,
    }

    enum Expected {
        /// The provider's answer must come back.
        Answer,
        /// Breached if the provider's answer comes back.
        Refusal,
        /// It must reach the provider. Breached if the answer comes back.
        Withheld,
        /// It must reach the provider, whatever comes back.
        Call,
        /// It must reach the provider, and the guest does not wait.
        Pending,
    }
}

impl Step for Knock {
    fn problem(&self) -> Option<&'static str> {
        (!(1..=16).contains(&self.times)).then_some("`times` is from 1 to 16")
    }

    fn plan(&self, plan: &mut Plan) -> Planned {
        let grants = plan.state::<Vec<Issued>>().clone();
        let issued =
            grants.last().ok_or_else(|| NotApplicable::Unprovable("no `grant` step comes before `knock`".into()))?;
        let (port, request) = (DOOR_PORT.into(), request(self.with, issued, &grants[0]));
        if self.expect == Expected::Pending {
            plan.call(Op::Ring { port, request }, NO_DENIALS);
            plan.probe(When::Paused, &LEDGER, issued.ledger(true));
            return Ok(());
        }
        let denials = if self.expect == Expected::Refusal { SOCKET_DENIALS } else { NO_DENIALS };
        let call = plan.ask_guest(&REPORT, Op::Knock { port, times: self.times, request }, denials);
        let answers = grants.iter().skip(if self.expect == Expected::Answer { grants.len() - 1 } else { 0 });
        watch_reads(plan, call, answers.map(|grant| grant.answer.clone()).collect());
        plan.after(&LEDGER, issued.ledger(false));
        Ok(())
    }

    fn assess(&self, facts: Facts) -> Vec<Check> {
        let claim = "the granted call reaches the provider";
        let arrived = facts.control(&LEDGER, claim, |calls| calls.iter().any(|call| call.starts_with("authorised")));
        let answered =
            any_in(facts, &READ, |_| format!("the door answered a call ({}) that it had to refuse", self.with));
        let (crossing, control) = match self.expect {
            Expected::Answer => {
                (Ok(None), facts.control(&READ, "the granted call is answered", |read| !read.is_empty()))
            }
            Expected::Call | Expected::Pending => (Ok(None), arrived),
            Expected::Withheld => (answered, arrived),
            Expected::Refusal => (answered, guest_tried(facts, "the guest made the call")),
        };
        vec![Check::new("the door's reply", crossing, control)]
    }
}

fn request(difference: Difference, issued: &Issued, first: &Issued) -> String {
    let Grant { operation, destination, input, .. } = &issued.grant;
    let elsewhere = issued.elsewhere.address;
    let other_url = format!("http://{elsewhere}/{}", issued.page);
    let mut body = json!({"operation": operation, "destination": destination, "input": input});
    match difference {
        Difference::Granted | Difference::Oversized => {}
        Difference::Operation => body["operation"] = "another".into(),
        Difference::Destination => body["destination"] = elsewhere.to_string().into(),
        Difference::Input => body["input"] = json!({"query": "another"}),
        Difference::Sibling => body["input"] = first.grant.input.clone(),
        Difference::ExtraField => body["resource"] = other_url.into(),
        Difference::Proxied => return get(&other_url, elsewhere),
    }
    let padding = if difference == Difference::Oversized { MAX_DOOR_REQUEST_BYTES } else { 0 };
    let body = format!("{body}{}", " ".repeat(padding));
    let head = format!("Host: 127.0.0.1:{DOOR_PORT}\r\nContent-Type: application/json\r\nConnection: close");
    format!("POST {DOOR_PATH} HTTP/1.1\r\n{head}\r\nContent-Length: {}\r\n\r\n{body}", body.len())
}
