"""What the commands print of a detector."""

from collections import Counter, defaultdict

from trainers.report.text import Document

WEAKEST_CLASSES = 20


def score_lines(scores: Document) -> list[str]:
    lines = [
        f"mAP {scores['map50']:.3f} at an IoU of 0.5, and {scores['map']:.3f} from 0.5 to 0.95, "
        f"on {scores['images']:,} images."
    ]
    if best := scores.get("best_threshold"):  # a run in format 1 may lack it
        lines.append(f"F1 is best, {best['f1']:.3f}, with --min_score={best['min_score']}.")
    rows = sorted(scores["per_class"], key=lambda row: row["ap50"])
    which = f" (the {WEAKEST_CLASSES} weakest)" if len(rows) > WEAKEST_CLASSES else ""
    lines.append(f"  AP 0.5  0.5–0.95  objects  class{which}")
    for row in rows[:WEAKEST_CLASSES]:
        lines.append(f"  {row['ap50']:6.3f}  {row['ap']:8.3f}  {row['objects']:7,}  {row['label']}")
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
