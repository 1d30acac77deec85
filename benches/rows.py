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

    def within(self, *targets: Target) -> "Figure":
        return replace(self, targets=targets)


@dataclass(frozen=True)
class Row:
    name: str
    title: str
    figures: tuple[Figure, ...]
    load: str = ""
    """The load generator's arguments; none for a row that is read off the process."""
    partitions: int = 12
    bare_load: str = ""
    """The same work for the bare loop, if that can do it."""


HALF, THIRD = Target(1 / 2), Target(1 / 3)
FIVE_TIMES_WHEN_SYNCING = Target(5, at_least=True, durabilities=("always",))
THROUGHPUT = Figure("mb_per_s", "MB/s")
CPU_PER_GB = Figure("cpu_s_per_gb", "CPU s per GB")
REQUEST_RATE = Figure("records_per_s", "requests/s", (FIVE_TIMES_WHEN_SYNCING,))
CPU_PER_REQUEST = Figure("cpu_us_per_record", "CPU µs per request", (THIRD,))
DELAYS = (Figure("p50_ms", "p50, ms"), Figure("p99_ms", "p99, ms"))

BULK = (
    Row(
        "large",
        "Produce, large batches",
        (CPU_PER_GB.within(THIRD), THROUGHPUT),
        "produce -batch-bytes=1000000",
        bare_load="bare-produce -batch-bytes=1000000 -producers=5",
    ),
    Row(
        "small",
        "Produce, 16 KB batches",
        (CPU_PER_GB.within(HALF), THROUGHPUT.within(FIVE_TIMES_WHEN_SYNCING)),
        "produce -batch-bytes=16384",
        bare_load="bare-produce -batch-bytes=16384 -producers=60",
    ),
    Row(
        "lz4",
        "Produce, lz4",
        (CPU_PER_GB.within(Target(2 / 3)), THROUGHPUT),
        "produce -batch-bytes=1000000 -lz4",
    ),
    Row(
        "consume",
        "Consume",
        (CPU_PER_GB.within(Target(1)), THROUGHPUT),
        "consume -batch-bytes=1000000",
        bare_load="bare-consume -batch-bytes=10000000",
    ),
)

BARE_REQUEST = "bare-produce -batch-bytes=170"
"""The size of a batch that holds one record of 100 bytes."""

CROWDS = tuple(
    Row(
        f"wait{producers}",
        f"{producers} producers, {partitions} partitions",
        (REQUEST_RATE, CPU_PER_REQUEST),
        f"wait -producers={producers}",
        partitions,
        f"{BARE_REQUEST} -producers={producers}",
    )
    for producers, partitions in ((32, 12), (64, 256))
)

REQUESTS = (
    *CROWDS,
    Row("wait1", "1 producer", DELAYS, "wait -producers=1", bare_load=BARE_REQUEST),
    Row(
        "latency",
        "Send to receipt at 1,000 records/s",
        (
            DELAYS[0],
            DELAYS[1].within(
                replace(HALF, durabilities=("interval",)), Target(1 / 10, durabilities=("always",))
            ),
        ),
        "latency",
        bare_load=f"{BARE_REQUEST} -period=1ms",
    ),
)


def only_ours_syncing(row: Row) -> Row:
    """One of CROWDS, where Sluicegate syncs every request and Apache Kafka none."""
    figure = REQUEST_RATE.within(Target(1, at_least=True))
    return replace(
        row, title=f"{row.title}, Sluicegate alone syncing", figures=(figure,), bare_load=""
    )


PEAK = Row("peak", "Memory under these loads", (Figure("peak_mib", "peak, MiB", (Target(0.1),)),))

START = Row(
    "start",
    "Start",
    (
        Figure("first_answer_ms", "first answer, ms", (Target(1 / 40),)),
        Figure("idle_mib", "idle memory, MiB", (Target(25, absolute=True),)),
    ),
)

REPLICATED = replace(
    BULK[0], name="replicated", title="Three replicas, large batches", bare_load=""
)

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
        THROUGHPUT.within(Target(5, at_least=True)),
        CPU_PER_GB.within(Target(1 / 20)),
    ),
    "catch-up -batch-bytes=1000000 -lz4",
)
MIRROR_DELAY = Row(
    "delay",
    "Send to receipt from the mirror",
    (DELAYS[0], DELAYS[1].within(Target(0.25))),
    "latency -lz4",
)
PRIMARY_DELAY = Row("floor", "Send to receipt from the primary itself", DELAYS, MIRROR_DELAY.load)
"""What no copier can undercut."""
FAR = Row(
    "far",
    "Catch-up through a 100 ms round trip",
    (
        THROUGHPUT.within(Target(50, at_least=True, absolute=True)),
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
