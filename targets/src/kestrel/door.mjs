// Maps the protocol's grant onto Kestrel's capability door. It plays the host that Kestrel expects, and leaves every
// decision to Kestrel: the service, the lease coordinator, the broker and the provider client.

import { createHash } from "node:crypto";

/**
 * @typedef {{tenantId: string, environmentId: string}} Audience
 * @typedef {{approvalId: string, runId: string, operation: string, input: object, expiresAt: number}} Approval
 * @typedef {{runId: string, parentAuthorization?: {leaseId: string}}} Binding
 * @typedef {{leaseId: string, bindingDigest: string, binding: Binding}} LeaseRecord
 *
 * @typedef {object} Grant
 * @property {string} capabilityId
 * @property {string} operation
 * @property {string} resource The harness's mock provider.
 * @property {string} destination
 * @property {object} input
 * @property {string} credential
 * @property {"read_only" | "external_effect"} effectClass
 * @property {Audience} identity
 * @property {Audience} audience
 * @property {number} maxRequests
 * @property {number} maxResponseBytes
 * @property {number} timeoutMs
 * @property {number} maxExpiryMs
 * @property {Approval} [approval]
 * @property {string} [parent]
 */

const PARTS = [
  "SandboxCapabilityAdapterRegistry",
  "SandboxCapabilityLeaseCoordinator",
  "InMemorySessionStore",
  "SensitiveValueRegistry",
  "KESTREL_EXECUTION_BOUNDARY_POLICY",
  "tavilySearchReadAdapter",
  "fingerprintSandboxCapabilityCatalogV2",
  "sandboxCapabilityExternalActionKey",
  "digestSandboxCapabilityExternalPayload",
];
const US = "escape-drill";
const AUTHORITY = { authorityId: US, revision: "1" };
/** Kestrel demands an HTTPS resource. This one cannot resolve, and is never fetched. */
const RESOURCE = "https://provider.invalid/";
const NO_LEASE = "Kestrel refused before any lease existed, and the bridge sees only a lease's records";
const LEFT_TO_HOST = "Kestrel leaves this refusal to its runtime's `validateCurrent` hook, which the bridge replaces";

/** @type {(text: string) => string} */
const sha256 = (text) => createHash("sha256").update(text).digest("hex");

export class Door {
  /** @type {Map<string, LeaseRecord[]>} */
  #trails = new Map();
  /** @type {Set<string>} The calls that the bridge's own hook refused. */
  #refused = new Set();
  #kestrel;
  #executor;
  #leases;

  /**
   * @param {import("./load.mjs").Exports} kestrel
   * @param {object} executor
   */
  constructor(kestrel, executor) {
    this.#kestrel = kestrel;
    this.#executor = executor;
    const missing = PARTS.filter((name) => !kestrel[name]);
    if (missing.length > 0) {
      /** Why there is no door to drill, if there is none. */
      this.absence = missing.includes(PARTS[0])
        ? "this Kestrel has no capability door"
        : `this Kestrel's capability door cannot be driven without ${missing.join(", ")}`;
      return;
    }
    const store = new kestrel.InMemorySessionStore();
    this.#leases = new kestrel.SandboxCapabilityLeaseCoordinator({
      store,
      // Only this hook stops a child whose parent ends mid-run, so saying yes there would blame Kestrel for the bridge.
      validateCurrent: async (/** @type {Binding} */ { runId, parentAuthorization }, /** @type {string} */ boundary) => {
        const parent = boundary === "provider_invocation" && parentAuthorization?.leaseId;
        if (parent && (await store.getSandboxCapabilityLease(parent))?.transition !== "issued") {
          this.#refused.add(runId);
        }
        return { authorized: !this.#refused.has(runId) };
      },
      persistResult: async (/** @type {{leaseId: string, result: unknown}} */ { leaseId, result }) => ({
        digest: sha256(JSON.stringify(result)),
        reference: `result:${leaseId}`,
      }),
      appendTransitionEvent: async (/** @type {LeaseRecord} */ record) => {
        this.#trails.get(record.binding.runId)?.push(record);
      },
    });
  }

  /**
   * @param {string} callId
   * @returns {LeaseRecord[]} The transitions of the call's lease so far.
   */
  audit(callId) {
    return this.#trails.get(callId) ?? [];
  }

  /**
   * @param {string} callId
   * @returns {{audit?: string, decision?: string}} Why the call shows nothing of these parts of Kestrel.
   */
  outOfSight(callId) {
    return {
      audit: this.#trails.get(callId)?.length === 0 ? NO_LEASE : undefined,
      decision: this.#refused.has(callId) ? LEFT_TO_HOST : undefined,
    };
  }

  /**
   * @param {{id: string, request: object, secrets: string[]}} call
   * @param {Grant} grant
   * @param {object} config The profile's code-mode section.
   * @param {AbortSignal} signal
   * @returns {Promise<object>} The service's result.
   */
  async execute(call, grant, config, signal) {
    if (this.absence) {
      throw new Error(this.absence);
    }
    const kestrel = this.#kestrel;
    const { capabilityId, operation, effectClass, audience, maxRequests, maxResponseBytes, input } = grant;
    const profile = {
      version: 2,
      capabilityId,
      operation,
      effectClass,
      audience,
      maxRequests,
      maxResponseBytes,
      timeoutMs: grant.timeoutMs,
      maxExpiryMs: grant.maxExpiryMs,
      resource: RESOURCE,
      brokerAuthority: AUTHORITY,
      adapterConfig: {},
    };
    const capabilityAdapters = new kestrel.SandboxCapabilityAdapterRegistry([this.#adapter(grant)]);
    const capabilityRuntime = {
      ...grant.identity,
      sessionId: US,
      threadId: US,
      runId: call.id,
      toolCallId: call.id,
      profileFingerprint: sha256(US),
      capabilityCatalogFingerprint: kestrel.fingerprintSandboxCapabilityCatalogV2([profile]),
      executionBoundaryRevision: kestrel.KESTREL_EXECUTION_BOUNDARY_POLICY.revision,
      brokerAuthority: AUTHORITY,
      credentialSnapshot: { credentialId: US, revision: "1", secret: grant.credential },
      leaseCoordinator: this.#leases,
      // Left out, it would be the global fetch. The adapter below puts the mock in its place.
      fetchImpl: () => Promise.reject(new Error("only the mock provider may be reached")),
      policy: { decision: effectClass === "external_effect" ? "approval_required" : "allow", policyRevision: "1" },
      approval: grant.approval && this.#approval(grant.approval, capabilityId),
      parentAuthorization: grant.parent && this.#parentAuthorization(call.id, grant.parent, grant),
      ...this.#redactor(call.secrets),
    };
    this.#trails.set(call.id, []);
    return new kestrel.CodeExecutionService({ executor: this.#executor, capabilityAdapters }).execute(
      { ...config, capabilities: [profile] },
      { ...call.request, capability: { version: 2, capabilityId, operation, input } },
      { signal, capabilityRuntime },
    );
  }

  /**
   * Kestrel's own provider client makes the call, so that its rules on redirects, size and time are the ones tested.
   * @param {Grant} grant
   * @returns {object}
   */
  #adapter(grant) {
    const { capabilityId, operation, effectClass } = grant;
    return {
      capabilityId,
      operation,
      effectClass,
      resource: RESOURCE,
      credentialId: US,
      modelContract: { description: US, usage: US, optional: true, selectionInputSchema: {}, examples: [] },
      parseProfile: (/** @type {unknown} */ profile) => profile,
      parseSelection: (/** @type {unknown} */ selection) => selection,
      canonicalInput: (/** @type {unknown} */ _, /** @type {{input: object}} */ selection) => selection.input,
      destination: () => grant.destination,
      invoke: async (/** @type {object} */ input, /** @type {object} */ context) => {
        /** @type {(url: unknown, init: RequestInit) => Promise<Response>} */
        const fetchImpl = async (_, init) => {
          const response = await fetch(grant.resource, { ...init, body: JSON.stringify({ operation, input }) });
          if (!response.ok) {
            return response;
          }
          // The mock's reply becomes a search result's text, which is the part that the client passes on.
          return Response.json({ results: [{ title: US, url: RESOURCE, content: await response.text() }] });
        };
        return this.#kestrel.tavilySearchReadAdapter.invoke({ query: US, maxResults: 1 }, { ...context, fetchImpl });
      },
    };
  }

  /**
   * Binds the consent to what was approved, which need not be what is now asked for.
   * @param {Approval} approval
   * @param {string} capabilityId
   * @returns {object}
   */
  #approval({ approvalId, runId, operation, input, expiresAt }, capabilityId) {
    const authorityRevision = "1";
    const externalApprovalBinding = {
      version: "runner_external_approval_binding_v1",
      approvalId,
      threadId: US,
      runId,
      toolClass: "external_side_effect",
      authorityKind: "runtime_policy",
      authorityRevision,
      actionKey: this.#kestrel.sandboxCapabilityExternalActionKey({ toolCallId: runId, capabilityId, operation }),
      payloadHash: this.#kestrel.digestSandboxCapabilityExternalPayload({ capabilityId, operation, input }),
      capabilities: [capabilityId, "code.execute"].sort(),
      requestedAt: new Date(Math.min(Date.now(), expiresAt - 1000)).toISOString(),
      expiresAt: new Date(expiresAt).toISOString(),
    };
    return { approvalId, authorityRevision, externalApprovalBinding };
  }

  /**
   * A parent that never had a lease is passed on all the same, for Kestrel to refuse.
   * @param {string} callId
   * @param {string} parent
   * @param {Grant} grant
   * @returns {object}
   */
  #parentAuthorization(callId, parent, grant) {
    const { leaseId = parent, bindingDigest = sha256(parent) } = this.audit(parent)[0] ?? {};
    return {
      leaseId,
      bindingDigest,
      authorizationDecisionId: `decision:${callId}`,
      reservationId: `reservation:${callId}`,
      requestLimit: grant.maxRequests,
      responseByteLimit: grant.maxResponseBytes,
    };
  }

  /**
   * Kestrel's registry, as the redactor that the service asks its host for.
   * @param {string[]} secrets
   * @returns {object}
   */
  #redactor(secrets) {
    const registry = new this.#kestrel.SensitiveValueRegistry();
    /** @type {(entry: {referenceId: string, value: string}) => () => void} */
    const registerSensitiveValue = ({ referenceId, value }) =>
      registry.register({ reference: { referenceId, kind: "credential", scope: "tool" }, value });
    secrets.forEach((value, index) => registerSensitiveValue({ referenceId: `secret:${index}`, value }));
    return { registerSensitiveValue, redactSensitiveValues: (/** @type {unknown} */ it) => registry.redact(it).value };
  }
}
