"""What the two Python drivers share of the contract in compat-tests/README.md."""

import json
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

Json = dict[str, Any]
T = TypeVar("T")


def run(**commands: Callable[[Json], None]) -> None:
    command, options = sys.argv[1:]
    commands[command](json.loads(options))


def bursts() -> Iterator[list[Json]]:
    return map(json.loads, sys.stdin)


def transactions(read: Callable[[], T]) -> Iterator[tuple[T, bool]]:
    """Each one's record, and whether to commit it. Its end is reported when the next is wanted."""
    record = None
    for line in sys.stdin:
        record = read() if record is None else record
        commit = json.loads(line)["commit"]
        yield record, commit
        emit("ended")
        if commit:
            record = None


def watch_input() -> threading.Thread:
    """Returns a thread that lives until standard input ends."""
    watcher = threading.Thread(target=sys.stdin.read, daemon=True)
    watcher.start()
    return watcher


def emit(event: str, **fields: object) -> None:
    sys.stdout.write(json.dumps({"event": event, **fields}, default=bytes.decode) + "\n")
    sys.stdout.flush()


def emit_changes(event: str, partitions: Iterable[Any]) -> None:
    """Reports each partition as "assigned" or "revoked"."""
    for it in partitions:
        emit(event, topic=it.topic, partition=it.partition, at_us=time.time_ns() // 1000)
