"""Converts a model, proves the result in LiteRT, and only then writes it."""

from pathlib import Path

import keras
import numpy as np

from nin_keras.data import Dataset, Split
from nin_keras.errors import InputError
from nin_keras.files import check_writable
from nin_keras.logs import get_logger
from tflite.classification.exporting import ClassifierExport
from tflite.export_result import ExportResult
from tflite.gate import Candidate, Gate
from tflite.layer_errors import LayerError, worst_layers
from tflite.lowering import check_quantization
from tflite.quantization import ACTIVATION_TYPES, FULL_INTEGER
from tflite.task import Answers, ExportTask
from tflite.verification import DIAGNOSIS_IMAGES, verify, verify_on_noise

__all__ = ["ExportResult", "export", "export_task"]

log = get_logger(__name__)

FALLBACKS = ("dynamic", "float16", "none")
SAFER_MODES = {
    FULL_INTEGER: "int8",
    "int8": "dynamic",
    "dynamic": "float16",
    "int16x8": "float16",
    "float16": "none",
}


def export(
    model: keras.Model,
    output: str | Path,
    dataset: Dataset | None = None,
    *,
    quantization: str | None = None,
    min_agreement: float | None = None,
    class_maps: bool = False,
    seed: int = 0,
) -> ExportResult:
    """Writes a classifier as a verified TFLite file.

    Args:
        model: One of ours, or what `load_classifier` makes of any other.
        output: The file to write.
        dataset: Its training images calibrate and its validation images verify. With no training
            images, the validation images are divided between the two jobs.
        quantization: "int8", "full_integer", "dynamic", "float16", "int16x8" or "none". By default
            it is int8, unless that clearly harms the model. Then it is the first of dynamic,
            float16 and none that does not, and the file's input is float32. DINOv2 starts at
            dynamic.
        min_agreement: If the file picks the model's class for a smaller fraction of the images, it
            is not written and the result's `passed` is false. By default that happens if the
            fraction is clearly below 0.9.
        class_maps: Whether the file gives the class maps as a second output.
        seed: Chooses the images.
    """
    check_request(Path(output).expanduser(), quantization, min_agreement, dataset is not None)
    task = ClassifierExport(model, class_maps)
    return export_task(
        task, output, dataset, quantization=quantization, min_agreement=min_agreement, seed=seed
    )


def export_task(
    task: ExportTask,
    output: str | Path,
    dataset: Dataset | None = None,
    *,
    quantization: str | None = None,
    min_agreement: float | None = None,
    seed: int = 0,
    known: Answers | None = None,
    max_latency_ms: float | None = None,
    max_size_mb: float | None = None,
    max_ram_kb: float | None = None,
) -> ExportResult:
    """Like `export`, for a model of any task.

    Args:
        known: The model's answers for the validation images, if it has been run on them already.
        max_latency_ms, max_size_mb, max_ram_kb: The budget, as `Gate` applies it.
    """
    output, mode = Path(output).expanduser(), quantization or task.default_mode
    check_request(output, mode, min_agreement, dataset is not None)
    if dataset is not None:
        task = task.for_labels(dataset.labels)
        count = task.calibration_images if mode in ACTIVATION_TYPES else 0
        calibration, validation = _divide(dataset, count, seed)
        known = known if validation is dataset.validation else None
        calibration = calibration.with_detail(task.resize_rule)
        validation = validation.with_detail(task.resize_rule)

    def candidate(mode: str) -> Candidate:
        log.info("Converting to TFLite (%s) and verifying.", mode)
        if dataset is None:
            content = task.convert(mode)
            return Candidate(content, mode, verify_on_noise(content, task, seed))
        content = task.convert(mode, map(calibration.image, range(len(calibration))))
        found = verify(content, task, validation, dataset.labels, seed=seed, known=known)
        return Candidate(content, mode, found)

    def diagnose() -> list[LayerError]:
        some = validation.sample(DIAGNOSIS_IMAGES, seed)
        images = [task.resize_rule.apply(some.image(index)) for index in range(len(some))]
        return worst_layers(first.content, task.convert("none"), images)

    first, gate = candidate(mode), Gate(min_agreement, max_latency_ms, max_size_mb, max_ram_kb)
    if mode == "none":
        return gate.write_best(output, first)
    safer = FALLBACKS[FALLBACKS.index(mode) + 1 :] if mode in FALLBACKS else FALLBACKS
    fallbacks = None if quantization else map(candidate, safer)
    remedy = f"Try `quantization={SAFER_MODES[mode]}`."
    return gate.write_best(output, first, fallbacks, remedy, diagnose)


def check_request(
    output: Path, quantization: str | None, min_agreement: float | None, has_data: bool
) -> None:
    """Refuses, before any work, an export that could not finish."""
    if quantization:  # the default one depends on the model
        check_quantization(quantization, has_data, "dataset")
    if min_agreement is not None and not 0 <= min_agreement <= 1:
        raise InputError(f"`min_agreement` is a fraction from 0 to 1. Received {min_agreement}.")
    if min_agreement is not None and not has_data:
        raise InputError("`min_agreement` needs photos to measure agreement on. Give `dataset`.")
    if output.is_dir() or output.suffix.lower() != ".tflite":
        raise InputError(f"`output` must name a file that ends in .tflite. Received {output}.")
    check_writable("output", output, output.parent)


def _divide(dataset: Dataset, count: int, seed: int) -> tuple[Split, Split]:
    """Returns up to `count` images to calibrate on, and other images to score."""
    train, validation = dataset.train, dataset.validation
    if len(train) and len(validation):
        return train.sample(count, seed), validation
    whole = train if len(train) else validation
    if count and len(whole) < 2:
        raise InputError(
            "`dataset` needs at least two photos, one to calibrate on and one to verify with. "
            "A few hundred are best."
        )
    if count := min(count, len(whole) // 2):
        log.info("Calibrating on %d of the %d images, verifying on others", count, len(whole))
    order = np.random.default_rng(seed).permutation(len(whole))
    return whole.take(order[:count]), whole.take(order[count:])
