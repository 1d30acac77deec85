"""Kafka Streams gives exact results though it is killed, and its servers too."""

from collections import defaultdict
from itertools import pairwise

import pytest

from harness.streams import Sales, Shop
from harness.waiting import wait_for


def committed(topic):
    """Each key's values, in order."""
    values = defaultdict(list)
    for _, record in sorted(topic.read("read_committed").items()):
        values[record.key].append(record.value)
    return values


def amounts_added(totals):
    """The steps by which one total grew, sorted. Each must have counted one sale."""
    counts, sums = zip(*(map(int, total.split()) for total in totals), strict=True)
    assert list(counts) == list(range(1, len(totals) + 1))
    return sorted(after - before for before, after in pairwise([0, *sums]))


def aborted_places(topic):
    everything, kept = topic.read(), topic.read("read_committed")
    # Records before a committed one are not in an open transaction.
    last = dict(sorted(kept))
    return {(at, it) for at, it in everything.keys() - kept.keys() if it < last.get(at, 0)}


def kill_application(application):
    """A commit that is on its way can outrun the kill, which then has to be repeated."""
    aborted_before = aborted_places(application.totals)
    for _ in range(10):
        wait_for("an open transaction", application.is_in_transaction)
        application.kill()
        application.start().wait_for_progress()
        if aborted_places(application.totals) - aborted_before:
            return
    pytest.fail("no kill led to an aborted transaction")


def kill_each_member(server, application):
    """So each coordinator dies, and each owner. A site must go on without the dead member."""
    for member in server.members.values():
        wait_for("an open transaction", application.is_in_transaction)
        member.kill()
        if member is server:
            member.start()
            application.wait_for_progress()
        else:
            application.wait_for_progress()
            member.start()
            server.wait_until_in_sync()


@pytest.mark.waits
@pytest.mark.mostly_single
def test_results_are_exact_through_kills(run, jars, new_server, tmp_path):
    server = new_server().start()
    shop = Shop(server)
    application = run(Sales(tmp_path, server))

    with shop.trading():
        application.start().wait_for_progress()
        kill_each_member(server, application)
        # Last, so that its stores are rebuilt from changelogs that have been through the kills.
        kill_application(application)

    application.wait_until_it_has_read(shop.orders, shop.payments)
    application.wait_until_it_has_totalled(len(shop.sales()))
    wait_for("a purge", application.repartitioned.start_offsets, lambda it: it and all(it))
    application.stop()

    assert committed(application.sales) == shop.sales()
    totals = committed(application.totals)
    assert {key: amounts_added(values) for key, values in totals.items()} == shop.amounts()
