"""Runs a TFLite file beside the model that it came from, on the same images."""

import heapq
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from operator import itemgetter
from typing import TYPE_CHECKING

import numpy as np

from nin_keras.errors import InputError
from nin_keras.evaluation import rank
from nin_keras.evaluation.class_order import class_order_warning, unnamed_outputs_warning
from nin_keras.evaluation.ensemble import sums_to_one
from nin_keras.evaluation.scoring import MULTI_LABEL_WARNING, true_classes
from nin_keras.labels import Labels
from nin_keras.logs import get_logger
from nin_keras.predictor import Predictor
from nin_keras.progress import progress
from nin_keras.resizing import phone_resize
from tflite.changes import IMAGES_LOST_BY_CHANCE, Changes, near_ties
from tflite.half_precision import half_precision_warnings, if_supported
from tflite.runtime import TFLitePredictor

if TYPE_CHECKING:
    from nin_keras.data import Split

__all__ = ["Verification", "is_large_drop", "verify", "verify_on_noise"]

log = get_logger(__name__)

# 5,000 images measure an agreement of 98% to within 0.2 points (one standard error).
MOST_IMAGES = 5000
MOST_SECONDS = 120.0
BATCH_SIZE = 32
NOISE_IMAGES = 16
DIAGNOSIS_IMAGES = 16
LARGE_DROP = 0.02
# Of an image's most changed score, on average. FP16's rounding alone gives about 0.01 in int8.
LARGE_SCORE_CHANGE = 0.1


@dataclass(frozen=True)
class Verification:
    """Scores are fractions. Accuracies are None when the data's classes are not the model's."""

    images: int = 0
    """How many were scored."""
    available_images: int = 0
    agreement: float | None = None
    """How often the file and the reference put the same class first."""
    top1: float | None = None
    top5: float | None = None
    keras_top1: float | None = None
    keras_top5: float | None = None
    phone_resize_top1: float | None = None
    """The file's top-1 when the whole photo is stretched to the input, as MediaPipe does it."""
    fp16_agreement: float | None = None
    """How often the file puts the same class first in FP16 as in normal arithmetic."""
    warnings: tuple[str, ...] = ()
    """About all but the file's distance from its reference, which the caller judges."""
    changes: Changes = field(default_factory=Changes)
    classes: int = 0
    """The model's, not counting `unknown`."""
    stretch: bool = False
    """Whether the model's own resize is MediaPipe's, so that `top1` is `phone_resize_top1`."""


def verify(
    content: bytes,
    reference: Predictor,
    split: "Split",
    data_labels: Labels,
    *,
    seed: int = 0,
    known: np.ndarray | None = None,
    most_images: int = MOST_IMAGES,
    most_seconds: float = MOST_SECONDS,
) -> Verification:
    """Scores a file and its reference on `split`, or on a random part when it reaches a limit.

    `known` is the reference's ranking of each image's classes, if it has been run already.
    """
    if not len(split):
        raise InputError("There are no images to verify on. Give `dataset` some validation images.")
    file, second_copy = TFLitePredictor(content), TFLitePredictor(content)
    rule, half = reference.resize_rule, _HalfPrecision(content)
    targets = _targets(split, data_labels, reference.labels)
    order = np.random.default_rng(seed).permutation(len(split))[:most_images]

    def views(index: int) -> tuple[np.ndarray, np.ndarray]:
        image = split.image(index)
        if rule.stretch:
            return (view := rule.apply(image)), view
        if image.shape[:2] == (rule.height, rule.width):
            return rule.apply(image), image
        return rule.apply(image), phone_resize(image, rule.height, rule.width)

    batches, multi_label = [], False
    deadline = time.monotonic() + most_seconds
    with ThreadPoolExecutor(4) as pool, progress(None, "Verifying", total=len(order)) as bar:
        for start in range(0, len(order), BATCH_SIZE):
            indices = order[start : start + BATCH_SIZE].tolist()
            ours, stretched = map(np.stack, zip(*pool.map(views, indices), strict=True))
            same = targets is None or np.array_equal(ours, stretched)
            other = None if same else pool.submit(second_copy, stretched)
            expected = rank(_finite(reference, ours))[0] if known is None else known[indices]
            probabilities = file(ours)
            half.compare(ours, probabilities)
            multi_label |= bool(np.isfinite(probabilities).all()) and not sums_to_one(probabilities)
            found = _ranked(probabilities)
            if (firm := found[:, 0] != expected[:, 0]).any():
                firm[firm] = ~near_ties(_finite(reference, ours[firm]), probabilities[firm])
            batches.append((expected, found, _ranked(other.result()) if other else found, firm))
            bar.update(len(ours))
            if time.monotonic() > deadline:
                break

    expected, found, on_phone, firm = map(np.concatenate, zip(*batches, strict=True))
    truth = None if targets is None else targets[order[: len(found)]]
    hits = [] if truth is None else [ranked[:, 0] == truth for ranked in (expected, found)]

    def accuracy(ranked: np.ndarray) -> float | None:
        return None if truth is None else float((ranked == truth[:, None]).any(axis=1).mean())

    scores = Verification(
        images=len(found),
        available_images=len(split),
        agreement=float((found[:, 0] == expected[:, 0]).mean()),
        top1=accuracy(found[:, :1]),
        top5=accuracy(found),
        keras_top1=accuracy(expected[:, :1]),
        keras_top5=accuracy(expected),
        phone_resize_top1=accuracy(on_phone[:, :1]),
        fp16_agreement=half.agreement,
        changes=Changes(int(firm.sum()), *(int(right[firm].sum()) for right in hits)),
        classes=len(reference.labels.known()),
        stretch=rule.stretch,
    )
    warnings = half.warnings()
    if is_large_drop(scores.top1, scores.phone_resize_top1, scores.images):
        warnings.append(
            f"Top-1 falls from {scores.top1:.1%} to {scores.phone_resize_top1:.1%} when a "
            "phone library stretches the whole photo, because this model expects its centre. In "
            f"the app, cut out the centre and scale it smoothly to {rule.width}×{rule.height} "
            "first, as the cropping snippet in docs/phones.md does."
        )
    if truth is not None:
        misordered = class_order_warning(data_labels, reference.labels, truth, expected[:, 0])
        warnings += filter(None, [MULTI_LABEL_WARNING * multi_label, misordered])
    return replace(scores, warnings=tuple(warnings))


def verify_on_noise(content: bytes, reference: Predictor, seed: int) -> Verification:
    """With no photos, noise at least shows that the file runs and computes the same function."""
    rule, half = reference.resize_rule, _HalfPrecision(content)
    shape = (NOISE_IMAGES, rule.height, rule.width, 3)
    noise = np.random.default_rng(seed).integers(0, 256, shape, np.uint8)
    found = TFLitePredictor(content)(noise)
    half.compare(noise, found)
    unverified = (
        "The file was not verified on photos: give `dataset` for that. On random pixels its "
        f"probabilities are within {np.abs(found - reference(noise)).max():.1g} of Keras's."
    )
    warnings = [unverified, *half.warnings(), unnamed_outputs_warning(reference.labels)]
    return Verification(fp16_agreement=half.agreement, warnings=tuple(filter(None, warnings)))


def is_large_drop(before: float | None, after: float | None, images: int) -> bool:
    if before is None or after is None:
        return False
    return round((before - after) * images) > max(LARGE_DROP * images, IMAGES_LOST_BY_CHANCE)


class _HalfPrecision:
    """Runs a classifier's file in FP16, and compares that with its normal answers."""

    def __init__(self, content: bytes) -> None:
        self._content = content
        self._predictor = if_supported(lambda: TFLitePredictor(content, _fp16=True))
        self._same: list[bool] = []
        self._ties = 0
        self._changes: list[float] = []
        self._worst: list[tuple[float, np.ndarray]] = []

    def compare(self, images: np.ndarray, expected: np.ndarray) -> None:
        if not self._predictor:
            return
        found = self._predictor(images)
        changes = np.nan_to_num(np.abs(found - expected).max(1), nan=np.inf, posinf=np.inf)
        same = np.isfinite(changes) & (found.argmax(1) == expected.argmax(1))
        self._same += list(same)
        self._ties += int(near_ties(expected, found)[~same].sum())
        self._changes += list(changes)
        both = [*self._worst, *zip(changes, map(np.copy, images), strict=True)]
        self._worst = heapq.nlargest(DIAGNOSIS_IMAGES, both, key=itemgetter(0))

    @property
    def agreement(self) -> float | None:
        return float(np.mean(self._same)) if self._same else None

    def warnings(self) -> list[str]:
        moved = sum(self._changes) > LARGE_SCORE_CHANGE * len(self._changes)
        firm = (sum(self._same) + self._ties) / len(self._same) if self._same else None
        dropped = moved or is_large_drop(1, firm, len(self._same))
        images = [image for _, image in self._worst]
        return half_precision_warnings(self._content, self.agreement, dropped, images)


def _ranked(probabilities: np.ndarray) -> np.ndarray:
    """A row with NaN gets no class, or it would pass for class 0."""
    return np.where(np.isfinite(probabilities).all(1, keepdims=True), rank(probabilities)[0], -1)


def _finite(reference: Predictor, images: np.ndarray) -> np.ndarray:
    probabilities = reference(images)
    if not np.isfinite(probabilities).all():
        raise InputError(
            "The Keras model gives NaN. Its training diverged: train it again, with a lower "
            "learning rate."
        )
    return probabilities


def _targets(split: "Split", data_labels: Labels, model_labels: Labels) -> np.ndarray | None:
    """Each image's class as the model numbers it, if the model has all these classes."""
    try:
        return true_classes(split, data_labels, model_labels)
    except InputError as error:
        log.info("Measuring agreement but not accuracy. %s", error)
        return None
