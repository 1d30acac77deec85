"""What several checks need to look up in a history."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from typing import NamedTuple, TypeVar

from chaos.history import PRIMARY, Ack, End, History, Outcome, Send, Stored

K = TypeVar("K", bound=Hashable)
T = TypeVar("T")


class Anomaly(NamedTuple):
    kind: str
    text: str


def grouped(items: Iterable[T], key: Callable[[T], K]) -> defaultdict[K, list[T]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return groups


class Facts:
    def __init__(self, history: History) -> None:
        self.history = history
        self.sends = {it.value: it for it in history.of(Send)}
        self.acks = {it.value: it for it in history.of(Ack)}
        self._outcomes = {it.txn: it.outcome for it in history.of(End)}
        self.stored = sorted(history.of(Stored), key=lambda it: it.offset)
        self.logs = grouped(self.stored, lambda it: (it.site, it.topic, it.partition))
        self.kept = {it.value for it in self.stored if it.site == PRIMARY}
        """The values that the primary has in the end."""

    def outcome(self, send: Send) -> Outcome:
        """What its writer was told. A write that failed may have been stored all the same."""
        if send.txn:
            return self._outcomes.get(send.txn, "unknown")
        return "committed" if send.value in self.acks else "unknown"
