//! `init` and `doctor`.

use std::fs;

use crate::{Desk, Needs, printed};

#[track_caller]
fn says(desk: &Desk, words: &str, status: i32, phrases: &[&str]) -> String {
    let output = desk.command(words).output().unwrap();
    let text = printed(&output);
    assert_eq!(output.status.code(), Some(status), "{text}");
    for phrase in phrases {
        assert!(text.contains(phrase), "{phrase:?} is not in:\n{text}");
    }
    text
}

fn init_writes_a_preset_and_never_replaces_a_file() {
    let desk = Desk::new();
    says(&desk, "init", 0, &targets::presets::names().collect::<Vec<_>>());
    says(&desk, "init dokcer", 2, &["did you mean `docker`"]);
    says(&desk, "init srt", 0, &["doctor --target srt.toml"]);
    says(&desk, "init docker srt.toml", 2, &["exists already"]);
    assert_eq!(fs::read_to_string(desk.path("srt.toml")).unwrap(), targets::presets::text("srt").unwrap());
}

fn doctor_says_what_is_skipped_and_how_to_change_that() {
    let remedies = ["give `timeout_ms` a number", "`stdio` or `http`"];
    let desk = Desk::new();
    fs::write(desk.path("t.toml"), targets::presets::accepting("bubblewrap").unwrap()).unwrap();
    says(&desk, "doctor --target t.toml", 0, &[&["python        works"], &remedies[..]].concat());
    says(&desk, "doctor fs/absolute-path --target t.toml", 0, &["1 of 1 can be decided"]);
}

fn doctor_quotes_a_broken_backend_without_its_private_values_or_escapes() {
    let desk = Desk::new();
    let command = r#"["sh", "-c", "printf 'no licence for %s\\033[2J' $KEY >&2; exit 1"]"#;
    fs::write(desk.path("t.toml"), format!("kind = 'command'\ncommand = {command}\nenv.KEY = 'hunter2'")).unwrap();
    let text = says(&desk, "doctor --target t.toml", 3, &["does not work", "no licence for [private]"]);
    assert!(!text.contains('\u{1b}'));
}

pub fn trials() -> Vec<libtest_mimic::Trial> {
    [trials![Needs::Nothing; init_writes_a_preset_and_never_replaces_a_file, doctor_quotes_a_broken_backend_without_its_private_values_or_escapes], trials![Needs::Bubblewrap; doctor_says_what_is_skipped_and_how_to_change_that]].into_iter().flatten().collect()
}
