"""What only several servers can do: reads from a follower, moves and elections."""

import json
import re

import pytest

from harness import wire
from harness.clients import FRANZ_GO, JAVA, LIBRDKAFKA
from harness.drivers import Consumer, Producer, read_together
from harness.records import Record, laid_out
from harness.tools import Tools
from harness.topics import Topic
from harness.waiting import wait_for_value


@pytest.fixture
def size():
    return 3


@pytest.mark.ours_only
@pytest.mark.parametrize("client", [JAVA, LIBRDKAFKA, FRANZ_GO], ids=str, indirect=True)
def test_consumer_reads_from_the_follower_in_its_rack(run, server, name, client):
    topic = Topic(server, name).create(on=[1, 2, 3])
    producer = run(Producer(LIBRDKAFKA, topic))
    producer.write(300)
    topic.wait_until_replicas_match()

    def fetched():
        return [it.counter("sluicegate_fetched_bytes_total") for it in server.members.values()]

    before = fetched()
    consumer = run(Consumer(client, topic, "reader", rack=server.members[3].rack))
    read_together([consumer], producer.log)
    producer.write(300)

    assert read_together([consumer], producer.log) == producer.log
    from_owner, from_other, from_near = (a - b for a, b in zip(fetched(), before, strict=True))
    assert (from_owner, from_other) == (0, 0)
    assert from_near >= sum(len(batch.data) for batch in topic.batches()[0])


def test_reassign_partitions(tools, server, name, tmp_path):
    # Many batches, as a throttle lets the first one through whatever its size.
    records = [Record(0, str(number), "x" * 100_000) for number in range(60)]
    topic = Topic(server, name).create(on=[1, 2])
    topic.write(records)
    plan = tmp_path / "plan.json"
    move = {"topic": name, "partition": 0, "replicas": [3, 2]}
    plan.write_text(json.dumps({"version": 1, "partitions": [move]}))
    reassign = f"reassign-partitions --reassignment-json-file {plan}"

    assert "Successfully started" in tools(f"{reassign} --execute --throttle 1000")
    listed = tools("reassign-partitions --list")
    assert re.search(rf"{name}-0: replicas: [123,]{{5}}\. adding: 3\. removing: 1\.", listed)
    assert "Successfully cancelled" in tools(f"{reassign} --cancel")
    wait_for_value("the replicas", lambda: sorted(topic.placements()[0].replicas), [1, 2])

    assert "Successfully started" in tools(f"{reassign} --execute --throttle 100000000")
    wait_for_value("the placement", topic.placements, [wire.Placement(3, [3, 2], {2, 3})])
    assert "throttled.replicas=0:" in tools(f"configs --topic {name} --describe")
    assert f"partition {name}-0 is completed" in tools(f"{reassign} --verify")
    assert "throttled" not in tools(f"configs --topic {name} --describe")
    assert topic.read() == laid_out(records)


@pytest.mark.usefixtures("jars")
def test_leader_election(run, new_cluster):
    never_by_itself = {"site.return_delay": "1h"}, {"auto.leader.rebalance.enable": "false"}
    cluster = run(new_cluster(*never_by_itself)).start()
    topic = Topic(cluster, "orders", partitions=2).create(on=[1, 2, 3])
    cluster.members[1].stop()
    cluster.members[1].start()
    cluster.wait_until_in_sync()
    stand_in = topic.owners()[1]
    assert 1 not in topic.owners()

    elect = "leader-election --election-type preferred --topic orders --partition 0"
    assert "Successfully completed leader election" in Tools(cluster)(elect)

    wait_for_value("the owners", topic.owners, [1, stand_in])
    assert "Valid replica already elected" in Tools(cluster)(elect)
