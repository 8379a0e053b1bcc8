"""Chooses among a run's epochs by their validation scores."""

from collections.abc import Sequence
from typing import Any

import tensorflow as tf

Row = dict[str, Any]


def best_epoch(history: Sequence[Row], monitored: Sequence[str]) -> Row:
    """Returns the row that a task's `monitored` metrics rank highest. Of equals, the first."""

    def merit(row: Row) -> list[float]:
        return [-row[f"val_{x[1:]}"] if x[0] == "-" else row[f"val_{x}"] for x in monitored]

    return max(history, key=merit)


def has_stalled(history: Sequence[Row], monitored: Sequence[str], patience: int | None) -> bool:
    """Returns whether to stop early. It goes by the history, so a resumed run decides alike."""
    if not (patience and history):
        return False
    return bool(history[-1]["epoch"] - best_epoch(history, monitored)["epoch"] >= patience)


class BestWeights:
    """A copy of `variables` as they were after the best epoch."""

    def __init__(self, variables: Sequence[tf.Variable]) -> None:
        self._sources = variables
        self.variables = [tf.Variable(source.numpy(), trainable=False) for source in variables]

    def update(self, history: Sequence[Row], monitored: Sequence[str]) -> None:
        if self.variables and best_epoch(history, monitored) is history[-1]:
            for copy, source in zip(self.variables, self._sources, strict=True):
                copy.assign(source.numpy())

    def restore(self) -> None:
        for copy, source in zip(self.variables, self._sources, strict=True):
            source.assign(copy.numpy())
