"""Collects samples, and prints their medians and ratios as a Markdown table."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from statistics import median

from harness.servers import ApacheKafka, Sluicegate
from rows import Figure, Row, Target


class Report:
    """The table for one durability."""

    def __init__(self, durability: str) -> None:
        self._durability = durability
        self._samples: dict[tuple[Row, Figure], dict[str, list[float]]] = {}

    def add(self, server: str, row: Row, sample: Mapping[str, float]) -> None:
        for figure in row.figures:
            by_server = self._samples.setdefault((row, figure), defaultdict(list))
            by_server[server].append(sample[figure.key])

    def lines(self) -> Iterator[str]:
        """Servers other than the two that are compared get the last columns."""
        names = dict.fromkeys(name for by_server in self._samples.values() for name in by_server)
        others = [name for name in names if name not in (ApacheKafka.name, Sluicegate.name)]
        heading = f'`storage.sync = "{self._durability}"`'
        yield line(heading, ApacheKafka.name, Sluicegate.name, "Ratio", "Target", *others)
        yield "|---|--:|--:|--:|---|" + "--:|" * len(others)
        for (row, figure), by_server in self._samples.items():
            theirs, ours = by_server[ApacheKafka.name], by_server[Sluicegate.name]
            ratio = median(ours) / median(theirs) if ours and theirs and median(theirs) else None
            own = median(ours) if ours else None
            targets = (it for it in figure.targets if self._durability in it.durabilities)
            yield line(
                f"{row.title}: {figure.unit}",
                summary(theirs),
                summary(ours),
                "" if ratio is None else _number(ratio),
                "; ".join(filter(None, (verdict(target, own, ratio) for target in targets))),
                *(_number(median(by_server[name])) if by_server[name] else "" for name in others),
            )


def verdict(target: Target, own: float | None, ratio: float | None) -> str:
    value = own if target.absolute else ratio
    if value is None:
        return ""
    met = value >= target.bound if target.at_least else value <= target.bound
    bound = f"{'≥' if target.at_least else '≤'} {_number(target.bound)}"
    return f"{'' if target.absolute else 'ratio '}{bound}: {'met' if met else '**missed**'}"


def line(*cells: str) -> str:
    return "| " + " | ".join(cells) + " |"


def summary(samples: list[float]) -> str:
    if len(samples) < 2:
        return "".join(map(_number, samples))
    return f"{_number(median(samples))} ({_number(min(samples))} to {_number(max(samples))})"


def _number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
