"""Puts stored weights into a network that may be cut, resized or have other classes."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import keras
import numpy as np

from nin_keras.errors import InputError
from nin_keras.models.backbones.blueprint import Blueprint
from nin_keras.models.classifier import Classifier
from nin_keras.models.description import Description
from nin_keras.models.model_file import load_model
from nin_keras.models.sublayers import weighted_layers
from nin_keras.weights.formats import ARCHIVE, HDF5, format_of
from nin_keras.weights.hdf5 import read_weights_h5
from nin_keras.weights.older_formats import refuse_older_format
from nin_keras.weights.pretrained import Pretrained
from nin_keras.weights.stored import TOP_NAMES, UNKNOWN_NAME, StoredWeights

if TYPE_CHECKING:
    from nin_keras.models.backbones.architecture import Architecture

KERAS_FORMATS = (ARCHIVE, HDF5)


def open_weights(
    weights: str | Path, architecture: "Architecture", blueprint: Blueprint
) -> StoredWeights:
    """Reads what `weights` names, and refuses it if it was made for another layout."""
    if published := _published(weights, architecture):
        _check_layout(weights, published.layout, blueprint)
        if blueprint.input_shape[-1] != 3:
            raise InputError(f"These weights need RGB input. Received: {blueprint.input_shape}")
        if weights in architecture.pretrained:
            return published.read()
    else:
        _refuse_another_familys(weights, blueprint)
    path = Path(weights).expanduser()
    refuse_older_format(path)
    own = (f'"{name}", a {p.suffix}, ' for name, p in architecture.pretrained.items())
    kinds = f"Give {''.join(own)}a .weights.h5 or a .keras file."
    if not path.is_file():
        raise InputError(f"The weights {path} are not a file. {kinds}")
    if published:
        return published.read(path)
    if format_of(path) not in KERAS_FORMATS:
        raise InputError(f"The weights {path} are of an unknown kind. {kinds}")

    layers, known = read_keras_file(path)
    if known.builder not in (None, blueprint.builder):
        raise InputError(
            f"{path} holds a {known.builder}, not a {blueprint.builder}. Use the architecture "
            "(`arch`) that it was made with."
        )
    _check_layout(path, blueprint.layout_of(known.arguments), blueprint)
    if cut := known.arguments.get("last_module"):
        stages = architecture.stages_to
        if len(stages(cut)) < len(stages(vars(blueprint)["last_module"])):
            raise InputError(f"{path} ends after module {cut}. Use `last_module={cut}`.")
    shape, unknown = known.arguments.get("input_shape"), known.builder is None
    return StoredWeights(
        path,
        layers,
        known.labels,
        known.crop_fraction,
        shape,
        is_unknown_network=unknown,
        stretch=known.stretch,
    )


def read_keras_file(path: Path) -> tuple[dict[str, list[np.ndarray]], Description]:
    """The arrays of each layer, and what the file records of its network."""
    if format_of(path) == HDF5:
        layers, stored = read_weights_h5(path)
        return layers, Description.from_json(stored) if stored else Description()
    model = load_model(path)
    layers = {layer.name: layer.get_weights() for layer in weighted_layers(model)}
    return layers, model._description if isinstance(model, Classifier) else Description()


def restore(model: Classifier, stored: StoredWeights, same_classes: bool) -> bool:
    """Assigns the weights by layer name, and tells whether the stored top was kept.

    The top and the auxiliary heads are re-initialised where they do not fit. All else must.
    """
    layers = {layer.name: layer for layer in weighted_layers(model)}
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
    unused = stored.layers.keys() - {layer.name for layer in weighted_layers(model)}
    return any(
        not name.startswith("aux_") and name not in TOP_NAMES for name in unused - {UNKNOWN_NAME}
    )


def _shapes(layer: keras.layers.Layer) -> list[tuple[int, ...]]:
    return [tuple(weight.shape) for weight in layer.weights]


def _published(weights: str | Path, architecture: "Architecture") -> Pretrained | None:
    """The record that `weights` names, or whose format it has."""
    suffix, records = format_of(weights), architecture.pretrained
    alike = (record for record in records.values() if record.suffix == suffix)
    if isinstance(weights, str) and weights in records:
        return records[weights]
    return None if suffix in KERAS_FORMATS else next(alike, None)


def _refuse_another_familys(weights: str | Path, blueprint: Blueprint) -> None:
    from nin_keras.models.backbones.table import ARCHITECTURES  # which imports this file

    for name, other in ARCHITECTURES.items():
        if _published(weights, other):
            raise InputError(
                f"The weights are {other.blueprint.builder}'s, not {blueprint.builder}'s. "
                f"Use that architecture (`arch={name}`), or give a .weights.h5 or .keras file."
            )


def _check_layout(weights: str | Path, layout: Mapping[str, Any], blueprint: Blueprint) -> None:
    """Shapes alone would not show every difference."""
    for name, theirs in layout.items():
        ours = getattr(blueprint, name)
        differs = bool(theirs) != bool(ours) if name == "batch_norm" else theirs != ours
        # Another head or an earlier cut only re-initialises the top.
        if differs and name not in ("head", "last_module"):
            raise InputError(
                f"The weights {weights} were made with {name}={theirs!r}, and this network has "
                f"{name}={ours!r}. Use the same, or drop `weights`."
            )
