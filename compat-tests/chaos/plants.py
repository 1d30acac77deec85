"""Ways to break a promise on purpose, with the server as it is. Each must be caught."""

from dataclasses import dataclass

from chaos.schedule import Fault
from chaos.workload import CLIENT_HOSTS, ETCDS, INSTANCES


@dataclass(frozen=True)
class Plant:
    """The clients and the servers' settings know each by its name."""

    expected: str
    """The kind of anomaly."""
    faults: list[Fault]
    """In place of the seed's."""


_FIRST, _REST = INSTANCES[:1], INSTANCES[1:]
_KILL = Fault("kill", _FIRST, at=3, lasts=2)

PLANTS = {
    # An owner that is cut off goes on acknowledging what its successor will never have.
    "acks-1": Plant("lost-write", [Fault("cut", _FIRST, _REST + ETCDS, at=2, lasts=12)]),
    # Requests arrive and their answers do not.
    "no-idempotence": Plant(
        "duplicate-write", [Fault("cut-one-way", INSTANCES, CLIENT_HOSTS, at=2, lasts=12)]
    ),
    "read-uncommitted": Plant("aborted-read", [_KILL]),
    "rewind": Plant("commit-went-back", [_KILL]),
    # librdkafka's members join another group than the one that they report.
    "split-group": Plant("two-members", [_KILL]),
    "at-least-once": Plant(
        "forward-duplicated",
        [Fault("cut-one-way", ("target",), INSTANCES, at=2, lasts=12), _KILL],
    ),
    # Every copy is lost at once, so the mirror keeps what the primary has not.
    "wipe-all": Plant("mirror-differs", [Fault("damage", INSTANCES, how="wipe", at=5, lasts=1)]),
}
