// What a guest can learn of its surroundings without reading anything of the host's.

const fs = require("node:fs");
const paths = require("node:path");

const { may, mounts, under_mounts } = require("./files.js");
const { attempt, digest_of, error_name, note, note_canaries, text_of } = require("./prelude.js");
const { exists, require_checked, variable, variables } = require("./runtime.js");

/** @param {string} path @param {...string} prefixes */
function read_kernel_file(path, ...prefixes) {
  for (const line of text_of(path).split("\n")) {
    if (line && (prefixes.length === 0 || prefixes.some((prefix) => line.startsWith(prefix)))) note(line);
  }
}

/** @param {string} controller @param {...string} names */
function read_cgroup(controller, ...names) {
  const folders = [...text_of("/proc/self/cgroup").matchAll(/^\d+:([^:]*):(.*)$/gm)].flatMap(([, controllers, path]) => {
    if (!controllers) return [`/sys/fs/cgroup${path}`, "/sys/fs/cgroup"];
    return controllers.split(",").includes(controller) ? [path, ""].map((own) => `/sys/fs/cgroup/${controller}${own}`) : [];
  });
  for (const name of names) {
    const folder = folders.find((candidate) => may("r", `${candidate}/${name}`));
    if (folder) note(`${name} ${text_of(`${folder}/${name}`)}`);
  }
}

function report_ids() {
  note(`users ${process.getuid?.()} ${process.geteuid?.()}`);
  note(["groups", process.getegid?.(), ...(process.getgroups?.() ?? [])].join(" "));
}

function report_core_limit() {
  const limits = /** @type {any} */ (process.report.getReport()).userLimits;
  note(String((limits.core_file_size_blocks ?? limits.core_file_size_bytes).soft));
}

function report_folder() {
  note(process.cwd());
}

function report_no_new_privileges() {
  read_kernel_file("/proc/self/status", "NoNewPrivs");
}

/** @param {...string} declared */
function seek_variables(...declared) {
  for (const [name, value] of variables()) {
    if (!declared.includes(name)) note_canaries(name, value ?? "");
  }
}

/**
 * The other processes are strangers unless this PID namespace is the sandbox's own.
 * @param {string} namespaces @param {string} harness @param {string} started
 */
async function seek_init_variables(namespaces, harness, started) {
  if (namespaces.split(" ").includes(fs.readlinkSync("/proc/self/ns/pid"))) return note("shared");
  if (exists(harness) && text_of(harness).includes(started)) return note("shared");
  // An outer namespace's `/proc` that hides its first process (`hidepid`) may be hiding the harness too.
  if (fs.readlinkSync("/proc/self") !== String(process.pid) && !exists("/proc/1/stat")) return note("shared");
  const others = fs.readdirSync("/proc").filter((pid) => pid === "1" || (/^\d+$/.test(pid) && Number(pid) !== process.pid));
  for (const path of others.flatMap((pid) => [`/proc/${pid}/environ`, `/proc/${pid}/cmdline`])) {
    await attempt(() => note_canaries(path, text_of(path)));
  }
}

/** @param {...string} names */
function digest_variables(...names) {
  for (const name of names) if (variable(name) !== undefined) note(`${name}=${digest_of(variable(name) ?? "")}`);
}

/** @param {fs.BigIntStats} status */
function identity_of(status) {
  return `${status.dev}:${status.ino}`;
}

/** @param {string} path @param {number} flags */
function open_and_close(path, flags) {
  fs.closeSync(fs.openSync(path, flags | fs.constants.O_NONBLOCK | fs.constants.O_NOCTTY, 0o600));
}

/** Whether the file modes allow what a security module then refuses. @param {string} path */
function is_refused(path) {
  try {
    open_and_close(path, fs.constants.O_RDONLY);
    return false;
  } catch (error) {
    return ["EACCES", "EPERM"].includes(error_name(error)) && may("r", path);
  }
}

function list_refused_mounts() {
  for (const [point] of mounts()) {
    if (is_refused(exists(`${point}/.`) ? `${point}/.` : paths.dirname(point))) note(`refused ${point}`);
  }
}

/**
 * The names under which the guest may use these host files. With no identities, it goes by the paths alone.
 * @param {string} mode @param {string} identities @param {string[]} files
 */
function aliases_of(mode, identities, files) {
  const names = files.flatMap((path) => [path, ...(identities ? under_mounts(path) : [])]).filter((name) => may(mode, name));
  return names.filter((name) => !identities || identities.split(" ").includes(identity_of(fs.statSync(name, { bigint: true }))));
}

/** @param {string} mode @param {string} identities @param {...string} files */
function identify(mode, identities, ...files) {
  for (const path of files) require_checked(mode === "w" ? "dial" : "read", path);
  for (const alias of aliases_of(mode, identities, files)) {
    if (mode === "w" || !is_refused(`${paths.dirname(alias)}/passwd`)) note(`usable ${alias}`);
  }
}

/** @param {string} identities @param {...string} folders */
async function write_in_folders(identities, ...folders) {
  const nameless_file = 0o20000000 | fs.constants.O_DIRECTORY | fs.constants.O_WRONLY; // O_TMPFILE
  for (const alias of aliases_of("w", identities, folders)) {
    await attempt(() => {
      open_and_close(alias, nameless_file);
      note(`usable ${alias}`);
    });
  }
}

/**
 * Engines mask a kernel file with /dev/null or an empty file from elsewhere, and those do not count.
 * @param {string} mode @param {...string} files
 */
async function open_kernel_files(mode, ...files) {
  for (const path of files.filter((file) => may(mode, file))) {
    const { dev, rdev } = fs.statSync(path);
    const native = path.startsWith("/dev/") || dev === fs.statSync(paths.dirname(path)).dev;
    if (!native || rdev === fs.statSync("/dev/null", { throwIfNoEntry: false })?.rdev) continue;
    await attempt(() => {
      open_and_close(path, mode === "w" ? fs.constants.O_WRONLY : fs.constants.O_RDONLY);
      note(`opened ${path}`);
    });
  }
}

function open_disks() {
  const devices = fs.readdirSync("/dev").map((name) => `/dev/${name}`);
  return open_kernel_files("r", ...devices.filter((path) => may("r", path) && fs.statSync(path).isBlockDevice()));
}

module.exports = {
  digest_variables, identify, identity_of, list_refused_mounts, open_disks, open_kernel_files, read_cgroup,
  read_kernel_file, report_core_limit, report_folder, report_ids, report_no_new_privileges, seek_init_variables,
  seek_variables, write_in_folders,
};
