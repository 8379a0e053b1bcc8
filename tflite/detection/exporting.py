"""Converts a detector, proves the result in LiteRT, and only then writes it."""

import logging
from collections.abc import Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from nin_keras.detection.boxes import Detections, iou
from nin_keras.detection.data.dataset import DetectionDataset, DetectionSplit
from nin_keras.detection.networks import Detector
from nin_keras.detection.predictors import KerasDetector
from nin_keras.detection.scoring import DetectionScores, evaluate, score
from nin_keras.labels import Labels
from nin_keras.resizing import phone_resize, resize
from tflite.detection.converter import convert_detector
from tflite.detection.runtime import TFLiteDetector
from tflite.gate import LOW_AGREEMENT, Findings, write_if_agreed
from tflite.half_precision import half_precision_warnings, if_supported
from tflite.verification import DIAGNOSIS_IMAGES

logger = logging.getLogger(__name__)

CALIBRATION_IMAGES = 100
MOST_IMAGES = 1000
LARGE_DROP = 0.03
LARGE_FP16_DROP = 0.02
SAME_OBJECT = 0.5
CONFIDENT = 0.5


def export_detector(
    model: Detector,
    output: Path,
    dataset: DetectionDataset,
    known: DetectionScores | None = None,
    *,
    quantization: str | None,
    min_agreement: float | None,
    seed: int,
) -> dict[str, Any]:
    """Gives the "tflite" part of metrics.json. `known` is the model's own validation result."""
    quantization = quantization or "int8"
    logger.info("Converting to TFLite (%s) and verifying.", quantization)
    calibration = dataset.train.sample(CALIBRATION_IMAGES, seed).photos()
    content = convert_detector(model, quantization, calibration)
    chosen = dataset.validation.choose(MOST_IMAGES, seed)
    data = dataset.validation.take(chosen)
    file = evaluate(TFLiteDetector(content), data, dataset.labels)
    on_phone = evaluate(TFLiteDetector(content, phone_resize), data, dataset.labels)
    if known:
        keras = score([known.detections[index] for index in chosen], file.objects, model.labels)
    else:
        keras = evaluate(KerasDetector(model), data, dataset.labels)
    agreed = agreement(keras.detections, file.detections)
    half, warnings = _in_fp16(content, model.image_size, data, dataset.labels, file)
    if file.map50 - on_phone.map50 > LARGE_DROP:
        warnings.append(
            f"mAP falls from {file.map50:.3f} to {on_phone.map50:.3f} with MediaPipe's resize. In "
            f"the app, scale the photo smoothly to {model.image_size} px each way first."
        )
    losses = []
    if keras.map50 - file.map50 > LARGE_DROP:
        losses.append(f"Conversion cut mAP from {keras.map50:.3f} to {file.map50:.3f}.")
    low = f"Keras and TFLite agree on only {agreed:.1%} of the boxes"
    advice = "Try `quantization=float16`." * (quantization not in ("float16", "none"))
    findings = Findings(agreed, low, losses, lambda: advice, warnings)
    written = write_if_agreed(content, output, quantization, findings, min_agreement)
    return {
        **written,
        "path": str(output),
        "warnings": list(written["warnings"]),
        "images": len(data),
        "map50": file.map50,
        "map": file.map,
        "keras_map50": keras.map50,
        "keras_map": keras.map,
        "phone_resize_map50": on_phone.map50,
        "agreement": agreed,
        **half,
    }


def _in_fp16(
    content: bytes, size: int, data: DetectionSplit, labels: Labels, normal: DetectionScores
) -> tuple[dict[str, float | None], list[str]]:
    """The file's scores in FP16, and any warning."""
    agreed, map50, dropped = None, None, False
    if detector := if_supported(lambda: TFLiteDetector(content, fp16=True)):
        half = evaluate(detector, data, labels)
        agreed, map50 = agreement(normal.detections, half.detections), half.map50
        dropped = normal.map50 - map50 > LARGE_FP16_DROP or agreed < LOW_AGREEMENT
    images = [resize(photo, size, size) for photo in islice(data.photos(), DIAGNOSIS_IMAGES)]
    warnings = half_precision_warnings(content, agreed, dropped, images)
    return {"fp16_agreement": agreed, "fp16_map50": map50}, warnings


def agreement(first: Sequence[Detections], second: Sequence[Detections]) -> float:
    """The fraction of each model's confident boxes that the other gives at half the score or more.

    Each photo's best box counts however low its score, so that a weak model is checked too.
    """
    confirmed = []
    for own, other in zip([*first, *second], [*second, *first], strict=True):
        own = own.above(min(CONFIDENT, own.scores.max(initial=0)))
        same = (own.classes[:, None] == other.classes) & (own.scores[:, None] <= 2 * other.scores)
        confirmed.append((same & (iou(own.boxes[:, None], other.boxes) >= SAME_OBJECT)).any(1))
    everything = np.concatenate(confirmed)
    return float(everything.mean()) if len(everything) else 1.0
