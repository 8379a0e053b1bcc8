"""Scores saved detectors on a data set."""

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from nin_keras.detection.data.load_detection_dataset import load_detection_dataset
from nin_keras.detection.scoring import evaluate
from trainers.inference.detectors import open_detectors
from trainers.runs.leakage import leakage_warning

log = logging.getLogger(__name__)

CLASSES_SHOWN = 20


def score_models(
    models: Sequence[Path], data: str, validation_fraction: float | None, seed: int
) -> dict[str, Any]:
    predictor = open_detectors(models, cached=True)
    dataset = load_detection_dataset(data, validation_fraction, seed)
    leaks = [leakage_warning(model, data, dataset, load_detection_dataset) for model in models]
    scores = evaluate(predictor, dataset.validation, dataset.labels)
    for leak in filter(None, leaks):
        log.warning(leak)
    return scores.to_json() | {
        "left_out": [str(file) for file in dataset.left_out],
        "warnings": [*dataset.warnings, *filter(None, leaks)],
    }


def score_table(scores: Mapping[str, Any]) -> str:
    rows = sorted(scores["per_class"], key=lambda row: row["ap50"])
    weakest = f" (the {CLASSES_SHOWN} weakest)" * (len(rows) > CLASSES_SHOWN)
    return "\n".join(
        [
            f"mAP {scores['map50']:.3f} at an overlap of 0.5, and {scores['map']:.3f} from 0.5 to "
            f"0.95, on {scores['images']:,} images.",
            f"  AP 0.5  0.5–0.95  objects  class{weakest}",
            *(
                f"  {row['ap50']:6.3f}  {row['ap']:8.3f}  {row['objects']:7,}  {row['label']}"
                for row in rows[:CLASSES_SHOWN]
            ),
        ]
    )
