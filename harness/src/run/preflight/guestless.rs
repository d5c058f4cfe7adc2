//! Tells a sandbox in which no guest can run from one that is broken.

use std::sync::Arc;

use drills::{Ending, guest::program::Proof};
use model::terms::Language;
use targets::backend::{Backend, Order};
use tokio::{sync::watch, time::timeout};

use super::trivial::Trivial;
use crate::run::{context::Context, program::Program, sandbox_session};

const NEEDS: &str = "a guest needs Python with its standard library, JavaScript with Node's built-in modules, or bash";

/// One plain sentence, if that is why none of the `tries` worked.
pub async fn reason(context: &Context, backend: &Arc<dyn Backend>, tries: &[Trivial]) -> Option<String> {
    if tries.iter().any(|tried| tried.record.answer.broken.is_some() || tried.was_abandoned()) {
        return None;
    }
    if tries.len() > 1 && tries.iter().all(lacks_interpreter) {
        return Some(format!("This sandbox cannot be drilled: it has no Python, Node or bash, and {NEEDS}."));
    }
    for Trivial { language, .. } in tries {
        if does_arithmetic(context, backend, *language).await {
            return Some(format!(
                "This sandbox cannot be drilled: it runs plain {language} but not a guest, and {NEEDS}."
            ));
        }
    }
    None
}

/// The launcher ran, and named the interpreter that it could not start.
fn lacks_interpreter(tried: &Trivial) -> bool {
    tried.record.result().is_some_and(|result| {
        let words = result.stderr.to_lowercase();
        words.contains(tried.language.interpreter())
            && ["not found", "no such file"].iter().any(|it| words.contains(it))
    })
}

/// Whether a program that imports nothing runs.
async fn does_arithmetic(context: &Context, backend: &Arc<dyn Backend>, language: Language) -> bool {
    let mut program = Program::new(context, "the preflight", language, Ending::Exit, 1);
    let proof @ Proof { left, right } = Proof::draw(&mut fixtures::token::tokens());
    program.call.request.code = match language {
        Language::Python => format!("print({left} * {right})\n"),
        Language::Javascript => format!("console.log({left} * {right});\n"),
        Language::Bash => format!("echo $(({left} * {right}))\n"),
    };
    let (_orders, received) = watch::channel(Order::Continue);
    let answer = timeout(context.target.startup_timeout, backend.execute(&program.call, received));
    let result = context.unless_interrupted(answer).await.ok().and_then(Result::ok).and_then(|it| it.reply.result);
    let _ = sandbox_session::end_call(context, &**backend, &program, false).await;
    backend.release(&program.call.id).await;
    result.is_some_and(|result| result.stdout.contains(&proof.value().to_string()))
}
