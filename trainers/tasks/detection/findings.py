"""What a detector's validation scores say, in plain words."""

from bisect import bisect

from nin_keras.evaluation.statistics import interval, interval_text
from trainers.report import findings
from trainers.report.findings import Assessment, Scores, enough_check, verdict_of

# Where each grade but the first begins.
MAPS = (0.1, 0.5, 0.75)


def assess(scores: Scores) -> Assessment:
    map50, best, rows = scores["map50"], scores["best_threshold"], scores["per_class"]
    objects = sum(row["objects"] for row in rows)
    # mAP has no exact interval, and varies about as a fraction of the objects does.
    low, high = interval(map50, objects)
    grades = [bisect(MAPS, x) for x in (low, map50, high)]
    detail = f"Its mAP at 0.5 is {map50:.1%}, on {objects:,} objects. Random boxes give nearly 0%."
    checks = [enough_check(objects, "objects", "Its mAP may be far off on other photos.")]
    if grades[1] == findings.USELESS:
        headline = "The detector finds almost nothing"
        verdict = verdict_of(grades, headline, detail, "boxes", objects, checks)
        return Assessment(verdict, checks, "No minimum score makes its boxes reliable.", None)
    rows = sorted(rows, key=lambda row: row["ap50"])
    named = [(r["label"], f"AP {r['ap50']:.0%} on {r['objects']:,} objects") for r in rows]
    fails = [findings.is_failing(row["ap50"], row["objects"]) for row in rows]
    checks.append(findings.classes_check(named, fails, "boxes"))
    advice = (
        f"Use a minimum score of {best['min_score']:g}: the detector then finds "
        f"{best['recall']:.1%} of the objects ({interval_text(best['recall'], objects)}), and "
        f"{best['precision']:.1%} of its boxes are right."
    )
    headline = f"{findings.GRADES[grades[1]]} detector"
    verdict = verdict_of(grades, headline, detail, "boxes", objects, checks)
    return Assessment(verdict, checks, advice, best["min_score"])
