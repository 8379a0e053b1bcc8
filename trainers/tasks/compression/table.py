"""Measures each stage's int8 file."""

import math
from pathlib import Path
from typing import Any

from nin_keras import Classifier
from nin_keras.data import Dataset
from nin_keras.evaluation import KerasPredictor, evaluate
from nin_keras.evaluation.statistics import interval
from nin_keras.logs import get_logger
from tflite.benchmark.latency import latencies
from tflite.benchmark.measurements import download_bytes
from tflite.changes import is_clearly_low
from tflite.converter import Function, convert_function
from tflite.export_result import ExportResult
from tflite.exporting import CALIBRATION_IMAGES
from tflite.gate import Candidate, write_best
from tflite.runtime import TFLitePredictor
from tflite.verification import MOST_IMAGES, verify

log = get_logger(__name__)


class Table:
    """A row for each stage, all calibrated on the same images and compared with `original`."""

    def __init__(self, original: Classifier, dataset: Dataset, seed: int) -> None:
        self._original = KerasPredictor(original)
        self._labels = dataset.labels
        self._calibration = dataset.train.sample(CALIBRATION_IMAGES, seed)
        self._scored = dataset.validation
        if len(self._scored) > MOST_IMAGES:
            self._scored = self._scored.sample(MOST_IMAGES, seed)
        self._expected = evaluate(self._original, self._scored, self._labels).ranked
        self._rows: list[dict[str, Any]] = []
        self._files: list[bytes] = []

    def add(self, stage: str, function: Function) -> None:
        """Converts and scores `function`."""
        images = map(self._calibration.image, range(len(self._calibration)))
        labels, rule = self._original.labels, self._original.resize_rule
        content = convert_function(function, labels, rule, "int8", images)
        found = evaluate(TFLitePredictor(content), self._scored, self._labels)
        download = download_bytes(content)
        log.info("%s: top-1 %.1f%%, %.3g MB to download", stage, 100 * found.top1, download / 1e6)
        self._files.append(content)
        self._rows.append(
            {
                "stage": stage,
                "top1": found.top1,
                "top1_interval": interval(found.top1, found.images),
                "agreement": float((found.ranked[:, 0] == self._expected[:, 0]).mean()),
                "size_bytes": len(content),
                "gzip_bytes": download,
            }
        )

    def write_last(self, path: Path, min_agreement: float | None) -> ExportResult:
        """Judged against the original: it would agree with a model that compression had ruined."""
        content, compared = self._files[-1], (self._original, self._scored, self._labels)
        # With no time limit, so that it scores the same images as the rows.
        scores = verify(content, *compared, known=self._expected, most_seconds=math.inf)
        candidate = Candidate(
            content=content,
            quantization="int8",
            scores=scores,
            agreement=scores.agreement,
            # Training moves the answers that the original got wrong, which is no fault.
            broken=is_clearly_low(scores.changes.worse, scores.images),
            disagreement=(
                f"The compressed file agrees with the original model on only "
                f"{scores.agreement:.1%} of the images"
            ),
            remedy="Try more `epochs`, a lower `sparsity` or more `clusters`.",
            other_warnings=scores.warnings,
        )
        file, _ = write_best(lambda _: candidate, path, "int8", min_agreement)
        return ExportResult(**file, verification=scores)

    def rows(self) -> list[dict[str, Any]]:
        # Timed together, so that a busy spell does not favour one.
        timed = zip(self._rows, latencies(self._files), strict=True)
        return [row | {"latency_ms": latency.median_ms} for row, latency in timed]
