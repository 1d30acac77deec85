"""Counts the partitions that a group gives to the member in their owner's rack."""

import random
import uuid
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import product

import rows
from harness.clients import COOPERATIVE, FRANZ_GO, MODERN_CLIENTS, Client
from harness.clusters import Cluster
from harness.locality import SpreadGroup, count_local, layout
from harness.topics import Topic
from measure import Sample
from rows import Row

# Quick heartbeats shorten the wait for an assignment, and no busy moment moves an owner.
OURS = {"groups.consumer_heartbeat_interval": "1s", "site.failure_timeout": "60s"}
THEIRS = {
    "broker.session.timeout.ms": 60_000,
    "group.consumer.heartbeat.interval.ms": 1000,
    "group.consumer.min.heartbeat.interval.ms": 1000,
}


@dataclass(frozen=True)
class Way:
    """How a group consumes."""

    client: Client
    protocol: str
    assignor: str | None = None
    balance_racks: bool = False

    def __str__(self) -> str:
        client = f"{self.client} with `BalanceRacks`" if self.balance_racks else self.client
        return f"{client}, `{self.assignor}`" if self.assignor else f"{client}, KIP-848"


RACK_AWARE = ("range", COOPERATIVE)
"""The classic assignors that look at racks themselves (KIP-881). franz-go's must be told to."""

WAYS = (
    *(Way(client, "classic", assignor) for client in MODERN_CLIENTS for assignor in RACK_AWARE),
    *(Way(FRANZ_GO, "classic", assignor, balance_racks=True) for assignor in RACK_AWARE),
    *(Way(client, "consumer") for client in MODERN_CLIENTS),
)


def samples(cluster: Cluster, repeats: int) -> Iterator[tuple[Row, Sample]]:
    # Left to itself, Apache Kafka spreads single replicas unevenly, which puts 100% out of reach.
    owners = list(cluster.members) * (rows.LOCALITY.partitions // len(cluster.members))
    shuffler = random.Random(0)
    for replicas, way in product([1, 3], WAYS):
        title = f"{way}, {'one replica' if replicas == 1 else 'three replicas'}"
        for _ in range(repeats):
            shuffler.shuffle(owners)
            yield replace(rows.LOCALITY, title=title), _sample(cluster, way, owners, replicas)


def _sample(cluster: Cluster, way: Way, owners: list[int], replicas: int) -> Sample:
    """A new group on a new topic."""
    topic = Topic(cluster, f"locality-{uuid.uuid4().hex[:8]}", len(owners))
    topic.create_with(replica_assignment=layout(owners, replicas))
    with SpreadGroup(
        topic,
        topic.name,
        way.client,
        protocol=way.protocol,
        assignor=way.assignor,
        balance_racks=way.balance_racks,
    ) as group:
        shares = group.wait_until_fair()
        if group.protocol() != way.protocol:
            raise RuntimeError(f"{way} has fallen back to another protocol")
    if topic.owners() != owners:
        raise RuntimeError(f"{cluster.name} has moved the owners of {topic.name}")
    sample = {"local_percent": 100 * count_local(shares, topic) / topic.partitions}
    topic.delete()
    return sample
