"""What the commands print of a detector."""

from collections import Counter, defaultdict

from trainers.report.text import Document
from trainers.tasks.detection.findings import background_check

WEAKEST_CLASSES = 20
COLUMNS = {"ap50": "AP 0.5", "ap": "0.5–0.95", "precision": "precision", "recall": "recall"}


def score_lines(scores: Document) -> list[str]:
    """Describes a detector's scores. A stored run may have only its mAP and each class's AP."""
    bounds = scores.get("map50_interval")
    interval = " ({:.3f}–{:.3f})".format(*bounds) if bounds else ""
    lines = [
        f"mAP {scores['map50']:.3f}{interval} at an IoU of 0.5, and {scores['map']:.3f} from 0.5 "
        f"to 0.95, on {scores['images']:,} images."
    ]
    if best := scores.get("best_threshold"):
        lines.append(f"F1 is best, {best['f1']:.3f}, with --min_score={best['min_score']}.")
    rows = sorted(scores["per_class"], key=lambda row: row["ap50"])
    titles = {key: title for key, title in COLUMNS.items() if key in rows[0]}
    which = f" (the {WEAKEST_CLASSES} weakest)" if len(rows) > WEAKEST_CLASSES else ""
    lines.append("  ".join(["", *titles.values(), "objects", f"class{which}"]))
    for row in rows[:WEAKEST_CLASSES]:
        cells = (f"{row[key]:{len(title)}.3f}" for key, title in titles.items())
        lines.append("  ".join(["", *cells, f"{row['objects']:7,}", row["label"]]))
    if "background" in scores:
        check = background_check(scores)
        lines.append(f"{check.headline}. {check.detail}".strip())
    return lines


def detection_lines(document: Document) -> list[str]:
    """Counts the objects in each photo of a COCO document."""
    names = {category["id"]: category["name"] for category in document["categories"]}
    counts: dict[int, Counter[str]] = defaultdict(Counter)
    for row in document["annotations"]:
        counts[row["image_id"]][names[row["category_id"]]] += 1
    lines = []
    for image in document["images"]:
        found = ", ".join(f"{count} {name}" for name, count in counts[image["id"]].most_common())
        lines.append(f"{image['file_name']}: {found or 'nothing'}  ->  {image['picture']}")
    return lines
