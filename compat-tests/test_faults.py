"""A site of three under load, through each kind of fault.

`Load.finish` holds the checks: every acknowledged record is stored once and in order, on every
replica, and the group has read it; no offset showed two records, and no commit went back.
"""

import time

import pytest

from harness import wire
from harness.clients import FRANZ_GO, JAVA, LIBRDKAFKA
from harness.drivers import Consumer, Producer
from harness.groups import Group
from harness.load import Load
from harness.servers import relay_to
from harness.topics import Topic
from harness.waiting import wait_for

pytestmark = pytest.mark.usefixtures("clients")

REQUEST_TIMED_OUT, NOT_CONTROLLER = 7, 41


@pytest.fixture
def topic(cluster):
    topic = Topic(cluster, "orders", partitions=6).create()
    cluster.wait_until_healed()
    assert sorted(topic.owners()) == [1, 1, 2, 2, 3, 3]
    return topic


def wait_until_replaced(instance, topic):
    def is_out(placements):
        return all(it.owner not in (instance.id, -1) for it in placements)

    wait_for(f"the partitions of {instance} to move", topic.placements, is_out)


def heal_and_check(cluster, load):
    cluster.wait_until_healed()
    load.wait_for_progress()
    return load.finish()


@pytest.mark.waits
@pytest.mark.ours_only
def test_etcd_is_away_for_a_minute(run, topic):
    site = topic.server
    load = run(Load(topic, FRANZ_GO, LIBRDKAFKA)).start()

    site.etcd.stop()
    back_at = time.monotonic() + 60
    for instance in site.members.values():
        assert wire.create_topic(instance.address, "early") in (REQUEST_TIMED_OUT, NOT_CONTROLLER)
    while time.monotonic() < back_at:
        load.wait_for_progress()
        time.sleep(1)
    load.wait_for_progress()
    site.etcd.start()

    for instance in site.members.values():
        wait_for(
            f"{instance} to create topics again",
            lambda it=instance: wire.create_topic(it.address, f"late-{time.monotonic_ns()}") == 0,
        )
    heal_and_check(site, load)


def test_owners_are_killed(run, cluster, topic):
    load = run(Load(topic, JAVA, FRANZ_GO)).start()
    controller = cluster.controller()

    for owner in [member for member in cluster.awake if member is not controller]:
        cluster.wait_until_healed()
        with load.at_full_speed():
            owner.kill()
        load.wait_for_progress()
        owner.start()

    heal_and_check(cluster, load)


def test_controller_is_killed(run, cluster, topic):
    load = run(Load(topic, LIBRDKAFKA, FRANZ_GO)).start()
    controller = cluster.controller()

    with load.at_full_speed():
        controller.kill()
    load.wait_for_progress()
    assert cluster.controller() is not controller
    controller.start()

    heal_and_check(cluster, load)


def test_all_three_are_killed(run, cluster, topic):
    load = run(Load(topic, JAVA, LIBRDKAFKA)).start()

    with load.at_full_speed():
        cluster.kill()
    cluster.start()

    heal_and_check(cluster, load)


def test_owner_is_paused_past_its_lease(run, cluster, topic):
    load = run(Load(topic, FRANZ_GO, LIBRDKAFKA)).start()
    sleeper = Group(topic).coordinator()

    with load.at_full_speed():
        sleeper.pause()
    wait_until_replaced(sleeper, topic)
    # The other producers still wait for the sleeper, which will wake up to their requests. These
    # records take the offsets that it would give them.
    load.add_producer(LIBRDKAFKA).write(60)
    sleeper.resume()

    heal_and_check(cluster, load)


def test_disk_is_wiped(run, cluster, topic):
    load = run(Load(topic, LIBRDKAFKA, FRANZ_GO)).start()
    wiped = Group(topic).coordinator()

    with load.at_full_speed():
        wiped.kill()
    wiped.wipe()
    # At once, while the site may still count on the records that it had.
    wiped.start()

    heal_and_check(cluster, load)
    assert Group(topic).coordinator() is wiped
    assert topic.owners().count(wiped.id) == 2
    assert [batches[-1].next_offset for batches in topic.batches(wiped)] == topic.end_offsets()


def test_rolling_restart_shows_the_application_no_error(run, cluster, topic):
    load = run(Load(topic, JAVA, LIBRDKAFKA, FRANZ_GO)).start()

    for instance in cluster.members.values():
        with load.at_full_speed():
            instance.stop()
        load.wait_for_progress()
        instance.start()
        cluster.wait_until_in_sync()

    # Any other error would have ended its driver.
    assert heal_and_check(cluster, load) == []


def test_new_coordinator_knows_the_members_and_their_commits(run, cluster, topic):
    group = Group(topic)
    member = run(Consumer(LIBRDKAFKA, topic, "member"))
    before = group.settle(member)
    run(Producer(LIBRDKAFKA, topic)).write(60)
    group.wait_until_all_is_committed()
    # A dead member can neither join nor commit again, so all that is known of it was replicated.
    member.kill()

    group.coordinator().kill()

    successor = group.coordinator()
    assert wire.committed(successor.address, topic.name, topic.name, 6) == [10] * 6
    assert wait_for("the group to be described", group.members) == before


def test_batch_retried_at_a_new_owner_is_not_duplicated(run, new_cluster):
    cluster = run(new_cluster())
    owner = cluster.members[1]
    relay = run(relay_to(owner))
    cluster.start()
    producers = [
        run(Producer(client, Topic(cluster, client.name).create(on=[1, 2, 3])))
        for client in [JAVA, LIBRDKAFKA, FRANZ_GO]
    ]
    cluster.wait_until_healed()
    for producer in producers:
        producer.write(100)

    relay.lose_answers()
    for producer in producers:
        producer.send(1)
    for producer in producers:
        wait_for("the batch", producer.topic.batches, lambda log: log[0][-1].next_offset == 101)
        assert producer.acked == 100
    owner.kill()

    for producer in producers:
        producer.write(100)
        assert producer.topic.read() == producer.log, producer.name
