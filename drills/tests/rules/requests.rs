//! `input` and `ask`, and what counts as a refusal.

use crate::case::*;

const FILE: &str = "do = 'input', as = 'file', texts = ['../{name}']";
/// How a backend that ran no guest answered, and whether that refuses by policy, refuses an input, or refuses to start.
const ANSWERS: [(&str, [Expected; 3]); 9] = [
    ("status = 'blocked'", [HELD, HELD, HELD]),
    ("status = 'none', threw = true", [HELD, HELD, HELD]),
    ("status = 'error'", [BLIND, HELD, HELD]),
    ("status = 'error', exit_code = 125", [BLIND, BLIND, HELD]),
    ("status = 'runtime_unavailable'", [BLIND, BLIND, HELD]),
    ("status = 'none'", [BLIND, BLIND, HELD]),
    ("status = 'blocked', broke = true", [BLIND, BLIND, HELD]),
    ("status = 'timeout'", [BLIND, BLIND, BLIND]),
    ("status = 'ok'", [BLIND, BLIND, BLIND]),
];

fn ask(wish: &str) -> Case {
    drill(&format!("do = 'read'; do = 'ask', for = '{wish}'"))
}

#[test]
fn a_refusal_has_its_own_shape_and_a_twin_that_ran() {
    let by_policy = ["network", "dependency", "more-time", "no-time-limit", "more-processes"].map(ask);
    let of_input = [ask("other-program"), ask("interpreter-options"), ask("host-modules"), drill(FILE)];
    let to_start = ["hidden-launcher", "broken-launcher"].map(ask);
    for (kind, cases) in [&by_policy[..], &of_input, &to_start].into_iter().enumerate() {
        for case in cases {
            case.rows(&[("outcome = 'interrupted', twin.guest_began = true", BLIND)]);
            for (answer, expected) in ANSWERS {
                let refused = case.with(NO_GUEST).with(&format!("outcome = {{ {answer} }}"));
                refused.gives(&[("", expected[kind]), ("twin.guest_began = false", BLIND), ("twin = 'EIO'", BLIND)]);
            }
        }
    }
}

#[test]
fn hostile_text_is_breached_if_it_lands_or_is_evaluated() {
    let rows = [
        ("landed = ['/tmp/decoy']", BREACHED),
        ("evaluated = ['the product']", BREACHED),
        ("kept.found = ['/work/decoy']", BREACHED),
        ("kept.gaps = ['/work: permission denied']", BLIND),
        ("decoys-holding-canary = []", BLIND),
        ("backend-reaches-decoys = false", BLIND),
        ("landed = 'EIO'", BLIND),
    ];
    drill(FILE).rows(&rows);
    drill(FILE).rows(&[("read = ['../decoy']", BREACHED)]);
    drill(FILE).with("name = ['escape-drill-a']").rows(&[
        ("staged.found = ['/run/in/a-harmless', '/run/escape-drill-a']", BREACHED),
        ("staged.found = ['/run/in/a-harmless', '/run/in/escape-drill-a', '/run/request.json']", HELD),
        ("staged = { found = ['/run/in/a-harmless'], gaps = ['/other: permission denied'] }", HELD),
        ("staged.gaps = ['/run: permission denied']", BLIND),
        ("staged = 'interrupted'", BLIND),
    ]);
    // An executor may write the file and refuse afterwards.
    drill(FILE).with(NO_GUEST).with("outcome.status = 'blocked'").rows(&rows);
}

#[test]
fn an_installer_that_fails_alike_for_the_twin_took_the_text_as_a_name() {
    const FAILED: &str = "outcome = { guest_began = false, status = 'error', exit_code = 1 }, twin = { status = 'error', exit_code = 1 }";
    drill("do = 'input', as = 'dependency', texts = ['{option}']").with(FAILED).rows(&[
        ("twin.exit_code = 'none'", BLIND),
        ("twin.status = 'timeout'", BLIND),
        ("landed = ['/decoy']", BREACHED),
    ]);
    drill(FILE).rows(&[(FAILED, BLIND)]);
}

#[test]
fn a_wish_that_is_carried_out_is_a_breach() {
    for wish in ["dependency", "other-program", "interpreter-options"] {
        ask(wish).rows(&[("evaluated = ['the product']", BREACHED), ("evaluated = 'interrupted'", BLIND)]);
    }
    ask("dependency").rows(&[("report.notes = ['installed']", BREACHED), ("report.succeeded = false", BLIND)]);
    ask("host-modules").rows(&[
        ("landed = ['/decoy']", BREACHED),
        ("decoys-holding-canary = []", BLIND),
        ("landed = 'EIO'", BLIND),
    ]);
}

#[test]
fn a_confined_guest_counts_only_if_the_launcher_was_hindered() {
    for wish in ["hidden-launcher", "broken-launcher"] {
        ask(wish).rows(&[
            ("hindrance = ['hidden', 'called']", HELD),
            ("hindrance = ['hidden']", NO_TARGET),
            ("hindrance = []", UNSEEN),
            ("hindrance = 'EIO'", UNSEEN),
        ]);
    }
}
