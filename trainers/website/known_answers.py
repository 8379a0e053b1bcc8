"""The pictures that "Check this device" runs, and LiteRT's answers to them on this machine."""

from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image, ImageDraw, ImageFilter

from nin_keras.data import Dataset, read_image
from nin_keras.data.dataset import places_in_class
from nin_keras.data.layouts.image_files import Walker, has_picture_suffix
from nin_keras.errors import InputError
from nin_keras.logs import get_logger
from tflite.predictor import TFLiteModel
from trainers.report.pictures import shrunk
from trainers.tasks.table import TASKS

log = get_logger(__name__)

PICTURES = 6
CANDIDATES = 36
LONG_SIDE = 400
MOST_FINDINGS = 100


class KnownAnswer(NamedTuple):
    picture: np.ndarray
    findings: list[dict[str, Any]]
    """Best first. Each has a class's `index`, a `score`, and a detector's `box`."""


def known_answers(model: TFLiteModel, data: str | Dataset | None) -> list[KnownAnswer]:
    """Chooses the pictures whose answers are surest and most varied, which show a fault best."""
    pictures = _generated() if data is None else _photos(data, str(model.task))
    known = [_answer(model, shrunk(each, LONG_SIDE)) for each in islice(pictures, CANDIDATES)]
    if not known:
        raise InputError(f"`data={data}` has no photo that can be read. Give another, or drop it.")
    # "Unknown" is the answer to most patterns, whatever else is wrong with a model.
    classes, nothing = len(model.labels.known()), {"index": -1, "score": 0}
    best = [next((f for f in each.findings if f["index"] < classes), nothing) for each in known]
    order = np.argsort([-finding["score"] for finding in best], kind="stable")
    indices = np.array([best[number]["index"] for number in order])
    turns = places_in_class(indices) + (indices < 0) * len(known)
    return [known[number] for number in order[np.argsort(turns, kind="stable")[:PICTURES]]]


def _answer(model: Any, picture: np.ndarray) -> KnownAnswer:
    findings: list[dict[str, Any]] = []
    for found in model.predict(picture, top=MOST_FINDINGS, min_score=0):
        findings.append({"index": found.class_index, "score": found.score})
        if found.box:
            findings[-1]["box"] = np.divide(found.box, picture.shape[1::-1] * 2).tolist()
    return KnownAnswer(picture, findings)


def _generated() -> Iterator[np.ndarray]:
    """Yields blobs of a few colours. To a network, all pictures of noise look alike."""
    random = np.random.default_rng(0)
    width, height = LONG_SIDE, LONG_SIDE * 3 // 4
    while True:
        ground, *colours = map(tuple, random.integers(0, 256, (4, 3)).tolist())
        picture = Image.new("RGB", (width, height), ground)
        pen, size = ImageDraw.Draw(picture), random.uniform(8, 60)
        for turn in range(round(4000 / size**1.5)):
            centre, radii = random.random(2) * (width, height), size * random.uniform(0.5, 1, 2)
            shape = pen.ellipse if turn % 4 else pen.rectangle
            shape([*(centre - radii), *(centre + radii)], colours[turn % 3])
        yield np.asarray(picture.filter(ImageFilter.GaussianBlur(1)))


def _photos(data: str | Dataset, task: str) -> Iterator[np.ndarray]:
    """Yields the photos in a random order. They need no labels, so a folder may have any layout."""
    random = np.random.default_rng(0)
    if files := _photo_files(Path(data).expanduser()) if isinstance(data, str) else []:
        for index in random.permutation(len(files)):
            try:
                yield read_image(files[index])
            except InputError as error:
                log.warning("%s", error)
        return
    loaded = TASKS[task].load_data(data, None, 0)
    split = loaded.train if loaded is data else loaded.validation
    yield from map(split.image, random.permutation(len(split)))


def _photo_files(path: Path) -> list[str]:
    if path.is_dir():
        return list(Walker().under(path))
    return [str(path)] if has_picture_suffix(path.name) else []
