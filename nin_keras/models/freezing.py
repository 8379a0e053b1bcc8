import keras

from nin_keras.models import graph


def freeze_batch_norm(model: keras.layers.Layer, frozen: bool = True) -> None:
    """Freezes every batch normalisation in a model or a layer, at any depth.

    Each then uses its stored statistics in training too, and keeps its scale and offset. Call it
    before `compile`. With `frozen=False` it thaws them.
    """
    for layer in graph.all_layers(model):
        if isinstance(layer, keras.layers.BatchNormalization):
            layer.trainable = not frozen
