"""Describes a detector to the export path."""

from types import SimpleNamespace
from typing import Any

import numpy as np
import tensorflow as tf

from nin_keras.data import Split
from nin_keras.detection.boxes import Detections, iou
from nin_keras.detection.networks import Detector
from nin_keras.detection.predictors import KerasDetector
from nin_keras.detection.scoring import DetectionScores, evaluate
from nin_keras.errors import InputError
from nin_keras.labels import Labels
from tflite import metadata_schema as fbs
from tflite.changes import NEAR_TIE, Difference
from tflite.detection.graph_suppression import suppress
from tflite.detection.runtime import TFLiteDetector
from tflite.lowering import Function
from tflite.task import Answers, ExportTask, Metric, Scores
from tflite.task_metadata import Interface, features_table, label_file_table, output_table

CALIBRATION_FILE = "score_calibration.csv"
SAME_OBJECT = 0.5
CONFIDENT = 0.5
# A weak model's best threshold can lie among the boxes that rounding adds and removes.
LEAST_CONFIDENT = 0.2

THIRD_AXIS = fbs.ValueRange(min=np.int32(2), max=np.int32(2))
CORNERS = fbs.BoundingBoxProperties(index=np.array([1, 0, 3, 2], np.uint32), type=fbs.BOUNDARIES)


def box_table(description: str) -> fbs.Table:
    content = fbs.Content(
        content_properties_type=fbs.BOUNDING_BOX_PROPERTIES,
        content_properties=CORNERS,
        range=THIRD_AXIS,
    )
    return output_table("location", description, content=content)


# MediaPipe and the Task Library find the outputs by the names in their tables.
OUTPUTS = {
    "boxes": box_table("Top, left, bottom and right, as fractions of the photo."),
    "classes": output_table(
        "category",
        "Each box's line in the label file, from 0.",
        content=features_table(range=THIRD_AXIS),
        associated_files=[label_file_table(fbs.TENSOR_VALUE_LABELS)],
    ),
    "scores": output_table(
        "score", "From 0 to 1, best first.", content=features_table(range=THIRD_AXIS)
    ),
    "count": output_table("number of detections", "How many of the boxes are real."),
}
GROUP = fbs.TensorGroup(name="detection_result", tensor_names=["location", "category", "score"])


class DetectorExport(ExportTask):
    """A detector, whose answer is a photo's `Detections`. `min_score` replaces its own."""

    interface = Interface(
        "detection", "Object detector", "detector.json", OUTPUTS, output_group=GROUP, main_output=2
    )
    metrics = (Metric("map50", "mAP at 0.5"), Metric("map", "mAP at 0.5–0.95"))
    runner = TFLiteDetector
    large_drop = 0.03
    calibration_images = 100
    verification_images = 1000

    def __init__(self, model: Detector, min_score: float | None = None) -> None:
        super().__init__(model, model.resize_rule, model.labels)
        self._keras = KerasDetector(model)
        min_score = model.min_score if min_score is None else min_score
        self.interface = self.describe(self.interface._replace(min_score=min_score))

    def describe(self, interface: Interface) -> Interface:
        """Makes MediaPipe keep to `min_score`.

        Its detector overwrites a stored threshold with its option's, which is 0 by default. But it
        does apply a calibration, and this one keeps the scores from `min_score` up as they are,
        and makes the others negative.
        """
        if not interface.min_score:
            return interface
        options = fbs.ScoreCalibrationOptions(
            score_transformation=fbs.INVERSE_LOGISTIC, default_score=np.float32(-1)
        )
        unit = fbs.ProcessUnit(options_type=fbs.SCORE_CALIBRATION_OPTIONS, options=options)
        file = fbs.AssociatedFile(name=CALIBRATION_FILE, type=fbs.TENSOR_AXIS_SCORE_CALIBRATION)
        scores = OUTPUTS["scores"] | fbs.TensorMetadata(
            process_units=[unit], associated_files=[file]
        )
        # For each class: a sigmoid's scale, slope and offset, and the lowest score that it takes.
        lines = "\n".join([f"1,1,0,{interface.min_score}"] * len(self.labels))
        return interface._replace(
            outputs=OUTPUTS | {"scores": scores}, files={CALIBRATION_FILE: lines}
        )

    def function(self) -> Function:
        network = super().function()

        def detect(image: Any) -> tuple[Any, ...]:
            regions, region_scores = network(image)
            boxes, classes, scores, count = suppress(regions[0], region_scores[0])
            y_first = tf.gather(boxes, [1, 0, 3, 2], axis=1)
            return y_first[None], classes[None], scores[None], tf.cast(count, tf.float32)[None]

        return detect

    def integer_function(self) -> Function:
        raise InputError(
            "Suppression has no integer form, so `quantization=full_integer` needs `raw_boxes`."
        )

    def keras_answers(self, images: np.ndarray) -> Answers:
        return list(self._keras.detect(images))

    def choose(self, split: Split, seed: int) -> np.ndarray:
        return split.choose(self.verification_images, seed)  # with at least one object

    def score(self, answers: Answers, split: Split, labels: Labels) -> Scores:
        answered = SimpleNamespace(
            labels=self.labels, resize_rule=self.resize_rule, detect=lambda _photos: answers
        )
        scores = evaluate(answered, split, labels)
        return Scores({"map50": scores.map50, "map": scores.map}, mistakes(scores))

    def compare(self, first: Answers, second: Answers) -> Difference:
        """Counts as confident the boxes that an app would show."""
        own = self.interface.min_score or CONFIDENT
        return compare_boxes(first, second, np.clip(own, LEAST_CONFIDENT, CONFIDENT))


def compare_boxes(first: Answers, second: Answers, confident: float = CONFIDENT) -> Difference:
    """Agreement is the fraction of each side's confident boxes that the other confirms."""
    confirmed, changed, distances = [], [], []
    for one, other in zip(first, second, strict=True):
        sides = (one, other), (other, one)
        confirmed += [x for a, b in sides for x in _confirmed(a, b, confident)]
        firm = [x for a, b in sides for x in _confirmed(_firm(a), b, confident)]
        changed.append(1 - np.mean(firm or 1))
        distances.append(abs(one.scores.max(initial=0) - other.scores.max(initial=0)))
    return Difference(float(np.mean(confirmed or 1)), np.array(changed), np.array(distances))


def _confirmed(own: Detections, other: Detections, confident: float) -> np.ndarray:
    """Returns whether `other` gives each confident box at half its score or more.

    The photo's best box counts however low its score, so that a weak model is checked too.
    """
    own = own.above(min(confident, own.scores.max(initial=0)))
    same = (own.classes[:, None] == other.classes) & (own.scores[:, None] <= 2 * other.scores)
    return (same & (iou(own.boxes[:, None], other.boxes) >= SAME_OBJECT)).any(1)


def _firm(found: Detections) -> Detections:
    """Returns the boxes that stand out from the weakest. Rounding may pick others for the rest."""
    return found.above(NEAR_TIE * found.scores.min(initial=CONFIDENT))


def mistakes(scores: DetectionScores) -> np.ndarray:
    """Counts each photo's false boxes and missed objects, at the best threshold."""
    least = scores.best_threshold.min_score
    outcomes = (scores.outcomes(index, least) for index in range(len(scores.objects)))
    return np.array([len(false.scores) + missed.sum() for _, false, missed in outcomes])
