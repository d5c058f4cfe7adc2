//! Mistakes get exit 2 and a message that helps.

use libtest_mimic::Trial;

use crate::Needs;
use crate::support::Desk;

const DRILL: &str = r#"[[drill]]
id = "fs/mine"
question = "escaped"
severity = "high"
promises = ["host_reads"]
title = "Read"
why = "Why"
fix = "Fix"
steps = [{ do = "read", at = ["home"], names = ["notes.txt"] }]
"#;

fn refusal(desk: &Desk, arguments: &str) -> String {
    let ran = desk.run(arguments);
    assert_eq!(ran.status, 2, "{arguments}: {}", ran.stdout);
    assert!(!desk.path("drill-results/evidence.json").exists());
    ran.stderr
}

fn a_misspelt_target_key_is_shown_with_the_right_one() {
    let desk = Desk::new();
    desk.write("target.toml", "kind = \"builtin\"\n[policy]\nmemroy_mb = 1\n");
    let message = refusal(&desk, "run --target target.toml");
    assert!(message.contains("target.toml:3:1") && message.contains("did you mean `memory_mb`"), "{message}");
}

fn an_unknown_drill_gets_the_nearest_names() {
    for arguments in ["run fs/parent-travesal", "show parent-traversal", "list fs/parnet-traversal"] {
        assert!(refusal(&Desk::new(), arguments).contains("fs/parent-traversal"), "{arguments}");
    }
}

fn bad_options_are_refused() {
    for arguments in [
        "run --shard 3/2",
        "run --shard 0/2",
        "run --jobs 0",
        "run --repeat 0",
        "run --language perl",
        "run --drills nowhere",
    ] {
        assert!(!refusal(&Desk::new(), arguments).is_empty());
    }
}

fn a_malformed_drill_is_shown_at_its_line() {
    let mistakes = [
        ("severity", "severty", ":4:1", "did you mean `severity`"),
        ("fs/mine", "files/mine", ":2:", "expected a family"),
        ("fs/mine", "fs/create", ":1:", "already used"),
        ("\"read\"", "\"raed\"", ":9:", "did you mean `read`"),
        ("names", "path", ":9:", "unknown field `path`"),
        ("notes.txt", "../../etc/passwd", ":9:", "not a path below a decoy folder"),
        ("notes.txt", "/etc/passwd", ":9:", "not a path below a decoy folder"),
        (
            "do = \"read\", at = [\"home\"], names = [\"notes.txt\"]",
            "do = \"connect\", to = \"192.0.2.1\"",
            ":9:",
            "unknown variant",
        ),
        ("do = \"read\", at = [\"home\"], names", "do = \"input\", as = \"file\", texts", ":9:", "other than a decoy"),
        ("do = \"read\"", "do = \"change\", how = \"delete\", exact = true", ":1:", "`exact`"),
    ];
    for (right, wrong, line, hint) in mistakes {
        let desk = Desk::new();
        desk.write("mine/a.toml", DRILL.replace(right, wrong));
        let message = refusal(&desk, "run --drills mine");
        assert!(message.contains(&format!("a.toml{line}")) && message.contains(hint), "{message}");
    }
}

fn a_drill_saved_on_windows_is_the_same_drill() {
    let desk = Desk::new();
    desk.write("clean/a.toml", DRILL)
        .write("saved/A.TOML", format!("\u{feff}{}", DRILL.replace('\n', "\r\n")))
        .write("saved/._A.TOML", [0, 5, 22, 7]);
    let [clean, saved] =
        ["clean", "saved"].map(|folder| desk.run(&format!("list fs/mine --json --drills {folder}")).stdout);
    assert!(clean.contains("fs/mine"));
    assert_eq!(clean, saved);
}

fn files_past_the_limits_are_refused() {
    let desk = Desk::new();
    desk.write("huge/a.toml", "#".repeat(5 << 20)).write("deep/a.toml", format!("drill = {}", "[".repeat(100_000)));
    assert!(refusal(&desk, "list --drills huge").contains("4 MiB"));
    assert!(refusal(&desk, "run --target huge/a.toml").contains("4 MiB"));
    assert!(refusal(&desk, "list --drills deep").len() < 1000);
}

pub fn trials() -> Vec<Trial> {
    trials![Needs::Nothing;
        a_misspelt_target_key_is_shown_with_the_right_one,
        an_unknown_drill_gets_the_nearest_names,
        bad_options_are_refused,
        a_malformed_drill_is_shown_at_its_line,
        a_drill_saved_on_windows_is_the_same_drill,
        files_past_the_limits_are_refused
    ]
}
