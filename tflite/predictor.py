"""What the runners of every task's TFLite files share."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from nin_keras.errors import InputError
from nin_keras.labels import Labels, own_or_given
from nin_keras.resizing import ResizeRule, checked_rgb
from tflite.interpreter import UNNAMED, Runner, read_file
from tflite.pixels import pixel_encoder
from tflite.task_metadata import read_metadata


class Prediction(NamedTuple):
    """A class, or an object of that class."""

    label: str
    score: float
    class_index: int
    box: tuple[float, ...] | None = None
    """An object's left, top, right and bottom, in the frame's pixels."""


class TFLiteModel:
    """Runs a TFLite file. One thread may call it at a time.

    Args:
        model: A path, or the file's bytes.
        threads: How many threads the interpreter uses.
        labels: For a file that has none. With neither, a classifier's classes are numbered.
        input_range: For a file that does not show them: the values that it expects for black and
            white, as (-1, 1) or "-1,1".
    """

    task: str | None = None
    """The only task whose files this class runs, if there is one."""

    def __init__(
        self,
        model: str | Path | bytes,
        *,
        threads: int = 1,
        labels: Labels | None = None,
        input_range: str | Sequence[float] | None = None,
        _fp16: bool = False,
    ) -> None:
        self._source = source = UNNAMED if isinstance(model, bytes) else str(model)
        content = model if isinstance(model, bytes) else read_file(model)
        self._runner = Runner(content, source, threads=threads, fp16=_fp16)
        stored, image = read_metadata(content, source), self._runner.inputs[0]
        if self.task not in (None, stored.task):
            raise InputError(f"{source} is a model for {stored.task}. Give one for {self.task}.")
        self.details = stored.details
        self.min_score: float | None = stored.details.get("min_score")
        """The threshold that the file recommends, if any."""
        self.labels = own_or_given(self._own_labels(stored.labels, labels), labels, source)
        rule, size = stored.resize_rule, image["shape"][1:3].tolist()
        self.resize_rule = rule if isinstance(rule, ResizeRule) else rule(*size)
        self._encode = pixel_encoder(image, stored.input_range, input_range, source)

    def __call__(self, images: np.ndarray) -> Any:
        """Takes `[N, height, width, 3]` uint8 RGB, and gives an answer for each image."""
        return self._batch(images, 0)

    def predict(self, frame: np.ndarray) -> Any:
        """Gives the answer for one uint8 RGB frame of any size."""
        return self(self.resize_rule.apply(checked_rgb(frame))[None])[0]

    def _own_labels(self, stored: Labels, given: Labels | None) -> Labels:
        return stored

    def _outputs(self, image: np.ndarray) -> list[np.ndarray]:
        return [output[0] for output in self._runner(self._encode(image))]

    def _batch(self, images: np.ndarray, output: int) -> np.ndarray:
        shape = len(images), *self._runner.outputs[output]["shape"][1:]
        rows = [self._outputs(image)[output] for image in images]
        return np.array(rows, np.float32).reshape(shape)
