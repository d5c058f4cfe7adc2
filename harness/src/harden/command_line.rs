//! A command line in a TOML array, as options that can be added and removed while the comments between them stay.

use toml_edit::{Array, RawString, Value};

const NEW_LINE: &str = "\n    ";

/// One option with its values. A word that is no option has an empty name.
#[derive(Clone)]
pub struct Setting {
    /// In its long form.
    pub name: String,
    pub values: Vec<String>,
    items: Vec<Value>,
}

impl Setting {
    pub fn value(&self) -> &str {
        self.values.first().map_or("", String::as_str)
    }

    /// The space and comments before it.
    fn lead(&self) -> &str {
        self.items[0].decor().prefix().and_then(RawString::as_str).unwrap_or_default()
    }

    fn set_lead(&mut self, lead: &str) {
        self.items[0].decor_mut().set_prefix(lead);
    }
}

/// Reads the option that some words begin with: its name, its values, and how many of the words it takes.
pub type Syntax = fn(&[&str]) -> (String, Vec<String>, usize);

pub struct CommandLine {
    pub settings: Vec<Setting>,
    syntax: Syntax,
    array: Array,
}

pub fn words(array: &Array) -> Vec<&str> {
    array.iter().filter_map(Value::as_str).collect()
}

impl CommandLine {
    /// The options run from `first_option` up to the first word that is neither an option nor its value.
    pub fn new(array: &Array, syntax: Syntax, first_option: usize) -> Self {
        let array = with_ending_apart(array);
        let (words, mut items) = (words(&array), Vec::from_iter(array.iter().cloned()).into_iter());
        let (mut settings, mut at, mut has_ended) = (Vec::new(), 0, false);
        while at < words.len() {
            let is_option = at >= first_option && !has_ended && words[at].starts_with('-') && words[at] != "--";
            has_ended |= at >= first_option && !is_option;
            let (name, values, taken) =
                if is_option { syntax(&words[at..]) } else { (String::new(), vec![words[at].into()], 1) };
            settings.push(Setting { name, values, items: items.by_ref().take(taken).collect() });
            at += taken;
        }
        Self { settings, syntax, array }
    }

    /// A new setting, on a line of its own.
    pub fn setting(&self, typed: &[&str]) -> Setting {
        let (name, values, _) = if typed[0].starts_with('-') { (self.syntax)(typed) } else { Default::default() };
        let mut items: Vec<_> = typed.iter().map(|word| Value::from(*word).decorated(" ", "")).collect();
        items[0].decor_mut().set_prefix(NEW_LINE);
        Setting { name, values, items }
    }

    pub fn find(&self, name: &str) -> Option<&Setting> {
        self.settings.iter().rfind(|setting| setting.name == name)
    }

    /// Puts `new` where the last of the settings that it `replaces` was, or else at `place`.
    pub fn set(&mut self, mut new: Setting, place: usize, replaces: impl Fn(&Setting) -> bool) {
        match self.settings.iter_mut().rfind(|setting| replaces(setting)) {
            Some(old) if (&old.name, &old.values) == (&new.name, &new.values) => {}
            Some(old) => {
                new.set_lead(old.lead());
                *old = new;
            }
            None => self.insert(place, new),
        }
    }

    pub fn insert(&mut self, place: usize, mut new: Setting) {
        // A comment at the end of the line before belongs to that line, and so must stay ahead of the new one.
        let next_lead = self.lead_at(place);
        let (ending, rest) = next_lead.split_at(next_lead.find('\n').unwrap_or_default());
        new.set_lead(&format!("{ending}{NEW_LINE}"));
        let rest = if rest.contains('\n') || place == self.settings.len() { rest } else { NEW_LINE };
        self.set_lead_at(place, rest);
        self.settings.insert(place, new);
    }

    pub fn remove(&mut self, unwanted: impl Fn(&Setting) -> bool) {
        while let Some(index) = self.settings.iter().position(&unwanted) {
            let removed = self.settings.remove(index);
            let (lead, next) = (removed.lead(), self.lead_at(index));
            let kept = if next.contains('\n') { format!("{}{next}", lead.trim_end()) } else { lead.to_owned() };
            self.set_lead_at(index, &kept);
        }
    }

    /// Past the last setting, this is what comes before the closing bracket.
    fn lead_at(&self, index: usize) -> String {
        self.settings.get(index).map_or(self.array.trailing().as_str().unwrap_or_default(), Setting::lead).to_owned()
    }

    fn set_lead_at(&mut self, index: usize, lead: &str) {
        match self.settings.get_mut(index) {
            Some(setting) => setting.set_lead(lead),
            None => self.array.set_trailing(lead),
        }
    }

    pub fn finish(mut self) -> Array {
        if self.settings.iter().any(|setting| setting.lead().contains('\n')) {
            for index in [0, self.settings.len()] {
                if !self.lead_at(index).contains('\n') {
                    self.set_lead_at(index, if index == 0 { NEW_LINE } else { "\n" });
                }
            }
            self.array.set_trailing_comma(true);
        }
        self.array.clear();
        self.settings.into_iter().flat_map(|setting| setting.items).for_each(|item| self.array.push_formatted(item));
        self.array
    }
}

/// Moves the space and comments after the last word from that word to the array, where a trailing comma leaves them.
fn with_ending_apart(array: &Array) -> Array {
    let (mut array, last) = (array.clone(), array.len().checked_sub(1));
    if let Some(last) = last.filter(|_| !array.trailing_comma()).and_then(|last| array.get_mut(last)) {
        let after = last.decor().suffix().cloned().unwrap_or_default();
        last.decor_mut().set_suffix("");
        array.set_trailing(after);
    }
    array
}
