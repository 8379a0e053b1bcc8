"""The table of architectures, and the way back to it from a model or a file."""

from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

from nin_keras.errors import InputError
from nin_keras.models.backbones.architecture import Architecture
from nin_keras.models.classifier import Classifier
from nin_keras.models.description import Description
from nin_keras.models.restore import KERAS_FORMATS, read_keras_file
from nin_keras.models.sublayers import weighted_layers
from nin_keras.weights.formats import format_of


def _family(file: str) -> Any:
    return import_module(f"{__package__}.{file}")


ARCHITECTURES: dict[str, Architecture] = {
    "nin": _family("nin").architecture("cifar10"),
    "nin_small": _family("nin").architecture("small"),
    "nin_deep": _family("nin").architecture("deep"),
    "nin_wide": _family("nin").architecture("wide"),
    "nin_mnist": _family("nin").architecture("mnist"),
    "nin_svhn": _family("nin").architecture("svhn"),
    "nin_imagenet": _family("nin").architecture("imagenet"),
    "googlenet": _family("googlenet").GOOGLENET,
    "mobilenet_v4": _family("mobilenet_v4").MOBILENET_V4,
    "maxout": _family("baselines").MAXOUT,
    "cnn": _family("baselines").PLAIN,
}


class StoredNetwork(NamedTuple):
    arch: str
    layout: dict[str, Any]
    """The builder's arguments that fix the weights' shapes."""
    input_shape: tuple[int | None, ...]
    has_unknown: bool


def stored_network(weights: str | Path) -> StoredNetwork | None:
    """The table's network that a .keras or .weights.h5 file records, if it records one."""
    path = Path(weights).expanduser()
    is_keras = path.is_file() and format_of(path) in KERAS_FORMATS
    known = read_keras_file(path)[1] if is_keras else Description()
    if (arch := _name_of(known)) is None:
        return None
    layout = ARCHITECTURES[arch].blueprint.layout_of(known.arguments)
    has_unknown = bool(known.labels and known.labels.has_unknown)
    return StoredNetwork(arch, layout, known.arguments["input_shape"], has_unknown)


def architecture_of(model: Classifier) -> Architecture:
    if (arch := _name_of(model._description)) is None:
        raise InputError(
            f"The model '{model.name}' is not one of nin-keras's architectures, so there is no "
            f"wiring to copy. Give one of these: {', '.join(ARCHITECTURES)}."
        )
    return ARCHITECTURES[arch]


def rebuilt(model: Classifier, **changes: Any) -> Classifier:
    """A copy with its weights, made under the current strategy and precision."""
    copy = architecture_of(model).build(**model.builder_arguments | changes)
    sources = {layer.name: layer for layer in weighted_layers(model)}
    for layer in weighted_layers(copy):
        layer.set_weights(sources[layer.name].get_weights())
    copy.has_new_top = model.has_new_top
    return copy


def _name_of(known: Description) -> str | None:
    """A variant that the table does not list goes by its family's first name."""
    family = [name for name, a in ARCHITECTURES.items() if a.blueprint.builder == known.builder]
    same = [n for n in family if ARCHITECTURES[n].arguments.items() <= known.arguments.items()]
    return next(iter(same + family), None)
