"""A sheet of training photos with their labels or boxes, in which a misread shows at a glance."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from nin_keras.data import Split
from nin_keras.data.images.storage import ChangedPhotoError
from nin_keras.detection.boxes import Objects, area
from nin_keras.detection.drawing import PALETTE, colour_of
from trainers.report.pictures import embedded

# Photos with boxes are shown twice as wide.
PHOTOS, SCENES = 24, 12
LONG_SIDE, SCENE_LONG_SIDE = 400, 560
MOST_BOXES = 300
NAMED_IN_CLASS = 2


class Mark(NamedTuple):
    """A box that the page draws over a picture, in fractions of it."""

    box: Sequence[float]
    name: str = ""
    colour: str = PALETTE[1]
    dashed: bool = False


class Tag(NamedTuple):
    """A label below a picture, with the number and the colour of its boxes, if it has any."""

    name: str
    boxes: int = 0
    colour: str = ""


def sheet(split: Split, names: Sequence[str]) -> dict[str, Any]:
    """Returns what sheet.html shows of a split whose classes have these `names`."""
    has_boxes = objects_in(split, 0) is not None
    count, long_side = (SCENES, SCENE_LONG_SIDE) if has_boxes else (PHOTOS, LONG_SIDE)
    chosen, pictures = evenly(split, count), []
    for photo in chosen:
        # A photo that went during a run must not cost the run its results.
        with suppress(ChangedPhotoError):
            pictures.append(labelled_picture(split, photo, names, long_side))
    shown = np.unique(split.take(chosen).truth.classes_shown()[:, 1])
    return {"pictures": pictures, "has_boxes": has_boxes, "classes": (len(shown), len(names))}


def evenly(split: Split, count: int) -> list[int]:
    """Chooses photos at random, each for the class that has had the fewest. Having none is one."""
    random, pairs = np.random.default_rng(0), split.truth.classes_shown()
    empty = np.setdiff1d(np.arange(len(split)), pairs[:, 0])
    none = pairs[:, 1].max(initial=0) + 1
    pairs = np.vstack([pairs, np.column_stack([empty, np.full_like(empty, none)])])
    photos, classes = pairs[random.permutation(len(pairs))].T
    times, chosen = np.zeros(none + 1, int), list[tuple[int, int]]()
    # Among equals, any class is as likely as another, however many photos it has.
    luck = random.random(len(times))
    while len(photos) and len(chosen) < count:
        first = (times + luck)[classes].argmin()
        chosen.append((int(classes[first]), int(photos[first])))
        is_own = photos == photos[first]
        times[classes[is_own]] += 1
        photos, classes = photos[~is_own], classes[~is_own]
    return [photo for _, photo in sorted(chosen)]


def objects_in(split: Split, photo: int) -> Objects | None:
    """Returns a photo's objects, if the data has boxes."""
    return target if isinstance(target := split.targets[photo], Objects) else None


def labelled_picture(
    split: Split, photo: int, names: Sequence[str], long_side: int
) -> dict[str, Any]:
    """Returns a photo as `annotated` in parts.html takes it, with its `file` and its `tags`."""
    marks: list[Mark] = []
    if objects := objects_in(split, photo):
        marks, tags = _marks(objects, names)
    elif names:
        tags = [Tag(names[shown]) for _, shown in split.take([photo]).truth.classes_shown()]
    else:
        tags = [Tag(np.array2string(np.asarray(split.targets[photo]), precision=4, threshold=8))]
    picture = marked(Image.fromarray(split.image(photo)), marks, long_side)
    return picture | {"file": split.name(photo), "tags": tags}


def marked(image: Image.Image, marks: Sequence[Mark], long_side: int) -> dict[str, Any]:
    return embedded(image, long_side) | {"size": image.size, "marks": marks}


def _marks(objects: Objects, names: Sequence[str]) -> tuple[list[Mark], list[Tag]]:
    counts = Counter(sorted(objects.classes.tolist()))
    # A class keeps its colour from photo to photo, if there are enough colours.
    order = range(len(names)) if len(names) <= len(PALETTE) else counts
    colours = {target: colour_of(place) for place, target in enumerate(order)}
    marks, named = [], Counter[int]()
    for row in np.argsort(-area(objects.boxes), kind="stable")[:MOST_BOXES]:
        target = int(objects.classes[row])
        named[target] += 1
        # A name on every box would hide a crowded photo.
        name = names[target] if named[target] <= NAMED_IN_CLASS else ""
        marks.append(
            Mark(objects.boxes[row].tolist(), name, colours[target], not objects.counted[row])
        )
    return marks, [Tag(names[target], count, colours[target]) for target, count in counts.items()]
