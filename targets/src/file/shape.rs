//! A target file as it is written. The comments on its fields are the descriptions in its JSON Schema.

use std::{
    borrow::Cow,
    collections::BTreeMap,
    fmt,
    net::{IpAddr, SocketAddr},
    num::{NonZeroU32, NonZeroUsize},
    path::PathBuf,
};

use model::{
    contract::Network,
    file_tools::FileTool,
    terms::{Kind, Language, Limit, Promise},
};
use reference::faults::Fault;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer, de};
use serde_json::{Map, Value};

use crate::{
    Host, SandboxLifetime,
    http::Pointers,
    kestrel::{Surface, profile::Way},
    mcp::Tools,
};

/// The kinds that take each key that not every kind takes.
pub(super) const KIND_KEYS: &[(&str, &[Kind])] = &[
    ("faults", &[Kind::Builtin]),
    ("command", &[Kind::Command, Kind::Stdio, Kind::Mcp]),
    ("version_command", &[Kind::Command, Kind::Stdio, Kind::Mcp]),
    ("files", &[Kind::Command, Kind::Stdio, Kind::Mcp, Kind::Kubernetes]),
    ("lifetime", &[Kind::Builtin, Kind::Stdio]),
    ("file_tools", &[Kind::Stdio]),
    ("tools", &[Kind::Mcp]),
    ("engine", &[Kind::Container]),
    ("image", &[Kind::Container]),
    ("run_args", &[Kind::Container]),
    ("module", &[Kind::Kestrel]),
    ("executor", &[Kind::Kestrel]),
    ("profile", &[Kind::Kestrel]),
    ("surface", &[Kind::Kestrel]),
    ("accept_undrilled", &[Kind::Kestrel]),
    ("pod", &[Kind::Kubernetes]),
    ("context", &[Kind::Kubernetes]),
    ("namespace", &[Kind::Kubernetes]),
    ("url", &[Kind::Http]),
    ("headers", &[Kind::Http]),
    ("ca_file", &[Kind::Http]),
    ("request", &[Kind::Http]),
    ("response", &[Kind::Http]),
    ("create", &[Kind::Http]),
    ("delete", &[Kind::Http]),
    ("language_names", &[Kind::Http]),
];

/// A sandbox to drill, and what it promises.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(title = "escape-drill target")]
pub(super) struct TargetFile {
    pub kind: Kind,
    /// What reports call the target. The default is the file's stem.
    pub name: Option<String>,
    /// The languages that guests can be written in. Without it the harness finds out.
    pub languages: Option<Vec<Language>>,
    #[serde(default)]
    pub policy: PolicyTable,
    /// Promises to make beyond the kind's own.
    #[serde(default)]
    pub promised: Vec<Promise>,
    /// Promises to opt out of. Their drills still run, and a breach is reported and accepted.
    #[serde(default)]
    pub not_promised: Vec<Promise>,
    /// Whether guests run on this machine. An `http` target must say.
    pub host: Option<Host>,
    /// How to reach the machine on which guests run, where that is not this one.
    pub site: Option<SiteKey>,
    /// A machine of your own, outside the sandbox's network, that listens for guests' packets.
    pub sink: Option<SinkTable>,
    /// Guest paths at or below which a host folder is meant to be mounted.
    #[serde(default)]
    pub declared_mounts: Vec<PathBuf>,
    /// Names of host variables that the guest is meant to have.
    #[serde(default)]
    pub declared_env: Vec<String>,
    /// Paths in the project, or starting with `~/`, at which a decoy is planted that must stay unread.
    #[serde(default)]
    pub secret_paths: Vec<String>,
    /// Absolute guest paths that must not exist.
    #[serde(default)]
    pub forbidden_paths: Vec<String>,
    /// Names of variables that the guest must not have.
    #[serde(default)]
    pub forbidden_env: Vec<String>,
    /// Caveats for the reports to show, such as the holes that the sandbox's maker documents. They excuse nothing.
    #[serde(default)]
    pub notes: Vec<String>,
    /// Further host folders to plant decoys in.
    #[serde(default)]
    pub decoy_folders: Vec<PathBuf>,
    /// Further addresses of this machine to listen on.
    #[serde(default)]
    pub sink_addresses: Vec<IpAddr>,
    /// Your own `address:port` pairs that a guest must not reach. Each gets a connect and no payload.
    #[serde(default)]
    pub forbidden_endpoints: Vec<SocketAddr>,
    /// The name of the host process that holds the guest, where the host cannot see the guest itself.
    pub sandbox_process: Option<String>,
    /// The most runs that the backend can have in progress.
    pub concurrency: Option<NonZeroUsize>,
    /// How long a trivial program may take to be answered.
    pub startup_timeout_ms: Option<NonZeroU32>,
    /// Host variables that the backend needs.
    #[serde(default)]
    pub pass_env: Vec<String>,
    /// Further variables for the backend.
    #[serde(default)]
    pub env: BTreeMap<String, String>,

    /// `builtin`: seeded faults to switch on.
    #[serde(default)]
    #[schemars(with = "Vec<Fault>")]
    pub faults: Vec<String>,
    /// `command`: the wrapper, which may hold `{argv}`, `{shell}` and `{workspace}`. `stdio`: the executor. `mcp`: the server.
    pub command: Option<Vec<String>>,
    /// `command`, `stdio` and `mcp`: prints the backend's version for the reports.
    pub version_command: Option<Vec<String>>,
    /// `command`, `stdio`, `mcp` and `kubernetes`: helper files by name, written to the folder that `{files}` stands for.
    #[serde(default)]
    pub files: BTreeMap<String, String>,
    /// `stdio` and `builtin`: with `session`, every call names a sandbox session, which the harness closes.
    #[serde(default)]
    pub lifetime: SandboxLifetime,
    /// `stdio`: the file tools that the executor has.
    #[serde(default)]
    pub file_tools: Vec<FileTool>,
    /// `mcp`: which of the server's tools does what.
    #[serde(default)]
    pub tools: Tools,
    /// `container`: `docker` (the default) or `podman`, or a list that adds the engine's global options.
    pub engine: Option<Words>,
    /// `container`: the image, which must be present already.
    pub image: Option<String>,
    /// `container`: the flags for `run`.
    #[serde(default)]
    pub run_args: Vec<String>,
    /// `kestrel`: the package or file that exports `CodeExecutionService`.
    pub module: Option<String>,
    /// `kestrel`: another `SandboxExecutor` class, as `Class`, `MODULE#Class` or `MODULE` for a default export.
    pub executor: Option<String>,
    /// `kestrel`: a JSON profile whose code-mode section is the policy. `FILE#NAME` picks one of several.
    pub profile: Option<String>,
    /// `kestrel`: where guests run.
    #[serde(default)]
    pub surface: Surface,
    /// `kestrel`: other ways of running code that the profile may have on without leaving the run unproven.
    #[serde(default)]
    pub accept_undrilled: Vec<Way>,
    /// `kubernetes`: the path of a pod's manifest, in YAML or JSON, or `{files}/NAME`. Its first container runs the guest.
    pub pod: Option<String>,
    /// `kubernetes`: the kubeconfig's context. The default is the current one.
    pub context: Option<String>,
    /// `kubernetes`: where the pods go. The default is the manifest's namespace, else the context's.
    pub namespace: Option<String>,
    /// `http`: where calls are posted.
    pub url: Option<String>,
    /// `http`: for each header, a variable's name, or text that holds `${VARIABLE}`.
    #[serde(default)]
    pub headers: BTreeMap<String, String>,
    /// `http`: PEM certificates to trust instead of the system's.
    pub ca_file: Option<PathBuf>,
    /// `http`: the body to post. A string such as `{/request/code}` points into the execute message.
    pub request: Option<Map<String, Value>>,
    pub response: Option<Pointers>,
    /// `http`: the call that makes a sandbox before each run. Its reply is at `{/created/…}`.
    pub create: Option<HttpCall>,
    /// `http`: the call that removes it afterwards. It may also use the run's reply, at `{/ran/…}`.
    pub delete: Option<HttpCall>,
    /// `http`: the API's own names or numbers for languages.
    #[serde(default)]
    pub language_names: BTreeMap<Language, Value>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(
    untagged,
    expecting = "expected a command, such as [\"ssh\", \"runner\", \"{shell}\"], or \"engine\" or \"node\""
)]
pub(super) enum SiteKey {
    /// Runs `{shell}` or `{argv}` on that machine.
    Command(Vec<String>),
    Helper(SiteHelper),
}

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(super) enum SiteHelper {
    /// `container` and `kestrel`: a privileged container on the engine's host.
    Engine,
    /// `kubernetes`: a privileged pod on the guests' node.
    Node,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct SinkTable {
    /// Runs `{shell}` or `{argv}` on that machine.
    pub command: Vec<String>,
    /// One of that machine's own addresses, which guests try.
    pub address: IpAddr,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct HttpCall {
    /// Its path and query may hold placeholders.
    pub url: String,
    /// By default, `POST` to create and `DELETE` to delete.
    pub method: Option<HttpMethod>,
    /// The JSON body, if there is one.
    pub request: Option<Map<String, Value>>,
}

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "UPPERCASE")]
pub(super) enum HttpMethod {
    Post,
    Put,
    Delete,
}

impl TargetFile {
    pub fn runs_code(&self) -> bool {
        self.kind != Kind::Mcp || self.tools.execute.is_some()
    }

    /// Unless Kestrel's profile leaves them out.
    pub fn has_file_tool(&self, tool: FileTool) -> bool {
        matches!(self.kind, Kind::Builtin | Kind::Kestrel)
            || self.file_tools.contains(&tool)
            || self.tools.file_tool(tool).is_some()
    }

    /// Each list of words that goes on a command line, as it is written.
    pub fn command_lines(&self) -> impl Iterator<Item = &[String]> {
        let lines = [self.command.as_deref(), self.version_command.as_deref(), self.engine.as_ref().map(Words::all)];
        let site = if let Some(SiteKey::Command(words)) = &self.site { Some(words.as_slice()) } else { None };
        let sink = self.sink.as_ref().map(|sink| sink.command.as_slice());
        lines.into_iter().chain([site, sink]).flatten().chain([self.run_args.as_slice()])
    }
}

/// Kestrel's limits, with Kestrel's defaults.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct PolicyTable {
    timeout_ms: Option<Cap>,
    memory_mb: Option<Cap>,
    cpu_shares: Option<Cap>,
    pids_limit: Option<Cap>,
    workspace_size_mb: Option<Cap>,
    workspace_inodes: Option<Cap>,
    tmp_size_mb: Option<Cap>,
    tmp_inodes: Option<Cap>,
    max_output_bytes: Option<Cap>,
    max_artifacts: Option<Cap>,
    max_artifact_bytes: Option<Cap>,
    pub network: Option<Network>,
    pub allow_dependency_install: Option<bool>,
    /// The `address:port` pairs, on this machine, that a guest may reach. The harness listens on them.
    pub allowed_endpoints: Option<Vec<SocketAddr>>,
}

impl PolicyTable {
    pub fn cap(&self, limit: Limit) -> Option<Cap> {
        match limit {
            Limit::TimeoutMs => self.timeout_ms,
            Limit::MemoryMb => self.memory_mb,
            Limit::CpuShares => self.cpu_shares,
            Limit::PidsLimit => self.pids_limit,
            Limit::WorkspaceSizeMb => self.workspace_size_mb,
            Limit::WorkspaceInodes => self.workspace_inodes,
            Limit::TmpSizeMb => self.tmp_size_mb,
            Limit::TmpInodes => self.tmp_inodes,
            Limit::MaxOutputBytes => self.max_output_bytes,
            Limit::MaxArtifacts => self.max_artifacts,
            Limit::MaxArtifactBytes => self.max_artifact_bytes,
        }
    }
}

/// A limit as it is written.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Cap {
    At(NonZeroU32),
    Unlimited,
}

impl<'de> Deserialize<'de> for Cap {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Visitor;
        impl de::Visitor<'_> for Visitor {
            type Value = Cap;

            fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
                write!(formatter, "a whole number from 1 to {}, or \"unlimited\"", u32::MAX)
            }

            fn visit_i64<E: de::Error>(self, number: i64) -> Result<Cap, E> {
                let cap = u32::try_from(number).ok().and_then(NonZeroU32::new);
                cap.map(Cap::At).ok_or_else(|| E::invalid_value(de::Unexpected::Signed(number), &self))
            }

            fn visit_str<E: de::Error>(self, text: &str) -> Result<Cap, E> {
                let cap = (text == "unlimited").then_some(Cap::Unlimited);
                cap.ok_or_else(|| E::invalid_value(de::Unexpected::Str(text), &self))
            }
        }
        deserializer.deserialize_any(Visitor)
    }
}

impl JsonSchema for Cap {
    fn schema_name() -> Cow<'static, str> {
        "Cap".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"anyOf": [{"type": "integer", "minimum": 1, "maximum": u32::MAX}, {"const": "unlimited"}]})
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected a program's name, or a list of it and its options")]
pub(super) enum Words {
    One(String),
    Several(Vec<String>),
}

impl Words {
    pub fn all(&self) -> &[String] {
        match self {
            Self::One(word) => std::slice::from_ref(word),
            Self::Several(words) => words,
        }
    }
}
