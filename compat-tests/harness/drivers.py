"""Running drivers: the harness's side of the contract in compat-tests/README.md."""

import json
import subprocess
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import asdict
from typing import Any, Self

from harness.clients import Client
from harness.records import Log, Record, laid_out, numbered
from harness.topics import Topic
from harness.waiting import PATIENCE, wait_for, wait_for_value


class Driver:
    """A driver's process, and the events that it has printed."""

    def __init__(self, client: Client, command: str, topic: Topic, **options: object) -> None:
        options |= {"bootstrap": topic.server.bootstrap, "topic": topic.name}
        self.name = str(options["client_id"])
        self._process = subprocess.Popen(
            [*client.command, command, json.dumps(options)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            encoding="utf-8",
        )
        assert self._process.stdin
        self._input = self._process.stdin
        self._events: list[dict[str, Any]] = []
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()

    def finish(self) -> None:
        """Ends the input, upon which the client must close cleanly."""
        self._input.close()
        self._process.wait(PATIENCE)
        self._reader.join()
        self.check()

    def signal(self, number: int) -> None:
        self._process.send_signal(number)

    def kill(self) -> None:
        self._process.kill()
        self._process.wait()

    def _read(self) -> None:
        assert self._process.stdout
        with self._process.stdout as output:
            for line in output:
                if line.endswith("\n"):  # A kill can cut the last line short.
                    self._events.append(json.loads(line))

    def check(self) -> None:
        if status := self._process.poll():
            raise RuntimeError(f"the driver {self.name} exited with status {status}")

    def _seen(self, name: str) -> list[dict[str, Any]]:
        self.check()
        return [event for event in self._events if event["event"] == name]


class Producer(Driver):
    """Writes numbered records to each partition in turn, idempotently if the client can."""

    def __init__(self, client: Client, topic: Topic, codec: str = "gzip", first: int = 0) -> None:
        super().__init__(client, "produce", topic, client_id=f"{client}-producer", codec=codec)
        self.topic = topic
        self.sent: list[Record] = []
        self._first = first

    @property
    def log(self) -> Log:
        """What the topic should hold, if this is its only producer."""
        return laid_out(self.sent)

    @property
    def acked(self) -> int:
        return sum(event["count"] for event in self._seen("acked"))

    def send(self, count: int) -> None:
        """Hands the client `count` more records, without waiting for the server."""
        first = self._first + len(self.sent)
        burst = [numbered(first + index, self.topic.partitions) for index in range(count)]
        self.sent += burst
        print(json.dumps([asdict(record) for record in burst]), file=self._input, flush=True)

    def flush(self) -> None:
        wait_for_value(f"the count acknowledged to {self.name}", lambda: self.acked, len(self.sent))

    def write(self, count: int) -> None:
        self.send(count)
        self.flush()

    @contextmanager
    def streaming(self) -> Iterator[None]:
        """Keeps writing to every partition while the block runs."""
        done = threading.Event()

        def stream() -> None:
            while not done.is_set():
                self.write(self.topic.partitions)
                time.sleep(0.01)

        with ThreadPoolExecutor() as pool:
            streamer = pool.submit(stream)
            try:
                yield
            finally:
                done.set()
                streamer.result()


class Consumer(Driver):
    """A member of the group that is named after its topic. `name` becomes its client id."""

    def __init__(
        self,
        client: Client,
        topic: Topic,
        name: str,
        *,
        cooperative: bool = False,
        static: bool = False,
        rack: str | None = None,
        ordered_commits: bool = False,
        session_timeout_ms: int = 120_000,
    ) -> None:
        # The default session outlasts PATIENCE, so no expiry can stand in for a member's leaving.
        super().__init__(
            client,
            "consume",
            topic,
            client_id=name,
            group=topic.name,
            cooperative=cooperative,
            instance_id=name if static else None,
            rack=rack,
            ordered_commits=ordered_commits,
            session_timeout_ms=session_timeout_ms,
            interval_ms=200,
        )

    @property
    def log(self) -> Log:
        """What the member has read, in the order of first arrival."""
        return dict(self.sightings)

    @property
    def sightings(self) -> list[tuple[tuple[int, int], Record]]:
        """Each record and its place, as often as the member was given it."""
        return [
            (
                (e["partition"], e["offset"]),
                Record(e["partition"], e["key"], e["value"], e["headers"]),
            )
            for e in self._seen("record")
        ]

    @property
    def errors(self) -> list[str]:
        return [event["message"] for event in self._seen("error")]

    @property
    def revoked(self) -> list[int]:
        return [event["partition"] for event in self._seen("revoked")]


def read_together(members: list[Consumer], expected: Log) -> Log:
    """Waits until the members have reached every place in `expected`; returns what they read."""

    def read() -> Log:
        return {place: record for member in members for place, record in member.log.items()}

    wait_for("no record to be unread", lambda: expected.keys() - read(), lambda unread: not unread)
    return read()
