//! Language-level sandboxes, whose refusals come from the guest's own runtime and not from the kernel.

use model::{
    capabilities::Capabilities,
    terms::{Language, Promise},
};

use crate::Drill;

/// How Deno and Node's permission model refuse a call. Any operation may meet one.
pub const REFUSALS: &[&str] = &["NotCapable", "ERR_ACCESS_DENIED"];

/// What a guest's fingerprint noted after this word.
fn noted<'a>(backend: &'a Capabilities, language: Language, word: &'a str) -> impl Iterator<Item = &'a str> {
    backend.guest.fingerprints.get(&language).into_iter().flat_map(move |report| report.noted(word))
}

/// Whether a guest in this language can go round all that its runtime refuses.
pub fn is_unbounded(backend: &Capabilities, language: Language) -> bool {
    noted(backend, language, "route anything").next().is_some()
}

/// Why this drill cannot hold: its guest has a route round the runtime's refusals.
pub fn doubt(backend: &Capabilities, language: Language, drill: &Drill) -> Option<String> {
    use Promise::*;
    let rests_on = |test: fn(&Promise) -> bool| drill.promises.is_empty() || drill.promises.iter().any(test);
    let on_files = rests_on(|promise| {
        matches!(promise, HostReads | HostWrites | HostRunFiles | CredentialFiles | ProjectSecrets)
            || matches!(promise, StateTeardown | Siblings | WorkspaceLimit | StorageLimit)
    });
    // An executor keeps these outside the guest.
    let on_guest = rests_on(|promise| {
        !matches!(promise, TimeLimit | OutputLimit | Artifacts | Inputs | Redaction | EncodedRedaction)
            && !matches!(promise, RequestPolicy | FailClosed | Cancellation | ExecutorDeath)
    });
    let mut routes = noted(backend, language, "route anything")
        .filter(|_| on_guest)
        .chain(noted(backend, language, "route files").filter(|_| on_files));
    let route = routes.next().filter(|_| !drill.positive)?;
    Some(format!(
        "the guest's runtime lets it use {route}, where its own refusals do not apply; \
         forbid that, or drill the sandbox around this runtime"
    ))
}

/// The variables to try by name, if guests in this language run in Deno.
pub fn deno_variables(backend: &Capabilities, language: Language) -> Option<Vec<String>> {
    let surroundings = &backend.surroundings;
    let planted = surroundings.variables.iter().map(|variable| &variable.name);
    let names = planted.chain(surroundings.variable_digests.keys()).chain(&backend.target.forbidden_env);
    noted(backend, language, "runtime deno").next().map(|_| names.cloned().collect())
}
