"""Connections from the ranks to the process that leads them.

They carry decisions and signs of life. Tensors go through the frameworks' own collectives. Both
ends prove that they know the job's secret before anything is unpickled.
"""

import contextlib
import os
import pickle
import queue
import secrets
import socket
import struct
import threading
from multiprocessing import AuthenticationError, connection
from typing import Any, NamedTuple

LOOPBACK = "127.0.0.1"
THREAD_NAME = "algoperf-link"
SECONDS_BETWEEN_BEATS = 1.0
MOST_SECONDS_TO_SEND = 30
BROKEN = (OSError, EOFError, AuthenticationError)


class Address(NamedTuple):
    host: str
    port: int
    secret: str


class Link:
    """A message is a kind and a value. Any thread may send one."""

    def __init__(self, connected: socket.socket) -> None:
        self.own_host, self.other_host = connected.getsockname()[0], connected.getpeername()[0]
        connected.setblocking(True)
        connected.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        # A frozen peer must not hold up the one that is to report it.
        limit = struct.pack("ll", MOST_SECONDS_TO_SEND, 0)
        connected.setsockopt(socket.SOL_SOCKET, socket.SO_SNDTIMEO, limit)
        self._socket, self._sending = connected, threading.Lock()
        self._connection = connection.Connection(os.dup(connected.fileno()))

    @classmethod
    def to(cls, address: Address, rank: int) -> "Link":
        link = cls(socket.create_connection(address[:2], MOST_SECONDS_TO_SEND))
        if not link._connection.poll(MOST_SECONDS_TO_SEND):
            raise TimeoutError(f"{address.host} does not answer")
        connection.answer_challenge(link._connection, address.secret.encode())
        connection.deliver_challenge(link._connection, address.secret.encode())
        link.send("rank", rank)
        return link

    def admit(self, secret: str) -> int:
        """The other half of `to`. Returns the rank."""
        connection.deliver_challenge(self._connection, secret.encode())
        connection.answer_challenge(self._connection, secret.encode())
        return int(self.receive()[1])

    def send(self, kind: str, value: Any = None) -> None:
        with self._sending:
            self._connection.send_bytes(pickle.dumps((kind, value)))

    def receive(self, timeout: float | None = None) -> tuple[str, Any]:
        if timeout is not None and not self._connection.poll(timeout):
            raise TimeoutError
        kind, value = pickle.loads(self._connection.recv_bytes())
        return kind, value

    def close(self) -> None:
        _hang_up(self._socket)


class Switchboard:
    """Accepts links, and queues their messages between a `joined` and a `gone` of its own."""

    def __init__(self, host: str) -> None:
        """Only a job on several nodes, which names a host, is open to the network."""
        self._socket = listen(host)
        self.address = Address(host, self._socket.getsockname()[1], secrets.token_hex())
        self.links: dict[int, Link] = {}
        self._messages = queue.SimpleQueue[tuple[int, str, Any]]()
        in_background(self._accept)

    def next_message(self, timeout: float) -> tuple[int, str, Any] | None:
        try:
            return self._messages.get(timeout=timeout)
        except queue.Empty:
            return None

    def tell_all(self, kind: str, value: Any = None) -> None:
        for link in list(self.links.values()):
            try:
                link.send(kind, value)
            except OSError:
                link.close()  # Its reader reports it as gone.

    def close(self) -> None:
        _hang_up(self._socket)
        for link in list(self.links.values()):
            link.close()

    def _accept(self) -> None:
        with contextlib.suppress(OSError):
            while True:
                in_background(self._read, self._socket.accept()[0])

    def _read(self, connected: socket.socket) -> None:
        try:
            link = Link(connected)
            rank = link.admit(self.address.secret)
        except (*BROKEN, AssertionError):  # A stranger.
            return connected.close()
        self.links[rank] = link
        self._messages.put((rank, "joined", None))
        with contextlib.suppress(*BROKEN):
            while True:
                self._messages.put((rank, *link.receive()))
        self._messages.put((rank, "gone", None))


def listen(host: str) -> socket.socket:
    """On any free port. A node's own name may resolve to its loopback, so no name is bound."""
    return socket.create_server((host if host == LOOPBACK else "", 0), backlog=socket.SOMAXCONN)


def in_background(function: Any, *arguments: Any) -> None:
    threading.Thread(target=function, args=arguments, name=THREAD_NAME, daemon=True).start()


def _hang_up(end: socket.socket) -> None:
    with contextlib.suppress(OSError):
        end.shutdown(socket.SHUT_RDWR)  # Unlike closing, this wakes a thread that waits on it.
    end.close()
