"""What an export measured, as text and as JSON."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from nin_keras.evaluation.statistics import interval
from tflite.benchmark.micro_fit import KB, MARGIN, has_micro, with_margin
from tflite.layer_errors import LayerError
from tflite.lowering import mode_name
from tflite.quantization import UINT8_MODES
from tflite.verification import FILE, FP16, KERAS, PHONE, Verification, score_keys

COUNTS = ("images", "available_images", "agreement", "fp16_agreement")
ROWS = {KERAS: "Keras", FILE: "TFLite", PHONE: "TFLite, MediaPipe resize", FP16: "TFLite, FP16"}


@dataclass(frozen=True)
class ExportResult:
    """The file of an export, and what verifying it showed."""

    path: Path
    quantization: str
    size_bytes: int
    latency_ms: float
    """The median for one image on one thread of `cpu`."""
    cpu: str
    verification: Verification
    min_agreement: float | None
    passed: bool
    """Whether the file agreed well enough. If not, nothing was written to `path`."""
    warnings: tuple[str, ...]
    worst_layers: tuple[LayerError, ...] = ()
    """Empty unless quantisation hurt. After a fallback, they are the int8 file's."""
    multiply_adds: int = 0
    arena_bytes: int | None = None
    """The least that TFLite Micro ran it in. Only a file for firmware is measured."""

    def to_json(self) -> dict[str, Any]:
        found = self.verification
        document = {name: value for name, value in vars(self).items() if value is not found}
        document |= {"path": str(self.path), "warnings": list(self.warnings)}
        document["worst_layers"] = list(map(asdict, self.worst_layers))
        document |= {name: getattr(found, name) for name in COUNTS} | found.scores
        for run, metric in score_keys(found.metrics):
            if metric.is_proportion:
                value = found.scores[key := run + metric.key]
                ends = None if value is None else interval(value, found.images)
                document[f"{key}_interval"] = ends
        return document

    def summary(self) -> str:
        found, mode = self.verification, mode_name(self.quantization)
        lines = [
            f"{'Wrote' if self.passed else 'Did not write'} {self.path}: {mode}, "
            f"{self.size_bytes / 1e6:.2f} MB, {self.latency_ms:.2f} ms an image on one thread of "
            f"this machine ({self.cpu})."
        ]
        if self.passed and self.quantization not in UINT8_MODES:
            lines.append("Its input is float32, from 0 to 255.")
        if found.images:
            is_part = found.images < found.available_images
            part = f" of {found.available_images:,}" if is_part else ""
            lines.append(
                f"In LiteRT its agreement with Keras is {found.agreement:.1%}, on "
                f"{found.images:,}{part} images."
            )
        if found.fp16_agreement is not None:
            lines.append(
                f"In FP16, as in LiteRT's GPU delegate, it keeps {found.fp16_agreement:.1%} of its "
                f"answers for {'them' if found.images else 'random images'}."
            )
        if needs := firmware_needs(self.to_json()):
            lines.append(f"Firmware needs {needs}.")
        return "\n".join(lines + _score_table(found))


def firmware_needs(record: Mapping[str, Any]) -> str:
    """Gives the RAM, the flash and the arithmetic of a file for firmware, and otherwise nothing."""
    if arena := record.get("arena_bytes"):
        size = f"{with_margin(arena) / KB:.1f} KiB"
        ram = f"{size} of RAM (an arena of {arena:,} bytes, plus {MARGIN:.0%})"
    elif record["quantization"] == "full_integer":
        ram = "RAM that was not measured" + ("" if has_micro() else " (the `micro` extra does so)")
    else:
        return ""
    return (
        f"{ram}, {record['size_bytes'] / KB:.1f} KiB of flash and "
        f"{record['multiply_adds'] / 1e6:,.2f} M multiply-adds"
    )


def _score_table(found: Verification) -> list[str]:
    metrics = [metric for metric in found.metrics if metric.is_shown]
    rows = {"": [metric.title for metric in metrics]}
    for run, name in ROWS.items():
        values = [(metric, found.scores.get(run + metric.key)) for metric in metrics]
        cells = [metric.text(value, found.images) for metric, value in values if value is not None]
        if cells and not (run == PHONE and found.stretch):
            rows[name] = cells
    if len(rows) == 1:
        return []
    lines = [f"  {name:<25}" + "".join(c.rjust(22) for c in row) for name, row in rows.items()]
    if metrics[0].is_proportion:
        lines.append("Ranges are 95% confidence intervals.")
    if found.stretch:
        lines.append("Photos were resized as MediaPipe does it, so TFLite's figure is the app's.")
    return lines
