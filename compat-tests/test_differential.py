"""Runs tests/differential, which needs an Apache Kafka and so is ignored by a plain cargo test."""

import os
import re
import subprocess

import pytest

from conftest import require
from harness import built
from harness.net import free_address
from harness.servers import ApacheKafka


def compare(test, variables):
    result = subprocess.run(
        [
            "cargo",
            "test",
            "--locked",
            "--test",
            "differential",
            "--",
            "--ignored",
            test,
            "--show-output",
        ],
        cwd=built.ROOT,
        env=os.environ | variables,
        stdout=subprocess.PIPE,
        encoding="utf-8",
        timeout=600,
        check=False,
    )

    assert result.returncode == 0, result.stdout
    assert re.search(r"test result: ok\. [1-9]", result.stdout), "no test ran"
    print(*re.findall(r"compared .*", result.stdout))


@pytest.mark.waits
def test_both_servers_answer_alike(run, tmp_path):
    require(built.JARS)
    kafka = run(ApacheKafka(tmp_path, {})).start()
    compare("answers_as_kafka", {"KAFKA_BOOTSTRAP": str(kafka.address)})


@pytest.fixture
def guarded_kafka(tmp_path):
    """A broker with ACLs. Gives the address that needs a login, and the one that needs none."""
    require(built.JARS)
    kafka, guarded = ApacheKafka(tmp_path, {}), free_address()
    advertised = f"PLAINTEXT://{kafka.address},GUARDED://{guarded}"
    users = " ".join(f'user_{name}="password"' for name in ("admin", "alice", "bob"))
    module = "org.apache.kafka.common.security.plain.PlainLoginModule"
    jaas = f'{module} required username="admin" password="password" {users};'
    # The broker logs in to itself, so that ANONYMOUS need not be a super user.
    kafka.settings |= {
        "listeners": f"{advertised},CONTROLLER://{kafka.peer}",
        "advertised.listeners": advertised,
        "listener.security.protocol.map": "PLAINTEXT:PLAINTEXT,"
        "GUARDED:SASL_PLAINTEXT,CONTROLLER:SASL_PLAINTEXT",
        "inter.broker.listener.name": "GUARDED",
        "sasl.enabled.mechanisms": "PLAIN",
        "sasl.mechanism.inter.broker.protocol": "PLAIN",
        "sasl.mechanism.controller.protocol": "PLAIN",
        "listener.name.guarded.plain.sasl.jaas.config": jaas,
        "listener.name.controller.plain.sasl.jaas.config": jaas,
        "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
        "super.users": "User:admin",
    }
    with kafka:
        yield guarded, kafka.start().address


def test_both_servers_authorize_alike(guarded_kafka, pytestconfig):
    guarded, anonymous = guarded_kafka
    variables = {"KAFKA_GUARDED": str(guarded), "KAFKA_ANONYMOUS": str(anonymous)}
    if pytestconfig.getoption("thorough"):
        variables["DIFFERENTIAL_THOROUGH"] = "1"
    compare("authorizes_as_kafka", variables)
