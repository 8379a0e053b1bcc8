"""What the export path needs to know of a task. Each task describes itself in a subclass."""

from collections.abc import Callable, Iterable, Sequence
from functools import cached_property, partial
from typing import Any, NamedTuple

import keras
import numpy as np

from nin_keras.data import Split
from nin_keras.errors import InputError
from nin_keras.evaluation.keras_predictor import compile_forward, run_forward
from nin_keras.evaluation.statistics import interval_text
from nin_keras.labels import Labels
from nin_keras.resizing import ResizeRule
from tflite.changes import LARGE_DROP, Difference
from tflite.lowering import Function, inference, to_file
from tflite.predictor import TFLiteModel
from tflite.quantization import FULL_INTEGER
from tflite.task_metadata import Interface

Answers = Sequence[Any]
"""One for each photo, in whatever form the task's runner gives them."""

DEFAULT_MODE = "int8"
NO_LABELS = Labels((), ())
# By default an answer has changed if it moves by more than this part of the largest one.
TOLERANCE = 0.05


class Metric(NamedTuple):
    """A measure of accuracy, with its `key` in JSON and its `title` in text."""

    key: str
    title: str
    is_proportion: bool = False
    """Whether it is a fraction of the photos, and so has a confidence interval."""
    lower_is_better: bool = False
    is_shown: bool = True

    def text(self, value: float, images: int | None = None) -> str:
        """Formats a value, with its interval if the number of `images` is given."""
        if not self.is_proportion:
            return f"{value:.3f}"
        return f"{value:.1%} ({interval_text(value, images)})" if images else f"{value:.1%}"


class Scores(NamedTuple):
    """How right some answers are."""

    values: dict[str, float]
    """By each metric's key."""
    errors: np.ndarray
    """How wrong each photo's answer is."""
    warnings: Sequence[str] = ()


class ExportTask:
    """A model, and how its file is made, run and judged.

    A subclass sets `interface` and `metrics`, and implements `score`. The rest suits a Keras model
    that takes RGB in 0–255 and has one output.
    """

    interface: Interface
    metrics: Sequence[Metric]
    """The first is the one by which a file is judged."""
    runner: type[TFLiteModel] = TFLiteModel
    default_mode = DEFAULT_MODE
    large_drop = LARGE_DROP
    calibration_images = 200
    # These measure an agreement of 98% to within 0.2 points (one standard error).
    verification_images = 5000

    def __init__(
        self, model: keras.Model, resize_rule: ResizeRule | None = None, labels: Labels = NO_LABELS
    ) -> None:
        self.model, self.labels = model, labels
        self.resize_rule = resize_rule or ResizeRule(*model.input_shape[1:3])

    def score(self, answers: Answers, split: Split, labels: Labels) -> Scores:
        """Scores the answers for `split`. It raises `InputError` if its targets do not suit."""
        raise NotImplementedError

    def for_labels(self, labels: Labels) -> "ExportTask":
        """Returns the task as it should be for data with these labels."""
        return self

    def function(self) -> Function:
        """Returns what the file computes."""
        return inference(self.model)

    def integer_function(self) -> Function:
        """Returns the same for `full_integer`, in operators that all have an int8 form."""
        return self.function()

    def convert(self, quantization: str, calibration: Iterable[np.ndarray] | None = None) -> bytes:
        """Returns the file's bytes, unverified. `calibration` is uint8 RGB photos of any size."""
        described = self.interface, self.labels, self.resize_rule
        function = self.integer_function() if quantization == FULL_INTEGER else self.function()
        return to_file(function, *described, quantization, calibration)

    def keras_answers(self, images: np.ndarray) -> Answers:
        """Runs the model on a resized batch, as `runner` runs the file."""
        outputs = self._forward(images)
        if not all(np.isfinite(output).all() for output in keras.tree.flatten(outputs)):
            raise InputError(
                "The Keras model gives NaN. Its training diverged: train it again, with a lower "
                "learning rate."
            )
        return outputs

    @cached_property
    def _forward(self) -> Callable[[np.ndarray], Any]:
        return partial(run_forward, compile_forward(self.model, self.resize_rule))

    def compare(self, first: Answers, second: Answers) -> Difference:
        """Measures how far `second` is from `first`."""
        gaps = np.abs(np.subtract(first, second)).reshape(len(first), -1).max(1)
        distances = np.nan_to_num(gaps, nan=np.inf, posinf=np.inf)
        changed = distances > TOLERANCE * np.abs(first).max()
        return Difference(float(1 - changed.mean()), changed, distances)

    def choose(self, split: Split, seed: int) -> np.ndarray:
        """Returns the indices of the photos to verify on. Time may run out before the last."""
        return np.random.default_rng(seed).permutation(len(split))[: self.verification_images]

    def changes_in_fp16(self, difference: Difference) -> bool:
        """Returns whether FP16's effect deserves a warning."""
        return difference.is_broken or difference.loses(LARGE_DROP)

    def suffers_on_phone(self, difference: Difference) -> bool:
        """Returns whether the effect of MediaPipe's resize deserves a warning."""
        return difference.loses(self.large_drop)

    def warnings_without_data(self) -> list[str]:
        """Returns the doubts that photos would have settled."""
        return []
