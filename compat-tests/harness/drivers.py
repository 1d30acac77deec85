"""Running drivers: the harness's side of the contract in compat-tests/README.md."""

import json
import subprocess
import threading
import time
from contextlib import AbstractContextManager, suppress
from dataclasses import asdict
from typing import Any, NamedTuple, Self

from harness.clients import Client
from harness.logins import Login
from harness.records import Log, Record, laid_out, numbered
from harness.topics import Topic
from harness.waiting import PATIENCE, repeating, wait_for, wait_for_value


class DriverFailed(RuntimeError):
    """The client gave its application an error that it does not retry."""


class Driver:
    """A driver's process, and the events that it has printed."""

    def __init__(
        self, client: Client, command: str, topic: Topic, bootstrap: str | None, **options: object
    ) -> None:
        options |= {"bootstrap": bootstrap or topic.server.bootstrap, "topic": topic.name}
        options |= client.options
        self.topic = topic
        self.name = str(options["client_id"])
        self._process = subprocess.Popen(
            [*client.command, command, json.dumps(options, default=asdict)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            encoding="utf-8",
        )
        assert self._process.stdin
        self._input = self._process.stdin
        self._events: list[dict[str, Any]] = []
        self._killed_at_us: int | None = None
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()

    @property
    def printed(self) -> list[dict[str, Any]]:
        """Every event but the errors, even if the driver has failed."""
        return [event for event in self._events if event["event"] != "error"]

    def finish(self) -> None:
        """Ends the input, upon which the client must close cleanly."""
        self._input.close()
        self._process.wait(PATIENCE)
        self._reader.join()
        self.check()

    def signal(self, number: int) -> None:
        self._process.send_signal(number)

    def kill(self) -> None:
        """What the driver printed until now can still be read."""
        if self._process.poll() is None:
            self._process.kill()
            self._process.wait()
            self._killed_at_us = time.time_ns() // 1000
        self._reader.join()
        with suppress(BrokenPipeError):
            self._input.close()

    def _read(self) -> None:
        assert self._process.stdout
        with self._process.stdout as output:
            for line in output:
                if line.endswith("\n"):  # A kill can cut the last line short.
                    self._events.append(json.loads(line))

    def check(self) -> None:
        if not self._killed_at_us and (status := self._process.poll()):
            raise DriverFailed(f"the driver {self.name} exited with status {status}")

    def _seen(self, *names: str) -> list[dict[str, Any]]:
        self.check()
        return [event for event in self._events if event["event"] in names]


class Producer(Driver):
    """Writes numbered records to each partition in turn, idempotently if the client can."""

    def __init__(
        self,
        client: Client,
        topic: Topic,
        codec: str = "gzip",
        first: int = 0,
        *,
        name: str | None = None,
        bootstrap: str | None = None,
        login: Login | None = None,
        outlive_errors: bool = False,
    ) -> None:
        name = name or f"{client}-producer"
        super().__init__(
            client,
            "produce",
            topic,
            bootstrap,
            client_id=name,
            login=login,
            codec=codec,
            outlive_errors=outlive_errors,
        )
        self.sent: list[Record] = []
        self._first = first

    @property
    def log(self) -> Log:
        """What the topic should hold, if this is its only producer."""
        return laid_out(self.sent)

    @property
    def acked(self) -> int:
        return sum(event["count"] for event in self._seen("acked"))

    @property
    def acknowledged(self) -> list[Record]:
        """Those that the client has reported as stored, even if it has failed since."""
        return self.sent[: sum(event["count"] for event in self.printed)]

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

    def attempt(self, count: int) -> list[str]:
        """Writes under `outlive_errors`. Records that fail leave `sent`; returns their errors."""
        self.flush()
        start, bursts, known = len(self.sent), len(self._seen("acked")), len(self._seen("error"))
        self.send(count)
        wait_for(f"{self.name} to be answered", lambda: len(self._seen("acked")) > bursts)
        errors = self._seen("error")[known:]
        for index in sorted((error["index"] for error in errors), reverse=True):
            del self.sent[start + index]
        self._first += len(errors)  # No later record looks like one that failed.
        return [error["message"] for error in errors]

    def streaming(self) -> AbstractContextManager[None]:
        """Keeps writing to every partition while the block runs."""
        return repeating(lambda: self.write(self.topic.partitions), pause=0.01)

    def pressing(self) -> AbstractContextManager[None]:
        """Keeps bursts in flight while the block runs. The server or the client may fail in it."""

        def top_up() -> None:
            if len(self.sent) - len(self.acknowledged) < 5 * self.topic.partitions:
                with suppress(BrokenPipeError):
                    self.send(self.topic.partitions)

        return repeating(top_up, pause=0.005)


class Transactor(Driver):
    """Copies a record of `topic` to each partition of `output` in each transaction."""

    def __init__(self, client: Client, topic: Topic, output: Topic, old_flow: bool) -> None:
        super().__init__(
            client,
            "transact",
            topic,
            None,
            client_id=f"{client}-transactor",
            login=None,
            group=topic.name,
            output=output.name,
            partitions=output.partitions,
            old_flow=old_flow,
        )

    def transact(self, commit: bool) -> None:
        ended = len(self._seen("ended"))
        print(json.dumps({"commit": commit}), file=self._input, flush=True)
        wait_for(f"{self.name} to end a transaction", lambda: len(self._seen("ended")) > ended)


class Change(NamedTuple):
    """A member's gain or loss of a partition. Losses sort before gains of the same moment."""

    at_us: int
    gained: bool
    topic: str
    partition: int
    member: str


class Consumer(Driver):
    """A member of `group`, or else of the one named after its topic. `name` is its client id."""

    def __init__(
        self,
        client: Client,
        topic: Topic,
        name: str,
        *,
        bootstrap: str | None = None,
        login: Login | None = None,
        group: str | None = None,
        protocol: str = "classic",
        assignor: str | None = None,
        pattern: str | None = None,
        static: bool = False,
        rack: str | None = None,
        balance_racks: bool = False,
        ordered_commits: bool = False,
        outlive_errors: bool = False,
        session_timeout_ms: int = 120_000,
    ) -> None:
        # The default session outlasts PATIENCE, so no expiry can stand in for a member's leaving.
        super().__init__(
            client,
            "consume",
            topic,
            bootstrap,
            client_id=name,
            login=login,
            group=group or topic.name,
            protocol=protocol,
            assignor=assignor,
            pattern=pattern,
            instance_id=name if static else None,
            rack=rack,
            balance_racks=balance_racks,
            ordered_commits=ordered_commits,
            outlive_errors=outlive_errors,
            session_timeout_ms=session_timeout_ms,
            interval_ms=200,
        )

    @property
    def log(self) -> Log:
        """What the member has read of its topic, in the order of first arrival."""
        return dict(self.sightings(self.topic))

    def sightings(self, topic: Topic) -> list[tuple[tuple[int, int], Record]]:
        """Each record and its place, as often as the member was given it."""
        return [
            (
                (e["partition"], e["offset"]),
                Record(e["partition"], e["key"], e["value"], e["headers"]),
            )
            for e in self._seen("record")
            if e["topic"] == topic.name
        ]

    @property
    def changes(self) -> list[Change]:
        """What the client told its application. A kill ends its hold on everything."""
        told = [
            Change(e["at_us"], e["event"] == "assigned", e["topic"], e["partition"], self.name)
            for e in self._seen("assigned", "revoked")
        ]
        if not (end := self._killed_at_us):
            return told
        return told + [last._replace(at_us=end, gained=False) for last in _still_held(told)]

    @property
    def assigned(self) -> set[int]:
        """The partitions of its topic that the client says it has now."""
        return {it.partition for it in _still_held(self.changes) if it.topic == self.topic.name}

    @property
    def errors(self) -> list[str]:
        return [event["message"] for event in self._seen("error")]

    @property
    def revoked(self) -> list[int]:
        return [event["partition"] for event in self._seen("revoked")]


def _still_held(changes: list[Change]) -> list[Change]:
    latest = {(change.topic, change.partition): change for change in changes}
    return [change for change in latest.values() if change.gained]


def assert_never_held_twice(members: list[Consumer]) -> None:
    """By the members' own word and the machine's clock, each let go before the next took over."""
    holders: dict[tuple[str, int], Change] = {}
    for change in sorted(change for member in members for change in member.changes):
        place = change.topic, change.partition
        holder = holders.get(place, change)
        if change.gained:
            assert holder.member == change.member, f"{change} came during {holder}"
            holders[place] = change
        elif holder.member == change.member:
            holders.pop(place, None)


def read_together(members: list[Consumer], expected: Log) -> Log:
    """Waits until the members have reached every place in `expected`; returns what they read."""

    def read() -> Log:
        return {place: record for member in members for place, record in member.log.items()}

    wait_for("no record to be unread", lambda: expected.keys() - read(), lambda unread: not unread)
    return read()
