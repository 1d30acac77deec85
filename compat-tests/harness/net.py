"""Loopback addresses, HTTP, and a relay that loses a server's answers."""

import json
import os
import random
import socket
import threading
from contextlib import closing, suppress
from http import HTTPStatus
from http.client import HTTPConnection
from typing import NamedTuple, Self

from harness.waiting import PATIENCE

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
