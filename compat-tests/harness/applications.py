"""What the Java applications that are built on Kafka's clients have in common."""

from abc import abstractmethod
from typing import ClassVar

from harness import built
from harness.processes import Daemon
from harness.servers import Settings, write_properties

SESSION = {"session.timeout.ms": 6000, "heartbeat.interval.ms": 500}
"""For groups, so that they do not wait long for a member that was killed."""


class Application(Daemon):
    """A main class whose one argument is a properties file."""

    main_class: ClassVar[str]
    clean_exit = 143

    @abstractmethod
    def properties(self) -> Settings: ...

    def prepare(self) -> list[str]:
        write_properties(self.directory / "application.properties", self.properties())
        return [*built.short_lived_java(self.main_class), "application.properties"]


def prefixed(prefix: str, settings: Settings) -> dict[str, object]:
    return {f"{prefix}.{key}": value for key, value in settings.items()}
