"""The printed lines that every task shares."""

from collections.abc import Mapping
from typing import Any

from tflite.export_result import firmware_needs
from tflite.quantization import UINT8_MODES
from tflite.task import Metric

Document = Mapping[str, Any]


def tflite_lines(tflite: Document | None, metric: Metric) -> list[str]:
    """Describes a run's TFLite file, from its part of metrics.json."""
    if not tflite:
        return []
    images, mode = tflite["images"], tflite["quantization"]
    lines = [
        f"TFLite:       {metric.title} {metric.text(tflite[metric.key], images)}, agreement "
        f"{tflite['agreement']:.1%} on {images:,}; {mode}, {file_size(tflite['size_bytes'])}, "
        f"{tflite['latency_ms']:.2f} ms on this machine"
    ]
    if tflite["passed"] and mode not in UINT8_MODES:
        lines.append("Input:        float32 RGB from 0 to 255, where an int8 file takes uint8")
    if (agreement := tflite.get("fp16_agreement")) is not None:
        score = tflite.get(f"fp16_{metric.key}")
        scored = "" if score is None else f"{metric.title} {metric.text(score)}, "
        lines.append(
            f"In FP16:      {scored}agreement {agreement:.1%}, as in LiteRT's GPU delegate"
        )
        if mode in UINT8_MODES:
            lines.append(f"{'':<14}MediaPipe's GPU option needs another file: see docs/phones.md")
    if needs := firmware_needs(tflite):
        lines.append(f"Firmware:     {needs}")
    return lines


def file_size(size: int) -> str:
    return f"{size / 1e6:.2f} MB" if size >= 1e6 else f"{size / 1e3:.1f} kB"
