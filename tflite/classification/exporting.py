"""Describes a classifier to the export path."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import keras
import numpy as np

from nin_keras.data import Split
from nin_keras.errors import InputError
from nin_keras.evaluation import Evaluation, MultiLabelEvaluation
from nin_keras.evaluation.class_order import unnamed_outputs_warning
from nin_keras.evaluation.objectives import Objective, objective_of
from nin_keras.evaluation.scoring import TOP
from nin_keras.labels import Labels
from nin_keras.layers.unknown_class import UnknownClass
from nin_keras.models import as_float32, load_classifier, with_class_maps
from nin_keras.models.load_classifier import for_data
from nin_keras.models.sublayers import has_transformer
from tflite import metadata_schema as fbs
from tflite.changes import IMAGES_LOST_BY_CHANCE, LARGE_DROP, NEAR_TIE, Difference
from tflite.classification.integer_unknown import with_integer_unknown
from tflite.classification.runtime import TFLitePredictor
from tflite.lowering import Function, inference
from tflite.quantization import ACTIVATION_TYPES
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
        self._class_maps, self.objective = class_maps, objective_of(model.labels)
        self.metrics = metrics_of(self.objective, len(self.labels.known()))
        if has_transformer(model):
            self.default_mode = "dynamic"
        if self.labels.multi_label:
            marks = {"format": 3, "multi_label": True}
            self.interface = self.interface._replace(
                min_score=self.objective.min_score, details=marks
            )

    def for_labels(self, labels: Labels) -> "ClassifierExport":
        model = for_data(self.model, labels)
        return self if model is self.model else ClassifierExport(model, self._class_maps)

    def function(self) -> Function:
        model = as_float32(self.model)
        return inference(with_class_maps(model) if self._class_maps else model)

    def integer_function(self) -> Function:
        if self._class_maps:
            raise InputError("`quantization=full_integer` has no `class_maps`. Drop one of them.")
        model = as_float32(self.model)
        for layer in model.layers:
            if isinstance(layer, UnknownClass):
                return with_integer_unknown(model, layer)
        return inference(model)

    def convert(self, quantization: str, calibration: Iterable[np.ndarray] | None = None) -> bytes:
        if has_transformer(self.model):
            check_transformer_mode(quantization)
        return super().convert(quantization, calibration)

    def score(self, answers: Answers, split: Split, labels: Labels) -> Scores:
        objective, scores = self.objective, np.asarray(answers)
        truth = objective.truth(split, labels, self.labels)
        wrong = objective.decide(scores) != truth.reshape(len(truth), -1)
        errors = np.where(np.isfinite(scores).all(1), wrong.sum(1), wrong.shape[1])
        values = objective.score(objective.marks(truth, scores))
        return Scores(values, errors, objective.doubts(truth, scores, labels, self.labels))

    def compare(self, first: Answers, second: Answers) -> Difference:
        distances, objective = super().compare(first, second).distances, self.objective
        before, after = np.asarray(first), np.asarray(second)
        is_finite = np.isfinite(distances)
        same = is_finite & (objective.decide(before) == objective.decide(after)).all(1)
        ties = is_finite & objective.near_ties(before, after, NEAR_TIE)
        return Difference(float(same.mean()), ~(same | ties), distances, ties)

    def changes_in_fp16(self, difference: Difference) -> bool:
        has_moved = difference.distances.mean() > LARGE_SCORE_CHANGE
        return has_moved or _is_large(difference.changed.mean(), len(difference.changed))

    def suffers_on_phone(self, difference: Difference) -> bool:
        return _is_large(difference.drop, len(difference.changed))

    def warnings_without_data(self) -> list[str]:
        return list(filter(None, [unnamed_outputs_warning(self.labels)]))


def check_transformer_mode(quantization: str | None) -> None:
    """Refuses the modes that give each tensor one range, which a few huge values would take up."""
    if quantization in ACTIVATION_TYPES:
        raise InputError(
            f"DINOv2 cannot have `quantization={quantization}`: its activations need floats. Use "
            "`quantization=dynamic`, which is as small, or another network for a device that has "
            "only integers."
        )


def metrics_of(objective: Objective, classes: int) -> list[Metric]:
    # With five classes or fewer, every answer is in the top five.
    return [
        Metric(key, title, objective.is_proportion, is_shown=key != "top5" or classes > TOP)
        for key, title in objective.metrics.items()
    ]


def probabilities_of(evaluation: Evaluation | MultiLabelEvaluation) -> Answers:
    """Rebuilds a model's answers from its evaluation, which saves running it again."""
    return _Probabilities(evaluation)


@dataclass(frozen=True)
class _Probabilities(Sequence[np.ndarray]):
    """Makes each row when it is asked for, since all of ImageNet's would take 200 MB."""

    known: Evaluation | MultiLabelEvaluation

    def __len__(self) -> int:
        return self.known.images

    def __getitem__(self, index: Any) -> Any:
        return self.known.probabilities(index)


def _is_large(fraction: float, images: int) -> bool:
    return round(fraction * images) > max(LARGE_DROP * images, IMAGES_LOST_BY_CHANCE)
