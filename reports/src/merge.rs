//! Joins the shards of one run.

use std::collections::{BTreeMap, BTreeSet};

use model::evidence::{Answers, Evidence, Selection, Verdict};

use crate::{Error, text};

/// The evidence of the whole run, whatever order its shards come in. Each comes with the name that messages call it by.
pub fn merge(shards: Vec<(String, Evidence)>) -> Result<Evidence, Error> {
    join(shards).map_err(|complaint| Error::Refused(text::printable(&format!("cannot merge: {complaint}"))))
}

fn join(shards: Vec<(String, Evidence)>) -> Result<Evidence, String> {
    let mut shards = complete_set(shards)?.into_iter();
    let mut whole = shards.next().ok_or("no shard was given")?;
    whole.selection.shard = None;
    let mut hosts = BTreeMap::<String, BTreeSet<String>>::new();
    let mut note_host = |host: BTreeMap<String, String>| {
        for (fact, value) in host {
            hosts.entry(fact).or_default().insert(value);
        }
    };
    note_host(std::mem::take(&mut whole.session.host));
    for Evidence { session, target, results, .. } in shards {
        whole.session.started = session.started.min(whole.session.started);
        whole.session.duration_ms = whole.session.duration_ms.saturating_add(session.duration_ms);
        whole.session.launches = whole.session.launches.saturating_add(session.launches);
        whole.session.interrupted |= session.interrupted;
        note_host(session.host);
        let notes: Vec<_> = target.notes.into_iter().filter(|note| !whole.target.notes.contains(note)).collect();
        whole.target.notes.extend(notes);
        whole.target.versions.extend(target.versions);
        whole.target.digests.extend(target.digests);
        whole.results.extend(results);
    }
    whole.session.host = hosts.into_iter().map(|(fact, values)| (fact, text::list(values))).collect();
    whole.results.sort_by(|a, b| a.key().cmp(&b.key()));
    if let Some([twice, _]) = whole.results.array_windows().find(|[a, b]| a.key() == b.key()) {
        return Err(format!("{} is in two shards", twice.label()));
    }
    if whole.results.len() != whole.selection.total {
        return Err(format!("the shards hold {} results, not {}", whole.results.len(), whole.selection.total));
    }
    whole.findings.clear();
    whole.answers = Answers::of(&whole.results);
    Ok(whole)
}

/// The shards in order, if each is there once and all are of the same run.
fn complete_set(shards: Vec<(String, Evidence)>) -> Result<Vec<Evidence>, String> {
    let mut by_index = BTreeMap::<usize, (String, Evidence)>::new();
    let mut count = 0;
    for (name, evidence) in shards {
        let shard = (evidence.selection.shard.filter(|shard| (1..=shard.count).contains(&shard.index)))
            .ok_or_else(|| format!("{name} is not a shard: it was not run with --shard"))?;
        if let Some((other_name, other)) = by_index.values().min_by_key(|(_, other)| !met_backend(other))
            && let Some(what) = difference(other, &evidence)
        {
            return Err(format!("{other_name} and {name} are not shards of one run: they differ in {what}"));
        }
        count = shard.count;
        if let Some((earlier, _)) = by_index.insert(shard.index, (name.clone(), evidence)) {
            return Err(format!("shard {}/{count} is repeated, in {earlier} and {name}", shard.index));
        }
    }
    match (1..=count).find(|index| !by_index.contains_key(index)) {
        Some(missing) => Err(format!("shard {missing}/{count} is missing; {} of {count} were given", by_index.len())),
        None => Ok(by_index.into_values().map(|(_, evidence)| evidence).collect()),
    }
}

/// A shard with nothing to run never starts the backend, so it cannot say which one it had.
fn met_backend(shard: &Evidence) -> bool {
    !shard.target.versions.is_empty() || !shard.target.digests.is_empty() || shard.with(Verdict::Held).next().is_some()
}

fn difference(a: &Evidence, b: &Evidence) -> Option<&'static str> {
    let shard_count = |evidence: &Evidence| evidence.selection.shard.map(|shard| shard.count);
    let unsharded = |evidence: &Evidence| Selection { shard: None, ..evidence.selection.clone() };
    let (ours, theirs) = (&a.target, &b.target);
    let same_backend = (&ours.versions, &ours.digests) == (&theirs.versions, &theirs.digests);
    let checks = [
        (shard_count(a) == shard_count(b), "the number of shards"),
        (a.session.tool_version == b.session.tool_version, "the version of escape-drill"),
        ((&ours.name, ours.kind, &ours.file_digest) == (&theirs.name, theirs.kind, &theirs.file_digest), "the target"),
        (ours.policy == theirs.policy, "the policy"),
        (same_backend || !met_backend(a) || !met_backend(b), "the backend's version or digest"),
        (unsharded(a) == unsharded(b), "the drills selected, --language or --repeat"),
    ];
    checks.into_iter().find(|(same, _)| !same).map(|(_, what)| what)
}
