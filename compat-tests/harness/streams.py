"""The Kafka Streams application in drivers/java/Sales.java, its input, and what it must compute.

| Topic      | Key                       | Value                                |
| `orders`   | order                     | customer                             |
| `payments` | order                     | amount                               |
| `sales`    | order                     | customer and amount, if paid in time |
| `totals`   | customer and window start | count and sum of the sales so far    |
"""

import random
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path

import confluent_kafka as rdkafka

from harness.applications import SESSION, Application, prefixed
from harness.clusters import Service
from harness.groups import Group
from harness.records import Log, Record
from harness.servers import Settings
from harness.topics import Topic, connection
from harness.waiting import repeating, wait_for

PARTITIONS = 3
TIME_TO_PAY_MS = 1000
WINDOW_MS = 5000
STRING = "org.apache.kafka.common.serialization.Serdes$StringSerde"


@dataclass(frozen=True)
class Order:
    id: str
    customer: str
    amount: int
    placed_ms: int
    paid_ms: int


class Shop:
    """Writes orders and their payments, some of which come too late to be joined."""

    def __init__(self, server: Service) -> None:
        self.orders = Topic(server, "orders", PARTITIONS).create()
        self.payments = Topic(server, "payments", PARTITIONS).create()
        self._placed: list[Order] = []
        self._random = random.Random(0)
        self._producer = rdkafka.Producer(connection(server) | {"enable.idempotence": True})

    def trading(self) -> AbstractContextManager[None]:
        return repeating(self._trade, pause=0.1)

    def _trade(self) -> None:
        now = time.time_ns() // 1_000_000
        paid = now + self._random.randrange(TIME_TO_PAY_MS * 5 // 4)
        orders, payments = [], []
        for partition in range(PARTITIONS):
            customer, amount = f"c{self._random.randrange(10)}", self._random.randrange(1, 10**6)
            order = Order(f"o{len(self._placed)}", customer, amount, now, paid)
            self._placed.append(order)
            orders.append(Record(partition, order.id, customer))
            payments.append(Record(partition, order.id, str(amount)))
        self.orders.write_with(self._producer, orders, now)
        self.payments.write_with(self._producer, payments, paid)

    def _sold(self) -> Iterator[Order]:
        return (it for it in self._placed if it.paid_ms - it.placed_ms <= TIME_TO_PAY_MS)

    def sales(self) -> dict[str, list[str]]:
        """Every value that `sales` must have for each key."""
        return {it.id: [f"{it.customer} {it.amount}"] for it in self._sold()}

    def amounts(self) -> dict[str, list[int]]:
        """What must have been added to each of the `totals`, sorted."""
        amounts = defaultdict(list)
        for it in sorted(self._sold(), key=lambda order: order.amount):
            # A join's result has the later of the two timestamps.
            amounts[f"{it.customer} {it.paid_ms - it.paid_ms % WINDOW_MS}"].append(it.amount)
        return amounts


class Sales(Application):
    name = "Streams"
    main_class = "Sales"

    def __init__(self, directory: Path, server: Service) -> None:
        super().__init__(directory)
        self.sales = Topic(server, "sales", PARTITIONS).create()
        self.totals = Topic(server, "totals", PARTITIONS).create()
        self.repartitioned = Topic(server, "shop-by-customer-repartition", PARTITIONS)
        self._bootstrap = server.bootstrap

    def properties(self) -> Settings:
        return {
            "bootstrap.servers": self._bootstrap,
            "application.id": "shop",
            "processing.guarantee": "exactly_once_v2",
            "state.dir": self.directory / "data",
            "default.key.serde": STRING,
            "default.value.serde": STRING,
            "commit.interval.ms": 500,
            "repartition.purge.interval.ms": 1000,
            # Without a cache, every step of a total is written, and can be checked.
            "statestore.cache.max.bytes": 0,
            **prefixed("consumer", SESSION),
        }

    def serves(self) -> bool:
        return self.is_in_transaction()

    def is_in_transaction(self) -> bool:
        """Whether some of the totals are written and not yet committed."""
        ends, stable = self.totals.end_offsets(), self.totals.stable_offsets()
        return bool(ends and stable and any(map(int.__lt__, stable, ends)))

    def _committed_totals(self) -> Log:
        assert self.process  # So that a wait ends if the application has died.
        return self.totals.read("read_committed")

    def wait_for_progress(self) -> None:
        """Waits until each partition of the totals has a commit beyond its present end."""
        ends = wait_for("the ends of the totals", self.totals.end_offsets) or []

        def behind() -> set[int]:
            committed = self._committed_totals()
            return set(range(PARTITIONS)) - {at for at, offset in committed if offset >= ends[at]}

        wait_for("new totals in every partition", behind, lambda it: not it, pause=0.3)

    def wait_until_it_has_read(self, *topics: Topic) -> None:
        for topic in topics:
            Group(topic, "shop").wait_until_all_is_committed()

    def wait_until_it_has_totalled(self, sales: int) -> None:
        def totalled() -> int:
            return len(self._committed_totals())

        wait_for(f"{sales} steps of the totals", totalled, lambda it: it >= sales, pause=0.3)
