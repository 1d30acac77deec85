"""Groups: who held a partition, and where its committed offset stood."""

import bisect
from collections.abc import Iterator

from chaos.checker.facts import Anomaly, grouped
from chaos.history import Assigned, Commit, Handover, History, Position, Revoked

RETRY_AFTER = 2.0
"""Seconds. No client gives up on a request sooner, so a quicker commit left no copy on its way."""


def check(history: History) -> Iterator[Anomaly]:
    def key(it: Commit | Position | Handover) -> str:
        return f"partition {it.partition} of {it.group}"

    commits = grouped(history.of(Commit), key)
    changes: list[Handover] = history.of(Assigned, Revoked)
    for name, handovers in grouped(changes, key).items():
        yield from _two_members(name, handovers, commits[name])
    for name, positions in grouped(history.of(Position), key).items():
        yield from _origins(name, positions, commits[name])
        yield from _backwards(name, positions, commits[name])


def _two_members(name: str, handovers: list[Handover], commits: list[Commit]) -> Iterator[Anomaly]:
    """A member that is paused or cut off may believe anything, so beliefs alone prove nothing.

    But the coordinator accepts a commit only from a member in good standing. If it accepts one from
    A, then one from B, and then one from A, which has held the partition all along, then both had
    it at once. Each must have begun after the one before had ended.
    """
    changes = grouped(handovers, lambda it: it.client)
    tenures: list[tuple[Handover, Commit]] = []
    for commit in commits:
        own = changes[commit.client]
        before = bisect.bisect(own, commit.began, key=lambda it: it.at)
        unbroken = before == bisect.bisect(own, commit.at, key=lambda it: it.at)
        held = before > 0 and isinstance(own[before - 1], Assigned)
        if commit.outcome == "committed" and held and unbroken:
            tenures.append((own[before - 1], commit))
    for tenure, accepted in grouped(tenures, lambda it: it[0]).items():
        first, last = accepted[0][1], accepted[-1][1]
        for _, it in tenures:
            if it.client != tenure.client and first.at < it.began and it.at < last.began:
                yield Anomaly(
                    "two-members",
                    f"{it.client} committed for {name} at {it.at:.3f}, while {tenure.client} "
                    f"held it and committed at {first.at:.3f} and {last.at:.3f}",
                )
                break


def _origins(name: str, positions: list[Position], commits: list[Commit]) -> Iterator[Anomaly]:
    """An offset that is shown was committed by someone, and not only in aborted transactions."""
    by_offset = grouped(commits, lambda it: it.offset)
    for offset, shown in grouped(positions, lambda it: it.offset).items():
        outcomes = {it.outcome for it in by_offset[offset] if it.began < shown[0].at}
        text = f"{name} was shown at {offset} at {shown[0].at:.3f}"
        if outcomes == {"aborted"}:
            yield Anomaly("aborted-read", f"{text}, which only aborted transactions had sent")
        elif not outcomes and offset >= 0:
            yield Anomaly("phantom", f"{text}, which nobody had sent")


def _backwards(name: str, positions: list[Position], commits: list[Commit]) -> Iterator[Anomaly]:
    """An offset is never below one that was acknowledged or shown before it was asked for.

    Kafka's protocol has one exception: a member's commit that timed out may land after its next.
    Each such commit excuses one step back, to its own offset. One in a transaction excuses none.
    """
    known: list[Commit | Position] = [it for it in commits if it.outcome == "committed"]
    known = sorted([*known, *positions], key=lambda it: it.at, reverse=True)
    late = [
        it
        for it in commits
        if not it.in_transaction and (it.outcome == "unknown" or it.at - it.began > RETRY_AFTER)
    ]
    floor: Commit | Position | None = None
    for it in positions:
        while known and known[-1].at < it.began:
            fact = known.pop()
            floor = fact if not floor or fact.offset > floor.offset else floor
        if not floor or it.offset >= floor.offset:
            continue
        if excuses := [one for one in late if one.offset == it.offset and one.began < it.at]:
            late.remove(excuses[0])
        else:
            yield Anomaly(
                "commit-went-back",
                f"{name} was at {it.offset} at {it.at:.3f}, "
                f"though {floor.client} had it at {floor.offset} at {floor.at:.3f}",
            )
        floor = it
