"""How long a run is, and its learning rate at each step."""

import math
from dataclasses import dataclass

from trainers.options.recipe import Recipe

# GoogLeNet's schedule: 4% less every 8 epochs.
EXPONENTIAL_FACTOR = 0.96
EXPONENTIAL_EPOCHS = 8


@dataclass(frozen=True)
class Schedule:
    recipe: Recipe
    images: int

    @property
    def steps_per_epoch(self) -> int:
        return math.ceil(self.images / self.recipe.batch_size)

    @property
    def steps(self) -> int:
        by_epochs = self.recipe.epochs and self.recipe.epochs * self.steps_per_epoch
        return min(limit for limit in (by_epochs, self.recipe.max_steps) if limit)

    @property
    def epochs(self) -> int:
        return self.epoch_of(self.steps - 1)

    def epoch_of(self, step: int) -> int:
        """Steps count from 0, and epochs from 1."""
        return step // self.steps_per_epoch + 1

    def rate(self, step: int) -> float:
        warmup_steps = round(self.recipe.warmup * self.steps)
        if step < warmup_steps:
            return self.recipe.learning_rate * (step + 1) / warmup_steps
        done = (step - warmup_steps) / max(self.steps - warmup_steps, 1)
        match self.recipe.schedule:
            case "cosine":
                factor = (1 + math.cos(math.pi * done)) / 2
            case "linear":
                factor = 1 - done
            case "step":
                factor = 0.1 ** sum(step >= round(drop * self.steps) for drop in self.recipe.drops)
            case "exponential":
                factor = EXPONENTIAL_FACTOR ** ((self.epoch_of(step) - 1) // EXPONENTIAL_EPOCHS)
            case "constant":
                factor = 1.0
        return self.recipe.learning_rate * factor
