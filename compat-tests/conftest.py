"""Fixtures: the server under test, a topic name for each test, and clean-up of every process."""

import os
import re
from contextlib import ExitStack

import pytest

from harness import built
from harness.clients import CLIENTS
from harness.servers import ApacheKafka, Sluicegate
from harness.tools import Tools

# Both servers are told to clean logs at once, and to allow short sessions.
SLUICEGATE_SETTINGS = {"storage.cleanup_interval": "100ms", "groups.min_session_timeout": "1s"}
KAFKA_SETTINGS = {"log.cleaner.backoff.ms": 100, "group.min.session.timeout.ms": 1000}
# Not for the shared broker, where the differential test keeps records with old timestamps.
KAFKA_RETENTION = {"log.retention.check.interval.ms": 100, "log.initial.task.delay.ms": 0}


def pytest_addoption(parser):
    parser.addoption(
        "--server",
        choices=["sluicegate", "kafka"],
        default="sluicegate",
        help="the server under test; passing against Apache Kafka proves a test",
    )


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Gives one worker all the tests that name the shared broker, so that it starts once."""
    for item in items:
        if "apache_kafka" in item.fixturenames:
            item.add_marker(pytest.mark.xdist_group("kafka"))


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


@pytest.fixture
def start_sluicegate(run, tmp_path_factory):
    def start(settings=None, advertise=None):
        directory = tmp_path_factory.mktemp("sluicegate")
        return run(Sluicegate(directory, SLUICEGATE_SETTINGS | (settings or {}), advertise)).start()

    return start


@pytest.fixture
def start_server(pytestconfig, run, tmp_path_factory, start_sluicegate):
    """Starts a server of the kind under test, which the test has to itself."""

    def start_kafka(advertise=None):
        require(built.JARS)
        directory = tmp_path_factory.mktemp("kafka")
        return run(ApacheKafka(directory, KAFKA_SETTINGS | KAFKA_RETENTION, advertise)).start()

    return start_kafka if pytestconfig.getoption("server") == "kafka" else start_sluicegate


@pytest.fixture
def server(request):
    """The server under test, which may be shared with other tests."""
    if request.config.getoption("server") == "kafka":
        return request.getfixturevalue("apache_kafka")
    return request.getfixturevalue("start_sluicegate")()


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
def tools(server):
    require(built.JARS)
    return Tools(server)
