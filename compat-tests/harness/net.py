"""Loopback addresses, HTTP, and relays that lose or hold up what they carry."""

import json
import os
import random
import socket
import threading
from contextlib import closing, suppress
from http import HTTPStatus
from http.client import HTTPConnection
from typing import NamedTuple, Self

from harness.waiting import PATIENCE, wait_for

LOOPBACK = "127.0.0.1"

# Below the ephemeral range, so that no outgoing connection takes a port while its server is down.
# Nor does another of pytest's workers, as each has its own share.
_worker = int(os.environ.get("PYTEST_XDIST_WORKER", "gw0").removeprefix("gw"))
_ports = range(15_000 + _worker, 32_000, int(os.environ.get("PYTEST_XDIST_WORKER_COUNT", "1")))
_untried_ports = iter(random.sample(_ports, len(_ports)))


class Address(NamedTuple):
    host: str
    port: int

    def __str__(self) -> str:
        return f"{self.host}:{self.port}"


def is_free(port: int) -> bool:
    with suppress(OSError), socket.socket() as probe:
        probe.bind((LOOPBACK, port))
        return True
    return False


def free_address() -> Address:
    for port in filter(is_free, _untried_ports):
        return Address(LOOPBACK, port)
    raise RuntimeError("no free port is left")


def http_request(address: Address, method: str, path: str, body: object = None) -> tuple[int, str]:
    """Sends any `body` as JSON, and returns the status and the page."""
    with closing(HTTPConnection(*address, timeout=PATIENCE)) as http:
        text = None if body is None else json.dumps(body)
        http.request(method, path, text, {"Content-Type": "application/json"} if text else {})
        answer = http.getresponse()
        return answer.status, answer.read().decode()


def http_get(address: Address, path: str) -> str | None:
    """The page, or None unless the server is there and answers 200."""
    with suppress(ConnectionError):
        status, page = http_request(address, "GET", path)
        if status == HTTPStatus.OK:
            return page
    return None


class Relay:
    """Passes connections on to a server, which must advertise the relay's address."""

    def __init__(self, address: Address, server: Address, source: str = LOOPBACK) -> None:
        self._source = Address(source, 0)
        self._server = server
        self._listener = socket.create_server(address)
        self._clients: list[socket.socket] = []
        self._deaf: set[socket.socket] = set()

    def __enter__(self) -> Self:
        threading.Thread(target=self._accept, daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def lose_answers(self) -> None:
        """The connections that are open now still deliver requests, but no more answers."""
        self._deaf.update(self._clients)

    def _accept(self) -> None:
        with suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                self._clients.append(client)
                threading.Thread(target=self._serve, args=(client,), daemon=True).start()

    def _serve(self, client: socket.socket) -> None:
        with (
            client,
            suppress(OSError),
            socket.create_connection(self._server, source_address=self._source) as server,
        ):
            threading.Thread(target=self._copy, args=(client, server), daemon=True).start()
            self._copy(server, client)

    def _copy(self, source: socket.socket, sink: socket.socket) -> None:
        with suppress(OSError):
            while data := source.recv(65_536):
                if sink not in self._deaf:
                    sink.sendall(data)
        with suppress(OSError):
            sink.shutdown(socket.SHUT_RDWR)


class Stall:
    """Connections that carry nothing, not even their end, until the stall is over."""

    def __init__(self, clients: list[socket.socket]) -> None:
        self.clients = clients
        self.over = threading.Event()
        self.delivers = False

    def hang_up(self) -> None:
        """Tells the clients that their connections are gone. The server is not told."""
        for client in self.clients:
            with suppress(OSError):
                client.shutdown(socket.SHUT_RDWR)

    def end(self, deliver: bool) -> None:
        """What was held up arrives late, or else is lost with its connection."""
        self.delivers = deliver
        self.over.set()


class Line(Relay):
    """A relay that can fail in the middle of a conversation."""

    def __init__(self, address: Address, server: Address) -> None:
        super().__init__(address, server)
        self._lock = threading.Lock()
        self._pieces_left: int | None = None
        self._stalls: list[Stall] = []
        self._stalled: dict[socket.socket, Stall] = {}

    def __exit__(self, *_: object) -> None:
        super().__exit__()
        for stall in self._stalls:
            stall.over.set()

    def stall_after(self, pieces: int) -> Stall:
        """Carries that many more pieces, each about one request or answer, and holds the next.

        That stalls every connection that is open then. Later ones work.
        """
        with self._lock:
            earlier = len(self._stalls)
            self._pieces_left = pieces
        return wait_for("traffic on the line", lambda: self._stalls[earlier:], pause=0.005)[0]

    def is_redialled(self) -> bool:
        """Whether a connection has been opened since the last stall began."""
        return any(client not in self._stalled for client in self._clients)

    def _count_piece(self) -> None:
        with self._lock:
            if self._pieces_left == 0:
                stall = Stall([it for it in self._clients if it not in self._stalled])
                self._stalled |= dict.fromkeys(stall.clients, stall)
                self._stalls.append(stall)
            self._pieces_left = self._pieces_left - 1 if self._pieces_left else None

    def _lets_through(self, *ends: socket.socket) -> bool:
        """Waits out any stall of this connection."""
        for stall in filter(None, map(self._stalled.get, ends)):
            stall.over.wait()
            return stall.delivers
        return True

    def _copy(self, source: socket.socket, sink: socket.socket) -> None:
        with suppress(OSError):
            while data := source.recv(65_536):
                self._count_piece()
                if not self._lets_through(source, sink):
                    break
                sink.sendall(data)
        self._lets_through(source, sink)
        with suppress(OSError):
            sink.shutdown(socket.SHUT_RDWR)
