"""Finds the likeliest reason why a detector has learnt little."""

import numpy as np

from nin_keras.data import Dataset
from nin_keras.detection.predictors import BoxPredictor
from nin_keras.detection.scoring import evaluate
from trainers.tasks.detection.defaults import object_sides

PHOTOS_TO_SCORE = 48
# In pixels of the input, whose cells are 8 apart.
TINY_SIDE = 10
LARGE_GAP = 0.25


def likeliest_cause(
    predictor: BoxPredictor, dataset: Dataset, map50: float, length: float, is_pretrained: bool
) -> str:
    """Returns the cause of a validation score of `map50`, and its remedy.

    Args:
        length: The run's epochs, as a fraction of the default's.
    """
    train, rule = dataset.train, predictor.resize_rule
    seen = evaluate(predictor, train.sample(PHOTOS_TO_SCORE), dataset.labels).map50
    if seen > map50 + LARGE_GAP:
        return (
            f"It scores {seen:.2f} on training photos, so those are too few, or the validation "
            "photos are unlike them. Add photos like the ones that it must work on."
        )
    pixels = (rule.width, rule.height)
    side = np.median([np.median(np.sqrt((each * pixels).prod(1))) for each in object_sides(train)])
    if side < TINY_SIDE:
        return (
            f"A typical object is {side:.0f} px wide in its {rule.width}×{rule.height} input. "
            "Raise --image_size, or cut the photos into tiles."
        )
    if length < 0.5:
        return (
            f"The run had {length:.1%} of the usual length for this data. Raise --epochs, or "
            "let it run to its end with neither that nor --max_steps."
        )
    if not is_pretrained:
        return "It was trained from scratch, which needs far more photos. Add --weights=imagenet."
    return (
        f"It scores only {seen:.2f} on its own training photos, so the boxes may be wrong or "
        "missing. Look at the training photos in the report, or run python -m trainers.audit."
    )
