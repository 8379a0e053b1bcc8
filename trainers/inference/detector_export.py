"""Exports a saved detector."""

import logging
from argparse import Namespace
from collections.abc import Mapping
from typing import Any

from nin_keras.detection import libraries
from nin_keras.detection.data.load_detection_dataset import load_detection_dataset
from nin_keras.detection.networks import Detector
from nin_keras.errors import InputError
from nin_keras.models.model_file import load_model
from tflite.detection.exporting import export_detector
from tflite.exporting import check_request
from trainers.inference.paths import check_model_file, is_tflite
from trainers.runs.leakage import leakage_warning
from trainers.runs.results import fp16_scores
from trainers.tasks.detection.outputs import phone_scores

log = logging.getLogger(__name__)


def export_file(flags: Namespace) -> dict[str, Any]:
    libraries.require_extra()
    check_request(flags.output, flags.quantization, flags.min_agreement, has_data=True)
    path, *others = flags.model
    if others:
        raise InputError(f"This command takes one `model`, and received {len(flags.model)}.")
    check_model_file(path)
    if is_tflite(path) or not isinstance(model := load_model(path), Detector):
        raise InputError(
            f"`model={path}` is not the .keras file of a default detector. R-CNN has no TFLite "
            "file, and `python -m trainers.export` is for classifiers."
        )
    dataset = load_detection_dataset(flags.data, flags.validation_fraction, flags.seed)
    if not len(dataset.train):
        raise InputError(
            f"`data={flags.data}` has no training photos to calibrate on. Give the data that the "
            "detector was trained on."
        )
    if leak := leakage_warning(path, flags.data, dataset, load_detection_dataset):
        log.warning(leak)
    options = {name: getattr(flags, name) for name in ("quantization", "min_agreement", "seed")}
    return export_detector(model, flags.output, dataset, **options)


def summary(phone: Mapping[str, Any]) -> str:
    return "\n".join(
        [
            f"Keras:        mAP {phone['keras_map50']:.3f} at 0.5 on {phone['images']:,} images",
            phone_scores(phone),
            *fp16_scores(phone),
            f"{'Wrote' if phone['passed'] else 'Did not write'} {phone['path']}.",
        ]
    )
