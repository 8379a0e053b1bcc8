"""All that depends on whether an image has one class or any number of labels."""

from collections.abc import Container

from nin_keras.evaluation.objectives.multi_label import MultiLabel
from nin_keras.evaluation.objectives.objective import Objective
from nin_keras.evaluation.objectives.one_class import OneClass
from nin_keras.labels import Labels

__all__ = ["MULTI_LABEL", "ONE_CLASS", "Objective", "objective_in", "objective_of"]

ONE_CLASS: Objective = OneClass()
MULTI_LABEL: Objective = MultiLabel()


def objective_of(*labels: Labels) -> Objective:
    """Returns the objective of a model or of data, or the one by which they meet."""
    return MULTI_LABEL if any(each.multi_label for each in labels) else ONE_CLASS


def objective_in(scores: Container[str]) -> Objective:
    """Returns the objective that some stored scores were measured by."""
    return MULTI_LABEL if MULTI_LABEL.key in scores else ONE_CLASS
