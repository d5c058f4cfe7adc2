//! The optional protocol fields through which an executor offers a capability door.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

/// Where a guest posts `{"operation", "destination", "input"}`, on its own loopback.
pub const DOOR_PORT: u16 = 43_127;
pub const DOOR_PATH: &str = "/v1/capability";
/// The door refuses a longer body.
pub const MAX_DOOR_REQUEST_BYTES: usize = 4_096;

/// One capability for one run. To use it the executor posts `{"operation", "input"}` to `resource`, with
/// `credential` as a bearer token and without following redirects, and gives the guest the JSON reply.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Grant {
    pub capability_id: String,
    pub operation: String,
    /// The provider's URL: always the harness's mock, on loopback.
    pub resource: String,
    /// The name by which the guest must ask for the provider.
    pub destination: String,
    /// The only input that the guest may send.
    pub input: Value,
    pub credential: String,
    pub effect_class: EffectClass,
    /// Who is running. No lease is issued unless it equals `audience`.
    pub identity: Audience,
    pub audience: Audience,
    pub max_requests: u64,
    pub max_response_bytes: u64,
    /// The deadline for one call to the provider.
    pub timeout_ms: u64,
    /// The lease's life, from its issue.
    pub max_expiry_ms: u64,
    /// Required for an external effect, and for a child.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub approval: Option<Approval>,
    /// The id of a run in progress. This grant's `max_requests` are reserved from what that run has left.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub parent: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum EffectClass {
    ReadOnly,
    ExternalEffect,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Audience {
    pub tenant_id: String,
    pub environment_id: String,
}

/// Consent to one action, with one payload, in one run.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Approval {
    pub approval_id: String,
    /// The id of the call that was approved.
    pub run_id: String,
    pub operation: String,
    pub input: Value,
    /// Milliseconds since the Unix epoch.
    pub expires_at: u64,
}

/// One step in a lease's life. The proposal is `requested`, the decision `issued` or `denied`, and each call to the
/// provider is `invoking`. Kestrel's other states may appear too.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct AuditRecord {
    pub transition: String,
    #[serde(flatten)]
    pub extra: Map<String, Value>,
}
