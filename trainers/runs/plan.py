"""What a run will do, settled before it starts."""

import hashlib
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, Self

from nin_keras.data import Dataset
from trainers.engine.schedule import Schedule
from trainers.options.recipe import Recipe
from trainers.options.run import RunOptions


@dataclass(frozen=True)
class Plan:
    recipe: Recipe
    examples: int
    """In an epoch."""
    inputs: dict[str, Any]
    """What decides the result besides the recipe, such as the data and the seed."""
    stages: Sequence[str] = ()
    """The names of the phases, if there are several. The schedule is run once for each."""
    budget: dict[str, Any] | None = None
    """The search that chose the network, if any."""
    chosen: dict[str, Any] = field(default_factory=dict)
    """The options that the search settled."""
    augmentation: Sequence[dict[str, Any]] = ()
    """For each augmentation that was checked against the classes, the verdict."""

    @property
    def schedule(self) -> Schedule:
        """Of each phase."""
        return Schedule(self.recipe, self.examples)

    @property
    def steps(self) -> int:
        return max(len(self.stages), 1) * self.schedule.steps

    @property
    def settings(self) -> dict[str, Any]:
        """Everything that decides the result. Workers and resumed runs must agree on it."""
        # A stage starts from the end of the one before it, so none can be extended.
        fixed = {"stages": self.stages, "steps_per_stage": self.schedule.steps}
        return asdict(self.recipe) | self.inputs | (fixed if self.stages else {})

    def with_augmentation(self, verdicts: Sequence[dict[str, Any]], options: RunOptions) -> Self:
        """Leaves out the augmentations that confuse classes, unless a flag asks for them."""
        ruled_out = {each["setting"]: each["value"] for each in verdicts if each["confuses"]}
        changes = {name: ruled_out[name] for name in ruled_out.keys() - options.overrides.keys()}
        return replace(self, recipe=replace(self.recipe, **changes), augmentation=verdicts)

    def to_json(self) -> dict[str, Any]:
        record = {"settings": self.settings, "steps": self.steps}
        chosen = {"budget": self.budget, "augmentation": self.augmentation}
        return record | {name: value for name, value in chosen.items() if value}


def training_inputs(options: RunOptions, dataset: Dataset) -> dict[str, Any]:
    weights = options.weights
    return {
        "data": data_setting(dataset),
        "weights": file_setting(Path(weights)) if weights and Path(weights).is_file() else weights,
        "seed": options.seed,
        "precision": options.precision,
    }


def data_setting(dataset: Dataset) -> str:
    """Returns what identifies the data. Stored runs are compared with it, letter for letter."""
    counts = f"{len(dataset.train)} + {len(dataset.validation)} images"
    return f"{counts}, fingerprint {dataset.fingerprint[:16]}"


def file_setting(path: Path) -> str:
    """Identifies a file by its contents, as its path may change."""
    with path.open("rb") as file:
        return f"sha256:{hashlib.file_digest(file, 'sha256').hexdigest()[:16]}"
