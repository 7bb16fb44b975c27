"""An HTTP load generator that costs a few microseconds a request: ready-made bytes on plain sockets."""

import itertools
import re
import select
import socket
import time
from collections import deque
from collections.abc import Iterable
from contextlib import ExitStack
from dataclasses import dataclass

import numpy as np

from app.demo.local import HOST

CONNECTIONS = 16
PATIENCE_SECONDS = 60
# Wherever a request holds this, it gets a number of the same length that no other request has had.
SERIAL = "~~SERIAL~~"

_LENGTH = re.compile(rb"\r\ncontent-length: *(\d+)", re.IGNORECASE)
_serials = itertools.count()


@dataclass(frozen=True)
class Timing:
    """Latencies are in milliseconds."""

    per_second: float
    p50: float
    p99: float
    slowest: float
    failures: int
    first_failure: bytes


def drive(
    port: int,
    requests: Iterable[bytes],
    seconds: float,
    *,
    rate: float | None = None,
    connections: int = CONNECTIONS,
) -> Timing:
    """Send until the requests or the time run out: as fast as they are answered, or `rate` a second.

    At a fixed rate, latency counts from when a request was due, so a stall shows in all that it delays.
    """
    upcoming = iter(requests)
    latencies: list[float] = []
    failures: list[bytes] = []
    with ExitStack() as stack:
        idle = deque(stack.enter_context(_connect(port)) for _ in range(connections))
        waiting: dict[socket.socket, tuple[float, bytearray]] = {}
        began = due = time.perf_counter()
        request = next(upcoming, None)
        while request or waiting:
            while request and idle and due <= (now := time.perf_counter()):
                connection = idle.popleft()
                connection.sendall(request.replace(SERIAL.encode(), b"%010d" % next(_serials)))
                waiting[connection] = (due if rate else now), bytearray()
                due = due + 1 / rate if rate else now
                request = next(upcoming, None) if due < began + seconds else None
            can_send = bool(request and idle)
            pause = max(0, due - time.perf_counter()) if can_send else PATIENCE_SECONDS
            readable = select.select(waiting, (), (), pause)[0]
            if not (readable or can_send):
                raise TimeoutError(f"no answer in {PATIENCE_SECONDS} s")
            for connection in readable:
                started, reply = waiting[connection]
                if _receive(connection, reply):
                    latencies.append(time.perf_counter() - started)
                    if not reply.startswith((b"HTTP/1.1 2", b"HTTP/1.1 304")):
                        failures.append(bytes(reply[:12] + reply[reply.find(b"\r\n\r\n") + 3 :][:200]))
                    del waiting[connection]
                    idle.append(connection)
        elapsed = time.perf_counter() - began
    p50, p99, slowest = (np.percentile(latencies, (50, 99, 100)) * 1000).tolist()
    return Timing(len(latencies) / elapsed, p50, p99, slowest, len(failures), next(iter(failures), b""))


def _connect(port: int) -> socket.socket:
    connection = socket.create_connection((HOST, port))
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return connection


def _receive(connection: socket.socket, reply: bytearray) -> bool:
    """Add what has arrived, and say whether the reply is whole. Nextbuy never sends one in chunks."""
    arrived = connection.recv(1 << 16)
    if not arrived:
        raise ConnectionError("the server closed a connection")
    reply += arrived
    head = reply.find(b"\r\n\r\n")
    length = _LENGTH.search(reply, 0, head) if head >= 0 else None
    return head >= 0 and len(reply) >= head + 4 + (int(length[1]) if length else 0)
