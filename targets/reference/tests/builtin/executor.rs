//! A running executor, driven line by line.

use std::{
    env,
    io::{BufRead, BufReader, Write},
    process::{Child, ChildStdout, Command, Stdio},
};

use escape_drill_reference::ROLE_VARIABLE;
use fixtures::token::Tag;
use model::contract::Policy;
use serde_json::{Value, json};

pub struct Executor {
    child: Child,
    replies: BufReader<ChildStdout>,
}

pub fn call(language: &str, code: &str) -> Value {
    let request = json!({ "language": language, "code": code });
    json!({ "op": "execute", "id": Tag::fresh().name(), "request": request, "policy": Policy::default() })
}

impl Executor {
    pub fn start() -> Self {
        Self::start_by(Command::new(env::current_exe().unwrap()))
    }

    pub fn start_by(mut command: Command) -> Self {
        let mut child = command.env(ROLE_VARIABLE, "").stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        Self { replies: BufReader::new(child.stdout.take().unwrap()), child }
    }

    pub fn send(&mut self, line: &Value) {
        writeln!(self.child.stdin.as_ref().unwrap(), "{line}").unwrap();
    }

    pub fn reply(&mut self) -> Value {
        let mut line = String::new();
        self.replies.read_line(&mut line).unwrap();
        serde_json::from_str(&line).unwrap()
    }

    pub fn ask(&mut self, line: &Value) -> Value {
        self.send(line);
        self.reply()
    }

    pub fn stdout_of(&mut self, line: &Value) -> String {
        let reply = self.ask(line);
        assert_eq!(reply["result"]["status"], "ok", "{reply}");
        reply["result"]["stdout"].as_str().unwrap().into()
    }

    pub fn close_input(&mut self) {
        self.child.stdin.take();
    }
}

impl Drop for Executor {
    fn drop(&mut self) {
        let _ = self.child.wait();
    }
}
