"""Makes the pictures of a classifier's report."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from PIL import Image

from nin_keras import Classifier
from nin_keras.data import Split
from nin_keras.evaluation import KerasPredictor, map_classes
from nin_keras.evaluation.conditions import CONDITIONS
from trainers.report.pictures import LONG_SIDE, data_uri, embedded

CLASS_MAPS = 6

Picture = dict[str, Any]
"""As the gallery in parts.html takes it."""


class Example(NamedTuple):
    """An answer for the image at a position in the split."""

    image: int
    true: int
    predicted: int
    score: float


def picture(split: Split, example: Example, drawn: Image.Image | None = None) -> Picture:
    drawn = drawn or Image.fromarray(split.image(example.image))
    return embedded(drawn) | {"file": split.name(example.image)} | example._asdict()


def class_map_pictures(model: Classifier, split: Split, surest: Sequence[Example]) -> list[Picture]:
    """Maps of the first examples. A dense head has none."""
    predictor = KerasPredictor(model)
    if not predictor.has_class_maps:
        return []
    pictures = []
    for example in surest[:CLASS_MAPS]:
        [found] = map_classes(predictor, split.image(example.image), [example.predicted])
        pictures.append(picture(split, example, found.draw(LONG_SIDE)))
    return pictures


def condition_pictures(
    model: Classifier, split: Split, example: Example, scores: Sequence[dict[str, Any]]
) -> list[dict[str, Any]]:
    """Gives each of `score_conditions`'s rows a title, and one photo under that condition."""
    photo, rows = split.image(example.image), []
    for row in scores:
        condition = CONDITIONS[row["name"]]
        spoilt = Image.fromarray(condition.apply(photo, model.resize_rule))
        # Strong compression would smooth the noise away.
        rows.append(row | {"title": condition.title, "uri": data_uri(spoilt, "webp", quality=90)})
    return rows
