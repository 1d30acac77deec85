"""Times how long writes stop when one server of a cluster is killed."""

import subprocess
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from confluent_kafka import ElectionType

import measure
import rows
from harness.clusters import Cluster
from harness.topics import Topic, admin
from harness.waiting import PATIENCE, wait_for
from measure import Sample
from rows import Row

SETTLING_SECONDS = 3
"""How long the client writes before each kill."""


def samples(cluster: Cluster, kills: Sequence[Row]) -> Iterator[tuple[Row, Sample]]:
    """Kills a server for each of `kills`, and brings it back before the next."""
    topic = measure.new_topic(cluster, kills[0])
    for number, row in enumerate(kills, start=1):
        _heal(cluster)
        with _writer(topic, row) as write_to_all:
            write_to_all()
            settled = time.monotonic() + SETTLING_SECONDS
            while time.monotonic() < settled:
                usual = write_to_all()
            victim = controller = cluster.controller()
            if row is not rows.CONTROLLER_FAILOVER:
                victim = next(member for member in cluster.awake if member is not controller)
            owned = topic.owners().count(victim.id)

            killed = time.perf_counter()
            victim.kill()
            write_to_all()
            stopped_for = time.perf_counter() - killed
        yield row, {"resume_s": stopped_for, "owned": owned, "usual_round_s": usual}
        if number < len(kills):
            victim.start()


def _heal(cluster: Cluster) -> None:
    """Apache Kafka would take five minutes to give partitions back, so both sides are asked to."""

    def fault_after_election() -> str | None:
        with admin(cluster) as client:
            client.elect_leaders(ElectionType.PREFERRED).result(PATIENCE)
        return next(cluster.faults(), None)

    cluster.wait_until_in_sync()
    wait_for("the preferred replicas", fault_after_election, lambda fault: not fault, pause=1)


@contextmanager
def _writer(topic: Topic, row: Row) -> Iterator[Callable[[], float]]:
    """Yields a function that writes a record to every partition, and returns how long it took."""
    command, pipe = measure.load_command(topic, row.load), subprocess.PIPE
    with (
        ThreadPoolExecutor(1) as reader,
        subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True) as client,
    ):

        def write_to_all() -> float:
            assert client.stdout
            began = time.perf_counter()
            print(file=client.stdin, flush=True)
            if not reader.submit(client.stdout.readline).result(PATIENCE):
                raise RuntimeError("the load generator has failed")
            return time.perf_counter() - began

        try:
            yield write_to_all
        finally:
            client.kill()
