"""What a run's validation scores say, in plain words."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from nin_keras.evaluation.statistics import interval, interval_text

Scores = Mapping[str, Any]

# With fewer, an accuracy near 50% is uncertain by more than ten points either way.
ENOUGH_IMAGES = 100
ENOUGH_TO_JUDGE_A_CLASS = 5
FAILING = 0.5
FAR_BEHIND = 0.1
MISLEADING_SCORE = 0.05
NOTHING_FOUND = 0.1
CLASSES_NAMED = 3


class Finding(NamedTuple):
    headline: str
    detail: str
    classes: Sequence[tuple[str, str]] = ()
    """Names, each with its score. They are apart so that the page can isolate their direction."""
    more: int = 0


def findings(scores: Scores) -> list[Finding]:
    """The problems, worst first. `scores` is what metrics.json has under "keras"."""
    return list(_of_detector(scores) if "map50" in scores else _of_classifier(scores))


def _of_classifier(scores: Scores) -> Iterator[Finding]:
    top1, images, rows = scores["top1"], scores["images"], scores["per_class"]
    low, high = interval(top1, images)
    guessing = max(row["images"] for row in rows) / images
    if at_chance := len(rows) > 1 and low <= guessing:
        yield Finding(
            "No better than chance" + ", as far as these images show" * (top1 > guessing),
            f"Top-1 is {top1:.1%} ({interval_text(top1, images)}), and always answering the "
            f"commonest class gives {guessing:.1%}. Check the labels, add images or train longer.",
        )
    if images < ENOUGH_IMAGES:
        yield _too_few(images, f"The true top-1 could be anywhere from {low:.0%} to {high:.0%}.")

    def fails(row: Scores) -> bool:
        mostly_wrong = row["top1"] < FAILING and row["images"] >= ENOUGH_TO_JUDGE_A_CLASS
        return mostly_wrong or row["top1_interval"][1] < top1 - FAR_BEHIND

    if not at_chance and (failing := sorted(filter(fails, rows), key=lambda row: row["top1"])):
        yield _failing(
            [(r["label"], f"{r['top1']:.0%} of {r['images']:,} right") for r in failing],
            "Check the labels, and add training images.",
        )
    score = scores["mean_score"]
    if not at_chance and not low - MISLEADING_SCORE <= score <= high + MISLEADING_SCORE:
        yield Finding(
            f"Scores are too {'high' if score > top1 else 'low'} to read as probabilities",
            f"The first answer scores {score:.0%} on average, and is right {top1:.0%} of the time. "
            "Choose a minimum score from the table of thresholds.",
        )


def _of_detector(scores: Scores) -> Iterator[Finding]:
    if finds_nothing := scores["map50"] < NOTHING_FOUND:
        yield Finding(
            "The detector finds almost nothing",
            f"Its mAP is {scores['map50']:.1%}. Check the boxes, add images or train longer.",
        )
    objects = sum(row["objects"] for row in scores["per_class"])
    if objects < ENOUGH_IMAGES:
        detail = f"Its mAP rests on few objects ({objects}), and may be far off on other photos."
        yield _too_few(scores["images"], detail)
    failing = [
        (row["label"], f"AP {row['ap50']:.0%} on {row['objects']:,} objects")
        for row in sorted(scores["per_class"], key=lambda row: row["ap50"])
        if row["ap50"] < FAILING and row["objects"] >= ENOUGH_TO_JUDGE_A_CLASS
    ]
    if failing and not finds_nothing:
        yield _failing(failing, "Check the boxes, and add training images.")


def _too_few(images: int, detail: str) -> Finding:
    return Finding(
        f"Too few validation images to tell: {images}",
        f"{detail} Score more, which the model was not trained on.",
    )


def _failing(classes: Sequence[tuple[str, str]], remedy: str) -> Finding:
    headline = "A class fails" if len(classes) == 1 else f"{len(classes):,} classes fail"
    return Finding(headline, remedy, classes[:CLASSES_NAMED], len(classes[CLASSES_NAMED:]))
