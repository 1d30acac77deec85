"""Every client that has transactions commits and aborts records and offsets as one."""

import pytest

from harness.clients import FRANZ_GO, JAVA, KAFKA_PYTHON, KAFKAJS, LIBRDKAFKA, SARAMA
from harness.drivers import Transactor
from harness.groups import Group
from harness.records import Record
from harness.topics import Topic
from harness.waiting import wait_for

FLOWS = [
    (JAVA, "new"),
    (FRANZ_GO, "new"),
    (FRANZ_GO, "old"),
    (LIBRDKAFKA, "old"),
    (KAFKA_PYTHON, "old"),
    (SARAMA, "old"),
    (KAFKAJS, "old"),
]


def assert_each_partition_shows(topic, isolation, expected):
    # Markers are written after the producer has its answer.
    wait_for(
        "every marker", lambda: (ends := topic.end_offsets()) and topic.stable_offsets() == ends
    )
    records = [record for _, record in sorted(topic.read(isolation).items())]
    for partition in range(topic.partitions):
        assert [it.value for it in records if it.partition == partition] == expected


@pytest.mark.parametrize(("client", "flow"), FLOWS, ids=str, indirect=["client"])
def test_records_and_offsets_commit_and_abort_together(run, server, name, client, flow):
    source = Topic(server, name).create()
    source.write(Record(0, "", value) for value in ("a", "b", "c"))
    copy = Topic(server, f"{name}-copy", 3).create()
    transactor = run(Transactor(client, source, copy, old_flow=flow == "old"))

    transactor.transact(commit=True)
    transactor.transact(commit=False)
    assert_each_partition_shows(copy, "read_committed", ["a"])
    assert Group(source).committed() == [1]

    transactor.transact(commit=True)
    transactor.transact(commit=True)
    transactor.finish()
    assert_each_partition_shows(copy, "read_committed", ["a", "b", "c"])
    assert_each_partition_shows(copy, "read_uncommitted", ["a", "b", "b", "c"])
    assert Group(source).committed() == [3]

    # Clients pick their flow without a word. In the new one, each marker begins an epoch.
    for batches in copy.batches():
        epochs = [batch.producer_epoch - batches[0].producer_epoch for batch in batches]
        assert epochs == ([0, 1, 1, 2, 2, 3, 3, 4] if flow == "new" else [0] * 8)
