"""One run, inside its namespaces: start, faults, recovery, and a reading of all that is left.

It only records. Whatever does not happen in time is an event too, and the checker judges.
"""

import hashlib
import itertools
import json
import signal
import time
from collections.abc import Callable, Sequence
from contextlib import closing

from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaError, TopicPartition

from chaos import faults
from chaos.history import (
    PRIMARY,
    SECONDARY,
    TARGET,
    Ack,
    Commit,
    End,
    Event,
    Position,
    Read,
    Replica,
    Stored,
    Unverified,
)
from chaos.librdkafka import place
from chaos.schedule import Fault
from chaos.workload import (
    ETCDS,
    GROUPS,
    INSTANCES,
    PARTITIONS,
    PLAIN,
    SERVERS,
    SITES,
    TOPICS,
    Client,
    bootstrap,
)
from chaos.world import World, address, unsettled
from harness import wire

EVERY_PARTITION = list(itertools.product(TOPICS, range(PARTITIONS)))


class Run:
    def __init__(self, world: World, clients: Sequence[Client]) -> None:
        self.world = world
        self.clients = clients

    def play(self, schedule: Sequence[Fault]) -> None:
        if self.start(max((it.at for it in schedule), default=0)):
            faults.inflict(self.world, schedule)
            self.recover()
            self.survey()
        for name in SERVERS:
            self.world.processes[name].end(signal.SIGTERM)
        for name in ETCDS:
            self.world.processes[name].end(signal.SIGKILL)

    def wait(self, what: str, obstacle: Callable[[], object]) -> bool:
        def tended() -> object:
            self.world.tend()
            return obstacle()

        faults.note(self.world, f"waiting for {what}")
        return self.world.wait(what, tended)

    def start(self, seconds: float) -> bool:
        self.world.start_servers(seconds)
        if not self.wait("the site to start", unsettled):
            return False
        # Young segments, so that there are several to damage, and so that compaction has work.
        young = "--config=segment.ms=15000"
        for topic in TOPICS:
            self.operate("topic", "create", topic, f"--partitions={PARTITIONS}", young)
        for client in self.clients:
            self.world.start_client(client)
        if not self.wait("every client to begin", lambda: self.idle(since=0)):
            return False
        for topic in ("__consumer_offsets", "__transaction_state"):
            self.operate("topic", "alter", topic, young)
        return True

    def operate(self, *words: str) -> None:
        if (done := self.world.operate(INSTANCES[0], *words)).returncode:
            raise RuntimeError(f"sluicegate {' '.join(words)}: {done.stderr}")

    def idle(self, since: float) -> list[str]:
        """The clients that have got nothing done. One member can stand for its group."""
        history = self.world.history.read()
        proofs: dict[str, Sequence[Event]] = {
            "writer": history.of(Ack),
            "transactor": [it for it in history.of(End) if it.outcome == "committed"],
            "reader": history.of(Read),
            "watcher": history.of(Position),
        }
        busy = {(role, it.client) for role in proofs for it in proofs[role] if it.at > since}
        commits = [it for it in history.of(Commit) if it.outcome == "committed"]
        groups = {it.group for it in commits if it.began > since}
        return [
            it.name
            for it in self.clients
            if (it.role, it.name) not in busy and it.group not in groups
        ]

    def dismiss(self, *roles: str) -> None:
        for client in self.clients:
            if client.role in roles:
                self.world.processes[client.name].end(None)

    def recover(self) -> None:
        healed = time.monotonic()
        self.wait("every replica to be in sync", unsettled)
        self.wait("every client to go on", lambda: self.idle(since=healed))
        self.dismiss("writer", "transactor")
        self.wait("every group to commit the end", self.lagging_groups)
        self.dismiss("copier", "member", "watcher")

    def lagging_groups(self) -> list[str]:
        ends = [_end(PRIMARY, PLAIN, partition) for partition in range(PARTITIONS)]
        seen = {
            (it.group, it.partition): it.offset for it in self.world.history.read().of(Position)
        }
        return [
            f"{group} is at {seen.get((group, partition))} of {end} in partition {partition}"
            for group in GROUPS
            for partition, end in enumerate(ends)
            if seen.get((group, partition)) != end
        ]

    def survey(self) -> None:
        stored: dict[str, list[Stored]] = {site: [] for site in SITES}
        replicas: dict[tuple[str, str, int], Replica] = {}

        def read(site: str) -> object:
            stored[site], held_up = _read_committed(site)
            values = {it.value for it in stored[site]}
            missing = [it.place for it in stored[PRIMARY] if it.value not in values]
            return held_up or (missing and f"it lacks {len(missing)}, such as {missing[0]}")

        def copy() -> object:
            # Reading a damaged replica is what makes it mend itself, so this may take some tries.
            short = []
            for topic, partition in EVERY_PARTITION:
                end = _end(PRIMARY, topic, partition)
                for site in (PRIMARY, SECONDARY):
                    for host in SITES[site]:
                        batches = wire.batches(address(host), topic, partition, host)
                        digests = list(map(_digest, batches))
                        replicas[host, topic, partition] = Replica(
                            site, host, topic, partition, digests
                        )
                        if not batches or batches[-1].next_offset < end:
                            short.append(f"{topic}-{partition} on {host}")
            return short

        self.wait("the primary's transactions to end", lambda: read(PRIMARY))
        self.wait("every replica to serve its log", copy)
        self.wait("every replica to be in sync again", unsettled)
        self.wait("the link to catch up", lambda: read(SECONDARY))
        self.wait("the link to be verified", self.verify)
        self.wait("the forward to catch up", lambda: read(TARGET))
        records = [it for site in stored.values() for it in site]
        self.wait("every reader to reach the end", lambda: self.lagging_readers(records))
        self.dismiss("reader")
        self.world.record(*records, *replicas.values())

    def verify(self) -> object:
        done = self.world.operate(SECONDARY, "link", "verify", "chaos", "--json")
        if not done.stdout:
            return done.stderr
        if done.returncode:
            self.world.record(Unverified(" ".join((done.stderr + done.stdout).split())))
            return None
        return json.loads(done.stdout)["behind"]

    def lagging_readers(self, records: list[Stored]) -> list[str]:
        last = {(it.site, it.topic, it.partition): it for it in records}
        seen = {(it.client, it.place) for it in self.world.history.read().of(Read)}
        return [
            f"{client.name} lacks {it.place}"
            for client in self.clients
            for it in last.values()
            if client.role == "reader" and client.site == it.site
            if (client.name, it.place) not in seen
        ]


def _digest(batch: wire.Batch) -> str:
    return f"{batch.base_offset}:{hashlib.sha256(batch.data).hexdigest()[:12]}"


def _end(site: str, topic: str, partition: int) -> int:
    """The high watermark, as far as the owner serves."""
    hosts = SITES[site]
    placements = wire.metadata(address(hosts[0])).topics.get(topic)
    if not placements or (owner := placements[partition].owner) < 0:
        raise RuntimeError(f"{topic}-{partition} has no owner on the {site}")
    batches = wire.batches(address(hosts[owner - 1]), topic, partition, "")
    return batches[-1].next_offset if batches else 0


def _read_committed(site: str) -> tuple[list[Stored], list[str]]:
    """All that a new consumer is given, and the partitions where that stops short of the end."""
    config = {
        "bootstrap.servers": ",".join(bootstrap(site)),
        "group.id": "unused",
        "enable.auto.commit": False,
        "enable.partition.eof": True,
        "isolation.level": "read_committed",
        "check.crcs": True,
        "fetch.wait.max.ms": 50,
        "log_level": 0,
    }
    records: list[Stored] = []
    reached: dict[tuple[str, int], int] = {}
    deadline = time.monotonic() + 20
    with closing(Consumer(config)) as consumer:
        consumer.assign([TopicPartition(*it, OFFSET_BEGINNING) for it in EVERY_PARTITION])
        while len(reached) < len(EVERY_PARTITION) and time.monotonic() < deadline:
            if (message := consumer.poll(0.5)) is None:
                continue
            if not (error := message.error()):
                records.append(Stored(site, *place(message)))
            elif error.code() == KafkaError._PARTITION_EOF:
                topic, partition, offset, _ = place(message)
                reached[topic, partition] = offset
    ends = {it: _end(site, *it) for it in EVERY_PARTITION}
    return records, [
        f"{topic}-{partition} is stable to {reached.get((topic, partition))} of {end}"
        for (topic, partition), end in ends.items()
        if reached.get((topic, partition)) != end
    ]
