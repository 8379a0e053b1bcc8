"""What the commands print without --json, where no task has its own summary."""

import shlex
from typing import TYPE_CHECKING, Any

from trainers.report.result import Result

if TYPE_CHECKING:
    from tflite.export_result import ExportResult
    from trainers.runs.lifecycle import RunResult

Document = dict[str, Any]

SUSPECTS_SHOWN = 5


def run_result(run: "RunResult") -> Result:
    if not run.metrics:
        return Result({}, "This task took no part in the run.")
    tflite, file = run.metrics["tflite"], run.folder / "model.tflite"
    passed = tflite is None or tflite["passed"]
    files: dict[str, object] = {"Keras model:": run.folder / "model.keras"}
    if tflite:
        kept = f"; the earlier {file} is kept" if file.exists() else ""
        cause = "no mode that was tried agrees with Keras"
        cause = cause if tflite.get("min_agreement") is None else "below --min_agreement"
        files["Phone model:"] = file if passed else cause + kept
    files["Report:"] = run.folder / "report.html"
    if file.exists():
        files["Try it:"] = f"python -m trainers.web --model={shlex.quote(str(run.folder))} --serve"
    where = [f"{title:<14}{file}" for title, file in files.items()]
    lines = run.scores + (where if run.is_chief else ["The chief worker has the run's files."])
    return Result(run.metrics, "\n".join(lines), status=0 if passed else 1)


def export(result: "ExportResult") -> Result:
    return Result(result.to_json(), result.summary(), status=0 if result.passed else 1)


def audit(audit: Document) -> Result:
    objects = f" with {audit['objects']:,} objects" if "objects" in audit else ""
    lines = [
        f"Examined {audit['images']:,} photos{objects}.",
        f"Wrong labels:          about {audit['estimated_wrong_labels']:,}",
        f"Suspects, worst first: {len(audit['suspects']):,}",
        *(
            f"  {each['path']}: labelled {each['label']!r}, looks like {each['suggested']!r}"
            for each in audit["suspects"][:SUSPECTS_SHOWN]
        ),
        f"Groups of copies:      {len(audit['duplicates']):,}",
        f"  under two labels:    {len(audit['conflicts']):,}",
        *([f"  in both splits:      {len(audit['leaks']):,}"] if audit["leaks"] else []),
        f"Unlike their class:    {len(audit['outliers']):,}",
        f"Pictures:              {audit['page']}",
        f"Table:                 {audit['table']}",
    ]
    return Result(audit, "\n".join(lines))


def suggest(picks: Document) -> Result:
    lines = [
        f"Picked {len(picks['photos']):,} of {picks['unlabelled']:,} unlabelled photos.",
        f"Open {picks['page']} in a browser, label them and save the table.",
        "The page then shows the commands that read it.",
    ]
    return Result(picks, "\n".join(lines))


def site(site: Document) -> Result:
    where = f"The site is in {site['folder']} ({site['size_bytes'] / 1e6:.1f} MB)"
    runtime = "It works offline." if site["offline"] else "It loads LiteRT.js from a CDN."
    return Result(site, f"{where}, for any web host. --serve shows it here.\n{runtime}")


def benchmark(document: Document) -> Result:
    from tflite.benchmark.micro_fit import MicroFit
    from tflite.benchmark.npu_fit import NpuFit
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
            "Ethos-U55": str(NpuFit(**file["npu"])),
        }
        for time in file["latency"]:
            rows["1 thread" if time["threads"] == 1 else f"{time['threads']} threads"] = (
                f"median {time['median_ms']:.2f} ms, 90th percentile {time['p90_ms']:.2f} ms"
            )
        parts.append("\n".join([file["path"], *(f"  {k:<17}{text}" for k, text in rows.items())]))
    return Result(document, "\n\n".join(parts))


def devices(document: Document) -> Result:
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
    lines.append("The set-up works." if document["passed"] else "The check FAILED.")
    return Result(document, "\n".join(lines), status=0 if document["passed"] else 1)
