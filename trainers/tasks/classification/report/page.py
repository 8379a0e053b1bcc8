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
from trainers.tasks.classification.report import charts, confusion, pictures
from trainers.tasks.classification.report.findings import assess

COMMONEST_CONFUSIONS = 8


def write_report(
    path: Path,
    title: str,
    metrics: Mapping[str, Any],
    model: Classifier,
    split: Split,
    evaluation: Evaluation,
) -> None:
    """Writes the report. `evaluation` has the model's answers for `split`."""
    budget, conditions = metrics.get("budget"), metrics.get("conditions", [])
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
        budget_charts=charts.budget_charts(budget) if budget else [],
        stages=metrics.get("stages"),
        reference="the original model" if metrics.get("stages") else "Keras",
        threshold_chart=charts.threshold_chart(evaluation),
        classes=confusion.class_rows(evaluation),
        matrix=confusion.confusion_matrix(evaluation),
        confusions=confusion.confusions(evaluation)[:COMMONEST_CONFUSIONS],
        mistakes=pictures.worst_mistakes(split, evaluation),
        conditions=pictures.condition_pictures(model, split, evaluation, conditions),
        maps=pictures.class_map_pictures(model, split, evaluation),
    )
