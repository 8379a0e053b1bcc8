"""Converts a classifier, proves the result in LiteRT, and only then writes it."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import keras
import numpy as np

import nin_keras.models
from nin_keras.errors import InputError
from nin_keras.evaluation import KerasPredictor
from nin_keras.files import check_writable
from nin_keras.logs import get_logger
from tflite.changes import is_clear_loss, is_clearly_low
from tflite.converter import check_quantization, convert_function, inference
from tflite.export_result import ExportResult
from tflite.gate import DEFAULT_MODE, Candidate, mode_name, safer_mode, write_best
from tflite.graph.layer_errors import LayerError, worst_layers
from tflite.quantization import ACTIVATION_TYPES
from tflite.verification import DIAGNOSIS_IMAGES, LARGE_DROP, Verification, verify, verify_on_noise

if TYPE_CHECKING:
    from nin_keras.data import Dataset, Split

__all__ = ["ExportResult", "export"]

log = get_logger(__name__)

CALIBRATION_IMAGES = 200


def export(
    model: keras.Model,
    output: str | Path,
    dataset: "Dataset | None" = None,
    *,
    quantization: str | None = None,
    min_agreement: float | None = None,
    class_maps: bool = False,
    seed: int = 0,
    _ranked: np.ndarray | None = None,
    _max_latency_ms: float | None = None,
    _max_size_mb: float | None = None,
) -> ExportResult:
    """Writes a classifier as a verified TFLite file.

    Args:
        model: One of ours, or what `load_classifier` makes of any other.
        output: The file to write.
        dataset: Its training images calibrate and its validation images verify. With no training
            images, the validation images are divided between the two jobs.
        quantization: "int8", "dynamic", "float16", "int16x8" or "none". By default it is int8,
            unless that clearly harms the model. Then it is the first of dynamic, float16 and none
            that does not, and the file's input is float32.
        min_agreement: If the file picks the model's class for a smaller fraction of the images, it
            is not written and the result's `passed` is false. By default that happens if the
            fraction is clearly below 0.9.
        class_maps: Whether the file gives the class maps as a second output.
        seed: Chooses the images.
    """
    output = Path(output).expanduser()
    check_request(output, quantization, min_agreement, dataset is not None)
    classifier = nin_keras.models.load_classifier(model)
    function, reference = inference(classifier, class_maps), KerasPredictor(classifier)
    labels, rule = reference.labels, reference.resize_rule
    if dataset is not None:
        calibrate = (quantization or DEFAULT_MODE) in ACTIVATION_TYPES
        training, validation = _divide(dataset, calibrate, seed)
    culprits: list[LayerError] = []

    def cause(content: bytes) -> str:
        if quantization == "none":
            return ""
        some = validation.sample(min(DIAGNOSIS_IMAGES, len(validation)), seed)
        images = [rule.apply(some.image(index)) for index in range(len(some))]
        exact = convert_function(function, labels, rule, "none")
        culprits.extend(worst_layers(content, exact, images))
        layers = ", ".join(f"{culprit.layer} ({culprit.error:.1%})" for culprit in culprits)
        return f"The layers that add the most error: {layers}." if culprits else ""

    def convert(mode: str) -> Candidate[Verification]:
        log.info("Converting to TFLite (%s)", mode)
        calibration = None if dataset is None else map(training.image, range(len(training)))
        content = convert_function(function, labels, rule, mode, calibration)
        if dataset is None:
            scores = verify_on_noise(content, reference, seed)
        else:
            # The trainer has Keras's answers for its validation images already.
            known = _ranked if validation is dataset.validation else None
            scores = verify(content, reference, validation, dataset.labels, seed=seed, known=known)
        return Candidate(
            content=content,
            quantization=mode,
            scores=scores,
            agreement=scores.agreement,
            broken=is_clearly_low(scores.changes.changed, scores.images),
            disagreement=(
                f"The {mode_name(mode)} file agrees with Keras on only "
                f"{scores.agreement or 0:.1%} of the images"
            ),
            loss=_loss(scores, mode),
            cause=partial(cause, content),
            remedy=safer_mode(mode),
            other_warnings=scores.warnings,
        )

    budget = _max_latency_ms, _max_size_mb
    file, scores = write_best(convert, output, quantization, min_agreement, *budget)
    return ExportResult(**file, verification=scores, worst_layers=tuple(culprits))


def check_request(
    output: Path, quantization: str | None, min_agreement: float | None, has_data: bool
) -> None:
    """Refuses, before any work, an export that could not finish."""
    check_quantization(quantization or DEFAULT_MODE, has_data, "dataset")
    if min_agreement is not None and not 0 <= min_agreement <= 1:
        raise InputError(f"`min_agreement` is a fraction from 0 to 1. Received {min_agreement}.")
    if min_agreement is not None and not has_data:
        raise InputError("`min_agreement` needs photos to measure agreement on. Give `dataset`.")
    if output.is_dir() or output.suffix.lower() != ".tflite":
        raise InputError(f"`output` must name a file that ends in .tflite. Received {output}.")
    check_writable("output", output, output.parent)


def _divide(dataset: "Dataset", calibrate: bool, seed: int) -> tuple["Split", "Split"]:
    """Images to calibrate on, and other images to score."""
    train, validation = dataset.train, dataset.validation
    if len(train) and len(validation):
        return train.sample(min(CALIBRATION_IMAGES, len(train)), seed), validation
    whole = train if len(train) else validation
    if calibrate and len(whole) < 2:
        raise InputError(
            "`dataset` needs at least two photos, one to calibrate on and one to verify with. "
            "A few hundred are best."
        )
    count = min(CALIBRATION_IMAGES, len(whole) // 2) if calibrate else 0
    if count:
        log.info("Calibrating on %d of the %d images, verifying on others", count, len(whole))
    order = np.random.default_rng(seed).permutation(len(whole))
    return whole.take(order[:count]), whole.take(order[count:])


def _loss(scores: Verification, mode: str) -> str:
    _, worse, better = scores.changes
    if worse - better <= LARGE_DROP * scores.images or not is_clear_loss(worse, better):
        return ""
    return (
        f"Conversion to {mode_name(mode)} cut top-1 from {scores.keras_top1:.1%} to "
        f"{scores.top1:.1%}."
    )
