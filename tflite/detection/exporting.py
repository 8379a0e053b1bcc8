"""Converts a detector, proves the result in LiteRT, and only then writes it."""

from collections.abc import Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from nin_keras.data import Dataset, Split
from nin_keras.detection.boxes import Detections, iou
from nin_keras.detection.networks import Detector
from nin_keras.detection.predictors import KerasDetector
from nin_keras.detection.scoring import DetectionScores, evaluate, score
from nin_keras.labels import Labels
from nin_keras.logs import get_logger
from nin_keras.resizing import ResizeRule, resize
from tflite.changes import NEAR_TIE, is_clear_loss, is_clearly_low
from tflite.detection.converter import convert_detector
from tflite.detection.runtime import TFLiteDetector
from tflite.gate import Candidate, mode_name, safer_mode, write_best
from tflite.half_precision import half_precision_warnings, if_supported
from tflite.verification import DIAGNOSIS_IMAGES

log = get_logger(__name__)

CALIBRATION_IMAGES = 100
MOST_IMAGES = 1000
LARGE_DROP = 0.03
LARGE_FP16_DROP = 0.02
SAME_OBJECT = 0.5
CONFIDENT = 0.5


def export_detector(
    model: Detector,
    output: Path,
    dataset: Dataset,
    known: DetectionScores | None = None,
    *,
    quantization: str | None,
    min_agreement: float | None,
    seed: int,
) -> dict[str, Any]:
    """Gives the "tflite" part of metrics.json. `known` is the model's own validation result."""
    chosen = dataset.validation.choose(MOST_IMAGES, seed)
    data = dataset.validation.take(chosen)
    if known:
        found = [known.detections[index] for index in chosen]
        keras = score(found, [known.objects[index] for index in chosen], model.labels)
    else:
        keras = evaluate(KerasDetector(model), data, dataset.labels)

    def convert(mode: str) -> Candidate[dict[str, Any]]:
        log.info("Converting to TFLite (%s) and verifying.", mode)
        calibration = dataset.train.sample(CALIBRATION_IMAGES, seed).photos()
        content, name = convert_detector(model, mode, calibration), mode_name(mode)
        file = evaluate(TFLiteDetector(content), data, dataset.labels)
        phone = TFLiteDetector(content)
        phone.resize_rule = ResizeRule(model.image_size, model.image_size, stretch=True)
        on_phone = evaluate(phone, data, dataset.labels)
        agreed = agreement(keras.detections, file.detections)
        half, warnings = _in_fp16(content, model.image_size, data, dataset.labels, file)
        if _loses(file, on_phone, LARGE_DROP):
            warnings.append(
                f"mAP falls from {file.map50:.3f} to {on_phone.map50:.3f} with MediaPipe's resize. "
                f"In the app, scale the photo smoothly to {model.image_size} px each way first."
            )
        loss = f"Conversion to {name} cut mAP from {keras.map50:.3f} to {file.map50:.3f}."
        scores = {
            "images": len(data),
            "map50": file.map50,
            "map": file.map,
            "keras_map50": keras.map50,
            "keras_map": keras.map,
            "phone_resize_map50": on_phone.map50,
            "agreement": agreed,
        }
        return Candidate(
            content=content,
            quantization=mode,
            scores=scores | half,
            agreement=agreed,
            broken=is_broken(keras.detections, file.detections),
            disagreement=f"Keras and the {name} file agree on only {agreed:.1%} of the boxes",
            loss=loss if _loses(keras, file, LARGE_DROP) else "",
            remedy=safer_mode(mode),
            other_warnings=warnings,
        )

    written, scores = write_best(convert, output, quantization, min_agreement)
    return {**written, "path": str(output), "warnings": list(written["warnings"]), **scores}


def _in_fp16(
    content: bytes, size: int, data: Split, labels: Labels, normal: DetectionScores
) -> tuple[dict[str, float | None], list[str]]:
    """The file's scores in FP16, and any warning."""
    agreed, map50, dropped = None, None, False
    if detector := if_supported(lambda: TFLiteDetector(content, _fp16=True)):
        half = evaluate(detector, data, labels)
        agreed, map50 = agreement(normal.detections, half.detections), half.map50
        broken = is_broken(normal.detections, half.detections)
        dropped = broken or _loses(normal, half, LARGE_FP16_DROP)
    images = [resize(photo, size, size) for photo in islice(data.photos(), DIAGNOSIS_IMAGES)]
    warnings = half_precision_warnings(content, agreed, dropped, images)
    return {"fp16_agreement": agreed, "fp16_map50": map50}, warnings


def _loses(before: DetectionScores, after: DetectionScores, drop: float) -> bool:
    """Whether mAP fell by more than `drop`, and more photos got worse than chance explains."""
    added = mistakes(after) - mistakes(before)
    is_clear = is_clear_loss(int((added > 0).sum()), int((added < 0).sum()))
    return is_clear and before.map50 - after.map50 > drop


def is_broken(first: Sequence[Detections], second: Sequence[Detections]) -> bool:
    """Whether agreement is clearly low, near ties aside. Each photo counts once."""
    changed = 0.0
    for one, other in zip(first, second, strict=True):
        firm = np.concatenate([_confirmed(_firm(one), other), _confirmed(_firm(other), one)])
        changed += 1 - firm.mean() if len(firm) else 0
    return is_clearly_low(round(changed), len(first))


def agreement(first: Sequence[Detections], second: Sequence[Detections]) -> float:
    """The fraction of each model's confident boxes that the other gives at half the score or more.

    Each photo's best box counts however low its score, so that a weak model is checked too.
    """
    everything = np.concatenate(list(map(_confirmed, [*first, *second], [*second, *first])))
    return float(everything.mean()) if len(everything) else 1.0


def _confirmed(own: Detections, other: Detections) -> np.ndarray:
    own = own.above(min(CONFIDENT, own.scores.max(initial=0)))
    same = (own.classes[:, None] == other.classes) & (own.scores[:, None] <= 2 * other.scores)
    return (same & (iou(own.boxes[:, None], other.boxes) >= SAME_OBJECT)).any(1)


def _firm(found: Detections) -> Detections:
    """The boxes that stand out from the photo's weakest. Rounding may pick others for the rest."""
    return found.above(NEAR_TIE * found.scores.min(initial=CONFIDENT))


def mistakes(scores: DetectionScores) -> np.ndarray:
    """Counts each photo's false boxes and missed objects, at the best threshold."""
    least = scores.best_threshold.min_score
    outcomes = (scores.outcomes(index, least) for index in range(len(scores.objects)))
    return np.array([len(false.scores) + missed.sum() for _, false, missed in outcomes])
