"""The one way by which a converted file reaches the disk: judged, warned of, and then written."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Generic, TypedDict, TypeVar

from nin_keras.files import write_atomically
from nin_keras.logs import get_logger
from tflite.benchmark.latency import cpu_name, latency
from tflite.changes import LOW_AGREEMENT

__all__ = ["Candidate", "PhoneFile", "mode_name", "safer_mode", "write_best"]

log = get_logger(__name__)

Scores = TypeVar("Scores")

DEFAULT_MODE = "int8"
FALLBACKS = ("dynamic", "float16", "none")


@dataclass(frozen=True, kw_only=True)
class Candidate(Generic[Scores]):
    """A file in one mode, and what running it showed."""

    content: bytes
    quantization: str
    scores: Scores
    agreement: float | None
    """With the model. None if there were no photos."""
    broken: bool
    """Whether that is clearly too low: by more than chance, and not through near ties."""
    disagreement: str
    """The start of a sentence that gives `agreement`, for when it is low."""
    loss: str = ""
    """A sentence, if the file is clearly less accurate."""
    cause: Callable[[], str] = str
    """A sentence that is asked for only after a fault, since finding it takes time."""
    remedy: str = ""
    """A sentence for when no other mode was tried."""
    other_warnings: Sequence[str] = ()

    @cached_property
    def latency_ms(self) -> float:
        return latency(self.content).median_ms

    @property
    def is_sound(self) -> bool:
        return not (self.broken or self.loss)

    def passes(self, min_agreement: float | None) -> bool:
        """The user's threshold replaces the test of `broken`."""
        if min_agreement is None or self.agreement is None:
            return not self.broken
        return self.agreement >= min_agreement


class PhoneFile(TypedDict):
    """The fields of an `ExportResult` that any kind of model has."""

    path: Path
    quantization: str
    size_bytes: int
    latency_ms: float
    cpu: str
    min_agreement: float | None
    passed: bool
    warnings: tuple[str, ...]


def write_best(
    convert: Callable[[str], Candidate[Scores]],
    path: Path,
    quantization: str | None,
    min_agreement: float | None,
    max_latency_ms: float | None = None,
    max_size_mb: float | None = None,
) -> tuple[PhoneFile, Scores]:
    """Writes the file if it passes, and logs the warnings. Otherwise `path` is left alone.

    With no `quantization`, an int8 file that is not sound gives way to the first of `FALLBACKS`
    that is sound, passes and keeps to the budget.
    """
    file = first = convert(quantization or DEFAULT_MODE)
    remedy = first.remedy
    if not (quantization or first.is_sound):
        refusal = partial(_refusal, min_agreement, max_latency_ms, max_size_mb)
        file, remedy = _fall_back(first, map(convert, FALLBACKS), refusal)
    passed, warnings = file.passes(min_agreement), [*file.other_warnings]
    if faults := _faults(first, min_agreement):
        faults += [first.cause(), remedy]
        if file is not first:
            faults += _faults(file, min_agreement)
        if not passed and min_agreement is None:
            faults.append("No file was written. To have it anyway, set `min_agreement=0`.")
        warnings.append(" ".join(filter(None, faults)))
    for warning in warnings:
        log.warning("%s", warning)
    if passed:
        write_atomically(path, file.content)
    record = PhoneFile(
        path=path,
        quantization=file.quantization,
        size_bytes=len(file.content),
        latency_ms=file.latency_ms,
        cpu=cpu_name(),
        min_agreement=min_agreement,
        passed=passed,
        warnings=tuple(warnings),
    )
    return record, file.scores


def mode_name(quantization: str) -> str:
    return "float32" if quantization == "none" else quantization


def safer_mode(quantization: str) -> str:
    """A `Candidate`'s remedy."""
    safer = {"int8": "dynamic", "float16": "none"}.get(quantization, "float16")
    return "" if quantization == "none" else f"Try `quantization={safer}`."


def _fall_back(
    first: Candidate[Scores],
    others: Iterable[Candidate[Scores]],
    refusal: Callable[[Candidate[Scores]], str],
) -> tuple[Candidate[Scores], str]:
    """Chooses the file to use in place of `first`, and gives a sentence that says so."""
    best, refusals = first, []
    for other in others:
        reason = refusal(other)
        # A file that loses some accuracy is still better than a broken one.
        if not reason and (other.is_sound or best.broken):
            best = other
        if best.is_sound:
            break
        refusals.append(f"{other.quantization} {reason or 'loses accuracy too'}")
    if best is first:
        return first, f"No other `quantization` will do: {', '.join(refusals)}."
    return best, (
        f"So the file has `quantization={best.quantization}` instead, and its input is now "
        "float32, not uint8."
    )


def _refusal(
    min_agreement: float | None,
    max_latency_ms: float | None,
    max_size_mb: float | None,
    file: Candidate[Any],
) -> str:
    """Why a fallback cannot be used, if it cannot."""
    if max_size_mb and (size_mb := len(file.content) / 1e6) > max_size_mb:
        return f"is over `max_size_mb` ({size_mb:.3g} MB)"
    if max_latency_ms and file.latency_ms > max_latency_ms:
        return f"is over `max_latency_ms` ({file.latency_ms:.3g} ms)"
    if file.broken or not file.passes(min_agreement):
        return f"agrees on {file.agreement:.1%}"
    return ""


def _faults(file: Candidate[Any], min_agreement: float | None) -> list[str]:
    faults = [file.loss] if file.loss else []
    if min_agreement is not None and not file.passes(min_agreement):
        faults.append(f"{file.disagreement}, below `min_agreement={min_agreement:g}`.")
    elif file.agreement is not None and file.agreement < LOW_AGREEMENT:
        faults.append(f"{file.disagreement}.")
    return faults
