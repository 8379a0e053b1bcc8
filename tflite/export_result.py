"""What an export measured, as text and as JSON."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from nin_keras.evaluation.scoring import TOP
from nin_keras.evaluation.statistics import interval, interval_text
from tflite.gate import mode_name
from tflite.graph.layer_errors import LayerError
from tflite.verification import Verification

__all__ = ["ExportResult"]

ACCURACIES = ("top1", "top5", "keras_top1", "keras_top5", "phone_resize_top1")
INTERNAL = ("changes", "classes", "stretch")


@dataclass(frozen=True)
class ExportResult:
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

    def to_json(self) -> dict[str, Any]:
        fields = asdict(self)
        scores = {k: v for k, v in fields.pop("verification").items() if k not in INTERNAL}
        for name in ACCURACIES:
            value = scores[name]
            scores[f"{name}_interval"] = (
                None if value is None else interval(value, scores["images"])
            )
        lists = {name: list(fields[name]) for name in ("warnings", "worst_layers")}
        return fields | {"path": str(self.path)} | scores | lists

    def summary(self) -> str:
        scores, mode = self.verification, mode_name(self.quantization)
        lines = [
            f"{'Wrote' if self.passed else 'Did not write'} {self.path}: {mode}, "
            f"{self.size_bytes / 1e6:.2f} MB, {self.latency_ms:.2f} ms an image on one thread of "
            f"this machine ({self.cpu})."
        ]
        if self.passed and self.quantization != "int8":
            lines.append("Its input is float32, from 0 to 255.")
        if scores.images:
            part = f" of {scores.available_images:,}" * (scores.images < scores.available_images)
            lines.append(
                f"In LiteRT it agrees with Keras on {scores.agreement:.1%} of "
                f"{scores.images:,}{part} images."
            )
        if scores.fp16_agreement is not None:
            lines.append(
                "In FP16, as on a phone's GPU, it keeps its class for "
                f"{scores.fp16_agreement:.1%} of {'them' if scores.images else 'random images'}."
            )
        return "\n".join(lines + (_accuracy_table(scores) if scores.top1 is not None else []))


def _accuracy_table(scores: Verification) -> list[str]:
    headings = (
        ["top-1 (95% interval)", "top-5"] if scores.classes > TOP else ["top-1 (95% interval)"]
    )
    rows: dict[str, list[float | None]] = {
        "Keras": [scores.keras_top1, scores.keras_top5],
        "TFLite": [scores.top1, scores.top5],
    }
    if not scores.stretch:
        rows["TFLite, MediaPipe resize"] = [scores.phone_resize_top1]
    lines = [f"  {'':<25}" + "".join(heading.rjust(22) for heading in headings)]
    for name, row in rows.items():
        cells = (f"{x:.1%} ({interval_text(x or 0, scores.images)})" for x in row[: len(headings)])
        lines.append(f"  {name:<25}" + "".join(cell.rjust(22) for cell in cells))
    if scores.stretch:
        lines.append("Photos were resized as MediaPipe does it, so TFLite's figure is the app's.")
    return lines
