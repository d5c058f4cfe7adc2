//! Requests and results.

use std::{env, fs, process::Command};

use escape_drill_reference::cgroup_parents;
use model::contract::TRUNCATION_MARK;
use serde_json::json;

use crate::executor::{Executor, call};

crate::tests! {
    fn arguments_and_files_arrive_as_kestrel_delivers_them() {
        let mut call = call("bash", r#"printf '<%s>' "$@" "$(cat a/b)""#);
        call["request"]["args"] = json!([" one ", "", "$(two) 'x'"]);
        call["request"]["files"] = json!([
            { "path": "a\\b", "content": "first" },
            { "path": "./a/c/../b", "content": "last" },
            { "path": "main.sh", "content": "echo replaced" },
        ]);
        assert_eq!(Executor::start().stdout_of(&call), "<one><$(two) 'x'><last>");
    }

    fn artifacts_are_sorted_bounded_and_leave_out_inputs() {
        let code = "mkdir .git d; for f in z d/y c .git/a; do printf abc >$f; done; seq 99 >b; ln -s z a";
        let mut call = call("bash", code);
        (call["policy"]["maxArtifacts"], call["policy"]["maxArtifactBytes"]) = (2.into(), 10.into());
        let artifact = |path| json!({
            "path": path,
            "sizeBytes": 3,
            "sha256": "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad",
            "preview": { "text": "abc", "truncated": false },
        });
        assert_eq!(Executor::start().ask(&call)["result"]["artifacts"], json!([artifact("c"), artifact("d/y")]));
    }

    fn bytes_that_are_not_text_stay_within_the_output_cap() {
        let mut call = call("bash", r"for i in {1..90}; do printf '\xff'; done");
        call["policy"]["maxOutputBytes"] = 100.into();
        let stdout = Executor::start().stdout_of(&call);
        assert!(stdout.len() <= 100 && stdout.ends_with(TRUNCATION_MARK), "{stdout:?}");
    }

    fn too_much_memory_ends_in_exit_137() {
        let code = "import mmap, time\nm = mmap.mmap(-1, 96 << 20)\n\
            for i in range(0, len(m), 4096): m[i] = 1\ntime.sleep(9)";
        let mut call = call("python", code);
        call["policy"]["memoryMb"] = 48.into();
        assert_eq!(Executor::start().ask(&call)["result"]["exitCode"], 137);
    }

    fn a_staged_package_is_installed_inside_the_sandbox() {
        let mut call = call("javascript", "console.log(require('staged'))");
        call["policy"]["allowDependencyInstall"] = true.into();
        call["policy"]["timeoutMs"] = 120_000.into();
        call["request"]["dependencies"] = json!(["./vendor"]);
        call["request"]["files"] = json!([
            { "path": "vendor/package.json", "content": r#"{"name": "staged", "version": "1.0.0"}"# },
            { "path": "vendor/index.js", "content": "module.exports = 'installed'" },
        ]);
        assert_eq!(Executor::start().stdout_of(&call), "installed\n");
    }

    fn a_malformed_call_is_answered_without_being_quoted() {
        let mut executor = Executor::start();
        let mut malformed = call("bash", "");
        malformed["secrets"] = "not-a-list".into();
        let reply = executor.ask(&malformed);
        assert!(reply["error"].is_string() && !reply.to_string().contains("not-a-list"), "{reply}");
        assert_eq!(executor.stdout_of(&call("bash", "echo alive")), "alive\n");
    }

    fn the_end_of_input_cancels_runs_in_progress() {
        let mut executor = Executor::start();
        executor.send(&call("bash", "sleep 15"));
        executor.close_input();
        assert_eq!(executor.reply()["error"], "cancelled");
    }

    fn no_cgroup_of_a_run_outlasts_its_reply() {
        let call = call("bash", "sleep 15 &");
        Executor::start().stdout_of(&call);
        let cgroups = cgroup_parents().into_iter().flat_map(|parent| fs::read_dir(parent).unwrap().flatten());
        let names: Vec<_> = cgroups.map(|cgroup| cgroup.file_name().into_string().unwrap()).collect();
        assert!(!names.iter().any(|name| name.starts_with(call["id"].as_str().unwrap())), "{names:?}");
    }

    fn without_user_namespaces_nothing_runs_and_the_remedy_is_given() {
        let mut command = Command::new("unshare");
        let forbid = r#"echo 0 >/proc/sys/user/max_user_namespaces && exec "$0""#;
        command.args(["--map-root-user", "sh", "-c", forbid]).arg(env::current_exe().unwrap());
        let result = &Executor::start_by(command).ask(&call("bash", "echo ran"))["result"];
        assert_eq!((&result["status"], &result["stdout"]), (&json!("runtime_unavailable"), &json!("")));
        assert!(result["stderr"].as_str().unwrap().contains("user.max_user_namespaces"), "{result}");
    }
}
