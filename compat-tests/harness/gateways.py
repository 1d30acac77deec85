"""The two gateways of config/symmetric/, run from those files on other ports."""

import re
from pathlib import Path

from harness import built
from harness.net import Address
from harness.servers import Sluicegate


class Gateway(Sluicegate):
    """Set `target` to redirect the other's keys there. Without it, they are refused."""

    def __init__(self, directory: Path, key: str) -> None:
        super().__init__(directory, {})
        self.key = key
        self.observer = f"{key}-observer"
        self.target: Address | None = None

    def __str__(self) -> str:
        return f"{self.key}'s gateway at {self.address.port}"

    def refusals(self) -> int:
        return self.counter("sluicegate_router_decisions_total", 'outcome="refused"')

    def config(self) -> str:
        example = (built.ROOT / f"config/symmetric/{self.key.lower()}.toml").read_text()
        if self.target:
            text, count = re.subn(r'(?<=address = ")[^"]+', str(self.target), example)
            assert count == 1, "the example has one target"
        else:
            text, count = re.subn(r"(?m)^(pool|targets) = .*\n", "", example)
            assert count == 2, "the example says to remove two lines"
        return text
