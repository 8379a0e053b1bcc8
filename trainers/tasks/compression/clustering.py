"""Has the weights of each kernel share a few values. Pruned weights stay at zero."""

from collections.abc import Iterable
from functools import partial
from typing import Any

import numpy as np
import tensorflow as tf

from tflite.quantization.compensation import round_kernel
from trainers.tasks.compression.libraries import tfmot
from trainers.tasks.compression.moments import Moments, input_moments
from trainers.tasks.compression.stage import Stage, is_pruned, wrap_layers

# Run to its end, k-means clips the largest weights, and uses every value about as often, which is
# the worst case for gzip.
K_MEANS_ROUNDS = 3


def clustering(
    twin: Any,
    names: frozenset[str],
    clusters: int,
    calibration: Iterable[tf.Tensor],
    centred: bool = False,
) -> Stage:
    """Clusters the layers `names`, and wraps them so they stay so. See also `input_moments`."""
    moments = input_moments(twin, names, calibration, centred)
    api = tfmot.clustering.keras

    def wrap(layer: Any) -> Any:
        return api.cluster_weights(
            layer,
            clusters,
            api.CentroidInitialization.LINEAR,
            preserve_sparsity=is_pruned(layer.kernel.numpy()),
        )

    model = wrap_layers(twin, names, wrap)
    shared = []
    for layer in model.layers:
        if hasattr(layer, "cluster_centroids"):
            centroids = layer.cluster_centroids["kernel"]
            kernel = layer.original_clusterable_weights["kernel"]
            values = refine(centroids.numpy(), kernel.numpy())
            centroids.assign(values)
            own = moments.get(layer.layer.name, Moments())
            own.replace_kernel(
                kernel, layer.layer.bias, _onto(values, kernel.numpy(), own.products)
            )
            # tfmot's own compares every weight with every centroid, at each step.
            layer.clustering_algorithms["kernel"].get_pulling_indices = partial(nearest, centroids)
            shared.append(centroids)
    return Stage(model, api.strip_clustering, shared)


def refine(centroids: np.ndarray, kernel: np.ndarray) -> np.ndarray:
    """Moves ascending centroids toward the means of their weights. One that is zero stays there."""
    weights = np.sort(kernel[kernel != 0])
    sums = np.append(0, np.cumsum(weights, dtype=np.float64))
    for _ in range(K_MEANS_ROUNDS):
        borders = np.searchsorted(weights, (centroids[1:] + centroids[:-1]) / 2)
        ends = np.array([0, *borders, len(weights)])
        counts = np.diff(ends)
        means = np.diff(sums[ends]) / np.maximum(counts, 1)
        centroids = np.where((counts > 0) & (centroids != 0), means, centroids).astype(np.float32)
    return centroids


def _onto(values: np.ndarray, kernel: np.ndarray, moments: np.ndarray | None) -> np.ndarray:
    """Gives each weight one of the ascending `values`, and leaves zeros as they are."""
    borders = (values[1:] + values[:-1]) / 2
    kept = kernel.reshape(-1, kernel.shape[-1]) != 0
    return round_kernel(kernel, moments, lambda row, i: values[borders.searchsorted(row)] * kept[i])


def nearest(centroids: tf.Variable, kernel: tf.Tensor) -> tf.Tensor:
    """Returns the index of the centroid nearest to each weight."""
    order = tf.argsort(centroids)
    ascending = tf.gather(centroids, order)
    places = tf.searchsorted((ascending[1:] + ascending[:-1]) / 2, tf.reshape(kernel, [-1]))
    return tf.reshape(tf.gather(tf.cast(order, tf.int64), places), kernel.shape)
