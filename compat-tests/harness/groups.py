"""A consumer group on one topic, as its coordinator describes it."""

from contextlib import closing, suppress
from dataclasses import dataclass
from typing import Any

import confluent_kafka as rdkafka
from confluent_kafka import ConsumerGroupState, KafkaError, KafkaException, TopicPartition

from harness import wire
from harness.drivers import Consumer
from harness.servers import Server
from harness.topics import Topic, admin, connection
from harness.waiting import PATIENCE, wait_for, wait_for_value


@dataclass(frozen=True)
class Member:
    id: str
    instance_id: str | None
    partitions: frozenset[int]


class Group:
    def __init__(self, topic: Topic, name: str | None = None) -> None:
        self.topic = topic
        self.name = name or topic.name

    def _describe(self) -> Any:
        # librdkafka's admin client may hang if it asks before the group has a coordinator.
        self.coordinator()
        with admin(self.topic.server) as client:
            (answer,) = client.describe_consumer_groups([self.name]).values()
            try:
                group = answer.result(PATIENCE)
            except KafkaException as failure:
                if failure.args[0].code() in COORDINATOR_NOT_READY:
                    return None
                raise
        return group

    def _describe_if_stable(self) -> Any:
        group = self._describe()
        return group if group and group.state == ConsumerGroupState.STABLE else None

    def client_ids(self) -> set[str]:
        """Those of the members, whatever the group's state."""
        return {member.client_id for member in wait_for("the group", self._describe).members}

    def protocol(self) -> str:
        """Either "classic" or "consumer". Clients may fall back to the former without a word."""
        return str(
            wait_for(f"{self.name} to be stable", self._describe_if_stable).type.name.lower()
        )

    def assignor(self) -> str:
        return str(
            wait_for(f"{self.name} to be stable", self._describe_if_stable).partition_assignor
        )

    def members(self) -> dict[str, Member]:
        """The members by client id; none unless the group is stable."""
        if not (group := self._describe_if_stable()):
            return {}
        return {
            member.client_id: Member(
                member.member_id,
                member.group_instance_id,
                frozenset(owned.partition for owned in member.assignment.topic_partitions),
            )
            for member in group.members
        }

    def settle(self, *consumers: Consumer) -> dict[str, Member]:
        """Waits until just these consumers share all the partitions, and each has some."""
        names = {consumer.name for consumer in consumers}

        def settled(members: dict[str, Member]) -> bool:
            for consumer in consumers:
                consumer.check()
            shares = [member.partitions for member in members.values()]
            owned = sorted(partition for share in shares for partition in share)
            everything = list(range(self.topic.partitions))
            return members.keys() == names and all(shares) and owned == everything

        return wait_for(f"{names} to share {self.topic.name}", self.members, settled)

    def coordinator(self) -> Server:
        return wait_for("one coordinator", self._answering, lambda found: len(found) == 1)[0]

    def _answering(self) -> list[Server]:
        awake = [member for member in self.topic.server.members.values() if member.awake]
        with suppress(TimeoutError):
            return [
                it
                for it in awake
                if wire.committed(it.address, self.name, self.topic.name, 1, it.observer)
            ]
        return []

    def committed(self) -> list[int | None]:
        # Not through librdkafka's admin client, which crashes when this gets NOT_COORDINATOR.
        config = connection(self.topic.server) | {"group.id": self.name}
        wanted = [TopicPartition(self.topic.name, index) for index in range(self.topic.partitions)]
        with closing(rdkafka.Consumer(config)) as outsider:
            answers = outsider.committed(wanted, PATIENCE)
        return [None if each.offset == rdkafka.OFFSET_INVALID else each.offset for each in answers]

    def commit(self, offsets: list[int]) -> None:
        """From outside the group, which must be empty."""
        config = connection(self.topic.server) | {"group.id": self.name}
        places = [TopicPartition(self.topic.name, *place) for place in enumerate(offsets)]

        def is_taken() -> bool:
            try:
                outsider.commit(offsets=places, asynchronous=False)
            except KafkaException as failure:
                if failure.args[0].code() in COORDINATOR_NOT_READY:
                    return False
                raise
            return True

        with closing(rdkafka.Consumer(config)) as outsider:
            wait_for(f"the coordinator of {self.name} to take a commit", is_taken)

    def wait_until_all_is_committed(self) -> None:
        ends: object = wait_for("the end offsets", self.topic.end_offsets)
        wait_for_value("the committed offsets", self.committed, ends)


COORDINATOR_NOT_READY = {
    KafkaError.COORDINATOR_LOAD_IN_PROGRESS,
    KafkaError.COORDINATOR_NOT_AVAILABLE,
    KafkaError.NOT_COORDINATOR,
}
