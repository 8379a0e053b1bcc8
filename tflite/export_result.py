"""What an export measured, as text and as JSON."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from nin_keras.evaluation.statistics import interval, interval_text
from tflite.graph.layer_errors import LayerError
from tflite.verification import Verification

__all__ = ["ExportResult"]

ACCURACIES = ("top1", "top5", "keras_top1", "keras_top5", "phone_resize_top1")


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
    """Whether the file met `min_agreement`. If not, nothing was written to `path`."""
    warnings: tuple[str, ...]
    worst_layers: tuple[LayerError, ...] = ()
    """Empty unless quantisation hurt."""

    def to_json(self) -> dict[str, Any]:
        fields = asdict(self)
        scores = fields.pop("verification")
        for name in ACCURACIES:
            value = scores[name]
            scores[f"{name}_interval"] = (
                None if value is None else interval(value, scores["images"])
            )
        lists = {name: list(fields[name]) for name in ("warnings", "worst_layers")}
        return fields | {"path": str(self.path)} | scores | lists

    def summary(self) -> str:
        scores = self.verification
        mode = "float32" if self.quantization == "none" else self.quantization
        lines = [
            f"{'Wrote' if self.passed else 'Did not write'} {self.path}: {mode}, "
            f"{self.size_bytes / 1e6:.2f} MB, {self.latency_ms:.2f} ms an image on one thread of "
            f"this machine ({self.cpu})."
        ]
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
        if scores.top1 is not None:
            rows = {
                "Keras": (scores.keras_top1, scores.keras_top5),
                "TFLite": (scores.top1, scores.top5),
                "TFLite, MediaPipe resize": (scores.phone_resize_top1,),
            }
            lines.append(f"  {'':<25}{'top-1 (95% interval)':>22}{'top-5':>22}")
            for name, row in rows.items():
                cells = (f"{x:.1%} ({interval_text(x or 0, scores.images)})" for x in row)
                lines.append(f"  {name:<25}" + "".join(cell.rjust(22) for cell in cells))
        return "\n".join(lines)
