"""Apache Kafka's command-line tools, aimed at a server."""

import json
import select
import shlex
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass

from harness import built
from harness.clusters import Service
from harness.waiting import PATIENCE

MAIN_CLASSES = {
    "acls": "org.apache.kafka.tools.AclCommand",
    "broker-api-versions": "org.apache.kafka.tools.BrokerApiVersionsCommand",
    "cluster": "org.apache.kafka.tools.ClusterTool",
    "configs": "kafka.admin.ConfigCommand",
    "console-consumer": "org.apache.kafka.tools.consumer.ConsoleConsumer",
    "console-producer": "org.apache.kafka.tools.ConsoleProducer",
    "consumer-groups": "org.apache.kafka.tools.consumer.group.ConsumerGroupCommand",
    "delete-records": "org.apache.kafka.tools.DeleteRecordsCommand",
    "features": "org.apache.kafka.tools.FeatureCommand",
    "get-offsets": "org.apache.kafka.tools.GetOffsetShell",
    "groups": "org.apache.kafka.tools.GroupsCommand",
    "leader-election": "org.apache.kafka.tools.LeaderElectionCommand",
    "log-dirs": "org.apache.kafka.tools.LogDirsCommand",
    "reassign-partitions": "org.apache.kafka.tools.reassign.ReassignPartitionsCommand",
    "topics": "org.apache.kafka.tools.TopicCommand",
    "transactions": "org.apache.kafka.tools.TransactionsCommand",
}


class Jvm:
    """Runs main classes one after another. It starts at first use, and ends with this process."""

    def __init__(self) -> None:
        self._process: subprocess.Popen[str] | None = None

    def run(self, main_class: str, arguments: Sequence[str] = (), stdin: str = "") -> str:
        """Returns what it printed. It must succeed."""
        process = self._process = self._process or subprocess.Popen(
            built.short_lived_java("ToolRunner"),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            encoding="utf-8",
        )
        assert process.stdin
        assert process.stdout
        order = {"main": main_class, "arguments": arguments, "input": stdin}
        print(json.dumps(order), file=process.stdin, flush=True)
        is_ready = select.select([process.stdout], [], [], PATIENCE)[0]
        if not (line := is_ready and process.stdout.readline()):
            self.stop()
            raise TimeoutError(f"{main_class} {shlex.join(arguments)} gave no answer")
        answer = json.loads(line)
        sys.stderr.write(answer["errors"])
        if answer["status"]:
            printed = answer["output"] + answer["errors"]
            raise RuntimeError(f"{main_class} {shlex.join(arguments)} failed: {printed}")
        return str(answer["output"])

    def stop(self) -> None:
        """Also ends the clients that a tool has left open, as the transactions tool does."""
        if self._process:
            self._process.kill()
            self._process.communicate()
            self._process = None


JVM = Jvm()


@dataclass(frozen=True)
class Tools:
    server: Service

    def __call__(self, command_line: str, stdin: str = "") -> str:
        """Runs, say, "topics --list", which must succeed, and returns what it printed."""
        tool, *arguments = shlex.split(command_line)
        # The cluster tool wants its subcommand first, and the others theirs last.
        place = 1 if tool == "cluster" else 0
        arguments[place:place] = ["--bootstrap-server", self.server.bootstrap]
        return JVM.run(MAIN_CLASSES[tool], arguments, stdin)


def table(output: str) -> list[list[str]]:
    """The rows of a tool's table, as lists of cells, without the heading."""
    return sorted(line.split() for line in output.strip().splitlines()[1:])
