"""Runs a Keras model in LiteRT, which convolves float32 faster on a CPU than TensorFlow does."""

from concurrent.futures import ThreadPoolExecutor
from queue import SimpleQueue

import keras
import numpy as np

from nin_keras.evaluation.keras_predictor import Forward
from nin_keras.resizing import ResizeRule
from nin_keras.threads import THREADS
from tflite.interpreter import Runner
from tflite.lowering import inference, lower
from tflite.speedups import narrow_bands


def litert_forward(model: keras.Model, rule: ResizeRule) -> Forward:
    """As `compile_forward`, for a model with one output and with the weights that it has now."""
    graph = lower(inference(model), rule)
    narrow_bands(graph)
    content = graph.serialize()
    # One for each thread: an interpreter's own threads spin while they wait for a busy core.
    idle = SimpleQueue[Runner]()
    for _ in range(THREADS):
        idle.put(Runner(content))

    def run(image: np.ndarray) -> np.ndarray:
        runner = idle.get()
        try:
            return runner(image)[0]
        finally:
            idle.put(runner)

    pool = ThreadPoolExecutor(THREADS)  # its threads end when it is dropped
    return lambda images: np.concatenate(list(pool.map(run, images)))
