"""Counts the instructions that the server runs for a request, and fails if one is over its bound.
It needs Valgrind. A busy machine hardly changes the counts."""

import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import measure
import options
from harness.servers import Sluicegate
from harness.topics import Topic
from report import line

REQUESTS = 1000
"""Few enough that no checkpoint comes, so every fetch is of what was just appended."""

BATCHES = {100: "One record of 100 bytes", 200_000: "200 records of 1,000 bytes"}
BOUNDS = {
    ("produce", 100): 24_000,
    ("fetch", 100): 43_000,
    ("produce", 200_000): 195_000,
    ("fetch", 200_000): 44_000,
}
"""About a tenth above the counts on x86-64, so that another compiler or C library still passes."""


class Counted(Sluicegate):
    """Under Callgrind."""

    def prepare(self) -> list[str]:
        tool = ["valgrind", "--quiet", "--tool=callgrind", "--callgrind-out-file=counts"]
        return [*tool, *super().prepare()]

    def take_count(self) -> int:
        """The instructions of all threads since the last call."""
        command = ["callgrind_control", "--dump", str(self.process.pid)]
        subprocess.run(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, check=True)
        (dump,) = self.directory.glob("counts.*")
        (total,) = re.findall(r"^totals: (\d+)", dump.read_text(), re.MULTILINE)
        dump.unlink()
        return int(total)


def counts(scratch: Path, binary: Path, size: int) -> Iterator[tuple[str, int]]:
    with (
        tempfile.TemporaryDirectory(dir=scratch) as directory,
        Counted(Path(directory), {}, binary=binary) as server,
    ):
        topic = Topic(server.start(), "counted").create()
        server.take_count()
        for request in ("produce", "fetch"):
            load = f"counted-{request} -count={REQUESTS} -batch-bytes={size}"
            measure.run_load(measure.load_command(topic, load), 0)
            yield request, server.take_count() // REQUESTS


def main() -> None:
    chosen = options.new_parser("instructions", __doc__).parse_args()
    binary, is_over = options.binary(chosen), False
    print(line("Request", "Its batch", "Instructions", "Bound"), "|---|---|--:|---|", sep="\n")
    for size, batch in BATCHES.items():
        for request, count in counts(chosen.dir, binary, size):
            bound = BOUNDS[request, size]
            is_over |= count > bound
            judged = f"{bound:,}: {'**over**' if count > bound else 'met'}"
            print(line(request.title(), batch, f"{count:,}", judged), flush=True)
    sys.exit(is_over)


if __name__ == "__main__":
    main()
