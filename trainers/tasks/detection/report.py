"""A detector's report."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from nin_keras.data import Split
from nin_keras.detection.drawing import PALETTE, Mark, draw_boxes
from nin_keras.detection.scoring import DetectionScores
from nin_keras.resizing import resize
from tflite.detection.exporting import mistakes
from trainers.report.charts import Axis, Chart, Point, Series, percent_axis
from trainers.report.final_score import final_score_reasons
from trainers.report.page import write_page
from trainers.report.pictures import data_uri
from trainers.tasks.detection.findings import assess

CURVES = 12
WORST_IMAGES = 9
LONG_SIDE = 720
RIGHT, MISSED, FALSE = PALETTE[0], PALETTE[3], "#ff6655"


def write_detector_report(
    path: Path, title: str, metrics: Mapping[str, Any], split: Split, scores: DetectionScores
) -> None:
    weakest = sorted(scores.per_class, key=lambda row: row.ap50)[:CURVES]
    best = scores.best_threshold
    counts = mistakes(scores)
    worst = [index for index in np.argsort(-counts, kind="stable") if counts[index]]
    write_page(
        path,
        "detection/report.html",
        title,
        metrics,
        {"map50": "mAP at 0.5", "top1": "Top-1 accuracy"},
        findings=assess(metrics["keras"], metrics.get("diagnosis")),
        detections=scores,
        best=best,
        reasons=final_score_reasons(metrics),
        f1_chart=_f1_chart(scores),
        thresholds=[
            row for row in scores.thresholds if row == best or round(100 * row.min_score) % 10 == 0
        ],
        precision_charts=[_precision_chart(row.label, row.curve.tolist()) for row in weakest],
        worst=[_picture(split, scores, index, best.min_score) for index in worst[:WORST_IMAGES]],
    )


def _precision_chart(title: str, precision: Sequence[float]) -> Chart:
    """Charts the `precision` at evenly spaced recalls from 0 to 1."""
    axis = percent_axis([0, 1])
    points = [Point(n / (len(precision) - 1), value, "") for n, value in enumerate(precision)]
    return Chart(title, "Recall", axis, axis, [Series("precision", "blue", points)])


def _f1_chart(scores: DetectionScores) -> Chart:
    # Beyond the last right box, precision is either nothing or undefined.
    rows, best = [row for row in scores.thresholds if row.recall], scores.best_threshold
    series = [
        Series(name, style, [Point(row.min_score, getattr(row, name.lower()), "") for row in rows])
        for name, style in (("precision", "hollow"), ("recall", "amber"), ("F1", "blue"))
    ]
    peak = Point(best.min_score, best.f1, f"F1 {best.f1:.1%}")
    series.append(Series(f"best: {best.min_score:.2f}", "blue large", [peak], joined=False))
    x, y = (Axis.around([0, 1], form.format, least_step=0.1) for form in ("{:.1f}", "{:.0%}"))
    return Chart("F1", "Lowest score kept", x, y, series)


def _picture(split: Split, scores: DetectionScores, index: int, min_score: float) -> dict[str, Any]:
    names, objects = scores.labels.names, scores.objects[index]
    right, false, missed = scores.outcomes(index, min_score)
    marks = [Mark(box, "", RIGHT) for box in right.boxes]
    for box, target, score in zip(false.boxes, false.classes, false.scores, strict=True):
        marks.append(Mark(box, f"false {names[target]} {score:.0%}", FALSE))
    for box, target in zip(objects.boxes[missed], objects.classes[missed], strict=True):
        marks.append(Mark(box, f"missed {names[target]}", MISSED, dashed=True))
    # A small photo is enlarged first, or the labels would hide it.
    photo = split.image(index)
    size = (max(1, round(side * LONG_SIDE / max(photo.shape[:2]))) for side in photo.shape[:2])
    return {
        "uri": data_uri(draw_boxes(resize(photo, *size), marks, LONG_SIDE), "webp"),
        "file": split.name(index),
        "objects": int(objects.counted.sum()),
        "missed": int(missed.sum()),
        "false": len(false.scores),
    }
