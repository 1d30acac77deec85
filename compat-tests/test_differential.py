"""Runs tests/differential, which needs an Apache Kafka and so is ignored by a plain cargo test."""

import os
import re
import subprocess

from harness import built


def test_both_servers_answer_alike(apache_kafka):
    result = subprocess.run(
        ["cargo", "test", "--locked", "--test", "differential", "--", "--ignored"],
        cwd=built.ROOT,
        env=os.environ | {"KAFKA_BOOTSTRAP": str(apache_kafka.address)},
        stdout=subprocess.PIPE,
        encoding="utf-8",
        timeout=600,
        check=False,
    )

    assert result.returncode == 0, result.stdout
    assert re.search(r"test result: ok\. [1-9]", result.stdout), "no test ran"
