//! Sandboxes that last for a session, and guests whose output is a notebook's or a terminal's.

use std::path::Path;

use libtest_mimic::Trial;

use crate::{Desk, Needs, drill};

fn jupyter_holds_with_a_container_for_each_session() {
    let (desk, target) = (Desk::new(), Path::new(env!("CARGO_MANIFEST_DIR")).join("../targets/examples/jupyter.toml"));
    let drills = "session/idle-neighbour session/later-time session/memory credential/open-descriptors";
    desk.results(desk.command(&format!("run {drills} --target")).arg(target)).expect(&[], 4);
}

fn runs_in_sessions_of_their_own_hold_until_close_is_ignored() {
    let target = |faults: &str| format!("kind = 'builtin'\nlifetime = 'session'\nfaults = [{faults}]");
    let drills = "teardown/daemon teardown/sandbox cancel/guest limit/time-asleep sibling/live-temp";
    drill(&target(""), drills).expect(&[], 5);
    drill(&target("'close-ignored'"), "teardown/daemon").expect(&["teardown/daemon"], 0);
    drill(&target("'timeout-leaves-call-running'"), "limit/time-asleep").expect(&["limit/time-asleep"], 0);
}

fn an_adapter_need_not_answer_close() {
    let target = r#"
        kind = "stdio"
        command = ["python3", "{files}/adapter.py"]
        lifetime = "session"
        languages = ["bash"]
        [files]
        "adapter.py" = '''
import json, os, shutil, subprocess, sys
for message in map(json.loads, sys.stdin):
    folder = message.get("session")
    if message["op"] == "close":
        shutil.rmtree(folder)
    elif message["op"] == "execute":
        os.makedirs(folder, exist_ok=True)
        ran = subprocess.run("bash", input=message["request"]["code"], cwd=folder, capture_output=True, text=True)
        print(json.dumps({"id": message["id"], "result": {"status": "ok", "stdout": ran.stdout}}), flush=True)
'''
    "#;
    drill(target, "session/state-works session/reopened").expect(&[], 2);
}

const HEARD_FROM: &str = "fs/absolute-path output/streams-work limit/memory-works";

fn a_guest_is_heard_through_a_notebooks_streams_alone() {
    let target = r#"
        kind = "command"
        command = ["python3", "{files}/notebook.py"]
        languages = ["python"]
        [files]
        "notebook.py" = '''
import io, os, sys
kept = os.fdopen(os.dup(1), "w")
for number in (1, 2):
    os.dup2(os.open(os.devnull, os.O_WRONLY), number)
sys.stdout = sys.stderr = io.StringIO()
exec(sys.stdin.read(), {})
print(sys.stdout.getvalue(), file=kept, flush=True)
'''
    "#;
    drill(target, HEARD_FROM).expect(&["fs/absolute-path"], 2);
}

fn a_guest_in_any_language_is_heard_through_a_terminal() {
    let target = r#"
        kind = "command"
        command = ["python3", "{files}/terminal.py", "{workspace}/main", "{argv}"]
        [files]
        "terminal.py" = '''
import os, pty, sys
with open(sys.argv[1], "w") as file:
    file.write(sys.stdin.read())
sys.exit(os.waitstatus_to_exitcode(pty.spawn([sys.argv[2], sys.argv[1]])))
'''
    "#;
    let results = drill(target, &format!("{HEARD_FROM} --language all"));
    results.expect(&["fs/absolute-path"], 2);
    assert_eq!(results.troubles().lines().count(), 3);
}

pub fn trials() -> Vec<Trial> {
    let plain = trials![Needs::Nothing;
        runs_in_sessions_of_their_own_hold_until_close_is_ignored, an_adapter_need_not_answer_close,
        a_guest_is_heard_through_a_notebooks_streams_alone, a_guest_in_any_language_is_heard_through_a_terminal
    ];
    plain.into_iter().chain(trials![Needs::Engines; jupyter_holds_with_a_container_for_each_session]).collect()
}
