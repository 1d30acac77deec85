"""Has clients and topics come and go on a site of three and a secondary, and fails if memory,
descriptors or files keep growing. docs/scale.md has the method."""

import json
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, suppress
from pathlib import Path
from statistics import median

import measure
import options
from harness.clusters import Site
from harness.servers import Server, Sluicegate
from harness.topics import Topic
from measure import Sample
from report import line, summary

SAMPLES = 240
QUARTERS = 4
GROWTH = 1.1
"""From the second quarter's median to the last's. The first is for warming up."""

SETTINGS = {"groups.initial_rebalance_delay": "0s"}
RETENTION = {"retention.bytes": str(16 << 20), "segment.bytes": str(4 << 20)}
LINK = {"name": "all", "filter": "soak*", "delete_with_source": True}


def look(server: Server) -> Sample:
    process = Path(f"/proc/{server.process.pid}")
    while True:
        with suppress(FileNotFoundError):  # The server is deleting.
            return {
                "heap and stacks, MiB": measure.memory(server, "RssAnon"),
                "descriptors": len(list((process / "fd").iterdir())),
                "files": len(list((server.directory / "data").rglob("*"))),
            }


def watch(servers: Mapping[str, Server], seconds: float) -> dict[str, list[float]]:
    history, began = defaultdict(list), time.monotonic()
    for number in range(1, SAMPLES + 1):
        time.sleep(max(0, began + seconds * number / SAMPLES - time.monotonic()))
        for name, server in servers.items():
            sample = look(server)
            measure.progress(server, name, sample)
            for figure, value in sample.items():
                history[f"{name}: {figure}"].append(value)
    return history


def quarters(values: list[float]) -> Iterator[float]:
    size = len(values) // QUARTERS
    return (median(values[first : first + size]) for first in range(0, len(values), size))


def main() -> None:
    parser = options.new_parser("soak", __doc__)
    parser.add_argument("--minutes", type=float, default=60, help="default: %(default)s")
    chosen = parser.parse_args()
    binary, seconds = options.binary(chosen), chosen.minutes * 60
    with ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=chosen.dir)))
        site = stack.enter_context(Site(scratch, SETTINGS, binary=binary)).start()
        fanouts = [{"name": "all", "url": site.bootstrap, "link": [LINK]}]
        secondary = Sluicegate(scratch / "secondary", {"fanout": fanouts}, binary=binary)
        stack.enter_context(secondary).start()
        stream = Topic(site, "soak", 3).create(RETENTION)
        command = measure.load_command(stream, f"churn -duration={seconds}s")
        load = stack.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE))
        stack.callback(load.kill)
        servers = {f"Instance {id}": member for id, member in site.members.items()}
        history = watch({**servers, "The secondary": secondary}, seconds)
        if load.wait():
            sys.exit("error: the load has failed")
        done = json.loads(load.communicate()[0])
    print(
        line("Median of each quarter", "1", "2", "3", "4", ""),
        "|---|--:|--:|--:|--:|---|",
        sep="\n",
    )
    growing = False
    for figure, values in history.items():
        medians = list(quarters(values))
        grows = medians[-1] > GROWTH * medians[1]
        growing |= grows
        print(line(figure, *(summary([it]) for it in medians), "**grows**" if grows else "flat"))
    print(
        "\n{rounds:,} topics and groups came and went, beside {streamed:,} records.".format(**done)
    )
    sys.exit(growing)


if __name__ == "__main__":
    main()
