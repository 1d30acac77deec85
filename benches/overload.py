"""Floods one instance whose consumers have stopped reading, and watches its memory."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import measure
import rows
from harness.servers import Server, Settings, Sluicegate
from harness.topics import Topic
from measure import Sample
from rows import Row

LIMITS_MIB = ((256, 100), (64, 16))
"""Pairs of `flow.memory` and `listener.max_request_size`. The first has the defaults."""

# The disk holds about 0.6 GB, and what is written between two cleanups.
CLEANUP = {"storage.cleanup_interval": "1s"}
RETENTION = {"retention.bytes": str(32 << 20), "segment.bytes": str(16 << 20)}


def samples(
    scratch: Path, binary: Path, ours: Settings, seconds: float
) -> Iterator[tuple[Server, Row, Sample]]:
    """One for each of the limits, on a new instance."""
    for memory_mib, request_mib in LIMITS_MIB:
        row = rows.overload(memory_mib)
        settings = {**ours, **CLEANUP, "flow.memory": f"{memory_mib}MiB"}
        with (
            tempfile.TemporaryDirectory(dir=scratch) as directory,
            Sluicegate(Path(directory), settings, binary=binary) as server,
        ):
            listener = {"bind": str(server.address), "max_request_size": f"{request_mib}MiB"}
            server.settings["listener"] = [listener]
            flooded = Topic(server.start(), row.name, row.partitions).create(RETENTION)
            light = Topic(server, "light").create()
            command = [*measure.load_command(flooded, row.load), f"-light-topic={light.name}"]
            yield server, row, measure.run_load(command, seconds) | measure.peak_memory(server)
