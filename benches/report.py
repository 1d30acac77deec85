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
        heading = f'`storage.sync = "{self._durability}"`'
        yield _line(heading, ApacheKafka.name, Sluicegate.name, "Ratio", "Target")
        yield "|---|--:|--:|--:|---|"
        for (row, figure), by_server in self._samples.items():
            theirs, ours = by_server[ApacheKafka.name], by_server[Sluicegate.name]
            ratio = median(ours) / median(theirs) if ours and theirs and median(theirs) else None
            own = median(ours) if ours else None
            verdicts = (self._verdict(target, own, ratio) for target in figure.targets)
            yield _line(
                f"{row.title}: {figure.unit}",
                _summary(theirs),
                _summary(ours),
                "" if ratio is None else _number(ratio),
                "; ".join(filter(None, verdicts)),
            )

    def _verdict(self, target: Target, ours: float | None, ratio: float | None) -> str:
        if self._durability not in target.durabilities:
            return ""
        value = ours if target.absolute else ratio
        if value is None:
            return ""
        met = value >= target.bound if target.at_least else value <= target.bound
        bound = f"{'≥' if target.at_least else '≤'} {target.bound:g}"
        return f"{'' if target.absolute else 'ratio '}{bound}: {'met' if met else '**missed**'}"


def _line(*cells: str) -> str:
    return "| " + " | ".join(cells) + " |"


def _summary(samples: list[float]) -> str:
    if len(samples) < 2:
        return "".join(map(_number, samples))
    return f"{_number(median(samples))} ({_number(min(samples))} to {_number(max(samples))})"


def _number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
