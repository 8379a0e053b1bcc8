"""The table of architectures, by the names that `arch` takes."""

from importlib import import_module
from typing import Any

from nin_keras.models.backbones.architecture import Architecture
from nin_keras.models.description import Description


def _family(file: str) -> Any:
    return import_module(f"{__package__}.{file}")


ARCHITECTURES: dict[str, Architecture] = {
    "nin": _family("nin").architecture("cifar10"),
    "nin_small": _family("nin").architecture("small"),
    "nin_deep": _family("nin").architecture("deep"),
    "nin_wide": _family("nin").architecture("wide"),
    "nin_large": _family("nin").architecture("large"),
    "nin_tiny": _family("nin").architecture("tiny"),
    "nin_mnist": _family("nin").architecture("mnist"),
    "nin_svhn": _family("nin").architecture("svhn"),
    "nin_imagenet": _family("nin").architecture("imagenet"),
    "googlenet": _family("googlenet").GOOGLENET,
    "mobilenet_v4": _family("mobilenet_v4").MOBILENET_V4,
    "dinov2": _family("dinov2").DINOV2,
    "maxout": _family("baselines").MAXOUT,
    "cnn": _family("baselines").PLAIN,
}


def arch_of(known: Description) -> str | None:
    """Returns the name of the architecture that a model describes, if it is one of ours.

    A variant that the table does not list goes by its family's first name.
    """
    family = [name for name, a in ARCHITECTURES.items() if a.blueprint.builder == known.builder]
    same = [n for n in family if ARCHITECTURES[n].arguments.items() <= known.arguments.items()]
    return next(iter(same + family), None)
