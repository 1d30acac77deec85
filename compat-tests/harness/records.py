"""Records as the tests write and read them."""

from collections.abc import Iterable
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Record:
    partition: int
    key: str
    value: str | None
    headers: dict[str, str] = field(default_factory=dict)


Log = dict[tuple[int, int], Record]
"""A topic's records by partition and offset."""


def numbered(number: int, partitions: int) -> Record:
    """A record like no other, whose value is worth compressing even in a batch of its own."""
    return Record(
        partition=number % partitions,
        key=f"key-{number % (partitions * 3)}",
        value=f"value {number} " + "über die Schleuse " * 16,
        headers={"number": str(number), "größe": "±0"},
    )


def laid_out(records: Iterable[Record]) -> Log:
    """What an empty topic holds once each of `records` has been appended, once and in order."""
    ends: dict[int, int] = {}
    log = {}
    for record in records:
        offset = ends.get(record.partition, 0)
        ends[record.partition] = offset + 1
        log[record.partition, offset] = record
    return log
