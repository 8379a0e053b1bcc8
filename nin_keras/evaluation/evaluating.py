"""Runs classifiers on labelled images, and scores them by their objective."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from nin_keras.errors import InputError
from nin_keras.evaluation.crops import largest_view
from nin_keras.evaluation.ensemble import Ensemble
from nin_keras.evaluation.objectives import objective_of
from nin_keras.labels import Labels
from nin_keras.predictor import Predictor

if TYPE_CHECKING:
    from nin_keras.data import Split


def evaluate(
    predictors: Predictor | Sequence[Predictor],
    split: "Split",
    data_labels: Labels,
    *,
    crops: int = 1,
    batch_size: int | None = None,
) -> Any:
    """Scores a model, or the average of several, on every image of `split` once.

    Args:
        predictors: A `KerasPredictor` or `TFLitePredictor`, or a list of them.
        split: The images.
        data_labels: The classes that `split.targets` refers to. Those with images are matched to
            the model's by id, then by name, so they may be a subset and in any order. If the
            model has the added class for unknown photos, that is the answer for any that it lacks.
        crops: 1, 10 or 144 views of each image.
        batch_size: The most views that a model gets at once.

    Returns:
        An `Evaluation`, or a `MultiLabelEvaluation` if the model or the data is multi-label.
    """
    ensemble = Ensemble(predictors, crops=crops, batch_size=batch_size)
    if not len(split):
        raise InputError("There are no images to score. Give the data some validation images.")
    split = split.with_detail(*(largest_view(m.resize_rule, crops) for m in ensemble.members))
    return objective_of(ensemble.labels, data_labels).evaluate(ensemble, split, data_labels)
