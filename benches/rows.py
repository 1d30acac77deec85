"""What the benchmark measures: each row's load, the figures taken from it, and their targets."""

from dataclasses import dataclass, replace

DURABILITIES = ("interval", "always")
"""The values of Sluicegate's `storage.sync`."""


@dataclass(frozen=True)
class Target:
    """A bound on Sluicegate's median: as a ratio to Apache Kafka's, unless `absolute`."""

    bound: float
    at_least: bool = False
    absolute: bool = False
    durabilities: tuple[str, ...] = DURABILITIES


@dataclass(frozen=True)
class Figure:
    key: str
    """Its name in the load generator's output."""
    unit: str
    targets: tuple[Target, ...] = ()


@dataclass(frozen=True)
class Row:
    name: str
    title: str
    figures: tuple[Figure, ...]
    load: str = ""
    """The load generator's arguments; none for a row that is read off the process."""
    partitions: int = 12


HALF = Target(0.5)
THROUGHPUT = Figure("mb_per_s", "MB/s")
CPU_PER_GB = Figure("cpu_s_per_gb", "CPU s per GB")
CPU_PER_REQUEST = Figure("cpu_us_per_record", "CPU µs per request", (HALF,))
DELAYS = (Figure("p50_ms", "p50, ms"), Figure("p99_ms", "p99, ms"))
THRICE_WHEN_SYNCING = Target(3, at_least=True, durabilities=("always",))

BULK = (
    Row(
        "large",
        "Produce, large batches",
        (Figure(CPU_PER_GB.key, CPU_PER_GB.unit, (HALF,)), THROUGHPUT),
        "produce -batch-bytes=1000000",
    ),
    Row("small", "Produce, 16 KB batches", (CPU_PER_GB, THROUGHPUT), "produce -batch-bytes=16384"),
    Row("lz4", "Produce, lz4", (CPU_PER_GB, THROUGHPUT), "produce -batch-bytes=1000000 -lz4"),
    Row("consume", "Consume", (CPU_PER_GB, THROUGHPUT), "consume -batch-bytes=1000000"),
)

REQUESTS = (
    Row(
        "wait32",
        "32 producers, 12 partitions",
        (Figure("records_per_s", "requests/s", (THRICE_WHEN_SYNCING,)), CPU_PER_REQUEST),
        "wait -producers=32",
    ),
    Row(
        "wait64",
        "64 producers, 256 partitions",
        (Figure("records_per_s", "requests/s"), CPU_PER_REQUEST),
        "wait -producers=64",
        partitions=256,
    ),
    Row("wait1", "1 producer", DELAYS, "wait -producers=1"),
    Row("latency", "Send to receipt at 1,000 records/s", DELAYS, "latency"),
)

PEAK = Row("peak", "Memory under these loads", (Figure("peak_mib", "peak, MiB", (Target(0.2),)),))

START = Row(
    "start",
    "Start",
    (
        Figure("first_answer_ms", "first answer, ms", (Target(0.05),)),
        Figure("idle_mib", "idle memory, MiB", (Target(25, absolute=True),)),
    ),
)

REPLICATED = replace(BULK[0], name="replicated", title="Three replicas, large batches")

RESUMPTION = Figure("resume_s", "until all writes resume, s", (Target(5, absolute=True), HALF))
FAILOVER = Row("failover", "`kill -9` of a non-controller", (RESUMPTION,), "rounds", 1000)
CONTROLLER_FAILOVER = Row(
    "failover-controller", "`kill -9` of the controller", (RESUMPTION,), "rounds", 1000
)

ALL_LOCAL = Target(100, at_least=True, absolute=True)
LOCALITY = Row("locality", "Local partitions", (Figure("local_percent", "% local", (ALL_LOCAL,)),))

CATCH_UP = Row(
    "catch-up",
    "Catch-up",
    (
        replace(THROUGHPUT, targets=(Target(5, at_least=True),)),
        replace(CPU_PER_GB, targets=(Target(0.1),)),
    ),
    "catch-up -batch-bytes=1000000 -lz4",
)
MIRROR_DELAY = Row(
    "delay",
    "Send to receipt from the mirror",
    (DELAYS[0], replace(DELAYS[1], targets=(Target(0.25),))),
    "latency -lz4",
)
FAR = Row(
    "far",
    "Catch-up through a 100 ms round trip",
    (
        replace(THROUGHPUT, targets=(Target(50, at_least=True, absolute=True),)),
        Figure("line_mb_per_s", "MB/s of the line alone"),
    ),
    CATCH_UP.load,
)
SLOW = Row(
    "slow",
    "Catch-up at 256 kbit/s and 600 ms",
    (
        Figure("kbit_per_s", "kbit/s"),
        Figure("reconnects", "reconnects", (Target(0, absolute=True),)),
    ),
    CATCH_UP.load,
)
IDLE = Row("idle", "An idle link", (Figure("mb_per_day", "MB a day"),))
MIRRORING = Row("mirroring", "The rows from CATCH_UP to IDLE", ())

FORWARDING = Row(
    "forwarding",
    "A forward to Apache Kafka",
    (Figure("records_per_s", "records/s", (Target(2, at_least=True),)), THROUGHPUT),
    "committed -batch-bytes=1000000 -lz4",
)


def _delays(prefix: str, what: str, *on_max: Target) -> tuple[Figure, ...]:
    return (
        *(Figure(f"{prefix}{it.key}", f"{what}, {it.unit}") for it in DELAYS),
        Figure(f"{prefix}max_ms", f"{what}, max, ms", on_max),
    )


EDGES = Row(
    "edges",
    "Send to receipt at the hub",
    (
        *_delays("calm_", "no cuts"),
        *_delays("spared_", "cuts, edges that are spared", Target(10_000, absolute=True)),
        *_delays("all_", "cuts, all edges"),
        Figure("resets", "resets"),
        Figure("black_holes", "black holes"),
    ),
    "edges -round-trip=20ms",
    # With one, every edge's records have an order, and any open transaction stalls them all.
    partitions=1,
)

OVERLOAD = Row(
    "overload",
    "Overload",
    (
        THROUGHPUT,
        Figure("light_count", "light client, round trips"),
        *_delays("light_", "light client"),
    ),
    "overload -producers=200 -consumers=200 -batch-bytes=1000000",
)
MEMORY_MARGIN_MIB = 100


def overload(memory_mib: int) -> Row:
    """OVERLOAD with this `flow.memory`, on which its target depends."""
    bound = Target(memory_mib + MEMORY_MARGIN_MIB, absolute=True)
    return replace(
        OVERLOAD,
        title=f"{OVERLOAD.title}, `flow.memory` of {memory_mib} MiB",
        figures=(Figure("peak_mib", "peak memory, MiB", (bound,)), *OVERLOAD.figures),
    )


SELECTABLE = (
    *BULK,
    *REQUESTS,
    START,
    REPLICATED,
    FAILOVER,
    CONTROLLER_FAILOVER,
    LOCALITY,
    MIRRORING,
    FORWARDING,
    EDGES,
    OVERLOAD,
)
"""PEAK comes with any load on a single server."""
