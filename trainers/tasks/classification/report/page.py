"""Gathers what a classifier's report shows."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from nin_keras import Classifier
from nin_keras.data import Split
from nin_keras.evaluation import Evaluation
from trainers.engine.variables import moving_statistics
from trainers.report.final_score import final_score_reasons
from trainers.report.page import distinct_names, write_page
from trainers.tasks.classification.report.charts import budget_charts, threshold_chart
from trainers.tasks.classification.report.confusion import (
    class_rows,
    commonest_confusions,
    confusion_matrix,
)
from trainers.tasks.classification.report.findings import assess
from trainers.tasks.classification.report.pictures import (
    class_map_pictures,
    condition_pictures,
    worst_mistakes,
)


def write_report(
    path: str | Path,
    *,
    title: str,
    metrics: Mapping[str, Any],
    model: Classifier,
    split: Split,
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
        "classification/report/templates/classifier.html",
        title,
        metrics,
        {"top1": "Top-1 accuracy"},
        findings=assess(metrics["keras"], metrics["data"]["classes"]),
        evaluation=evaluation,
        stretch=model.resize_rule.stretch,
        reasons=final_score_reasons(metrics, has_batch_norm=bool(moving_statistics(model))),
        names=distinct_names(evaluation.labels),
        budget=budget,
        budget_charts=budget_charts(budget) if budget else [],
        stages=metrics.get("stages"),
        reference="the original model" if metrics.get("stages") else "Keras",
        threshold_chart=threshold_chart(evaluation),
        classes=class_rows(evaluation),
        matrix=confusion_matrix(evaluation),
        confusions=commonest_confusions(evaluation),
        mistakes=worst_mistakes(split, evaluation),
        conditions=condition_pictures(model, split, evaluation, metrics.get("conditions", [])),
        maps=class_map_pictures(model, split, evaluation),
    )
