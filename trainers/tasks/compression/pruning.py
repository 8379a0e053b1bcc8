"""Sets the smallest weights of each kernel to zero."""

from collections.abc import Iterable
from functools import partial
from typing import Any

import numpy as np
import tensorflow as tf

from tflite.quantization.compensation import round_kernel
from trainers.tasks.compression.libraries import tfmot
from trainers.tasks.compression.moments import input_moments
from trainers.tasks.compression.stage import Stage, wrap_layers


def pruning(
    twin: Any,
    names: frozenset[str],
    sparsity: float,
    calibration: Iterable[tf.Tensor],
    centred: bool = False,
) -> Stage:
    """Prunes the layers `names`, and wraps them so they stay pruned. See also `input_moments`."""
    for name, moments in input_moments(twin, names, calibration, centred).items():
        layer = twin.get_layer(name)
        shrunk = _shrink_smallest(layer.kernel.numpy(), moments.products, sparsity)
        moments.replace_kernel(layer.kernel, layer.bias, shrunk)
    api = tfmot.sparsity.keras
    # tfmot counts steps from 1. Its mask makes the share exact, and holds it through training.
    schedule = api.ConstantSparsity(sparsity, begin_step=1, end_step=1)
    model = wrap_layers(twin, names, partial(api.prune_low_magnitude, pruning_schedule=schedule))
    # Outside `fit` no callback starts the wrappers' count. They go on from here by themselves.
    for layer in model.layers:
        if hasattr(layer, "pruning_step"):
            layer.pruning_step.assign(0)
    return Stage(model, _strip)


def _strip(model: Any) -> Any:
    # The last update has moved the pruned weights too, and tfmot's stripping leaves them so.
    for layer in model.layers:
        if hasattr(layer, "pruning_obj"):
            layer.pruning_obj.weight_mask_op()
    return tfmot.sparsity.keras.strip_pruning(model)


def _shrink_smallest(kernel: np.ndarray, moments: np.ndarray | None, sparsity: float) -> np.ndarray:
    """Shrinks the least weights, but not to zero: tfmot's mask keeps ties at its threshold."""
    least = np.quantile(np.abs(kernel), sparsity)
    return round_kernel(
        kernel, moments, lambda row, _: np.where(np.abs(row) < least, row * 1e-6, row)
    )
