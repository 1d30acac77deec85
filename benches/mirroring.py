"""Measures links: beside MirrorMaker 2, and on their own through a delay line."""

import json
import os
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import measure
import rows
from harness import built
from harness.applications import Application, prefixed
from harness.net import Address, free_address
from harness.processes import Daemon
from harness.servers import ApacheKafka, NewestKafka, Server, Settings, Sluicegate, write_properties
from harness.topics import Topic
from harness.waiting import PATIENCE, wait_for
from measure import Sample
from rows import Row

Samples = Iterator[tuple[Server, Row, Sample]]
"""Each with the secondary, whose name is that of its column."""

FAR_LINE = "-round-trip=100ms"
SLOW_LINE = "-round-trip=600ms -kbits=256"
SLOW_BACKLOG = 3000
"""Records that take about 25 s at 256 kbit/s."""
IDLE_TOPICS = (1, 10)
SETTLING_SECONDS = 2
IDLE_SECONDS = 15


class MirrorMaker(Application):
    """A dedicated worker that copies one way, under the same names, and is tuned for speed."""

    name = "MirrorMaker 2"
    main_class = "org.apache.kafka.connect.mirror.MirrorMaker"

    def __init__(self, directory: Path, source: Server, target: Server, jvm: Sequence[str]) -> None:
        super().__init__(directory)
        self._source, self._target, self._jvm = source, target, jvm

    def properties(self) -> Settings:
        own_topics = ("checkpoints.topic", "heartbeats.topic", "offset-syncs.topic")
        stores = ("config.storage", "offset.storage", "status.storage")
        consumer = {
            "max.poll.records": 2000,
            "max.partition.fetch.bytes": 4 << 20,
            "receive.buffer.bytes": -1,
        }
        producer = {
            "compression.type": "lz4",
            "batch.size": 512 << 10,
            "linger.ms": 0,
            "send.buffer.bytes": -1,
        }
        return {
            "clusters": "a,b",
            "a.bootstrap.servers": self._source.bootstrap,
            "b.bootstrap.servers": self._target.bootstrap,
            "a->b.enabled": "true",
            "a->b.topics": r"mm2\\..*",
            "replication.policy.class": "org.apache.kafka.connect.mirror.IdentityReplicationPolicy",
            "replication.factor": 1,
            **{f"{topic}.replication.factor": 1 for topic in (*own_topics, *stores)},
            "emit.heartbeats.enabled": "false",
            "tasks.max": len(os.sched_getaffinity(0)),
            **prefixed("a.consumer", consumer),
            **prefixed("b.producer", producer),
            "b.plugin.discovery": "service_load",
            # It must not lose its tasks for having been frozen.
            "b.session.timeout.ms": 120_000,
            "b.rebalance.timeout.ms": 120_000,
        }

    def prepare(self) -> list[str]:
        write_properties(self.directory / "mm2.properties", self.properties())
        jvm = ["java", "-Xms1G", "-Xmx1G", *self._jvm, "-cp", f"{built.JARS}/*"]
        return [*jvm, self.main_class, "mm2.properties", "--clusters", "b"]

    def serves(self) -> bool:
        return any(name.startswith("mm2.") for name in self._target.metadata().topics)


@dataclass(frozen=True)
class Route:
    """A primary, a secondary, and the process that copies: MirrorMaker 2, or the secondary."""

    primary: Server
    secondary: Server
    copier: Daemon
    prefix: str
    """Of the topics that it copies."""

    def topic(self, row: Row) -> Topic:
        return Topic(self.primary, f"{self.prefix}.{row.name}", row.partitions)

    def start(self, loads: Sequence[Row]) -> None:
        """Starts what does not run yet, and waits for a mirror of each row's topic."""
        topics = [self.topic(row).create() for row in loads]
        for daemon in self._downstream:
            if not daemon.awake:
                daemon.start()
        names = {topic.name for topic in topics}
        wait_for("the mirrors", lambda: names <= self.secondary.metadata().topics.keys())
        for topic in topics:
            wait_for(f"a mirror of {topic.name}", replace(topic, server=self.secondary).end_offsets)

    def run(self, row: Row, backlog: int, seconds: float = 0) -> Sample:
        """The load fails unless every record arrives."""
        command = [
            *measure.load_command(self.topic(row), row.load, measured=self._downstream),
            f"-mirror={self.secondary.bootstrap}",
            self._brake,
            f"-backlog={backlog}",
        ]
        sample = measure.run_load(command, seconds)
        os.sync()
        return sample

    @property
    def _brake(self) -> str:
        """The flag that tells the load how to stop the copier while a backlog grows."""
        return f"-copier-pid={self.copier.process.pid}"

    @property
    def _downstream(self) -> list[Daemon]:
        return list(dict.fromkeys([self.secondary, self.copier]))


class Line:
    """The load generator as a delay line from `address` to `server`. It ends with its input."""

    def __init__(self, address: Address, server: Address, flags: str) -> None:
        ends = [f"-listen={address}", f"-bootstrap={server}"]
        command, pipe = [str(built.COMPAT / "load"), "line", *ends, *flags.split()], subprocess.PIPE
        self.process = subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True)
        self.counts()  # It answers once it listens.

    def counts(self) -> Sample:
        """The `bytes` carried in both directions, and the connections that have `ended`."""
        assert self.process.stdout
        print(file=self.process.stdin, flush=True)
        counts: Sample = json.loads(self.process.stdout.readline())
        return counts

    def close(self) -> None:
        self.process.communicate(timeout=PATIENCE)


@dataclass(frozen=True)
class Sites:
    """What the benchmarks between sites have in common."""

    scratch: Path
    binary: Path
    ours: Settings
    theirs: Settings
    jvm: Sequence[str]
    backlog: int
    """In records."""
    repeats: int

    def _mirror_maker(self, stack: ExitStack, source: Server, target: Server) -> Route:
        worker = MirrorMaker(self._directory(stack), source, target, self.jvm)
        return Route(source, target, stack.enter_context(worker), "mm2")

    def _warm(self, route: Route, row: Row, warmup: float, seconds: float) -> None:
        """At least one run."""
        until = time.monotonic() + warmup
        while True:
            sample = route.run(row, self.backlog, max(seconds, warmup / 3))
            measure.progress(route.secondary, f"warming up for {route.topic(row).name}", sample)
            if time.monotonic() >= until:
                return

    def _sluicegate(self, stack: ExitStack) -> Sluicegate:
        server = Sluicegate(self._directory(stack), self.ours, binary=self.binary)
        return stack.enter_context(server)

    def _kafka(self, stack: ExitStack, release: type[ApacheKafka] = ApacheKafka) -> Server:
        return stack.enter_context(release(self._directory(stack), self.theirs, jvm=self.jvm))

    def _directory(self, stack: ExitStack) -> Path:
        return Path(stack.enter_context(tempfile.TemporaryDirectory(dir=self.scratch)))


class Mirroring(Sites):
    def compared(self, servers: Sequence[str], warmup: float, seconds: float) -> Samples:
        """MirrorMaker 2 and a link on one Apache Kafka, and a link on a Sluicegate."""
        loads = (rows.CATCH_UP, rows.MIRROR_DELAY)
        with ExitStack() as stack:
            primaries: list[Server] = []
            routes = []
            if "kafka" in servers:
                primaries.append(self._kafka(stack).start())
                routes.append(self._mirror_maker(stack, primaries[0], self._kafka(stack)))
            if "newest" in servers:
                source, target = (self._kafka(stack, NewestKafka) for _ in range(2))
                routes.append(self._mirror_maker(stack, source.start(), target))
            if "sluicegate" in servers:
                primaries.append(self._sluicegate(stack).start())
                routes += [self._link(stack, primary, primary.address) for primary in primaries]
            for route in routes:
                route.start(loads)
            unmirrored = {it: measure.new_topic(it, rows.PRIMARY_DELAY) for it in primaries}
            for row in loads:
                for route in routes:
                    self._warm(route, row, warmup if route.prefix == "mm2" else 0, seconds)
                for _ in range(self.repeats):
                    yield from self._round(routes, unmirrored, row, seconds)

    def _round(
        self, routes: Sequence[Route], unmirrored: dict[Server, Topic], row: Row, seconds: float
    ) -> Samples:
        """One sample of each route and, for the delay, of each primary alone."""
        daemons = {it for one in routes for it in (one.primary, one.secondary, one.copier)}
        for route in routes:
            measure.await_quiet(daemons)
            sample = route.run(row, self.backlog, seconds)
            # MirrorMaker 2 is the measure of both links.
            for primary in unmirrored if route.prefix == "mm2" else [route.primary]:
                title = f"{row.title}, link from {primary.name}"
                yield route.secondary, replace(row, title=title), sample
        for primary, topic in unmirrored.items() if row is rows.MIRROR_DELAY else ():
            measure.await_quiet(daemons)
            sample = measure.run_load(measure.load_command(topic, row.load), seconds)
            yield primary, rows.PRIMARY_DELAY, sample

    def distant(self) -> Samples:
        """Links between two Sluicegates, through a delay line."""
        with self._through(FAR_LINE, [rows.FAR]) as (route, _):
            for _repeat in range(self.repeats):
                sample = route.run(rows.FAR, self.backlog)
                yield route.secondary, rows.FAR, sample | {"line_mb_per_s": _capacity(FAR_LINE)}
        with self._through(SLOW_LINE, [rows.SLOW]) as (route, line):
            sample = route.run(rows.SLOW, SLOW_BACKLOG)
            yield route.secondary, rows.SLOW, sample | {"reconnects": line.counts()["ended"]}
        for topics in IDLE_TOPICS:
            idle = [replace(rows.IDLE, name=f"idle-{number}") for number in range(topics)]
            with self._through("", idle) as (route, line):
                time.sleep(SETTLING_SECONDS)
                before = line.counts()["bytes"]
                time.sleep(IDLE_SECONDS)
                per_day = (line.counts()["bytes"] - before) / IDLE_SECONDS * 86_400
                title = f"{rows.IDLE.title}, {topics * rows.IDLE.partitions} partitions"
                yield (
                    route.secondary,
                    replace(rows.IDLE, title=title),
                    {"mb_per_day": per_day / 1e6},
                )

    @contextmanager
    def _through(self, flags: str, loads: Sequence[Row]) -> Iterator[tuple[Route, Line]]:
        """Only the link takes the line. The load uses the primary's other listener."""
        with ExitStack() as stack:
            near_end, far_end = free_address(), free_address()
            line = stack.enter_context(closing(Line(far_end, near_end, flags)))
            primary = self._sluicegate(stack)
            primary.settings["listener"] = [
                {"bind": str(primary.address)},
                {"name": "line", "bind": str(near_end), "advertise": str(far_end)},
            ]
            route = self._link(stack, primary.start(), far_end)
            route.start(loads)
            yield route, line

    def _link(self, stack: ExitStack, primary: Server, url: Address) -> Route:
        secondary = self._sluicegate(stack)
        link = {"name": "bench", "filter": "link.*"}
        secondary.settings["fanout"] = [{"name": "bench", "url": str(url), "link": [link]}]
        return Route(primary, secondary, secondary, "link")


def _capacity(flags: str) -> float:
    """The MB/s of one plain stream from a server through such a line."""
    near_end, far_end, megabytes = free_address(), free_address(), 500
    buffer = bytearray(1_000_000)
    with (
        ThreadPoolExecutor(1) as sender,
        socket.create_server(near_end) as listener,
        closing(Line(far_end, near_end, flags)),
        socket.create_connection(far_end, PATIENCE) as client,
        listener.accept()[0] as server,
    ):
        began, left = time.perf_counter(), megabytes * len(buffer)
        sender.submit(lambda: list(map(server.sendall, [buffer] * megabytes)))
        while left:
            if not (received := client.recv_into(buffer)):
                raise RuntimeError("the delay line has hung up")
            left -= received
        return megabytes / (time.perf_counter() - began)
