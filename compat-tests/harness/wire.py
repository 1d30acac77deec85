"""Two requests written by hand, for what clients hide: the first answer and the stored batches."""

import socket
import struct
from dataclasses import dataclass, field

from harness.net import Address
from harness.waiting import PATIENCE

CODECS = ("none", "gzip", "snappy", "lz4", "zstd")
"""In the order of their numbers in a batch's attributes."""

FETCH = 1
API_VERSIONS = 18


@dataclass(frozen=True)
class Batch:
    base_offset: int
    next_offset: int
    codec: str
    data: bytes = field(repr=False)


def answers(address: Address) -> bool:
    """Whether a server at `address` answers ApiVersions without an error."""
    try:
        return _call(address, API_VERSIONS, 0, b"").startswith(b"\0\0")
    except ConnectionError:
        return False


def batches(address: Address, topic: str, partition: int) -> list[Batch]:
    """Every batch of a partition that starts at offset 0, byte for byte."""
    found: list[Batch] = []
    while more := _split(_fetch(address, topic, partition, found[-1].next_offset if found else 0)):
        found += more
    return found


def _call(address: Address, key: int, version: int, body: bytes) -> bytes:
    request = struct.pack(">hhih", key, version, 0, -1) + body
    with socket.create_connection(address, PATIENCE) as peer, peer.makefile("rb") as answer:
        peer.sendall(struct.pack(">i", len(request)) + request)
        frame = answer.read(int.from_bytes(answer.read(4)))
    return frame[4:]  # After the correlation id.


def _fetch(address: Address, topic: str, partition: int, offset: int) -> bytes:
    """Fetch v10, the first that may carry zstd: uncommitted, with no wait and no session."""
    limit = 1 << 24
    one_topic = struct.pack(">ih", 1, len(topic)) + topic.encode()
    request = (
        struct.pack(">iiiibii", -1, 0, 0, limit, 0, 0, -1)
        + one_topic
        + struct.pack(">iiiqqi", 1, partition, -1, offset, -1, limit)
        + struct.pack(">i", 0)
    )
    # Skips the throttle time, error and session, the topic, and the partition's count and index.
    answer = _call(address, FETCH, 10, request)[10 + len(one_topic) + 8 :]
    # The error, three offsets, no aborted transactions, and the length of the records.
    head = struct.Struct(">hqqqii")
    if error := head.unpack_from(answer)[0]:
        raise RuntimeError(f"fetching {topic}-{partition} at {offset} gave error {error}")
    return answer[head.size :]


def _split(records: bytes) -> list[Batch]:
    """The whole batches in `records`; a fetch may end with part of one."""
    head = struct.Struct(">qi9xhi")
    found = []
    start = 0
    while start + head.size <= len(records):
        base, length, attributes, last_delta = head.unpack_from(records, start)
        end = start + 12 + length
        if end > len(records):
            break
        found.append(Batch(base, base + last_delta + 1, CODECS[attributes & 7], records[start:end]))
        start = end
    return found
