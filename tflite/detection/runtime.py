"""Runs a detector's TFLite file in the LiteRT interpreter."""

from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import numpy as np

from nin_keras.detection.boxes import Detections
from nin_keras.errors import InputError
from nin_keras.labels import Labels
from nin_keras.resizing import resize
from tflite.archive import read_details
from tflite.detection.metadata import DETAILS_FILE, OUTPUTS
from tflite.interpreter import Runner, content_and_source

Resize = Callable[[np.ndarray, int, int], np.ndarray]


class TFLiteDetector:
    """A `BoxPredictor`, from a path or a file's bytes. One thread may call it at a time."""

    def __init__(self, model: Path | bytes, stretch: Resize = resize, fp16: bool = False) -> None:
        content, source = content_and_source(model)
        self._runner = Runner(content, source, fp16=fp16)
        is_ours = tuple(output["name"] for output in self._runner.outputs) == OUTPUTS
        if not (details := is_ours and read_details(content, source, DETAILS_FILE)):
            raise InputError(
                f"{source} is not a detector from `python -m trainers.detector train`. For a "
                "classifier, use `python -m trainers.evaluate` or `predict`."
            )
        self.labels: Labels = details["labels"]
        self._stretch = stretch

    def detect(self, photos: Iterable[np.ndarray]) -> Iterator[Detections]:
        runner = self._runner
        for photo in photos:
            runner.run(self._stretch(photo, *runner.inputs[0]["shape"][1:3].tolist()))
            boxes, classes, scores, count = (runner.read(output)[0] for output in runner.outputs)
            found = Detections(boxes[:, [1, 0, 3, 2]], classes.astype(int), scores)
            # An overflow in FP16 can leave NaN.
            yield found.take(np.flatnonzero(np.isfinite(boxes.sum(1) + scores)[: int(count)]))
