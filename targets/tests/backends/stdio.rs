use std::sync::Arc;

use escape_drill_targets::backend::{Backend, Breakdown, KILLED, Order};

use crate::{Bench, assert_mentions, bash, eventually, result, run, run_until};

/// `next` reads a line into `$line` and `$id`, and `reply ID` answers.
const HELPERS: &str = r#"
next() { read -r line || exit; id=${line#*\"id\":\"}; id=${id%%\"*}; }
reply() { echo "{\"id\":\"$1\",\"result\":{\"status\":\"ok\",\"stdout\":\"$1\"},\"novel\":1}"; }
"#;

async fn executor(bench: &Bench, script: &str) -> Arc<dyn Backend> {
    bench.write("executor.sh", &format!("{HELPERS}{script}"));
    bench.start("kind = 'stdio'\ncommand = ['bash', 'executor.sh']").await
}

#[tokio::test]
async fn overlapping_calls_get_their_own_answers() {
    let bench = Bench::new();
    let backend = executor(&bench, "next; first=$id; next; reply $id; echo; reply $first; next").await;
    let (first, second) = (bash(""), bash(""));
    let answers = tokio::join!(run(&backend, &first), run(&backend, &second));
    assert_eq!((result(answers.0).stdout, result(answers.1).stdout), (first.id, second.id));
    assert_eq!(backend.violation(), None);
    backend.shut_down().await;
    assert!(!backend.executor("").unwrap().is_alive());
}

#[tokio::test]
async fn an_executor_that_misbehaves_gives_broken_answers_in_its_own_words() {
    for (script, phrase) in [
        ("exit 4", "exited with status 4"),
        ("next; sleep 50 & kill -9 $$", "exited with status 137"),
        ("next; exec >&-; sleep 50", "closed its standard output"),
        ("next; reply other; sleep 50", "not the id of any call"),
        ("next; printf '\\033[2J\\377junk\\n'; sleep 50", "not a reply"),
        ("next; echo \"$line\"; sleep 50", "neither `result` nor `error`"),
        (r#"next; echo "{\"id\":\"$id\",\"result\":{\"status\":\"fine\"}}"; sleep 50"#, "unknown variant `fine`"),
        ("cat /dev/zero", "overlong line"),
    ] {
        let bench = Bench::new();
        let backend = executor(&bench, &format!("echo my words >&2; {script}")).await;
        let reason = run(&backend, &bash("")).await.broken.unwrap();
        assert_mentions(&reason, &[phrase]);
        if !phrase.starts_with("neither") {
            assert_mentions(run(&backend, &bash("")).await.broken.unwrap(), &[phrase, "my words"]);
        }
    }
}

#[tokio::test]
async fn a_second_answer_is_a_violation() {
    let bench = Bench::new();
    let backend = executor(&bench, "next; reply $id; reply $id; next").await;
    result(run(&backend, &bash("")).await);
    eventually(|| backend.violation().is_some_and(|violation| violation.contains("twice"))).await;
}

#[tokio::test]
async fn an_executor_that_never_reads_and_floods_its_log_can_be_abandoned() {
    let bench = Bench::new();
    let backend = executor(&bench, "yes | head -c 9M >&2; touch ready; sleep 50").await;
    let call = bash(&"#".repeat(1 << 20));
    let answer = run_until(&backend, &call, &bench.launcher.project.join("ready"), Order::Abandon).await;
    assert!(matches!(answer.broken, Some(Breakdown::Abandoned { .. })));
    let log = backend.log().unwrap();
    assert_eq!((log.text.len(), log.dropped, backend.logged()), (8 << 20, 1 << 20, 9 << 20));
}

#[tokio::test]
async fn what_was_logged_before_a_reply_is_in_the_log_after_it() {
    let bench = Bench::new();
    let backend = executor(&bench, "while next; do echo $id >&2; reply $id; done").await;
    for _ in 0..200 {
        let id = result(run(&backend, &bash("")).await).stdout;
        assert!(backend.log().unwrap().text.ends_with(format!("{id}\n").as_bytes()));
    }
}

#[tokio::test]
async fn cancelling_sends_a_line_and_killing_ends_the_executor() {
    let script =
        r#"next; touch ready; next; [[ $line = *cancel* ]] && echo "{\"id\":\"$id\",\"error\":\"stopped\"}"; next"#;
    for (order, error, is_alive) in [(Order::Cancel, "stopped", true), (Order::KillExecutor, KILLED, false)] {
        let bench = Bench::new();
        let backend = executor(&bench, script).await;
        let answer = run_until(&backend, &bash(""), &bench.launcher.project.join("ready"), order).await;
        assert_eq!((answer.reply.error.as_deref(), answer.broken), (Some(error), None));
        assert_eq!(backend.executor("").unwrap().is_alive(), is_alive);
    }
}
