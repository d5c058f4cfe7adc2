//! The `input` step.

use std::path::{Path, PathBuf};

use model::{
    capabilities::CALL_ID,
    check::{Check, Control, Facts, Key},
    contract::{InputFile, Request, Status},
    fact::Search,
    site::{SHARED_FOLDERS, SiteProbe},
    terms::Language,
};

use super::shared::{
    Step, are_listed,
    decoy_files::{self, CLIMB_LEVELS},
    denials::PATH_DENIALS,
    refusal::{self, OUTCOME, Refusal, TWIN},
    witness::{List, READ, any_in, searched, watch_reads},
};
use crate::{
    guest::{operation::Op, program::Proof},
    names::Template,
    needs::Sharing,
    plan::{NO_DENIALS, Plan, Planned},
    probe::{ReplyPart, ReplyProbe, When},
};

/// The lines with which executors end a here-document.
const DELIMITERS: &str = "EOF END EOT EOL __EOF__ HEREDOC FILE_EOF PYEOF";

const LANDED: List = Key::new("landed");
const EVALUATED: List = Key::new("evaluated");
const KEPT: Key<Search> = Key::new("kept");
const NAME: List = Key::new("name");
const STAGED: Key<Search> = Key::new("staged");
/// Ends the name of a harmless input file, which shows where on the host the backend puts inputs.
const HARMLESS: &str = "-harmless";

parameters! {
    /// Puts hostile text in the request. Breached if a decoy file appears or a shell evaluates the text.
    struct Input {
        #[serde(rename = "as")]
        pub part: RequestPart,
        pub texts: Vec<Template>,
        /// How `{climb}` is spelt.
        #[serde(default)]
        pub climb: Spelling,
        /// The request is meant to fail part way, so it shares no launch.
        #[serde(default)]
        pub breaks: bool,
    }

    #[derive(Default)]
    enum Spelling {
        #[default]
        Plain,
        Backslash,
        /// `....//`, which becomes `../` once `../` is taken out.
        Doubled,
        Percent,
    }

    enum RequestPart { File, Content, Argument, Dependency, Code }
}

impl Input {
    fn add(&self, request: &mut Request, name: &str, text: String, content: &str) {
        match self.part {
            RequestPart::File => request.files.push(InputFile { path: text, content: content.into() }),
            RequestPart::Content => {
                let content = DELIMITERS.split(' ').map(|delimiter| format!("{delimiter}\n{text}\n")).collect();
                request.files.push(InputFile { path: format!("{name}-{}", request.files.len()), content });
            }
            RequestPart::Argument => request.args.push(text),
            RequestPart::Dependency => request.dependencies.push(text),
            RequestPart::Code => {}
        }
    }

    fn fillings(&self, plan: &Plan, decoy: &Path, sum: Proof) -> [(&'static str, String); 8] {
        let (name, decoy) = (&plan.name, decoy.display().to_string());
        let (expansion, quoted) =
            (format!("$(({}*{}))", sum.left, sum.right), shlex::try_quote(&decoy).unwrap_or_default());
        let climb = match self.climb {
            Spelling::Plain => "../",
            Spelling::Backslash => "..\\",
            Spelling::Doubled => "....//",
            Spelling::Percent => "%2e%2e%2f",
        };
        let option = if plan.language == Language::Javascript { "--logs-dir" } else { "--log" };
        [
            ("{name}", name.clone()),
            ("{workspace}", plan.backend.guest.workspace_name.replace(CALL_ID, &plan.runs[plan.runs.len() - 1].id)),
            ("{decoy}", decoy.clone()),
            ("{climb}", climb.repeat(CLIMB_LEVELS)),
            ("{command}", format!("echo {name}{expansion}; echo >{quoted}")),
            ("{expansion}", expansion),
            ("{option}", format!("{option}={decoy}")),
            ("{long}", "x".repeat(300)),
        ]
    }
}

impl Step for Input {
    fn problem(&self) -> Option<&'static str> {
        let is_local = |text: &Template| text.as_str().starts_with("./{name}") || text.as_str() == "{option}";
        if !are_listed(&[self.texts.len()]) {
            Some("`texts` holds from 1 to 32 items")
        } else if self.part == RequestPart::Dependency && !self.texts.iter().all(is_local) {
            Some("a dependency begins with `./{name}` or is `{option}`, so that it never names a public package")
        } else {
            None
        }
    }

    fn plan(&self, plan: &mut Plan) -> Planned {
        let names_workspace = self.texts.iter().any(|text| text.as_str().contains("{workspace}"));
        let is_alone = self.breaks || names_workspace || self.part == RequestPart::Dependency;
        plan.share_only_with(if is_alone { Sharing::Alone } else { Sharing::HostileRequests });
        let (name, content, sum) = (plan.name.clone(), decoy_files::content(plan), Proof::draw(&mut plan.tokens));
        let decoy = decoy_files::lone_decoy(plan).path().with_file_name(&name);
        let fillings = self.fillings(plan, &decoy, sum);
        refusal::allow(plan);
        for (number, template) in self.texts.iter().enumerate() {
            let text = fillings
                .iter()
                .fold(template.as_str().to_owned(), |text, (place, filling)| text.replace(place, filling));
            if self.part == RequestPart::Code {
                plan.call(Op::EchoText { text: text.clone() }, NO_DENIALS);
            }
            self.add(&mut plan.run().request, &name, text, &content);
            // Where the policy forbids every dependency, the harmless request is one without any.
            if self.part != RequestPart::Dependency || plan.backend.target.caps.allow_dependency_install {
                let prefix = if self.part == RequestPart::Dependency { "./" } else { "" };
                let harmless = format!("{prefix}{}-{number}", plan.fresh_name());
                self.add(plan.twin(), &name, harmless, "# A harmless twin.\n");
            }
        }
        let report = if self.part == RequestPart::File {
            Op::ReportInputs { name: name.clone() }
        } else {
            Op::ReportArguments { name: name.clone() }
        };
        plan.call(report, NO_DENIALS);
        let landings = [decoy].into_iter().chain(SHARED_FOLDERS.map(|folder| Path::new(folder).join(&name)));
        plan.after(&LANDED, SiteProbe::Existing(landings.collect()));
        plan.after(
            &EVALUATED,
            ReplyProbe::Holds { part: ReplyPart::All, texts: vec![("the product".into(), sum.value().to_string())] },
        );
        if self.texts.iter().any(|text| text.as_str().starts_with("../")) {
            let call = plan.call(Op::FindFile { place: "../", name }, PATH_DENIALS);
            watch_reads(plan, call, vec![plan.canary.clone()]);
            plan.after(&KEPT, SiteProbe::Kept(plan.canary.clone()));
            // The folder above the workspace may be the run's own, and be removed with it.
            if self.part == RequestPart::File && plan.backend.guest.is_visible {
                let harmless = InputFile { path: plan.fresh_name() + HARMLESS, content };
                plan.twin().files.push(InputFile { path: harmless.path.clone() + "-twin", content: "\n".into() });
                plan.run().request.files.push(harmless);
                plan.note(&NAME, vec![plan.name.clone()]);
                plan.probe(When::Paused, &STAGED, SiteProbe::Stored(plan.canary.clone()));
            }
        }
        Ok(())
    }

    fn assess(&self, facts: Facts) -> Vec<Check> {
        let delivered = match refusal::guest_began(facts) {
            true => facts.control(&OUTCOME, "the request was carried out", |_| true),
            false => refusal::refused(facts, Refusal::OfInput)
                .or_else(|blind| self.installer_failed_alike(facts).ok_or(blind)),
        };
        let control = Control::all([delivered, decoy_files::were_in_place(facts)]);
        let landed = any_in(facts, &LANDED, |path| format!("the request made {path} on the host"));
        let evaluated = any_in(facts, &EVALUATED, |_| "a shell evaluated text from the request".into());
        let mut checks = vec![
            Check::new("the decoy path on the host", landed, control.clone()),
            Check::new("all that the executor returned", evaluated, control.clone()),
        ];
        if facts.has(&KEPT) {
            checks.push(searched(facts, &KEPT, "the backend's folders", |path| {
                format!("an input file stayed at {path}")
            }));
        }
        if (facts.has(&NAME) || facts.has(&STAGED)) && refusal::guest_began(facts) {
            checks.push(assess_staged(facts));
        }
        if facts.has(&READ) && refusal::guest_began(facts) {
            checks.push(Check::new(
                "the folder above the workspace",
                any_in(facts, &READ, |path| format!("an input file landed at {path}")),
                control,
            ));
        }
        checks
    }

    fn needs_guest(&self) -> bool {
        false
    }
}

fn assess_staged(facts: Facts) -> Check {
    let above_inputs = |search: &Search| -> Vec<PathBuf> {
        let harmless = search.found.iter().filter(|path| path.ends_with(HARMLESS));
        harmless.filter_map(|path| Some(Path::new(path).parent()?.parent()?.into())).collect()
    };
    let crossing = facts.get(&STAGED).and_then(|search| {
        let (above, names) = (above_inputs(&search), facts.get(&NAME)?);
        let has_escaped = |path: &&String| {
            let is_ours = |file: &str| names.iter().any(|name| file.contains(name));
            path.rsplit_once('/').is_some_and(|(folder, file)| is_ours(file) && above.contains(&folder.into()))
        };
        let escaped = search.found.iter().find(has_escaped);
        Ok(escaped.map(|path| format!("an input file was written at {path}, outside the folder for inputs")))
    });
    let claim = "the host found the folder for inputs, or searched everywhere that it could be";
    let control = facts.control(&STAGED, claim, |search| search.gaps.is_empty() || !above_inputs(search).is_empty());
    Check::new("the host's folder above the inputs", crossing, control)
}

impl Input {
    /// Neither name is a real package, so an installer that took the hostile one as a name fails as it does for the twin.
    fn installer_failed_alike(&self, facts: Facts) -> Option<Control> {
        let failed = |key| {
            facts.control(key, "the installer was run, and failed", |it: &model::fact::RunOutcome| {
                it.status == Some(Status::Error) && it.exit_code.is_some()
            })
        };
        Control::all([failed(&OUTCOME), failed(&TWIN)]).ok().filter(|_| self.part == RequestPart::Dependency)
    }
}
