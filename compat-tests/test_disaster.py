"""Losing the primary: a forced promotion, the way back, and what running clients make of it."""

import time
from dataclasses import replace
from itertools import count

import pytest
from confluent_kafka import KafkaException

from harness.clients import FRANZ_GO, FRANZ_GO_BY_NAME, JAVA, KAFKA_PYTHON, LIBRDKAFKA
from harness.drivers import Consumer, Producer, read_together
from harness.groups import Group
from harness.links import LINK, Link, addresses, caught_up_mirror, fanout
from harness.load import NUMBERS_EACH
from harness.records import laid_out, numbered
from harness.topics import Topic
from harness.waiting import wait_for

pytestmark = pytest.mark.ours_only

ORDERS = {"filter": "orders"}


class Company:
    """A primary, its secondary, an edge that mirrors either, and all that they acknowledged."""

    def __init__(self, run, new_sluicegate, size):
        self.hq, self.backup = new_sluicegate(size=size), new_sluicegate(size=size)
        for site, other in [(self.hq, self.backup), (self.backup, self.hq)]:
            for member in site.members.values():
                member.settings |= fanout(addresses(other), ORDERS, standby=site is self.hq)
        self.edge = new_sluicegate(fanout(addresses(self.hq, self.backup), ORDERS))
        self.sites = [self.hq.start(), self.backup.start(), self.edge.start()]
        self._run = run
        self._producers = []
        self._strays = []
        self._numbers = count(-1, -1)

    def producer(self, client, site):
        first = len(self._producers) * NUMBERS_EACH
        self._producers.append(self._run(Producer(client, orders(site), first=first)))
        return self._producers[-1]

    def takes_a_stray_record(self, site):
        record = numbered(next(self._numbers), partitions=3)
        try:
            orders(site).write([record])
        except KafkaException as refusal:
            if refusal.args[0].retriable():
                raise
            return False
        self._strays.append(record)
        return True

    def acknowledged(self):
        return numbers(self._strays).union(*(numbers(it.acknowledged) for it in self._producers))

    def wait_until_the_edge_has_more(self, producer):
        """Waits for records that are yet to be sent, at the offsets where the writer has them."""
        goal = len(producer.sent) + 30
        wait_for(f"{producer.name} to go on", lambda: producer.acked >= goal)
        written = producer.topic.read().items()
        caught_up_mirror(producer.topic, self.edge)
        wait_for("the edge to follow", lambda: written <= orders(self.edge).read().items())


def orders(site):
    return Topic(site, "orders", partitions=3)


def numbers(records):
    return {int(record.headers["number"]) for record in records}


def set_aside(site):
    logs = Link(site).set_aside(orders(site))
    return {place: record for log in logs for place, record in log.items()}


def beyond(log, ends):
    return {place: record for place, record in log.items() if place[1] >= ends[place[0]]}


@pytest.mark.mostly_single
@pytest.mark.usefixtures("clients")
@pytest.mark.parametrize("disk", ["kept", "empty"])
def test_primary_is_lost_and_takes_over_again(run, new_sluicegate, size, disk):
    company = Company(run, new_sluicegate, size)
    hq, backup, edge = company.sites
    orders(hq).create()

    # The primary dies under load, with the secondary behind both the edge and a group.
    producer, member = company.producer(LIBRDKAFKA, hq), run(Consumer(FRANZ_GO, orders(hq), "a"))
    with producer.pressing():
        wait_for("the group to commit", Group(orders(hq)).committed, all)
        wait_for(
            "its offsets to follow", Group(caught_up_mirror(orders(hq), backup)).committed, all
        )
        Link(backup)("pause")
        company.wait_until_the_edge_has_more(producer)
        hq.kill()
    producer.kill()
    member.kill()
    cut = orders(backup).end_offsets()

    assert "--force" in Link(backup).refusal("promote")
    on_the_edge = orders(edge).read()
    Link(backup)("promote", "--force")
    survived = numbers([*on_the_edge.values(), *orders(backup).read().values()])
    # Copying is asynchronous: what no other site had yet can only come back with the disk.
    lost_with_the_disk = company.acknowledged() - survived if disk == "empty" else set()
    producer = company.producer(FRANZ_GO, backup)
    member = run(Consumer(LIBRDKAFKA, orders(backup), "b"))
    with producer.pressing():
        company.wait_until_the_edge_has_more(producer)
    producer.flush()
    Group(orders(backup)).wait_until_all_is_committed()
    member.finish()
    assert set_aside(edge) == beyond(on_the_edge, cut) != {}

    # It returns unannounced, and a client finds it before the promoted site does.
    backup.pause()
    if disk == "empty":
        hq.wipe()
        orders(hq.start()).create()
    else:
        hq.start()
    assert company.takes_a_stray_record(hq)
    backup.resume()
    if disk == "kept":
        wait_for("the old primary to be sealed", lambda: not company.takes_a_stray_record(hq))
    tail = beyond(orders(hq).read(), cut if disk == "kept" else [0, 0, 0])

    # The edge starts afresh with both to choose from, and the failback runs under load.
    with producer.pressing():
        edge.kill()
        edge.start()
        company.wait_until_the_edge_has_more(producer)
        Link(hq)("reverse")
        company.wait_until_the_edge_has_more(producer)
        Link(hq)("promote")
    producer.kill()
    assert not company.takes_a_stray_record(backup)
    assert Group(orders(hq)).committed() == Group(orders(backup)).committed() != [None] * 3
    producer = company.producer(LIBRDKAFKA, hq)
    with producer.pressing():
        company.wait_until_the_edge_has_more(producer)
    producer.flush()

    for site in [backup, edge]:
        assert caught_up_mirror(orders(hq), site).batches() == orders(hq).batches()
        Link(site).wait_until_verified()
    assert (set_aside(hq), set_aside(backup)) == (tail, {})
    log = orders(hq).read()
    assert len(numbers(log.values())) == len(log)
    kept = numbers([*log.values(), *set_aside(hq).values(), *set_aside(edge).values()])
    assert company.acknowledged() - kept == lost_with_the_disk


NEED_A_RESTART = {
    FRANZ_GO,  # It takes a topic with another id for one that has been deleted.
    KAFKA_PYTHON,  # It never goes back to its bootstrap addresses.
}
RECORDS = [numbered(number, partitions=1) for number in range(20)]
COPIED, LOST, NEW = RECORDS[:5], RECORDS[5:10], RECORDS[10:]


def start_routing_secondary(new_sluicegate, primary):
    site = new_sluicegate(fanout(primary.bootstrap, {"filter": "*"}))
    router = {"key_type": "client_id", "local_target_filter": site.observer, "follow_link": LINK}
    site.settings["router"] = [{"name": "failover", **router}]
    site.settings["listener"] = [{"bind": str(site.address), "router": "failover"}]
    return site.start()


def report_delays(goals, since):
    """Waits for all the goals at once, and prints when each was reached; see pytest's -rP."""
    left = dict(goals)

    def unreached():
        for name in [name for name, is_reached in left.items() if is_reached()]:
            print(f"{name} followed after {time.monotonic() - since:.1f} s")
            del left[name]
        return list(left)

    wait_for("the clients to follow", unreached, lambda names: not names)


def follow_a_forced_failover(run, new_sluicegate, clients, protocol):
    """Each member has read records that the secondary lacks, and must miss none in their place."""
    hq = new_sluicegate().start()
    backup = start_routing_secondary(new_sluicegate, hq)
    both = addresses(hq, backup)

    def start(client, site):
        inbox, outbox = Topic(site, f"to.{client}"), Topic(site, f"from.{client}")
        membership = {"protocol": protocol, "session_timeout_ms": 45_000}
        member = run(Consumer(client, inbox, f"{client}-member", bootstrap=both, **membership))
        return run(Producer(client, outbox, bootstrap=both)), member

    for client in clients:
        Topic(hq, f"from.{client}").create()
        Topic(hq, f"to.{client}").create().write(COPIED)
    running = {client: start(client, hq) for client in clients}
    for producer, _ in running.values():
        producer.write(5)
    for _, member in running.values():
        Group(member.topic).wait_until_all_is_committed()
    Link(backup).wait_until_verified()
    Link(backup)("pause")
    for producer, member in running.values():
        producer.write(5)
        member.topic.write(LOST)
        read_together([member], laid_out(COPIED + LOST))

    hq.kill()
    for producer, _ in running.values():
        producer.send(1)
    Link(backup)("promote", "--force")
    promoted_at = time.monotonic()

    for client in NEED_A_RESTART.intersection(clients):
        for driver in running[client]:
            driver.kill()
        running[client] = start(client, backup)
        running[client][0].send(1)
    goals = {}
    for producer, member in running.values():
        replace(member.topic, server=backup).write(NEW)
        goals[producer.name] = lambda it=producer: it.acked == len(it.sent)
        goals[member.name] = lambda it=member: [it.log.get((0, n)) for n in range(5, 15)] == NEW
    report_delays(goals, since=promoted_at)

    for producer, member in running.values():
        assert replace(producer.topic, server=backup).read()[0, 5] == producer.sent[-1]
        Group(replace(member.topic, server=backup)).wait_until_all_is_committed()


@pytest.mark.thorough
def test_running_clients_follow_a_forced_failover(run, new_sluicegate, clients):
    follow_a_forced_failover(run, new_sluicegate, [*clients, FRANZ_GO_BY_NAME], "classic")


@pytest.mark.usefixtures("clients")
def test_members_of_the_consumer_protocol_follow_too(run, new_sluicegate):
    follow_a_forced_failover(run, new_sluicegate, [JAVA, LIBRDKAFKA, FRANZ_GO], "consumer")
