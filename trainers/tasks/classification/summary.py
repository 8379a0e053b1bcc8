"""What the commands print of a classifier."""

from collections import Counter
from collections.abc import Sequence

from nin_keras.data.wording import some
from nin_keras.evaluation.objectives import objective_in
from tflite.classification.exporting import TOP1, metrics_of
from trainers.report.text import Document, tflite_lines

WEAKEST_CLASSES = 5
# With fewer images to a class, the weakest are only the unlucky.
IMAGES_TO_RANK_A_CLASS = 5
COMMONEST_LABELS = 20
MOST_CHANGED_CLASSES = 20
NO_CLASS = "no class reaches --min_score"
NOT_USED = {
    "unlike": "unlike the labelled ones",
    "validation_copies": "copies of validation photos",
    "other_copies": "other copies",
}
RANGES = "Ranges are 95% confidence intervals."


def run_lines(metrics: Document) -> list[str]:
    scores = {"classes": metrics["data"]["classes"]} | metrics["keras"]
    return [
        f"Keras:        {headline(scores)} on {scores['images']:,} validation images",
        *(f"{'':<14}{line}" for line in _unknown_scores(scores)),
        *file_lines(metrics["tflite"]),
    ]


def teacher_lines(teacher: Document) -> list[str]:
    """Says which teacher a run has and why, and what became of the unlabelled photos."""
    lines = [f"The teacher is {teacher['name']}."]
    if teacher.get("trials") == []:
        lines.append("There are too few labelled photos to try it by cross-validation.")
    if trials := teacher.get("trials"):
        metric = metrics_of(objective_in(trials[0]), 0)[0]
        scores = (f"{x['name']} {x[metric.key]:.1%} (loss {x['loss']:.2f})" for x in trials)
        why = "It has the least loss" if len(trials) > 1 else "It was tried"
        lines.append(
            f"{why} in cross-validation on the labelled training photos, with this "
            f"{metric.title}: {'; '.join(scores)}."
        )
    if "used" in teacher:
        left = [f"{teacher[key]:,} {why}" for key, why in NOT_USED.items() if teacher[key]]
        left_out = f" Not used: {', '.join(left)}." if left else ""
        lines.append(f"It labelled {teacher['used']:,} more photos.{left_out}")
    return lines


def file_lines(tflite: Document | None) -> list[str]:
    """Describes a run's TFLite file, with each metric but top-5."""
    if not tflite:
        return []
    main, *others = (x for x in metrics_of(objective_in(tflite), 0) if x.is_shown)
    first, *rest = tflite_lines(tflite, main)
    return [first, *(f"{'':<14}{x.title} {x.text(tflite[x.key])}" for x in others), *rest]


def scores_text(scores: Document, models: int) -> str:
    lines = [
        f"{heading(headline(scores))} {scored_on(scores, models)}",
        f"{RANGES} The expected calibration error is {scores['calibration_error']:.3f}.",
        *_unknown_scores(scores),
    ]
    weak = [
        row
        for row in sorted(scores["per_class"], key=lambda row: row["top1"])
        if row["top1"] < 1 and row["images"] >= IMAGES_TO_RANK_A_CLASS
    ]
    if weak:
        lines.append("Weakest classes:")
    for row in weak[:WEAKEST_CLASSES]:
        top1 = TOP1.text(row["top1"], row["images"])
        lines.append(f"  {top1:>19}  {row['label']} ({row['images']:,} images)")
    if "comparison" in scores:
        lines += _comparison(scores["comparison"])
    return "\n".join(lines)


def predictions_text(answers: Sequence[Document]) -> str:
    lines = []
    for answer in answers:
        if "error" not in answer:
            lines.append(
                answer["path"] if answer["predictions"] else f"{answer['path']}\n  {NO_CLASS}"
            )
        for guess in answer["predictions"]:
            picture = f"  ->  {guess['picture']}" if "picture" in guess else ""
            lines.append(f"  {guess['score']:6.1%}  {guess['label']}{picture}")
    return "\n".join(lines)


def counts_text(answers: Sequence[Document], most: int | None = 1) -> str:
    """Counts the photos of each class, by their `most` best answers, if those are in a file."""
    labelled = [answer["predictions"] for answer in answers if "error" not in answer]
    counts = Counter(guess["label"] for guesses in labelled for guess in guesses[:most])
    rows = counts.most_common(COMMONEST_LABELS)
    others = counts.total() - sum(count for _, count in rows)
    rows += [("(other classes)", others), (f"({NO_CLASS})", labelled.count([]))]
    rows += [("(unreadable)", len(answers) - len(labelled))]
    return "\n".join([" Photos  Class", *(f"{n:7,}  {label}" for label, n in rows if n)])


def headline(scores: Document) -> str:
    """Gives each metric with its interval."""
    parts = []
    for metric in metrics_of(objective_in(scores), scores["classes"]):
        text = f"{metric.title} {metric.text(scores[metric.key], scores['images'])}"
        if not metric.is_proportion:
            text += " ({:.3f}–{:.3f})".format(*scores[f"{metric.key}_interval"])
        parts += [text] if metric.is_shown else []
    return ", ".join(parts)


def heading(text: str) -> str:
    """Capitalises a metric's title, unless it has capitals of its own, as mAP does."""
    return text[0].upper() + text[1:] if text.split()[0].islower() else text


def scored_on(scores: Document, models: int) -> str:
    counts = {"crops": scores["crops"], "models": models}
    averaged = " and ".join(f"{count} {things}" for things, count in counts.items() if count > 1)
    return f"on {scores['images']:,} images" + (f", averaging {averaged}." if averaged else ".")


def _unknown_scores(scores: Document) -> list[str]:
    unknown, lines = scores.get("unknown", {}), []
    if count := unknown.get("known_images"):
        lines += [
            f"Of its own classes' images ({count:,}), it calls "
            f"{TOP1.text(unknown['known_called_unknown'], count)} unknown.",
            f"Ignoring unknown, top-1 on those is {TOP1.text(unknown['top1_without'], count)}.",
        ]
    if count := unknown.get("foreign_images"):
        lines += [
            f"Of other classes' images ({count:,}), it calls "
            f"{TOP1.text(unknown['foreign_called_unknown'], count)} unknown.",
            f"Those classes are {some(unknown['foreign_classes'])}.",
        ]
    return lines


def _comparison(test: Document) -> list[str]:
    second, difference = test["second"], test["difference"]
    verdict = (
        f"The {'first' if difference > 0 else 'second'} is better, by more than noise"
        if test["significant"]
        else "The difference could be noise"
    )
    return [
        f"The second model (--compare): {headline(second)} on {second['images']:,} images.",
        *(f"  {line}" for line in _unknown_scores(second)),
        f"On the {test['images']:,} images of the classes that they share, the first gets "
        f"{test['first_top1']:.1%} and the second {test['second_top1']:.1%}.",
        f"Images that only the first gets right: {test['only_first']:,}. "
        f"Only the second: {test['only_second']:,}.",
        f"{verdict}: {100 * abs(difference):.1f} points, p = {test['p_value']:.2g}.",
        *_class_changes(test["per_class"]),
    ]


def _class_changes(classes: Sequence[Document]) -> list[str]:
    """A table of the shared classes that differ most, and then of those that one model lacks."""
    shared = [row for row in classes if row["shared"]]
    shared.sort(key=lambda row: -abs(row["difference"]))
    others = [row for row in classes if not row["shared"]]
    shown = sorted(shared[:MOST_CHANGED_CLASSES], key=lambda row: row["difference"])
    shown += others[:MOST_CHANGED_CLASSES]
    lines = [f"{'First':>8}{'Second':>8}{'First − second':>16}{'Images':>8}  Class"]
    for row in shown:
        tops = ("–" if row[k] is None else f"{row[k]:.1%}" for k in ("first_top1", "second_top1"))
        change = f"{100 * row['difference']:+.1f}" if row["shared"] else "not shared"
        cells = "".join(f"{top:>8}" for top in tops)
        lines.append(f"{cells}{change:>16}{row['images']:>8,}  {row['label']}")
    if more := len(classes) - len(shown):
        lines.append(f"--json has the other {more:,} classes.")
    return lines
