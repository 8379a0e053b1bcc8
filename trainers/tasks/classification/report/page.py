"""Gathers what a classifier's report shows."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from nin_keras import Classifier
from nin_keras.data import Split
from nin_keras.evaluation import Evaluation, MultiLabelEvaluation
from nin_keras.evaluation.objectives import MULTI_LABEL, ONE_CLASS, objective_of
from tflite.classification.exporting import metrics_of
from trainers.engine.variables import moving_statistics
from trainers.report.final_score import final_score_reasons
from trainers.report.page import distinct_names, write_page
from trainers.tasks.classification.report import charts, multi_label, one_class, pictures
from trainers.tasks.classification.summary import heading, teacher_lines

PARTS: dict[Any, Any] = {ONE_CLASS: one_class.parts, MULTI_LABEL: multi_label.parts}


def write_report(
    path: Path,
    title: str,
    metrics: Mapping[str, Any],
    model: Classifier,
    split: Split,
    evaluation: Evaluation | MultiLabelEvaluation,
) -> None:
    """Writes the report. `evaluation` has the model's answers for `split`."""
    budget, conditions = metrics.get("budget"), metrics.get("conditions", [])
    objective = objective_of(evaluation.labels)
    shown = [x for x in metrics_of(objective, len(evaluation.labels.known())) if x.is_shown]
    own, main = PARTS[objective](metrics, split, evaluation), shown[0]
    write_page(
        path,
        f"classification/report/templates/{own.pop('template')}",
        title,
        metrics,
        own.pop("curves"),
        **own,
        shown=shown,
        metric=main,
        heading=heading,
        evaluation=evaluation,
        stretch=model.resize_rule.stretch,
        reasons=final_score_reasons(metrics, has_batch_norm=bool(moving_statistics(model))),
        names=distinct_names(evaluation.labels),
        teacher=teacher_lines(metrics["teacher"]) if "teacher" in metrics else [],
        budget=budget,
        budget_charts=charts.budget_charts(budget, main.key, heading(main.title)) if budget else [],
        stages=metrics.get("stages"),
        reference="the original model" if metrics.get("stages") else "Keras",
        conditions=pictures.condition_pictures(model, split, own["surest"][0], conditions),
        maps=pictures.class_map_pictures(model, split, own["surest"]),
    )
