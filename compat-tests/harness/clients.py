"""The seven clients: how each one's driver starts, and what the client can do."""

import sys
from dataclasses import dataclass, field, replace
from pathlib import Path

from harness import built
from harness.wire import CODECS

COOPERATIVE = "cooperative-sticky"


@dataclass(frozen=True)
class Client:
    name: str
    driver: Path
    command: list[str] = field(compare=False)
    codecs: tuple[str, ...] = CODECS
    idempotent: bool = True
    assignors: tuple[str, ...] = ("range", "roundrobin", "sticky", COOPERATIVE)
    """Those that it has for classic groups."""
    static_membership: bool = True
    options: dict[str, object] = field(default_factory=dict, compare=False)
    """Given to its driver with every command."""

    def __str__(self) -> str:
        return self.name


def _python(name: str, script: str) -> Client:
    driver = built.PYTHON_DRIVERS / script
    return Client(name, driver, [sys.executable, str(driver)])


JAVA = Client("java", built.JAVA_DRIVER, built.short_lived_java("Driver"))
JAVA_WITHOUT_REBOOTSTRAP = replace(JAVA, options={"no_rebootstrap": True})
"""By default it forgets its metadata when it has no connection left (KIP-899), and a group's leader
that polls just then takes that for a change of its topics, and rebalances."""
LIBRDKAFKA = replace(
    _python("librdkafka", "librdkafka_driver.py"), assignors=("range", "roundrobin", COOPERATIVE)
)
KAFKA_PYTHON = _python("kafka-python", "kafka_python_driver.py")
FRANZ_GO = Client("franz-go", built.GO_DRIVER, [str(built.GO_DRIVER), "franz-go"])
FRANZ_GO_BY_NAME = replace(FRANZ_GO, name="franz-go-by-name", options={"no_topic_ids": True})
"""Held to Metadata v9, the last without topic ids, so that it can follow a failover."""
SARAMA = Client("sarama", built.GO_DRIVER, [str(built.GO_DRIVER), "sarama"])
KAFKA_GO = Client(
    "kafka-go",
    built.GO_DRIVER,
    [str(built.GO_DRIVER), "kafka-go"],
    idempotent=False,
    assignors=("range", "roundrobin"),
    static_membership=False,
)
KAFKAJS = Client(
    "kafkajs",
    built.NODE_DRIVER,
    ["node", str(built.NODE_DRIVER)],
    codecs=("none", "gzip"),
    assignors=("roundrobin",),
    static_membership=False,
)

CLIENTS = (JAVA, LIBRDKAFKA, KAFKA_PYTHON, FRANZ_GO, SARAMA, KAFKA_GO, KAFKAJS)

MODERN_CLIENTS = (JAVA, LIBRDKAFKA, FRANZ_GO)
"""Those that tell their group their rack (KIP-881), and speak the consumer protocol (KIP-848)."""
