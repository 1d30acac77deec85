"""Every client logs in with SCRAM over TLS, and verifies the server's certificate."""

import re
from dataclasses import dataclass, replace

import pytest

from harness.clusters import Service
from harness.drivers import Consumer, Producer, read_together
from harness.groups import Group
from harness.logins import Authority, Login, add_listeners, add_user
from harness.records import numbered
from harness.topics import Topic
from harness.waiting import wait_for

pytestmark = pytest.mark.mostly_single


@dataclass(frozen=True)
class Guarded:
    server: Service
    bootstrap: str
    login: Login


@pytest.fixture
def guarded(new_server, tmp_path_factory):
    authority = Authority(tmp_path_factory.mktemp("authority"))
    server = new_server()
    bootstrap = add_listeners(server, authority)
    add_user(server.start())
    return Guarded(server, bootstrap, Login(str(authority.ca), "SCRAM-SHA-512"))


@pytest.mark.parametrize(
    "mechanism", [pytest.param("SCRAM-SHA-256", marks=pytest.mark.thorough), "SCRAM-SHA-512"]
)
def test_every_client_produces_and_consumes(run, guarded, clients, mechanism):
    way_in = {"bootstrap": guarded.bootstrap, "login": replace(guarded.login, mechanism=mechanism)}
    topics = {client: Topic(guarded.server, client.name, 3).create() for client in clients}
    producers = [run(Producer(client, topics[client], "none", **way_in)) for client in clients]
    consumers = [run(Consumer(client, topics[client], client.name, **way_in)) for client in clients]

    # Enough to fill many TLS records.
    for producer in producers:
        producer.send(600)

    for producer, consumer in zip(producers, consumers, strict=True):
        producer.flush()
        assert read_together([consumer], producer.log) == producer.log, consumer.name
        Group(consumer.topic).wait_until_all_is_committed()


def check_refused(run, guarded, client, login, complaint, capfd):
    """Some clients give up and some keep trying, but each must name the cause and read nothing."""
    topic = Topic(guarded.server, f"{client}-refused").create()
    topic.write([numbered(0, partitions=1)])
    capfd.readouterr()
    consumer = run(Consumer(client, topic, client.name, bootstrap=guarded.bootstrap, login=login))
    log = []

    def said():
        log.append(capfd.readouterr().err)
        return re.sub(rf"(?m)^\[{guarded.server.name} .*\n", "", "".join(log))

    wait_for(f"{client} to complain", said, re.compile(complaint, re.IGNORECASE).search)
    consumer.kill()
    assert consumer.printed == []


def test_wrong_password_is_refused(run, guarded, clients, capfd):
    login = replace(guarded.login, password="open, barley")
    for client in clients:
        check_refused(run, guarded, client, login, "authentication.?(failed|error)", capfd)


@pytest.mark.thorough
def test_clients_distrust_another_authority(run, guarded, clients, capfd, tmp_path):
    login = replace(guarded.login, ca=str(Authority(tmp_path).ca))
    complaint = "certificate verify failed|unknown authority|unable to verify|SSL handshake failed"
    for client in clients:
        check_refused(run, guarded, client, login, complaint, capfd)
