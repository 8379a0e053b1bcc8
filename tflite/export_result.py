"""What an export measured, as text and as JSON."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from tflite.graph.layer_errors import LayerError
from tflite.verification import Verification

__all__ = ["ExportResult"]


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
            lines += [
                f"  {'':<25}{'top-1':>7}{'top-5':>8}",
                f"  {'Keras':<25}{scores.keras_top1:>7.1%}{scores.keras_top5:>8.1%}",
                f"  {'TFLite':<25}{scores.top1:>7.1%}{scores.top5:>8.1%}",
                f"  {'TFLite, MediaPipe resize':<25}{scores.phone_resize_top1:>7.1%}",
            ]
        return "\n".join(lines)
