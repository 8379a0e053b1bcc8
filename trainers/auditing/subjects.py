"""What an audit judges: each photo or each object, and what a network sees in it."""

from collections.abc import Iterator, Sequence
from itertools import chain, groupby, islice
from operator import attrgetter
from typing import NamedTuple

import keras
import numpy as np
from PIL import Image

from nin_keras import Classifier
from nin_keras.data import Split
from nin_keras.data.targets import Classes
from nin_keras.detection.warping import CONTEXT
from nin_keras.models.parts import top_features
from nin_keras.threads import parallel_map
from trainers.report.sheet import objects_in
from trainers.tasks.classification import probe

WHOLE_PHOTO = (0, 0, 1, 1)


class Subject(NamedTuple):
    """A photo, or the object in its `box`, with the classes that the data gives it."""

    photo: int
    classes: tuple[int, ...]
    box: tuple[float, ...] | None = None


def classes_of_photos(photos: Split) -> list[tuple[int, ...]]:
    shown: list[tuple[int, ...]] = [()] * len(photos)
    for photo, target in photos.truth.classes_shown().tolist():
        shown[photo] += (target,)
    return shown


def subjects_of(photos: Split) -> list[Subject]:
    """Returns them in the order of their photos. Objects that training ignores are left out."""
    subjects = []
    for photo, classes in enumerate(classes_of_photos(photos)):
        if objects := objects_in(photos, photo):
            boxes = objects.boxes[objects.counted].astype(float).round(4).tolist()
            pairs = zip(objects.classes[objects.counted].tolist(), boxes, strict=True)
            subjects += [Subject(photo, (target,), tuple(box)) for target, box in pairs]
        else:
            subjects.append(Subject(photo, classes))
    return subjects


def features(model: Classifier, photos: Split, subjects: Sequence[Subject]) -> np.ndarray:
    """Returns what the model's last layer receives for each subject."""
    if isinstance(photos.truth, Classes):
        return probe.features(model, photos.take([each.photo for each in subjects]))
    # One of several labels may show anywhere in a photo, so none of it is cropped away.
    images = _cut_out(photos, subjects, (model.resize_rule.width, model.resize_rule.height))
    lists = iter(lambda: list(islice(images, probe.BATCH_SIZE)), [])
    batches = ((np.stack(batch), np.zeros(len(batch))) for batch in lists)
    below_top = keras.Model(model.input, top_features(model))
    return probe.run_on_batches(below_top, batches, len(subjects))[0]


def around(box: Sequence[float] | np.ndarray, margins: np.ndarray | float) -> np.ndarray:
    """Returns a box that reaches further on each side, as far as the photo goes."""
    return np.concatenate([np.subtract(box[:2], margins), np.add(box[2:], margins)]).clip(0, 1)


def _cut_out(
    photos: Split, subjects: Sequence[Subject], size: tuple[int, int]
) -> Iterator[np.ndarray]:
    """Yields each subject, stretched to that width and height. A photo is decoded once."""

    def of_photo(own: list[Subject]) -> list[np.ndarray]:
        image = Image.fromarray(photos.image(own[0].photo))
        boxes = (np.array(each.box or WHOLE_PHOTO) for each in own)
        windows = (around(box, CONTEXT * (box[2:] - box[:2])) * (image.size * 2) for box in boxes)
        return [
            np.asarray(image.resize(size, Image.Resampling.BILINEAR, tuple(w))) for w in windows
        ]

    by_photo = (list(own) for _, own in groupby(subjects, attrgetter("photo")))
    return chain.from_iterable(parallel_map(of_photo, by_photo))
