"""What the two detectors' tasks share."""

from abc import abstractmethod
from typing import Any

from nin_keras.data import Dataset
from nin_keras.labels import Labels
from trainers.engine.task import Task
from trainers.engine.variables import moving_statistics
from trainers.options.recipe import Recipe


class DetectionTask(Task):
    def __init__(self, model: Any, dataset: Dataset, recipe: Recipe, seed: int) -> None:
        self.model = model
        self.dataset = dataset
        self.recipe = recipe
        self.seed = seed
        self.variables = [variable.value for variable in model.variables]
        self.statistics = moving_statistics(model)

    @staticmethod
    @abstractmethod
    def build(recipe: Recipe, labels: Labels, weights: Any) -> Any:
        """The model, under the current strategy and precision."""
