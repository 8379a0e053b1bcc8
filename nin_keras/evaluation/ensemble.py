"""Averages probabilities over crops and models, as the GoogLeNet paper does."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from itertools import islice
from typing import TypeVar

import numpy as np

from nin_keras.errors import InputError
from nin_keras.evaluation.class_order import unnamed_outputs_warning
from nin_keras.evaluation.crops import CROP_COUNTS, views
from nin_keras.evaluation.matching import match_classes
from nin_keras.labels import UNKNOWN, Labels
from nin_keras.logs import get_logger
from nin_keras.predictor import Predictor
from nin_keras.resizing import ResizeRule
from nin_keras.threads import parallel_map

log = get_logger(__name__)

Item = TypeVar("Item")
Views = dict[ResizeRule, np.ndarray]

PIXELS_PER_BATCH = 32 * 224 * 224
LARGEST_DEFAULT_BATCH = 256
# Each thread holds one full-size photo.
DECODING_THREADS = 8
ROUNDING = 0.01
# Of a softmax's sum in bfloat16.
SUM_ROUNDING = 0.02


class Ensemble:
    """One or more predictors, applied to photos of any size.

    Members need the same classes, but may differ in their order, in input size and in file type.
    The result is in the first member's order. If only some have the added class for unknown
    photos, they decide its score, and the others share the rest among the real classes.

    Args:
        members: A `Predictor`, or several.
        crops: 1, 10 or 144 views of each photo.
        batch_size: The most views that a member gets at once. By default, as many as have the
            pixels of 32 views at 224 × 224.
    """

    def __init__(
        self,
        members: Predictor | Sequence[Predictor],
        *,
        crops: int = 1,
        batch_size: int | None = None,
    ) -> None:
        if crops not in CROP_COUNTS:
            raise InputError(f"`crops` must be one of {CROP_COUNTS}. Received {crops!r}.")
        self.members = list(members) if isinstance(members, Sequence) else [members]
        if not self.members:
            raise InputError("An ensemble needs at least one model. Received none.")
        if batch_size is not None and batch_size < 1:
            raise InputError(f"`batch_size` must be above 0. Received {batch_size}.")
        if len({member.labels.multi_label for member in self.members}) > 1:
            raise InputError(
                "Only some of the ensemble's models are multi-label, so their scores cannot be "
                "averaged. Run them apart. A model from elsewhere that ends in sigmoids becomes "
                "multi-label if you export it with multi-label data."
            )
        self.labels: Labels = self.members[0].labels
        if not self.labels.has_unknown and any(m.labels.has_unknown for m in self.members):
            if UNKNOWN in self.labels.ids:
                raise InputError(
                    f"The ensemble's first model was trained on a class called {UNKNOWN!r}, and "
                    "another has the class that `unknown=True` adds. They differ: run them apart."
                )
            self.labels = self.labels.with_unknown()
        self.crops = crops
        self._rules = {member.resize_rule for member in self.members}
        pixels = max(rule.height * rule.width for rule in self._rules)
        self.batch_size = batch_size or min(LARGEST_DEFAULT_BATCH, PIXELS_PER_BATCH // pixels or 1)
        self.columns = [self._align(number) for number in range(len(self.members))]
        """For each member, its output for each of the real classes in `labels`."""
        self.warnings: list[str] = []
        """What may make the average wrong, as far as has been seen. Each is logged too."""
        self.sigmoids: set[int] = set()
        """The members that are multi-label, or have given scores that do not sum to 1."""
        self._check_class_orders()

    def __call__(self, photo: np.ndarray) -> np.ndarray:
        """Takes one uint8 RGB photo and gives `[classes]` probabilities."""
        return self._average([self._views(photo)])[0]

    def stream(
        self,
        items: Sequence[Item],
        read: Callable[[Item], np.ndarray],
        _threads: int = DECODING_THREADS,
    ) -> Iterator[np.ndarray]:
        """Yields `[n, classes]` probabilities for the photos `read(item)`, a batch at a time.

        Threads read and crop the next batch while the models run, and get no further ahead.
        """
        count = max(1, self.batch_size // self.crops)
        ready = parallel_map(lambda item: self._views(read(item)), items, _threads, ahead=count)
        with closing(ready):
            while photos := list(islice(ready, count)):
                yield self._average(photos)

    def _views(self, photo: np.ndarray) -> Views:
        return {rule: views(photo, rule, self.crops) for rule in self._rules}

    def _average(self, photos: list[Views]) -> np.ndarray:
        with_unknown, without = [], []
        for number, member in enumerate(self.members):
            images = np.concatenate([photo[member.resize_rule] for photo in photos])
            starts = range(0, len(images), self.batch_size)
            outputs = np.concatenate([member(images[i : i + self.batch_size]) for i in starts])
            _check_probabilities(outputs, self._name(number).capitalize())
            if self.labels.multi_label or not sums_to_one(outputs):
                self.sigmoids.add(number)
            by_photo = outputs.reshape(len(photos), self.crops, -1).mean(axis=1, dtype=np.float64)
            if member.labels.has_unknown:
                with_unknown.append(by_photo[:, [*self.columns[number], -1]])
            else:
                without.append(by_photo[:, self.columns[number]])
        if 0 < len(self.sigmoids) < len(self.members):
            self.warn(
                f"The scores of {self._name(min(self.sigmoids))} do not sum to 1, and another's "
                "do. An average of sigmoids and softmaxes is no probability: run them apart."
            )
        if with_unknown:
            unknown = np.mean([scores[:, -1:] for scores in with_unknown], axis=0)
            without = [np.hstack([scores * (1 - unknown), unknown]) for scores in without]
        return np.mean(with_unknown + without, axis=0).astype(np.float32)

    def _align(self, number: int) -> np.ndarray:
        labels, first = self.members[number].labels.known(), self.labels.known()
        if len(labels) != len(first):
            raise InputError(
                f"{self._name(number).capitalize()} has {len(labels)} classes and the first has "
                f"{len(first)}. An ensemble's models must all have the same classes."
            )
        positions = match_classes(labels, first, owner=self._name(number))
        return np.argsort([positions[index] for index in range(len(labels))])

    def _check_class_orders(self) -> None:
        all_labels = {member.labels for member in self.members}
        for labels in all_labels:
            # Another member that has these numbers in the order of folders makes it likely.
            doubtful = Labels.from_names(sorted(labels.ids)) in all_labels
            if doubtful and (warning := unnamed_outputs_warning(labels)):
                self.warn(warning)

    def warn(self, warning: str) -> None:
        """Logs a warning and adds it to `warnings`, once."""
        if warning not in self.warnings:
            self.warnings.append(warning)
            log.warning("%s", warning)

    def _name(self, number: int) -> str:
        return f"model {number + 1} of the ensemble" if len(self.members) > 1 else "the model"


def sums_to_one(scores: np.ndarray) -> bool:
    """Whether each row could be a softmax's. A TFLite file does not say how it ends."""
    # Where the output has eight bits, each class's score can be off by half a step.
    eight_bits = any(np.allclose(scores * n, np.rint(scores * n), 0, 1e-4) for n in (255, 256))
    slack = SUM_ROUNDING + (scores.shape[-1] / 510 if eight_bits else 0)
    return np.allclose(scores.sum(-1, dtype=np.float64), 1, 0, slack)


def _check_probabilities(outputs: np.ndarray, name: str) -> None:
    if not np.isfinite(outputs).all():
        raise InputError(
            f"{name} gives scores that are not finite numbers. Its weights are damaged or its "
            "training diverged: train or export it again."
        )
    if outputs.min() < -ROUNDING or outputs.max() > 1 + ROUNDING:
        raise InputError(
            f"{name} gives scores from {outputs.min():.3g} to {outputs.max():.3g}, which are not "
            "probabilities. Export its Keras model again, with `from_logits=True`."
        )
