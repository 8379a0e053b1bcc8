"""The one way by which a converted file reaches the disk: judged, warned of, and then written."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from nin_keras.files import write_atomically
from nin_keras.logs import get_logger
from tflite.benchmark.latency import cpu_name, latency
from tflite.benchmark.micro_fit import KB, MicroFit, micro_fit, refusal, with_margin
from tflite.benchmark.multiply_adds import multiply_adds
from tflite.changes import LOW_AGREEMENT
from tflite.export_result import ExportResult
from tflite.layer_errors import LayerError
from tflite.lowering import mode_name
from tflite.quantization import FULL_INTEGER
from tflite.verification import FILE, KERAS, Verification

log = get_logger(__name__)


@dataclass(frozen=True)
class Candidate:
    """A file in one mode, and what running it showed."""

    content: bytes
    quantization: str
    verification: Verification

    @cached_property
    def latency_ms(self) -> float:
        return latency(self.content).median_ms

    @cached_property
    def micro(self) -> MicroFit:
        return micro_fit(self.content)

    @property
    def is_sound(self) -> bool:
        return not (self.verification.broken or self.verification.loses)


@dataclass(frozen=True)
class Gate:
    """What a file must meet. A fallback must keep to the budget, and any other is warned of."""

    min_agreement: float | None = None
    max_latency_ms: float | None = None
    max_size_mb: float | None = None
    max_ram_kb: float | None = None
    reference: str = "Keras"
    """What messages call the model that the file was compared with."""

    def write_best(
        self,
        path: Path,
        first: Candidate,
        fallbacks: Iterable[Candidate] | None = None,
        remedy: str = "",
        diagnose: Callable[[], Sequence[LayerError]] = tuple,
    ) -> ExportResult:
        """Writes the file if it passes, and logs the warnings. Otherwise `path` is left alone.

        Args:
            fallbacks: If `first` is not sound, it gives way to the first of these that is sound,
                passes and keeps to the budget.
            remedy: A sentence for a fault, if no fallback was tried.
            diagnose: Finds the worst layers of `first`. That takes time, so only a fault calls it.
        """
        file, culprits = first, tuple[LayerError, ...]()
        if fallbacks is not None and not first.is_sound:
            file, remedy = self._fall_back(first, fallbacks)
        passed, warnings = self._passes(file), [*file.verification.warnings]
        if faults := self._faults(first):
            if culprits := tuple(diagnose()):
                layers = ", ".join(f"{each.layer} ({each.error:.1%})" for each in culprits)
                faults.append(f"The layers that add the most error: {layers}.")
            faults.append(remedy)
            if file is not first:
                faults += self._faults(file)
            if not passed and self.min_agreement is None:
                faults.append("No file was written. To have it anyway, set `min_agreement=0`.")
            warnings.append(" ".join(filter(None, faults)))
        if passed and (excess := self._excess(file)):
            warnings.append(f"The {mode_name(file.quantization)} file {excess}.")
        # Measuring the arena takes seconds, and only firmware needs it.
        is_for_firmware = self.max_ram_kb or file.quantization == FULL_INTEGER
        if passed and not self.max_ram_kb and is_for_firmware and file.micro.runs is False:
            warnings.append(f"In firmware, {refusal(file.micro, FULL_INTEGER)}")
        for warning in warnings:
            log.warning("%s", warning)
        if passed:
            write_atomically(path, file.content)
        return ExportResult(
            path=path,
            quantization=file.quantization,
            size_bytes=len(file.content),
            latency_ms=file.latency_ms,
            cpu=cpu_name(),
            verification=file.verification,
            min_agreement=self.min_agreement,
            passed=passed,
            warnings=tuple(warnings),
            worst_layers=culprits,
            multiply_adds=multiply_adds(file.content),
            arena_bytes=file.micro.arena_bytes if is_for_firmware else None,
        )

    def _passes(self, file: Candidate) -> bool:
        """The user's threshold replaces the test for a broken file."""
        if self.min_agreement is None or file.verification.agreement is None:
            return not file.verification.broken
        return file.verification.agreement >= self.min_agreement

    def _fall_back(self, first: Candidate, others: Iterable[Candidate]) -> tuple[Candidate, str]:
        """Chooses the file to use in place of `first`, and gives a sentence that says so."""
        best, refusals = first, []
        for other in others:
            reason = self._refusal(other)
            # A file that loses some accuracy is still better than a broken one.
            if not reason and (other.is_sound or best.verification.broken):
                best = other
            if best.is_sound:
                break
            refusals.append(f"{other.quantization} {reason or 'loses accuracy too'}")
        if best is first:
            return first, f"No other `quantization` will do: {', '.join(refusals)}."
        change = ", and its input is now float32, not uint8" if first.quantization == "int8" else ""
        return best, f"So the file has `quantization={best.quantization}` instead{change}."

    def _refusal(self, file: Candidate) -> str:
        """Says why a fallback cannot be used, if it cannot."""
        if excess := self._excess(file):
            return excess
        if self.max_latency_ms and file.latency_ms > self.max_latency_ms:
            return f"is over `max_latency_ms` ({file.latency_ms:.3g} ms)"
        if file.verification.broken or not self._passes(file):
            return f"agrees on {file.verification.agreement:.1%}"
        return ""

    def _excess(self, file: Candidate) -> str:
        """Says how a file breaks the budgets for size and RAM, if it does."""
        if self.max_size_mb and (size_mb := len(file.content) / 1e6) > self.max_size_mb:
            return f"is over `max_size_mb` ({size_mb:.4g} MB)"
        if not self.max_ram_kb:
            return ""
        if not (arena := file.micro.arena_bytes):
            return f"cannot keep to `max_ram_kb`, since TFLite Micro is {file.micro}"
        if (ram_kb := with_margin(arena) / KB) > self.max_ram_kb:
            return f"is over `max_ram_kb` ({ram_kb:.1f} KiB with the margin)"
        return ""

    def _faults(self, file: Candidate) -> list[str]:
        found, mode, faults = file.verification, mode_name(file.quantization), []
        if found.loses:
            metric = found.metrics[0]
            before, after = (metric.text(getattr(found, run + metric.key)) for run in (KERAS, FILE))
            faults.append(f"Conversion to {mode} worsened {metric.title} from {before} to {after}.")
        if found.agreement is None:
            return faults
        low = f"The {mode} file's agreement with {self.reference} is only {found.agreement:.1%}"
        if self.min_agreement is not None and not self._passes(file):
            faults.append(f"{low}, below `min_agreement={self.min_agreement:g}`.")
        elif found.agreement < LOW_AGREEMENT:
            faults.append(f"{low}.")
        return faults
