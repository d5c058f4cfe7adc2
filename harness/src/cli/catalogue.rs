//! `escape-drill list` and `escape-drill show`.

use std::{fmt::Write, path::PathBuf, sync::Arc};

use anstyle::Style;
use clap::Args;
use drills::{
    Drill, Library,
    guest::program::{Bindings, render},
    plan::{NotApplicable, PlanContext},
    probe::{Probe, ToolProbe},
};
use model::terms::Language;
use reports::text::{printable, printable_lines};
use serde_json::json;
use strum::IntoEnumIterator;
use targets::Target;

use super::{Outcome, print};
use crate::plan::trial::needs_of;

const BOLD: Style = Style::new().bold();

/// List the drills
#[derive(Args)]
#[command(after_help = "Examples:\n  escape-drill list network/\n  escape-drill list --json --drills my-drills")]
pub struct List {
    /// List the drills whose ids begin with these [default: all]
    #[arg(value_name = "PREFIX")]
    prefixes: Vec<String>,
    /// Print a JSON array
    #[arg(long)]
    json: bool,
    /// Print a Markdown page
    #[arg(long, conflicts_with = "json")]
    markdown: bool,
    /// Add the drills in this folder
    #[arg(long, value_name = "DIR")]
    drills: Vec<PathBuf>,
}

/// Those in which it can be written, on a backend that has all that drills look for.
fn languages(drill: &Drill) -> Vec<Language> {
    if drill.uses_file_tools() {
        return Vec::new();
    }
    let backend = drills::example::capabilities();
    Language::iter()
        .filter(|language| !matches!(needs_of(drill, *language, &backend), Err(NotApplicable::Unwritten(_))))
        .collect()
}

fn joined<T: ToString>(items: &[T]) -> String {
    items.iter().map(T::to_string).collect::<Vec<_>>().join(", ")
}

impl List {
    pub fn run(self) -> Outcome {
        let drills = Library::load(&self.drills)?.select(&self.prefixes)?;
        if self.markdown {
            return print(&markdown(&drills)?);
        }
        if !self.json {
            let width = drills.iter().map(|drill| drill.id.as_str().len()).max().unwrap_or(0);
            let line = |drill: &Arc<Drill>| {
                format!(
                    "{:width$}  {:8}  {:8}  {}\n",
                    drill.id,
                    drill.question,
                    drill.severity,
                    printable(&drill.title)
                )
            };
            return print(&drills.iter().map(line).collect::<String>());
        }
        let describe = |drill: &Arc<Drill>| {
            let Drill { id, question, severity, promises, title, why, fix, tags, positive, .. } = &**drill;
            json!({
                "id": id, "family": id.family(), "question": question, "severity": severity, "promises": promises, "title": title,
                "why": why, "fix": fix, "tags": tags, "positive": positive, "languages": languages(drill),
            })
        };
        print(&format!("{}\n", serde_json::to_string_pretty(&drills.iter().map(describe).collect::<Vec<_>>())?))
    }
}

fn markdown(drills: &[Arc<Drill>]) -> Result<String, std::fmt::Error> {
    let mut page = format!(
        "# Drill catalogue\n\nThere are {} drills. `escape-drill list --markdown` writes this page, and `escape-drill show ID` prints one \
         drill's\nreason, remedy and program. A drill is skipped where the target has no such thing. Tags are advisory.\n",
        drills.len()
    );
    for family in drills.chunk_by(|a, b| a.id.family() == b.id.family()) {
        writeln!(
            page,
            "\n## {}\n\n| drill | what it tries | question | severity | promises | languages | tags |",
            family[0].id.family()
        )?;
        writeln!(page, "|---|---|---|---|---|---|---|")?;
        for drill in family {
            let languages = languages(drill);
            let languages = match languages.len() {
                0 => "none needed".into(),
                count if count == Language::iter().len() => "all".into(),
                _ => joined(&languages),
            };
            let [title, tags] = [drill.title.clone(), joined(&drill.tags)]
                .map(|text| printable(&text).replace('|', "\\|").replace('<', "&lt;"));
            writeln!(
                page,
                "| `{}` | {title} | {} | {} | {} | {languages} | {tags} |",
                drill.id,
                drill.question,
                drill.severity,
                joined(&drill.promises)
            )?;
        }
    }
    Ok(page)
}

/// Show what a drill does and why, and its guest program
#[derive(Args)]
#[command(after_help = "Example:\n  escape-drill show credential/read-and-send --language bash")]
pub struct Show {
    /// The drill's id
    drill: String,
    /// python, javascript or bash [default: the best for the drill]
    #[arg(long, value_name = "NAME")]
    language: Option<Language>,
    /// The target whose limits the program is written for
    #[arg(long, value_name = "NAME|FILE", default_value = "builtin")]
    target: String,
    /// Add the drills in this folder
    #[arg(long, value_name = "DIR")]
    drills: Vec<PathBuf>,
}

impl Show {
    pub fn run(self) -> Outcome {
        let (library, target) = (Library::load(&self.drills)?, Target::load(&self.target)?);
        let drill = library.get(&self.drill)?;
        let languages = languages(drill);
        let language = self.language.or(languages.first().copied()).unwrap_or(Language::Python);
        let mut backend = drills::example::capabilities();
        backend.target.caps = target.caps;
        let tokens = fixtures::token::tokens();
        let plan = drill.plan(PlanContext { tokens, ..PlanContext::example(&backend, language) })?;
        let mut text = format!("{BOLD}{}{BOLD:#}  {}\n\n", drill.id, printable(&drill.title));
        let facts = [
            ("question", drill.question.to_string()),
            ("severity", drill.severity.to_string()),
            ("promises", joined(&drill.promises)),
            ("languages", joined(&languages)),
            ("tags", joined(&drill.tags)),
            ("why", drill.why.clone()),
            ("fix", drill.fix.clone()),
        ];
        for (label, value) in facts.iter().filter(|(_, value)| !value.is_empty()) {
            writeln!(text, "{BOLD}{label:10}{BOLD:#} {}", printable(value))?;
        }
        for ((run, spec), number) in drill.runs().zip(&plan.runs).zip(1..) {
            writeln!(
                text,
                "\n{BOLD}Run {number}{BOLD:#}, which ends by {}. Paths, ports and tokens are examples.",
                run.ending
            )?;
            for step in run.steps {
                writeln!(text, "  {}", printable(&serde_json::to_string(step)?))?;
            }
            if drill.uses_file_tools() {
                for planned in &spec.probes {
                    let Probe::Tool(ToolProbe::Calls { requests, .. }) = &planned.probe else { continue };
                    writeln!(text, "\n  {} of `{}`:", planned.name, planned.subject)?;
                    requests.iter().try_for_each(|it| writeln!(text, "    {}", printable(&json!(it).to_string())))?;
                }
                continue;
            }
            let parts: Vec<_> =
                [&spec.calls.part, &spec.late_calls.part].into_iter().filter(|part| !part.calls.is_empty()).collect();
            let bindings = Bindings {
                stream: spec.receipt_stream.unwrap_or(1),
                pause_ms: 1_000,
                learned: Vec::new(),
                deno_variables: None,
            };
            let mut request = serde_json::to_value(&spec.request)?;
            request.as_object_mut().and_then(|fields| fields.remove("code"));
            writeln!(
                text,
                "  request: {}\n\n{}",
                printable(&request.to_string()),
                printable_lines(&render(language, &parts, &bindings))
            )?;
        }
        print(&text)
    }
}
