"""Which weights a run starts from, and which network they mean."""

from collections.abc import Mapping
from typing import Any

from nin_keras.errors import InputError
from nin_keras.models.backbones import ARCHITECTURES
from nin_keras.weights.formats import format_of
from trainers.options.recipe import NETWORK_FIELDS
from trainers.options.run import RunOptions
from trainers.runs.plan import Plan

IMAGENET = "imagenet"
PAPERS_NETWORK, PHONES_NETWORK = "googlenet", "mobilenet_v4"
# Without `weights`, any of these asks for a network that is trained from scratch.
FROM_SCRATCH = ("arch", "width", "head", "aux_heads", "batch_norm")


def default_weights(options: RunOptions, on_photos: bool = True) -> str | None:
    """Returns the run's weights. On photos they are ImageNet's, unless the user chose otherwise."""
    if options.weights or options.recipe or options.model is not None:
        return options.weights
    named = ARCHITECTURES.get(options.overrides.get("arch", ""))
    if named and named.is_transformer:  # from scratch, it would need millions of photos
        return next(iter(named.pretrained))
    return IMAGENET if on_photos and not options.overrides.keys() & FROM_SCRATCH else None


def network_for(weights: str, wanted: Mapping[str, Any], preferred: str) -> str:
    """Returns the `arch` that the user named, or else one that suits the weights and options."""
    names = (preferred, PHONES_NETWORK, PAPERS_NETWORK)
    suited = (name for name in names if _suits(name, weights, wanted))
    return str(wanted.get("arch") or next(suited, preferred))


def _suits(arch: str, weights: str, wanted: Mapping[str, Any]) -> bool:
    network = ARCHITECTURES[arch]
    published, batch_norm = network.pretrained[IMAGENET], network.blueprint.batch_norm
    stages = {wanted.get(name, "none").lower() for name in ("last_module", "frozen_stage")}
    return (
        (weights == IMAGENET or format_of(weights) == published.suffix)
        and all(network.takes(name) for name in NETWORK_FIELDS if wanted.get(name))
        and stages <= {"none", *(stage.name for stage in network.stages)}
        and bool(wanted.get("batch_norm", batch_norm)) == batch_norm
    )


def starting_weights(options: RunOptions, plan: Plan) -> str | None:
    """Returns the plan's weights, and downloads them now if the user did not ask for them."""
    if options.weights or not plan.inputs["weights"]:
        return options.weights
    name, published = next(iter(ARCHITECTURES[plan.recipe.arch].pretrained.items()))
    try:
        published.path()
    except InputError as error:
        if "arch" in options.overrides:
            raise
        raise InputError(
            f"By default, a run on photos starts from ImageNet weights. {error}\n"
            f"Or add `arch={PAPERS_NETWORK}` to train from scratch, which downloads nothing, but "
            "needs far more photos and time."
        ) from error
    return name
