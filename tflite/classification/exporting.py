"""Describes a classifier to the export path."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import keras
import numpy as np

from nin_keras.data import Split
from nin_keras.evaluation import Evaluation, rank
from nin_keras.evaluation.class_order import class_order_warning, unnamed_outputs_warning
from nin_keras.evaluation.ensemble import sums_to_one
from nin_keras.evaluation.scoring import MULTI_LABEL_WARNING, TOP, true_classes
from nin_keras.labels import Labels
from nin_keras.models import as_float32, load_classifier, with_class_maps
from tflite import metadata_schema as fbs
from tflite.changes import IMAGES_LOST_BY_CHANCE, LARGE_DROP, NEAR_TIE, Difference
from tflite.classification.runtime import TFLitePredictor
from tflite.lowering import Function, inference
from tflite.task import Answers, ExportTask, Metric, Scores
from tflite.task_metadata import Interface, label_file_table, output_table

# Of an image's most changed score, on average. FP16's rounding alone gives about 0.01 in int8.
LARGE_SCORE_CHANGE = 0.1
TOP1 = Metric("top1", "top-1", is_proportion=True)

OUTPUTS = {
    "probabilities": output_table(
        "probabilities",
        "The probability of each class.",
        stats=fbs.Stats(max=1.0, min=0.0),
        associated_files=[label_file_table(fbs.TENSOR_AXIS_LABELS)],
    ),
    "class_maps": output_table(
        "class_maps", "A map for each class, whose mean is that class's logit."
    ),
}


class ClassifierExport(ExportTask):
    """A classifier, whose answer is each class's probability. The arguments are `convert`'s."""

    interface = Interface("classification", "Image classifier", "classifier.json", OUTPUTS)
    runner = TFLitePredictor

    def __init__(self, model: keras.Model, class_maps: bool = False) -> None:
        model = load_classifier(model)
        super().__init__(model, model.resize_rule, model.labels)
        self._class_maps = class_maps
        self.metrics = (
            TOP1,
            Metric("top5", "top-5", is_proportion=True, is_shown=len(self.labels.known()) > TOP),
        )

    def function(self) -> Function:
        model = as_float32(self.model)
        return inference(with_class_maps(model) if self._class_maps else model)

    def score(self, answers: Answers, split: Split, labels: Labels) -> Scores:
        truth, probabilities = true_classes(split, labels, self.labels), np.asarray(answers)
        ranked = rank(probabilities)[0]
        # A row with NaN gets no class, or it would pass for class 0.
        is_finite = np.isfinite(probabilities).all(1)
        hits = (ranked == truth[:, None]) & is_finite[:, None]
        warnings = [class_order_warning(labels, self.labels, truth, ranked[:, 0])]
        if is_finite.all() and not sums_to_one(probabilities):
            warnings.insert(0, MULTI_LABEL_WARNING)
        values = {"top1": float(hits[:, 0].mean()), "top5": float(hits.any(1).mean())}
        return Scores(values, 1 - hits[:, 0], list(filter(None, warnings)))

    def compare(self, first: Answers, second: Answers) -> Difference:
        distances = super().compare(first, second).distances
        before, after = np.asarray(first), np.asarray(second)
        rows, own, other = np.arange(len(before)), before.argmax(1), after.argmax(1)
        same = np.isfinite(distances) & (own == other)
        # Where the odds between the two answers hardly moved.
        ties = before[rows, own] * after[rows, other] < (
            NEAR_TIE * before[rows, other] * after[rows, own]
        )
        return Difference(float(same.mean()), ~(same | ties), distances, ties)

    def changes_in_fp16(self, difference: Difference) -> bool:
        has_moved = difference.distances.mean() > LARGE_SCORE_CHANGE
        return has_moved or _is_large(difference.changed.mean(), len(difference.changed))

    def suffers_on_phone(self, difference: Difference) -> bool:
        return _is_large(difference.drop, len(difference.changed))

    def warnings_without_data(self) -> list[str]:
        return list(filter(None, [unnamed_outputs_warning(self.labels)]))


def probabilities_of(evaluation: Evaluation) -> Answers:
    """Rebuilds a model's answers from its evaluation, which saves running it again."""
    return _Probabilities(evaluation)


@dataclass(frozen=True)
class _Probabilities(Sequence[np.ndarray]):
    """Makes each row when it is asked for, since all of ImageNet's would take 200 MB."""

    known: Evaluation

    def __len__(self) -> int:
        return self.known.images

    def __getitem__(self, index: Any) -> Any:
        # An evaluation keeps the best five classes. The others get the most that they can have had.
        best = self.known.scores[index]
        row = np.nextafter(best[-1:], 0).repeat(len(self.known.labels))
        row[self.known.ranked[index]] = best
        return row


def _is_large(fraction: float, images: int) -> bool:
    return round(fraction * images) > max(LARGE_DROP * images, IMAGES_LOST_BY_CHANCE)
