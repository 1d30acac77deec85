"""Classic consumer groups: members come and go, eagerly, cooperatively and statically."""

import pytest

from harness.clients import CLIENTS, COOPERATIVE, KAFKA_GO, LIBRDKAFKA
from harness.drivers import Consumer, Producer, assert_never_held_twice, read_together
from harness.groups import Group
from harness.topics import Topic


@pytest.fixture
def topic(server, name):
    return Topic(server, name, partitions=6).create()


def assert_read_in_order(consumer):
    places = list(consumer.log)
    by_partition_in_arrival_order = sorted(places, key=lambda place: place[0])
    assert by_partition_in_arrival_order == sorted(places)


def test_group_of_three_loses_nothing_while_members_change(run, topic, client):
    group = Group(topic)
    producer = run(Producer(client, topic))
    a, b, leaver = (run(Consumer(client, topic, name)) for name in ["a", "b", "leaver"])
    group.settle(a, b, leaver)
    producer.write(600)
    group.wait_until_all_is_committed()
    committed_early = producer.log

    with producer.streaming():
        leaver.finish()
        group.settle(a, b)
        joiner = run(Consumer(client, topic, "joiner"))
        group.settle(a, b, joiner)
    producer.write(600)

    members = [a, b, leaver, joiner]
    assert read_together(members, producer.log) == producer.log
    # kafka-go may commit a partition that it has just lost, over the new member's higher offset.
    if client is not KAFKA_GO:
        group.wait_until_all_is_committed()
    assert joiner.log.keys().isdisjoint(committed_early)
    for member in members:
        assert member.log, f"{member.name} read nothing"
        assert_read_in_order(member)


@pytest.mark.parametrize(
    "client", [c for c in CLIENTS if COOPERATIVE in c.assignors], ids=str, indirect=True
)
@pytest.mark.mostly_single
def test_cooperative_rebalance_revokes_only_what_moves(run, topic, client):
    group = Group(topic)
    producer = run(Producer(LIBRDKAFKA, topic))
    first = run(Consumer(client, topic, "first", assignor=COOPERATIVE))
    group.settle(first)
    producer.write(60)
    group.wait_until_all_is_committed()

    with producer.streaming():
        second = run(Consumer(client, topic, "second", assignor=COOPERATIVE))
        moved = group.settle(first, second)["second"].partitions
    producer.write(60)

    assert read_together([first, second], producer.log) == producer.log
    assert len(moved) == 3
    assert sorted(first.revoked) == sorted(moved)
    assert second.revoked == []
    assert_never_held_twice([first, second])


@pytest.mark.parametrize(
    "client", [c for c in CLIENTS if c.static_membership], ids=str, indirect=True
)
@pytest.mark.mostly_single
def test_static_member_returns_without_a_rebalance(run, topic, client):
    group = Group(topic)
    producer = run(Producer(LIBRDKAFKA, topic))
    stayer = run(Consumer(client, topic, "stayer", static=True))
    group.settle(stayer)
    crasher = run(Consumer(client, topic, "crasher", static=True))
    before = group.settle(stayer, crasher)
    producer.write(60)
    read_together([stayer, crasher], producer.log)
    group.wait_until_all_is_committed()
    read_before, revoked_before = crasher.log, stayer.revoked

    crasher.kill()
    producer.write(60)
    returned = run(Consumer(client, topic, "crasher", static=True))

    unread = {place: record for place, record in producer.log.items() if place not in read_before}
    assert read_together([stayer, returned], unread) == unread
    after = group.settle(stayer, returned)
    assert after["stayer"] == before["stayer"]
    assert after["crasher"].instance_id == "crasher"
    assert after["crasher"].partitions == before["crasher"].partitions
    assert after["crasher"].id != before["crasher"].id
    assert stayer.revoked == revoked_before


def test_silent_member_loses_its_partitions_when_its_session_ends(run, topic):
    group = Group(topic)
    survivor = run(Consumer(LIBRDKAFKA, topic, "survivor"))
    victim = run(Consumer(LIBRDKAFKA, topic, "victim", session_timeout_ms=2000))
    group.settle(survivor, victim)

    victim.kill()
    group.settle(survivor)

    producer = run(Producer(LIBRDKAFKA, topic))
    producer.write(60)
    assert read_together([survivor], producer.log) == producer.log
