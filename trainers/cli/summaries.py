"""What each command prints without --json."""

import shlex
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from trainers.cli.command import Result

if TYPE_CHECKING:
    from trainers.runs.lifecycle import RunResult

Document = Mapping[str, Any]

WEAKEST_CLASSES = 5
WEAKEST_DETECTED_CLASSES = 20
# With fewer images to a class, the weakest are only the unlucky.
IMAGES_TO_RANK_A_CLASS = 5
COMMONEST_LABELS = 20
MOST_CHANGED_CLASSES = 20
NO_CLASS = "no class reaches --min_score"
RANGES = "Ranges are 95% confidence intervals."


def run_result(run: "RunResult") -> Result:
    if not run.metrics:
        return Result({}, "This task took no part in the run.")
    metrics, phone, file = run.metrics, run.metrics["tflite"], run.folder / "model.tflite"
    if "stages" in metrics:
        lines = _stage_table(metrics["stages"], phone)
    elif "map50" in metrics["keras"]:
        lines = [detection_scores(metrics["keras"])]
    else:
        keras = {"classes": metrics["data"]["classes"]} | metrics["keras"]
        lines = [f"Keras:        top-1 {_both(keras)} on {keras['images']:,} validation images"]
        lines += [f"{'':<14}{line}" for line in _unknown_scores(keras)]
    lines += _phone_scores(phone) if phone else []
    passed = phone is None or phone["passed"]
    kept = f"; the earlier {file} is kept" if file.exists() else ""
    files = {
        "Keras model:": run.folder / "model.keras",
        "Phone model:": phone and (file if passed else f"{_failure(phone)}{kept}"),
        "Report:": run.folder / "report.html",
        "Try it:": file.exists()
        and f"python -m trainers.web --model={shlex.quote(str(run.folder))} --serve",
    }
    where = [f"{title:<14}{file}" for title, file in files.items() if file]
    lines += where if run.is_chief else ["The chief worker has the run's files."]
    return Result(metrics, "\n".join(lines), status=0 if passed else 1)


def detector_export(phone: Document) -> str:
    keras = f"Keras:        mAP {phone['keras_map50']:.3f} at 0.5 on {phone['images']:,} images"
    path = phone["path"]
    written = f"Wrote {path}." if phone["passed"] else f"Did not write {path}: {_failure(phone)}."
    return "\n".join([keras, *_phone_scores(phone), written])


def classification_scores(scores: Document, models: int) -> str:
    averaged = [f"{scores['crops']} crops"] * (scores["crops"] > 1)
    averaged += [f"{models} models"] * (models > 1)
    lines = [
        f"Top-1 {_both(scores)} on {scores['images']:,} images"
        + (f", averaging {' and '.join(averaged)}." if averaged else "."),
        *_skipped(scores),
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
        top1 = _accuracy(row["top1"], row["images"])
        lines.append(f"  {top1:>19}  {row['label']} ({row['images']:,} images)")
    if "comparison" in scores:
        lines += _comparison(scores["comparison"])
    return "\n".join(lines)


def detection_scores(scores: Document) -> str:
    rows = sorted(scores["per_class"], key=lambda row: row["ap50"])
    shown = rows[:WEAKEST_DETECTED_CLASSES]
    best = scores.get("best_threshold")  # an earlier release's run has none
    return "\n".join(
        [
            f"mAP {scores['map50']:.3f} at an IoU of 0.5, and {scores['map']:.3f} from 0.5 to "
            f"0.95, on {scores['images']:,} images.",
            *_skipped(scores),
            *(
                [f"F1 is best, {best['f1']:.3f}, with --min_score={best['min_score']}."]
                if best
                else []
            ),
            "  AP 0.5  0.5–0.95  objects  class"
            + f" (the {len(shown)} weakest)" * (len(rows) > len(shown)),
            *(
                f"  {row['ap50']:6.3f}  {row['ap']:8.3f}  {row['objects']:7,}  {row['label']}"
                for row in shown
            ),
        ]
    )


def predictions(answers: Sequence[Document]) -> str:
    lines = []
    for answer in answers:
        if "error" not in answer:
            lines += [answer["path"]] + [f"  {NO_CLASS}"] * (not answer["predictions"])
        for guess in answer["predictions"]:
            picture = f"  ->  {guess['picture']}" if "picture" in guess else ""
            lines.append(f"  {guess['score']:6.1%}  {guess['label']}{picture}")
    return "\n".join(lines)


def label_counts(answers: Sequence[Document]) -> str:
    """For when the answers themselves are in a file."""
    labelled = [answer["predictions"] for answer in answers if "error" not in answer]
    counts = Counter(guesses[0]["label"] for guesses in labelled if guesses)
    rows = counts.most_common(COMMONEST_LABELS)
    others = counts.total() - sum(count for _, count in rows)
    rows += [("(other classes)", others), (f"({NO_CLASS})", len(labelled) - counts.total())]
    rows += [("(unreadable)", len(answers) - len(labelled))]
    return "\n".join([" Photos  Class", *(f"{n:7,}  {label}" for label, n in rows if n)])


def detections(document: Document) -> str:
    names = {category["id"]: category["name"] for category in document["categories"]}
    counts: dict[int, Counter[str]] = defaultdict(Counter)
    for row in document["annotations"]:
        counts[row["image_id"]][names[row["category_id"]]] += 1
    lines = []
    for image in document["images"]:
        found = ", ".join(f"{count} {name}" for name, count in counts[image["id"]].most_common())
        lines.append(f"{image['file_name']}: {found or 'nothing'}  ->  {image['picture']}")
    return "\n".join(lines)


def benchmarks(document: Document) -> str:
    from tflite.benchmark.micro_fit import MicroFit

    parts = [f"Measured on this machine ({document['cpu']})."]
    for file in document["models"]:
        memory = file["peak_memory_bytes"]
        left_out = ", ".join(f"{count} {kind}" for kind, count in file["outside_xnnpack"].items())
        rows = {
            "size": f"{_size(file['size_bytes'])}, {_size(file['gzip_bytes'])} gzipped",
            "peak memory": "measured only on Linux" if memory is None else f"{memory / 1e6:.1f} MB",
            "outside XNNPACK": left_out or "nothing",
            "TFLite Micro": str(MicroFit(**file["micro"])),
        }
        for time in file["latency"]:
            rows[f"{time['threads']} thread{'s' * (time['threads'] > 1)}"] = (
                f"median {time['median_ms']:.2f} ms, 90th percentile {time['p90_ms']:.2f} ms"
            )
        parts.append("\n".join([file["path"], *(f"  {k:<17}{text}" for k, text in rows.items())]))
    return "\n\n".join(parts)


def devices(document: Document) -> str:
    difference = document["difference_from_cpu"]
    lines = [
        "There is only one CPU device, so no step was compared with it."
        if difference is None
        else f"One step differs from the CPU's by {difference:.2g} of its length, and may differ "
        f"by {document['tolerance']:g}.",
        f"{'Precision':<11}{'XLA':<5}{'Replicas':<10}Images/s",
    ]
    for row in document["speeds"]:
        speed = f"failed: {row['error']}" if row["error"] else f"{row['images_per_second']:,.1f}"
        xla = "yes" if row["xla"] else "no"
        lines.append(f"{row['precision']:<11}{xla:<5}{row['replicas']:<10}{speed}")
    return "\n".join([*lines, "The set-up works." if document["passed"] else "The check FAILED."])


def _accuracy(fraction: float, images: int) -> str:
    # From the count, since the metrics of an earlier release's run have no intervals.
    from nin_keras.evaluation.statistics import interval_text

    return f"{fraction:.1%} ({interval_text(fraction, images)})"


def _both(scores: Document) -> str:
    """Among five classes, top-5 is always right."""
    keys = ("top1", "top5") if scores["classes"] > 5 else ("top1",)
    return ", top-5 ".join(_accuracy(scores[key], scores["images"]) for key in keys)


def _skipped(scores: Document) -> list[str]:
    if not (count := scores.get("skipped_images")):
        return []
    return [
        f"These are the held-out images. --validation_fraction=1 scores the other {count:,} too."
    ]


def _failure(phone: Document) -> str:
    """Says why no TFLite file was written."""
    if phone.get("min_agreement") is None:
        return "no mode that was tried agrees with Keras"
    return "below --min_agreement"


def _unknown_scores(scores: Document) -> list[str]:
    from nin_keras.data.wording import some

    unknown, lines = scores.get("unknown", {}), []
    if count := unknown.get("known_images"):
        lines += [
            f"Of its own classes' images ({count:,}), it calls "
            f"{_accuracy(unknown['known_called_unknown'], count)} unknown.",
            f"Ignoring unknown, top-1 on those is {_accuracy(unknown['top1_without'], count)}.",
        ]
    if count := unknown.get("foreign_images"):
        lines += [
            f"Of other classes' images ({count:,}), it calls "
            f"{_accuracy(unknown['foreign_called_unknown'], count)} unknown.",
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
        f"The second model (--compare): top-1 {_both(second)} on {second['images']:,} images.",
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


def _phone_scores(phone: Document) -> list[str]:
    detector = "map50" in phone
    accuracy = (
        f"mAP {phone['map50']:.3f} at 0.5"
        if detector
        else f"top-1 {_accuracy(phone['top1'], phone['images'])}"
    )
    lines = [
        f"TFLite:       {accuracy}, agreement {phone['agreement']:.1%} on {phone['images']:,}; "
        f"{phone['quantization']}, {_size(phone['size_bytes'])}, {phone['latency_ms']:.2f} ms on "
        "this machine"
    ]
    if phone["passed"] and phone["quantization"] != "int8":
        lines.append("Input:        float32 RGB from 0 to 255, where an int8 file takes uint8")
    if (agreement := phone.get("fp16_agreement")) is not None:
        half = f"mAP {phone['fp16_map50']:.3f} at 0.5, " if detector else ""
        lines.append(f"In FP16:      {half}agreement {agreement:.1%}, as on a phone's GPU")
    return lines


def _stage_table(rows: Sequence[Document], phone: Document) -> list[str]:
    first, last = rows[0], rows[-1]
    return [
        f"{'Stage':<9}{'Top-1':>21}{'Agreement':>11}{'File':>10}{'Download':>10}{'Latency':>11}",
        *(
            f"{row['stage']:<9}{_accuracy(row['top1'], phone['images']):>21}"
            f"{row['agreement']:>11.1%}"
            f"{_size(row['size_bytes']):>10}{_size(row['gzip_bytes']):>10}"
            f"{row['latency_ms']:>8.2f} ms"
            for row in rows
        ),
        f"The download is {last['gzip_bytes'] / first['gzip_bytes']:.0%} of plain int8's, and "
        f"top-1 changes by {100 * (last['top1'] - first['top1']):+.1f} points.",
        f"Agreement is with the original model. Latency is for one thread of {phone['cpu']}.",
    ]


def _size(size: int) -> str:
    return f"{size / 1e6:.2f} MB" if size >= 1e6 else f"{size / 1e3:.1f} kB"
