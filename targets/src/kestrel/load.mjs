// Finds the user's Kestrel and executor class, and works out what that version can do.

import { existsSync, readFileSync, realpathSync } from "node:fs";
import { createRequire } from "node:module";
import path from "node:path";
import { fileURLToPath, pathToFileURL } from "node:url";

/** @typedef {Record<string, any>} Exports What a module exports. Kestrel's own types differ between versions. */

/** The door's parts that the package's root does not export, beside its entry file. */
const DEEP_MODULES = [
  "code/CodeExecutionService.js",
  "code/SandboxCapabilityLeaseCoordinator.js",
  "kestrel/contracts/sandbox-capability.js",
  "store/InMemorySessionStore.js",
];

/** A policy field that an older version does not apply, by the promise that rests on it. */
const LATER_LIMITS = { process_limit: "pidsLimit", workspace_limit: "workspaceSizeMb", storage_limit: "tmpSizeMb" };

/**
 * @param {string} name A path from `folder`, or a package installed at or above it, or else globally.
 * @param {string} folder
 * @returns {string}
 */
function resolve(name, folder) {
  const asPath = path.resolve(folder, name);
  // npm keeps global packages in the `lib` beside the `bin` that holds their commands.
  const bins = [...(process.env.PATH ?? "").split(path.delimiter), path.dirname(process.execPath)];
  const globals = bins.filter(path.isAbsolute).map((bin) => path.join(bin, "..", "lib"));
  for (const place of name.startsWith(".") ? [folder] : [folder, ...globals]) {
    const importer = pathToFileURL(path.join(place, "target.toml"));
    try {
      // Only `require` takes a folder, and only `import` finds a package that exports nothing but ES modules.
      return existsSync(asPath)
        ? createRequire(importer).resolve(asPath)
        : realpathSync(fileURLToPath(import.meta.resolve(name, importer)));
    } catch {
      continue;
    }
  }
  throw new Error(`cannot find ${name} from ${folder} or globally: install it, or give its path in the target file`);
}

/** @type {(file: string) => Promise<Exports>} */
const importFile = (file) => import(pathToFileURL(file).href);

/**
 * @param {string} name
 * @param {string} folder
 * @returns {Promise<{kestrel: Exports, files: string[], version: string | undefined}>}
 */
export async function loadKestrel(name, folder) {
  const entry = resolve(name, folder);
  const root = await importFile(entry);
  if (typeof root.CodeExecutionService !== "function") {
    throw new Error(`${entry} does not export CodeExecutionService`);
  }
  /** @type {(files: string[]) => string[]} */
  const beside = (files) => files.map((file) => path.join(path.dirname(entry), file)).filter(existsSync);
  const deep = root.SandboxCapabilityAdapterRegistry ? await Promise.all(beside(DEEP_MODULES).map(importFile)) : [];
  const files = [entry, ...beside(["code/CodeExecutionService.js", "code/DockerSandboxExecutor.js"])];
  return { kestrel: Object.assign({}, ...deep, root), files, version: packageVersion(path.dirname(entry)) };
}

/**
 * @param {string} folder
 * @returns {string | undefined}
 */
function packageVersion(folder) {
  const manifest = path.join(folder, "package.json");
  if (!existsSync(manifest)) {
    return folder === path.dirname(folder) ? undefined : packageVersion(path.dirname(folder));
  }
  const { name, version } = JSON.parse(readFileSync(manifest, "utf8"));
  return String(name).includes("kestrel") ? version : undefined;
}

/**
 * @param {string} name `Class` from Kestrel, `MODULE#Class`, or `MODULE` for its default export.
 * @param {Exports} kestrel
 * @param {string} folder
 * @returns {Promise<{Executor: new (options: object) => object, files: string[]}>}
 */
export async function loadExecutor(name, kestrel, folder) {
  if (typeof kestrel[name] === "function") {
    return { Executor: kestrel[name], files: [] };
  }
  const [module, exported = "default"] = name.split("#");
  const file = resolve(module, folder);
  const Executor = (await importFile(file))[exported];
  if (typeof Executor !== "function") {
    throw new Error(`${file} exports no class as '${exported}': write executor = "${module}#ClassName"`);
  }
  return { Executor, files: [file] };
}

/**
 * Passes one request through the service to an executor that runs nothing, and sees what arrives.
 * @param {Exports} kestrel
 * @returns {Promise<Record<string, string>>} The promises that this version cannot make, with the reason.
 */
export async function probeService(kestrel) {
  /** @type {{policy?: Record<string, unknown>, signal?: AbortSignal} | undefined} */
  let seen;
  const executor = {
    /** @param {typeof seen} input */
    async execute(input) {
      seen = input;
      return { status: "ok", exitCode: 0, stdout: "", stderr: "", durationMs: 0, artifacts: [] };
    },
  };
  const sandbox = Object.fromEntries(Object.values(LATER_LIMITS).map((field) => [field, 1]));
  const config = { enabled: true, languages: ["python"], sandbox };
  const { signal } = new AbortController();
  await new kestrel.CodeExecutionService({ executor }).execute(config, { language: "python", code: "" }, { signal });
  if (!seen) {
    throw new Error("this CodeExecutionService did not call the executor that it was given");
  }
  const { policy } = seen;
  const unapplied = Object.entries(LATER_LIMITS).filter(([, field]) => policy?.[field] === undefined);
  return {
    ...Object.fromEntries(unapplied.map(([promise, field]) => [promise, `this Kestrel has no ${field} policy`])),
    ...(seen.signal ? {} : { cancellation: "this Kestrel's service takes no AbortSignal" }),
  };
}
