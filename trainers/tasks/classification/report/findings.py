"""What a classifier's validation scores say, in plain words."""

from bisect import bisect
from collections.abc import Sequence

from nin_keras.evaluation.statistics import interval, interval_text
from trainers.report import findings
from trainers.report.findings import Assessment, Finding, Scores, enough_check, verdict_of

# Where each grade but the first begins. Skill is the fraction of guessing's mistakes avoided.
SKILLS = (1e-9, 0.5, 0.8)
FAR_BEHIND = 0.1
MISLEADING_SCORE = 0.05
RELIABLE = 0.95
FEWEST_ANSWERED = 0.5


def assess(scores: Scores, classes: int) -> Assessment:
    top1, images, rows = scores["top1"], scores["images"], scores["per_class"]
    low, high = interval(top1, images)
    commonest = max(row["images"] for row in rows) / images
    detail = (
        f"It is right on {top1:.1%} of {images:,} images ({interval_text(top1, images)}). Chance "
        f"gives {1 / classes:.1%}, and always answering the commonest class {commonest:.1%}."
    )
    spread = f"The true top-1 could be anywhere from {low:.0%} to {high:.0%}."
    checks = [enough_check(images, "images", spread)]
    if len(rows) == 1:
        verdict = Finding(False, "Only one class has validation images, too few to tell", detail)
        return Assessment(verdict, checks, "No minimum score can be chosen from one class.", None)

    grades = [bisect(SKILLS, (x - commonest) / (1 - commonest)) for x in (low, top1, high)]
    if grades[0] == findings.USELESS:
        doubt = ", as far as these images show" if top1 > commonest else ""
        headline = f"No better than guessing{doubt}"
        verdict = verdict_of(grades, headline, detail, "labels", images, checks)
        return Assessment(verdict, checks, "No minimum score makes its answers reliable.", None)
    checks += [_weakest_recall(rows, top1), _calibration(scores["mean_score"], top1, low, high)]
    headline = f"{findings.GRADES[grades[1]]} model"
    verdict = verdict_of(grades, headline, detail, "labels", images, checks)
    return Assessment(verdict, checks, *_threshold(scores))


def _weakest_recall(rows: Sequence[Scores], top1: float) -> Finding:
    def fails(row: Scores) -> bool:
        mostly_wrong = findings.is_failing(row["top1"], row["images"])
        return mostly_wrong or row["top1_interval"][1] < top1 - FAR_BEHIND

    rows = sorted(rows, key=lambda row: row["top1"])
    named = [(row["label"], f"{row['top1']:.0%} of {row['images']:,} right") for row in rows]
    return findings.classes_check(named, list(map(fails, rows)), "labels")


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
