"""Opens the networks that `teacher` names, and has the best of them answer for each photo."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from scipy.special import logit

from nin_keras import Classifier
from nin_keras.data import Dataset, Split, evaluation_batches
from nin_keras.data.copies import distinct
from nin_keras.data.remembered import remembered
from nin_keras.errors import InputError
from nin_keras.evaluation import KerasPredictor
from nin_keras.evaluation.matching import has_classes, match_classes
from nin_keras.evaluation.objectives import objective_of
from nin_keras.labels import Labels
from nin_keras.models.load_classifier import for_data
from trainers.runs.plan import file_setting
from trainers.tasks.classification.probe import BATCH_SIZE
from trainers.tasks.classification.teaching.choice import ranked
from trainers.tasks.classification.teaching.familiarity import Familiarity
from trainers.tasks.classification.teaching.features import Extractor, Features
from trainers.tasks.classification.teaching.lesson import DTYPE

# The probe is fitted in memory, to at most so many photos.
PHOTOS_FOR_PROBE = 5_000
SUREST = 1e-6


class ProbingTeacher:
    """A linear probe on the features that cross-validate best on the labelled training photos."""

    def __init__(self, extractors: list[Extractor], dataset: Dataset, seed: int) -> None:
        labels, photos = dataset.labels, distinct(dataset.train).sample(PHOTOS_FOR_PROBE, seed)
        trials, objective = ranked(extractors, photos, labels, seed), objective_of(labels)
        self._features, (gain, shift, _) = trials[0].features, trials[0].calibration
        known = self._features(photos)
        self._familiarity = Familiarity(known)
        kernel, bias = objective.probe(known, photos.targets, len(labels))
        self._kernel, self._bias = kernel * gain, bias * gain + shift
        rows = [{"name": x.features.name, objective.key: x.score, "loss": x.loss} for x in trials]
        self.record: dict[str, Any] = {"name": self._features.name}
        self.record["trials"] = rows if trials[0].photos else []

    def logits(self, photos: Split) -> Iterator[np.ndarray]:
        return (batch @ self._kernel + self._bias for batch in self._features.batches(photos))

    def is_familiar(self, photos: Split) -> Iterator[np.ndarray]:
        return map(self._familiarity, self._features.batches(photos))


class TrainedTeacher:
    """The user's own model, which has the data's classes. It has `ProbingTeacher`'s methods."""

    def __init__(self, path: Path, model: Classifier, dataset: Dataset, seed: int) -> None:
        self._model, self._labels = for_data(model, dataset.labels), dataset.labels
        if self._model.labels.multi_label != dataset.labels.multi_label:
            raise InputError(
                f"One of `teacher={path}` and the data has several labels for a photo, and the "
                "other has one class. Give a teacher of the data's kind, or `teacher=auto`."
            )
        self._features = Features([Extractor(str(path), model)])
        self._known = distinct(dataset.train).sample(PHOTOS_FOR_PROBE, seed)
        self._kind = f"scores-{self._features.extractors[0].digest}-{file_setting(path)[-16:]}"
        self.record: dict[str, Any] = {"name": str(path)}

    def logits(self, photos: Split) -> Iterator[np.ndarray]:
        predictor = KerasPredictor(self._model)
        positions = match_classes(self._labels, predictor.labels)
        columns = [positions[index] for index in range(len(self._labels))]

        def compute(some: Split) -> Iterator[np.ndarray]:
            for images, _ in evaluation_batches(some, predictor.resize_rule, BATCH_SIZE):
                scores = predictor(images).astype(float).clip(SUREST, 1 - SUREST)
                yield logit(scores) if self._labels.multi_label else np.log(scores)

        batches = remembered(photos, self._kind, np.dtype(DTYPE), compute, "Asking the teacher")
        return (batch[:, columns] for batch in batches)

    def is_familiar(self, photos: Split) -> Iterator[np.ndarray]:
        return map(Familiarity(self._features(self._known)), self._features.batches(photos))


def knows_classes(model: Classifier, labels: Labels) -> bool:
    return all(has_classes(labels, model.labels))
