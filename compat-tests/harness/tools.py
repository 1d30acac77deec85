"""Apache Kafka's command-line tools, aimed at a server."""

import shlex
import subprocess
from dataclasses import dataclass

from harness import built
from harness.clusters import Service
from harness.waiting import PATIENCE

MAIN_CLASSES = {
    "configs": "kafka.admin.ConfigCommand",
    "console-consumer": "org.apache.kafka.tools.consumer.ConsoleConsumer",
    "console-producer": "org.apache.kafka.tools.ConsoleProducer",
    "consumer-groups": "org.apache.kafka.tools.consumer.group.ConsumerGroupCommand",
    "delete-records": "org.apache.kafka.tools.DeleteRecordsCommand",
    "get-offsets": "org.apache.kafka.tools.GetOffsetShell",
    "leader-election": "org.apache.kafka.tools.LeaderElectionCommand",
    "log-dirs": "org.apache.kafka.tools.LogDirsCommand",
    "reassign-partitions": "org.apache.kafka.tools.reassign.ReassignPartitionsCommand",
    "topics": "org.apache.kafka.tools.TopicCommand",
}


@dataclass(frozen=True)
class Tools:
    server: Service

    def __call__(self, command_line: str, stdin: str = "") -> str:
        """Runs, say, "topics --list", which must succeed, and returns what it printed."""
        tool, *arguments = shlex.split(command_line)
        java = built.short_lived_java(MAIN_CLASSES[tool])
        result = subprocess.run(
            [*java, "--bootstrap-server", self.server.bootstrap, *arguments],
            input=stdin,
            stdout=subprocess.PIPE,
            encoding="utf-8",
            timeout=PATIENCE,
            check=False,
        )
        if result.returncode:
            raise RuntimeError(f"`{command_line}` failed: {result.stdout}")
        return result.stdout


def table(output: str) -> list[list[str]]:
    """The rows of a tool's table, as lists of cells, without the heading."""
    return sorted(line.split() for line in output.strip().splitlines()[1:])
