//! Docker and Podman as witnesses, under `ci/with-backends`.

use std::{
    process::Command,
    time::{Duration, SystemTime},
};

use escape_drill_targets::backend::{BackendError, EngineObject};
use fixtures::token::random_hex;

use crate::{Bench, bash, result, run};

const IMAGE: &str = "docker.io/library/python:3.12-alpine";

fn ask(engine: &str, words: &str) -> String {
    let output = Command::new(engine).args(words.split_whitespace()).output().unwrap();
    assert!(output.status.success(), "{words}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap().trim().into()
}

pub async fn tells_what_was_made_for_a_container(name: &str) {
    let [old, new, network] = [(); 3].map(|()| format!("test-{}", random_hex(4)));
    ask(name, &format!("volume create {old}"));
    tokio::time::sleep(Duration::from_millis(1_100)).await;
    let since = SystemTime::now();
    ask(name, &format!("network create {network}"));
    let flags = format!("'-v', '{old}:/old', '-v', '{new}:/new', '-v', '/anonymous', '--network={network}'");
    let bench = Bench::new();
    let text =
        format!("kind = 'container'\nengine = '{name}'\nimage = '{IMAGE}'\nrun_args = [{flags}]\npass_env = ['PATH']");
    let backend = bench.start(&text).await;
    let (engine, call) = (backend.engine().unwrap(), bash("touch /old/written; echo kept"));
    assert_eq!(result(run(&backend, &call).await).stdout, "kept\n");

    let container = engine.containers(&call.id).await.unwrap().remove(0);
    assert_eq!(engine.logs(&container).await.unwrap(), "kept\n");
    let made = engine.made_for(&container, since).await.unwrap();
    let named = [EngineObject::Volume(new.clone()), EngineObject::Network(network.clone())];
    assert!(made.len() == 3 && named.iter().all(|object| made.contains(object)), "{made:?}");
    assert_eq!(engine.existing(&made).await.unwrap(), made);

    assert_eq!(bench.launcher.journal.undo(), [""; 0]);
    assert!(engine.container(&container.id).await.unwrap().is_none());
    assert_eq!(engine.existing(&made).await.unwrap(), named);
    ask(name, &format!("volume rm {old} {new}"));
    ask(name, &format!("network rm {network}"));
    assert_eq!(engine.existing(&made).await.unwrap(), []);
}

pub async fn is_found_behind_a_wrapper(name: &str) {
    let id = ask(name, &format!("run --detach --stop-signal KILL --publish 127.0.0.1::80 {IMAGE} sleep 60"));
    let bench = Bench::new();
    let variables = "['PATH', 'DOCKER_HOST', 'CONTAINERS_CONF', 'CONTAINERS_STORAGE_CONF']";
    let target = bench.load(&format!("kind = 'command'\ncommand = ['env']\npass_env = {variables}")).unwrap();
    assert!(target.find_engine(&id[..4], &bench.launcher).await.is_none());
    assert!(target.find_engine(&random_hex(32), &bench.launcher).await.is_none());

    let engine = target.find_engine(&id, &bench.launcher).await.unwrap();
    let container = engine.container(&id).await.unwrap().unwrap();
    assert!(container.running && container.published[0].guest_port == 80, "{container:?}");
    assert_eq!(container.published[0].host.to_string(), ask(name, &format!("port {id} 80")));
    assert_eq!(engine.made_for(&container, SystemTime::UNIX_EPOCH).await.unwrap(), []);
    assert_eq!(engine.containers("any").await.unwrap_err(), BackendError::ForeignEngine);
    drop(bench);
    // It is still there to remove: the harness did not take it for its own.
    ask(name, &format!("container inspect {id}"));
    ask(name, &format!("rm --force {id}"));
}
