"""Readers that name no rack, and `sluicegate group` on either kind of server."""

import json
import subprocess
from contextlib import closing
from dataclasses import replace

import confluent_kafka
import pytest

from harness import built
from harness.clients import FRANZ_GO, JAVA, KAFKAJS, LIBRDKAFKA
from harness.drivers import Consumer, Producer, read_together
from harness.net import Relay, free_address
from harness.topics import Topic, connection
from harness.waiting import PATIENCE, wait_for, wait_for_value

FOLLOWERS_HOST = "127.0.0.13"


@pytest.mark.ours_only
@pytest.mark.mostly_single
@pytest.mark.parametrize("size", [3])
def test_no_reader_is_starved_by_being_sent_to_a_follower(run, new_sluicegate, size, clients, name):
    # Only the owner sees the clients come from the follower's host.
    site = new_sluicegate(size=size)
    owner, follower = site.members[1], site.members[3]
    follower.settings["peer.bind"] = f"{FOLLOWERS_HOST}:{follower.peer.port}"
    owner.advertised = free_address()
    run(Relay(owner.advertised, owner.address, source=FOLLOWERS_HOST))
    site.start()
    link = {"name": "link", "filter": f"{name}.*"}
    secondary = new_sluicegate({"fanout": [{"name": "hq", "url": owner.bootstrap, "link": [link]}]})

    def from_follower():
        return follower.counter("sluicegate_fetched_bytes_total")

    pairs = []
    for client in clients:
        topic = Topic(site, f"{name}.{client}").create(on=[1, 2, 3])
        pairs.append((run(Producer(LIBRDKAFKA, topic)), run(Consumer(client, topic, "reader"))))
    secondary.start()

    def write_and_read(producer, consumer):
        producer.write(10)
        assert read_together([consumer], producer.log) == producer.log

    for pair in pairs:
        write_and_read(*pair)
    for client, pair in zip(clients, pairs, strict=True):
        before = from_follower()

        def reads_from_follower(pair=pair, before=before):
            write_and_read(*pair)
            return from_follower() > before

        if client not in (JAVA, LIBRDKAFKA, FRANZ_GO):
            assert not any(reads_from_follower() for _ in range(3))
        else:
            wait_for(f"{client} to read from the follower", reads_from_follower)

    follower.kill()
    for client, (producer, consumer) in zip(clients, pairs, strict=True):
        # KafkaJS takes a minute to join again if the follower was its coordinator.
        if client != KAFKAJS:
            write_and_read(producer, consumer)
        mirror = replace(producer.topic, server=secondary)
        wait_for_value("the mirror's end", mirror.end_offsets, [len(producer.log)])


def group_command(server, *arguments):
    command = [built.DEBUG_BINARY, "group", *arguments, "--json", f"--bootstrap={server.bootstrap}"]
    done = subprocess.run(command, capture_output=True, timeout=PATIENCE, check=False)
    return json.loads(done.stdout) if done.returncode == 0 else done.stderr.decode()


@pytest.mark.parametrize("protocol", ["classic", "consumer"])
def test_group_commands_work_on_apache_kafka(run, apache_kafka, name, protocol):
    topic = Topic(apache_kafka, name).create()
    run(Producer(LIBRDKAFKA, topic)).write(5)
    assert "there is no group" in group_command(apache_kafka, "describe", name)
    settings = {"group.id": name, "group.protocol": protocol, "client.rack": "east"}
    settings |= {"auto.offset.reset": "earliest", "enable.auto.commit": "false"}
    consumer = run(closing(confluent_kafka.Consumer(connection(apache_kafka) | settings)))
    consumer.subscribe([name])
    consumer.commit(consumer.poll(PATIENCE), asynchronous=False)

    group = group_command(apache_kafka, "describe", name)
    (member,), (partition,) = group["members"], group["partitions"]
    assert (group["state"], group["protocol"], group["assigned"]) == ("Stable", protocol, 1)
    assert (member["client_id"], member["host"]) == ("observer", "127.0.0.1")
    assert member["home"] == {"rack": "east", "reason": "client_rack"}
    assert (partition["committed"], partition["lag"], partition["member"]) == (1, 4, member["id"])
    listed = {it["group"]: it["protocol"] for it in group_command(apache_kafka, "list")}
    assert listed[name] == protocol
