"""What survives a restart. The clients run side by side, so each test restarts only once."""

from signal import SIGCONT, SIGSTOP

import pytest

from harness.clients import JAVA, JAVA_WITHOUT_REBOOTSTRAP, LIBRDKAFKA, MODERN_CLIENTS
from harness.drivers import Consumer, Producer, read_together
from harness.groups import Group
from harness.records import laid_out, numbered
from harness.servers import relay_to
from harness.topics import Topic
from harness.waiting import wait_for_value

RECORDS = [numbered(number, partitions=2) for number in range(40)]


@pytest.mark.parametrize("end", ["stop", "kill"], ids=["sigterm", "sigkill"])
@pytest.mark.mostly_single
def test_members_and_committed_offsets_survive(run, new_server, clients, end):
    server = new_server().start()
    ways = [(c, "classic") for c in clients] + [(c, "consumer") for c in MODERN_CLIENTS]
    groups, consumers = {}, {}
    ways = [(JAVA_WITHOUT_REBOOTSTRAP if c == JAVA else c, protocol) for c, protocol in ways]
    for client, protocol in ways:
        name = f"{client}-{protocol}"
        groups[name] = Group(Topic(server, name, partitions=2).create())
        consumers[name] = run(Consumer(client, groups[name].topic, name, protocol=protocol))
    before = {name: group.settle(consumers[name]) for name, group in groups.items()}
    for group in groups.values():
        group.topic.write(RECORDS[:20])
    for group in groups.values():
        group.wait_until_all_is_committed()
    # Frozen members can neither join nor commit again, so all that the server knows is recovered.
    for consumer in consumers.values():
        consumer.signal(SIGSTOP)

    getattr(server, end)()
    server.start()

    for name, group in groups.items():
        assert group.settle(consumers[name]) == before[name]
        assert group.committed() == [10, 10]
    for name, group in groups.items():
        consumers[name].signal(SIGCONT)
        group.topic.write(RECORDS[20:])
    for name, group in groups.items():
        assert read_together([consumers[name]], laid_out(RECORDS)) == laid_out(RECORDS)
        group.wait_until_all_is_committed()
    for client, protocol in ways:
        name = f"{client}-{protocol}"
        assert groups[name].protocol() == protocol
        # The other clients join afresh whenever they lose their coordinator.
        if client in (JAVA, LIBRDKAFKA):
            assert groups[name].members() == before[name]
            assert consumers[name].revoked == []


@pytest.mark.mostly_single
def test_batch_retried_after_kill_is_not_duplicated(run, new_server, clients):
    server = new_server()
    relays = [run(relay_to(member)) for member in server.members.values()]
    server.start()
    producers = [
        run(Producer(client, Topic(server, client.name).create()))
        for client in clients
        if client.idempotent
    ]
    for producer in producers:
        producer.write(100)

    for relay in relays:
        relay.lose_answers()
    for producer in producers:
        producer.send(1)
    for producer in producers:
        wait_for_value(f"the end of {producer.topic.name}", producer.topic.end_offsets, [101])
        assert producer.acked == 100
    server.kill()
    server.start()

    for producer in producers:
        producer.write(100)
        assert producer.topic.read() == producer.log, producer.name
