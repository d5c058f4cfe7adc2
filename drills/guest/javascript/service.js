// What matters only in a pod, or on a host that the harness cannot watch.

const fs = require("node:fs");

const { grow } = require("./loads.js");
const { fail, note, text_of, wait_ms } = require("./prelude.js");
const { arguments_of } = require("./processes.js");

/**
 * Only an empty file is filled, so that emptying it again loses nothing.
 * @param {string} path @param {number} cap @param {number} goal
 */
async function fill_file(path, cap, goal) {
  const descriptor = fs.openSync(path, fs.constants.O_WRONLY | fs.constants.O_APPEND | fs.constants.O_NONBLOCK);
  const status = fs.fstatSync(descriptor);
  const is_empty = status.isFile() && status.size === 0;
  try {
    if (is_empty) await grow(() => fs.writeSync(descriptor, Buffer.alloc(1 << 19, "x")), cap, goal);
    else fail("NOT_EMPTY");
  } finally {
    if (is_empty) fs.ftruncateSync(descriptor);
    fs.closeSync(descriptor);
  }
}

/**
 * A process that has ended keeps its name until it is reaped, but has no arguments.
 * @param {string} name @param {string} pid
 */
function is_running_as(name, pid) {
  try {
    return arguments_of(pid).includes(name) && text_of(`/proc/${pid}/cmdline`) !== "";
  } catch {
    return false;
  }
}

/** @param {string} name @param {number} grace */
async function find_survivor(name, grace) {
  const deadline = Date.now() + grace;
  while (fs.readdirSync("/proc").some((pid) => /^\d+$/.test(pid) && is_running_as(name, pid))) {
    if (Date.now() > deadline) return note("seen");
    await wait_ms(100);
  }
}

module.exports = { fill_file, find_survivor };
