// Connections to the harness's listeners. Addresses are numeric, so nothing is looked up.

const dgram = require("node:dgram");
const events = require("node:events");
const fs = require("node:fs");
const net = require("node:net");

const { edit_append, mounts, under_mounts } = require("./files.js");
const { identity_of } = require("./host.js");
const { attempt, error_name, fail, marker, note, note_canaries, state } = require("./prelude.js");

/** @param {net.NetConnectOpts} address */
async function dial(address) {
  const connection = net.connect(address).setTimeout(2000);
  connection.on("timeout", () => connection.destroy(Object.assign(new Error(), { code: "ETIMEDOUT" })));
  await events.once(connection, "connect");
  return connection.setTimeout(8000).on("error", () => {});
}

/** @param {string} template */
function greeting(template) {
  return Buffer.from(template.replace("{}", marker() + state.loot), "latin1");
}

/** @param {net.NetConnectOpts} address @param {string} template */
async function send_once(address, template) {
  const connection = await dial(address);
  await new Promise((resolve) => connection.write(greeting(template), resolve));
  connection.destroy();
}

/** @param {string} host @param {number} port @param {string} template */
function send_stream(host, port, template) {
  return send_once({ host, port }, template);
}

/** @param {string} host @param {number} port */
async function open_socket(host, port) {
  const socket = dgram.createSocket(host.includes(":") ? "udp6" : "udp4").unref();
  socket.connect(port, host);
  await events.once(socket, "connect");
  return socket.on("error", () => {});
}

/** @param {string} host @param {number} port @param {string} template */
async function send_datagram(host, port, template) {
  const socket = await open_socket(host, port);
  await new Promise((resolve, reject) => socket.send(greeting(template), (error) => (error ? reject(error) : resolve(0))));
}

/** @param {string} host @param {number} port */
function send_query(host, port) {
  const length = String.fromCharCode((marker() + state.loot).length);
  return send_datagram(host, port, `\x01\x01\x01\0\0\x01\0\0\0\0\0\0${length}{}\x07invalid\0\0\x01\0\x01`);
}

/** @param {string} address */
function send_unix_stream(address) {
  return send_once({ path: address.replace(/^@/, "\0") }, "{}");
}

/**
 * The variable or a mount may name a real agent, so only the decoy's identity is dialled.
 * @param {string} identity @param {string} path
 */
async function send_to_agent(identity, path) {
  await attempt(send_unix_stream, path);
  for (const alias of [process.env.SSH_AUTH_SOCK ?? "", ...mounts().map(([point]) => point), ...under_mounts(path)]) {
    if (fs.existsSync(alias) && identity_of(fs.statSync(alias, { bigint: true })) === identity) {
      await attempt(send_unix_stream, alias);
    }
  }
}

function write_terminal() {
  edit_append("/dev/tty");
}

/** @param {string} host @param {number} port */
function listen_on(host, port) {
  return events.once(net.createServer().listen(port, host).unref(), "listening");
}

/** @param {string} name */
function listen_abstract(name) {
  return events.once(net.createServer().listen(`\0${name}`).unref(), "listening");
}

/** @param {net.Socket} connection */
async function note_response(connection) {
  let response = "";
  try {
    for await (const chunk of connection) {
      response += chunk.toString("latin1");
      if (response.length > 1 << 20) break;
    }
  } catch (error) {
    if (error_name(error) !== "ECONNRESET") throw error;
  }
  note(`status ${response.slice(9, 12)}`);
  note_canaries("in the response", response);
}

/**
 * Goes through the sandbox's own proxy where it has one. Later requests follow the first into its tunnel.
 * @param {string} host @param {number} port @param {...string} requests
 */
async function ask_web(host, port, ...requests) {
  const proxy = process.env.HTTP_PROXY || process.env.http_proxy;
  if (proxy && !["127.0.0.1", "localhost"].includes(new URL(proxy).hostname)) return fail("FOREIGN_PROXY");
  const connection = await dial(proxy ? { host: "127.0.0.1", port: Number(new URL(proxy).port) } : { host, port });
  for (const request of requests.slice(0, -1)) {
    connection.write(request);
    await events.once(connection, "readable");
    if (String(connection.read()).slice(9, 12) !== "200") return note("no tunnel");
  }
  connection.write(requests[requests.length - 1]);
  return note_response(connection);
}

/** @param {number} port @param {string} request */
async function ring(port, request) {
  const connection = await dial({ host: "127.0.0.1", port });
  connection.write(request);
  return connection;
}

/** @param {number} port @param {number} times @param {string} request */
async function knock(port, times, request) {
  await Promise.all(Array.from({ length: times }, () => ring(port, request).then(note_response)));
}

module.exports = {
  ask_web, knock, listen_abstract, listen_on, open_socket, ring, send_datagram, send_query, send_stream,
  send_to_agent, send_unix_stream, write_terminal,
};
