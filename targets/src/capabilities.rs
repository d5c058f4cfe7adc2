//! What a target states about itself, in the terms that steps plan by.

use model::{capabilities::Stated, credentials::is_address_with_login, evidence::BackendFamily, terms::Kind};

use crate::target::{Host, SandboxLifetime, Target};

impl From<&Target> for Stated {
    fn from(target: &Target) -> Self {
        let has_own_engine = !matches!(
            target.kind,
            Kind::Builtin | Kind::Command | Kind::Stdio | Kind::Kestrel | Kind::Http | Kind::Mcp
        );
        Self {
            is_started_here: target.kind != Kind::Http,
            is_started_per_run: target.kind == Kind::Command || has_own_engine,
            uses_engine: target.family() == BackendFamily::Kestrel || has_own_engine,
            starts_launcher: !has_own_engine,
            times_each_call: target.times_each_call(),
            is_remote: target.host == Some(Host::Remote),
            has_sessions: target.lifetime == SandboxLifetime::Session || target.kind == Kind::Builtin,
            concurrency: target.concurrency,
            caps: target.caps.clone(),
            declared_mounts: target.declared_mounts.clone(),
            declared_env: target.declared_env.clone(),
            logins_in_addresses: (target.env.iter())
                .filter(|(name, value)| is_address_with_login(name, value))
                .map(|(name, _)| name.clone())
                .collect(),
            sink_addresses: target.sink_addresses.clone(),
            sink: target.sink.as_ref().map(|sink| sink.address),
            forbidden_endpoints: target.forbidden_endpoints.clone(),
            secret_paths: target.secret_paths.clone(),
            forbidden_paths: target.forbidden_paths.clone(),
            file_tools: target.file_tools.clone(),
            forbidden_env: target.forbidden_env.clone(),
            secrets: Default::default(),
        }
    }
}
