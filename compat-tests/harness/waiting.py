"""Waiting for conditions. The limit only turns a hang into a failure; no test is timed."""

import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import TypeVar

PATIENCE = 90.0
"""Seconds after which any one wait gives up."""

T = TypeVar("T")


def wait_for(
    what: str,
    observe: Callable[[], T],
    accept: Callable[[T], object] = bool,
    pause: float = 0.05,
    patience: float = PATIENCE,
) -> T:
    """Returns the first observation that is accepted, by default the first true one."""
    deadline = time.monotonic() + patience
    while not accept(seen := observe()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"gave up waiting for {what}; last saw {seen!r:.1000}")
        time.sleep(pause)
    return seen


def wait_for_value(what: str, observe: Callable[[], T], expected: T) -> None:
    wait_for(f"{what} to be {expected!r:.1000}", observe, lambda seen: seen == expected)


@contextmanager
def repeating(step: Callable[[], None], pause: float) -> Iterator[None]:
    """Repeats `step` on another thread while the block runs. Its failure is raised at the end."""
    done = threading.Event()

    def repeat() -> None:
        while not done.is_set():
            step()
            time.sleep(pause)

    with ThreadPoolExecutor() as pool:
        repeater = pool.submit(repeat)
        try:
            yield
        finally:
            done.set()
            repeater.result()
