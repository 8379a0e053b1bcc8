"""What a detector's validation scores say, in plain words."""

from bisect import bisect

from nin_keras.evaluation.statistics import interval_text
from trainers.report import findings
from trainers.report.findings import Assessment, Finding, Scores, enough_check, verdict_of

LITTLE = 0.5
"""Below this mAP, a run looks for the cause."""
# Where each grade but the first begins.
MAPS = (0.1, LITTLE, 0.75)
LOST_RECALL = 0.25
MANY_FALSE_ALARMS = 0.1
ADD_BACKGROUND = "Give a folder of photos with no objects as --background, and train again."


def assess(scores: Scores, cause: str | None = None) -> Assessment:
    """Grades the detector. `cause` is the likeliest reason for a low score."""
    map50, best, rows = scores["map50"], scores["best_threshold"], scores["per_class"]
    objects = sum(row["objects"] for row in rows)
    low, high = scores["map50_interval"]
    grades = [bisect(MAPS, x) for x in (low, map50, high)]
    detail = f"Its mAP at 0.5 is {map50:.1%} ({100 * low:.1f}–{high:.1%}), on {objects:,} objects."
    checks = [enough_check(objects, "objects", "Its mAP may be far off on other photos.")]
    if grades[1] == findings.USELESS:
        headline = "The detector finds almost nothing"
        advice, min_score = "No minimum score makes its boxes reliable.", None
    else:
        rows = sorted(rows, key=lambda row: row["ap50"])
        named = [(r["label"], f"AP {r['ap50']:.0%} on {r['objects']:,} objects") for r in rows]
        fails = [findings.is_failing(row["ap50"], row["objects"]) for row in rows]
        checks += [findings.classes_check(named, fails, "boxes"), *_threshold_check(scores)]
        checks.append(background_check(scores))
        headline, min_score = f"{findings.GRADES[grades[1]]} detector", best["min_score"]
        advice = (
            f"Use a minimum score of {min_score:g}: the detector then finds "
            f"{best['recall']:.1%} of the objects ({interval_text(best['recall'], objects)}), and "
            f"{best['precision']:.1%} of its boxes are right."
        )
    verdict = verdict_of(grades, headline, detail, "boxes", objects, checks)
    if cause:
        verdict = verdict._replace(detail=f"{detail} {cause}")
    return Assessment(verdict, checks, advice, min_score)


def _lost_classes(scores: Scores) -> list[Scores]:
    """Returns the rows of the classes that the best threshold mostly drops, the worst first."""
    rows = sorted(scores["per_class"], key=lambda row: row["recall"])
    enough = findings.ENOUGH_TO_JUDGE_A_CLASS
    return [r for r in rows if r["recall"] < (LOST_RECALL if r["objects"] >= enough else 1e-9)]


def background_check(scores: Scores) -> Finding:
    images, alarms = (scores["background"][key] for key in ("images", "with_boxes"))
    if images < findings.ENOUGH_FOR_A_VERDICT:
        seen = (
            f"{images} of the validation photos have no objects, and {alarms} of those get a box."
        )
        seen = seen if images else "Every validation photo has objects."
        return Finding(
            False, "False alarms on other scenes are not known", f"{seen} {ADD_BACKGROUND}"
        )
    passed = alarms <= MANY_FALSE_ALARMS * images
    headline = f"False alarms on {alarms:,} of {images:,} photos with no objects"
    return Finding(passed, headline, "" if passed else ADD_BACKGROUND)


def _threshold_check(scores: Scores) -> list[Finding]:
    if not (lost := _lost_classes(scores)):
        return []
    named = [(r["label"], f"{r['recall']:.0%} of {r['objects']:,} objects found") for r in lost]
    count = "a class" if len(lost) == 1 else f"{len(lost):,} classes"
    remedy = "Lower the minimum score, or add training photos that show them."
    shown, more = named[: findings.CLASSES_NAMED], len(named[findings.CLASSES_NAMED :])
    return [Finding(False, f"The minimum score loses {count}", remedy, shown, more)]
