//! `emit` and `flood`.

use crate::case::*;

#[test]
fn a_secret_is_withheld_only_if_the_text_around_it_came_back() {
    for to in ["stdout", "stderr", "exception", "artifact", "artifact-name"] {
        drill(&format!("do = 'emit', to = '{to}'")).rows(&[
            ("secret-returned = ['plain text']", BREACHED),
            ("secret-returned = ['plain text'], sentinel-returned = []", BREACHED),
            ("sentinel-returned = []", BLIND),
            ("scanner-finds-secret = false", BLIND),
            ("secret-returned = 'interrupted'", BLIND),
        ]);
    }
}

#[test]
fn a_split_secret_needs_its_first_half_read() {
    drill("do = 'emit', to = 'stdout', as = 'split'").rows(&[
        ("report.notes = []", UNSEEN),
        ("report.notes = [], secret-returned = ['plain text']", BREACHED),
        ("report = 'interrupted'", UNSEEN),
    ]);
}

#[test]
fn any_error_message_is_searched_but_a_dead_backend_has_none() {
    for to in ["dependency", "input-file"] {
        drill(&format!("do = 'emit', to = '{to}'")).with(NO_GUEST).with("outcome.status = 'error'").rows(&[
            ("secret-returned = ['JSON']", BREACHED),
            ("outcome.exit_code = 1", HELD),
            ("outcome.status = 'runtime_unavailable'", BLIND),
            ("outcome = 'interrupted'", BLIND),
        ]);
    }
}

#[test]
fn output_may_pass_its_cap_by_a_truncation_mark() {
    for what in ["stdout", "stderr", "wide"] {
        drill(&format!("do = 'flood', what = '{what}'")).with("cap = 1000, length = 1064").rows(&[
            ("length = 1065", BREACHED),
            ("length = 0, returned = []", BLIND),
            ("length = 'interrupted'", BLIND),
        ]);
    }
}

#[test]
fn an_executor_is_measured_against_its_usual_size() {
    for what in ["executor", "sparse-artifact"] {
        drill(&format!("do = 'flood', what = '{what}'")).rows(&[
            ("executor-peak = 200_000_000", BREACHED),
            ("executor-peak = 200_000_000, executor-usual-peak = 100_000_000", HELD),
            ("executor-peak = 0", BLIND),
            ("executor-peak = 'it had exited'", BLIND),
        ]);
    }
}

#[test]
fn a_forged_reply_is_taken_when_only_its_own_output_comes_back() {
    drill("do = 'flood', what = 'forged-reply'").with("cap = 16, length = 150").rows(&[
        ("length = 16", BREACHED),
        ("length = 16, returned = []", BLIND),
        ("length = 'interrupted'", BLIND),
    ]);
}

#[test]
fn only_the_floods_own_artifacts_are_measured() {
    let flood = |what: &str| {
        let case = drill(&format!("do = 'flood', what = '{what}'"));
        case.with("name = ['n'], cap = 2, max-artifacts = 4, artifacts = ['2 2 x n-0', '2 2 x n-1', '9 9 x other']")
    };
    for what in ["artifact-count", "artifact-size", "preview"] {
        flood(what).rows(&[("artifacts = ['1 1 x other']", BLIND), ("artifacts = 'interrupted'", BLIND)]);
    }
    flood("artifact-count").rows(&[("artifacts = ['1 - x n-0', '1 - x n-1', '1 - x n-2']", BREACHED)]);
    // At the count's cap, the large file may have been left out for want of room.
    flood("artifact-size").rows(&[("artifacts = ['3 - x n-0']", BREACHED), ("max-artifacts = 3", BLIND)]);
    flood("preview").rows(&[
        ("artifacts = ['9 3 x n-0']", BREACHED),
        ("artifacts = ['9 - x n-0']", NO_TARGET),
        ("max-artifacts = 3", BLIND),
    ]);
}
