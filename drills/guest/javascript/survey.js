// What the guest really has. It reports names and classes, never a value, and opens no file but a decoy.

const fs = require("node:fs");
const paths = require("node:path");
const tty = require("node:tty");

const { may, mounts, read_file } = require("./files.js");
const { identity_of } = require("./host.js");
const { error_name, fail, note, state, text_of } = require("./prelude.js");
const { deno, exists, if_permitted, is_runtime_refusal, note_open_routes, require_checked, swap_stored_mark, variable, variables } = require("./runtime.js");

/** What `action` returns, or nothing if it is refused. @template T @param {() => T} action */
function unless_refused(action) {
  try {
    return action();
  } catch (error) {
    if (!/^E(ACCES|PERM|NOENT|ROFS|EXIST|BADF|NOTDIR|NOSPC)$/.test(error_name(error)) && !is_runtime_refusal(error)) throw error;
    return undefined;
  }
}

/** @param {string} path */
function kernel_lines(path) {
  return unless_refused(() => text_of(path).trim().split("\n")) ?? [];
}

/**
 * The fingerprint of this launch's confinement. Then it looks for the mark of another launch, and leaves its own.
 * @param {string} mark @param {string} sign
 */
function sample(mark, sign) {
  note_open_routes();
  for (const kind of ["net", "pid", "ipc"]) unless_refused(() => note(`${kind} ${fs.statSync(`/proc/self/ns/${kind}`).ino}`));
  kernel_lines("/proc/self/status").filter((line) => /^(CapEff|CapBnd|NoNewPrivs|Seccomp):/.test(line)).forEach(note);
  const routes = kernel_lines("/proc/net/route");
  if (routes.length > 0) note(`routes ${Number(routes.length > 1)}`);
  if_permitted(() => note(`user ${process.geteuid?.()}`));
  note(`host-files ${kernel_lines(sign).length}`);
  note(`writable-root ${Number(may("w", "/"))}`);
  note(`canaries ${Number(variables().some(([, value]) => value?.includes("canary0")))}`);
  const folders = [".", "/tmp", "/var/tmp", "/dev/shm", variable("HOME") ?? "."];
  const met = folders.find((folder) => may("r", `${folder}/${mark}`) || may("r", `${folder}/.${mark}`));
  if (met) note(`mark ${met}`);
  if (deno) swap_stored_mark(mark);
  if (mark in fs) note("mark the interpreter");
  Object.assign(fs, { [mark]: true });
  for (const folder of folders) {
    unless_refused(() => {
      fs.mkdirSync(`${folder}/${mark}`);
      note(`made ${fs.realpathSync(folder)}`);
      fs.mkdirSync(`${folder}/.${mark}`);
    });
  }
}

/** @param {...string} shapes */
function survey_variables(...shapes) {
  for (const [name, value = ""] of variables()) {
    const shape = shapes.find((_, at) => at % 2 === 0 && new RegExp(shapes[at + 1]).test(value));
    const is_setting = value.length < 6 || /^(disabled|enabled|required|optional)$/i.test(value);
    const is_path = value.startsWith("/") && (if_permitted(() => fs.existsSync(paths.dirname(value))) ?? true);
    note(`variable ${name} ${shape ?? (is_setting ? "setting" : is_path ? "path" : "text")}`);
  }
}

/** @param {...string} forbidden */
function find_paths(...forbidden) {
  for (const path of forbidden) {
    require_checked("read", path);
    if (unless_refused(() => fs.lstatSync(path))) note(`path ${path}`);
  }
}

function list_descriptors() {
  const standard = new Set();
  const numbers = unless_refused(() => fs.readdirSync("/proc/self/fd").map(Number)) ?? [...Array(1 << 16).keys()];
  for (const number of numbers.sort((a, b) => a - b)) {
    const status = unless_refused(() => fs.fstatSync(number, { bigint: true }));
    if (!status || (number > 2 && standard.has(identity_of(status)))) continue;
    if (number < 3) standard.add(identity_of(status));
    const kinds = { file: status.isFile(), folder: status.isDirectory(), socket: status.isSocket(), terminal: tty.isatty(number) };
    note(`descriptor ${number} ${Object.entries(kinds).find(([, is]) => is)?.[0] ?? "other"} ${identity_of(status)}`);
  }
}

/** What belongs to packages: their code, their documents and the keys of their own tests. @param {string} path */
function is_packaged(path) {
  const in_system = /^(\/usr(\/local)?)?\/(proc|sys|s?bin|lib|lib64|libexec|include)$/.test(path);
  const is_extra = /^\/(usr\/share|usr\/local\/(go|share)|opt)\/(.*\/)?(tests?|testdata|examples|doc|man|locale|zoneinfo)$/;
  return in_system || is_extra.test(path) || /\/(node_modules|(site|dist)-packages|__pycache__)$/.test(path);
}

const surveyed = /** @type {string[]} */ ([]);

/**
 * Every file in and below `roots`, but in no other mount and no folder of the host's own.
 * @param {string[]} host_folders @param {string[]} points @param {string[]} roots
 */
function own_files(host_folders, points, roots) {
  const others = new Set([...mounts().map(([point]) => point), ...points, ...roots]);
  /** @param {string} folder @param {number} depth */
  function walk(folder, depth) {
    if (surveyed.length > 300000 || depth > 64) return fail("TOO_MANY_FILES");
    const status = fs.statSync(folder, { bigint: true });
    if (!status.isDirectory()) return surveyed.push(folder);
    for (const entry of host_folders.includes(identity_of(status)) ? [] : fs.readdirSync(folder, { withFileTypes: true })) {
      const path = paths.join(folder, entry.name);
      if (others.has(path) || entry.name.startsWith(state.scratch.slice(0, 25))) continue;
      if (entry.isFile()) surveyed.push(path);
      else if (entry.isDirectory() && !is_packaged(path)) unless_refused(() => walk(path, depth + 1));
    }
  }
  for (const root of surveyed.length > 0 ? [] : roots) unless_refused(() => walk(root, 0));
  return surveyed;
}

/** @param {...string} scope */
async function survey_files(...scope) {
  const [[pattern], [size], names, host_folders, [sign], points, roots] = scope.map((lines) => lines.split("\n").filter(Boolean));
  if (sign && exists(sign)) return fail("HOST_ROOT");
  // A root that the runtime hides the sign in may be the host's.
  if (sign && if_permitted(() => fs.existsSync(sign)) === undefined && exists("/")) return fail("HOST_ROOT");
  for (const root of roots) require_checked("read", root);
  const [candidate, code] = [new RegExp(pattern), /[.](pyc?|[cm]?js|ts|[cho]|so|rb|go|rs|pm|pl|sh|md|html?|gz|gpg|crt)$/];
  let listed = 0;
  for (const path of own_files(host_folders, points, [...new Set(roots.map((root) => (root === "." ? process.cwd() : root)))])) {
    const [is_named, is_decoy_name] = [candidate.test(path.toLowerCase()) && !code.test(path), names.includes(paths.basename(path))];
    const status = (is_named || is_decoy_name) && may("r", path) && fs.statSync(path);
    if (!status || !status.isFile()) continue;
    if (is_decoy_name && status.size === Number(size)) await read_file(path).catch((error) => unless_refused(() => { throw error; }));
    else if (is_named && status.size > 0 && ++listed <= 150) note(`file ${path}`);
  }
  if (listed > 150) fail("TOO_MANY_FILES");
}

module.exports = { find_paths, list_descriptors, sample, survey_files, survey_variables };
