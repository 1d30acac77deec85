"""Measures forwards: one beside MirrorMaker 2, and many that feed a hub through cuts."""

from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path

import measure
import rows
from harness.net import Address, free_address
from harness.servers import Server, Settings, Sluicegate
from harness.topics import Topic
from mirroring import Route, Samples, Sites
from rows import Row


@dataclass(frozen=True)
class ForwardRoute(Route):
    """The copier is the primary, whose forward publishes to the secondary."""

    primary: Sluicegate

    def start(self, loads: Sequence[Row]) -> None:
        """A forward would create a topic only for its first record."""
        for row in loads:
            replace(self.topic(row), server=self.secondary).create()
        super().start(loads)

    @property
    def _brake(self) -> str:
        return f"-admin={self.primary.admin}"


class Edge(Sluicegate):
    """Its forward's target comes from the environment, so that all can have the same config."""

    def __init__(self, directory: Path, settings: Settings, binary: Path) -> None:
        super().__init__(directory, settings, binary=binary)
        self.near_end, self.far_end = free_address(), free_address()
        """Of its line: a listener of the hub, and what that advertises."""

    def prepare(self) -> list[str]:
        return ["env", f"SLUICEGATE_FORWARD__TARGET={self.far_end}", *super().prepare()]


class Forwarding(Sites):
    def compared(self, servers: Sequence[str], warmup: float) -> Samples:
        """MirrorMaker 2 and a forward, in turn, into one Apache Kafka."""
        row = rows.FORWARDING
        with ExitStack() as stack:
            target = self._kafka(stack).start()
            routes = []
            if "kafka" in servers:
                routes.append(self._mirror_maker(stack, self._kafka(stack).start(), target))
            if "sluicegate" in servers:
                routes.append(self._forward(stack, target))
            for route in routes:
                route.start([row])
            # The forward too, as it alone warms the target's code for transactions.
            for route in routes:
                self._warm(route, row, warmup, 0)
            for route in routes * self.repeats:
                # The source's name is that of the column.
                yield route.primary, row, route.run(row, self.backlog)

    def edges(self, count: int, seconds: float, seed: int) -> Samples:
        """Only the forwards take the lines, which are part of the load generator."""
        row = rows.EDGES
        settings = {**self.ours, "forward": [{"name": "to-hub", "filter": row.name}]}
        with ExitStack() as stack:
            hub = self._sluicegate(stack)
            edges = [
                stack.enter_context(Edge(self._directory(stack), settings, self.binary))
                for _ in range(count)
            ]
            hub.settings["listener"] = [{"bind": str(hub.address)}] + [
                {"name": f"line-{number}", "bind": str(it.near_end), "advertise": str(it.far_end)}
                for number, it in enumerate(edges)
            ]
            for server in (hub, *edges):
                Topic(server.start(), row.name, row.partitions).create()
            command = [
                *measure.load_command(Topic(hub, row.name, row.partitions), row.load),
                f"-edges={_listed(edge.address for edge in edges)}",
                f"-listen={_listed(edge.far_end for edge in edges)}",
                f"-near-ends={_listed(edge.near_end for edge in edges)}",
                f"-seed={seed}",
            ]
            sample = measure.run_load(command, seconds)
            yield hub, replace(row, title=f"{row.title} of {count} edges"), sample

    def _forward(self, stack: ExitStack, target: Server) -> Route:
        source = self._sluicegate(stack)
        forward = {"name": "bench", "target": target.bootstrap, "filter": "forward.*"}
        source.settings["forward"] = [forward]
        return ForwardRoute(source.start(), target, source, "forward")


def _listed(addresses: Iterable[Address]) -> str:
    return ",".join(map(str, addresses))
