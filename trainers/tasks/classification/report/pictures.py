"""Chooses the pictures of a classifier's report."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from PIL import Image

from nin_keras import Classifier
from nin_keras.data import Split
from nin_keras.data.dataset import places_in_class
from nin_keras.evaluation import Evaluation, KerasPredictor, map_classes
from nin_keras.evaluation.conditions import CONDITIONS
from trainers.report.pictures import LONG_SIDE, data_uri, embedded

MISTAKES = 18
CLASS_MAPS = 6

Picture = dict[str, Any]
"""As the gallery in parts.html takes it."""


def worst_mistakes(split: Split, evaluation: Evaluation) -> list[Picture]:
    """The wrong answers that the model was surest of."""
    order = np.argsort(-evaluation.scores[:, 0], kind="stable")
    worst = order[~evaluation.correct[order]][:MISTAKES].tolist()
    return [_picture(Image.fromarray(split.image(i)), split, evaluation, i) for i in worst]


def class_map_pictures(model: Classifier, split: Split, evaluation: Evaluation) -> list[Picture]:
    """Maps of the surest right answers, a class at a time. A dense head has none."""
    predictor = KerasPredictor(model)
    if not predictor.has_class_maps:
        return []
    pictures = []
    for index in _surest_of_each_class(evaluation)[:CLASS_MAPS]:
        [found] = map_classes(predictor, split.image(index), [evaluation.ranked[index, 0]])
        pictures.append(_picture(found.draw(LONG_SIDE), split, evaluation, index))
    return pictures


def condition_pictures(
    model: Classifier, split: Split, evaluation: Evaluation, scores: Sequence[dict[str, Any]]
) -> list[dict[str, Any]]:
    """Gives each of `score_conditions`'s rows a title, and one photo under that condition."""
    photo = split.image(_surest_of_each_class(evaluation)[0])
    rows = []
    for row in scores:
        condition = CONDITIONS[row["name"]]
        example = Image.fromarray(condition.apply(photo, model.resize_rule))
        # Strong compression would smooth the noise away.
        rows.append(row | {"title": condition.title, "uri": data_uri(example, "webp", quality=90)})
    return rows


def _surest_of_each_class(evaluation: Evaluation) -> list[int]:
    """Right answers first: each class's surest, then each class's second, and so on."""
    order = np.lexsort((-evaluation.scores[:, 0], ~evaluation.correct))
    turns = places_in_class(evaluation.ranked[order, 0])
    return order[np.lexsort((turns, ~evaluation.correct[order]))].tolist()


def _picture(image: Image.Image, split: Split, evaluation: Evaluation, index: int) -> Picture:
    return embedded(image) | {
        "file": split.name(index),
        "true": int(evaluation.targets[index]),
        "predicted": int(evaluation.ranked[index, 0]),
        "score": float(evaluation.scores[index, 0]),
    }
