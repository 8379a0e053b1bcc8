"""Winograd's convolution against the direct one, forward and back, beside the rule's estimate.

python -m benchmarks.convolutions

Where the rule picks Winograd's and the gain is below 1×, its estimate does not suit this CPU.
"""

import argparse
import os
import timeit
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

# Batch, side of the map, channels, filters and side of the kernel.
LAYERS = (
    *((64, 16, 96, 192, 5), (64, 8, 192, 192, 3), (64, 14, 48, 128, 5), (64, 7, 48, 128, 5)),
    *((128, 16, 32, 96, 3), (128, 16, 96, 96, 3), (128, 14, 96, 96, 3), (128, 7, 192, 192, 3)),
    *((128, 4, 192, 256, 3), (128, 3, 192, 256, 3), (64, 14, 24, 64, 3), (64, 7, 48, 72, 3)),
    *((16, 56, 64, 192, 3), (16, 28, 96, 128, 3), (16, 28, 16, 32, 5), (16, 28, 32, 96, 5)),
    *((16, 14, 96, 208, 3), (16, 14, 16, 48, 5), (16, 14, 32, 128, 5), (16, 7, 160, 320, 3)),
    *((16, 7, 48, 128, 5), (2, 7, 192, 384, 3), (2, 14, 160, 320, 3), (4, 8, 512, 512, 3)),
    *((2, 28, 64, 64, 3), (2, 112, 128, 128, 3), (2, 4, 512, 512, 3), (32, 32, 64, 64, 3)),
)


def gain(convolve: Callable[[Any, Any], Any], images: Any, kernel: Any, rounds: int) -> float:
    import tensorflow as tf

    def both_ways(function: Callable[[Any, Any], Any], *arguments: Any) -> Any:
        with tf.GradientTape() as tape:
            tape.watch(arguments)
            outputs = function(*arguments)
        return tape.gradient(outputs, arguments, outputs)

    steps = [
        partial(tf.function(partial(both_ways, function), autograph=False), images, kernel)
        for function in (partial(tf.nn.conv2d, strides=1, padding="SAME"), convolve)
    ]
    times = np.array([[timeit.timeit(step, number=1) for step in steps] for _ in range(rounds + 1)])
    return float(np.median(times[1:, 0] / times[1:, 1]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    flags = parser.parse_args()
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")
    import tensorflow as tf

    from nin_keras.layers import winograd

    for batch, side, channels, filters, size in LAYERS:
        axis = winograd.Axis.tiled(side, size, "same")
        assert axis
        images = tf.random.normal([batch, side, side, channels])
        kernel = tf.random.normal([size, size, channels, filters])
        convolve = partial(winograd.convolve, rows=axis, columns=axis)
        measured = gain(convolve, images, kernel, flags.rounds)
        estimated = winograd.estimated_gain(batch, axis, axis, channels, filters)
        is_chosen = winograd.tiling_that_pays(images, kernel.shape, "same") is not None
        print(
            f"{batch} × {side}², {channels} to {filters}, {size}×{size}: {measured:.2f}×, "
            f"estimated {estimated:.2f}×, {'Winograd' if is_chosen else 'direct'}",
            flush=True,
        )


if __name__ == "__main__":
    main()
