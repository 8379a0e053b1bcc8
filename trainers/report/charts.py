"""Lays charts out in percentages, so that a page of any width draws them with readable text."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

MOST_INTERVALS = 5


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


def learning_curves(history: Sequence[Mapping[str, Any]], scores: Mapping[str, str]) -> list[Chart]:
    """Charts the `scores`, which are fractions, the loss and the rate. Each key has its title."""
    charts = []
    for key, title in {**scores, "loss": "Loss", "learning_rate": "Learning rate"}.items():
        is_rate = key == "learning_rate"
        name = "at the end of each epoch" if is_rate else "training"
        lines = [
            Series(name, "amber", _by_epoch(history, key)),
            Series("validation", "blue", _by_epoch(history, f"val_{key}")),
        ]
        values = [point.y for line in lines for point in line.points]
        # A schedule that runs its course within each epoch would pass for a constant rate.
        if values and not (is_rate and len(set(values)) == 1):
            y = percent_axis(values) if key in scores else axis_from_zero(values)
            charts.append(Chart(title, *_time_axis(history), y, [x for x in lines if x.points]))
    return charts


def _time_axis(history: Sequence[Mapping[str, Any]]) -> tuple[str, Axis]:
    """Returns an axis of epochs, or of steps if each stage counts its epochs afresh."""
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


def percent_axis(values: Sequence[float]) -> Axis:
    return Axis.around(values, "{:.0%}".format, least_step=0.01)


def axis_from_zero(values: Sequence[float]) -> Axis:
    return Axis.around([0, *values], _plain, least_step=1e-12 if any(values) else 1)


def _plain(value: float) -> str:
    if 0 < value < 0.001:  # written out, it would not fit beside the axis
        return np.format_float_scientific(value, 2, trim="-", exp_digits=1).replace(".e", "e")
    return f"{value:,g}"
