"""The commands that speak only the Kafka protocol work on Apache Kafka too."""

import json
import subprocess

import pytest
from kafka.partitioner import murmur2

from harness import built
from harness.acls import AUTHORIZING_KAFKA, acls
from harness.servers import ApacheKafka
from harness.topics import Topic, group_names, topic_names
from harness.waiting import PATIENCE, wait_for, wait_for_value

pytestmark = pytest.mark.ours_only


@pytest.fixture
def command(apache_kafka):
    def run(words, lines=(), server=apache_kafka):
        return subprocess.run(
            [built.DEBUG_BINARY, *words.split(), "--bootstrap", server.bootstrap],
            input="".join(f"{line}\n" for line in lines),
            stdout=subprocess.PIPE,
            text=True,
            timeout=PATIENCE,
            check=True,
        ).stdout

    return run


def test_a_topic_and_its_group_live_and_die_on_apache_kafka(apache_kafka, command, name):
    command(f"topic create {name} --partitions 2 --config retention.ms=86400000")
    wait_for("the topic", Topic(apache_kafka, name, 2).end_offsets)
    command(f"topic alter {name} --partitions 7")
    topic = Topic(apache_kafka, name, 7)
    wait_for("the new partitions", topic.end_offsets)
    assert "86400000" in command(f"topic describe {name}")
    assert name in command("topic list")

    # Every length that the hash treats differently, and bytes with their high bit set.
    keys = [stem + "x" * length for stem in ("k", "größe", "鍵") for length in range(9)]
    command(f"topic produce {name} -K : -H h=1 --compression lz4", [f"{it}:v" for it in keys])
    placed = {record.key: record.partition for record in topic.read().values()}
    assert placed == {it: (murmur2(it.encode()) & 0x7FFFFFFF) % 7 for it in keys}

    def read(flags):
        shown = command(f"topic consume {name} --group {name} --to-end --json {flags}")
        return [json.loads(line)["key"] for line in shown.splitlines()]

    assert sorted(read("--count 10") + read("")) == sorted(keys)
    assert read("") == []
    command(f"group seek {name} --to start")
    assert sorted(read("")) == sorted(keys)

    # As a member, which must have left for the group to be deleted.
    command(f"group seek {name} --to start")
    shown = command(f"topic consume {name} --group {name} --count 20 --json").splitlines()
    assert sorted([json.loads(line)["key"] for line in shown] + read("")) == sorted(keys)

    command(f"group delete {name} --yes")
    assert name not in group_names(apache_kafka)
    command(f"topic delete {name} --yes")
    wait_for_value("the topic to go", lambda: name in topic_names(apache_kafka), False)


def test_a_user_lives_and_dies_on_apache_kafka(command, name):
    command(f"user set {name}", ["a password"])
    wait_for("the user", lambda: name in command("user list"))
    command(f"user delete {name} --yes")
    wait_for("the user to go", lambda: name not in command("user list"))


def test_doctor_dials_what_apache_kafka_advertises(apache_kafka, command):
    assert f"advertises {apache_kafka.bootstrap}, and answers there" in command("doctor")


def test_an_acl_lives_and_dies_on_apache_kafka(command, run, tmp_path):
    kafka = run(ApacheKafka(tmp_path, AUTHORIZING_KAFKA)).start()
    command("acl create --user ann --operation read --topic orders. --prefixed", server=kafka)
    wait_for_value("the ACL", lambda: acls(kafka), {"allow ann read topic prefixed orders."})
    assert "orders." in command("acl list --user ann", server=kafka)
    command("acl delete --user ann --yes", server=kafka)
    wait_for_value("the ACL to go", lambda: acls(kafka), set())
