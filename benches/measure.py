"""Takes single samples from a server: under one load, or from its start."""

import json
import os
import re
import subprocess
import sys
import tempfile
import time
import uuid
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from confluent_kafka import KafkaError, KafkaException

from harness import built, wire
from harness.clusters import Cluster, Service
from harness.processes import Daemon
from harness.servers import Server
from harness.topics import Topic
from harness.waiting import PATIENCE, wait_for
from rows import Row

Sample = dict[str, float]
Named = Service | type[Daemon]

LEFTOVER_BYTES = 256 << 20
"""What a deleted topic may leave on disk, in journals and metadata, when the next run starts."""
QUIET_CORES = 0.15
"""More than six idle JVMs use."""


def under_load(server: Service, row: Row, seconds: float) -> Sample:
    """Runs the row's load on a new topic, and leaves neither it nor dirty pages behind."""
    allowance = _disk_use(server.directory) + LEFTOVER_BYTES * len(server.members)
    topic = new_topic(server, row)
    sample = run_load(load_command(topic, row.load), seconds)
    # A replica that has dropped out does less work, which would flatter its side.
    if isinstance(server, Cluster) and (fault := next(server.faults(owners_too=False), None)):
        raise RuntimeError(f"the load has outrun a replica: {fault}")
    try:
        topic.delete()
    except KafkaException as failure:
        # A broker sends the deletion again if its controller changes, as it may on a busy disk.
        if failure.args[0].code() != KafkaError.UNKNOWN_TOPIC_OR_PART:
            raise
    wait_for("the topic's files to go", lambda: _disk_use(server.directory) <= allowance)
    os.sync()
    return sample


def new_topic(server: Service, row: Row) -> Topic:
    topic = Topic(server, f"{row.name}-{uuid.uuid4().hex[:8]}", row.partitions).create()
    if any(len(it.replicas) != len(server.members) for it in topic.placements()):
        raise RuntimeError(f"{topic.name} does not have a replica on every server")
    return topic


def load_command(topic: Topic, load: str, measured: Sequence[Daemon] = ()) -> list[str]:
    """The CPU that it reports is the topic's servers', unless others are `measured`."""
    pids = (str(it.process.pid) for it in measured or topic.server.daemons)
    return [
        str(built.COMPAT / "load"),
        *load.split(),
        f"-bootstrap={topic.server.bootstrap}",
        f"-server-pids={','.join(pids)}",
        f"-replicas={len(topic.server.members)}",
        f"-topic={topic.name}",
        f"-partitions={topic.partitions}",
    ]


def run_load(command: Sequence[str], seconds: float) -> Sample:
    output = subprocess.check_output(
        [*command, f"-duration={seconds}s"], timeout=seconds + PATIENCE
    )
    sample: Sample = json.loads(output)
    return sample


def from_start(server: Server) -> Sample:
    """Starts the server on an empty directory, formatted beforehand if it needs that."""
    command = server.prepare()
    with server:
        launched = time.perf_counter()
        server.launch(command)
        wait_for("the first answer", lambda: wire.answers(server.address), pause=0.001)
        first_answer = time.perf_counter() - launched
        time.sleep(1)
        return {"first_answer_ms": first_answer * 1000, "idle_mib": memory(server, "VmRSS")}


def plain_write(directory: Path, gigabytes: float) -> None:
    """Writes to the page cache. The pages are freed again at once."""
    chunk = bytes(1_000_000)
    with tempfile.TemporaryFile(dir=directory, buffering=0) as file:
        for _ in range(round(gigabytes * 1000)):
            file.write(chunk)


def peak_memory(server: Server) -> Sample:
    return {"peak_mib": memory(server, "VmHWM")}


@contextmanager
def thawed(server: Service) -> Iterator[None]:
    """A cluster is never frozen, as its members would take each other for dead."""
    if isinstance(server, Cluster):
        yield
    else:
        server.resume()
        yield
        server.pause()


def progress(server: Named, what: str, sample: Sample) -> None:
    figures = " ".join(f"{key}={value:.4g}" for key, value in sample.items())
    print(f"{server.name}, {what}: {figures}", file=sys.stderr)


def await_quiet(daemons: Collection[Daemon]) -> None:
    """A JVM goes on compiling after a load, which would be charged to the next sample."""

    def cores_in_use() -> float:
        before = cpu_seconds(daemons)
        time.sleep(0.5)
        return (cpu_seconds(daemons) - before) / 0.5

    wait_for("the servers to rest", cores_in_use, lambda cores: cores < QUIET_CORES, pause=0)


def cpu_seconds(daemons: Collection[Daemon]) -> float:
    """Of all their threads. The clock's id is what clock_getcpuclockid(3) gives on Linux."""
    return sum(time.clock_gettime(~it.process.pid << 3 | 2) for it in daemons)


def memory(server: Server, field: str) -> float:
    """A field of /proc/PID/status, in MiB."""
    status = Path(f"/proc/{server.process.pid}/status").read_text()
    (kib,) = re.findall(rf"^{field}:\s+(\d+) kB", status, re.MULTILINE)
    return int(kib) / 1024


def _disk_use(directory: Path) -> int:
    total = 0
    for parent, _, names in os.walk(directory):
        for name in names:
            with suppress(FileNotFoundError):  # The server is deleting.
                total += Path(parent, name).stat().st_blocks * 512
    return total
