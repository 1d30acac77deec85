"""Reads a history for anomalies. It is pure: it knows nothing of processes, files or the time."""

from collections.abc import Iterator

from chaos.checker import copies, groups, records
from chaos.checker.facts import Anomaly, Facts
from chaos.history import (
    Ack,
    Alarm,
    Assigned,
    Commit,
    Crash,
    End,
    History,
    Injected,
    Planned,
    Position,
    Read,
    Replica,
    Stuck,
    Unverified,
)

ENOUGH = {
    "faults": 1,
    "acknowledged writes": 500,
    "committed transactions": 20,
    "aborted transactions": 5,
    "reads": 500,
    "commits": 50,
    "positions": 50,
    "assignments": 9,
    "replicas": 36,
}
"""A run with less of any of these proves too little."""

TROUBLES = {
    Crash: "crash",
    Stuck: "no-recovery",
    Alarm: "client-alarm",
    Unverified: "mirror-differs",
}


def check(history: History) -> list[Anomaly]:
    facts = Facts(history)
    troubles = [
        Anomaly(TROUBLES[type(it)], f"{it.client}: {it.text}") for it in history.of(*TROUBLES)
    ]
    return [
        *troubles,
        *records.check(facts),
        *groups.check(history),
        *copies.check(facts),
        *_too_little(history),
    ]


def tally(history: History) -> dict[str, int]:
    outcomes = [it.outcome for it in history.of(End)]
    return {
        "faults": len(history.of(Injected)),
        "acknowledged writes": len(history.of(Ack)),
        "committed transactions": outcomes.count("committed"),
        "aborted transactions": outcomes.count("aborted"),
        "in doubt": outcomes.count("unknown"),
        "reads": len(history.of(Read)),
        "commits": sum(it.outcome == "committed" for it in history.of(Commit)),
        "positions": len(history.of(Position)),
        "assignments": len(history.of(Assigned)),
        "replicas": len(history.of(Replica)),
    }


def _too_little(history: History) -> Iterator[Anomaly]:
    counts = tally(history)
    planned = sum(it.faults for it in history.of(Planned))
    for what, least in (ENOUGH | {"faults": max(planned, ENOUGH["faults"])}).items():
        if counts[what] < least:
            yield Anomaly("too-little", f"{counts[what]} {what}, where {least} are needed")
    for it in history.of(Injected):
        if not it.evidence:
            yield Anomaly("too-little", f"no effect was seen of the fault {it.fault}")
