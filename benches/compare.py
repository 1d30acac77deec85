"""Measures Sluicegate beside Apache Kafka. Tables go to standard output, progress to error."""

import argparse
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from itertools import chain
from pathlib import Path
from typing import TypeVar

import failover
import locality
import measure
import overload
import rows
from forwarding import Forwarding
from harness import built
from harness.clusters import Cluster, KafkaCluster, Service, Site
from harness.servers import ApacheKafka, Server, Settings, Sluicegate
from mirroring import Mirroring, Sites
from report import Report
from rows import Row

SERVERS = ("kafka", "sluicegate")

S = TypeVar("S", bound=Sites)

KAFKA_SETTINGS = {
    # A deleted topic's files go within a second, not a minute.
    "log.initial.task.delay.ms": 0,
    "log.segment.delete.delay.ms": 500,
}
# The controller must not fence a single broker for having been frozen.
KAFKA_FREEZABLE = {"broker.session.timeout.ms": 3_600_000}
KAFKA_JVM = ["-XX:+UseG1GC"]
KAFKA_DURABILITY = {"interval": {}, "always": {"log.flush.interval.messages": 1}}

IDLE_MEMORY_SECONDS = 10
"""Long enough for a virtual machine to hand its free memory back to the host."""


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="benches/run", description=__doc__)
    add = parser.add_argument
    names = [row.name for row in rows.SELECTABLE]
    add("--rows", nargs="+", choices=names, default=names, metavar="ROW", help=", ".join(names))
    add("--servers", nargs="+", choices=SERVERS, default=SERVERS, help="default: both")
    add("--sync", nargs="+", choices=rows.DURABILITIES, default=rows.DURABILITIES, help="likewise")
    add("--repeats", type=int, default=3, help="samples of each row (default: %(default)s)")
    add("--seconds", type=float, default=3, help="length of a sample (default: %(default)s)")
    add("--warmup", type=float, default=45, help="seconds, for the JVM (default: %(default)s)")
    add("--site-warmup", type=float, default=360, help="for three JVMs (default: %(default)s)")
    add("--kills", type=int, default=2, help="samples of a failover row (default: %(default)s)")
    add("--backlog", type=int, default=500, help="MB to mirror or forward (default: %(default)s)")
    add("--edges", type=int, default=40, help="how many feed the hub (default: %(default)s)")
    add("--edge-seconds", type=float, default=100, help="for how long (default: %(default)s)")
    add("--seed", type=int, default=1, help="for their cuts (default: %(default)s)")
    add("--overload-seconds", type=float, default=20, help="of each (default: %(default)s)")
    add("--touch", type=float, metavar="GB", help="write and free this much before each sample")
    add("--binary", type=Path, help="a Sluicegate to use instead of building the release binary")
    add("--dir", type=Path, default=built.ROOT / "target", help="for data (default: target/)")
    return parser.parse_args()


class Comparison:
    """Both sides at one durability."""

    def __init__(self, options: argparse.Namespace, durability: str, scratch: Path) -> None:
        self._options = options
        self._durability = durability
        self._scratch = scratch
        self._report = Report(durability)
        self._binary = (options.binary or built.RELEASE_BINARY).resolve()
        self._ours = {"storage.sync": durability}
        self._theirs = KAFKA_SETTINGS | KAFKA_DURABILITY[durability]

    def run(self) -> Report:
        families = [
            [row for row in family if row.name in self._options.rows]
            for family in (rows.BULK, rows.REQUESTS)
        ]
        if any(families):
            self._measure_loads([family for family in families if family])
        if rows.START.name in self._options.rows:
            for _ in range(self._options.repeats):
                for server in self._new_servers():
                    self._record(server, rows.START, measure.from_start(server))
        self._measure_clusters()
        # Durability has no bearing on the first, and the rest are long, so one stands for both.
        for row, measure_it in (
            (rows.LOCALITY, self._measure_locality),
            (rows.MIRRORING, self._measure_mirroring),
            (rows.FORWARDING, self._measure_forwarding),
            (rows.EDGES, self._measure_edges),
            (rows.OVERLOAD, self._measure_overload),
        ):
            if row.name in self._options.rows and self._durability == self._options.sync[0]:
                measure_it()
        return self._report

    def _new_servers(self) -> Iterator[Server]:
        for kind in self._options.servers:
            directory = Path(tempfile.mkdtemp(prefix=kind, dir=self._scratch))
            if kind == "kafka":
                yield ApacheKafka(directory, self._theirs | KAFKA_FREEZABLE, jvm=KAFKA_JVM)
            else:
                yield Sluicegate(directory, self._ours, binary=self._binary)

    def _new_clusters(
        self, ours: Settings, theirs: Settings, jvm: Sequence[str]
    ) -> Iterator[Cluster]:
        for kind in self._options.servers:
            directory = Path(tempfile.mkdtemp(prefix=kind, dir=self._scratch))
            if kind == "kafka":
                yield KafkaCluster(directory, theirs, jvm=jvm)
            else:
                yield Site(directory, ours, binary=self._binary)

    def _measure_loads(self, families: Sequence[Sequence[Row]]) -> None:
        with ExitStack() as stack:
            servers = [stack.enter_context(server) for server in self._new_servers()]
            for server in servers:
                server.start()
                print(f"{server.name} has process id {server.process.pid}", file=sys.stderr)
                server.pause()
            for family in families:
                for server in servers:
                    self._warm(server, family, self._options.warmup)
                for row in family:
                    self._sample_in_turn(servers, row)
            for server in servers:
                self._record(server, rows.PEAK, measure.peak_memory(server))

    def _measure_clusters(self) -> None:
        replicated = rows.REPLICATED.name in self._options.rows
        # A failover is mostly a timeout, and slow to repeat, so one durability stands for both.
        kills = [
            row
            for row in (rows.FAILOVER, rows.CONTROLLER_FAILOVER) * self._options.kills
            if row.name in self._options.rows and self._durability == self._options.sync[0]
        ]
        if not replicated and not kills:
            return
        with ExitStack() as stack:
            clusters = [
                stack.enter_context(cluster).start()
                for cluster in self._new_clusters(self._ours, self._theirs, KAFKA_JVM)
            ]
            for cluster in clusters:
                self._warm(cluster, [rows.REPLICATED], self._options.site_warmup)
            if replicated:
                self._sample_in_turn(clusters, rows.REPLICATED)
            # Each side is ended after its turn, as 1,000 partitions are a load even when idle.
            for cluster in clusters if kills else []:
                with cluster:
                    for row, sample in failover.samples(cluster, kills):
                        self._record(cluster, row, sample)

    def _measure_locality(self) -> None:
        ours, theirs = {**self._ours, **locality.OURS}, {**self._theirs, **locality.THEIRS}
        for cluster in self._new_clusters(ours, theirs, built.QUICK_JVM):
            with cluster:
                for row, sample in locality.samples(cluster.start(), self._options.repeats):
                    self._record(cluster, row, sample)

    def _sites(self, kind: type[S]) -> S:
        return kind(
            self._scratch,
            self._binary,
            self._ours,
            self._theirs,
            KAFKA_JVM,
            backlog=self._options.backlog * 1000,
            repeats=self._options.repeats,
        )

    def _measure_mirroring(self) -> None:
        options, bench = self._options, self._sites(Mirroring)
        for measured in chain(
            bench.compared(options.servers, options.warmup, options.seconds),
            bench.distant() if "sluicegate" in options.servers else (),
        ):
            self._record(*measured)

    def _measure_forwarding(self) -> None:
        options = self._options
        for measured in self._sites(Forwarding).compared(options.servers, options.warmup):
            self._record(*measured)

    def _measure_edges(self) -> None:
        options, bench = self._options, self._sites(Forwarding)
        if "sluicegate" in options.servers:
            for measured in bench.edges(options.edges, options.edge_seconds, options.seed):
                self._record(*measured)

    def _measure_overload(self) -> None:
        if "sluicegate" in self._options.servers:
            seconds = self._options.overload_seconds
            for measured in overload.samples(self._scratch, self._binary, self._ours, seconds):
                self._record(*measured)

    def _warm(self, server: Service, family: Sequence[Row], seconds: float) -> None:
        """Shares the warm-up among the loads. Without a JIT, a second of each is plenty."""
        share = seconds / len(family)
        with measure.thawed(server):
            for row in family:
                left = share if server.name == ApacheKafka.name else min(share, 1)
                while left > 0:  # A run ends early when it has written its limit.
                    sample = measure.under_load(server, row, max(left, 1))
                    measure.progress(server, f"warming up for {row.name}", sample)
                    left -= sample["seconds"]

    def _sample_in_turn(self, servers: Sequence[Service], row: Row) -> None:
        for _ in range(self._options.repeats):
            for server in servers:
                if self._options.touch:
                    measure.plain_write(self._scratch, self._options.touch)
                with measure.thawed(server):
                    sample = measure.under_load(server, row, self._options.seconds)
                self._record(server, row, sample)

    def _record(self, server: Service, row: Row, sample: measure.Sample) -> None:
        measure.progress(server, row.title, sample)
        self._report.add(server.name, row, sample)


def main() -> None:
    options = parse_arguments()
    if "sluicegate" in options.servers and not options.binary:
        subprocess.run(["cargo", "build", "--release", "--locked"], cwd=built.ROOT, check=True)
    for durability in options.sync:
        with tempfile.TemporaryDirectory(prefix="bench-", dir=options.dir) as scratch:
            report = Comparison(options, durability, Path(scratch)).run()
        print(*report.lines(), "", sep="\n", flush=True)
    if "large" in options.rows:
        time.sleep(IDLE_MEMORY_SECONDS)
        idle, reused = (measure.plain_write(options.dir, 1) for _ in range(2))
        print(
            f"A plain write to the page cache takes {idle:.2f} CPU s per GB into idle memory,"
            f" and {reused:.2f} into memory that was just freed."
        )


if __name__ == "__main__":
    main()
