"""Checks a machine's devices with the trainer's own step, on GoogLeNet and random images."""

import time
from dataclasses import replace
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from nin_keras.data import load_dataset
from nin_keras.errors import InputError
from nin_keras.logs import get_logger
from trainers.engine.devices import cause_of, counted, local_devices, warn_of_unusable_gpu
from trainers.engine.distribute.cluster import Cluster
from trainers.engine.distribute.strategies import Mirrored, split_cpu
from trainers.engine.loop import distributed_batches
from trainers.engine.precision import POLICIES, computing_in, fastest_precision
from trainers.engine.step import TrainingStep, as_floats
from trainers.options.recipe import Recipe
from trainers.tasks.classification import defaults
from trainers.tasks.classification.feeds import LiveFeed
from trainers.tasks.classification.task import Classification
from trainers.tasks.networks import build_network

log = get_logger(__name__)

# Rounding flips a few ReLUs and maxima. A wrong kernel or all-reduce is off by about 1.
TOLERANCE = 0.05
COMPARED_IMAGES = 4
WARM_UP_STEPS = 2


class _OnNoise(Classification):
    def batches(self, start: int, shard: int, shards: int) -> tf.data.Dataset:
        random, size = np.random.default_rng(0), self.recipe.batch_size
        images = random.integers(256, size=(size, *self.model.input_shape[1:]), dtype=np.uint8)
        targets = random.integers(len(self.model.labels), size=size, dtype=np.int32)
        return tf.data.Dataset.from_tensors((images, targets))


class _Trial:
    """A model and one batch on some devices. `recipe` has the global batch."""

    def __init__(
        self, recipe: Recipe, devices: list[str], precision: str = "float32", xla: bool = False
    ) -> None:
        cluster, dataset = Cluster(Mirrored(devices)), load_dataset("sample")
        keras.utils.set_random_seed(0)
        with cluster.strategy.scope(), computing_in(precision):
            model = build_network(recipe, dataset.labels, None)
        self._task = _OnNoise(LiveFeed(model, dataset, recipe, cluster, seed=0))
        self._step = TrainingStep(self._task, recipe, cluster.strategy, precision == "float16", xla)
        self._batch = next(distributed_batches(self._task, cluster, recipe.batch_size, 0))

    def _train(self, steps: int, rate: float = 0.0) -> None:
        results = [self._step(self._batch, step, rate, False) for step in range(steps)]
        if as_floats(results[-1])["diverged"]:
            raise FloatingPointError("the gradient is not finite")

    def update(self) -> np.ndarray:
        """What one step adds to the weights."""

        def weights() -> np.ndarray:
            return np.concatenate([weight.numpy().ravel() for weight, _ in self._task.trainable])

        before = weights()
        self._train(1, rate=1.0)
        return weights() - before

    def images_per_second(self, seconds: float) -> float:
        self._train(WARM_UP_STEPS)
        started, steps = time.perf_counter(), 0
        while (spent := time.perf_counter() - started) < seconds or not steps:
            self._train(more := max(steps // 4, 1))
            steps += more
        return steps * self._task.recipe.batch_size / spent


def check_devices(
    image_size: int, batch_size: int, width: float, seconds: float, cpu_replicas: int | None = None
) -> dict[str, Any]:
    """Compares one step with the CPU's, and times each precision and number of replicas."""
    gpus = [f"GPU:{index}" for index in range(len(tf.config.get_visible_devices("GPU")))]
    if cpu_replicas and gpus:
        raise InputError("`cpu_replicas` is for a machine with no GPU. Drop it.")
    lacks_gpu = warn_of_unusable_gpu()
    devices = gpus or split_cpu(cpu_replicas or 1)
    log.info(f"Devices: {counted(names := local_devices(len(devices)))}.")
    recipe = replace(defaults.photos(defaults.LARGE_SET), image_size=image_size, width=width)
    difference = None if devices == ["CPU:0"] else _difference_from_cpu(recipe, devices)

    best = fastest_precision()
    # A CPU emulates the others, tens of times more slowly.
    precisions = list(POLICIES) if gpus else list(dict.fromkeys(["float32", best]))
    doubling = [2**power for power in range(1, (len(devices) - 1).bit_length() + 1)]
    cases = [(precision, False, 1) for precision in precisions] + [(best, True, 1)]
    cases += [(best, False, min(count, len(devices))) for count in doubling]
    speeds = []
    for precision, xla, replicas in cases:
        log.info(f"Timing {precision}{' with XLA' if xla else ''}; replicas: {replicas}.")
        row: dict[str, Any] = {"precision": precision, "xla": xla, "replicas": replicas}
        whole = replace(recipe, batch_size=batch_size * replicas)
        try:
            speed = _Trial(whole, devices[:replicas], precision, xla).images_per_second(seconds)
            speeds.append(row | {"images_per_second": speed, "error": None})
        except (tf.errors.OpError, FloatingPointError) as error:
            speeds.append(row | {"images_per_second": None, "error": cause_of(error)[:300]})
    agrees = difference is None or difference <= TOLERANCE
    usual = [row for row in speeds if row["precision"] == best and not row["xla"]]
    return {
        "devices": names,
        "difference_from_cpu": difference,
        "tolerance": TOLERANCE,
        "speeds": speeds,
        "passed": agrees and not lacks_gpu and not any(row["error"] for row in usual),
    }


def _difference_from_cpu(recipe: Recipe, devices: list[str]) -> float:
    """Returns how far a step on all the devices is from the CPU's, relative to its length."""
    # Each replica has its own dropout masks and normalisation statistics.
    exact = replace(recipe, dropout=0.0, aux_heads=False, batch_norm=False, weight_decay=0.0)
    # Clipping would hide a gradient of the wrong length.
    exact = replace(exact, batch_size=COMPARED_IMAGES * len(devices), clip_norm=0.0)
    rounds = tf.config.experimental.tensor_float_32_execution_enabled()
    tf.config.experimental.enable_tensor_float_32_execution(False)
    try:
        found, wanted = (_Trial(exact, each).update() for each in (devices, ["CPU:0"]))
    except (tf.errors.OpError, FloatingPointError) as error:
        raise InputError(f"A training step fails on these devices: {error}") from error
    finally:
        tf.config.experimental.enable_tensor_float_32_execution(rounds)
    return float(np.linalg.norm(found - wanted) / np.linalg.norm(wanted))
