"""Measures Sluicegate at a usual size and at ten times it. docs/scale.md has the method."""

import os
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from statistics import median

import measure
import options
from harness import wire
from harness.clusters import Service, Site
from harness.processes import Daemon
from harness.servers import Server, Sluicegate
from harness.topics import Topic
from harness.waiting import wait_for
from measure import Sample
from report import line, summary, verdict
from rows import Target

TOPIC = "scale"
TOPIC_PARTITIONS = 10
GROUP_PARTITIONS = 1000
"""The same at both sizes, since every member asks for the metadata of them all."""
SETTINGS = {"groups.initial_rebalance_delay": "0s"}

IDLE = "idle, % of a core"
TARGETS = {IDLE: Target(1, absolute=True)}
SETTLING_SECONDS = 65
"""Until the checkpoint that follows the last write."""


class Trial:
    """One case at one size. Its servers and clients last as long as its stack."""

    def __init__(self, stack: ExitStack, scratch: Path, binary: Path) -> None:
        self._stack, self._scratch, self._binary = stack, scratch, binary
        self.sample: Sample = {}
        self.watched: dict[str, Sequence[Daemon]] = {}
        """The processes whose CPU is to be measured while they are idle."""

    def instance(self) -> Sluicegate:
        return self._stack.enter_context(Sluicegate(self._directory(), SETTINGS, 1, self._binary))

    def site(self) -> Site:
        return self._stack.enter_context(Site(self._directory(), SETTINGS, 3, self._binary)).start()

    def load(self, server: Service, load: str, partitions: int, hold: bool = False) -> None:
        """Returns once the work is done. With `hold`, its clients stay."""
        awake = [member for member in server.members.values() if member.awake]
        command = measure.load_command(Topic(server, TOPIC, partitions), load, awake)
        pipe = subprocess.PIPE
        client = subprocess.Popen([*command, f"-hold={hold}"], stdin=pipe, stdout=pipe)
        self._stack.enter_context(client)
        self._stack.callback(client.kill)
        if not (client.stdout and client.stdout.readline()):
            raise RuntimeError(f"the load {load!r} has failed")

    def time(self, what: str, work: Callable[[], object], cpu_of: Sequence[Daemon] = ()) -> None:
        began, before = time.perf_counter(), measure.cpu_seconds(cpu_of)
        work()
        self.sample[f"{what}, s"] = time.perf_counter() - began
        if cpu_of:
            self.sample[f"{what}, CPU s"] = measure.cpu_seconds(cpu_of) - before

    def note_memory(self, *servers: Server) -> None:
        peak = max(measure.memory(server, "VmHWM") for server in servers)
        self.sample["peak memory, MiB"] = peak

    def _directory(self) -> Path:
        return Path(self._stack.enter_context(tempfile.TemporaryDirectory(dir=self._scratch)))


def relaunch(server: Server) -> None:
    server.launch(server.prepare())
    wait_for("the first answer", lambda: wire.answers(server.address), pause=0.001)
    server.awake = True


def fill_partitions(trial: Trial, server: Service, count: int) -> Callable[[], None]:
    """Returns a function that writes to every partition again."""
    topics = f"-count={count // TOPIC_PARTITIONS}"

    def write() -> None:
        trial.load(server, f"write-all {topics}", TOPIC_PARTITIONS)

    create = f"topics {topics}"
    trial.time("create", lambda: trial.load(server, create, TOPIC_PARTITIONS), server.daemons)
    trial.time("first write to each", write, server.daemons)
    trial.time("second write to each", write, server.daemons)
    trial.note_memory(*server.members.values())
    return write


def partitions(trial: Trial, count: int) -> None:
    server = trial.instance().start()
    fill_partitions(trial, server, count)
    trial.time("stop", server.stop)
    trial.time("start", lambda: relaunch(server))
    trial.watched = {IDLE: [server]}


def replicated_partitions(trial: Trial, count: int) -> None:
    site = trial.site()
    write = fill_partitions(trial, site, count)
    trial.sample["metadata, MB"] = (
        site.members[1].directory / "data/site.json"
    ).stat().st_size / 1e6
    victim = site.controller()
    victim.kill()
    trial.time("`kill -9` until all take writes", write)
    victim.start()
    trial.time("its return until all are in sync", site.wait_until_in_sync)
    site.wait_until_healed()
    trial.watched = {IDLE: list(site.members.values()), "etcd idle, % of a core": [site.etcd]}


def connections(trial: Trial, count: int) -> None:
    server = trial.instance().start()
    Topic(server, TOPIC, 12).create()
    load = f"connections -count={count}"
    trial.time("connect and write", lambda: trial.load(server, load, 12, hold=True), [server])
    trial.note_memory(server)
    trial.watched = {IDLE: [server]}


def groups(trial: Trial, count: int) -> None:
    server = trial.instance().start()
    Topic(server, TOPIC, 12).create()
    trial.time(
        "join and commit", lambda: trial.load(server, f"groups -count={count}", 12), [server]
    )
    trial.note_memory(server)
    server.stop()

    def restart() -> None:
        relaunch(server)
        trial.load(server, f"commits -count={count}", 12)

    trial.time("start, and read every commit", restart)
    trial.watched = {IDLE: [server]}


def members(flags: str) -> Callable[[Trial, int], None]:
    def case(trial: Trial, count: int) -> None:
        server = trial.instance().start()
        Topic(server, TOPIC, GROUP_PARTITIONS).create()
        load = f"members -count={count} {flags}"
        trial.time("all get a share", lambda: trial.load(server, load, GROUP_PARTITIONS), [server])
        trial.note_memory(server)

    return case


def mirrors(trial: Trial, count: int) -> None:
    primary, secondary = trial.instance().start(), trial.instance()
    for load in ("topics", "write-all"):
        trial.load(primary, f"{load} -count={count}", 3)
    link = {"name": "all", "filter": f"{TOPIC}.*"}
    secondary.settings["fanout"] = [{"name": "all", "url": str(primary.address), "link": [link]}]
    produced = primary.counter("sluicegate_produced_bytes_total")

    def is_copied() -> bool:
        return secondary.counter("sluicegate_link_bytes_total") >= produced

    secondary.start()
    trial.time("copy them", lambda: wait_for("the copies", is_copied, pause=0.05), [secondary])
    trial.note_memory(secondary)
    trial.watched = {IDLE: [secondary], "its primary idle, % of a core": [primary]}


def stored(trial: Trial, gigabytes: int) -> None:
    server = trial.instance().start()
    Topic(server, TOPIC, 12).create()
    load = f"fill -count={gigabytes * 1_000_000}"
    trial.time("write", lambda: trial.load(server, load, 12), [server])
    trial.note_memory(server)
    server.kill()
    trial.time("restart after `kill -9`", lambda: relaunch(server))
    server.stop()
    trial.time("restart after a stop", lambda: relaunch(server))
    trial.watched = {IDLE: [server]}


@dataclass(frozen=True)
class Case:
    title: str
    usual: int
    run: Callable[[Trial, int], None]

    @property
    def sizes(self) -> tuple[int, int]:
        return self.usual, 10 * self.usual


CASES = {
    "partitions": Case("partitions on one instance", 1000, partitions),
    "site": Case("partitions with three replicas", 1000, replicated_partitions),
    "connections": Case("connections", 1000, connections),
    "groups": Case("groups", 1000, groups),
    "classic": Case("members of a classic group", 100, members("")),
    "consumer": Case("members under KIP-848", 100, members("-server-side")),
    "mirrors": Case("mirrored topics", 100, mirrors),
    "disk": Case("GB on disk", 1, stored),
}

Samples = dict[tuple[Case, str], dict[int, list[float]]]


def watch(trials: Sequence[Trial], seconds: float) -> None:
    """They are all idle, so they can share one window."""
    time.sleep(SETTLING_SECONDS)
    watched = [(it, key, daemons) for it in trials for key, daemons in it.watched.items()]
    before = [measure.cpu_seconds(daemons) for _, _, daemons in watched]
    time.sleep(seconds)
    for (trial, key, daemons), earlier in zip(watched, before, strict=True):
        trial.sample[key] = (measure.cpu_seconds(daemons) - earlier) / seconds * 100


def table(samples: Samples) -> Iterator[str]:
    yield line("", "Usual", "Ten times", "Ratio", "Target")
    yield "|---|--:|--:|--:|---|"
    last = None
    for (case, figure), by_size in sorted(samples.items(), key=lambda it: _place(it[0][0])):
        if case != last:
            yield line("**{:,} and {:,} {}**".format(*case.sizes, case.title), "", "", "", "")
        usual, large = (by_size[size] for size in case.sizes)
        last, ratio = case, median(large) / median(usual)
        target = TARGETS.get(figure)
        judged = verdict(target, median(large), ratio) if target else ""
        yield line(figure, summary(usual), summary(large), summary([ratio]), judged)


def _place(case: Case) -> int:
    return list(CASES.values()).index(case)


def main() -> None:
    parser = options.new_parser("scale", __doc__)
    add = parser.add_argument
    add("--cases", nargs="+", choices=CASES, default=CASES, metavar="CASE", help=", ".join(CASES))
    add("--repeats", type=int, default=3, help="samples of each (default: %(default)s)")
    add("--idle-seconds", type=float, default=60, help="of one sample (default: %(default)s)")
    chosen = parser.parse_args()
    binary, samples = options.binary(chosen), Samples()
    trials: list[tuple[Case, int, Trial]] = []
    with ExitStack() as kept:
        for left in reversed(range(chosen.repeats)):
            for case in (CASES[name] for name in chosen.cases):
                for size in case.sizes:
                    with ExitStack() as stack:
                        trial = Trial(stack if left else kept, chosen.dir, binary)
                        case.run(trial, size)
                    if left:
                        trial.watched.clear()
                    trials.append((case, size, trial))
                    print(f"{size} {case.title}: {trial.sample}", file=sys.stderr)
                    os.sync()
        watch([trial for _, _, trial in trials], chosen.idle_seconds)
    for case, size, trial in trials:
        for figure, value in trial.sample.items():
            samples.setdefault((case, figure), defaultdict(list))[size].append(value)
    print(*table(samples), sep="\n")


if __name__ == "__main__":
    main()
