"""Makes a user's own Keras model ready for the trainer, which trains a copy of it."""

import hashlib
import json
from pathlib import Path
from typing import Any

import keras

from nin_keras import Classifier, Labels
from nin_keras.data import Dataset
from nin_keras.errors import InputError
from nin_keras.labels import numbered_labels
from nin_keras.models import graph, load_classifier
from nin_keras.models.model_file import load_model
from nin_keras.models.precision import copy_of
from trainers.engine.precision import POLICIES
from trainers.recipes import defaults
from trainers.recipes.recipe import NETWORK_FIELDS
from trainers.runs.options import RunOptions

USUAL_SIZE = 224


def open_own_model(options: RunOptions, dataset: Dataset) -> Classifier:
    """As a `Classifier` from RGB to the probabilities of the data's classes."""
    given = {**vars(options), **options.overrides}
    for name in ("arch", "weights", "max_latency_ms", "max_size_mb", *NETWORK_FIELDS):
        if given.get(name) is not None:
            raise InputError(f"`model` brings its own network and weights. Drop `{name}`.")
    model = _made(options, dataset.labels)
    any_size = any(None in x.shape[1:3] for x in getattr(model, "inputs", None) or [])
    usual = (defaults.small_size(dataset.image_size) or USUAL_SIZE) if any_size else None
    arguments: dict[str, Any] = {
        "input_range": options.input_range or (0, 255),
        "image_size": options.overrides.get("image_size", usual),
    }
    try:
        classifier = load_classifier(model, **arguments)
    except InputError:
        # The loss is the same for logits, so nobody need say. Any other mistake is raised again.
        arguments["from_logits"] = True
        classifier = load_classifier(model, **arguments)
    classes = len(classifier.labels)
    if classifier.labels == numbered_labels(classes):
        if classes != len(dataset.labels):
            raise InputError(
                f"`model` has outputs for {classes} classes, and {options.source} has "
                f"{len(dataset.labels)}. Give its last layer that many."
            )
        classifier = load_classifier(model, labels=dataset.labels, **arguments)
    return copy_of(classifier)


def model_setting(model: Classifier) -> str:
    """A hash of the layers and weights. It leaves out their names, which Keras numbers."""
    digest = hashlib.sha256()
    for layer in graph.all_layers(model):
        config = {} if isinstance(layer, keras.Model) else layer.get_config()
        plain = {k: v for k, v in config.items() if k != "name" and not isinstance(v, dict)}
        digest.update(json.dumps([type(layer).__name__, plain], default=lambda _: None).encode())
    for weights in model.get_weights():
        digest.update(weights.tobytes())
    return f"sha256:{digest.hexdigest()[:16]}"


def own_precision(model: Classifier) -> str:
    computed_in = {layer.compute_dtype for layer in graph.all_layers(model)}
    return next((name for name in ("float16", "bfloat16") if name in computed_in), "float32")


def in_precision(model: Classifier, precision: str) -> Classifier:
    """A copy under the current strategy. With "auto", its layers keep their own precisions."""
    if precision == "auto":
        return copy_of(model)
    copy = copy_of(model, float32=True)
    # The scores need float32, so the layers from the last one with weights on stay in it.
    layers = copy.layers[1:]
    last = max(index for index, layer in enumerate(layers) if layer.weights)
    for layer in layers[:last]:
        for part in graph.all_layers(layer):
            part.dtype_policy = POLICIES[precision]
    return copy


def _made(options: RunOptions, labels: Labels) -> keras.Model:
    model = options.model
    if isinstance(model, Path):
        return load_model(model)
    if not isinstance(model, keras.Layer):
        keras.utils.set_random_seed(options.seed)
        model = model(labels)
    if not isinstance(model, keras.Model):
        raise InputError(
            "`model` must be a Keras 3 model, a .keras file, or a function from the labels to a "
            f"model. Received: {type(model).__name__}."
        )
    return model
