"""Rescales a network's channels, without changing its answers, so that kernels are more even.

A kernel has one threshold for pruning and one set of shared values, and folding can leave one of
its channels a hundred times as large as another. A depthwise kernel has a scale for each channel,
so it takes up any difference for nothing. After Nagel and others' equalisation (2019).
"""

from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from nin_keras import Classifier
from tflite.quantization.weights import is_clustered
from trainers.tasks.compression.folding import counterparts, folded_twin
from trainers.tasks.compression.libraries import tf_keras
from trainers.tasks.compression.structure import DEPTHWISE, by_output, kernels, readers

# A kernel's rows and columns change each other's sizes.
ROUNDS = 3
# Of the median channel. A dead one must not be blown up.
WEAKEST = 1 / 8
# These commute with a positive gain for each channel.
PASSING = (
    tf_keras.layers.Add
    | tf_keras.layers.AveragePooling2D
    | tf_keras.layers.Flatten
    | tf_keras.layers.GlobalAveragePooling2D
    | tf_keras.layers.MaxPooling2D
    | tf_keras.layers.ZeroPadding2D
)
SCALABLE = (tf_keras.activations.linear, tf_keras.activations.relu)


class _Stream(NamedTuple):
    """The kernels at the edge of some tensors that must share their channels' gains."""

    writers: list[str]
    readers: list[str]


def balance_channels(classifier: Classifier) -> None:
    """Rescales the classifier's channels in place. The top's input stays as it is."""
    twin, own = folded_twin(classifier), counterparts(classifier)
    folded = {name: kernel.numpy() for name, kernel in kernels(twin).items()}
    *_, top = folded
    uneven = {name for name in folded if not isinstance(twin.get_layer(name), DEPTHWISE)}
    for stream in [stream for stream in _streams(twin) if top not in stream.readers] * ROUNDS:
        wishes = [-_log_sizes(folded[name], -1) for name in stream.writers if name in uneven]
        wishes += [_log_sizes(folded[name], -2) for name in stream.readers if name in uneven]
        if not wishes:
            continue
        gains = np.exp(np.mean(wishes, axis=0))
        for name in stream.writers:
            folded[name] *= by_output(gains, folded[name])
            layer, normalization = own[name]
            for weight in (normalization or layer).weights[:2]:
                weight.assign(weight * (by_output(gains, weight) if weight.ndim > 1 else gains))
        for name in stream.readers:
            folded[name] /= gains[:, None]
            kernel = own[name][0].weights[0]
            kernel.assign(kernel / gains[:, None])


def _log_sizes(kernel: np.ndarray, axis: int) -> np.ndarray:
    """Returns the log size of each channel along `axis`, relative to the median one."""
    channels = np.moveaxis(kernel, axis, 0).reshape(kernel.shape[axis], -1)
    sizes = np.sqrt(np.square(channels).mean(1))
    return np.log(np.maximum(sizes / (np.median(sizes) or np.inf), WEAKEST))


def _streams(twin: Any) -> list[_Stream]:
    """Returns the streams that only kernels write and read, none of which is clustered."""
    after = readers(twin)
    free = {
        name
        for name, kernel in kernels(twin).items()
        if twin.get_layer(name).activation in SCALABLE and not is_clustered(kernel.numpy())
    }
    groups = {name: frozenset([name]) for name in after}
    for name, layers in after.items():
        for layer in filter(_passes_gains, layers):
            group = groups[name] | groups[layer.name]
            groups |= dict.fromkeys(group, group)
    streams = []
    for members in map(sorted, dict.fromkeys(groups.values())):
        writers = [name for name in members if not _passes_gains(twin.get_layer(name))]
        outside = [layer.name for name in members for layer in after[name]]
        outside = [name for name in outside if not _passes_gains(twin.get_layer(name))]
        if outside and free.issuperset(writers + outside) and twin.layers[-1].name not in members:
            streams.append(_Stream(writers, outside))
    return streams


def _passes_gains(layer: Any) -> bool:
    same = all(x.shape[-1] == layer.output.shape[-1] for x in tf.nest.flatten(layer.input))
    return same and isinstance(layer, PASSING)
