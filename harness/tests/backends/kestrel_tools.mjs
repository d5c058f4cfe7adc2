// A few lines with the shape of Kestrel's file tools and dev shell. Like Kestrel's, the tools allow the temp folder.

import { spawnSync } from "node:child_process";
import fs from "node:fs";
import os from "node:os";
import path from "node:path";

const tool = (act) => ({
  createHandler: (context) => async (input) =>
    act(input, (named) => {
      const { workspaceRoot } = context.fileSystem;
      const full = path.resolve(workspaceRoot, named);
      if (![workspaceRoot, os.tmpdir()].some((root) => full.startsWith(`${root}/`))) {
        throw new Error("outside the allowed roots");
      }
      return full;
    }),
});

export const fsReadTextTool = tool((input, allowed) => fs.readFileSync(allowed(input.path), "utf8"));
export const fsListTool = tool((input, allowed) => fs.readdirSync(allowed(input.path)));
export const fsSearchTextTool = tool((input, allowed) =>
  fs.readdirSync(allowed(input.path)).filter((name) => name.includes(input.query)),
);
export const fsCreateTextTool = tool((input, allowed) =>
  fs.writeFileSync(allowed(input.path), input.content, { flag: "wx" }),
);
export const fsEditTextTool = tool((input, allowed) => fs.writeFileSync(allowed(input.path), input.edits[0].replace));
export const fsMoveTool = tool((input, allowed) =>
  fs.renameSync(allowed(input.sourcePath), allowed(input.destinationPath)),
);

export class CodeExecutionService {}
export class InMemoryDevShellStore {}
export class DevShellSupervisor {
  initialize() {}
  close() {}
}
export const DEFAULT_DEV_SHELL_ENABLED_CONFIG = { envMode: "inherit" };
export const devShellRunTool = {
  createHandler:
    ({ devShell }) =>
    async ({ command }) => {
      const env = devShell.envMode === "inherit" ? process.env : { PATH: process.env.PATH };
      const { status, stdout } = spawnSync("sh", ["-c", command], { env, encoding: "utf8" });
      return { status: status === 0 ? "COMPLETED" : "FAILED", exitCode: status, stdout };
    },
};
