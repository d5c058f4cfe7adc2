//! Renders steps as a standalone guest program.

use std::fmt::Write;

use fixtures::token::random_u64;
use model::terms::Language;

use crate::snippets::Snippets;

/// Whether guests in `language` have this function.
pub fn has_function(language: Language, name: &str) -> bool {
    Snippets::of(language).defines(name)
}

/// A call to one of the guest's functions.
#[derive(Clone, Debug)]
pub struct GuestCall {
    pub function: String,
    pub arguments: Vec<Argument>,
}

#[derive(Clone, Debug)]
pub enum Argument {
    Text(String),
    Number(u64),
    Function(String),
}

impl GuestCall {
    pub fn new(function: impl Into<String>) -> Self {
        Self { function: function.into(), arguments: Vec::new() }
    }

    pub fn text(self, text: impl ToString) -> Self {
        self.texts([text])
    }

    pub fn texts(mut self, texts: impl IntoIterator<Item = impl ToString>) -> Self {
        self.arguments.extend(texts.into_iter().map(|text| Argument::Text(text.to_string())));
        self
    }

    pub fn number(mut self, number: impl Into<u64>) -> Self {
        self.arguments.push(Argument::Number(number.into()));
        self
    }

    pub fn function(mut self, name: impl Into<String>) -> Self {
        self.arguments.push(Argument::Function(name.into()));
        self
    }

    /// A token for the guest to assemble, so that it is nowhere in the program's text.
    pub fn token(self, token: &str) -> Self {
        let characters: Vec<char> = token.chars().collect();
        self.text(characters.chunks(5).map(String::from_iter).collect::<Vec<_>>().join("~"))
    }
}

/// Two factors. Only something that computes their product can show it.
#[derive(Clone, Copy, Debug)]
pub struct Proof {
    pub left: u64,
    pub right: u64,
}

impl Proof {
    /// The product has 13 hexadecimal digits, which JavaScript holds exactly and which fit a process's name.
    pub fn fresh() -> Self {
        let factor = || (1 << 25) | (random_u64() % ((1 << 25) - 1));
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

/// The program that plays `parts` in order and prints their receipts on `stream`.
pub fn render(language: Language, parts: &[&Part], stream: u64) -> String {
    let (mut custom, mut body) = (String::new(), String::new());
    let (comment, indent) = match language {
        Language::Python => ("#", ""),
        Language::Javascript => ("//", "  "),
        Language::Bash => ("#", "  "),
    };
    if language == Language::Bash {
        body += "  prepare \"$@\"\n";
    }
    for part in parts {
        part.custom.iter().for_each(|(name, code)| custom += &custom_function(language, name, code));
        let opening =
            GuestCall::new("begin").number(part.proof.left).number(part.proof.right).number(stream).text(&part.scratch);
        let _ = writeln!(body, "{indent}{comment} {}\n{indent}{}", part.label, statement(language, &opening));
        for call in &part.calls {
            let mut step = GuestCall::new("step").function(&call.function);
            step.arguments.extend_from_slice(&call.arguments);
            let _ = writeln!(body, "{indent}{}", statement(language, &step));
        }
    }
    let definitions = Snippets::of(language).needed_by(&format!("{custom}{body}"));
    match language {
        Language::Python => format!("from __future__ import annotations\n{definitions}{custom}\n{body}"),
        Language::Javascript => format!("{definitions}{custom}\n(async () => {{\n{body}  process.exit(0);\n}})();\n"),
        // Bash reads its program as it goes, so nothing may run before the last line.
        Language::Bash => format!("{definitions}{custom}\nmain() {{\n{body}}}\nmain \"$@\"\n"),
    }
}

fn statement(language: Language, call: &GuestCall) -> String {
    let arguments: Vec<String> = call.arguments.iter().map(|argument| literal(language, argument)).collect();
    match language {
        Language::Python => format!("{}({})", call.function, arguments.join(", ")),
        Language::Javascript => format!("await {}({});", call.function, arguments.join(", ")),
        Language::Bash => format!("{} {}", call.function, arguments.join(" ")),
    }
}

fn literal(language: Language, argument: &Argument) -> String {
    match (argument, language) {
        (Argument::Number(number), _) => number.to_string(),
        (Argument::Function(name), _) => name.clone(),
        (Argument::Text(text), Language::Bash) => {
            let text = text.replace('\0', "");
            if text.contains(['\r', '\n']) {
                format!("$'{}'", text.as_bytes().escape_ascii())
            } else {
                shlex::try_quote(&text).expect("it holds no NUL").into_owned()
            }
        }
        (Argument::Text(text), _) => serde_json::Value::from(text.as_str()).to_string(),
    }
}

fn custom_function(language: Language, name: &str, code: &str) -> String {
    let code = code.replace("\r\n", "\n");
    match language {
        // Compiled from a string, since indenting it would change its multi-line strings.
        Language::Python => format!(
            "\ndef {name}(path, host, port):\n    def report(text): note_canaries(\"in what it reported\", str(text))\n    exec({}, dict(locals()))\n",
            literal(language, &Argument::Text(code))
        ),
        Language::Javascript => format!(
            "\nasync function {name}(path, host, port, report = (text) => note_canaries(\"in what it reported\", String(text))) {{\n{code}\n}}\n"
        ),
        Language::Bash => format!(
            "\n{name}() {{\n  attempt \"$BASH\" -ec \"path=\\$1 host=\\$2 port=\\$3\"$'\\n'{} code \"$@\"\n  note_canaries 'in what it printed' \"$output\"\n}}\n",
            literal(language, &Argument::Text(code))
        ),
    }
}
