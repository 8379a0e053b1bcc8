"""The heads that turn a backbone's features into a logit for each class."""

from typing import Any, NamedTuple

from nin_keras.layers.composite import CLASSIFIER_INITIALIZER, LayerSet

# The layer with the logits' weights: a dense one, or the convolution that makes class maps.
TOP_NAMES = ("classifier", "head_classifier")
DENSE_DROPOUT = 0.5


class Head(NamedTuple):
    """The end of a classifier, as tensors of its graph and names of its layers."""

    logits: Any
    top: str | None
    """The last layer with weights. None if the logits are simply the means of `maps`."""
    features: Any
    """What `top` receives."""
    maps: Any = None
    """The feature maps that are averaged on the way to the logits, if any are."""
    hidden: str | None = None
    """An `MLPConv` of one layer and ReLU, between that average and `top`."""


def linear_head(
    layers: LayerSet, pooled: Any, classes: int, maps: Any = None, **options: Any
) -> Head:
    """Applies a linear layer to a vector. `maps` are those that it was averaged from."""
    options = {"kernel_initializer": CLASSIFIER_INITIALIZER} | options
    logits = layers.Dense(classes, dtype="float32", name="classifier", **options)(pooled)
    return Head(logits, "classifier", pooled, maps)


def dense_head(layers: LayerSet, maps: Any, classes: int, dropout: bool, **options: Any) -> Head:
    """Applies a linear layer to every value of the maps."""
    x = layers.Flatten(name="flatten")(maps)
    if dropout:
        x = layers.Dropout(DENSE_DROPOUT, name="head_dropout")(x)
    return linear_head(layers, x, classes, **options)


def class_map_head(layers: LayerSet, maps: Any, classes: int, **options: Any) -> Head:
    """Makes a map for each class and averages it, as Network In Network does."""
    head = layers.GlobalAveragePoolingHead(classes, dtype="float32", name="head", **options)
    return Head(head(maps), "head", maps, maps)
