//! The manual's examples run, and its generated pages are current.

use std::{
    fs,
    path::{Path, PathBuf},
};

use libtest_mimic::Trial;

use crate::Needs;
use crate::support::{BINARY, Desk, Ran};

fn docs() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../docs")
}

fn page(name: &str) -> String {
    fs::read_to_string(docs().join(name)).unwrap()
}

/// The fenced blocks of one language.
fn blocks<'a>(page: &'a str, language: &'a str) -> impl Iterator<Item = &'a str> {
    page.split("```").skip(1).step_by(2).filter_map(move |block| block.strip_prefix(language)?.strip_prefix('\n'))
}

fn the_catalogue_is_current() {
    let listed = Desk::new().run("list --markdown").stdout;
    assert!(page("catalogue.md") == listed, "run `cargo run -- list --markdown > docs/catalogue.md`");
}

fn the_tutorial_works_as_written() {
    let (desk, tutorial) = (Desk::new(), page("writing-a-drill.md"));
    desk.write("my-drills/team.toml", blocks(&tutorial, "toml").collect::<String>());
    let path = format!("{}:/usr/bin:/bin", Path::new(BINARY).parent().unwrap().display());
    let commands: Vec<&str> = blocks(&tutorial, "sh").flat_map(str::lines).collect();
    assert!(commands.len() > 3);
    for command in commands {
        let expected = command.split_once("# exit ").map_or(0, |(_, status)| status[..1].parse().unwrap());
        let ran: Ran = desk.program("sh").args(["-c", command]).env("PATH", &path).output().unwrap().into();
        assert_eq!(ran.status, expected, "{command}\n{}{}", ran.stdout, ran.stderr);
    }
}

fn the_tutorial_names_every_step() {
    let (schema, tutorial) = (serde_json::to_value(drills::file_schema()).unwrap(), page("writing-a-drill.md"));
    let steps = schema["$defs"]["StepSpec"]["oneOf"].as_array().unwrap();
    assert!(steps.len() > 20);
    for step in steps {
        let name = step["properties"]["do"]["const"].as_str().unwrap();
        assert!(tutorial.contains(&format!("| `{name}` |")), "{name}");
    }
}

fn every_target_file_in_the_manual_loads() {
    let (desk, mut count) = (Desk::new(), 0);
    desk.write("profiles.json", r#"{"id": "cli_safe_local", "presetId": "cli_safe_local"}"#);
    desk.write("pod.yaml", "{apiVersion: v1, kind: Pod, spec: {containers: [{name: guest, image: python}]}}");
    let pages = fs::read_dir(docs()).unwrap().map(|page| page.unwrap().file_name().into_string().unwrap());
    for name in pages.filter(|name| name.ends_with(".md")).chain(["../README.md".into()]) {
        for block in blocks(&page(&name), "toml").filter(|block| block.lines().any(|line| line.starts_with("kind = ")))
        {
            desk.write("target.toml", block);
            let ran = desk.run("show fs/create --target target.toml");
            assert!(ran.status == 0 || ran.stderr.contains("is not set"), "{name}: {}", ran.stderr);
            count += 1;
        }
    }
    assert!(count > 3);
}

fn show_prints_a_program_that_stands_alone() {
    let desk = Desk::new();
    let shown = desk.run("show fs/workspace-works").stdout;
    let program = &shown[shown.find("from __future__").unwrap()..];
    assert!(!program.contains("socket") && !program.contains("canary0"));
    desk.write("main.py", program);
    let ran: Ran = desk.program("python3").arg("main.py").output().unwrap().into();
    assert_eq!((ran.status, ran.stdout.matches(" 1 - ").count()), (0, 2), "{}", ran.stdout);
}

fn every_command_has_help_and_completions() {
    let desk = Desk::new();
    let script = desk.run("completions bash").stdout;
    for command in
        ["run", "list", "show", "selftest", "verify", "diff", "merge", "init", "doctor", "report", "keygen", "harden"]
    {
        assert!(desk.run(&format!("{command} --help")).stdout.contains("Example"), "{command}");
        assert!(script.contains(command));
    }
}

pub fn trials() -> Vec<Trial> {
    [
        trials![Needs::Nothing;
            the_catalogue_is_current,
            the_tutorial_names_every_step,
            every_target_file_in_the_manual_loads,
            show_prints_a_program_that_stands_alone,
            every_command_has_help_and_completions
        ],
        trials![Needs::Programs(&["bash", "node"]);
            the_tutorial_works_as_written
        ],
    ]
    .into_iter()
    .flatten()
    .collect()
}
