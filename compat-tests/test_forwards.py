"""An edge forwards to Apache Kafka: through cuts and kills, and with the fewest rights."""

import random
from contextlib import ExitStack
from dataclasses import replace

import pytest

from harness.acls import AUTHORIZING_KAFKA, add_acls
from harness.clients import FRANZ_GO, JAVA, LIBRDKAFKA
from harness.commands import operate
from harness.drivers import Producer
from harness.logins import PASSWORD, add_listeners, add_user
from harness.matrix import case
from harness.net import Line, free_address
from harness.records import numbered
from harness.servers import ApacheKafka
from harness.topics import Topic
from harness.waiting import wait_for, wait_for_value

pytestmark = [pytest.mark.ours_only, pytest.mark.waits, pytest.mark.usefixtures("jars")]

QUICK_KAFKA = {
    "offsets.topic.num.partitions": 1,
    "transaction.state.log.num.partitions": 1,
    "transaction.abort.timed.out.transaction.cleanup.interval.ms": 1000,
    # A killed broker cannot register again until its session has ended.
    "broker.heartbeat.interval.ms": 500,
    "broker.session.timeout.ms": 4000,
}
PATH = "sluicegate.path"


def forward(target, **keys):
    return {"forward": [{"name": "up", "target": target, "retry_delay": "50ms", **keys}]}


def status(edge):
    (only,) = operate(edge, "forward", "status")["forwards"]
    return only


def assert_arrived_once(topic, kafka):
    """Waits until Apache Kafka has been sent all of `topic`, and has no open transaction."""
    copy = replace(topic, server=kafka)
    here = topic.stamped()

    def lag():
        return status(topic.server)["topics"].get(topic.name, {}).get("lag")

    wait_for_value(f"the lag of {topic.name}", lag, 0)
    wait_for(
        f"the transactions on {topic.name} to end",
        lambda: (copy.stable_offsets(), copy.end_offsets()),
        lambda offsets: offsets[0] and offsets[0] == offsets[1],
    )
    there = copy.stamped("read_committed")
    paths = {record.headers.pop(PATH) for partition in there for record, _ in partition}
    assert len(paths) == 1
    assert [len(partition) for partition in there] == [len(partition) for partition in here]
    assert there == here
    return copy


def wait_for_more(what, count, than):
    wait_for(what, count, lambda seen: seen > than)


def line_to(kafka):
    """Gives the broker a listener that it advertises behind a line. Observers use the other."""
    near, far = free_address(), free_address()
    plain = f"PLAINTEXT://{kafka.address}"
    kafka.settings |= {
        "listeners": f"{plain},LINE://{far},CONTROLLER://{kafka.peer}",
        "advertised.listeners": f"{plain},LINE://{near}",
        "listener.security.protocol.map": "PLAINTEXT:PLAINTEXT,LINE:PLAINTEXT,CONTROLLER:PLAINTEXT",
    }
    return Line(near, far), str(near)


SHORT = {"reset": 6, "silence": 1, "edge": 2}
FULL = {"reset": 40, "silence": 10, "edge": 12, "kafka": 4}
"""How often the line is reset or falls silent, and each side is killed."""
WRITERS = [(LIBRDKAFKA, "gzip"), (FRANZ_GO, "zstd"), (JAVA, "lz4"), (FRANZ_GO, "snappy")]


@pytest.mark.parametrize(
    ("seed", "counts", "writers"),
    [case(1, SHORT, WRITERS[:2], id="short", usual=True), case(2, FULL, WRITERS, id="50-cuts")],
)
def test_each_record_arrives_once_through_cuts_and_kills(
    run, new_sluicegate, tmp_path, seed, counts, writers
):
    kafka = run(ApacheKafka(tmp_path, QUICK_KAFKA))
    line, target = line_to(kafka)
    run(line)
    kafka.start()
    edge = new_sluicegate(forward(target, filter="sensors.*", idle_timeout="2s")).start()
    producers = {
        codec: run(Producer(client, Topic(edge, f"sensors.{codec}", 3).create(), codec))
        for client, codec in writers
    }
    chance = random.Random(seed)
    faults = [fault for fault, count in counts.items() for _ in range(count)]
    chance.shuffle(faults)

    def forwarded():
        return edge.counter("sluicegate_forward_records_total")

    with ExitStack() as load:
        for producer in producers.values():
            load.enter_context(producer.streaming())
        wait_for("the first records to arrive", forwarded)
        for fault in faults:
            # Each fault meets a request or an answer on its way, at any step of a transaction.
            pieces, late = chance.randrange(24), chance.random() < 0.5
            print(f"{fault} after {pieces} pieces; the rest is {'late' if late else 'lost'}")
            stall = line.stall_after(pieces)
            if victim := {"edge": edge, "kafka": kafka}.get(fault):
                victim.kill()
                stall.hang_up()
                victim.start()
            else:
                if fault == "reset":
                    stall.hang_up()
                wait_for(f"the forward to dial again after the {fault}", line.is_redialled)
            # What was held up comes only once the forward has gone on without it.
            wait_for_more("the forward to go on", forwarded, forwarded())
            stall.end(deliver=late)

    aborted = 0
    for codec, producer in producers.items():
        assert producer.topic.read() == producer.log
        copy = assert_arrived_once(producer.topic, kafka)
        assert len(copy.placements()) == 3
        batches = [batch for partition in copy.batches() for batch in partition]
        assert {batch.codec for batch in batches if not batch.is_marker} == {codec}
        aborted += len(copy.read()) - len(producer.sent)
    print(f"{sum(len(it.sent) for it in producers.values())} records, and {aborted} aborted")
    if counts is FULL:
        assert aborted, "no fault met an open transaction"


@pytest.fixture(scope="module")
def guarded_kafka(tmp_path_factory):
    """A broker with an authorizer, and the address at which it asks for a login."""
    with ApacheKafka(tmp_path_factory.mktemp("kafka"), QUICK_KAFKA | AUTHORIZING_KAFKA) as kafka:
        target = add_listeners(kafka, None)
        yield kafka.start(), target


TOPIC_RIGHTS = {"exactly_once": ["write", "read"], "at_least_once": ["write"]}
OTHER_RIGHTS = {"exactly_once": ["write transactional_id", "read group"], "at_least_once": []}


@pytest.mark.thorough
@pytest.mark.parametrize(
    ("delivery", "missing"),
    [(mode, right) for mode, rights in TOPIC_RIGHTS.items() for right in [*rights, "create"]],
)
def test_documented_rights_suffice_and_each_on_a_topic_is_needed(
    guarded_kafka, new_sluicegate, delivery, missing
):
    kafka, target = guarded_kafka
    user = f"{delivery}-{missing}"
    login = {"principal": user, "password": PASSWORD}
    edge = new_sluicegate(forward(target, filter="*", delivery=delivery, **login))
    present, absent, barred = (
        Topic(edge, f"{user}.{name}", 2) for name in ["present", "absent", "barred"]
    )

    def on(topic, rights):
        return {f"allow {user} {right} topic literal {topic.name}" for right in rights}

    rights = TOPIC_RIGHTS[delivery]
    acls = {f"allow {user} {it} prefixed sluicegate-forward." for it in OTHER_RIGHTS[delivery]}
    acls |= on(present, rights) | on(absent, [*rights, "create"])
    add_acls(kafka, acls | on(barred, {*rights, "create"} - {missing}))
    add_user(kafka, user)
    for topic in [present] if missing == "create" else [present, barred]:
        replace(topic, server=kafka).create()
    edge.start()
    for topic in [barred, present, absent]:
        topic.create().write(numbered(number, 2) for number in range(20))

    held_up = wait_for(
        "both partitions to stop",
        lambda: status(edge)["held_up"],
        lambda held: [it["topic"] for it in held if it["stopped"]] == [barred.name] * 2,
    )
    for it in held_up:
        assert it["offset"] == 0
        assert "TopicAuthorizationFailed" in it["reason"]
    for topic in [present, absent]:
        topic.write(numbered(number, 2) for number in range(20, 40))
        assert_arrived_once(topic, kafka)
    wait_for_value("the state", lambda: status(edge)["state"], "stopped")
    if missing != "create":
        assert replace(barred, server=kafka).read("read_committed") == {}

    add_acls(kafka, on(barred, [missing]))
    operate(edge, "forward", "resume")
    assert_arrived_once(barred, kafka)
    wait_for_value("the state", lambda: status(edge)["state"], "live")
