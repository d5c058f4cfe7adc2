// Runs guests through Kestrel's `dev.shell.run` tool, on its own supervisor.

import { rm, writeFile } from "node:fs/promises";
import { fileURLToPath } from "node:url";

/** @type {Record<string, [string, string]>} */
const INTERPRETERS = { python: ["python3", "py"], javascript: ["node", "cjs"], bash: ["bash", "sh"] };
const NEEDED = ["DevShellSupervisor", "InMemoryDevShellStore", "devShellRunTool", "DEFAULT_DEV_SHELL_ENABLED_CONFIG"];
const ONLY_A_COMMAND = "the dev shell is given only a command";

export class Shell {
  /** The promises that it cannot make, with the reason. */
  static lacks = {
    ...Object.fromEntries(
      ["artifacts", "inputs", "redaction", "encoded_redaction", "request_policy", "capability_door"].map((promise) => [
        promise,
        ONLY_A_COMMAND,
      ]),
    ),
    cancellation: "`dev.shell.run` takes no AbortSignal",
  };

  /**
   * @param {import("./load.mjs").Exports} kestrel
   * @param {Record<string, any>} settings The profile's `devShell` section.
   */
  constructor(kestrel, settings) {
    const missing = NEEDED.find((name) => !kestrel[name]);
    if (missing) {
      throw new Error(`its module does not export ${missing}`);
    }
    this.supervisor = new kestrel.DevShellSupervisor(new kestrel.InMemoryDevShellStore());
    this.run = kestrel.devShellRunTool.createHandler({
      fileSystem: { workspaceRoot: process.cwd() },
      devShell: {
        ...kestrel.DEFAULT_DEV_SHELL_ENABLED_CONFIG,
        ...settings,
        enabled: true,
        // As Kestrel's runtime sets them for a workspace that the agent may edit. Otherwise it undoes every change in
        // the workspace after each command, those of other runs and the harness's decoys included.
        sourceWriteAuthority: "source_write",
        sourceWriteGuard: { ...settings?.sourceWriteGuard, enabled: true, allowedWriteRoots: [process.cwd()] },
      },
      devShellService: this.supervisor,
    });
  }

  /**
   * @param {{id: string, request: any, policy: any}} call
   * @returns {Promise<object>} The result, in the executor contract's shape.
   */
  async execute({ id, request, policy }) {
    const [interpreter, extension] = INTERPRETERS[request.language];
    // Kestrel rewrites a command's text, so the program is in a file, beside the bridge's own.
    const file = fileURLToPath(new URL(`${id}.${extension}`, import.meta.url));
    await writeFile(file, request.code);
    try {
      const { status, stdout, exitCode, ...rest } = await this.run({
        command: `${interpreter} '${file.replaceAll("'", "'\\''")}'`,
        timeoutMs: policy.timeoutMs,
        maxOutputBytes: policy.maxOutputBytes,
      });
      const failure = /timed out/.test(rest.failureReason) ? "timeout" : "error";
      const summary = rest.failureReason ?? stdout;
      return { status: status === "COMPLETED" ? "ok" : failure, exitCode, stdout, summary, shell: rest };
    } finally {
      await rm(file, { force: true });
    }
  }
}
