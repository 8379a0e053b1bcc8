"""The one way by which a converted file reaches the disk: judged, warned of, and then written."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypedDict

from nin_keras.files import write_atomically
from tflite.benchmark.latency import cpu_name, latency

__all__ = ["Findings", "PhoneFile", "write_if_agreed"]

logger = logging.getLogger(__name__)

LOW_AGREEMENT = 0.9


@dataclass(frozen=True)
class Findings:
    """What running the file showed."""

    agreement: float | None
    """With the model. None if there were no photos."""
    disagreement: str
    """The start of a sentence that gives `agreement`, for when it is low."""
    losses: Sequence[str]
    """Sentences about any accuracy that conversion cost."""
    advice: Callable[[], str]
    """Asked for only after low agreement or a loss, since finding the cause takes time."""
    other_warnings: Sequence[str]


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


def write_if_agreed(
    content: bytes, path: Path, quantization: str, findings: Findings, min_agreement: float | None
) -> PhoneFile:
    """Logs the warnings. Below `min_agreement`, any earlier file at `path` is left alone."""
    agreement = 1.0 if findings.agreement is None else findings.agreement
    passed, warnings = agreement >= (min_agreement or 0), [*findings.losses]
    if not passed:
        warnings.append(f"{findings.disagreement}, below `min_agreement={min_agreement:g}`.")
    elif agreement < LOW_AGREEMENT:
        warnings.append(f"{findings.disagreement}.")
    if warnings:
        warnings[-1] = f"{warnings[-1]} {findings.advice()}".rstrip()
    warnings = [*findings.other_warnings, *warnings]
    for warning in warnings:
        logger.warning("%s", warning)
    if passed:
        write_atomically(path, content)
    return PhoneFile(
        path=path,
        quantization=quantization,
        size_bytes=len(content),
        latency_ms=latency(content).median_ms,
        cpu=cpu_name(),
        min_agreement=min_agreement,
        passed=passed,
        warnings=tuple(warnings),
    )
