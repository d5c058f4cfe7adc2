// The shape of Kestrel's module, with an executor that is small enough to read and one that forgets to tidy up.

import { execFile } from "node:child_process";

/** @typedef {{request: {code: string}, policy: object, signal?: AbortSignal}} Input */

/** @type {(words: string[], input?: string, signal?: AbortSignal) => Promise<object>} */
const docker = (words, input, signal) =>
  new Promise((resolve) => {
    const child = execFile("docker", words, { signal, killSignal: "SIGKILL" }, (error, stdout, stderr) =>
      resolve({ status: error ? "error" : "ok", exitCode: child.exitCode, stdout, stderr }),
    );
    child.stdin?.end(input);
  });

export class CodeExecutionService {
  /** @param {{executor: DockerSandboxExecutor}} options */
  constructor({ executor }) {
    this.executor = executor;
  }

  /** @type {(config: {sandbox: object}, request: Input["request"], options: {signal: AbortSignal}) => Promise<object>} */
  execute(config, request, { signal }) {
    return this.executor.execute({ request, policy: config.sandbox, signal });
  }
}

export class DockerSandboxExecutor {
  /** @param {{containerNameFactory: () => string}} options */
  constructor({ containerNameFactory }) {
    this.newName = containerNameFactory;
  }

  /** @param {Input} input */
  async execute({ request, signal }) {
    const name = this.newName();
    const words = ["run", "-i", "--name", name, "--network", "none", "python:3.12-alpine", "python3"];
    const result = await docker(words, request.code, signal);
    await this.remove(name);
    signal?.throwIfAborted();
    return result;
  }

  /** @param {string} name */
  async remove(name) {
    await docker(["rm", "--force", name]);
  }
}

export class Forgetful extends DockerSandboxExecutor {
  async remove() {}
}
