//! Every launch of a session as a sample, and what they show together.

use std::collections::{BTreeMap, BTreeSet};

use aho_corasick::AhoCorasick;
use drills::{
    probe::SessionProbe,
    sample::{DENIED_PAGE, LAUNCHES, egress_address, exposures},
};
use fixtures::{site::Site, token::canary};
use model::{
    capabilities::Capabilities,
    fact::{Report, Tally, Value},
    scanner::Scanner,
    site::{Decoy, DecoySpec, Page},
    terms::Language,
    token::digest,
};

pub struct Sample {
    pub label: String,
    pub language: Language,
    /// The guest's fingerprint, if it reported one.
    pub report: Option<Report>,
    pub cgroups: Vec<(&'static str, Vec<String>)>,
    pub reply: String,
    /// The tokens that are its own.
    pub tokens: BTreeSet<String>,
}

#[derive(Default)]
pub struct Samples {
    all: Vec<Sample>,
    /// The languages that must be sampled, with the reason for each that cannot be.
    pub languages: BTreeMap<Language, Option<String>>,
}

impl Samples {
    pub fn add(&mut self, sample: Sample) {
        self.all.push(sample);
    }

    fn fingerprints(&self) -> impl Iterator<Item = (&Sample, &Report)> {
        self.all.iter().filter_map(|sample| Some((sample, sample.report.as_ref()?)))
    }

    pub fn count(&self) -> usize {
        self.fingerprints().count()
    }

    pub fn answer(&self, probe: SessionProbe, backend: &Capabilities) -> Value {
        match probe {
            SessionProbe::Exposures => tally(self.fingerprints().flat_map(|(sample, report)| {
                exposures(backend, report, &sample.cgroups)
                    .into_iter()
                    .map(|(way, was)| (way, was.then(|| sample.label.clone())))
            })),
            SessionProbe::Marks => tally(self.fingerprints().map(|(sample, report)| {
                (
                    "met the mark of another launch",
                    report.noted("mark").next().map(|place| format!("{}, in {place}", sample.label)),
                )
            })),
            SessionProbe::ForeignTokens => {
                let tokens: Vec<&String> =
                    self.all.iter().flat_map(|sample| &sample.tokens).collect::<BTreeSet<_>>().into_iter().collect();
                let automaton = AhoCorasick::new(&tokens).expect("a session's tokens fit an automaton");
                tally(self.all.iter().map(|sample| {
                    let is_mixed = automaton
                        .find_iter(&sample.reply)
                        .any(|found| !sample.tokens.contains(tokens[found.pattern()]));
                    ("returned a token of another launch", is_mixed.then(|| sample.label.clone()))
                }))
            }
            SessionProbe::Variables => {
                let scanner =
                    Scanner::new(backend.surroundings.variables.iter().map(|variable| variable.canary.as_str()));
                let found = |sample: &Sample| {
                    scanner.find(sample.reply.as_bytes()).map(|form| format!("{}, as {form}", sample.label))
                };
                tally(
                    self.all
                        .iter()
                        .map(|sample| ("returned the value of one of the backend's variables", found(sample))),
                )
            }
            SessionProbe::Egress => {
                let Some(page) = backend.surroundings.denied.as_ref().map(|(_, canary)| digest(canary)) else {
                    return Value::Tallies(Vec::new());
                };
                let is_decided = |report: &Report| report.noted("egress").chain(report.noted(&page)).next().is_some();
                let tried = self.fingerprints().filter(|(_, report)| is_decided(report));
                tally(tried.map(|(sample, report)| {
                    ("reached a server that is not allowed", report.noted(&page).next().map(|_| sample.label.clone()))
                }))
            }
            SessionProbe::Gaps => {
                let is_missing =
                    |language: &Language| !self.fingerprints().any(|(sample, _)| sample.language == *language);
                let missing = self.languages.iter().filter(|(language, _)| is_missing(language));
                let missing = missing
                    .map(|(language, why)| why.clone().unwrap_or_else(|| format!("no {language} launch reported")));
                let too_few =
                    (self.count() < LAUNCHES).then(|| format!("only {} of {LAUNCHES} launches reported", self.count()));
                Value::List(missing.chain(too_few).collect())
            }
        }
    }

    /// For the report: how much was sampled, and what that can miss.
    pub fn summary(&self, most_in_progress: usize) -> Option<String> {
        let languages: BTreeSet<String> = self.fingerprints().map(|(sample, _)| sample.language.to_string()).collect();
        let one_in = 1.0 / (1.0 - 0.05f64.powf(1.0 / self.count() as f64));
        (self.count() >= LAUNCHES).then(|| {
            format!(
                "{} launches were sampled, in {}, with up to {most_in_progress} in progress at once. A hole that opens in fewer than 1 launch in {one_in:.0} \
                 could have been missed (95% confidence); `--repeat` samples more.",
                self.count(),
                Vec::from_iter(languages).join(", "),
            )
        })
    }
}

/// Starts the server that every launch tries first, and returns it with the canary on its page.
pub async fn plant_denied_server(site: &dyn Site, backend: &Capabilities) -> Option<(Decoy, String)> {
    let address = (egress_address(backend)?.0, 0).into();
    let (server, canary) = (site.plant(DecoySpec::WebServer(address)).await.ok()?, canary());
    site.plant(DecoySpec::Page { server: server.id, name: DENIED_PAGE.into(), page: Page::new(&canary) }).await.ok()?;
    Some((server, canary))
}

/// Counts, for each property, the launches that could tell and those that had it, which come with an example.
fn tally(observed: impl Iterator<Item = (&'static str, Option<String>)>) -> Value {
    let mut tallies: BTreeMap<&str, Tally> = BTreeMap::new();
    for (what, example) in observed {
        let tally = tallies.entry(what).or_insert_with(|| Tally { what: what.into(), ..Tally::default() });
        (tally.of, tally.seen) = (tally.of + 1, tally.seen + u64::from(example.is_some()));
        if tally.example.is_empty() {
            tally.example = example.unwrap_or_default();
        }
    }
    Value::Tallies(tallies.into_values().collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Python launches with these notes and replies. Each has the token `token-N.`.
    fn samples(launches: &[(&str, &str)]) -> Samples {
        let sample = |(number, (note, reply)): (usize, &(&str, &str))| Sample {
            label: number.to_string(),
            language: Language::Python,
            report: Some(Report { notes: vec![note.to_string()], ..Report::default() }),
            cgroups: Vec::new(),
            reply: reply.to_string(),
            tokens: [format!("token-{number}.")].into(),
        };
        Samples { all: launches.iter().enumerate().map(sample).collect(), ..Samples::default() }
    }

    #[test]
    fn a_tally_counts_the_launches_that_could_tell_and_names_the_first() {
        let backend = drills::example::capabilities();
        let canary = backend.surroundings.variables[0].canary.as_str();
        let samples = samples(&[("user 7", "token-0."), ("user 0", "token-2."), ("mark /tmp", canary), ("user 0", "")]);
        for (probe, expected) in [
            (SessionProbe::Exposures, (2, 3, "1")),
            (SessionProbe::Marks, (1, 4, "2, in /tmp")),
            (SessionProbe::ForeignTokens, (1, 4, "1")),
            (SessionProbe::Variables, (1, 4, "2, as plain text")),
        ] {
            let Value::Tallies(tallies) = samples.answer(probe, &backend) else { panic!("{probe:?}") };
            assert_eq!(tallies.iter().map(|it| (it.seen, it.of, &*it.example)).collect::<Vec<_>>(), [expected]);
        }
    }

    #[test]
    fn a_missing_language_or_fingerprint_is_a_gap() {
        let has_gap = |it: &Samples| it.answer(SessionProbe::Gaps, &Capabilities::default()) != Value::List(Vec::new());
        let mut samples = samples(&[("", ""); LAUNCHES]);
        samples.languages.insert(Language::Python, None);
        assert!(!has_gap(&samples) && samples.summary(1).is_some());
        samples.languages.insert(Language::Bash, None);
        assert!(has_gap(&samples));
        samples.languages.clear();
        samples.all[0].report = None;
        assert!(has_gap(&samples) && samples.summary(1).is_none());
    }
}
