"""What the commands that have no task of their own print without --json."""

import shlex
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from trainers.report.result import Result

if TYPE_CHECKING:
    from trainers.runs.lifecycle import RunResult

Document = Mapping[str, Any]


def run_result(run: "RunResult") -> Result:
    if not run.metrics:
        return Result({}, "This task took no part in the run.")
    tflite, file = run.metrics["tflite"], run.folder / "model.tflite"
    passed = tflite is None or tflite["passed"]
    files: dict[str, object] = {"Keras model:": run.folder / "model.keras"}
    if tflite:
        kept = f"; the earlier {file} is kept" if file.exists() else ""
        files["Phone model:"] = file if passed else f"{_failure(tflite)}{kept}"
    files["Report:"] = run.folder / "report.html"
    if file.exists():
        files["Try it:"] = f"python -m trainers.web --model={shlex.quote(str(run.folder))} --serve"
    where = [f"{title:<14}{file}" for title, file in files.items()]
    lines = run.scores + (where if run.is_chief else ["The chief worker has the run's files."])
    return Result(run.metrics, "\n".join(lines), status=0 if passed else 1)


def _failure(tflite: Document) -> str:
    """Says why no TFLite file was written."""
    if tflite.get("min_agreement") is None:
        return "no mode that was tried agrees with Keras"
    return "below --min_agreement"


def benchmarks(document: Document) -> str:
    from tflite.benchmark.micro_fit import MicroFit
    from trainers.report.text import file_size

    parts = [f"Measured on this machine ({document['cpu']})."]
    for file in document["models"]:
        memory = file["peak_memory_bytes"]
        left_out = ", ".join(f"{count} {kind}" for kind, count in file["outside_xnnpack"].items())
        rows = {
            "size": f"{file_size(file['size_bytes'])}, {file_size(file['gzip_bytes'])} gzipped",
            "peak memory": "measured only on Linux" if memory is None else f"{memory / 1e6:.1f} MB",
            "outside XNNPACK": left_out or "nothing",
            "TFLite Micro": str(MicroFit(**file["micro"])),
        }
        for time in file["latency"]:
            rows[f"{time['threads']} thread{'s' * (time['threads'] > 1)}"] = (
                f"median {time['median_ms']:.2f} ms, 90th percentile {time['p90_ms']:.2f} ms"
            )
        parts.append("\n".join([file["path"], *(f"  {k:<17}{text}" for k, text in rows.items())]))
    return "\n\n".join(parts)


def devices(document: Document) -> str:
    difference = document["difference_from_cpu"]
    lines = [
        "There is only one CPU device, so no step was compared with it."
        if difference is None
        else f"One step differs from the CPU's by {difference:.2g} of its length, and may differ "
        f"by {document['tolerance']:g}.",
        f"{'Precision':<11}{'XLA':<5}{'Replicas':<10}Images/s",
    ]
    for row in document["speeds"]:
        speed = f"failed: {row['error']}" if row["error"] else f"{row['images_per_second']:,.1f}"
        xla = "yes" if row["xla"] else "no"
        lines.append(f"{row['precision']:<11}{xla:<5}{row['replicas']:<10}{speed}")
    return "\n".join([*lines, "The set-up works." if document["passed"] else "The check FAILED."])
