"""Fills in the templates of a run's report and of other pages."""

from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jinja2

from nin_keras.evaluation.statistics import interval_text
from nin_keras.files import write_atomically
from nin_keras.labels import Labels
from tflite.benchmark.micro_fit import KB, MARGIN, with_margin
from tflite.changes import LOW_AGREEMENT
from tflite.lowering import mode_name
from trainers.report.charts import learning_curves
from trainers.report.sheet import sheet

ABSENT = "–"
TEMPLATE_FOLDERS = (Path(__file__).with_name("templates"), Path(__file__).parents[1] / "tasks")


def write_page(
    path: str | Path,
    template: str,
    title: str,
    metrics: Mapping[str, Any],
    scores: Mapping[str, str],
    **parts: Any,
) -> None:
    """Writes a run's report, from page.html or a template that extends it.

    Args:
        metrics: As in metrics.json, with any `dataset` whose training photos the page shows.
        scores: For `learning_curves`.
        **parts: `findings`, which is an `Assessment`, and what else the template needs.
    """
    phone = metrics["tflite"]
    mode = phone and mode_name(phone["quantization"])
    curves = learning_curves(metrics["history"], scores)
    parts |= {"title": title, "metrics": metrics, "phone": phone, "mode": mode, "curves": curves}
    parts |= {"warnings": metrics.get("warnings", []), "low_agreement": LOW_AGREEMENT}
    dataset = metrics.get("dataset")
    parts["sheet"] = dataset and sheet(dataset.train, distinct_names(dataset.labels))
    write_atomically(path, render(template, **parts))


def render(template: str, /, **parts: Any) -> bytes:
    """Fills in a file of templates/, or a task's own as "TASK/FILE". Text is escaped."""
    # A file's name need not be valid Unicode.
    return _templates().get_template(template).render(**parts).encode(errors="backslashreplace")


def _templates() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(TEMPLATE_FOLDERS),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "percent": lambda share: ABSENT if share is None else f"{share:.1%}",
        "interval": interval_text,
        "whole": lambda number: f"{number:,}",
        "ms": lambda ms: ABSENT if ms is None else f"{ms:,.{2 if ms < 10 else 1}f} ms",
        "size": lambda size: ABSENT if size is None else jinja2.filters.do_filesizeformat(size),
        "kib": lambda size: f"{size / KB:,.1f} KiB",
        "with_margin": with_margin,
        "duration": _duration,
    }
    environment.globals["margin"] = f"{MARGIN:.0%}"
    return environment


def distinct_names(labels: Labels) -> list[str]:
    """Returns the names, with ids to tell namesakes such as ImageNet's two cranes apart."""
    counts = Counter(labels.names)
    return [
        name if counts[name] == 1 else f"{name} ({class_id})"
        for class_id, name in zip(labels.ids, labels.names, strict=True)
    ]


def _duration(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.1f} min" if seconds < 7200 else f"{seconds / 3600:.1f} h"
