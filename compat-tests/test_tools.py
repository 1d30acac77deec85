"""Apache Kafka's command-line tools. Some exit with 0 on failure, so every effect is checked."""

import json
import re
import time

import pytest
from confluent_kafka import KafkaException, Producer

from harness import built
from harness.clients import LIBRDKAFKA
from harness.drivers import Consumer
from harness.groups import Group
from harness.logins import add_listeners
from harness.records import Record, numbered
from harness.tools import JVM, Tools, table
from harness.topics import Topic, topic_names
from harness.waiting import PATIENCE, wait_for, wait_for_value


@pytest.fixture
def topic(server, name):
    """Two partitions, each with five records stamped 1,000 and five stamped 2,000."""
    topic = Topic(server, name, partitions=2).create({"retention.ms": "-1"})
    topic.write((numbered(number, 2) for number in range(10)), timestamp_ms=1_000)
    topic.write((numbered(number, 2) for number in range(10, 20)), timestamp_ms=2_000)
    return topic


def settings(output):
    """Each NAME=VALUE that the config tool printed."""
    return re.findall(r"^  (\S+) sensitive=false", output, re.MULTILINE)


def test_topics(tools, server, name):
    tools(f"topics --create --topic {name} --partitions 2 --config retention.ms=60000")
    with pytest.raises(RuntimeError, match="already exists"):
        tools(f"topics --create --topic {name}")
    tools(f"topics --alter --topic {name} --partitions 3")
    wait_for_value("the end offsets", Topic(server, name, 3).end_offsets, [0, 0, 0])

    assert name in tools("topics --list").split()
    description = tools(f"topics --describe --topic {name}")
    assert f"PartitionCount: 3\tReplicationFactor: {len(server.members)}" in description
    assert "retention.ms=60000" in description
    rows = re.findall(r"Partition: (\d)\tLeader: (\d)\tReplicas: (\S+)\tIsr: (\S+)", description)
    assert [index for index, *_ in rows] == ["0", "1", "2"]
    everyone = [str(id) for id in server.members]
    assert sorted({owner for _, owner, *_ in rows}) == everyone
    for *_, replicas, in_sync in rows:
        assert sorted(replicas.split(",")) == sorted(in_sync.split(",")) == everyone

    tools(f"topics --delete --topic {name}")
    wait_for("the topic to go", lambda: name not in topic_names(server))


@pytest.mark.mostly_single
def test_configs(tools, topic):
    configs = f"configs --topic {topic.name}"
    tools(f"{configs} --alter --add-config max.message.bytes=2000 --delete-config retention.ms")

    assert settings(tools(f"{configs} --describe")) == ["max.message.bytes=2000"]
    assert "retention.ms=604800000" in settings(tools(f"{configs} --describe --all"))
    with pytest.raises(KafkaException, match="MSG_SIZE_TOO_LARGE"):
        topic.write([Record(0, "key", "x" * 3000)])


@pytest.mark.mostly_single
def test_configs_of_a_group(tools, name):
    configs = f"configs --group {name}"
    pace = "consumer.heartbeat.interval.ms=6000,consumer.session.timeout.ms=50000"
    tools(f"{configs} --alter --add-config {pace}")
    wait_for_value("its configs", lambda: settings(tools(f"{configs} --describe")), pace.split(","))
    assert f"configs for group {name} are" in tools("configs --entity-type groups --describe")
    with pytest.raises(RuntimeError, match=r"consumer\.session\.timeout\.ms must be"):
        tools(f"{configs} --alter --add-config consumer.session.timeout.ms=1")

    tools(f"{configs} --alter --delete-config consumer.session.timeout.ms")
    left = ["consumer.heartbeat.interval.ms=6000"]
    wait_for_value("its configs", lambda: settings(tools(f"{configs} --describe")), left)


def test_configs_of_brokers(tools, server):
    described = settings(tools("configs --entity-type brokers --describe --all"))
    for id, member in server.members.items():
        assert f"node.id={id}" in described
        assert any(re.match(f"advertised.listeners=.*{member.advertised}", it) for it in described)
    assert described.count("delete.topic.enable=true") == len(server.members)
    assert "log.cleanup.policy=delete" in described
    with pytest.raises(RuntimeError, match=r"InvalidRequestException.*log\.dirs"):
        tools("configs --broker 1 --alter --add-config log.dirs=elsewhere")


@pytest.mark.ours_only
@pytest.mark.usefixtures("jars")
def test_every_topic_config_of_kafka_is_classified():
    """The manual's tables come from the table by which the server honours and refuses."""
    reference = JVM.run("org.apache.kafka.storage.internals.log.LogConfig")
    manual = (built.ROOT / "docs/configuration.md").read_text().split("\n## Topic configs\n")[1]

    classified = re.findall(r"^\| `(\S+)` \|", manual, re.MULTILINE)
    assert "cleanup.policy" in classified
    assert sorted(classified) == sorted(re.findall(r'id="topicconfigs_([^"]+)"', reference))


def test_cluster_and_its_versions(tools, server):
    assert re.fullmatch(r"Cluster ID: [\w-]{22}\n", tools("cluster cluster-id"))
    endpoints = [row[:3] for row in table(tools("cluster list-endpoints"))]
    assert endpoints == [
        [str(id), "127.0.0.1", str(member.advertised.port)] for id, member in server.members.items()
    ]
    versions = tools("broker-api-versions")
    assert versions.count("Fetch(1): 4 to 18 [usable: 18]") == len(server.members)


@pytest.mark.mostly_single
def test_features(tools):
    levels = re.findall(r"Feature: (\S+).*FinalizedVersionLevel: (\S+)", tools("features describe"))
    assert {("metadata.version", "4.1-IV1"), ("group.version", "1")} <= set(levels)
    assert ("transaction.version", "2") in levels
    assert "was upgraded to 27" in tools("features upgrade --feature metadata.version=27")
    with pytest.raises(RuntimeError, match=r"Could not downgrade metadata\.version to 21"):
        tools("features downgrade --feature metadata.version=21")


@pytest.mark.mostly_single
def test_consumer_groups(run, tools, topic):
    group, name = Group(topic), topic.name
    groups = f"consumer-groups --group {name}"
    consumer = run(Consumer(LIBRDKAFKA, topic, "reader"))
    member = group.settle(consumer)["reader"]
    group.wait_until_all_is_committed()

    assert name in tools("consumer-groups --list --state stable").split()
    assert [name, "Classic", "consumer"] in table(tools("groups --list"))
    assert table(tools(f"{groups} --describe")) == [
        [name, name, partition, "10", "10", "0", member.id, "/127.0.0.1", "reader"]
        for partition in ["0", "1"]
    ]
    assert "GroupNotEmptyException" in tools(f"{groups} --delete")
    consumer.finish()

    tools(f"{groups} --reset-offsets --topic {name} --shift-by -4 --execute")
    assert group.committed() == [6, 6]
    tools(f"{groups} --delete-offsets --topic {name}:0")
    assert group.committed() == [None, 6]
    tools(f"{groups} --delete")
    assert group.committed() == [None, None]
    assert name not in tools("consumer-groups --list").split()


@pytest.mark.mostly_single
@pytest.mark.usefixtures("jars")
def test_acls_and_users(new_server):
    authorizer = "org.apache.kafka.metadata.authorizer.StandardAuthorizer"
    server = new_server(
        ours={"security.authorize": True, "security.super_users": ["ANONYMOUS"]},
        theirs={"authorizer.class.name": authorizer, "super.users": "User:ANONYMOUS"},
    )
    login = {
        "bootstrap.servers": add_listeners(server, None),
        "security.protocol": "SASL_PLAINTEXT",
        "sasl.mechanism": "SCRAM-SHA-512",
        "sasl.username": "ann",
        "sasl.password": "sesame",
    }
    tools = Tools(server.start())
    tools("configs --user ann --alter --add-config SCRAM-SHA-512=[iterations=4096,password=sesame]")
    topic = Topic(server, "orders.eu").create()
    assert "SCRAM-SHA-512=iterations=4096" in tools("configs --user ann --describe")

    def may_write():
        try:
            topic.write_with(Producer(login), [numbered(0, partitions=1)])
        except KafkaException as refusal:
            assert "TOPIC_AUTHORIZATION_FAILED" in str(refusal)  # noqa: PT017
            return False
        return True

    def listed():
        output = tools("acls --list --topic orders.eu --resource-pattern-type match")
        return sorted(
            re.findall(r"User:ann, host=\*, operation=(\w+), permissionType=(\w+)", output)
        )

    assert not may_write()
    tree = "--topic orders. --resource-pattern-type prefixed"
    tools(f"acls --add --allow-principal User:ann --producer {tree}")
    wait_for("leave to write", may_write)
    allowed = [("CREATE", "ALLOW"), ("DESCRIBE", "ALLOW"), ("WRITE", "ALLOW")]

    denial = "--deny-principal User:ann --operation Write --topic orders.eu"
    tools(f"acls --add {denial}")
    wait_for_value("the ACLs", listed, [*allowed, ("WRITE", "DENY")])
    wait_for("the denial", lambda: not may_write())

    tools(f"acls --remove --force {denial}")
    wait_for_value("the ACLs", listed, allowed)
    wait_for("leave to write", may_write)


def test_transactions(tools, topic, name):
    producer = topic.begin_transaction(name, [Record(0, "key", "wanted")])

    def described():
        (row,) = table(tools(f"transactions describe --transactional-id {name}"))
        return row

    coordinator, _, id, epoch, state, timeout, *_, partitions = described()
    assert (state, timeout, partitions) == ("Ongoing", "600000", f"{name}-0")
    assert [name, coordinator, id, "Ongoing"] in table(tools("transactions list"))
    producers = table(tools(f"transactions describe-producers --topic {name} --partition 0"))
    assert [(row[1], row[-1]) for row in producers if row[0] == id] == [(epoch, "10")]

    producer.commit_transaction(PATIENCE)
    wait_for_value("its state", lambda: described()[4], "CompleteCommit")
    assert topic.stable_offsets() == [12, 10]

    producer.begin_transaction()
    topic.write_with(producer, [Record(0, "key", "unwanted")])
    tools(f"transactions forceTerminateTransaction --transactionalId {name}")
    wait_for_value("the stable offsets", topic.stable_offsets, [14, 10])
    assert (0, 12) not in topic.read("read_committed")


@pytest.mark.parametrize("size", [1])
@pytest.mark.usefixtures("jars")
def test_a_hanging_transaction_is_found_and_aborted(new_server):
    server = new_server().start()
    tools, topic = Tools(server), Topic(server, "held").create()
    # The tool looks only at producers whose last record is older than any timeout.
    long_ago = int(time.time() - 3600) * 1000
    topic.begin_transaction("lost", [Record(0, "key", "lost")], long_ago)
    server.stop()
    for file in list(server.directory.glob("data/**/__transaction_state-*/*")):
        file.unlink()
    server.start()
    wait_for("the topic to be served", topic.end_offsets)
    alive = topic.begin_transaction("alive", [Record(0, "key", "alive")], long_ago)

    (hanging,) = table(tools("transactions find-hanging --broker-id 1"))
    assert (hanging[:2], hanging[5]) == (["held", "0"], "0")
    alive.commit_transaction(PATIENCE)
    wait_for_value("the end offset", topic.end_offsets, [3])
    assert topic.stable_offsets() == [0]

    tools("transactions abort --topic held --partition 0 --start-offset 0")
    wait_for_value("the stable offset", topic.stable_offsets, [4])
    assert list(topic.read("read_committed")) == [(0, 1)]
    assert table(tools("transactions find-hanging --broker-id 1")) == []


@pytest.mark.parametrize(("at", "offset"), [("latest", 10), ("1500", 5)])
@pytest.mark.mostly_single
def test_get_offsets(tools, topic, at, offset):
    lines = tools(f"get-offsets --topic {topic.name} --time {at}").split()
    assert lines == [f"{topic.name}:0:{offset}", f"{topic.name}:1:{offset}"]


def test_delete_records(tools, topic, tmp_path):
    plan = tmp_path / "plan.json"
    cut = {"topic": topic.name, "partition": 1, "offset": 7}
    plan.write_text(json.dumps({"version": 1, "partitions": [cut]}))

    assert "low_watermark: 7" in tools(f"delete-records --offset-json-file {plan}")
    assert topic.start_offsets() == [0, 7]


def test_log_dirs(tools, topic):
    report = json.loads(tools(f"log-dirs --describe --topic-list {topic.name}").splitlines()[-1])

    assert sorted(broker["broker"] for broker in report["brokers"]) == list(topic.server.members)
    for broker in report["brokers"]:
        (directory,) = broker["logDirs"]
        assert directory["error"] is None
        assert {each["partition"]: each["size"] for each in directory["partitions"]} == {
            f"{topic.name}-{index}": sum(len(batch.data) for batch in batches)
            for index, batches in enumerate(topic.batches())
        }


@pytest.mark.mostly_single
def test_console_producer_and_consumer_on_a_topic_created_by_use(tools, name):
    lines = "first\tone\nsecond\ttwo\n"
    tools(f"console-producer --topic {name} --property parse.key=true", stdin=lines)

    consume = f"console-consumer --topic {name} --from-beginning --max-messages 2"
    assert tools(f"{consume} --property print.key=true") == lines
