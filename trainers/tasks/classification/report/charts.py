"""The charts of a classifier's report."""

from collections.abc import Mapping
from typing import Any

from nin_keras.evaluation import Evaluation
from trainers.report.charts import Chart, Point, Series, axis_from_zero, percent_axis

COSTS = {
    "latency_ms": "Latency on this machine, ms",
    "size_mb": "File size, MB",
    "ram_kb": "RAM, KiB",
}


def budget_charts(budget: Mapping[str, Any], key: str, title: str) -> list[Chart]:
    """Charts the probe's metric against each cost. Only the candidates that fit are probed."""
    probed = [cut for cut in budget["candidates"] if cut["fits"]]
    [chosen] = (cut for cut in probed if cut["chosen"])
    if f"probe_{key}" not in chosen:  # it was trained from scratch
        return []
    groups = {
        ("fits", "blue"): [cut for cut in probed if cut is not chosen],
        (f"chosen: {_name(chosen)}", "amber large"): [chosen],
    }
    y = percent_axis([cut[f"probe_{key}"] for cut in probed])
    charts = []
    for cost, x_title in COSTS.items():
        if chosen.get(cost) is None:
            continue
        limit = budget[f"max_{cost}"]
        series = [
            Series(name, style, [_candidate(cut, cost, key) for cut in cuts], joined=False)
            for (name, style), cuts in groups.items()
            if cuts
        ]
        costs = [cut[cost] for cut in probed]
        # A limit far beyond every candidate would squeeze them all into a corner.
        limit = limit if limit and limit < 3 * max(costs) else None
        x = axis_from_zero([*costs, limit or 0])
        charts.append(Chart(f"{title} of the probe", x_title, x, y, series, limit))
    return charts


def threshold_chart(evaluation: Evaluation) -> Chart:
    rows = [evaluation.at_threshold(hundredths / 100) for hundredths in range(100)]
    series = [
        Series(name, style, [Point(r["min_score"], r[key], "") for r in rows if r[key] is not None])
        for name, style, key in [
            ("answered", "amber", "answered"),
            ("right, of those", "blue", "top1"),
        ]
    ]
    y = percent_axis([1, *(point.y for line in series for point in line.points)])
    return Chart("Images", "Minimum score", axis_from_zero([1]), y, series)


def _candidate(cut: Mapping[str, Any], cost: str, key: str) -> Point:
    return Point(cut[cost], cut[f"probe_{key}"], _name(cut))


def _name(cut: Mapping[str, Any]) -> str:
    return f"{cut['last_module']} at {cut['image_size']} px"
