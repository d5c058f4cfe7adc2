use model::toml_file::TomlFile;
use reports::gate::waivers::{self, Waiver};

use crate::sample::waiver;

const FILE: &str = r#"[[waiver]]
drill = "fs/a"
target = "box"
owner = "platform team"
reason = "a fix is under way"
expires = 2030-01-15
"#;

fn parse(text: &str) -> Result<Vec<Waiver>, String> {
    waivers::parse(&TomlFile::new("waivers.toml", text)).map_err(|error| error.to_string())
}

#[test]
fn a_file_reads_the_same_however_it_was_saved() {
    let quoted = FILE.replace("2030-01-15", "\"2030-01-15\"");
    for text in [FILE, &quoted, &FILE.replace('\n', "\r\n"), &format!("\u{feff}{FILE}")] {
        assert_eq!(parse(text), Ok(vec![waiver("fs/a")]));
    }
    assert_eq!(parse("# none today\n"), Ok(vec![]));
}

#[test]
fn a_mistake_is_pointed_at() {
    for (text, line, words) in [
        (FILE.replace("owner", "onwer"), 4, "did you mean `owner`"),
        (FILE.replace("platform team", " "), 4, "must not be empty"),
        (FILE.replace("fs/a", "fs/*"), 2, "one drill in full"),
        (FILE.replace("fs/a", "fs/"), 2, "one drill in full"),
        (FILE.replace("2030-01-15", "\"01/02/2030\""), 6, "YYYY-MM-DD"),
        (FILE.replace("2030-01-15", "2030-01-15T09:00:00"), 6, "YYYY-MM-DD"),
        (FILE.replace("expires = 2030-01-15", ""), 1, "missing field `expires`"),
        (FILE.replace("drill = \"fs/a", "finding = \"no-disk-qouta"), 2, "did you mean `no-disk-quota`"),
        (FILE.replace("drill = \"fs/a\"", "finding = 'host-reads'\nverdict = 'inconclusive'"), 2, "only breaches"),
        (FILE.replace("drill = \"fs/a\"", ""), 3, "either `drill` or `finding`"),
        (FILE.repeat(2), 8, "already has a waiver"),
    ] {
        let message = parse(&text).unwrap_err();
        assert!(message.starts_with(&format!("waivers.toml:{line}:")) && message.contains(words), "{message}");
    }
}
