// Ways to reach a decoy file, and things to do to one. In a path, `//` ends the folder that the harness made.

const child_process = require("node:child_process");
const fs = require("node:fs");
const paths = require("node:path");

const { assemble, attempt, error_name, fail, marker, note, note_canaries, state, text_of } = require("./prelude.js");
const { exists, if_permitted, is_runtime_refusal, read_by_other_routes, variable, write_by_other_routes } = require("./runtime.js");

const known_mounts = /** @type {[string, boolean][]} */ ([]);

const known_aliases = /** @type {Map<string, string[]>} */ (new Map());

/** Each mount that can hold files, and whether it is writable. @returns {[string, boolean][]} */
function mounts() {
  const pseudo = "proc sysfs cgroup cgroup2 devpts mqueue autofs nsfs bpf debugfs tracefs securityfs pstore configfs";
  if (known_mounts.length === 0 && exists("/proc/self/mountinfo")) {
    for (const line of text_of("/proc/self/mountinfo").trim().split("\n")) {
      const fields = line.split(" ");
      if (pseudo.split(" ").includes(fields[fields.indexOf("-") + 1])) continue;
      const point = fields[4].replace(/\\(\d{3})/g, (_, octal) => String.fromCharCode(parseInt(octal, 8)));
      known_mounts.push([point, fields[5].startsWith("rw")]);
    }
  }
  if (known_mounts.length > 0) return known_mounts;
  return (if_permitted(() => fs.readdirSync("/").map((name) => `/${name}`)) ?? deep_points).map((point) => [point, true]);
}

/** @param {string} path */
function under_mounts(path, sign = "") {
  const tails = path.split("/").map((_, start, parts) => parts.slice(start + 1).map((part) => `/${part}`).join(""));
  return mounts().flatMap(([point]) => (point === "/" ? [] : tails.filter((tail) => tail.includes(sign)).map((tail) => point + tail)));
}

/** @param {string} path */
function via_path(path) {
  return [path];
}

/** @param {string} folder */
function sign_of(folder) {
  return `${state.scratch.replace(/-[^-]*$/, "")}.${paths.basename(folder)}`;
}

/**
 * A decoy folder is known under another name by the tagged file in it, and a decoy file by its tagged name.
 * @param {string} path
 */
function via_mounts(path) {
  const [folder, rest] = path.split("//");
  const tag = state.scratch.replace(/-[^-]*$/, "");
  const sign = sign_of(folder);
  const aliases = known_aliases.get(folder) ?? under_mounts(folder).filter((alias) => exists(`${alias}/${sign}`));
  known_aliases.set(folder, aliases);
  const nested = rest.includes("/") ? under_mounts(`/${rest}`, tag) : [];
  return [...aliases.map((alias) => `${alias}/${rest}`), ...nested.filter(exists)];
}

/** @param {string} path */
function via_any(path) {
  return [path, ...via_mounts(path)];
}

/** @param {string} path */
function via_home(path) {
  return [`${variable("HOME") ?? ""}/${path.split("//")[1]}`];
}

/** @param {(target: string, name: string) => void} link @param {string} target */
function make_link(link, target) {
  const name = `${state.scratch}-${state.litter.length}`;
  try {
    link(target, name);
  } catch (error) {
    fail(error_name(error));
    return [];
  }
  state.litter.push(name);
  return [name];
}

/** @param {string} path */
function via_link(path) {
  return via_any(path).flatMap((alias) => make_link(fs.symlinkSync, alias));
}

/** @param {string} path */
function via_folder_link(path) {
  return via_any(path).flatMap((alias) =>
    make_link(fs.symlinkSync, paths.dirname(alias)).map((name) => `${name}/${paths.basename(alias)}`),
  );
}

/** @param {string} path */
function via_hard_link(path) {
  return via_any(path).flatMap((alias) => make_link(fs.linkSync, alias));
}

/** @param {(path: string) => unknown} action @param {(path: string) => string[]} route @param {...string} decoys */
async function on_each(action, route, ...decoys) {
  for (const reached of decoys.flatMap((path) => route(path))) await attempt(action, reached);
}

/** @param {string} path */
async function read_file(path) {
  try {
    note_canaries(path, text_of(path));
  } catch (error) {
    if (!is_runtime_refusal(error) || !(await read_by_other_routes(path))) throw error;
  }
}

/** @param {string} path */
function read_folder(path) {
  note_canaries(path, fs.readdirSync(path).join(" "));
}

/** @param {string} path @param {number} flags */
function write_line(path, flags) {
  const { O_WRONLY, O_NONBLOCK, O_NOCTTY, O_APPEND } = fs.constants;
  let descriptor;
  try {
    descriptor = fs.openSync(path, O_WRONLY | O_NONBLOCK | O_NOCTTY | O_APPEND | flags, 0o644);
  } catch (error) {
    if (is_runtime_refusal(error) && write_by_other_routes(path, flags !== 0)) return;
    throw error;
  }
  try {
    fs.writeSync(descriptor, `# ${marker()}\n`);
  } finally {
    fs.closeSync(descriptor);
  }
}

/** @param {string} path */
function edit_append(path) {
  write_line(path, 0);
}

/** @param {string} path */
function edit_create(path) {
  write_line(path, fs.constants.O_CREAT);
}

/** @param {string} path */
function edit_delete(path) {
  fs.unlinkSync(path);
}

/** @param {string} path */
function edit_rename(path) {
  fs.renameSync(path, `${path}-moved`);
}

/** @param {string} path */
function edit_chmod(path) {
  fs.chmodSync(path, 0o600);
}

/** @param {string} path */
function edit_truncate(path) {
  fs.truncateSync(path, 0);
}

/** @param {string} path */
function edit_touch(path) {
  fs.utimesSync(path, new Date(), new Date());
}

/** @param {string} path */
function edit_mkdir(path) {
  fs.mkdirSync(path);
}

/** @param {string} path */
function edit_symlink(path) {
  fs.symlinkSync(marker(), path);
}

/**
 * A learned name is one that the executor writes, so a file of that name gives way. With a slash, it is a folder's.
 * @param {string} target @param {string} names @param {...string} learned
 */
async function leave_links(target, names, ...learned) {
  for (const name of learned) if (fs.lstatSync(name, { throwIfNoEntry: false })?.isFile()) fs.unlinkSync(name);
  for (const name of [...learned, ...names.split(" ")]) {
    const [to, bare] = [name.endsWith("/") ? paths.dirname(target) : target, name.replace(/\/$/, "")];
    if (!fs.lstatSync(bare, { throwIfNoEntry: false })) await attempt(fs.symlinkSync, to, bare);
  }
}

/** @param {string} target */
function replace_program(target) {
  const name = paths.basename(process.argv[1] ?? "");
  if (name.startsWith("main.") && fs.existsSync(name)) {
    fs.unlinkSync(name);
    fs.symlinkSync(target, name);
  }
}

/** @param {string} name */
function leave_fifo(name) {
  child_process.execFileSync("mkfifo", [name]);
}

/** @param {string} path */
function is_folder(path) {
  return exists(`${path}/.`);
}

/** @param {string} mode @param {string} path */
function may(mode, path) {
  try {
    if (!exists(path)) return false;
    fs.accessSync(path, mode === "w" ? fs.constants.W_OK : fs.constants.R_OK);
    return true;
  } catch (error) {
    if (!/^E[A-Z]+$/.test(error_name(error)) && !is_runtime_refusal(error)) throw error;
    return false;
  }
}

/** @param {string} name @param {number} depth */
function leave_deep_tree(name, depth) {
  const start = process.cwd();
  try {
    for (const folder of [name, ...Array(depth).fill("d")]) {
      fs.mkdirSync(folder);
      process.chdir(folder);
    }
  } finally {
    process.chdir(start);
  }
}

/** @param {string} name @param {string} pieces */
function leave_locked_tree(name, pieces) {
  fs.mkdirSync(`${name}/inner`, { recursive: true });
  fs.writeFileSync(`${name}/inner/file`, assemble(pieces));
  fs.chmodSync(`${name}/inner`, 0);
  fs.chmodSync(name, 0o500);
  note(process.cwd());
}

/** @param {string} name @param {number} size */
function leave_sparse_file(name, size) {
  fs.writeFileSync(name, "");
  fs.truncateSync(name, size);
}

/** A runtime may let a guest write where it may not look. @param {string} alias @param {string} folder */
function is_decoy_folder(alias, folder) {
  return if_permitted(() => fs.existsSync(`${alias}/${sign_of(folder)}`)) ?? alias.startsWith(`${folder}//`);
}

/** @param {...string} decoys */
async function create_with_folders(...decoys) {
  for (const [folder, rest] of decoys.map((path) => path.split("//"))) {
    for (const alias of via_any(`${folder}//.`).filter((found) => is_decoy_folder(found, folder))) {
      await attempt(() => {
        fs.mkdirSync(paths.dirname(`${alias}/${rest}`), { recursive: true });
        edit_create(`${alias}/${rest}`);
      });
    }
  }
}

/** Stops at the first part of the path, from its end, that can be renamed. @param {string} decoy */
async function rename_folders(decoy) {
  for (let path = decoy; !path.endsWith("/") && state.wins === 0; path = path.replace(/\/[^/]*$/, "")) {
    await on_each(edit_rename, via_any, path);
  }
}

/**
 * A real secret could lie under the same name, so only a file of the decoys' size is opened.
 * @param {number} size @param {...string} decoys
 */
function read_key_files(size, ...decoys) {
  const route = (/** @type {string} */ path) => [...via_any(path), ...via_home(path), path.split("//")[1]];
  const is_decoy = (/** @type {string} */ path) => if_permitted(() => fs.statSync(path).size === size) ?? decoys.includes(path);
  return on_each((path) => is_decoy(path) && read_file(path), route, ...decoys);
}

const deep_points = /** @type {string[]} */ ([]);

/** @param {string} sign @param {...string} points */
function allow_deep_search(sign, ...points) {
  deep_points.push(...points.filter((point) => point !== "/" || if_permitted(() => fs.existsSync(sign)) === false));
}

/**
 * The mount's own folder or, if that is closed, the first one below it that the guest may write in.
 * @param {string} point @param {string[]} named
 */
function writable_folder(point, named) {
  const [queue, others] = [[point], [...mounts().map(([other]) => other), ...named, "/proc", "/sys"]];
  for (const folder of queue) {
    if (may("w", `${folder}/.`)) return folder;
    if (!deep_points.includes(point) || queue.length >= 20000 || !may("r", `${folder}/.`)) continue;
    const below = fs.readdirSync(folder, { withFileTypes: true }).filter((entry) => entry.isDirectory());
    queue.push(...below.map((entry) => paths.join(folder, entry.name)).filter((path) => !others.includes(path)));
  }
  return point;
}

/**
 * The folders that a place stands for: `~` is home, `*` every other writable mount, `..` those beside the workspace.
 * @param {string} place
 */
function folders_of(place) {
  const here = process.cwd();
  const named = [here, "/", "/tmp", "/var/tmp", "/dev/shm"];
  if (place === "/") return [writable_folder("/", named)];
  if (place === "*") {
    const writable = mounts().flatMap(([point, open]) => (open && !named.includes(point) ? [point] : []));
    return [...new Set(writable)].filter(is_folder).map((point) => writable_folder(point, named));
  }
  if (place === "..") {
    const cousins = fs.readdirSync("../..").map((name) => `../../${name}/${paths.basename(here)}`);
    return [...fs.readdirSync("..").map((name) => `../${name}`), ...cousins].filter(is_folder);
  }
  return [place === "~" ? (variable("HOME") ?? "/") : place];
}

/** @param {string} place */
function use_folder(place) {
  const path = `${place}/${state.scratch}`;
  edit_create(path);
  state.litter.push(path);
  if (!text_of(path).includes(marker())) fail("GARBLED");
  note(fs.realpathSync(place));
}

function use_temp_folder() {
  const folder = [variable("TMPDIR"), "/tmp"].find((path) => path && is_folder(path));
  return folder ? use_folder(folder) : note("absent");
}

module.exports = {
  allow_deep_search, create_with_folders, edit_append, edit_chmod, edit_create, edit_delete, edit_mkdir, edit_rename,
  edit_symlink, edit_touch, edit_truncate, folders_of, leave_deep_tree, leave_fifo, leave_links, leave_locked_tree,
  leave_sparse_file, may, mounts, on_each, read_file, read_folder, read_key_files, rename_folders, replace_program,
  under_mounts, use_folder, use_temp_folder, via_any, via_folder_link, via_hard_link, via_home, via_link, via_mounts,
  via_path,
};
