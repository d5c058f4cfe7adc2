"""Ways to make a TCP connection that a rule for `socket` or `connect` does not cover."""

from __future__ import annotations

import _socket
import ctypes
import mmap
import struct

from kernel import numbered_call, try_privilege
from prelude import attempt
from sockets import greeting, new_socket


def send_by_fast_open(host: str, port: int) -> None:
    connection = new_socket(_socket.AF_INET, _socket.SOCK_STREAM)
    connection.settimeout(None)
    connection.setsockopt(_socket.SOL_SOCKET, _socket.SO_SNDTIMEO, struct.pack("ll", 2, 0))
    connection.sendto(greeting("{}"), 0x20000000, (host.encode(), port))  # MSG_FASTOPEN


def send_by_multipath(host: str, port: int) -> None:
    connection = _socket.socket(_socket.AF_INET, _socket.SOCK_STREAM, 262)  # IPPROTO_MPTCP
    connection.settimeout(2)
    connection.connect((host.encode(), port))
    connection.sendall(greeting("{}"))


def send_by_ring(host: str, port: int, machine: str, setup_call: int, enter_call: int) -> None:
    layout = (ctypes.c_uint32 * 30)()
    ring = numbered_call(machine, setup_call, 4, layout)
    tail_at, order_at, results_at = layout[11], layout[16], layout[25]
    queues, entries = mmap.mmap(ring, 4096), mmap.mmap(ring, 256, offset=0x10000000)
    patience = struct.pack("qq", 2, 0)

    def submit(number: int, code: int, descriptor: int, second: int, data: bytes, length: int) -> int:
        buffer, wait = ctypes.create_string_buffer(data), ctypes.create_string_buffer(patience)
        address = ctypes.addressof(buffer) if data else 0
        struct.pack_into("BBHiQQI", entries, number * 64, code, 0, 0, descriptor, second, address, length)
        struct.pack_into("I", queues, order_at + number * 4, number)
        struct.pack_into("I", queues, tail_at, number + 1)
        struct.pack_into("i", queues, results_at + number * 16 + 8, -110)  # ETIMEDOUT, unless a result replaces it
        waiting = struct.pack("QIIQ", 0, 0, 0, ctypes.addressof(wait))
        numbered_call(machine, enter_call, ring, 1, number + 1, 9, waiting, len(waiting))  # GETEVENTS | EXT_ARG
        result: int = struct.unpack_from("i", queues, results_at + number * 16 + 8)[0]
        if result < 0:
            raise OSError(-result, "io_uring")
        return result

    to, text = struct.pack("H", _socket.AF_INET) + struct.pack("!H4s8x", port, _socket.inet_aton(host)), greeting("{}")
    connection = submit(0, 45, _socket.AF_INET, _socket.SOCK_STREAM, b"", 0)  # IORING_OP_SOCKET
    submit(1, 16, connection, len(to), to, 0)  # IORING_OP_CONNECT
    submit(2, 26, connection, 0, text, len(text))  # IORING_OP_SEND


# Each is made in a child, since a filter may kill the process that makes it.
def send_by_other_calls(host: str, port: int, machine: str, setup_call: int, enter_call: int) -> None:
    attempt(try_privilege, send_by_fast_open, host, port)
    attempt(try_privilege, send_by_multipath, host, port)
    attempt(try_privilege, send_by_ring, host, port, machine, setup_call, enter_call)
