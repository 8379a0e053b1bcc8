"""A flat `tf_keras` copy of a network, for tensorflow-model-optimization.

That library rejects both Keras 3 models and composite layers. The caller passes `tf_keras` in, so
nin_keras does not depend on it.
"""

from collections.abc import Callable
from functools import cache, partial
from types import ModuleType
from typing import Any

import keras

import nin_keras.layers
from nin_keras.layers import LocalResponseNormalization
from nin_keras.layers.composite import LayerSet
from nin_keras.models.classifier import Classifier
from nin_keras.models.parts import blueprint_of
from nin_keras.models.sublayers import weighted_layers
from nin_keras.models.unknown import UNKNOWN_NAME


def build_twin(classifier: Classifier, tf_keras: ModuleType) -> Any:
    """The network from `preprocessing(classifier)`'s output to logits, with the same weights.

    It is in float32, has neither auxiliary heads nor the class `unknown`, and holds only stock
    layers and LRN.
    """
    blueprint = blueprint_of(classifier)
    images = tf_keras.Input(blueprint.input_shape, name="normalized")
    logits = blueprint.wire(LayerSet(partial(_make_flat, tf_keras)), images).output
    twin = tf_keras.Model(images, logits, name=classifier.name)
    copy_weights(classifier, twin)
    return twin


def feature_reader(classifier: Classifier) -> str:
    """The name of the twin's layer whose input is the classifier's `top_features`."""
    kernel = classifier.top_variables[0]
    top = next(x for x in classifier.layers if any(kernel is own for own in x.weights))
    return next(weighted_layers(top)).name


def with_features(twin: Any, classifier: Classifier, tf_keras: ModuleType) -> Any:
    """Gives the logits and the classifier's `top_features`. The twin may be in tfmot's wrappers."""
    name = feature_reader(classifier)
    top = next(layer for layer in twin.layers if getattr(layer, "layer", layer).name == name)
    # A wrapped twin shares layers with the one that it was cloned from, and called them last.
    features = top.get_input_at(-1)
    if features.shape.rank == 4:
        features = tf_keras.layers.GlobalAveragePooling2D(name="top_features")(features)
    return tf_keras.Model(twin.input, [twin.output, features], name=twin.name)


def copy_weights(source: Any, target: Any) -> None:
    """Copies between a classifier and its twin, either way. Strip tfmot's wrappers first."""
    sources, targets = (
        {
            layer.name: layer
            for layer in weighted_layers(model)
            if layer.name not in ("normalized", UNKNOWN_NAME) and not layer.name.startswith("aux_")
        }
        for model in (source, target)
    )
    if unmatched := sorted(sources.keys() ^ targets.keys()):
        raise ValueError(f"These layers are in only one of the two models: {unmatched}")
    for name, layer in targets.items():
        layer.set_weights(sources[name].get_weights())


def _make_flat(tf_keras: ModuleType, kind: str, *args: Any, **kwargs: Any) -> Callable[[Any], Any]:
    if kind == "AuxiliaryHead":
        return lambda x: x
    if kind == "LocalResponseNormalization":
        return _lrn_class(tf_keras)(*args, **kwargs)
    if composite := getattr(nin_keras.layers, kind, None):
        return partial(composite(*args, **kwargs).wire, LayerSet(partial(_make_flat, tf_keras)))
    # The weights are copied in, and the two Keras versions serialise these differently.
    kwargs = {k: v for k, v in kwargs.items() if not k.endswith(("_initializer", "_regularizer"))}
    return getattr(tf_keras.layers, kind)(*args, **kwargs)


@cache
def _lrn_class(tf_keras: ModuleType) -> type:
    normalize = LocalResponseNormalization().normalize

    # Registered, because tfmot clones a model through its config.
    @tf_keras.utils.register_keras_serializable("nin_keras")
    class TwinLRN(tf_keras.layers.Layer):  # type: ignore[name-defined]
        def call(self, inputs: Any) -> Any:
            with keras.name_scope(LocalResponseNormalization.scope):
                return normalize(inputs)

    return TwinLRN
