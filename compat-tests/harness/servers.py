"""Sluicegate and Apache Kafka as child processes, behind one interface.

A server keeps its addresses and its directory across restarts. It logs to our standard error,
which pytest shows when a test fails.
"""

import base64
import json
import signal
import subprocess
import sys
import uuid
from abc import ABC, abstractmethod
from collections.abc import Mapping
from contextlib import closing
from http import HTTPStatus
from http.client import HTTPConnection
from pathlib import Path
from typing import ClassVar, Self

from harness import built, wire
from harness.net import Address, free_address
from harness.waiting import PATIENCE, wait_for

Settings = Mapping[str, object]
"""Config keys in the server's own spelling; Sluicegate's are dotted TOML keys."""


class Server(ABC):
    name: ClassVar[str]
    clean_exit: ClassVar[int]
    """The exit status after SIGTERM."""

    def __init__(self, directory: Path, settings: Settings, advertise: Address | None) -> None:
        self.directory = directory
        self.settings = settings
        self.address = free_address()
        self.advertised = advertise or self.address
        self._process: subprocess.Popen[bytes] | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        """Kills the server if it was left running."""
        if self._process:
            self.kill()

    @property
    def process(self) -> subprocess.Popen[bytes]:
        """The live process. A server that has died by itself is an error."""
        if not self._process:
            raise RuntimeError(f"{self.name} is not started")
        if (status := self._process.poll()) is not None:
            raise RuntimeError(f"{self.name} exited by itself with status {status}")
        return self._process

    @abstractmethod
    def prepare(self) -> list[str]:
        """Writes what the server needs into its directory, and returns its command."""

    def serves(self) -> bool:
        return wire.answers(self.address)

    def launch(self, command: list[str]) -> None:
        self._process = subprocess.Popen(
            command, cwd=self.directory, stdin=subprocess.DEVNULL, stdout=sys.stderr
        )

    def start(self) -> Self:
        self.launch(self.prepare())
        wait_for(f"{self.name} to serve", lambda: self.process and self.serves())
        return self

    def stop(self) -> None:
        """SIGTERM, which must end the server cleanly."""
        if (status := self._end(signal.SIGTERM)) != self.clean_exit:
            raise RuntimeError(f"{self.name} exited with status {status} after SIGTERM")

    def kill(self) -> None:
        """SIGKILL. The page cache survives it, so this is no test of power loss."""
        self._end(signal.SIGKILL)

    def _end(self, how: signal.Signals) -> int:
        process = self.process
        process.send_signal(how)
        status = process.wait(PATIENCE)
        self._process = None
        return status


class Sluicegate(Server):
    name = "Sluicegate"
    clean_exit = 0

    def __init__(
        self,
        directory: Path,
        settings: Settings,
        advertise: Address | None = None,
        binary: Path = built.DEBUG_BINARY,
    ) -> None:
        super().__init__(directory, settings, advertise)
        self.binary = binary
        self.admin = free_address()

    def prepare(self) -> list[str]:
        lines = [f"{key} = {_toml(value)}\n" for key, value in self.settings.items()]
        (self.directory / "config.toml").write_text("".join(lines))
        return [
            str(self.binary),
            "serve",
            "--config=config.toml",
            "--data-dir=data",
            f"--listen={self.address}",
            f"--advertise={self.advertised}",
            f"--admin={self.admin}",
        ]

    def serves(self) -> bool:
        with closing(HTTPConnection(*self.admin, timeout=PATIENCE)) as http:
            try:
                http.request("GET", "/health")
                return http.getresponse().status == HTTPStatus.OK
            except ConnectionError:
                return False


def _toml(value: object) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f'"{key}" = {_toml(item)}' for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(_toml, value)) + "]"
    return json.dumps(value)


class ApacheKafka(Server):
    """One process that is both broker and controller."""

    name = "Apache Kafka"
    clean_exit = 143

    def __init__(
        self, directory: Path, settings: Settings, advertise: Address | None = None
    ) -> None:
        super().__init__(directory, settings, advertise)
        self._controller = free_address()

    def prepare(self) -> list[str]:
        properties = {
            "process.roles": "broker,controller",
            "node.id": 1,
            "controller.quorum.voters": f"1@{self._controller}",
            "controller.listener.names": "CONTROLLER",
            "listeners": f"PLAINTEXT://{self.address},CONTROLLER://{self._controller}",
            "advertised.listeners": f"PLAINTEXT://{self.advertised}",
            "log.dirs": "data",
            "offsets.topic.replication.factor": 1,
            "transaction.state.log.replication.factor": 1,
            "transaction.state.log.min.isr": 1,
            "group.initial.rebalance.delay.ms": 0,
            **self.settings,
        }
        lines = [f"{key}={value}\n" for key, value in properties.items()]
        (self.directory / "server.properties").write_text("".join(lines))
        if not (self.directory / "data").exists():
            self._format()
        jvm = ["java", "-Xms1G", "-Xmx1G", "-XX:+UseG1GC", "-cp", f"{built.JARS}/*"]
        return [*jvm, "kafka.Kafka", "server.properties"]

    def _format(self) -> None:
        cluster_id = base64.urlsafe_b64encode(uuid.uuid4().bytes).decode().rstrip("=")
        tool = built.short_lived_java("kafka.tools.StorageTool")
        subprocess.run(
            [*tool, "format", f"--cluster-id={cluster_id}", "--config=server.properties"],
            cwd=self.directory,
            stdout=subprocess.DEVNULL,
            check=True,
            timeout=PATIENCE,
        )
