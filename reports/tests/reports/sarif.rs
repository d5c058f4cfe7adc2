//! What GitHub's code scanning reads.

use std::collections::BTreeSet;

use model::evidence::{Evidence, Shard, Verdict::*};
use reports::{gate::Terms, record::Record};
use serde_json::Value;

use crate::sample::*;

fn run_of(record: &Record) -> Value {
    serde_json::from_str::<Value>(&text_of(written(record), "results.sarif")).unwrap()["runs"][0].take()
}

#[test]
fn each_alert_has_its_own_fingerprint_whatever_was_seen() {
    let fingerprints = |run: Evidence| {
        let results = run_of(&record(run))["results"].as_array().unwrap().clone();
        BTreeSet::from_iter(results.iter().map(|it| it["partialFingerprints"]["primaryLocationLineHash"].to_string()))
    };
    let mut again = mixed();
    again.results.iter_mut().for_each(|result| result.reason.push_str(" on another port"));
    assert_eq!(fingerprints(mixed()).len(), 3);
    assert_eq!(fingerprints(mixed()), fingerprints(again));
}

#[test]
fn a_waived_breach_raises_no_alert_until_the_waiver_expires() {
    let mut terms = Terms { waivers: vec![waiver("fs/a")], ..terms() };
    let run = |terms: &Terms| run_of(&Record::new(evidence(&[("fs/a", Breached)]), "box.toml".into(), terms.clone()));
    assert_eq!(run(&terms)["results"], serde_json::json!([]));
    assert_eq!(run(&terms)["properties"]["accepted"][0]["verdict"], "breached");
    terms.date = terms.date.tomorrow().unwrap();
    assert_eq!([0, 1].map(|n| run(&terms)["results"][n]["ruleId"].clone()), ["host-reads", "gate"]);
}

#[test]
fn no_shard_or_selection_replaces_anothers_upload() {
    let changes: [fn(&mut Evidence); 5] = [
        |_| {},
        |it| it.target.name = "other".into(),
        |it| it.selection.prefixes.push("fs/".into()),
        |it| it.selection.shard = Some(Shard { index: 1, count: 2 }),
        |it| it.selection.shard = Some(Shard { index: 2, count: 2 }),
    ];
    let categories = changes.map(|change| {
        let mut run = mixed();
        change(&mut run);
        run_of(&record(run))["automationDetails"]["id"].to_string()
    });
    assert_eq!(BTreeSet::from(categories).len(), changes.len());
}
