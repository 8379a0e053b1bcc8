"""Reads stored weights, for a network that may be cut, resized or have other classes."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from nin_keras.errors import InputError
from nin_keras.imagenet import imagenet_labels
from nin_keras.models.backbones.architecture import Architecture
from nin_keras.models.backbones.blueprint import Blueprint
from nin_keras.models.backbones.table import ARCHITECTURES, arch_of
from nin_keras.models.classifier import Classifier
from nin_keras.models.description import Description
from nin_keras.models.heads import TOP_NAMES
from nin_keras.models.model_file import load_model
from nin_keras.models.sublayers import layers_by_name
from nin_keras.models.unknown import UNKNOWN_NAME
from nin_keras.weights.formats import ARCHIVE, HDF5, format_of
from nin_keras.weights.hdf5 import read_weights_h5
from nin_keras.weights.older_formats import refuse_older_format
from nin_keras.weights.pretrained import Pretrained
from nin_keras.weights.stored import StoredWeights


class StoredNetwork(NamedTuple):
    arch: str
    layout: dict[str, Any]
    """The builder's arguments that fix the weights' shapes."""
    input_shape: tuple[int | None, ...]
    has_unknown: bool


def stored_network(weights: str | Path) -> StoredNetwork | None:
    """Returns the table's network that a .keras or .weights.h5 file records, if it records one."""
    path = Path(weights).expanduser()
    is_keras = path.is_file() and format_of(path) in (ARCHIVE, HDF5)
    known = _read_keras_file(path)[1] if is_keras else Description()
    if (arch := arch_of(known)) is None:
        return None
    layout = ARCHITECTURES[arch].blueprint.layout_of(known.arguments)
    has_unknown = bool(known.labels and known.labels.has_unknown)
    return StoredNetwork(arch, layout, known.arguments["input_shape"], has_unknown)


def open_weights(
    weights: str | Path, architecture: Architecture, blueprint: Blueprint
) -> tuple[StoredWeights, Description]:
    """Returns the arrays that `weights` names, and what is known of their network.

    Raises:
        InputError: They were made for another architecture or layout.
    """
    if published := _published(weights, architecture):
        _check_layout(weights, published.layout, blueprint)
        if blueprint.input_shape[-1] != 3:
            raise InputError(f"These weights need RGB input. Received: {blueprint.input_shape}")
        is_named = weights in architecture.pretrained
        stored = published.reader(published.path() if is_named else _file(weights, architecture))
        labels = imagenet_labels() if classes_in(stored) == len(imagenet_labels()) else None
        return stored, Description(labels, published.crop_fraction, blueprint.builder)
    for name, other in ARCHITECTURES.items():
        if _published(weights, other):
            raise InputError(
                f"The weights are {other.blueprint.builder}'s, not {blueprint.builder}'s. "
                f"Use that architecture (`arch={name}`), or give {_choices(architecture)}."
            )
    stored, known = _read_keras_file(path := _file(weights, architecture))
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
    return stored, known


def classes_in(stored: StoredWeights) -> int | None:
    """Returns the number of logits in the stored top, if there is one."""
    return next((stored.layers[name][-1].size for name in TOP_NAMES if name in stored.layers), None)


def restore(model: Classifier, stored: StoredWeights, is_ours: bool, same_classes: bool) -> bool:
    """Assigns the weights by layer name, and tells whether the stored top was kept.

    The top and the auxiliary heads are re-initialised where they do not fit. All else must.

    Args:
        is_ours: Whether the file names one of our architectures.
    """
    layers, new = layers_by_name(model), set()
    for name, layer in layers.items():
        shapes = [tuple(weight.shape) for weight in layer.weights]
        found = [array.shape for array in stored.layers.get(name, [])]
        if found == shapes:
            continue
        if _is_in_a_head(name):
            new.add(name)
        elif is_ours:
            raise InputError(
                f"{stored.path} does not fit this network: the layer "
                f"'{stored.file_names.get(name, name)}' needs weights of shapes {shapes}, and the "
                f"file has {found or 'none'}. Use the architecture and options that the file was "
                "made with."
            )
        else:
            raise InputError(
                f"{stored.path} holds another network, and `weights` is for nin-keras's own "
                "architectures. To use that network, give its .keras file as `model`."
            )
    # A classifier is no use on other features, even as many: 4e and 5a are equally wide.
    new |= {name.removesuffix("fc") + "classifier" for name in new if name.endswith("_fc")}
    if is_cut(model, stored):
        new |= set(TOP_NAMES)
    if not same_classes:
        new |= {name for name in layers if name.endswith("classifier")}
    for name in layers.keys() - new:
        layers[name].set_weights(stored.layers[name])
    return not (layers.keys() - new).isdisjoint(TOP_NAMES)


def is_cut(model: Classifier, stored: StoredWeights) -> bool:
    """Returns whether the stored backbone has layers that `model` lacks."""
    return not all(map(_is_in_a_head, stored.layers.keys() - layers_by_name(model).keys()))


def _is_in_a_head(name: str) -> bool:
    return name.startswith("aux_") or name in (*TOP_NAMES, UNKNOWN_NAME)


def _file(weights: str | Path, architecture: Architecture) -> Path:
    """Returns the path, if it is a file in a format that the architecture reads."""
    path, records = Path(weights).expanduser(), architecture.pretrained
    refuse_older_format(path)
    if path.is_file() and format_of(path) in (ARCHIVE, HDF5, *(r.suffix for r in records.values())):
        return path
    fault = "of an unknown kind" if path.is_file() else "not a file"
    raise InputError(f"The weights {path} are {fault}. Give {_choices(architecture)}.")


def _choices(architecture: Architecture) -> str:
    """Lists what the architecture takes as `weights`."""
    own = (f'"{name}", a {record.suffix}, ' for name, record in architecture.pretrained.items())
    return f"{''.join(own)}a .weights.h5 or a .keras file"


def _read_keras_file(path: Path) -> tuple[StoredWeights, Description]:
    if format_of(path) == HDF5:
        layers, stored = read_weights_h5(path)
        known = Description.from_json(stored) if stored else Description()
    else:
        model = load_model(path)
        layers = {name: layer.get_weights() for name, layer in layers_by_name(model).items()}
        known = model._description if isinstance(model, Classifier) else Description()
    return StoredWeights(path, layers), known


def _published(weights: str | Path, architecture: Architecture) -> Pretrained | None:
    """Returns the record that `weights` names, or whose format it has."""
    records = architecture.pretrained
    if isinstance(weights, str) and weights in records:
        return records[weights]
    return next((each for each in records.values() if each.suffix == format_of(weights)), None)


def _check_layout(weights: str | Path, layout: Mapping[str, Any], blueprint: Blueprint) -> None:
    """Refuses weights that were made with other arguments, which their shapes may not show."""
    for name, theirs in layout.items():
        ours = getattr(blueprint, name)
        differs = bool(theirs) != bool(ours) if name == "batch_norm" else theirs != ours
        # Another head or an earlier cut only re-initialises the top.
        if differs and name not in ("head", "last_module"):
            raise InputError(
                f"The weights {weights} were made with {name}={theirs!r}, and this network has "
                f"{name}={ours!r}. Use the same, or drop `weights`."
            )
