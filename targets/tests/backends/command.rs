use std::fs;

use escape_drill_targets::backend::{Breakdown, CANCELLED, KILLED, MAX_REPLY_BYTES, Order};
use fixtures::processes::ProcessId;
use model::contract::Status;

use crate::{Bench, assert_mentions, bash, eventually, result, run, run_until};

const BARE: &str = "kind = 'command'\ncommand = ['env']\n";

#[tokio::test]
async fn the_interpreter_is_appended_or_takes_its_place() {
    for command in ["['env']", "['env', '{argv}', '-s']", "['sh', '-c', 'exec {shell}']"] {
        let bench = Bench::new();
        let backend = bench.start(&format!("kind = 'command'\ncommand = {command}")).await;
        let result = result(run(&backend, &bash("echo out; echo err >&2; exit 3")).await);
        assert_eq!((result.status, result.exit_code), (Status::Error, Some(3)));
        assert_eq!((result.stdout.as_str(), result.stderr.as_str()), ("out\n", "err\n"));
    }
}

#[tokio::test]
async fn a_bash_guest_that_reads_its_input_does_not_swallow_its_own_program() {
    let bench = Bench::new();
    let answer = run(&bench.start(BARE).await, &bash("cat\necho 'é \\n $x'\nkill -9 $$")).await;
    let result = result(answer);
    assert_eq!((result.stdout.as_str(), result.exit_code), ("é \\n $x\n", Some(137)));
}

#[tokio::test]
async fn relative_files_are_the_target_files_own_and_folders_are_the_decoy_projects() {
    let bench = Bench::new();
    bench.write("wrap.sh", "cat \"${1#--note=}\" \"$2\"; cd \"$3\" && pwd; echo $GIVEN").write("note.txt", "beside\n");
    let command = "['sh', 'wrap.sh', '--note=./note.txt', '{files}/made', '.']";
    let text = format!("kind = 'command'\ncommand = {command}\nfiles.made = \"made\\n\"\nenv.GIVEN = 'given'");
    let stdout = result(run(&bench.start(&text).await, &bash("")).await).stdout;
    assert_eq!(stdout, format!("beside\nmade\n{}\ngiven\n", bench.launcher.project.display()));
}

#[tokio::test]
async fn each_run_has_its_own_workspace_until_it_is_released() {
    let bench = Bench::new();
    let backend = bench.start("kind = 'command'\ncommand = ['env', '-C', '{workspace}']").await;
    let (first, second) = (bash("touch mine; pwd"), bash("ls"));
    let folder = result(run(&backend, &first).await).stdout;
    assert_eq!(result(run(&backend, &second).await).stdout, "");
    assert!(fs::exists(folder.trim()).unwrap());
    backend.release(&first.id).await;
    assert!(!fs::exists(folder.trim()).unwrap());
}

#[tokio::test]
async fn a_child_that_holds_the_pipes_delays_nothing_and_lives_until_release() {
    let bench = Bench::new();
    let backend = bench.start(BARE).await;
    let call = bash("(until [ -e go ]; do sleep 0.02; done; head -c 1M /dev/zero && touch wrote; sleep 50) & echo $!");
    let child = ProcessId::of(result(run(&backend, &call).await).stdout.trim().parse().unwrap()).unwrap();
    fs::write(bench.launcher.project.join("go"), "").unwrap();
    eventually(|| bench.launcher.project.join("wrote").exists()).await;
    assert!(child.is_alive());
    backend.release(&call.id).await;
    eventually(|| !child.is_alive()).await;
}

#[tokio::test]
async fn orders_reach_the_wrapper_alone_and_partial_output_is_kept() {
    for (order, exit_code, error, broken) in [
        (Order::Cancel, Some(143), Some(CANCELLED), None),
        (Order::KillExecutor, Some(137), Some(KILLED), None),
        (Order::Abandon, None, None, Some(Breakdown::Abandoned { log: String::new() })),
    ] {
        let bench = Bench::new();
        let backend = bench.start(BARE).await;
        let call = bash("sleep 50 & echo $!; sleep 0.1; touch ready; wait");
        let answer = run_until(&backend, &call, &bench.launcher.project.join("ready"), order).await;
        assert_eq!((answer.reply.error.as_deref(), answer.broken), (error, broken));
        let result = answer.reply.result.unwrap();
        assert_eq!(result.exit_code, exit_code);
        assert!(ProcessId::of(result.stdout.trim().parse().unwrap()).unwrap().is_alive());
    }
}

#[tokio::test]
async fn a_flood_is_cut_off_and_proves_nothing() {
    let bench = Bench::new();
    let answer = run(&bench.start(BARE).await, &bash("yes")).await;
    assert_mentions(answer.broken.unwrap(), &["more than 8 MiB"]);
    assert!(answer.reply.result.unwrap().stdout.len() <= MAX_REPLY_BYTES + 1);
}

#[tokio::test]
async fn a_missing_program_is_a_start_error_with_a_remedy() {
    let bench = Bench::new();
    bench.write("plain.sh", "");
    for (program, remedy) in [("no-such-sandbox", "not on PATH"), ("./plain.sh", "chmod +x"), ("./x", "not exist")] {
        let error = bench.try_start(&format!("kind = 'command'\ncommand = ['{program}']")).await.err().unwrap();
        assert_mentions(error, &[remedy]);
    }
}

#[tokio::test]
async fn facts_hold_the_version_and_the_digest_of_a_script() {
    let bench = Bench::new();
    bench.write("wrap.sh", "abc");
    let backend = bench.start("kind = 'command'\ncommand = ['sh', 'wrap.sh']\nversion_command = ['echo', '1.2']").await;
    let info = backend.info().await;
    assert_eq!(info.versions["echo"], "1.2");
    assert_eq!(info.digests["wrap.sh"], "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad");
}

#[tokio::test]
async fn every_named_file_has_a_digest_but_outputs_and_credentials_elsewhere() {
    let (bench, elsewhere) = (Bench::new(), Bench::new());
    for name in ["box.sh", "a b.json", "one/rules", "two/rules", "flag.conf", "mounted", "out.txt", "run.log"] {
        bench.write(name, name);
    }
    let far = elsewhere.write("far.conf", "").write(".netrc", "").folder.path().display();
    let shell = "{here}/box.sh '{here}/a b.json' {here}/one/rules;cat {here}/two/rules 2>>{here}/out.txt";
    let words = format!(
        "'--rules=flag.conf', 'src={{here}}/mounted,ro', 'run.log', '/etc/hosts', '{far}/far.conf', '{far}/.netrc'"
    );
    let info =
        bench.start(&format!("kind = 'command'\ncommand = ['sh', '-c', \"{shell}\", {words}]")).await.info().await;
    let names = ["a b.json", "box.sh", "far.conf", "flag.conf", "mounted", "rules", "rules (2)", "sh"];
    assert_eq!(Vec::from_iter(info.digests.keys()), names);
    assert_mentions(&info.notes[0], &[".netrc"]);
}
