"""The processes of a run: their configs, disks and logs, and whether they are still alive."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path

from chaos import network
from chaos.history import PRIMARY, SECONDARY, TARGET, Crash, Event, Files, Role, Stuck
from chaos.workload import ETCDS, INSTANCES, KAFKA_PORT, SERVERS, Client, bootstrap, ip
from harness import built, wire
from harness.net import Address
from harness.waiting import PATIENCE, wait_for

FRANZ = built.COMPAT / "chaos-franz"
ADMIN_PORT = 9640
TOKEN = "for-the-chaos-run-alone"
DISK_BYTES = 128 << 20
DISK_BYTES_A_SECOND = 128 << 10
"""Nothing is deleted, so a longer run needs larger disks."""
MIN_FREE_BYTES = 16 << 20

# No proxy and no SLUICEGATE_ setting of the caller's may reach a child.
_KEPT = ("PATH", "PYTHONPATH", "PYTHONPYCACHEPREFIX")
ENVIRONMENT = {name: os.environ[name] for name in _KEPT if name in os.environ} | {
    "SLUICEGATE_ADMIN_TOKEN": TOKEN,
    "RUST_BACKTRACE": "1",
}


def _is_deaf(child: subprocess.Popen[bytes], number: signal.Signals) -> bool:
    """Whether it runs, and has no handler for the signal."""
    if child.poll() is not None:
        return False
    status = Path(f"/proc/{child.pid}/status").read_text()
    caught = int(status.partition("SigCgt:")[2].split()[0], 16)
    return not caught & (1 << (number - 1))


def found_no_room(log: str) -> bool:
    """Whether a server's last start was refused for a full disk, as the manual says that it is."""
    last_run = log.rpartition("read the config file")[2]
    refusal = re.search(r"^error: .*No space left on device", last_run, re.MULTILINE)
    return bool(refusal) and " is ready" not in last_run


class Process:
    def __init__(self, world: "World", name: str, host: str, command: list[str]) -> None:
        self.name = name
        self._world = world
        self._command = network.on(host, *command)
        self._log = world.directory / f"logs/{name}.log"
        self._child: subprocess.Popen[bytes] | None = None
        self._lock = threading.Lock()

    def start(self, events: Path | None = None) -> None:
        with self._lock, self._log.open("ab") as errors, (events or self._log).open("ab") as output:
            self._child = subprocess.Popen(
                self._command, stdin=subprocess.PIPE, stdout=output, stderr=errors, env=ENVIRONMENT
            )

    def crashed(self) -> bool:
        """Whether it has ended unasked since the last call. That is recorded."""
        with self._lock:
            if not self._child or (status := self._child.poll()) is None:
                return False
            self._child = None
        if status == 1 and found_no_room(self._log.read_text()):
            self.start()
            return False
        self._world.record(Crash(f"{self.name} ended by itself with status {status}"))
        return True

    def send(self, number: signal.Signals) -> None:
        if child := self._child:
            child.send_signal(number)

    def is_paused(self) -> bool:
        child = self._child
        if not child or child.poll() is not None:
            return False
        return Path(f"/proc/{child.pid}/stat").read_text().rpartition(") ")[2].startswith("T")

    def end(self, how: signal.Signals | None) -> bool:
        """By a signal, or with none by the end of its input. Returns whether it was running."""
        self.crashed()
        with self._lock:
            child, self._child = self._child, None
        if not child:
            return False
        # A fault may come just after a start, before any program could have set a handler.
        if how == signal.SIGTERM:
            with suppress(TimeoutError):
                wait_for("a handler", lambda: not _is_deaf(child, how), pause=0.01)
        if how:
            child.send_signal(how)
        try:
            child.communicate(timeout=self._world.patience)
        except subprocess.TimeoutExpired:
            self._world.give_up(f"{self.name} to stop")
            child.kill()
            child.wait()
        else:
            if child.returncode != (-how if how == signal.SIGKILL else 0):
                self._world.record(Crash(f"{self.name} stopped with status {child.returncode}"))
        return True


class World:
    def __init__(self, directory: Path, binary: Path, plant: str) -> None:
        self.directory = directory
        self.binary = binary
        self.history = Files(directory / "history")
        self.processes: dict[str, Process] = {}
        self.patience = PATIENCE
        """Seconds for any one step of starting or recovering."""
        self._plant = plant
        self._recording = threading.Lock()
        self._revivals = 5
        for name in ("history", "logs", "configs", "disks"):
            (directory / name).mkdir()

    def record(self, *events: Event) -> None:
        with self._recording, (self.directory / "history/runner.jsonl").open("a") as file:
            file.writelines(event.line() for event in events)

    def disk(self, host: str) -> Path:
        return self.directory / "disks" / host

    def start_servers(self, seconds: float) -> None:
        network.build()
        for host in (*ETCDS, *SERVERS):
            disk = self.disk(host)
            disk.mkdir()
            size = 1 << 30 if host in ETCDS else DISK_BYTES + int(seconds) * DISK_BYTES_A_SECOND
            network.run("mount", "-t", "tmpfs", "-o", f"size={size}", "chaos", str(disk))
            command = self._etcd(host) if host in ETCDS else self._sluicegate(host)
            self.processes[host] = Process(self, host, host, command)
            self.processes[host].start()

    def start_client(self, client: Client) -> None:
        python = [sys.executable, "-m", "chaos.librdkafka"]
        program = [str(FRANZ)] if client.library == "franz" else python
        process = Process(self, client.name, client.host, [*program, json.dumps(asdict(client))])
        self.processes[client.name] = process
        self.record(Role(client.role, client.site, client.topics, client.group, client=client.name))
        process.start(self.directory / f"history/{client.name}.jsonl")

    def tend(self) -> None:
        """Records crashes. A server is started again, so that the run shows what it kept."""
        for name, process in self.processes.items():
            if process.crashed() and name in (*SERVERS, *ETCDS) and self._revivals:
                self._revivals -= 1
                process.start()

    def wait(self, what: str, obstacle: Callable[[], object], steps: int = 1) -> bool:
        """Waits until there is no obstacle, and otherwise records the last one."""
        deadline = time.monotonic() + steps * self.patience
        while True:
            try:
                seen = obstacle()
            except (OSError, RuntimeError, subprocess.TimeoutExpired) as error:
                seen = error
            if not seen:
                return True
            if time.monotonic() > deadline:
                self.give_up(f"{what}: {seen!s:.600}")
                return False
            time.sleep(0.5)

    def give_up(self, what: str) -> None:
        self.record(Stuck(f"gave up waiting for {what}"))
        # The run has failed, and the later steps are likely to wait for the same thing.
        self.patience = 15

    def operate(self, host: str, *words: str) -> "subprocess.CompletedProcess[str]":
        """Runs a `sluicegate` command against one instance."""
        admin, kafka = f"--admin={ip(host)}:{ADMIN_PORT}", f"--bootstrap={address(host)}"
        command = [str(self.binary), *words, kafka if words[0] == "topic" else admin]
        return subprocess.run(
            command, capture_output=True, text=True, env=ENVIRONMENT, timeout=PATIENCE
        )

    def keep_disks(self) -> None:
        """They are in memory, and would go with the run."""
        for host in SERVERS:
            kept, skipped = self.directory / "data" / host, shutil.ignore_patterns("reserve")
            if (data := self.disk(host) / "data").exists():
                shutil.copytree(data, kept, ignore=skipped)

    def _etcd(self, host: str) -> list[str]:
        members = ",".join(f"{it}=http://{ip(it)}:2380" for it in ETCDS)
        return [
            str(built.ETCD),
            f"--name={host}",
            f"--data-dir={self.disk(host)}/data",
            "--log-level=warn",
            f"--listen-client-urls=http://{ip(host)}:2379",
            f"--advertise-client-urls=http://{ip(host)}:2379",
            f"--listen-peer-urls=http://{ip(host)}:2380",
            f"--initial-advertise-peer-urls=http://{ip(host)}:2380",
            f"--initial-cluster={members}",
        ]

    def _sluicegate(self, host: str) -> list[str]:
        config = self.directory / f"configs/{host}.toml"
        config.write_text(self._config(host))
        return [str(self.binary), "serve", f"--config={config}"]

    def _config(self, host: str) -> str:
        """Waits are shorter than by default, so that a fault of a few seconds outlasts them."""
        brisk = 'retry_delay = "250ms"\nidle_timeout = "5s"'
        text = f"""
            instance.data_dir = "{self.disk(host)}/data"
            listener = [{{ bind = "{address(host)}" }}]
            admin = {{ bind = "{ip(host)}:{ADMIN_PORT}", token = "{TOKEN}" }}
            storage.cleanup_interval = "5s"
            topics.auto_create = false
            flow.min_free_disk = {MIN_FREE_BYTES}
            groups.consumer_heartbeat_interval = "500ms"
            groups.consumer_session_timeout = "6s"
            groups.locality_delay = "3s"
            log.subscriptions = true
        """
        if self._plant == "wipe-all":
            text += 'topics.config = { "unclean.leader.election.enable" = "true" }'
        if host in INSTANCES:
            delivery = "at_least_once" if self._plant == "at-least-once" else "exactly_once"
            text += f"""
                instance.id = {instance_id(host)}
                instance.rack = "{host}"
                peer.bind = "{ip(host)}:9093"
                [site]
                etcd = "{",".join(f"http://{ip(it)}:2379" for it in ETCDS)}"
                secret = "{TOKEN}"
                replica_lag_timeout = "5s"
                return_delay = "3s"
                [[forward]]
                name = "chaos"
                target = "{address(TARGET)}"
                filter = "chaos.*"
                delivery = "{delivery}"
                {brisk}
            """
        if host == SECONDARY:
            text += f"""
                [[fanout]]
                name = "chaos"
                url = "{",".join(bootstrap(PRIMARY))}"
                link = [{{ name = "chaos", filter = "chaos.*" }}]
                {brisk}
            """
        return "".join(f"{line.strip()}\n" for line in text.splitlines() if line.strip())


def address(host: str) -> Address:
    return Address(ip(host), KAFKA_PORT)


def instance_id(host: str) -> int:
    return INSTANCES.index(host) + 1


def unsettled() -> str | None:
    """Something that an instance of the primary shows as missing or out of sync."""
    for host in INSTANCES:
        metadata = wire.metadata(address(host))
        if len(metadata.racks) < len(INSTANCES):
            return f"{host} knows only instances {list(metadata.racks)}"
        for topic, partitions in metadata.topics.items():
            for index, it in enumerate(partitions):
                if len(it.in_sync) < len(INSTANCES) or it.owner not in it.replicas:
                    return f"{host} shows {topic}-{index} as {it}"
    return None
