//! `report.html` in headless Chromium.

use std::{env, fs, io::ErrorKind, os::unix::fs::MetadataExt, process::Command};

use serde_json::{Value, json};

use crate::{
    hostile::{PIECES, saying},
    sample::written,
};

#[test]
fn hostile_output_stays_text_and_the_page_works() {
    let dir = written(&saying(&PIECES.concat()));
    let probe = dir.path().join("probe.html");
    fs::write(&probe, include_str!("probe.html")).unwrap();
    let is_root = probe.metadata().unwrap().uid() == 0;
    let launched = Command::new("chromium")
        .args(["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"])
        .args([
            "--disable-background-networking",
            "--disable-component-update",
            "--host-resolver-rules=MAP * ~NOTFOUND",
        ])
        .args(["--allow-file-access-from-files", "--log-level=3", "--dump-dom"])
        .args(is_root.then_some("--no-sandbox"))
        .arg(format!("--user-data-dir={}", dir.path().join("profile").display()))
        .arg(&probe)
        .output();
    let required = env::var("ESCAPE_DRILL_REQUIRE_BACKENDS").is_ok_and(|value| value == "1");
    if !required && launched.as_ref().is_err_and(|error| error.kind() == ErrorKind::NotFound) {
        return eprintln!("skipped: chromium is not on PATH");
    }
    let output = launched.unwrap();
    let dom = String::from_utf8_lossy(&output.stdout);
    let found = dom.split_once("<body>found ").and_then(|(_, rest)| rest.split_once(" end"));
    let (found, _) = found.unwrap_or_else(|| panic!("{dom}\n{}", String::from_utf8_lossy(&output.stderr)));
    assert_eq!(
        serde_json::from_str::<Value>(found).unwrap(),
        json!({
            "title": "Escape drill on box", "injected": 0, "scripts": 1, "programIsText": true,
            "drills": 6, "searched": 1, "fromMap": 1, "printed": 6, "openInPrint": 3,
        })
    );
}
