"""Counts the instructions that the server runs for a request, and fails if one is over its bound.
It needs Valgrind. A busy machine hardly changes the counts."""

import re
import subprocess
import sys
import tempfile
from pathlib import Path

import measure
import options
from harness.servers import Sluicegate
from harness.topics import Topic
from report import line

REQUESTS = 2000

BOUNDS = {
    ("Produce", "One record of 100 bytes", 100): 1,
    ("Fetch", "One record of 100 bytes", 100): 1,
    ("Produce", "100 records of 1,000 bytes", 100_000): 1,
    ("Fetch", "100 records of 1,000 bytes", 100_000): 1,
}
"""A tenth above the counts on x86-64, so that another compiler or C library still passes."""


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


def main() -> None:
    chosen = options.new_parser("instructions", __doc__).parse_args()
    binary, is_over = options.binary(chosen), False
    print(line("Request", "Its batch", "Instructions", "Bound"), "|---|---|--:|---|", sep="\n")
    with (
        tempfile.TemporaryDirectory(dir=chosen.dir) as scratch,
        Counted(Path(scratch), {}, binary=binary) as server,
    ):
        server.start()
        for (request, batch, size), bound in BOUNDS.items():
            topic = Topic(server, f"of-{size}")
            if request == "Produce":
                topic.create()
            load = f"counted-{request.lower()} -count={REQUESTS} -batch-bytes={size}"
            server.take_count()
            measure.run_load(measure.load_command(topic, load), 0)
            count = server.take_count() // REQUESTS
            is_over |= count > bound
            judged = f"{bound:,}: {'**over**' if count > bound else 'met'}"
            print(line(request, batch, f"{count:,}", judged), flush=True)
    sys.exit(is_over)


if __name__ == "__main__":
    main()
