"""From a seed to a list of faults. Nothing here touches a process or reads a clock.

Any number of servers may be away at once, as that costs only availability. But the files of only
one instance are ever damaged in a run, and no partition has fewer than two replicas. So every
committed record always has a sound copy, even while some damage has yet to be found.
"""

import random
from collections.abc import Iterator
from dataclasses import dataclass, replace

from chaos import workload
from chaos.history import SECONDARY, TARGET
from chaos.workload import CLIENT_HOSTS, ETCDS, HOSTS, INSTANCES, PARTITIONS, SERVERS, TOPICS

KINDS = ("kill", "stop", "pause", "pause-client", "cut", "cut-one-way", "fill", "damage", "move")
DAMAGE = ("flip", "zero", "shorten", "remove", "index", "wipe")


@dataclass(frozen=True)
class Fault:
    kind: str
    targets: tuple[str, ...]
    """Hosts, clients, or for a move partitions. A cut drops what these send to `others`."""
    others: tuple[str, ...] = ()
    """For a cut, its far side. For a move, the replicas while it lasts."""
    how: str = ""
    at: float = 0
    lasts: float = 0
    seed: int = 0
    """For what is chosen only when it happens, such as the byte to damage."""

    def __str__(self) -> str:
        words = [self.kind, self.how, ",".join(self.targets)]
        if self.others:
            words += ["to", ",".join(self.others)]
        return f"at {self.at:.1f} s for {self.lasts:.1f} s: {' '.join(filter(None, words))}"

    @property
    def claims(self) -> set[str]:
        """What no other fault may have meanwhile. A cut goes with anything."""
        if self.kind == "move":
            return {"moves"}
        return set() if self.kind.startswith("cut") else set(self.targets)


def draw(seed: int, duration: float) -> list[Fault]:
    """Faults begin a few seconds apart and often overlap. Every kind comes before any repeats."""
    chance = random.Random(f"faults {seed}")
    victim = chance.choice(INSTANCES)
    faults: list[Fault] = []
    at = 1.0
    for kind in _deck(chance):
        # Some end before the site would notice, and some outlast every timeout.
        lasts = chance.uniform(*chance.choice([(0.5, 3), (4, 8), (4, 8), (8, 14)]))
        if kind.startswith("cut") or kind == "fill":
            lasts = max(lasts, 4)
        fault = _aim(kind, chance, victim)
        # A process gets a moment to start before its next fault.
        at = max([at, *(it.at + it.lasts + 2 for it in faults if it.claims & fault.claims)])
        if at >= duration:
            break
        faults.append(replace(fault, at=at, lasts=lasts, seed=chance.getrandbits(32)))
        at += chance.uniform(1, 6) if chance.random() < 0.7 else lasts + 4
    return faults


def _deck(chance: random.Random) -> Iterator[str]:
    yield from chance.sample(KINDS, len(KINDS))
    weighted = (*KINDS, "kill", "kill", "pause", "cut", "cut-one-way")
    while True:
        yield from chance.sample(weighted, len(weighted))


def _aim(kind: str, chance: random.Random, victim: str) -> Fault:
    def some(hosts: tuple[str, ...], count: int = 1) -> tuple[str, ...]:
        return tuple(sorted(chance.sample(hosts, count)))

    one, far = some(INSTANCES), some((SECONDARY, TARGET))
    match kind:
        case "kill" | "pause":
            several = [some(INSTANCES, 2), INSTANCES, some(ETCDS), some(ETCDS, 2), one + ETCDS]
            return Fault(kind, chance.choice([one] * 5 + [far, far, *several]))
        case "stop":
            return Fault(kind, chance.choice([one, one, one, far]))
        case "pause-client":
            names = [it.name for it in workload.clients(0) if it.group or it.role == "transactor"]
            return Fault(kind, some(tuple(names), 3))
        case "fill":
            targets = chance.choice([one, one, one, some(INSTANCES, 2), far])
            return Fault(kind, targets, how=chance.choice(["low", "brim"]))
        case "damage":
            return Fault(kind, (victim,), how=chance.choice(DAMAGE))
        case "move":
            return Fault(kind, some(_busy_partitions(), 5), tuple(chance.sample(INSTANCES, 2)))
    peers, etcd = _without(INSTANCES, one), some(ETCDS)
    sides = chance.choice(
        [
            (one, _without(HOSTS, one)),
            (one, peers),
            (one, some(peers)),
            (one, ETCDS),
            # Its clients go on talking to an instance that its site has given up.
            (one, peers + ETCDS),
            (one + etcd, _without(SERVERS + ETCDS, one + etcd)),
            (one, CLIENT_HOSTS),
            (some(CLIENT_HOSTS), INSTANCES),
            (etcd, _without(HOSTS, etcd)),
            (far, INSTANCES),
        ]
    )
    near, beyond = chance.sample(sides, 2)
    return Fault(kind, near, beyond)


def _without(hosts: tuple[str, ...], these: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(it for it in hosts if it not in these)


def _busy_partitions() -> tuple[str, ...]:
    ids = [it.name for it in workload.clients(0) if it.role in ("transactor", "copier")]
    names = {
        *(f"{topic}/{index}" for topic in TOPICS for index in range(PARTITIONS)),
        *(f"__consumer_offsets/{workload.shard(it)}" for it in workload.GROUPS),
        *(f"__transaction_state/{workload.shard(it)}" for it in ids),
    }
    return tuple(sorted(names))
