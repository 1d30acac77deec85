"""What the tests of packaging/ share: other people's programs, and the image's sources."""

import os
import re
import shutil
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path

import pytest

from harness import built
from harness.net import Address, http_get
from harness.processes import Daemon
from harness.waiting import PATIENCE

PACKAGING = built.ROOT / "packaging"

Variables = Mapping[str, str]


def need(*commands: str) -> None:
    for command in commands:
        if not shutil.which(command):
            give_up = pytest.fail if os.environ.get("CI") else pytest.skip
            give_up(f"{command} is not installed; `.ci/run tools` installs it on Debian")


def call(
    *command: object,
    input: str = "",
    variables: Variables | None = None,
    cwd: Path | None = None,
    timeout: float = PATIENCE,
) -> str:
    """Runs a command that must succeed, and returns its output."""
    words = list(map(str, command))
    ended = subprocess.run(
        words,
        input=input,
        env={**os.environ, **(variables or {})},
        cwd=cwd,
        capture_output=True,
        text=True,
        timeout=timeout,
    )
    if ended.returncode:
        raise RuntimeError(f"{words} exited with {ended.returncode}:\n{ended.stdout}{ended.stderr}")
    return ended.stdout


class Packaged(Daemon):
    """An instance that runs by a package's own command and variables, and by no others."""

    name = "Sluicegate"
    clean_exit = 0

    def __init__(
        self, directory: Path, command: Sequence[object], variables: Variables, admin: Address
    ) -> None:
        super().__init__(directory)
        self.variables = variables
        self.admin = admin
        self._command = command

    def prepare(self) -> list[str]:
        variables = [f"{name}={value}" for name, value in self.variables.items()]
        return ["env", "-i", *variables, *map(str, self._command)]

    def serves(self) -> bool:
        return http_get(self.admin, "/health") is not None


def produce(binary: Path, address: Address, topic: str, text: str) -> None:
    call(binary, "topic", "produce", topic, f"--bootstrap={address}", input=text)


def consume(binary: Path, address: Address, topic: str) -> str:
    return call(binary, "topic", "consume", topic, "--to-end", f"--bootstrap={address}")


def dockerfile() -> list[tuple[str, str]]:
    """Each instruction, with its argument."""
    text = (PACKAGING / "docker/Dockerfile").read_text().replace("\\\n", "")
    return re.findall(r"(?m)^([A-Z]+) (.*)", text)


def copy_build_stage(directory: Path) -> str:
    """Copies what the Dockerfile's first stage does, and returns the command that it runs then."""
    for instruction, argument in dockerfile():
        if instruction == "RUN":
            return argument
        if instruction == "COPY":
            *sources, target = argument.split()
            (directory / target).mkdir(parents=True, exist_ok=True)
            for source in (built.ROOT / it for it in sources):
                if source.is_dir():
                    shutil.copytree(source, directory / target, dirs_exist_ok=True)
                else:
                    shutil.copy(source, directory / target)
    raise RuntimeError("the Dockerfile runs nothing")
