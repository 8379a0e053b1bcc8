"""Finds the networks, and their image sizes, that keep to a latency, a file size and RAM."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass
from typing import Any, Self, TypeVar

from nin_keras.errors import InputError
from nin_keras.logs import get_logger
from tflite.benchmark.latency import cpu_name, latency
from tflite.benchmark.micro_fit import INSTALL, KB, has_micro, micro_fit, with_margin
from tflite.benchmark.multiply_adds import multiply_adds
from trainers.options.run import RunOptions

log = get_logger(__name__)

Network = TypeVar("Network")

SETTLED = ("arch", "width", "last_module", "image_size")


@dataclass
class Candidate:
    """A cut has a `last_module`. A network to train from scratch has an `arch` and a `width`."""

    last_module: str | None
    image_size: int | str
    latency_ms: float
    size_mb: float
    ram_kb: float | None = None
    """With the margin. It is measured only for a budget of RAM."""
    multiply_adds: int = 0
    arch: str | None = None
    width: float | None = None
    probe: float | None = None
    fits: bool = False
    chosen: bool = False

    @classmethod
    def of(
        cls, last_module: str | None, image_size: int | str, content: bytes, with_ram: bool = False
    ) -> Self:
        """Measures a TFLite file on this machine."""
        ram_kb = _ram_kb(content) if with_ram else None
        costs = latency(content).median_ms, len(content) / 1e6, ram_kb, multiply_adds(content)
        return cls(last_module, image_size, *costs)

    def __str__(self) -> str:
        name = (
            f"{self.arch} of width {self.width:g}" if self.arch else f"cut after {self.last_module}"
        )
        ram = f", {self.ram_kb:.1f} KiB of RAM" if self.ram_kb else ""
        return (
            f"{name} at {self.image_size} px: {self.latency_ms:.2f} ms, {self.size_mb:.3f} MB{ram}"
        )


class NothingFitsError(InputError):
    """Even the smallest of the networks that were offered is over the budget."""


def require_micro(options: RunOptions) -> None:
    if options.max_ram_kb and not has_micro():
        raise InputError(
            "`max_ram_kb` is measured in TFLite Micro, which is not installed. "
            f"To get it: {INSTALL}."
        )


def _ram_kb(content: bytes) -> float:
    if not (fit := micro_fit(content)).arena_bytes:
        raise InputError(
            f"`max_ram_kb` needs a file that TFLite Micro runs, and it was {fit}. "
            "Use `quantization=full_integer`."
        )
    return with_margin(fit.arena_bytes) / KB


def try_networks(
    options: RunOptions,
    networks: Sequence[Network],
    sizes: Sequence[int],
    measure: Callable[[Network, int], Candidate],
) -> list[Candidate]:
    """Returns what `largest_that_fit` measures for the run's budget, and logs each as it comes."""
    log.info("Looking for the best network within the budget.")
    limits = {name: limit or math.inf for name, limit in options.limits.items()}
    candidates = []
    for candidate in largest_that_fit(networks, sizes, measure, **limits):
        candidates.append(candidate)
        log.info("  %s%s", candidate, "" if candidate.fits else ", over the budget")
    return candidates


def budget_record(
    options: RunOptions, candidates: Sequence[Candidate], metric: str | None = None
) -> dict[str, Any]:
    """Returns what a run stores of its search. `metric` is the key of the probes' score, if any."""
    rows = [asdict(candidate) for candidate in candidates]
    for row in rows:
        probe = row.pop("probe")
        row.update({f"probe_{metric}": probe} if metric else {})
    return options.limits | {"cpu": cpu_name(), "candidates": rows}


def chosen_cut(budget: dict[str, Any]) -> dict[str, Any]:
    """The fields of `Recipe` that a search settled."""
    chosen = next(candidate for candidate in budget["candidates"] if candidate["chosen"])
    return {name: chosen[name] for name in SETTLED if chosen.get(name)}


def largest_that_fit(
    networks: Sequence[Network],
    sizes: Sequence[int],
    measure: Callable[[Network, int], Candidate],
    max_latency_ms: float,
    max_size_mb: float,
    max_ram_kb: float = math.inf,
) -> Iterator[Candidate]:
    """Yields what it measures on the way to each network's largest size within the budget.

    A larger network costs more of everything, so it starts where the one before it ended.

    Args:
        networks: Smallest first.
        sizes: Largest first.
    """
    size = sizes[0]
    for network in networks:
        while True:
            candidate = measure(network, size)
            too_large = candidate.size_mb > max_size_mb
            load = max(candidate.latency_ms / max_latency_ms, (candidate.ram_kb or 0) / max_ram_kb)
            candidate.fits = not too_large and load <= 1
            yield candidate
            if candidate.fits:
                break
            if too_large or size == sizes[-1]:
                if network == networks[0]:
                    least = candidate if size == sizes[-1] else measure(network, sizes[-1])
                    raise _impossible(least, max_latency_ms, max_size_mb, max_ram_kb)
                return
            # Latency and RAM grow with the area, so skip the sizes that are sure to be too large.
            promising = 1.05 * size / math.sqrt(load)
            size = next((s for s in sizes if s < size and s <= promising), sizes[-1])


def _impossible(
    least: Candidate, max_latency_ms: float, max_size_mb: float, max_ram_kb: float
) -> NothingFitsError:
    remedies = []
    if least.latency_ms > max_latency_ms:
        # With some room, since timings vary.
        remedies.append(f"`max_latency_ms={math.ceil(least.latency_ms * 11) / 10:g}`")
    if least.size_mb > max_size_mb:
        remedies.append(f"`max_size_mb={math.ceil(least.size_mb * 1000) / 1000:g}`")
    if least.ram_kb and least.ram_kb > max_ram_kb:
        remedies.append(f"`max_ram_kb={math.ceil(least.ram_kb)}`")
    return NothingFitsError(
        f"No network fits this budget. The smallest and fastest is the {least} on this machine. "
        f"The nearest possible budget is {' '.join(remedies)}."
    )
