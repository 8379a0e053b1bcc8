"""The end of a detector's run: the model files, their scores and the report."""

import logging
from collections.abc import Mapping
from functools import partial
from typing import Any

from nin_keras.detection.data.dataset import DetectionDataset
from nin_keras.detection.networks import Detector, RegionClassifier
from nin_keras.detection.predictors import RCNN, KerasDetector
from nin_keras.detection.scoring import evaluate
from tflite.detection.exporting import export_detector
from trainers.inference.detection_scores import score_table
from trainers.report.detector_page import write_detector_report
from trainers.runs.plan import Plan
from trainers.runs.results import (
    FinishedRun,
    check_finished_file,
    describe_data,
    phone_costs,
    save_model,
    write_results,
)
from trainers.runs.run import Run

log = logging.getLogger(__name__)


def phone_scores(phone: Mapping[str, Any]) -> str:
    return (
        f"TFLite:       mAP {phone['map50']:.3f} at 0.5, "
        f"agreement {phone['agreement']:.1%}; {phone_costs(phone)}"
    )


class FinishedDetector(FinishedRun):
    def scores(self) -> str:
        lines = [score_table(self.metrics["keras"])]
        if phone := self.metrics["tflite"]:
            lines.append(phone_scores(phone))
        return "\n".join(lines)


def write_outputs(
    run: Run,
    model: Detector | RegionClassifier,
    dataset: DetectionDataset,
    facts: Mapping[str, Any],
) -> dict[str, Any]:
    """Writes everything but the checkpoints and logs, and returns the contents of metrics.json."""
    options, folder = run.options, run.folder.path
    save_model(run.folder, model, dataset.labels, facts["steps"])
    log.info("Scoring the validation images.")
    predictor = KerasDetector(model) if isinstance(model, Detector) else RCNN([model])
    scores = evaluate(predictor, dataset.validation, dataset.labels)
    phone = None
    if isinstance(model, Detector):
        phone = export_detector(
            model,
            folder / "model.tflite",
            dataset,
            scores,
            quantization=options.quantization,
            min_agreement=options.min_agreement,
            seed=options.seed,
        )
    data = describe_data(dataset, options.data, options.validation_fraction)
    metrics = {
        **facts,
        "data": data | {"warnings": list(dataset.warnings)},
        "parameters": model.count_params(),
        "keras": scores.to_json(),
        "tflite": phone,
    }
    report = partial(write_detector_report, split=dataset.validation.split, scores=scores)
    return write_results(run.folder, metrics, report)


def finished_metrics(run: Run, plan: Plan) -> dict[str, Any] | None:
    """The contents of metrics.json, unless there are steps left, or another file to export."""
    metrics = run.folder.finished(plan.schedule.steps)
    if metrics and (phone := metrics["tflite"]):
        if phone["quantization"] != run.options.quantization:
            return None
        check_finished_file(run.folder, phone, run.options.min_agreement)
    return metrics
