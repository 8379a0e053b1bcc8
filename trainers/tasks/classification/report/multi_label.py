"""The parts of the report that are for any number of labels a photo."""

from bisect import bisect
from collections.abc import Mapping
from itertools import compress
from typing import Any

import numpy as np

from nin_keras.data import Split
from nin_keras.evaluation import MultiLabelEvaluation
from trainers.report import findings
from trainers.report.findings import Assessment, Finding, Scores
from trainers.tasks.classification.report.findings import FAR_BEHIND, SKILLS
from trainers.tasks.classification.report.pictures import Example, Picture, picture

LABELS_PICTURED = 8
MISTAKES_OF_A_KIND = 3


def parts(
    metrics: Mapping[str, Any], split: Split, evaluation: MultiLabelEvaluation
) -> dict[str, Any]:
    truth, scores = evaluation.targets, evaluation.scores
    wrong = evaluation.answers != truth
    present = np.flatnonzero(truth.any(axis=0)).tolist()
    rows = [x | {"index": at} for at, x in zip(present, evaluation.per_class(), strict=True)]
    rows.sort(key=lambda row: row["f1"])

    def example(image: int, label: int) -> Example:
        return Example(image, label, label, float(scores[image, label]))

    def worst(label: int, has_it: int) -> list[Picture]:
        images = np.flatnonzero(wrong[:, label] & (truth[:, label] == has_it))
        order = np.argsort(-np.abs(scores[images, label] - has_it), kind="stable")
        return [
            picture(split, example(image, label))
            | {"kind": "missed" if has_it else "false alarm"}
            | {"labelled": list(compress(range(truth.shape[1]), truth[image]))}
            for image in images[order[:MISTAKES_OF_A_KIND]].tolist()
        ]

    weakest = [row["index"] for row in rows[:LABELS_PICTURED]]
    surest = [example(int((scores[:, x] + truth[:, x]).argmax()), x) for x in present]
    return {
        "template": "multi_label.html",
        "curves": {"map": "mAP", "f1": "Mean F1"},
        "findings": assess(metrics["keras"]),
        "surest": [x for x in surest if not wrong[x.image, x.true]] or surest[:1],
        "classes": rows,
        "mistakes": {x: found for x in weakest if (found := worst(x, 1) + worst(x, 0))},
    }


def guessed_ap(positives: np.ndarray, images: int) -> np.ndarray:
    """Returns the expected average precision of a random order. Luck adds most to a rare label."""
    share, luck = positives / images, np.sum(1 / np.arange(2, images + 1)) / max(images - 1, 1)
    return share + (1 - share) * luck


def assess(scores: Scores) -> Assessment:
    images, rows = scores["images"], sorted(scores["per_class"], key=lambda row: row["f1"])
    (low, high), least = scores["map_interval"], scores["min_score"]
    chance = guessed_ap(np.array([row["images"] for row in rows]), images).mean()
    detail = (
        f"Its mAP is {scores['map']:.1%} on {images:,} images ({100 * low:.1f}–{high:.1%}), where "
        f"guessing gives about {chance:.1%}. Its mean F1 is {scores['f1']:.1%}."
    )
    checks = [findings.enough_check(images, "images", "Its mAP may be far off on other photos.")]
    if chance == 1:
        verdict = Finding(False, "Every validation image has the same labels", detail)
        return Assessment(verdict, checks, "Add validation images without them.", None)
    grades = [bisect(SKILLS, (x - chance) / (1 - chance)) for x in (low, scores["map"], high)]
    named = [(row["label"], f"F1 {row['f1']:.0%} on {row['images']:,} images") for row in rows]
    behind = scores["f1"] - FAR_BEHIND
    fails = [
        findings.is_failing(x["f1"], x["images"]) or x["f1_interval"][1] < behind for x in rows
    ]
    checks.append(findings.classes_check(named, fails, "labels"))
    is_useless = grades[0] == findings.USELESS
    headline = "No better than guessing" if is_useless else f"{findings.GRADES[grades[1]]} model"
    advice = (
        f"Keep every label that scores {least:g} or more: {scores['exact']:.1%} of the images then "
        "get exactly their labels."
    )
    verdict = findings.verdict_of(grades, headline, detail, "labels", images, checks)
    return Assessment(verdict, checks, advice, least)
