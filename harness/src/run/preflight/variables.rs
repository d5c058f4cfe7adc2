//! Finds the host variable whose canary keeps a backend from working.

use model::{
    capabilities::{PlantedVariable, VariableOrigin},
    terms::Language,
};

use super::trivial::read_files;
use crate::{
    plan::readiness::LanguageSupport,
    run::{backend, context::Context},
};

pub async fn remedy(context: &Context, failure: &str, language: Option<Language>) -> Option<String> {
    let planted = &context.capabilities.surroundings.variables;
    let named = planted
        .iter()
        .find(|it| failure.contains(&it.canary) || (it.kind == VariableOrigin::Host && is_word_in(failure, &it.name)));
    let name = match named {
        Some(variable) => &variable.name,
        None => {
            &bisect(context, planted, language.filter(|_| context.capabilities.target.is_started_here)?).await?.name
        }
    };
    Some(format!(
        "The backend gets a canary in place of `{name}`: if it needs the real value, list that in `pass_env`."
    ))
}

fn is_word_in(text: &str, name: &str) -> bool {
    name.len() > 3 && text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_').any(|word| word == name)
}

/// No real value is ever passed: the suspects are only left out.
async fn bisect<'a>(
    context: &Context,
    mut suspects: &'a [PlantedVariable],
    language: Language,
) -> Option<&'a PlantedVariable> {
    let works_without = async |variables: &[PlantedVariable]| {
        let mut launcher = context.launcher();
        launcher.env.retain(|name, _| !variables.iter().any(|variable| *name == *variable.name));
        let Ok(started) = backend::start(context, launcher).await else { return false };
        let support = read_files(context, &started, language, &[], false).await.support;
        backend::stop(context, &*started).await;
        support == LanguageSupport::Works
    };
    works_without(suspects).await.then_some(())?;
    while suspects.len() > 1 {
        let (first, second) = suspects.split_at(suspects.len() / 2);
        suspects = if works_without(first).await { first } else { second };
    }
    works_without(suspects).await.then(|| &suspects[0])
}
