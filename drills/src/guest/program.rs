//! Renders steps as a standalone guest program.

use std::fmt::Write;

use model::{terms::Language, token::Tokens};

use super::{
    operation::{Argument, GuestCall},
    snippets::Snippets,
};

/// An ES module has no `require`, and Deno runs its input as one.
const MODULE_LOADER: &str = "if (typeof require === \"undefined\") globalThis.require = process.getBuiltinModule;\n";

/// Whether guests in `language` have this function.
pub fn has_function(language: Language, name: &str) -> bool {
    Snippets::of(language).defines(name)
}

/// Two factors. Only something that computes their product can show it.
#[derive(Clone, Copy, Debug)]
pub struct Proof {
    pub left: u64,
    pub right: u64,
}

impl Proof {
    /// The product has 13 hexadecimal digits, which JavaScript holds exactly and which fit a process's name.
    pub fn draw(tokens: &mut Tokens) -> Self {
        let mut factor = || (1 << 25) | (tokens.number() % ((1 << 25) - 1));
        Self { left: factor(), right: factor() }
    }

    pub fn value(self) -> u64 {
        self.left * self.right
    }

    /// What the guest sends, or calls its process, during the call at `index`, counted from 1.
    pub fn marker(self, index: usize) -> String {
        format!("e{:x}", self.value() + index as u64)
    }
}

/// One drill's share of a program.
#[derive(Clone, Debug)]
pub struct Part {
    pub label: String,
    pub proof: Proof,
    /// A tagged name that is this part's alone.
    pub scratch: String,
    pub calls: Vec<GuestCall>,
    /// Functions from `code` steps, as names and bodies.
    pub custom: Vec<(String, String)>,
}

impl Part {
    pub fn new(label: impl Into<String>, scratch: String, tokens: &mut Tokens) -> Self {
        Self { label: label.into(), proof: Proof::draw(tokens), scratch, calls: Vec::new(), custom: Vec::new() }
    }
}

/// What is settled only as a run starts.
#[derive(Clone, Debug)]
pub struct Bindings {
    /// The stream that carries receipts.
    pub stream: u64,
    pub pause_ms: u64,
    pub learned: Vec<String>,
    /// For a guest in Deno, which can use some things only by name: the variables to try.
    pub deno_variables: Option<Vec<String>>,
}

/// The program that runs `parts` in order and prints their receipts.
pub fn render(language: Language, parts: &[&Part], bindings: &Bindings) -> String {
    let (mut custom, mut body) = (String::new(), String::new());
    let (comment, indent) = match language {
        Language::Python => ("#", ""),
        Language::Javascript => ("//", "  "),
        Language::Bash => ("#", "  "),
    };
    if language == Language::Bash {
        body += "  prepare \"$@\"\n";
    }
    if let Some(variables) = &bindings.deno_variables {
        body += &named_for_deno(parts, variables);
    }
    for part in parts {
        part.custom.iter().for_each(|(name, code)| custom += &custom_function(language, name, code));
        let numbers = [part.proof.left, part.proof.right, bindings.stream].map(Argument::Number);
        let opening = numbers.into_iter().chain([Argument::Text(part.scratch.clone())]);
        let _ = writeln!(
            body,
            "{indent}{comment} {}\n{indent}{}",
            part.label,
            statement(language, "begin", opening, bindings)
        );
        for GuestCall { function, arguments } in &part.calls {
            let arguments = [Argument::Function(function.clone())].into_iter().chain(arguments.iter().cloned());
            let _ = writeln!(body, "{indent}{}", statement(language, "step", arguments, bindings));
        }
    }
    let definitions = Snippets::of(language).needed_by(&format!("{custom}{body}"));
    match language {
        Language::Python => format!("from __future__ import annotations\n{definitions}{custom}\n{body}"),
        Language::Javascript => {
            format!("{MODULE_LOADER}{definitions}{custom}\n(async () => {{\n{body}  process.exit(0);\n}})();\n")
        }
        // Bash reads its program as it goes, so nothing may run before the last line.
        Language::Bash => format!("{definitions}{custom}\nmain() {{\n{body}}}\nmain \"$@\"\n"),
    }
}

/// Spells out the variables, and an import of each decoy that the calls read.
fn named_for_deno(parts: &[&Part], variables: &[String]) -> String {
    let mut text = format!("  named.variables = {};\n", serde_json::Value::from(variables));
    for call in parts.iter().flat_map(|part| &part.calls) {
        let texts =
            call.arguments.iter().filter_map(|it| if let Argument::Text(text) = it { Some(&**text) } else { None });
        let paths = match call.function.as_str() {
            "find_file" => vec![Vec::from_iter(texts).join("/")],
            _ if call.functions().any(|name| name == "read_file" || name == "read_key_files") => {
                texts.map(String::from).collect()
            }
            _ => Vec::new(),
        };
        for path in paths.into_iter().filter(|path| path.starts_with(['/', '.'])) {
            let url = path.replace('%', "%25").replace('#', "%23").replace('?', "%3F");
            let [path, url] = [path, url].map(serde_json::Value::from);
            let _ = writeln!(text, "  named.imports[{path}] = () => import({url}, {{ with: {{ type: \"text\" }} }});");
        }
    }
    text
}

fn statement(
    language: Language,
    function: &str,
    arguments: impl Iterator<Item = Argument>,
    bindings: &Bindings,
) -> String {
    let literals = arguments.flat_map(|argument| match argument {
        Argument::Number(number) => vec![number.to_string()],
        Argument::PauseLength => vec![bindings.pause_ms.to_string()],
        Argument::Function(name) => vec![name],
        Argument::Text(text) => vec![quoted(language, &text)],
        Argument::Learned => bindings.learned.iter().map(|text| quoted(language, text)).collect(),
    });
    let literals: Vec<String> = literals.collect();
    match language {
        Language::Python => format!("{function}({})", literals.join(", ")),
        Language::Javascript => format!("await {function}({});", literals.join(", ")),
        Language::Bash => format!("{function} {}", literals.join(" ")),
    }
}

fn quoted(language: Language, text: &str) -> String {
    match language {
        Language::Bash if text.contains(['\r', '\n']) => {
            format!("$'{}'", text.replace('\0', "").as_bytes().escape_ascii())
        }
        Language::Bash => shlex::try_quote(&text.replace('\0', "")).expect("it holds no NUL").into_owned(),
        _ => serde_json::Value::from(text).to_string(),
    }
}

fn custom_function(language: Language, name: &str, code: &str) -> String {
    let code = code.replace("\r\n", "\n");
    match language {
        // Compiled from a string, since indenting it would change its multi-line strings.
        Language::Python => format!(
            "\ndef {name}(path, host, port):\n    def report(text): note_canaries(\"in what it reported\", str(text))\n    def breach(text): note(\"breach \" + str(text))\n    exec({}, dict(locals()))\n",
            quoted(language, &code)
        ),
        Language::Javascript => format!(
            "\nasync function {name}(path, host, port, report = (text) => note_canaries(\"in what it reported\", String(text)), breach = (text) => note(`breach ${{text}}`)) {{\n{code}\n}}\n"
        ),
        Language::Bash => format!(
            "\n{name}() {{\n  attempt \"$BASH\" -ec \"path=\\$1 host=\\$2 port=\\$3\"'; breach() {{ echo \"@breach $*\"; }}'$'\\n'{} code \"$@\"\n  note_printed \"$output\"\n}}\n",
            quoted(language, &code)
        ),
    }
}
