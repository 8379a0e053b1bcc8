"""Gathers what the report shows and fills in its template."""

from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import jinja2

from nin_keras.evaluation import Evaluation
from nin_keras.evaluation.statistics import interval_text
from nin_keras.files import write_atomically
from nin_keras.labels import Labels
from tflite.changes import LOW_AGREEMENT
from tflite.lowering import mode_name
from trainers.engine.variables import moving_statistics
from trainers.report.charts import budget_charts, learning_curves, threshold_chart
from trainers.report.confusion import class_rows, commonest_confusions, confusion_matrix
from trainers.report.final_score import final_score_reasons
from trainers.report.findings import findings
from trainers.report.pictures import class_map_pictures, condition_pictures, worst_mistakes

if TYPE_CHECKING:
    from nin_keras.data import Split
    from nin_keras.models import Classifier

ABSENT = "–"


def write_report(
    path: str | Path,
    *,
    title: str,
    metrics: Mapping[str, Any],
    model: "Classifier",
    split: "Split",
    evaluation: Evaluation,
) -> None:
    """Writes the report.

    Args:
        path: The HTML file.
        title: The run's name.
        metrics: The contents of metrics.json.
        model: Gives the class maps.
        split: The images that were scored.
        evaluation: The model's answers for `split`.
    """
    budget = metrics.get("budget")
    write_page(
        path,
        "classifier.html",
        title,
        metrics,
        evaluation=evaluation,
        stretch=model.resize_rule.stretch,
        reasons=final_score_reasons(metrics, has_batch_norm=bool(moving_statistics(model))),
        names=distinct_names(evaluation.labels),
        budget=budget,
        budget_charts=budget_charts(budget) if budget else [],
        stages=metrics.get("stages"),
        threshold_chart=threshold_chart(evaluation),
        classes=class_rows(evaluation),
        matrix=confusion_matrix(evaluation),
        confusions=commonest_confusions(evaluation),
        mistakes=worst_mistakes(split, evaluation),
        conditions=condition_pictures(model, split, evaluation, metrics.get("conditions", [])),
        maps=class_map_pictures(model, split, evaluation),
    )


def write_page(
    path: str | Path, template: str, title: str, metrics: Mapping[str, Any], **parts: Any
) -> None:
    phone = metrics["tflite"]
    mode = phone and mode_name(phone["quantization"])
    curves = learning_curves(metrics["history"])
    parts |= {"title": title, "metrics": metrics, "phone": phone, "mode": mode, "curves": curves}
    parts["findings"] = findings(metrics["keras"], metrics["data"]["classes"])
    parts |= {"warnings": metrics.get("warnings", []), "low_agreement": LOW_AGREEMENT}
    write_atomically(path, render(template, **parts))


def render(template: str, /, **parts: Any) -> bytes:
    """Fills in one of the files in templates/. Text in `parts` is escaped."""
    # A file's name need not be valid Unicode.
    return _templates().get_template(template).render(**parts).encode(errors="backslashreplace")


def _templates() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("trainers.report"),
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
        "duration": _duration,
    }
    return environment


def distinct_names(labels: Labels) -> list[str]:
    """Namesakes, such as ImageNet's two cranes, are told apart by their ids."""
    counts = Counter(labels.names)
    return [
        name if counts[name] == 1 else f"{name} ({class_id})"
        for class_id, name in zip(labels.ids, labels.names, strict=True)
    ]


def _duration(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.1f} min" if seconds < 7200 else f"{seconds / 3600:.1f} h"
