"""Getting a topic compacted now, on either server."""

from harness.records import Record
from harness.topics import Topic
from harness.waiting import wait_for_value

COMPACT_AT_ONCE = {
    "cleanup.policy": "compact",
    "min.cleanable.dirty.ratio": "0",
    "segment.ms": "1",
}


def wait_for_compaction(topic: Topic, before: int, keeping: set[int]) -> None:
    """Waits until, of the offsets below `before` in partition 0, only `keeping` are left."""

    def remaining() -> set[int]:
        # The last segment is never compacted, and it takes an append to start another.
        topic.write([Record(0, "filler", "")])
        return {offset for _, offset in topic.read() if offset < before}

    wait_for_value(f"the offsets left in {topic.name}", remaining, keeping)
