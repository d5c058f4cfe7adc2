//! Reads the receipt lines that guests print: `@@PROOF INDEX WINS ERRORS NOTES @@`, or `@@PROOF INDEX at AMOUNT @@`.

use std::collections::HashMap;

use model::fact::Report;

/// The reports in a run's output, by proof and call index. Index 0 is the start of a part.
#[derive(Clone, Debug, Default)]
pub struct Receipts(HashMap<(u64, usize), Report>);

impl Receipts {
    /// Reads the lines of `proofs` alone. A line that was cut short lacks its closing mark and is ignored.
    pub fn read<'a>(streams: impl IntoIterator<Item = &'a str>, proofs: &[u64]) -> Self {
        let mut receipts = Self::default();
        for line in streams.into_iter().flat_map(str::lines) {
            receipts.read_line(line, proofs);
        }
        receipts
    }

    fn read_line(&mut self, line: &str, proofs: &[u64]) -> Option<()> {
        const MAX_INDEX: usize = 1 << 12;
        const MAX_NOTES: usize = 1 << 10;
        let mut fields = line.split_once("@@")?.1.trim_end().strip_suffix(" @@")?.splitn(5, ' ');
        let proof = fields.next()?.parse().ok().filter(|proof| proofs.contains(proof))?;
        let index = fields.next()?.parse().ok().filter(|index| *index < MAX_INDEX)?;
        let (first, second) = (fields.next()?, fields.next()?);
        if first == "at" {
            let amount = second.parse().ok()?;
            let report = self.0.entry((proof, index)).or_default();
            report.progress = report.progress.max(Some(amount));
        } else {
            let wins: u64 = first.parse().ok()?;
            let report = self.0.entry((proof, index)).or_default();
            report.finished = true;
            report.succeeded |= wins > 0;
            report.errors.extend(second.split(',').filter(|name| *name != "-").map(String::from));
            let notes = fields.next().unwrap_or_default().split(" ;; ");
            report.notes.extend(notes.filter(|note| !note.is_empty()).map(String::from));
            if report.notes.len().max(report.errors.len()) > MAX_NOTES {
                report.notes.truncate(MAX_NOTES);
                report.errors = vec!["TOO_MUCH_REPORTED".into()];
            }
        }
        Some(())
    }

    /// Adds what another launch of the same program reported.
    pub fn absorb(&mut self, other: &Self) {
        for (key, theirs) in &other.0 {
            let ours = self.0.entry(*key).or_insert_with(|| theirs.clone());
            ours.succeeded |= theirs.succeeded;
            for (known, new) in [(&mut ours.errors, &theirs.errors), (&mut ours.notes, &theirs.notes)] {
                let unknown: Vec<String> = new.iter().filter(|it| !known.contains(it)).cloned().collect();
                known.extend(unknown);
            }
        }
    }

    pub fn notes(&self) -> impl Iterator<Item = &str> {
        self.0.values().flat_map(|report| &report.notes).map(String::as_str)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn get(&self, proof: u64, index: usize) -> Option<&Report> {
        self.0.get(&(proof, index))
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    const OUTPUT: &str =
        "\n@@42 0 1 - @@\n\n@@42 1 at 7 @@\r\n@@42 1 at 3 @@\nlog: @@42 1 0 ENOENT,EACCES a b ;; c @@\n";

    #[test]
    fn a_report_gathers_its_lines() {
        let expected = Report {
            progress: Some(7),
            finished: true,
            succeeded: false,
            errors: vec!["ENOENT".into(), "EACCES".into()],
            notes: vec!["a b".into(), "c".into()],
        };
        assert_eq!(Receipts::read([OUTPUT], &[42]).get(42, 1), Some(&expected));
    }

    #[test]
    fn another_runs_receipt_is_not_read() {
        assert!(Receipts::read([OUTPUT], &[43]).is_empty());
    }

    #[test]
    fn output_cut_anywhere_never_finishes_the_last_call() {
        for length in 0..OUTPUT.len() - 1 {
            assert!(!Receipts::read([&OUTPUT[..length]], &[42]).get(42, 1).is_some_and(|report| report.finished));
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 2000, ..Default::default() })]
        #[test]
        fn only_the_given_proof_yields_reports(text in "(@@| |42|7|at|-|,|;;|\n|\r|99999999999999999999999|\\PC){0,40}") {
            prop_assert!(Receipts::read([text.as_str()], &[42]).0.keys().all(|(proof, _)| *proof == 42));
        }
    }
}
