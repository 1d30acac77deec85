"""Links between servers, and `sluicegate link` as an operator runs it."""

import shlex
from dataclasses import dataclass, replace
from typing import Any

from harness.clusters import Service
from harness.commands import Refused, operate
from harness.records import Log
from harness.servers import Settings
from harness.topics import Topic
from harness.waiting import wait_for

LINK = "link"


def addresses(*sites: Service) -> str:
    """Those of every member, whether it runs or not."""
    return ",".join(member.bootstrap for site in sites for member in site.members.values())


def fanout(url: str, link: Settings, **keys: object) -> dict[str, object]:
    """The settings of a secondary with one link, which is named LINK."""
    brisk = {"retry_delay": "100ms", "poll_interval": "200ms"}
    # A young JVM that shares its cores with other tests can take seconds over a TLS handshake.
    patient = {"connection_timeout": "30s"}
    links = [{"name": LINK, **link}]
    return {"fanout": [{"name": "primary", "url": url, **brisk, **patient, **keys, "link": links}]}


@dataclass(frozen=True)
class Link:
    """The link of `fanout`, on the site that has it."""

    site: Service

    def __call__(self, verb: str, flags: str = "") -> Any:
        """Runs, say, "promote" with "--force", and returns its JSON."""
        name = [] if verb == "status" else [LINK]
        return operate(self.site, "link", verb, *name, *shlex.split(flags))

    def refusal(self, verb: str) -> str:
        """What the command says as it fails, which it must."""
        try:
            answer = self(verb)
        except Refused as refusal:
            return str(refusal)
        raise AssertionError(f"link {verb} was not refused: {answer}")

    def wait_until_verified(self) -> Any:
        """Waits until nothing is behind. Any difference is a failure."""
        return wait_for("all to be copied", lambda: self("verify"), lambda it: not it["behind"])

    def set_aside(self, topic: Topic) -> list[Log]:
        """What each topic holds in which this site has set records of `topic` aside."""
        names = [it for it in self("status")["set_aside"] if it.split(".", 2)[2] == topic.name]
        return [replace(topic, server=self.site, name=name).read() for name in names]


def caught_up_mirror(topic: Topic, secondary: Service) -> Topic:
    """Waits until the mirror has all that `topic` holds now."""
    mirror = replace(topic, server=secondary)
    ends = wait_for(f"{topic.name} to be served", topic.end_offsets)
    assert ends
    wait_for(
        f"the mirror of {topic.name} to reach {ends}",
        mirror.end_offsets,
        lambda reached: reached and all(a >= b for a, b in zip(reached, ends, strict=True)),
    )
    return mirror
