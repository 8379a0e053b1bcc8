"""What an audit judges: each photo or each object, and what a network sees in it."""

from collections.abc import Iterator, Sequence
from itertools import chain, groupby
from operator import attrgetter
from typing import NamedTuple

import keras
import numpy as np
from PIL import Image

from nin_keras import Classifier
from nin_keras.data import Split
from nin_keras.detection.warping import CONTEXT
from nin_keras.errors import InputError
from nin_keras.models.parts import top_features
from nin_keras.threads import chunked, parallel_map
from trainers.labelling.looking import Network
from trainers.report.sheet import objects_in
from trainers.tasks.classification import probe
from trainers.tasks.classification.teaching.features import feature_network

# Most objects have no more pixels than this, and there are many of them.
OBJECT_SIDE = 96


class Subject(NamedTuple):
    """A photo, or the object in its `box`, with the classes that the data gives it."""

    photo: int
    classes: tuple[int, ...]
    box: tuple[float, ...] | None = None


def subjects_of(photos: Split) -> list[Subject]:
    """Returns them in the order of their photos. Objects that training ignores are left out."""
    subjects = []
    for photo, classes in enumerate(photos.truth.classes_of_each()):
        if objects := objects_in(photos, photo):
            boxes = objects.boxes[objects.counted].astype(float).round(4).tolist()
            pairs = zip(objects.classes[objects.counted].tolist(), boxes, strict=True)
            subjects += [Subject(photo, (target,), tuple(box)) for target, box in pairs]
        else:
            subjects.append(Subject(photo, classes))
    return subjects


def object_network(network: Network) -> Classifier:
    return feature_network(*network.settled(), OBJECT_SIDE)


def object_features(model: Classifier, photos: Split, subjects: Sequence[Subject]) -> np.ndarray:
    """Returns what the model's last layer receives for each object."""
    images = _cut_out(photos, subjects, (model.resize_rule.width, model.resize_rule.height))
    batches = ((np.stack(x), np.zeros(len(x))) for x in chunked(images, probe.BATCH_SIZE))
    below_top = keras.Model(model.input, top_features(model))
    if not np.isfinite(seen := probe.run_on_batches(below_top, batches, len(subjects))[0]).all():
        raise InputError("The network's features are not finite. Give other `weights`.")
    return seen


def around(box: Sequence[float] | np.ndarray, margins: np.ndarray | float) -> np.ndarray:
    """Returns a box that reaches further on each side, as far as the photo goes."""
    return np.concatenate([np.subtract(box[:2], margins), np.add(box[2:], margins)]).clip(0, 1)


def _cut_out(
    photos: Split, subjects: Sequence[Subject], size: tuple[int, int]
) -> Iterator[np.ndarray]:
    """Yields each object, stretched to that width and height. A photo is decoded once."""

    def of_photo(own: list[Subject]) -> list[np.ndarray]:
        image = Image.fromarray(photos.image(own[0].photo))
        boxes = (np.array(each.box) for each in own)
        windows = (around(box, CONTEXT * (box[2:] - box[:2])) * (image.size * 2) for box in boxes)
        return [
            np.asarray(image.resize(size, Image.Resampling.BILINEAR, tuple(w))) for w in windows
        ]

    by_photo = (list(own) for _, own in groupby(subjects, attrgetter("photo")))
    return chain.from_iterable(parallel_map(of_photo, by_photo))
