"""A group with a member in each rack, judged by what the clients say that they were assigned."""

from contextlib import ExitStack
from typing import Any, Self

from harness.clients import LIBRDKAFKA, Client
from harness.drivers import Consumer
from harness.groups import Group
from harness.topics import Topic
from harness.waiting import wait_for, wait_for_value

Shares = dict[int, set[int]]
"""Partitions by the id of a server: those that it owns, or those of the member in its rack."""


class SpreadGroup(Group):
    """`options` are those of each `Consumer`.

    A member names its rack in `client.rack`, or with `by_router` only in front of its client id.
    """

    def __init__(
        self, topic: Topic, name: str, client: Client, by_router: bool = False, **options: Any
    ) -> None:
        super().__init__(topic, name)
        self.present: dict[int, Consumer] = {}
        """By the id of the server in the member's rack."""
        self.everyone: list[Consumer] = []
        """Those that have left too."""
        self._client = client
        self._by_router = by_router
        self._options: dict[str, Any] = {**options, "group": name}
        self._stack = ExitStack()

    def __enter__(self) -> Self:
        for id in self.topic.server.members:
            self.join(id)
            # Until it has taken up its first assignment it reports owning nothing, so a rival that
            # joined just then could be given the same partitions.
            if self._client == LIBRDKAFKA and self._options.get("protocol") == "consumer":
                wait_for("the first member's partitions", lambda: self.everyone[0].assigned)
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def join(self, id: int) -> None:
        name, rack = f"{self.name}-{len(self.everyone)}", self.topic.server.members[id].rack
        if self._by_router:
            member = Consumer(self._client, self.topic, f"{rack}-{name}", **self._options)
        else:
            member = Consumer(self._client, self.topic, name, rack=rack, **self._options)
        self.present[id] = self._stack.enter_context(member)
        self.everyone.append(member)

    def leave(self, id: int) -> None:
        self.present.pop(id).finish()

    def shares(self) -> Shares:
        return {id: member.assigned for id, member in self.present.items()}

    def wait_until_fair(self) -> Shares:
        """Waits until the members have all the partitions, and as many each."""
        count = self.topic.partitions

        def is_fair(shares: Shares) -> bool:
            held = sorted(partition for share in shares.values() for partition in share)
            return held == list(range(count)) and len(set(map(len, shares.values()))) == 1

        return wait_for(f"{self.name} to share {count} partitions evenly", self.shares, is_fair)

    def wait_until_local(self) -> None:
        wait_for_value(f"the shares of {self.name}", self.shares, owned(self.topic))


def layout(owners: list[int], replicas: int) -> list[list[int]]:
    """Each partition's replicas on three servers: its owner, and then the ones before that."""
    return [[(owner - 1 - step) % 3 + 1 for step in range(replicas)] for owner in owners]


def owned(topic: Topic) -> Shares:
    """What each server owns now, according to Metadata."""
    owners = list(enumerate(topic.owners()))
    return {id: {index for index, owner in owners if owner == id} for id in topic.server.members}


def count_local(shares: Shares, topic: Topic) -> int:
    return sum(len(shares[id] & partitions) for id, partitions in owned(topic).items())
