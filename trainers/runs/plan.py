"""What a run will do, settled before it starts."""

import hashlib
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from nin_keras.data import Dataset
from nin_keras.detection.data.dataset import DetectionDataset
from trainers.engine.schedule import Schedule
from trainers.recipes.recipe import Recipe
from trainers.runs.options import TrainingOptions


@dataclass(frozen=True)
class Plan:
    schedule: Schedule
    settings: dict[str, Any]
    """Everything that decides the result. Workers and resumed runs must agree on it."""
    budget: dict[str, Any] | None
    """The search that chose the network, if any."""

    @property
    def recipe(self) -> Recipe:
        return self.schedule.recipe

    def to_json(self) -> dict[str, Any]:
        record = {"settings": self.settings, "steps": self.schedule.steps}
        return record | {"budget": self.budget} if self.budget else record


def settings_of(
    recipe: Recipe, options: TrainingOptions, dataset: Dataset | DetectionDataset
) -> dict[str, Any]:
    """Files count by their contents, as their paths may change."""
    return asdict(recipe) | {
        "data": data_setting(dataset),
        "weights": _by_contents(options.weights),
        "seed": options.seed,
        "precision": options.precision,
    }


def data_setting(dataset: Dataset | DetectionDataset) -> str:
    counts = f"{len(dataset.train)} + {len(dataset.validation)} images"
    return f"{counts}, fingerprint {dataset.fingerprint[:16]}"


def _by_contents(weights: str | None) -> str | None:
    if not weights or not Path(weights).expanduser().is_file():
        return weights
    with Path(weights).expanduser().open("rb") as file:
        return f"sha256:{hashlib.file_digest(file, 'sha256').hexdigest()[:16]}"
