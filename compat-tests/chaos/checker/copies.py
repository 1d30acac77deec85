"""Replicas, mirrors and the forward's target, against the primary."""

from collections.abc import Iterator, Sequence
from itertools import zip_longest

from chaos.checker.facts import Anomaly, Facts, grouped
from chaos.history import PRIMARY, SECONDARY, TARGET, Replica


def check(facts: Facts) -> Iterator[Anomaly]:
    yield from _bytes(facts)
    for topic, partition in sorted({key[1:] for key in facts.logs}):
        yield from _mirror(facts, topic, partition)
        yield from _forward(facts, topic, partition)


def _difference(ours: Sequence[str], theirs: Sequence[str]) -> str | None:
    pairs = zip_longest(ours, theirs, fillvalue="nothing")
    return next((f"{their} in place of {our}" for our, their in pairs if our != their), None)


def _bytes(facts: Facts) -> Iterator[Anomaly]:
    replicas = sorted(facts.history.of(Replica), key=lambda it: it.site != PRIMARY)
    for name, (first, *others) in grouped(
        replicas, lambda it: f"{it.topic}-{it.partition}"
    ).items():
        for it in others:
            if difference := _difference(first.batches, it.batches):
                kind = "replica-differs" if it.site == PRIMARY else "mirror-differs"
                text = f"{name} on {it.holder} has the batch {difference} on {first.holder}"
                yield Anomaly(kind, text)


def _mirror(facts: Facts, topic: str, partition: int) -> Iterator[Anomaly]:
    """Equal bytes are not enough: each site works out for itself what was aborted."""
    primary, mirror = (
        [f"{it.value}@{it.offset}" for it in facts.logs[site, topic, partition]]
        for site in (PRIMARY, SECONDARY)
    )
    if difference := _difference(primary, mirror):
        yield Anomaly("mirror-differs", f"the mirror of {topic}-{partition} shows {difference}")


def _forward(facts: Facts, topic: str, partition: int) -> Iterator[Anomaly]:
    """Its duplicates are found with all others, as values that have two offsets."""
    arrived = dict.fromkeys(it.value for it in facts.logs[TARGET, topic, partition])
    source = {it.value: it for it in facts.logs[PRIMARY, topic, partition]}
    for value, it in source.items():
        if value not in arrived:
            yield Anomaly("forward-lost", f"{value} at {it.place} is not on the target")
    common = [it for it in source if it in arrived], [it for it in arrived if it in source]
    if difference := _difference(*common):
        yield Anomaly("reordered", f"{topic}-{partition} on the target has {difference}")
