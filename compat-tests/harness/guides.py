"""Runs a page of docs/guides/ as a reader would, and checks what it says that they will see.

The convention:

- Each `sh` block is run as written, in order, by one bash with -e and pipefail, in an empty
  directory and with nothing on standard input. Blocks of other languages are only for reading.
- A `text` block is all that the `sh` block before it prints, errors included. In it `...` stands
  for any part of a line or, on a line of its own, for any number of lines. Blank lines and the
  width of a gap do not count. What a block with no `text` prints is not checked.
- A block that opens with `sh fails` holds one command, which must fail.
- A block that opens with `sh repeat` only looks, as at a status that lags. It is run until it
  succeeds and prints its `text`. A wait that later steps need belongs in the guide itself.
- The guide stops what it starts. Whatever is still running fails it, and is killed.

Each guide has a network namespace of its own, so it may use any port of loopback. Its PATH has
`sluicegate`, and `etcd` and Apache Kafka's `kafka-*.sh` if it names them.
"""

import os
import re
import select
import shlex
import signal
import subprocess
import sys
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from harness import built
from harness.tools import MAIN_CLASSES
from harness.waiting import PATIENCE, wait_for

GUIDES = sorted((built.ROOT / "docs/guides").glob("*.md"))

_BLOCK = re.compile(r"^( *)```([^\n]*)\n(.*?)^\1```$", re.MULTILINE | re.DOTALL)
_KAFKA_SCRIPTS = MAIN_CLASSES | {
    "server-start": "kafka.Kafka",
    "storage": "kafka.tools.StorageTool",
}

_UNSHARE = ["unshare", "--net", *(["--map-root-user"] if os.geteuid() else [])]
# `ip link set lo up`, which not every machine has: SIOCSIFFLAGS with IFF_UP.
_RAISE_LOOPBACK = """
import fcntl, socket, struct
fcntl.ioctl(socket.socket(), 0x8914, struct.pack("16sh22x", b"lo", 1))
"""


class GuideError(AssertionError):
    pass


@dataclass(frozen=True)
class Step:
    place: str
    manner: str
    """`fails`, `repeat` or nothing."""
    script: str
    shown: str | None = None

    def fault(self, status: int, printed: str) -> str | None:
        if bool(status) != (self.manner == "fails"):
            return f"ended with status {status}"
        if self.shown is not None and not matches(self.shown, printed):
            return f"should print\n{self.shown}"
        return None


def read_steps(guide: Path) -> list[Step]:
    page = guide.read_text()
    steps: list[Step] = []
    for block in _BLOCK.finditer(page):
        indent, opening, body = block.groups()
        body = re.sub(f"(?m)^{indent}", "", body)
        place = f"{guide.name}:{len(page[: block.end(2)].splitlines())}"
        match opening.split():
            case ["sh", *manner] if manner in ([], ["fails"], ["repeat"]):
                steps.append(Step(place, "".join(manner), body))
            case ["text"] if steps and steps[-1].shown is None:
                steps[-1] = replace(steps[-1], shown=body)
            case ["sh" | "text", *_]:
                raise GuideError(f"{place}: this `{opening}` block would not be checked")
    if all(step.shown is None for step in steps):
        raise GuideError(f"{guide.name} shows no output to check")
    return steps


def _lines(text: str) -> list[str]:
    return [" ".join(line.split()) for line in text.splitlines() if line.strip()]


def matches(shown: str, printed: str) -> bool:
    pattern = "".join(
        r"(?:.*\n)*" if line == "..." else ".*".join(map(re.escape, line.split("..."))) + r"\n"
        for line in _lines(shown)
    )
    return bool(re.fullmatch(pattern, "".join(f"{line}\n" for line in _lines(printed))))


def needs(steps: list[Step]) -> set[str]:
    """The fixtures that vouch for the programs which the steps name."""
    programs = {"etcd": r"^\s*etcd ", "jars": r"\bkafka-[a-z-]+\.sh"}
    script = "".join(step.script for step in steps)
    return {name for name, call in programs.items() if re.search(call, script, re.MULTILINE)}


def can_isolate() -> bool:
    with suppress(FileNotFoundError):
        return subprocess.run([*_UNSHARE, "true"], check=False).returncode == 0
    return False


def _install_programs(directory: Path) -> None:
    directory.mkdir()
    (directory / "sluicegate").symlink_to(built.DEBUG_BINARY)
    (directory / "etcd").symlink_to(built.ETCD)
    for name, main_class in _KAFKA_SCRIPTS.items():
        script = directory / f"kafka-{name}.sh"
        java = shlex.join(built.short_lived_java(main_class))
        script.write_text(f'#!/bin/sh\nexec {java} "$@"\n')
        script.chmod(0o755)


def running_in_session(leader: int) -> dict[int, str]:
    """The names of the live processes that descend from a session's leader, by their ids."""
    found = {}
    for file in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError):
            head, _, tail = file.read_text().rpartition(") ")
            pid, _, name = head.partition(" (")
            state, _, _, session, *_ = tail.split()
            if int(session) == leader != int(pid) and state != "Z":
                found[int(pid)] = name
    return found


class Shell:
    """One bash, in a session and a network namespace of its own, that is fed a step at a time."""

    def __init__(self, directory: Path) -> None:
        self.home = directory / "guide"
        self.home.mkdir()
        self._scratch = directory
        self._runs = 0
        _install_programs(directory / "bin")
        variables = {k: v for k, v in os.environ.items() if not k.startswith("SLUICEGATE")}
        self._bash = subprocess.Popen(
            [*_UNSHARE, "bash", "-eo", "pipefail"],
            cwd=self.home,
            env=variables | {"PATH": f"{directory / 'bin'}:{os.environ['PATH']}"},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            bufsize=0,
            start_new_session=True,
        )
        self._send(shlex.join([sys.executable, "-Sc", _RAISE_LOOPBACK]))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with self._bash, suppress(ProcessLookupError):
            os.killpg(self._bash.pid, signal.SIGKILL)
        # `timeout`, for one, leaves the process group.
        for pid in self.left_running():
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)

    def left_running(self) -> dict[int, str]:
        return running_in_session(self._bash.pid)

    def take(self, step: Step) -> None:
        status, printed = self._run(step)
        if step.manner == "repeat":

            def is_right() -> bool:
                nonlocal status, printed
                status, printed = self._run(step)
                return not step.fault(status, printed)

            with suppress(TimeoutError):
                if step.fault(status, printed):
                    wait_for(step.place, is_right, pause=0.3)
        if fault := step.fault(status, printed):
            raise GuideError(f"{step.place}:\n{step.script}\n{fault}\nIt printed\n{printed}")

    def _send(self, line: str) -> None:
        assert self._bash.stdin
        self._bash.stdin.write(f"{line}\n".encode())

    def _run(self, step: Step) -> tuple[int, str]:
        self._runs += 1
        script, output = (self._scratch / f"step-{self._runs}.{end}" for end in ("sh", "out"))
        script.write_text(step.script)
        command = f"source {shlex.quote(str(script))}"
        redirect = f"</dev/null &>{shlex.quote(str(output))}"
        if step.manner:
            # A subshell, so that -e ends the block and not the guide.
            self._send(f"set +e; (set -e; {command}) {redirect}; echo $?; set -e")
        else:
            self._send(f"{command} {redirect}; echo $?")
        assert self._bash.stdout
        if not select.select([self._bash.stdout], [], [], PATIENCE)[0]:
            raise GuideError(f"{step.place}:\n{step.script}\nhangs after\n{output.read_text()}")
        if status := self._bash.stdout.readline():
            return int(status), output.read_text()
        raise GuideError(
            f"{step.place}:\n{step.script}\nended the shell with status {self._bash.wait()}\n"
            f"It printed\n{output.read_text()}"
        )


def follow(steps: list[Step], directory: Path) -> None:
    """Takes every step. A failure shows the ends of the guide's `*.log` files."""
    with Shell(directory) as shell:
        try:
            for step in steps:
                shell.take(step)
            if left := shell.left_running():
                raise GuideError(f"the guide leaves these running: {left}")
        except GuideError:
            for log in sorted(shell.home.glob("*.log")):
                for line in log.read_text(errors="replace").splitlines()[-40:]:
                    print(f"[{log.name}] {line}", file=sys.stderr)
            raise
