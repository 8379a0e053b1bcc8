"""Runs a TFLite classifier in the LiteRT interpreter."""

from pathlib import Path
from typing import Any

import numpy as np

from nin_keras.errors import InputError
from nin_keras.labels import Labels, numbered_labels, own_or_given
from nin_keras.logs import get_logger
from nin_keras.resizing import ResizeRule
from tflite.interpreter import Runner, content_and_source
from tflite.task_metadata import read_metadata

__all__ = ["TFLitePredictor"]

log = get_logger(__name__)


class TFLitePredictor:
    """A TFLite image classifier as a `Predictor`. One thread may call it at a time.

    Args:
        model: A path, or the file's bytes.
        threads: How many threads the interpreter uses.
        labels: For a file that has none. With neither, the classes are numbered.
    """

    def __init__(
        self,
        model: str | Path | bytes,
        *,
        threads: int = 1,
        labels: Labels | None = None,
        _fp16: bool = False,
    ) -> None:
        content, source = content_and_source(model)
        self._runner = Runner(content, source, threads=threads, fp16=_fp16)
        self._outputs = self._runner.outputs
        _check_classifier(self._runner.inputs, self._outputs, source)
        self._input = self._runner.inputs[0]
        self._source = source

        classes = int(self._outputs[0]["shape"][-1])
        stored, (height, width) = read_metadata(content, source), self._input["shape"][1:3].tolist()
        # Some files list a background class that they do not give.
        fitting = stored.labels if stored.labels and len(stored.labels) == classes else None
        if stored.labels and not (fitting or labels):
            raise InputError(
                f"{source} has {classes} classes, but there are {len(stored.labels)} labels. "
                "Give `labels` one name for each class."
            )
        self.labels = own_or_given(fitting or numbered_labels(classes), labels, source)
        self.resize_rule = stored.resize_rule or ResizeRule(height, width)
        takes_floats = self._input["dtype"] == np.float32
        self._normalization = stored.normalization if takes_floats else None
        if takes_floats and not stored.normalization:
            log.warning("%s does not say what pixel values it takes, so it gets 0–255.", source)

    def __call__(self, images: np.ndarray) -> np.ndarray:
        """Takes `[N, height, width, 3]` uint8 RGB and gives `[N, classes]` probabilities."""
        return self._run(images, self._outputs[0]).reshape(len(images), len(self.labels))

    @property
    def has_class_maps(self) -> bool:
        return [output["name"] for output in self._outputs[1:]] == ["class_maps"]

    def class_maps(self, images: np.ndarray) -> np.ndarray:
        """Gives `[N, rows, columns, classes]`. The mean of a map is that class's logit."""
        if not self.has_class_maps:
            raise InputError(f"{self._source} has no class maps. Export it with `class_maps=True`.")
        return self._run(images, self._outputs[1])

    def _run(self, images: np.ndarray, output: dict[str, Any]) -> np.ndarray:
        results = np.empty((len(images), *output["shape"][1:]), np.float32)
        mean, deviation = self._normalization or (0, 1)
        for index, image in enumerate(images):
            self._runner.run((image - mean) / deviation)
            results[index] = self._runner.read(output)[0]
        scale, zero_point = output["quantization"]
        return (results - zero_point) * scale if scale else results


def _check_classifier(inputs: list[dict], outputs: list[dict], source: str) -> None:
    if outputs[0]["name"] == "boxes":
        raise InputError(f"{source} is a detector. Use `python -m trainers.detector`.")
    takes = [(np.dtype(tensor["dtype"]).name, tensor["shape"].tolist()) for tensor in inputs]
    gives = outputs[0]["shape"].tolist()
    match takes, gives:
        case [("uint8" | "float32", [1, _, _, 3])], [1, _] | [1, 1, 1, _]:
            return
    raise InputError(
        f"{source} is not an image classifier as phone libraries expect one: it takes {takes} and "
        f"gives {gives}, not uint8 or float32 [1, height, width, 3] and [1, classes]. Export the "
        "Keras model with `python -m trainers.export`."
    )
