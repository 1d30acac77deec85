"""Carries out a schedule. Each fault undoes itself, and returns evidence that it took effect."""

import errno
import json
import os
import random
import shutil
import signal
import subprocess
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress
from pathlib import Path

from chaos import network
from chaos.history import PRIMARY, Injected, Planned
from chaos.schedule import Fault
from chaos.workload import INSTANCES, bootstrap
from chaos.world import ENVIRONMENT, FRANZ, MIN_FREE_BYTES, World, address, instance_id
from harness import wire
from harness.waiting import wait_for


def inflict(world: World, schedule: Sequence[Fault]) -> None:
    """Returns when every fault is over."""
    world.record(Planned(len(schedule)))
    start = time.monotonic()

    def carry_out(fault: Fault, earlier: list[Future[None]]) -> None:
        # One that claims the same may have taken longer than planned.
        wait(earlier)
        time.sleep(max(0, start + fault.at - time.monotonic()))
        began = time.monotonic()
        note(world, f"begins {fault}")
        evidence = ACTS[fault.kind](world, fault)
        note(world, f"ends   {fault} ({evidence or 'no effect'})")
        world.record(Injected(str(fault), began, evidence))

    with ThreadPoolExecutor(len(schedule) or 1) as pool:
        begun: dict[Fault, Future[None]] = {}
        for fault in schedule:
            earlier = [future for it, future in begun.items() if it.claims & fault.claims]
            begun[fault] = pool.submit(carry_out, fault, earlier)
        while wait(begun.values(), timeout=0.5).not_done:
            world.tend()
        for future in begun.values():
            future.result()


def note(world: World, text: str) -> None:
    """With both clocks: the logs go by one, and the history by the other."""
    clocks = f"{time.strftime('%H:%M:%S', time.gmtime())} {time.monotonic():.3f}"
    with (world.directory / "timeline.txt").open("a") as file:
        file.write(f"{clocks} {text}\n")


def _restart(world: World, fault: Fault) -> str:
    how = signal.SIGKILL if fault.kind == "kill" else signal.SIGTERM
    processes = [world.processes[it] for it in fault.targets]
    ran = [it.end(how) for it in processes]
    time.sleep(fault.lasts)
    for it in processes:
        it.start()
    return f"ended by {how.name}" if all(ran) else ""


def _pause(world: World, fault: Fault) -> str:
    processes = [world.processes[it] for it in fault.targets]
    for it in processes:
        it.send(signal.SIGSTOP)
    time.sleep(fault.lasts)
    paused = all(it.is_paused() for it in processes)
    for it in processes:
        it.send(signal.SIGCONT)
    return "seen stopped" if paused else ""


def _cut(world: World, fault: Fault) -> str:
    """Other faults may silence its senders, so it goes on until it has dropped something."""
    name = f"cut_{fault.seed}"
    senders = dict.fromkeys(fault.others, fault.targets)
    if fault.kind == "cut":
        senders |= dict.fromkeys(fault.targets, fault.others)
    for receiver, blocked in senders.items():
        network.block(name, blocked, receiver)
    time.sleep(fault.lasts)
    dropped = 0
    with suppress(TimeoutError):
        dropped = wait_for(
            "a dropped packet",
            lambda: sum(network.dropped(name, receiver) for receiver in senders),
            pause=0.5,
            patience=world.patience,
        )
    for receiver in senders:
        network.unblock(name, receiver)
    return f"{dropped} packets dropped" if dropped else ""


def _fill(world: World, fault: Fault) -> str:
    """To the brim, it also takes whatever the instance frees, such as its reserve."""
    spare = MIN_FREE_BYTES // 2 if fault.how == "low" else 0
    fillers = [world.disk(it) / "filler" for it in fault.targets]
    full = [_grow(filler, spare) for filler in fillers]
    end = time.monotonic() + fault.lasts
    while time.monotonic() < end:
        time.sleep(0.1)
        for filler in fillers:
            _grow(filler, spare)
    for filler in fillers:
        filler.unlink()
    return f"at most {spare} bytes free" if all(full) else ""


def _grow(filler: Path, spare: int) -> bool:
    """In steps, because a step is undone whole if the instance takes some of its space first."""
    with filler.open("ab") as file:
        for _ in range(1000):
            if (more := shutil.disk_usage(filler.parent).free - spare) <= 0:
                return True
            try:
                os.posix_fallocate(file.fileno(), filler.stat().st_size, min(more, 4 << 20))
            except OSError as error:
                if error.errno != errno.ENOSPC:
                    raise
    return False


def _damage(world: World, fault: Fault) -> str:
    """Only while the instance is down: it serves its newest bytes unchecked, as the manual says."""
    chance = random.Random(fault.seed)
    directories = [world.disk(it) / "data" for it in fault.targets]
    # After a kill, the journal may mend the damage. After a stop, another replica must.
    how = chance.choice([signal.SIGKILL, signal.SIGTERM])
    world.wait("records to damage", lambda: not all(map(_segments, directories)))
    for it in fault.targets:
        world.processes[it].end(how)
    harmed = [name for data in directories for name in _harm(data, fault.how, chance)]
    time.sleep(fault.lasts)
    for it in fault.targets:
        world.processes[it].start()
    return f"after {how.name}: {', '.join(harmed)}" if harmed else ""


def _segments(data: Path) -> list[Path]:
    files = sorted(data.glob("logs/*/*.log"))
    return [it for it in files if ".damaged" not in it.parent.name and it.stat().st_size]


def _harm(data: Path, how: str, chance: random.Random) -> list[str]:
    if how == "wipe":
        shutil.rmtree(data)
        return ["the whole directory"]
    files = _segments(data)
    if how == "index":
        indexes = [it.with_suffix(".index") for it in files]
        files = [it for it in indexes if it.exists() and it.stat().st_size] or files
    harmed = []
    for file in chance.sample(files, min(len(files), 4)):
        before = file.read_bytes()
        at = chance.randrange(len(before))
        after = bytearray(before)
        if how == "shorten":
            del after[at:]
        elif how == "zero":
            after[at : at + 512] = bytes(len(after[at : at + 512]))
        else:
            after[at] ^= 1 << chance.randrange(8)
        if how == "remove":
            file.unlink()
        else:
            file.write_bytes(after)
        if after != before:
            harmed.append(f"{file.parent.name}/{file.name}@{at}")
    return harmed


def _move(world: World, fault: Fault) -> str:
    """Takes a replica away, and then gives it back as the preferred one, to be copied afresh."""
    pair = [instance_id(it) for it in fault.others]
    third = [instance_id(it) for it in INSTANCES if it not in fault.others]
    shrunk = _reassign(world, fault.targets, pair)
    time.sleep(fault.lasts)
    grown = _reassign(world, fault.targets, third + pair)
    return f"seen on {pair}, and then on {third + pair}" if shrunk and grown else ""


def _reassign(world: World, names: Sequence[str], replicas: list[int]) -> bool:
    partitions = [(topic, int(index)) for topic, index in (it.split("/") for it in names)]
    moves = [{"topic": it, "partition": at, "replicas": replicas} for it, at in partitions]
    options = {"name": "mover", "role": "mover", "bootstrap": bootstrap(PRIMARY), "moves": moves}
    command = [str(FRANZ), json.dumps(options)]
    with (
        (world.directory / "logs/mover.log").open("ab") as log,
        subprocess.Popen(command, stdin=subprocess.PIPE, stderr=log, env=ENVIRONMENT) as mover,
    ):
        if not world.wait("a move to be accepted", lambda: mover.poll() != 0):
            mover.kill()
            return False

    def unmoved() -> list[str]:
        topics = wire.metadata(address(INSTANCES[replicas[0] - 1])).topics
        placed = {f"{topic}-{index}": topics[topic][index] for topic, index in partitions}
        return [
            f"{name} is {it}"
            for name, it in placed.items()
            if it.replicas != replicas or it.in_sync != set(replicas)
        ]

    # Other faults go on meanwhile, and a move waits for every instance that it adds.
    return world.wait(f"a move to {replicas}", unmoved, steps=2)


ACTS: dict[str, Callable[[World, Fault], str]] = {
    "kill": _restart,
    "stop": _restart,
    "pause": _pause,
    "pause-client": _pause,
    "cut": _cut,
    "cut-one-way": _cut,
    "fill": _fill,
    "damage": _damage,
    "move": _move,
}
