"""Puts stored weights into a network that may be cut, resized or have other classes."""

from pathlib import Path
from typing import Any

import keras
import numpy as np

from nin_keras.errors import InputError
from nin_keras.models import graph
from nin_keras.models.architectures.blueprint import Blueprint
from nin_keras.models.classifier import Classifier
from nin_keras.models.description import Description
from nin_keras.models.model_file import load_model
from nin_keras.weights.bvlc import bvlc_googlenet_path, read_bvlc_googlenet
from nin_keras.weights.hdf5 import read_weights_h5
from nin_keras.weights.older_formats import refuse_older_format
from nin_keras.weights.stored import TOP_NAMES, StoredWeights

LAYOUT = ("batch_norm", "width", "head", "normalization", "last_module", "naive")


def open_weights(weights: str | Path, blueprint: Blueprint) -> StoredWeights:
    if weights == "imagenet":
        _check_fits_caffe(blueprint)
        return read_bvlc_googlenet(bvlc_googlenet_path())
    path = Path(weights).expanduser()
    refuse_older_format(path)
    kinds = 'Give "imagenet", or a .caffemodel, .weights.h5 or .keras file.'
    if not path.is_file():
        raise InputError(f"The weights {path} are not a file. {kinds}")
    match path.suffix.lower():
        case ".caffemodel":
            _check_fits_caffe(blueprint)
            return read_bvlc_googlenet(path)
        case ".h5":
            return _described(path, blueprint, *read_weights_h5(path))
        case ".keras":
            return _described(path, blueprint, *_read_model(path))
    raise InputError(f"The weights {path} are of an unknown kind. {kinds}")


def description_of(weights: str | Path) -> Description:
    """What a Keras weights file records of its network. It is empty for any other."""
    path = Path(weights).expanduser()
    read = {".h5": read_weights_h5, ".keras": _read_model}.get(path.suffix.lower())
    stored = read(path)[1] if read and path.is_file() else None
    return Description.from_json(stored) if stored else Description()


def layout_of(weights: str | Path, builder: str) -> dict[str, Any]:
    """The arguments that `builder` needs for these weights, as far as their file records them."""
    known = description_of(weights)
    arguments = known.arguments if known.builder == builder else {}
    return {name: arguments[name] for name in LAYOUT if name in arguments}


def restore(model: Classifier, stored: StoredWeights, same_classes: bool) -> bool:
    """Assigns the weights by layer name, and tells whether the stored top was kept.

    The top and the auxiliary heads start anew where they do not fit. All else must.
    """
    layers = {layer.name: layer for layer in graph.weighted_layers(model)}
    for name, layer in layers.items():
        if not name.startswith("aux_") and name not in TOP_NAMES:
            stored.check(name, _shapes(layer))
    reinitialised = {
        name for name, layer in layers.items() if stored.shapes(name) != _shapes(layer)
    }
    # A classifier is no use on other features, even as many: 4e and 5a are equally wide.
    reinitialised |= {
        name.removesuffix("fc") + "classifier" for name in reinitialised if name.endswith("_fc")
    }
    if is_cut(model, stored):
        reinitialised |= set(TOP_NAMES)
    if not same_classes:
        reinitialised |= {name for name in layers if name.endswith("classifier")}
    for name in layers.keys() - reinitialised:
        layers[name].set_weights(stored.layers[name])
    return not (layers.keys() - reinitialised).isdisjoint(TOP_NAMES)


def is_cut(model: Classifier, stored: StoredWeights) -> bool:
    """Whether the stored network has layers below its top that `model` lacks."""
    unused = stored.layers.keys() - {layer.name for layer in graph.weighted_layers(model)}
    return any(not name.startswith("aux_") and name not in TOP_NAMES for name in unused)


def _shapes(layer: keras.layers.Layer) -> list[tuple[int, ...]]:
    return [tuple(weight.shape) for weight in layer.weights]


def _read_model(path: Path) -> tuple[dict[str, list[np.ndarray]], dict[str, Any] | None]:
    model = load_model(path)
    layers = {layer.name: layer.get_weights() for layer in graph.weighted_layers(model)}
    return layers, model._description.to_json() if isinstance(model, Classifier) else None


def _described(
    path: Path, blueprint: Blueprint, layers: dict[str, list[np.ndarray]], stored: Any
) -> StoredWeights:
    known = Description.from_json(stored) if stored else Description()
    if known.builder not in (None, blueprint.builder):
        raise InputError(
            f"{path} holds a {known.builder}, not a {blueprint.builder}. Change `arch` or the file."
        )
    # Shapes alone would not show every one of these.
    for name in ("normalization", "batch_norm", "width"):
        theirs, ours = known.arguments.get(name), getattr(blueprint, name)
        differs = bool(theirs) != bool(ours) if name == "batch_norm" else theirs != ours
        if known.builder and differs:
            raise InputError(
                f"{path} was made with {name}={theirs!r}, and this network has {name}={ours!r}. "
                "Use the same."
            )
    cut = known.arguments.get("last_module")
    if cut and cut < getattr(blueprint, "last_module", cut):
        raise InputError(f"{path} ends after module {cut}. Use `last_module={cut}`.")
    shape = known.arguments.get("input_shape")
    return StoredWeights(path, layers, known.labels, known.crop_fraction, shape)


def _check_fits_caffe(blueprint: Blueprint) -> None:
    if blueprint.builder != "GoogLeNet":
        raise InputError(
            f"The ImageNet and Caffe weights are GoogLeNet's, not {blueprint.builder}'s. "
            "Use `arch=googlenet`, or give a .weights.h5 or .keras file."
        )
    needed = {"batch_norm": False, "width": 1, "normalization": None, "naive": False}
    for name, value in needed.items():
        if getattr(blueprint, name) != value:
            raise InputError(
                f"The Caffe weights are for a network with {name}={value}, and received "
                f"{name}={getattr(blueprint, name)!r}. Drop that option or the weights."
            )
    if blueprint.input_shape[-1] != 3:
        raise InputError(f"The Caffe weights need RGB input. Received: {blueprint.input_shape}")
