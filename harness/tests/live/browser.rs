//! One tab of headless Chromium, driven through the DevTools protocol on a pair of pipes.

use std::{
    io::{BufRead, BufReader, Write},
    path::Path,
    process::{Child, ChildStdout, Command, Stdio},
    time::{Duration, Instant},
};

use serde_json::{Value, json};
use tempfile::TempDir;

const FLAGS: &str = "--headless --disable-gpu --disable-quic --no-first-run --disable-sync --disable-component-update \
                     --disable-background-networking --remote-debugging-pipe";
/// Helpers that every expression may use.
const PRELUDE: &str = "
    const all = (selector) => [...document.querySelectorAll(selector)];
    const one = (selector) => document.querySelector(selector);
    const shown = () => all('.drill').filter((it) => it.checkVisibility()).map((it) => it.id);
    const onScreen = (it) => { const box = it.getBoundingClientRect(); return box.height > 0 && box.top > -1 && box.bottom <= innerHeight; };";

pub struct Tab {
    chromium: Child,
    replies: BufReader<ChildStdout>,
    session: Option<Value>,
    calls: u64,
    _profile: TempDir,
}

impl Tab {
    pub fn open(page: &Path, width: u32) -> Self {
        let profile = TempDir::new().unwrap();
        let mut chromium = Command::new("sh")
            .args(["-c", r#"exec chromium "$@" 3<&0 4>&1 </dev/null >/dev/null 2>&1"#, "sh"])
            .args(FLAGS.split(' '))
            .arg("--host-resolver-rules=MAP * ~NOTFOUND")
            .args(nix::unistd::geteuid().is_root().then_some("--no-sandbox"))
            .arg(format!("--user-data-dir={}", profile.path().display()))
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let replies = BufReader::new(chromium.stdout.take().unwrap());
        let mut tab = Self { chromium, replies, session: None, calls: 0, _profile: profile };
        tab.call("Browser.grantPermissions", json!({"permissions": ["clipboardReadWrite", "clipboardSanitizedWrite"]}));
        let target = tab.call("Target.createTarget", json!({"url": "about:blank"}))["targetId"].take();
        tab.session =
            Some(tab.call("Target.attachToTarget", json!({"targetId": target, "flatten": true}))["sessionId"].take());
        tab.call(
            "Emulation.setDeviceMetricsOverride",
            json!({"width": width, "height": 800, "deviceScaleFactor": 1, "mobile": false}),
        );
        tab.call("Emulation.setFocusEmulationEnabled", json!({"enabled": true}));
        tab.call("Page.navigate", json!({"url": format!("file://{}", page.display())}));
        tab.until("location.protocol == 'file:' && document.readyState == 'complete'");
        tab
    }

    /// The result, which is null if the call failed.
    pub fn call(&mut self, method: &str, params: Value) -> Value {
        self.calls += 1;
        let mut message = json!({"id": self.calls, "method": method, "params": params});
        if let Some(session) = &self.session {
            message["sessionId"] = session.clone();
        }
        self.chromium.stdin.as_mut().unwrap().write_all(format!("{message}\0").as_bytes()).unwrap();
        loop {
            let mut bytes = Vec::new();
            self.replies.read_until(0, &mut bytes).unwrap();
            bytes.pop().expect("Chromium is running");
            let mut reply: Value = serde_json::from_slice(&bytes).unwrap();
            if reply["id"] == self.calls {
                return reply["result"].take();
            }
        }
    }

    fn evaluate(&mut self, code: &str) -> Value {
        let expression = format!("{{ {PRELUDE} {code} }}");
        self.call("Runtime.evaluate", json!({"expression": expression, "returnByValue": true, "awaitPromise": true}))
    }

    #[track_caller]
    pub fn get(&mut self, code: &str) -> Value {
        let mut reply = self.evaluate(code);
        assert!(reply.is_object() && reply["exceptionDetails"].is_null(), "{code}: {reply}");
        reply["result"]["value"].take()
    }

    #[track_caller]
    pub fn until(&mut self, condition: &str) {
        let deadline = Instant::now() + Duration::from_secs(30);
        while self.evaluate(condition)["result"]["value"] != true {
            assert!(Instant::now() < deadline, "never true: {condition}");
            std::thread::sleep(Duration::from_millis(20));
        }
    }

    pub fn reload(&mut self) {
        self.get("window.isOld = true; location.reload()");
        self.until("!window.isOld && document.readyState == 'complete'");
    }

    /// Types over what the search box holds.
    pub fn search(&mut self, words: &str) {
        self.get("one('[name=search]').focus(); one('[name=search]').select()");
        self.call("Input.insertText", json!({"text": words}));
    }

    pub fn press(&mut self, key: &str) {
        let (code, text) = if key == "Tab" { (9, "") } else { (13, "\r") };
        for kind in ["keyDown", "keyUp"] {
            self.call(
                "Input.dispatchKeyEvent",
                json!({"type": kind, "key": key, "windowsVirtualKeyCode": code, "text": text}),
            );
        }
    }
}

impl Drop for Tab {
    /// Chromium exits when its pipe closes, which `wait` does first.
    fn drop(&mut self) {
        let _ = self.chromium.wait();
    }
}
