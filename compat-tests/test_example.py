"""scripts/site, on the files in config/site/."""

import os
import signal
import socket
import subprocess
from contextlib import contextmanager
from functools import partial

import confluent_kafka
import pytest

from harness import built, wire
from harness.net import LOOPBACK, Address, is_free
from harness.waiting import PATIENCE, wait_for, wait_for_value

RACKS = {1: "a", 2: "b", 3: "c"}
PORTS = [9092, 9192, 9292, 9093, 9193, 9293, 9640, 9641, 9642, 9379, 9380]


@contextmanager
def example_site(directory, offset):
    """Runs scripts/site as a terminal would, until Ctrl-C. Yields where it says to connect."""
    variables = {"ETCD": built.ETCD, "SLUICEGATE": built.DEBUG_BINARY, "PORT_OFFSET": offset}
    with subprocess.Popen(
        built.ROOT / "scripts/site",
        cwd=directory,
        env=os.environ | {name: str(value) for name, value in variables.items()},
        stdout=subprocess.PIPE,
        encoding="utf-8",
        start_new_session=True,
        # A shell's background job, which this run may be, inherits SIGINT as ignored.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as script:
        try:
            yield next(line.split()[-1] for line in script.stdout if line.startswith("Connect to"))
        finally:
            os.killpg(script.pid, signal.SIGINT)
        assert script.wait(PATIENCE) == 0


@pytest.mark.usefixtures("etcd")
def test_example_site_starts_stops_and_keeps_its_data(tmp_path):
    # Below the ports that the harness hands out.
    offset = next(n for n in range(1000, 5000, 7) if all(is_free(p + n) for p in PORTS))
    addresses = [Address(LOOPBACK, port + offset) for port in PORTS[:3]]

    with example_site(tmp_path, offset) as bootstrap:
        assert bootstrap == ",".join(map(str, addresses))
        for address in addresses:
            wait_for_value("the racks", lambda at=address: wire.metadata(at).racks, RACKS)
        producer = confluent_kafka.Producer({"bootstrap.servers": bootstrap})
        producer.produce("greetings", "hello")
        assert producer.flush(PATIENCE) == 0
        producer.close()

    for port in PORTS:
        with pytest.raises(ConnectionRefusedError):
            socket.create_connection((LOOPBACK, port + offset))
    with example_site(tmp_path, offset):
        for address, rack in zip(addresses, RACKS.values(), strict=True):
            wait_for(f"{address} to serve the record", partial(holds_greeting, address, rack))


def holds_greeting(address, rack):
    (placement,) = wire.metadata(address).topics["greetings"]
    if placement.in_sync != {1, 2, 3}:
        return False
    return any(b"hello" in batch.data for batch in wire.batches(address, "greetings", 0, rack))
