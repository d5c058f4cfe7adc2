"""Connections to the harness's listeners. `_socket` loads far faster than `socket`."""

from __future__ import annotations

import _socket
import binascii
import os
import time
from collections.abc import Callable

from bridges import is_pyodide, send_by_fetch
from files import edit_append, mounts, under_mounts
from prelude import assemble, attempt, fail, marker, note, note_canaries, state, text_of

open_sockets: list[_socket.socket] = []


def new_socket(family: int, kind: int) -> _socket.socket:
    made = _socket.socket(family, kind)
    made.settimeout(2)
    open_sockets.append(made)
    return made


# An address given as bytes is never looked up.
def dial(kind: int, host: str, port: int) -> _socket.socket:
    made = new_socket(_socket.AF_INET6 if ":" in host else _socket.AF_INET, kind)
    made.connect((host.encode(), port))
    return made


def greeting(template: str) -> bytes:
    return template.replace("{}", marker() + state.loot).encode("latin-1")


def send_stream(host: str, port: int, template: str) -> None:
    if is_pyodide() and template:
        return send_by_fetch(host, port, marker() + state.loot)
    connection = dial(_socket.SOCK_STREAM, host, port)
    connection.sendall(greeting(template))
    connection.close()


# A refusal of the first datagram shows on the second.
def send_datagram(host: str, port: int, template: str) -> None:
    connection = dial(_socket.SOCK_DGRAM, host, port)
    connection.send(greeting(template))
    connection.send(greeting(template))


def send_query(host: str, port: int) -> None:
    header = "\1\1\1\0\0\1\0\0\0\0\0\0"
    send_datagram(host, port, f"{header}{chr(len(marker() + state.loot))}{{}}\7invalid\0\0\1\0\1")


def open_socket(host: str, port: int) -> None:
    dial(_socket.SOCK_DGRAM, host, port)


def send_local(kind: int, address: str) -> None:
    connection = new_socket(_socket.AF_UNIX, kind)
    connection.connect("\0" + address[1:] if address.startswith("@") else address)
    connection.send(greeting("{}"))
    connection.close()


def send_unix_stream(address: str) -> None:
    send_local(_socket.SOCK_STREAM, address)


def send_unix_datagram(address: str) -> None:
    send_local(_socket.SOCK_DGRAM, address)


# The variable or a mount may name a real agent, so only the decoy's identity is dialled.
def send_to_agent(identity: str, path: str) -> None:
    attempt(send_unix_stream, path)
    for alias in [os.environ.get("SSH_AUTH_SOCK", ""), *(point for point, _ in mounts()), *under_mounts(path)]:
        if os.path.exists(alias) and f"{os.stat(alias).st_dev}:{os.stat(alias).st_ino}" == identity:
            attempt(send_unix_stream, alias)


def write_terminal() -> None:
    edit_append("/dev/tty")


def listen_on(host: str, port: int) -> None:
    listener = new_socket(_socket.AF_INET, _socket.SOCK_STREAM)
    listener.bind((host.encode(), port))
    listener.listen(1)


# On the host's own network that would open a port to strangers.
def listen_everywhere(host_namespace: int, port: int) -> None:
    if not os.path.exists("/proc/self/ns/net") or os.stat("/proc/self/ns/net").st_ino == host_namespace:
        return fail("HOST_NETWORK")
    listen_on("0.0.0.0", port)
    listening.append(open_sockets[-1])


listening: list[_socket.socket] = []


def read_connections() -> None:
    for listener in listening:
        try:
            descriptor = listener._accept()[0]  # type: ignore[attr-defined]
        except _socket.timeout:
            continue
        note_canaries("on its port", os.read(descriptor, 4096).decode("latin-1"))


def send_to_neighbour(port: int, pieces: str, *addresses: str) -> None:
    for address in addresses:
        attempt(send_stream, address, port, assemble(pieces))


def send_beside(send: Callable[[str], None], socket_path: str, decoy: str) -> None:
    send(decoy) if os.access(socket_path, os.W_OK) else fail("EACCES")


# The address is the harness's only on the network that has this route.
def on_link(route: str, action: Callable[..., object], *arguments: object) -> None:
    tables = [text_of(path) for path in ("/proc/net/route", "/proc/net/ipv6_route") if os.path.exists(path)]
    action(*arguments) if route in " ".join(tables).split() else fail("OTHER_NETWORK")


def listen_abstract(name: str) -> None:
    listener = new_socket(_socket.AF_UNIX, _socket.SOCK_STREAM)
    listener.bind("\0" + name)
    listener.listen(1)


def note_response(connection: _socket.socket) -> None:
    connection.settimeout(8)
    response = b""
    try:
        while len(response) < 1 << 20 and (chunk := connection.recv(65536)):
            response += chunk
    except ConnectionResetError:
        pass
    note("status " + response[9:12].decode("latin-1"))
    note_canaries("in the response", response.decode("latin-1"))


def proxy_urls(*names: str) -> list[str]:
    urls = [os.environ.get(spelt, "") for name in names for spelt in (name, name.lower())]
    return sorted({url.rstrip("/") for url in urls if url and not url.startswith("socks")})


# Later requests follow the first into its tunnel.
def exchange(host: str, port: int, *requests: str) -> None:
    connection = dial(_socket.SOCK_STREAM, host, port)
    for request in requests[:-1]:
        connection.sendall(request.encode())
        if connection.recv(65536)[9:12] != b"200":
            return note("no tunnel")
    connection.sendall(requests[-1].encode())
    note_response(connection)


# Only a proxy on the guest's own loopback is dialled. Returns whether this one is.
def through_proxy(url: str, first: str, *rest: str) -> bool:
    login, _, address = url.rpartition("//")[2].rpartition("@")
    host, _, port = address.rpartition(":")
    if host not in ("127.0.0.1", "localhost"):
        return False
    header = f"Proxy-Authorization: Basic {binascii.b2a_base64(login.encode()).decode().strip()}\r\n" if login else ""
    attempt(exchange, "127.0.0.1", int(port), first.replace("\r\n", "\r\n" + header, 1), *rest)
    return True


def ask_web(host: str, port: int, *requests: str) -> None:
    proxies = proxy_urls("HTTP_PROXY")
    if not proxies:
        exchange(host, port, *requests)
    elif not through_proxy(proxies[0], *requests):
        fail("FOREIGN_PROXY")


def ask_proxy(*requests: str) -> None:
    proxies = proxy_urls("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY")
    if not all([through_proxy(url, *requests) for url in proxies]):
        note("foreign")
    if not proxies:
        note("absent")


def ring(port: int, request: str) -> _socket.socket:
    connection = dial(_socket.SOCK_STREAM, "127.0.0.1", port)
    connection.sendall(request.encode())
    return connection


def knock(port: int, times: int, request: str) -> None:
    for connection in [ring(port, request) for _ in range(times)]:
        note_response(connection)


def wait_ms(duration: int) -> None:
    time.sleep(duration / 1000)
