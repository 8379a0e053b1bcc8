"""What the stages have in common: the layers that they work on, and how they wrap them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import tensorflow as tf

from trainers.tasks.compression.libraries import tf_keras
from trainers.tasks.compression.structure import DEPTHWISE, kernels

# Of all the kernels' weights.
SMALL_SHARE = 0.01


@dataclass(frozen=True)
class Selection:
    """Names of layers. The first and the smallest add little to the download, and are spared."""

    frozen: frozenset[str]
    """The first, which also take most of the time to train."""
    compressed: frozenset[str]

    @classmethod
    def of(cls, twin: Any, frozen_share: float) -> Self:
        sizes = {name: kernel.shape.num_elements() for name, kernel in kernels(twin).items()}

        def leading(names: list[str], share: float) -> frozenset[str]:
            totals = np.cumsum([sizes[name] for name in names])
            return frozenset(names[: np.count_nonzero(totals <= share * sum(sizes.values()))])

        frozen = leading(list(sizes), frozen_share)
        # A depthwise filter has so few weights that none can make up for another.
        spared = frozen | {name for name in sizes if isinstance(twin.get_layer(name), DEPTHWISE)}
        by_size = sorted((name for name in sizes if name not in spared), key=sizes.__getitem__)
        return cls(frozen, frozenset(by_size) - leading(by_size, SMALL_SHARE))


@dataclass(frozen=True)
class Stage:
    """A twin in tfmot's wrappers, ready to train."""

    model: Any
    strip: Callable[[Any], Any] | None
    """Takes the wrappers off. None if they are part of the result."""
    shared: Sequence[tf.Variable] = ()
    """Variables in which one value stands for many weights."""
    statistics: Sequence[tf.Variable] = ()
    """Variables that each replica updates from its own images."""


# AutoGraph would take seconds to rewrite tfmot's wrappers, which do not need it.
@tf.autograph.experimental.do_not_convert
def wrap_layers(twin: Any, names: frozenset[str], wrap: Callable[[Any], Any]) -> Any:
    return tf_keras.models.clone_model(
        twin, clone_function=lambda layer: wrap(layer) if layer.name in names else layer
    )


def is_pruned(kernel: np.ndarray) -> bool:
    # Training leaves no weight at exactly zero by chance.
    return not kernel.all()
