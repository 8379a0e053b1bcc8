"""What `evaluate` prints and writes where an image has any number of labels."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import compress
from pathlib import Path

import numpy as np

from nin_keras.data import Dataset
from nin_keras.evaluation import MultiLabelEvaluation
from nin_keras.evaluation.label_sets import bootstrap_interval
from nin_keras.predictor import Predictor
from trainers.inference.output_file import COLUMNS, write_table
from trainers.report.result import Result
from trainers.report.text import Document
from trainers.tasks.classification.summary import RANGES, headline, scored_on

HEADER = (*COLUMNS, "true_label", "correct", "second_label", "second_score", "second_correct")
TITLES = {"ap": "AP", "precision": "Precision", "recall": "Recall", "f1": "F1"}
WEAKEST_LABELS = 20


def score_label_sets(
    sides: Sequence[Sequence[Predictor]], dataset: Dataset, run: Callable, output: Path | None
) -> Result:
    """Scores the first side, and compares any second with it."""
    split, labels = dataset.validation, replace(dataset.labels, multi_label=True)
    first, *others = results = [run(side, split, labels) for side in sides]
    scores, *second = (each.to_json() | {"classes": len(each.labels)} for each in results)
    lines = [f"{headline(scores)} {scored_on(scores, len(sides[0]))}", *_details(scores)]
    if second:
        gaps = first.resampled[0] - others[0].resampled[0]
        low, high = ends = bootstrap_interval(gaps)
        test = {"difference": gaps[0].item(), "difference_interval": ends}
        scores["comparison"] = test | {"significant": not low <= 0 <= high, "second": second[0]}
        lines += [
            f"The second model (--compare): {headline(second[0])}.",
            f"The first's mAP less the second's is {gaps[0]:+.3f} ({low:+.3f} to {high:+.3f}), "
            f"which {'could be' if low <= 0 <= high else 'is more than'} noise.",
        ]
    if output:
        truth = _joined(np.broadcast_to(first.labels.names, first.targets.shape), first.targets)
        columns = [map(split.name, range(len(split))), *(x for y in results for x in _cells(y))]
        columns.insert(HEADER.index("true_label"), truth)
        write_table(output, None, HEADER[: len(columns)], zip(*columns, strict=True))
    scores["warnings"] = [warning for each in results for warning in each.warnings]
    return Result(scores, "\n".join(lines))


def _details(scores: Document) -> list[str]:
    rows = sorted(scores["per_class"], key=lambda row: row["ap"])
    lines = [
        f"From a score of {scores['min_score']:g}, {scores['exact']:.1%} of the images get exactly "
        f"their labels. {RANGES}",
        "".join(f"{title:>18}" for title in TITLES.values()) + f"{'Images':>8}  Label",
    ]
    for row in rows[:WEAKEST_LABELS]:
        cells = (
            "–" if row[key] is None else f"{row[key]:.2f} ({low:.2f}–{high:.2f})"
            for key in TITLES
            for low, high in [row[f"{key}_interval"]]
        )
        lines.append("".join(x.rjust(18) for x in cells) + f"{row['images']:>8,}  {row['label']}")
    if better := rows[WEAKEST_LABELS:]:
        lines.append(f"--json has the other {len(better):,} labels, which score better.")
    return lines


def _cells(result: MultiLabelEvaluation) -> list[list]:
    """Returns the columns of each image's labels, their scores, and whether they are right."""
    names = np.broadcast_to(result.labels.names, result.scores.shape)
    scores, given = result.scores.astype(float).round(6), result.answers
    return [_joined(names, given), _joined(scores, given), result.correct.astype(int).tolist()]


def _joined(cells: np.ndarray, kept: np.ndarray) -> list[str]:
    return [";".join(map(str, compress(*row))) for row in zip(cells, kept, strict=True)]
