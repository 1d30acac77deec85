"""Moving from Apache Kafka: mirror it, stop its clients, promote, and start them here."""

import re
from dataclasses import replace

import pytest

from harness.acls import AUTHORIZING_KAFKA, AUTHORIZING_SLUICEGATE, acls, add_acls
from harness.clients import JAVA, LIBRDKAFKA
from harness.clusters import KafkaCluster
from harness.compaction import COMPACT_AT_ONCE, wait_for_compaction
from harness.drivers import Consumer, Producer, read_together
from harness.groups import Group
from harness.links import Link, caught_up_mirror, fanout
from harness.logins import PASSWORD, Authority, Login, add_listeners, add_user
from harness.records import Record, numbered
from harness.servers import OldestKafka
from harness.topics import Topic
from harness.waiting import PATIENCE, wait_for, wait_for_value

pytestmark = [pytest.mark.ours_only, pytest.mark.waits, pytest.mark.usefixtures("jars")]

QUICK_CLEANER = {"log.cleaner.backoff.ms": 100}
FEW_PARTITIONS = {"offsets.topic.num.partitions": 3, "transaction.state.log.num.partitions": 3}

CLUSTER_ACL = "allow mirror describe broker literal kafka-cluster"
LINK_ACLS = {
    "allow mirror describe topic literal *",
    "allow mirror describe_configs topic literal *",
    "allow mirror read topic literal *",
    "allow mirror describe group literal *",
}
APPLICATION_ACLS = {
    "allow alice read topic prefixed shop.",
    "allow alice write topic prefixed shop.",
    "deny alice write topic literal shop.payments",
    "allow alice read group literal shop.orders",
}

RECORDS = [numbered(number, partitions=1) for number in range(30)]
COMMITTED, ABORTED, LATE = RECORDS[:10], RECORDS[10:20], RECORDS[20:]


def compacted_topic(kafka):
    topic = Topic(kafka, "shop.stock").create(COMPACT_AT_ONCE)
    topic.write([Record(0, "first", "value"), *RECORDS])
    wait_for_compaction(topic, before=31, keeping={0, 28, 29, 30})
    return topic


def transactional_topic(kafka):
    topic = Topic(kafka, "shop.payments").create()
    first, second = topic.begin_transaction("a", COMMITTED), topic.begin_transaction("b", ABORTED)
    first.commit_transaction(PATIENCE)
    second.abort_transaction(PATIENCE)
    wait_for_value("the stable offset", topic.stable_offsets, [22])
    return topic


def assert_same(topic, site):
    """Each side compacts at its own pace, so of repeated keys only the last must be on both."""
    mirror = replace(topic, server=site)
    assert mirror.end_offsets() == topic.end_offsets()
    if topic.name == "shop.stock":
        assert latest(mirror.read()) == latest(topic.read())
    else:
        assert mirror.read("read_committed") == topic.read("read_committed")
        assert mirror.batches() == topic.batches()


def latest(log):
    return {record.key: (place, record) for place, record in sorted(log.items())}


def assert_goes_on_exactly(successor, predecessor):
    """Between them, the two members are given each record once."""
    topic = successor.topic
    rest = {place: it for place, it in topic.read().items() if place not in predecessor.log}
    read_together([successor], rest)
    assert sorted(successor.sightings(topic)) == sorted(rest.items())
    Group(topic).wait_until_all_is_committed()


def test_guarded_cluster_is_mirrored_and_promoted(run, new_sluicegate, tmp_path_factory):
    authority = Authority(tmp_path_factory.mktemp("authority"))
    alice = Login(str(authority.ca), "SCRAM-SHA-512")
    settings = AUTHORIZING_KAFKA | QUICK_CLEANER | FEW_PARTITIONS
    kafka = run(KafkaCluster(tmp_path_factory.mktemp("kafka"), settings))
    old_way = {"bootstrap": add_listeners(kafka, authority), "login": alice}
    add_acls(kafka.start(), {CLUSTER_ACL} | LINK_ACLS | APPLICATION_ACLS)
    add_user(kafka, "mirror")
    add_user(kafka)
    orders = Topic(kafka, "shop.orders", partitions=3).create()
    stock, payments = compacted_topic(kafka), transactional_topic(kafka)
    producer = run(Producer(LIBRDKAFKA, orders, **old_way))
    member = run(Consumer(JAVA, orders, "before", **old_way))

    login = {"principal": "mirror", "password": PASSWORD, "tls": {"ca": str(authority.ca)}}
    mirroring = fanout(old_way["bootstrap"], {"filter": "*", "acls": True}, **login)
    site = new_sluicegate(AUTHORIZING_SLUICEGATE | mirroring)
    new_way = {"bootstrap": add_listeners(site, authority), "login": alice}
    add_user(site.start())
    link = Link(site)

    with producer.streaming():
        group_here = Group(caught_up_mirror(orders, site))
        wait_for("the live group's offsets to follow", group_here.committed, all)
        both = re.compile(r'end of shop\.orders-0.*commits of group "shop\.orders"')
        wait_for("a refusal that names what moves", lambda: link.refusal("promote"), both.search)
    Group(orders).wait_until_all_is_committed()
    member.finish()
    producer.write(30)  # So that the group stands short of the end.
    producer.finish()

    last_transaction = payments.begin_transaction("c", LATE)
    assert "shop.payments-0 is still being written" in link.refusal("promote")
    last_transaction.commit_transaction(PATIENCE)
    wait_for_value("the stable offset", payments.stable_offsets, [33])

    assert link.wait_until_verified()["groups"] == 1
    link("promote")

    for topic in [orders, stock, payments]:
        assert_same(topic, site)
    assert list(replace(payments, server=site).read("read_committed").values()) == COMMITTED + LATE
    assert acls(site) == LINK_ACLS | APPLICATION_ACLS
    assert group_here.committed() == Group(orders).committed()
    run(Producer(LIBRDKAFKA, group_here.topic, first=len(producer.sent), **new_way)).write(30)
    assert_goes_on_exactly(run(Consumer(JAVA, group_here.topic, "after", **new_way)), member)


@pytest.mark.thorough
def test_oldest_release_is_mirrored_and_promoted(run, new_sluicegate, tmp_path):
    kafka = run(OldestKafka(tmp_path, QUICK_CLEANER | FEW_PARTITIONS)).start()
    site = new_sluicegate(fanout(kafka.bootstrap, {"filter": "shop.*"})).start()
    orders = Topic(kafka, "shop.orders", partitions=3).create()
    stock, payments = compacted_topic(kafka), transactional_topic(kafka)
    producer, member = run(Producer(LIBRDKAFKA, orders)), run(Consumer(JAVA, orders, "before"))
    producer.write(30)
    Group(orders).wait_until_all_is_committed()
    member.finish()
    caught_up_mirror(orders, site)

    kafka.stop()
    kafka.start()
    producer.write(30)
    mirror = caught_up_mirror(orders, site)
    assert Link(site).wait_until_verified()["groups"] == 1
    Link(site)("promote")

    for topic in [orders, stock, payments]:
        assert_same(topic, site)
    run(Producer(LIBRDKAFKA, mirror, first=60)).write(30)
    assert_goes_on_exactly(run(Consumer(JAVA, mirror, "after")), member)
