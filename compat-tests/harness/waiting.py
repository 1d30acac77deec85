"""Waiting for conditions. The limit only turns a hang into a failure; no test is timed."""

import time
from collections.abc import Callable
from typing import TypeVar

PATIENCE = 90.0
"""Seconds after which any one wait gives up."""

T = TypeVar("T")


def wait_for(
    what: str, observe: Callable[[], T], accept: Callable[[T], object] = bool, pause: float = 0.05
) -> T:
    """Returns the first observation that is accepted, by default the first true one."""
    deadline = time.monotonic() + PATIENCE
    while not accept(seen := observe()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"gave up waiting for {what}; last saw {seen!r:.1000}")
        time.sleep(pause)
    return seen


def wait_for_value(what: str, observe: Callable[[], T], expected: T) -> None:
    wait_for(f"{what} to be {expected!r:.1000}", observe, lambda seen: seen == expected)
