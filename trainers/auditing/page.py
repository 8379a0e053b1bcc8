"""The audit's page of pictures."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from PIL import Image

from nin_keras.data.dataset import pixel_hashes
from nin_keras.labels import Labels
from trainers.auditing.findings import AuditResult, Doubt
from trainers.auditing.subjects import Subject, around
from trainers.labelling.widget import Command, Question, widget
from trainers.report.page import render
from trainers.report.sheet import Mark, Tag, labelled_picture, marked, sheet

LONG_SIDE = 480
SHOWN = {"suspects": 240, "outliers": 48, "groups": 30, "in_group": 4}
# An object is shown in a square that is this many times as large, with at least so many pixels.
SURROUNDINGS, LEAST_SIDE = 1.6, 96


def audit_page(
    findings: AuditResult,
    labels: Labels,
    commands: Sequence[Command],
    title: str,
    warnings: Sequence[str],
    table_hash: str,
) -> bytes:
    photos, names = findings.photos, findings.names

    def whole(photo: int) -> dict[str, Any]:
        return labelled_picture(photos, photo, names, LONG_SIDE) | {"split": findings.split(photo)}

    def picture(subject: Subject) -> dict[str, Any]:
        if not subject.box:
            return whole(subject.photo)
        tags = [Tag(name) for name in findings.named(subject.classes)]
        about = {"file": photos.name(subject.photo), "split": findings.split(subject.photo)}
        return _close_up(photos.image(subject.photo), subject.box) | about | {"tags": tags}

    def varied_first(group: list[int]) -> list[int]:
        """Puts one of each label and split first, so that a large group shows what is wrong."""
        firsts = {(findings.classes[photo], findings.split(photo)): photo for photo in group[::-1]}
        return list(dict.fromkeys([*sorted(firsts.values()), *group]))

    groups: dict[str, list[tuple[int, list[int]]]] = {"conflict": [], "leak": [], "duplicate": []}
    for number, group in enumerate(findings.duplicates, 1):
        groups[findings.kind(group)].append((number, varied_first(group)))
    conflicts = [group[: SHOWN["in_group"]] for _, group in groups["conflict"][: SHOWN["groups"]]]
    questions, numbers = _questions(findings, conflicts)
    return render(
        "audit.html",
        title=title,
        findings=findings,
        sheet=sheet(photos.take(np.arange(findings.training_photos or len(photos))), names),
        groups=groups,
        suspects=findings.details(findings.suspects),
        widget=widget(photos, labels, questions, commands) if questions else None,
        questions=numbers,
        warnings=warnings,
        whole=whole,
        picture=picture,
        shown=SHOWN,
        table_hash=table_hash,
    )


def _questions(
    findings: AuditResult, conflicts: list[list[int]]
) -> tuple[list[Question], dict[int, int]]:
    """Returns what a person may correct, in the page's order, and each photo's place in that."""
    if findings.has_boxes:
        return [], {}
    doubts = findings.suspects[: SHOWN["suspects"]]
    doubts += [Doubt(photo, 0) for group in conflicts for photo in group]
    doubts += findings.outliers[: SHOWN["outliers"]]
    hashes, questions, places = pixel_hashes(findings.photos), list[Question](), dict[int, int]()
    for doubt in doubts:
        # An answer holds for all identical photos, so they are one question.
        if hashes[photo := doubt.subject] not in places:
            copies, label = [photo, *doubt.copies], findings.classes[photo]
            places |= dict.fromkeys(hashes[copies], len(questions))
            likely = [*label, *(doubt.suggested or ())]
            questions.append(Question(copies, label, doubt.suggested, likely))
    return questions, {each.subject: places[hashes[each.subject]] for each in doubts}


def _close_up(photo: np.ndarray, box: Sequence[float]) -> dict[str, Any]:
    image = Image.fromarray(photo)
    pixels = np.multiply(box, image.size * 2)
    sides = pixels[2:] - pixels[:2]
    margins = (max(SURROUNDINGS * sides.max(), LEAST_SIDE) - sides) / 2
    window = np.rint(around(box, margins / image.size) * (image.size * 2))
    within = (pixels.reshape(2, 2) - window[:2]) / (window[2:] - window[:2])
    return marked(image.crop(tuple(window)), [Mark(within.ravel().tolist())], LONG_SIDE)
