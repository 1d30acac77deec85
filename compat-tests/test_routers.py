"""config/symmetric/: FOO's records land only on the first gateway, and BAR's only on the second.

Each side has a topic of the same name, so a request that is served on the wrong side succeeds, and
shows there.
"""

from contextlib import ExitStack

import pytest


from harness.drivers import Consumer, Producer, read_together
from harness.gateways import Gateway
from harness.groups import Group
from harness.topics import Topic, group_names

pytestmark = pytest.mark.ours_only

FIRST_NUMBER = {"FOO": 0, "BAR": 1000}


@pytest.fixture(scope="module")
def new_gateway(tmp_path_factory):
    with ExitStack() as stack:
        yield lambda key: stack.enter_context(Gateway(tmp_path_factory.mktemp(key), key))


@pytest.fixture(scope="module")
def refusing(new_gateway):
    return new_gateway("FOO").start(), new_gateway("BAR").start()


@pytest.fixture(scope="module")
def redirecting(new_gateway):
    foo, bar = new_gateway("FOO"), new_gateway("BAR")
    foo.target, bar.target = bar.address, foo.address
    return foo.start(), bar.start()


def check_each_side_has_only_its_own(run, client, name, ways):
    """`ways` gives for each key the server that it belongs on, and the addresses that it is given."""
    topics = {key: Topic(server, name, partitions=2).create() for key, (server, _) in ways.items()}
    producers, consumers = {}, {}
    for key, (_, bootstrap) in ways.items():
        topic, first = topics[key], FIRST_NUMBER[key]
        producers[key] = run(Producer(client, topic, first=first, name=f"{key}-producer", bootstrap=bootstrap))
        consumers[key] = run(Consumer(client, topic, f"{key}-consumer", bootstrap=bootstrap, group=f"{key}-{name}"))
    for producer in producers.values():
        producer.write(20)

    for key, topic in topics.items():
        assert topic.read() == producers[key].log
        assert read_together([consumers[key]], producers[key].log) == producers[key].log
        group = Group(topic, f"{key}-{name}")
        group.settle(consumers[key])
        group.wait_until_all_is_committed()
    for key, topic in topics.items():
        assert {it for it in group_names(topic.server) if it[4:] == name} == {f"{key}-{name}"}


def test_refusal_sends_the_client_to_its_other_address(run, refusing, client, name):
    foo, bar = refusing
    ways = {
        "FOO": (foo, f"{bar.bootstrap},{foo.bootstrap}"),
        "BAR": (bar, f"{foo.bootstrap},{bar.bootstrap}"),
    }
    check_each_side_has_only_its_own(run, client, name, ways)


def test_redirect_needs_only_the_wrong_address(run, redirecting, client, name):
    foo, bar = redirecting
    ways = {"FOO": (foo, bar.bootstrap), "BAR": (bar, foo.bootstrap)}
    check_each_side_has_only_its_own(run, client, name, ways)
