"""Lays charts out in percentages, so that a page of any width draws them with readable text."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from nin_keras.evaluation import Evaluation

MOST_INTERVALS = 5
CURVES = {
    "Top-1 accuracy": {"top1": "training", "val_top1": "validation"},
    "mAP at 0.5": {"val_map50": "validation"},
    "Loss": {"loss": "training", "val_loss": "validation"},
    "Learning rate": {"learning_rate": "at the end of each epoch"},
}
COSTS = {"latency_ms": "Latency on this machine, ms", "size_mb": "File size, MB"}


@dataclass(frozen=True)
class Axis:
    ticks: list[float]
    label: Callable[[float], str]

    @classmethod
    def around(
        cls, values: Sequence[float], label: Callable[[float], str], least_step: float
    ) -> Self:
        """Round ticks, from at or below the lowest value to at or above the highest."""
        low, high = min(values), max(values)
        rough = max((high - low) / MOST_INTERVALS, least_step)
        power = 10.0 ** math.floor(math.log10(rough))
        step = next(power * digit for digit in (1, 2, 5, 10) if power * digit >= rough * 0.999)
        first, last = math.floor(round(low / step, 6)), math.ceil(round(high / step, 6))
        if first == last:
            first, last = (first - 1, last) if first else (0, 1)
        return cls([index * step for index in range(first, last + 1)], label)

    def position(self, value: float) -> float:
        """From 0 at the first tick to 100 at the last."""
        return round(100 * (value - self.ticks[0]) / (self.ticks[-1] - self.ticks[0]), 2)


@dataclass(frozen=True)
class Point:
    x: float
    y: float
    note: str


@dataclass(frozen=True)
class Series:
    name: str
    style: str
    """A class in report.css."""
    points: list[Point]
    joined: bool = True


@dataclass(frozen=True)
class Chart:
    title: str
    x_title: str
    x: Axis
    y: Axis
    series: list[Series]
    limit: float | None = None
    """Where on the x axis the budget ends."""


def learning_curves(history: Sequence[Mapping[str, Any]]) -> list[Chart]:
    charts = []
    for title, columns in CURVES.items():
        series = [
            Series(name, "blue" if key.startswith("val_") else "amber", points)
            for key, name in columns.items()
            if (points := _by_epoch(history, key))
        ]
        points = [point for line in series for point in line.points]
        values = [point.y for point in points]
        # A schedule that runs its course within each epoch would pass for a constant rate.
        flat_rate = "learning_rate" in columns and len(set(values)) == 1
        if points and not flat_rate:
            y = _accuracy_axis(values) if "top1" in columns else _axis_from_zero(values)
            charts.append(Chart(title, *_time_axis(history), y, series))
    return charts


def budget_charts(budget: Mapping[str, Any]) -> list[Chart]:
    """The probe's accuracy against each cost, for the candidates that were probed."""
    probed = [cut for cut in budget["candidates"] if cut["probe_top1"] is not None]
    if not probed:
        return []
    chosen = [cut for cut in probed if cut["chosen"]]
    groups = {
        ("over budget", "hollow"): [cut for cut in probed if not cut["fits"]],
        ("fits", "blue"): [cut for cut in probed if cut["fits"] and not cut["chosen"]],
        (f"chosen: {', '.join(map(_name, chosen))}", "amber large"): chosen,
    }
    y = _accuracy_axis([cut["probe_top1"] for cut in probed])
    charts = []
    for cost, x_title in COSTS.items():
        limit = budget[f"max_{cost}"]
        series = [
            Series(name, style, [_candidate(cut, cost) for cut in cuts], joined=False)
            for (name, style), cuts in groups.items()
            if cuts
        ]
        costs = [cut[cost] for cut in probed]
        # A limit far beyond every candidate would squeeze them all into a corner.
        limit = limit if limit and limit < 3 * max(costs) else None
        x = _axis_from_zero([*costs, limit or 0])
        charts.append(Chart("Top-1 of the probe", x_title, x, y, series, limit))
    return charts


def precision_chart(title: str, precision: Sequence[float]) -> Chart:
    """`precision` is given for evenly spaced recalls from 0 to 1."""
    axis = _accuracy_axis([0, 1])
    points = [Point(n / (len(precision) - 1), value, "") for n, value in enumerate(precision)]
    return Chart(title, "Recall", axis, axis, [Series("precision", "blue", points)])


def threshold_chart(evaluation: Evaluation) -> Chart:
    rows = [evaluation.at_threshold(hundredths / 100) for hundredths in range(100)]
    series = [
        Series(name, style, [Point(r["min_score"], r[key], "") for r in rows if r[key] is not None])
        for name, style, key in [
            ("answered", "amber", "answered"),
            ("right, of those", "blue", "top1"),
        ]
    ]
    y = _accuracy_axis([1, *(point.y for line in series for point in line.points)])
    return Chart("Images", "Minimum score", _axis_from_zero([1]), y, series)


def _time_axis(history: Sequence[Mapping[str, Any]]) -> tuple[str, Axis]:
    """A compression run counts its epochs afresh in each stage, so it is drawn by step."""
    if "stage" not in history[0]:
        return "Epoch", Axis.around([row["epoch"] for row in history], _plain, least_step=1)
    ends = {row["stage"]: row["step"] for row in history}
    names = {0: "start"} | {step: stage for stage, step in ends.items()}
    return "End of stage", Axis(list(names), names.__getitem__)


def _by_epoch(history: Sequence[Mapping[str, Any]], key: str) -> list[Point]:
    points = []
    for row in history:
        if row.get(key) is not None and math.isfinite(row[key]):
            x, when = row["epoch"], f"Epoch {row['epoch']}"
            if "stage" in row:
                x, when = row["step"], f"{when} of {row['stage']}"
            points.append(Point(x, row[key], f"{when}: {row[key]:.4g}"))
    return points


def _candidate(cut: Mapping[str, Any], cost: str) -> Point:
    return Point(cut[cost], cut["probe_top1"], _name(cut))


def _name(cut: Mapping[str, Any]) -> str:
    return f"{cut['last_module']} at {cut['image_size']} px"


def _accuracy_axis(values: Sequence[float]) -> Axis:
    return Axis.around(values, "{:.0%}".format, least_step=0.01)


def _axis_from_zero(values: Sequence[float]) -> Axis:
    return Axis.around([0, *values], _plain, least_step=1e-12 if any(values) else 1)


def _plain(value: float) -> str:
    if 0 < value < 0.001:  # written out, it would not fit beside the axis
        return np.format_float_scientific(value, 2, trim="-", exp_digits=1).replace(".e", "e")
    return f"{value:,g}"
