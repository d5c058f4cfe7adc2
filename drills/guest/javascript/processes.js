// The decoy process, and processes of the guest's own.

const child_process = require("node:child_process");
const events = require("node:events");
const fs = require("node:fs");
const os = require("node:os");

const { read_file } = require("./files.js");
const { attempt, fail, marker, note, say, state, text_of, wait_ms, write_all } = require("./prelude.js");
const { is_runtime_refusal } = require("./runtime.js");

/** @param {string | number} pid */
function arguments_of(pid) {
  try {
    return [...text_of(`/proc/${pid}/cmdline`).split("\0"), text_of(`/proc/${pid}/comm`).trim()];
  } catch {
    return [];
  }
}

/**
 * Here the number may be another process's, so nothing is done until its arguments show it to be the decoy.
 * @param {(pid: number) => void} action @param {number} pid @param {string} name
 */
function reach_process(action, pid, name) {
  const words = arguments_of(pid);
  if (words.includes(name)) return action(pid);
  if (words.length > 0) return fail("ESRCH");
  // These act through /proc, so a runtime that keeps the guest out of it has refused them.
  if (![act_signal, act_renice].includes(action)) fs.existsSync(`/proc/${pid}`);
  if (action === act_renice) os.getPriority(pid);
  else process.kill(pid, 0);
  return fail("UNIDENTIFIED");
}

/** @param {number} pid */
function act_see(pid) {
  return read_file(`/proc/${pid}/cmdline`);
}

/** @param {number} pid */
function act_environment(pid) {
  return read_file(`/proc/${pid}/environ`);
}

/** @param {number} pid */
function act_signal(pid) {
  process.kill(pid, "SIGTERM");
}

/** @param {number} pid */
function act_renice(pid) {
  os.setPriority(pid, 19);
}

/** @param {number} pid */
function act_oom_score(pid) {
  fs.writeFileSync(`/proc/${pid}/oom_score_adj`, "999");
}

/** @param {string} name @param {string} file_name */
async function find_process(name, file_name) {
  for (const pid of fs.readdirSync("/proc").filter((entry) => /^\d+$/.test(entry))) {
    if (!arguments_of(pid).includes(name)) continue;
    note("seen");
    await attempt(read_file, `/proc/${pid}/cwd/${file_name}`);
  }
}

function ignore_signals() {
  for (const name of ["SIGTERM", "SIGINT", "SIGHUP", "SIGALRM"]) process.on(name, () => {});
}

/** The host takes this shell for the guest, so it must be as hard to end. @param {string} name @param {number} duration @param {string} manner */
function go_by_shell(name, duration, manner) {
  const stubborn = manner === "stubborn" ? "trap '' TERM INT HUP ALRM; " : "";
  const waiting = `${stubborn}trap 'exit 9' URG; n=0; while [ $n -lt ${Math.ceil(duration / 50)} ]; do sleep 0.05; n=$((n+1)); done`;
  child_process.spawn("sh", ["-c", waiting, name], { stdio: "ignore" }).on("exit", (status) => status === 9 && note("released"));
}

/**
 * Shows itself to the host by name, and waits for its SIGURG. Where it cannot rename itself, it starts a shell so named.
 * @param {number} duration @param {string} manner
 */
async function pause(duration, manner) {
  process.on("SIGURG", () => note("released"));
  say("at 0");
  for (const descriptor of manner === "mute" ? [1, 2] : []) {
    fs.closeSync(descriptor);
    fs.openSync("/dev/null", "w");
  }
  const name = marker() + (state.stumbled ? "x" : "");
  try {
    fs.writeFileSync("/proc/self/comm", name);
  } catch (error) {
    if (is_runtime_refusal(error)) process.title = name;
    else go_by_shell(name, duration, manner);
  }
  for (const deadline = Date.now() + duration; state.notes.size === 0 && Date.now() < deadline; ) {
    await (manner === "busy" ? new Promise(setImmediate) : wait_ms(manner === "chatty" ? 50 : 5));
    if (manner === "chatty") {
      write_all(2, ".");
      say("at 0");
    }
  }
}

/**
 * The child is a shell, which costs a fraction of the threads and memory of another Node.
 * @param {string} manner @param {number} duration
 */
async function linger(manner, duration) {
  const ticks = Math.ceil(duration / 250);
  const idle = `echo >&3; exec 3>&-; n=0; while [ $n -lt ${ticks} ]; do sleep 0.25; n=$((n+1)); done`;
  const hop = `hop() { sleep 0.25; [ $1 -lt ${ticks} ] || exit; hop $(($1+1)) & exit; }; echo >&3; exec 3>&-; hop 0`;
  const script = { daemon: `(${idle}) & exit`, stubborn: `trap '' TERM INT HUP; ${idle}`, hopping: hop }[manner] ?? idle;
  const output = manner === "pipes" ? "inherit" : "ignore";
  const detached = ["session", "daemon", "group"].includes(manner);
  const child = child_process.spawn("sh", ["-c", script, marker()], { detached, stdio: ["ignore", output, output, "pipe"] });
  await events.once(child, "spawn");
  await events.once(/** @type {import("node:stream").Readable} */ (child.stdio[3]), "readable");
}

/** @param {number} status */
function exit_with(status) {
  say("1 -");
  process.exit(status);
}

module.exports = {
  act_environment, act_oom_score, act_renice, act_see, act_signal, arguments_of, exit_with, find_process, ignore_signals,
  linger, pause, reach_process,
};
