"""Measures each stage's int8 file."""

import logging
import math
from typing import Any

from nin_keras import Classifier
from nin_keras.data import Dataset
from nin_keras.evaluation import KerasPredictor, evaluate
from tflite.benchmark.latency import latencies
from tflite.benchmark.measurements import download_bytes
from tflite.converter import Function, convert_function
from tflite.exporting import CALIBRATION_IMAGES
from tflite.runtime import TFLitePredictor
from tflite.verification import MOST_IMAGES, Verification, verify
from trainers.tasks.compression.summary import size_text

log = logging.getLogger(__name__)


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

    def add(self, stage: str, function: Function) -> bytes:
        """Converts and scores `function`, and returns its file."""
        images = map(self._calibration.image, range(len(self._calibration)))
        labels, rule = self._original.labels, self._original.resize_rule
        content = convert_function(function, labels, rule, "int8", images)
        found = evaluate(TFLitePredictor(content), self._scored, self._labels)
        download = download_bytes(content)
        log.info("%s: top-1 %.1f%%, %s to download", stage, 100 * found.top1, size_text(download))
        self._files.append(content)
        self._rows.append(
            {
                "stage": stage,
                "top1": found.top1,
                "agreement": float((found.ranked[:, 0] == self._expected[:, 0]).mean()),
                "size_bytes": len(content),
                "gzip_bytes": download,
            }
        )
        return content

    def verify(self, content: bytes) -> Verification:
        # With no time limit, so that it scores the same images as the rows.
        compared = self._original, self._scored, self._labels
        return verify(content, *compared, known=self._expected, most_seconds=math.inf)

    def rows(self) -> list[dict[str, Any]]:
        # Timed together, so that a busy spell does not favour one.
        timed = zip(self._rows, latencies(self._files), strict=True)
        return [row | {"latency_ms": latency.median_ms} for row, latency in timed]
