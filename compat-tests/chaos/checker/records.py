"""What writers were told, against what readers were given and what is stored in the end."""

from collections import defaultdict
from collections.abc import Iterator

from chaos.checker.facts import Anomaly, Facts, grouped
from chaos.history import PRIMARY, TARGET, Assigned, Read, Record, Role, Send, Stored


def check(facts: Facts) -> Iterator[Anomaly]:
    for rule in (_writes, _transactions, _sightings, _offsets, _order, _readers, _coverage):
        yield from rule(facts)


def _writes(facts: Facts) -> Iterator[Anomaly]:
    for value, send in facts.sends.items():
        if facts.outcome(send) == "committed" and value not in facts.kept:
            where = f"{send.topic}-{send.partition}"
            yield Anomaly("lost-write", f"{value} was acknowledged, and is not in {where}")


def _transactions(facts: Facts) -> Iterator[Anomaly]:
    """Even one whose outcome its writer never learnt is stored whole or not at all."""
    sends = (it for it in facts.sends.values() if it.txn)
    for txn, writes in grouped(sends, lambda it: it.txn).items():
        missing = [it.value for it in writes if it.value not in facts.kept]
        if 0 < len(missing) < len(writes):
            yield Anomaly("half-committed", f"{txn} has {len(writes)} records, less {missing}")
    # A copy is missing or repeated if a transaction's offsets and records went different ways.
    copies = grouped(
        (it for it in facts.sends.values() if it.value in facts.kept), lambda it: it.source
    )
    sources = {it.topics[0] for it in facts.history.of(Role) if it.role == "copier"}
    for it in facts.stored:
        if it.site == PRIMARY and it.topic in sources and len(copies[it.value]) != 1:
            txns = [copy.txn for copy in copies[it.value]]
            yield Anomaly("not-copied-once", f"{it.value} at {it.place} was copied by {txns}")


def _sightings(facts: Facts) -> Iterator[Anomaly]:
    """Whatever any client was given was sent there, was not aborted, and stays."""
    records: list[Record] = facts.history.of(Read, Stored)
    for it in records:
        send = facts.sends.get(it.value)
        seen = f"{it.client} read {it.value} at {it.place}"
        if not send or (send.topic, send.partition) != (it.topic, it.partition):
            yield Anomaly("phantom", f"{seen}, where nobody sent it")
        elif facts.outcome(send) == "aborted":
            yield Anomaly("aborted-read", f"{seen}, of the aborted {send.txn}")
        elif facts.outcome(send) == "unknown" and it.value not in facts.kept:
            kind = "aborted-read" if send.txn else "lost-write"
            yield Anomaly(kind, f"{seen}, which the primary does not have in the end")


def _offsets(facts: Facts) -> Iterator[Anomaly]:
    """An offset has one value, and a value one offset. A mirror's offsets are the primary's."""
    records: list[Record] = facts.history.of(Read, Stored)
    for value, ack in facts.acks.items():
        # A client may report a retry as stored without saying where.
        if ack.offset >= 0:
            send = facts.sends[value]
            told = Record(PRIMARY, send.topic, send.partition, ack.offset, value, client=ack.client)
            records.append(told)
    values: dict[tuple[bool, str, int, int], dict[str, Record]] = defaultdict(dict)
    offsets: dict[tuple[bool, str], dict[int, Record]] = defaultdict(dict)
    for it in records:
        forwarded = it.site == TARGET
        values[forwarded, it.topic, it.partition, it.offset].setdefault(it.value, it)
        offsets[forwarded, it.value].setdefault(it.offset, it)
    for rivals in values.values():
        if len(rivals) > 1:
            claims = (f"{it.value} at {it.place} for {it.client}" for it in rivals.values())
            yield Anomaly("two-values", " and ".join(claims))
    for (forwarded, value), places in offsets.items():
        if len(places) > 1:
            kind = "forward-duplicated" if forwarded else "duplicate-write"
            claims = (f"at {it.place} for {it.client}" for it in places.values())
            yield Anomaly(kind, f"{value} is {' and '.join(claims)}")


def _order(facts: Facts) -> Iterator[Anomaly]:
    """A record lies before its writer's later ones, and before any sent once it was acknowledged.

    A write that was given up may land at any time, so only acknowledged ones are bound.
    """
    for (site, _, _), log in facts.logs.items():
        if site != PRIMARY:
            continue
        latest: dict[str, Send] = {}
        newest: Send | None = None
        for it in log:
            if not (send := facts.sends.get(it.value)):
                continue
            own, ack = latest.setdefault(send.client, send), facts.acks.get(it.value)
            if ack and own.at > send.at:
                yield Anomaly("reordered", f"{it.value} at {it.place} lies after {own.value}")
            elif ack and newest and newest.at > ack.at:
                yield Anomaly("reordered", f"{it.value} at {it.place} lies after {newest.value}")
            latest[send.client] = max(own, send, key=lambda it: it.at)
            newest = max(newest or send, send, key=lambda it: it.at)


def _readers(facts: Facts) -> Iterator[Anomaly]:
    """A reader only goes forwards. A member starts anew when it is assigned a partition."""
    last: dict[tuple[str, int], dict[str, int]] = defaultdict(dict)
    for it in facts.history.of(Read, Assigned):
        if isinstance(it, Assigned):
            last[it.client, it.partition].clear()
        elif isinstance(it, Read):
            offsets = last[it.client, it.partition]
            if it.offset <= (before := offsets.get(it.topic, -1)):
                yield Anomaly("reordered", f"{it.client} read {it.place} after offset {before}")
            offsets[it.topic] = it.offset


def _coverage(facts: Facts) -> Iterator[Anomaly]:
    """Each reader, and each group between its members, is given every record."""
    roles = [it for it in facts.history.of(Role) if it.role in ("reader", "member")]
    reads = grouped(facts.history.of(Read), lambda it: it.client)
    for name, clients in grouped(roles, lambda it: it.group or it.client).items():
        seen = {it.place for client in clients for it in reads[client.client]}
        for it in facts.stored:
            if (
                it.site == clients[0].site
                and it.topic in clients[0].topics
                and it.place not in seen
            ):
                yield Anomaly("missed-read", f"{name} never read {it.value} at {it.place}")
