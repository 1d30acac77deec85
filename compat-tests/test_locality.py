"""The site's assignor: three instances in three racks, 12 partitions, and a member in each rack.

An assignment is what a client tells its application, and an owner is what Metadata says.
"""

import time
from typing import NamedTuple

import pytest
from confluent_kafka import ElectionType, TopicPartition

from harness.clients import (
    CLIENTS,
    COOPERATIVE,
    FRANZ_GO,
    JAVA,
    KAFKAJS,
    LIBRDKAFKA,
    MODERN_CLIENTS,
    Client,
)
from harness.drivers import Consumer, Producer, assert_never_held_twice, read_together
from harness.groups import Group
from harness.locality import SpreadGroup, count_local, layout, owned
from harness.matrix import case
from harness.topics import Topic, admin
from harness.waiting import PATIENCE, wait_for, wait_for_value

pytestmark = [pytest.mark.ours_only, pytest.mark.usefixtures("clients")]

OWNERS = [1, 1, 2, 3, 2, 2, 3, 1, 3, 3, 1, 2]
"""Neither runs of partitions nor dealing them out in turn can make all of these local."""


class Way(NamedTuple):
    """How a group consumes."""

    client: Client
    replicas: int
    protocol: str
    assignor: str | None = None

    def __str__(self):
        return "-".join(str(part) for part in self if part)


def new_topic(site, name, replicas):
    topic = Topic(site, name, len(OWNERS)).create_with(replica_assignment=layout(OWNERS, replicas))
    wait_for_value("the owners", topic.owners, OWNERS)
    return topic


def spread(topic, way):
    """KafkaJS cannot tell its group a rack."""
    options = {"protocol": way.protocol, "assignor": way.assignor}
    return SpreadGroup(topic, str(way), way.client, by_router=way.client is KAFKAJS, **options)


@pytest.fixture
def new_site(run, new_cluster):
    """Starts a site whose router gives a client the rack that its id begins with."""

    def new(settings):
        site = run(new_cluster(settings))
        router = {"name": "by-rack", "key_filter": r"^rack-\d", "pool": "site"}
        for instance in site.members.values():
            instance.settings["listener"] = [{"bind": str(instance.address), "router": "by-rack"}]
            instance.settings["router"] = [router | {"local_target_filter": instance.rack}]
        return site.start()

    return new


def every_way(client, replicas):
    classic = [Way(client, replicas, "classic", it) for it in ["range", "roundrobin", COOPERATIVE]]
    return [*classic, Way(client, replicas, "consumer")]


SOME_WAYS = [
    Way(JAVA, 3, "classic", "range"),
    Way(LIBRDKAFKA, 1, "classic", "roundrobin"),
    Way(LIBRDKAFKA, 3, "consumer"),
    Way(FRANZ_GO, 3, "classic", COOPERATIVE),
    Way(FRANZ_GO, 1, "consumer"),
    Way(KAFKAJS, 3, "classic"),
]
ALL_WAYS = {
    **{f"{c}-{replicas}": every_way(c, replicas) for c in MODERN_CLIENTS for replicas in (1, 3)},
    "kafkajs": [Way(KAFKAJS, replicas, "classic") for replicas in (1, 3)],
}


@pytest.mark.waits
@pytest.mark.parametrize(
    "ways",
    [case(SOME_WAYS, id="some", usual=True), *(case(ways, id=id) for id, ways in ALL_WAYS.items())],
)
def test_groups_are_local_through_a_failure_and_a_move(run, new_site, ways):
    site = new_site({"groups.locality_delay": "1s"})
    topics = {n: new_topic(site, f"orders-{n}", n) for n in {way.replicas for way in ways}}
    producers = {n: run(Producer(LIBRDKAFKA, topic)) for n, topic in topics.items()}
    groups = {way: run(spread(topics[way.replicas], way)) for way in ways}

    def check_local_and_read():
        for producer in producers.values():
            producer.write(24)
        for way, group in groups.items():
            group.wait_until_local()
            log = producers[way.replicas].log
            assert read_together(group.everyone, log) == log, way

    check_local_and_read()

    # A whole rack fails. Its members are back first, and get partitions that are not their own.
    for group in groups.values():
        group.leave(2)
    site.members[2].kill()
    for topic in topics.values():
        wait_for("the site to notice", topic.owners, lambda owners: 2 not in owners)
    for producer in producers.values():
        producer.send(24)
    # KafkaJS cannot subscribe to a topic while one of its partitions has no owner.
    late = [way for way in ways if way.client is KAFKAJS and way.replicas == 1]
    early = {way: group for way, group in groups.items() if way not in late}
    for group in early.values():
        group.wait_until_fair()
        group.join(2)
    for way, group in early.items():
        assert count_local(group.wait_until_fair(), group.topic) == 8, way
        if way.replicas > 1:
            read_together(group.everyone, producers[way.replicas].log)
    site.members[2].start()
    site.wait_until_healed()
    for way in late:
        groups[way].join(2)
    check_local_and_read()

    # No member comes or goes, and every partition gets another owner.
    moved = [owner % 3 + 1 for owner in OWNERS]
    for replicas, topic in topics.items():
        topic.reassign(layout(moved, replicas))
        producers[replicas].send(24)
    for topic in topics.values():
        wait_for_value("the owners", topic.owners, moved)
    check_local_and_read()

    for way, group in groups.items():
        assert group.protocol() == way.protocol, way
        if way.protocol == "consumer" or way.assignor == COOPERATIVE:
            assert_never_held_twice(group.everyone)


@pytest.mark.waits
def test_rolling_restart_within_the_delay_moves_nothing(run, new_site):
    delay = 15
    site = new_site({"groups.locality_delay": f"{delay}s", "site.return_delay": "1h"})
    topic, displaced = (new_topic(site, name, 3) for name in ["restored", "displaced"])
    # franz-go joins afresh whenever it loses its coordinator.
    ways = [Way(LIBRDKAFKA, 3, "classic", "range"), Way(LIBRDKAFKA, 3, "consumer")]
    groups = [run(spread(topic, way)) for way in ways]
    witness = run(SpreadGroup(displaced, "witness", LIBRDKAFKA))
    for group in [*groups, witness]:
        group.wait_until_local()
    changes = [member.changes for group in groups for member in group.everyone]

    for instance in site.members.values():
        instance.stop()
        instance.start()
        site.wait_until_in_sync()
    for group in groups:
        assert count_local(group.shares(), topic) < best_count(topic), "following would pay now"
    with admin(site) as client:
        partitions = [TopicPartition(topic.name, index) for index in range(topic.partitions)]
        client.elect_leaders(ElectionType.PREFERRED, partitions).result(PATIENCE)
    wait_for_value("the owners", topic.owners, OWNERS)
    time.sleep(delay)

    # The owners that stayed away are followed, so the others' turn has come and gone.
    assert best_count(displaced) == 8
    wait_for_value("the local count", lambda: count_local(witness.shares(), displaced), 8)
    assert [member.changes for group in groups for member in group.everyone] == changes


@pytest.mark.waits
@pytest.mark.thorough
@pytest.mark.parametrize("protocol", ["classic", "consumer"])
def test_members_follow_their_router_when_it_picks_anew(run, new_site, protocol):
    site = new_site({"groups.locality_delay": "1s"})
    topic = new_topic(site, "orders", 3)
    group = run(SpreadGroup(topic, "routed", LIBRDKAFKA, by_router=True, protocol=protocol))
    group.wait_until_local()
    before = owned(topic)

    for id, other in [(1, 2), (2, 1)]:
        instance = site.members[id]
        instance.stop()
        instance.settings["router"][0]["local_target_filter"] = site.members[other].rack
        instance.start()
        site.wait_until_healed()

    wait_for_value("the shares", group.shares, {1: before[2], 2: before[1], 3: before[3]})


def best_count(topic):
    """The most partitions that a fair assignment can make local."""
    return sum(min(len(partitions), 4) for partitions in owned(topic).values())


USUAL = {"sarama": "sticky", "kafka-python": "range", "kafka-go": "range"}
"""The clients that no other default test has the site assign for."""


@pytest.mark.parametrize(
    ("client", "assignor"),
    [case(c, it, usual=USUAL.get(c.name) == it) for c in CLIENTS for it in c.assignors],
    ids=str,
)
def test_client_consumes_what_the_site_assigns(run, new_sluicegate, client, assignor):
    server = new_sluicegate({"groups.classic_assignment": "always"}).start()
    topic = Topic(server, "orders", partitions=6).create()
    group = Group(topic)
    producer = run(Producer(LIBRDKAFKA, topic))
    a, b, c = (run(Consumer(client, topic, name, assignor=assignor)) for name in "abc")
    before = group.settle(a, b, c)

    with producer.streaming():
        a.finish()
        between = group.settle(b, c)
        joiner = run(Consumer(client, topic, "a2", assignor=assignor))
        after = group.settle(joiner, b, c)
    producer.write(60)

    # A leader with `range` or `roundrobin` would have moved more than it must.
    for name in "bc":
        assert before[name].partitions < between[name].partitions > after[name].partitions
    assert read_together([a, b, c, joiner], producer.log) == producer.log
    # Once all is settled, each record goes to the member that the site named.
    earlier = producer.log
    producer.write(60)
    for member in [joiner, b, c]:
        share = after[member.name].partitions
        mine = {at: it for at, it in producer.log.items() if at not in earlier and at[0] in share}
        read_together([member], mine)
        assert member.log.keys() & (producer.log.keys() - earlier.keys()) == mine.keys()
    assert group.assignor() == ("RoundRobinAssigner" if client is KAFKAJS else assignor)
