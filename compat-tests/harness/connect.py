"""Kafka Connect's distributed workers, and MirrorMaker 2."""

import json
from collections.abc import Mapping
from http import HTTPStatus
from pathlib import Path

from harness.applications import SESSION, Application, prefixed
from harness.clusters import Service
from harness.net import http_get, http_request
from harness.servers import Settings
from harness.topics import topic_names
from harness.waiting import wait_for

STRING = "org.apache.kafka.connect.storage.StringConverter"
STORES = ("config", "offset", "status")

WORKER = {
    # The default also scans every class, which takes longer than all the rest of a start.
    "plugin.discovery": "service_load",
    "scheduled.rebalance.max.delay.ms": 0,
    "offset.flush.interval.ms": 500,
    **SESSION,
    **{f"{store}.storage.replication.factor": -1 for store in STORES},
}


class Worker(Application):
    """Those of one server form one cluster. Its source connectors write exactly once."""

    name = "Connect"
    main_class = "org.apache.kafka.connect.cli.ConnectDistributed"

    def __init__(self, directory: Path, server: Service) -> None:
        super().__init__(directory)
        self._bootstrap = server.bootstrap

    def __str__(self) -> str:
        return f"{self.name} at {self.address.port}"

    def properties(self) -> Settings:
        return {
            "bootstrap.servers": self._bootstrap,
            "group.id": "connect",
            "listeners": f"http://{self.address}",
            "key.converter": STRING,
            "value.converter": STRING,
            "exactly.once.source.support": "enabled",
            "consumer.isolation.level": "read_committed",
            **prefixed("consumer", SESSION),
            **{f"{store}.storage.topic": f"connect-{store}" for store in STORES},
            **WORKER,
        }

    def serves(self) -> bool:
        return http_get(self.address, "/health") is not None

    def add_connector(self, name: str, config: Settings) -> None:
        def put() -> tuple[int, str]:
            return http_request(self.address, "PUT", f"/connectors/{name}/config", config)

        # A conflict means that the workers are rebalancing.
        status, page = wait_for("an answer", put, lambda it: it[0] != HTTPStatus.CONFLICT)
        if status not in (HTTPStatus.OK, HTTPStatus.CREATED):
            raise RuntimeError(f"{self} refused the connector {name}: {page}")

    def runner_of(self, connector: str) -> str | None:
        """The address of the worker on which the connector's one task is running."""
        page = http_get(self.address, f"/connectors/{connector}/status")
        for task in json.loads(page)["tasks"] if page else []:
            if task["state"] == "FAILED":
                raise RuntimeError(f"the task of {connector} failed: {task['trace']}")
            if task["state"] == "RUNNING":
                return str(task["worker_id"])
        return None


class MirrorMaker(Application):
    """Copies topics and groups both ways. A copy of T from the cluster A is named A.T."""

    name = "MirrorMaker"
    main_class = "org.apache.kafka.connect.mirror.MirrorMaker"

    def __init__(self, directory: Path, clusters: Mapping[str, Service]) -> None:
        super().__init__(directory)
        self._clusters = clusters

    def properties(self) -> Settings:
        one, other = self._clusters
        topics = ("checkpoints", "heartbeats", "offset-syncs")
        periods = ("refresh.topics", "refresh.groups", "emit.checkpoints", "sync.group.offsets")
        return {
            "clusters": f"{one},{other}",
            **{f"{name}.bootstrap.servers": it.bootstrap for name, it in self._clusters.items()},
            f"{one}->{other}.enabled": "true",
            f"{other}->{one}.enabled": "true",
            "replication.factor": -1,
            **{f"{topic}.topic.replication.factor": -1 for topic in topics},
            **{f"{period}.interval.seconds": 1 for period in periods},
            "sync.group.offsets.enabled": "true",
            # So that a group's offsets are translated exactly.
            "offset.lag.max": 0,
            **prefixed(one, WORKER),
            **prefixed(other, WORKER),
        }

    def serves(self) -> bool:
        return all("heartbeats" in topic_names(it) for it in self._clusters.values())
