"""Finds the objects in photos, and writes pictures, YOLO labels, and COCO JSON or a table."""

import re
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from nin_keras.detection.boxes import Detections
from nin_keras.detection.drawing import Mark, colour_of, draw_boxes
from nin_keras.errors import InputError
from nin_keras.files import check_writable
from nin_keras.labels import Labels
from nin_keras.logs import get_logger
from nin_keras.progress import progress
from tflite.detection.runtime import as_predictions
from tflite.predictor import Prediction
from trainers.inference import output_file
from trainers.inference.models import Models
from trainers.inference.output_file import COLUMNS, distinct_stems
from trainers.inference.photos import Photo
from trainers.inference.videos import FrameModel
from trainers.inference.yolo_folder import YoloFolder
from trainers.report.pictures import shrunk
from trainers.report.result import USER_MISTAKE, Result
from trainers.tasks.detection.inference import open_detectors, own_min_score
from trainers.tasks.detection.summary import detection_lines

log = get_logger(__name__)

USUAL_FOLDER = Path("detections")
LONG_SIDE = 1600
HEADER = (*COLUMNS, "left", "top", "width", "height", "error")


def detect_in_photos(
    models: Models,
    images: Sequence[Photo],
    output_dir: Path | None = None,
    min_score: float | None = None,
    output: Path | None = None,
) -> Result:
    """Gives a COCO document. A photo that cannot be read is listed under "errors".

    For photos that are all in memory, it writes only the files that it is asked for.
    """
    files = [photo.source for photo in images if isinstance(photo.source, Path)]
    pictures = []
    if folder := output_dir or (USUAL_FOLDER if files else None):
        output = output or folder / "detections.json"
        pictures = [folder / f"{stem}-boxes.jpg" for stem in distinct_stems(images)]
        _check_outputs(folder, output, pictures, files)
    predictor = open_detectors(models, cached=False)
    min_score = own_min_score(models) if min_score is None else min_score
    labels, numbers = predictor.labels, category_numbers(predictor.labels)
    listed: list[dict[str, Any]] = []
    annotations: list[dict[str, Any]] = []
    errors: dict[int, str] = {}
    # Until its batch is answered, a photo is kept only at the size of its picture.
    waiting: deque[tuple[int, tuple[int, ...], np.ndarray]] = deque()

    def photos() -> Iterator[np.ndarray]:
        for index, image in enumerate(progress(images, "Detecting")):
            try:
                photo = image.read()
            except InputError as error:
                errors[index] = str(error)
            else:
                waiting.append((index, photo.shape[:2], shrunk(photo, LONG_SIDE)))
                yield photo

    with YoloFolder(folder, labels, images) if folder else nullcontext() as yolo:
        for everything in predictor.detect(photos()):
            (index, (height, width), photo), found = waiting.popleft(), everything.above(min_score)
            if yolo:
                drawn = _drawn(photo, found, labels)
                output_file.write_picture(pictures[index], drawn, "output_dir", quality=90)
                yolo.add(index, photo, found)
            name = images[index].name
            image = {"id": index + 1, "file_name": name, "width": width, "height": height}
            listed.append(image | {"picture": str(pictures[index]) if pictures else None})
            annotations += _annotations(found, image, numbers)
        if not listed:
            raise InputError("\n".join(errors.values()))
        yolo_folder = str(yolo.finish()) if yolo else None

    for message in errors.values():
        log.error(message)
    document = {
        "images": listed,
        "categories": [
            {"id": n, "name": name} for n, name in zip(numbers, labels.names, strict=True)
        ],
        "annotations": [{"id": number} | row for number, row in enumerate(annotations, 1)],
        "errors": list(errors.values()),
        "min_score": min_score,
        "yolo_folder": yolo_folder,
    }
    if output:
        output_file.write_table(output, document, HEADER, _rows(images, document, errors))
    lines = [*detection_lines(document), f"These are the boxes that score {min_score:.3g} or more."]
    if yolo_folder:
        lines.append(f"To train on them, first correct the YOLO labels in {yolo_folder}.")
    return Result(document, "\n".join(lines), USER_MISTAKE if errors else 0)


def frame_detector(models: Models, min_score: float | None = None) -> FrameModel:
    predictor = open_detectors(models, cached=False)
    least = own_min_score(models) if min_score is None else min_score

    def detect(frames: Iterable[np.ndarray]) -> Iterator[list[Prediction]]:
        shapes: deque[tuple[int, ...]] = deque()

        def measured(frame: np.ndarray) -> np.ndarray:
            shapes.append(frame.shape)
            return frame

        for found in predictor.detect(map(measured, frames)):
            yield as_predictions(found.above(least), predictor.labels, shapes.popleft())

    return FrameModel(predictor.labels, detect, USUAL_FOLDER)


def category_numbers(labels: Labels) -> list[int]:
    """Those of the training data if it had any, and otherwise from 1."""
    if all(re.fullmatch("0|[1-9][0-9]*", class_id) for class_id in labels.ids):
        return list(map(int, labels.ids))
    return list(range(1, len(labels) + 1))


def _check_outputs(
    folder: Path, output: Path, pictures: Sequence[Path], photos: Sequence[Path]
) -> None:
    check_writable("output_dir", folder, folder)
    output_file.check_output(output)
    if clashes := {path.resolve() for path in pictures} & {path.resolve() for path in photos}:
        raise InputError(f"A picture would replace {min(clashes)}. Choose another `output_dir`.")
    for path in pictures:
        output_file.check_picture(path, "output_dir")


def _rows(
    photos: Sequence[Photo], document: Mapping[str, Any], errors: Mapping[int, str]
) -> Iterator[list[Any]]:
    """A row for each box. A photo with none gets an empty row, so that none goes missing."""
    names = {category["id"]: category["name"] for category in document["categories"]}
    boxes = defaultdict(list)
    for box in document["annotations"]:
        boxes[box["image_id"] - 1].append([names[box["category_id"]], box["score"], *box["bbox"]])
    for index, photo in enumerate(photos):
        for cells in boxes[index] or [[""] * 6]:
            yield [photo.name, *cells, errors.get(index, "")]


def _drawn(photo: np.ndarray, found: Detections, labels: Labels) -> Image.Image:
    marks = [
        Mark(box, f"{labels.names[target]} {score:.0%}", colour_of(target))
        for box, target, score in zip(found.boxes, found.classes, found.scores, strict=True)
    ]
    return draw_boxes(photo, reversed(marks), LONG_SIDE)


def _annotations(
    found: Detections, image: Mapping[str, Any], numbers: Sequence[int]
) -> Iterator[dict[str, Any]]:
    pixels = (found.boxes.astype(float) * ((image["width"], image["height"]) * 2)).round(2)
    for box, target, score in zip(pixels.tolist(), found.classes, found.scores, strict=True):
        width, height = round(box[2] - box[0], 2), round(box[3] - box[1], 2)
        yield {
            "image_id": image["id"],
            "category_id": numbers[target],
            "bbox": [*box[:2], width, height],
            "area": round(width * height, 2),
            "iscrowd": 0,
            "score": round(float(score), 5),
        }
