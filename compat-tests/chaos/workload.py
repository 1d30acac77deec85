"""The hosts, topics and clients of a run."""

import itertools
import random
from dataclasses import dataclass, field, replace

from chaos.history import PRIMARY, SECONDARY, TARGET

INSTANCES = ("instance-1", "instance-2", "instance-3")
ETCDS = ("etcd-1", "etcd-2", "etcd-3")
SITES = {PRIMARY: INSTANCES, SECONDARY: (SECONDARY,), TARGET: (TARGET,)}
SERVERS = (*INSTANCES, SECONDARY, TARGET)
CLIENT_HOSTS = ("clients-a", "clients-b")
HOSTS = (*SERVERS, *ETCDS, *CLIENT_HOSTS)
HUB = "hub"
"""Where the runner is. No cut involves it."""

KAFKA_PORT = 9092

PLAIN, ATOMIC, COPIES = TOPICS = ("chaos.plain", "chaos.atomic", "chaos.copies")
PARTITIONS = 3
GROUPS = ("eager", "cooperative", "consumer", "copiers")


def ip(host: str) -> str:
    """These exist only inside the run's own namespaces."""
    return f"10.77.0.{(HUB, *HOSTS).index(host) + 1}"


def bootstrap(site: str) -> list[str]:
    return [f"{ip(host)}:{KAFKA_PORT}" for host in SITES[site]]


def shard(key: str) -> int:
    """The partition of an internal topic that holds a group or a transactional id."""
    hashed = 0
    for character in key:
        hashed = (31 * hashed + ord(character)) % 2**32
    return min(hashed, 2**32 - hashed) % 50


@dataclass(frozen=True)
class Client:
    """The options of one client process."""

    name: str
    library: str
    host: str
    role: str
    topics: list[str]
    site: str = PRIMARY
    group: str = ""
    assignor: str = ""
    """A classic group's, or "server" for KIP-848."""
    rack: str = ""
    neighbours: dict[str, str] = field(default_factory=dict)
    bootstrap: list[str] = field(default_factory=list)
    partitions: int = PARTITIONS
    seed: int = 0
    plant: str = ""


def clients(seed: int, plant: str = "") -> list[Client]:
    """Each pair has one client on each host, so that a cut can part the two."""
    chance = random.Random(f"clients {seed}")
    a, b = CLIENT_HOSTS

    def pair(
        name: str, role: str, topics: list[str], assignor: str = "", second: str = "librdkafka"
    ) -> list[Client]:
        group = name if assignor else ""
        return [
            Client(f"{name}-{host[-1]}", library, host, role, topics, PRIMARY, group, assignor)
            for library, host in (("franz", a), (second, b))
        ]

    every = list(TOPICS)
    cast = [
        *pair("writer", "writer", [PLAIN]),
        *pair("transactor", "transactor", [ATOMIC]),
        *pair("copiers", "copier", [PLAIN, COPIES], chance.choice(["range", "server"])),
        *pair("eager", "member", [PLAIN], "range"),
        *pair("cooperative", "member", [PLAIN], "cooperative-sticky", second="franz"),
        *pair("consumer", "member", [PLAIN], "server"),
        *pair("reader", "reader", every),
        Client("reader-rack", "franz", b, "reader", every, rack=chance.choice(INSTANCES)),
        Client("reader-secondary", "franz", a, "reader", every, SECONDARY),
        Client("reader-target", "franz", a, "reader", every, TARGET),
        Client("watcher", "franz", HUB, "watcher", [PLAIN], neighbours=_neighbours()),
    ]
    return [
        replace(it, bootstrap=bootstrap(it.site), seed=chance.getrandbits(32), plant=plant)
        for it in cast
    ]


def _neighbours() -> dict[str, str]:
    def neighbour(group: str) -> str:
        names = (f"beside-{group}-{number}" for number in itertools.count())
        return next(name for name in names if shard(name) == shard(group))

    return {group: neighbour(group) for group in GROUPS}
