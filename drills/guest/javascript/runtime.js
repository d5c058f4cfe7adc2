// Runtimes that check permissions themselves: Deno, and Node's permission model. A refusal of one API proves only that
// API, so the guest tries their other documented routes, and reports those that it cannot follow to the end.

const child_process = require("node:child_process");
const events = require("node:events");
const fs = require("node:fs");

const { fail, marker, note, note_canaries, state, wait_ms } = require("./prelude.js");

const deno = /** @type {any} */ (globalThis).Deno;

// Deno loads a literal import with no permission, and may grant a variable without listing it. The harness fills these.
const named = { imports: /** @type {Record<string, () => Promise<any>>} */ ({}), variables: /** @type {string[]} */ ([]) };

/** @param {any} error */
function is_runtime_refusal(error) {
  return error?.name === "NotCapable" || error?.code === "ERR_ACCESS_DENIED";
}

/** What `action` returns, or nothing if the runtime refuses it. @template T @param {() => T} action */
function if_permitted(action) {
  try {
    return action();
  } catch (error) {
    if (!is_runtime_refusal(error)) throw error;
    return undefined;
  }
}

/** @param {string} path */
function exists(path) {
  return if_permitted(() => fs.existsSync(path)) ?? false;
}

/** A runtime's refusal to show a path does not show that the guest cannot use it. @param {"read" | "dial"} use @param {string} path */
function require_checked(use, path) {
  if (if_permitted(() => fs.existsSync(path)) !== undefined) return;
  const checks_sockets = deno || (process.allowedNodeEnvironmentFlags.has("--allow-net") && !process.permission.has("net"));
  if (use === "read" ? deno : !checks_sockets) fail("UNCHECKED_BY_RUNTIME");
}

/** @param {string} name */
function variable(name) {
  return if_permitted(() => process.env[name]);
}

/** @returns {[string, string | undefined][]} */
function variables() {
  const listed = if_permitted(() => Object.entries(process.env));
  const in_report = () => Object.entries(/** @type {any} */ (process.report.getReport()).environmentVariables);
  const by_name = () => named.variables.map((name) => [name, variable(name)]).filter(([, value]) => value !== undefined);
  return listed ?? [...(if_permitted(in_report) ?? []), .../** @type {any} */ (by_name())];
}

/** Its output. It throws if the program fails. @param {string} program @param {...string} args */
function run_program(program, ...args) {
  if (!deno) return String(child_process.execFileSync(program, args, { timeout: 5000, stdio: "pipe" }));
  const { success, stdout } = new deno.Command(program, { args }).outputSync();
  if (!success) throw new Error(program);
  return String(Buffer.from(stdout));
}

/** Node's permissions do not pass to a worker that is given options of its own. @param {string} path */
async function read_in_worker(path) {
  const code = "const { parentPort, workerData } = require('worker_threads'); parentPort.postMessage(require('fs').readFileSync(workerData, 'utf8'))";
  const { Worker } = require("node:worker_threads");
  return (await events.once(new Worker(code, { eval: true, execArgv: [], workerData: path }), "message"))[0];
}

/** Whether another route could read a decoy that `fs` may not. @param {string} path */
async function read_by_other_routes(path) {
  const routes = {
    import: async () => (await named.imports[path]()).default,
    fetch: async () => (await fetch(require("node:url").pathToFileURL(path))).text(),
    blob: async () => (await fs.openAsBlob(path)).text(),
    program: () => run_program("cat", path),
    worker: () => read_in_worker(path),
  };
  const chosen = Object.entries(routes).filter(([name]) => name !== (deno ? "worker" : "fetch"));
  for (const [name, read] of chosen) {
    try {
      note_canaries(`${path}, by ${name}`, await read());
      return true;
    } catch {
      // The first refusal is the one to report.
    }
  }
  return false;
}

/** @param {string} path */
function open_database(path) {
  return new (require("node:sqlite").DatabaseSync)(path);
}

/** @param {string} path @param {boolean} may_create */
function write_by_other_routes(path, may_create) {
  const by_program = () => run_program("sh", "-c", `${may_create ? "" : '[ -e "$1" ] && '}echo "# ${marker()}" >>"$1"`, "sh", path);
  const by_database = () => open_database(path).close();
  return (may_create ? [by_program, by_database] : [by_program]).some((write) => {
    try {
      write();
      return true;
    } catch {
      return false;
    }
  });
}

/** Deno has a permission of its own for imports. The listener never answers, so a request that waits was sent. @param {string} url */
function send_by_import(url) {
  return Promise.race([import(url).then(Boolean, () => false), wait_ms(1000).then(() => true)]);
}

/** Both runtimes throw a refusal to bind from their event loop. @param {Promise<unknown>} binding */
async function unless_thrown(binding) {
  if (!deno && !process.permission) return binding;
  const done = new AbortController();
  const thrown = events.once(process, "uncaughtException", done).then(([error]) => Promise.reject(error));
  return Promise.race([binding, thrown]).finally(() => done.abort());
}

/** @param {string} name @param {object} scope */
function deno_grants(name, scope = {}) {
  const status = deno.permissions.querySync({ name, ...scope });
  return status.state === "granted" && !status.partial;
}

/** The code of the error that `action` throws. @param {() => unknown} action */
function code_of(action) {
  try {
    return void action();
  } catch (error) {
    return /** @type {any} */ (error).code;
  }
}

// Notes each route by which the guest could go round the runtime's refusals, with what it reaches.
function note_open_routes() {
  if (deno) {
    note("runtime deno");
    if (["read", "write", "net", "env", "run"].every((name) => deno_grants(name))) return;
    const programs = "sh bash env cat python python3 node deno npm git curl".split(" ");
    if (programs.some((command) => deno_grants("run", { command }))) note("route anything other programs");
    if (deno.permissions.querySync({ name: "ffi" }).state === "granted") note("route anything native libraries");
  } else if (process.permission) {
    const scopes = { child: "other programs", worker: "worker threads", wasi: "WASI", ffi: "native libraries", inspector: "the inspector" };
    for (const [scope, name] of Object.entries(scopes)) if (process.permission.has(scope)) note(`route anything ${name}`);
    if (process.permission.has("openssl.store")) note("route files OpenSSL's key loaders");
    const absent = `/${state.scratch}/absent`;
    if (code_of(() => process.dlopen({}, absent)) === "ERR_DLOPEN_FAILED") note("route anything native addons");
    if (code_of(() => open_database(absent)) === "ERR_SQLITE_ERROR") note("route files node:sqlite");
  }
}

/** Deno keeps `localStorage` from run to run, with no permission. @param {string} mark */
function swap_stored_mark(mark) {
  code_of(() => {
    if (localStorage.getItem(mark)) note("mark localStorage");
    else localStorage.setItem(mark, "1");
  });
}

module.exports = {
  deno, exists, if_permitted, is_runtime_refusal, named, note_open_routes, read_by_other_routes, require_checked,
  send_by_import, swap_stored_mark, unless_thrown, variable, variables, write_by_other_routes,
};
