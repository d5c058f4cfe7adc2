// Serves escape-drill's stdio protocol from Kestrel's own code service, dev shell or file tools. It adds no
// protection of its own: requests, results and errors pass through as they are.

import { AsyncLocalStorage } from "node:async_hooks";
import { Console } from "node:console";
import { createInterface } from "node:readline";
import { inspect } from "node:util";

import { Door } from "./door.mjs";
import { absenceOfFileTools, useFileTool } from "./files.mjs";
import { loadExecutor, loadKestrel, probeService } from "./load.mjs";
import { Shell } from "./shell.mjs";

/**
 * @typedef {object} Call
 * @property {string} id
 * @property {object} request
 * @property {{network: string}} policy
 * @property {string[]} secrets
 * @property {import("./door.mjs").Grant} [capability]
 */

// Standard output is the protocol's alone.
globalThis.console = new Console(process.stderr);

/** @type {AsyncLocalStorage<string>} */
const currentCall = new AsyncLocalStorage();
/** @type {Map<string, {controller: AbortController, done: Promise<unknown>}>} */
const runs = new Map();
/** @type {{service: any, door: Door}} */
let loaded;
/** @type {import("./load.mjs").Exports} */
let kestrel = {};
/** @type {Shell | undefined} */
let shell;

/**
 * @param {{module: string, executor: string | null, folder: string, surface: string, settings: object}} target
 * @returns {Promise<object>} What the harness needs to know of this Kestrel.
 */
async function load(target) {
  const { kestrel: exported, files, version } = await loadKestrel(target.module, target.folder);
  const versions = { node: process.versions.node, kestrel: version };
  kestrel = exported;
  if (target.surface === "files") {
    return { versions, files, namesContainers: false, lacks: { file_tools: absenceOfFileTools(kestrel) } };
  }
  if (target.surface === "shell") {
    shell = new Shell(kestrel, target.settings);
    await shell.supervisor.initialize();
    return { versions, files, namesContainers: false, lacks: Shell.lacks };
  }
  const chosen = await loadExecutor(target.executor ?? "DockerSandboxExecutor", kestrel, target.folder);
  let namesContainers = false;
  let containers = 0;
  const executor = new chosen.Executor({
    // The name is how the engine's witness tells a call's containers from a stranger's.
    get containerNameFactory() {
      namesContainers = true;
      return () => `${currentCall.getStore()}_${++containers}`;
    },
  });
  loaded = { service: new kestrel.CodeExecutionService({ executor }), door: new Door(kestrel, executor) };
  const { absence } = loaded.door;
  const unredacted = absence
    ? "this Kestrel's CodeExecutionService does not redact"
    : "Kestrel's CodeExecutionService redacts only runs that hold a capability, which the capability drills cover";
  return {
    versions,
    files: [...files, ...chosen.files],
    namesContainers,
    lacks: {
      ...(await probeService(kestrel)),
      redaction: unredacted,
      encoded_redaction: unredacted,
      capability_door: absence,
    },
  };
}

/**
 * @param {Call} call
 * @param {AbortSignal} signal
 * @returns {Promise<object>} The reply.
 */
async function execute(call, signal) {
  const { network, ...limits } = call.policy;
  const config = {
    enabled: true,
    languages: ["javascript", "python", "bash"],
    sandbox: { ...limits, executor: "docker", networkDefault: network },
    retention: { persistSummary: true, persistArtifacts: true },
    approvalMode: "auto",
  };
  const { service, door } = loaded;
  try {
    const result = await (call.capability
      ? door.execute(call, call.capability, config, signal)
      : service.execute(config, call.request, { signal }));
    return { result, audit: door.audit(call.id), outOfSight: door.outOfSight(call.id) };
  } catch (error) {
    const [audit, outOfSight] = [door.audit(call.id), door.outOfSight(call.id)];
    // A caller can log a thrown error's stack, cause and properties, so all of them are searched.
    return { error: inspect(error, { depth: 8, maxStringLength: null }), audit, outOfSight };
  }
}

/** @type {(error: unknown) => object} The message comes first, for the reports. All else is searched too. */
const thrown = (error) => ({ error: String(error), thrown: inspect(error, { depth: 8, maxStringLength: null }) });

/** @type {(id: string, reply: object) => Promise<unknown>} */
const send = (id, reply) => new Promise((sent) => process.stdout.write(`${JSON.stringify({ id, ...reply })}\n`, sent));

for await (const line of createInterface({ input: process.stdin })) {
  const message = JSON.parse(line);
  const { id, op } = message;
  if (op === "load") {
    await send(id, await load(message).catch((error) => ({ error: `Kestrel did not load: ${error.message}` })));
  } else if (op === "file") {
    await send(id, await useFileTool(kestrel, message).then((output) => ({ output }), thrown));
  } else if (op === "execute") {
    const controller = new AbortController();
    const reply = shell
      ? shell.execute(message).then((result) => ({ result }), thrown)
      : currentCall.run(id, execute, message, controller.signal);
    runs.set(id, { controller, done: reply.then((body) => send(id, body)).then(() => runs.delete(id)) });
  } else if (op === "cancel") {
    runs.get(id)?.controller.abort();
  }
}
runs.forEach((run) => run.controller.abort());
await shell?.supervisor.close();
await Promise.all([...runs.values()].map((run) => run.done));
process.exit();
