"""Finds the cuts of a network, and their image sizes, that keep to a latency and a file size."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Self

from nin_keras.errors import InputError
from nin_keras.logs import get_logger
from tflite.benchmark.latency import cpu_name, latency
from trainers.options.run import RunOptions

log = get_logger(__name__)


@dataclass
class Candidate:
    last_module: str
    image_size: int | str
    latency_ms: float
    size_mb: float
    probe: float | None = None
    fits: bool = False
    chosen: bool = False

    @classmethod
    def of(cls, last_module: str, image_size: int | str, content: bytes) -> Self:
        """Times a TFLite file on this machine."""
        return cls(last_module, image_size, latency(content).median_ms, len(content) / 1e6)

    def __str__(self) -> str:
        return (
            f"cut after {self.last_module} at {self.image_size} px: "
            f"{self.latency_ms:.2f} ms, {self.size_mb:.2f} MB"
        )


def try_cuts(
    options: RunOptions,
    modules: Sequence[str],
    sizes: Sequence[int],
    measure: Callable[[str, int], Candidate],
) -> list[Candidate]:
    """Returns what `largest_that_fit` measures for the run's budget, and logs each as it comes."""
    log.info("Looking for the best network within the budget.")
    limits = options.max_latency_ms or math.inf, options.max_size_mb or math.inf
    candidates = []
    for candidate in largest_that_fit(modules, sizes, measure, *limits):
        candidates.append(candidate)
        log.info("  %s%s", candidate, "" if candidate.fits else ", over the budget")
    return candidates


def budget_record(options: RunOptions, candidates: list[dict[str, Any]]) -> dict[str, Any]:
    """Returns what a run stores of its search."""
    limits = {"max_latency_ms": options.max_latency_ms, "max_size_mb": options.max_size_mb}
    return limits | {"cpu": cpu_name(), "candidates": candidates}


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
