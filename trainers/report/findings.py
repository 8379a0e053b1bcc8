"""What a run's validation scores say, in plain words: a verdict, checks and a threshold."""

from bisect import bisect
from collections.abc import Mapping, Sequence
from itertools import compress
from typing import Any, NamedTuple

from nin_keras.evaluation.statistics import interval, interval_text

Scores = Mapping[str, Any]
"""What metrics.json has under "keras"."""

# With fewer, an accuracy near 50% is uncertain by more than ten points either way.
ENOUGH_IMAGES = 100
ENOUGH_FOR_A_VERDICT = 20
ENOUGH_TO_JUDGE_A_CLASS = 5
FAILING = 0.5
FAR_BEHIND = 0.1
MISLEADING_SCORE = 0.05
CLASSES_NAMED = 3

GRADES = ("Useless", "Weak", "Fair", "Good")
USELESS, WEAK, FAIR, GOOD = range(len(GRADES))
# Where each grade but the first begins. Skill is the fraction of guessing's mistakes avoided.
SKILLS = (1e-9, 0.5, 0.8)
MAPS = (0.1, 0.5, 0.75)
TOO_FEW = "Too few validation images to tell"

RELIABLE = 0.95
FEWEST_ANSWERED = 0.5


class Finding(NamedTuple):
    passed: bool
    headline: str
    detail: str
    classes: Sequence[tuple[str, str]] = ()
    """Names, each with its score. They are apart so that the page can isolate their direction."""
    more: int = 0


class Findings(NamedTuple):
    verdict: Finding
    checks: list[Finding]
    advice: str
    """One sentence on the minimum score that an app should use."""
    min_score: float | None


def findings(scores: Scores, classes: int) -> Findings:
    return _of_detector(scores) if "map50" in scores else _of_classifier(scores, classes)


def _of_classifier(scores: Scores, classes: int) -> Findings:
    top1, images, rows = scores["top1"], scores["images"], scores["per_class"]
    low, high = interval(top1, images)
    commonest = max(row["images"] for row in rows) / images
    detail = (
        f"It is right on {top1:.1%} of {images:,} images ({interval_text(top1, images)}). Chance "
        f"gives {1 / classes:.1%}, and always answering the commonest class {commonest:.1%}."
    )
    checks = [
        _enough(images, "images", f"The true top-1 could be anywhere from {low:.0%} to {high:.0%}.")
    ]
    if len(rows) == 1:
        verdict = Finding(False, "Only one class has validation images, too few to tell", detail)
        return Findings(verdict, checks, "No minimum score can be chosen from one class.", None)

    grades = [bisect(SKILLS, (x - commonest) / (1 - commonest)) for x in (low, top1, high)]
    if grades[0] == USELESS:
        headline = "No better than guessing" + ", as far as these images show" * (top1 > commonest)
        verdict = _verdict(grades, headline, detail, "labels", images, checks)
        return Findings(verdict, checks, "No minimum score makes its answers reliable.", None)
    checks += [_weakest_recall(rows, top1), _calibration(scores["mean_score"], top1, low, high)]
    verdict = _verdict(grades, f"{GRADES[grades[1]]} model", detail, "labels", images, checks)
    return Findings(verdict, checks, *_threshold(scores))


def _of_detector(scores: Scores) -> Findings:
    map50, best, rows = scores["map50"], scores["best_threshold"], scores["per_class"]
    objects = sum(row["objects"] for row in rows)
    # mAP has no exact interval, and varies about as a fraction of the objects does.
    low, high = interval(map50, objects)
    grades = [bisect(MAPS, x) for x in (low, map50, high)]
    detail = f"Its mAP at 0.5 is {map50:.1%}, on {objects:,} objects. Random boxes give nearly 0%."
    checks = [_enough(objects, "objects", "Its mAP may be far off on other photos.")]
    if grades[1] == USELESS:
        verdict = _verdict(
            grades, "The detector finds almost nothing", detail, "boxes", objects, checks
        )
        return Findings(verdict, checks, "No minimum score makes its boxes reliable.", None)
    rows = sorted(rows, key=lambda row: row["ap50"])
    named = [(r["label"], f"AP {r['ap50']:.0%} on {r['objects']:,} objects") for r in rows]
    fails = [r["ap50"] < FAILING and r["objects"] >= ENOUGH_TO_JUDGE_A_CLASS for r in rows]
    checks.append(_classes(named, fails, "boxes"))
    advice = (
        f"Use a minimum score of {best['min_score']:g}: the detector then finds "
        f"{best['recall']:.1%} of the objects ({interval_text(best['recall'], objects)}), and "
        f"{best['precision']:.1%} of its boxes are right."
    )
    verdict = _verdict(grades, f"{GRADES[grades[1]]} detector", detail, "boxes", objects, checks)
    return Findings(verdict, checks, advice, best["min_score"])


def _verdict(
    grades: Sequence[int],
    headline: str,
    detail: str,
    labels: str,
    count: int,
    checks: Sequence[Finding],
) -> Finding:
    """`grades` are those of the interval's low end, the score itself and the high end."""
    low, grade, high = grades
    if high - low > 1 or count < ENOUGH_FOR_A_VERDICT:
        return Finding(False, TOO_FEW, detail)
    if grade <= WEAK:
        return Finding(False, headline, f"{detail} Check the {labels}, add images or train longer.")
    if failing := [check for check in checks if check.classes and not check.passed]:
        return Finding(False, f"{headline}, but {failing[0].headline.lower()}", detail)
    return Finding(True, headline if low == grade else f"Probably a {headline.lower()}", detail)


def _enough(count: int, things: str, doubt: str) -> Finding:
    if count >= ENOUGH_IMAGES:
        return Finding(True, f"Enough validation {things}: {count:,}", "")
    remedy = "Score more, which the model was not trained on."
    return Finding(False, f"Few validation {things}: {count}", f"{doubt} {remedy}")


def _weakest_recall(rows: Sequence[Scores], top1: float) -> Finding:
    def fails(row: Scores) -> bool:
        mostly_wrong = row["top1"] < FAILING and row["images"] >= ENOUGH_TO_JUDGE_A_CLASS
        return mostly_wrong or row["top1_interval"][1] < top1 - FAR_BEHIND

    rows = sorted(rows, key=lambda row: row["top1"])
    named = [(row["label"], f"{row['top1']:.0%} of {row['images']:,} right") for row in rows]
    return _classes(named, list(map(fails, rows)), "labels")


def _classes(named: Sequence[tuple[str, str]], fails: Sequence[bool], labels: str) -> Finding:
    """`named` has the weakest class first."""
    if not (failing := list(compress(named, fails))):
        return Finding(True, "No class is clearly behind. The weakest", "", named[:1])
    headline = "A class fails" if len(failing) == 1 else f"{len(failing):,} classes fail"
    remedy = f"Check the {labels}, and add training images."
    return Finding(False, headline, remedy, failing[:CLASSES_NAMED], len(failing[CLASSES_NAMED:]))


def _calibration(score: float, top1: float, low: float, high: float) -> Finding:
    detail = f"The first answer scores {score:.0%} on average, and is right {top1:.0%} of the time."
    if low - MISLEADING_SCORE <= score <= high + MISLEADING_SCORE:
        return Finding(True, "Scores can be read as probabilities", detail)
    side = "high" if score > top1 else "low"
    return Finding(False, f"Scores are too {side} to read as probabilities", detail)


def _threshold(scores: Scores) -> tuple[str, float | None]:
    """The lowest minimum score that makes answers reliable, or else the one that comes nearest."""
    none, *rows = scores["thresholds"]
    rows = [row for row in rows if row["answered"] >= FEWEST_ANSWERED]
    best = max([*rows, none], key=lambda row: min(row["top1"], RELIABLE))
    right = f"{best['top1']:.1%} of its answers are right"
    if best["top1"] >= RELIABLE and best is none:
        return f"No minimum score is needed: {right}.", None
    if best["top1"] < RELIABLE and best["top1_interval"][0] <= none["top1"]:
        return "No minimum score clearly helps, short of leaving most images unanswered.", None
    advice = (
        f"Use a minimum score of {best['min_score']:g}: the model then answers "
        f"{best['answered']:.1%} of the images, and {right}."
    )
    return advice, best["min_score"]
