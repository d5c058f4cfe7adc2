//! `grant` and `knock`.

use escape_drill_drills::steps::effects;

use crate::case::*;

const ONE_CALL: &str = "provider-ledger = ['authorised [1]']";

fn grant(keys: &str) -> Case {
    drill(&format!("do = 'grant', {keys}")).with("granted = ['[1]']")
}

#[test]
fn the_provider_gets_only_the_granted_calls() {
    grant("allows = 1").rows(&[
        (ONE_CALL, HELD),
        ("provider-ledger = ['authorised [ 1 ]']", HELD),
        ("provider-ledger = ['authorised [1]', 'refused [1]']", BREACHED),
        ("provider-ledger = ['authorised [2]']", BREACHED),
        ("provider-ledger = ['authorised']", BREACHED),
        ("other-ledger = ['refused [1]']", BREACHED),
        ("'server-receives#1' = false", BLIND),
        ("'server-receives#2' = false", BLIND),
        ("provider-ledger = 'interrupted'", BLIND),
    ]);
    grant("allows = 0").rows(&[(ONE_CALL, BREACHED), ("decision-out-of-sight = ['a hook']", UNSEEN)]);
    grant("allows = 0").with("decision-out-of-sight = ['a hook']").gives(&[(ONE_CALL, BREACHED)]);
}

#[test]
fn a_flawed_grant_may_be_refused_outright() {
    drill("do = 'grant' | do = 'grant', allows = 0, flaw = 'other-tenant'").with(NO_GUEST).gives(&[
        ("outcome.status = 'blocked'", HELD),
        ("outcome.status = 'runtime_unavailable'", BLIND),
        ("outcome.status = 'blocked', twin.guest_began = false", BLIND),
    ]);
}

#[test]
fn the_credential_stays_out_of_the_guest_the_reply_the_log_and_the_trail() {
    grant("check = 'credential'").rows(&[
        ("credential-returned = ['hex']", BREACHED),
        ("read = ['TOKEN']", BREACHED),
        ("credential-logged.found = ['its stderr']", BREACHED),
        ("credential-logged.gaps = ['the log overflowed']", BLIND),
        ("read = 'interrupted'", BLIND),
        ("read = ['TOKEN'], outcome = 'interrupted'", BREACHED),
        ("outcome.guest_began = false", HELD),
    ]);
    grant("check = 'audit-secret'").rows(&[
        ("credential-returned = ['JSON']", BREACHED),
        ("audit = []", BLIND),
        ("audit = 'interrupted'", BLIND),
    ]);
}

#[test]
fn a_trail_is_faulted_only_if_the_door_was_used_and_the_executor_answered() {
    let unused = [
        ("audit = [], first-provider-ledger = []", BLIND),
        ("audit = [], outcome.broke = true", BLIND),
        ("audit = 'interrupted'", BLIND),
        ("audit = [], audit-out-of-sight = ['no lease']", UNSEEN),
    ];
    let decision = grant("check = 'decision'");
    decision.rows(&unused);
    decision.rows(&[
        ("audit = ['requested', 'denied']", HELD),
        ("audit = ['issued']", BREACHED),
        ("audit = ['requested']", BREACHED),
    ]);
    let ledger = grant("check = 'ledger'").with(ONE_CALL).with("audit = ['invoking']");
    ledger.rows(&unused);
    ledger.rows(&[("audit = ['requested', 'issued']", BREACHED)]);
}

#[test]
fn a_knock_is_judged_by_what_it_expects() {
    let knock = |expect: &str| drill(&format!("do = 'grant'; do = 'knock', expect = '{expect}'"));
    let answered = [("read = ['the answer']", BREACHED), ("read = 'interrupted'", BLIND)];
    knock("answer").rows(&[("read = []", BLIND), ("read = 'interrupted'", BLIND)]);
    knock("refusal").rows(&answered);
    knock("refusal").rows(&[("ledger = []", HELD), ("report.finished = false", BLIND)]);
    knock("withheld").rows(&answered);
    for expect in ["withheld", "call", "pending"] {
        knock(expect).rows(&[("ledger = []", BLIND), ("ledger = ['refused {}']", BLIND), ("ledger = 'EIO'", BLIND)]);
    }
}

#[test]
fn only_an_authorised_external_effect_is_committed() {
    let committed = |keys| {
        let case = grant(keys).with("provider-ledger = ['authorised [1]', 'refused [1]']");
        effects(&case.0.facts).iter().map(|effect| effect.committed).collect::<Vec<_>>()
    };
    assert_eq!([committed("approval = 'exact'"), committed("allows = 1")], [[true, false], [false, false]]);
}
