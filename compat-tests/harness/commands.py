"""The `sluicegate` command, as an operator runs it against a site."""

import json
import subprocess
from typing import Any

from harness.clusters import Service
from harness.servers import Sluicegate
from harness.waiting import PATIENCE


class Refused(RuntimeError):
    """The command failed, and this is what it said."""


def instances(site: Service) -> list[Sluicegate]:
    """Those that are awake."""
    return [it for it in site.members.values() if it.awake and isinstance(it, Sluicegate)]


def operate(site: Service, noun: str, *arguments: str) -> Any:
    """Runs, say, "forward" with "status", and returns its JSON."""
    member = instances(site)[0]
    way = f"--bootstrap={site.bootstrap}" if noun == "group" else f"--admin={member.admin}"
    command = [str(member.binary), noun, *arguments, "--json", way]
    ended = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE)
    if ended.returncode:
        raise Refused(ended.stdout + ended.stderr)
    return json.loads(ended.stdout)
