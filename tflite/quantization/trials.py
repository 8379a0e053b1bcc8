"""Quantises a graph to int8 in several ways, and keeps the one that measures best."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import chain, islice
from typing import NamedTuple

import numpy as np

from nin_keras.logs import get_logger
from tflite.graph import Graph
from tflite.probe import Probe
from tflite.quantization.activations import quantize_activations
from tflite.quantization.calibration import Statistics, calibrate
from tflite.quantization.equalization import equalize_residuals
from tflite.quantization.fake_quantization import Learnt

log = get_logger(__name__)

IMAGES_KEPT = 200
ONE_TRIAL_IMAGE_IN = 5


class _Trial(NamedTuple):
    name: str
    statistics: Statistics
    graph: Graph
    error: float


def best_int8(
    graph: Graph, images: Iterable[np.ndarray], learnt: Learnt, scores: int, whole: bool = False
) -> Graph:
    """Some of the calibration `images` are held out to measure on, by the output `scores`."""
    images = iter(images)
    first = list(islice(images, IMAGES_KEPT))
    held_out = range(ONE_TRIAL_IMAGE_IN - 1, len(first), ONE_TRIAL_IMAGE_IN)
    if not held_out or learnt.ranges or learnt.weight_scales:
        quantize_activations(graph, "int8", calibrate(graph, chain(first, images)), learnt, whole)
        return graph

    equalize_residuals(graph, first[::ONE_TRIAL_IMAGE_IN])
    measured = calibrate(graph, chain(first, images), held_out)

    def roots(graph: Graph) -> np.ndarray:
        # Of probabilities, their distance is Hellinger's, which a few near ties cannot dominate.
        probe = Probe(graph, [graph.main.outputs[scores]])
        values = np.array([probe(first[index])[0] for index in held_out])
        return np.sign(values) * np.sqrt(np.abs(values))

    content, expected = graph.serialize(), roots(graph)

    def attempt(name: str, statistics: Statistics) -> _Trial:
        quantize_activations(copy := Graph(content), "int8", statistics, learnt, whole)
        copy.drop_unused()
        error = float(np.square(roots(copy) - expected).sum() / len(held_out))
        log.debug("With %s, int8's error on held-out calibration images is %.3g", name, error)
        return _Trial(name, statistics, copy, error)

    def better(*trials: _Trial) -> _Trial:
        return min(trials, key=lambda trial: trial.error)

    best = better(
        attempt("the extremes", replace(measured, histograms={}, moments={})),
        attempt("least-squares ranges", replace(measured, moments={})),
    )
    if measured.moments:
        compensated = replace(best.statistics, moments=measured.moments)
        best = better(best, attempt(f"{best.name} and compensated rounding", compensated))
    return best.graph
