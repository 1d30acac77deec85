"""Groups of the consumer protocol (KIP-848). test_restarts.py has what survives a restart."""

from signal import SIGCONT, SIGSTOP

import pytest

from harness.clients import COOPERATIVE, FRANZ_GO, JAVA, LIBRDKAFKA, MODERN_CLIENTS
from harness.drivers import Consumer, Producer, assert_never_held_twice, read_together
from harness.groups import Group
from harness.matrix import case, over
from harness.records import laid_out, numbered
from harness.servers import relay_to
from harness.tools import table
from harness.topics import Topic
from harness.waiting import wait_for_value

pytestmark = [pytest.mark.usefixtures("clients"), pytest.mark.mostly_single]

CASTS = [
    case((JAVA, LIBRDKAFKA, FRANZ_GO), id="mixed", usual=True),
    *(case((client,) * 3, id=client.name) for client in MODERN_CLIENTS),
]
"""The clients of a group's three members."""


@pytest.fixture
def topic(server, name):
    return Topic(server, name, partitions=6).create()


@pytest.fixture
def join(run):
    def join(client, topic, name, protocol="consumer", **options):
        return run(Consumer(client, topic, name, protocol=protocol, **options))

    return join


def settle(group, *members):
    """Waits until the coordinator and the clients agree on who has what."""
    described = group.settle(*members)
    for member in members:
        share = described[member.name].partitions
        wait_for_value(f"the share of {member.name}", lambda it=member: it.assigned, share)
    return described


@pytest.mark.waits
@pytest.mark.parametrize("cast", CASTS)
def test_group_of_three_loses_nothing_while_members_join_leave_and_die(run, join, new_server, cast):
    sessions = (
        {"groups.consumer_session_timeout": "8s"},
        {"group.consumer.session.timeout.ms": 8000},
    )
    topic = Topic(new_server(*sessions).start(), "orders", partitions=6).create()
    group = Group(topic)
    producer = run(Producer(LIBRDKAFKA, topic))
    stayer = join(cast[0], topic, "stayer")
    settle(group, stayer)

    with producer.streaming():
        # An automatic commit may cover a record that the kill keeps from being reported.
        victim = join(cast[1], topic, "victim", ordered_commits=True)
        leaver = join(cast[2], topic, "leaver")
        kept = settle(group, stayer, victim, leaver)["stayer"].partitions
        assert len(kept) == 2
        leaver.finish()
        settle(group, stayer, victim)
        victim.kill()
        settle(group, stayer)
        joiner = join(cast[2], topic, "joiner")
        settle(group, stayer, joiner)
    producer.write(60)

    everyone = [stayer, victim, leaver, joiner]
    assert read_together(everyone, producer.log) == producer.log
    group.wait_until_all_is_committed()
    assert group.protocol() == "consumer"
    assert_never_held_twice(everyone)
    assert len(stayer.revoked) == 4 + 3, "only what must move is revoked"
    assert victim.revoked == []


@pytest.mark.ours_only
def test_member_that_misses_an_answer_is_told_its_assignment_again(run, join, new_server):
    """librdkafka waits one heartbeat interval for an answer, and then does not ask for it again."""
    server = new_server()
    relays = [run(relay_to(member)) for member in server.members.values()]
    topic = Topic(server.start(), "orders", partitions=6).create()
    group = Group(topic)
    first = join(LIBRDKAFKA, topic, "first")
    settle(group, first)

    first.signal(SIGSTOP)
    for relay in relays:
        relay.lose_answers()
    second = join(LIBRDKAFKA, topic, "second")
    wait_for_value("the members", group.client_ids, {"first", "second"})
    first.signal(SIGCONT)

    settle(group, first, second)
    assert len(first.revoked) == 3


def test_pattern_picks_up_a_new_topic(join, server, name):
    records = [numbered(number, partitions=2) for number in range(10)]
    first = Topic(server, f"{name}.eu", partitions=2).create()
    first.write(records)
    members = [
        join(client, first, client.name, group=f"{name}-{client}", pattern=rf"{name}\.[a-z]{{2}}$")
        for client in MODERN_CLIENTS
    ]
    for member in members:
        read_together([member], laid_out(records))

    stranger = Topic(server, f"{name}.asia", partitions=2).create()
    stranger.write(records)
    second = Topic(server, f"{name}.us", partitions=2).create()
    second.write(records)

    for member in members:
        read = f"what {member.name} has read"
        wait_for_value(read, lambda it=member: dict(it.sightings(second)), laid_out(records))
        assert {change.topic for change in member.changes} == {first.name, second.name}
        assert member.revoked == []
        assert Group(first, f"{name}-{member.name}").protocol() == "consumer"


# franz-go omits its instance id when it leaves, so Apache Kafka too keeps its successor out.
@over([LIBRDKAFKA, JAVA], usual=[LIBRDKAFKA])
def test_static_member_restarts_without_a_rebalance(run, join, topic, client):
    group = Group(topic)
    producer = run(Producer(LIBRDKAFKA, topic))
    stayer, restarter = (join(client, topic, name, static=True) for name in ["stayer", "restarter"])
    before = settle(group, stayer, restarter)
    producer.write(60)
    group.wait_until_all_is_committed()
    changes_before = stayer.changes

    restarter.finish()
    producer.write(60)
    returned = join(client, topic, "restarter", static=True)

    assert read_together([stayer, restarter, returned], producer.log) == producer.log
    assert returned.log.keys().isdisjoint(restarter.log)
    after = settle(group, stayer, returned)
    assert after["stayer"] == before["stayer"]
    assert after["restarter"].instance_id == "restarter"
    assert after["restarter"].partitions == before["restarter"].partitions
    assert after["restarter"].id != before["restarter"].id
    assert stayer.changes == changes_before
    assert group.protocol() == "consumer"


@over(MODERN_CLIENTS, usual=[FRANZ_GO])
def test_members_choose_the_assignor(join, topic, client):
    groups = {it: Group(topic, f"{topic.name}-{it}") for it in ["uniform", "range"]}
    members = {
        it: [join(client, topic, name, group=group.name, assignor=it) for name in "ab"]
        for it, group in groups.items()
    }

    for assignor, group in groups.items():
        described = settle(group, *members[assignor])
        assert [len(member.partitions) for member in described.values()] == [3, 3]
        assert (group.protocol(), group.assignor()) == ("consumer", assignor)


@pytest.mark.parametrize("cast", CASTS)
@pytest.mark.parametrize("assignor", [case(COOPERATIVE, usual=True), case("range")])
def test_live_group_moves_to_the_consumer_protocol_and_back(
    run, join, topic, cast, assignor, is_kafka
):
    if is_kafka and assignor == COOPERATIVE and LIBRDKAFKA in cast:
        pytest.skip("Apache Kafka does not convert a cooperative group that librdkafka leads")
    group = Group(topic)
    producer = run(Producer(LIBRDKAFKA, topic))
    options = {"classic": {"assignor": assignor}, "consumer": {}}
    everyone, protocols = [], []

    def start(client, protocol):
        everyone.append(join(client, topic, f"m{len(everyone)}", protocol, **options[protocol]))
        return everyone[-1]

    members = [start(client, "classic") for client in cast]
    settle(group, *members)
    with producer.streaming():
        for protocol in ["consumer", "classic"]:
            for index, client in enumerate(cast):
                members[index].finish()
                members[index] = start(client, protocol)
                settle(group, *members)
                protocols.append(group.protocol())
    producer.write(60)

    # The group is of the consumer protocol for as long as any member is.
    assert protocols == ["consumer"] * 5 + ["classic"]
    assert read_together(everyone, producer.log) == producer.log
    group.wait_until_all_is_committed()
    assert_never_held_twice(everyone)


def test_consumer_groups_tool_describes_the_group(join, tools, topic):
    group, name = Group(topic), topic.name
    members = [join(LIBRDKAFKA, topic, each, assignor="range") for each in "ab"]
    described = settle(group, *members)
    topic.write(numbered(number, topic.partitions) for number in range(60))
    group.wait_until_all_is_committed()
    describe = f"consumer-groups --group {name} --describe"

    assert table(tools(describe)) == sorted(
        [name, name, str(partition), "10", "10", "0", member.id, "/127.0.0.1", client_id]
        for client_id, member in described.items()
        for partition in member.partitions
    )
    ((*_, assignor, state, epoch, target_epoch, count),) = table(
        tools(f"{describe} --state --verbose")
    )
    assert (assignor, state, target_epoch, count) == ("range", "Stable", epoch, "2")
    shares = {
        it.id: f"{name}:{','.join(map(str, sorted(it.partitions)))}" for it in described.values()
    }
    assert table(tools(f"{describe} --members --verbose")) == sorted(
        [name, it.id, "/127.0.0.1", client_id, "3", epoch, shares[it.id], epoch, shares[it.id]]
        for client_id, it in described.items()
    )
    assert [name, "Consumer"] in table(tools("consumer-groups --list --type consumer"))
