"""The command line. Each seed runs in a child of its own, inside new namespaces."""

import argparse
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path

from chaos import checker, schedule, workload
from chaos.history import Files
from chaos.plants import PLANTS
from chaos.run import Run
from chaos.world import World
from harness import built

# When the child ends, the kernel ends every process in these, and frees their networks and disks.
# It ends with us, even if we are killed.
UNSHARE = (
    "setpriv --pdeathsig KILL "
    "unshare --map-root-user --net --mount --pid --mount-proc --fork --kill-child"
)
SHOWN_OF_A_KIND = 5


def seconds(text: str) -> float:
    if not (match := re.fullmatch(r"([1-9]\d*)([sm])", text)):
        raise argparse.ArgumentTypeError("write a time as 90s or 5m")
    return int(match[1]) * (60 if match[2] == "m" else 1)


def seeds(text: str) -> range:
    match = re.fullmatch(r"(\d+)\.\.(\d+)", text)
    if not match or not (chosen := range(int(match[1]), int(match[2]))):
        raise argparse.ArgumentTypeError("write seeds as A..B, which ends before B")
    return chosen


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser("scripts/chaos", description="See docs/chaos.md.")
    which = parser.add_mutually_exclusive_group()
    which.add_argument("--seed", type=int, default=0, metavar="N")
    which.add_argument("--seeds", type=seeds, metavar="A..B", help="from A, ending before B")
    which.add_argument("--check", type=Path, metavar="DIR", help="only judge a run that was kept")
    parser.add_argument(
        "--duration", type=seconds, default="60s", metavar="T", help="of each seed's faults (60s)"
    )
    parser.add_argument("--plant", choices=PLANTS, default="", help="break a promise on purpose")
    parser.add_argument("--out", type=Path, default=built.ROOT / "target/chaos", metavar="DIR")
    parser.add_argument("--keep", action="store_true", help="keep a run that passes too")
    parser.add_argument("--inside", type=Path, help=argparse.SUPPRESS)
    return parser.parse_args()


def inside(directory: Path, seed: int, duration: float, plant: str) -> None:
    faults = PLANTS[plant].faults if plant else schedule.draw(seed, duration)
    (directory / "schedule.txt").write_text("".join(f"{it}\n" for it in faults))
    world = World(directory, directory / "sluicegate", plant)
    Run(world, workload.clients(seed, plant)).play(faults)
    world.keep_disks()


def judge(directory: Path) -> set[str]:
    """Prints the verdict, and returns the kinds of anomaly."""
    history = Files(directory / "history").read()
    found = defaultdict(list)
    for anomaly in checker.check(history):
        found[anomaly.kind].append(f"{anomaly.kind}: {anomaly.text}")
    print("  " + ", ".join(f"{count} {what}" for what, count in checker.tally(history).items()))
    for kind, lines in found.items():
        for line in lines[:SHOWN_OF_A_KIND]:
            print(f"  {line}")
        if len(lines) > SHOWN_OF_A_KIND:
            print(f"  {kind}: {len(lines) - SHOWN_OF_A_KIND} more, in anomalies.txt")
    every = "".join(f"{line}\n" for lines in found.values() for line in lines)
    (directory / "anomalies.txt").write_text(every)
    return set(found)


def run_seed(seed: int, options: argparse.Namespace) -> bool:
    began, plant = time.monotonic(), options.plant
    options.out.mkdir(parents=True, exist_ok=True)
    directory = Path(tempfile.mkdtemp(prefix=f"seed-{seed}-", dir=options.out)).resolve()
    # A build during the run must not change what a restart starts.
    shutil.copy(os.environ["SLUICEGATE"], directory / "sluicegate")
    print(f"seed {seed}: running in {directory}", flush=True)
    flags = [f"--inside={directory}", f"--seed={seed}", f"--duration={options.duration}s"]
    if plant:
        flags.append(f"--plant={plant}")
    if subprocess.run([*UNSHARE.split(), sys.executable, "-m", "chaos", *flags]).returncode:
        print(f"seed {seed}: FAILED, as the run itself broke", flush=True)
        return False
    kinds = judge(directory)
    passed = PLANTS[plant].expected in kinds if plant else not kinds
    verdicts = (f"caught {plant}", f"MISSED {plant}") if plant else ("passed", "FAILED")
    print(f"seed {seed}: {verdicts[not passed]} in {time.monotonic() - began:.0f} s", flush=True)
    if passed and not options.keep:
        shutil.rmtree(directory)
    return passed


def main() -> int:
    options = parse()
    if options.inside:
        inside(options.inside, options.seed, options.duration, options.plant)
        return 0
    if options.check:
        return int(bool(judge(options.check)))
    failed = [seed for seed in options.seeds or [options.seed] if not run_seed(seed, options)]
    if failed:
        print(f"Failed seeds: {', '.join(map(str, failed))}. They are kept in {options.out}.")
    return int(bool(failed))


if __name__ == "__main__":
    try:
        sys.exit(main())
    except KeyboardInterrupt:
        # At once: in the child, threads are still waiting to inflict their faults.
        os._exit(130)
