"""Several servers that clients see as one cluster: a site, or Apache Kafka's brokers."""

import json
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Self

from harness import built, wire
from harness.processes import Daemon
from harness.servers import ApacheKafka, Etcd, Server, Settings, Sluicegate
from harness.waiting import wait_for

OFFSETS_TOPIC = "__consumer_offsets"


class Cluster(ABC):
    """Each member is in its own rack. To stop, kill, pause or wipe one, take it from `members`."""

    observer = "observer"

    def __init__(self, directory: Path, members: Sequence[Server]) -> None:
        self.name = members[0].name
        self.directory = directory
        self.members: Mapping[int, Server] = {member.id: member for member in members}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with ExitStack() as stack:
            for daemon in reversed(self.daemons):
                stack.push(daemon)

    @property
    def daemons(self) -> Sequence[Daemon]:
        """Every process that the cluster needs."""
        return list(self.members.values())

    @property
    def awake(self) -> list[Server]:
        return [member for member in self.members.values() if member.awake]

    @property
    def bootstrap(self) -> str:
        return ",".join(member.bootstrap for member in self.awake)

    def start(self) -> Self:
        """Starts every member at once."""
        for member, command in [(member, member.prepare()) for member in self.members.values()]:
            member.launch(command)
        for member in self.members.values():
            member.wait_until_serving()
        self.wait_until_in_sync()
        return self

    def stop(self) -> None:
        for member in self.members.values():
            member.stop()

    def pause(self) -> None:
        for member in self.members.values():
            member.pause()

    def resume(self) -> None:
        for member in self.members.values():
            member.resume()

    def kill(self) -> None:
        # Paused first, so that none can react to the death of another.
        self.pause()
        for member in self.members.values():
            member.kill()

    def metadata(self) -> wire.Metadata:
        return self.awake[0].metadata()

    def controller(self) -> Server:
        awake = {member.id for member in self.awake}
        return self.members[wait_for("a controller", self._controller_id, awake.__contains__)]

    @abstractmethod
    def _controller_id(self) -> int: ...

    def faults(self, owners_too: bool = True) -> Iterator[str]:
        """What any member knows to be missing, out of sync, or away from its preferred replica."""
        for member in self.members.values():
            metadata = member.metadata()
            if metadata.racks.keys() != self.members.keys():
                yield f"{member} knows only {list(metadata.racks)}"
            for topic, partitions in metadata.topics.items():
                for index, it in enumerate(partitions):
                    short = topic == OFFSETS_TOPIC and len(it.replicas) < min(len(self.members), 3)
                    owners = it.replicas[:1] if owners_too else it.replicas
                    if short or it.in_sync != set(it.replicas) or it.owner not in owners:
                        yield f"{member} shows {topic}-{index} as {it}"

    def wait_until_in_sync(self) -> None:
        self._wait_for_no_fault(owners_too=False)

    def wait_until_healed(self) -> None:
        """Waits until all is in sync, and every owner is the preferred replica."""
        self._wait_for_no_fault(owners_too=True)

    def _wait_for_no_fault(self, owners_too: bool) -> None:
        def first_fault() -> str | None:
            return next(self.faults(owners_too), None)

        wait_for("the cluster to heal", first_fault, lambda fault: not fault, pause=0.1)


Service = Server | Cluster
"""Whatever a client can be pointed at."""


class Site(Cluster):
    def __init__(
        self, directory: Path, settings: Settings, size: int = 3, binary: Path = built.DEBUG_BINARY
    ) -> None:
        self.etcd = Etcd(directory / "etcd")
        members = [Sluicegate(directory / str(id), settings, id, binary) for id in _ids(size)]
        for member in members:
            member.settings |= {
                "site.etcd": [self.etcd.url],
                "instance.rack": member.rack,
                "peer.bind": str(member.peer),
            }
        super().__init__(directory, members)

    @property
    def daemons(self) -> Sequence[Daemon]:
        return [*super().daemons, self.etcd]

    def start(self) -> Self:
        """Starts etcd too, the first time. Stopping or killing the site leaves it running."""
        if not self.etcd.awake:
            self.etcd.start()
        return super().start()

    def wipe(self) -> None:
        """Replaces every disk of a site that has ended, etcd's too."""
        self.etcd.kill()
        for daemon in self.daemons:
            daemon.wipe()

    def _controller_id(self) -> int:
        return self.metadata().controller


class KafkaCluster(Cluster):
    """Every broker is also a voter of the controller quorum."""

    def __init__(
        self,
        directory: Path,
        settings: Settings,
        size: int = 3,
        jvm: Sequence[str] = built.QUICK_JVM,
        release: type[ApacheKafka] = ApacheKafka,
    ) -> None:
        members = [release(directory / str(id), settings, id, jvm) for id in _ids(size)]
        for member in members:
            member.cluster_id = members[0].cluster_id
            member.settings |= {
                "controller.quorum.voters": ",".join(f"{it.id}@{it.peer}" for it in members),
                "broker.rack": member.rack,
                "default.replication.factor": size,
                "offsets.topic.replication.factor": size,
                "transaction.state.log.replication.factor": size,
                "transaction.state.log.min.isr": size // 2 + 1,
                "min.insync.replicas": size // 2 + 1,
            }
        super().__init__(directory, members)

    def _controller_id(self) -> int:
        # Its Metadata names a broker at random.
        state = self.awake[0].directory / "data/__cluster_metadata-0/quorum-state"
        return int(json.loads(state.read_text())["leaderId"])


def _ids(size: int) -> range:
    return range(1, size + 1)
