"""Runs franz-go's own tests against Apache Kafka and Sluicegate, and compares them test by test.

It fails unless Sluicegate passes every test that Apache Kafka passes.
"""

import argparse
import os
import re
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from harness import built
from harness.clusters import KafkaCluster, Service, Site
from harness.logins import PASSWORD, USER, add_listeners, add_user
from harness.servers import ApacheKafka, Sluicegate

LOGS = built.COMPAT / "franz-go"
VERDICTS = ("PASS", "FAIL", "SKIP")

RACY = "Test848RegexBrokerResolves"
"""It stops reading once it has seen two topics, and fails if one of them is __consumer_offsets.

It subscribes to that too, so on three servers of either kind the order of their answers decides.
"""
RETRIES = 4

Results = dict[str, str]
"""The verdict on each test and subtest."""


def new_server(is_kafka: bool, size: int, directory: Path) -> Service:
    if size == 1:
        return ApacheKafka(directory, {}) if is_kafka else Sluicegate(directory, {})
    return KafkaCluster(directory, {}, size) if is_kafka else Site(directory, {}, size)


@contextmanager
def standard_error_to(log: Path) -> Iterator[None]:
    """That is where the servers and franz-go log."""
    original = os.dup(2)
    with log.open("w") as file:
        os.dup2(file.fileno(), 2)
    try:
        yield
    finally:
        os.dup2(original, 2)
        os.close(original)


def package_directory() -> str:
    """Where `go test` would run them. One of them reads its package's source."""
    command = ["go", "list", "-f", "{{.Dir}}", "github.com/twmb/franz-go/pkg/kgo"]
    return subprocess.check_output(command, cwd=built.GO_DRIVER_SOURCE, text=True).strip()


def run_suite(server: Service, options: argparse.Namespace) -> Results:
    scram_seeds = add_listeners(server, authority=None)
    environment = os.environ | {
        "KGO_TEST_RF": str(len(server.members)),
        "KGO_TEST_RECORDS": str(options.records),
        "KGO_TEST_SCRAM_SEEDS": scram_seeds,
        "KGO_TEST_SCRAM": f"{USER}:{PASSWORD}",
    }
    stem = LOGS / f"{server.name.lower().replace(' ', '-')}-{len(server.members)}"
    with standard_error_to(stem.with_suffix(".log")), server:
        add_user(server.start())
        environment["KGO_SEEDS"] = server.bootstrap
        results = run_tests(options.run, environment, stem.with_suffix(".out"))
        for _ in range(RETRIES):
            if results.get(RACY) == "FAIL":
                print(f"  {RACY} failed on {server.name}, and is run again.")
                results |= run_tests(f"^{RACY}$", environment, stem.with_suffix(".again"))
    return results


def run_tests(pattern: str, environment: dict[str, str], output: Path) -> Results:
    with output.open("w") as file:
        subprocess.run(
            [built.FRANZ_GO_TESTS, "-test.v", "-test.timeout=30m", f"-test.run={pattern}"],
            env=environment,
            cwd=package_directory(),
            stdout=file,
            check=False,
        )
    return results_in(output.read_text(errors="replace"))


def results_in(output: str) -> Results:
    """A test that began and has no verdict, as after a panic or a timeout, has failed."""
    results = dict.fromkeys(re.findall(r"(?m)^=== RUN +(\S+)$", output), "FAIL")
    verdicts = re.findall(r"(?m)^ *--- (PASS|FAIL|SKIP): (\S+) \(", output)
    return results | {test: verdict for verdict, test in verdicts}


def compare(theirs: Results, ours: Results) -> bool:
    """Prints the counts and each test that either did not pass. True if we are no worse."""
    for name, results in (ApacheKafka.name, theirs), (Sluicegate.name, ours):
        counts = Counter(results.values())
        print(f"  {name:14}" + "".join(f"{counts[it]:5} {it}" for it in VERDICTS))
    print(f"\n  {ApacheKafka.name:14}{Sluicegate.name:12}Test")
    for test in sorted(theirs | ours):
        if not theirs.get(test) == ours.get(test) == "PASS":
            print(f"  {theirs.get(test, '-'):14}{ours.get(test, '-'):12}{test}")
    passed = [test for test, verdict in theirs.items() if verdict == "PASS"]
    worse = [test for test in passed if ours.get(test) != "PASS"]
    print(f"\n  Sluicegate passes {len(passed) - len(worse)} of Apache Kafka's {len(passed)}.\n")
    return bool(passed) and not worse


def main() -> int:
    parser = argparse.ArgumentParser(prog="scripts/test franz-go", description=__doc__)
    parser.add_argument("--size", type=int, choices=[1, 3], help="how many servers; default: both")
    parser.add_argument("--run", default="", metavar="REGEX", help="as for `go test -run`")
    parser.add_argument("--records", type=int, default=20_000, help="for each of its long tests")
    options = parser.parse_args()
    LOGS.mkdir(exist_ok=True)
    print(f"The tests' output and the logs go to {LOGS.relative_to(built.ROOT)}/.\n")
    is_no_worse = True
    for size in [options.size] if options.size else [1, 3]:
        print("One server:" if size == 1 else "Three servers:", flush=True)
        results = []
        for is_kafka in True, False:
            with tempfile.TemporaryDirectory() as directory:
                results.append(run_suite(new_server(is_kafka, size, Path(directory)), options))
        is_no_worse &= compare(*results)
    return 0 if is_no_worse else 1


if __name__ == "__main__":
    sys.exit(main())
