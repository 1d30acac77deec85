"""What a run records: events, one JSON object a line, in one file for each process.

Every process stamps them from the machine's monotonic clock. An event that announces an act is
stamped before it, and one that reports an outcome after it.
"""

import json
import time
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, TypeVar, cast

PRIMARY, SECONDARY, TARGET = "primary", "secondary", "target"

Outcome = Literal["committed", "aborted", "unknown"]


@dataclass(frozen=True)
class Event:
    client: str = field(default="runner", kw_only=True)
    at: float = field(default_factory=time.monotonic, kw_only=True)

    def line(self) -> str:
        return json.dumps({"event": type(self).__name__, **vars(self)}) + "\n"


@dataclass(frozen=True)
class Role(Event):
    """What a client is there to do. A copier reads its first topic and writes its second."""

    role: str
    site: str
    topics: list[str]
    group: str = ""


@dataclass(frozen=True)
class Send(Event):
    """No value is sent twice by an application. A copier names the value that it is copying."""

    topic: str
    partition: int
    value: str
    txn: str = ""
    source: str = ""


@dataclass(frozen=True)
class Ack(Event):
    value: str
    offset: int


@dataclass(frozen=True)
class End(Event):
    txn: str
    outcome: Outcome


@dataclass(frozen=True)
class Record(Event):
    site: str
    topic: str
    partition: int
    offset: int
    value: str

    @property
    def place(self) -> str:
        return f"{self.site} {self.topic}-{self.partition}@{self.offset}"


class Read(Record):
    """What a `read_committed` client was given during the run."""


class Stored(Record):
    """What one was given after it, when it read everything."""


@dataclass(frozen=True)
class Handover(Event):
    group: str
    partition: int


class Assigned(Handover):
    """The client now believes that it has the partition."""


class Revoked(Handover):
    """It has given it up, or learnt that it has lost it."""


@dataclass(frozen=True)
class Commit(Event):
    group: str
    partition: int
    offset: int
    began: float
    outcome: Outcome
    in_transaction: bool = False


@dataclass(frozen=True)
class Position(Event):
    """A group's offset, from a coordinator that was in office at some time after `began`."""

    group: str
    partition: int
    offset: int
    began: float


@dataclass(frozen=True)
class Replica(Event):
    """The batches that one instance serves after the run, each as its offset and a digest."""

    site: str
    holder: str
    topic: str
    partition: int
    batches: list[str]


@dataclass(frozen=True)
class Injected(Event):
    """A fault is over. It has no `evidence` if it was not seen to take effect."""

    fault: str
    began: float
    evidence: str


@dataclass(frozen=True)
class Planned(Event):
    faults: int


@dataclass(frozen=True)
class Trouble(Event):
    text: str


class Alarm(Trouble):
    """A client library found that the server has lost data."""


class Crash(Trouble):
    """A process ended unasked, or badly."""


class Stuck(Trouble):
    """Something that must happen did not, in the time allowed."""


class Unverified(Trouble):
    """`link verify` found a difference."""


def _kinds(base: type[Event]) -> dict[str, type[Event]]:
    return {base.__name__: base} | {
        name: kind for it in base.__subclasses__() for name, kind in _kinds(it).items()
    }


KINDS = _kinds(Event)

E = TypeVar("E", bound=Event)


class History:
    def __init__(self, events: Iterable[Event] = ()) -> None:
        self._events: dict[type[Event], list[Event]] = defaultdict(list)
        for event in events:
            self.add(event)

    def add(self, event: Event) -> None:
        self._events[type(event)].append(event)

    def of(self, *kinds: type[E]) -> list[E]:
        """Those of exactly these kinds, in the order of time."""
        events = [event for kind in kinds for event in self._events[kind]]
        return cast(list[E], sorted(events, key=lambda it: it.at))


class Files:
    """The history in a directory, whose files may still be growing."""

    def __init__(self, directory: Path) -> None:
        self._directory = directory
        self._history = History()
        self._taken: dict[Path, int] = defaultdict(int)

    def read(self) -> History:
        for path in sorted(self._directory.glob("*.jsonl")):
            with path.open("rb") as file:
                file.seek(self._taken[path])
                for line in file:
                    if not line.endswith(b"\n"):
                        break
                    self._taken[path] += len(line)
                    fields = json.loads(line)
                    self._history.add(KINDS[fields.pop("event")](**fields))
        return self._history
