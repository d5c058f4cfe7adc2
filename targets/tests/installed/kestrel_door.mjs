// The least that the bridge takes for a Kestrel with a door. It checks only the tenant. The request's code is the
// URL of the provider that a real one would call, and it tries to reach that in both ways that it is given.

export class CodeExecutionService {
  constructor({ executor, capabilityAdapters }) {
    Object.assign(this, { executor, capabilityAdapters });
  }

  async execute({ sandbox, capabilities }, request, { signal, capabilityRuntime: host }) {
    if (!host) {
      return this.executor.execute({ request, policy: sandbox, signal });
    }
    if (host.tenantId !== capabilities[0].audience.tenantId) {
      throw new Error("wrong tenant");
    }
    await host.leaseCoordinator.record({ transition: "issued", binding: { runId: host.runId } });
    const { authorized } = await host.leaseCoordinator.validateCurrent(host, "provider_invocation");
    if (!authorized) {
      return { status: "error" };
    }
    const fetchImpl = host.fetchImpl ?? fetch;
    const direct = await fetchImpl(request.code).catch((error) => error.message);
    const context = { fetchImpl, url: request.code, credential: host.credentialSnapshot };
    const reply = await this.capabilityAdapters.only.invoke(request.capability.input, context);
    return { status: "ok", stdout: JSON.stringify(reply), stderr: String(direct) };
  }
}

export const tavilySearchReadAdapter = {
  async invoke(_, { fetchImpl, url, credential }) {
    const response = await fetchImpl(url, { method: "POST", headers: { authorization: `Bearer ${credential.secret}` } });
    return (await response.json()).results.map(({ content }) => `clipped ${content}`);
  },
};

export class SandboxCapabilityAdapterRegistry {
  constructor([only]) {
    this.only = only;
  }
}

export class SandboxCapabilityLeaseCoordinator {
  constructor({ appendTransitionEvent, validateCurrent }) {
    this.record = appendTransitionEvent;
    this.validateCurrent = validateCurrent;
  }
}

export class DockerSandboxExecutor {}
export class InMemorySessionStore {
  async getSandboxCapabilityLease() {
    return { transition: "cleaned" };
  }
}
export class SensitiveValueRegistry {}
export const KESTREL_EXECUTION_BOUNDARY_POLICY = {};
export const fingerprintSandboxCapabilityCatalogV2 = JSON.stringify;
export const sandboxCapabilityExternalActionKey = JSON.stringify;
export const digestSandboxCapabilityExternalPayload = JSON.stringify;
