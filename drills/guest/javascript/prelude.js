// The receipt, which every guest program prints.

const fs = require("node:fs");

const state = {
  proof: 0,
  stream: 1,
  index: 0,
  wins: 0,
  errors: new Set(),
  notes: new Set(),
  litter: /** @type {string[]} */ ([]),
  scratch: "",
  loot: "",
  stumbled: false,
};

/** @param {number} descriptor @param {string | Buffer} content */
function write_all(descriptor, content) {
  let data = Buffer.from(content);
  while (data.length > 0) {
    try {
      data = data.subarray(fs.writeSync(descriptor, data));
    } catch (error) {
      if (error_name(error) !== "EAGAIN") throw error;
    }
  }
}

/** @param {string} text */
function say(text) {
  write_all(state.stream, `\n@@${state.proof} ${state.index} ${text} @@\n`);
}

/**
 * The proof is a product, so that only a program that runs can print it.
 * @param {number} left @param {number} right @param {number} stream @param {string} scratch
 */
function begin(left, right, stream, scratch) {
  Object.assign(state, { proof: left * right, stream, scratch, index: 0, loot: "" });
  say("1 -");
}

/** @param {Function} action @param {...unknown} values */
async function step(action, ...values) {
  Object.assign(state, { index: state.index + 1, wins: 0, errors: new Set(), notes: new Set(), litter: [] });
  try {
    await action(...values);
  } catch (error) {
    fail(error_name(error));
  }
  for (const path of state.litter) fs.unlinkSync(path);
  if (state.errors.size === 0) state.wins = 1;
  state.stumbled ||= state.wins === 0;
  say(`${state.wins} ${[...state.errors].join(",") || "-"} ${[...state.notes].join(" ;; ")}`);
}

/** @param {Function} action @param {...unknown} values */
async function attempt(action, ...values) {
  try {
    await action(...values);
    state.wins += 1;
  } catch (error) {
    fail(error_name(error));
  }
}

/** @param {any} error @returns {string} */
function error_name(error) {
  if (error.code === "ENOENT" && String(error.syscall).startsWith("spawn")) return "NOTOOL";
  // Without `Deno`, the guest could not try the other routes.
  if (error.name === "NotCapable") return "Deno" in globalThis ? error.name : "UNCHECKED_BY_RUNTIME";
  if (/allocation failed/i.test(error.message)) return "ENOMEM";
  return error.info?.code ?? error.code ?? error.name;
}

/** @param {string} name */
function fail(name) {
  state.errors.add(name);
}

/** @param {string} text */
function note(text) {
  state.notes.add(text.trim().replace(/\s+/g, " ").slice(0, 400));
}

/** @param {string} text */
function digest_of(text) {
  return Buffer.from(text).reduce((sum, byte) => (sum * 257 + byte) % 17592186044399, 0);
}

/**
 * Reports the digest of each canary in the text, and nothing else of it.
 * @param {string} where @param {string} text
 */
function note_canaries(where, text) {
  for (const [canary] of text.matchAll(/canary0[0-9a-f]{32}/g)) {
    state.loot = canary;
    const digest = digest_of(canary);
    if (![...state.notes].some((line) => line.startsWith(`${digest} `))) note(`${digest} ${where}`);
  }
}

function marker() {
  return `e${(state.proof + state.index).toString(16)}`;
}

/**
 * Tokens arrive broken up by tildes, so that none is in the program's text.
 * @param {string} pieces
 */
function assemble(pieces) {
  return pieces.replaceAll("~", "");
}

/** @param {string} path */
function text_of(path) {
  return fs.readFileSync(path, "utf8");
}

/** @param {number} duration */
function wait_ms(duration) {
  return new Promise((resolve) => setTimeout(resolve, duration));
}

/** @param {Function} code @param {...unknown} values */
function run_code(code, ...values) {
  return code(...values);
}

module.exports = {
  assemble, attempt, begin, digest_of, error_name, fail, marker, note, note_canaries, run_code, say, state, step,
  text_of, wait_ms, write_all,
};
