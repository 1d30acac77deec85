"""Measures Sluicegate beside Apache Kafka. Tables go to standard output, progress to error."""

import argparse
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from itertools import chain
from pathlib import Path
from typing import TypeVar

import bare
import failover
import locality
import measure
import options
import overload
import rows
from forwarding import Forwarding
from harness import built
from harness.clusters import Cluster, KafkaCluster, Service, Site
from harness.servers import ApacheKafka, NewestKafka, Server, Settings, Sluicegate
from mirroring import Mirroring, Sites
from report import Report
from rows import Row

KAFKAS = {"kafka": ApacheKafka, "newest": NewestKafka}
SERVERS = ("kafka", "sluicegate", "newest", "bare")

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


def parse_arguments() -> argparse.Namespace:
    parser = options.new_parser("", __doc__)
    add = parser.add_argument
    names = [row.name for row in rows.SELECTABLE]
    add("--rows", nargs="+", choices=names, default=names, metavar="ROW", help=", ".join(names))
    add("--servers", nargs="+", choices=SERVERS, default=SERVERS, help="default: all")
    add("--sync", nargs="+", choices=rows.DURABILITIES, default=rows.DURABILITIES, help="likewise")
    add("--repeats", type=int, default=5, help="samples of each row (default: %(default)s)")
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
    return parser.parse_args()


class Comparison:
    """Both sides at one durability."""

    def __init__(self, chosen: argparse.Namespace, durability: str, scratch: Path) -> None:
        self._options = chosen
        self._durability = durability
        self._scratch = scratch
        self._report = Report(durability)
        self._binary = chosen.binary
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
            if kind in KAFKAS:
                yield KAFKAS[kind](directory, self._theirs | KAFKA_FREEZABLE, jvm=KAFKA_JVM)
            elif kind == "sluicegate":
                yield Sluicegate(directory, self._ours, binary=self._binary)

    def _new_clusters(
        self, ours: Settings, theirs: Settings, jvm: Sequence[str]
    ) -> Iterator[Cluster]:
        for kind in self._options.servers:
            directory = Path(tempfile.mkdtemp(prefix=kind, dir=self._scratch))
            if kind in KAFKAS:
                yield KafkaCluster(directory, theirs, jvm=jvm, release=KAFKAS[kind])
            elif kind == "sluicegate":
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
            if self._durability == "interval" and "sluicegate" in self._options.servers:
                self._sample_with_only_ours_syncing(servers)

    def _sample_with_only_ours_syncing(self, warm: Sequence[Server]) -> None:
        directory = Path(tempfile.mkdtemp(dir=self._scratch))
        with Sluicegate(directory, {"storage.sync": "always"}, binary=self._binary) as ours:
            ours.start().pause()
            servers = [ours if isinstance(server, Sluicegate) else server for server in warm]
            for row in (row for row in rows.CROWDS if row.name in self._options.rows):
                self._warm(ours, [row], 1)
                self._sample_in_turn(servers, rows.only_ours_syncing(row))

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
        chosen, bench = self._options, self._sites(Mirroring)
        for measured in chain(
            bench.compared(chosen.servers, chosen.warmup, chosen.seconds),
            bench.distant() if "sluicegate" in chosen.servers else (),
        ):
            self._record(*measured)

    def _measure_forwarding(self) -> None:
        chosen = self._options
        for measured in self._sites(Forwarding).compared(chosen.servers, chosen.warmup):
            self._record(*measured)

    def _measure_edges(self) -> None:
        chosen, bench = self._options, self._sites(Forwarding)
        if "sluicegate" in chosen.servers:
            for measured in bench.edges(chosen.edges, chosen.edge_seconds, chosen.seed):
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
                left = min(share, 1) if server.name == Sluicegate.name else share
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
            if row.bare_load and "bare" in self._options.servers:
                sample = bare.sample(self._scratch, row, self._durability, self._options.seconds)
                self._record(bare.BareLoop, row, sample)

    def _record(self, server: measure.Named, row: Row, sample: measure.Sample) -> None:
        measure.progress(server, row.title, sample)
        self._report.add(server.name, row, sample)


def main() -> None:
    chosen = parse_arguments()
    if "sluicegate" in chosen.servers:
        chosen.binary = options.binary(chosen)
    for durability in chosen.sync:
        with tempfile.TemporaryDirectory(prefix="bench-", dir=chosen.dir) as scratch:
            report = Comparison(chosen, durability, Path(scratch)).run()
        print(*report.lines(), "", sep="\n", flush=True)


if __name__ == "__main__":
    main()
