"""What `evaluate` prints and writes where an image has any number of labels."""

import json
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import compress
from pathlib import Path

import numpy as np

from nin_keras.data import Dataset, Split
from nin_keras.data.targets import LabelSets
from nin_keras.evaluation import MultiLabelEvaluation
from nin_keras.evaluation.label_sets import bootstrap_interval
from nin_keras.evaluation.matching import has_classes, match_classes
from nin_keras.evaluation.objectives import MULTI_LABEL
from nin_keras.predictor import Predictor
from trainers.inference.output_file import COLUMNS, write_table
from trainers.report.result import Result
from trainers.report.spreadsheet import FORMULA
from trainers.report.text import Document
from trainers.tasks.classification.summary import RANGES, headline, scored_on

HEADER = (*COLUMNS, "true_label", "correct", "second_label", "second_score", "second_correct")
TITLES = {"ap": "AP", "precision": "Precision", "recall": "Recall", "f1": "F1"}
WEAKEST_LABELS = 20


def score_label_sets(
    sides: Sequence[Sequence[Predictor]], dataset: Dataset, run: Callable, output: Path | None
) -> Result:
    """Scores the first side, and compares any second with it on the labels that they share."""
    split, labels = dataset.validation, replace(dataset.labels, multi_label=True)
    truth = MULTI_LABEL.truth(split, labels, labels)
    has = np.array([has_classes(labels, side[0].labels) for side in sides])
    shared = np.logical_and.reduce(has)
    if not truth[:, shared].any():
        has[:] = True  # so that the error names the labels that a model lacks

    def only(kept: np.ndarray) -> Split:
        return replace(split, truth=LabelSets(truth * kept))

    # A side is not scored on a label that only the other has.
    pairs = zip(sides, has | ~has.any(axis=0), strict=True)
    results = [run(side, only(kept), labels) for side, kept in pairs]
    scores, *second = (each.to_json() | {"classes": len(each.labels)} for each in results)
    lines = [f"{headline(scores)} {scored_on(scores, len(sides[0]))}", *_details(scores)]
    if second:
        ours, theirs = (
            replace(each, targets=MULTI_LABEL.truth(only(shared), labels, each.labels)).resampled[0]
            for each in results
        )
        gaps = ours - theirs
        low, high = ends = bootstrap_interval(gaps, least=-1)
        test = {"difference": gaps[0].item(), "difference_interval": ends}
        scores["comparison"] = test | {"significant": not low <= 0 <= high, "second": second[0]}
        lines += [
            f"The second model (--compare): {headline(second[0])}.",
            f"On the labels that they share, the first's mAP less the second's is {gaps[0]:+.3f} "
            f"({low:+.3f} to {high:+.3f}), which "
            f"{'could be' if low <= 0 <= high else 'is more than'} noise.",
        ]
    if output:
        columns = [map(split.name, range(len(split))), *(x for y in results for x in _cells(y))]
        # In the first model's order, so that a right answer reads the same.
        places = match_classes(labels, results[0].labels, np.flatnonzero(has[0] & truth.any(0)))
        order = sorted(range(len(labels)), key=lambda index: places.get(index, np.inf))
        true_labels = _lists([labels.names[index] for index in order], truth[:, order])
        columns.insert(HEADER.index("true_label"), true_labels)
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
    rows = zip(result.scores.astype(float).round(6), result.answers, strict=True)
    scores = [";".join(map(str, row[given])) for row, given in rows]
    return [
        _lists(result.labels.names, result.answers),
        scores,
        result.correct.astype(int).tolist(),
    ]


def _lists(names: Sequence[str], given: np.ndarray) -> list[str]:
    """Writes each row's labels as a table of labels may have them."""
    # Where a spreadsheet parts cells at semicolons, a name after one could run as a formula.
    if any(";" in name or FORMULA.match(name) for name in names):
        return [json.dumps([*compress(names, row)], ensure_ascii=False) for row in given]
    return [";".join(compress(names, row)) for row in given]
