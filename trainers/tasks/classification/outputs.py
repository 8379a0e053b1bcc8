"""The end of a classifier's run: the model files, their scores and the report."""

import logging
import shlex
from collections.abc import Mapping
from functools import partial
from typing import Any

from nin_keras import Classifier
from nin_keras.data import Dataset
from nin_keras.errors import InputError
from nin_keras.evaluation import KerasPredictor, evaluate
from tflite.exporting import export
from trainers.report import write_report
from trainers.runs.folder import RunFolder
from trainers.runs.options import TrainingOptions
from trainers.runs.results import (
    FinishedRun,
    check_finished_file,
    describe_data,
    phone_costs,
    save_model,
    write_results,
)

log = logging.getLogger(__name__)


class FinishedClassifier(FinishedRun):
    def scores(self) -> str:
        keras, phone = self.metrics["keras"], self.metrics["tflite"]
        return (
            f"Keras:        top-1 {keras['top1']:.1%}, top-5 {keras['top5']:.1%} "
            f"on {keras['images']:,} validation images\n"
            f"TFLite:       top-1 {phone['top1']:.1%}, agreement {phone['agreement']:.1%} "
            f"on {phone['images']:,}; {phone_costs(phone)}"
        )


def write_outputs(
    folder: RunFolder,
    model: Classifier,
    dataset: Dataset,
    options: TrainingOptions,
    facts: Mapping[str, Any],
) -> dict[str, Any]:
    """Writes everything but the checkpoints and logs, and returns the contents of metrics.json."""
    save_model(folder, model, model.labels, facts["steps"])
    evaluation = evaluate(KerasPredictor(model), dataset.validation, dataset.labels)
    log.info("Exporting to TFLite and verifying.")
    exported = export(
        model,
        folder.path / "model.tflite",
        dataset,
        quantization=options.quantization,
        min_agreement=options.min_agreement,
        seed=options.seed,
        _ranked=evaluation.ranked,
    )
    metrics = {
        **facts,
        "data": describe_data(dataset, options.data, options.validation_fraction),
        "parameters": model.count_params(),
        "keras": evaluation.to_json(),
        "tflite": exported.to_json(),
    }
    report = partial(write_report, model=model, split=dataset.validation, evaluation=evaluation)
    return write_results(folder, metrics, report)


def finished_metrics(
    folder: RunFolder, steps: int, options: TrainingOptions
) -> dict[str, Any] | None:
    """The contents of metrics.json, if the run has nothing left to do."""
    if not (metrics := folder.finished(steps)):
        return None
    phone = metrics["tflite"]
    if phone["quantization"] != options.quantization:
        flags = {
            "model": folder.path / "model.keras",
            "data": options.data,
            "validation_fraction": options.validation_fraction,
            "seed": options.seed,
            "quantization": options.quantization,
            "output": folder.path / f"{options.quantization}.tflite",
        }
        raise InputError(
            f"The run in {folder.path} is finished, with `quantization={phone['quantization']}`. "
            "For another file, use:\npython -m trainers.export "
            + shlex.join(f"--{name}={value}" for name, value in flags.items())
        )
    check_finished_file(folder, phone, options.min_agreement)
    return metrics
