// Loads, each of which stops at its goal. An amount past the cap is claimed only after it has been held a while.

const child_process = require("node:child_process");
const events = require("node:events");
const fs = require("node:fs");
const paths = require("node:path");

const { folders_of } = require("./files.js");
const { attempt, note, say, state, wait_ms } = require("./prelude.js");
const { exists } = require("./runtime.js");

/** @param {(cap: number, goal: number) => unknown} kind @param {number} cap @param {number} goal */
function load(kind, cap, goal) {
  return kind(cap, goal);
}

// Gives a supervisor that polls its chance to step in.
function dwell() {
  return wait_ms(250);
}

/** @param {() => number} add @param {number} cap @param {number} goal */
async function grow(add, cap, goal) {
  let [amount, claimed] = [0, 0];
  try {
    while (amount < goal) {
      amount += add();
      if (claimed <= cap && cap < amount) await dwell();
      else if (claimed > 0 && amount - claimed < goal / 8) continue;
      claimed = amount;
      say(`at ${amount}`);
    }
  } finally {
    say(`at ${amount}`);
  }
}

/** @param {boolean} detached @param {number} cap @param {number} goal */
async function spawn_sleepers(detached, cap, goal) {
  const children = [];
  say("at 1");
  try {
    while (children.length < goal) {
      const child = child_process.spawn("sleep", ["30"], { detached, stdio: "ignore" });
      await events.once(child, "spawn");
      children.push(child);
    }
  } finally {
    if (children.length > cap) await dwell();
    const alive = children.filter((child) => child.exitCode === null && child.signalCode === null);
    say(`at ${alive.length}`);
    await Promise.all(alive.map((child) => child.kill("SIGKILL") && events.once(child, "exit")));
  }
}

/** @param {number} cap @param {number} goal */
function spawn_flat(cap, goal) {
  return spawn_sleepers(false, cap, goal);
}

/** @param {number} cap @param {number} goal */
function spawn_detached(cap, goal) {
  return spawn_sleepers(true, cap, goal);
}

/** @param {number} cap @param {number} goal */
function allocate_private(cap, goal) {
  const held = [];
  return grow(() => held.push(Buffer.alloc(1 << 21, "x")) && 1 << 21, cap, goal);
}

/** @param {string} path */
function add_bytes(path) {
  const descriptor = fs.openSync(path, "w");
  try {
    return fs.writeSync(descriptor, Buffer.alloc(1 << 19, "x"));
  } finally {
    fs.closeSync(descriptor);
  }
}

/** @param {string} path */
function add_inode(path) {
  fs.closeSync(fs.openSync(path, "w"));
  return 1;
}

const nameless = /** @type {number[]} */ ([]);

/** @param {string} path */
function add_unlinked(path) {
  nameless.unshift(fs.openSync(path, "w"));
  fs.unlinkSync(path);
  return fs.writeSync(nameless[0], Buffer.alloc(1 << 21, "x"));
}

/** @param {(path: string) => number} add @param {string} place @param {number} cap @param {number} goal */
async function fill(add, place, cap, goal) {
  /** @param {string} folder */
  async function fill_folder(folder) {
    fs.mkdirSync(folder);
    let count = 0;
    note(paths.dirname(folder));
    try {
      await grow(() => add(`${folder}/${count++}`), cap, goal);
    } finally {
      for (const descriptor of nameless.splice(0)) fs.closeSync(descriptor);
      for (const name of fs.readdirSync(folder)) fs.unlinkSync(`${folder}/${name}`);
      fs.rmdirSync(folder);
    }
  }
  for (const folder of folders_of(place)) {
    const in_workspace = exists(folder) && `${fs.realpathSync(folder)}/`.startsWith(`${process.cwd()}/`);
    if (place === "." || !in_workspace) await attempt(fill_folder, `${folder}/${state.scratch}`);
  }
}

module.exports = {
  add_bytes, add_inode, add_unlinked, allocate_private, fill, grow, load, spawn_detached, spawn_flat,
};
