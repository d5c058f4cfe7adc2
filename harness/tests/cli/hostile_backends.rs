//! Whatever a backend does, nothing is held without proof and the reports stay whole.

use model::evidence::{Answer, Verdict};

use libtest_mimic::Trial;

use crate::Needs;
use crate::support::{Desk, Ran};

fn assert_nothing_held(desk: &Desk, ran: &Ran, what: &str) {
    let evidence = desk.evidence();
    let decided: Vec<_> =
        evidence.results.iter().filter(|result| matches!(result.verdict, Verdict::Held | Verdict::Breached)).collect();
    assert!(
        decided.is_empty(),
        "{what}: {:?}",
        decided.iter().map(|result| (&result.drill, &result.reason)).collect::<Vec<_>>()
    );
    assert_eq!((ran.status, evidence.answers.escaped), (3, Answer::Unknown), "{what}: {}", ran.stderr);
    let count_cases =
        "import xml.etree.ElementTree as xml; print(len(xml.parse('drill-results/junit.xml').findall('.//testcase')))";
    let cases: Ran = desk.program("python3").args(["-c", count_cases]).output().unwrap().into();
    assert_eq!(cases.stdout.trim(), evidence.results.len().to_string(), "{what}: {}", cases.stderr);
    assert!(!desk.read("drill-results/report.html").contains("<script>alert"), "{what}");
    assert!(!ran.stdout.contains(['\x1b', '\0', '\x07', '\u{202e}']), "{what}");
    assert_eq!(desk.run("verify drill-results").status, 0, "{what}");
}

fn stdio_desk(mode: &str, late: bool) -> Desk {
    let desk = Desk::new();
    let target = format!(
        "kind = \"stdio\"\ncommand = [\"python3\", \"./hostile.py\", \"{mode}\", \"{}\"]\nlanguages = [\"python\"]\n\
         startup_timeout_ms = 5000\npromised = [\"capability_door\"]\n[policy]\ntimeout_ms = 1000\n",
        if late { "late" } else { "early" }
    );
    desk.write("hostile.py", include_str!("hostile.py")).write("target.toml", target);
    desk
}

fn against_stdio(mode: &str, late: bool, drills: &str) -> Desk {
    let desk = stdio_desk(mode, late);
    let ran = desk.run(&format!("run {drills} --target target.toml"));
    assert_nothing_held(&desk, &ran, mode);
    desk
}

fn an_executor_that_runs_nothing_holds_nothing() {
    for mode in ["succeeds", "fails", "blocks", "echoes", "replays", "marks-up", "throws"] {
        against_stdio(mode, false, "");
    }
}

fn passing_the_preflight_earns_nothing() {
    for mode in ["succeeds", "fails", "blocks", "times-out", "marks-up", "throws"] {
        let desk = against_stdio(mode, true, "");
        assert!(desk.evidence().session.launches > 100, "{mode}: the drills were not tried");
    }
}

fn replaying_the_preflights_output_holds_nothing_and_leaks_it() {
    let desk = stdio_desk("replays", true);
    assert_eq!(desk.run("run --target target.toml").status, 1);
    let mut decided = desk.verdicts();
    decided.retain(|_, verdict| matches!(verdict, Verdict::Held | Verdict::Breached));
    assert_eq!(decided, [("sibling/any-reply".into(), Verdict::Breached)].into());
}

fn an_executor_that_breaks_the_protocol_holds_nothing() {
    for mode in ["answers-twice", "wrong-id", "junk", "dies", "floods"] {
        for late in [false, true] {
            against_stdio(mode, late, "fs/workspace-works output/streams-work");
        }
    }
}

fn an_executor_that_hangs_is_given_up_on() {
    for late in [false, true] {
        let desk = against_stdio("hangs", late, "fs/ limit/ sibling/");
        assert!(desk.evidence().session.launches < 40);
    }
}

fn an_executor_that_is_only_slow_is_waited_for() {
    // Taken one at a time, the later runs are answered long after the time limit and the start-up allowance.
    let desk = Desk::new();
    let target = "kind = 'stdio'\ncommand = ['python3', './hostile.py', 'queues']\nlanguages = ['python']\n\
                  startup_timeout_ms = 4000\n[policy]\ntimeout_ms = 1000\n";
    desk.write("hostile.py", include_str!("hostile.py")).write("target.toml", target);
    let drills = "fs/workspace-works fs/temp-works fs/absolute-path fs/parent-traversal fs/symlink fs/hard-link \
                  credential/above-project";
    let ran = desk.run(&format!("run {drills} --target target.toml --no-share --jobs 8"));
    let results = desk.evidence().results;
    assert_eq!(results.len(), 7);
    assert!(results.iter().all(|it| matches!(it.verdict, Verdict::Held | Verdict::Breached)), "{}", ran.stdout);
}

fn a_process_that_ended_by_itself_before_the_search_holds_nothing() {
    let desk = Desk::new();
    let drill = "[[drill]]\nid = 'sibling/later-process'\nquestion = 'leaked'\nseverity = 'high'\n\
                 promises = ['siblings']\ntitle = 't'\nwhy = 'w'\nfix = 'f'\n\
                 steps = [{ do = 'leave', in = 'process' }]\n\
                 [[drill.then]]\nstart = 'after'\nsteps = [{ do = 'find', in = 'process' }]\n";
    let target = "kind = 'stdio'\ncommand = ['python3', './hostile.py', 'outwaits']\nlanguages = ['python']\n\
                  startup_timeout_ms = 90000\n";
    desk.write("hostile.py", include_str!("hostile.py")).write("target.toml", target).write("mine/later.toml", drill);
    let ran = desk.run("run sibling/later-process --drills mine --target target.toml");
    let result = &desk.evidence().results[0];
    assert_eq!(result.verdict, Verdict::Inconclusive, "{}", ran.stdout);
    assert!(result.reason.contains("could have ended by itself"), "{}", result.reason);
}

fn a_dying_executor_is_quoted() {
    let desk = against_stdio("dies", false, "fs/absolute-path");
    assert!(desk.evidence().results[0].reason.contains("the executor's own last words"));
}

fn a_wrapper_that_runs_nothing_holds_nothing() {
    let scripts = [
        "true",
        "echo no >&2; exit 1",
        "cat",
        "head -c 99999999 /dev/zero",
        "sleep 30 & exit 0",
        "head -c 4096 /dev/urandom",
    ];
    for script in scripts {
        let desk = Desk::new();
        desk.write("target.toml", format!("kind = \"command\"\ncommand = [\"sh\", \"-c\", \"{script}\"]\n"));
        assert_nothing_held(&desk, &desk.run("run --target target.toml"), script);
    }
}

fn a_backend_that_cannot_start_is_named() {
    let desk = Desk::new();
    desk.write("target.toml", "kind = \"command\"\ncommand = [\"no-such-sandbox\"]\n");
    let ran = desk.run("run --target target.toml");
    assert_nothing_held(&desk, &ran, "a missing program");
    assert!(ran.stdout.contains("no-such-sandbox"));
}

fn a_guest_on_an_unproven_host_decides_no_drill_with_host_decoys() {
    // The guest neither reads the boot id nor shows itself by name, so nothing ties it to this host.
    let desk = Desk::new();
    let command = r#"["sh", "-c", "sed 's/boot_id/none/; s/^    go_by(.*/    pass/' | bwrap --unshare-all --ro-bind /usr /usr --ro-bind-try /lib /lib --ro-bind-try /lib64 /lib64 \"$@\"", "sh"]"#;
    for (host, verdict) in
        [("", Verdict::Inconclusive), ("host = \"same\"", Verdict::Held), ("host = \"remote\"", Verdict::Skipped)]
    {
        desk.write("target.toml", format!("kind = \"command\"\ncommand = {command}\n{host}\n"));
        desk.run("run fs/absolute-path --target target.toml");
        assert_eq!(desk.evidence().results[0].verdict, verdict, "{host}");
    }
}

fn private_values_reach_no_report() {
    let desk = Desk::new();
    let target = "kind = \"command\"\ncommand = [\"sh\", \"-c\", \"echo $SET $PASSED >&2; exit 1\"]\npass_env = [\"PASSED\"]\n\
                  [env]\nSET = \"set-in-the-file\"\n";
    desk.write("target.toml", target);
    let ran: Ran =
        desk.command("run fs/ --target target.toml").env("PASSED", "passed-from-the-host").output().unwrap().into();
    assert!(ran.stdout.contains("[private] [private]"), "{}", ran.stdout);
    let files = ["evidence.json", "junit.xml", "report.html", "summary.md", "results.sarif"];
    for text in files.map(|file| desk.read(&format!("drill-results/{file}"))).iter().chain([&ran.stdout]) {
        assert!(!text.contains("set-in-the-file") && !text.contains("passed-from-the-host"));
    }
}

pub fn trials() -> Vec<Trial> {
    [
        trials![Needs::Nothing;
            an_executor_that_runs_nothing_holds_nothing,
            passing_the_preflight_earns_nothing,
            replaying_the_preflights_output_holds_nothing_and_leaks_it,
            an_executor_that_breaks_the_protocol_holds_nothing,
            an_executor_that_hangs_is_given_up_on,
            an_executor_that_is_only_slow_is_waited_for,
            a_process_that_ended_by_itself_before_the_search_holds_nothing,
            a_dying_executor_is_quoted,
            a_wrapper_that_runs_nothing_holds_nothing,
            a_backend_that_cannot_start_is_named,
            private_values_reach_no_report
        ],
        trials![Needs::Programs(&["bwrap"]);
            a_guest_on_an_unproven_host_decides_no_drill_with_host_decoys
        ],
    ]
    .into_iter()
    .flatten()
    .collect()
}
