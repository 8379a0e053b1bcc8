"""Measures each stage's int8 file, and prints the table."""

import math
from dataclasses import replace
from pathlib import Path
from typing import Any

from nin_keras import Classifier
from nin_keras.data import Dataset
from nin_keras.evaluation import KerasPredictor, evaluate
from nin_keras.evaluation.objectives import objective_in
from nin_keras.logs import get_logger
from tflite.benchmark.latency import latencies
from tflite.benchmark.measurements import download_bytes
from tflite.changes import is_clearly_low
from tflite.classification.exporting import ClassifierExport, metrics_of, probabilities_of
from tflite.export_result import ExportResult
from tflite.gate import Candidate, Gate
from tflite.lowering import Function, to_file
from tflite.runtime import TFLitePredictor
from tflite.verification import verify
from trainers.report.text import Document, file_size
from trainers.tasks.classification.summary import file_lines, heading

log = get_logger(__name__)


class Table:
    """A row for each stage, all calibrated on the same images and compared with `original`."""

    def __init__(self, original: Classifier, dataset: Dataset, seed: int) -> None:
        self._task = task = ClassifierExport(original)
        self._labels = dataset.labels
        self._calibration = dataset.train.sample(task.calibration_images, seed)
        self._scored = dataset.validation
        if len(self._scored) > task.verification_images:
            self._scored = self._scored.sample(task.verification_images, seed)
        self._expected = evaluate(KerasPredictor(original), self._scored, self._labels)
        self._rows: list[dict[str, Any]] = []
        self._files: list[bytes] = []

    def add(self, stage: str, function: Function) -> None:
        """Converts and scores `function`."""
        images = map(self._calibration.image, range(len(self._calibration)))
        labels, rule = self._task.labels, self._task.resize_rule
        content = to_file(function, self._task.interface, labels, rule, "int8", images)
        found = evaluate(TFLitePredictor(content), self._scored, self._labels)
        download = download_bytes(content)
        metric, scores = self._task.metrics[0], found.to_json()
        score = f"{metric.title} {metric.text(scores[metric.key])}"
        log.info("%s: %s, %.3g MB to download", stage, score, download / 1e6)
        self._files.append(content)
        self._rows.append(
            {
                "stage": stage,
                **{key: scores[key] for key in (metric.key, f"{metric.key}_interval")},
                "agreement": float((found.answers == self._expected.answers).all(1).mean()),
                "size_bytes": len(content),
                "gzip_bytes": download,
            }
        )

    def write_last(self, path: Path, min_agreement: float | None) -> ExportResult:
        """Writes the last stage's file if it agrees with the original model.

        It would agree with its own model even if compression had ruined that.
        """
        content, known = self._files[-1], probabilities_of(self._expected)
        compared = self._task, self._scored, self._labels
        # With no time limit, so that it scores the same images as the rows.
        found = verify(content, *compared, known=known, most_seconds=math.inf)
        # Training moves the answers that the original got wrong, which is no fault.
        found = replace(found, broken=is_clearly_low(found.worse, found.images), loses=False)
        remedy = "Try more `epochs`, a lower `sparsity` or more `clusters`."
        gate = Gate(min_agreement, reference="the original model")
        return gate.write_best(path, Candidate(content, "int8", found), remedy=remedy)

    def rows(self) -> list[dict[str, Any]]:
        # Timed together, so that a busy spell does not favour one.
        timed = zip(self._rows, latencies(self._files), strict=True)
        return [row | {"latency_ms": latency.median_ms} for row, latency in timed]


def stage_lines(metrics: Document) -> list[str]:
    rows, tflite = metrics["stages"], metrics["tflite"]
    first, last = rows[0], rows[-1]
    metric = metrics_of(objective_in(first), 0)[0]
    key, title = metric.key, metric.title
    return [
        f"{'Stage':<9}{heading(title):>21}{'Agreement':>11}{'File':>10}{'Download':>10}{'Latency':>11}",
        *(
            f"{row['stage']:<9}{metric.text(row[key], tflite['images']):>21}"
            f"{row['agreement']:>11.1%}"
            f"{file_size(row['size_bytes']):>10}{file_size(row['gzip_bytes']):>10}"
            f"{row['latency_ms']:>8.2f} ms"
            for row in rows
        ),
        f"The download is {last['gzip_bytes'] / first['gzip_bytes']:.0%} of plain int8's, and "
        f"{title} changes by {100 * (last[key] - first[key]):+.1f} points.",
        f"Agreement is with the original model. Latency is for one thread of {tflite['cpu']}.",
        *file_lines(tflite),
    ]
