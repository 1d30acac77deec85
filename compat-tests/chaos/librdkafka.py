"""The chaos run's librdkafka clients: the same roles as in franz/, with the same options."""

import itertools
import json
import os
import random
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import ExitStack, closing, contextmanager
from typing import Any, TypeVar

from confluent_kafka import (
    OFFSET_BEGINNING,
    Consumer,
    KafkaError,
    KafkaException,
    Message,
    Producer,
    TopicPartition,
)

from chaos.history import Ack, Alarm, Assigned, Commit, End, Event, Outcome, Read, Revoked, Send
from chaos.workload import Client

TIMEOUT_MS = 3000
TRANSACTION_PATIENCE = 15.0
STUCK_AFTER = 50.0
"""Longer than a commit waits for a coordinator."""

T = TypeVar("T")

abandoned: list[object] = []
"""Keeps consumers from being destroyed, which may not return either."""


class Afresh(Exception):
    """The role wants new clients."""


class Stuck(Afresh):
    """A call has not returned, and closing its client may not either."""


def emit(event: Event) -> None:
    sys.stdout.write(event.line())
    sys.stdout.flush()


def log(text: object) -> None:
    print(time.strftime("%H:%M:%S", time.gmtime()), text, file=sys.stderr)


def place(message: Message) -> tuple[str, int, int, str]:
    """A record's topic, partition, offset and value."""
    topic, partition, offset = message.topic(), message.partition(), message.offset()
    assert topic is not None
    assert partition is not None
    assert offset is not None
    return topic, partition, offset, (message.value() or b"").decode(errors="replace")


def unless_stuck(call: Callable[[], T]) -> T:
    """For calls that librdkafka waits for without a limit, and at times never ends if a group's
    coordinator goes away meanwhile. The call gets a thread, which can be left behind."""
    outcome: Future[T] = Future()

    def run() -> None:
        try:
            outcome.set_result(call())
        except (KafkaException, SystemError) as failure:
            outcome.set_exception(failure)

    threading.Thread(target=run, daemon=True).start()
    try:
        return outcome.result(STUCK_AFTER)
    except TimeoutError:
        raise Stuck("librdkafka has overrun its own timeouts") from None


@contextmanager
def closing_unless_stuck(consumer: Consumer) -> Iterator[Consumer]:
    with ExitStack() as stack:
        stack.callback(unless_stuck, consumer.close)
        try:
            yield consumer
        except Stuck:
            abandoned.append(stack.pop_all())
            raise


class Player:
    def __init__(self, options: Client) -> None:
        self.options = options
        self.name = options.name
        self.random = random.Random(options.seed)
        self.values = (f"{self.name}:{serial}" for serial in itertools.count(1))
        self.failed = False
        self.input = threading.Thread(target=sys.stdin.read, daemon=True)
        self.input.start()

    def play(self) -> None:
        while self.input.is_alive():
            try:
                getattr(self, self.options.role)()
            # confluent-kafka raises SystemError for a fatal error that it meets in a flush.
            except (KafkaException, SystemError, Afresh) as reason:
                log(f"starting afresh: {reason}")
                time.sleep(0.25)

    def config(self) -> dict[str, Any]:
        return {
            "bootstrap.servers": ",".join(self.options.bootstrap),
            "client.id": self.name,
            "socket.timeout.ms": TIMEOUT_MS,
            "socket.connection.setup.timeout.ms": TIMEOUT_MS,
            "reconnect.backoff.max.ms": 1000,
            "topic.metadata.refresh.interval.ms": 5000,
            # Or it would forget, during an outage, where the partitions are.
            "metadata.max.age.ms": 900_000,
        }

    def send(self, producer: Producer, topic: str, txn: str = "", source: str = "") -> None:
        value, partition = next(self.values), self.random.randrange(self.options.partitions)

        def delivered(error: KafkaError | None, message: Message) -> None:
            if error:
                log(f"{value} failed: {error}")
                self.failed = True
            else:
                offset = message.offset()
                emit(Ack(value, -1 if offset is None else offset, client=self.name))

        emit(Send(topic, partition, value, txn, source, client=self.name))
        producer.produce(topic, value.encode(), partition=partition, on_delivery=delivered)

    def writer(self) -> None:
        plant = self.options.plant
        promise = {
            "enable.idempotence": plant not in ("acks-1", "no-idempotence"),
            "acks": 1 if plant == "acks-1" else "all",
            "message.timeout.ms": 0,
            "request.timeout.ms": TIMEOUT_MS,
            "compression.type": "lz4",
            "linger.ms": 0,
        }
        # Its log then says why it took a new epoch, which is how it comes to duplicate.
        producer = Producer(self.config() | promise | {"debug": "eos"})
        try:
            while self.input.is_alive():
                for _ in range(self.random.randint(1, 3)):
                    self.send(producer, self.options.topics[0])
                time.sleep(0.15)
                producer.poll(0)
            producer.flush()
        except (KafkaException, SystemError) as fatal:
            emit(Alarm(str(fatal), client=self.name))
            raise

    def take_epoch(self) -> None:
        identity = {"transactional.id": self.name, "transaction.timeout.ms": 10_000}
        self.producer = Producer(self.config() | identity)
        self.producer.init_transactions(TRANSACTION_PATIENCE)

    def transaction(
        self,
        topic: str,
        sources: Sequence[str],
        offsets: Sequence[TopicPartition] = (),
        membership: object = None,
    ) -> Outcome:
        """Writes one record for each source, and then commits or aborts."""
        producer, txn, began = self.producer, next(self.values), time.monotonic()
        outcome: Outcome = "aborted"
        self.failed = False
        try:
            producer.begin_transaction()
            for source in sources:
                self.send(producer, topic, txn, source)
            if offsets:
                send = producer.send_offsets_to_transaction
                unless_stuck(lambda: send(list(offsets), membership, TRANSACTION_PATIENCE))
            if producer.flush(TRANSACTION_PATIENCE) or self.failed:
                raise Afresh("a record was not acknowledged")
            if self.random.randrange(4):
                outcome = "unknown"
                producer.commit_transaction(TRANSACTION_PATIENCE)
                outcome = "committed"
            else:
                producer.abort_transaction(TRANSACTION_PATIENCE)
        finally:
            emit(End(txn, outcome, client=self.name))
            for it in offsets:
                self.emit_commit(it, began, outcome)
        # In KIP-890's first flow, a request that timed out and was sent again may still arrive, and
        # become part of the next transaction. Only a new epoch keeps it out.
        if time.monotonic() - began > TIMEOUT_MS / 1000:
            self.take_epoch()
        return outcome

    def transactor(self) -> None:
        self.take_epoch()
        while self.input.is_alive():
            self.transaction(self.options.topics[0], [""] * self.random.randint(2, 4))
            time.sleep(0.25)

    def consumer(self) -> Consumer:
        options = self.options
        uncommitted = options.plant == "read-uncommitted"
        config = self.config() | {
            "group.id": options.group or "unused",
            "client.rack": options.rack,
            "enable.auto.commit": False,
            "auto.offset.reset": "earliest",
            "isolation.level": "read_uncommitted" if uncommitted else "read_committed",
            "check.crcs": True,
        }
        if options.plant == "split-group" and options.role == "member":
            config["group.id"] = f"{options.group}-apart"
        if options.assignor:
            # It is the rebalance timeout too.
            config["max.poll.interval.ms"] = 20_000
        if options.assignor == "server":
            config["group.protocol"] = "consumer"
        elif options.assignor:
            config["partition.assignment.strategy"] = options.assignor
            config["session.timeout.ms"] = 2 * TIMEOUT_MS
            config["heartbeat.interval.ms"] = 500
        return Consumer(config)

    def drain(self, consumer: Consumer, take: Callable[[Message], None]) -> None:
        """One record at a time, so that each is handled before a rebalance that follows it."""
        time.sleep(0.25)
        for _ in range(200):
            if (message := consumer.poll(0)) is None:
                return
            if not (error := message.error()):
                take(message)
            elif error.fatal():
                raise KafkaException(error)
            else:
                log(f"polling: {error}")

    def emit_read(self, message: Message) -> None:
        emit(Read(self.options.site, *place(message), client=self.name))

    def emit_commit(self, it: TopicPartition, began: float, outcome: Outcome) -> None:
        group, atomic = self.options.group, self.options.role == "copier"
        emit(Commit(group, it.partition, it.offset, began, outcome, atomic, client=self.name))

    def reader(self) -> None:
        every = itertools.product(self.options.topics, range(self.options.partitions))
        with closing(self.consumer()) as consumer:
            consumer.assign([TopicPartition(*it, OFFSET_BEGINNING) for it in every])
            while self.input.is_alive():
                self.drain(consumer, self.emit_read)

    def member(self) -> None:
        """A member of a group for a while. Then it leaves, so that the group rebalances."""
        held: dict[int, TopicPartition] = {}

        def report(kind: type[Assigned | Revoked], partitions: list[TopicPartition]) -> None:
            for it in partitions:
                held.pop(it.partition, None)
                emit(kind(self.options.group, it.partition, client=self.name))

        def take(message: Message) -> None:
            self.emit_read(message)
            topic, partition, offset, _ = place(message)
            held[partition] = TopicPartition(topic, partition, offset + 1)

        leave = time.monotonic() + self.random.uniform(15, 45)
        with closing_unless_stuck(self.consumer()) as consumer:
            consumer.subscribe(
                self.options.topics,
                on_assign=lambda _, partitions: report(Assigned, partitions),
                on_revoke=lambda _, partitions: report(Revoked, partitions),
            )
            while self.input.is_alive() and time.monotonic() < leave:
                self.drain(consumer, take)
                if held:
                    self.commit(consumer, list(held.values()))

    def commit(self, consumer: Consumer, offsets: list[TopicPartition]) -> None:
        began, accepted = time.monotonic(), set()
        try:
            answer = unless_stuck(lambda: consumer.commit(offsets=offsets, asynchronous=False))
            accepted = {it.partition for it in answer if not it.error}
        except KafkaException as failure:
            log(f"committing: {failure}")
        finally:
            for it in offsets:
                self.emit_commit(it, began, "committed" if it.partition in accepted else "unknown")

    def copier(self) -> None:
        source, copies = self.options.topics
        taken: dict[int, list[tuple[int, str]]] = {}

        def take(message: Message) -> None:
            _, partition, offset, value = place(message)
            taken.setdefault(partition, []).append((offset, value))

        def forget(_: Consumer, partitions: list[TopicPartition]) -> None:
            for it in partitions:
                taken.pop(it.partition, None)

        self.take_epoch()
        with closing_unless_stuck(self.consumer()) as consumer:
            consumer.subscribe([source], on_revoke=forget)
            while self.input.is_alive():
                self.drain(consumer, take)
                if not taken:
                    continue
                values = [value for records in taken.values() for _, value in records]
                offsets = [TopicPartition(source, at, it[-1][0] + 1) for at, it in taken.items()]
                membership = consumer.consumer_group_metadata()
                # What an aborted transaction had goes into the next.
                if self.transaction(copies, values, offsets, membership) == "committed":
                    taken.clear()


if __name__ == "__main__":
    Player(Client(**json.loads(sys.argv[1]))).play()
    os._exit(0)  # An ordinary exit would destroy what was abandoned.
