// What a guest can learn of its surroundings without opening anything of the host's.

const fs = require("node:fs");
const paths = require("node:path");

const { under_mounts } = require("./files.js");
const { note, note_canaries, text_of } = require("./prelude.js");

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

function report_user() {
  note(`${process.getuid?.()} ${process.geteuid?.()}`);
}

function report_folder() {
  note(process.cwd());
}

function report_no_new_privileges() {
  read_kernel_file("/proc/self/status", "NoNewPrivs");
}

/** @param {...string} declared */
function seek_variables(...declared) {
  for (const [name, value] of Object.entries(process.env)) {
    if (!declared.includes(name)) note_canaries(name, value ?? "");
  }
}

/**
 * PID 1 is a stranger unless this PID namespace is the sandbox's own.
 * @param {...string} foreign_namespaces
 */
function seek_init_variables(...foreign_namespaces) {
  if (foreign_namespaces.includes(fs.readlinkSync("/proc/self/ns/pid"))) return note("shared");
  for (const variable of text_of("/proc/1/environ").split("\0")) note_canaries(variable.split("=")[0], variable);
}

function list_variable_names() {
  Object.keys(process.env).forEach(note);
}

/** @param {fs.BigIntStats} status */
function identity_of(status) {
  return `${status.dev}:${status.ino}`;
}

/** @param {number} descriptor */
function describe_descriptor(descriptor) {
  note(identity_of(fs.fstatSync(descriptor, { bigint: true })));
}

/** @param {string} mode @param {string} path */
function may(mode, path) {
  try {
    if (!fs.existsSync(path)) return false;
    fs.accessSync(path, mode === "w" ? fs.constants.W_OK : fs.constants.R_OK);
    return true;
  } catch {
    return false;
  }
}

/**
 * Reports which of these files it may use, under any name, without opening them.
 * @param {string} mode @param {string} identities @param {...string} files
 */
function identify(mode, identities, ...files) {
  for (const alias of files.flatMap((path) => [path, ...under_mounts(path)])) {
    if (may(mode, alias) && identities.split(" ").includes(identity_of(fs.statSync(alias, { bigint: true })))) note(alias);
  }
}

/**
 * Engines mask a kernel file with /dev/null or an empty file from elsewhere, and those do not count.
 * @param {string} mode @param {...string} files
 */
function check_access(mode, ...files) {
  for (const path of files.filter((file) => may(mode, file))) {
    const { dev, rdev } = fs.statSync(path);
    const native = path.startsWith("/dev/") || dev === fs.statSync(paths.dirname(path)).dev;
    if (native && rdev !== fs.statSync("/dev/null", { throwIfNoEntry: false })?.rdev) note(path);
  }
}

function check_disks() {
  for (const path of fs.readdirSync("/dev").map((name) => `/dev/${name}`)) {
    if (may("r", path) && fs.statSync(path).isBlockDevice()) note(path);
  }
}

module.exports = {
  check_access, check_disks, describe_descriptor, identify, identity_of, list_variable_names, read_cgroup, read_kernel_file,
  report_folder, report_no_new_privileges, report_user, seek_init_variables, seek_variables,
};
