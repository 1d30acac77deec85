"""Producers and a consumer group that keep working through faults, and the checks on their work."""

import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from itertools import cycle
from typing import Self

from harness import wire
from harness.clients import Client
from harness.drivers import Consumer, Producer, read_together
from harness.groups import Group
from harness.records import Record
from harness.topics import Topic
from harness.waiting import wait_for

NUMBERS_EACH = 10**9
"""Each producer numbers its records in its own range."""


class Load:
    """Each client runs an idempotent producer on the topic, and a member of its group."""

    def __init__(self, topic: Topic, *clients: Client) -> None:
        self.topic = topic
        self._clients = clients
        self._producers: list[Producer] = []
        self._streaming: list[Producer] = []
        self._members: list[Consumer] = []
        self._committed = [-1] * topic.partitions
        self._hurry = threading.Event()
        self._done = threading.Event()
        self._tasks: list[Future[None]] = []
        self._stack = ExitStack()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._done.set()
        self._stack.close()

    def start(self) -> Self:
        # Entered first, so that the drivers are gone before it waits for threads that feed them.
        pool = self._stack.enter_context(ThreadPoolExecutor(len(self._clients) + 1))
        for client in self._clients:
            member = Consumer(client, self.topic, f"{client}-member", ordered_commits=True)
            self._members.append(self._stack.enter_context(member))
            self._streaming.append(self.add_producer(client))
        Group(self.topic).settle(*self._members)
        self._tasks = [pool.submit(self._stream, producer) for producer in self._streaming]
        self._tasks.append(pool.submit(self._watch_commits))
        self.wait_for_progress()
        return self

    def add_producer(self, client: Client) -> Producer:
        """One more producer whose records are checked. It writes only when it is told to."""
        producer = Producer(client, self.topic, first=len(self._producers) * NUMBERS_EACH)
        self._producers.append(self._stack.enter_context(producer))
        return producer

    @contextmanager
    def at_full_speed(self) -> Iterator[None]:
        """Keeps requests in flight while the block runs, so that a fault in it meets some."""
        goals = [len(producer.sent) + 20 * self.topic.partitions for producer in self._streaming]
        self._hurry.set()
        for producer, goal in zip(self._streaming, goals, strict=True):
            self._wait_until_acked(producer, goal)
        yield
        self._hurry.clear()

    def wait_for_progress(self) -> None:
        """Waits until later records of every producer are acknowledged, read and committed."""
        for producer, sent in [(producer, len(producer.sent)) for producer in self._streaming]:
            self._wait_until_acked(producer, sent + self.topic.partitions)
        ends = Counter(r.partition for each in self._producers for r in each.sent[: each.acked])
        self._wait(
            f"the group to commit {dict(ends)}",
            lambda: self._committed,
            lambda committed: all(committed[index] >= end for index, end in ends.items()),
        )

    def finish(self) -> list[str]:
        """Ends the load and checks it. Returns the errors that members met and outlived."""
        self._done.set()
        for task in self._tasks:
            task.result()
        for producer in self._producers:
            producer.flush()
            producer.finish()

        log = self.topic.read()
        records = [log[place] for place in sorted(log)]
        for index, producer in enumerate(self._producers):
            stored = [record for record in records if _producer_of(record) == index]
            expected = sorted(producer.sent, key=lambda record: record.partition)
            assert stored == expected, f"{producer.name}'s records are lost, doubled or reordered"
        assert len(log) == sum(len(producer.sent) for producer in self._producers)

        read_together(self._members, log)
        Group(self.topic).wait_until_all_is_committed()
        for member in self._members:
            member.finish()
            for place, record in member.sightings(self.topic):
                assert log.get(place) == record, f"{member.name} saw another record at {place}"
        self.topic.wait_until_replicas_match()
        return [error for member in self._members for error in member.errors]

    def _wait_until_acked(self, producer: Producer, count: int) -> None:
        what = f"{count} records of {producer.name} to be acknowledged"
        self._wait(what, lambda: [producer.acked], lambda acked: acked[0] >= count)

    def _wait(
        self, what: str, observe: Callable[[], list[int]], accept: Callable[[list[int]], bool]
    ) -> None:
        def unless_failed() -> list[int]:
            for task in filter(Future.done, self._tasks):
                task.result()
            for member in self._members:
                member.check()
            return observe()

        wait_for(what, unless_failed, accept)

    def _stream(self, producer: Producer) -> None:
        burst = self.topic.partitions
        while not self._done.is_set():
            hurried = self._hurry.is_set()
            if len(producer.sent) - producer.acked < burst * (10 if hurried else 1):
                producer.send(burst)
            else:
                time.sleep(0.01 if hurried else 0.2)

    def _watch_commits(self) -> None:
        """Fails if a committed offset goes back.

        A deposed coordinator may answer from its past until it learns better, as Apache Kafka's
        does. So this stays with one server until it refuses or is taken away, as a client would.
        """
        name, count = self.topic.name, self.topic.partitions
        servers = cycle(self.topic.server.members.values())
        asked = next(servers)
        while not self._done.wait(0.05):
            with suppress(OSError):
                if asked.awake and (offsets := wire.committed(asked.address, name, name, count)):
                    self._note(offsets)
                else:
                    asked = next(servers)

    def _note(self, offsets: Sequence[int]) -> None:
        went_back = any(now < then for now, then in zip(offsets, self._committed, strict=True))
        assert not went_back, f"the committed offsets went from {self._committed} to {offsets}"
        self._committed = list(offsets)


def _producer_of(record: Record) -> int:
    return int(record.headers["number"]) // NUMBERS_EACH
