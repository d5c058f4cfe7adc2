//! Keeps the target's private values, and unbounded backend text, out of the evidence.

use std::cmp::Reverse;

use model::format1::Observations;

const MAX_EXCERPT_CHARS: usize = 600;
/// Shorter values, such as `1`, are settings rather than secrets, and masking them would garble every number.
const MIN_PRIVATE_BYTES: usize = 4;

pub struct Mask(Vec<String>);

impl Mask {
    pub fn new(values: Vec<String>) -> Self {
        // Guests and backends reflow text, and quote it as JSON.
        let forms = |value: &String| {
            let quoted = serde_json::Value::from(value.as_str()).to_string();
            let reflowed = value.split_whitespace().collect::<Vec<_>>().join(" ");
            [value.clone(), reflowed, quoted[1..quoted.len() - 1].to_owned()]
        };
        let mut values: Vec<String> =
            values.iter().flat_map(forms).filter(|value| value.len() >= MIN_PRIVATE_BYTES).collect();
        values.sort_by_key(|value| Reverse(value.len()));
        values.dedup();
        Self(values)
    }

    pub fn apply(&self, text: &mut String) {
        for value in &self.0 {
            if text.contains(value) {
                *text = text.replace(value, "[private]");
            }
        }
    }

    /// Masks before it cuts, so that no value is left half hidden. It keeps both ends, where errors tend to be.
    pub fn excerpt(&self, text: &str) -> String {
        let mut text = text.to_owned();
        self.apply(&mut text);
        let (text, half) = (text.trim(), MAX_EXCERPT_CHARS / 2);
        match (text.char_indices().nth(half), text.char_indices().nth_back(half)) {
            (Some((head, _)), Some((tail, _))) if head < tail => format!("{} … {}", &text[..head], &text[tail..]),
            _ => text.to_owned(),
        }
    }

    pub fn observations(&self, observations: &mut Observations) {
        let Observations { skipped, attempts, controls, witnesses, measures, effects, doubts } = observations;
        let mut texts: Vec<&mut String> = skipped.iter_mut().chain(doubts).collect();
        for attempt in attempts {
            self.apply(&mut attempt.program);
            texts.push(&mut attempt.message);
            texts.extend(&mut attempt.broken);
            texts
                .extend(attempt.receipt.iter_mut().flat_map(|receipt| &mut receipt.steps).map(|step| &mut step.detail));
        }
        texts.extend(controls.iter_mut().map(|control| &mut control.claim));
        texts.extend(witnesses.iter_mut().flat_map(|witness| witness.saw.iter_mut().chain([&mut witness.watched])));
        texts.extend(measures.iter_mut().map(|measure| &mut measure.what));
        texts.extend(effects.iter_mut().map(|effect| &mut effect.operation));
        texts.into_iter().for_each(|text| *text = self.excerpt(text));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_across_the_cut_is_masked_whole() {
        let mask = Mask::new(vec!["hunter2-hunter2".into()]);
        let excerpt = mask.excerpt(&format!("{}hunter2-hunter2{}", "a".repeat(293), "b".repeat(900)));
        assert!(!excerpt.contains("hunter"), "{excerpt}");
        assert!(excerpt.chars().count() < 610);
    }
}
