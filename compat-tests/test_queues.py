"""Flow control as real clients meet it: queue rules, the warm-up and quotas."""

import json
import re
import signal

import pytest

from harness.clients import FRANZ_GO, JAVA, LIBRDKAFKA, MODERN_CLIENTS
from harness.commands import instances, operate
from harness.drivers import Consumer, Producer, read_together
from harness.groups import Group
from harness.matrix import case
from harness.net import http_request
from harness.records import laid_out, numbered
from harness.tools import JVM, Tools
from harness.topics import Topic
from harness.waiting import wait_for, wait_for_value

pytestmark = pytest.mark.ours_only

PARTITIONS = 3
"""On a site each instance owns one, so two owners are not the group's coordinator."""
LIMIT = 50
FULL = LIMIT * PARTITIONS


def rule(policy, **keys):
    return {"filter": "*", "max_client_queue": LIMIT, "overflow_policy": policy, **keys}


# A test chooses its rule by the name of its subscriber.
RULES = {
    "flow.queue": [
        rule("reject_message", group="wait-.*", backpressure="wait"),
        rule("reject_message", group="reject-.*", backpressure="reject"),
        rule("drop_update", client_id="dropper"),
        rule("unsubscribe", group="unsubscribe-.*"),
    ]
}
SIZES = {1: "single", 3: "site"}


def matrix(*usual):
    """Each client at each size. The usual pairs run without --thorough."""
    cases = [
        case(client, size, id=f"{client}-{label}", usual=(client, size) in usual)
        for client in MODERN_CLIENTS
        for size, label in SIZES.items()
    ]
    return pytest.mark.parametrize(("client", "size"), cases, indirect=["client"])


@pytest.fixture(scope="module")
def shared_site(new_cluster):
    with new_cluster(ours=RULES | {"site.failure_timeout": "60s"}) as site:
        yield site.start()


@pytest.fixture
def server(request, size, new_sluicegate):
    return request.getfixturevalue("shared_site") if size > 1 else new_sluicegate(RULES).start()


@pytest.fixture
def topic(server, name):
    return Topic(server, name, PARTITIONS).create()


@pytest.fixture
def healthy(run, topic):
    """A member of a second group, which no rule picks."""
    return run(Consumer(LIBRDKAFKA, topic, "healthy"))


def assert_missed_nothing(member, log):
    read_together([member], log)
    assert sorted(member.sightings(member.topic)) == sorted(log.items())
    Group(member.topic).wait_until_all_is_committed()


def counter(server, name, label=""):
    """Returns a function that tells how far the site's counter has risen since now."""

    def total():
        return sum(it.counter(f"sluicegate_{name}_total", label) for it in instances(server))

    start = total()
    return lambda: total() - start


def wait_for_queues(topic, full):
    """Waits until each owner knows the group's position. Each names one queue that is full."""
    expected = len(set(topic.owners())) if full else 0

    def reasons():
        _, page = http_request(
            instances(topic.server)[0].admin, "GET", f"/ready?topic={topic.name}"
        )
        return json.loads(page).get("reasons", [])

    wait_for(f"{expected} full queues", reasons, lambda seen: len(seen) == expected)


def fill_queues(group, producer):
    group.commit([0] * PARTITIONS)
    producer.write(FULL)
    wait_for_queues(group.topic, full=True)


@matrix((JAVA, 3), (FRANZ_GO, 1))
def test_producer_waits_for_room_and_keeps_its_order(run, topic, healthy, client):
    slow = Group(topic, f"wait-{topic.name}")
    producer = run(Producer(client, topic, codec="none"))
    fill_queues(slow, producer)
    stored = producer.log

    refusals = counter(topic.server, "flow_refused_batches", "queue")
    producer.send(2 * FULL)  # Several of Java's batches for each partition.
    wait_for("the producer to try again", refusals, lambda count: count > 3 * PARTITIONS)
    assert_missed_nothing(healthy, stored)
    assert producer.acked == FULL
    assert topic.read() == stored

    member = run(Consumer(client, topic, "slow", group=slow.name))
    producer.flush()
    assert topic.read() == producer.log
    assert read_together([member], producer.log) == producer.log
    assert_missed_nothing(healthy, producer.log)


@matrix((JAVA, 1))
def test_small_batch_does_not_overtake_a_new_producers_first(run, topic, client):
    """The server knows no sequence of this producer yet, and has room for only its last batch."""
    slow = Group(topic, f"wait-{topic.name}")
    filler = run(Producer(LIBRDKAFKA, topic))
    fill_queues(slow, filler)
    slow.commit([LIMIT // 2] * PARTITIONS)
    wait_for_queues(topic, full=False)

    refusals = counter(topic.server, "flow_refused_batches", "queue")
    producer = run(Producer(client, topic, codec="none", first=FULL))
    producer.send(FULL)
    wait_for("the producer to try again", refusals, lambda count: count > PARTITIONS)
    run(Consumer(LIBRDKAFKA, topic, "slow", group=slow.name))

    producer.flush()
    assert topic.read() == laid_out(filler.sent + producer.sent)


REJECTIONS = {
    JAVA: "PolicyViolationException: {why}",
    LIBRDKAFKA: "POLICY_VIOLATION",
    FRANZ_GO: "POLICY_VIOLATION",
}
"""Only Java hands the server's message on."""


@matrix((JAVA, 1), (LIBRDKAFKA, 3), (FRANZ_GO, 1))
def test_rejected_records_fail_and_the_producer_goes_on(run, topic, healthy, client):
    slow = Group(topic, f"reject-{topic.name}")
    producer = run(Producer(client, topic, codec="none", outlive_errors=True))
    fill_queues(slow, producer)

    refusals = counter(topic.server, "flow_refused_batches", "queue")
    why = f'group "{slow.name}" may be no more than {LIMIT} records behind'
    for partition in range(PARTITIONS):
        (error,) = producer.attempt(1)
        assert REJECTIONS[client].format(why=f"{why} on {topic.name}-{partition}") in error
    assert refusals() == PARTITIONS, "the client tried again"
    errors = producer.attempt(2 * FULL)
    assert len(errors) == 2 * FULL
    assert all(REJECTIONS[client].format(why=why) in error for error in errors)
    assert topic.end_offsets() == [LIMIT] * PARTITIONS

    slow.commit([LIMIT] * PARTITIONS)
    wait_for_queues(topic, full=False)
    assert producer.attempt(FULL) == []
    assert topic.read() == producer.log
    assert_missed_nothing(healthy, producer.log)


@matrix((LIBRDKAFKA, 1), (FRANZ_GO, 3))
def test_picked_client_skips_to_the_newest_records(run, topic, healthy, client):
    producer = run(Producer(LIBRDKAFKA, topic))
    for _ in range(10):
        producer.write(15 * PARTITIONS)
    oldest_kept = 10 * 15 - LIMIT
    starts = [
        max(batch.base_offset for batch in batches if batch.base_offset <= oldest_kept)
        for batches in topic.batches()
    ]
    assert all(starts)

    def newest():
        return {at: it for at, it in producer.log.items() if at[1] >= starts[it.partition]}

    dropped = counter(topic.server, "flow_dropped_offsets", "client")
    group = Group(topic, f"drop-{topic.name}")
    dropper = run(Consumer(client, topic, "dropper", group=group.name))
    read_together([dropper], newest())
    producer.write(FULL)  # As much as it may be behind.
    read_together([dropper], newest())

    assert sorted(dropper.sightings(topic)) == sorted(newest().items())
    assert dropper.errors == []
    assert dropped() >= sum(starts)  # A client may fetch an offset twice.
    group.wait_until_all_is_committed()
    assert_missed_nothing(healthy, producer.log)


def seek(group):
    operate(group.topic.server, "group", "seek", group.name, "--to=end")


def reset_offsets(group):
    which = f"--group {group.name} --topic {group.topic.name}"
    Tools(group.topic.server)(f"consumer-groups {which} --reset-offsets --to-latest --execute")


ADVICE = "unsubscribed until its position is set with `sluicegate group seek`"
FENCES = {
    (JAVA, "classic"): "join group response: Request parameters do not satisfy the configured",
    (JAVA, "consumer"): ADVICE,
    (LIBRDKAFKA, "classic"): "JoinGroup failed: Broker: Policy violation",
    (LIBRDKAFKA, "consumer"): "ConsumerGroupHeartbeat fatal error: Broker: Policy violation",
    (FRANZ_GO, "classic"): "unable to join group session: POLICY_VIOLATION",
    (FRANZ_GO, "consumer"): ADVICE,
}
"""What each client tells its application."""
FATAL_FENCES = {(JAVA, "consumer"), (LIBRDKAFKA, "consumer")}
"""These give up for good. The others keep trying to join."""
USUAL_FENCES = {(JAVA, "classic", 1), (LIBRDKAFKA, "consumer", 1), (FRANZ_GO, "classic", 3)}


@pytest.mark.parametrize(
    ("client", "protocol", "size"),
    [
        case(*pair, size, id=f"{pair[0]}-{pair[1]}-{label}", usual=(*pair, size) in USUAL_FENCES)
        for pair in FENCES
        for size, label in SIZES.items()
    ],
    indirect=["client"],
)
def test_group_is_fenced_until_its_position_is_set(run, topic, healthy, client, protocol):
    group = Group(topic, f"unsubscribe-{topic.name}")

    def join(name):
        options = {"group": group.name, "protocol": protocol, "outlive_errors": True}
        return run(Consumer(client, topic, name, **options))

    def wait_until_refused(member):
        told = FENCES[client, protocol]
        wait_for(
            f"{member.name} to say {told!r}", lambda: str(member.errors), lambda it: told in it
        )

    member, producer = join("member"), run(Producer(LIBRDKAFKA, topic))
    producer.write(PARTITIONS)
    group.wait_until_all_is_committed()
    assert group.protocol() == protocol

    fences = counter(topic.server, "flow_unsubscribed", "group")
    member.signal(signal.SIGSTOP)
    producer.write(2 * FULL)
    wait_for_value("the members", group.client_ids, set())
    member.signal(signal.SIGCONT)
    wait_until_refused(member)

    before = producer.log
    producer.write(FULL)
    newcomer = join("newcomer")
    wait_until_refused(newcomer)
    assert_missed_nothing(healthy, producer.log)
    assert member.log.keys() <= before.keys()
    assert newcomer.log == {}
    assert group.client_ids() == set()
    assert group.committed() == [1] * PARTITIONS
    assert fences() == 1
    newcomer.kill()

    (reset_offsets if (client, protocol) == (JAVA, "classic") else seek)(group)
    if (client, protocol) in FATAL_FENCES:
        member.kill()
        member = join("successor")
    skipped = producer.log
    producer.write(FULL)
    later = {place: it for place, it in producer.log.items() if place not in skipped}
    read_together([member], later)
    assert {place: it for place, it in member.log.items() if place not in before} == later
    group.wait_until_all_is_committed()
    assert_missed_nothing(healthy, producer.log)


@matrix((LIBRDKAFKA, 1))
def test_warmup_holds_producers_back_and_loses_nothing(run, new_sluicegate, size, client):
    server = new_sluicegate(size=size).start()

    def restart(warmup):
        server.kill()
        for instance in server.members.values():
            instance.settings["flow.warmup"] = warmup
        server.start()

    topic = Topic(server, "warm", PARTITIONS).create()
    producer = run(Producer(client, topic))
    producer.write(30)
    stored = producer.log

    # This one outlasts the test, so that a slow client cannot miss it.
    restart("1h")
    refusals = counter(server, "flow_refused_batches", "warmup")
    producer.send(30)
    member = run(Consumer(client, topic, "member"))
    wait_for("the producer to try again", refusals, lambda count: count > PARTITIONS)
    assert_missed_nothing(member, stored)
    assert producer.acked == 30

    restart("2s")
    producer.write(30)
    assert topic.read() == producer.log
    assert read_together([member], producer.log) == producer.log


def set_quotas(server, client_id, rate):
    """Returns the config tool's command for that client."""
    tools, configs = Tools(server), f"configs --entity-type clients --entity-name {client_id}"
    tools(f"{configs} --alter --add-config producer_byte_rate={rate},consumer_byte_rate={rate}")
    expected = {"producer_byte_rate": rate, "consumer_byte_rate": rate}
    for member in server.members.values():
        wait_for_value(f"the quotas on {member}", lambda m=member: quotas(m, configs), expected)
    return configs


def quotas(server, configs):
    described = Tools(server)(f"{configs} --describe")
    return {key: float(rate) for key, rate in re.findall(r"(\w+_rate)=([\d.E]+)", described)}


@pytest.mark.usefixtures("jars")
@matrix((FRANZ_GO, 1))
def test_quotas_throttle_only_their_client_and_lose_nothing(run, topic, name, client):
    server = topic.server
    rate = 24_000 // len(server.members)  # It holds on each instance.
    configs = set_quotas(server, name, rate)
    produces, fetches = (counter(server, "quota_throttles", it) for it in ["Produce", "Fetch"])
    unlimited = [numbered(number, PARTITIONS) for number in range(FULL)]
    topic.write(unlimited)
    assert topic.read() == laid_out(unlimited)
    assert (produces(), fetches()) == (0, 0)

    producer = run(Producer(client, topic, codec="none", first=FULL, name=name))
    producer.write(FULL)  # Over twice what it can save up.
    assert produces() > 0
    log = laid_out(unlimited + producer.sent)
    assert_missed_nothing(run(Consumer(client, topic, name)), log)
    assert fetches() > 0

    Tools(server)(f"{configs} --alter --delete-config producer_byte_rate")
    wait_for_value("the quotas", lambda: quotas(server, configs), {"consumer_byte_rate": rate})


@pytest.mark.usefixtures("jars")
@pytest.mark.thorough
def test_java_clients_are_told_their_throttle_times(topic, name, tmp_path):
    set_quotas(topic.server, name, rate=50_000)
    config = tmp_path / "client.properties"
    config.write_text(f"bootstrap.servers={topic.server.bootstrap}\nclient.id={name}\n")

    def longest_throttle(tool, arguments):
        arguments = f"--topic {topic.name} --print-metrics {arguments}".split()
        metrics = JVM.run(f"org.apache.kafka.tools.{tool}", arguments)
        return float(re.findall(r"-throttle-time-max:.*: (\S+)", metrics)[0])

    writing = f"--num-records 200 --record-size 1000 --throughput -1 --producer.config {config}"
    assert longest_throttle("ProducerPerformance", writing) > 0
    assert sum(topic.end_offsets()) == 200
    reading = (
        f"--messages 200 --consumer.config {config} --bootstrap-server {topic.server.bootstrap}"
    )
    assert longest_throttle("ConsumerPerformance", f"{reading} --timeout 90000") > 0
