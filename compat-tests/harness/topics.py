"""A topic on a server, as an observer sees it through librdkafka.

Every call opens its own connections, so none depends on what happened to the server before.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import Any, Self

import confluent_kafka as rdkafka
import kafka
from confluent_kafka import IsolationLevel, KafkaError, KafkaException, TopicPartition
from confluent_kafka.admin import AdminClient, OffsetSpec  # type: ignore[attr-defined]
from confluent_kafka.cimpl import NewTopic

from harness import wire
from harness.clusters import Service
from harness.records import Log, Record
from harness.servers import Server
from harness.waiting import PATIENCE, wait_for


def connection(server: Service) -> dict[str, Any]:
    return {"bootstrap.servers": server.bootstrap, "client.id": server.observer, "log_level": 3}


def admin(server: Service) -> AdminClient:
    return AdminClient(connection(server))


def topic_names(server: Service) -> set[str]:
    with admin(server) as client:
        return set(client.list_topics(timeout=PATIENCE).topics)


def group_names(server: Service) -> set[str]:
    with admin(server) as client:
        listing = client.list_consumer_groups().result(PATIENCE)
    for error in listing.errors:
        raise KafkaException(error)
    return {group.group_id for group in listing.valid}


@dataclass(frozen=True)
class Topic:
    server: Service
    name: str
    partitions: int = 1

    def create(self, config: Mapping[str, str] | None = None, on: Sequence[int] = ()) -> Self:
        """`on` gives the replicas of every partition; without it the server chooses."""
        layout = {"replica_assignment": [list(on)] * self.partitions} if on else {}
        return self.create_with(config=dict(config or {}), **layout)

    def create_with(self, **options: Any) -> Self:
        """Takes the options of librdkafka's `NewTopic`."""
        with admin(self.server) as client:
            request = NewTopic(self.name, self.partitions, **options)
            client.create_topics([request])[self.name].result(PATIENCE)
        # A client that asks a member which has not heard yet may take the answer for final.
        awake = [member for member in self.server.members.values() if member.awake]
        wait_for(
            f"every member to know {self.name}",
            lambda: all(self.name in member.metadata().topics for member in awake),
        )
        wait_for(f"{self.name} to be served", self.end_offsets)
        return self

    def delete(self) -> None:
        with admin(self.server) as client:
            client.delete_topics([self.name])[self.name].result(PATIENCE)

    def reassign(self, replicas: Sequence[list[int]]) -> None:
        """Starts to move each partition. librdkafka cannot ask for that."""
        plan = {kafka.TopicPartition(self.name, index): on for index, on in enumerate(replicas)}
        with closing(kafka.KafkaAdminClient(bootstrap_servers=self.server.bootstrap)) as client:
            errors = client.alter_partition_reassignments(plan)
        if errors != dict.fromkeys(plan):
            raise RuntimeError(f"moving {self.name} gave {errors}")

    def placements(self) -> list[wire.Placement]:
        return self.server.metadata().topics[self.name]

    def owners(self) -> list[int]:
        return [placement.owner for placement in self.placements()]

    def start_offsets(self) -> list[int] | None:
        return self._offsets(OffsetSpec.earliest())

    def end_offsets(self) -> list[int] | None:
        return self._offsets(OffsetSpec.latest())

    def stable_offsets(self) -> list[int] | None:
        """Where each partition's first open transaction starts, or else its end."""
        return self._offsets(OffsetSpec.latest(), IsolationLevel.READ_COMMITTED)

    def _offsets(
        self, spec: OffsetSpec, isolation: IsolationLevel = IsolationLevel.READ_UNCOMMITTED
    ) -> list[int] | None:
        """One offset for each partition, or None while any of them is not served."""
        with admin(self.server) as client:
            request = {TopicPartition(self.name, index): spec for index in range(self.partitions)}
            answers = client.list_offsets(request, isolation_level=isolation)
            try:
                return [answers[partition].result(PATIENCE).offset for partition in request]
            except KafkaException as failure:
                if failure.args[0].code() in NOT_SERVED_YET:
                    return None
                raise

    def batches(self, replica: Server | None = None) -> list[list[wire.Batch]]:
        """Each partition's batches, as its owner serves them, or else as `replica` does."""
        sources = [replica or self.server.members[owner] for owner in self.owners()]
        return [
            wire.batches(source.address, self.name, index, source.rack)
            for index, source in enumerate(sources)
        ]

    def wait_until_replicas_match(self) -> None:
        """Waits until every member serves the same bytes, which each must have a replica of."""
        members = self.server.members.values()

        def alike() -> bool:
            first, *others = (self.batches(member) for member in members)
            return all(other == first for other in others)

        wait_for(f"every replica of {self.name} to serve the same batches", alike, pause=0.2)

    def delete_before(self, offset: int) -> None:
        with admin(self.server) as client:
            request = [TopicPartition(self.name, index, offset) for index in range(self.partitions)]
            for answer in client.delete_records(request).values():
                answer.result(PATIENCE)

    def write(self, records: Iterable[Record], timestamp_ms: int = 0) -> None:
        """Appends `records`, stamped with the present time unless one is given."""
        # A write that meets a change of owner is retried, though it may have been stored.
        config = connection(self.server) | {"enable.idempotence": len(self.server.members) > 1}
        self.write_with(rdkafka.Producer(config), records, timestamp_ms)

    def write_with(
        self, producer: rdkafka.Producer, records: Iterable[Record], timestamp_ms: int = 0
    ) -> None:
        errors: list[KafkaError | None] = []
        for record in records:
            producer.produce(
                self.name,
                partition=record.partition,
                key=record.key,
                value=record.value,
                headers=list(record.headers.items()),
                timestamp=timestamp_ms,
                on_delivery=lambda error, _: errors.append(error),
            )
        if unanswered := producer.flush(PATIENCE):
            raise TimeoutError(f"{unanswered} records for {self.name} got no final answer")
        for error in filter(None, errors):
            raise KafkaException(error)

    def begin_transaction(
        self, transactional_id: str, records: Iterable[Record], timestamp_ms: int = 0
    ) -> rdkafka.Producer:
        """Writes `records`, and leaves their transaction open."""
        config = {"transactional.id": transactional_id, "transaction.timeout.ms": 600_000}
        producer = rdkafka.Producer(connection(self.server) | config)
        producer.init_transactions(PATIENCE)
        producer.begin_transaction()
        self.write_with(producer, records, timestamp_ms)
        return producer

    def read(self, isolation: str = "read_uncommitted") -> Log:
        """Everything that a consumer at this isolation level is shown now."""
        return {(it.partition(), it.offset()): _record(it) for it in self._messages(isolation)}

    def stamped(self, isolation: str = "read_uncommitted") -> list[list[tuple[Record, int]]]:
        """Each partition's records in their order, with their timestamps."""
        partitions: list[list[tuple[Record, int]]] = [[] for _ in range(self.partitions)]
        for message in self._messages(isolation):
            partitions[message.partition()].append((_record(message), message.timestamp()[1]))
        return partitions

    def _messages(self, isolation: str) -> Iterator[Any]:
        config = connection(self.server) | {
            "group.id": "observer",
            "enable.auto.commit": False,
            "enable.partition.eof": True,
            "auto.offset.reset": "earliest",
            "check.crcs": True,
            "fetch.wait.max.ms": 10,
            "isolation.level": isolation,
        }
        unfinished = set(range(self.partitions))
        with closing(rdkafka.Consumer(config)) as consumer:
            start = rdkafka.OFFSET_BEGINNING
            consumer.assign([TopicPartition(self.name, index, start) for index in unfinished])
            while unfinished:
                message: Any = consumer.poll(PATIENCE)
                if message is None:
                    raise TimeoutError(f"partitions {unfinished} of {self.name} never ended")
                if not message.error():
                    yield message
                elif message.error().code() == KafkaError._PARTITION_EOF:
                    unfinished.discard(message.partition())
                else:
                    raise KafkaException(message.error())


NOT_SERVED_YET = {
    KafkaError.UNKNOWN_TOPIC_OR_PART,
    KafkaError.LEADER_NOT_AVAILABLE,
    KafkaError.NOT_LEADER_FOR_PARTITION,
    KafkaError.UNKNOWN_LEADER_EPOCH,
    KafkaError.FENCED_LEADER_EPOCH,
    KafkaError._UNKNOWN_PARTITION,
    KafkaError._NOENT,
}


def _record(message: Any) -> Record:
    value = message.value()
    return Record(
        message.partition(),
        (message.key() or b"").decode(),
        None if value is None else value.decode(),
        {name: text.decode() for name, text in message.headers() or []},
    )
