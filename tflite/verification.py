"""Runs a TFLite file beside the model that it came from, on the same images."""

import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

import numpy as np

from nin_keras.data import Split
from nin_keras.errors import InputError
from nin_keras.labels import Labels
from nin_keras.logs import get_logger
from nin_keras.progress import progress
from nin_keras.resizing import phone_resize
from tflite.changes import Difference
from tflite.fp16_process import NoFP16Error
from tflite.half_precision import half_precision_warnings
from tflite.task import Answers, ExportTask, Metric, Scores

log = get_logger(__name__)

MOST_SECONDS = 120.0
BATCH_SIZE = 32
NOISE_IMAGES = 16
DIAGNOSIS_IMAGES = 16
# The runs that are compared, by the prefixes of their keys in JSON.
FILE, KERAS, PHONE, FP16 = "", "keras_", "phone_resize_", "fp16_"


@dataclass(frozen=True)
class Verification:
    """What running a file showed. Each of `scores` is an attribute too, such as `keras_top1`."""

    metrics: Sequence[Metric]
    scores: dict[str, float | None]
    """They are None when the data's targets do not suit the model."""
    fp16_agreement: float | None
    """With the file's own answers in normal arithmetic."""
    warnings: tuple[str, ...]
    """About all but the file's distance from Keras, which the gate judges."""
    stretch: bool
    """Whether the model's own resize is MediaPipe's, so that those two runs are the same."""
    images: int = 0
    """How many were scored."""
    available_images: int = 0
    agreement: float | None = None
    broken: bool = False
    """Whether agreement is clearly too low: by more than chance, and not through near ties."""
    loses: bool = False
    """Whether the file is clearly less accurate."""
    worse: int = 0
    """How many photos get a worse answer from the file, near ties aside."""

    def __getattr__(self, key: str) -> Any:
        if key not in vars(self).get("scores", ()):
            raise AttributeError(f"The verification has no {key!r}")
        return self.scores[key]


def score_keys(metrics: Sequence[Metric]) -> list[tuple[str, Metric]]:
    """Returns the run and the metric of each score that is reported."""
    return list(product((FILE, KERAS, PHONE, FP16), metrics))


def verify(
    content: bytes,
    task: ExportTask,
    split: Split,
    labels: Labels,
    *,
    seed: int = 0,
    known: Answers | None = None,
    most_seconds: float = MOST_SECONDS,
) -> Verification:
    """Scores a file and its model on `split`, or on a random part when it reaches a limit.

    `known` is the model's answers for all of `split`, if it has been run already.
    """
    if not len(split):
        raise InputError("There are no images to verify on. Give `dataset` some validation images.")
    runs = _Runs(content, task, split.image)
    runs.run(task.choose(split, seed).tolist(), known, most_seconds)
    try:
        scored = split.take(runs.indices)
        runs.scores = {run: task.score(own, scored, labels) for run, own in runs.answers.items()}
    except InputError as error:
        log.info("Measuring agreement but not accuracy. %s", error)
    difference = runs.difference(KERAS, FILE)
    return replace(
        runs.verification(runs.scoring_warnings() if runs.scores else []),
        images=len(runs.indices),
        available_images=len(split),
        agreement=difference.agreement,
        broken=difference.is_broken,
        loses=difference.loses(task.large_drop),
        worse=difference.worse,
    )


def verify_on_noise(content: bytes, task: ExportTask, seed: int) -> Verification:
    """Shows, with no photos, that the file at least runs and computes the same function."""
    shape = (NOISE_IMAGES, task.resize_rule.height, task.resize_rule.width, 3)
    noise = np.random.default_rng(seed).integers(0, 256, shape, np.uint8)
    runs = _Runs(content, task, noise.__getitem__)
    runs.run(range(NOISE_IMAGES), None, MOST_SECONDS)
    unverified = (
        "The file was not verified on photos: give `dataset` for that. On random pixels its "
        f"scores are within {runs.difference(KERAS, FILE).distances.max():.1g} of Keras's."
    )
    return runs.verification([unverified, *task.warnings_without_data()])


class _Runs:
    """The answers of the model and of its file, by run, and their scores if they have any."""

    def __init__(self, content: bytes, task: ExportTask, read: Callable[[int], np.ndarray]) -> None:
        self._content, self._task, self._read = content, task, read
        self.indices: list[int] = []
        self.answers: dict[str, list[Any]] = defaultdict(list)
        self.scores: dict[str, Scores] = {}
        self._files = {FILE: task.runner(content), PHONE: task.runner(content)}
        self._has_floats = "integer_outputs" not in self._files[FILE].details
        try:
            if self._has_floats:
                self._files[FP16] = task.runner(content, _fp16=True)
        except NoFP16Error as error:
            log.debug("LiteRT cannot run the file in FP16: %s", error)

    def run(self, indices: Sequence[int], known: Answers | None, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        with ThreadPoolExecutor(4) as pool, progress(None, "Verifying", total=len(indices)) as bar:
            for start in range(0, len(indices), BATCH_SIZE):
                batch = indices[start : start + BATCH_SIZE]
                ours, stretched = map(np.stack, zip(*pool.map(self._views, batch), strict=True))
                pending = {
                    run: pool.submit(file, stretched if run == PHONE else ours)
                    for run, file in self._files.items()
                    if run != PHONE or not np.array_equal(ours, stretched)
                }
                self.answers[KERAS].extend(
                    self._task.keras_answers(ours) if known is None else [known[i] for i in batch]
                )
                for run in self._files:
                    self.answers[run].extend(pending.get(run, pending[FILE]).result())
                self.indices += batch
                bar.update(len(batch))
                if time.monotonic() > deadline:
                    break

    def _views(self, index: int) -> tuple[np.ndarray, np.ndarray]:
        """Returns a photo as the model's rule resizes it, and as MediaPipe does."""
        photo, rule = self._read(index), self._task.resize_rule
        ours = rule.apply(photo)
        return ours, ours if rule.stretch else phone_resize(photo, rule.height, rule.width)

    def difference(self, first: str, second: str) -> Difference:
        found = self._task.compare(self.answers[first], self.answers[second])
        if not self.scores:
            return found
        before, after, metric = self.scores[first], self.scores[second], self._task.metrics[0]
        fall = before.values[metric.key] - after.values[metric.key]
        added = np.where(found.near_ties, 0, after.errors - before.errors)
        return replace(
            found,
            drop=-fall if metric.lower_is_better else fall,
            worse=int((added > 0).sum()),
            better=int((added < 0).sum()),
        )

    def scoring_warnings(self) -> list[str]:
        task, warnings = self._task, list(self.scores[FILE].warnings)
        if task.suffers_on_phone(self.difference(FILE, PHONE)):
            metric, rule = task.metrics[0], task.resize_rule
            before, after = (metric.text(self.scores[r].values[metric.key]) for r in (FILE, PHONE))
            warnings.append(
                f"With a phone library's resize, {metric.title} goes from {before} to {after}. "
                f"The model expects {rule.describe()}. In the app, scale that smoothly to "
                f"{rule.width}×{rule.height} first, as the cropping snippet in docs/phones.md does."
            )
        return warnings

    def verification(self, warnings: list[str]) -> Verification:
        """Returns what is known with or without photos, and adds the warnings about FP16."""
        task, agreement, changes, worst = self._task, None, False, np.arange(len(self.indices))
        if FP16 in self.answers:
            half = self.difference(FILE, FP16)
            agreement, changes = half.agreement, task.changes_in_fp16(half)
            worst = np.argsort(-half.distances, kind="stable")
        if self._has_floats:
            images = [self._views(self.indices[place])[0] for place in worst[:DIAGNOSIS_IMAGES]]
            warnings = half_precision_warnings(self._content, agreement, changes, images) + warnings
        scores = {
            run + metric.key: self.scores[run].values[metric.key] if run in self.scores else None
            for run, metric in score_keys(task.metrics)
        }
        return Verification(task.metrics, scores, agreement, (*warnings,), task.resize_rule.stretch)
