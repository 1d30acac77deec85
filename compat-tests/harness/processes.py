"""A long-running child process, and what a test can do to it.

It keeps its address and its directory across restarts. It logs to our standard error, under its
name, which pytest shows when a test fails.
"""

import os
import shutil
import signal
import subprocess
import threading
from abc import ABC, abstractmethod
from pathlib import Path
from typing import IO, ClassVar, Self

from harness.net import free_address
from harness.waiting import PATIENCE, wait_for


class Daemon(ABC):
    name: ClassVar[str]
    clean_exit: ClassVar[int]
    """The exit status after SIGTERM."""

    def __init__(self, directory: Path) -> None:
        directory.mkdir(exist_ok=True)
        self.directory = directory
        self.address = free_address()
        self.awake = False
        """Whether it has served since its last start, and is not paused."""
        self._process: subprocess.Popen[bytes] | None = None

    def __str__(self) -> str:
        return self.name

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        """Kills the process if it was left running."""
        if self._process:
            self.kill()

    @property
    def process(self) -> subprocess.Popen[bytes]:
        """The live process. One that has died by itself is an error."""
        if not self._process:
            raise RuntimeError(f"{self} is not started")
        if (status := self._process.poll()) is not None:
            raise RuntimeError(f"{self} exited by itself with status {status}")
        return self._process

    @abstractmethod
    def prepare(self) -> list[str]:
        """Writes what the process needs into its directory, and returns its command."""

    @abstractmethod
    def serves(self) -> bool: ...

    def launch(self, command: list[str]) -> None:
        self._process = subprocess.Popen(
            command,
            cwd=self.directory,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
        )
        threading.Thread(target=self._pass_on, args=(self._process.stdout,), daemon=True).start()

    def wait_until_serving(self) -> None:
        wait_for(f"{self} to serve", lambda: self.process and self.serves())
        self.awake = True

    def start(self) -> Self:
        self.launch(self.prepare())
        self.wait_until_serving()
        return self

    def stop(self) -> None:
        """SIGTERM, which must end the process cleanly."""
        if (status := self._end(signal.SIGTERM)) != self.clean_exit:
            raise RuntimeError(f"{self} exited with status {status} after SIGTERM")

    def kill(self) -> None:
        """SIGKILL. The page cache survives it, so this is no test of power loss."""
        self._end(signal.SIGKILL)

    def pause(self) -> None:
        self.awake = False
        self.process.send_signal(signal.SIGSTOP)

    def resume(self) -> None:
        self.process.send_signal(signal.SIGCONT)
        self.awake = True

    def wipe(self) -> None:
        """Replaces the disk of a process that has ended."""
        shutil.rmtree(self.directory / "data")

    def _end(self, how: signal.Signals) -> int:
        process = self.process
        self.awake = False
        process.send_signal(how)
        status = process.wait(PATIENCE)
        self._process = None
        return status

    def _pass_on(self, log: IO[bytes]) -> None:
        with log:
            for line in log:
                os.write(2, f"[{self}] ".encode() + line)
