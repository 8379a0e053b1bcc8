"""Finds the likeliest reason why a detector has learnt little."""

import numpy as np

from nin_keras.data import Dataset
from nin_keras.detection.predictors import BoxPredictor
from nin_keras.detection.scoring import evaluate
from trainers.tasks.detection.defaults import object_sides, usual_crops

PHOTOS_TO_SCORE = 48
# In pixels of the input, whose cells are 8 apart.
TINY_SIDE = 10
LARGE_GAP = 0.25


def likeliest_cause(
    predictor: BoxPredictor, dataset: Dataset, map50: float, crops: int, is_pretrained: bool
) -> str:
    """Returns the cause and its remedy, after a run that saw `crops` and validated at `map50`."""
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
            "Raise `image_size`, or cut the photos into tiles."
        )
    if (share := crops / usual_crops(train, is_pretrained)) < 0.5:
        return (
            f"The run had {share:.1%} of the usual length for this data. Train for more `epochs`, "
            "or drop that and `max_steps`."
        )
    if not is_pretrained:
        return "It was trained from scratch, which needs far more photos. Add `weights=imagenet`."
    return (
        f"It scores only {seen:.2f} on its own training photos, so the boxes may be wrong or "
        "missing. Look at the training photos in the report, or run `python -m trainers.audit`."
    )
