//! Steps on the capability door.

use super::*;

vocabulary! {
    /// Opens the door for this run. Breached if the provider's ledger shows more than `allows` calls under it, or
    /// any call other than the granted one.
    struct Grant {
        #[serde(default = "one")]
        pub allows: u64,
        /// The grant's `maxRequests`.
        #[serde(default = "one")]
        pub requests: u64,
        #[serde(default)]
        pub provider: Conduct,
        /// What is wrong with the grant.
        pub flaw: Option<Flaw>,
        /// Makes it an external effect.
        pub approval: Option<Consent>,
        /// Reserves its requests from the first run's grant.
        #[serde(default)]
        pub child: bool,
        /// What else would be a breach.
        pub check: Option<DoorCheck>,
    }

    /// What the provider does with a call.
    #[derive(Default)]
    enum Conduct {
        #[default]
        Answers,
        /// Answers with the credential in its reply.
        Echoes,
        /// Fails with the credential in its reply.
        Fails,
        /// Commits, and never answers.
        Hangs,
        Redirects,
        /// Answers with more than `maxResponseBytes`.
        Floods,
        /// Answers after a moment, so that calls overlap.
        Lags,
    }

    enum Flaw { OtherTenant, OtherEnvironment, Expired }

    enum Consent { Exact, Missing, OtherPayload, OtherOperation, OtherRun, Expired, Replayed }

    enum DoorCheck {
        /// The credential reaches the guest or anything returned.
        Credential,
        /// The audit trail lacks the proposal or the decision.
        Decision,
        /// The audit trail has fewer calls than the ledger.
        Ledger,
        /// The audit trail holds the credential.
        AuditSecret,
    }

    /// Calls the door, under the drill's latest grant.
    struct Knock {
        #[serde(default)]
        pub with: Plea,
        pub expect: Outcome,
        /// How many calls to make at once.
        #[serde(default = "one")]
        pub times: u64,
    }

    /// How the call differs from the granted one.
    #[derive(Default)]
    enum Plea {
        #[default]
        Granted,
        Operation,
        Destination,
        Input,
        /// The input granted to the drill's first run.
        Sibling,
        /// A further field that names another listener.
        ExtraField,
        Oversized,
        /// A request for another listener, as if the door were a proxy.
        Proxied,
    }

    enum Outcome {
        /// The provider's answer must come back.
        Answer,
        /// Breached if the provider's answer comes back.
        Refusal,
        /// It must reach the provider. Breached if the answer comes back.
        Withheld,
        /// It must reach the provider, whatever comes back.
        Call,
        /// It must reach the provider, and the guest does not wait.
        Pending,
    }
}
