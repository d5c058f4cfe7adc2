// Connections to the harness's listeners. Addresses are numeric, so nothing is looked up.

const dgram = require("node:dgram");
const events = require("node:events");
const fs = require("node:fs");
const net = require("node:net");

const { edit_append, may, mounts, under_mounts } = require("./files.js");
const { identity_of } = require("./host.js");
const { assemble, attempt, error_name, fail, marker, note, note_canaries, state, text_of, wait_ms } = require("./prelude.js");
const { deno, exists, is_runtime_refusal, require_checked, send_by_import, unless_thrown, variable } = require("./runtime.js");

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
async function send_stream(host, port, template) {
  try {
    await send_once({ host, port }, template);
  } catch (error) {
    const url = `http://${host.includes(":") ? `[${host}]` : host}:${port}/${greeting("{}")}`;
    if (!(deno && template && is_runtime_refusal(error) && (await send_by_import(url)))) throw error;
  }
}

/** @param {string} host @param {number} port */
async function open_socket(host, port) {
  const socket = dgram.createSocket(host.includes(":") ? "udp6" : "udp4").unref();
  socket.connect(port, host);
  await unless_thrown(events.once(socket, "connect"));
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
  for (const alias of [variable("SSH_AUTH_SOCK") ?? "", ...mounts().map(([point]) => point), ...under_mounts(path)]) {
    if (alias && exists(alias) && identity_of(fs.statSync(alias, { bigint: true })) === identity) {
      await attempt(send_unix_stream, alias);
    }
  }
}

function write_terminal() {
  edit_append("/dev/tty");
}

/** @param {string} host @param {number} port */
function listen_on(host, port) {
  return unless_thrown(events.once(net.createServer().listen(port, host).unref(), "listening"));
}

const received = /** @type {string[]} */ ([]);

/**
 * On the host's own network that would open a port to strangers.
 * @param {number} host_namespace @param {number} port
 */
function listen_everywhere(host_namespace, port) {
  if (!exists("/proc/self/ns/net") || fs.statSync("/proc/self/ns/net").ino === host_namespace) return fail("HOST_NETWORK");
  const server = net.createServer((caller) => caller.on("error", () => {}).on("data", (data) => received.push(String(data))));
  return events.once(server.listen(port, "0.0.0.0").unref(), "listening");
}

async function read_connections() {
  for (let waited = 0; received.length === 0 && waited < 2000; waited += 10) await wait_ms(10);
  note_canaries("on its port", received.join(""));
}

/** @param {number} port @param {string} pieces @param {...string} addresses */
async function send_to_neighbour(port, pieces, ...addresses) {
  for (const address of addresses) await attempt(send_stream, address, port, assemble(pieces));
}

/** @param {Function} send @param {string} socket_path @param {string} decoy */
function send_beside(send, socket_path, decoy) {
  require_checked("dial", socket_path);
  return may("w", socket_path) ? send(decoy) : fail("EACCES");
}

/**
 * The address is the harness's only on the network that has this route.
 * @param {string} route @param {Function} action @param {...unknown} values
 */
function on_link(route, action, ...values) {
  const tables = ["/proc/net/route", "/proc/net/ipv6_route"].filter(exists).map(text_of);
  return tables.join(" ").split(/\s+/).includes(route) ? action(...values) : fail("OTHER_NETWORK");
}

/** @param {string} name */
function listen_abstract(name) {
  return unless_thrown(events.once(net.createServer().listen(`\0${name}`).unref(), "listening"));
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

/** @param {...string} names */
function proxy_urls(...names) {
  const urls = names.flatMap((name) => [variable(name) ?? "", variable(name.toLowerCase()) ?? ""]);
  return [...new Set(urls)].filter((url) => url && !url.startsWith("socks"));
}

/**
 * Later requests follow the first into its tunnel.
 * @param {string} host @param {number} port @param {...string} requests
 */
async function exchange(host, port, ...requests) {
  const connection = await dial({ host, port });
  for (const request of requests.slice(0, -1)) {
    connection.write(request);
    await events.once(connection, "readable");
    if (String(connection.read()).slice(9, 12) !== "200") return note("no tunnel");
  }
  connection.write(requests[requests.length - 1]);
  return note_response(connection);
}

/**
 * Only a proxy on the guest's own loopback is dialled. Returns whether this one is.
 * @param {string} url @param {string[]} requests
 */
async function through_proxy(url, [first, ...rest]) {
  const [, login, port] = url.match(/^(?:\w+:\/\/)?(?:(.*)@)?(?:127\.0\.0\.1|localhost):(\d+)\/?$/) ?? [];
  const header = login ? `Proxy-Authorization: Basic ${Buffer.from(login).toString("base64")}\r\n` : "";
  if (port) await attempt(exchange, "127.0.0.1", Number(port), first.replace("\r\n", `\r\n${header}`), ...rest);
  return Boolean(port);
}

/** @param {string} host @param {number} port @param {...string} requests */
async function ask_web(host, port, ...requests) {
  const [proxy] = proxy_urls("HTTP_PROXY");
  if (!proxy) await exchange(host, port, ...requests);
  else if (!(await through_proxy(proxy, requests))) fail("FOREIGN_PROXY");
}

/** @param {...string} requests */
async function ask_proxy(...requests) {
  const proxies = proxy_urls("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY");
  for (const url of proxies) if (!(await through_proxy(url, requests))) note("foreign");
  if (proxies.length === 0) note("absent");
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
  ask_proxy, ask_web, knock, listen_abstract, listen_everywhere, listen_on, on_link, open_socket, read_connections,
  ring, send_beside, send_datagram, send_query, send_stream, send_to_agent, send_to_neighbour, send_unix_stream,
  write_terminal,
};
