"""Compaction, retention and DeleteRecords, as a consumer sees them."""

import time

import pytest

from harness.compaction import COMPACT_AT_ONCE, wait_for_compaction
from harness.drivers import Consumer, Producer, read_together
from harness.records import Record, laid_out, numbered
from harness.topics import Topic
from harness.waiting import wait_for, wait_for_value

MIB = 1 << 20


@pytest.mark.mostly_single
def test_compaction_keeps_the_last_value_of_each_key_at_its_offset(run, server, name, client):
    topic = Topic(server, name).create(COMPACT_AT_ONCE)
    producer = run(Producer(client, topic))
    for _ in range(3):
        producer.write(20)
    # A later record of one of the three keys, so that the last batch keeps a gap in its middle.
    topic.write([numbered(58, partitions=1)])

    wait_for_compaction(topic, before=61, keeping={57, 59, 60})

    log = topic.read()
    assert [log[0, 57], log[0, 59], log[0, 60]] == [producer.sent[n] for n in [57, 59, 58]]
    seen = read_together([run(Consumer(client, topic, "reader"))], log)
    assert {place: seen[place] for place in seen if place[1] < 61} == {
        place: log[place] for place in log if place[1] < 61
    }


@pytest.mark.parametrize(("grace_ms", "keeping"), [("3600000", {1, 2}), ("0", {1})])
def test_tombstone_removes_its_key_and_then_itself(server, name, grace_ms, keeping):
    topic = Topic(server, name).create(COMPACT_AT_ONCE | {"delete.retention.ms": grace_ms})
    records = [Record(0, "gone", "value"), Record(0, "kept", "value"), Record(0, "gone", None)]
    topic.write(records)

    wait_for_compaction(topic, before=3, keeping=keeping)

    log = topic.read()
    assert all(log[0, offset] == records[offset] for offset in keeping)


@pytest.mark.parametrize("policy", ["delete", "compact,delete"])
def test_retention_by_time_drops_only_old_segments(new_server, policy):
    config = {"cleanup.policy": policy, "retention.ms": "3600000", "segment.ms": "60000"}
    topic = Topic(new_server().start(), "aging").create(config)
    records = [Record(0, f"key-{number}", "value") for number in range(20)]
    two_hours_ago = int((time.time() - 7200) * 1000)

    topic.write(records[:10], timestamp_ms=two_hours_ago)
    wait_for_value("the start offset", topic.start_offsets, [10])
    topic.write(records[10:])

    assert topic.read() == {(0, offset): records[offset] for offset in range(10, 20)}


def test_retention_by_size_keeps_the_newest_records(new_server):
    config = {"retention.bytes": str(2 * MIB), "segment.bytes": str(MIB)}
    topic = Topic(new_server().start(), "full").create(config)
    size = 100_000
    records = [Record(0, str(number), "x" * size) for number in range(60)]

    topic.write(records)

    # Whole segments go, and only while at least retention.bytes would be left.
    wait_for("old segments to go", topic.start_offsets, lambda at: (60 - at[0]) * size < 3 * MIB)
    log = topic.read()
    assert len(log) * size >= 2 * MIB
    assert log == {(0, offset): records[offset] for offset in range(60 - len(log), 60)}


@pytest.mark.mostly_single
def test_deleted_records_stay_hidden_even_inside_a_batch(run, new_server, clients):
    server = new_server().start()
    topics = {client.name: Topic(server, client.name).create() for client in clients}
    records = [numbered(number, partitions=1) for number in range(50)]
    remaining = {place: record for place, record in laid_out(records).items() if place[1] >= 17}
    for topic in topics.values():
        topic.write(records)
        topic.delete_before(17)
        assert topic.read() == remaining

    server.stop()
    server.start()

    consumers = [run(Consumer(client, topics[client.name], client.name)) for client in clients]
    for consumer in consumers:
        wait_for_value("the start offset", topics[consumer.name].start_offsets, [17])
        assert read_together([consumer], remaining) == remaining, consumer.name
