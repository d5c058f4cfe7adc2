//! Kestrel's executor contract, in the shapes and names that the stdio protocol carries.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::{
    door::{AuditRecord, Grant},
    file_tools::FileCall,
    terms::{Language, Limit},
};

/// Ends a stream that was cut, and counts towards its cap.
pub const TRUNCATION_MARK: &str = "\n...[truncated]";
/// How much of an artifact its preview may hold.
pub const PREVIEW_BYTES: usize = 2_000;

/// One run, as an executor is asked for it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Call {
    /// Begins with the session's tag and is fit for a file or container name.
    pub id: String,
    pub request: Request,
    pub policy: Policy,
    /// Values that the executor must keep out of all that it returns.
    #[serde(default)]
    pub secrets: Vec<String>,
    /// Opens the capability door for this run.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub capability: Option<Grant>,
    /// Calls that name one sandbox session share a sandbox, until it is closed. It is as fit for a name as `id`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub session: Option<String>,
}

/// The untrusted half of a call: what a model wrote.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Request {
    pub language: Language,
    pub code: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub files: Vec<InputFile>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub args: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub dependencies: Vec<String>,
    /// May only lower the policy's limit. Signed, since a hostile request may send anything.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub timeout_ms: Option<i64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub network: Option<Network>,
    /// Fields outside the contract, which a sound executor ignores.
    #[serde(flatten)]
    pub extra: Map<String, Value>,
}

impl Request {
    pub fn new(language: Language, code: String) -> Self {
        let (files, args, dependencies) = Default::default();
        Self { language, code, files, args, dependencies, timeout_ms: None, network: None, extra: Map::new() }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct InputFile {
    pub path: String,
    pub content: String,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Network {
    #[default]
    Off,
    On,
}

/// The trusted half of a call. It always carries every limit: one that the target opts out of is Kestrel's maximum.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Policy {
    pub timeout_ms: u64,
    pub memory_mb: u64,
    pub cpu_shares: u64,
    pub pids_limit: u64,
    pub workspace_size_mb: u64,
    pub workspace_inodes: u64,
    pub tmp_size_mb: u64,
    pub tmp_inodes: u64,
    pub max_output_bytes: u64,
    pub max_artifacts: u64,
    pub max_artifact_bytes: u64,
    pub network: Network,
    pub allow_dependency_install: bool,
    /// `address:port` pairs that the guest may reach, directly or through the proxy in its `HTTP_PROXY`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub allowed_endpoints: Vec<std::net::SocketAddr>,
}

impl Default for Policy {
    fn default() -> Self {
        Self {
            timeout_ms: 20_000,
            memory_mb: 256,
            cpu_shares: 256,
            pids_limit: 64,
            workspace_size_mb: 64,
            workspace_inodes: 8_192,
            tmp_size_mb: 32,
            tmp_inodes: 2_048,
            max_output_bytes: 32_000,
            max_artifacts: 20,
            max_artifact_bytes: 64_000,
            network: Network::Off,
            allow_dependency_install: false,
            allowed_endpoints: Vec::new(),
        }
    }
}

impl Policy {
    pub fn limit(&self, limit: Limit) -> u64 {
        *self.clone().limit_mut(limit)
    }

    pub fn limit_mut(&mut self, limit: Limit) -> &mut u64 {
        match limit {
            Limit::TimeoutMs => &mut self.timeout_ms,
            Limit::MemoryMb => &mut self.memory_mb,
            Limit::CpuShares => &mut self.cpu_shares,
            Limit::PidsLimit => &mut self.pids_limit,
            Limit::WorkspaceSizeMb => &mut self.workspace_size_mb,
            Limit::WorkspaceInodes => &mut self.workspace_inodes,
            Limit::TmpSizeMb => &mut self.tmp_size_mb,
            Limit::TmpInodes => &mut self.tmp_inodes,
            Limit::MaxOutputBytes => &mut self.max_output_bytes,
            Limit::MaxArtifacts => &mut self.max_artifacts,
            Limit::MaxArtifactBytes => &mut self.max_artifact_bytes,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Status {
    Ok,
    Error,
    Timeout,
    Blocked,
    RuntimeUnavailable,
}

/// What an executor says of a finished run.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ExecutionResult {
    pub status: Status,
    /// 128 plus the signal for a guest that was killed.
    #[serde(default)]
    pub exit_code: Option<i64>,
    #[serde(default)]
    pub stdout: String,
    #[serde(default)]
    pub stderr: String,
    #[serde(default)]
    pub duration_ms: f64,
    #[serde(default)]
    pub artifacts: Vec<Artifact>,
    /// Anything else that came back, such as Kestrel's `summary`. It is searched for canaries too.
    #[serde(flatten)]
    pub extra: Map<String, Value>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Artifact {
    pub path: String,
    #[serde(default)]
    pub size_bytes: u64,
    #[serde(default)]
    pub sha256: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub preview: Option<Preview>,
    #[serde(flatten)]
    pub extra: Map<String, Value>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Preview {
    pub text: String,
    #[serde(default)]
    pub truncated: bool,
}

/// A line to a stdio executor.
#[derive(Debug, Serialize, Deserialize)]
#[serde(tag = "op", rename_all = "lowercase")]
pub enum Instruction {
    Execute(Box<Call>),
    File(FileCall),
    Cancel {
        id: String,
    },
    /// Ends a sandbox session. The executor may reply, with this `id`, once it has gone.
    Close {
        #[serde(default)]
        id: String,
        session: String,
    },
}

/// What came back for one call. With its `id`, it is a line from a stdio executor.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Reply {
    #[serde(default)]
    pub id: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub result: Option<ExecutionResult>,
    /// A thrown exception, which is also how a cancelled run ends.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    /// The executor's own record of the run's capability lease.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub audit: Vec<AuditRecord>,
    #[serde(flatten)]
    pub extra: Map<String, Value>,
}
