"""Requests written by hand, for what clients hide: what one server says, and the stored batches."""

import io
import socket
import struct
from dataclasses import dataclass, field

from harness.net import Address
from harness.waiting import PATIENCE

CODECS = ("none", "gzip", "snappy", "lz4", "zstd")
"""In the order of their numbers in a batch's attributes."""

FETCH = 1
METADATA = 3
OFFSET_FETCH = 9
API_VERSIONS = 18
CREATE_TOPICS = 19


@dataclass(frozen=True)
class Batch:
    base_offset: int
    next_offset: int
    codec: str
    producer_epoch: int
    data: bytes = field(repr=False)

    @property
    def is_marker(self) -> bool:
        """Whether it ends a transaction, by the control bit of its attributes."""
        return bool(self.data[22] & 0x20)


@dataclass(frozen=True)
class Placement:
    owner: int
    replicas: list[int]
    in_sync: set[int]


@dataclass(frozen=True)
class Metadata:
    racks: dict[int, str]
    """By the id of each live server."""
    controller: int
    topics: dict[str, list[Placement]]


class _Answer(io.BytesIO):
    def number(self, size: int = 4) -> int:
        return int.from_bytes(self.read(size), signed=True)

    def text(self) -> str:
        return self.read(max(self.number(2), 0)).decode()

    def items(self) -> range:
        return range(self.number())

    def numbers(self) -> list[int]:
        return [self.number() for _ in self.items()]


def answers(address: Address) -> bool:
    """Whether a server at `address` answers ApiVersions without an error."""
    try:
        return _call(address, API_VERSIONS, 0, b"").startswith(b"\0\0")
    except ConnectionError:
        return False


def metadata(address: Address, client_id: str = "") -> Metadata:
    """Metadata v1, of all topics."""
    answer = _Answer(_call(address, METADATA, 1, struct.pack(">i", -1), client_id))
    racks = {}
    for _ in answer.items():
        id, _host, _port = answer.number(), answer.text(), answer.number()
        racks[id] = answer.text()
    controller = answer.number()
    topics = {}
    for _ in answer.items():
        _error, name, _internal = answer.number(2), answer.text(), answer.number(1)
        partitions = {}
        for _ in answer.items():
            _error, index = answer.number(2), answer.number()
            partitions[index] = Placement(answer.number(), answer.numbers(), set(answer.numbers()))
        topics[name] = [partitions[index] for index in sorted(partitions)]
    return Metadata(racks, controller, topics)


def committed(
    address: Address, group: str, topic: str, partitions: int, client_id: str = ""
) -> list[int] | None:
    """OffsetFetch v2, or None on any error. It gives up soon, as the server may be paused."""
    indexes = struct.pack(f">i{partitions}i", partitions, *range(partitions))
    request = _text(group) + _one_topic(topic) + indexes
    answer = _Answer(_call(address, OFFSET_FETCH, 2, request, client_id, timeout=2))
    offsets = {}
    for _ in answer.items():
        answer.text()
        for _ in answer.items():
            index, offset, _metadata = answer.number(), answer.number(8), answer.text()
            if not answer.number(2):
                offsets[index] = offset
    if answer.number(2) or len(offsets) < partitions:
        return None
    return [offsets[index] for index in range(partitions)]


def create_topic(address: Address, topic: str) -> int:
    """CreateTopics v4 with the server's defaults, sent once. Returns the error code."""
    request = _one_topic(topic) + struct.pack(">ihiii?", -1, -1, 0, 0, 10_000, False)
    answer = _call(address, CREATE_TOPICS, 4, request)
    return _Answer(answer[4 + len(_one_topic(topic)) :]).number(2)


def batches(address: Address, topic: str, partition: int, rack: str) -> list[Batch]:
    """Every batch of a partition that starts at offset 0, byte for byte.

    A follower serves them to a reader in its own rack.
    """
    found: list[Batch] = []
    offset = 0
    while more := _split(_fetch(address, topic, partition, offset, rack)):
        found += more
        offset = more[-1].next_offset
    return found


def _text(text: str) -> bytes:
    return struct.pack(">h", len(text)) + text.encode()


def _one_topic(topic: str) -> bytes:
    return struct.pack(">i", 1) + _text(topic)


def _call(
    address: Address,
    key: int,
    version: int,
    body: bytes,
    client_id: str = "",
    timeout: float = PATIENCE,
) -> bytes:
    request = struct.pack(">hhi", key, version, 0) + _text(client_id) + body
    with socket.create_connection(address, timeout) as peer, peer.makefile("rb") as answer:
        peer.sendall(struct.pack(">i", len(request)) + request)
        frame = answer.read(int.from_bytes(answer.read(4)))
    if not frame:
        raise ConnectionResetError(f"{address} hung up")
    return frame[4:]  # After the correlation id.


def _fetch(address: Address, topic: str, partition: int, offset: int, rack: str) -> bytes:
    """Fetch v11, the first that a follower answers: uncommitted, with no wait and no session."""
    limit = 1 << 24
    one_topic = _one_topic(topic)
    request = (
        struct.pack(">iiiibii", -1, 0, 0, limit, 0, 0, -1)
        + one_topic
        + struct.pack(">iiiqqi", 1, partition, -1, offset, -1, limit)
        + struct.pack(">i", 0)
        + _text(rack)
    )
    # Skips the throttle time, error and session, the topic, and the partition's count and index.
    answer = _call(address, FETCH, 11, request)[10 + len(one_topic) + 8 :]
    # The error, three offsets, no aborted transactions, no other replica, and the records' length.
    head = struct.Struct(">hqqqiii")
    if error := head.unpack_from(answer)[0]:
        raise RuntimeError(f"fetching {topic}-{partition} at {offset} gave error {error}")
    return answer[head.size :]


def _split(records: bytes) -> list[Batch]:
    """The whole batches in `records`; a fetch may end with part of one."""
    head = struct.Struct(">qi9xhi24xh")
    found = []
    start = 0
    while start + head.size <= len(records):
        base, length, attributes, last_delta, epoch = head.unpack_from(records, start)
        end = start + 12 + length
        if end > len(records):
            break
        codec = CODECS[attributes & 7]
        found.append(Batch(base, base + last_delta + 1, codec, epoch, records[start:end]))
        start = end
    return found
