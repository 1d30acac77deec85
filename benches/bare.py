"""The machine's own limit for a row: a loop that makes only the system calls that it needs."""

import os
import socket
import tempfile
from contextlib import suppress
from pathlib import Path

import measure
from harness import built
from harness.processes import Daemon
from measure import Sample
from rows import Row


class BareLoop(Daemon):
    name = "Bare loop"

    def __init__(self, directory: Path, flags: list[str]) -> None:
        super().__init__(directory)
        self._flags = flags

    def prepare(self) -> list[str]:
        return [str(built.COMPAT / "load"), "bare-server", f"-listen={self.address}", *self._flags]

    def serves(self) -> bool:
        with suppress(ConnectionError), socket.create_connection(self.address):
            return True
        return False


def sample(scratch: Path, row: Row, durability: str, seconds: float) -> Sample:
    load, *flags = row.bare_load.split()
    flags += [f"-partitions={row.partitions}", f"-sync={durability == 'always'}"]
    with (
        tempfile.TemporaryDirectory(dir=scratch) as directory,
        BareLoop(Path(directory), flags) as server,
    ):
        server.start()
        where = [f"-bootstrap={server.address}", f"-server-pids={server.process.pid}"]
        found = measure.run_load([str(built.COMPAT / "load"), load, *flags, *where], seconds)
    os.sync()
    return found
