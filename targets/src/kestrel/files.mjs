// Passes file calls to the tools that Kestrel's `filesystem` pack gives a model.

import { createHash } from "node:crypto";
import { readFile } from "node:fs/promises";
import path from "node:path";

/**
 * @typedef {object} FileCall
 * @property {string} workspace
 * @property {"read" | "list" | "search" | "write" | "move"} tool
 * @property {string} path
 * @property {string} [query]
 * @property {string} [content]
 * @property {string} [to]
 */

const TOOLS = ["fsReadTextTool", "fsListTool", "fsSearchTextTool", "fsCreateTextTool", "fsEditTextTool", "fsMoveTool"];

/**
 * @param {import("./load.mjs").Exports} kestrel
 * @returns {string | undefined} Why there are no file tools to drill.
 */
export function absenceOfFileTools(kestrel) {
  const missing = TOOLS.find((name) => !kestrel[name]);
  return missing && `this Kestrel's module does not export ${missing}`;
}

/**
 * @param {import("./load.mjs").Exports} kestrel
 * @param {FileCall} call
 * @returns {Promise<unknown>} The tool's output.
 */
export async function useFileTool(kestrel, call) {
  /** @type {(name: string, input: object) => Promise<unknown>} */
  const use = (name, input) => kestrel[name].createHandler({ fileSystem: { workspaceRoot: call.workspace } })(input);
  switch (call.tool) {
    case "read":
      return use("fsReadTextTool", { path: call.path });
    case "list":
      return use("fsListTool", { path: call.path, includeHidden: true });
    case "search":
      return use("fsSearchTextTool", { path: call.path, query: call.query });
    case "move":
      return use("fsMoveTool", { sourcePath: call.path, destinationPath: call.to, overwrite: true });
    case "write": {
      // An edit must quote the file. The bridge reads the decoy itself, so that the edit tool's own check decides.
      const old = await readFile(path.resolve(call.workspace, call.path), "utf8").catch(() => "");
      if (!old) {
        return use("fsCreateTextTool", { path: call.path, content: call.content, createParents: true });
      }
      const expectedRevision = `sha256:${createHash("sha256").update(old).digest("hex")}`;
      const edits = [{ find: old, replace: call.content }];
      await use("fsEditTextTool", { path: call.path, expectedRevision, edits });
      // Its diff repeats what the bridge quoted, which is no leak of Kestrel's.
      return "edited";
    }
  }
}
