"""A secondary Sluicegate mirrors the server under test, and Apache Kafka."""

from contextlib import ExitStack
from dataclasses import replace

import confluent_kafka
import pytest

from harness.clients import LIBRDKAFKA
from harness.compaction import COMPACT_AT_ONCE, wait_for_compaction
from harness.drivers import Consumer, Producer, read_together
from harness.links import caught_up_mirror, fanout
from harness.records import Record, laid_out, numbered
from harness.topics import Topic, topic_names
from harness.waiting import PATIENCE, wait_for, wait_for_value

RECORDS = [numbered(number, partitions=1) for number in range(60)]


@pytest.fixture
def size():
    """The tests with a site on either side ask for it themselves."""
    return 1


@pytest.fixture
def start_secondary(new_sluicegate):
    def start(primary, size=1, **selection):
        return new_sluicegate(fanout(primary.bootstrap, selection), size).start()

    return start


def wait_until_more_is_mirrored(producers, secondary):
    for producer, acked in [(producer, producer.acked) for producer in producers]:
        wait_for(f"{producer.name} to go on", lambda p=producer: p.acked, lambda n, a=acked: n > a)
        caught_up_mirror(producer.topic, secondary)


def test_tree_is_mirrored_through_a_kill_of_each_side(run, new_server, start_secondary, clients):
    primary = new_server().start()
    topics = [Topic(primary, f"tree.{client}", partitions=3).create() for client in clients]
    secondary = start_secondary(primary, filter="tree.*")
    producers = [run(Producer(*pair)) for pair in zip(clients, topics, strict=True)]

    with ExitStack() as streams:
        for producer in producers:
            streams.enter_context(producer.streaming())
        wait_until_more_is_mirrored(producers, secondary)
        for side in [secondary, primary]:
            side.kill()
            side.start()
            wait_until_more_is_mirrored(producers, secondary)

    mirrors = [caught_up_mirror(topic, secondary) for topic in topics]
    readers = [run(Consumer(c, mirror, c.name)) for c, mirror in zip(clients, mirrors, strict=True)]
    for client, producer, mirror, reader in zip(clients, producers, mirrors, readers, strict=True):
        original = producer.topic.read()
        if client.idempotent:
            assert original == producer.log, client.name
        else:
            assert all(record in original.values() for record in producer.sent)
        assert read_together([reader], original) == original, client.name
        assert mirror.batches() == producer.topic.batches(), client.name


def mirror_through_the_loss_of_each_instance(site, producer, secondary):
    with producer.streaming():
        wait_until_more_is_mirrored([producer], secondary)
        for instance in site.members.values():
            site.wait_until_healed()
            instance.kill()
            wait_for(
                f"the partitions of {instance} to move",
                lambda: replace(producer.topic, server=site).owners(),
                lambda owners: set(owners) <= {member.id for member in site.awake},
            )
            wait_until_more_is_mirrored([producer], secondary)
            instance.start()
    site.wait_until_healed()

    mirror = caught_up_mirror(producer.topic, secondary)
    assert mirror.read() == producer.log
    assert mirror.batches() == producer.topic.batches()
    mirror.wait_until_replicas_match()
    return mirror


def test_link_follows_failovers_of_the_primary(run, cluster, start_secondary):
    topic = Topic(cluster, "prices", partitions=3).create()
    secondary = start_secondary(cluster, filter="prices")
    mirror_through_the_loss_of_each_instance(cluster, run(Producer(LIBRDKAFKA, topic)), secondary)


def test_link_survives_failovers_of_the_secondary(run, server, start_secondary, name):
    topic = Topic(server, name, partitions=3).create()
    site = start_secondary(server, size=3, filter=name)

    mirror = mirror_through_the_loss_of_each_instance(site, run(Producer(LIBRDKAFKA, topic)), site)

    assert sorted(mirror.owners()) == [1, 2, 3]


@pytest.mark.parametrize("selection", [{"filter": "tree.*"}, {"selector": "?tree/"}], ids=str)
def test_link_finds_new_topics_and_only_those_selected(new_server, start_secondary, selection):
    primary = new_server().start()
    for name in ["tree", "treetop", "other.tree.a"]:
        Topic(primary, name).create().write(RECORDS)
    old = Topic(primary, "tree.old").create()
    old.write(RECORDS)
    secondary = start_secondary(primary, **selection)
    assert caught_up_mirror(old, secondary).read() == laid_out(RECORDS)

    new = Topic(primary, "tree.new.leaf").create()
    new.write(RECORDS)

    assert caught_up_mirror(new, secondary).read() == laid_out(RECORDS)
    visible = {name for name in topic_names(secondary) if not name.startswith("__")}
    assert visible == {"tree.old", "tree.new.leaf"}


def test_producing_to_a_mirror_is_refused_for_good(server, start_secondary, name):
    topic = Topic(server, name).create()
    topic.write(RECORDS[:30])
    mirror = caught_up_mirror(topic, start_secondary(server, filter=name))

    with pytest.raises(confluent_kafka.KafkaException):
        mirror.write([Record(0, "intruder", "value")])

    topic.write(RECORDS[30:])
    assert caught_up_mirror(topic, mirror.server).read() == laid_out(RECORDS)


def test_plain_topic_of_apache_kafka_is_mirrored(run, apache_kafka, start_secondary, name):
    topic = Topic(apache_kafka, name, partitions=3).create()
    secondary = start_secondary(apache_kafka, filter=name)
    for codec in LIBRDKAFKA.codecs:
        run(Producer(LIBRDKAFKA, topic, codec)).write(90)

    mirror = caught_up_mirror(topic, secondary)

    assert mirror.end_offsets() == [150, 150, 150]
    assert mirror.batches() == topic.batches()
    assert mirror.read() == topic.read()


def test_compacted_topic_of_apache_kafka_keeps_its_gaps(apache_kafka, start_secondary, name):
    topic = Topic(apache_kafka, name).create(COMPACT_AT_ONCE)
    topic.write([Record(0, "first", "value")])
    for start in range(0, 60, 20):
        topic.write(RECORDS[start : start + 20])
    wait_for_compaction(topic, before=61, keeping={0, 58, 59, 60})

    mirror = caught_up_mirror(topic, start_secondary(apache_kafka, filter=name))

    kept = {offset: record for (_, offset), record in mirror.read().items() if offset < 61}
    assert kept == {
        0: Record(0, "first", "value"),
        58: RECORDS[57],
        59: RECORDS[58],
        60: RECORDS[59],
    }
    assert mirror.end_offsets() == topic.end_offsets()


def assert_both_sides_show(topic, secondary, end, committed, uncommitted):
    # The coordinator writes a transaction's marker after it has answered the producer.
    wait_for_value("the end offset", topic.end_offsets, [end])
    mirror = caught_up_mirror(topic, secondary)
    for isolation, records in [("read_committed", committed), ("read_uncommitted", uncommitted)]:
        assert list(topic.read(isolation).values()) == records
        assert mirror.read(isolation) == topic.read(isolation)


def test_transactions_of_apache_kafka_read_the_same_on_a_mirror(
    apache_kafka, start_secondary, name
):
    topic = Topic(apache_kafka, name).create()
    secondary = start_secondary(apache_kafka, filter=name)
    committed, aborted, pending, plain = (RECORDS[n : n + 10] for n in range(0, 40, 10))
    everything = RECORDS[:40]

    first = topic.begin_transaction(f"{name}-committed", committed)
    second = topic.begin_transaction(f"{name}-aborted", aborted)
    first.commit_transaction(PATIENCE)
    second.abort_transaction(PATIENCE)
    still_open = topic.begin_transaction(f"{name}-open", pending)
    topic.write(plain)
    assert_both_sides_show(topic, secondary, 42, committed, everything)

    secondary.kill()
    secondary.start()
    assert_both_sides_show(topic, secondary, 42, committed, everything)

    still_open.commit_transaction(PATIENCE)
    assert_both_sides_show(topic, secondary, 43, committed + pending + plain, everything)
