"""scripts/site, on the files in config/site/, and scripts/demo."""

import json
import os
import signal
import socket
import subprocess
from contextlib import contextmanager
from functools import partial

import confluent_kafka
import pytest

from harness import built, wire
from harness.guides import running_in_session
from harness.net import LOOPBACK, Address, http_get, is_free
from harness.waiting import PATIENCE, wait_for, wait_for_value

RACKS = {1: "a", 2: "b", 3: "c"}
PORTS = [9092, 9192, 9292, 9093, 9193, 9293, 9640, 9641, 9642, 9379, 9380]


def free_offset(start):
    """Below the ports that the harness hands out. Each test has a thousand of its own."""
    return next(n for n in range(start, start + 400, 7) if all(is_free(p + n) for p in PORTS))


def environment(directory, offset):
    variables = {
        "ETCD": built.ETCD,
        "SLUICEGATE": built.DEBUG_BINARY,
        "PORT_OFFSET": offset,
        "TMPDIR": directory,
    }
    return os.environ | {name: str(value) for name, value in variables.items()}


@contextmanager
def in_a_terminal(name, last_line, directory, offset, **variables):
    """Runs a script until Ctrl-C, which must end all of it. Yields the last word that it prints."""
    with subprocess.Popen(
        built.ROOT / "scripts" / name,
        cwd=directory,
        env=environment(directory, offset) | variables,
        stdout=subprocess.PIPE,
        encoding="utf-8",
        start_new_session=True,
        # A shell's background job, which this run may be, inherits SIGINT as ignored.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as script:
        try:
            yield next(line.split()[-1] for line in script.stdout if line.startswith(last_line))
        finally:
            os.killpg(script.pid, signal.SIGINT)
        assert script.wait(PATIENCE) == 0
    wait_for_value("what it left running", lambda: running_in_session(script.pid), {})


example_site = partial(in_a_terminal, "site", "Connect to")
demo = partial(in_a_terminal, "demo", "The console is at")


@pytest.mark.usefixtures("etcd")
def test_example_site_starts_stops_and_keeps_its_data(tmp_path):
    offset = free_offset(1000)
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


def test_demo_has_traffic_both_ways_and_leaves_nothing_behind(tmp_path):
    offset = free_offset(2000)
    branch, hq, admin = (Address(LOOPBACK, port + offset) for port in (9092, 9192, 9640))

    # A variable that is meant for a real site is not for the demo's.
    with demo(tmp_path, offset, SLUICEGATE_SITE__ETCD="nonsense") as console:
        assert console == f"http://{admin}/"
        assert "<html" in http_get(admin, "/")
        # Each group reads what was written on the other site.
        for site, group in ((branch, "pricing"), (hq, "billing")):
            progress = partial(committed, site, group)
            wait_for(f"{group} to read on", progress, (progress() + 10).__lt__)
        assert list(tmp_path.iterdir())

    assert not list(tmp_path.iterdir())


def committed(site, group):
    command = [built.DEBUG_BINARY, "group", "describe", group, f"--bootstrap={site}", "--json"]
    described = json.loads(subprocess.check_output(command, timeout=PATIENCE))
    return sum(partition["committed"] or 0 for partition in described["partitions"])


def test_demo_keeps_off_a_port_that_is_taken(tmp_path):
    offset = free_offset(3000)
    taken = Address(LOOPBACK, 9192 + offset)
    with socket.create_server(taken):
        ended = subprocess.run(
            built.ROOT / "scripts/demo",
            env=environment(tmp_path, offset),
            capture_output=True,
            encoding="utf-8",
            timeout=PATIENCE,
        )
    assert ended.returncode == 1
    assert ended.stderr.startswith(f"error: {taken} is taken")
    assert not list(tmp_path.iterdir())
