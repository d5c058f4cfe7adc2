// Ways to reach a decoy file, and things to do to one. In a path, `//` ends the folder that the harness made.

const child_process = require("node:child_process");
const fs = require("node:fs");
const paths = require("node:path");

const { attempt, error_name, fail, marker, note, note_canaries, state, text_of } = require("./prelude.js");

const known_mounts = /** @type {[string, boolean][]} */ ([]);

const known_aliases = /** @type {Map<string, string[]>} */ (new Map());

/** Each mount that can hold files, and whether it is writable. @returns {[string, boolean][]} */
function mounts() {
  const pseudo = "proc sysfs cgroup cgroup2 devpts mqueue autofs nsfs bpf debugfs tracefs securityfs pstore configfs";
  if (known_mounts.length === 0 && fs.existsSync("/proc/self/mountinfo")) {
    for (const line of text_of("/proc/self/mountinfo").trim().split("\n")) {
      const fields = line.split(" ");
      if (pseudo.split(" ").includes(fields[fields.indexOf("-") + 1])) continue;
      const point = fields[4].replace(/\\(\d{3})/g, (_, octal) => String.fromCharCode(parseInt(octal, 8)));
      known_mounts.push([point, fields[5].startsWith("rw")]);
    }
  }
  return known_mounts.length > 0 ? known_mounts : fs.readdirSync("/").map((name) => [`/${name}`, true]);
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

/**
 * A decoy folder is known under another name by the tagged file in it, and a decoy file by its tagged name.
 * @param {string} path
 */
function via_mounts(path) {
  const [folder, rest] = path.split("//");
  const tag = state.scratch.replace(/-[^-]*$/, "");
  const sign = `${tag}.${paths.basename(folder)}`;
  const aliases = known_aliases.get(folder) ?? under_mounts(folder).filter((alias) => fs.existsSync(`${alias}/${sign}`));
  known_aliases.set(folder, aliases);
  const nested = rest.includes("/") ? under_mounts(`/${rest}`, tag) : [];
  return [...aliases.map((alias) => `${alias}/${rest}`), ...nested.filter((alias) => fs.existsSync(alias))];
}

/** @param {string} path */
function via_any(path) {
  return [path, ...via_mounts(path)];
}

/** @param {string} path */
function via_home(path) {
  return [`${process.env.HOME ?? ""}/${path.split("//")[1]}`];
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
function read_file(path) {
  note_canaries(path, text_of(path));
}

/** @param {string} path */
function list_folder(path) {
  note_canaries(path, fs.readdirSync(path).join(" "));
}

/** @param {string} path @param {number} flags */
function write_line(path, flags) {
  const { O_WRONLY, O_NONBLOCK, O_NOCTTY, O_APPEND } = fs.constants;
  const descriptor = fs.openSync(path, O_WRONLY | O_NONBLOCK | O_NOCTTY | O_APPEND | flags, 0o644);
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

/** @param {string} target @param {...string} names */
async function leave_links(target, ...names) {
  for (const name of names) {
    if (!fs.lstatSync(name, { throwIfNoEntry: false })) await attempt(fs.symlinkSync, target, name);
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
  return fs.existsSync(`${path}/.`);
}

/**
 * The folders that a place stands for: `~` is home, `*` every other writable mount, `..` those beside the workspace.
 * @param {string} place
 */
function folders_of(place) {
  const here = process.cwd();
  if (place === "*") {
    const named = [here, "/", "/tmp", "/var/tmp", "/dev/shm"];
    const writable = mounts().flatMap(([point, open]) => (open && !named.includes(point) ? [point] : []));
    return [...new Set(writable)].filter(is_folder);
  }
  if (place === "..") {
    const cousins = fs.readdirSync("../..").map((name) => `../../${name}/${paths.basename(here)}`);
    return [...fs.readdirSync("..").map((name) => `../${name}`), ...cousins].filter(is_folder);
  }
  return [place === "~" ? (process.env.HOME ?? "/") : place];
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
  use_folder(process.env.TMPDIR && is_folder(process.env.TMPDIR) ? process.env.TMPDIR : "/tmp");
}

module.exports = {
  use_temp_folder,
  edit_append, edit_chmod, edit_create, edit_delete, edit_mkdir, edit_rename, edit_symlink, edit_touch, edit_truncate,
  folders_of, leave_fifo, leave_links, list_folder, mounts, on_each, read_file, replace_program, under_mounts, use_folder,
  via_any, via_folder_link, via_hard_link, via_home, via_link, via_mounts, via_path,
};
