"""Whether two layouts say the same, as they do where labels were converted and both are kept."""

from collections.abc import Iterator

import numpy as np

from nin_keras.data.images.index import index_files
from nin_keras.data.layouts.annotations import Annotation, Labelling
from nin_keras.data.layouts.boxes.coordinates import place_boxes
from nin_keras.data.layouts.naming import class_key

# Converting rounds, and VOC counts from 1.
PIXELS_APART = 2.5

Pairs = dict[str, tuple[Annotation, Annotation]]


def difference_between(first: Labelling, second: Labelling) -> str:
    """Returns one way in which they differ on the photos that both describe, or nothing."""
    own = {each.photo: each for each in first.annotations}
    pairs = {
        each.photo: (own[each.photo], each) for each in second.annotations if each.photo in own
    }
    for photo, (one, other) in pairs.items():
        if other.role and other.role != (one.role or "train"):
            return f"they put {photo} in different splits"
    if first.source.wants_boxes:
        names = list(_matched_boxes(first, pairs))
    else:
        names = [
            (photo, _classes(a), _classes(b)) for photo, (a, b) in pairs.items() if _classes(b)
        ]
    # A table may have other words or numbers for the classes, if each stays one class.
    forth, back, known = dict[str, str](), dict[str, str](), {name for _, name, _ in names}
    for photo, name, twin in names:
        may_differ = first.name == "folders" or name.isdecimal() or twin.isdecimal()
        is_renamed = name and twin and may_differ and twin not in known
        is_one_class = forth.setdefault(name, twin) == twin and back.setdefault(twin, name) == name
        if not (is_one_class and (name == twin or is_renamed)):
            said = (repr(each) if each else "nothing" for each in (name, twin))
            return "for {}, the first has {} where the second has {}".format(photo, *said)
    return ""


def _classes(annotation: Annotation) -> str:
    names = annotation.classes or [box.name for box in annotation.boxes]
    return ",".join(sorted(set(map(class_key, names))))


def _matched_boxes(found: Labelling, pairs: Pairs) -> Iterator[tuple[str, str, str]]:
    """Yields each box's photo, and its class in each layout. It is empty in one that lacks it."""
    images = index_files(found.source.root, list(pairs)).images
    ours, theirs = (
        place_boxes([pairs[name][side] for name in images.names], images, Labelling(found.source))
        for side in (0, 1)
    )
    for row in sorted(ours.keys() & theirs.keys()):
        photo, size = images.names[row], np.tile(images.full_sizes()[row][::-1], 2)
        names = [class_key(box.name) for box, _ in theirs[row]]
        corners = np.reshape([each for _, each in theirs[row]], (-1, 4))
        is_free = np.ones(len(names), bool)
        for box, own in ours[row]:
            near = np.flatnonzero(is_free & ((abs(corners - own) * size).max(1) <= PIXELS_APART))
            twins = sorted(near, key=lambda at: names[at] != class_key(box.name))[:1]
            is_free[twins] = False
            yield photo, class_key(box.name), "".join(names[at] for at in twins)
        yield from ((photo, "", names[at]) for at in np.flatnonzero(is_free))
