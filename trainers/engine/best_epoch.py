"""Chooses among a run's epochs by their validation scores."""

from collections.abc import Sequence
from typing import Any

import tensorflow as tf

Row = dict[str, Any]


def best_epoch(history: Sequence[Row]) -> Row:
    """By accuracy, then by loss or by the stricter mAP. Of equals, the first."""

    def merit(row: Row) -> tuple[float, float]:
        if "val_map50" in row:
            return row["val_map50"], row["val_map"]
        return row["val_top1"], -row["val_loss"]

    return max(history, key=merit)


def has_stalled(history: Sequence[Row], patience: int | None) -> bool:
    """It needs only the history, so a resumed run decides as an unbroken one does."""
    if not (patience and history):
        return False
    return bool(history[-1]["epoch"] - best_epoch(history)["epoch"] >= patience)


class BestWeights:
    """A copy of `variables` as they were after the best epoch."""

    def __init__(self, variables: Sequence[tf.Variable]) -> None:
        self._sources = variables
        self.variables = [tf.Variable(source.numpy(), trainable=False) for source in variables]

    def update(self, history: Sequence[Row]) -> None:
        if self.variables and best_epoch(history) is history[-1]:
            for copy, source in zip(self.variables, self._sources, strict=True):
                copy.assign(source.numpy())

    def restore(self) -> None:
        for copy, source in zip(self.variables, self._sources, strict=True):
            source.assign(copy.numpy())
