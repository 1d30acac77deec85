"""Fixtures: the server under test, a topic name for each test, and clean-up of every process."""

import os
import re
from contextlib import ExitStack

import pytest

from harness import built
from harness.clients import CLIENTS
from harness.clusters import KafkaCluster, Site
from harness.servers import ApacheKafka, Sluicegate
from harness.tools import Tools

# Both servers are told to clean logs at once, and to allow short sessions. Under the consumer
# protocol they set the pace: quick heartbeats, and a session that outlasts any wait of a test.
SLUICEGATE_SETTINGS = {
    "storage.cleanup_interval": "100ms",
    "groups.min_session_timeout": "1s",
    "groups.consumer_heartbeat_interval": "500ms",
    "groups.consumer_session_timeout": "120s",
}
KAFKA_SETTINGS = {
    "log.cleaner.backoff.ms": 100,
    "group.min.session.timeout.ms": 1000,
    "group.consumer.heartbeat.interval.ms": 500,
    "group.consumer.min.heartbeat.interval.ms": 500,
    "group.consumer.session.timeout.ms": 120_000,
    "group.consumer.min.session.timeout.ms": 1000,
    "group.consumer.max.session.timeout.ms": 120_000,
}
KAFKA_RETENTION = {"log.retention.check.interval.ms": 100, "log.initial.task.delay.ms": 0}
# Both give partitions back at once, and let a consumer read from the replica in its rack.
SITE_SETTINGS = SLUICEGATE_SETTINGS | {"storage.cleanup_interval": "1s", "site.return_delay": "1s"}
KAFKA_CLUSTER_SETTINGS = KAFKA_SETTINGS | {
    "leader.imbalance.check.interval.seconds": 1,
    "replica.selector.class": "org.apache.kafka.common.replica.RackAwareReplicaSelector",
}


def pytest_addoption(parser):
    parser.addoption(
        "--server",
        choices=["sluicegate", "kafka"],
        default="sluicegate",
        help="the server under test; passing against Apache Kafka proves a test",
    )
    parser.addoption(
        "--thorough",
        action="store_true",
        help="also run whole matrices, and the tests that are marked mostly_single against a site",
    )


def is_only_for_thorough(item):
    on_a_site = item.get_closest_marker("mostly_single") and item.callspec.params["size"] > 1
    return on_a_site or item.get_closest_marker("thorough")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    """Gives one worker all the tests that name the shared broker, so that it starts once.

    The tests that wait longest go first, so that the others run beside them.
    """
    if not config.getoption("thorough"):
        config.hook.pytest_deselected(items=list(filter(is_only_for_thorough, items)))
        items[:] = [item for item in items if not is_only_for_thorough(item)]
    items.sort(key=lambda item: not item.get_closest_marker("waits"))
    for item in items:
        if "apache_kafka" in item.fixturenames:
            item.add_marker(pytest.mark.xdist_group("kafka"))


def pytest_runtest_setup(item):
    if item.get_closest_marker("ours_only") and item.config.getoption("server") == "kafka":
        pytest.skip("Apache Kafka has nothing of the kind")


def require(path):
    if not path.exists():
        give_up = pytest.fail if os.environ.get("CI") else pytest.skip
        give_up(f"{path.relative_to(built.ROOT)} is missing: scripts/test needs its toolchain")


@pytest.fixture
def run():
    """Enters a server, driver or relay, and ends it with the test."""
    with ExitStack() as stack:
        yield stack.enter_context


@pytest.fixture(scope="session")
def apache_kafka(tmp_path_factory):
    """One broker for the whole run, as it takes seconds to start. No test may stop it."""
    require(built.JARS)
    with ApacheKafka(tmp_path_factory.mktemp("kafka"), KAFKA_SETTINGS) as kafka:
        yield kafka.start()


@pytest.fixture(scope="session")
def is_kafka(pytestconfig):
    return pytestconfig.getoption("server") == "kafka"


@pytest.fixture(scope="session")
def new_cluster(is_kafka, tmp_path_factory):
    """Makes three servers of the kind under test, with further settings for either kind."""

    def new(ours=None, theirs=None):
        directory = tmp_path_factory.mktemp("cluster")
        require(built.JARS if is_kafka else built.ETCD)
        if is_kafka:
            settings = KAFKA_CLUSTER_SETTINGS | KAFKA_RETENTION | (theirs or {})
            return KafkaCluster(directory, settings)
        return Site(directory, SITE_SETTINGS | (ours or {}))

    return new


@pytest.fixture
def cluster(run, new_cluster):
    """Three servers of the kind under test, which the test has to itself."""
    return run(new_cluster()).start()


@pytest.fixture(scope="session")
def shared_cluster(new_cluster):
    """One for each of pytest's workers. No test may stop it, and no busy moment fails it over."""
    with new_cluster(ours={"site.failure_timeout": "60s"}) as cluster:
        yield cluster.start()


@pytest.fixture
def new_sluicegate(run, tmp_path_factory):
    def new(settings=None, size=1):
        directory = tmp_path_factory.mktemp("sluicegate")
        if size == 1:
            return run(Sluicegate(directory, SLUICEGATE_SETTINGS | (settings or {})))
        require(built.ETCD)
        return run(Site(directory, SITE_SETTINGS | (settings or {}), size))

    return new


@pytest.fixture(params=[1, 3], ids=["single", "site"])
def size(request):
    """How many servers are under test. A module that needs only one size overrides this."""
    return request.param


@pytest.fixture
def new_server(run, size, is_kafka, tmp_path_factory, new_sluicegate, new_cluster):
    """Makes what is under test, for the test to start and to have to itself."""

    def new(ours=None, theirs=None):
        if size > 1:
            return run(new_cluster(ours, theirs))
        if not is_kafka:
            return new_sluicegate(ours)
        require(built.JARS)
        settings = KAFKA_SETTINGS | KAFKA_RETENTION | (theirs or {})
        return run(ApacheKafka(tmp_path_factory.mktemp("kafka"), settings))

    return new


@pytest.fixture
def server(request, size, is_kafka, new_sluicegate):
    """What is under test, which may be shared with other tests."""
    if size > 1:
        return request.getfixturevalue("shared_cluster")
    return request.getfixturevalue("apache_kafka") if is_kafka else new_sluicegate().start()


@pytest.fixture
def name(request):
    """A name for a topic that no other test uses."""
    return re.sub(r"[\W_]+", "-", request.node.name).strip("-")


@pytest.fixture(params=CLIENTS, ids=str)
def client(request):
    require(request.param.driver)
    return request.param


@pytest.fixture
def clients():
    """All seven, for the tests in which they run side by side."""
    for each in CLIENTS:
        require(each.driver)
    return CLIENTS


@pytest.fixture
def jars():
    require(built.JARS)


@pytest.fixture
def etcd():
    require(built.ETCD)


@pytest.fixture
def tools(jars, server):
    return Tools(server)
