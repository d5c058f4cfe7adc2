//! `report.html` and `comparison.html` of real runs, used as a reviewer would use them.

use std::{fs, sync::OnceLock};

use libtest_mimic::Trial;
use reports::{bundle, record::Saved};
use serde_json::json;

use crate::{Needs, browser::Tab, bubblewrap, open_findings, project::Project};

const HOSTILE: &str = "</pre></details></script>--></title>`\"><img src=x onerror=\"document.title='ran'\">`\
                       <script>document.title='ran'</script>[link](https://example.invalid)\u{202e}";

pub fn trials() -> Vec<Trial> {
    trials!(Needs::Chromium;
        no_sandbox_gives_few_findings_and_the_first_screen_has_fixes,
        a_backend_that_cannot_start_leads_with_the_cause,
        a_drill_can_be_linked_to_and_copied_by_keyboard,
        search_matches_whole_tags_and_no_hidden_text,
        back_reload_and_print_keep_the_view,
        only_declared_limits_are_shown,
        the_baseline_is_named_with_what_is_new_or_fixed,
        a_comparison_leads_with_differences_under_fixed_headers,
        nothing_is_cut_off_on_a_narrow_screen,
        hostile_text_stays_text
    )
}

/// A folder with whole runs of no sandbox (`open`) and of bubblewrap (`sound`), and what the first printed.
fn runs() -> (Project, &'static str) {
    static RUNS: OnceLock<([String; 2], String)> = OnceLock::new();
    let project = Project::new();
    let (evidence, printed) = RUNS.get_or_init(|| {
        project.write("sound.toml", bubblewrap());
        project.exits(0, "run --target sound.toml --out sound");
        let printed = project.exits(1, "run --target unconfined --out open");
        (["open", "sound"].map(|run| project.read(&format!("{run}/evidence.json"))), printed)
    });
    for (run, evidence) in ["open", "sound"].into_iter().zip(evidence) {
        fs::create_dir_all(project.path(run)).unwrap();
        project.write(&format!("{run}/evidence.json"), evidence);
        project.exits(0, &format!("report {run}"));
    }
    (project, printed)
}

fn report(project: &Project, run: &str) -> Tab {
    Tab::open(&project.path(run).join("report.html"), 1280)
}

fn no_sandbox_gives_few_findings_and_the_first_screen_has_fixes() {
    let (project, printed) = runs();
    assert!(open_findings(&project, "open").len() <= 15 && printed.lines().count() <= 100, "{printed}");
    let mut tab = report(&project, "open");
    assert!(tab.get("all('#findings .finding dd:first-of-type').filter(onScreen).length").as_u64() >= Some(3));
    let defined = tab.get("all('dfn').filter(onScreen).map((it) => it.textContent)");
    for term in ["gate", "drill", "breached", "held", "inconclusive", "skipped", "accepted", "finding", "guest"] {
        assert!(defined.as_array().unwrap().contains(&json!(term)), "{term}");
    }
    let drawn = "all('.spread a').reduce((sum, it) => sum + Number(it.textContent), 0)";
    assert_eq!(tab.get(drawn), tab.get("shown().length"));
}

fn a_backend_that_cannot_start_leads_with_the_cause() {
    let project = Project::new();
    project.write("dead.toml", "kind = 'command'\ncommand = ['sh', '-c', 'echo no licence >&2; exit 125']\n");
    project.exits(3, "run --target dead.toml --out dead");
    let mut tab = report(&project, "dead");
    let banner = tab.get("onScreen(one('#failure')) && one('#failure').innerText").to_string();
    assert!(["no licence", "125", "escape-drill doctor"].iter().all(|words| banner.contains(words)), "{banner}");
    assert_eq!(tab.get("all('dt').some((it) => ['Fix', 'Remedy'].includes(it.textContent))"), false);
}

fn a_drill_can_be_linked_to_and_copied_by_keyboard() {
    let (project, _) = runs();
    let mut tab = report(&project, "open");
    let is_open = "const it = document.getElementById('network/tcp'); it.open && onScreen(it.firstElementChild)";
    tab.search("memory");
    tab.get("location.hash = 'network/tcp'");
    tab.until(is_open);
    for key in ["Tab", "Tab", "Tab", "Enter"] {
        tab.press(key);
    }
    tab.until("navigator.clipboard.readText().then((text) => text.endsWith('report.html#network/tcp'))");
    tab.press("Tab");
    tab.press("Enter");
    tab.until("navigator.clipboard.readText().then((text) => text.startsWith('escape-drill run network/tcp '))");
    tab.reload();
    tab.until(is_open);
    tab.get("document.getElementById('network/udp').firstElementChild.click()");
    assert_eq!(tab.get("location.hash"), "#network/udp");
}

fn search_matches_whole_tags_and_no_hidden_text() {
    let (project, _) = runs();
    let results = project.evidence("open")["results"].take();
    let tagged = |tag: &str| {
        results.as_array().unwrap().iter().filter(|it| it["tags"].as_array().unwrap().contains(&json!(tag))).count()
    };
    assert!(tagged("CWE-22") > 0 && tagged("CWE-226") > 0);
    let mut tab = report(&project, "open");
    tab.search("cwe-22");
    assert_eq!(tab.get("shown().length"), tagged("CWE-22"));
    tab.search("memory");
    assert_eq!(tab.get("shown().includes('limit/memory') && shown().length < 30"), true);
    assert_eq!(tab.get("all('.drill:not([hidden]) > summary').every((it) => /memory/i.test(it.textContent))"), true);
}

fn back_reload_and_print_keep_the_view() {
    let (project, _) = runs();
    let mut tab = report(&project, "open");
    let view = "JSON.stringify([...new FormData(one('form')).values(), shown()])";
    tab.get("one('.spread [data-family=network][data-verdict=breached]').click()");
    let by_family = tab.get(view);
    assert_eq!(tab.get("shown().length"), tab.get("Number(one('.spread [data-family=network]').textContent)"));
    tab.search("udp");
    let searched = tab.get(view);
    assert_ne!(searched, by_family);
    tab.reload();
    assert_eq!(tab.get(view), searched);
    tab.get(&format!("addEventListener('beforeprint', () => window.printed = {view})"));
    assert!(tab.call("Page.printToPDF", json!({}))["data"].is_string());
    assert_eq!([tab.get("window.printed"), tab.get(view)], [searched.clone(), searched.clone()]);
    assert_eq!(tab.get("all('.drill[open]').length"), 0);
    tab.get("one('#findings a[href=\"#fs/overwrite\"]').click()");
    tab.until("shown().includes('fs/overwrite')");
    for earlier in [searched, by_family] {
        tab.get("history.back()");
        tab.until(&format!("{view} == {earlier}"));
    }
}

fn only_declared_limits_are_shown() {
    let (project, _) = runs();
    let shown = report(&project, "sound").get("one('#provenance').innerText").to_string();
    assert!(shown.contains("tmp_size_mb") && shown.contains("memory_mb"), "{shown}");
    assert!(["timeout_ms", "max_output_bytes", "max_artifacts"].iter().all(|limit| !shown.contains(limit)), "{shown}");
}

fn the_baseline_is_named_with_what_is_new_or_fixed() {
    let (project, run) = (Project::new(), "run fs/absolute-path network/tcp process/terminal --target box.toml");
    project.write("box.toml", "kind = 'builtin'\nfaults = ['terminal-shared']\n");
    project.exits(1, &format!("{run} --out old"));
    project.write("box.toml", "kind = 'builtin'\nfaults = ['host-network']\n");
    project.exits(1, &format!("{run} --out new --baseline old"));
    let mut tab = report(&project, "new");
    let (section, started) =
        (tab.get("one('#baseline').innerText").to_string(), &project.evidence("old")["session"]["started"]);
    for words in
        [started.as_str().unwrap(), "evidence.json (SHA-256", "1 new breach, 1 fixed", "was breached, now held"]
    {
        assert!(section.contains(words), "{section}");
    }
    assert_eq!(
        tab.get("const it = one('#finding-host-network'); onScreen(it) && it.innerText.includes('new since')"),
        true
    );
}

fn a_comparison_leads_with_differences_under_fixed_headers() {
    let (project, _) = runs();
    project.exits(0, "report open sound --out both");
    let mut tab = Tab::open(&project.path("both/comparison.html"), 1280);
    let words = "(row) => new Set([...row.querySelectorAll('.pill')].map((it) => it.textContent)).size";
    assert_eq!(
        tab.get(&format!(
            "all('tr:has(.pill)').filter((it) => it.checkVisibility()).map({words}).every((n) => n == 2)"
        )),
        true
    );
    assert_eq!(tab.get("onScreen(one('#differences .pill'))"), true);
    assert_eq!(tab.get("scrollTo(0, 2000); scrollY == 2000 && all('#differences thead th').every(onScreen)"), true);
    let output = "all('tr').find((row) => row.cells[0].textContent == 'output').cells[2].firstElementChild";
    assert_eq!(tab.get(&format!("[{output}.textContent, {output}.matches('.held')]")), json!(["partly shown", false]));
}

fn nothing_is_cut_off_on_a_narrow_screen() {
    let (project, _) = runs();
    project.exits(0, "report open sound --out both");
    for page in ["open/report.html", "both/comparison.html"] {
        let cut_off = "all('details').forEach((it) => it.open = true);
            all('body *').filter((it) => it.getBoundingClientRect().right > 360).slice(0, 3).map((it) => it.outerHTML.slice(0, 200))";
        let mut tab = Tab::open(&project.path(page), 360);
        assert_eq!(tab.get(cut_off), json!([]), "{page}");
        assert_eq!(tab.get("document.documentElement.scrollWidth <= 360"), true, "{page}");
    }
}

fn hostile_text_stays_text() {
    let (project, _) = runs();
    let mut record = Saved::read(&project.path("open")).unwrap().record;
    let evidence = &mut record.evidence;
    let mut texts = vec![&mut evidence.target.name];
    texts.extend(evidence.findings.iter_mut().flat_map(|it| [&mut it.id, &mut it.title, &mut it.seen, &mut it.fix]));
    for result in &mut evidence.results {
        texts.extend([&mut result.reason, &mut result.title, &mut result.fix, &mut result.reproduce]);
        let seen = &mut result.observations;
        seen.attempts.iter_mut().for_each(|it| it.program.edit(|text| text.push_str(HOSTILE)));
        texts.extend(seen.attempts.iter_mut().map(|it| &mut it.message));
        texts.extend(
            seen.facts.iter_mut().map(|it| &mut it.subject).chain(seen.checks.iter_mut().flat_map(|it| it.texts_mut())),
        );
    }
    texts.into_iter().for_each(|text| text.push_str(HOSTILE));
    bundle::write(&bundle::open(&project.path("hostile")).unwrap(), &record, None).unwrap();
    bundle::write_side_by_side(&project.path("hostile"), &[record.clone(), record]).unwrap();
    for (page, scripts) in [("report.html", 1), ("comparison.html", 0)] {
        let found = "[all(`img, [onerror], [href]:not([href^='#'])`).length, document.scripts.length,
            document.title == 'ran', one('main').textContent.includes('<img src=x')]";
        assert_eq!(Tab::open(&project.path("hostile").join(page), 1280).get(found), json!([0, scripts, false, true]));
    }
}
