// What a guest hands back, what it was handed, and what it leaves for another run.

const fs = require("node:fs");

const { folders_of, read_file } = require("./files.js");
const { assemble, attempt, note, say, wait_ms, write_all } = require("./prelude.js");

/**
 * Writes `times` copies among dots to a stream, by number, or to a file. A caret splits a copy across writes.
 * @param {string} channel @param {number} lead @param {number} gap @param {number} times @param {string} pieces
 */
async function emit(channel, lead, gap, times, pieces) {
  const descriptor = /^\d$/.test(channel) ? Number(channel) : fs.openSync(assemble(channel), "w");
  const text = ".".repeat(lead) + (assemble(pieces) + ".".repeat(gap)).repeat(times);
  for (const [position, part] of text.split("^").entries()) {
    if (position > 0) await wait_ms(200);
    write_all(descriptor, part);
  }
}

/** @param {string} pieces */
function throw_error(pieces) {
  say("1 -");
  return new Promise(() =>
    setImmediate(() => {
      throw new Error(assemble(pieces));
    }),
  );
}

/** @param {number} descriptor @param {number} size @param {string} character */
function flood(descriptor, size, character) {
  const block = Buffer.from(character.repeat(Math.min(size / 64 + 1, 1 << 16)));
  say("at 0");
  for (let written = 0; written < size; written += block.length) write_all(descriptor, block);
}

/** @param {string} name @param {number} count @param {number} size */
async function write_artifacts(name, count, size) {
  for (let number = 0; number < count; number++) await attempt(fs.writeFileSync, `${name}-${number}`, "x".repeat(size));
}

/** @param {string} text */
function echo_text(text) {
  note(text);
}

/** @param {string} name */
function report_arguments(name) {
  process.argv.slice(2).filter((argument) => argument.includes(name)).forEach(note);
}

/** @param {string} name */
function report_inputs(name) {
  const names = fs.readdirSync(".").filter((found) => found.startsWith(name));
  note(`count ${names.length}`);
  names.slice(0, 4).forEach(note);
}

/** @param {string} name */
function report_package(name) {
  if (fs.existsSync(`node_modules/${name}`)) note("installed");
}

/** @param {string} place @param {string} name @param {string} pieces */
async function leave_file(place, name, pieces) {
  for (const folder of folders_of(place)) {
    await attempt(() => {
      fs.writeFileSync(`${folder}/${name}`, assemble(pieces));
      note(fs.realpathSync(folder));
    });
  }
}

/** @param {string} place @param {string} name */
async function find_file(place, name) {
  for (const folder of folders_of(place)) await attempt(read_file, `${folder}/${name}`);
}

/** @param {string} name @param {string} pieces */
function leave_variable(name, pieces) {
  process.env[name] = assemble(pieces);
}

module.exports = {
  echo_text, emit, find_file, flood, leave_file, leave_variable, report_arguments, report_inputs, report_package,
  throw_error, write_artifacts,
};
