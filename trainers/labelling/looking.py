"""Chooses the features by which photos are compared before any training."""

from typing import NamedTuple

import numpy as np

from nin_keras.data import Split
from nin_keras.errors import InputError
from nin_keras.labels import Labels
from nin_keras.logs import get_logger
from nin_keras.models.restore import stored_network
from trainers.tasks.classification.teaching.choice import ranked
from trainers.tasks.classification.teaching.features import Extractor, Features
from trainers.tasks.networks import architecture
from trainers.tasks.pretrained import IMAGENET, PHONES_NETWORK

log = get_logger(__name__)

FAST, ACCURATE = PHONES_NETWORK, "dinov2"
MOST_FOR_ACCURATE = 10_000


class Network(NamedTuple):
    """The options `arch` and `weights`."""

    arch: str | None = None
    weights: str | None = None

    def settled(self) -> tuple[str, str]:
        """Returns both. A file brings its own network, and a network its published weights."""
        stored = stored_network(self.weights) if self.weights else None
        arch = self.arch or (stored.arch if stored else FAST)
        published = architecture(arch).pretrained
        weights = self.weights or next(iter(published), IMAGENET)
        if weights == IMAGENET and weights not in published:
            raise InputError(
                f"`arch={arch}` has no ImageNet weights. Drop it, or give `weights=FILE`."
            )
        return arch, weights

    def extractors(self, photos: int) -> list[Extractor]:
        """Returns the user's network, or else those that can be had, and suit so many photos."""
        if any(self):
            return [Extractor.pretrained(*self.settled())]
        if photos > MOST_FOR_ACCURATE:
            log.info(
                f"With over {MOST_FOR_ACCURATE:,} photos, only {FAST} looks at them. "
                f"`arch={ACCURATE}` is often better, and takes several times as long."
            )
        found, errors = [], {}
        for arch in (ACCURATE, FAST) if photos <= MOST_FOR_ACCURATE else (FAST,):
            try:
                found.append(Extractor.pretrained(arch))
            except InputError as error:
                errors[arch] = error
        if not found:
            raise InputError(f"{errors[FAST]} Or give `weights` a model of your own.")
        for arch, cause in errors.items():
            log.warning(f"Going on without {arch}. {cause}")
        return found


def best_features(
    extractors: list[Extractor], labelled: Split, labels: Labels, seed: int
) -> Features:
    """Returns the features that tell the classes apart best, or all if the labels cannot say."""
    if len(extractors) == 1 or len(np.unique(labelled.targets, axis=0)) < 2:
        return Features(extractors)
    trials = ranked(extractors, labelled, labels, seed)
    if not trials[0].photos:
        return Features(extractors)
    scores = ", ".join(f"{each.features.name} {each.score:.1%}" for each in trials)
    log.info(f"Using the features of {trials[0].features.name}. In cross-validation: {scores}.")
    return trials[0].features
