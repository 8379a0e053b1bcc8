"""Makes a user's own Keras model ready for the trainer, which trains a copy of it."""

import hashlib
import json
from pathlib import Path
from typing import Any

import keras

from nin_keras import Classifier, Labels
from nin_keras.data import Dataset
from nin_keras.errors import InputError
from nin_keras.evaluation.matching import match_classes
from nin_keras.labels import numbered_labels
from nin_keras.models import load_classifier
from nin_keras.models.foreign import graph
from nin_keras.models.load_classifier import LogitsError, require_classifier
from nin_keras.models.model_file import load_model
from nin_keras.models.precision import copy_of
from nin_keras.models.sublayers import all_layers
from nin_keras.models.unknown import without_unknown
from nin_keras.resizing import height_and_width
from trainers.engine.precision import POLICIES
from trainers.options.recipe import NETWORK_FIELDS
from trainers.options.run import RunOptions
from trainers.tasks.classification import defaults

USUAL_SIZE = 224
# Keys of a model's config. The first hold layers' names, and the others vary between processes.
NAMING = ("name", "keras_history", "input_layers", "output_layers")
INCIDENTAL = ("shared_object_id", "module", "code", "build_config", "compile_config", "task")


def open_own_model(options: RunOptions, dataset: Dataset) -> tuple[Classifier, bool]:
    """Returns a `Classifier` of the data's classes, and whether the model also had `unknown`."""
    given = {**vars(options), **options.overrides}
    for name in ("arch", "weights", *options.limits, *NETWORK_FIELDS):
        if given.get(name) is not None:
            raise InputError(f"`model` brings its own network and weights. Drop `{name}`.")
    if given.get("calibrate"):
        raise InputError("`calibrate` is for the built-in networks, not for `model`. Drop it.")
    model = _made(options, dataset.labels)
    size = options.overrides.get("image_size")
    usual = size or defaults.small_size(dataset.image_size) or USUAL_SIZE
    if not graph.is_functional(model):
        model = _on_an_input(model, usual)
    has_unknown = isinstance(model, Classifier) and model.labels.has_unknown
    if has_unknown:
        model = without_unknown(model)  # it is fitted again after training, if it is wanted
    any_size = any(None in x.shape[1:3] for x in model.inputs)
    arguments: dict[str, Any] = {
        "input_range": options.input_range or (0, 255),
        "image_size": usual if any_size else size,
    }
    classifier = as_classifier(model, **arguments)
    classes = len(classifier.labels)
    if classifier.labels == numbered_labels(classes):
        if classes != len(dataset.labels):
            raise InputError(
                f"`model` has outputs for {classes} classes, and {options.source} has "
                f"{len(dataset.labels)}. Give its last layer that many."
            )
        classifier = as_classifier(model, labels=dataset.labels, **arguments)
    elif dataset.labels.multi_label:
        marked = classifier.labels.marked_like(dataset.labels)
        classifier = as_classifier(model, labels=marked, **arguments)
    if classifier.labels.multi_label and not dataset.labels.multi_label:
        raise InputError(
            f"`model` gives any number of labels, and {options.source} has one class for each "
            "image. Add `multi_label=True`, or give a model that ends in a softmax."
        )
    match_classes(dataset.labels, classifier.labels)  # now, before `overwrite` deletes anything
    return copy_of(classifier), has_unknown


def as_classifier(model: keras.Model, **arguments: Any) -> Classifier:
    """`load_classifier`, for a model that may end in logits."""
    try:
        return load_classifier(model, **arguments)
    except LogitsError:
        # The loss is the same for logits, so nobody need say.
        return load_classifier(model, from_logits=True, **arguments)


def model_setting(model: Classifier) -> str:
    """A hash of the layers' settings, their wiring and their weights."""
    config = _anonymous(keras.saving.serialize_keras_object(model), {})
    digest = hashlib.sha256(json.dumps([config, own_precision(model)]).encode())
    for weights in model.get_weights():
        digest.update(weights.tobytes())
    return f"sha256:{digest.hexdigest()[:16]}"


def _anonymous(config: Any, names: dict[str, int], key: str = "") -> Any:
    """Replaces names by places, since Keras numbers them by all that the process has built."""
    if isinstance(config, dict):
        names = {} if "layers" in config else names
        return {k: _anonymous(v, names, k) for k, v in config.items() if k not in INCIDENTAL}
    if isinstance(config, list | tuple):
        return [_anonymous(item, names, key) for item in config]
    is_name = key in NAMING and isinstance(config, str)
    return names.setdefault(config, len(names)) if is_name else config


def own_precision(model: Classifier) -> str:
    computed_in = {layer.compute_dtype for layer in all_layers(model)}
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
        for part in all_layers(layer):
            part.dtype_policy = POLICIES[precision]
    return copy


def _on_an_input(model: keras.Model, size: int | str) -> keras.Model:
    """Makes a subclass or a bare Sequential functional. Calling builds it, so it uses a copy."""
    require_classifier(model, "`model`")
    copy, built_for = copy_of(model), (model.get_build_config() or {}).get("input_shape")
    shape = built_for[1:] if built_for else (*height_and_width(size), 3)
    try:
        images = keras.Input(shape)
        return keras.Model(images, copy(images), name=model.name)
    except (RuntimeError, TypeError, ValueError) as error:
        raise InputError(
            f"`model` declares no input, and fails on images of shape {shape}. Build it on a "
            f"keras.Input. Keras says: {error}"
        ) from error


def _made(options: RunOptions, labels: Labels) -> keras.Model:
    model = options.model
    keras.utils.set_random_seed(options.seed)
    if isinstance(model, Path):
        return load_model(model)
    if not isinstance(model, keras.Layer):
        model = model(labels)
    if not isinstance(model, keras.Model):
        raise InputError(
            "`model` must be a Keras 3 model, a .keras file, or a function from the labels to a "
            f"model. Received: {type(model).__name__}."
        )
    return model
