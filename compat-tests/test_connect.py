"""Kafka Connect and MirrorMaker 2. Each test starts several JVMs, so none runs by default."""

from itertools import count

import pytest
from confluent_kafka.admin import ConfigResource

from harness.connect import MirrorMaker, Worker
from harness.groups import Group
from harness.records import laid_out, numbered
from harness.servers import ApacheKafka
from harness.topics import Topic, admin, topic_names
from harness.waiting import PATIENCE, repeating, wait_for, wait_for_value

pytestmark = [pytest.mark.thorough, pytest.mark.usefixtures("jars")]


def test_connectors_run_through_the_restart_of_each_worker(run, new_server, tmp_path):
    """One file is copied to a topic, exactly once, and from there to another, at least once."""
    server = new_server().start()
    topic = Topic(server, "lines").create()
    source, sink = tmp_path / "source.txt", tmp_path / "sink.txt"
    source.touch()
    sink.touch()
    workers = [run(Worker(tmp_path / name, server)).start() for name in ("one", "other")]
    file_source = {"connector.class": "FileStreamSource", "exactly.once.support": "required"}
    workers[0].add_connector("source", file_source | {"file": str(source), "topic": topic.name})
    file_sink = {"connector.class": "FileStreamSink"}
    workers[1].add_connector("sink", file_sink | {"file": str(sink), "topics": topic.name})
    numbers = count()

    def append():
        with source.open("a") as file:
            file.write(f"line {next(numbers)}\n")

    def wait_for_progress():
        latest = source.read_text().splitlines()[-1]
        wait_for(f"{latest} to be copied", lambda: latest in sink.read_text().splitlines())

    def wait_until_all_runs_on(worker):
        for name in ("source", "sink"):
            here = str(worker.address)
            wait_for_value(f"the worker of {name}", lambda it=name: worker.runner_of(it), here)

    append()
    with repeating(append, pause=0.02):
        wait_for_progress()
        runner = wait_for("the source to run", lambda: workers[0].runner_of("source"))
        survivor, victim = sorted(workers, key=lambda it: str(it.address) == runner)
        victim.kill()
        wait_until_all_runs_on(survivor)
        wait_for_progress()
        # With no worker left, all that the next one knows comes from Connect's own topics.
        survivor.stop()
        wait_until_all_runs_on(victim.start())
        wait_for_progress()
    wait_for_progress()

    lines = source.read_text().splitlines()
    assert [record.value for record in topic.read("read_committed").values()] == lines
    assert list(dict.fromkeys(sink.read_text().splitlines())) == lines


def retention(topic):
    with admin(topic.server) as client:
        (answer,) = client.describe_configs([ConfigResource("topic", topic.name)]).values()
        return answer.result(PATIENCE)["retention.ms"].value


def test_mirror_maker_copies_topics_and_groups_in_and_out(run, new_server, tmp_path):
    here = new_server().start()
    there = run(ApacheKafka(tmp_path / "kafka", {})).start()
    records = [numbered(number, partitions=3) for number in range(600)]
    copies = {
        Topic(there, "inbound", 3): Topic(here, "there.inbound", 3),
        Topic(here, "outbound", 3): Topic(there, "here.outbound", 3),
    }
    for original in copies:
        original.create({"retention.ms": "123456789"}).write(records[:300])
        Group(original).commit([100, 100, 100])

    run(MirrorMaker(tmp_path / "mirror-maker", {"here": here, "there": there})).start()

    for original, copy in copies.items():
        wait_for(f"{copy.name} to exist", lambda it=copy: it.name in topic_names(it.server))
        wait_for_value(f"the ends of {copy.name}", copy.end_offsets, [100, 100, 100])
        assert retention(copy) == "123456789"
        wait_for_value("the group's copy", Group(copy, original.name).committed, [100, 100, 100])
        original.write(records[300:])
        wait_for_value(f"the ends of {copy.name}", copy.end_offsets, [200, 200, 200])
        assert copy.read() == laid_out(records)
