"""The parts of the report that are for one class a photo."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from nin_keras.data import Split
from nin_keras.data.dataset import places_in_class
from nin_keras.evaluation import Evaluation
from trainers.tasks.classification.report import charts, confusion
from trainers.tasks.classification.report.findings import assess
from trainers.tasks.classification.report.pictures import Example, picture

COMMONEST_CONFUSIONS = 8
MISTAKES = 18


def parts(metrics: Mapping[str, Any], split: Split, evaluation: Evaluation) -> dict[str, Any]:
    answers, scores, wrong = evaluation.ranked[:, 0], evaluation.scores[:, 0], ~evaluation.correct

    def example(row: int) -> Example:
        return Example(row, int(evaluation.targets[row]), int(answers[row]), float(scores[row]))

    order = np.lexsort((-scores, wrong))
    # Right answers first: each class's surest, then each class's second, and so on.
    surest = order[np.lexsort((places_in_class(answers[order]), wrong[order]))]
    return {
        "template": "classifier.html",
        "curves": {"top1": "Top-1 accuracy"},
        "findings": assess(metrics["keras"], metrics["data"]["classes"]),
        "surest": list(map(example, surest.tolist())),
        "threshold_chart": charts.threshold_chart(evaluation),
        "classes": confusion.class_rows(evaluation),
        "matrix": confusion.confusion_matrix(evaluation),
        "confusions": confusion.confusions(evaluation)[:COMMONEST_CONFUSIONS],
        "mistakes": [picture(split, example(row)) for row in order[wrong[order]][:MISTAKES]],
    }
