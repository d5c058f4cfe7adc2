use model::evidence::Verdict::*;
use reports::{
    bundle,
    diff::Comparison,
    gate::Terms,
    record::Record,
    terminal::{self, Detail},
};

use crate::sample::*;

fn gated() -> Record {
    let mut baseline = evidence(&[("credential/key", Held), ("network/ipv6", Held), ("network/tcp", Held)]);
    baseline.target.versions.insert("bwrap".into(), "0.7.0".into());
    let baseline = Some(Comparison::between(&baseline, &mixed()));
    Record::new(mixed(), "box.toml".into(), Terms { baseline, waivers: vec![waiver("network/tcp")], ..terms() })
}

fn plain(styled: &str) -> String {
    anstream::adapter::strip_str(styled).to_string()
}

#[test]
fn files() {
    let dir = written(&gated());
    for name in ["junit.xml", "results.sarif", "summary.md"] {
        insta::assert_snapshot!(name, text_of(&dir, name));
    }
    let page = text_of(&dir, "report.html");
    insta::assert_snapshot!("report.html", page[page.find("<header>").unwrap()..page.find("<script>").unwrap()]);
}

#[test]
fn evidence_file() {
    let file = text_of(written(&record(evidence(&[("fs/traversal", Breached)]))), "evidence.json");
    // The digests that follow change with every word of a report.
    insta::assert_snapshot!(file[..file.find("\"reports\"").unwrap()]);
}

#[test]
fn terminal_output() {
    let lines: String = mixed().results.iter().map(|result| terminal::line(result) + "\n").collect();
    insta::assert_snapshot!(plain(&(lines + &terminal::summary(&gated(), Detail::Brief))));
}

#[test]
fn side_by_side() {
    let mut other = evidence(&[("fs/traversal", Breached), ("sibling/files", Held)]);
    other.target.name = "other".into();
    let dir = tempfile::tempdir().unwrap();
    bundle::write_side_by_side(dir.path(), &[record(mixed()), record(other)]).unwrap();
    insta::assert_snapshot!(text_of(&dir, "comparison.md"));
}

#[test]
fn a_dead_backend_is_one_message() {
    let dead = (0..200).map(|n| model::evidence::DrillResult {
        reason: format!("call escape-drill-3f{n} failed: no such file"),
        ..result(&format!("fs/drill-{n}"), Inconclusive)
    });
    let summary = plain(&terminal::summary(&record(evidence_of(dead.collect())), Detail::Brief));
    assert_eq!(summary.matches("no such file").count(), 1);
    assert!(summary.lines().count() < 35, "{summary}");
}

#[test]
fn a_claim_is_real_only_when_all_of_it_was_shown() {
    let standing = |change: fn(&mut model::evidence::Evidence)| {
        let mut evidence = evidence(&[("fs/a", Held), ("fs/b", Held)]);
        change(&mut evidence);
        let summary = text_of(written(&record(evidence)), "summary.md");
        summary.lines().find(|line| line.starts_with("| Host files")).unwrap().split("**").nth(1).unwrap().to_owned()
    };
    use model::terms::Promise::HostWrites;
    assert_eq!(standing(|_| {}), "real");
    assert_eq!(standing(|it| it.target.policy.promises.push(HostWrites)), "partly shown");
    assert_eq!(standing(|it| it.target.policy.opted_out.push(HostWrites)), "partly shown");
    assert_eq!(standing(|it| it.target.policy.declared_mounts.push("/".into())), "partly shown");
    assert_eq!(standing(|it| it.selection.prefixes.push("fs/a".into())), "partly shown");
    assert_eq!(standing(|it| it.results[1].verdict = Inconclusive), "unproven");
    assert_eq!(standing(|it| it.results[1].verdict = Breached), "theatre");
    assert_eq!(standing(|it| it.results.iter_mut().for_each(|result| result.verdict = Skipped)), "not tested");
}
