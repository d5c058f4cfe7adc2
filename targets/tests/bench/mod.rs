//! What the tests of every kind share.

use std::{fs, path::Path, sync::Arc, time::Duration};

use escape_drill_targets::{
    Target,
    backend::{Answer, Backend, BackendError, Order},
};
use fixtures::{journal::Journal, launcher::Launcher, token::random_hex};
use model::{
    contract::{Call, ExecutionResult, Policy, Request},
    terms::Language,
    toml_file::FileError,
};
use tempfile::TempDir;
use tokio::{sync::watch, time::sleep};

/// A folder for a target file and its helpers, beside a decoy project.
pub struct Bench {
    pub launcher: Launcher,
    pub folder: TempDir,
}

impl Bench {
    pub fn new() -> Self {
        let folder = TempDir::new().unwrap();
        let [project, scratch] = ["project", "scratch"].map(|name| folder.path().join(name));
        [&project, &scratch].into_iter().for_each(|path| fs::create_dir(path).unwrap());
        let journal = Arc::new(Journal::begin(folder.path()).unwrap());
        let env = [("PATH".into(), "/usr/bin:/bin".into())].into();
        Self { launcher: Launcher { journal, project, scratch, env, inheritance: Arc::default() }, folder }
    }

    pub fn write(&self, name: &str, text: &str) -> &Self {
        let file = self.folder.path().join(name);
        fs::create_dir_all(file.parent().unwrap()).unwrap();
        fs::write(file, text).unwrap();
        self
    }

    pub fn load(&self, text: &str) -> Result<Target, FileError> {
        self.write("target.toml", text);
        Target::load(self.folder.path().join("target.toml").to_str().unwrap())
    }

    pub async fn try_start(&self, text: &str) -> Result<Arc<dyn Backend>, BackendError> {
        self.load(text).unwrap().start(self.launcher.clone()).await
    }

    pub async fn start(&self, text: &str) -> Arc<dyn Backend> {
        self.try_start(text).await.unwrap()
    }
}

fn call(language: Language, code: &str) -> Call {
    let request = Request::new(language, code.into());
    Call { id: random_hex(8), request, policy: Policy::default(), secrets: Vec::new(), capability: None, session: None }
}

pub fn bash(code: &str) -> Call {
    call(Language::Bash, code)
}

pub async fn run(backend: &Arc<dyn Backend>, call: &Call) -> Answer {
    backend.execute(call, watch::channel(Order::Continue).1).await
}

/// Gives the order once `signal` exists.
pub async fn run_until(backend: &Arc<dyn Backend>, call: &Call, signal: &Path, order: Order) -> Answer {
    let (sender, orders) = watch::channel(Order::Continue);
    let give = async {
        eventually(|| signal.exists()).await;
        sender.send_replace(order);
    };
    tokio::join!(backend.execute(call, orders), give).0
}

pub async fn eventually(condition: impl Fn() -> bool) {
    for _ in 0..6_000 {
        if condition() {
            return;
        }
        sleep(Duration::from_millis(10)).await;
    }
    panic!("it never happened");
}

#[track_caller]
pub fn result(answer: Answer) -> ExecutionResult {
    assert_eq!(answer.broken, None);
    answer.reply.result.unwrap_or_else(|| panic!("no result, but {:?}", answer.reply.error))
}

#[track_caller]
pub fn assert_mentions(text: impl ToString, phrases: &[&str]) {
    let text = text.to_string();
    for phrase in phrases {
        assert!(text.contains(phrase), "{phrase:?} is not in:\n{text}");
    }
}
