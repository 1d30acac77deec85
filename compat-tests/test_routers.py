"""config/symmetric/: FOO's records land only on the first gateway, and BAR's only on the second.

Each side has a topic of the same name, so a request that is served on the wrong side succeeds, and
shows there.
"""

from contextlib import ExitStack, suppress
from functools import partial

import pytest

from harness import wire
from harness.clients import CLIENTS, FRANZ_GO, JAVA, KAFKA_GO, KAFKA_PYTHON
from harness.drivers import Consumer, DriverFailed, Producer, read_together
from harness.gateways import Gateway
from harness.groups import Group
from harness.matrix import over
from harness.records import laid_out
from harness.topics import Topic, group_names, topic_names
from harness.waiting import wait_for

pytestmark = pytest.mark.ours_only


QUICK_TO_START = [client for client in CLIENTS if client not in (JAVA, KAFKA_PYTHON)]


class Application:
    """The clients whose ids begin with `key`, and all that should be on their side."""

    def __init__(self, client, key, home, name, *addresses):
        self.client, self.key = client, key
        self.topic = Topic(home, name, partitions=2).create()
        self.bootstrap = ",".join(server.bootstrap for server in addresses)
        self.sent, self.groups = [], set()

    def produce(self):
        first = len(self.sent) + {"FOO": 0, "BAR": 10_000}[self.key]
        options = {"first": first, "name": f"{self.key}-producer", "bootstrap": self.bootstrap}
        with Producer(self.client, self.topic, **options) as producer:
            producer.write(20)
        self.sent += producer.sent

    def consumer(self, group):
        name = f"{self.key}-consumer"
        return Consumer(self.client, self.topic, name, bootstrap=self.bootstrap, group=group)

    def consume(self):
        group = Group(self.topic, f"{self.key}{len(self.groups)}:{self.topic.name}")
        self.groups.add(group.name)
        with self.consumer(group.name) as consumer:
            assert read_together([consumer], laid_out(self.sent)) == laid_out(self.sent)
            group.settle(consumer)
            group.wait_until_all_is_committed()

    def assert_alone_on_its_side(self):
        assert self.topic.read() == laid_out(self.sent)
        groups = group_names(self.topic.server)
        assert {name for name in groups if name.endswith(f":{self.topic.name}")} == self.groups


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


def with_the_wrong_address_first(client, name, foo, bar):
    """Each application, and the gateway that must refuse it."""
    return {
        Application(client, home.key, home, name, wrong, home): wrong
        for home, wrong in [(foo, bar), (bar, foo)]
    }


def repeat_until_refused(attempt, gateway):
    """Most clients shuffle their addresses, and may get it right by luck."""
    before = gateway.refusals()
    for _ in range(30):
        attempt()
        if gateway.refusals() > before:
            return
    pytest.fail(f"{gateway} has refused nobody")


@over([client for client in CLIENTS if client is not KAFKA_GO], QUICK_TO_START)
def test_refused_client_tries_its_other_address(refusing, client, name):
    applications = with_the_wrong_address_first(client, name, *refusing)

    for application, wrong in applications.items():
        repeat_until_refused(application.produce, wrong)
        repeat_until_refused(application.consume, wrong)

    for application in applications:
        application.assert_alone_on_its_side()


def succeeds(attempt):
    with suppress(DriverFailed):
        attempt()
        return True
    return False


@over([KAFKA_GO], QUICK_TO_START)
def test_refused_kafka_go_fails_and_leaves_nothing_on_the_wrong_side(refusing, client, name):
    """It passes over an address only if it cannot connect to it."""
    applications = with_the_wrong_address_first(client, name, *refusing)

    for application, wrong in applications.items():
        # Its writer picks an address at random.
        with pytest.raises(DriverFailed):
            repeat_until_refused(application.produce, wrong)
        wait_for("a writer to be lucky", partial(succeeds, application.produce))

        # Its reader stays with the first.
        enough = wrong.refusals() + 5
        with application.consumer(f"stuck:{name}") as consumer:
            wait_for("five refusals", wrong.refusals, lambda count, goal=enough: count >= goal)
            assert consumer.log == {}
        application.bootstrap = f"{application.topic.server.bootstrap},{wrong.bootstrap}"
        application.consume()

    for application in applications:
        application.assert_alone_on_its_side()


@over(CLIENTS, QUICK_TO_START)
def test_redirected_client_needs_only_the_wrong_address(redirecting, client, name):
    foo, bar = redirecting
    applications = [
        Application(client, "FOO", foo, name, bar),
        Application(client, "BAR", bar, name, foo),
    ]

    for application in applications:
        application.produce()
        application.consume()

    for application in applications:
        application.assert_alone_on_its_side()


@over(CLIENTS, [FRANZ_GO])
def test_redirect_to_apache_kafka(run, tmp_path, apache_kafka, client, name):
    foo = run(Gateway(tmp_path, "FOO"))
    foo.target = apache_kafka.address
    local = Application(client, "FOO", foo.start(), name, foo)
    redirected = Application(client, "BAR", apache_kafka, name, foo)

    redirected.produce()
    redirected.consume()

    local.assert_alone_on_its_side()
    redirected.assert_alone_on_its_side()


def test_apache_kafka_without_acls_gets_admin_requests_relayed(run, tmp_path, apache_kafka, name):
    foo = run(Gateway(tmp_path, "FOO"))
    foo.target = apache_kafka.address

    assert wire.create_topic(foo.start().address, name) == 0

    wait_for("the topic", lambda: name in topic_names(apache_kafka))
    assert name not in topic_names(foo)
