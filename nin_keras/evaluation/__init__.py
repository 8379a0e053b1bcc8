"""Scores classifiers and ensembles, with the GoogLeNet paper's crops, and draws class maps."""

from nin_keras.evaluation.class_maps import ClassMap, map_classes
from nin_keras.evaluation.ensemble import Ensemble
from nin_keras.evaluation.evaluating import evaluate
from nin_keras.evaluation.keras_predictor import KerasPredictor
from nin_keras.evaluation.label_sets import MultiLabelEvaluation
from nin_keras.evaluation.scoring import Evaluation, rank

__all__ = [
    "ClassMap",
    "Ensemble",
    "Evaluation",
    "KerasPredictor",
    "MultiLabelEvaluation",
    "evaluate",
    "map_classes",
    "rank",
]
