"""Chooses where to cut a network, and at what image size, for a latency and a file size."""

import logging
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

from nin_keras import Classifier
from nin_keras.data import Dataset
from nin_keras.errors import InputError
from tflite.benchmark.latency import cpu_name, latency
from tflite.converter import convert
from trainers.recipes.recipe import Recipe
from trainers.runs.options import RunOptions
from trainers.tasks.classification.probe import probe_accuracy
from trainers.tasks.networks import architecture, build_network

log = logging.getLogger(__name__)

IMAGE_SIZES = tuple(range(224, 63, -16))


@dataclass
class Candidate:
    last_module: str
    image_size: int
    latency_ms: float
    size_mb: float
    probe_top1: float | None = None
    fits: bool = False
    chosen: bool = False

    def __str__(self) -> str:
        return (
            f"cut after {self.last_module} at {self.image_size} px: "
            f"{self.latency_ms:.2f} ms, {self.size_mb:.2f} MB"
        )


def search_budget(options: RunOptions, dataset: Dataset, recipe: Recipe) -> dict[str, Any]:
    """Times real TFLite files on this machine, then probes those that fit on training images."""

    def network(module: str, size: int) -> Classifier:
        cut = replace(recipe, last_module=module, image_size=size, aux_heads=False)
        return build_network(cut, dataset.labels, options.weights)

    def measure(module: str, size: int) -> Candidate:
        content = convert(network(module, size), options.quantization, [dataset.train.image(0)])
        return Candidate(module, size, latency(content).median_ms, len(content) / 1e6)

    log.info("Looking for the most accurate network within the budget.")
    given = options.overrides
    # The weights may be of a network that was cut already.
    whole = architecture(recipe.arch)
    stages = whole.stages_to(recipe.last_module) if recipe.last_module else whole.stages
    modules = [stage.name for stage in stages]
    walk = largest_that_fit(
        [given["last_module"]] if "last_module" in given else modules,
        [given["image_size"]] if "image_size" in given else IMAGE_SIZES,
        measure,
        options.max_latency_ms or math.inf,
        options.max_size_mb or math.inf,
    )
    candidates = []
    for candidate in walk:
        candidates.append(candidate)
        if candidate.fits:
            model = network(candidate.last_module, candidate.image_size)
            candidate.probe_top1 = probe_accuracy(model, dataset.train, options.seed)
            log.info("  %s, probe top-1 %.1f%%", candidate, 100 * candidate.probe_top1)
        else:
            log.info("  %s, over the budget", candidate)
    fitting = [candidate for candidate in candidates if candidate.fits]
    best = max(fitting, key=lambda candidate: (candidate.probe_top1, -candidate.latency_ms))
    best.chosen = True
    log.info("Chose the %s.", best)
    return {
        "max_latency_ms": options.max_latency_ms,
        "max_size_mb": options.max_size_mb,
        "cpu": cpu_name(),
        "candidates": [asdict(candidate) for candidate in candidates],
    }


def chosen_cut(budget: dict[str, Any]) -> dict[str, Any]:
    """The fields of `Recipe` that a search settled."""
    chosen = next(candidate for candidate in budget["candidates"] if candidate["chosen"])
    return {name: chosen[name] for name in ("last_module", "image_size")}


def largest_that_fit(
    modules: Sequence[str],
    sizes: Sequence[int],
    measure: Callable[[str, int], Candidate],
    max_latency_ms: float,
    max_size_mb: float,
) -> Iterator[Candidate]:
    """Yields what it measures on the way to each module's largest size within the budget.

    A deeper cut is slower and larger, so it starts at the size where the one before it ended.

    Args:
        modules: Shallowest first.
        sizes: Largest first.
    """
    size = sizes[0]
    for module in modules:
        while True:
            candidate = measure(module, size)
            too_large = candidate.size_mb > max_size_mb
            candidate.fits = not too_large and candidate.latency_ms <= max_latency_ms
            yield candidate
            if candidate.fits:
                break
            if too_large or size == sizes[-1]:
                if module == modules[0]:
                    least = candidate if size == sizes[-1] else measure(module, sizes[-1])
                    raise _impossible(least, max_latency_ms, max_size_mb)
                return
            # Latency grows with the area, so skip the sizes that are sure to be too slow.
            promising = 1.05 * size * math.sqrt(max_latency_ms / candidate.latency_ms)
            size = next((s for s in sizes if s < size and s <= promising), sizes[-1])


def _impossible(least: Candidate, max_latency_ms: float, max_size_mb: float) -> InputError:
    remedies = []
    if least.latency_ms > max_latency_ms:
        # With some room, since timings vary.
        remedies.append(f"`max_latency_ms={math.ceil(least.latency_ms * 11) / 10:g}`")
    if least.size_mb > max_size_mb:
        remedies.append(f"`max_size_mb={math.ceil(least.size_mb * 100) / 100:g}`")
    return InputError(
        f"No network fits this budget. The smallest and fastest is the {least} on this machine. "
        f"The nearest possible budget is {' '.join(remedies)}."
    )
