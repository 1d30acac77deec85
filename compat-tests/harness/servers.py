"""Sluicegate and Apache Kafka behind one interface, and etcd."""

import base64
import json
import re
import signal
import subprocess
import uuid
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import ClassVar

from harness import built, wire
from harness.net import Relay, free_address, http_get
from harness.processes import Daemon
from harness.waiting import PATIENCE

Settings = Mapping[str, object]
"""Config keys in the server's own spelling; Sluicegate's are dotted TOML keys."""


class Server(Daemon):
    """One process that serves Kafka clients. On its own it stands in for a cluster of one."""

    def __init__(self, directory: Path, settings: Settings, id: int) -> None:
        super().__init__(directory)
        self.id = id
        self.rack = f"rack-{id}"
        self.settings = dict(settings)
        self.advertised = self.address
        self.observer = "observer"
        """The client id under which the harness looks at it."""
        self.peer = free_address()
        """For Sluicegate's other instances, or Apache Kafka's controllers."""

    def __str__(self) -> str:
        return f"{self.name} {self.id} at {self.address.port}"

    @property
    def members(self) -> Mapping[int, "Server"]:
        return {self.id: self}

    @property
    def daemons(self) -> Sequence[Daemon]:
        return [self]

    @property
    def bootstrap(self) -> str:
        return str(self.advertised)

    def metadata(self) -> wire.Metadata:
        return wire.metadata(self.address, self.observer)


def relay_to(server: Server) -> Relay:
    """Puts a relay between clients and a server that has not started yet."""
    server.advertised = free_address()
    return Relay(server.advertised, server.address)


class Sluicegate(Server):
    name = "Sluicegate"
    clean_exit = 0

    def __init__(
        self, directory: Path, settings: Settings, id: int = 1, binary: Path = built.DEBUG_BINARY
    ) -> None:
        super().__init__(directory, {"instance.id": id, **settings}, id)
        self.binary = binary
        self.admin = free_address()

    def config(self) -> str:
        return "".join(f"{key} = {_toml(value)}\n" for key, value in self.settings.items())

    def prepare(self) -> list[str]:
        (self.directory / "config.toml").write_text(self.config())
        # These flags are for a server with one listener.
        listener = [f"--listen={self.address}", f"--advertise={self.advertised}"]
        return [
            str(self.binary),
            "serve",
            "--config=config.toml",
            "--data-dir=data",
            *([] if "listener" in self.settings else listener),
            f"--admin={self.admin}",
        ]

    def serves(self) -> bool:
        return http_get(self.admin, "/health") is not None

    def counter(self, name: str, label: str = "") -> int:
        """A counter, summed over its series with `label`. It is absent until it first counts."""
        page = http_get(self.admin, "/metrics")
        if page is None:
            raise RuntimeError(f"{self} shows no metrics")
        series = re.findall(rf"^{name}({{.*}})? (\d+)$", page, re.MULTILINE)
        return sum(int(count) for labels, count in series if label in labels)


def _toml(value: object) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f'"{key}" = {_toml(item)}' for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(_toml, value)) + "]"
    return json.dumps(value)


def write_properties(file: Path, settings: Settings) -> None:
    file.write_text("".join(f"{key}={value}\n" for key, value in settings.items()))


class ApacheKafka(Server):
    """One process that is both broker and controller."""

    name = "Apache Kafka"
    clean_exit = 143
    jars = built.JARS

    def __init__(
        self,
        directory: Path,
        settings: Settings,
        id: int = 1,
        jvm: Sequence[str] = built.QUICK_JVM,
    ) -> None:
        super().__init__(directory, settings, id)
        self.cluster_id = base64.urlsafe_b64encode(uuid.uuid4().bytes).decode().rstrip("=")
        self._jvm = jvm

    def prepare(self) -> list[str]:
        properties = {
            "process.roles": "broker,controller",
            "node.id": self.id,
            "controller.quorum.voters": f"{self.id}@{self.peer}",
            "controller.listener.names": "CONTROLLER",
            "listeners": f"PLAINTEXT://{self.address},CONTROLLER://{self.peer}",
            "advertised.listeners": f"PLAINTEXT://{self.advertised}",
            "log.dirs": "data",
            "offsets.topic.replication.factor": 1,
            "transaction.state.log.replication.factor": 1,
            "transaction.state.log.min.isr": 1,
            "group.initial.rebalance.delay.ms": 0,
            **self.settings,
        }
        write_properties(self.directory / "server.properties", properties)
        if not (self.directory / "data").exists():
            self._format()
        return [*self._java("kafka.Kafka"), "server.properties"]

    def serves(self) -> bool:
        return wire.answers(self.address)

    def _java(self, main_class: str) -> list[str]:
        return ["java", "-Xms1G", "-Xmx1G", *self._jvm, "-cp", f"{self.jars}/*", main_class]

    def _tool(self, main_class: str) -> list[str]:
        return built.short_lived_java(main_class)

    def _format(self) -> None:
        tool = self._tool("kafka.tools.StorageTool")
        subprocess.run(
            [*tool, "format", f"--cluster-id={self.cluster_id}", "--config=server.properties"],
            cwd=self.directory,
            stdout=subprocess.DEVNULL,
            check=True,
            timeout=PATIENCE,
        )


class OtherKafka(ApacheKafka):
    """The broker of another release. It is fetched at its first start."""

    release: ClassVar[str]
    """As scripts/prepare.sh knows it."""

    def prepare(self) -> list[str]:
        built.prepare(self.release)
        return super().prepare()

    def _java(self, main_class: str) -> list[str]:
        flags = ["-Xms1G", "-Xmx1G", *self._jvm, "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn"]
        return ["java", *flags, "-cp", f"{self.jars}/*", main_class]

    _tool = _java


class OldestKafka(OtherKafka):
    """The oldest that a link can mirror."""

    release, jars = "oldest_kafka", built.OLDEST_JARS


class NewestKafka(OtherKafka):
    name = "Newest Kafka"
    release, jars = "newest_kafka", built.NEWEST_JARS


class Etcd(Daemon):
    """A cluster of one member."""

    name = "etcd"
    clean_exit = -signal.SIGTERM  # It raises the signal again once it has closed.

    def __init__(self, directory: Path) -> None:
        super().__init__(directory)
        self.url = f"http://{self.address}"
        self._peer = free_address()

    def prepare(self) -> list[str]:
        return [
            str(built.ETCD),
            "--data-dir=data",
            "--log-level=error",
            f"--listen-client-urls={self.url}",
            f"--advertise-client-urls={self.url}",
            f"--listen-peer-urls=http://{self._peer}",
            f"--initial-advertise-peer-urls=http://{self._peer}",
            f"--initial-cluster=default=http://{self._peer}",
        ]

    def serves(self) -> bool:
        return http_get(self.address, "/health") is not None
